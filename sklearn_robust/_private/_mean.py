"""The private mean of Kamath, Liu and Zhang: clip, average, add noise.

    mean = centre + scale · (Σ clip((xᵢ − centre) / scale) + noise) / n

Its interval also needs the sampling error and clipping's bias, which two rough releases
measure. Every look at the rows goes through the ledger, as `doc/privacy.md` proves.
"""

from dataclasses import dataclass, replace
from math import log, log2, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._rows import (
    LARGEST,
    Block,
    IncompleteRows,
    Rows,
    Threads,
    as_rows,
    bounded,
    clip_columns,
    dense,
    map_entries,
    scale_columns,
    side_by_side,
)
from .._typing import Array
from ..privacy._internal import Ledger, Sensitivity, count_sensitivity
from ._filter import Cut, Filtered, private_filter, rescaled
from ._frames import Encoding
from ._region import (
    FEW_COLUMNS,
    Box,
    Region,
    private_box,
    private_tails,
    tail_sum,
)
from ._releases import (
    FAR_OCTAVES,
    NEAR_OCTAVES,
    Ball,
    Groups,
    noisy_sum,
    private_radius,
    radius_price,
    standardized,
    theory_radius,
    usable,
)
from ._shares import CLEAR, SHARES, SURE_COUNT
from ._shuffled import Shuffled
from ._sources import Sources
from ._units import SAMPLE, WIDE, Survey, Units, observed_shares


@dataclass(frozen=True)
class MeanSettings:
    """The user's public choices. None is to be estimated. `bounds` may be infinite."""

    bounds: Array
    clip: str
    center: Array | None
    scale: Array | None
    radius: float | str
    moment: float
    contamination: float
    omit_nan: bool


class Estimate(NamedTuple):
    """An interval reaches its `bias` and some `deviation`s under a location, and over.

    The bias is infinite where there is no estimate. Such a column is `unestimated`
    unless it is constant in nearly all rows.
    """

    location: Array
    noise: Array
    deviation: Array
    bias: Array
    unestimated: Array


class Placement(NamedTuple):
    """A region in scales times `stretch`, and a guess at the `bias` of each side.

    `bulk` is the radius of the rows that are not poison, if there may be any.
    """

    region: Region
    stretch: Array
    bias: Array
    bulk: float = np.inf


class PrivateMean(NamedTuple):
    """Released values only, in the units of X. `problems` says what to warn of."""

    encoding: Encoding
    bounds: Array
    units: Units
    cuts: list[Cut]
    placement: Placement
    estimate: Estimate
    problems: dict[str, Any]


def private_mean(
    data: Shuffled, ledger: Ledger, settings: MeanSettings, threads: Threads
) -> PrivateMean:
    """Estimate what is not given, and spend all that is left on the mean."""
    encoding, sources = data.encoding(ledger), data.sources
    array, settings = _encoded(data, encoding, settings)
    rows, count_noise = counted(as_rows(array, threads, precise=True), ledger, settings)

    poison = sources.epsilon if sources else settings.contamination
    units = private_units(rows, ledger, settings, poison)
    screened = standardized(rows, units.center, units.usual)
    kept = private_filter(screened, ledger, 0 if sources else poison)
    if settings.scale is None:
        rms = rescaled(rows, units, ledger, kept, poison).rms
        units = replace(units, rms=np.where(rms > 0, rms, units.rms))

    placed = _place(rows, units, kept.weights, sources, ledger, settings)
    clipped = _Clipped(rows, count_noise, units, kept, placed, ledger, settings)
    estimate, problems = clipped.estimate(sources)
    bounds, blind = settings.bounds, not (units.octaves or units.rms.any())
    problems |= {
        "center": units.unsettled.any() or blind,
        "scale": units.shared and settings.scale is None and np.isinf(bounds).any(),
        "filter": kept.blind,
    }
    return PrivateMean(encoding, bounds, units, kept.cuts, placed, estimate, problems)


