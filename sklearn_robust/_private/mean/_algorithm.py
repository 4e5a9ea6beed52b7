"""The private mean of Kamath, Liu and Zhang: clip, average, add noise.

    mean = centre + scale · (Σ clip((xᵢ − centre) / scale) + noise) / n

Every look at the rows goes through the ledger. `doc/privacy.md` proves each one.
"""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from ..._rows import LARGEST, IncompleteRows, Rows
from ..._typing import Array
from ...privacy._internal import Ledger, Sensitivity
from . import _shares as shares
from ._clipping import Groups, noisy_sum, standardized
from ._cuts import Cut
from ._ends import MOST_CLIPPED
from ._filter import Filtered, private_filter
from ._placement import Settings, place
from ._region import Region
from ._sources import Sources
from ._spread import private_losses, private_squares
from ._units import Survey, Units

# An honest column's second mode holds less than the column's variance, and must stay.
MODE_VARIANCE = 1.0
# A count under this many deviations of its noise gives no mean.
SURE_COUNT = 4.0
# A release contradicts a guess by what it differs beyond this many deviations of noise.
CONTRADICTION = 2.0
# A smaller share of the rows is negligible: a column with no more other values passes
# for constant, and a filter that cuts no more leaves the scales as they were.
RARE_SHARE = 0.01


@dataclass(frozen=True)
class PrivateMean:
    """Released values only, in the units of X.

    An interval reaches its `bias` and some `deviation`s under a location, and over it.
    The bias is infinite where there is no estimate. Such a column is `unestimated`
    unless it is constant in nearly all rows. `unknown` names what n was too small for.
    """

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
    unknown: list[str]


def private_mean(
    rows: Rows, ledger: Ledger, settings: Settings, sources: Sources | None = None
) -> PrivateMean:
    """Estimate what is not given, and spend all that is left on the mean."""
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
    kept = private_filter(screened, ledger, 0 if sources else poison, MODE_VARIANCE)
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
        shares.MINOR * ledger.left,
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
        share = shares.BOUNDED * ledger.left if loose.any() else share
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

    sensitivity, share = region.sensitivity, ledger.left
    deviation = ledger.deviation(sensitivity, share)
    groups = Groups(sources.codes, n_sources) if sources else passed
    terms = region.radius, sensitivity, ledger, "mean", share, groups
    sums = noisy_sum(view, region.clip, *terms)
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
        unknown=[name for name, seen in problems.items() if seen],
    )


def counting_entries(rows: Rows, ledger: Ledger) -> tuple[IncompleteRows, float]:
    """The rows with each column's released share of entries, and a count's noise."""
    counts = rows.sum_blocks(lambda Y: np.count_nonzero(~np.isnan(Y), axis=0))
    sensitivity = Sensitivity(rows.d, sqrt(rows.d))
    share = shares.MINOR * ledger.left
    observed = (
        ledger.noisy("counts", counts, sensitivity, share).clip(1, rows.n) / rows.n
    )
    noise = ledger.deviation(sensitivity, share)
    return IncompleteRows(**vars(rows), observed=observed), noise


def first_units(rows: Rows, ledger: Ledger, settings: Settings, poison: float) -> Units:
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
