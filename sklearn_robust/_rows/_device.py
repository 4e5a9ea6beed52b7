"""Rows in an array of another library, such as PyTorch or CuPy, on its own device.

The products that make up a robust mean run there. For anything else, such as sorting a
sample, a block at a time is copied to the host.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._sklearn import get_namespace_and_device, to_numpy
from .._typing import Array
from ._blocks import batches, collected, with_cells
from ._dense import Rows

# Entries per block: enough to keep a GPU busy, and a small part of its memory.
DEVICE_BLOCK_SIZE = 2**24


def is_foreign(X: Any) -> bool:
    """Whether X is an array of another library, and scikit-learn dispatches to that."""
    plain = isinstance(X, np.ndarray) or not hasattr(X, "device")
    return not plain and get_namespace_and_device(X)[1]


def to_host(array: Any) -> Any:
    """A foreign array as a NumPy array. Anything else is left as it is."""
    if not is_foreign(array):
        return array
    return to_numpy(array, get_namespace_and_device(array)[0])


def like(X: Any, array: Array, *, precise: bool = False) -> Any:
    """A NumPy array in the library and on the device of a foreign X.

    Floats take the precision of X or, if `precise`, the best that the device has.
    """
    if not is_foreign(X):
        return array
    xp, _, device = get_namespace_and_device(X)
    single = X.dtype == xp.float32
    if precise:
        single = "float64" not in xp.__array_namespace_info__().dtypes(device=device)
    if array.dtype.kind == "f" and single:
        with np.errstate(over="ignore"):
            array = array.astype(np.float32)
    return xp.asarray(np.array(array, order="C"), device=device)


@dataclass(frozen=True)
class CopiedRows(Rows):
    """X holds float32 or float64, and each block is copied to the host."""

    @property
    def exact_dtype(self) -> np.dtype[Any]:
        single = self.X.dtype == self._xp.float32 and not self.precise
        return np.dtype(np.float32 if single else np.float64)

    @property
    def _xp(self) -> Any:
        return get_namespace_and_device(self.X)[0]

    def _patched(self, cells: Any) -> Any:
        # The standard has no assignment to scattered cells, so the host patches blocks.
        whole = replace(self, index=None, precise=False)
        parts = []
        for rows in batches(whole.n, DEVICE_BLOCK_SIZE // self.d):
            block = whole._read(rows, slice(None))
            parts.append(like(self.X, with_cells(block, cells[rows], block.dtype)))
        return self._xp.concat(parts)

    def _raw(self, rows: slice, columns: slice) -> Any:
        if self.index is None:
            return self.X[rows, columns]
        return self._xp.take(self.X[:, columns], like(self.X, self.index[rows]), axis=0)

    def _read(self, rows: slice, columns: slice) -> Array:
        return to_host(self._raw(rows, columns))


@dataclass(frozen=True)
class DeviceRows(CopiedRows):
    """Products run on the device, in the precision of X."""

    def finite(self, *, allow_nan: bool = False) -> Array:
        def test(Y: Any) -> Any:
            return xp.all(~xp.isinf(Y) if allow_nan else xp.isfinite(Y), axis=1)

        xp = self._xp
        return self._on_device(test).astype(bool)

    def extremes(self) -> Array:
        def ends(Y: Any) -> Any:
            return xp.stack([-xp.min(Y, axis=0), xp.max(Y, axis=0)])

        xp = self._xp
        found = self._on_device(ends, merge=np.maximum)
        return super().extremes() if np.isnan(found).any() else found

    def project(self, directions: Array) -> Array:
        V = self._send(directions)
        return self._on_device(lambda Y: V @ Y.T)

    def combine(self, coefficients: Array) -> Array:
        return self._on_device(lambda Y, U: U @ Y, coefficients, merge=np.add)

    def moment_times(self, weights: Array, directions: Array) -> Array:
        V = self._send(directions)
        return self._on_device(lambda Y, w: (V @ Y.T * w) @ Y, weights, merge=np.add)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        used, weights = self.where(weights > 0), weights[weights > 0]
        gram = used._on_device(lambda Y, w: (Y.T * w) @ Y, weights, merge=np.add)
        return used.combine(weights), gram

    def kernel(self) -> Array:
        spans = batches(self.d, DEVICE_BLOCK_SIZE // self.n)
        blocks = (self._block(slice(None), columns) for columns in spans)
        return collected((to_host(Y @ Y.T) for Y in blocks), np.add)

    def _squares(self) -> Array:
        return self._on_device(lambda Y: self._xp.sum(Y * Y, axis=1))

    def _send(self, array: Array) -> Any:
        return like(self.X, array.astype(float))

    def _on_device(
        self,
        function: Callable[..., Any],
        *values: Array,
        merge: np.ufunc | None = None,
    ) -> Array:
        """As `_sweep`, but only the function's results come to the host."""
        sent = [self._send(value) for value in values]
        parts = (
            function(self._block(rows, slice(None)), *(v[..., rows] for v in sent))
            for rows in batches(self.n, DEVICE_BLOCK_SIZE // self.d)
        )
        return collected(map(to_host, parts), merge)

    def _block(self, rows: slice, columns: slice) -> Any:
        Y = self._raw(rows, columns)
        if self.center is not None:
            Y = Y - self._send(self.center[columns])
        if self.scale is not None:
            Y = Y * self._send((np.ones(self.d) / self.scale)[columns])
        return Y if self.limit is None else self._xp.clip(Y, -self.limit, self.limit)
