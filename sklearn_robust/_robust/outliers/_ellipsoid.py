"""Distances along linear axes: the principal ones, or those that whiten good rows."""

from dataclasses import replace
from math import exp, sqrt
from typing import NotRequired, TypedDict

import numpy as np
from scipy.special import chdtri, ndtri
from sklearn.preprocessing import normalize

from ..._rows import IncompleteRows, Rows
from ..._typing import Array
from ..._whitening import SINGULAR, Whitening
from ...sdp._internal import make_backend
from ..columns import completed, count_good, distances_on_observed, mean_and_deviation
from ..covariance import materialized
from ..loop import EVIDENCE

# Measures are fitted to a sample of this many rows.
SAMPLE = 4096
# A covariance is fitted to at most this many columns. More would take seconds.
MAX_COLUMNS = 256
# Each start of a search is a row, so a group of 3% holds one in 98% of searches, and
# these steps are enough for it to settle.
N_STARTS, N_STEPS = 128, 6
# The most principal axes that are found. Those with under this share of the top one's
# variance are noise, which only needs to be told from the others.
MAX_AXES, LEAST_SHARE = 64, 0.1
# Rows that pull together show in the top few. More would bury them in noise.
TOP_AXES = 8
# The standard deviation of a normal vector's length, in any high dimension.
LENGTH_SPREAD = 0.5**0.5


class Ellipsoid(TypedDict):
    """A row y lies ``(|axes @ y - middle| - center) / spread`` deviations out.

    It is `white` if its axes whiten all the columns.
    """

    axes: Array
    middle: Array
    center: float
    spread: float
    white: NotRequired[bool]


@np.errstate(over="ignore", invalid="ignore")
def measure(ellipsoid: Ellipsoid, rows: Rows) -> Array:
    """How many deviations out each row lies."""
    axes, middle, center = ellipsoid["axes"], ellipsoid["middle"], ellipsoid["center"]
    if ellipsoid.get("white"):
        distances = as_if_complete(
            distances_on_observed(rows, axes, middle), rows, center
        )
    else:
        distances = rows.distances(axes, middle)
    return (distances - center) / ellipsoid["spread"]


def as_if_complete(lengths: Array, rows: Rows, usual: float | None = None) -> Array:
    """Lengths over the observed entries, with a missing one's share of the `usual`.

    Otherwise, among many incomplete rows, the complete ones would stand apart.
    """
    if not isinstance(rows, IncompleteRows):
        return lengths
    missing = rows.missing_shares()
    if usual is None:
        some = missing < 1
        usual = (
            np.median(lengths[some] / np.sqrt(1 - missing[some])) if some.any() else 0
        )
    return np.hypot(lengths, usual * np.sqrt(missing))


def center_and_spread(values: Array, least: float) -> tuple[float, float]:
    """The median, and the standard deviation that the MAD implies or else `least`."""
    center = float(np.median(values))
    return center, max(float(np.median(np.abs(values - center)) / ndtri(0.75)), least)


def of_covariance(
    rows: Rows,
    unit: float,
    grain: Array | float,
    epsilon: float,
    rng: np.random.Generator,
) -> Ellipsoid:
    """That of Rousseeuw's minimum covariance determinant, with its reweighting."""
    sample = materialized(rows.sample(SAMPLE, rng).divided_by(unit))
    Y, good = np.nan_to_num(sample.X), count_good(sample.n, epsilon)

    def fit(chosen: Array) -> Whitening:
        covariance = np.atleast_2d(np.cov(chosen.T, bias=True))
        return Whitening.of(chosen.mean(axis=0), covariance, grain**2, np.inf)

    # A far group is left out by its length. A tight one may lie anywhere, and among few
    # rows no spectrum shows it, so try leaving out the rows around each of some.
    seeds = Y[rng.permutation(len(Y))[: min(N_STARTS, SAMPLE // Y.size)]]
    lengths = [np.vecdot(Y, Y), *(-np.vecdot(Y - seed, Y - seed) for seed in seeds)]
    starts = (fit(Y[np.argsort(length)[:good]]) for length in lengths)
    white = min(starts, key=lambda start: np.linalg.slogdet(start.root).logabsdet)
    normal = sqrt(chdtri(rows.d, exp(-EVIDENCE)) / chdtri(rows.d, 0.5))
    for step in range(N_STEPS):
        axes, middle = white.matrix, white.mean @ white.matrix
        distances = as_if_complete(distances_on_observed(sample, axes, middle), sample)
        if isinstance(sample, IncompleteRows):
            Y = completed(sample.X, axes, middle + rng.standard_normal(Y.shape))
        # Concentrate on half of the rows. Then give back all that ε or a normal allows.
        reach = np.sort(distances)[min((len(Y) + rows.d) // 2, good - 1)]
        if 2 * step >= N_STEPS:
            reach = max(np.sort(distances)[good - 1], normal * np.median(distances))
        white = fit(Y[distances <= reach])
    # Once whitened, a step is at most two deviations.
    least = LENGTH_SPREAD * (2 if np.any(grain) else 1)
    center, spread = center_and_spread(distances, least)
    return Ellipsoid(
        axes=axes / unit, middle=middle, center=center, spread=spread, white=True
    )


def main_axes(
    rows: Rows, weights: Array, room: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The top eigenvectors of a second moment, and their values over the largest."""
    backend, count = make_backend(rows, rng), min(room, MAX_AXES)
    top = backend.spectrum(
        weights / weights.sum(), count, centered=False, rtol=LEAST_SHARE
    )
    axes = top.over(LEAST_SHARE * top.top)[:count]
    return backend.lift(axes), top.values[: len(axes)] / (top.top or 1)


def of_spectrum(
    rows: Rows, unit: float, least: float, room: int, rng: np.random.Generator
) -> Ellipsoid:
    """That of the top principal axes, along which rows that pull together lie."""
    sample = replace(rows.sample(SAMPLE, rng), precise=True).divided_by(unit)
    axes, shares = main_axes(sample, np.ones(sample.n), min(room, TOP_AXES), rng)
    axes = axes * normalize(shares[None]).T
    middle = np.median(sample.project(axes), axis=1)
    center, spread = center_and_spread(sample.distances(axes, middle), least / unit)
    return Ellipsoid(axes=axes / unit, middle=middle, center=center, spread=spread)


def along_columns(axes: Array, offsets: Array) -> Array:
    """Rows of offsets along some axes, turned to lie as near the columns as they can.

    Their lengths don't change. For a covariance, this is its symmetric inverse root.
    """
    U, _, Vt = np.linalg.svd(axes, full_matrices=False)
    return offsets @ (U @ Vt)


def distance_parts(rows: Rows, weights: Array, chosen: Array) -> Array:
    """Some rows' squared Mahalanobis distances, split among the columns.

    The rows come about their mean under `weights`, which also give the covariance. Past
    `MAX_COLUMNS`, only its diagonal counts.
    """
    assert rows.center is not None
    if not len(chosen):
        return np.empty((0, rows.d))
    kept, weights = rows.where(weights > 0), weights[weights > 0] / weights.sum()
    scale = mean_and_deviation(kept, rows.center)[1]
    # Any other value in a constant column is remote, whatever its unit.
    scale = np.where(scale > 0, scale, sqrt(SINGULAR) * rows.take(chosen).extents())
    scale = np.where(scale > 0, scale, 1)
    Y = materialized(rows.take(chosen).divided_by(scale)).X
    if rows.d <= MAX_COLUMNS:
        moments = kept.divided_by(scale).mean_and_covariance(weights)
        Y = Y @ Whitening.of(*moments, 0, kept.n).matrix
    return Y * Y
