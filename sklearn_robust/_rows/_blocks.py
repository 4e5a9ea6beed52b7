"""Passes over a dense array, one centred and scaled block at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any, ClassVar

import numpy as np

from .._typing import Array
from ._entries import by_column
from ._threads import Threads

# Entries per block: small enough to stay in cache between centring and multiplying.
BLOCK_SIZE = 2**18
# Lines per block at least, so that its product is small beside it.
MIN_BLOCK_LINES = 256
# With fewer entries, starting a thread costs more than it saves.
MIN_THREADED_SIZE = 2**17


@dataclass(frozen=True)
class Blocks:
    """The matrix Y whose rows are ``(X[index] - center) / scale``, never formed whole.

    With a `limit`, the entries of Y are cut to ±`limit`. If `precise`, Y is
    float64 whatever X holds. `index` ascends. `caps` says how many rows each one
    counts as, where that is not 1. Products ignore it.

    A block is a run of whole rows or, if `wide`, of whole columns. `_fold` and `_join`
    call a function with each block, which it must not write to, and with the part of
    each of `values` that goes with it along their last axis.
    """

    X: Any
    center: Array | None = None
    scale: Array | float | None = None
    index: Array | None = None
    threads: Threads = field(default_factory=Threads)
    limit: float | None = None
    precise: bool = False
    caps: Array | None = None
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
        return self.exact_dtype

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
            return self._fold(function, *values, wide=True, merge=merge)
        return self._join(lambda Y: function(Y, *values), wide=False)

    def _fold(
        self,
        function: Callable[..., Array],
        *values: Array,
        wide: bool,
        merge: np.ufunc = np.add,
        min_lines: int = MIN_BLOCK_LINES,
    ) -> Array:
        def work(spans: Sequence[slice]) -> Array:
            with np.errstate(all="ignore"):
                parts = self._apply(function, values, spans, wide)
                total = next(parts).astype(np.float64, copy=False)
                for part in parts:
                    merge(total, part, out=total)
            return total

        spans = self._spans(wide, min_lines)
        with np.errstate(all="ignore"):
            return merge.reduce(self.threads.share_out(work, spans))

    def _join(
        self,
        function: Callable[..., Array],
        *values: Array,
        wide: bool,
        min_lines: int = MIN_BLOCK_LINES,
    ) -> Array:
        parts = self._parts(function, values, self._spans(wide, min_lines), wide)
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    def _parts(
        self,
        function: Callable[..., Array],
        values: tuple[Array, ...],
        spans: Sequence[slice],
        wide: bool,
    ) -> list[Array]:
        def work(spans: Sequence[slice]) -> list[Array]:
            with np.errstate(all="ignore"):
                return list(self._apply(function, values, spans, wide))

        return [part for run in self.threads.share_out(work, spans) for part in run]

    def _apply(
        self,
        function: Callable[..., Array],
        values: tuple[Array, ...],
        spans: Sequence[slice],
        wide: bool,
    ) -> Iterator[Array]:
        for Y, span in self._blocks(spans, wide):
            yield function(Y, *(value[..., span] for value in values))

    def _spans(self, wide: bool, min_lines: int) -> list[slice]:
        lines, length = (self.d, self.n) if wide else (self.n, self.d)
        step = max(BLOCK_SIZE // length, min_lines)
        if lines * length > MIN_THREADED_SIZE:
            # As many blocks for each thread, all of one size.
            count = self.threads.count
            step = ceil(lines / (count * ceil(lines / step / count)))
        return [slice(start, start + step) for start in range(0, lines, step)]

    def _read(self, rows: slice, columns: slice) -> Array:
        key = rows if self.index is None else self.index[rows], columns
        # Private passes are precise, and the entries must not choose how they are read.
        return self.X[key] if self.precise else read(self.X, *key)

    def _subtract(self, raw: Array, center: Array, out: Array) -> None:
        if raw.dtype != out.dtype and np.can_cast(raw.dtype, out.dtype):
            out[...], raw = raw, out  # faster than a subtraction in mixed precision
        np.subtract(raw, center, out=out)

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
            flat = buffer[: raw.size]
            Y = flat.reshape(raw.shape, order="F" if by_column(raw) else "C")
            if self.center is None:
                Y[...] = raw
            else:
                self._subtract(raw, self.center[columns], Y)
            del raw  # a gathered copy would otherwise outlive the next one's making
            if self.scale is not None:
                Y *= factor[columns]
            if self.limit is not None:
                np.clip(Y, -self.limit, self.limit, out=Y)
            yield Y, span


def read(X: Any, rows: slice | Array, columns: slice) -> Array:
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
