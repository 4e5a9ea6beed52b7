"""Where to cut a line, from a released histogram of the rows along it.

The robust mean judges a stand-in sample that is drawn from the histogram.
"""

import numpy as np
from scipy.special import ndtri

from .._robust_mean._algorithm import estimate
from .._robust_mean._assumptions import Assumptions
from .._robust_mean._groups import modes
from .._robust_mean._metric import plain
from .._rows import Rows
from .._typing import Array

# With fewer stand-ins than this, in all or in a second mode, there is no evidence.
MIN_STAND_INS = 15
# Stand-ins are blurred by this many column scales, and nothing this near zero is cut.
# Otherwise counts and rare categories would stand apart.
BLUR, NEAREST_CUT = 0.2, 1.5
# A second mode is this much denser than the valley before it.
MIN_RISE = 1.5


def limits(
    counts: Array, edges: Array, unit: float, epsilon: float, mode_variance: float
) -> tuple[float, float]:
    """The stretch to keep of a line on which a column's scale measures `unit`.

    A second mode is left alone unless it holds `mode_variance` columns' variance.
    """
    total, rng = np.append(0, counts.cumsum()), np.random.default_rng(0)
    if total[-1] < MIN_STAND_INS:
        return -np.inf, np.inf
    places = np.interp(np.arange(0.5, total[-1]), total, edges)
    values = np.sort(rng.normal(places, BLUR * unit))
    sample = Rows(values[:, None])
    metric = plain(sample, epsilon, rng)
    core = float(np.median(np.abs(values - modes(values[None])))) / ndtri(0.75)
    heavy, normal = (
        estimate(sample, metric, epsilon, assumed, max_shift=np.inf, rng=rng)
        for assumed in (Assumptions(suspicious=True), Assumptions(core, spherical=True))
    )

    def upper_limit(side: int) -> float:
        ascending = side * values[::side]
        # A tail that is merely not normal is cut only where it holds a second mode.
        limit = _before_second_mode(ascending, _n_dropped(normal.support[::side]))
        added = ascending[ascending > limit] ** 2 - np.median(ascending) ** 2
        if added.sum() < mode_variance * len(values) * unit**2:
            limit = np.inf
        n_dropped = _n_dropped(heavy.support[::side])
        if n_dropped:
            pair = np.arcsinh(ascending[-n_dropped - 1 :][:2] / unit)
            limit = min(limit, unit * float(np.sinh(pair.mean())))
        return max(limit, NEAREST_CUT * unit)

    return -upper_limit(-1), upper_limit(1)


def _n_dropped(support: Array) -> int:
    """How many stand-ins were dropped from the top."""
    return int(support[::-1].argmax())


def _before_second_mode(ascending: Array, n_dropped: int) -> float:
    """The sparsest place in a dropped tail, if the density rises again beyond it."""
    run = max(n_dropped // 4, 2 * MIN_STAND_INS)
    tail = ascending[-n_dropped - run :]
    if n_dropped < run or len(tail) <= 2 * run:
        return np.inf
    widths = tail[run:] - tail[:-run]
    rises = widths[:-run] / np.minimum.accumulate(widths[::-1])[::-1][run:]
    start = rises.argmax()
    if rises[start] < MIN_RISE:
        return np.inf
    return float(tail[start] + tail[start + run]) / 2
