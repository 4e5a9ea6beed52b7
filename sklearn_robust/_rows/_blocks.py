"""Passes over a dense array, one centred and scaled block at a time.

A pass centres a block and then multiplies it. BLAS can only thread the second half,
and does it poorly on thin products, so we thread over blocks and hold BLAS to one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from math import ceil
from threading import Lock
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

from .._typing import Array

# Entries per block: small enough to stay in cache between centring and multiplying.
BLOCK_SIZE = 2**18
_LOCK = Lock()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had."""
    limit = ExitStack()
    # The limit is often global. A fit that met another's must not "restore" it.
    with _LOCK:
        # The most, as other packages bring single-threaded builds of their own.
        had = max((library["num_threads"] for library in _blas().info()), default=1)
        if had > 1:
            limit.enter_context(_blas().limit(limits=1))
    try:
        yield had
    finally:
        with _LOCK:
            limit.close()


@dataclass(frozen=True)
class Threads:
    """The calling thread, and a `pool` of `count` − 1 more."""

    count: int = 1
    pool: ThreadPoolExecutor | None = None

    def share_out(
        self, work: Callable[[Sequence[slice]], list[Array]], spans: Sequence[slice]
    ) -> list[Array]:
        """Give each thread a run of spans, and collect the results in order."""
        count = min(self.count, len(spans))
        if self.pool is None or count == 1:
            return work(spans)
        first, *others = (
            spans[len(spans) * i // count : len(spans) * (i + 1) // count]
            for i in range(count)
        )

        def in_worker(run: Sequence[slice]) -> list[Array]:
            with _one_blas_thread():  # some builds keep a limit for each thread
                return work(run)

        pending = self.pool.map(in_worker, others)
        return [part for run in (work(first), *pending) for part in run]


@contextmanager
def take_threads(n_jobs: int | None) -> Iterator[Threads]:
    """Take over BLAS's threads. With no `n_jobs`, use as many as it had."""
    with _one_blas_thread() as had:
        count = had if n_jobs is None else effective_n_jobs(n_jobs)
        # Not joblib.Parallel: it polls every 10 ms, which is longer than many passes.
        with ThreadPoolExecutor(max(count - 1, 1)) as pool:
            yield Threads(count, pool)


@dataclass(frozen=True)
class Blocks:
    """The matrix Y whose rows are ``(X[index] - center) / scale``, never formed whole.

    With a `limit`, the entries of Y are cut to ±`limit`. If `precise`, Y is float64
    whatever X holds. If `single`, it is rounded to float32 once it is centred. `index`
    ascends. `caps` says how many rows each one counts as, where that is not 1. Products
    ignore it.
    """

    X: Any
    center: Array | None = None
    scale: Array | float | None = None
    index: Array | None = None
    threads: Threads = field(default_factory=Threads)
    limit: float | None = None
    precise: bool = False
    caps: Array | None = None
    single: bool = False
    # Whether a second pass is sure to read the same rows in the same places.
    stable: ClassVar[bool] = True

    @property
    def n(self) -> int:
        return self.X.shape[0] if self.index is None else len(self.index)

    @property
    def masses(self) -> Array:
        """How many rows each one counts as."""
        return np.ones(self.n) if self.caps is None else self.caps

    @property
    def mass(self) -> float:
        return float(self.n if self.caps is None else self.caps.sum())

    @property
    def d(self) -> int:
        return self.X.shape[1]

    @property
    def layers(self) -> Array:
        """The first column of each layer of clients' updates. A table is one layer."""
        return getattr(self.X, "layer_starts", np.zeros(1, int))

    @property
    def block_height(self) -> int:
        """The most rows in a block that `sum_blocks` gives."""
        return min(max(BLOCK_SIZE // self.d, 1), self.n)

    @property
    def dtype(self) -> np.dtype[Any]:
        """What blocks are multiplied in."""
        return np.dtype(np.float32) if self.single else self.exact_dtype

    @property
    def exact_dtype(self) -> np.dtype[Any]:
        """What blocks are centred in."""
        single = self.X.dtype == np.float32 and not self.precise
        return np.dtype(np.float32 if single else np.float64)

    @property
    def _wide(self) -> bool:
        return self.d > self.n

    def _along_rows(
        self, function: Callable[..., Array], *values: Array, merge: np.ufunc = np.add
    ) -> Array:
        """Values for each row, from a function of a block and its columns' `values`."""
        if self._wide:
            return self._sweep(function, *values, wide=True, merge=merge)
        return self._sweep(lambda Y: function(Y, *values))

    def _along_columns(
        self, function: Callable[..., Array], *values: Array, merge: np.ufunc = np.add
    ) -> Array:
        """Values for each column, from a function of a block and its rows' `values`."""
        if self._wide:
            return self._sweep(lambda Y: function(Y, *values), wide=True)
        return self._sweep(function, *values, merge=merge)

    def _sweep(
        self,
        function: Callable[..., Array],
        *values: Array,
        wide: bool = False,
        merge: np.ufunc | None = None,
        min_lines: int = 1,
        dtype: Any = float,
    ) -> Array:
        """One pass, in which a function's results for the blocks are `collected`.

        A block is a run of whole rows or, if `wide`, of whole columns. The function
        must not write to it. It also gets its part of the last axis of the `values`.
        """

        @np.errstate(all="ignore")
        def work(spans: Sequence[slice]) -> list[Array]:
            parts = (
                function(Y, *(value[..., span] for value in values))
                for Y, span in self._blocks(spans, wide)
            )
            return list(parts) if merge is None else [collected(parts, merge)]

        parts = self.threads.share_out(work, self._spans(wide, min_lines))
        return collected(parts, merge, dtype)

    def _spans(self, wide: bool, min_lines: int) -> list[slice]:
        """Where the blocks lie. As privacy requires, no entry of X has a say."""
        lines, length = (self.d, self.n) if wide else (self.n, self.d)
        step = max(BLOCK_SIZE // length, min_lines)
        if lines * length > BLOCK_SIZE:
            # As many blocks for each thread, all of one size.
            count = self.threads.count
            step = ceil(lines / (count * ceil(lines / step / count)))
        return batches(lines, step)

    def _read(self, rows: slice, columns: slice) -> Array:
        key = rows if self.index is None else self.index[rows], columns
        # Private passes are precise, and the entries must not choose how they are read.
        return self.X[key] if self.precise else _sliced(self.X, *key)

    def _blocks(
        self, spans: Sequence[slice], wide: bool
    ) -> Iterator[tuple[Array, slice]]:
        if self.scale is not None:
            factor = np.broadcast_to(1 / self.scale, self.d).astype(self.dtype)
        as_is = self.center is None and self.scale is None and self.limit is None
        buffer = np.empty(0, self.dtype)
        for span in spans:
            rows, columns = (slice(None), span) if wide else (span, slice(None))
            raw = self._read(rows, columns)
            if as_is and raw.dtype == self.dtype and raw.itemsize in raw.strides:
                yield raw, span
                continue
            if buffer.size < raw.size:
                buffer = np.empty(raw.size, self.dtype)
            # Following the layout of X avoids a transposing copy.
            by_column = abs(raw.strides[0]) < abs(raw.strides[1])
            Y = buffer[: raw.size].reshape(raw.shape, order="F" if by_column else "C")
            if self.center is None:
                Y[...] = raw
            else:
                np.subtract(raw, self.center[columns], out=Y)
            del raw  # a gathered copy would otherwise outlive the next one's making
            if self.scale is not None:
                Y *= factor[columns]
            if self.limit is not None:
                np.clip(Y, -self.limit, self.limit, out=Y)
            yield Y, span


def batches(n: int, size: int) -> list[slice]:
    """As scikit-learn's `gen_batches`, whose checks take longer than a small pass."""
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


@np.errstate(all="ignore")
def collected(
    parts: Iterable[Array], merge: np.ufunc | None, dtype: Any = float
) -> Array:
    """Parts merged in order or, with no `merge`, joined along their last axis."""
    if merge is None:
        return np.concatenate(list(parts), axis=-1, dtype=dtype)
    parts = iter(parts)
    total = next(parts).astype(dtype, copy=False)
    for part in parts:
        merge(total, part, out=total)
    return total


@dataclass(frozen=True)
class Patched:
    """An array that reads as X, but for the values that the sparse `cells` stores."""

    X: Any
    cells: Any
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def __getitem__(self, key: tuple[slice | Array, slice]) -> Array:
        block = _sliced(self.X, *key)
        # Rows that were gathered are already a copy.
        own = isinstance(self.X, np.ndarray) and not np.may_share_memory(block, self.X)
        rows, cells = key[0], self.cells
        if cells.format != "csr" or block.shape[1] < cells.shape[1]:
            return with_cells(block, cells[key], self.dtype, copy=not own)
        # SciPy takes longer to select some whole rows than a pass takes to read them.
        starts, stops = cells.indptr[:-1][rows], cells.indptr[1:][rows]
        places = np.arange(len(starts)).repeat(stops - starts)
        stored = np.arange(len(places)) + (stops - (stops - starts).cumsum())[places]
        block = np.array(block, self.dtype, copy=None if own else True)
        block[places, cells.indices[stored]] = cells.data[stored]
        return block


def with_cells(
    block: Array, cells: Any, dtype: np.dtype[Any], *, copy: bool = True
) -> Array:
    """A block with the values that a sparse array of its shape stores."""
    block, cells = np.array(block, dtype, copy=copy or None), cells.tocoo(copy=False)
    block[cells.row, cells.col] = cells.data
    return block


def _sliced(X: Any, rows: slice | Array, columns: slice) -> Array:
    """``X[rows, columns]``, in which float16 may have become float32."""
    if not isinstance(X, np.ndarray):
        return X[rows, columns]
    block = X[:, columns]
    # `take` is twice as fast as indexing, but copies an array that is not in C order.
    if isinstance(rows, slice) or not block.flags.forc:
        block = block[rows]
    elif block.flags.c_contiguous:
        block = block.take(rows, axis=0)
    else:
        block = block.T.take(rows, axis=1).T
    return _widened(block) if block.dtype == np.float16 else block


def _widened(halves: Array) -> Array:
    """Finite float16 as float32, by moving its bits. NumPy's cast is far slower."""
    bits, exponent = halves.view(np.int16), 0x7C00
    if (bits & exponent).max(initial=0) == exponent:  # NaN or infinity
        return halves
    wide = bits.astype(np.int32)
    wide <<= 13  # the fractions have 10 bits and 23
    wide &= ~0x70000000  # copies of the sign
    singles = wide.view(np.float32)
    singles *= 2.0**112  # the exponents are biased by 15 and 127
    return singles
