"""Sets of cells, as sparse arrays of the shape of X, and what is put in their place.

A wild cell at its column's median would break its row's correlations, which a model of
nearly collinear columns magnifies. So it is predicted from the rest of its row.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._rows import LARGEST, Block, IncompleteRows, Rows, dense
from ..._typing import Array
from ..._whitening import ROWS_PER_COLUMN
from ._missing import MAX_INCOMPLETE_COLUMNS, Normal, completed
from ._survey import exactly_about

# Cells are predicted from a sample of this many rows. Its entries are cut to this many
# scales, so that far rows neither bend the predictions nor get far ones.
PREDICTING_ROWS, PREDICTING_REACH = 2048, 8.0


@dataclass(frozen=True)
class Imputer:
    """A normal fit to standardized rows, which its `axes` whiten about a `middle`.

    A very wide table has none, nor does one with missing entries. Their cells get the
    `center`, as do those of a column that never `varies`.
    """

    center: Array
    scale: Array
    varies: Array
    axes: Array | None = None
    middle: Array | float = 0.0

    def fitted(self, raw: Rows, wild: Any, rng: np.random.Generator) -> Self:
        """To the cells of some rows that are not `wild`."""
        if raw.d > MAX_INCOMPLETE_COLUMNS or isinstance(raw, IncompleteRows):
            return self
        size = max(PREDICTING_ROWS, ROWS_PER_COLUMN * raw.d)
        Y = self._standardized(raw, wild).sample(size, rng).toarray()
        white = Normal.fit(Y, np.ones(len(Y))).whitening
        columns = self.center, self.scale, self.varies
        return type(self)(*columns, white.matrix, white.mean @ white.matrix)

    def imputed(
        self, raw: Rows, wild: Any, rng: np.random.Generator | None = None
    ) -> Rows:
        """The view with conditional means in its `wild` cells, or draws about them."""
        cells = (wild if raw.index is None else wild[raw.index]).tocoo()
        if (axes := self.axes) is None or not cells.nnz:
            return filled(raw, wild, self.center)

        def predict(block: Block) -> Array:
            Y = dense(block)
            found = completed(Y, axes, self.middle)[np.isnan(Y)]
            return found.clip(-PREDICTING_REACH, PREDICTING_REACH)

        marked = np.bincount(cells.row, minlength=raw.n) > 0
        offsets = self._standardized(raw, wild).where(marked).map_rows(predict)
        if rng is not None:
            deviations = 1 / np.linalg.norm(axes, axis=0)
            offsets += deviations[cells.col] * rng.standard_normal(cells.nnz)
        offsets *= (self.scale * self.varies)[cells.col]
        return raw.patched(in_places_of(raw, cells, self.center[cells.col] + offsets))

    def fenced(self, raw: Rows, fences: Array) -> Rows:
        """New rows, with the cells outside some fences imputed."""
        wild = in_places_of(raw, past_fences(raw, self.center, fences))
        return self.imputed(raw, wild)

    def _standardized(self, raw: Rows, wild: Any) -> Rows:
        rows = exactly_about(filled(raw, wild, np.nan), self.center)
        return rows.divided_by(self.scale).clipped(PREDICTING_REACH)


def past_fences(raw: Rows, center: Array, fences: Array) -> Any:
    """The cells outside the fences in COO form, by how many times as far they lie."""
    if np.isinf(fences).all():
        return sparse.coo_array((raw.n, raw.d))
    center = center.clip(*fences)
    cells = exactly_about(raw, center).cells_outside(*(fences - center))
    with np.errstate(all="ignore"):
        ratios = cells.data / (fences - center)[1 * (cells.data > 0), cells.col]
    cells.data = np.abs(ratios).clip(np.nextafter(1, 2), LARGEST)
    return cells


def in_places_of(raw: Rows, cells: Any, values: Array | bool = True) -> Any:
    """Values at a view's cells, in a CSR array of the shape of X."""
    rows = cells.row if raw.index is None else raw.index[cells.row]
    data = np.full(len(rows), values)
    return sparse.csr_array((data, (rows, cells.col)), raw.X.shape)


def filled(raw: Rows, wild: Any, values: Array | float) -> Rows:
    """The view with one value for each column in its `wild` cells."""
    data = np.broadcast_to(values, raw.d)[wild.indices]
    return raw.patched(sparse.csr_array((data, wild.indices, wild.indptr), wild.shape))
