"""How good a robust mean is: a bound on its error, a standard error, and a score."""

from dataclasses import replace
from functools import partial
from math import hypot, sqrt
from typing import Any

import numpy as np

from ..._rows import IncompleteRows, Rows
from ..._typing import Array
from ...sdp._internal import Engine, Spectrum
from ..columns import Columns, Doubted, screen
from ..loop import doubtful
from ._algorithm import RobustMean, held_share
from ._inliers import column_moments
from ._metric import Metric
from ._reweight import Reweighting

# The score trims this share: fixed, so that it depends on no parameter that is being
# tuned, and large, so that it holds for any ε that could be.
TRIMMED_SHARE = 0.45
# Its solver's gap, and so the smallest difference between scores that means anything.
TOL, MAX_ITER = 0.01, 2000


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
    loop, pruned, masses = result.loop, result.loop.pruned, result.masses
    kept, known = float(masses.sum()), loop.assumed.sigma is not None
    spread = widest = _top_deviation(loop, masses, loop.spectrum(masses))
    sigma, plausible = pruned.unit * sqrt(loop.noise), masses
    if not known and (masses < loop.inliers).any():
        plausible = np.maximum(masses, loop.inliers)
        widest = _top_deviation(loop, plausible, loop.spectrum(plausible))
    columns = _column_deviations(loop, raw, metric, plausible)
    column_sigma = sigma * metric.column_stretch
    if not known:
        # Rows that stood apart may have held all of a column's rare cells.
        floor = np.sqrt(loop.assumed.floor)
        columns = np.maximum(columns, floor * metric.column_stretch)
        spread = max(spread, float(np.max(floor)))
        # A part of some rows has at most their variance over its share of them.
        widening = sqrt(max(plausible.sum() / pruned.good, 1))
        sigma, column_sigma = max(sigma, widening * widest), widening * columns
    if not known and pruned.tail.any():
        tail = raw.where(pruned.tail)
        share = sqrt(tail.mass / pruned.good)
        sigma = hypot(sigma, share * metric.view(tail).norms().max())
        extents = tail.centered(metric.center).extents()
        column_sigma = np.hypot(column_sigma, share * extents)

    bound = partial(error_bound, kept, pruned.good, pruned.total)
    with np.errstate(over="ignore"):
        distance = bound(spread, sigma)
        by_column = bound(columns * sqrt(plausible.sum() / kept), column_sigma)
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
    near, masses = raw.where(loop.pruned.near), result.masses
    observed = held_share(raw, wild, raw.masses / raw.mass)
    held = held_share(near, wild[loop.pruned.near], weights)
    mean = loop.columns(masses)[0]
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


def _top_deviation(loop: Reweighting, masses: Array, spectrum: Spectrum) -> float:
    """A bound on it, as an iterative method underestimates the top variance."""
    if spectrum.upper == np.inf:
        spectrum = loop.spectrum_of(masses, 1)
    return loop.pruned.unit * sqrt(spectrum.upper)


def _column_deviations(
    loop: Reweighting, raw: Rows, metric: Metric, masses: Array
) -> Array:
    rows = loop.pruned.rows
    if metric.whitener is not None:
        rows = raw.where(loop.pruned.near).centered(metric.center)
        rows = rows.divided_by(metric.column_stretch).divided_by(loop.pruned.unit)
        variances = column_moments(rows, masses, None)[1]
    else:
        variances = loop.columns(masses)[1]
    return np.sqrt(np.maximum(variances, 0)) * (1 if rows.scale is None else rows.scale)


