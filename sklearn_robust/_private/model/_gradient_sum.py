"""The noisy sum of gradients clipped to an L2 ball, with no gradient formed.

A gradient's features and slopes must lie within ±LARGEST.
"""

import numpy as np

from ..._rows import LARGEST, Block
from ..._sco import Gradients
from ..._typing import Array
from ...privacy._internal import Ledger
from ..mean import blocked_sensitivity, grid_steps


def lengths(gradients: Gradients) -> Array:
    """Each gradient's length, rounded up where a square may have vanished."""
    return _lengths(gradients.slopes, gradients.design.lengths)


def _lengths(slopes: Array, feature_lengths: Array) -> Array:
    slope_lengths = np.sqrt(np.einsum("ij,ij->j", slopes, slopes))
    return np.maximum(slope_lengths, 1 / LARGEST) * feature_lengths.clip(1 / LARGEST)


def private_sum(
    gradients: Gradients, radius: float, ledger: Ledger, name: str, share: float
) -> tuple[Array, float]:
    """The noisy sum in units of `radius`, and the standard deviation of its noise."""
    design, steps = gradients.design, grid_steps(gradients.design.rows.n)
    basis = design.basis

    def clipped_sum(Y: Block, slopes: Array, known: Array | None = None) -> Array:
        sizes = _lengths(slopes, basis.lengths(Y) if known is None else known)
        return np.trunc(steps * basis.combine(Y, slopes / np.maximum(sizes, radius)))

    # A length from an earlier pass clips a row only if the row can't have moved since.
    known = [design.lengths] if design.rows.stable else []
    total = design.rows.sum_blocks(clipped_sum, gradients.slopes, *known)
    condition = 1 if basis.whitener is None else np.linalg.cond(basis.whitener, "fro")
    sensitivity = blocked_sensitivity(2, total.size, design.rows, condition)
    noisy = ledger.noisy(name, total.ravel() / steps, sensitivity, share, steps)
    return noisy, ledger.deviation(sensitivity, share)
