"""Computing a lazy Dask array once, so that every pass reads the same rows.

A Dask graph need not give its rows in the same order twice: a merge doesn't. A fit
matches targets, sources and weights to rows by position, so it can't work on one.
"""

from typing import Any
from uuid import uuid4
from zlib import crc32

import numpy as np

from .._typing import Array
from ._memory import fits_in_memory, in_a_file
from ._validation import check_rows, is_dask


def pinned(X: Any, *companions: Any) -> tuple[Any, ...]:
    """X and the vectors that go with its rows, from one run of their graph.

    Input that isn't lazy is left as it is, and a Dask Series or frame becomes pandas'.
    What is done depends on no entry of the data.
    """
    companions = tuple(_matched(part, X) for part in companions)
    if not is_dask(X):
        return X, *companions
    import dask
    import dask.array as da

    # Finding unknown sizes runs the graph, and a cluster would reuse part of that run.
    unsized = isinstance(X, da.Array) and np.isnan(X.shape).any()
    array = X if on_cluster(X) and unsized else check_rows(X, finite=False)
    if on_cluster(X) or fits_in_memory(array.nbytes):  # a cluster spills by itself
        fresh = (_renamed(part) for part in (array, *companions))
        # Rows may have changed chunks since their sizes were declared.
        kept = tuple(
            part.compute_chunk_sizes() if is_dask(part) else part
            for part in dask.persist(*fresh, traverse=False)
        )
        return _sealed(*kept) if on_cluster(X) else kept
    copy = in_a_file(array.shape, array.dtype)
    checked = array.map_blocks(_as_declared, meta=array._meta)
    writing = da.store(checked, copy, lock=False, compute=False)
    _, *others = dask.compute(writing, *companions, traverse=False, scheduler="threads")
    return copy, *others


def on_cluster(X: Any) -> bool:
    """Whether a Dask collection's scheduler is a method of some cluster's client."""
    from dask.base import get_scheduler

    return hasattr(get_scheduler(collections=[X]), "__self__")


def _matched(part: Any, X: Any) -> Any:
    """A companion of X, unless it has a shuffle of its own."""
    if not is_dask(part):
        return part
    # Dask optimizes a frame's graph apart from an array's, so they share no run.
    apart = hasattr(part, "divisions")
    own, shared = _shuffles(part), _shuffles(X)
    if own != shared or (apart and own):
        raise ValueError(
            "X and a vector that goes with its rows come from separate runs of a Dask "
            "merge or shuffle, which can order the rows differently. Call `persist` on "
            "the frame before you take them from it, or take slices of one array."
        )
    return part.compute() if apart else part


def _shuffles(part: Any) -> set[Any]:
    """The barriers in a graph: each shuffle with no fixed order waits at one."""
    from dask.utils import key_split

    graph = part.__dask_graph__() if is_dask(part) else ()
    return {key for key in graph if key_split(key).endswith("barrier")}


def _renamed(part: Any) -> Any:
    """A Dask array under new keys, of which no cluster holds an earlier result."""
    if not is_dask(part):
        return part
    return part.map_blocks(np.asanyarray, name=f"pinned-{uuid4().hex}", meta=part._meta)


def _sealed(X: Any, *companions: Any) -> tuple[Any, ...]:
    """A cluster computes a lost chunk again, and it must then come out the same."""
    import dask
    import dask.array as da

    sums = X.map_blocks(_checksum, chunks=(1,) * X.ndim, dtype=np.uint32)
    sums, *others = dask.compute(sums, *companions, traverse=False)
    X = X.map_blocks(_unchanged, da.from_array(sums, 1), chunks=X.chunks, meta=X._meta)
    return X.persist(), *others


def _checksum(chunk: Array) -> Array:
    return np.full((1,) * chunk.ndim, crc32(chunk.tobytes()), np.uint32)


def _unchanged(chunk: Array, checksum: Array) -> Array:
    if _checksum(chunk) != checksum:
        raise RuntimeError(
            "A worker was lost, and its rows of X came back changed or in another "
            "order, as a merge's may. Write X to storage, and read it from there."
        )
    return chunk


def _as_declared(chunk: Array, block_info: Any = None) -> Array:
    """Writing any other chunk would repeat or drop rows, or change their values."""
    declared = block_info[None]["chunk-shape"], block_info[None]["dtype"]
    if (chunk.shape, chunk.dtype) != declared:
        raise ValueError(
            "X is too large for memory, and its chunks lack the shapes or the dtype "
            "that Dask declares for them. Write it to storage, and read it from there."
        )
    return chunk
