"""Noisy sums of gradients, and of their outer products, once clipped to an L2 ball.

The sums run in BLAS. Each block's is rounded onto a grid on which their total is exact,
so only the block that holds a replaced row can differ, and by a bounded rounding error.
The rows' entries and the slopes must lie within ±LARGEST.
"""

from math import sqrt

import numpy as np

from .._rows._entries import dense
from .._sco._design import Design, Gradients
from .._typing import Array
from ..privacy._ledger import Ledger, Sensitivity
from ._clipping import LARGEST, grid_steps


def lengths(gradients: Gradients) -> Array:
    """Each gradient's length, rounded up where a square may have vanished."""
    slopes = np.sqrt(np.einsum("ij,ij->j", gradients.slopes, gradients.slopes))
    features = np.maximum(gradients.design.lengths, 1 / LARGEST)
    return np.maximum(slopes, 1 / LARGEST) * features


def private_sum(
    gradients: Gradients, radius: float, ledger: Ledger, name: str, share: float
) -> tuple[Array, float]:
    """The noisy sum in units of `radius`, and the standard deviation of its noise."""
    design, steps = gradients.design, grid_steps(gradients.n)
    combine = design.basis.combine
    total = design.rows.sum_blocks(
        lambda Y, slopes: np.trunc(steps * combine(Y, slopes)),
        _in_unit_ball(gradients, radius).slopes,
    )
    sensitivity = _sensitivity(2, total.size, design)
    noisy = ledger.noisy(name, total.ravel() / steps, sensitivity, share, steps)
    return noisy, ledger.deviation(sensitivity, share)


def private_moment(
    gradients: Gradients, radius: float, ledger: Ledger, name: str, share: float
) -> Array:
    """The noisy mean of the clipped gradients' outer products."""
    steps = grid_steps(gradients.n)
    total = _in_unit_ball(gradients, radius).sum_blocks(
        lambda G: np.trunc(steps * dense(G.T @ G))
    )
    # With the entries off the diagonal counted twice, the triangle's L2 norm is the
    # matrix's Frobenius norm, in which two unit outer products are at most √2 apart.
    upper = np.triu_indices(gradients.d)
    stretch = np.where(upper[0] == upper[1], 1, sqrt(2))
    packed = np.trunc(total[upper] * stretch) / steps
    sensitivity = _sensitivity(sqrt(2), len(packed), gradients.design)
    moment = np.zeros_like(total)
    moment[upper] = ledger.noisy(name, packed, sensitivity, share, steps) / stretch
    return (moment + np.triu(moment, 1).T) * (radius**2 / gradients.n)


def moment_noise(d: int, ledger: Ledger, share: float) -> float:
    """The spectral norm of the noise in a sum of outer products, in squared radii."""
    sensitivity = Sensitivity(l1=sqrt(d * (d + 1)), l2=sqrt(2))
    return sqrt(2 * d) * ledger.deviation(sensitivity, share)


def _in_unit_ball(gradients: Gradients, radius: float) -> Gradients:
    return gradients.times(1 / np.maximum(lengths(gradients), radius))


def _sensitivity(diameter: float, size: int, design: Design) -> Sensitivity:
    """A diameter, and what rounding in one block and onto the grid can add to it."""
    height = design.rows.block_height
    whitener = design.basis.whitener
    condition = 1 if whitener is None else np.linalg.cond(whitener, "fro")
    depth = height + design.width + size + 8
    in_block = 4 * height * depth * np.finfo(float).eps * condition
    l2 = float(diameter + in_block + 8 * sqrt(size) / grid_steps(design.rows.n))
    return Sensitivity(l1=l2 * sqrt(size), l2=l2)
