"""The table that `explain` returns."""

from typing import Any

from ..._sklearn import ADAPTERS_MANAGER, safe_indexing
from ..._typing import Array

# For each entry of the table, which is dense, with its temporaries.
EXPLAINED_BYTES = 32


def framed_like(X: Any, parts: Array, rows: Array | None = None, *extra: str) -> Any:
    """In X's kind of data frame, if any, with its columns and some rows' index."""
    adapter = ADAPTERS_MANAGER.adapters.get(type(X).__module__.split(".")[0])
    if adapter is None or not hasattr(X, "columns"):
        return parts
    original = X if rows is None else safe_indexing(X, rows)
    return adapter.create_container(parts, original, columns=[*X.columns, *extra])
