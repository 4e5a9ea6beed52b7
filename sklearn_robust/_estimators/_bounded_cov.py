"""Theorem 1.2: the robust mean of rows with any tails and a bounded covariance."""

from dataclasses import replace
from inspect import unwrap
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._robust.columns import Columns, scale_sample_size
from .._robust.mean import (
    Assumptions,
    Metric,
    few_and_wide,
    from_reference,
    standardized,
    widened,
)
from .._rows import Rows, Stack
from .._sklearn import Interval, StrOptions, fit_context
from .._typing import Array, Seed
from ._robust_base import RobustEstimator
from ._robust_centerer import RobustCenterer


class BoundedCovEstimator(RobustEstimator):
    """The parameters and the fit that the mean and the outlier detector share."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RobustEstimator._parameter_constraints,
        "sigma": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "standardize": [StrOptions({"auto"}), "boolean"],
    }
    _remedy = "raise `sigma`, or leave it at 'auto'"
    # Whether long rows may keep part of their weight. A detector must take sides.
    _may_clip = False

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        sigma: float | str = "auto",
        standardize: bool | str = "auto",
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
        self.sigma = sigma
        self.standardize = standardize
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
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        reference: ArrayLike | None = None,
    ) -> Self:
        """Find the bad rows, and the mean of the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, of which up to an `epsilon` share may be arbitrary.
        y : ignored
            For scikit-learn's API.
        sample_weight : array-like of shape (n_samples,), default=None
            The most that each row may count for, relative to the others. `epsilon` is
            then a share of their total.
        reference : array-like of shape (n_trusted, n_features), default=None
            At least 12 other rows, known to be clean. Two thirds of them whiten X, in
            place of `standardize`, and the rest set the threshold. They don't enter
            the mean.

        Returns
        -------
        self : estimator
        """
        spread = self._fit(X, sample_weight, reference).spread
        self.sigma_ = spread if isinstance(self.sigma, str) else float(self.sigma)
        return self

    def _shared_unit(self, raw: Rows, reference: Array | None) -> float | None:
        sigma = 0.0 if isinstance(self.sigma, str) else float(self.sigma)
        auto = self.standardize == "auto" and reference is None
        if isinstance(raw.X, Stack):
            return 0.0  # each layer has its own, however the rows are then scaled
        if not self.standardize or (auto and (sigma or few_and_wide(raw))):
            return sigma
        return None

    def _assumptions(
        self,
        raw: Rows,
        columns: Columns,
        reference: Array | None,
        rng: np.random.Generator,
    ) -> tuple[Metric, Assumptions]:
        sigma = None if isinstance(self.sigma, str) else float(self.sigma)
        if reference is not None:
            metric, held_out = from_reference(
                raw, reference, columns, self.epsilon, rng
            )
            return metric, Assumptions(sigma, trusted=held_out)
        assumed = Assumptions(sigma, uneven_lengths=sigma is None and self._may_clip)
        if sigma is None if self.standardize == "auto" else self.standardize:
            n_scaling = scale_sample_size(raw, self.epsilon)
            assumed = replace(
                assumed, n_scaling=n_scaling, floor=columns.floor, box=columns.box
            )
            metric, shared = standardized(columns), columns.box is None
            if shared and assumed.uneven_lengths and few_and_wide(raw):
                metric = widened(metric, raw, self.epsilon)
            return metric, assumed
        return Metric(columns.center), assumed


# Python's errors about wrong arguments would name this class, which users never meet.
BoundedCovEstimator.__init__.__qualname__ = "__init__"
unwrap(BoundedCovEstimator.fit).__qualname__ = "fit"


class RobustMeanBoundedCov(RobustCenterer, BoundedCovEstimator):
    """Robust mean of rows with any tails, units and correlations.

    With an ε share of the rows replaced by an adversary, the error is O(σ √ε), plus
    sampling error, in any dimension; σ is the good rows' largest standard deviation.
    The defaults need no tuning. They leave out wild cells, trim an ε share of the
    weight, keep out any group that stands apart, and give the rest back while the mean
    stays near the trimmed one. Dummies and mostly-zero amounts need no hint.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows. The theory covers less than 1/3.
    sigma : "auto" or float, default="auto"
        A bound on the good rows' standard deviation in any direction, after any
        scaling or whitening. "auto" needs none.
    standardize : "auto" or bool, default="auto"
        Whether to judge rows with each column in units of its robust scale. "auto"
        does unless `sigma` is given. `location_` is in the units of X either way.
    bounds : pair or dict, default=None
        What the columns can hold: the lower and the upper limits, each a number or one
        for each column, or a dict from a column's name or position to its own pair.
        None is no limit. A cell outside them is wild.
    max_shift : float, default=1.0
        How far `location_` may stand from the fully trimmed mean, in units of s₀√ε,
        where s₀ is the trimmed rows' largest standard deviation. 0 is the paper's
        estimator, and infinity removes rows on evidence alone. From 1 up, rows that
        meet a `sigma` that you give all keep their weight.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", NaN is a missing entry. A row is judged on the entries that it has,
        and each column's mean is over its observed entries.
    tol : float, default=0.01
        The relative accuracy of each eigenvalue and SDP solve. A solve stops at
        ``0.05 * min(max_shift, 1)`` if that is larger.
    max_iter : int, default=50
        The most rounds of reweighting.
    n_jobs : int, default=None
        Threads for passes over X. None uses as many as BLAS is allowed; -1 uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the row sample behind the medians and scales, the split of `reference`,
        and Krylov's start vectors.
    verbose : int, default=0
        Whether to print each round. scikit-learn's callbacks are told of them too.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The robust mean, ``weights_ @ X``, over each column's cells that are neither
        wild nor missing.
    weights_ : ndarray of shape (n_samples,)
        Sum to 1. Once any rows that are mostly wild cells are out, at most a share
        ``min(2 * epsilon, 0.5)`` of the others' weight is dropped.
    support_ : ndarray of shape (n_samples,)
        True for rows with at least half of full weight, if that is not zero.
    outlying_cells_ : scipy.sparse.csr_array of shape (n_samples, n_features)
        True at the wild cells, such as codes of −999. They count as missing, and use up
        none of `epsilon`.
    objective_ : float
        The top eigenvalue of the reweighted covariance, after any scaling or whitening.
    variance_bound_ : float
        The most that `objective_` was allowed: by `sigma` and sampling noise, or by
        `max_shift`.
    sigma_ : float
        `sigma` if it was given, and otherwise the square root of `objective_`.
    error_bound_ : float
        A bound on the distance from `location_` to the mean of the good rows, in the
        units of X. Unless `sigma` is given, it allows that any row is good which is
        not in a group that stands apart. It is zero only for constant data.
    column_error_bounds_ : ndarray of shape (n_features,)
        The same for each column alone, in its own unit.
    n_iter_ : int
        The number of rounds.
    stop_reason_ : str
        "nothing_detectable", "outliers_removed", "shift_limited", "trimmed_to_bound"
        or "no_bad_rows_allowed"; or, with a warning, "too_many_outliers",
        "bound_unreachable" or "max_iter".
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    References
    ----------
    Cheng, Diakonikolas and Ge, "High-Dimensional Robust Mean Estimation in
    Nearly-Linear Time", Theorem 1.2.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_robust import RobustMeanBoundedCov
    >>> X = load_wine().data
    >>> RobustMeanBoundedCov().fit(X).stop_reason_
    'nothing_detectable'
    >>> X[:15] = X.mean(axis=0) + 3 * X.std(axis=0)
    >>> int((~RobustMeanBoundedCov().fit(X).support_).sum())
    15
    """

    _may_clip = True
