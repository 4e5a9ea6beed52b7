"""The noisy second moment of rows clipped to an L2 ball."""

from math import sqrt
from operator import imul

import numpy as np

from .._rows import Block, LazyRows, Rows, dense, map_entries
from .._typing import Array
from .._whitening import symmetric_roots
from ..privacy._internal import Ledger, Sensitivity
from ._clipping import Ball, blocked_sensitivity, grid_steps
from ._radius import FAR_OCTAVES, private_radius
from ._shares import SHARES

# For a wider matrix, the noise alone takes too long to draw.
MAX_MOMENT_WIDTH = 800
# Eigenvalues under this share of the top one are rounding error.
ROUNDING_FLOOR = 1e-9


def private_moment(
    rows: Rows | LazyRows,
    weights: Array,
    ledger: Ledger,
    name: str,
    share: float,
    noise: float,
    octaves: tuple[float, float] = FAR_OCTAVES,
) -> tuple[Array, float]:
    """The second moment of the clipped rows of weight 1, and its noise's spectral norm.

    The radius is chosen first, out of the same share, at the price of some `noise`.
    """
    steps, ball = grid_steps(rows.n), Ball("l2", rows.d)
    choosing, sizes = SHARES["radius"] * share, ball.sizes(rows) * weights
    terms = sizes, ledger, f"{name}_radius", choosing
    radius = private_radius(*terms, sqrt(rows.d), noise, octaves)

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
    packed, _ = ledger.noisy(name, packed, sensitivity, share - choosing, steps)
    moment, unit = np.zeros_like(total), radius**2 / rows.n
    moment[upper] = unit * packed / stretch
    return moment + np.triu(moment, 1).T, unit * moment_noise(rows.d, ledger, share)


def moment_noise(d: int, ledger: Ledger, share: float) -> float:
    """The spectral norm of the noise in a sum of outer products, in squared radii."""
    sensitivity = Sensitivity(l1=sqrt(d * (d + 1)), l2=sqrt(2))
    return sqrt(2 * d) * ledger.deviation(sensitivity, (1 - SHARES["radius"]) * share)


def inverse_root(moment: Array, noise: float) -> Array:
    """The whitener of a noisy moment, with no eigenvalue under the noise."""
    return symmetric_roots(moment, noise, ROUNDING_FLOOR)[0]
