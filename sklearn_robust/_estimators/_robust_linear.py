"""What the robust regressor and classifier share."""

import warnings
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._random import make_rng
from .._robust_mean._algorithm import SUPPORT_SHARE
from .._robust_model._algorithm import RobustModel, robust_model
from .._rows import as_rows, take_threads
from .._sco._losses import KnownLoss
from .._sklearn import Interval
from .._typing import Array, Seed
from ._fitting import Reporting
from ._robust_base import ROBUST_CONSTRAINTS

_PROBLEMS = {
    "too_many_outliers": "More rows stand apart from the rest than epsilon={epsilon:g} "
    "allows. If they are bad, raise `epsilon`.",
    "rare_events": "The target is zero in so many rows that, at epsilon={epsilon:g}, "
    "most of the others could be bad. They were taken to be mostly good. To be safe "
    "from that, lower `epsilon` to under half of their share.",
    "not_converged": "The loss was still falling when the solver's steps ran out, so "
    "the coefficients are not its minimum. Raise `alpha`, or drop correlated columns.",
}


class RobustLinearModel(Reporting):
    """Runs the trimming, and turns its result into attributes and warnings."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ROBUST_CONSTRAINTS,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "max_shift": [Interval(Real, 0, np.inf, closed="both")],
    }
    epsilon: float
    max_shift: float = 1.0  # pickles of 0.1.0 have none
    alpha: float | str
    fit_intercept: bool
    max_iter: int
    n_jobs: int | None
    random_state: Seed

    def _fit_model(
        self, X: Any, y: Array, weights: Array | None, loss: KnownLoss
    ) -> RobustModel:
        with take_threads(self.n_jobs) as threads:
            model = robust_model(
                as_rows(X, threads, precise=True),
                y,
                np.ones(len(y)) if weights is None else weights,
                loss,
                float(self.epsilon),
                max_shift=float(self.max_shift),
                alpha=None if self.alpha == "auto" else float(self.alpha),
                fit_intercept=bool(self.fit_intercept),
                max_iter=self.max_iter,
                rng=make_rng(self.random_state),
                progress=self._progress,
            )
        if problem := _PROBLEMS.get(model.stop_reason):
            warnings.warn(
                problem.format_map(vars(self)), ConvergenceWarning, stacklevel=4
            )
        self.weights_ = model.weights
        self.support_ = model.shares >= SUPPORT_SHARE
        self.location_ = model.location
        self.n_iter_ = model.n_iter
        self.stop_reason_ = model.stop_reason
        return model
