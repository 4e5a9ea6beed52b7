"""Which of the rows that stood apart an interval must still allow for.

Real tails are lumpy, so a group just past the end of one may be honest, and another
sample may show no valley before it. The estimate leaves it out, but the interval
reaches to what it would give.
"""

import numpy as np

from ..._typing import Array

# On clean real tables, most groups that stand apart lie under this many times as far
# out as the farthest inlier. Beside normal inliers that is six or seven deviations.
NEAR = 2.0


def doubtful(distances: Array, inliers: Array, apart: Array) -> Array:
    """The rows `apart` that may be the end of the `inliers`' own tail, as a mask."""
    limit = NEAR * distances[inliers].max()
    # They are judged together, or the near side of every far group would pass.
    rows = apart & (distances < NEAR * limit)
    return rows & (rows.any() and np.median(distances[rows]) < limit)
