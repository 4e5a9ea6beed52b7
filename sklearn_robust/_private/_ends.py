"""Both ends of each column, each from its own tail, and what lies beyond them.

Beyond its end, a tail is taken to fall at least as fast as x⁻ᵏ, or to go on as it
began if that is slower.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from scipy.special import exprel

from .._rows import LARGEST, Block, Rows, bounded, column_counts, dense
from .._typing import Array
from ..privacy._internal import Ledger, histogram_sensitivity
from ._clipping import grid_steps
from ._radius import FAR_OCTAVES, choose_octave, octaves_to_try, radius_price
from ._units import Units, observed_shares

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
    view: Rows, scales: Units, bounds: Array, ledger: Ledger, share: float, k: float
) -> Box | None:
    """The box, within `bounds` in scales; or None, at no cost, if none is known."""
    usual = np.where(scales.rms > 0, scales.usual / scales.rms, 0)
    limits = np.where(usual > 0, np.abs(bounds), 0)
    sought = limits > NEAR_BOUND * usual
    each = share / max(int(sought.sum()), 1)
    price = radius_price(ledger, each, 0, view.n) if share else np.inf
    if not (sought.any() and price <= MOST_CLIPPED * view.n):
        known = np.isfinite(limits).all() and limits.any()
        ends, index = limits * [[-1], [1]], np.full_like(limits, k)
        return Box(ends, limits, 0 * limits, index) if known else None

    octaves = octaves_to_try(FAR_OCTAVES, price, view.n // 2)
    inside = _inside(view.divided_by(np.where(usual > 0, usual, 1)), octaves)
    name, chosen = "ends" if view.d > FEW_COLUMNS else "clip_radius", limits.copy()
    for side, j in np.argwhere(sought):
        octave = choose_octave(inside[side, j], octaves, price, ledger, name, each)
        chosen[side, j] = usual[j] * 2**octave

    seen, typical = np.full(view.d, view.n), usual
    if scales.seen is not None:
        seen, typical = scales.seen, np.nan_to_num(scales.typical / scales.rms)
        # The amounts of a mostly-zero column may be too few to buy the first doublings.
        chosen = np.maximum(chosen, np.nan_to_num(scales.sides / scales.rms))
    # How often the untied rows halve in an octave, from their middle to the end.
    rate = np.minimum(seen / view.n / observed_shares(view), 1)
    middle = np.sqrt(typical * usual) * rate**RARITY
    halvings = np.maximum(np.log2(seen / 2 / price), 1 / 2)
    lengths = np.log2(np.fmax(chosen / middle, 1))
    index = np.clip(halvings / lengths, LEAST_INDEX, k)
    outside = price * (chosen < limits) / (index * log(2))
    ends = np.minimum(chosen, limits).clip(max=LARGEST) * [[-1], [1]]
    # A side with few rows may have lost them all.
    chosen = np.maximum(chosen, typical)
    return Box(ends, chosen, outside, index)


def private_tails(view: Rows, box: Box, ledger: Ledger, share: float) -> Array:
    """What lies beyond each end, as a sum in scales, by a histogram of those entries.

    The near ones are the start of a tail. Far ones, such as a code for a missing value,
    count in full if they show. Few rows have two such entries, so all the columns
    together cost no more than one.
    """
    starts, steps = np.where(box.outside > 0, box.chosen, np.inf), grid_steps(view.n)
    edges, least = np.transpose(TAIL_BINS)
    power = 1 / (2 - ledger.pure)  # Dask sends `count` off, and a ledger can't be sent

    def count(Y: Block) -> Array:
        Y = dense(bounded(Y))
        bins = np.searchsorted(edges, np.fmax(-Y / starts[0], Y / starts[1]))
        entries = np.maximum(np.count_nonzero(bins, axis=1), 1)
        weights = np.floor(steps / entries**power)
        return column_counts(2 * bins + (Y > 0), weights, 2 * len(edges) + 2)[:, 2:]

    counts, sensitivity = view.sum_blocks(count) / steps, histogram_sensitivity(1)
    counts, noise = ledger.noisy("tails", counts, sensitivity, share, steps)
    counts = counts.T.reshape(len(edges), 2, view.d)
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


def _inside(view: Rows, octaves: Array) -> Array:
    """For each side, column and end, minus the number of rows beyond it."""
    ends = 2**octaves

    def beyond(Y: Block) -> Array:
        columns = np.array(dense(bounded(Y)).T, order="C")
        columns.sort()  # quicker than a logarithm of each entry
        under = [np.searchsorted(own, -ends) for own in columns]
        over = [len(own) - np.searchsorted(own, ends, "right") for own in columns]
        return np.array([under, over])

    return -view.sum_blocks(beyond)
