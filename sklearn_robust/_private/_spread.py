"""What an interval needs besides the noise: the sampling error, and clipping's bias."""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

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
from ._ends import MOST_CLIPPED
from ._shares import CLEAR, SHARES
from ._units import observed_shares

# Rows enough to give a variance to a few percent, and to show a gross loss.
SPREAD_ROWS = 2**15


@dataclass(frozen=True)
class Placement:
    """A region in scales times `stretch`, and the `bias` of its lower and upper sides.

    `bulk` is the radius of the rows that are not poison, if there may be any.
    """

    region: Region
    stretch: Array
    bias: Array
    bulk: float = np.inf


class Spread(NamedTuple):
    """Each column's mean `squares`, and each side's `bias` and the `blur` in that.

    A column is `lost` if clipping took too much of it to go by. The filter has
    `missed` poison if the rows' released variance is over the bulk's.
    """

    squares: Array
    bias: Array
    blur: Array
    lost: Array | np.bool = np.False_
    missed: bool = False


def private_spread(
    view: Rows,
    placed: Placement,
    bounds: Array,
    counts: Array,
    ledger: Ledger,
    kept: Groups | None,
    moment: float,
    measured: bool,
) -> Spread:
    """Earlier releases give guesses, which stand unless two more contradict them.

    Columns have `counts` entries. If they aren't `measured`, only bounds get a release.
    """
    region, known, observed = placed.region, np.isfinite(bounds), observed_shares(view)
    squares = np.minimum(1 / observed / placed.stretch**2, region.reach**2)
    bias, missed, share = placed.bias / observed, False, SHARES["rough"] * ledger.left
    if measured:
        found, error = _squares(view, region, ledger, share, kept)
        # Too little would cost coverage, which bounds are to make certain.
        least, most = found + error * known.any(axis=0), found + CLEAR * error
        squares = (squares * counts).clip(least, most) / counts
        missed = sum(found / counts) > placed.bulk**2
    else:
        squares = np.where(known.all(axis=0), region.reach**2, squares)
    if (known & (np.abs(bounds) > region.untouched)).any():
        share = SHARES["clipped"] * ledger.left
    elif known.all() or not measured:
        return Spread(squares, bias * ~known, np.zeros_like(bias), missed=missed)

    taken, error, most = _losses(view, region, bounds, ledger, share, kept)
    shown = np.maximum(taken - CLEAR * error, 0) / counts
    # The later doublings of a tail like x⁻ᵏ take some more.
    assumed = np.maximum(bias, shown / (1 - 2 ** (1 - moment)))
    bias = np.where(known, taken.clip(0) / counts, assumed)
    # A few rows at the bound may have missed the sample, and show in no release.
    rare = taken.clip(0) + CLEAR * (error + most)
    blur = known * np.hypot(error, np.sqrt(rare * (most + 2 * region.reach))) / counts
    lost = (~known & (shown > MOST_CLIPPED * region.reach)).any(axis=0)
    return Spread(squares, bias, blur, lost, missed)


def _squares(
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


def _losses(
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
    first = np.arange(min(SPREAD_ROWS, view.n))
    sample = view if kept or known.any() else view.take(first)
    terms = sensitivity, ledger, "clipped", share, kept
    total, noise = noisy_sum(sample, losses, 1, *terms)
    unit = unit.reshape(2, -1) * view.n / sample.n
    return unit * total.reshape(2, -1), unit * noise, most.reshape(2, -1)
