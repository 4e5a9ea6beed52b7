"""The limit on a covariance: how much variance the tails may add along any one line.

A line's *bulk* is the 1 − 2ε of the rows that lie nearest its median, so bad rows can
hardly widen it. The rows that are kept may have

    short side's variance + long side's / room for skew
        ≤  HEAVIEST · (bulk variance + ridge) · room for chance,

where the bulk variance is scaled to be that of a whole normal line. Each line has its
own limit, so a table with many honest tails has as much room for each as one with few.

Whitening brings even remote poison to an ordinary size, so the heaviest lines must be
searched for. Of whitened rows z, the farthest ε along u hold at most

    E[((uᵀz)² − c)₊] + εc

of the variance, for any c. That is convex in u, so each power step raises it.
"""

from math import sqrt

import numpy as np
from scipy.special import chdtr, chdtri

from ..._rows import Rows
from ..._typing import Array
from ...sdp._internal import trimmed_mean
from ..loop import EXACT, Allowance

# Tails may double a line's variance, about as those of Student's t with 3 degrees do.
HEAVIEST = 2.0
# A skewed bulk foretells a long tail on that side. The room is the squared ratio of its
# two shoulders, from what poison alone can give a normal line up to a limit.
POISON_RATIO, MAX_ROOM = 1.3, 16.0
# The heavier half of the lines go on after each of these steps, down to this many.
STEPS, SURVIVORS = 5, 16
# So many rows are starts too. One of them is bad in 96% of searches, if a tenth are.
N_STARTS = 32


def heavy_lines(white: Rows, starts: Array, masses: Array, share: float) -> Array:
    """Unit vectors along which a `share` of some whitened rows holds most variance."""
    cut, weights = float(chdtri(1, share)), (masses / masses.sum()).astype(white.dtype)

    def pulls(Z: Array, w: Array) -> Array:
        Y = lines @ Z.T
        far = w * (np.square(Y) > cut)
        return np.column_stack([far * Y @ Z, far.sum(axis=1)])

    # Any other line that poison takes is near some of its own rows.
    drawn = white.X[np.random.default_rng(0).choice(np.flatnonzero(masses), N_STARTS)]
    lines = _unit(np.vstack([starts, drawn]))
    for _ in range(STEPS):
        lines = lines.astype(white.dtype)
        sums = white.sum_blocks(pulls, weights)
        held = np.vecdot(sums[:, :-1], lines) - cut * sums[:, -1]
        best = np.argsort(-held)[: max(len(lines) // 2, SURVIVORS)]
        lines = _unit(np.where(sums[:, -1:] > 0, sums[:, :-1], lines)[best])
    return lines


def loads(line: Array, masses: Array, ridge: float, allowance: Allowance) -> Array:
    """For each row, the variance of it and all nearer rows, over what is allowed."""
    total, order = masses.sum(), np.argsort(line)
    shoulder = (allowance.bad + allowance.total - allowance.floor) / 2 / allowance.total
    ranks = total * np.array([shoulder, 1 / 2, 1 - shoulder])
    low, middle, high = line[order[np.searchsorted(masses[order].cumsum(), ranks)]]
    short, long = sorted([middle - low, high - middle])
    skew = long**2 / (short**2 + ridge + EXACT**2)
    on_long_side = (line > middle) == (high - middle == long)
    room = np.where(on_long_side, np.clip(skew / POISON_RATIO**2, 1, MAX_ROOM), 1)

    squares, kept = np.square(line - middle, dtype=float), allowance.floor / total
    squares /= HEAVIEST * (_bulk(squares, masses, min(kept, 1)) * room + ridge + EXACT)
    order = np.argsort(squares)
    # Equal rows share the load of the last of them.
    last = np.searchsorted(squares[order], squares[order], "right") - 1
    squares[order] = (masses * squares)[order].cumsum()[last] / total
    return squares


def _bulk(squares: Array, masses: Array, share: float) -> float:
    """The variance of a normal line whose nearest `share` holds as much as theirs."""
    mean = trimmed_mean(squares, share * masses.sum(), masses)[0]
    return share * mean / chdtr(3, chdtri(1, 1 - share))


def while_normal(squares: Array, masses: Array) -> Array:
    """The masses of the most rows, shortest first, whose kurtosis is at most normal."""
    order = np.argsort(squares)
    m0, m1, m2 = (np.cumsum((masses * squares**p)[order]) for p in range(3))
    fits = m0 * m2 <= 3 * m1**2
    return masses * (squares <= squares[order][fits].max())


def chance(n: float, d: int) -> float:
    """The least variance of n white rows along any line (Marchenko and Pastur)."""
    return max(1 - sqrt(d / n), 0) ** 2


def _unit(vectors: Array) -> Array:
    """As scikit-learn's `normalize`, whose checks take longer than a small search."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
