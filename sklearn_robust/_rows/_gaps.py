"""Missing entries that are held as something other than NaN, and errors that say where.

What is said here depends on the values in rows, so private estimators use none of it.
"""

from contextlib import suppress
from typing import Any, Literal

import numpy as np

from .._typing import Array
from ._dtypes import column_names, is_pandas

# An estimator's `nan_policy`, "refuse" if it has none, or None if it is private.
Gaps = Literal["omit", "raise", "refuse"] | None
# A message names at most this many columns.
MAX_NAMED = 5


def gap_policy(estimator: Any) -> Gaps:
    """What an estimator does with missing entries."""
    if estimator is None or getattr(estimator, "_hides_values", False):
        return None
    return getattr(estimator, "nan_policy", "refuse")


def is_gap(entry: object) -> bool:
    """Whether an entry is None, pd.NA or masked, without importing pandas."""
    return type(entry).__name__ in {"NoneType", "NAType", "MaskedConstant"}


def is_missing(entry: object) -> bool:
    """Whether an entry is a gap, NaN or NaT."""
    if isinstance(entry, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(entry != entry)
    return is_gap(entry) or type(entry).__name__ == "NaTType"


def is_masked(X: Any) -> bool:
    """Whether an array, or any row in a list, has a masked entry."""
    return any(map(np.ma.is_masked, X if isinstance(X, list | tuple) else [X]))


def gaps_as_nan(X: Any) -> tuple[Any, Array]:
    """X with NaN for masked entries, None and pd.NA, and the columns that had any.

    X is not written to, and what makes it invalid is left for later checks.
    """
    if is_pandas(X) and X.ndim == 2:
        X, held = X.copy(deep=False), np.zeros(X.shape[1], dtype=bool)
        for j in np.flatnonzero(X.dtypes == "object"):
            column, had = gaps_as_nan(X.iloc[:, j].to_numpy())
            held[j] = had.any()
            X.isetitem(j, column)
        return X, held
    array = X
    if isinstance(X, list | tuple):
        with suppress(ValueError):  # ragged
            array = np.ma.stack(X) if is_masked(X) else np.asarray(X)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufO":
        return X, np.zeros(0, dtype=bool)
    gaps = np.ma.getmask(array)
    if array.dtype == object:
        gaps = gaps | np.vectorize(is_gap, otypes=[bool])(np.asarray(array))
    if not gaps.any():
        # A list needn't be converted twice.
        return array if array.dtype == float else X, np.zeros(0, dtype=bool)
    by_row = np.reshape(gaps, (len(np.atleast_1d(gaps)), -1))
    return np.where(gaps, np.nan, array), np.asarray(by_row.any(axis=0))


def refuse_gaps(X: Any, held: Array, name: str, policy: Gaps) -> None:
    """Raise an error if any column of X `held` what `gaps_as_nan` replaces."""
    if held.any():
        cause = "masked values" if is_masked(X) else "missing values (None or pd.NA)"
        remedy = ", or set nan_policy='omit'" * (policy == "raise" and name == "X")
        raise ValueError(
            f"Input {name} has {cause} in {columns_of(X, held)}. Drop or impute them "
            f"first{remedy}."
        )


def list_columns(names: Array) -> str:
    """Columns' names or positions, for a message."""
    listed = ", ".join(map(repr, names[:MAX_NAMED].tolist()))
    more = len(names) - MAX_NAMED
    plural = "s" * (len(names) > 1)
    return f"column{plural} {listed}" + f" and {more} more" * (more > 0)


def columns_of(X: Any, mask: Array) -> str:
    """The columns of a table that are in a mask, for a message."""
    names = column_names(X) or range(len(mask))
    return list_columns(np.fromiter(names, object)[mask])
