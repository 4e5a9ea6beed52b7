"""The robust mean as a plain function."""

from collections.abc import Mapping, ValuesView
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from .._random import make_rng
from .._rows import (
    Gaps,
    Rows,
    Stack,
    are_updates,
    as_column,
    as_rows,
    check_rows,
    check_weights,
    in_memory,
    like,
    naming_columns,
    pinned,
    series_as_frame,
    take_threads,
)
from .._sklearn import Interval, StrOptions, validate_params
from .._typing import Array, Seed
from .._warnings import warn
from ._bounded_cov import RobustMeanBoundedCov


@validate_params(
    {
        **RobustMeanBoundedCov._parameter_constraints,
        "X": ["array-like", "sparse matrix"],
        "sample_weight": ["array-like", Real, None],
        "max_weight": [Interval(Real, 0, np.inf, closed="right"), None],
        "nonfinite": [StrOptions({"raise", "outlier"})],
    },
    prefer_skip_nested_validation=True,
)
def robust_mean(
    X: Any,
    epsilon: float = 0.1,
    *,
    sample_weight: ArrayLike | None = None,
    max_weight: float | None = None,
    sigma: float | str = "auto",
    standardize: bool | str = "auto",
    bounds: Any = None,
    max_shift: float = 1.0,
    nan_policy: str = "raise",
    nonfinite: str = "raise",
    tol: float = 0.01,
    max_iter: int = 50,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Any:
    """The mean of rows of which an `epsilon` share may be arbitrary.

    This is the `location_` of :class:`RobustMeanBoundedCov`. It suits federated
    aggregation, with a row for each client's update.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_samples,), or list of updates
        The rows. An update is an array, or a list or dict of per-layer arrays or
        tensors, nested in any way. Updates are read in place, and never stacked. An
        error names, by its position, a client whose keys or shapes aren't the usual.
        pandas Series, as rows or as layers, are aligned by their labels.
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the bad rows' share of the rows, or of their total weight.
    sample_weight : array-like of shape (n_samples,), default=None
        The most that each row may count for, such as a client's number of examples.
    max_weight : float, default=None
        A cap on each `sample_weight`. A client that reports its own weight can claim
        any share, so set this to about an honest client's.
    sigma, standardize, bounds, max_shift, nan_policy
        As in :class:`RobustMeanBoundedCov`.
    nonfinite : {"raise", "outlier"}, default="raise"
        With "outlier", a row that holds NaN or infinity gets no weight and counts
        against `epsilon`. More such rows than `epsilon` allows raise a warning, and
        only having no other row is an error. If `nan_policy` omits NaN, only infinity
        counts. A masked entry, None or pd.NA counts as NaN.
    tol, max_iter, n_jobs, random_state
        As in :class:`RobustMeanBoundedCov`.

    Returns
    -------
    mean : ndarray of shape (n_features,), scalar, Series or update
        float32 if X is, and float64 otherwise. A scalar if X is one-dimensional, and a
        Series if its rows are. An update has the structure, the labels, the dtypes and
        the devices that most clients gave, with integers rounded and tensors detached.

    Examples
    --------
    >>> from sklearn_robust import robust_mean
    >>> updates = [[1, 2], [2, 1], [1, 1], [2, 2], [float("nan"), 0], [1e9, 1e9]]
    >>> robust_mean(updates, 0.4, nonfinite="outlier")
    array([1.5, 1.5])
    >>> float(robust_mean([1, 2, 3, 2, 1e9], 0.2))
    2.0
    >>> layers = [{"w": [1.0, 2.0], "b": 0.5}] * 3 + [{"w": [90.0, 0.0], "b": 7.0}]
    >>> robust_mean(layers, 0.25)
    {'w': [1.0, 2.0], 'b': 0.5}
    """
    if isinstance(X, Mapping | ValuesView):
        raise TypeError("X must be a table, or a list with one update for each client.")
    column = as_column(X)
    X, series = series_as_frame(X if column is None else column)
    X, sample_weight = pinned(X, sample_weight)
    gaps: Gaps = "omit" if nan_policy == "omit" or nonfinite == "outlier" else "raise"
    array = Stack(X, gaps) if are_updates(X) else check_rows(X, finite=False, gaps=gaps)
    if sample_weight is not None and max_weight is not None:
        claimed = np.asarray(in_memory(sample_weight, "sample_weight"), dtype=float)
        sample_weight = np.minimum(claimed, max_weight)
    weights = check_weights(sample_weight, array)
    with take_threads(n_jobs) as threads, naming_columns(X, array):
        rows = as_rows(array, threads).weighted(weights)
        _warn_of_a_heavy_row(rows, epsilon)
        if nonfinite == "outlier":
            finite = rows.finite(allow_nan=nan_policy == "omit")
            rows, epsilon = _without_nonfinite(rows, finite, epsilon)
        if bounds is None and isinstance(array, Stack):
            bounds = array.bounds(rows, epsilon)
        estimator = RobustMeanBoundedCov(
            epsilon,
            sigma=sigma,
            standardize=standardize,
            bounds=bounds,
            max_shift=max_shift,
            nan_policy=nan_policy,
            tol=tol,
            max_iter=max_iter,
            random_state=random_state,
        )
        if bounds is not None and hasattr(X, "columns"):
            validate_data(estimator, X, skip_check_array=True)  # for their names
        rows = estimator._rows_to_fit(rows)
        found = estimator._estimate(rows, None, make_rng(random_state))
        mean = estimator._location(found)
    if isinstance(array, Stack):
        return array.as_update(mean)
    if series is not None:
        return type(series)(mean, series.index)
    return like(array, mean) if column is None else like(array, mean)[0]


def _warn_of_a_heavy_row(rows: Rows, epsilon: float) -> None:
    heaviest = int(rows.masses.argmax())
    share = rows.masses[heaviest] / rows.mass
    if rows.caps is not None and epsilon and round(share - epsilon, 9) > 0:
        warn(
            f"Row {heaviest if rows.index is None else rows.index[heaviest]} has "
            f"{share:.0%} of the weight, more than epsilon={epsilon:g} allows to be "
            "bad, so it alone can set the mean. Cap the weights with `max_weight`, or "
            "raise `epsilon`.",
            ConvergenceWarning,
        )


def _without_nonfinite(rows: Rows, finite: Array, epsilon: float) -> tuple[Rows, float]:
    """The `finite` rows, and the share of them that may still be bad."""
    if not finite.any():
        raise ValueError("Every row of X holds NaN or infinity.")
    still_bad = round(epsilon * rows.mass - rows.masses @ ~finite, 6)
    if still_bad < 0:
        warn(
            f"{np.count_nonzero(~finite)} of {rows.n} rows hold NaN or infinity, more "
            f"than epsilon={epsilon:g} allows, so all others count as good. Raise "
            "`epsilon`.",
            ConvergenceWarning,
        )
    return rows.where(finite), float(max(still_bad, 0) / (rows.masses @ finite))
