"""Computing a lazy Dask array once, so that every pass reads the same rows.

A Dask graph need not give its rows in the same order twice: a merge doesn't. A fit
matches targets, sources and weights to rows by position, so it can't work on one.
"""

from tempfile import TemporaryFile
from typing import Any

import numpy as np

from ._kinds import is_dask
from ._memory import free_memory
from ._validation import check_rows

# A pinned array may take this share of the free memory. A larger one goes to a file.
MEMORY_SHARE = 0.5


def pinned(X: Any, *companions: Any) -> tuple[Any, ...]:
    """X and the vectors that go with its rows, from one run of their graph.

    Input that isn't lazy is left as it is, and a Dask Series or frame becomes pandas'.
    What is done depends on the shape alone.
    """
    # Dask optimizes a frame's graph apart from an array's, and warns if given both.
    companions = tuple(
        part.compute() if is_dask(part) and hasattr(part, "divisions") else part
        for part in companions
    )
    if not is_dask(X):
        return X, *companions
    import dask
    import dask.array as da

    array = check_rows(X, finite=False)
    # A cluster's scheduler is a method of its client, and spills to disk by itself.
    on_cluster = hasattr(dask.base.get_scheduler(collections=[array]), "__self__")
    if on_cluster or array.nbytes <= MEMORY_SHARE * free_memory():
        array, *others = dask.persist(array, *companions, traverse=False)
        # Rows may have changed chunks since their sizes were declared.
        return tuple(
            part.compute_chunk_sizes() if isinstance(part, da.Array) else part
            for part in (array, *others)
        )
    with TemporaryFile() as file:
        copy = np.memmap(file, array.dtype, "w+", shape=array.shape)
    writing = da.store(array, copy, lock=False, compute=False)
    _, *others = dask.compute(writing, *companions, traverse=False, scheduler="threads")
    return copy, *others
