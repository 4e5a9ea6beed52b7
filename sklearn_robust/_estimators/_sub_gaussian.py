"""Theorem 1.1: the robust mean of light-tailed rows with a known covariance."""

from math import sqrt
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._robust.columns import Columns
from .._robust.mean import (
    Assumptions,
    Metric,
    RobustMean,
    from_covariance,
    given_deviations,
)
from .._rows import Rows, check_names
from .._sklearn import Interval, StrOptions, fit_context
from .._typing import Array, Seed
from ._robust_centerer import RobustCenterer

# Rows whose top variance is this many times a sphere's are not spherical.
MAX_ANISOTROPY = 3.0
# Rows enough to tell which columns are constant or copies.
COLUMN_SAMPLE = 256


class RobustMeanSubGaussian(RobustCenterer):
    """Robust mean of light-tailed rows whose covariance is known or spherical.

    With an ε share of the rows replaced by an adversary, the error is
    O(ε √log(1/ε)) standard deviations, plus sampling error, in any dimension. For real
    tables, whose columns are skewed and correlated, use :class:`RobustMeanBoundedCov`.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows. The theory covers less than 1/3.
    covariance : "auto", float or array-like, default="auto"
        The good rows' covariance: one variance for all columns, a vector with one for
        each, or a matrix. "auto" is spherical, with a robustly estimated scale.
    bounds, max_shift, nan_policy, tol, max_iter, n_jobs, random_state, verbose
        As in :class:`RobustMeanBoundedCov`. From a `max_shift` of 1 up, rows that meet
        a `covariance` that you give all keep their weight.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The robust mean, ``weights_ @ X``, over each column's cells that are neither
        wild nor missing.
    objective_ : float
        The top eigenvalue of the reweighted covariance, after whitening if
        `covariance` is a vector or a matrix.
    variance_bound_ : float
        The most that `objective_` could be for good rows, given sampling noise.
    error_bound_ : float
        A bound on the distance from `location_` to the mean of the good rows, in the
        units of X.
    column_error_bounds_, weights_, support_, outlying_cells_, n_iter_, stop_reason_
        As in :class:`RobustMeanBoundedCov`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    References
    ----------
    Cheng, Diakonikolas and Ge, "High-Dimensional Robust Mean Estimation in
    Nearly-Linear Time", Theorem 1.1.

    Examples
    --------
    >>> from sklearn_robust import RobustMeanSubGaussian
    >>> from sklearn_robust.datasets import make_contaminated
    >>> X, mean, is_good = make_contaminated(2000, 100, 0.1, random_state=0)
    >>> robust = RobustMeanSubGaussian(epsilon=0.1).fit(X)
    >>> bool((robust.support_ == is_good).all())
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RobustCenterer._parameter_constraints,
        "covariance": [
            StrOptions({"auto"}),
            Interval(Real, 0, None, closed="neither"),
            "array-like",
        ],
    }
    _remedy = "check `covariance`, or use RobustMeanBoundedCov"

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        covariance: ArrayLike = "auto",
        bounds: Any = None,
        max_shift: float = 1.0,
        nan_policy: str = "raise",
        tol: float = 0.01,
        max_iter: int = 50,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.epsilon = epsilon
        self.covariance = covariance
        self.bounds = bounds
        self.max_shift = max_shift
        self.nan_policy = nan_policy
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the mean.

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
        self : RobustMeanSubGaussian
        """
        self._fit(X, sample_weight)
        return self

    def _shared_unit(self, raw: Rows, reference: Array | None) -> Array | float:
        if isinstance(self.covariance, str):
            return 0.0
        check_names(self.covariance, self, "covariance")
        return given_deviations(self.covariance, raw.d)

    def _assumptions(
        self,
        raw: Rows,
        columns: Columns,
        reference: Array | None,
        rng: np.random.Generator,
    ) -> tuple[Metric, Assumptions]:
        if isinstance(self.covariance, str):
            return Metric(columns.center), Assumptions(spherical=True)
        if isinstance(self.covariance, Real):
            assumed = Assumptions(sqrt(self.covariance), spherical=True)
            return Metric(columns.center), assumed
        metric = from_covariance(
            raw, self.covariance, columns.center, self.epsilon, rng
        )
        return metric, Assumptions(1.0, spherical=True)

    def _problem(self, result: RobustMean, raw: Rows) -> str | None:
        problem = super()._problem(result, raw)
        limit = sqrt(MAX_ANISOTROPY) * result.spherical
        if problem or not self.epsilon or result.spread <= limit:
            return problem
        # Constant and repeated columns only make the same sphere look flat.
        kept = np.flatnonzero(result.weights)
        sample = raw.take(kept[:: 1 + len(kept) // COLUMN_SAMPLE])
        n_distinct = sample.centered(raw.row(kept[0])).distinct_columns()
        if result.spread <= limit * sqrt(raw.d / n_distinct):
            return None
        return (
            f"One direction has a standard deviation of {result.spread:.3g}, where the "
            f"covariance assumed gives at most {result.spherical:.3g}. If more rows "
            f"are bad, raise `epsilon`; otherwise {self._remedy}."
        )
