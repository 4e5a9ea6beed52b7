"""A copy of the rows in a secret order, with which every private fit starts.

Subsets, blocks, chunks and BLAS's rounding all go by position, and in a sorted table
one row moves all the others. After a shuffle, a position says nothing about a row.
"""

from secrets import token_bytes
from typing import Any

import numpy as np
from scipy import sparse

from .._random import make_rng
from .._sklearn import safe_indexing
from .._typing import Array, Seed
from ._device import is_foreign, to_host
from ._memory import fits_in_memory, in_a_file
from ._pinning import on_cluster
from ._validation import is_dask

# Rows are moved this many bytes at a time, so that a file is used in long runs.
RUN_BYTES = 2**24


def secret_order(n: int, seed: Seed) -> Array:
    """A uniform permutation, from the system's secure source unless there is a seed."""
    if seed is not None:  # in a stream apart from the noise's
        return make_rng(seed).spawn(1)[0].permutation(n)
    while True:
        keys = np.frombuffer(token_bytes(8 * n), np.uint64)
        order = keys.argsort()
        if np.diff(keys[order]).all():  # a tie would be settled by position
            return order


def reordered(X: Any, order: Array) -> Any:
    """``X[order]``, in memory, in a temporary file or on X's cluster."""
    if sparse.issparse(X):
        return X[order]
    if is_dask(X) and on_cluster(X):
        from dask.array.core import normalize_chunks

        # The sizes of X's own chunks may have come from a filter or a sort.
        chunks = normalize_chunks({0: "auto", 1: -1}, X.shape, dtype=X.dtype)
        X = X[order].rechunk(chunks)
        return X.map_blocks(np.ascontiguousarray, meta=X._meta).persist()
    if type(X) in (np.ndarray, np.memmap) and not X.dtype.hasobject:
        small = X.nbytes <= RUN_BYTES
        if not (small or (fits_in_memory(X.nbytes) and not _is_mapped(X))):
            return _moved(X, order, in_a_file(X.shape, X.dtype))
        # Several times faster than indexing, and it keeps the layout.
        return X.T.take(order, -1).T if X.flags.fnc else X.take(order, 0)
    if is_dask(X) or is_foreign(X):
        dtype = to_host(X[:1, ...]).dtype
        room = fits_in_memory(int(np.prod(X.shape)) * dtype.itemsize)
        return _moved(X, order, (np.empty if room else in_a_file)(X.shape, dtype))
    return safe_indexing(X, order)


def _is_mapped(X: Any) -> bool:
    return isinstance(X, np.memmap) or (hasattr(X, "base") and _is_mapped(X.base))


def _moved(X: Any, order: Array, copy: Array) -> Array:
    """Deal each run of X out among the runs of a copy, and then order each of those."""
    n, step = len(order), max(RUN_BYTES // copy[0].nbytes, 1)
    runs = [slice(start, min(start + step, n)) for start in range(0, n, step)]
    places = np.empty(n, int)
    for run in runs:
        places[np.sort(order[run])] = np.arange(run.start, run.stop)
    for run in runs:
        rows = np.asarray(to_host(X[run, ...]))
        copy[places[run]] = rows.astype(copy.dtype, casting="safe", copy=False)
    for run in runs:
        copy[run] = copy[places[order[run]]]
    return copy
