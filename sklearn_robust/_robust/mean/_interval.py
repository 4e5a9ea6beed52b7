"""The plain mean of the rows that may be honest, with its standard error.

An honest tail and a smooth attack can't be told apart. So an interval takes in both the
robust mean and this one, which lacks only the cells and the groups that plainly stand
apart. Each row is one observation, whatever its weight wᵢ:

    m = Σ wᵢxᵢ / Σ wᵢ,    se² = n/(n − 1) · Σ wᵢ²(xᵢ − m)² / (Σ wᵢ)²,

where n is Kish's effective sample size, and sums are over a column's observed cells.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._rows import Block, Rows
from ..._typing import Array
from ..columns import Doubted
from ..loop import doubtful
from ._algorithm import RobustMean, held_share
from ._metric import Metric


@dataclass(frozen=True)
class Sampling:
    """For each column, that `mean`, its `error`, and its degrees of `freedom`."""

    mean: Array
    error: Array
    freedom: Array


def sampling(
    result: RobustMean, raw: Rows, metric: Metric, wild: Any, doubted: Doubted
) -> Sampling:
    """In the units of X. The `wild` cells of the rows are at the centre.

    The `doubted` ones count all the same, if the columns have their own units.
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
        rows = replace(raw.where(unread), precise=True).about(metric.center)
        sums += rows.divided_by(unit).column_sums(_sums)

    total, squares = (
        w.sum() * held_share(raw, wild, w / w.sum()) for w in (weights, weights**2)
    )
    with np.errstate(all="ignore"):
        if loop.assumed.box is not None:
            places = (
                np.flatnonzero(~counted) if raw.index is None else raw.index[~counted]
            )
            more = _cell_sums(doubted, places, np.broadcast_to(unit, raw.d))
            total, squares, sums = total + more[0], squares + more[1], sums + more[2:]
        mean, freedom = sums[0] / total, (total**2 / squares - 1).round(6)
        scatter = (sums[2] - 2 * mean * sums[1] + mean**2 * squares).clip(0)
        error = np.sqrt(scatter * (1 + 1 / freedom)) / total
    known = (freedom > 0) & np.isfinite(error)  # a doubted cell may overflow
    return Sampling(
        metric.center + unit * np.where(known, mean, 0),
        np.where(known, unit * error, np.inf),
        np.where(known, freedom, 1),
    )


def _sums(Y: Block, w: Array) -> Array:
    return np.stack([w @ Y, w**2 @ Y, w**2 @ (Y * Y)])


def _cell_sums(cells: Doubted, lost: Array, units: Array) -> Array:
    """Σw and Σw², and then the same sums, over the cells whose rows aren't `lost`."""
    w = cells.masses * ~np.isin(cells.rows, lost)
    y = cells.offsets / units[cells.columns]
    terms = w, w * w, w * y, w * w * y, (w * y) ** 2
    return np.stack([np.bincount(cells.columns, term, len(units)) for term in terms])
