"""Which view reads which kind of array."""

from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ._dense import Rows
from ._device import CopiedRows, DeviceRows, like
from ._memory import require_memory
from ._sparse import SparseRows
from ._threads import Threads
from ._updates import Stack


def is_dask(X: object) -> bool:
    """Whether X is a Dask collection, without importing Dask to find out."""
    return hasattr(X, "__dask_graph__")


def as_rows(X: Any, threads: Threads | None = None, *, precise: bool = False) -> Rows:
    """The view of an array that `check_rows` returned."""
    kind: type[Rows] = Rows
    if sparse.issparse(X):
        kind = SparseRows
    elif is_dask(X):
        from ._dask import DaskRows

        kind = DaskRows
    elif not isinstance(X, np.ndarray | Stack):
        # The library has its own threads, and scikit-learn's settings are per thread.
        kind, threads = CopiedRows if precise else DeviceRows, None
    return kind(X, threads=threads or Threads(), precise=precise)


def shifted(X: Any, offset: Array) -> Any:
    """``X + offset``, in the kind of array that X is. Dask's stays lazy."""
    if sparse.issparse(X):
        raise TypeError(
            "Centring would make a sparse X dense. Use `location_` itself, or pass "
            "X.toarray() if that fits in memory."
        )
    rows = as_rows(X)
    if isinstance(rows, DeviceRows):
        return X + like(X, offset.astype(float))
    if not is_dask(X):
        require_memory(rows.n * rows.d * rows.dtype.itemsize, "The centred copy of X")
    return np.add(X, offset.astype(rows.dtype), dtype=rows.dtype)
