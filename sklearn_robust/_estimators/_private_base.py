"""What every private estimator shares: its parameters, and how a fit is paid for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.utils import Tags, assert_all_finite

from .._private import MAX_RELEASED, Shuffled, Sources, Table
from .._rows import LARGEST, Threads, check_names, check_vector, in_memory, take_threads
from .._sklearn import Interval, StrOptions
from .._typing import Array, Progress, Seed, silent
from .._warnings import warn
from ..privacy import PrivacyBudget, PrivacyWarning
from ..privacy._internal import Cost, Ledger, Private, make_sampler
from ._common import NAN_CONSTRAINTS, Reporting, Versioned, given_limits

# Beyond these, a noise scale would overflow or vanish. As plain floats, the limits
# would themselves overflow when compared with a float32.
_PRIVACY_PARAMETER = Interval(Real, np.float64(1e-20), np.float64(1e20), closed="both")
MODERATE = Interval(Real, np.float64(1 / LARGEST), np.float64(LARGEST), closed="both")
# A majority of sources needs this many.
MIN_SOURCES = 4
# Sources with fewer rows than this are more likely people than sites.
MIN_SOURCE_ROWS = 20
_PERSON_LEVEL = (
    "`sources` are public, and the guarantee is still for one row. For person-level "
    "privacy, pass each row's person as `groups` instead."
)
# What the rows can be too few for, and the other problems that an algorithm may name.
_TOO_FEW = {
    "filter": "no filter was run, as it could not have seen the poison (raise "
    "`epsilon`, use fewer columns, or give `sources`)",
    "center": "no centre was found, so the means may be far off (give `center` or "
    "`bounds`)",
    "scale": "the columns had to share one scale (give `center` and `scale`, or "
    "`bounds`)",
    "mean": "the noise is as large as the rows (raise `epsilon`, or use fewer columns)",
    "columns": "most columns were left out, as no variation showed in them (see "
    "`scale_`, and give `bounds` or a boolean dtype)",
    "target": "no variation showed in the target, so the model may be no better than "
    "a constant",
}
_PROBLEMS = {
    "poison": "After the filter, the rows' released variance is still far over the "
    "bulk's. Some poison may be left, and only clipping limits it. Raise `epsilon`, or "
    "drop columns.",
    "labels": "By a released count, over a tenth of the rows have a label that is not "
    "in `classes`, and were ignored. Check the labels' spelling and type, or give "
    "`classes` if some were too rare to be selected.",
    "quality": "This model may be no better than a constant: its released `quality_` "
    "is {0.quality_:.2f} ± {0.quality_noise_:.2f}. If the columns do predict the "
    "target, raise `epsilon`, use fewer of them, relax any penalty, or drop loose "
    "`bounds`.",
}


class Paying(Private, Versioned):
    """An estimator that checks its budget first, and charges it before it looks."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "epsilon": [_PRIVACY_PARAMETER, None],
        "delta": [Interval(Real, 0, 1, closed="left")],
        "rho": [_PRIVACY_PARAMETER, None],
        "budget": [PrivacyBudget, None],
        "random_state": ["random_state"],
    }
    epsilon: float | None
    delta: float
    rho: float | None
    budget: PrivacyBudget | None
    random_state: Seed
    # The public function that the estimator works for, which a budget's history names.
    _function: str | None = None

    def _cost(self, selects: bool = False) -> Cost:
        """A fit that `selects` labels or levels has some δ for that."""
        return Cost.of(self.epsilon, self.delta, self.rho, selects)

    def _check_budget(self) -> None:
        cost = self._cost()
        if self.budget is not None:
            self.budget._check(cost)

    def _charged(
        self, cost: Cost, unit: str, seed: Seed, progress: Progress = silent
    ) -> Ledger:
        """The ledger of a cost that any budget has paid in full."""
        ledger = Ledger(cost, make_sampler(seed), progress)
        if self.budget is not None:
            name = self._function or type(self).__name__
            self.budget._charge(cost, unit, name, self.get_params(deep=False))
        return ledger


