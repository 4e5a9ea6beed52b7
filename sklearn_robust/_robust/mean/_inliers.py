"""The rows still in play, and the variance that they would show if all were good.

Even n white rows in d columns have a top eigenvalue near (1 + √(d/n))², the *noise
edge*. Weighted or repeated rows are as noisy as fewer independent ones, so n is Kish's
effective sample size (ESS).
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from ..._rows import IncompleteRows, Rows
from ..._typing import Array
from ...sdp._internal import (
    Backend,
    Spectrum,
    make_backend,
    order_statistic,
    trimmed_mean,
)
from ..columns import good_mass
from ..loop import Allowance, cuts_apart, modes
from ._metric import Assumptions

# In units of √n typical distances. Out there, one row alone outweighs any variance that
# is allowed, and would ruin the precision of every sum of squares.
PRUNING_RADIUS = 5.0
# The Tracy-Widom law's 99.99% point: how far clean rows' top eigenvalue may stray.
TRACY_WIDOM = 4.4
# A squared robust scale from m normal rows has a variance of about this over m.
SCALE_NOISE = 5.0
# A squared scale is off by up to this times the share of bad rows behind it.
SCALE_BIAS = 2.0
# The norms of rows with this many columns say whether they are normal, and they look so
# if they vary at most this many times as much as normal rows' would.
MANY_COLUMNS, NORMAL_NORMS = 8, 1.5
# The most repeated distinct rows, above this quantile, may all be one adversary's.
REPEAT_QUANTILE = 0.99
# Rows enough to show any group that matters. More are looked at through a sample first.
SAMPLE_SIZE = 2**13


@dataclass(frozen=True)
class Pruned(Allowance):
    """The `rows` that are `near` and their `norms`, in a `unit` that is safe to square.

    Masses count rows by their caps. Of the `total` given, at least `good` is good, and
    at least `floor` must keep its weight. `tail` marks the rows that were dropped with
    no gap before them, and so may be honest. If the longest are `clipped`, a row's
    length is no evidence against it.
    """

    rows: Rows
    norms: Array
    near: Array
    tail: Array
    unit: float
    clipped: bool = False

    @property
    def good(self) -> float:
        return self.total - self.bad

    @property
    def bad_share(self) -> float:
        """ε, rounded down to whole rows."""
        return self.bad / self.total

    @property
    def keep(self) -> float:
        """The mass that trimming leaves. What was pruned counts against ε."""
        return min(self.good, self.rows.mass)


def prune(rows: Rows, epsilon: float, sigma: float | None) -> Pruned:
    """Prune rows given about their median, whose deviation may be at least `sigma`."""
    total, good = rows.mass, good_mass(rows, epsilon)
    allowance = Allowance.of(total, good, epsilon)

    norms = rows.norms()
    if not np.isfinite(norms).all():
        rows.check_finite()
    # When most rows are one point, the others are not all outliers unless ε says so.
    typical = order_statistic(norms, allowance.floor, rows.caps)
    typical = typical or order_statistic(norms, good, rows.caps)
    if not np.isfinite(typical):
        raise ValueError("The distances between the rows of X overflow. Rescale X.")

    reach = max(typical, (sigma or 0) * sqrt(noise_edge(rows.n, rows.d)))
    near = norms / (PRUNING_RADIUS * sqrt(total)) <= reach
    tail = ~near
    if tail.any():
        cuts = cuts_apart(norms, rows.masses, typical)
        tail &= (norms < cuts.min(initial=np.inf)) & (reach > 0)
    view, unit = rows.where(near).in_safe_unit(typical or float(norms[near].max()))
    view = view.in_float32()
    norms = norms[near] / unit
    return Pruned(total, allowance.bad, allowance.floor, view, norms, near, tail, unit)


class Projection(NamedTuple):
    """A sample's coordinates `Z` along the axes of a `basis`, about their modes."""

    basis: Array
    center: Array
    Z: Array


