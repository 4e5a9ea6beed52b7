"""The column stage for an estimator that can't be told of wild cells."""

from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._random import make_rng
from ..._rows import (
    as_rows,
    check_rows,
    is_frame,
    is_pandas,
    like,
    omitting_nan,
    to_host,
)
from ..._typing import Array, Seed
from ..columns import screen


def mended(
    X: Any,
    view: Any,
    sources: Array,
    weights: Array | None,
    labels: Array,
    epsilon: float,
    seed: Seed,
    verdicts: list[Any],
) -> tuple[Any, Any, Array, Any, Array]:
    """Drop the rows with wild cells if they are few, and otherwise impute the cells.

    `sources` holds the column of the view that is each column of X, or −1 if none is.
    `labels` number the rows' classes. `verdicts` are models' wild cells, which lack any
    that the targets vouched for. This gives X and its view, the rows in which they have
    no wild cell left, those cells in the columns of X, and the limits for `fenced`.
    """
    rng, whole = make_rng(seed), as_rows(check_rows(view, finite=False, gaps="omit"))
    raw = omitting_nan(whole.weighted(weights))
    columns = screen(raw, epsilon, rng)
    for flagged in verdicts if columns.wild.nnz else ():
        cells = columns.offsets(whole)
        honest = ~flagged[cells.row, cells.col]
        columns = columns.admitting(raw, cells.col[honest], cells.data[honest])
    counted = slice(None) if weights is None else weights > 0
    usable = np.ones(whole.n, bool)
    usable[counted] = kept = columns.complete(raw, epsilon, labels[counted])
    wild = sparse.csr_array(columns.wild[:, sources].multiply(sources >= 0))
    wild.eliminate_zeros()
    limits = np.vstack([columns.fences, columns.center])[:, sources]
    limits[:2, sources < 0] = [[-np.inf], [np.inf]]
    if columns.counts(raw)[kept].any():
        plain = view is X and not is_frame(X)
        view = columns.imputed(raw.where(kept), rng).stored()
        X = view if plain else _from_donors(X, view, sources, wild.tocsc())
    return X, view, usable, wild, limits


def fenced(X: Any, low: Array, high: Array, medians: Array) -> Any:
    """New rows, with the numbers outside their columns' limits at the medians."""
    limited = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
    if not len(limited) or np.shape(X)[1:] != low.shape:
        return X  # the estimator will refuse a wrong shape
    if is_frame(X):
        if is_pandas(X):  # narwhals can't write to a sparse column
            X = X.astype(
                {c: t.subtype for c, t in X.dtypes.items() if hasattr(t, "fill_value")}
            )
        frame = nw.from_native(X, eager_only=True)
        for j in limited:
            if (column := frame.get_column(frame.columns[j])).dtype.is_numeric():
                frame = frame.with_columns(_fenced(column, low[j], high[j], medians[j]))
        return frame.to_native()
    if sparse.issparse(X):
        X = X.tocsr().astype(float)
        wild = (X.data < low[X.indices]) | (X.data > high[X.indices])
        X.data[wild] = medians[X.indices[wild]]
        return X
    table = np.array(to_host(X), None if hasattr(X, "dtype") else object)
    for j in limited:
        values = table[:, j]
        if table.dtype == object:
            values = np.array([x if isinstance(x, Real) else np.nan for x in values])
        table[(values < low[j]) | (values > high[j]), j] = medians[j]
    return like(X, table)


def _fenced(column: Any, low: float, high: float, median: float) -> Any:
    """The same for a frame's column, which keeps its dtype."""
    values = column.cast(nw.Float64).to_numpy()
    rows = np.flatnonzero((values < low) | (values > high))
    fills = np.full(len(rows), round(median) if column.dtype.is_integer() else median)
    series = nw.new_series("", fills, backend=column.implementation)
    return column.scatter(rows.tolist(), series.cast(column.dtype))


def _from_donors(X: Any, imputed: Array, sources: Array, wild: Any) -> Any:
    """A copy of a table in which each wild cell has the nearest good one's entry.

    That keeps each column's dtype, and a dummy's values.
    """
    donors = {
        j: _donors(imputed[:, sources[j]], wild[:, [j]].indices)
        for j in np.flatnonzero(np.diff(wild.indptr))
    }
    if not is_frame(X):
        table = np.array(X, dtype=object)
        cells = table.reshape(len(table), -1)
        for j, (rows, others) in donors.items():
            cells[rows, j] = cells[others, j]
        return table
    frame = nw.from_native(X, eager_only=True)
    for j, (rows, others) in donors.items():
        column = frame.get_column(frame.columns[j])
        frame = frame.with_columns(column.scatter(rows.tolist(), column[others]))
    return frame.to_native()


def _donors(values: Array, rows: Array) -> tuple[Array, Array]:
    """Some rows, and for each the other row whose value is nearest to its own."""
    good = np.setdiff1d(np.flatnonzero(~np.isnan(values)), rows)
    good = good[np.argsort(values[good])]
    middles = values[good[1:]] / 2 + values[good[:-1]] / 2
    return rows, good[np.searchsorted(middles, values[rows])]
