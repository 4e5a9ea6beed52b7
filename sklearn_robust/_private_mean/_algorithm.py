"""The private mean of Kamath, Liu and Zhang: clip, average, add noise.

    mean = centre + scale · (Σ clip((xᵢ − centre) / scale) + noise) / n

Every look at the rows goes through the ledger. `doc/privacy.md` proves each one.
"""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from .._rows import LARGEST, IncompleteRows, Rows, group_sums
from .._typing import Array
from ..privacy._internal import Ledger, Sensitivity, histogram_sensitivity
from . import _shares as shares
from ._clipping import Groups, noisy_sum, standardized
from ._cuts import Cut
from ._filter import Filtered, private_filter
from ._placement import Placement, Settings, place
from ._region import Region
from ._sources import Sources
from ._spread import Spread, private_spread
from ._units import Survey, Units

# An honest column's second mode holds less than the column's variance, and must stay.
MODE_VARIANCE = 1.0
# A count under this many deviations of its noise gives no mean.
SURE_COUNT = 4.0
# Nor does a mean this share of the way to an end this many typical distances out.
NEAR_END, FAR_END = 0.7, 2.0
# A smaller share of the rows is negligible: a column with no more other values passes
# for constant, and a filter that cuts no more leaves the scales as they were.
RARE_SHARE = 0.01


@dataclass(frozen=True)
class PrivateMean:
    """Released values only. Estimates have a row for each group, in the units of X.

    `bias` is how far clipping may have left a location above the mean, and below it. It
    is infinite where there is no estimate. Such a column is `unestimated` unless it is
    constant in nearly all rows. `unknown` names what n was too small for.
    """

    location: Array
    noise: Array
    sampling: Array
    bias: Array
    unestimated: Array
    counts: Array
    center: Array
    scale: Array
    region: Region
    unit: Array
    filter_scale: Array
    cuts: list[Cut]
    unknown: list[str]


def private_mean(
    rows: Rows,
    ledger: Ledger,
    settings: Settings,
    sources: Sources | None = None,
    keys: Groups | None = None,
) -> PrivateMean:
    """Estimate what is not given, and spend all that is left on the mean.

    With `keys`, there is a mean for each group, and the rest is found once for all.
    """
    counts, count_noise = _counts(rows, ledger, keys, settings.omit_nan)
    observed = np.clip(counts.sum(axis=0) / rows.n, 1 / rows.n, 1) * np.ones(rows.d)
    if settings.omit_nan:
        rows = IncompleteRows(**vars(rows), observed=observed)

    poison = sources.epsilon if sources else settings.contamination
    bounds = settings.bounds
    scales = units = _units(rows, ledger, settings, poison)
    center = units.center if bounds is None else units.center.clip(*bounds)
    screened = standardized(rows, center, scales.usual)
    kept = private_filter(screened, ledger, 0 if sources else poison, MODE_VARIANCE)
    if settings.scale is None:
        scales = replace(scales, rms=rescaled(rows, units, ledger, kept, poison).rms)
    ends = None
    if bounds is not None:
        scales = _widened(scales, bounds)
        ends = ((bounds - center) / scales.rms).clip(-LARGEST, LARGEST)

    groups = Groups(sources.codes, len(sources.sizes)) if sources else keys
    if kept.cuts:
        groups = Groups(kept.weights.astype(int) - 1, 1)
        counts = counts * (kept.n_kept / rows.n)
    few, released = counts < SURE_COUNT * count_noise, counts
    counts = np.maximum(counts, max(SURE_COUNT * count_noise, 1))
    placed = place(
        standardized(rows, center, scales.rms),
        scales,
        ends,
        ledger,
        settings,
        kept.weights,
        n_groups=_as_equal_groups(counts, few),
        n_sources=len(sources.sizes) if sources else 0,
    )
    region, unit = placed.region, scales.rms * placed.stretch
    view = standardized(rows, center, unit)

    guess = np.minimum(1 / observed / placed.stretch**2, region.reach**2)
    spread = Spread(guess[None], np.zeros((1, rows.d)))
    if settings.radius == "auto" and not sources:
        ends = None if ends is None else ends / placed.stretch
        spread = private_spread(view, region, ledger, groups, counts, guess, ends)

    sensitivity, share = region.sensitivity(len(counts) > 1), ledger.left
    deviation = ledger.deviation(sensitivity, share)
    terms = region.radius, sensitivity, ledger, "mean", share
    sums = np.atleast_2d(noisy_sum(view, region.clip, *terms, groups))
    if sources:
        pooled, deviation = sources.pool(sums, deviation)
        counts = np.array([[sources.trust @ sources.sizes]])
        sums, deviation = pooled * counts, deviation * counts.item()
    # A group that can't be seen is given the mean of them all.
    mean = region.radius * np.where(few, sums.sum(0) / counts.sum(0), sums / counts)
    noise = np.hypot(region.radius * deviation, mean * count_noise) / counts
    variance = spread.squares - np.maximum(mean**2 - noise**2, 0)
    lost = few | (unit == 0) | placed.faint | units.unsettled
    bias = _bias(placed, spread, counts, observed, settings.moment)
    lost = lost | _at_an_end(mean, placed, scales)
    constant = (unit == 0) & ~few & (scales.blind < RARE_SHARE * rows.n * observed)

    location = np.nan_to_num(center + unit * mean)
    problems = {
        "center": units.unsettled.any() or (units.seen is None and not units.rms.any()),
        "scale": units.shared and settings.scale is None and bounds is None,
        "filter": kept.blind,
        "poison": spread.total > placed.bulk**2,
        "mean": deviation > rows.n / 2,
    }
    return PrivateMean(
        location=location if bounds is None else location.clip(*bounds),
        noise=unit * noise,
        sampling=unit * np.sqrt(variance.clip(0) / counts),
        bias=np.where(lost, np.inf, unit * bias),
        unestimated=(lost & ~constant).any(axis=0),
        counts=released,
        center=center,
        scale=scales.rms,
        region=region,
        unit=unit,
        filter_scale=units.usual,
        cuts=kept.cuts,
        unknown=[name for name, seen in problems.items() if seen],
    )


