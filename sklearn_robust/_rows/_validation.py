"""From what users hold to an array that `Rows` can read without copying."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
    validate_data,
)

from .._typing import Array

# Kept as they are and converted a block at a time. Anything else becomes the first.
_DTYPES = [np.dtype(code) for code in "dfe?" + np.typecodes["AllInteger"]]
# How the names of NumPy's, pandas' and polars' dtypes start.
_NOT_NUMBERS = {
    "dates or times": ("date", "time", "duration", "period"),
    "text": ("str", "large_string"),
}


def check_rows(
    X: Any,
    estimator: BaseEstimator | None = None,
    *,
    reset: bool = False,
    finite: bool = True,
    name: str = "X",
) -> Array:
    """Validate a table, and its columns against `estimator`'s if there is one."""
    _require_numbers(X, name)
    if np.ma.is_masked(X):
        raise ValueError(f"Input {name} has masked values. Drop or impute them first.")
    if estimator is not None and not reset and hasattr(X, "columns"):
        # Wrong names explain more than the errors that wrong columns lead to.
        validate_data(estimator, X, reset=False, skip_check_array=True)
        estimator = None
    # The finiteness check sums X, which may overflow though every entry is finite. Nor
    # may a cast warn about the value in a private row.
    with np.errstate(all="ignore"):
        array = check_array(X, dtype=_DTYPES, ensure_all_finite=finite, input_name=name)
    if estimator is not None:
        named = X if hasattr(X, "columns") else array
        validate_data(estimator, named, reset=reset, skip_check_array=True)
    return array


def check_labels(y: Any, X: Array) -> Array:
    """One value of any kind for each row. The values themselves aren't looked at."""
    if y is None:
        raise ValueError("The fit requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    check_consistent_length(X, labels)
    return labels


def check_target(y: Any, X: Array) -> Array:
    """One finite float64 for each row."""
    _require_numbers(y, "y")
    column = check_rows(check_labels(y, X)[:, None], name="y")
    return column[:, 0].astype(np.float64, copy=False)


def find_classes(labels: Array, name: str) -> Array:
    """The sorted, distinct labels, of which there must be two or more."""
    assert_all_finite(labels, input_name=name)
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) < 2:
        raise ValueError(f"{name} holds {len(classes)} class; a classifier needs two.")
    return classes


def check_vector(value: ArrayLike, d: int, name: str) -> Array:
    """One finite float64 for each column, from a scalar or a vector."""
    vector = np.asarray(value, dtype=np.float64)
    if vector.shape not in ((), (d,)):
        raise ValueError(
            f"`{name}` must be a scalar or have one entry for each of the {d} columns "
            f"of X; got shape {vector.shape}."
        )
    assert_all_finite(vector, input_name=name)
    return np.broadcast_to(vector, d)


def _require_numbers(X: Any, name: str) -> None:
    """Name the column. Left to scikit-learn, dates may be cast in an arbitrary unit."""
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        columns = zip(X.columns, X.dtypes, strict=True)
        dtypes = {f"Column {column!r} of {name}": dtype for column, dtype in columns}
    else:
        dtypes = {name: getattr(X, "dtype", None)}
    for where, dtype in dtypes.items():
        for kind, prefixes in _NOT_NUMBERS.items():
            if str(dtype).lower().startswith(prefixes):
                raise TypeError(
                    f"{where} holds {kind} ({dtype}). Encode it as numbers or drop it."
                )
