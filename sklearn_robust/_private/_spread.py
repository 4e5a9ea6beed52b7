"""What an interval needs besides the noise: the sampling error, and clipping's bias."""

from math import sqrt

import numpy as np
from scipy import sparse

from .._rows import (
    LARGEST,
    Block,
    Rows,
    bounded,
    clip_columns,
    map_entries,
    scale_columns,
    side_by_side,
)
from .._typing import Array
from ..privacy._internal import Ledger, Sensitivity
from ._clipping import Groups, Region, noisy_sum

# Rows enough to give a variance to a few percent, and to show a gross loss.
SPREAD_ROWS = 2**15


def private_squares(
    view: Rows, region: Region, ledger: Ledger, share: float, kept: Groups | None
) -> tuple[Array, Array]:
    """Each column's sum of clipped squares, and the deviation of its noise."""
    reach = np.where(region.reach > LARGEST**-2, region.reach, 1)

    def squares(Y: Block) -> Block:  # no larger than the clipped entries
        Y = region.clip(Y)
        return scale_columns(Y * Y, 1 / reach)

    # The rows are in a secret order, so the first ones are a random subset.
    sample = view if kept else view.take(np.arange(min(SPREAD_ROWS, view.n)))
    sensitivity, unit = region.sensitivity, reach * region.radius * view.n / sample.n
    terms = region.radius, sensitivity, ledger, "squares", share, kept
    total, noise = noisy_sum(sample, squares, *terms)
    return unit * total.ravel(), unit * noise


def private_losses(
    view: Rows,
    region: Region,
    bounds: Array,
    ledger: Ledger,
    share: float,
    kept: Groups | None,
) -> tuple[Array, Array, Array]:
    """What clipping took from each side of each column, its noise, and a row's most.

    Up to a finite bound, all of it counts. Otherwise an entry counts only up to twice
    its clipped size, so that the sum is about the reach times the rows clipped.
    """
    ball, radius, known = region.ball, region.radius, np.isfinite(bounds).ravel()
    limits = np.abs(bounds).ravel()
    # With a box, the ball may take nothing, or an end may be its bound.
    most = np.where(known, limits - region.untouched.ravel(), 0).clip(0, LARGEST)
    unit = np.where(known, most * ball.usual_size, radius)
    factors = np.divide(1, unit, out=np.zeros_like(unit), where=unit > 1 / LARGEST)

    def by_side(Y: Block) -> Block:
        parts = [map_entries(s * Y, lambda y: y.clip(0)) for s in (-1, 1)]
        return side_by_side(parts)

    def losses(Y: Block) -> Block:
        clipped = by_side(region.clip(Y))
        lost = by_side(bounded(Y)) - clipped
        caps = scale_columns(clipped, 1.0 * ~known) + scale_columns(lost, 1.0 * known)
        lost = lost.minimum(caps) if sparse.issparse(lost) else np.minimum(lost, caps)
        terms = scale_columns(lost, factors)
        return clip_columns(terms, 0 * unit, np.where(known, 1 / ball.usual_size, 1))

    # Each kind of side gives a vector in the unit ball, with no negative entry.
    kinds = int(known.any()) + int(not known.all())
    whole = ball.sensitivity
    sensitivity = Sensitivity(kinds * whole.l1, sqrt(kinds / 2) * whole.l2)
    sample = (
        view if kept or known.any() else view.take(np.arange(min(SPREAD_ROWS, view.n)))
    )
    terms = sensitivity, ledger, "clipped", share, kept
    total, noise = noisy_sum(sample, losses, 1, *terms)
    unit = unit.reshape(2, -1) * view.n / sample.n
    return unit * total.reshape(2, -1), unit * noise, most.reshape(2, -1)
