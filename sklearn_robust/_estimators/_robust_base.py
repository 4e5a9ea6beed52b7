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

from .._random import make_rng
from .._robust_mean._algorithm import RobustMean, estimate
from .._robust_mean._assumptions import Assumptions
from .._robust_mean._metric import Metric
from .._robust_mean._profile import Profile
from .._rows import Rows, as_rows, check_rows, like, pinned, take_threads
from .._sklearn import Interval
from .._typing import Array, Seed
from ._fitting import Reporting

ROBUST_CONSTRAINTS: dict[str, list[Any]] = {
    "epsilon": [Interval(Real, 0, 0.5, closed="left")],
    "max_iter": [Interval(Integral, 1, None, closed="left")],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
}


class RobustEstimator(Reporting, ABC):
    """Fits a robust mean, and scores rows against it."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ROBUST_CONSTRAINTS,
        "tol": [Interval(Real, 0, 1, closed="neither")],
    }
    epsilon: float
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

    def _fit(self, X: ArrayLike, reference: ArrayLike | None = None) -> RobustMean:
        with self._fitting() as fitted, take_threads(self.n_jobs) as threads:
            (X,) = pinned(X)
            # The first pass over the rows finds NaN and infinity at no extra cost.
            array = check_rows(X, fitted, reset=True, finite=False)
            trusted = None
            if reference is not None:
                trusted = check_rows(reference, fitted, name="reference")
                if not isinstance(trusted, np.ndarray):
                    raise TypeError(
                        "`reference` must be a NumPy array or a data frame."
                    )
            return fitted._fit_rows(as_rows(array, threads), trusted)

    def _fit_rows(self, raw: Rows, reference: Array | None) -> RobustMean:
        rng = make_rng(self.random_state)
        metric, assumed = self._assumptions(raw, reference, rng)
        result = estimate(
            raw,
            metric,
            self.epsilon,
            assumed,
            tol=self.tol,
            max_iter=self.max_iter,
            rng=rng,
            progress=self._progress,
        )
        if problem := self._problem(result, raw):
            warnings.warn(problem, ConvergenceWarning, stacklevel=5)

        profile = self._final_profile(result.profile, metric, raw, result.support)
        # Plain dictionaries of arrays, so that a pickle names no private class.
        self._metric, self._profile = vars(metric), vars(profile)
        self.location_ = like(raw.X, result.location.astype(raw.dtype))
        self.weights_ = like(raw.X, result.weights, precise=True)
        self.support_ = like(raw.X, result.support)
        self.objective_ = result.spread * result.spread
        self.variance_bound_ = result.allowed * result.allowed
        self.error_bound_ = result.error_bound
        self.n_iter_ = result.n_iter
        self.stop_reason_ = result.stop_reason
        return result

    def _final_profile(
        self, profile: Profile, metric: Metric, raw: Rows, support: Array
    ) -> Profile:
        return profile

    def _problem(self, result: RobustMean, raw: Rows) -> str | None:
        """Why the result can't be relied on, and what to do about it."""
        match result.stop_reason:
            case "max_iter":
                return (
                    f"The variance was still over its bound after {self.max_iter} "
                    "rounds. Raise `max_iter`."
                )
            case "too_many_outliers":
                return (
                    f"{result.n_apart} of {raw.n} rows stand apart from the rest, more "
                    f"than epsilon={self.epsilon:g} allows. If they are bad, raise "
                    "`epsilon`."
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
        array = check_rows(X, self)
        with take_threads(self.n_jobs) as threads:
            rows = Metric(**self._metric).view(as_rows(array, threads))
            return Profile(**self._profile).outlyingness(rows)
