"""Gaps in a tail of ascending values, in robust deviations from their median."""

import numpy as np
from scipy.special import ndtri

from .._robust_mean._groups import EVIDENCE
from .._typing import Array

# Nothing nearer the median than this is an outlier.
NEAREST = 1.5
# A gap must be this wide, and this many times wider than any step in the bulk, or the
# space between two integers would pass for one.
MIN_WIDTH, MIN_STEPS = 1.0, 2
# A gap must reach this multiple of its inner edge, and is judged against the spacing of
# this many rows inside it. No tail is taken to fall faster than x⁻⁸, a normal's at 2.6.
MIN_GAP_RATIO, GAP_NEIGHBOURS, STEEPEST_TAIL = 1.25, 20, 8.0


def center_and_spread(ascending: Array) -> tuple[float, float]:
    """The median, and the median absolute deviation in normal standard deviations."""
    n = len(ascending)
    center = (ascending[(n - 1) // 2] + ascending[n // 2]) / 2
    # The half of the values nearest the median is a run, so try every run.
    reach = np.maximum(ascending[n // 2 :] - center, center - ascending[: n - n // 2])
    return float(center), float(reach.min() / ndtri(0.75))


def min_width(z: Array) -> float:
    """The narrowest gap that the steps between ascending values allow."""
    first, last = np.searchsorted(z, [-1, 1])
    return max(MIN_WIDTH, MIN_STEPS * np.diff(z[first:last]).max(initial=0))


def gap_fence(z: Array, most: int, min_width: float) -> float:
    """Cut in the innermost empty stretch that is too wide for the tail before it.

    In a tail like x⁻ᵃ, j·log(z₍ⱼ₎ / z₍ⱼ₊₁₎) is exponential with mean 1/a, counting j
    from the top (Rényi). The rows just inside a gap estimate that mean (Hill).
    """
    top = np.maximum(z[max(np.searchsorted(z, NEAREST) - 1, 0) :][::-1], NEAREST)
    ratios = top[:-1] / top[1:]
    for j in np.flatnonzero(ratios[:most] >= MIN_GAP_RATIO)[::-1]:
        nearby = ratios[j : j + 1 + GAP_NEIGHBOURS]
        spacings = np.arange(j + 1, j + 1 + len(nearby)) * np.log(nearby)
        usual = max(spacings[1:].sum() / GAP_NEIGHBOURS, 1 / STEEPEST_TAIL)
        if spacings[0] > EVIDENCE * usual and top[j] - top[j + 1] >= min_width:
            return float(top[j] + top[j + 1]) / 2
    return np.inf
