"""What every robust estimator shares: its parameters, its fit and its warnings."""

import warnings
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._outlyingness import Profile
from ..._random import make_rng
from ..._robust_mean import (
    Assumptions,
    Metric,
    RobustMean,
    error_bounds,
    estimate,
    unsupported_column,
)
from ..._rows import (
    Rows,
    as_rows,
    check_rows,
    check_weights,
    like,
    naming_columns,
    pinned,
    take_threads,
)
from ..._sklearn import Interval
from ..._typing import Array, Seed
from .._common import NAN_CONSTRAINTS, NanPolicyMixin, Reporting, named_columns

ROBUST_CONSTRAINTS: dict[str, list[Any]] = {
    "epsilon": [Interval(Real, 0, 0.5, closed="left")],
    "max_iter": [Interval(Integral, 1, None, closed="left")],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


def column_problem(
    estimator: Any, location: Array, raw: Rows, metric: Metric
) -> str | None:
    """A warning's text, if bad rows alone may have moved a column's mean far."""
    j = unsupported_column(location, raw, metric, float(estimator.epsilon))
    if j is None:
        return None
    column = named_columns(estimator, np.arange(raw.d) == j)
    return (
        f"The mean of {column} is {location[j]:.3g}, and its median is "
        f"{metric.center[j]:.3g}. The mean rests on so few rows that epsilon="
        f"{estimator.epsilon:g} allows all of them to be bad. If they are good, lower "
        "`epsilon`; otherwise drop them or the column."
    )


class RobustEstimator(NanPolicyMixin, Reporting, ABC):
    """Fits a robust mean, and scores rows against it."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ROBUST_CONSTRAINTS,
        **NAN_CONSTRAINTS,
        "max_shift": [Interval(Real, 0, np.inf, closed="both")],
        "tol": [Interval(Real, 0, 1, closed="neither")],
    }
    epsilon: float
    max_shift: float
    tol: float
    max_iter: int
    n_jobs: int | None
    random_state: Seed

    # What to try when no weights reach the bound, besides a larger epsilon.
    _remedy: ClassVar[str]

    @abstractmethod
    def _assumptions(
        self, raw: Rows, reference: Array | None, rng: np.random.Generator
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
            with naming_columns(X, array):
                return fitted._fit_rows(rows, caps, trusted)

    def _estimate(
        self, raw: Rows, reference: Array | None, rng: np.random.Generator
    ) -> tuple[RobustMean, Metric]:
        metric, assumed = self._assumptions(raw, reference, rng)
        metric = metric.suited_to(raw)
        result = estimate(
            raw,
            metric,
            self.epsilon,
            assumed,
            max_shift=float(self.max_shift),
            tol=self.tol,
            max_iter=self.max_iter,
            rng=rng,
            progress=self._progress,
        )
        return result, metric

    def _fit_rows(
        self, given: Rows, sample_weight: Array | None, reference: Array | None
    ) -> RobustMean:
        raw = self._rows_to_fit(given.weighted(sample_weight))
        rng = make_rng(self.random_state)
        result, metric = self._estimate(raw, reference, rng)
        location = self._location(result, raw, metric, stacklevel=6)

        counted = slice(None) if sample_weight is None else sample_weight > 0
        weights, support = np.zeros(given.n), np.zeros(given.n, dtype=bool)
        weights[counted], support[counted] = result.weights, result.support
        bound, column_bounds = error_bounds(result.loop, raw, metric)
        profile = Profile.of_fit(result, raw, metric, rng)
        profile = self._final_profile(profile, metric, raw, result.ordinary, rng)
        # Plain dictionaries of arrays, so that a pickle names no private class.
        self._metric, self._profile = vars(metric), vars(profile)
        self.location_ = like(raw.X, location)
        self.weights_ = like(raw.X, weights, precise=True)
        self.support_ = like(raw.X, support)
        self.objective_ = result.spread * result.spread
        self.variance_bound_ = result.allowed * result.allowed
        self.error_bound_ = bound
        self.column_error_bounds_ = like(raw.X, column_bounds, precise=True)
        self.n_iter_ = int(np.clip(result.loop.n_iter, 1, self.max_iter))
        self.stop_reason_ = result.stop_reason
        return result

    def _location(
        self, result: RobustMean, raw: Rows, metric: Metric, *, stacklevel: int
    ) -> Array:
        """The mean, with a warning for each reason not to rely on it."""
        location = result.location(raw, metric)
        if problem := self._problem(result, raw):
            warnings.warn(problem, ConvergenceWarning, stacklevel=stacklevel)
        if problem := column_problem(self, location, raw, metric):
            warnings.warn(problem, ConvergenceWarning, stacklevel=stacklevel)
        return location.astype(raw.dtype)

    def _final_profile(
        self,
        profile: Profile,
        metric: Metric,
        raw: Rows,
        support: Array,
        rng: np.random.Generator,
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
            case "too_many_outliers" if not result.loop.pruned.bad:
                return (
                    f"{result.n_apart} of {raw.n} rows stand apart from the rest, but "
                    f"epsilon={self.epsilon:g} of them is under one row, so none was "
                    "removed. If they are bad, raise `epsilon`."
                )
            case "too_many_outliers":
                return (
                    f"{result.n_apart} of {raw.n} rows stand apart from the rest, more "
                    f"than epsilon={self.epsilon:g} allows. If they are bad, raise "
                    "`epsilon`. If they are good, the error bounds may not hold."
                )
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
            raw = self._rows_to_score(X, threads)
            rows = Metric(**self._metric).for_scoring.view(raw)
            return Profile(**self._profile).outlyingness(rows)
