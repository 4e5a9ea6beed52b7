"""What the robust covariance and the robust principal components share."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from .._random import make_rng
from .._robust.columns import Columns, screen
from .._robust.covariance import Weighting
from .._robust.loop import Settings
from .._robust.mean import SUPPORT_SHARE
from .._rows import (
    Rows,
    as_rows,
    check_rows,
    check_weights,
    naming_columns,
    pinned,
    take_threads,
)
from .._sklearn import Interval, fit_context
from .._typing import Seed
from .._warnings import warn
from ._common import NAN_CONSTRAINTS, NanPolicyMixin, Reporting
from ._robust_base import ROBUST_CONSTRAINTS, in_all_rows, too_many

_PROBLEMS = {
    "max_iter": "The trimmed fit was still moving after {max_iter} rounds, so it may "
    "hold poison. Raise `max_iter`.",
    "not_converged": "So many entries are missing that the fit did not settle. Drop "
    "the emptiest columns.",
}


class ScatterEstimator(NanPolicyMixin, Reporting, ABC):
    """Validates X, and turns the rows' masses into attributes and warnings."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ROBUST_CONSTRAINTS,
        **NAN_CONSTRAINTS,
        "max_shift": [Interval(Real, 0, np.inf, closed="both")],
    }
    epsilon: float
    max_shift: float
    max_iter: int
    n_jobs: int | None
    random_state: Seed

    @abstractmethod
    def _fit_rows(self, raw: Rows, columns: Columns, settings: Settings) -> Weighting:
        """Store the estimate, and give the weighting that it came from."""

    @abstractmethod
    def _checked(self, raw: Rows) -> Rows:
        """The view to fit, unless its shape is refused."""

    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the bad rows, and fit the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, of which up to an `epsilon` share may be arbitrary.
        y : ignored
            For scikit-learn's API.
        sample_weight : array-like of shape (n_samples,), default=None
            The most that each row may count for, relative to the others. `epsilon` is
            then a share of their total.

        Returns
        -------
        self : object
        """
        with self._fitting() as fitted, take_threads(self.n_jobs) as threads:
            X, sample_weight = pinned(X, sample_weight)
            array = check_rows(X, fitted, reset=True, finite=False)
            given = as_rows(array, threads, precise=True)
            raw = given.weighted(check_weights(sample_weight, array))
            epsilon, rng = float(self.epsilon), make_rng(self.random_state)
            settings = Settings(
                epsilon, float(self.max_shift), self.max_iter, rng, fitted._progress
            )
            with naming_columns(X, array, has_policy=True):
                raw = fitted._checked(raw)
                columns = screen(raw, epsilon, rng)
                rows = raw.where(columns.usable(raw))
                found = fitted._fit_rows(rows, columns, settings)
            masses = found.masses
            reason = columns.stop_reason(found.stop_reason, rows_lost=rows.n < raw.n)
            message = _PROBLEMS.get(reason, "").format_map(vars(self))
            if reason == "too_many_outliers":
                message = too_many(found.n_apart, rows.n, self.epsilon)
            if message:
                warn(message, ConvergenceWarning)

            fitted.weights_ = in_all_rows(rows, masses / masses.sum())
            fitted.support_ = in_all_rows(rows, masses >= SUPPORT_SHARE * rows.masses)
            fitted.outlying_cells_ = columns.wild
            fitted.n_iter_ = max(found.n_iter, 1)
            fitted.stop_reason_ = reason
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
