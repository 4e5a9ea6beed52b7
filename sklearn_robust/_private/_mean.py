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
from ._cuts import Cut
from ._ends import FEW_COLUMNS, MOST_CLIPPED, private_box, private_tails, tail_sum
from ._filter import Filtered, private_filter
from ._frames import Encoding
from ._radius import (
    FAR_OCTAVES,
    NEAR_OCTAVES,
    private_radius,
    radius_price,
    theory_radius,
)
from ._shares import SHARES
from ._shuffled import Shuffled
from ._spread import private_losses, private_squares
from ._units import Survey, Units

# An honest column's second mode holds less than the column's variance, and must stay.
MEAN_MODE = 1.0
# A count under this many deviations of its noise gives no mean.
SURE_COUNT = 4.0
# A release contradicts a guess by what it differs beyond this many deviations of noise.
CONTRADICTION = 2.0
# A smaller share of the rows is negligible: a column with no more other values passes
# for constant, and a filter that cuts no more leaves the scales as they were.
RARE_SHARE = 0.01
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
    counts, count_noise = np.full(rows.d, float(rows.n)), 0.0
    if settings.omit_nan:
        rows, count_noise = counting_entries(rows, ledger)
        counts = rows.observed * rows.n
    observed = counts / rows.n

    poison = sources.epsilon if sources else settings.contamination
    bounds = settings.bounds
    scales = units = first_units(rows, ledger, settings, poison)
    center = units.center.clip(*bounds)
    screened = standardized(rows, center, scales.usual)
    kept = private_filter(screened, ledger, 0 if sources else poison, MEAN_MODE)
    if settings.scale is None:
        scales = replace(scales, rms=rescaled(rows, units, ledger, kept, poison).rms)
    scales, known = widened(scales, bounds), np.isfinite(bounds)
    limits = in_scales(bounds, center, scales.rms)

    passed = Groups(kept.weights.astype(int) - 1, 1) if kept.cuts else None
    counts = counts * (kept.n_kept / rows.n)
    few = counts < SURE_COUNT * count_noise
    counts = np.maximum(counts, max(SURE_COUNT * count_noise, 1))
    view, n_sources = (
        standardized(rows, center, scales.rms),
        len(sources.sizes) if sources else 0,
    )
    placed = place(view, scales, limits, ledger, settings, kept.weights, n_sources)
    region, unit = placed.region, scales.rms * placed.stretch
    view, limits = standardized(rows, center, unit), limits / placed.stretch

    # Earlier releases give guesses, which stand unless these two contradict them.
    squares = np.minimum(1 / observed / placed.stretch**2, region.reach**2)
    bias, blur, total = placed.bias / observed, np.zeros((2, rows.d)), 0.0
    measured, share = (
        settings.radius == "auto" and not sources,
        SHARES["rough"] * ledger.left,
    )
    lost = few | (unit == 0) | placed.faint | units.unsettled
    if measured:
        found, error = private_squares(view, region, ledger, share, passed)
        # Too little would cost coverage, which bounds are to make certain.
        least, most = found + error * known.any(axis=0), found + CONTRADICTION * error
        squares, total = (
            (squares * counts).clip(least, most) / counts,
            sum(found / counts),
        )
    else:
        squares = np.where(known.all(axis=0), region.reach**2, squares)
    loose = known & (np.abs(limits) > region.untouched)
    if loose.any() or (measured and not known.all()):
        share = SHARES["clipped"] * ledger.left if loose.any() else share
        taken, error, most = private_losses(view, region, limits, ledger, share, passed)
        shown = np.maximum(taken - CONTRADICTION * error, 0) / counts
        # The later doublings of a tail like x⁻ᵏ take some more.
        assumed = np.maximum(bias, shown / (1 - 2 ** (1 - settings.moment)))
        bias = np.where(known, taken.clip(0) / counts, assumed)
        # A few rows at the bound may have missed the sample, and show in no release.
        rare = taken.clip(0) + CONTRADICTION * (error + most)
        blur = (
            known * np.hypot(error, np.sqrt(rare * (most + 2 * region.reach))) / counts
        )
        lost |= (~known & (shown > MOST_CLIPPED * region.reach)).any(axis=0)
    else:
        bias = bias * ~known

    groups = Groups(sources.codes, n_sources) if sources else passed
    terms = region.radius, region.sensitivity, ledger, "mean", ledger.left, groups
    sums, deviation = noisy_sum(view, region.clip, *terms)
    if sources:
        pooled, deviation = sources.pool(sums, deviation)
        counts = np.full(rows.d, sources.trust @ sources.sizes)
        sums, deviation = pooled * counts, deviation * counts[0]
    mean = region.radius * sums.ravel() / counts
    noise = np.hypot(region.radius * deviation, mean * count_noise) / counts
    variance = (squares - np.maximum(mean**2 - noise**2, 0)).clip(0)
    spread = np.hypot(np.hypot(noise, np.sqrt(variance / counts)), blur)
    lost = few | (lost & ~known) | np.isinf(bias)
    constant = (unit == 0) & ~few & (scales.blind < RARE_SHARE * rows.n * observed)

    problems = {
        "center": units.unsettled.any() or (units.seen is None and not units.rms.any()),
        "scale": units.shared and settings.scale is None and not known.all(),
        "filter": kept.blind,
        "poison": total > placed.bulk**2,
        "mean": deviation > rows.n / 2,
    }
    return PrivateMean(
        encoding=encoding,
        bounds=bounds,
        location=np.nan_to_num(center + unit * mean).clip(*bounds),
        noise=unit * noise,
        deviation=np.nan_to_num(unit * spread),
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


def rescaled(
    rows: Rows, old: Units, ledger: Ledger, kept: Filtered, poison: float
) -> Units:
    """The scales again, without the poison that bent them, if the filter cut any."""
    if kept.n_kept > (1 - RARE_SHARE) * rows.n:
        return old
    survey = Survey.of(rows, ledger, "kept_units", poison)
    return replace(survey, weights=kept.weights).units(old.center, fixed=True)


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
        corner = float(
            np.clip(np.linalg.norm(reaches.max(axis=0)), 1 / LARGEST, LARGEST)
        )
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
    return Placement(region, stretch, bias, bulk, box is not None and box.faint)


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
    octaves: tuple[float, float] = (
        NEAR_OCTAVES if settings.scale is None else FAR_OCTAVES
    )
    if poison := settings.contamination:
        # At this price, the poison that is left can't buy a doubling.
        bulk = expected = choose(
            "bulk_radius",
            SHARES["rough"] * left,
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
