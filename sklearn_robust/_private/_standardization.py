"""A linear model's private centres and scales, and its private preconditioner."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._rows import LARGEST, IncompleteRows, LazyRows, Rows, with_column
from .._sco import Basis, Design, Gradients, Logistic
from .._typing import Array
from ..privacy._internal import Ledger, count_sensitivity
from ._filter import Filtered, private_filter, rescaled
from ._frames import Encoding, Table
from ._releases import (
    MAX_MOMENT_WIDTH,
    inverse_root,
    moment_noise,
    private_moment,
    standardized,
)
from ._shares import CLEAR, SHARES
from ._units import Survey, Units, private_offset

# A target in which no variation shows gets this scale, and a model that hardly moves.
NO_SCALE = 1e-154
# A column whose mean is under this many scales is left uncentred, and so stays sparse.
# Octaves can't tell a deviation under this many means from none, so that is the least.
LEAST_OFFSET = 0.4
# No preconditioner is sought if the norm of its noise would be over this, where a
# column's variance is 1.
MAX_NOISE = 1.2


@dataclass(frozen=True)
class ModelSettings:
    """The estimators' arguments, with None for "auto".

    `moment` is None unless the clip radius is to come from the theory. A column with
    no `bounds` has infinite ones. The `optional` columns hold only 0 and 1, and may
    well be empty. If entries may be missing, the last columns flag them, and `flagged`
    has the position of each other column's flag, counted from the end.
    """

    alpha: float
    radius: float | None
    clip: str
    clip_radius: float | None
    moment: float | None
    max_iter: int | None
    learning_rate: float | None
    precondition: bool
    fit_intercept: bool
    center: Array | None
    scale: Array | None
    bounds: Array
    contamination: float
    inference: bool
    optional: Array = field(default_factory=lambda: np.empty(0, int))
    flagged: Array | None = None

    @property
    def papers(self) -> bool:
        """Whether this is the paper's algorithm."""
        return self.moment is not None and not self.precondition

    @property
    def penalised(self) -> bool:
        """Whether the coefficients are meant to be smaller than would fit best."""
        return self.alpha > 0 or self.radius is not None

    @property
    def scheduled(self) -> bool:
        """Whether the steps are fixed in advance."""
        return self.papers or self.learning_rate is not None

    @property
    def bare(self) -> bool:
        """Whether the user has fixed all the units, and wants nothing but descent."""
        return self.scheduled and self.scale is not None and not self.precondition


@dataclass(frozen=True)
class Features:
    """With an `intercept`, each column's first level is the one that has no dummy.

    With `omit_nan` every column has a flag, whether or not any entry is missing.
    """

    encoding: Encoding
    intercept: bool
    omit_nan: bool

    @property
    def _kept(self) -> Array:
        sources = self.encoding.sources
        first = (np.diff(sources, prepend=-1) > 0) & self.intercept
        kept = ~(first & np.isin(sources, [*self.encoding.levels]))
        return kept if kept.any() else first  # a model must have some feature

    @property
    def names(self) -> Array:
        """One for each feature."""
        flags = [f"{stem} (missing)" for stem in self.encoding.stems] * self.omit_nan
        terms = np.array(self.encoding.terms, object)[self._kept]
        return np.array([*terms, *flags], object)

    def of(self, table: Table) -> Any:
        """Each row's features, which are NaN where its entry is missing."""
        array = self.encoding.dummies(table)
        if not (table.values or self.omit_nan):
            return array
        widths = self.encoding.widths
        gaps = [np.isnan(array[:, widths.cumsum() - 1])] * self.omit_nan
        return np.hstack([array.compress(self._kept, axis=1), *gaps])

    def settings(self, given: ModelSettings) -> ModelSettings:
        """From those for the columns of X. A dummy or a flag has the unit 1."""
        encoding, d = self.encoding, len(self.encoding.names)
        sources = encoding.sources[self._kept]
        n_flags, made = d * self.omit_nan, np.isin(sources, [*encoding.levels])

        def spread(values: Array, own: float) -> Array:
            return np.append(np.where(made, own, values[sources]), [own] * n_flags)

        last = np.diff(sources, append=d) > 0
        others = np.flatnonzero(last & np.isin(sources, encoding.pooled))
        return replace(
            given,
            center=None if given.center is None else spread(given.center, 0),
            scale=None if given.scale is None else spread(given.scale, 1),
            bounds=np.array([*map(spread, given.bounds, (-1, 1))]),
            optional=np.append(others, len(sources) + np.arange(n_flags)),
            flagged=sources - d if self.omit_nan else None,
        )


