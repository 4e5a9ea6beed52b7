"""The robust mean as a plain function."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._random import make_rng
from .._rows import Rows, as_rows, check_rows, like, pinned, take_threads
from .._sklearn import StrOptions, validate_params
from .._typing import Array, Seed
from ._bounded_cov import RobustMeanBoundedCov


@validate_params(
    {
        **RobustMeanBoundedCov._parameter_constraints,
        "X": ["array-like", "sparse matrix"],
        "nonfinite": [StrOptions({"raise", "outlier"})],
    },
    prefer_skip_nested_validation=True,
)
def robust_mean(
    X: ArrayLike,
    epsilon: float = 0.1,
    *,
    sigma: float | str = "auto",
    standardize: bool | str = "auto",
    max_shift: float = 1.0,
    nan_policy: str = "raise",
    nonfinite: str = "raise",
    tol: float = 0.01,
    max_iter: int = 50,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Array:
    """The mean of rows of which an `epsilon` share may be arbitrary.

    This is the `location_` of :class:`RobustMeanBoundedCov`. It suits federated
    aggregation, with a row for each client's update.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows.
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows.
    sigma, standardize, max_shift, nan_policy
        As in :class:`RobustMeanBoundedCov`.
    nonfinite : {"raise", "outlier"}, default="raise"
        With "outlier", a row that holds NaN or infinity gets no weight and counts
        against `epsilon`. More such rows than `epsilon` allows raise a warning, and
        only having no other row is an error.
    tol, max_iter, n_jobs, random_state
        As in :class:`RobustMeanBoundedCov`.

    Returns
    -------
    mean : ndarray of shape (n_features,)
        float32 if X is, and float64 otherwise.

    Examples
    --------
    >>> from sklearn_robust import robust_mean
    >>> updates = [[1, 2], [2, 1], [1, 1], [2, 2], [float("nan"), 0], [1e9, 1e9]]
    >>> robust_mean(updates, 0.4, nonfinite="outlier")
    array([1.5, 1.5])
    """
    array = check_rows(*pinned(X), finite=False)
    with take_threads(n_jobs) as threads:
        rows = as_rows(array, threads)
        if nonfinite == "outlier":
            rows, epsilon = _without_nonfinite(rows, epsilon)
        estimator = RobustMeanBoundedCov(
            epsilon,
            sigma=sigma,
            standardize=standardize,
            max_shift=max_shift,
            nan_policy=nan_policy,
            tol=tol,
            max_iter=max_iter,
            random_state=random_state,
        )
        rows = estimator._rows_to_fit(rows)
        result, metric = estimator._estimate(rows, None, make_rng(random_state))
        if problem := estimator._problem(result, rows):
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        return like(array, result.location(rows, metric).astype(rows.dtype))


def _without_nonfinite(rows: Rows, epsilon: float) -> tuple[Rows, float]:
    """The finite rows, and the share of them that may still be bad."""
    finite = rows.finite()
    n_finite = np.count_nonzero(finite)
    if not n_finite:
        raise ValueError("Every row of X holds NaN or infinity.")
    still_bad = round(epsilon * rows.n, 6) - (rows.n - n_finite)
    if still_bad < 0:
        warnings.warn(
            f"{rows.n - n_finite} of {rows.n} rows hold NaN or infinity, more than "
            f"epsilon={epsilon:g} allows, so all others count as good. Raise "
            "`epsilon`.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return rows.where(finite), max(still_bad, 0) / n_finite
