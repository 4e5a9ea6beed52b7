"""Refusing a request that can't fit, before anything is allocated for it."""

import psutil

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
