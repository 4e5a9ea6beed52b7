"""The rows that an estimator was fitted to."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._rows import Rows, Threads, to_host
from .._typing import Array


def training_rows(estimator: Any, X: ArrayLike) -> tuple[Rows, Array]:
    """X and its weights, if it has as many rows as the estimator saw."""
    check_is_fitted(estimator)
    rows = estimator._rows_to_score(X, Threads(), precise=True)
    weights = to_host(estimator.weights_)
    if rows.n != len(weights):
        raise ValueError(
            f"X must be the {len(weights)} rows that were fitted; got {rows.n}."
        )
    return rows, weights
