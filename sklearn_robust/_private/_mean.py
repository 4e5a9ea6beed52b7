"""The private mean of Kamath, Liu and Zhang: clip, average, add noise.

    mean = centre + scale · (Σ clip((xᵢ − centre) / scale) + noise) / n

Every look at the rows goes through the ledger. `doc/privacy.md` proves each one.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import log, log2, sqrt

import numpy as np

from .._rows import LARGEST, IncompleteRows, Rows, Threads, as_rows, dense
from .._typing import Array
from ..privacy._internal import Ledger, count_sensitivity
from ._clipping import Ball, Groups, Region, noisy_sum, standardized
from ._ends import FEW_COLUMNS, private_box, private_tails, tail_sum
from ._filter import Cut, private_filter, rescaled
from ._frames import Encoding
from ._radius import (
    FAR_OCTAVES,
    NEAR_OCTAVES,
    private_radius,
    radius_price,
    theory_radius,
    usable,
)
from ._shares import SHARES, SURE_COUNT
from ._shuffled import Shuffled
from ._spread import Placement, private_spread
from ._units import RARE_SHARE, Survey, Units, observed_shares

# Past this many columns a ball is smaller than any box, and two choices a column are
# too noisy and slow.
MAX_BOXED = 16


@dataclass(frozen=True)
class MeanSettings:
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
class PrivateMean:
    """Released values only, in the units of X.

    An interval reaches its `bias` and some `deviation`s under a location, and over it.
    The bias is infinite where there is no estimate. Such a column is `unestimated`
    unless it is constant in nearly all rows. `problems` names what to warn of.
    """

    encoding: Encoding
    bounds: Array
    location: Array
    noise: Array
    deviation: Array
    bias: Array
    unestimated: Array
    center: Array
    scale: Array
    region: Region
    unit: Array
    filter_scale: Array
    cuts: list[Cut]
    problems: list[str]


def private_mean(
    data: Shuffled, ledger: Ledger, settings: MeanSettings, threads: Threads
) -> PrivateMean:
    """Estimate what is not given, and spend all that is left on the mean."""
    encoding, cut = data.encoding(ledger), np.isfinite(settings.bounds).any()
    array, settings = encoding.dummies(data.table), _encoded(settings, encoding)
    if data.people:  # whose entries are cut to the bounds, and not just their means
        array = data.people.means(dense(array).clip(*settings.bounds) if cut else array)
    rows, sources = as_rows(array, threads, precise=True), data.sources
    count_noise = 0.0
    if settings.omit_nan:
        rows, count_noise = counting_entries(rows, ledger)
    entries = np.full(rows.d, rows.n) * observed_shares(rows)

    poison = sources.epsilon if sources else settings.contamination
    bounds = settings.bounds
    scales = units = first_units(rows, ledger, settings, poison)
    center = units.center.clip(*bounds)
    screened = standardized(rows, center, scales.usual)
    kept = private_filter(screened, ledger, 0 if sources else poison)
    if settings.scale is None:
        scales = replace(scales, rms=rescaled(rows, units, ledger, kept, poison).rms)
    scales, known = widened(scales, bounds), np.isfinite(bounds)
    limits = in_scales(bounds, center, scales.rms)

    passed = Groups(kept.weights.astype(int) - 1, 1) if kept.cuts else None
    counts = entries * (kept.n_kept / rows.n)
    few = counts < SURE_COUNT * count_noise
    counts = np.maximum(counts, max(SURE_COUNT * count_noise, 1))
    view = standardized(rows, center, scales.rms)
    n_sources = len(sources.sizes) if sources else 0
    placed = _place(view, scales, limits, ledger, settings, kept.weights, n_sources)
    region, unit = placed.region, scales.rms * placed.stretch
    view, limits = standardized(rows, center, unit), limits / placed.stretch
    given = passed, settings.moment, settings.radius == "auto" and not sources
    spread = private_spread(view, placed, limits, counts, ledger, *given)

    groups = Groups(sources.codes, n_sources) if sources else passed
    terms = region.radius, region.sensitivity, ledger, "mean", ledger.left, groups
    sums, deviation = noisy_sum(view, region.clip, *terms)
    if sources:
        pooled, deviation = sources.pool(sums, deviation)
        counts = np.full(rows.d, sources.trust @ sources.sizes)
        sums, deviation = pooled * counts, deviation * counts[0]
    mean = region.radius * sums.ravel() / counts
    noise = np.hypot(region.radius * deviation, mean * count_noise) / counts
    variance = (spread.squares - np.maximum(mean**2 - noise**2, 0)).clip(0)
    error = np.hypot(np.hypot(noise, np.sqrt(variance / counts)), spread.blur)
    # A constant column keeps its value, even if noise gave it a scale.
    faked = units.faked(unit * mean * counts, rows.n) & (
        np.abs(mean) < SURE_COUNT * noise
    )
    mean, bias = mean * ~faked, spread.bias + np.abs(mean) * faked
    unseen = (unit == 0) | units.unsettled | spread.lost
    lost = few | (unseen & ~known) | np.isinf(spread.bias)
    constant = (unit == 0) & ~few & (scales.blind < RARE_SHARE * entries)

    problems = {
        "center": units.unsettled.any() or (units.seen is None and not units.rms.any()),
        "scale": units.shared and settings.scale is None and not known.all(),
        "filter": kept.blind,
        "poison": spread.missed,
        "mean": deviation > rows.n / 2,
    }
    return PrivateMean(
        encoding=encoding,
        bounds=bounds,
        location=np.nan_to_num(center + unit * mean).clip(*bounds),
        noise=unit * noise,
        deviation=np.nan_to_num(unit * error),
        bias=np.where(lost, np.inf, unit * bias),
        unestimated=lost.any(axis=0) & ~constant,
        center=center,
        scale=scales.rms,
        region=region,
        unit=unit,
        filter_scale=units.usual,
        cuts=kept.cuts,
        problems=[name for name, seen in problems.items() if seen],
    )


def _encoded(settings: MeanSettings, encoding: Encoding) -> MeanSettings:
    """The settings for the encoded columns, of which the flags lie from 0 to 1."""
    flags, own = encoding.flags, encoding.sources
    center, scale = (
        None
        if given is None
        else np.where(np.isin(own, [*encoding.levels]), 1 / 2, given[own])
        for given in (settings.center, settings.scale)
    )
    bounds = np.where(flags, [[0], [1]], settings.bounds[:, own])
    return replace(settings, center=center, scale=scale, bounds=bounds)


def counting_entries(rows: Rows, ledger: Ledger) -> tuple[IncompleteRows, float]:
    """The rows with each column's released share of entries, and a count's noise."""
    counts = rows.sum_blocks(lambda Y: np.count_nonzero(~np.isnan(Y), axis=0))
    share = SHARES["rough"] * ledger.left
    counts, noise = ledger.noisy("counts", counts, count_sensitivity(rows.d), share)
    return IncompleteRows(**vars(rows), observed=counts.clip(1, rows.n) / rows.n), noise


def first_units(
    rows: Rows, ledger: Ledger, settings: MeanSettings, poison: float
) -> Units:
    """Estimate what is not given."""
    center, scale, bounds = settings.center, settings.scale, settings.bounds
    if center is not None and scale is not None:
        return Units.given(center, scale)
    start = (np.zeros(rows.d) if center is None else center).clip(*bounds)
    half = bounds[1] / 2 - bounds[0] / 2
    known = np.isfinite(half).all()
    survey = Survey.of(rows, ledger, "units", poison)
    guess = half if known and scale is None else scale
    units = survey.units(start, center is not None, guess)
    if known and units.seen is None and not units.rms.any():
        units = Units.given(bounds[0] + half, half)
    return units if scale is None else units.scaled_by(scale)


def widened(scales: Units, bounds: Array) -> Units:
    """A column in which no variation showed may lie anywhere within its bounds."""
    half = bounds[1] / 2 - bounds[0] / 2
    hidden = (scales.rms == 0) & np.isfinite(half)
    rms, usual = np.where(hidden, half, [scales.rms, scales.usual])
    return replace(scales, rms=rms, usual=usual)


def in_scales(bounds: Array, center: Array, scale: Array) -> Array:
    """The bounds as a view has them. Those that are finite stay so."""
    limits = np.nan_to_num((bounds - center) / scale).clip(-LARGEST, LARGEST)
    return np.where(np.isfinite(bounds), limits, bounds)


def _place(
    view: Rows,
    scales: Units,
    bounds: Array,
    ledger: Ledger,
    settings: MeanSettings,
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
        share = SHARES["ends"] * ledger.left * (view.d <= MAX_BOXED)
        box = private_box(view, scales, bounds, ledger, share, k)
    if box is not None:
        stretch = box.stretch
        reaches = np.abs(box.ends / stretch)
        corner = usable(np.linalg.norm(reaches.max(axis=0)))
        region = Region(ball, corner, box.ends / stretch)
        if box.outside.any():
            bias = private_tails(view, box, ledger, SHARES["tails"] * ledger.left)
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
    return Placement(region, stretch, bias, bulk)


def _radius(
    sizes: Array,
    expected: float,
    ball: Ball,
    ledger: Ledger,
    settings: MeanSettings,
    n_sums: float,
) -> tuple[float, float, float]:
    """The radius, the price in rows of doubling it, and the radius of the bulk."""
    n, left = len(sizes), ledger.left
    noise = sqrt(n_sums * ball.d) * ledger.deviation(ball.sensitivity, left)
    share = SHARES["clip_radius"] * left
    choose, bulk = partial(private_radius, sizes, ledger), np.inf
    octaves = NEAR_OCTAVES if settings.scale is None else FAR_OCTAVES
    if poison := settings.contamination:
        # At this price, the poison that is left can't buy a doubling.
        rough, price = SHARES["rough"] * left, poison * n / 2
        bulk = expected = choose("bulk_radius", rough, expected, price, octaves)
        # From farther out, it would move the mean by over √ε of the bulk's radius.
        octaves = NEAR_OCTAVES[0], log2(1 / sqrt(poison))
    radius = choose("clip_radius", share, expected, noise, octaves)
    return radius, radius_price(ledger, share, noise, n), bulk


def _noise(region: Region, ledger: Ledger) -> float:
    return region.radius * ledger.deviation(region.sensitivity, 1)
