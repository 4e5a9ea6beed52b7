"""Outliers in a small table, by the concentration steps of Rousseeuw's MCD.

Among so few rows no spectrum shows a group, and a tight one can pass for the core of a
trimmed covariance. Starting from the rows nearest the median avoids a far one.
"""

from math import sqrt

import numpy as np
from scipy.special import chdtri

from .._columns import count_good
from .._robust_covariance import materialized
from .._robust_mean import Metric
from .._rows import IncompleteRows, Rows
from .._typing import Array
from .._whitening import ROWS_PER_COLUMN, Whitening
from ._ellipsoid import ROUNDS, Ellipsoid
from ._gaps import MIN_GAP_RATIO, center_and_spread, gap_fence, min_width

MAX_ROWS = 100
# An outlier lies this many median distances out, well past the bias of fitting a core,
# and beyond where any normal row would with this probability.
MIN_MEDIANS, FALSE_ALARM = 3.0, 1e-6


def of_core(
    rows: Rows, metric: Metric, epsilon: float
) -> list[tuple[Ellipsoid, float]]:
    """The most compact half's ellipsoid and a limit, if some rows lie past a gap."""
    n, d = rows.n, rows.d
    if not ROWS_PER_COLUMN * d <= n <= MAX_ROWS or isinstance(rows, IncompleteRows):
        return []
    rows, size = materialized(rows), (n + d + 1) // 2
    distances: Array = rows.norms()
    for _ in range(ROUNDS):
        core = distances <= np.sort(distances)[size - 1]
        moments = rows.mean_and_covariance(core / core.sum())
        fit = Whitening.of(*moments, metric.grain**2, np.inf)
        axes, middle = fit.matrix, fit.matrix @ fit.mean
        distances = rows.distances(axes, middle)

    distances, good = np.sort(distances), count_good(n, epsilon)
    center, spread = center_and_spread(distances)
    if not (spread > 0 and np.isfinite(distances[-1])):
        return []
    z = (distances - center) / spread
    normal = sqrt(chdtri(d, FALSE_ALARM / n) / chdtri(d, 0.5))
    far = np.maximum(center * max(MIN_MEDIANS, normal), MIN_GAP_RATIO * distances[:-1])
    gaps = (distances[1:] > far) & (z[1:] > gap_fence(z, n - good, min_width(z)))
    if not gaps.any():
        return []
    ellipsoid = Ellipsoid(
        axes=axes, middle=middle, center=center, spread=spread, white=True
    )
    return [(ellipsoid, float(z[gaps.argmax() :][:2].mean()))]
