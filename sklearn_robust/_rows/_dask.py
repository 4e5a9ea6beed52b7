"""Rows in a Dask array. Each task runs the NumPy code on its own chunk.

A task gets the view's centre and scale, and its own rows' part of any vector. It
returns values for its rows, or a sum that is reduced on the workers in a fixed order.
Functions sent to tasks must not refer to the view, which would send all of X along.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import dask
import numpy as np

from .._typing import Array
from ._blocks import Threads, batches, collected, with_cells
from ._dense import MAX_GATHERED_BYTES, Rows

# Partial sums merged by one task.
FAN_IN = 8


@dataclass(frozen=True)
class DaskRows(Rows):
    """X has whole rows in each chunk."""

    # Even a pinned chunk is computed again if its worker is lost.
    stable: ClassVar[bool] = False

    @property
    def _wide(self) -> bool:
        return False

    def gathered(self) -> Self:
        if self.index is None or self.n * self.d * 8 > MAX_GATHERED_BYTES:
            return self
        X = self.X[self.index].rechunk(-1).persist()
        return replace(self, X=X, index=None)

    def _patched(self, cells: Any) -> Any:
        # A chunk at a time, so that each task is sent its own cells alone.
        meta = np.empty((0, 0), replace(self, precise=False).exact_dtype)
        edges, parts = np.cumsum([0, *self.X.chunks[0]]), []
        for i, (start, stop) in enumerate(pairwise(edges)):
            patch = partial(with_cells, cells=cells[start:stop], dtype=meta.dtype)
            parts.append(self.X.blocks[i].map_blocks(patch, meta=meta))
        return np.concatenate(parts)

    def _sweep(
        self,
        function: Callable[..., Array],
        *values: Array,
        wide: bool = False,
        merge: np.ufunc | None = None,
        min_lines: int = 1,
        dtype: Any = float,
    ) -> Array:
        bare = replace(self, X=None, index=None, caps=None, threads=Threads())
        local = Rows(**vars(bare))

        def sweep(X: Array, index: Array | None, columns: slice, *own: Array) -> Array:
            rows = replace(local._of_columns(columns), X=X, index=index)
            return rows._sweep(
                function, *own, wide=wide, merge=merge, min_lines=min_lines, dtype=dtype
            )

        tasks = list(self._tasks(sweep, values, wide))
        if merge is None:
            return collected(dask.compute(*tasks), merge, dtype)
        # Copies, as a task may be run again on the same inputs.
        merged = dask.delayed(lambda *parts: collected(map(np.copy, parts), merge))
        while len(tasks) > 1:
            tasks = [merged(*tasks[span]) for span in batches(len(tasks), FAN_IN)]
        return tasks[0].compute()

    def _tasks(
        self, sweep: Callable[..., Array], values: tuple[Array, ...], wide: bool
    ) -> Iterator[Any]:
        """A task for each chunk that holds some of the view."""
        X, index = self.X, self.index
        if wide:
            X, index = (X if index is None else X[index]).rechunk((-1, "auto")), None
        edges = np.cumsum([0, *X.chunks[wide]])
        cuts = edges if index is None else np.searchsorted(index, edges)
        # As the result of a task, it goes to each worker once, not with every chunk.
        shared = dask.delayed(lambda: sweep)()
        for chunk, first, span in zip(
            X.to_delayed().ravel(), edges, map(slice, cuts, cuts[1:]), strict=False
        ):
            if span.start < span.stop:
                own = None if index is None else index[span] - first
                parts = (value[..., span] for value in values)
                yield shared(chunk, own, span if wide else slice(None), *parts)


def whole_rows(X: Any) -> Any:
    """X in chunks of known size that hold whole rows."""
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()  # which works in place
    return X if X.numblocks[1] == 1 else X.rechunk(("auto", -1))