def sampling(
    result: RobustMean, raw: Rows, metric: Metric, wild: Any, doubted: Doubted
) -> dict[str, Array]:
    """Each column's plain mean over what may be honest, and its standard error.

    An honest tail and a smooth attack can't be told apart. So an interval takes in both
    the robust mean and this one, which lacks only the `wild` cells and the groups that
    plainly stand apart. The `doubted` cells count, if the columns have their own units.
    Each row is one observation, and n is Kish's effective sample size:

        m = Σ wᵢxᵢ / Σ wᵢ,    se² = n/(n − 1) · Σ wᵢ²(xᵢ − m)² / (Σ wᵢ)².
    """
    loop, pruned = result.loop, result.loop.pruned
    inliers, counted = np.zeros(raw.n, bool), pruned.tail.copy()
    inliers[pruned.near] = own = loop.inliers > 0
    counted[pruned.near] = own | doubtful(pruned.norms, own, loop.lumps)

    unit, weights = pruned.unit * metric.column_stretch, raw.masses * counted
    sums, unread = np.zeros((3, raw.d)), counted
    # The loop has measured the inliers in float32, which suits columns of one size.
    one_size = loop.assumed.n_scaling or loop.assumed.spherical
    if one_size and raw.caps is None and metric.whitener is None:
        mean, variance = loop.inlier_columns
        sums += inliers.sum() * np.stack([mean, mean, variance + mean**2])
        unread = counted & ~inliers
    if unread.any():
        rows = replace(raw.where(unread), precise=True).centered(metric.center)
        sums += rows.divided_by(unit).column_sums(
            lambda Y, w: np.stack([w @ Y, w**2 @ Y, w**2 @ (Y * Y)])
        )

    total = weights.sum() * held_share(raw, wild, weights / weights.sum())
    weights **= 2
    squares = weights.sum() * held_share(raw, wild, weights / weights.sum())
    with np.errstate(all="ignore"):
        if loop.assumed.box is not None and len(doubted.rows):
            out = np.flatnonzero(~counted) if raw.index is None else raw.index[~counted]
            more = _cell_sums(doubted, out, np.broadcast_to(unit, raw.d))
            total, squares, sums = total + more[0], squares + more[1], sums + more[2:]
        mean, freedom = sums[0] / total, (total**2 / squares - 1).round(6)
        scatter = (sums[2] - 2 * mean * sums[1] + mean**2 * squares).clip(0)
        error = np.sqrt(scatter * (1 + 1 / freedom)) / total
    known = (freedom > 0) & np.isfinite(error)  # a doubted cell may overflow
    return {
        "mean": metric.center + unit * np.where(known, mean, 0),
        "error": np.where(known, unit * error, np.inf),
        "freedom": np.where(known, freedom, 1),
    }


def plain_mean(
    result: RobustMean, raw: Rows, metric: Metric, columns: Columns, location: Array
) -> Array:
    """The mean of all entries, from the robust `location` if few rows need be read."""
    rows, lost = replace(raw, precise=True), result.shares < 1
    if columns.wild.nnz or metric.observed is not None:
        observed = 1 if metric.observed is None else metric.observed
        return rows.combine(raw.masses / raw.mass) / observed
    location = location.astype(float)
    if not lost.any():
        return location
    weights = (raw.masses * (1 - result.shares))[lost] / raw.mass
    return location + rows.where(lost).centered(location).combine(weights)


def _cell_sums(cells: Doubted, lost: Array, units: Array) -> Array:
    """Σw and Σw², and then the same sums, over the cells whose rows aren't `lost`."""
    w = cells.masses * ~np.isin(cells.rows, lost)
    y = cells.offsets / units[cells.columns]
    terms = w, w * w, w * y, w * w * y, (w * y) ** 2
    return np.stack([np.bincount(cells.columns, term, len(units)) for term in terms])


def least_second_moment(raw: Rows, point: Array) -> float:
    """The value of (3.2) at a point, in the rows' own robust column scales.

    By Lemma 3.1 it is about the good rows' variance plus the squared distance from
    the point to their mean.
    """
    # One seed for all, so that candidates differ by their points alone.
    rng = np.random.default_rng(0)
    scale = screen(raw, TRIMMED_SHARE, rng).scale
    engine = Engine(raw.centered(point).divided_by(scale), "auto", rng)
    found = engine.solve(max((1 - TRIMMED_SHARE) * raw.mass, 1), TOL, MAX_ITER)
    return found.upper * found.unit * found.unit
