"""What every private estimator shares: its parameters, and how a fit is paid for."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.utils import assert_all_finite

from .._private.mean import Sources
from .._rows import (
    LARGEST,
    Rows,
    as_rows,
    check_names,
    check_vector,
    in_memory,
    reordered,
    secret_order,
    take_threads,
)
from .._sklearn import Interval, StrOptions
from .._typing import Array, Seed
from .._warnings import warn
from ..privacy import PrivacyBudget, PrivacyWarning
from ..privacy._internal import Cost, Ledger, Private, make_sampler
from ._common import Reporting, given_limits

# Beyond these, a noise scale would overflow or vanish. As plain floats, the limits
# would themselves overflow when compared with a float32.
_PRIVACY_PARAMETER = Interval(Real, np.float64(1e-20), np.float64(1e20), closed="both")
MODERATE = Interval(Real, np.float64(1 / LARGEST), np.float64(LARGEST), closed="both")
# A majority of sources needs this many, and their noise takes 20 s a million entries.
MIN_SOURCES, MAX_SOURCE_ENTRIES = 4, 10**6
# Sources with fewer rows than this are more likely people than sites.
MIN_SOURCE_ROWS = 20
_PLURALS = {"row": "rows of", "person": "people with"}
_PERSON_LEVEL = (
    "`sources` are public, and the guarantee is still for one row. For person-level "
    "privacy, pass each row's person as `groups` instead."
)
NO_FILTER = (
    "no filter was run, as it could not have seen the poison (raise `epsilon`, use "
    "fewer columns, or give `sources`)"
)


class PrivateEstimator(Private, Reporting):
    """Checks the budget, validates the input, and only then charges and looks."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "epsilon": [_PRIVACY_PARAMETER, None],
        "delta": [Interval(Real, 0, 1, closed="left")],
        "rho": [_PRIVACY_PARAMETER, None],
        "contamination": [Interval(Real, 0, 0.5, closed="left")],
        "clip_radius": [StrOptions({"auto", "theory"}), MODERATE],
        "clip": [StrOptions({"l2", "coordinate"})],
        "moment": [Interval(Real, 2, None, closed="left")],
        "center": [StrOptions({"auto"}), Real, "array-like"],
        "scale": [StrOptions({"auto"}), Real, "array-like"],
        "budget": [PrivacyBudget, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    epsilon: float | None
    delta: float
    rho: float | None
    contamination: float
    center: ArrayLike
    scale: ArrayLike
    budget: PrivacyBudget | None
    random_state: Seed
    # The public function that the estimator works for, which a budget's history names.
    _function: str | None = None

    def _check_budget(self) -> None:
        cost = Cost.of(self.epsilon, self.delta, self.rho)
        if self.budget is not None:
            self.budget._check(cost)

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

    def _given_bounds(self, given: Any, d: int, *, finite: bool = True) -> Array:
        """The lower limits and the upper ones, which may have to be `finite`."""
        bounds = given_limits(given, self, d)
        if finite and not np.isfinite(bounds).all():
            raise ValueError("A mean's `bounds` must be finite. Loose ones do no harm.")
        low, high = bounds / 2
        if not ((low < high).all() and (high - low >= np.finfo(float).tiny).all()):
            raise ValueError(
                "Each lower limit in `bounds` must be under its upper one. Give all "
                "the lower limits and then all the upper ones, and not a pair a column."
            )
        return bounds

    @contextmanager
    def _spending(
        self,
        X: Any,
        labels: ArrayLike | None,
        size: int,
        unit: str = "row",
        selects: bool = False,
    ) -> Iterator[tuple[Rows, Ledger, Sources | None, Array]]:
        """Charge the budget in full, lend the rows, and record what was released.

        `size` is the number of entries that each source's release would have. X has
        one row for each `unit`. The rows come in a secret order, which is lent last, as
        all that goes with them must be put in it too. A fit that `selects` labels or
        levels has some δ for that.
        """
        if labels is not None and unit != "row":
            raise ValueError("Give `sources` or `groups`, and not both.")
        names: list[Any] = []
        sources, order = None, secret_order(X.shape[0], self.random_state)
        if labels is not None:
            names, codes = _checked_sources(labels, X.shape[0], size)
            sources = Sources(codes[order], float(self.contamination))
        cost = Cost.of(self.epsilon, self.delta, self.rho, selects)
        X = reordered(X, order)
        ledger = Ledger(cost, make_sampler(self.random_state), self._progress)
        if self.budget is not None:
            name = self._function or type(self).__name__
            self.budget._charge(cost, unit, name, self.get_params(deep=False))
        # Under the user's error settings, an underflow could speak of one row.
        with (
            take_threads(None) as threads,
            np.errstate(all="ignore"),
            special.errstate(all="ignore"),
        ):
            rows = as_rows(X, threads, precise=True)
            yield rows, ledger, sources, order
        self.privacy_spent_ = ledger.spent(self.delta, unit)
        # In a sorted table, the sources' weights by row would show each one's ranks.
        self.weights_ = None if sources else np.full(rows.n, 1 / rows.n)
        self.source_weights_ = sources and dict(
            zip(names, sources.trust.tolist(), strict=True)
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

    def _warn_if_too_few(self, rows: Rows, effects: list[str]) -> None:
        if effects:
            warn(
                f"{rows.n} {_PLURALS[self.privacy_spent_.unit]} {rows.d} columns are "
                f"too few for this privacy budget: {'; '.join(effects)}.",
                PrivacyWarning,
            )


def _checked_sources(labels: ArrayLike, n: int, size: int) -> tuple[list[Any], Array]:
    """The sources' names, and each row's position among them."""
    column = np.asarray(in_memory(labels, "sources"))
    if column.shape != (n,):
        raise ValueError(
            f"`sources` needs a label for each of {n} rows; got {column.shape}."
        )
    assert_all_finite(column, input_name="sources")
    names, codes = np.unique(column, return_inverse=True)
    if not MIN_SOURCES <= len(names) <= MAX_SOURCE_ENTRIES / size:
        raise ValueError(
            f"`sources` must name from {MIN_SOURCES} to {MAX_SOURCE_ENTRIES // size} "
            f"sources for X of this width; got {len(names)}. {_PERSON_LEVEL}"
        )
    if np.median(np.bincount(codes)) < MIN_SOURCE_ROWS:
        warn(
            f"Most sources have under {MIN_SOURCE_ROWS} rows, as people would. "
            f"{_PERSON_LEVEL}",
            PrivacyWarning,
        )
    return names.tolist(), codes
