"""The table that `explain` returns."""

from typing import Any

import narwhals.stable.v2 as nw

from .._rows import column_names, is_frame, is_pandas
from .._typing import Array

# For each entry of the table, which is dense, with its temporaries.
EXPLAINED_BYTES = 32


def framed_like(X: Any, parts: Array, rows: Array | None = None, *extra: str) -> Any:
    """In X's kind of data frame, if any, with its columns and some rows' index."""
    if not is_frame(X):
        return parts
    names = [*column_names(X), *extra]
    if is_pandas(X):  # whose names need be neither strings nor distinct
        index = X.index if rows is None else X.index[rows]
        return type(X)(parts, index, names, copy=False)
    return nw.from_numpy(
        parts, names, backend=nw.get_native_namespace(nw.from_native(X))
    ).to_native()
