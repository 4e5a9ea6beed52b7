"""The noisy second moment of rows clipped to an L2 ball."""

from math import sqrt
from operator import imul

import numpy as np

from .._rows import Block, LazyRows, Rows, dense, map_entries
from .._typing import Array
from .._whitening import symmetric_roots
from ..privacy._internal import Ledger, Sensitivity
from ._clipping import Ball, blocked_sensitivity, grid_steps

# For a wider matrix, the noise alone takes too long to draw.
MAX_MOMENT_WIDTH = 800
# Eigenvalues under this share of the top one are rounding error.
ROUNDING_FLOOR = 1e-9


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
    sensitivity = blocked_sensitivity(sqrt(2), len(packed), rows)
    moment = np.zeros_like(total)
    moment[upper] = ledger.noisy(name, packed, sensitivity, share, steps)[0] / stretch
    return (moment + np.triu(moment, 1).T) * (radius**2 / rows.n)


def moment_noise(d: int, ledger: Ledger, share: float) -> float:
    """The spectral norm of the noise in a sum of outer products, in squared radii."""
    sensitivity = Sensitivity(l1=sqrt(d * (d + 1)), l2=sqrt(2))
    return sqrt(2 * d) * ledger.deviation(sensitivity, share)


def inverse_root(moment: Array, noise: float) -> Array:
    """The whitener of a noisy moment, with no eigenvalue under the noise."""
    return symmetric_roots(moment, noise, ROUNDING_FLOOR)[0]
