"""What the robust regressor and classifier share."""

import warnings
from numbers import Real
from typing import Any, ClassVar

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
    "max_iter": "Rows were still losing weight after {max_iter} rounds. Raise "
    "`max_iter`.",
    "not_converged": "The loss was still falling when the solver's steps ran out, so "
    "the coefficients are not its minimum. Raise `alpha`, or drop correlated columns.",
}


class RobustLinearModel(Reporting):
    """Fits a linear model to the rows that the robust mean lets through."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ROBUST_CONSTRAINTS,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
    }
    epsilon: float
    alpha: float | str
    fit_intercept: bool
    max_iter: int
    n_jobs: int | None
    random_state: Seed

    def _fit_model(self, X: Any, y: Array, loss: KnownLoss) -> RobustModel:
        with take_threads(self.n_jobs) as threads:
            model = robust_model(
                as_rows(X, threads, precise=True),
                y,
                loss,
                float(self.epsilon),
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
        self.support_ = model.weights >= SUPPORT_SHARE * model.weights.max()
        self.location_ = model.location
        self.n_iter_ = model.n_iter
        self.stop_reason_ = model.stop_reason
        return model
