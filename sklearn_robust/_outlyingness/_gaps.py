"""Gaps in a tail of ascending values, in robust deviations from their median."""

import numpy as np
from scipy.special import ndtri

from .._robust_mean import EVIDENCE
from .._typing import Array

# The standard deviation of a normal vector's length, in any high dimension.
LENGTH_SPREAD = 0.5**0.5
# Nothing nearer the median than this is an outlier.
NEAREST = 1.5
# A gap must be this wide, and this many times wider than any step in the bulk, or the
# space between two integers would pass for one.
MIN_WIDTH, MIN_STEPS = 1.0, 2
# A gap must reach this multiple of its inner edge, and is judged against at least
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
    """Cut in a gap if the rows past it, at most `most`, are too far for the tail.

    Past any point of a tail like x⁻ᵃ, the logarithm of a row's ratio to that point is
    exponential with mean 1/a. The rows inside a gap estimate that mean (Hill). Those
    past it are tested as one block, so that they can't mask each other.
    """
    top = np.maximum(z[max(np.searchsorted(z, NEAREST) - 1, 0) :][::-1], NEAREST)
    logs, ratios = np.log(top), top[:-1] / top[1:]
    wide = (ratios >= MIN_GAP_RATIO) & (-np.diff(top) >= min_width)
    # The widest first, or it would lend its evidence to any gap inside it.
    for j in sorted(np.flatnonzero(wide[:most]) + 1, key=lambda j: -ratios[j - 1]):
        count = GAP_NEIGHBOURS + 2 * j
        inside = logs[j : j + count + 1]
        usual = max(np.sum(inside - inside[-1]) / count, 1 / STEEPEST_TAIL)
        excess = max(np.mean(logs[:j] - logs[j]) / usual, 1)
        if j * (excess - 1 - np.log(excess)) >= EVIDENCE:
            inner = gap_fence(z[:-j], most - int(j), min_width)
            return min(float(top[j - 1] + top[j]) / 2, inner)
    return np.inf
