"""Sums whose rounding adds nothing, or a known amount, to one row's effect.

A sum that runs in BLAS is taken a block at a time. Each block's is rounded onto a grid
on which their total is exact, so only the block that holds a replaced row can differ.
"""

from math import sqrt

import numpy as np

from ..._rows import LazyRows, Rows
from ...privacy._internal import Sensitivity


def grid_steps(n: int) -> float:
    """How finely to divide 1, for any sum of n numbers that size to be exact."""
    return 2.0 ** (np.finfo(float).nmant - n.bit_length())


def blocked_sensitivity(
    diameter: float, size: int, rows: Rows | LazyRows, condition: float = 1.0
) -> Sensitivity:
    """A diameter, and what rounding in one block and onto the grid can add to it."""
    height = rows.block_height
    depth = height + rows.d + size + 9
    in_block = 4 * height * depth * np.finfo(float).eps * condition
    l2 = float(diameter + in_block + 8 * sqrt(size) / grid_steps(rows.n))
    return Sensitivity(l1=l2 * sqrt(size), l2=l2)
