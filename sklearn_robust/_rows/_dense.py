"""What the algorithms need from a dense array."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import assert_all_finite

from .._typing import Array
from ._blocks import Blocks

# Lengths within this factor of 1 can be squared and summed in float32 as they are.
SAFE_MAGNITUDE = 2.0**20


@dataclass(frozen=True)
class Rows(Blocks):
    """Views of the matrix Y, and its norms, products and column statistics.

    Directions and projections are stored one per row, as (k, d) and (k, n) arrays.
    Products run in the dtype of the blocks and are summed in float64.
    """

    def about(self, center: Array) -> Self:
        """The view centred on a point in the units of X."""
        return replace(self, center=center.astype(self._exact_dtype, copy=False))

    def divided_by(self, scale: Array | float) -> Self:
        """The view with its columns scaled further."""
        with np.errstate(over="ignore"):  # a column too small to matter becomes zero
            scale = scale if self.scale is None else self.scale * scale
        return replace(self, scale=scale)

    def within(self, limit: float) -> Self:
        """The view with its entries cut to ±`limit`."""
        return replace(self, limit=limit)

    def in_safe_unit(self, length: float) -> tuple[Self, float]:
        """The view in a unit in which `length` can be squared, and that unit."""
        if length == 0 or 1 / SAFE_MAGNITUDE < length < SAFE_MAGNITUDE:
            return self, 1.0
        unit = max(length, float(np.finfo(self.dtype).tiny))  # so it has an inverse
        return self.divided_by(unit), unit

    def alike(self, X: Array) -> Self:
        """The view of other rows with the same centre and scale."""
        return replace(self, X=X, index=None)

    def take(self, index: Array) -> Self:
        """The view of some rows, given by position."""
        return replace(self, index=index if self.index is None else self.index[index])

    def where(self, mask: Array) -> Self:
        """The view of the rows that a mask selects."""
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """The view of at most `size` random rows."""
        if size >= self.n:
            return self
        return self.take(np.sort(rng.choice(self.n, size, replace=False)))

    def to_original(self, point: Array) -> Array:
        """A point of this view in the units of X."""
        point = point if self.scale is None else point * self.scale
        return point if self.center is None else point + self.center

    def finite(self) -> Array:
        """The mask of rows that hold no NaN or infinity."""
        return np.equal(self._along_rows(lambda Y, _: (~np.isfinite(Y)).sum(axis=1)), 0)

    def check_finite(self) -> None:
        """Raise scikit-learn's usual error if these rows hold NaN or infinity."""
        with np.errstate(all="ignore"):
            assert_all_finite(Rows(self.X, index=self.index).extents(), input_name="X")

    def norms(self) -> Array:
        """Each row's length, exact at any magnitude, and not finite if it is not."""
        squares = self._along_rows(lambda Y, _: np.vecdot(Y, Y))
        limits = np.finfo(self.dtype)
        unsafe = ~((limits.tiny / limits.eps < squares) & (squares < np.inf))
        norms = np.sqrt(squares)
        if unsafe.any():
            norms[unsafe] = self.where(unsafe)._along_rows(
                lambda Y, _: _careful_norms(Y), np.hypot
            )
        return norms

    def project(self, directions: Array) -> Array:
        """``directions @ Y.T``."""
        V = directions.astype(self.dtype, copy=False)
        return self._along_rows(lambda Y, columns: V[:, columns] @ Y.T)

    def distances(self, directions: Array, point: Array) -> Array:
        """Each row's distance from a point, both projected on some directions."""

        def lengths(Y: Array) -> Array:
            Z = Y @ directions.T
            Z -= point
            return np.sqrt(np.vecdot(Z, Z))

        return self.map_rows(lengths)

    def combine(self, coefficients: Array) -> Array:
        """``coefficients @ Y``."""
        U = coefficients.astype(self.dtype, copy=False)
        if self._wide:
            return self._join(lambda Y, _: U @ Y, wide=True)
        return self._fold(lambda Y, rows: U[..., rows] @ Y, wide=False)

    def mean(self, weights: Array) -> Array:
        """The weighted mean in the units and the full precision of X."""
        exact = replace(self, scale=None)
        return exact.to_original(exact.combine(weights))

    def moment_times(self, weights: Array, directions: Array) -> Array:
        """``directions @ Y.T @ diag(weights) @ Y``, in one pass where possible."""
        if self._wide:
            return self.combine(self.project(directions) * weights)
        V, w = directions.astype(self.dtype), weights.astype(self.dtype)
        return self._fold(lambda Y, rows: (V @ Y.T * w[rows]) @ Y, wide=False)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """``weights @ Y`` and ``Y.T @ diag(weights) @ Y``, skipping zero weights."""
        roots = np.sqrt(weights[weights > 0]).astype(self.dtype)
        weighted = (roots != 1).any()

        def both(Y: Array, rows: slice) -> Array:
            if weighted:
                Y = Y * roots[rows, None]
            out = np.empty((self.d + 1, self.d), self.dtype)
            np.matmul(roots[rows], Y, out=out[0])
            np.matmul(Y.T, Y, out=out[1:])
            return out

        total = self.where(weights > 0)._fold(both, wide=False)
        return total[0], total[1:]

    def kernel(self) -> Array:
        """``Y @ Y.T``."""
        return self._fold(lambda Y, _: Y @ Y.T, wide=True)

    def sorted_columns(self, statistic: Callable[[Array], Array]) -> Array:
        """A statistic of each column, given sorted columns as the rows of a block."""

        def apply(Y: Array, _: slice) -> Array:
            columns = Y.T.copy()
            columns.sort()
            return statistic(columns)

        return self._join(apply, wide=True, min_lines=1)

    def extents(self) -> Array:
        """The largest magnitude in each column."""
        if self._wide:
            return self._join(lambda Y, _: np.abs(Y).max(axis=0), wide=True)
        return self._fold(
            lambda Y, _: np.abs(Y).max(axis=0), wide=False, merge=np.maximum
        )

    def map_rows(self, function: Callable[..., Array], *values: Array) -> Array:
        """Values for each row, from a function of a block and its rows' `values`."""
        return self._join(_with_values(function, values), wide=False, min_lines=1)

    def sum_blocks(self, function: Callable[..., Array], *values: Array) -> Array:
        """The sum of a function of blocks of whole rows, and of their `values`."""
        return self._fold(_with_values(function, values), wide=False, min_lines=1)

    def count_below(self, limits: Array) -> Array:
        """How many entries of each column are under its limit."""
        return self.sum_blocks(lambda Y: np.count_nonzero(limits > Y, axis=0))

    def octave_histogram(
        self, first: Array, width: int, n_bins: int, floor: Array
    ) -> Array:
        """Counts of each column's magnitudes in bins of `width` octaves, (d, n_bins).

        The bins start at ``2**first``. Entries off the ends, or not over `floor`, are
        in none.
        """
        starts = (1 + (n_bins + 2) * np.arange(self.d)).astype(np.int32)
        below = (first + 1).astype(np.int32)

        def count(Y: Array) -> Array:
            sizes = np.fmin(np.abs(Y), np.finfo(Y.dtype).max)
            bins = np.clip((np.frexp(sizes)[1] - below) // width, -1, n_bins)
            bins = np.where(sizes > floor, bins, -1) + starts
            return np.bincount(bins.ravel("K"), minlength=(n_bins + 2) * self.d)

        return self.sum_blocks(count).reshape(self.d, -1)[:, 1:-1]

    def multiplicities(self, *, columns: bool = False) -> Array:
        """How often each different row, or each different column, occurs."""

        def fingerprints(Y: Array, _: slice) -> Array:
            lines = Y.T if columns else Y
            return np.array([hash(line.tobytes()) for line in lines], dtype=float)

        prints = self._join(fingerprints, wide=columns, min_lines=1)
        return np.unique(prints, return_counts=True)[1]


@dataclass(frozen=True)
class Float64Rows(Rows):
    """A view that computes in float64 whatever X holds."""

    @property
    def _exact_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)


def _with_values(
    function: Callable[..., Array], values: tuple[Array, ...]
) -> Callable[[Array, slice], Array]:
    return lambda Y, rows: function(Y, *(v[..., rows] for v in values))


def _careful_norms(Y: Array) -> Array:
    """Row lengths whose squares would overflow or vanish."""
    largest = np.abs(Y).max(axis=1).astype(np.float64)
    Y = Y / np.where(largest > 0, largest, 1)[:, None]
    return largest * np.sqrt(np.vecdot(Y, Y))
