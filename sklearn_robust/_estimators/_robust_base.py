"""What every robust estimator shares: its parameters, its fit and its warnings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._random import make_rng
from .._robust.columns import Columns, Doubted, screen
from .._robust.loop import Group, column_core, split_off
from .._robust.mean import (
    MANY_COLUMNS,
    Assumptions,
    Metric,
    RobustMean,
    error_bounds,
    estimate,
    held_share,
)
from .._robust.outliers import Profile
from .._rows import (
    Rows,
    as_rows,
    check_rows,
    check_weights,
    like,
    naming_columns,
    pinned,
    take_threads,
)
from .._sklearn import Interval
from .._typing import Array, Seed
from .._warnings import warn
from ._common import (
    NAN_CONSTRAINTS,
    NanPolicyMixin,
    Reporting,
    check_bounds,
    named_columns,
)

ROBUST_CONSTRAINTS: dict[str, list[Any]] = {
    "epsilon": [Interval(Real, 0, 0.5, closed="left")],
    "max_iter": [Interval(Integral, 1, None, closed="left")],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}
_BIASES = {
    "too_many_outliers": "more rows stand apart than `epsilon` allows",
    "not_converged": "the solver did not converge",
}


@dataclass(frozen=True)
class Found:
    """What both stages found. `rows` are those that the row stage judged."""

    columns: Columns
    rows: Rows
    metric: Metric
    result: RobustMean

    @cached_property
    def unfilled(self) -> Any:
        """The wild cells that count as missing. Whitening imputes them instead."""
        wild = self.columns.wild_in(self.rows)
        return wild if self.metric.whitener is None else sparse.csr_array(wild.shape)


def in_all_rows(rows: Rows, values: Array) -> Array:
    """Values for a view's rows, with zero for the other rows of X."""
    spread = np.zeros(rows.X.shape[0], values.dtype)
    spread[slice(None) if rows.index is None else rows.index] = values
    return spread


def too_many(n_apart: int, n: int, epsilon: float) -> str:
    """The warning of a group that stands apart. A glaring cell is a group of one."""
    found = f"{max(n_apart, 1)} of {n} rows stand apart from the rest"
    if epsilon * n < 1:
        return (
            f"{found}, but epsilon={epsilon:g} of them is under one row, so none was "
            "removed. If they are bad, raise `epsilon`."
        )
    return (
        f"{found}, more than epsilon={epsilon:g} allows. If they are bad, raise "
        "`epsilon`. If they are good, see in `support_` whether the fit dropped them."
    )


def warn_of_bias(stop_reason: str) -> None:
    """Warn if a fit's intervals can't be relied on."""
    if reason := _BIASES.get(stop_reason):
        warn(f"The intervals may not cover, as {reason}.")