def _at_an_end(mean: Array, placed: Placement, scales: Units) -> Array:
    """Whether a mean is so near a far end that all of its rows may lie beyond it."""
    region, sides = placed.region, np.array([[-1], [1]])
    ends = np.minimum(
        np.inf if region.ends is None else sides * region.ends, region.radius
    )
    typical = 0 if scales.typical is None else scales.typical / scales.rms
    far = (placed.bias > 0) & (ends * placed.stretch > FAR_END * typical)
    return (
        far[:, None] & (sides[:, None] * mean > NEAR_END * (ends * far)[:, None])
    ).any(axis=0)


def _as_equal_groups(counts: Array, few: Array) -> float:
    """How many groups of one size would have means as noisy as those that show."""
    ratios = (counts.sum(axis=0) / counts)[~few]
    return float(np.sqrt(np.mean(ratios**2))) if ratios.size else 1.0


def _bias(
    placed: Placement, spread: Spread, counts: Array, observed: Array, k: float
) -> Array:
    """The bias expected at each side, or what the clipped rows show if that is more."""
    squares, pull = spread.squares, spread.pull
    # A group with larger values has more of the tail.
    pooled = np.sum(counts * squares, axis=0) / counts.sum(axis=0)
    load = np.maximum(squares / pooled.clip(1 / LARGEST), 1) / observed
    shown = np.stack([-pull, pull]) / (1 - 2 ** (1 - k))  # with the later doublings
    return np.maximum(placed.bias[:, None] * load, shown)


def _counts(
    rows: Rows, ledger: Ledger, keys: Groups | None, omit_nan: bool
) -> tuple[Array, float]:
    """Each group's number of rows, or of each column's entries, and its noise."""
    if keys is None and not omit_nan:
        return np.array([[float(rows.n)]]), 0.0
    codes, count = keys or (np.zeros(rows.n, dtype=int), 1)

    def present(Y: Array, codes: Array) -> Array:
        return group_sums(1.0 * ~np.isnan(Y), codes, count)

    if omit_nan:
        counts = rows.sum_blocks(present, codes)
    else:
        counts = np.bincount(codes + 1, minlength=count + 1)[1:, None]
    d = counts.shape[1]
    sensitivity = histogram_sensitivity(d) if keys else Sensitivity(d, sqrt(d))
    noisy = ledger.noisy("counts", counts, sensitivity, shares.COUNTS)
    return noisy.clip(0, rows.n), ledger.deviation(sensitivity, shares.COUNTS)


def _units(rows: Rows, ledger: Ledger, settings: Settings, poison: float) -> Units:
    """Estimate what is not given."""
    center, scale, bounds = settings.center, settings.scale, settings.bounds
    if center is not None and scale is not None:
        return Units.given(center, scale)
    start, guess = np.zeros(rows.d) if center is None else center, scale
    if bounds is not None:
        start, half = start.clip(*bounds), bounds[1] / 2 - bounds[0] / 2
        guess = half if scale is None else scale
    survey = Survey.of(rows, ledger, "units", poison)
    units = survey.units(start, center is not None, guess)
    if bounds is not None and units.seen is None and not units.rms.any():
        units = Units.given(bounds[0] + half, half)
    return units if scale is None else units.scaled_by(scale)


def _widened(scales: Units, bounds: Array) -> Units:
    """A column in which no variation showed may lie anywhere within its bounds."""
    hidden, width = scales.rms == 0, bounds[1] / 2 - bounds[0] / 2
    return replace(
        scales,
        rms=np.where(hidden, width, scales.rms),
        usual=np.where(hidden, width, scales.usual),
    )


def rescaled(
    rows: Rows, old: Units, ledger: Ledger, kept: Filtered, poison: float
) -> Units:
    """The scales again, without the poison that bent them, if the filter cut any."""
    if kept.n_kept > (1 - RARE_SHARE) * rows.n:
        return old
    survey = Survey.of(rows, ledger, "kept_units", poison)
    return replace(survey, weights=kept.weights).units(old.center, fixed=True)
