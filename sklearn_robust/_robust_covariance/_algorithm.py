"""A robust covariance: screen the rows, and then reweight their outer products."""

from dataclasses import dataclass, replace

import numpy as np

from .._robust_mean._algorithm import estimate
from .._robust_mean._assumptions import Assumptions
from .._robust_mean._columns import scale_sample_size
from .._robust_mean._metric import plain, standardized
from .._rows import Rows, require_memory
from .._rows._entries import LARGEST, dense
from .._typing import Array, Progress, silent
from ._reweight import SHIFT_UNIT, Reweighting
from ._whitening import category_ridge, mean_and_covariance

# A fit holds about 100 matrices of d×d, and each pass costs nd².
MAX_COLUMNS = 1024
# The standardised copy of X, and two whitened ones with their temporaries.
BYTES_PER_ENTRY = 32


@dataclass(frozen=True)
class RobustScatter:
    """The rows' `masses`, which are worth `n` rows, and their moments.

    `covariance` is that of the columns divided by `scale`.
    """

    masses: Array
    n: float
    location: Array
    scale: Array
    covariance: Array
    n_iter: int
    stop_reason: str


def robust_scatter(
    raw: Rows,
    epsilon: float,
    *,
    max_shift: float,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress = silent,
    standardize: bool = True,
    unit: float = SHIFT_UNIT,
) -> RobustScatter:
    """The mean and covariance of rows of which an ε share may be bad."""
    require_memory(BYTES_PER_ENTRY * raw.n * raw.d, "The whitened copies of X")
    # Whitening by a far group hides it, so the mean's test sees the rows first.
    n_scaling = scale_sample_size(raw, epsilon) if standardize else None
    metric = (standardized if standardize else plain)(raw, epsilon, rng)
    assumed = Assumptions(n_scaling=n_scaling)
    screen = estimate(raw, metric, epsilon, assumed, max_shift=np.inf, rng=rng)

    rows = formed(metric.for_scoring.view(raw))
    ridge = category_ridge(metric)
    loop = Reweighting(rows, epsilon, ridge, max_shift, max_iter, rng, progress, unit)
    masses, reason = loop.run(screen.shares * raw.masses)
    if screen.stop_reason == "too_many_outliers":
        reason = screen.stop_reason
    mean, covariance = mean_and_covariance(rows, masses)
    scale = np.ones(raw.d) * metric.for_scoring.column_stretch
    location, n = metric.center + scale * mean, loop.worth * masses.sum()
    return RobustScatter(masses, n, location, scale, covariance, loop.n_iter, reason)


def formed(rows: Rows) -> Rows:
    """A view as a float64 array in memory, with entries that are safe to square."""
    exact = replace(rows, precise=True).within(LARGEST)
    Y = exact.map_rows(lambda Y: dense(Y).T.copy("K")).T
    return Rows(Y, threads=rows.threads, caps=rows.caps)