@dataclass(frozen=True)
class Screen:
    """Released centres and scales. A classifier has `n_classes` and no target's."""

    center: Array
    scale: Array
    target_center: float = 0.0
    target_scale: float = 1.0
    n_classes: int = 0

    def features(self, raw: Rows) -> Rows:
        """The rows, centred, scaled and safe to square."""
        return standardized(raw, self.center, self.scale).clipped(LARGEST)

    def screened(self, raw: Rows, y: Array) -> LazyRows:
        """A classifier's gradients at zero, or a regression's rows with their targets.

        Far rows can bend a regression until their own gradients look small.
        """
        rows = self.features(raw)
        if self.n_classes:
            loss = Logistic(self.n_classes)
            slopes = loss.slopes(y, np.zeros((loss.n_outputs, len(y))))
            unit = loss.frame(0, 1).slope
            return Gradients(Design(rows, Basis(False)), slopes / unit).rows
        with np.errstate(all="ignore"):
            target = (y - self.target_center) / self.target_scale
        return LazyRows(rows, with_column, target, rows.d + 1)


class Target(NamedTuple):
    """The target's rough mean and deviation, and the RMS of its untied entries.

    It is `lost` if no variation showed, or if the centre never reached the rows.
    """

    center: float = 0.0
    scale: float = 1.0
    usual: float = 1.0
    lost: bool = False


def target_units(y: Array, ledger: Ledger, poison: float, *, centered: bool) -> Target:
    """Its centre is zero unless it is `centered`, and its scales are positive."""
    survey = Survey(Rows(y[:, None]), ledger, "target_units", poison)
    found = survey.units(np.zeros(1), not centered)
    center, scale = found.center, found.rms
    if centered:
        center, scale = np.nan_to_num(center + found.mean), scale * _about_mean(found)
    scales = np.maximum([scale.item(), found.usual.item()], NO_SCALE)
    lost = bool(found.unsettled.item() or scales[0] == NO_SCALE)
    return Target(center.item(), scales[0].item(), scales[1].item(), lost)


class Columns(NamedTuple):
    """What to subtract from each feature and divide it by, where zero leaves it out.

    The `design` has the rows that way, and the filter `kept` some of them, as its
    `screen` saw them. `problems` says what to warn of.
    """

    center: Array
    scale: Array
    design: Design
    screen: Screen
    kept: Filtered
    problems: dict[str, Any]


def private_columns(
    rows: Rows,
    y: Array,
    target: Target,
    n_classes: int,
    ledger: Ledger,
    settings: ModelSettings,
    poison: float,
    filtered: bool,
) -> Columns:
    """Scale the features, drop what the filter takes for poison, and decorrelate."""
    rows, used = _counted(rows, ledger, settings)
    units = _feature_units(rows, ledger, settings, poison)
    screen = Screen(units.center, units.usual, target.center, target.scale, n_classes)
    kept = private_filter(screen.screened(rows, y), ledger, poison * filtered)
    if settings.scale is None:
        units = rescaled(rows, units, ledger, kept, poison)
    center, scale = _standardization(_offset(rows, units, ledger, settings), settings)
    scale, intercept = scale * used, settings.fit_intercept

    if isinstance(rows, IncompleteRows):
        rows = replace(rows.with_nan, X=filled(rows.X, center))
    # A column that is left out gets no noise, but a model must have some coefficient.
    chosen = None if scale.all() or not (scale.any() or intercept) else scale > 0
    features = Screen(center, scale).features(rows)
    design = Design(features, Basis(intercept, None, chosen))
    if settings.precondition:
        design = design.whitened(_whitener(design, kept.weights, ledger))
    most_left_out = 2 * np.count_nonzero(scale) < np.count_nonzero(used)
    problems = {"filter": kept.blind, "scale": units.shared, "columns": most_left_out}
    return Columns(center, scale, design, screen, kept, problems)


def _counted(rows: Rows, ledger: Ledger, settings: ModelSettings) -> tuple[Rows, Array]:
    """The rows, with any gaps at their centre, and the columns that are worth using.

    An empty flag would only add noise to the other coefficients.
    """
    used, k = np.ones(rows.d, dtype=bool), len(settings.optional)
    if not k:
        return rows, used
    sensitivity, share = count_sensitivity(k), SHARES["rough"] * ledger.left
    counts = rows.sum_blocks(lambda Y: (Y[:, settings.optional] == 1).sum(axis=0))
    counts, noise = ledger.noisy("counts", counts, sensitivity, share)
    used[settings.optional] = counts > ledger.as_rare_as(CLEAR) * noise
    if (flagged := settings.flagged) is None:
        return rows, used
    missing = (counts * used[settings.optional])[flagged]
    observed = np.ones(rows.d)
    observed[: len(flagged)] = np.maximum(1 - missing / rows.n, 1 / rows.n)
    return IncompleteRows(**vars(rows), observed=observed), used


