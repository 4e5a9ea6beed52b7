"""Room for a fit and for copies of X. What can't fit is refused before it is made."""

from math import prod
from shutil import disk_usage
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
import psutil

from .._typing import Array

# A copy of X may take this share of the free memory. A larger one goes to a file.
MEMORY_SHARE = 0.5
# What a fit holds for each row (weights, norms and a few coordinates) and for each
# column (a Krylov basis), however X is stored. Many outlier directions take more.
BYTES_PER_ROW, BYTES_PER_COLUMN = 200, 100


def free_memory() -> int:
    """The bytes that can be allocated now."""
    return psutil.virtual_memory().available


def require_memory(size: float, what: str) -> None:
    """Raise a MemoryError unless this many bytes are free."""
    free = free_memory()
    if size > free:
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB is free. Use fewer rows or columns."
        )


def require_working_memory(n: int, d: int) -> None:
    """Check the room for the vectors that go with a table of this shape."""
    size = BYTES_PER_ROW * n + BYTES_PER_COLUMN * d
    require_memory(size, f"Working on {n:,} rows of {d:,} columns")


def fits_in_memory(size: int) -> bool:
    """Whether there is room for a copy of X with this many bytes."""
    return size <= MEMORY_SHARE * free_memory()


def in_a_file(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An empty array in a nameless file, which lasts as long as it does."""
    size, folder = prod(shape) * dtype.itemsize, gettempdir()
    # Writing to a map on a full disk would kill the process.
    if size > disk_usage(folder).free:
        raise OSError(
            f"A copy of X needs {size / 1e9:,.1f} GB in {folder}. Set TMPDIR to a "
            "folder with that much room."
        )
    with TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)
