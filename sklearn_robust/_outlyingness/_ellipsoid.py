"""Distances from the fully trimmed fit: under its covariance, and under its dual."""

from dataclasses import replace
from functools import partial
from math import sqrt
from typing import NotRequired, TypedDict

import numpy as np

from .._columns import Columns, count_good, distances_on_observed, mean_and_deviation
from .._robust_covariance import Reweighting, materialized, with_draws
from .._robust_mean import (
    MAX_GAME_LENGTH,
    ROUGH_GAP,
    Metric,
    about,
    modes,
    standardized,
)
from .._rows import IncompleteRows, Rows
from .._typing import Array
from .._whitening import ROWS_PER_COLUMN, SINGULAR, Whitening
from ..sdp._internal import density_factor, make_backend, play
from ._gaps import LENGTH_SPREAD, center_and_spread

# Both are fitted to a sample of this many rows.
SAMPLE = 4096
# A covariance is fitted to at most this many columns, in this many rounds. More would
# take seconds, and hardly change the rows' order.
MAX_COLUMNS, ROUNDS = 256, 6
# A dual's directions with under this share of its top one's mass are left out.
LEAST_MASS = 0.1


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


def of_covariance(
    raw: Rows,
    ordinary: Array,
    metric: Metric,
    columns: Columns,
    epsilon: float,
    rng: np.random.Generator,
) -> list[Ellipsoid]:
    """That of the trimmed covariance, for rows in a metric, if one is worth fitting."""
    if metric.whitener is not None or raw.d > min(MAX_COLUMNS, raw.n / ROWS_PER_COLUMN):
        return []
    own, drawn = standardized(columns), raw.draw(SAMPLE, rng)
    rows, ridge = materialized(own.view(raw.take(drawn))), own.grain**2
    reweighting = partial(
        Reweighting, epsilon=epsilon, ridge=ridge, max_shift=0, max_iter=ROUNDS, rng=rng
    )
    inliers = ordinary[drawn] * 1.0
    if isinstance(rows, IncompleteRows):
        loop, masses, *_ = with_draws(
            rows, inliers, reweighting, epsilon, rng, rounds=1
        )
    else:
        loop = reweighting(rows)
        masses = loop.run(inliers)[0]
    whitening = loop.view(masses).whitening
    scale, axes = own.column_stretch, whitening.matrix
    middle = axes @ ((own.center - metric.center) / scale + whitening.mean)
    # Once whitened, a step is at most two deviations.
    least = LENGTH_SPREAD * (2 if np.any(ridge) else 1)
    sample = metric.view(raw.take(drawn[ordinary[drawn]]))
    axes = axes * (metric.column_stretch / scale)
    distances = as_if_complete(distances_on_observed(sample, axes, middle), sample)
    return [_standardized(axes, middle, distances, least, white=True)]


def of_dual(
    rows: Rows, least: float, epsilon: float, room: int, rng: np.random.Generator
) -> Ellipsoid:
    """That of the mean's dual, with at most `room` axes and a spread of `least`."""
    sample = replace(rows.sample(SAMPLE, rng), precise=True)
    safe, unit = sample.in_safe_unit(float(sample.norms().max()))
    backend, even = make_backend(safe, rng), np.full(sample.n, 1 / sample.n)
    top = backend.spectrum(even, backend.width, centered=True, rtol=ROUGH_GAP, above=0)
    Z = backend.rows.project(top.vectors)
    center, keep = modes(Z), count_good(sample.n, epsilon)
    game = play(about(Z, center), keep, tol=ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
    factor = main_axes(density_factor(game.density))[:room]
    axes = backend.lift(factor @ top.vectors)
    middle = unit * factor @ center
    return _standardized(
        axes, middle, sample.distances(axes, middle), least, white=False
    )


def _standardized(
    axes: Array, middle: Array, distances: Array, least: float, *, white: bool
) -> Ellipsoid:
    center, spread = center_and_spread(np.sort(distances))
    spread = max(spread, least)
    return Ellipsoid(
        axes=axes, middle=middle, center=center, spread=spread, white=white
    )


def main_axes(factor: Array) -> Array:
    """The rows of a dual's factor that hold much of its mass."""
    masses = np.vecdot(factor, factor)
    return factor[masses >= LEAST_MASS * masses.max()]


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
