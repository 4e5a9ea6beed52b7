"""Where a mean clips its rows, and what that is likely to take from them.

A skewed column needs a long reach on one side only, and a ball would pay for it on both
sides of every column. But a box's corners are far out, so among many columns a ball is
smaller. The rows of a `Region` lie in both, and the noise is that of the smaller.

Beyond its end, a tail is taken to fall at least as fast as x⁻ᵏ, or to go on as it
began if that is slower.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from scipy.special import exprel

from .._rows import (
    LARGEST,
    Block,
    Rows,
    bounded,
    careful_norms,
    clip_columns,
    dense,
    largest,
    map_columns,
)
from .._typing import Array
from ..privacy._internal import Ledger, Sensitivity, histogram_sensitivity
from ._releases import (
    FAR_OCTAVES,
    Ball,
    bin_counts,
    choose_octave,
    grid_steps,
    octaves_to_try,
    radius_price,
)
from ._shares import SHARES
from ._units import WIDE, Units

# With no more than this, a ball adds nothing to a box, and the ends are its only radii.
FEW_COLUMNS = 2
# Ends that leave out over this share of the rows have missed them, and none is looked
# for if a doubling would have to let in as many.
MOST_CLIPPED = 0.25
# A public bound within this many usual distances of the centre is not worth improving.
NEAR_BOUND = 3.0
# Little can show of the tail of rare amounts. So it counts as longer by this many
# octaves for each halving of their rate.
RARITY = 0.75
# No tail is taken to fall more slowly than x to the minus this.
LEAST_INDEX = 0.8
# Where each bin past an end starts, in ends, and the deviations of noise that its count
# must top. The last makes an interval infinite, so noise must hardly ever show it.
TAIL_BINS = (1, 1.5), (2, 2.5), (8, 2.5), (32, 3), (128, 3), (512, 4)


@dataclass(frozen=True)
class Region:
    """Clips a row to its `ends`, if there are any, and then to a ball of a `radius`."""

    ball: Ball
    radius: float
    ends: Array | None = None

    @property
    def reach(self) -> Array:
        """The largest magnitude that each column of a clipped row can have."""
        ends = np.inf if self.ends is None else np.abs(self.ends).max(axis=0)
        return np.broadcast_to(np.minimum(ends, self.radius), self.ball.d)

    @property
    def untouched(self) -> Array:
        """On each side of each column, how much of an entry clipping always leaves."""
        if self.ends is None:
            return np.zeros((2, self.ball.d))
        sizes = np.abs(self.ends)
        return sizes * (self.ball.norms(sizes.max(axis=0)[None]) <= self.radius)

    @property
    def sensitivity(self) -> Sensitivity:
        """Of a sum, in radii."""
        whole = self.ball.sensitivity
        if self.ends is None:
            return whole
        # The ball's own allowance for rounding is ample.
        allowance = Ball("l2", self.ball.d).sensitivity.l2 / 2
        widths = allowance / self.radius * (self.ends[1] - self.ends[0])
        l1, l2 = float(widths.sum()), float(np.linalg.norm(widths))
        return Sensitivity(min(l1, whole.l1), min(l2, whole.l2))

    def sizes(self, rows: Rows) -> Array:
        """The radius at which each row would just fit, once it is within the ends."""
        return rows.map_rows(lambda Y: self.ball.norms(bounded(self._boxed(Y))))

    def clip(self, Y: Block) -> Block:
        """A copy of a block, with its rows clipped."""
        return self.ball.clip(self._boxed(Y), self.radius)

    def kept(self, rows: Rows) -> Array:
        """The share of each row's length that clipping leaves."""

        def ratios(Y: Block) -> Array:
            clipped, before = self.clip(Y), np.nan_to_num(careful_norms(Y), nan=np.inf)
            moved = (clipped != bounded(Y)).sum(axis=1) > 0
            return np.where(moved, careful_norms(clipped) / before, 1)

        return rows.map_rows(ratios)

    def _boxed(self, Y: Block) -> Block:
        return Y if self.ends is None else clip_columns(bounded(Y), *self.ends)


@dataclass(frozen=True)
class Box:
    """The lower and upper `ends` of each column, in scales.

    About `outside` rows lie beyond the distance `chosen`, in a tail of some `index`.
    """

    ends: Array
    chosen: Array
    outside: Array
    index: Array

    @property
    def stretch(self) -> Array:
        """Dividing by this spreads the noise with the least squares in scales."""
        widths = self.ends[1] - self.ends[0]
        ratios = np.maximum(widths / widths.max(), LARGEST**-2)
        return np.sqrt(np.where(widths > 0, ratios, 1))


