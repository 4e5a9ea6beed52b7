"""Arithmetic on one block of rows, which is a NumPy array or a CSR array."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from .._typing import Array

Block: TypeAlias = Any

# Between this and its inverse, squares and their sums neither overflow nor vanish.
LARGEST = 1e100
# Along this many entries, a NumPy loop runs at full speed.
LONG_LINE = 2048


def dense(Y: Block) -> Array:
    """The block as a NumPy array."""
    return Y.toarray() if sparse.issparse(Y) else Y


def map_entries(Y: Block, function: Callable[..., Array], *values: Array) -> Block:
    """A function that keeps zero, of each entry and of its row's `values`."""
    if not sparse.issparse(Y):
        return function(Y, *(value[:, None] for value in values))
    data = function(Y.data, *(value.repeat(np.diff(Y.indptr)) for value in values))
    return sparse.csr_array((data, Y.indices, Y.indptr), Y.shape)


def map_columns(Y: Block, function: Callable[[Array, Array], Array]) -> Block:
    """A function that keeps zero, of each entry and of its column's position."""
    columns = Y.indices if sparse.issparse(Y) else np.arange(Y.shape[1])
    return map_entries(Y, lambda entries: function(entries, columns))


def column_counts(bins: Block, weights: Array, n_bins: int) -> Array:
    """The rows' weights in each bin of each column. Bin 0 leaves out unstored zeros."""
    places = map_columns(bins, lambda own, j: own + n_bins * j.astype(int))
    if sparse.issparse(bins):
        places, weights = places.data, weights.repeat(np.diff(bins.indptr))
    else:
        places, weights = places.ravel(), weights.repeat(bins.shape[1])
    return np.bincount(places, weights, n_bins * bins.shape[1]).reshape(-1, n_bins)


def bounded(Y: Block) -> Block:
    """A copy with its entries within ±LARGEST."""

    def bound(entries: Array) -> Array:
        # fmin also turns NaN, from an overflow times a zero scale, into a number.
        cut = np.fmin(entries, LARGEST)
        return np.maximum(cut, -LARGEST, out=cut)

    return map_entries(Y, bound)


def clip_columns(Y: Block, low: Array, high: Array) -> Block:
    """Each column cut to its own limits, which have zero between them."""
    return map_columns(Y, lambda entries, j: entries.clip(low[j], high[j]))


def scale_columns(Y: Block, factors: Array) -> Block:
    """Each column times its own factor."""
    return map_columns(Y, lambda entries, j: entries * factors[j])


def side_by_side(parts: list[Block]) -> Block:
    """Blocks of the same rows as one, which is sparse if any of them is."""
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.hstack(parts)


def with_column(Y: Block, column: Array) -> Block:
    """The block with one more column, last."""
    return side_by_side([Y, column[:, None]])


def row_squares(Y: Block) -> Array:
    """Each row's squared length."""
    if sparse.issparse(Y):
        return map_entries(Y, np.square).sum(axis=1)
    return np.vecdot(Y, Y)


def group_sums(Y: Block, groups: Array, count: int) -> Array:
    """The sum of the rows in each of `count` groups. A row in group −1 is in none."""
    rows = np.flatnonzero(groups >= 0)
    members = np.ones(len(rows)), (groups[rows], rows)
    return dense(sparse.csr_array(members, (count, Y.shape[0])) @ Y)


def largest(Y: Block, axis: int) -> Array:
    """The largest magnitude along an axis."""
    return dense(map_entries(Y, np.abs).max(axis=axis)).ravel()


def both_ends(Y: Block) -> Array:
    """Minus the least entry of each column, and the greatest. NaN is ignored."""
    if sparse.issparse(Y):
        return np.stack([dense(end).ravel() for end in (-Y.nanmin(0), Y.nanmax(0))])
    (n, d), ends = Y.shape, []
    # NumPy reduces long lines faster, so short rows are first laid end to end.
    count = min(LONG_LINE // d, n) if Y.flags.c_contiguous else 0
    for end in np.fmin, np.fmax:
        rest = Y
        if count > 1:
            lines = end.reduce(Y[n % count :].reshape(-1, count * d))
            rest = np.vstack([Y[: n % count], lines.reshape(count, d)])
        ends.append(end.reduce(rest))
    return np.stack([-ends[0], ends[1]])


def outside(Y: Block, low: Array, high: Array) -> Block:
    """The mask of entries past their columns' limits, which have zero between them."""
    if sparse.issparse(Y):
        return map_columns(Y, lambda y, j: (y < low[j]) | (y > high[j]))
    return (low > Y) | (high < Y)


def positions(mask: Block) -> tuple[Array, Array]:
    """The rows and the columns at which a mask is true."""
    if sparse.issparse(mask):
        return mask.nonzero()
    return np.divmod(np.flatnonzero(mask), mask.shape[1])  # much faster than nonzero


def ascending(Y: Array) -> Array:
    """A block's columns as sorted rows, in which the other entries stand in for NaN."""
    columns = Y.T.copy()
    columns.sort()
    if (gappy := np.isnan(columns[:, -1])).any():
        # NaN sorts last. Repeating the others evenly keeps their quantiles.
        counts = np.count_nonzero(~np.isnan(columns[gappy]), axis=1, keepdims=True)
        places = (2 * np.arange(len(Y)) + 1) * counts // (2 * len(Y))
        columns[gappy] = np.nan_to_num(np.take_along_axis(columns[gappy], places, 1))
    return columns


def careful_norms(Y: Block) -> Array:
    """Row lengths, even where their squares would overflow or vanish."""
    unit = largest(Y, axis=1).astype(np.float64)
    Y = map_entries(Y, np.divide, np.where(unit > 0, unit, 1))
    return unit * np.sqrt(row_squares(Y))
