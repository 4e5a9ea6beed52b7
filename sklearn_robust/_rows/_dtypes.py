"""What a frame's columns are called and what they hold, from their dtypes alone.

narwhals reads a pandas object column's entries to name its dtype, so it is never asked
about one. Nor is it given a whole pandas frame, whose names may be repeated.
"""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

# Each kind of column, with its letters in NumPy's `dtype.kind` and its narwhals dtypes.
_KINDS: dict[str, tuple[str, list[Any]]] = {
    "booleans": ("b", [nw.Boolean]),
    "numbers": ("iuf", []),
    "dates": ("M", [nw.Date, nw.Datetime]),
    "time spans": ("m", [nw.Duration]),
    "text": ("T", [nw.String]),
    "categories": ("", [nw.Categorical, nw.Enum]),
    "nested values": ("", [nw.Array, nw.List, nw.Struct]),
    "objects": ("", [nw.Object]),
}
NUMERIC = {"booleans", "numbers"}
_BY_LETTER = {code: kind for kind, (codes, _) in _KINDS.items() for code in codes}


def is_frame(X: Any) -> bool:
    """Whether X is a data frame that holds its values, of any library."""
    return not isinstance(X, np.ndarray) and dependencies.is_into_dataframe(X)


def is_pandas(X: Any) -> bool:
    """Whether X is a pandas Series or frame. A list's every entry may be asked."""
    return hasattr(type(X), "axes") and (
        dependencies.is_pandas_like_series(X)
        or dependencies.is_pandas_like_dataframe(X)
    )


def column_names(X: Any) -> list[Any]:
    """A frame's names, of any type. Anything else has none."""
    if not is_frame(X):
        return []
    return list(X.columns if is_pandas(X) else nw.from_native(X).columns)


def frame_columns(X: Any) -> Iterator[Any]:
    """A frame's columns, as its own library holds them."""
    if is_pandas(X):
        return (column for _, column in X.items())
    return (column.to_native() for column in nw.from_native(X).iter_columns())


def column_kinds(X: Any) -> list[str]:
    """The kind of each of a frame's columns."""
    # Taking out every column would slow a wide frame.
    if is_pandas(X):
        dtypes = enumerate(X.dtypes)
        return [_BY_LETTER.get(t.kind) or kind_of(X.iloc[:, j]) for j, t in dtypes]
    frame = nw.from_native(X)
    return [
        "numbers"
        if t.is_float() or t.is_integer()
        else kind_of(frame[name].to_native())
        for name, t in frame.schema.items()
    ]


def kind_of(values: Any) -> str:
    """What a column or an array holds: a key of `_KINDS`, or "others"."""
    dtype = getattr(values, "dtype", None)
    if kind := _BY_LETTER.get(getattr(dtype, "kind", "")):
        return kind
    if isinstance(dtype, np.dtype):
        return "objects" if dtype.kind == "O" else "others"
    if not dependencies.is_into_series(values):
        # PyTorch's dtypes, and the array API's, have no `kind`.
        return "booleans" if str(dtype).endswith(".bool") else "others"
    series = nw.from_native(values, series_only=True)
    dtype = series.dtype
    if dtype.is_integer() or dtype.is_float():
        return "numbers"
    if dtype == nw.Enum and not is_pandas(values):  # only pandas' levels may be numbers
        return "text"
    if dtype == nw.Unknown:  # such as Arrow's date64
        return _BY_LETTER.get(series[:0].to_numpy().dtype.kind, "others")
    return next((kind for kind, (_, own) in _KINDS.items() if dtype in own), "others")
