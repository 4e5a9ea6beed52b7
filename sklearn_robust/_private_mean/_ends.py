"""Both ends of each column, each from its own tail."""

from dataclasses import dataclass

import numpy as np

from .._rows import LARGEST, Block, Rows, bounded, dense
from .._typing import Array
from ..privacy._internal import Ledger
from . import _shares as shares
from ._radius import (
    FAR_OCTAVES,
    MIN_PRICE,
    NEAR_OCTAVES,
    RADIUS_STEP,
    choose_octave,
    octaves_to_try,
)
from ._units import Units

# Past this many columns a ball is smaller than any box, and two choices a column are
# too noisy and slow.
MAX_BOXED = 16
# With no more than this, a ball adds nothing to a box, and the ends are its only radii.
FEW_COLUMNS = 2
# Ends tried, in octaves from a column's usual distance from its centre, if that was
# measured.
END_OCTAVES = (-6, 16)
# A doubling must let in this many times the choice's noise, or it would often overshoot
# a short tail. No end is looked for if that is over the second share of the rows.
END_PRICE, MAX_END_PRICE = 3.0, 0.15
# The factor by which noise may leave an end short. The count may be off by its square.
END_ERROR = 1.4
# A public bound within this many usual distances of the centre is not worth improving.
NEAR_BOUND = 3.0
# A column's untied rows must be this many times a doubling's price to place an end.
SURE_ROWS = 3.0
# A column whose scale is given may be as skewed as to have its middle this far out.
SKEWED_MIDDLE = 0.2
# Twice the share of the rows that an end far inside a given scale may leave out.
FEW_ROWS = 0.02


@dataclass(frozen=True)
class Box:
    """The lower and upper `ends` of each column, in scales.

    A doubling gained `outside` rows at the distance `chosen`. At a bound it gains none.
    `lengths` are the octaves that the rows took to halve on the way there, at most. A
    column has `failed` if too few of its rows showed to place its ends.
    """

    ends: Array
    chosen: Array
    outside: Array
    lengths: Array
    failed: Array

    @property
    def stretch(self) -> Array:
        """Dividing by this spreads the noise with the least squares in scales."""
        widths = self.ends[1] - self.ends[0]
        ratios = np.maximum(widths / widths.max(), LARGEST**-2)
        return np.sqrt(np.where(widths > 0, ratios, 1))


def private_box(
    view: Rows, scales: Units, bounds: Array | None, ledger: Ledger, n_groups: float
) -> Box | None:
    """The box, within any `bounds` in scales; or None, at no cost, if none is known."""
    usual = np.where(scales.rms > 0, scales.usual / scales.rms, 0)
    limits = np.full((2, view.d), np.inf) if bounds is None else np.abs(bounds)
    limits = np.where(usual > 0, limits, 0)
    sought = limits > NEAR_BOUND * usual
    share = shares.ENDS * ledger.left / max(int(sought.sum()), 1)
    price = max(END_PRICE * ledger.selection_scale(share), MIN_PRICE)
    if not (sought.any() and view.d <= MAX_BOXED and price <= MAX_END_PRICE * view.n):
        known = np.isfinite(limits).all() and limits.any()
        return (
            _box(limits, limits, 0 * limits, 0 * limits, usual < 0) if known else None
        )

    # A group's mean has all the noise of the sum, but only its share of the bias.
    price = max(price, min(price * n_groups / 2, MAX_END_PRICE * view.n / 4))
    if scales.seen is None or scales.typical is None:
        seen, typical = np.full(view.d, view.n), usual * SKEWED_MIDDLE
        # A given scale is left far behind only if hardly any rows would be lost by it.
        low = octaves_to_try(FAR_OCTAVES, price, int(FEW_ROWS * view.n))[0]
        octaves = np.arange(min(low, NEAR_OCTAVES[0]), FAR_OCTAVES[1], RADIUS_STEP)
    else:
        seen, typical = scales.seen, np.nan_to_num(scales.typical / scales.rms)
        octaves = octaves_to_try(END_OCTAVES, price, view.n // 2)
    inside = _inside(view.divided_by(np.where(usual > 0, usual, 1)), octaves)
    name, chosen = "ends" if view.d > FEW_COLUMNS else "clip_radius", limits.copy()
    for side, j in np.argwhere(sought):
        octave = choose_octave(inside[side, j], octaves, price, ledger, name, share)
        chosen[side, j] = usual[j] * 2**octave

    # The inverse of each tail's index, from its column's middle to its end.
    halvings = np.maximum(np.log2(seen / 2 / price / END_ERROR**2), 1 / 2)
    lengths = np.log2(np.fmax(END_ERROR * chosen / typical, 1)) / halvings
    # Ends that leave out most of the rows behind a column's scale have failed.
    failed = (np.where(sought, chosen, 0).max(axis=0) < typical / 2) & sought.any(
        axis=0
    )
    failed &= (scales.seen is not None) & (sought | (limits < typical)).all(axis=0)
    failed |= sought.any(axis=0) & (seen < SURE_ROWS * price)
    reaches = np.where(
        failed, np.where(limits < np.inf, limits, NEAR_BOUND * usual), chosen
    )
    outside = price * (sought & (reaches < limits))
    if scales.seen is not None:  # a side with few rows may have lost them all
        chosen = np.maximum(chosen, np.minimum(typical, limits))
    failed &= (limits == np.inf).any(axis=0)
    return _box(
        np.minimum(reaches, limits),
        chosen,
        outside,
        np.where(sought, lengths, 0),
        failed,
    )


def _box(reaches: Array, *rest: Array) -> Box:
    return Box(reaches.clip(max=LARGEST) * [[-1], [1]], *rest)


def _inside(view: Rows, octaves: Array) -> Array:
    """For each side, column and end, minus the number of rows beyond it."""
    n_ends, d = len(octaves), view.d  # a task must not refer to the view
    starts = (n_ends + 1) * np.arange(d)

    def count(Y: Block) -> Array:
        Y = dense(bounded(Y))
        places = np.ceil((np.log2(np.abs(Y)) - octaves[0]) / RADIUS_STEP)
        bins = places.clip(0, n_ends).astype(int) + starts
        bins += (Y > 0) * (d * (n_ends + 1))
        return np.bincount(bins.ravel("K"), minlength=2 * d * (n_ends + 1))

    counts = view.sum_blocks(count).reshape(2, d, -1).cumsum(axis=2)
    return counts[..., :-1] - counts[..., -1:]