def filled(X: Array, center: Array) -> Array:
    """X with its column's centre for each missing entry."""
    return np.where(np.isnan(X), center, X)


def _feature_units(
    rows: Rows, ledger: Ledger, settings: ModelSettings, poison: float
) -> Units:
    """Estimate what is neither given nor follows from bounds."""
    low, high = settings.bounds
    half = high / 2 - low / 2
    known = np.isfinite(half)
    center = settings.center if settings.fit_intercept else np.zeros(rows.d)
    # A sparse column stays so if zero is within its bounds.
    middle = np.where(known & ((low > 0) | (high < 0)), low + half, 0)
    start = middle if center is None else center
    scale = settings.scale
    if known.all() or (center is not None and scale is not None):
        return Units.given(start, half if scale is None else scale)
    survey = Survey(rows, ledger, "units", poison, columns=~known)
    found = survey.units(start, center is not None, scale)
    if scale is not None:
        return replace(found, rms=scale, usual=scale, octaves=None)
    return found.scaled_by(half, known)


def _standardization(found: Units, settings: ModelSettings) -> tuple[Array, Array]:
    """What to subtract from each column, and divide it by. Zero leaves it out."""
    if settings.center is not None or not settings.fit_intercept:
        return found.center, found.usual
    moved = np.abs(found.mean) > LEAST_OFFSET * found.usual
    center = np.nan_to_num(found.center + moved * found.mean)
    if settings.scale is not None:
        return center, settings.scale
    # A centre that is still closing in on a tied value has lost sight of the others.
    lost = found.unsettled & (found.center != 0)
    return center, found.usual * np.where(moved, _about_mean(found), 1) * ~lost


def _offset(rows: Rows, found: Units, ledger: Ledger, settings: ModelSettings) -> Units:
    """The units, with columns whose bounds are wider than a dummy's preconditioned."""
    low, high = settings.bounds
    half = np.nan_to_num(high / 2 - low / 2, posinf=0)
    half, middle = half * (half > 1), np.nan_to_num(low + half) * (half > 1)
    free = settings.center is None and settings.scale is None
    if not (half.any() and free and settings.precondition and settings.fit_intercept):
        return found
    share = SHARES["rough"] * ledger.left
    mean = private_offset(rows, middle, half, ledger, "offset", share).clip(-1, 1)
    # A column whose mean is near a bound varies less. Otherwise they lie 3σ out.
    scale = half / 3 * np.sqrt(np.maximum(1 - np.abs(mean), LEAST_OFFSET**2))
    center, scale = np.where(
        half > 0, [middle + mean * half, scale], [found.center, found.usual]
    )
    return replace(found, center=center, usual=scale)


def _about_mean(found: Units) -> Array:
    """The standard deviation, over the RMS distance from the centre."""
    return np.sqrt(np.fmax(1 - (found.mean / found.rms) ** 2, LEAST_OFFSET**2))


def _whitener(design: Design, weights: Array, ledger: Ledger) -> Array | None:
    """A matrix that decorrelates the features, if the rows and the budget allow one.

    With an intercept, its first row is that of the identity, and the others centre.
    """
    n, width, share = design.rows.n, design.width, SHARES["gram"] * ledger.left
    noise = moment_noise(width, ledger, share)
    # In a ball of twice the rows' mean squared length.
    if not 1 < width <= MAX_MOMENT_WIDTH or noise * 2 * width / n > MAX_NOISE:
        return None
    features = Gradients(design, np.ones((1, n))).rows
    gram, floor = private_moment(features, weights, ledger, "gram", share, noise)
    # Few directions have the noise's whole norm, and descent is slow in any that is
    # stretched too little.
    if not design.basis.intercept:
        return inverse_root(gram, floor / 2)
    mass = max(gram[0, 0], floor)
    mean = gram[0, 1:] / (mass + floor**2)
    root = inverse_root(gram[1:, 1:] / mass - np.outer(mean, mean), floor / mass / 2)
    return np.block([[1, np.zeros(len(root))], [-(root @ mean)[:, None], root]])