class PrivateEstimator(Paying, Reporting):
    """The private mean and models, which centre, scale and clip a table's rows."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Paying._parameter_constraints,
        **NAN_CONSTRAINTS,
        "contamination": [Interval(Real, 0, 0.5, closed="left")],
        "clip_radius": [StrOptions({"auto", "theory"}), MODERATE],
        "clip": [StrOptions({"l2", "coordinate"})],
        "moment": [Interval(Real, 2, None, closed="left")],
        "center": [StrOptions({"auto"}), Real, "array-like"],
        "scale": [StrOptions({"auto"}), Real, "array-like"],
        "verbose": ["verbose"],
    }
    contamination: float
    bounds: Any
    nan_policy: str
    # None for a mean of numbers, and in the pickles of releases that took only those.
    _encoding: dict[str, Any] | None = None

    def _given_units(self, d: int) -> tuple[Array | None, Array | None]:
        """`center` and `scale` as vectors, or None where they are to be estimated."""
        center, scale = (self._given(name, d) for name in ("center", "scale"))
        if scale is not None and scale.min() < np.finfo(float).tiny:
            raise ValueError("`scale` must be positive.")
        return center, scale

    def _given(self, name: str, d: int) -> Array | None:
        value = getattr(self, name)
        check_names(value, self, name)
        return None if isinstance(value, str) else check_vector(value, d, name).copy()

    def _given_bounds(self, d: int, *, finite: bool = False) -> Array:
        """The lower limits and the upper ones, which may have to be `finite`."""
        bounds = given_limits(self.bounds, self, d)
        if finite and not np.isfinite(bounds).all():
            raise ValueError("A mean's `bounds` must be finite. Loose ones do no harm.")
        low, high = bounds / 2
        if not ((low < high).all() and (high - low >= np.finfo(float).tiny).all()):
            raise ValueError(
                "Each lower limit in `bounds` must be under its upper one. Give all "
                "the lower limits and then all the upper ones, and not a pair a column."
            )
        return bounds

    def _shuffled(
        self, table: Table, groups: Any, labels: Any = None, size: int = 1
    ) -> Shuffled:
        """The rows to fit. Each source in `labels` would release `size` numbers."""
        if labels is not None and groups is not None:
            raise ValueError("Give `sources` or `groups`, and not both.")
        data = Shuffled.of(table, groups, self.random_state)
        if labels is None:
            return data
        names, codes = _checked_sources(labels, data.n, size)
        sources = Sources(names, codes[data.order], float(self.contamination))
        return replace(data, sources=sources)

    @contextmanager
    def _spending(
        self, data: Shuffled, selects: bool
    ) -> Iterator[tuple[Ledger, Threads]]:
        """Charge the budget, lend a ledger, and record what it released."""
        unit, sources = "person" if data.people else "row", data.sources
        cost = self._cost(selects)
        ledger = self._charged(cost, unit, self.random_state, self._progress)
        # Under the user's error settings, an underflow could speak of one row.
        with (
            take_threads(None) as threads,
            np.errstate(all="ignore"),
            special.errstate(all="ignore"),
        ):
            yield ledger, threads
        self.privacy_spent_ = ledger.spent(self.delta, unit)
        # In a sorted table, the sources' weights by row would show each one's ranks.
        self.weights_ = None if sources else np.full(data.n, 1 / data.n)
        self.source_weights_ = sources and dict(
            zip(sources.names, sources.trust.tolist(), strict=True)
        )

    def _note(self, level: float) -> str:
        spent = self.privacy_spent_
        note = (
            f"{100 * level:g}% intervals count noise, sampling and clipping.\n"
            f"Guarantee for each {spent.unit}: (ε = {spent.epsilon:.4g}, "
            f"δ = {spent.delta:g})-differential privacy, and ρ = {spent.rho:.4g} zCDP."
        )
        seeded = "\nIt is void for whoever knows `random_state`."
        return note if self.random_state is None else note + seeded

    def _warn_of_problems(self, problems: dict[str, Any], n: int, d: int) -> bool:
        """Warn, and say whether the n units were too few for anything."""
        names = [name for name, seen in problems.items() if seen]
        if effects := [_TOO_FEW[name] for name in names if name in _TOO_FEW]:
            units = "rows of" if self.privacy_spent_.unit == "row" else "people with"
            warn(
                f"{n} {units} {d} columns are too few for this privacy budget: "
                f"{'; '.join(effects)}.",
                PrivacyWarning,
            )
        for name in sorted(_PROBLEMS.keys() & names):
            warn(_PROBLEMS[name].format(self), PrivacyWarning)
        return bool(effects)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.input_tags.sparse = self.nan_policy != "omit"
        return tags


def _checked_sources(labels: ArrayLike, n: int, size: int) -> tuple[list[Any], Array]:
    """The sources' names, and each row's position among them."""
    column = np.asarray(in_memory(labels, "sources"))
    if column.shape != (n,):
        raise ValueError(
            f"`sources` needs a label for each of {n} rows; got {column.shape}."
        )
    assert_all_finite(column, input_name="sources")
    names, codes = np.unique(column, return_inverse=True)
    if not MIN_SOURCES <= len(names) <= MAX_RELEASED / size:
        raise ValueError(
            f"`sources` must name from {MIN_SOURCES} to {MAX_RELEASED // size} "
            f"sources for X of this width; got {len(names)}. {_PERSON_LEVEL}"
        )
    if np.median(np.bincount(codes)) < MIN_SOURCE_ROWS:
        warn(
            f"Most sources have under {MIN_SOURCE_ROWS} rows, as people would. "
            f"{_PERSON_LEVEL}",
            PrivacyWarning,
        )
    return names.tolist(), codes