def _encoded(
    data: Shuffled, encoding: Encoding, settings: MeanSettings
) -> tuple[Any, MeanSettings]:
    """A row of numbers for each unit, and the settings for its columns."""
    own, array = encoding.sources, encoding.dummies(data.table)
    dummies = np.isin(own, [*encoding.levels])
    center, scale = (
        None if given is None else np.where(dummies, 1 / 2, given[own])
        for given in (settings.center, settings.scale)
    )
    bounds = np.where(encoding.flags, [[0], [1]], settings.bounds[:, own])
    if data.people:  # whose entries are cut to the bounds, and not just their means
        cut = np.isfinite(settings.bounds).any()
        array = data.people.means(dense(array).clip(*bounds) if cut else array)
    return array, replace(settings, center=center, scale=scale, bounds=bounds)


def counted(rows: Rows, ledger: Ledger, settings: MeanSettings) -> tuple[Rows, float]:
    """The rows with each column's released share of entries, and a count's noise."""
    if not settings.omit_nan:
        return rows, 0.0
    counts = rows.sum_blocks(lambda Y: np.count_nonzero(~np.isnan(Y), axis=0))
    share = SHARES["rough"] * ledger.left
    counts, noise = ledger.noisy("counts", counts, count_sensitivity(rows.d), share)
    return IncompleteRows(**vars(rows), observed=counts.clip(1, rows.n) / rows.n), noise


def private_units(
    rows: Rows, ledger: Ledger, settings: MeanSettings, poison: float
) -> Units:
    """Estimate the centres and scales that are not given."""
    center, scale, bounds = settings.center, settings.scale, settings.bounds
    start = (np.zeros(rows.d) if center is None else center).clip(*bounds)
    if center is not None and scale is not None:
        return Units.given(start, scale)
    half = bounds[1] / 2 - bounds[0] / 2
    known, survey = np.isfinite(half), Survey(rows, ledger, "units", poison)
    guess = half if known.all() and scale is None else scale
    units = survey.units(start, center is not None, guess)
    if known.all() and not (units.octaves or units.rms.any()):
        units = Units.given(bounds[0] + half, half)
    units = replace(units, center=units.center.clip(*bounds))
    if scale is not None:
        return replace(units, rms=scale, usual=scale, octaves=None)
    # A column in which no variation showed may lie anywhere within its bounds.
    return units.scaled_by(half, known & (units.rms == 0))


def in_scales(bounds: Array, center: Array, scale: Array) -> Array:
    """The bounds as a view has them. Those that are finite stay so."""
    limits = np.nan_to_num((bounds - center) / scale).clip(-LARGEST, LARGEST)
    return np.where(np.isfinite(bounds), limits, bounds)


def _place(
    rows: Rows,
    units: Units,
    weights: Array,
    sources: Sources | None,
    ledger: Ledger,
    settings: MeanSettings,
) -> Placement:
    """Choose a box, a ball within it, or both."""
    ball, k, n = Ball(settings.clip, rows.d), settings.moment, rows.n
    view = standardized(rows, units.center, units.rms)
    bounds = in_scales(settings.bounds, units.center, units.rms)
    ends = bounds.clip(-LARGEST, LARGEST) if np.isfinite(bounds).any() else None
    stretch, bias = np.ones(rows.d), np.zeros((2, rows.d))
    if settings.radius != "auto":
        radius, most = _given_radius(n, ball, ledger, settings)
        return Placement(Region(ball, radius, ends), stretch, bias + most)

    region, box = Region(ball, LARGEST, ends), None
    clean = not (sources or settings.contamination)  # poison could drag an end out
    if settings.clip == "l2" and clean:
        box = private_box(view, units, bounds, ledger, k, seek=rows.d <= WIDE)
    if box:
        stretch, ends = box.stretch, box.ends / box.stretch
        region = Region(ball, usable(np.linalg.norm(abs(ends).max(axis=0))), ends)
        bias = private_tails(view, box, ledger) / stretch / n
        if rows.d <= FEW_COLUMNS:
            return Placement(region, stretch, bias)

    sizes = region.sizes(view.divided_by(stretch)) * weights
    expected = ball.usual_size * sqrt(np.mean(stretch**-2))
    radius, price, bulk = _radius(sizes, expected, ball, sources, ledger, settings)
    smaller = replace(region, radius=radius)
    if box and _noise(smaller, ledger) >= _noise(region, ledger):
        return Placement(region, stretch, bias)
    # Rows that the ball clips may point anywhere.
    reach = np.full((2, rows.d), radius)
    outside = price / sqrt(ball.d) / (k * log(2)) * np.isinf(bounds)
    pulled = tail_sum(outside, reach, reach, k) / n
    if box:
        return Placement(smaller, stretch, bias + pulled)
    # With no box to take the columns' own tails, they lie most in the mostly tied ones.
    bias = pulled * np.minimum(
        np.nan_to_num(units.usual / units.rms) ** 2, sqrt(ball.d)
    )
    if clean and not units.alike:
        box = Box(reach, reach, outside, np.array(k))
        bias = np.maximum(bias, private_tails(view, box, ledger) / n)
    return Placement(smaller, stretch, bias, bulk)


