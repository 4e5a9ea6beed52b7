"""Where to cut a line, from the released histogram of the rows along it.

As in the robust mean, honest rows only thin out away from their middle. So a density
that rises again, by more than its noise, shows a group that stands apart.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..._robust.columns import APART_SLACK
from ..._robust.loop import RISE
from ..._typing import Array

# Densities are averaged over this many bins, and a rise must top this many deviations.
WINDOW, SURE_RISE = 5, 3.0
# A valley is a gap if the density beyond it is this many times its own.
GAP_DEPTH = 5.0
# Nothing this many column scales from zero is cut, or rare categories would be.
NEAREST_CUT = 1.5


def limits(
    counts: Array, edges: Array, noise: float, epsilon: float, mode_variance: float
) -> tuple[float, float]:
    """The stretch to keep of a line, whose bins' `edges` are in column scales.

    A group is left alone if it is well over an `epsilon` share of the rows, or if no
    gap precedes it and it holds under `mode_variance` times the variance of a column,
    or of the rows before it.
    """
    terms = noise, epsilon, mode_variance
    return -_upper(counts[::-1], -edges[::-1], *terms), _upper(counts, edges, *terms)


def _upper(
    counts: Array, edges: Array, noise: float, epsilon: float, mode_variance: float
) -> float:
    total, places = counts.sum(), edges[1:] / 2 + edges[:-1] / 2
    middle = int(np.searchsorted(counts.cumsum(), total / 2))
    smooth = uniform_filter1d(counts, WINDOW).round(6)[middle:]
    counts, places, widths = counts[middle:], places[middle:], np.diff(edges)[middle:]
    density = smooth / widths
    error = np.sqrt((noise**2 + smooth) / WINDOW) / widths
    start = 0
    while start < len(density):
        floor = np.minimum.accumulate(density[start:])
        rises = (density - SURE_RISE * error)[start:] > RISE * floor
        if not rises.any():
            break
        peak = start + int(rises.argmax())
        lowest = start + np.flatnonzero(density[start:peak] == floor[peak - start])
        cut = lowest[len(lowest) // 2]
        beyond = counts[cut:]
        gap = GAP_DEPTH * density[cut] < density[cut:].max()
        inner = counts[:cut] @ (places[:cut] - places[0]) ** 2 / counts[:cut].sum()
        added = beyond @ (places[cut:] ** 2 - places[0] ** 2) / total
        heavy = added >= mode_variance * max(inner, 1)
        if beyond.sum() <= APART_SLACK * epsilon * total and (heavy or gap):
            return max(float(places[cut]), NEAREST_CUT)
        start = peak
    return np.inf
