"""*Swamped* lines: those along which an ε share of the rows holds most of the variance.

Poison that swamps a thin axis is whitened to an ordinary size, however far it lies. Its
outer products then vary by only 1/ε − 1, which heavy tails or the noise of d²/2
directions can hide. But along the right line, all the other rows lie near zero.

For whitened rows z and any c, the farthest ε of them hold at most

    E[((uᵀz)² − c)₊] + εc

of the variance along u. That is convex in u, so each power step raises it.
"""

from math import exp

import numpy as np
from scipy.special import chdtri

from ..._rows import Rows
from ..._typing import Array
from ..._whitening import Whitening
from ..loop import log_choose

# The better half of the lines go on after each of these steps, down to this many.
STEPS, SURVIVORS = 6, 8
# Lines with a larger cosine have found the same rows.
ALIKE = 0.9
# Of all C ways to leave rows out, normal ones with f degrees of freedom keep over
# C^(−2/f) of the variance. This power in place of 2 allows for the choice of the line.
CHANCE_POWER = 3.0


def swamped_lines(
    rows: Rows, whitening: Whitening, masses: Array, n: float, share: float, top: float
) -> Array:
    """Those that chance can't explain, among whitened `rows` of effective size n.

    `top` is the largest variance of their outer products.
    """
    freedom = (1 - share) * n - rows.d
    needed = 1 - exp(-CHANCE_POWER * log_choose(n, share * n) / max(freedom, 1))
    if freedom < 1 or top < needed**2 / share - 1:
        return np.empty((0, rows.d))
    cut, weights = float(chdtri(1, share)), (masses / masses.sum()).astype(rows.dtype)

    def pulls(Z: Array, w: Array) -> Array:
        Y = lines @ Z.T
        far = w * (np.square(Y) > cut)
        return np.column_stack([far * Y @ Z, far.sum(axis=1)])

    # A thin axis is near a principal one, or near a column's residual given the others.
    lines = np.vstack([np.linalg.eigh(whitening.matrix)[1].T, whitening.matrix])
    for _ in range(STEPS):
        lines = _unit(lines).astype(rows.dtype)
        sums = rows.sum_blocks(pulls, weights)
        held = np.vecdot(sums[:, :-1], lines) + cut * (share - sums[:, -1])
        best = np.argsort(-held)[: max(len(lines) // 2, SURVIVORS)]
        best = best[sums[best, -1] > 0]
        lines, held = sums[best, :-1], held[best]
    if len(lines := _unit(lines)):
        # A whitening by few rows is shrunk, which leaves some variances over 1.
        variances = rows.project(lines) ** 2 @ weights
        lines = lines[held > needed * variances.clip(1)]
    return lines[~np.tril(np.abs(lines @ lines.T) > ALIKE, -1).any(axis=1)]


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
