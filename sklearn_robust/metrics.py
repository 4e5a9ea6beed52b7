"""Scores for regressors whose held-out rows may be poisoned too."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d

from ._rows import check_target, check_weights
from ._sklearn import Interval, validate_params
from .sdp._internal import trimmed_mean

__all__ = ["trimmed_scorer", "trimmed_squared_error"]

_EPSILON = [Interval(Real, 0, 0.5, closed="both")]


@validate_params(
    {
        "y_true": ["array-like"],
        "y_pred": ["array-like"],
        "epsilon": _EPSILON,
        "sample_weight": ["array-like", None],
    },
    prefer_skip_nested_validation=True,
)
def trimmed_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    epsilon: float = 0.2,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean of the smallest (1 − ε)n squared residuals.

    While at most an ε share of the rows is bad, this is at most the good rows' mean
    squared error, so a model gains little by fitting the bad ones.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,)
        The targets and the predictions.
    epsilon : float in [0, 0.5], default=0.2
        The share to leave out. Allow twice the share of bad rows, as a fold can hold
        more than its share by chance. With 0 this is the mean squared error.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights. `epsilon` is then a share of their total.

    Returns
    -------
    error : float

    Examples
    --------
    >>> from sklearn_robust.metrics import trimmed_squared_error
    >>> trimmed_squared_error([0, 0, 0, 0, 1000], [1, -1, 1, -1, 0])
    1.0
    """
    check_consistent_length(y_true, y_pred)
    predictions = column_or_1d(y_pred, dtype=np.float64)
    if not len(predictions) or np.isnan(predictions).any():
        raise ValueError("`y_pred` is empty, or contains NaN.")
    caps = check_weights(sample_weight, predictions)
    with np.errstate(over="ignore"):  # a bad row may be anywhere
        squares = (check_target(y_true, predictions) - predictions) ** 2
    total = len(squares) if caps is None else caps.sum()
    return trimmed_mean(squares, (1 - epsilon) * total, caps)[0]


@validate_params({"epsilon": _EPSILON}, prefer_skip_nested_validation=True)
def trimmed_scorer(epsilon: float = 0.2) -> Any:
    """Minus :func:`trimmed_squared_error`, as the `scoring` of a search.

    R² on poisoned folds rewards a model for fitting the poison.

    Parameters
    ----------
    epsilon : float in [0, 0.5], default=0.2
        The share of each fold to leave out.

    Returns
    -------
    scorer : callable

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn_robust import RobustSCORegressor
    >>> from sklearn_robust.metrics import trimmed_scorer
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((1000, 2))
    >>> y = 5 + X @ [2, -1] + rng.standard_normal(1000)
    >>> y[::33] *= 100
    >>> model, grid = RobustSCORegressor(random_state=0), {"epsilon": [0, 0.1]}
    >>> GridSearchCV(model, grid, scoring=trimmed_scorer()).fit(X, y).best_params_
    {'epsilon': 0.1}
    """
    from sklearn.metrics import make_scorer  # slow to import

    return make_scorer(trimmed_squared_error, greater_is_better=False, epsilon=epsilon)
