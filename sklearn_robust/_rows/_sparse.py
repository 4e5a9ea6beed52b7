"""Rows in a CSR array, in time that follows the number of non-zeros.

A median is zero unless its column is at least half full, so centring on medians leaves
blocks sparse. Any other centre is subtracted after a product.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._typing import Array
from ._blocks import BLOCK_SIZE, batches
from ._dense import MAX_GATHERED_BYTES, Rows
from ._entries import Block, ascending, dense

# A block's products have d columns, so blocks are tall, unless centring fills this many
# of their entries. Their height depends on no entry of X, as privacy requires.
BLOCK_HEIGHT, MAX_FILLED = 2**14, 2**21
# A centre with more than this many times a mean row's non-zeros is kept out of blocks.
MAX_FILL = 4


@dataclass(frozen=True)
class SparseRows(Rows):
    """X is a CSR array, and so are its blocks."""

    @property
    def exact_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    @property
    def block_height(self) -> int:
        filled = 0 if self.center is None else int(np.count_nonzero(self.center))
        return min(BLOCK_HEIGHT, max(MAX_FILLED // (filled + 1), 1), self.n)

    @property
    def _wide(self) -> bool:
        return False

    def gathered(self) -> Rows:
        filled = 0 if self.center is None else self.n * np.count_nonzero(self.center)
        if 12 * (self.X.nnz + filled) > MAX_GATHERED_BYTES:
            return self
        return SparseRows(self._whole(), threads=self.threads)

    def norms(self) -> Array:
        if self._split is None:
            return super().norms()
        near, offset = self._split
        norms, length = near.norms(), np.hypot.reduce(offset)
        if not length:
            return norms
        with np.errstate(all="ignore"):
            # The law of cosines, in a unit in which neither side overflows.
            unit = np.maximum(norms, length)
            along = near.project(offset[None] / length)[0] / unit
            own, common = norms / unit, length / unit
            return unit * np.sqrt(np.abs(own**2 - 2 * along * common + common**2))

    def project(self, directions: Array) -> Array:
        if self._split is None:
            V = np.ascontiguousarray(directions.T, dtype=self.dtype)
            return self.map_rows(lambda Y: (Y @ V).T)
        near, offset = self._split
        return near.project(directions) - (directions @ offset)[:, None]

    def combine(self, coefficients: Array) -> Array:
        if self._split is None:
            return super().combine(coefficients)
        near, offset = self._split
        totals = coefficients.sum(axis=-1)
        return near.combine(coefficients) - np.multiply.outer(totals, offset)

    def moment_times(self, weights: Array, directions: Array) -> Array:
        if self._split is not None:
            return self.combine(self.project(directions) * weights)
        V = np.ascontiguousarray(directions.T, dtype=self.dtype)
        w = weights.astype(self.dtype)
        return self.sum_blocks(lambda Y, w: Y.T @ (Y @ V * w[:, None]), w).T

    def kernel(self) -> Array:
        Y = self._whole()
        return dense(Y @ Y.T)

    def sorted_columns(self, statistic: Callable[[Array], Array]) -> Array:
        Y = self._whole().tocsc()
        used = np.flatnonzero(np.diff(Y.indptr))
        with np.errstate(all="ignore"):
            result = statistic(np.zeros((1, self.n))).repeat(self.d, axis=-1)
            for span in batches(len(used), BLOCK_SIZE // self.n):
                columns = used[span]
                result[..., columns] = statistic(ascending(Y[:, columns].toarray()))
        return result

    @cached_property
    def _split(self) -> tuple[Self, Array] | None:
        """The view centred in its half-full columns, and the rest of the centre.

        Only in those columns could subtracting later cancel digits. Precise rows never
        split, as the choice depends on the entries.
        """
        if self.center is None or self.precise or self.limit is not None:
            return None
        if np.count_nonzero(self.center) <= MAX_FILL * self.X.nnz / self.X.shape[0]:
            return None
        full = np.bincount(self.X.indices, minlength=self.d) >= self.X.shape[0] / 2
        offset = self.center * ~full / (1 if self.scale is None else self.scale)
        return replace(self, center=self.center * full), offset

    def _patched(self, cells: Any) -> Any:
        X, cells, d = self.X.tocoo(), cells.tocoo(), np.int64(self.d)
        kept = ~np.isin(d * X.row + X.col, d * cells.row + cells.col)
        data, rows, columns = (
            np.append(getattr(X, name)[kept], getattr(cells, name))
            for name in ("data", "row", "col")
        )
        return sparse.csr_array((data, (rows, columns)), X.shape)

    def _whole(self) -> Block:
        with np.errstate(all="ignore"):
            return next(self._blocks([slice(0, self.n)], False))[0]

    def _spans(self, wide: bool, min_lines: int) -> list[slice]:
        return batches(self.n, self.block_height)

    def _blocks(
        self, spans: Sequence[slice], wide: bool
    ) -> Iterator[tuple[Block, slice]]:
        changes = self.center, self.scale, self.index, self.limit
        as_is = all(x is None for x in changes) and self.X.dtype == self.dtype
        if as_is and spans[0].stop - spans[0].start >= self.n:
            yield self.X, spans[0]
            return
        center = sparse.csr_array(
            (1, self.d) if self.center is None else self.center[None]
        )
        factor = None if self.scale is None else np.ones(self.d) / self.scale
        for span in spans:
            # Indexing copies, so the block is ours to change.
            Y = self.X[span if self.index is None else self.index[span]]
            Y.data = Y.data.astype(float, copy=False)
            if center.nnz:
                Y -= center[np.zeros(Y.shape[0], dtype=int)]
            if factor is not None:
                Y.data *= factor[Y.indices]
            if self.limit is not None:
                np.clip(Y.data, -self.limit, self.limit, out=Y.data)
            Y.data = Y.data.astype(self.dtype, copy=False)
            yield Y, span
