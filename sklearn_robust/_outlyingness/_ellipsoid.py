"""Outliers that break the columns' correlations, and so stand out along no top axis."""

from math import sqrt

import numpy as np
from scipy.special import chdtri

from .._robust_mean._columns import TIED_SHARE
from .._rows import Rows
from .._typing import Array
from ._gaps import MIN_GAP_RATIO, center_and_spread, gap_fence, min_width

# A covariance is fitted only with this many rows a column, and at most this many
# columns, past which it would cost more than the robust mean.
ROWS_PER_COLUMN, MAX_COLUMNS = 5, 100
# Rows enough for that covariance, and concentration steps enough to settle it.
CORE_SAMPLE, N_STEPS = 5000, 6
# Directions with less than this share of the top variance are exact sums, which are no
# evidence.
FLAT = 1e-5
# A tied column's other values lie at most about this many deviations out, so that a
# category is no outlier. Fewer rows than this at the median are no tie.
CATEGORY_REACH, MIN_TIES = 2.0, 5
# An outlier lies this many median distances out, well past the bias of fitting a core,
# and beyond where any normal row would with this probability.
MIN_MEDIANS, FALSE_ALARM = 3.0, 1e-6


def enclosing_ellipsoid(
    rows: Rows, support: Array, n_good: int, margin: float
) -> tuple[Array, Array]:
    """Axes A and a point m, such that a row y is an outlier if |A y − m| exceeds 1.

    With no outlier, the boundary is `margin` times as far out as any row of `support`.
    """
    if rows.d > min(MAX_COLUMNS, rows.n / ROWS_PER_COLUMN):
        return np.empty((0, rows.d)), np.empty(0)
    # The core with the highest breakdown point, which also doesn't depend on ε.
    core = (rows.n + rows.d + 1) // 2
    axes, middle = _concentrate(rows.where(support), min(core / support.sum(), 1))
    if not len(axes):
        return axes, middle

    distances = np.sort(rows.where(support).distances(axes, middle))
    center, spread = center_and_spread(distances)
    normal = sqrt(chdtri(len(axes), FALSE_ALARM / rows.n) / chdtri(len(axes), 0.5))
    nearest = center * max(MIN_MEDIANS, normal)
    most = max(len(distances) - n_good, 0)

    limit = max(margin * distances[-1], nearest)
    gaps = (distances[1:] > nearest) & (distances[1:] > MIN_GAP_RATIO * distances[:-1])
    gaps[: len(gaps) - most] = False
    if spread > 0 and support.all():
        # Until some rows are known to be bad, a gap must also be too wide for chance.
        z = (distances - center) / spread
        gaps &= z[1:] > gap_fence(z, most, min_width(z))
    if spread > 0 and gaps.any():
        limit = distances[gaps.argmax() :][:2].mean()
    return axes / limit, middle / limit


def _concentrate(rows: Rows, share: float) -> tuple[Array, Array]:
    """Whiten the most compact `share` of the rows, by the MCD's concentration steps."""
    sample = rows.take(np.arange(0, rows.n, 1 + rows.n // CORE_SAMPLE))
    distances = sample.norms()
    sample, unit = sample.in_safe_unit(float(distances.max()))
    floor = np.diag(_tied_variances(sample))
    for _ in range(N_STEPS):
        core = distances <= np.quantile(distances, share)
        mean, moment = (total / core.sum() for total in sample.moments(core * 1.0))
        values, vectors = np.linalg.eigh(moment - np.outer(mean, mean) + floor)
        wide = values > FLAT * max(values[-1], 0)
        axes = (vectors[:, wide] / np.sqrt(values[wide])).T
        distances = sample.distances(axes, axes @ mean)
    return axes / unit, axes @ mean


def _tied_variances(rows: Rows) -> Array:
    """Added variance for each tied column, whose other values the core may lack."""
    counts, squares = rows.sum_blocks(
        lambda Y: np.stack([(Y != 0).sum(axis=0), (Y * Y).sum(axis=0)])
    )
    tied = rows.n - counts >= max(2 * TIED_SHARE * rows.n, MIN_TIES)
    return tied * squares / np.maximum(counts, 1) / CATEGORY_REACH**2
