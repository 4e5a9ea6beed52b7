"""What the algorithms need from X, and how a NumPy array gives it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils import assert_all_finite

from .._typing import Array
from ._blocks import Blocks, Patched
from ._entries import (
    Block,
    ascending,
    both_ends,
    careful_norms,
    dense,
    largest,
    map_entries,
    outside,
    positions,
    row_squares,
)

# Lengths within this factor of 1 can be squared and summed in float32 as they are.
SAFE_MAGNITUDE = 2.0**20
# Entries are rounded to float32 before they are scaled, so they must lie well in it.
MAX_SCALE = 2.0**60
# The most rows that one counts as, so that their total stays an exact integer.
MAX_CAP = 2.0**20
# A view that is read many times is copied, up to this size.
MAX_GATHERED_BYTES = 2**26
# A pass that needs at most this share of the columns runs on a copy of them.
MAX_COPIED_SHARE = 1 / 4
# More coordinates than this take much room, so a `single` view leaves them in float32.
THIN = 8


@dataclass(frozen=True)
class Rows(Blocks):
    """Views of the matrix Y, and its norms, products and column statistics.

    Directions and projections are stored one per row, as (k, d) and (k, n) arrays.
    Products run in the dtype of the blocks and are summed in float64.
    """

    def centered(self, center: Array) -> Self:
        """The view centred on a point in the units of X."""
        return replace(self, center=center.astype(self.exact_dtype, copy=False))

    def divided_by(self, scale: Array | float) -> Self:
        """The view with its columns scaled further."""
        with np.errstate(over="ignore"):  # a column too small to matter becomes zero
            scale = scale if self.scale is None else self.scale * scale
        return replace(self, scale=scale)

    def clipped(self, limit: float) -> Self:
        """The view with its entries cut to ±`limit`."""
        return replace(self, limit=limit)

    def in_safe_unit(self, length: float) -> tuple[Self, float]:
        """The view in a unit in which `length` can be squared, and that unit."""
        if length == 0 or 1 / SAFE_MAGNITUDE < length < SAFE_MAGNITUDE:
            return self, 1.0
        unit = max(length, float(np.finfo(self.dtype).tiny))  # so it has an inverse
        return self.divided_by(unit), unit

    def in_float32(self) -> Self:
        """The view for a search that needs only about six digits, in a safe unit."""
        scale = np.abs(1.0 if self.scale is None else self.scale)
        fits = scale.min() >= 1 / MAX_SCALE and scale.max() <= MAX_SCALE
        return replace(self, single=bool(fits))

    def raw(self) -> Self:
        """The view of the same rows as they are stored."""
        return replace(self, center=None, scale=None, limit=None, single=False)

    def patched(self, cells: Any) -> Self:
        """The view of X with the values that a CSR array of its shape stores."""
        return replace(self, X=self._patched(cells)) if cells.nnz else self

    def stored(self) -> Any:
        """X in an array of its own kind, which is a copy if cells were patched."""
        return self.X[:, :] if isinstance(self.X, Patched) else self.X

    def _patched(self, cells: Any) -> Any:
        dtype = replace(self, precise=False).exact_dtype
        X = Patched(self.X, cells.tocsc() if self._wide else cells, dtype)
        return X if 8 * X.shape[0] * self.d > MAX_GATHERED_BYTES else X[:, :]

    def gathered(self) -> "Rows":
        """The same Y, formed whole if it is small, to be quick to read again."""
        changes = self.center, self.scale, self.index, self.limit, self.caps
        plain = type(self) is Rows and type(self.X) is np.ndarray
        whole = plain and self.X.dtype == float and all(x is None for x in changes)
        if whole or self.n * self.d * 8 > MAX_GATHERED_BYTES:
            return self
        return Rows(self.toarray(), threads=self.threads)

    def toarray(self) -> Array:
        """Y, whole and in float64."""
        return self.map_rows(lambda Y: dense(Y).T.copy("K")).T

    def row(self, i: int) -> Array:
        """One row, as it is stored."""
        return self.raw().take(np.array([i])).combine(np.ones(1))

    def take(self, index: Array) -> Self:
        """The view of some rows, given by position."""
        if len(index) == self.n and (index == np.arange(self.n)).all():
            return self
        caps = None if self.caps is None else self.caps[index]
        index = index if self.index is None else self.index[index]
        return replace(self, index=index, caps=caps)

    def weighted(self, weights: Array | None) -> Self:
        """The view without rows of weight zero, in which the lightest counts as one."""
        if weights is None:
            return self
        rows, weights = self.where(weights > 0), weights[weights > 0]
        if weights.min() == weights.max():
            return rows
        unit = max(weights.min(), weights.max() / MAX_CAP)
        return replace(rows, caps=weights / unit)

    def where(self, mask: Array) -> Self:
        """The view of the rows that a mask selects."""
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def narrowed(self, mask: Array) -> tuple[Self, Array]:
        """A view with at least the columns in a mask, and its columns' positions."""
        columns = np.flatnonzero(mask)
        few = 0 < len(columns) <= MAX_COPIED_SHARE * self.d
        if not (few and isinstance(self.X, np.ndarray)):
            return self, np.arange(self.d)
        X = self.X[
            (..., columns) if self.index is None else np.ix_(self.index, columns)
        ]
        return replace(self._of_columns(columns), X=X, index=None), columns

    def _of_columns(self, columns: Array | slice) -> Self:
        """The centre and the scale of some columns, for an X that has only those."""
        center = None if self.center is None else self.center[columns]
        if isinstance(self.scale, np.ndarray):
            return replace(self, center=center, scale=self.scale[columns])
        return replace(self, center=center)

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        """The view of at most `size` random rows, drawn as if `caps` were repeats."""
        if size >= self.n and self.caps is None:
            return self
        size, enough = min(size, round(self.mass)), 2 * self.n
        if size <= enough or 8 * size * self.d <= MAX_GATHERED_BYTES:
            return replace(self.take(self.draw(size, rng)), caps=None)
        # Few, wide rows would be read many times each. Evenly spaced draws give each
        # its share to within one.
        order = rng.permutation(self.n)
        places = (np.arange(enough) + rng.random()) * (self.mass / enough)
        drawn = order[np.searchsorted(self.masses[order].cumsum()[:-1], places)]
        return replace(self.take(np.sort(drawn)), caps=None)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """The positions of the rows in a `sample`."""
        n = round(self.mass)
        places = np.arange(n) if size >= n else np.sort(rng.choice(n, size, False))
        if self.caps is None:
            return places
        return np.searchsorted(self.caps.cumsum()[:-1], places + 0.5)

    def finite(self, *, allow_nan: bool = False) -> Array:
        """The mask of rows that hold no infinity, and no NaN unless that is allowed."""

        def wrong(entries: Array) -> Array:
            return np.isinf(entries) if allow_nan else ~np.isfinite(entries)

        counts = self._along_rows(lambda Y: map_entries(Y, wrong).sum(axis=1))
        return np.equal(counts, 0)

    def check_finite(self, name: str = "X") -> None:
        """Raise scikit-learn's usual error if these rows hold NaN or infinity."""
        with np.errstate(all="ignore"), config_context(assume_finite=False):
            raw = self.raw()
            # A sum is quicker, and is finite unless an entry isn't or it overflows.
            if not np.isfinite(raw.combine(np.ones(self.n))).all():
                assert_all_finite(raw.extents(), input_name=name)

    def norms(self) -> Array:
        """Each row's length, exact at any magnitude, and not finite if it is not.

        The rounding of an extreme row's may depend on the other rows.
        """
        squares = self._squares()
        limits = np.finfo(self.dtype)
        unsafe = ~((limits.tiny / limits.eps < squares) & (squares < np.inf))
        norms = np.sqrt(squares)
        if unsafe.any():
            norms[unsafe] = self.where(unsafe)._along_rows(
                careful_norms, merge=np.hypot
            )
        return norms

    def _squares(self) -> Array:
        return self._along_rows(row_squares)

    def project(self, directions: Array) -> Array:
        """``directions @ Y.T``."""
        V = directions.astype(self.dtype, copy=False)
        if self.single and len(V) > THIN and not self._wide:
            return self._sweep(lambda Y: V @ Y.T, dtype=self.dtype)
        return self._along_rows(lambda Y, V: V @ Y.T, V)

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
        return self._along_columns(lambda Y, U: U @ Y, U)

    def mean(self, weights: Array) -> Array:
        """The weighted mean in the units and the full precision of X."""
        offset = replace(self, scale=None, single=False).combine(weights)
        return offset if self.center is None else offset + self.center

    def moment_times(self, weights: Array, directions: Array) -> Array:
        """``directions @ Y.T @ diag(weights) @ Y``, in one pass where possible."""
        if self._wide:
            return self.combine(self.project(directions) * weights)
        V, w = directions.astype(self.dtype), weights.astype(self.dtype)
        return self._along_columns(lambda Y, w: (V @ Y.T * w) @ Y, w)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """``weights @ Y`` and ``Y.T @ diag(weights) @ Y``, skipping zero weights."""
        used = weights > 0
        roots = np.sqrt(weights[used]).astype(self.dtype)
        weighted = (roots != 1).any()

        def both(Y: Block, roots: Array) -> Array:
            if weighted:
                Y = map_entries(Y, np.multiply, roots)
            return np.vstack([roots @ Y, dense(Y.T @ Y)])

        # A block shorter than it is wide would cost more to add up than to multiply.
        total = self.where(used)._sweep(both, roots, merge=np.add, min_lines=2 * self.d)
        return total[0], total[1:]

    def mean_and_covariance(self, weights: Array) -> tuple[Array, Array]:
        """Those of Y, which must be centred near its mean or digits will cancel."""
        mean, moment = (total / weights.sum() for total in self.moments(weights))
        return mean, moment - np.outer(mean, mean)

    def kernel(self) -> Array:
        """``Y @ Y.T``."""
        return self._sweep(lambda Y: Y @ Y.T, wide=True, merge=np.add, min_lines=self.n)

    def sorted_columns(self, statistic: Callable[[Array], Array]) -> Array:
        """A statistic of each column, given sorted columns as the rows of a block."""
        return self._sweep(lambda Y: statistic(ascending(Y)), wide=True)

    def column_sums(
        self, function: Callable[[Block, Array], Array], weights: Array | None = None
    ) -> Array:
        """Sums down each column, from a function of a block and its rows' weights.

        The weights are the masses unless they are given.
        """
        w = (self.masses if weights is None else weights).astype(self.dtype)
        return self._along_columns(function, w)

    def cells_outside(self, low: Array, high: Array, most: float = np.inf) -> Any:
        """The entries of Y beyond limits that have zero between them, in COO form.

        A row with more than `most` of them is passed over.
        """
        rows, columns = self.narrowed(np.isfinite(low) | np.isfinite(high))
        test = partial(outside, low=low[columns], high=high[columns])
        cells = rows.cells_where(test, most)
        places = cells.row, columns[cells.col]
        return sparse.coo_array((cells.data, places), (self.n, self.d))

    def cells_where(self, test: Callable[[Block], Block], most: float = np.inf) -> Any:
        """The entries of Y that pass a test which zero fails, in COO form."""

        def find(Y: Block, places: Array) -> Array:
            rows, columns = positions(test(Y))
            few = np.bincount(rows)[rows] <= most
            rows, columns = rows[few], columns[few]
            values = Y[rows, columns] if len(rows) else rows
            return np.stack([places[rows], columns, values])

        rows, columns, values = self.map_rows(find, np.arange(self.n))
        places = rows.astype(int), columns.astype(int)
        return sparse.coo_array((values, places), (self.n, self.d))

    def extremes(self) -> Array:
        """Minus the least entry of each column, and the greatest. NaN is ignored."""
        return self._along_columns(both_ends, merge=np.fmax)

    def extents(self) -> Array:
        """The largest magnitude in each column."""
        return self._along_columns(lambda Y: largest(Y, 0), merge=np.maximum)

    def map_rows(self, function: Callable[..., Array], *values: Array) -> Array:
        """Values for each row, from a function of a block and its rows' `values`."""
        return self._sweep(function, *values)

    def sum_blocks(self, function: Callable[..., Array], *values: Array) -> Array:
        """The sum of a function of blocks of whole rows, and of their `values`."""
        return self._sweep(function, *values, merge=np.add)

    def distinct_columns(self) -> int:
        """How many different columns Y has, by a random sum down each."""
        weights = np.random.default_rng(0).standard_normal(self.n)
        # Not by a product, as BLAS may round a column by its position.
        sums = replace(self, precise=True).column_sums(
            lambda Y, w: map_entries(Y, np.multiply, w).sum(axis=0), weights
        )
        return len(np.unique(sums))


@dataclass(frozen=True)
class LazyRows:
    """`d` columns that are never stored: a function of `rows` and their `values`."""

    rows: "Rows | LazyRows"
    function: Callable[[Block, Array], Block]
    values: Array
    d: int

    @property
    def n(self) -> int:
        return self.rows.n

    @property
    def block_height(self) -> int:
        return self.rows.block_height

    def map_rows(self, function: Callable[..., Array], *values: Array) -> Array:
        """As for `Rows`."""
        return self.rows.map_rows(self._composed(function), self.values, *values)

    def sum_blocks(self, function: Callable[..., Array], *values: Array) -> Array:
        """As for `Rows`."""
        return self.rows.sum_blocks(self._composed(function), self.values, *values)

    def _composed(self, outer: Callable[..., Array]) -> Callable[..., Array]:
        inner = self.function
        return lambda Y, own, *values: outer(inner(Y, own), *values)