@dataclass
class Inliers:
    """The pruned rows, less the groups that stood apart, with variances in their unit.

    Attributes
    ----------
    inliers, inlier_spectrum : each row's cap or zero, and the spectrum of those rows.
    full_spectrum : that of all the pruned rows.
    sample : positions among the pruned rows, inliers or not.
    bulk : the good rows' variance in a typical direction.
    floor : the most variance that any one column's tail or rare cells may have.
    ess_ratio : the effective sample size for each unit of mass.
    row_ess_ratios : the same for each row, which counts as one if it is not repeated.
    """

    pruned: Pruned
    backend: Backend
    assumed: Assumptions
    tol: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        rows = self.pruned.rows
        # Up to a few samples' worth, all the rows take little longer, and show more.
        size = SAMPLE_SIZE if rows.n > 4 * SAMPLE_SIZE else 4 * SAMPLE_SIZE
        self.sample = rows.draw(size, self.rng)
        self.ess_ratio = self._edge_ess_ratio = kish_ratio(rows.masses)
        self.row_ess_ratios = np.broadcast_to(self.ess_ratio, rows.n)
        self.floor = 0.0
        if self.assumed.sigma is None and np.any(self.assumed.floor):
            self.floor = float(np.max(self.assumed.floor)) / self.pruned.unit**2
        self._known_variance = max(self._trusted_variance(), self.floor)
        self.measure(rows.masses)
        self.full_spectrum = self.inlier_spectrum
        if self.pruned.bad and not self.within_noise:
            self._count_repeats()

    def measure(self, masses: Array) -> None:
        """Make these the inliers."""
        self.inliers, self.mass = masses, float(masses.sum())
        self.drawn = self.sample[masses[self.sample] > 0]
        self.bulk = self._bulk()
        spectrum = self.spectrum_of(masses, self.backend.width, self.noise)
        self.inlier_spectrum, squares = spectrum, self.pruned.norms**2
        if self.assumed.sigma is None:
            # Once the bad rows are out, the trace is the better estimate.
            trace = masses @ squares / self.mass - spectrum.mean @ spectrum.mean
            variance = max(float(trace), spectrum.top) / self.pruned.rows.d
            self.bulk = min(self.bulk, variance)
        for stale in "inlier_columns", "look_normal", "projection":
            vars(self).pop(stale, None)

    def spectrum_of(self, masses: Array, count: int, level: float = np.inf) -> Spectrum:
        """The top of the spectrum, which may be rough if it is twice a level."""
        return self.backend.spectrum(
            masses / masses.sum(), count, centered=True, rtol=self.tol, above=2 * level
        )

    @cached_property
    def inlier_columns(self) -> Array:
        """Each column's mean and variance over the inliers."""
        return column_moments(self.pruned.rows, self.inliers, self.inlier_spectrum)

    @cached_property
    def projection(self) -> Projection:
        """The sample along the principal axes that have more variance than the bulk."""
        basis = self.inlier_spectrum.over(self.bulk)
        Z = self.backend.rows.take(self.drawn).project(basis)
        center = modes(Z := Z.astype(np.float32, copy=False))
        return Projection(basis, center, about(Z, center))

    @cached_property
    def look_normal(self) -> bool:
        """Whether the inliers' norms are as nearly equal as normal rows' are."""
        d, unit = self.pruned.rows.d, self.pruned.unit
        # Rows of dummies have equal norms too, so floors must be a small part.
        floors = np.sum(self.assumed.floor) / unit
        if d < MANY_COLUMNS or 4 * floors > d * self.bulk * unit:
            return False
        norms = self.pruned.norms[self.drawn]
        deviation = np.median(np.abs(norms - np.median(norms))) / ndtri(0.75)
        return bool(deviation <= NORMAL_NORMS * sqrt(self.bulk / 2))

    @property
    def within_noise(self) -> bool:
        """Whether no direction has more variance than sampling noise gives."""
        return self.inlier_spectrum.top <= self.noise

    @property
    def noise(self) -> float:
        """The top variance that sampling noise gives to the inliers."""
        return self.noise_of(self.mass)

    def noise_of(self, mass: float) -> float:
        """The top variance that sampling noise gives to some mass of the good rows."""
        n, d = self._edge_ess_ratio * mass, self.pruned.rows.d
        n_scaling, bulk = self.assumed.n_scaling, self.bulk
        if self.assumed.sigma is None:
            # Noise in the estimated scales spreads the spectrum as fewer rows would.
            n = 1 / (1 / n + SCALE_NOISE / (min(n_scaling or n, n) * d))
        if n_scaling:  # rows since removed bent the scales
            bulk *= 1 + SCALE_BIAS * (1 - self.mass / self.pruned.total)
        return max(bulk * noise_edge(n, d), self._known_variance)

    def _bulk(self) -> float:
        """The σ² that was given, or the one that gives normal rows this median norm."""
        rows, norms = self.pruned.rows, self.pruned.norms
        if self.assumed.sigma is not None:
            sigma = self.assumed.sigma / self.pruned.unit
            return sigma * sigma
        variances = norms**2 / chdtri(rows.d, 0.5)
        if isinstance(rows, IncompleteRows):
            counts = rows.d * (1 - rows.missing_shares())
            sums = rows.with_nan.map_rows(lambda Y: ~np.isnan(Y) @ (1 / rows.observed))
            with np.errstate(invalid="ignore"):  # an empty row says nothing
                variances = norms**2 * counts / (sums * chdtri(counts, 0.5))
        kept = (self.inliers > 0) & ~np.isnan(variances)
        caps = None if rows.caps is None else self.inliers[kept]
        median = order_statistic(variances[kept], self.inliers[kept].sum() / 2, caps)
        # If most rows are one point, the trimmed mean square stands in.
        return median or trimmed_mean(norms**2, self.pruned.keep, rows.caps)[0] / rows.d

    def _count_repeats(self) -> None:
        """Repeated rows are one row with more weight, and carry one row's noise."""
        rows, norms, sample = self.pruned.rows, self.pruned.norms, self.sample
        # Equal rows have equal norms. A sample meets a pair at the square of its rate.
        seen = np.sort(norms[sample[np.diff(sample, prepend=-1) > 0]])
        n_ties = np.count_nonzero(seen[1:] == seen[:-1])
        if n_ties <= (1 - REPEAT_QUANTILE) * len(seen) ** 2 / rows.n:
            return
        distinct = row_labels(rows, norms, self.rng)
        masses = np.bincount(distinct, rows.masses)
        self.ess_ratio = kish_ratio(masses)
        self.row_ess_ratios = np.maximum(self.ess_ratio, 1 / masses[distinct])
        # In other rows, repeats are more likely a discrete column's, and add no noise.
        if self.assumed.bounded or self.look_normal:
            self._edge_ess_ratio = self.ess_ratio
        # If ε can't cover half of any one, all are good, and so is their variance.
        if masses.min() >= 2 * self.pruned.bad:
            self._known_variance = max(self._known_variance, self.full_spectrum.top)

    def _trusted_variance(self) -> float:
        if self.assumed.trusted is None:
            return 0.0
        view = self.pruned.rows
        rows = Rows(self.assumed.trusted, view.center, view.scale)
        if not rows.norms().max() < sqrt(np.finfo(np.float32).max / rows.n):
            raise ValueError(
                "Some rows of `reference` lie vastly farther out than the rows of X. "
                "It must hold clean rows of the same kind."
            )
        even, backend = np.full(rows.n, 1 / rows.n), make_backend(rows, self.rng)
        return backend.spectrum(even, 1, centered=True, rtol=self.tol).top


