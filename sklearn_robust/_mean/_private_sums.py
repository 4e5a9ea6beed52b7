"""Noisy sums of gradients, and of rows' outer products, once clipped to an L2 ball.

The sums run in BLAS. Each block's is rounded onto a grid on which their total is exact,
so only the block that holds a replaced row can differ, and by a bounded rounding error.
A gradient's features and slopes must lie within ±LARGEST.
"""

from math import sqrt
from operator import imul

import numpy as np

from .._rows import LazyRows, Rows
from .._rows._entries import Block, dense, map_entries
from .._sco._design import Gradients
from .._typing import Array
from ..privacy._ledger import Ledger, Sensitivity
from ._clipping import LARGEST, Ball, grid_steps

# For a wider matrix, the noise alone takes too long to draw.
MAX_MOMENT_WIDTH = 800
# Eigenvalues under this share of the top one are rounding error.
ROUNDING_FLOOR = 1e-9


def lengths(gradients: Gradients) -> Array:
    """Each gradient's length, rounded up where a square may have vanished."""
    slopes = np.sqrt(np.einsum("ij,ij->j", gradients.slopes, gradients.slopes))
    features = np.maximum(gradients.design.lengths, 1 / LARGEST)
    return np.maximum(slopes, 1 / LARGEST) * features


def private_sum(
    gradients: Gradients, radius: float, ledger: Ledger, name: str, share: float
) -> tuple[Array, float]:
    """The noisy sum in units of `radius`, and the standard deviation of its noise."""
    design, steps = gradients.design, grid_steps(gradients.design.rows.n)
    combine = design.basis.combine
    total = design.rows.sum_blocks(
        lambda Y, slopes: np.trunc(steps * combine(Y, slopes)),
        gradients.times(1 / np.maximum(lengths(gradients), radius)).slopes,
    )
    whitener = design.basis.whitener
    condition = 1 if whitener is None else np.linalg.cond(whitener, "fro")
    sensitivity = _sensitivity(2, total.size, design.rows, condition)
    noisy = ledger.noisy(name, total.ravel() / steps, sensitivity, share, steps)
    return noisy, ledger.deviation(sensitivity, share)


def private_moment(
    rows: Rows | LazyRows,
    weights: Array,
    radius: float,
    ledger: Ledger,
    name: str,
    share: float,
) -> Array:
    """The noisy sum, over n, of the outer products of the clipped rows of weight 1."""
    steps, ball = grid_steps(rows.n), Ball("l2", rows.d)

    def outer_products(Y: Block, weights: Array) -> Array:
        Z = map_entries(ball.clip(Y, radius), imul, weights / radius)
        return np.trunc(steps * dense(Z.T @ Z))

    total = rows.sum_blocks(outer_products, weights)
    # With the entries off the diagonal counted twice, the triangle's L2 norm is the
    # matrix's Frobenius norm, in which two unit outer products are at most √2 apart.
    upper = np.triu_indices(rows.d)
    stretch = np.where(upper[0] == upper[1], 1, sqrt(2))
    packed = np.trunc(total[upper] * stretch) / steps
    sensitivity = _sensitivity(sqrt(2), len(packed), rows)
    moment = np.zeros_like(total)
    moment[upper] = ledger.noisy(name, packed, sensitivity, share, steps) / stretch
    return (moment + np.triu(moment, 1).T) * (radius**2 / rows.n)


def moment_noise(d: int, ledger: Ledger, share: float) -> float:
    """The spectral norm of the noise in a sum of outer products, in squared radii."""
    sensitivity = Sensitivity(l1=sqrt(d * (d + 1)), l2=sqrt(2))
    return sqrt(2 * d) * ledger.deviation(sensitivity, share)


def inverse_root(moment: Array, noise: float) -> Array:
    """The whitener of a noisy moment, with no eigenvalue under the noise."""
    values, vectors = np.linalg.eigh(moment)
    values = np.maximum(values, max(noise, ROUNDING_FLOOR * values[-1]))
    return vectors / np.sqrt(values) @ vectors.T


def _sensitivity(
    diameter: float, size: int, rows: Rows | LazyRows, condition: float = 1.0
) -> Sensitivity:
    """A diameter, and what rounding in one block and onto the grid can add to it."""
    height = rows.block_height
    depth = height + rows.d + size + 9
    in_block = 4 * height * depth * np.finfo(float).eps * condition
    l2 = float(diameter + in_block + 8 * sqrt(size) / grid_steps(rows.n))
    return Sensitivity(l1=l2 * sqrt(size), l2=l2)
