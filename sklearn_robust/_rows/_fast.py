"""A view that trades digits for speed, for searches that need only about six."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array
from ._blocks import MIN_BLOCK_LINES
from ._dense import Rows

# Centring after a product cancels as many digits as the centre is longer than a row.
# This many lengths cost float32 one and a half of its seven.
MAX_OFFSET = 30.0
# Entries are rounded to float32 before they are scaled, so they must lie well in it.
MAX_SCALE = 2.0**60
# The usual error of a blocked sum, in units of the last place.
SUM_ROUNDING = 32
# With more directions than this, rounding a block to float32 repays its cost.
THIN = 8


def fast(rows: Rows, length: float, *, all_finite: bool) -> Rows:
    """The fastest view of rows whose typical length is given, and safe to square.

    `all_finite` vouches for the whole of X, including rows that the view leaves out.
    """
    scale = np.abs(1.0 if rows.scale is None else rows.scale)
    if scale.min() < 1 / MAX_SCALE or scale.max() > MAX_SCALE:
        return rows
    if type(rows) is not Rows:
        return rows.in_float32(length, all_finite)
    with np.errstate(over="ignore"):
        offset = 0 if rows.center is None else np.linalg.norm(rows.center / scale)
    exact = rows.X.dtype == rows.dtype or np.can_cast(rows.X.dtype, np.float32)
    direct = all_finite and offset <= MAX_OFFSET * length and exact
    return (_ImplicitRows if direct else _SingleRows)(**vars(rows))


@dataclass(frozen=True)
class _SingleRows(Rows):
    """Blocks are centred in full precision, and then multiplied in float32."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    def project(self, directions: Array) -> Array:
        if self._wide or len(directions) <= THIN:
            return super().project(directions)
        # So many coordinates would take much room in float64, with no more digits.
        V, spans = directions.astype(self.dtype), self._spans(False, MIN_BLOCK_LINES)
        return np.hstack(self._parts(lambda Y: V @ Y.T, (), spans, False))

    def mean(self, weights: Array) -> Array:
        return Rows(self.X, self.center, None, self.index, self.threads).mean(weights)


@dataclass(frozen=True)
class _ImplicitRows(_SingleRows):
    """Thin products read X in place, and are centred and scaled afterwards.

    They run over every row of X, which beats gathering all but a few.
    """

    @cached_property
    def _raw(self) -> Rows:
        kind = Rows if self.X.dtype == np.float64 else _SingleRows
        return kind(self.X, threads=self.threads)

    def take(self, index: Array) -> Any:
        rows = super().take(index)
        if 2 * rows.n > self.X.shape[0]:
            return rows
        return _SingleRows(**{f.name: getattr(rows, f.name) for f in fields(rows)})

    def project(self, directions: Array) -> Array:
        V, offsets = self._on_raw(directions)
        raw = self._raw if len(V) <= THIN else _SingleRows(**vars(self._raw))
        projections = raw.project(V)
        if self.index is not None:
            projections = projections.take(self.index, axis=1)
        projections -= offsets.astype(projections.dtype)[:, None]
        return projections

    def combine(self, coefficients: Array) -> Array:
        sums = self._raw.combine(self._scatter(coefficients))
        return self._from_raw(sums, coefficients.sum(axis=-1))

    def mean(self, weights: Array) -> Array:
        if self._raw.dtype != self.exact_dtype:
            return super().mean(weights)
        mean = self._raw.combine(self._scatter(weights))
        if self.center is None:
            return mean
        # A constant column should come back exactly, not to within a sum's rounding.
        rounding = SUM_ROUNDING * np.finfo(self.X.dtype).eps * np.abs(self.center)
        return np.where(np.abs(mean - self.center) <= rounding, self.center, mean)

    def moment_times(self, weights: Array, directions: Array) -> Array:
        if self._wide:
            return super().moment_times(weights, directions)
        V, offsets = (a.astype(self._raw.dtype) for a in self._on_raw(directions))
        w = self._scatter(weights).astype(self._raw.dtype)

        def product(X: Array, w: Array) -> Array:
            U = (V @ X.T - offsets[:, None]) * w
            U[:, w == 0] = 0  # a row that is left out may have overflowed
            return np.column_stack([U @ X, U.sum(axis=1)])

        total = self._raw._fold(product, w, wide=False)
        return self._from_raw(total[:, :-1], total[:, -1])

    def _subtract(self, raw: Array, center: Array, out: Array) -> None:
        # Rounding first is twice as fast as a subtraction in mixed precision.
        out[...] = raw
        out -= center.astype(out.dtype)

    def _scatter(self, values: Array) -> Array:
        """Values for this view's rows, as values for all rows of X."""
        if self.index is None:
            return values
        scattered = np.zeros((*values.shape[:-1], self.X.shape[0]))
        scattered[..., self.index] = values
        return scattered

    def _on_raw(self, directions: Array) -> tuple[Array, Array]:
        V = directions if self.scale is None else directions / self.scale
        return V, np.zeros(len(V)) if self.center is None else V @ self.center

    def _from_raw(self, sums: Array, totals: Array) -> Array:
        if self.center is not None:
            sums = sums - np.multiply.outer(totals, self.center)
        return sums if self.scale is None else sums / self.scale
