"""Rows in a Dask array. Each task runs the NumPy code on its own chunk.

A task gets the view's centre and scale, and its own rows' part of any vector. It
returns values for its rows, or a sum that is reduced on the workers in a fixed order.
Functions sent to tasks must not refer to the view, which would send all of X along.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import dask
import numpy as np

from .._typing import Array
from ._blocks import MIN_BLOCK_LINES
from ._dense import MAX_GATHERED_BYTES, Rows
from ._fast import fast
from ._patched import with_cells

# Partial sums merged by one task.
FAN_IN = 8


@dataclass(frozen=True)
class DaskRows(Rows):
    """X has whole rows in each chunk. Tasks call `fast` with any `fast_args`."""

    fast_args: tuple[float, bool] | None = None
    # Even a pinned chunk is computed again if its worker is lost.
    stable: ClassVar[bool] = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.exact_dtype if self.fast_args is None else np.dtype(np.float32)

    @property
    def _wide(self) -> bool:
        return False

    def in_float32(self, length: float, all_finite: bool) -> Self:
        return replace(self, fast_args=(length, all_finite))

    def gathered(self) -> Self:
        if self.index is None or self.n * self.d * 8 > MAX_GATHERED_BYTES:
            return self
        X = self.X[self.index].rechunk(-1).persist()
        return replace(self, X=X, index=None)

    def norms(self) -> Array:
        return self._concatenate(lambda rows: rows.norms())

    def project(self, directions: Array) -> Array:
        return self._concatenate(lambda rows: rows.project(directions))

    def combine(self, coefficients: Array) -> Array:
        return self._reduce(lambda rows, U: rows.combine(U), coefficients)

    def mean(self, weights: Array) -> Array:
        return Rows.mean(replace(self, fast_args=None), weights)

    def moment_times(self, weights: Array, directions: Array) -> Array:
        return self._reduce(lambda rows, w: rows.moment_times(w, directions), weights)

    def _patched(self, cells: Any) -> Any:
        # A chunk at a time, so that each task is sent its own cells alone.
        meta = np.empty((0, 0), replace(self, precise=False).exact_dtype)
        parts = [
            self.X.blocks[i].map_blocks(
                partial(with_cells, cells=cells[start:stop], dtype=meta.dtype),
                meta=meta,
            )
            for i, (start, stop) in enumerate(
                pairwise(np.cumsum([0, *self.X.chunks[0]]))
            )
        ]
        return np.concatenate(parts)

    def _fold(
        self,
        function: Callable[..., Array],
        *values: Array,
        wide: bool,
        merge: np.ufunc = np.add,
        min_lines: int = MIN_BLOCK_LINES,
    ) -> Array:
        def fold(rows: Rows, *own: Array) -> Array:
            return rows._fold(
                function, *own, wide=wide, merge=merge, min_lines=min_lines
            )

        return self._reduce(fold, *values, merge=merge, wide=wide)

    def _join(
        self,
        function: Callable[..., Array],
        *values: Array,
        wide: bool,
        min_lines: int = MIN_BLOCK_LINES,
    ) -> Array:
        def join(rows: Rows, *own: Array) -> Array:
            return rows._join(function, *own, wide=wide, min_lines=min_lines)

        return self._concatenate(join, *values, wide=wide)

    def _concatenate(
        self, call: Callable[..., Array], *values: Array, wide: bool = False
    ) -> Array:
        tasks = [task for task, _ in self._tasks(call, values, wide)]
        return np.concatenate(dask.compute(*tasks), axis=-1)

    def _reduce(
        self,
        call: Callable[..., Array],
        *values: Array,
        merge: np.ufunc = np.add,
        wide: bool = False,
    ) -> Array:
        tasks = [task for task, _ in self._tasks(call, values, wide)]
        merged = dask.delayed(partial(_merge, merge))
        while len(tasks) > 1:
            tasks = [
                merged(*tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)
            ]
        return tasks[0].compute()

    def _tasks(
        self, call: Callable[..., Array], values: tuple[Array, ...], wide: bool = False
    ) -> list[tuple[Any, int]]:
        """A task for each chunk that holds some of the view, and its line count."""
        X, index = self.X, self.index
        if wide:
            X, index = (X if index is None else X[index]).rechunk((-1, "auto")), None
        edges = np.cumsum([0, *X.chunks[wide]])
        cuts = edges if index is None else np.searchsorted(index, edges)
        local = Rows(
            np.empty(0), self.center, self.scale, limit=self.limit, precise=self.precise
        )
        # As the result of a task, it goes to each worker once, not with every chunk.
        run = dask.delayed(partial(_run, call, local, self.fast_args), traverse=False)
        shared = dask.delayed(_identity)(run)

        tasks = []
        for chunk, first, span in zip(
            X.to_delayed().ravel(), edges, map(slice, cuts, cuts[1:]), strict=False
        ):
            if span.start < span.stop:
                own = None if index is None else index[span] - first
                parts = (value[..., span] for value in values)
                task = shared(chunk, own, span if wide else slice(None), *parts)
                tasks.append((task, span.stop - span.start))
        return tasks


def _identity(value: Any) -> Any:
    return value


def _run(
    call: Callable[..., Array],
    local: Rows,
    fast_args: tuple[float, bool] | None,
    chunk: Array,
    index: Array | None,
    columns: slice,
    *values: Array,
) -> Array:
    center = None if local.center is None else local.center[columns]
    scale = local.scale[columns] if isinstance(local.scale, np.ndarray) else local.scale
    rows = replace(local, X=chunk, center=center, scale=scale, index=index)
    if fast_args is not None:
        rows = fast(rows, fast_args[0], all_finite=fast_args[1])
    return call(rows, *values)


def _merge(merge: np.ufunc, *parts: Array) -> Array:
    with np.errstate(all="ignore"):
        return merge.reduce(parts)


def whole_rows(X: Any) -> Any:
    """X in chunks of known size that hold whole rows."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()  # which works in place
    return X if X.numblocks[1] == 1 else X.rechunk(("auto", -1))