class RobustEstimator(NanPolicyMixin, Reporting, ABC):
    """Fits a robust mean, and scores rows against it."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ROBUST_CONSTRAINTS,
        **NAN_CONSTRAINTS,
        "max_shift": [Interval(Real, 0, np.inf, closed="both")],
        "tol": [Interval(Real, 0, 1, closed="neither")],
        "bounds": ["array-like", Mapping, None],
    }
    bounds: Any
    epsilon: float
    max_shift: float
    tol: float
    max_iter: int
    n_jobs: int | None
    random_state: Seed

    # What to try when no weights reach the bound, besides a larger epsilon.
    _remedy: ClassVar[str]

    @abstractmethod
    def _shared_unit(self, raw: Rows, reference: Array | None) -> Array | float | None:
        """The least unit of columns that share one, or None if each has its own."""

    @abstractmethod
    def _assumptions(
        self,
        raw: Rows,
        columns: Columns,
        reference: Array | None,
        rng: np.random.Generator,
    ) -> tuple[Metric, Assumptions]:
        """The coordinates in which to judge rows, and what good rows are like there."""

    def _fit(
        self,
        X: ArrayLike,
        sample_weight: ArrayLike | None,
        reference: ArrayLike | None = None,
    ) -> RobustMean:
        with self._fitting() as fitted, take_threads(self.n_jobs) as threads:
            X, sample_weight = pinned(X, sample_weight)
            # The first pass over the rows finds NaN and infinity at no extra cost.
            array = check_rows(X, fitted, reset=True, finite=False)
            trusted = None
            if reference is not None:
                trusted = check_rows(reference, fitted, name="reference")
                if not isinstance(trusted, np.ndarray):
                    raise TypeError(
                        "`reference` must be a NumPy array or a data frame."
                    )
            rows, caps = as_rows(array, threads), check_weights(sample_weight, array)
            with naming_columns(X, array, has_policy=True):
                return fitted._fit_rows(rows, caps, trusted)

    def _estimate(
        self, raw: Rows, reference: Array | None, rng: np.random.Generator
    ) -> Found:
        """Judge the cells, and then the rows."""
        bounds = None if self.bounds is None else check_bounds(self.bounds, self, raw)
        unit = self._shared_unit(raw, reference)
        columns = screen(raw, self.epsilon, rng, bounds=bounds, unit=unit)
        self._require_cells(raw, columns)
        usable = raw.where(columns.usable(raw))
        rows = columns.filled(usable)
        metric, assumed = self._assumptions(rows, columns, reference, rng)
        if metric.whitener is not None:
            rows = columns.imputed(usable, rng)
        metric = metric.suited_to(raw)
        core: Iterable[Group] = ()
        if assumed.n_scaling and unit is None:
            # Among few columns, any large group widens the scales and passes for noise.
            few = raw.d < MANY_COLUMNS
            core = (
                column_core(usable, columns, rng) if few else split_off(usable, columns)
            )
        result = estimate(
            rows,
            metric,
            self.epsilon,
            assumed,
            max_shift=float(self.max_shift),
            core=[*core],
            tol=self.tol,
            max_iter=self.max_iter,
            rng=rng,
            progress=self._progress,
        )
        reason = columns.stop_reason(result.stop_reason, rows_lost=rows.n < raw.n)
        return Found(columns, rows, metric, replace(result, stop_reason=reason))

    def _require_cells(self, raw: Rows, columns: Columns) -> None:
        if self.bounds is None:
            return
        held = held_share(raw, columns.wild_in(raw), raw.masses / raw.mass)
        if (empty := np.round(held, 12) <= 0).any():
            raise ValueError(
                f"Every entry in {named_columns(self, empty)} is outside `bounds`."
            )

    def _fit_rows(
        self, given: Rows, sample_weight: Array | None, reference: Array | None
    ) -> RobustMean:
        raw = self._rows_to_fit(given.weighted(sample_weight))
        rng = make_rng(self.random_state)
        found = self._estimate(raw, reference, rng)
        rows, metric, result = found.rows, found.metric, found.result
        location = self._location(found)

        bound, column_bounds = error_bounds(result, rows, metric, found.unfilled)
        doubted = found.columns.doubted(raw)
        doubt = doubted.shifts(raw)
        profile = Profile.of_fit(rows, result.ordinary, metric, rng)
        # Plain dictionaries of arrays, so that a pickle names no private class.
        self._metric = vars(metric)
        self._profile = vars(self._final_profile(profile, found, raw, rng))
        self.location_ = like(raw.X, location)
        self.weights_ = like(raw.X, in_all_rows(rows, result.weights), precise=True)
        self.support_ = like(raw.X, in_all_rows(rows, result.support))
        self.outlying_cells_ = found.columns.wild
        self.objective_ = result.spread * result.spread
        self.variance_bound_ = result.allowed * result.allowed
        self.error_bound_ = bound + float(np.hypot.reduce(doubt))
        self.column_error_bounds_ = like(raw.X, column_bounds + doubt, precise=True)
        self.n_iter_ = int(np.clip(result.loop.n_iter, 1, self.max_iter))
        self.stop_reason_ = result.stop_reason
        self._keep_sampling(found, raw, doubted)
        return result

    def _keep_sampling(self, found: Found, raw: Rows, doubted: Doubted) -> None:
        """Store what intervals need, if the estimator offers any."""

    def _location(self, found: Found) -> Array:
        """The mean, with a warning if there is a reason not to rely on it."""
        location = found.result.location(found.rows, found.metric, found.unfilled)
        if problem := self._problem(found.result, found.rows):
            warn(problem, ConvergenceWarning)
        return location.astype(found.rows.dtype)

    def _final_profile(
        self, profile: Profile, found: Found, raw: Rows, rng: np.random.Generator
    ) -> Profile:
        return profile

    def _problem(self, result: RobustMean, raw: Rows) -> str | None:
        """Why the result can't be relied on, and what to do about it."""
        match result.stop_reason:
            case "max_iter":
                return (
                    f"The solver's gap was still over tol={self.tol:g} after "
                    f"{self.max_iter} rounds. Raise `max_iter` or `tol`."
                )
            case "too_many_outliers":
                return too_many(result.n_apart, raw.n, self.epsilon)
            case "bound_unreachable":
                return (
                    "No weights bring the standard deviation in every direction under "
                    f"{result.allowed:.3g}; the best found leave {result.spread:.3g}. "
                    f"If more rows are bad, raise `epsilon`; otherwise {self._remedy}."
                )
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _outlyingness(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        with take_threads(self.n_jobs) as threads:
            return self._scores(self._rows_to_score(X, threads))

    def _scores(self, raw: Rows) -> Array:
        rows = Metric(**self._metric).for_scoring.view(raw)
        return Profile(**self._profile).outlyingness(rows)
