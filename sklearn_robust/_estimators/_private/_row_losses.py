"""The scores that a private search can use: each is a mean of one loss for each row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import kl_div

from ..._typing import Array
from ._labels import positions


def _errors(model: Any, X: Any, y: Array) -> Array:
    return 1.0 * (positions(model.predict(X), model.classes_) != y)


def _log_losses(model: Any, X: Any, y: Array) -> Array:
    own = model.predict_proba(X)[np.arange(len(y)), y]
    return -np.log(np.maximum(own, np.finfo(float).eps)) * (y >= 0)


# Each takes a fitted model, rows, and their targets or their labels' positions.
RowLosses = Callable[[Any, Any, Array], Array]
OF_CLASSIFIERS: dict[str, RowLosses] = {
    "accuracy": _errors,
    "neg_log_loss": _log_losses,
}
OF_REGRESSORS: dict[str, RowLosses] = {
    "neg_mean_squared_error": lambda model, X, y: (model.predict(X).ravel() - y) ** 2,
    "neg_mean_absolute_error": lambda model, X, y: abs(model.predict(X).ravel() - y),
    "neg_mean_poisson_deviance": lambda model, X, y: (
        2 * kl_div(y.clip(0), model.predict(X).ravel())
    ),
}
