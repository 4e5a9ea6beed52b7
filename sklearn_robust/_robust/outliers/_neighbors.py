"""A row's distance to its nearest *landmarks*, which are a sample of good rows.

Unlike a distance from one centre, it follows clusters, curves and skewed columns.
"""

from dataclasses import replace
from math import ceil
from typing import TypedDict

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from ..._rows import Block, Rows
from ..._typing import Array
from ..columns import count_good
from ..covariance import materialized
from ._ellipsoid import SAMPLE, center_and_spread

# Twice as many landmarks rank no better, and half as many rank worse.
N_LANDMARKS = 256
# The share of them that are a row's neighbours. A smaller cluster counts as unusual.
NEAR_SHARE = 0.1
# Entries are cut to this many units, so that one long tail can't outvote the others.
CLIP = 3.0


class Neighbors(TypedDict):
    """The `landmarks` are in a `unit`, and each column's square has its `weights`."""

    landmarks: Array
    weights: Array
    unit: float
    center: float
    spread: float


def of_sample(
    rows: Rows, unit: float, least: float, epsilon: float, rng: np.random.Generator
) -> Neighbors:
    """Landmarks among some rows, less the loneliest ε, with a spread of `least`."""
    Y = np.nan_to_num(materialized(_clipped(rows.sample(N_LANDMARKS, rng), unit)).X)
    # A column counts by the sum of its squared correlations. One that is related to no
    # other is mostly noise, which would blur every neighbourhood.
    columns = normalize(Y - Y.mean(axis=0), axis=0)
    weights = np.sum(columns @ columns.T @ columns * columns, axis=0).clip(1)
    weights /= weights.mean()
    order = np.argsort(_distances(Rows(Y), Y, weights), kind="stable")
    marks = Y[order[: count_good(len(Y), epsilon)]]
    center, spread = center_and_spread(
        _distances(Rows(Y), marks, weights), least / unit
    )
    return Neighbors(
        landmarks=marks, weights=weights, unit=unit, center=center, spread=spread
    )


def measure(near: Neighbors, rows: Rows) -> Array:
    """How many deviations farther from its neighbours each row is than is usual."""
    rows = _clipped(rows, near["unit"])
    distances = _distances(rows, near["landmarks"], near["weights"])
    return (distances - near["center"]) / near["spread"]


def offsets(near: Neighbors, Y: Array) -> Array:
    """Each row less the mean of its neighbours, with the columns as they count."""
    marks, weights, unit = near["landmarks"], near["weights"], near["unit"]
    clipped = Y.clip(-CLIP * unit, CLIP * unit) / unit
    squares = marks**2 @ weights - 2 * (clipped * weights) @ marks.T
    chosen = squares <= np.sort(squares)[:, _nearest(marks)][:, -1:]
    return (Y - unit * chosen @ marks / chosen.sum(axis=1)[:, None]) * np.sqrt(weights)


def _clipped(rows: Rows, unit: float) -> Rows:
    return replace(rows, precise=True).divided_by(unit).clipped(CLIP)


def _nearest(landmarks: Array) -> slice:
    """The ranks of a row's neighbours. The first may be the row itself."""
    return slice(min(1, len(landmarks) - 1), 1 + ceil(NEAR_SHARE * len(landmarks)))


def _distances(rows: Rows, landmarks: Array, weights: Array) -> Array:
    """The root mean square of each row's distances to its neighbours."""
    lengths, across = landmarks**2 @ weights, (-2 * weights * landmarks).T.copy()

    def mean_squares(Y: Block) -> Array:
        squares = Y @ across
        squares += lengths
        squares.sort()
        return squares[:, _nearest(landmarks)].mean(axis=1) + Y * Y @ weights

    def in_batches(Y: Block) -> Array:
        return np.hstack([mean_squares(Y[b]) for b in gen_batches(Y.shape[0], SAMPLE)])

    return np.sqrt(rows.map_rows(in_batches).clip(0))
