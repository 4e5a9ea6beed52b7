"""X with a few of its cells replaced, in an array that is read as X is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array
from ._blocks import read


@dataclass(frozen=True)
class Patched:
    """Blocks of X, with the values that the sparse array `cells` stores."""

    X: Any
    cells: Any
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def __getitem__(self, key: tuple[slice | Array, slice]) -> Array:
        block = read(self.X, *key)
        # Rows that were gathered are already a copy.
        own = isinstance(self.X, np.ndarray) and not np.may_share_memory(block, self.X)
        return with_cells(block, self.cells[key], self.dtype, copy=not own)


def with_cells(
    block: Array, cells: Any, dtype: np.dtype[Any], *, copy: bool = True
) -> Array:
    """A block with the values that a sparse array of its shape stores."""
    block, cells = np.array(block, dtype, copy=copy or None), cells.tocoo(copy=False)
    block[cells.row, cells.col] = cells.data
    return block
