"""Choosing the region that rows are clipped to, and the bias to expect from it.

The bias assumes that, beyond where it is clipped, a tail falls at least as fast as x⁻ᵏ.
Then the t rows beyond an end u move the sum by at most t·u/(k − 1). A column that fell
more slowly on the way to its end is taken to go on so, up to its last row.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import log, log2, sqrt

import numpy as np
from scipy.special import exprel

from .._rows import LARGEST, Rows
from .._typing import Array
from ..privacy._internal import Ledger
from . import _shares as shares
from ._clipping import Ball
from ._ends import FEW_COLUMNS, SURE_ROWS, private_box
from ._radius import (
    FAR_OCTAVES,
    NEAR_OCTAVES,
    private_radius,
    radius_price,
    theory_radius,
)
from ._region import Region
from ._units import Units

# A ball's noise counts this many times, as the rows that it clips pull different ways.
NOISE_WEIGHT = 1.5
# A log-normal tail falls twice as fast at a point as on the way there, and a Pareto one
# no faster. No tail is taken to fall more slowly than the second number says.
STEEPENING, LEAST_INDEX = 1.45, 0.8


@dataclass(frozen=True)
class Settings:
    """The user's public choices. None is to be estimated, or for `bounds` unknown."""

    clip: str = "l2"
    center: Array | None = None
    scale: Array | None = None
    bounds: Array | None = None
    radius: float | str = "auto"
    moment: float = 2.0
    contamination: float = 0.0
    omit_nan: bool = False


@dataclass(frozen=True)
class Placement:
    """A region in scales times `stretch`, and the `bias` of its lower and upper sides.

    `faint` columns have too few untied rows to place it. `bulk` is the radius of the
    rows that are not poison, if there may be any.
    """

    region: Region
    stretch: Array
    bias: Array
    faint: Array | bool = False
    bulk: float = np.inf


def place(
    view: Rows,
    scales: Units,
    bounds: Array | None,
    ledger: Ledger,
    settings: Settings,
    weights: Array,
    n_groups: float,
    n_sources: int,
) -> Placement:
    """The region for rows, and for any `bounds`, that are centred and scaled."""
    ball, k, n = Ball(settings.clip, view.d), settings.moment, view.n
    stretch, bias = np.ones(view.d), np.zeros((2, view.d))
    if settings.radius != "auto":
        if settings.radius == "theory":
            radius = theory_radius(n, ledger, ball, k, ledger.left)
        else:
            radius = float(settings.radius)
        # The paper's bound, for columns whose k-th moments are at most 1.
        most = np.float64(ball.usual_size / radius * (k - 1) / k) ** (k - 1) / k
        return Placement(Region(ball, radius, bounds), stretch, bias + min(most, 1))

    region, outside, bulk, box = Region(ball, LARGEST, bounds), 0.0, np.inf, None
    # Poison could drag an end out.
    if settings.clip == "l2" and not (n_sources or settings.contamination):
        box = private_box(view, scales, bounds, ledger, n_groups)
    if box is not None:
        stretch = box.stretch
        reaches = np.abs(box.ends / stretch)
        corner = float(
            np.clip(np.linalg.norm(reaches.max(axis=0)), 1 / LARGEST, LARGEST)
        )
        region = Region(ball, corner, box.ends / stretch)
        index = np.clip(STEEPENING / box.lengths, LEAST_INDEX, k)
        bias = _tail_bias(box.outside, box.chosen / stretch, reaches, index) / n
    if box is None or view.d > FEW_COLUMNS:
        sizes = ball.sizes(region.boxed(view.divided_by(stretch))) * weights
        expected = ball.usual_size * sqrt(np.mean(stretch**-2))
        n_sums = n_groups * sqrt(n_sources or 1)
        radius, price, bulk = _radius(sizes, expected, ball, ledger, settings, n_sums)
        smaller = replace(region, radius=radius)
        if box is None or _noise(smaller, ledger) < _noise(region, ledger):
            region, outside = smaller, price / sqrt(ball.d)
    # Rows that the ball clips may point anywhere. With no box to take the columns' own
    # tails, they lie most in those that are mostly tied.
    reach = np.array(region.radius)
    load = np.nan_to_num(scales.usual / scales.rms) ** 2 if box is None else 1
    bias = (
        bias + np.minimum(load, sqrt(ball.d)) * _tail_bias(outside, reach, reach, k) / n
    )
    seen = np.inf if scales.seen is None else scales.seen
    faint = (seen < SURE_ROWS * outside) | (box is not None and box.failed)
    return Placement(region, stretch, bias, faint, bulk)


def _radius(
    sizes: Array,
    expected: float,
    ball: Ball,
    ledger: Ledger,
    settings: Settings,
    n_sums: float,
) -> tuple[float, float, float]:
    """The radius, the price in rows of doubling it, and the radius of the bulk."""
    n, left = len(sizes), ledger.left
    noise = (
        NOISE_WEIGHT * n_sums * ledger.deviation(ball.sensitivity, left) * sqrt(ball.d)
    )
    aimed = ledger.share_to_select(noise / 3) / left
    share = left * float(np.clip(aimed, *shares.RADIUS))
    choose, bulk = partial(private_radius, sizes, ledger), np.inf
    octaves: tuple[float, float] = (
        NEAR_OCTAVES if settings.scale is None else FAR_OCTAVES
    )
    if poison := settings.contamination:
        # At this price, the poison that is left can't buy a doubling.
        bulk = expected = choose(
            "bulk_radius",
            shares.BULK_RADIUS * left,
            expected=expected,
            octaves=octaves,
            noise=poison * n / 2,
        )
        # From farther out, it would move the mean by over √ε of the bulk's radius.
        octaves = NEAR_OCTAVES[0], log2(1 / sqrt(poison))
    radius = choose(
        "clip_radius", share, expected=expected, octaves=octaves, noise=noise
    )
    return radius, radius_price(ledger, share, noise, n), bulk


def _noise(region: Region, ledger: Ledger) -> float:
    return region.radius * ledger.deviation(region.sensitivity(), 1)


def _tail_bias(
    outside: Array | float, chosen: Array, end: Array, k: Array | float
) -> Array:
    """What an `end` takes from a sum, if doubling `chosen` gains `outside` rows."""
    end = np.maximum(end, chosen)
    ratio = np.divide(chosen, end, out=np.ones_like(chosen), where=end > 0)
    beyond = outside / (k * log(2)) * ratio**k
    # ∫ x⁻ᵏ dx, from the end to where a tenth of a row is left.
    span = np.log1p(10 * beyond) / k
    return beyond * end * span * exprel((1 - k) * span)