def _given_radius(
    n: int, ball: Ball, ledger: Ledger, settings: MeanSettings
) -> tuple[float, float]:
    """The radius, and the paper's bound on the bias if k-th moments are at most 1."""
    k, given = settings.moment, settings.radius
    theory = given == "theory"
    radius = theory_radius(n, ledger, ball, k, ledger.left) if theory else float(given)
    most = np.float64(ball.usual_size / radius * (k - 1) / k) ** (k - 1) / k
    return radius, float(min(most, 1))


def _radius(
    sizes: Array,
    expected: float,
    ball: Ball,
    sources: Sources | None,
    ledger: Ledger,
    settings: MeanSettings,
) -> tuple[float, float, float]:
    """The radius, the price in rows of doubling it, and the radius of the bulk."""
    n, left, n_sums = len(sizes), ledger.left, len(sources.sizes) if sources else 1
    noise = sqrt(n_sums * ball.d) * ledger.deviation(ball.sensitivity, left)
    span, bulk = NEAR_OCTAVES if settings.scale is None else FAR_OCTAVES, np.inf
    if poison := settings.contamination:
        # At this price, the poison that is left can't buy a doubling.
        choice = SHARES["rough"] * left, expected, poison * n / 2, span
        bulk = expected = private_radius(sizes, ledger, "bulk_radius", *choice)
        # From farther out, it would move the mean by over √ε of the bulk's radius.
        span = NEAR_OCTAVES[0], log2(1 / sqrt(poison))
    share = SHARES["clip_radius"] * left
    radius = private_radius(sizes, ledger, "clip_radius", share, expected, noise, span)
    return radius, radius_price(ledger, share, noise, n), bulk


def _noise(region: Region, ledger: Ledger) -> float:
    return region.radius * ledger.deviation(region.sensitivity, 1)


