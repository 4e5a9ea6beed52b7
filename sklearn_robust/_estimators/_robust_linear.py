"""What the robust regressor and classifier share."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._random import make_rng
from .._robust.linear import RobustModel, robust_model
from .._robust.loop import Settings
from .._robust.mean import SUPPORT_SHARE
from .._robust.outliers import distance_parts
from .._rows import (
    Rows,
    as_rows,
    check_groups,
    check_rows,
    check_weights,
    require_memory,
    take_threads,
)
from .._sco import MAX_WHITENED_WIDTH, KnownLoss
from .._sklearn import Interval, validate_params
from .._typing import Array, Seed
from .._warnings import warn
from ._common import LEVEL, ImputingMixin, Reporting, Summary, spanning
from ._explanation import EXPLAINED_BYTES, framed_like
from ._robust_base import ROBUST_CONSTRAINTS, too_many, warn_of_bias


class RobustLinearModel(ImputingMixin, Reporting, ABC):
    """Runs the trimming, and turns its result into attributes and warnings."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ROBUST_CONSTRAINTS,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "max_shift": [Interval(Real, 0, np.inf, closed="both")],
    }
    # Not requested, or `groups` that are routed to a splitter would be an error here.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    epsilon: float
    max_shift: float
    alpha: float | str
    fit_intercept: bool
    max_iter: int
    n_jobs: int | None
    random_state: Seed
    _inference: dict[str, Any] | None = None

    def _rows_to_predict(self, X: ArrayLike) -> Rows:
        return self._imputed(as_rows(check_rows(X, self), precise=True))

    @staticmethod
    def _weights(sample_weight: ArrayLike | None, X: Any) -> Array:
        """Each row's, in a unit in which their sum can't overflow."""
        if (weights := check_weights(sample_weight, X)) is None:
            return np.ones(X.shape[0])
        # Every float this large is whole, so these can't be counts of repeats.
        return weights / weights.max() if np.spacing(weights.max()) > 1 else weights

    def _fit_model(
        self, X: Any, y: Array, loss: KnownLoss, weights: Array, groups: Any
    ) -> RobustModel:
        groups = None if groups is None else check_groups(groups, len(y))
        settings = Settings(
            float(self.epsilon),
            float(self.max_shift),
            self.max_iter,
            make_rng(self.random_state),
            self._progress,
        )
        with take_threads(self.n_jobs) as threads:
            model = robust_model(
                as_rows(X, threads, precise=True),
                y,
                weights,
                loss,
                settings,
                alpha=None if self.alpha == "auto" else float(self.alpha),
                fit_intercept=bool(self.fit_intercept),
                groups=groups,
            )
        if problem := self._problem(model, weights):
            warn(problem, ConvergenceWarning)
        self.weights_ = model.weights
        self.support_ = model.shares >= SUPPORT_SHARE
        self.outlying_cells_ = model.columns.wild
        self._keep_imputer(model.imputer, model.columns.fences)
        self.location_ = model.location
        self.n_iter_ = model.n_iter
        self.stop_reason_ = model.stop_reason
        self._inference = vars(model.inference) if model.inference else None
        return model

    def _problem(self, model: RobustModel, weights: Array) -> str | None:
        """Why the model can't be relied on, and what to do about it."""
        n = int(np.count_nonzero(weights))
        match model.stop_reason:
            case "not_converged":
                return (
                    "The loss was still falling when the solver's steps ran out, so "
                    "the coefficients are not its minimum. Raise `alpha`, or drop "
                    "correlated columns."
                )
            case "too_many_outliers":
                return too_many(model.n_apart, n, self.epsilon)
            case "no_bad_rows_allowed" if self.epsilon * n >= 1 and (weights % 1).any():
                return (
                    f"The weights are so uneven that epsilon={self.epsilon:g} of them "
                    "is less than one row that counts. This is the ordinary fit, which "
                    "is not robust."
                )
        return None

    @validate_params(LEVEL, prefer_skip_nested_validation=True)
    def summary(self, level: float = 0.95) -> Summary:
        """Give the coefficients with standard errors, intervals and p-values.

        They are for what the plain, unpenalised fit would give on the population
        without its wild cells and the groups that stand apart. Where the fit held rows
        back or shrank a coefficient, the interval reaches to that plain fit, so the
        estimate need not lie in its middle. Where rows with far features sway the fit,
        it reaches to the fit without them too. Each row is one observation, whatever
        its weight, unless `fit` was given `groups`.

        Parameters
        ----------
        level : float in (0, 1), default=0.95
            The share of fits in which each interval is to cover the true value.

        Returns
        -------
        table : Bunch
            The arrays `term`, `estimate`, `std_error`, `lower`, `upper` and `p_value`,
            and `label` if there are over two classes. It prints as a table, and
            ``pandas.DataFrame(table)`` makes a data frame of it. A p-value is under
            ``1 - level`` just when its interval leaves out zero. The interval of a term
            that the rows leave free is infinite.
        """
        check_is_fitted(self)
        if (found := self._inference) is None:
            raise ValueError(
                "This model has no standard errors. They need a fit of at most "
                f"{MAX_WHITENED_WIDTH} coefficients in all, made after release 0.1.0."
            )
        warn_of_bias(self.stop_reason_)
        count, k, width = found["errors"].shape
        estimates = np.column_stack([self.intercept_, np.atleast_2d(self.coef_)])
        names = (f"x{j}" for j in range(self.n_features_in_))
        terms = ["intercept", *getattr(self, "feature_names_in_", names)][-width:]
        estimates, freedom = estimates[:, -width:].ravel(), found["freedom"]
        fits, errors = (found[name].reshape(count, -1) for name in ("fits", "errors"))
        lower, upper = spanning(fits, errors, freedom, level, estimates)
        # Zero is in every interval if it lies between the estimate and a plain fit.
        one_sided = np.sign(fits) * np.sign(estimates) > 0
        with np.errstate(all="ignore"):
            t = np.where(one_sided, np.abs(fits) / errors, 0).min(axis=0)
        return Summary(
            **({"label": np.repeat(self.classes_, width)} if k > 1 else {}),
            term=np.tile(terms, k),
            estimate=estimates,
            std_error=errors.max(axis=0),
            lower=lower,
            upper=upper,
            p_value=2 * stdtr(freedom, -t),
        )

    def explain(self, X: ArrayLike, y: ArrayLike | None = None) -> Any:
        """Say what is unusual about each row that was dropped.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows that the model was fitted to.
        y : array-like of shape (n_samples,), default=None
            Their targets. Without them, only the columns are explained.

        Returns
        -------
        parts : ndarray or data frame of shape (n_dropped, n_features + 1)
            For each row outside `support_`, its squared Mahalanobis distance from the
            rows kept, split among the columns. The last column, "target", is there if y
            is given: a squared residual over the kept rows' mean one, or a label's
            deviance. An ordinary entry has about 1. A data frame gives a data frame,
            with those rows' index.
        """
        check_is_fitted(self)
        array, dropped = check_rows(X, self), np.flatnonzero(~self.support_)
        if array.shape[0] != len(self.support_):
            raise ValueError(
                f"X must be the {len(self.support_)} rows that were fitted; got "
                f"{array.shape[0]}."
            )
        require_memory(
            EXPLAINED_BYTES * len(dropped) * array.shape[1], "The explanation"
        )
        rows = as_rows(array, precise=True).centered(self.location_)
        parts = distance_parts(rows, self.weights_ * self.support_, dropped)
        if y is None:
            return framed_like(X, parts, dropped)
        parts = np.column_stack([parts, self._target_scores(X, y)[dropped]])
        return framed_like(X, parts, dropped, "target")

    @abstractmethod
    def _target_scores(self, X: ArrayLike, y: ArrayLike) -> Array:
        """How unusual each row's target is, on the scale of a squared deviation."""
