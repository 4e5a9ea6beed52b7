"""Shrinking a noisy estimate toward zero."""

import numpy as np

from .._typing import Array


def james_stein(estimate: Array, variance: float) -> Array:
    """The share of an estimate that noise of this variance an entry can't explain."""
    energy = float(np.vdot(estimate, estimate))
    noise = estimate.size * variance
    return estimate * (energy and max(1 - noise / energy, 0))
