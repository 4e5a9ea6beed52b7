"""Choosing the region that rows are clipped to, and the bias to expect from it."""

from dataclasses import dataclass, replace
from functools import partial
from math import log, log2, sqrt

import numpy as np

from ..._rows import LARGEST, Rows
from ..._typing import Array
from ...privacy._internal import Ledger
from . import _shares as shares
from ._clipping import Ball
from ._ends import FEW_COLUMNS, private_box, private_tails, tail_sum
from ._radius import (
    FAR_OCTAVES,
    NEAR_OCTAVES,
    private_radius,
    radius_price,
    theory_radius,
)
from ._region import Region
from ._units import Units

# Past this many columns a ball is smaller than any box, and two choices a column are
# too noisy and slow.
MAX_BOXED = 16


@dataclass(frozen=True)
class Settings:
    """The user's public choices. None is to be estimated. `bounds` may be infinite."""

    bounds: Array
    clip: str = "l2"
    center: Array | None = None
    scale: Array | None = None
    radius: float | str = "auto"
    moment: float = 2.0
    contamination: float = 0.0
    omit_nan: bool = False


@dataclass(frozen=True)
class Placement:
    """A region in scales times `stretch`, and the `bias` of its lower and upper sides.

    `bulk` is the radius of the rows that are not poison, if there may be any. Noise
    made the scales of the `faint` columns.
    """

    region: Region
    stretch: Array
    bias: Array
    bulk: float = np.inf
    faint: Array | bool = False


def place(
    view: Rows,
    scales: Units,
    bounds: Array,
    ledger: Ledger,
    settings: Settings,
    weights: Array,
    n_sources: int,
) -> Placement:
    """The region for rows, and for any `bounds`, that are centred and scaled."""
    ball, k, n = Ball(settings.clip, view.d), settings.moment, view.n
    stretch, bias = np.ones(view.d), np.zeros((2, view.d))
    ends = bounds.clip(-LARGEST, LARGEST) if np.isfinite(bounds).any() else None
    if settings.radius != "auto":
        if settings.radius == "theory":
            radius = theory_radius(n, ledger, ball, k, ledger.left)
        else:
            radius = float(settings.radius)
        # The paper's bound, for columns whose k-th moments are at most 1.
        most = np.float64(ball.usual_size / radius * (k - 1) / k) ** (k - 1) / k
        return Placement(Region(ball, radius, ends), stretch, bias + min(most, 1))

    region, outside, bulk, box = Region(ball, LARGEST, ends), 0.0, np.inf, None
    # Poison could drag an end out.
    if settings.clip == "l2" and not (n_sources or settings.contamination):
        share = shares.ENDS * ledger.left * (view.d <= MAX_BOXED)
        box = private_box(view, scales, bounds, ledger, share, k)
    if box is not None:
        stretch = box.stretch
        reaches = np.abs(box.ends / stretch)
        corner = float(
            np.clip(np.linalg.norm(reaches.max(axis=0)), 1 / LARGEST, LARGEST)
        )
        region = Region(ball, corner, box.ends / stretch)
        if box.outside.any():
            bias = private_tails(view, box, ledger, shares.TAILS * ledger.left)
            bias = bias / stretch / n
    if box is None or view.d > FEW_COLUMNS:
        sizes = ball.sizes(region.boxed(view.divided_by(stretch))) * weights
        expected = ball.usual_size * sqrt(np.mean(stretch**-2))
        n_sums = n_sources or 1
        radius, price, bulk = _radius(sizes, expected, ball, ledger, settings, n_sums)
        smaller = replace(region, radius=radius)
        if box is None or _noise(smaller, ledger) < _noise(region, ledger):
            region, outside = smaller, price / sqrt(ball.d)
    # Rows that the ball clips may point anywhere. With no box to take the columns' own
    # tails, they lie most in those that are mostly tied.
    reach = np.array(region.radius)
    load = np.nan_to_num(scales.usual / scales.rms) ** 2 if box is None else 1
    pulled = tail_sum(outside / (k * log(2)), reach, reach, k) / n
    bias = bias + np.minimum(load, sqrt(ball.d)) * pulled
    return Placement(region, stretch, bias, bulk, box is not None and box.faint)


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
    noise = sqrt(n_sums * ball.d) * ledger.deviation(ball.sensitivity, left)
    share = shares.RADIUS * left
    choose, bulk = partial(private_radius, sizes, ledger), np.inf
    octaves: tuple[float, float] = (
        NEAR_OCTAVES if settings.scale is None else FAR_OCTAVES
    )
    if poison := settings.contamination:
        # At this price, the poison that is left can't buy a doubling.
        bulk = expected = choose(
            "bulk_radius",
            shares.MINOR * left,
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
    return region.radius * ledger.deviation(region.sensitivity, 1)
