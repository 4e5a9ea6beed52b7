"""X with a few of its cells replaced, in an array that is read as X is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array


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
        return with_cells(self.X[key], self.cells[key], self.dtype)


def with_cells(block: Array, cells: Any, dtype: np.dtype[Any]) -> Array:
    """A copy of a block, with the values that a sparse array of its shape stores."""
    block, cells = np.array(block, dtype), cells.tocoo()
    block[cells.row, cells.col] = cells.data
    return block
