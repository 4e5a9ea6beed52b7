"""Both ends of each column, each from its own tail."""

from dataclasses import dataclass

import numpy as np

from .._rows import Rows
from .._rows._entries import LARGEST, Block, bounded, dense
from .._typing import Array
from ..privacy._ledger import Ledger
from . import _shares as shares
from ._radius import FAR_OCTAVES, MIN_PRICE, RADIUS_STEP, choose_octave, octaves_to_try
from ._scale import Scales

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
END_PRICE, MAX_END_PRICE = 4.0, 0.15
# That price stops short of the best end in a long tail. So an end moves out by so many
# octaves for each unit of its tail's length beyond a light one's, up to a limit.
EXTENSION, LIGHT_TAIL, MAX_EXTENSION = 1.5, 0.3, 2.0
# The factor by which noise may leave an end short. The count may be off by its square.
END_ERROR = 1.4
# A public bound within this many usual distances of the centre is not worth improving.
NEAR_BOUND = 3.0


@dataclass(frozen=True)
class Box:
    """The lower and upper `ends` of each column, in scales.

    A doubling gained `outside` rows at the distance `chosen`. At a bound it gains none.
    `lengths` are the octaves that the rows took to halve on the way there, at most.
    """

    ends: Array
    chosen: Array
    outside: Array
    lengths: Array

    @property
    def stretch(self) -> Array:
        """Dividing by this spreads the noise with the least squares in scales."""
        widths = self.ends[1] - self.ends[0]
        return np.sqrt(np.where(widths > 0, widths / widths.max(), 1))


def private_box(
    view: Rows, scales: Scales, bounds: Array | None, ledger: Ledger, n_groups: float
) -> Box | None:
    """The box, within any `bounds` in scales; or None, at no cost, if none is known."""
    usual = np.where(scales.rms > 0, scales.usual / scales.rms, 0)
    limits = np.full((2, view.d), np.inf) if bounds is None else np.abs(bounds)
    sought = (limits > NEAR_BOUND * usual) & (usual > 0)
    reaches = np.where(usual > 0, limits, 0)
    chosen, (outside, lengths) = reaches.copy(), np.zeros((2, 2, view.d))

    share = shares.ENDS * ledger.left / max(int(sought.sum()), 1)
    price = max(END_PRICE * ledger.selection_scale(share), MIN_PRICE)
    if sought.any() and view.d <= MAX_BOXED and price <= MAX_END_PRICE * view.n:
        # A group's mean has all the noise of the sum, but only its share of the bias.
        price = max(price, min(price * n_groups / 2, MAX_END_PRICE * view.n / 4))
        span = FAR_OCTAVES if scales.seen is None else END_OCTAVES
        octaves = octaves_to_try(span, price, view.n // 2)
        name = "ends" if view.d > FEW_COLUMNS else "clip_radius"
        inside = _inside(view.divided_by(np.where(usual > 0, usual, 1)), octaves)
        for side, j in np.argwhere(sought):
            octave = choose_octave(inside[side, j], octaves, price, ledger, name, share)
            chosen[side, j] = usual[j] * 2**octave
            found = chosen[side, j], price
            lengths[side, j] = _tail_length(
                END_ERROR * found[0], END_ERROR**2 * price, scales, j
            )
            excess = EXTENSION * (_tail_length(*found, scales, j) - LIGHT_TAIL)
            longer = 2 ** np.clip(excess, 0, MAX_EXTENSION)
            if longer * chosen[side, j] < limits[side, j]:
                reaches[side, j], outside[side, j] = longer * chosen[side, j], price
    if not (np.isfinite(reaches).all() and reaches.any()):
        return None
    return Box(reaches.clip(max=LARGEST) * [[-1], [1]], chosen, outside, lengths)


def _tail_length(end: float, price: float, scales: Scales, j: int) -> float:
    """The inverse of a tail's index, from its column's middle to an end in scales."""
    if scales.seen is None or scales.typical is None:
        return 0.0
    halvings = max(np.log2(scales.seen[j] / 2 / price), 1 / 2)
    return float(np.log2(max(end * scales.rms[j] / scales.typical[j], 1)) / halvings)


def _inside(view: Rows, octaves: Array) -> Array:
    """For each side, column and end, minus the number of rows beyond it."""
    n_ends = len(octaves)
    starts = (n_ends + 1) * np.arange(view.d)

    def count(Y: Block) -> Array:
        Y = dense(bounded(Y))
        places = np.ceil((np.log2(np.abs(Y)) - octaves[0]) / RADIUS_STEP)
        bins = places.clip(0, n_ends).astype(int) + starts
        bins += (Y > 0) * (view.d * (n_ends + 1))
        return np.bincount(bins.ravel("K"), minlength=2 * view.d * (n_ends + 1))

    counts = view.sum_blocks(count).reshape(2, view.d, -1).cumsum(axis=2)
    return counts[..., :-1] - counts[..., -1:]