class _Clipped:
    """The last three releases, of the kept rows in their placement's region.

    The scales give a guess at the variance, which stands unless the first of them
    contradicts it. The second measures the bias, where there are bounds to do it by.
    """

    def __init__(
        self,
        rows: Rows,
        count_noise: float,
        units: Units,
        kept: Filtered,
        placed: Placement,
        ledger: Ledger,
        settings: MeanSettings,
    ) -> None:
        self.units, self.placed, self.region = units, placed, placed.region
        self.ledger, self.settings, self.count_noise = ledger, settings, count_noise
        self.view = standardized(rows, units.center, units.rms * placed.stretch)
        bounds = in_scales(settings.bounds, units.center, units.rms)
        self.bounds = bounds / placed.stretch
        self.known, self.observed = np.isfinite(self.bounds), observed_shares(rows)
        self.kept = Groups(kept.weights.astype(int) - 1, 1) if kept.cuts else None
        counts = np.full(rows.d, kept.n_kept) * self.observed
        self.few = counts < SURE_COUNT * count_noise
        self.counts = counts.clip(max(SURE_COUNT * count_noise, 1))

    def estimate(self, sources: Sources | None) -> tuple[Estimate, dict[str, Any]]:
        """Spend all that is left. Give the estimate, and the problems that showed."""
        measured = self.settings.radius == "auto" and not sources
        squares, poisoned = self._squares(measured)
        bias, blur = self._bias()
        mean, noise, swamped = self._mean(sources)

        units, bounds = self.units, self.settings.bounds
        unit = units.rms * self.placed.stretch
        variance = (squares - np.maximum(mean**2 - noise**2, 0)).clip(0)
        error = np.hypot(np.hypot(noise, np.sqrt(variance / self.counts)), blur)
        if units.octaves:  # a constant column keeps its value, though noise scaled it
            faked = units.octaves.refuted_by(unit * mean)
            faked &= np.abs(mean) < SURE_COUNT * noise
            mean, bias = mean * ~faked, bias + np.abs(mean) * faked
        unseen = (unit == 0) | units.unsettled | np.isinf(bias).any(axis=0)
        lost = self.few | (unseen & ~self.known)
        return Estimate(
            location=np.nan_to_num(units.center + unit * mean).clip(*bounds),
            noise=unit * noise,
            deviation=np.nan_to_num(unit * error),
            bias=np.where(lost, np.inf, unit * bias),
            unestimated=lost.any(axis=0) & (self.few | ~units.constant),
        ), {"poison": poisoned, "mean": swamped}

    def _squares(self, measured: bool) -> tuple[Array, bool]:
        """Each column's mean clipped square, and whether they show poison."""
        region, counts, ledger = self.region, self.counts, self.ledger
        guess = np.minimum(1 / self.observed / self.placed.stretch**2, region.reach**2)
        if not measured:
            return np.where(self.known.all(axis=0), region.reach**2, guess), False
        reach = np.where(region.reach > LARGEST**-2, region.reach, 1)

        def squares(Y: Block) -> Block:  # no larger than the clipped entries
            Y = region.clip(Y)
            return scale_columns(Y * Y, 1 / reach)

        share = SHARES["rough"] * ledger.left
        release = region.sensitivity, ledger, "squares", share, self.kept
        first = np.arange(min(SAMPLE, self.view.n))
        sample = self.view if self.kept else self.view.take(first)
        total, noise = noisy_sum(sample, squares, region.radius, *release)
        unit = reach * region.radius * self.view.n / sample.n / counts
        found, error = unit * total.ravel(), unit * noise
        # Too little would cost coverage, which bounds are to make certain.
        least, most = found + error * self.known.any(axis=0), found + CLEAR * error
        return guess.clip(least, most), sum(found) > self.placed.bulk**2

    def _bias(self) -> tuple[Array, Array]:
        """What clipping took from the mean of each side, and the error in that."""
        region, ledger, ball = self.region, self.ledger, self.region.ball
        guess = np.where(self.known, 0, self.placed.bias / self.observed)
        # With a box, the ball may take nothing, or an end may be its bound.
        most = np.where(self.known, np.abs(self.bounds) - region.untouched, 0)
        if not (most := most.clip(0, LARGEST)).any():
            return guess, most
        unit, highest = most * ball.usual_size, np.full(most.size, 1 / ball.usual_size)
        factors = np.where(unit > 1 / LARGEST, 1 / unit, 0).ravel()

        def losses(Y: Block) -> Block:  # in the unit ball, with no negative entry
            lost = _by_side(bounded(Y)) - _by_side(region.clip(Y))
            return clip_columns(scale_columns(lost, factors), 0 * highest, highest)

        sensitivity = Sensitivity(ball.sensitivity.l1, ball.sensitivity.l2 / sqrt(2))
        release = ledger, "clipped", SHARES["clipped"] * ledger.left, self.kept
        total, noise = noisy_sum(self.view, losses, 1, sensitivity, *release)
        taken, error = unit * total.reshape(2, -1).clip(0), unit * noise
        # A few rows at the bound may have missed the sample, and show in no release.
        rare = taken + CLEAR * (error + most)
        blur = np.hypot(error, np.sqrt(rare * (most + 2 * region.reach)))
        return guess + taken / self.counts, blur / self.counts

    def _mean(self, sources: Sources | None) -> tuple[Array, Array, bool]:
        """The mean, its noise, and whether that is as large as the rows."""
        region, groups = self.region, sources.groups if sources else self.kept
        release = region.sensitivity, self.ledger, "mean", self.ledger.left, groups
        sums, noise = noisy_sum(self.view, region.clip, region.radius, *release)
        if sources:
            pooled, noise = sources.pool(sums, noise)
            self.counts = np.full(self.view.d, sources.n_trusted)
            sums, noise = pooled * sources.n_trusted, noise * sources.n_trusted
        mean = region.radius * sums.ravel() / self.counts
        whole = np.hypot(region.radius * noise, mean * self.count_noise) / self.counts
        return mean, whole, noise > self.view.n / 2


def _by_side(Y: Block) -> Block:
    """How far each entry lies under zero, and then how far over it."""
    return side_by_side([map_entries(s * Y, lambda y: y.clip(0)) for s in (-1, 1)])
