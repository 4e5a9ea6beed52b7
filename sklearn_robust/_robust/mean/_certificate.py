"""How far a reweighted mean can be from the mean of the good rows."""

from math import hypot, sqrt
from typing import Any

import numpy as np

from ..._rows import IncompleteRows, Rows
from ..._typing import Array
from ...sdp._internal import Spectrum
from ._algorithm import RobustMean, held_share
from ._inliers import column_moments
from ._metric import Metric
from ._reweight import Reweighting


def error_bound(kept: float, good: float, total: float, spread: Any, sigma: Any) -> Any:
    """A bound on the distance, for any good rows with a mass of at least `good`.

    The weights keep a mass of `kept` out of `total`. `spread` and `sigma` bound the
    standard deviation of the reweighted rows and of the good ones, in any direction or
    in each column. The proof is in `doc/robust_means.md`.
    """
    shared = kept - (total - good)
    # Rounding in the weights must not pass for a dropped row.
    dropped = round(total - kept, 6)
    from_bad_rows = spread * sqrt((total - good) / shared)
    return from_bad_rows + sigma * sqrt(dropped / shared) if dropped else from_bad_rows


def error_bounds(
    result: RobustMean, raw: Rows, metric: Metric, wild: Any
) -> tuple[float, Array]:
    """The bound on the distance, and on each column's error, in the units of X.

    The `wild` cells of the rows are at the centre, and play no part in the mean.
    With no σ given, any row may be honest unless it is in a group that stands apart.
    """
    loop = result.loop
    pruned, kept = loop.pruned, float(result.outcome.masses.sum())
    known = loop.assumed.sigma is not None
    spectrum: Spectrum | None
    plausible, spectrum = result.outcome.masses, loop.spectrum(result.outcome.masses)
    spread = pruned.unit * sqrt(_upper_variance(loop, plausible, spectrum))
    sigma, widest = pruned.unit * sqrt(loop.noise.top), spread
    if not known and (result.outcome.masses < loop.inliers).any():
        plausible = np.maximum(result.outcome.masses, loop.inliers)
        spectrum = loop.inlier_spectrum if (plausible == loop.inliers).all() else None
        widest = pruned.unit * sqrt(_upper_variance(loop, plausible, spectrum))
    columns = _column_deviations(loop, raw, metric, plausible, spectrum)
    if not known:
        # Rows that stood apart may have held all of a column's rare cells.
        floor = np.sqrt(loop.assumed.floor)
        columns = np.maximum(columns, floor * metric.column_stretch)
        spread = max(spread, float(np.max(floor)))
    # A part of some rows has at most their variance over its share of them.
    column_spread = columns * sqrt(plausible.sum() / kept)
    column_sigma = sigma * metric.column_stretch
    if not known:
        widening = sqrt(max(plausible.sum() / pruned.good, 1))
        sigma, column_sigma = max(sigma, widening * widest), widening * columns
    if not known and pruned.tail.any():
        tail = raw.where(pruned.tail)
        share = sqrt(tail.mass / pruned.good)
        sigma = hypot(sigma, share * metric.view(tail).norms().max())
        column_sigma = np.hypot(
            column_sigma, share * tail.about(metric.center).extents()
        )

    masses = kept, pruned.good, pruned.total
    with np.errstate(over="ignore"):
        distance = error_bound(*masses, spread, sigma)
        by_column = error_bound(*masses, column_spread, column_sigma)
        # No column's error exceeds the whole distance.
        by_column = np.minimum(by_column, metric.column_stretch * distance)
        whole = metric.stretch * distance
        if wild.nnz or isinstance(raw, IncompleteRows):
            return _over_observed(result, raw, metric, wild, whole, by_column)
        return whole, by_column


def _over_observed(
    result: RobustMean,
    raw: Rows,
    metric: Metric,
    wild: Any,
    whole: float,
    columns: Array,
) -> tuple[float, Array]:
    """Convert bounds that read some entries as central to means of the others."""
    loop = result.loop
    weights, epsilon = result.weights[loop.pruned.near], loop.pruned.bad_share
    near, masses = raw.where(loop.pruned.near), result.outcome.masses
    observed = held_share(raw, wild, raw.masses / raw.mass)
    held = held_share(near, wild[loop.pruned.near], weights)
    mean = column_moments(loop.pruned.rows, masses, loop.spectrum(masses))[0]
    scale = 1 if loop.pruned.rows.scale is None else loop.pruned.rows.scale
    offset = mean * scale / np.where(held > 0, held, 1)
    # The good rows' share of entries, if the bad rows have all of theirs or none.
    least = (observed - epsilon) / (1 - epsilon)
    most = np.minimum(observed / (1 - epsilon), 1)
    unknown, least = least <= 0, np.where(least > 0, least, 1)
    drift = np.abs(offset) * np.maximum(abs(held / least - 1), abs(held / most - 1))
    shrunk = 1 if metric.observed is None else np.sqrt(metric.observed)
    whole = whole * np.max(shrunk / least) + np.hypot.reduce(drift)
    columns = np.where(unknown, np.inf, columns / least + drift)
    return np.inf if unknown.any() else float(whole), columns


def _upper_variance(loop: Reweighting, masses: Array, known: Spectrum | None) -> float:
    """A bound on the top variance, which an iterative method underestimates."""
    if known is not None and known.upper < np.inf:
        return known.upper
    weights = masses / masses.sum()
    return loop.backend.spectrum(weights, 1, centered=True, rtol=loop.tol).upper


def _column_deviations(
    loop: Reweighting, raw: Rows, metric: Metric, masses: Array, known: Spectrum | None
) -> Array:
    rows = loop.pruned.rows
    if metric.whitener is not None:
        rows = raw.where(loop.pruned.near).about(metric.center)
        rows = rows.divided_by(metric.column_stretch).divided_by(loop.pruned.unit)
        variances = column_moments(rows, masses, None)[1]
    elif np.array_equal(masses, loop.inliers):
        variances = loop.inlier_columns[1]
    else:
        variances = column_moments(rows, masses, known)[1]
    return np.sqrt(np.maximum(variances, 0)) * (1 if rows.scale is None else rows.scale)