def noise_edge(n: float, d: int) -> float:
    """A 99.99% bound on the top eigenvalue of n white rows' sample covariance."""
    root_n, root_d = sqrt(max(n - 1, 1)), sqrt(d)
    spread = (1 / root_n + 1 / root_d) ** (1 / 3)
    return (root_n + root_d) * (root_n + root_d + TRACY_WIDOM * spread) / root_n**2


def row_labels(rows: Rows, norms: Array, rng: np.random.Generator) -> Array:
    """A number for each row, which equal rows share."""
    fingerprints = norms + rows.project(rng.standard_normal((1, rows.d)))[0]
    return np.unique(fingerprints, return_inverse=True)[1]


def kish_ratio(masses: Array) -> float:
    """Kish's effective sample size, divided by the whole mass."""
    if masses.min() == masses.max():
        return float(1 / masses[0])
    capped = np.minimum(masses, np.quantile(masses, REPEAT_QUANTILE, method="lower"))
    return float(capped.sum() ** 2 / (capped @ capped) / masses.sum())


def about(Z: Array, center: Array) -> Array:
    """Columns less a centre, in their own precision."""
    return Z - center.astype(Z.dtype)[:, None]


def column_moments(rows: Rows, masses: Array, known: Spectrum | None) -> Array:
    """Each column's mean and variance, which their spectrum may hold already."""
    if known is not None and known.diagonal is not None:
        return np.stack([known.mean, known.diagonal])
    mean, square = rows.column_sums(
        lambda Y, w: np.stack([w @ Y, w @ (Y * Y)]), masses / masses.sum()
    )
    return np.stack([mean, square - mean**2])