def private_box(
    view: Rows, units: Units, bounds: Array, ledger: Ledger, k: float, seek: bool = True
) -> Box | None:
    """The box, within `bounds` in scales; or None, at no cost, if none is known.

    Unless it is to `seek` the ends, only bounds can give one.
    """
    usual = np.where(units.rms > 0, units.usual / units.rms, 0)
    limits = np.where(usual > 0, np.abs(bounds), 0)
    sought = limits > NEAR_BOUND * usual
    share = SHARES["ends"] * ledger.left / max(int(sought.sum()), 1)
    price = radius_price(ledger, share, 0, view.n)
    if not (seek and sought.any() and price <= MOST_CLIPPED * view.n):
        known = np.isfinite(limits).all() and limits.any()
        ends, index = limits * [[-1], [1]], np.full_like(limits, k)
        return Box(ends, limits, 0 * limits, index) if known else None

    octaves = octaves_to_try(FAR_OCTAVES, price, view.n // 2)
    inside = -_beyond(view.divided_by(np.where(usual > 0, usual, 1)), 2**octaves)
    name, chosen = "ends" if view.d > FEW_COLUMNS else "clip_radius", limits.copy()
    for side, j in np.argwhere(sought):
        octave = choose_octave(inside[side, j], octaves, price, ledger, name, share)
        chosen[side, j] = usual[j] * 2**octave

    seen, rate, typical = np.ones(view.d), np.ones(view.d), usual
    if found := units.octaves:
        seen, rate = found.seen, np.minimum(found.seen / found.total, 1)
        typical = np.nan_to_num(found.moments()[2] / units.rms)
        # The amounts of a mostly-zero column may be too few to buy the first doublings.
        chosen = np.maximum(chosen, np.nan_to_num(found.sides() / units.rms))
    # How often the untied rows halve in an octave, from their middle to the end.
    middle = np.sqrt(typical * usual) * rate**RARITY
    halvings = np.maximum(np.log2(seen * view.n / 2 / price), 1 / 2)
    index = np.clip(halvings / np.log2(np.fmax(chosen / middle, 1)), LEAST_INDEX, k)
    outside = price * (chosen < limits) / (index * log(2))
    ends = np.minimum(chosen, limits).clip(max=LARGEST) * [[-1], [1]]
    # A side with few rows may have lost them all.
    return Box(ends, np.maximum(chosen, typical), outside, index)


def _beyond(view: Rows, ends: Array) -> Array:
    """For each side, column and end, the number of rows beyond it."""

    def count(Y: Block) -> Array:
        columns = np.array(dense(bounded(Y)).T, order="C")
        columns.sort()  # quicker than a logarithm of each entry
        under = [np.searchsorted(own, -ends) for own in columns]
        over = [len(own) - np.searchsorted(own, ends, "right") for own in columns]
        return np.array([under, over])

    return view.sum_blocks(count)


def private_tails(view: Rows, box: Box, ledger: Ledger) -> Array:
    """What lies beyond each end, as a sum in scales, by a histogram of those entries.

    The near ones are the start of a tail. Far ones, such as a code for a missing value,
    count in full if they show. Few rows have two such entries, so all the columns
    together cost no more than one.
    """
    if not box.outside.any():
        return box.outside
    starts, steps = np.where(box.outside > 0, box.chosen, np.inf), grid_steps(view.n)
    edges, least = np.transpose(TAIL_BINS)
    pure = ledger.pure  # Dask sends `count` off, and a ledger can't be sent

    def bin_each(entries: Array, j: Array) -> Array:
        over = entries > 0
        bins = np.searchsorted(edges, np.abs(entries) / starts[1 * over, j])
        return (2 * bins - 1 + over) * (bins > 0)

    def count(Y: Block) -> Array:
        far = bounded(Y[~(largest(Y, axis=1) <= starts.min())])  # for speed
        bins, ones = map_columns(far, bin_each), np.ones(far.shape[0])
        return bin_counts(bins, 2 * len(edges), 1, pure, steps, ones)

    counts, share = view.sum_blocks(count) / steps, SHARES["tails"] * ledger.left
    sensitivity = histogram_sensitivity(1)
    counts, noise = ledger.noisy("tails", counts, sensitivity, share, steps)
    counts = counts.T.reshape(len(edges), 2, view.d)
    # Among many columns, noise has more chances.
    least = np.sqrt(least**2 + 2 * log(max(view.d / WIDE, 1)))
    shows = counts > ledger.as_rare_as(least[:, None, None]) * noise
    # A count that doesn't show can only lower the guess that came with the end.
    near = counts[0].clip(0) + noise / 2
    near = np.where(shows[0], near, np.minimum(near, box.outside))
    reaches = np.append(edges[2:] - 1, np.inf)[:, None, None] * box.chosen
    far = np.where(shows[1:], (counts[1:] + noise) * reaches, 0).sum(axis=0)
    total = tail_sum(near, box.chosen, np.abs(box.ends), box.index) + far
    return np.where(box.outside > 0, total, 0)


def tail_sum(
    outside: Array | float, start: Array, end: Array, k: Array | float
) -> Array:
    """What an `end` takes from the `outside` rows past `start`, in a tail like x⁻ᵏ."""
    end = np.maximum(end, start)
    ratio = np.divide(start, end, out=np.ones_like(end), where=end > 0)
    beyond = outside * ratio**k
    # ∫ x⁻ᵏ dx, from the end to where a tenth of a row is left.
    span = np.log1p(10 * beyond) / k
    return beyond * end * span * exprel((1 - k) * span)
