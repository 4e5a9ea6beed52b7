"""Small groups that larger honest directions hide, found by the third moment.

Once rows are whitened no direction has more variance than another, but a group with a
share p that lies to one side still has a skewness of up to 1/√p. So climb the skewness
from many starts, by the tensor power method v ← Σ (vᵀz)²z. Then, in turns, split each
line where two normal groups fit best, and take Fisher's discriminant for that split.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr
from sklearn.preprocessing import normalize

from ..._rows import Rows
from ..._typing import Array
from ..._whitening import ROWS_PER_COLUMN, SINGULAR, principal_whitener
from ...sdp._internal import make_backend
from ..columns import count_plausible
from ..loop import EVIDENCE
from ..mean import Pruned, plain, prune
from ._ellipsoid import LEAST_SHARE, MAX_AXES, N_STARTS, N_STEPS

# In normal rows, the best split gains about one unit of log-likelihood for each axis.
GAIN_PER_AXIS = 1.5


@dataclass(frozen=True)
class Subgroup:
    """The rows in `mask` lie `separation` deviations up a unit `direction`."""

    mask: Array
    direction: Array
    separation: float


def subgroups(raw: Rows, epsilon: float, rng: np.random.Generator) -> list[Subgroup]:
    """The groups of up to about an ε share of the rows, the clearest first."""
    centered = plain(raw, epsilon, rng).view(raw)
    pruned = prune(centered, epsilon, None)
    rows = centered.where(pruned.near).divided_by(pruned.unit)
    backend, n = make_backend(rows, rng), rows.n
    count = min(MAX_AXES, max(n // ROWS_PER_COLUMN, 1))
    top = backend.spectrum(np.full(n, 1 / n), count, centered=True, rtol=LEAST_SHARE)
    found = [] if pruned.near.all() else [_remote(centered, pruned)]
    if not (pruned.bad and top.top):
        return found
    most = min(int(count_plausible(pruned.bad)), n // 2)
    axes = top.over(SINGULAR * top.top)[:count]
    axes = principal_whitener(top.values[: len(axes)], axes.T)
    Z = backend.rows.project(axes) - (axes @ top.mean)[:, None]

    lines = normalize(Z[:, rng.choice(n, N_STARTS)].T)
    for _ in range(N_STEPS):
        lines = normalize((lines @ Z) ** 2 @ Z.T)
    for _ in range(N_STEPS):
        lines = normalize(_split(lines @ Z, most)[0] @ Z.T)
    masks, gains = _split(lines @ Z, most)

    for j in np.argsort(-gains)[: np.sum(gains > GAIN_PER_AXIS * len(Z) + EVIDENCE)]:
        mask = np.zeros(raw.n, dtype=bool)
        mask[pruned.near] = masks[j]
        if all(_differ(mask, group.mask) for group in found):
            direction = normalize(backend.lift(lines[[j]] @ axes))[0]
            found.append(Subgroup(mask, direction, _separation(lines[j] @ Z, masks[j])))
    return found


def _remote(centered: Rows, pruned: Pruned) -> Subgroup:
    """The rows too far out to whiten, and the direction of the first of them."""
    row = centered.where(~pruned.near).take(np.zeros(1, int)).combine(np.ones(1))
    return Subgroup(~pruned.near, normalize(row[None] / np.abs(row).max())[0], np.inf)


def _split(positions: Array, most: int) -> tuple[Array, Array]:
    """On each white line, the mask of the best upper group, and its gain in likelihood.

    With one variance for both sides, a broad group loses its inner rows. With one for
    each, it takes in honest ones. So the gain is the mean of the two.
    """
    n, sizes = positions.shape[1], np.arange(1, most + 1)
    ordered = -np.sort(-positions)
    highest, share = ordered[:, :most], sizes / n
    sums, squares = highest.cumsum(axis=1), np.cumsum(highest**2, axis=1)
    inside = squares / sizes - (sums / sizes) ** 2
    outside = (n - squares) / (n - sizes) - (sums / (n - sizes)) ** 2
    pooled = (share * inside + (1 - share) * outside).clip(SINGULAR)
    # A group never counts as tighter than the rest, or any two near rows would be one.
    own = share * np.log(np.maximum(inside, pooled))
    own += (1 - share) * np.log(outside.clip(SINGULAR, pooled))
    gains = -(np.log(pooled) + own) / 4 - entr(share) - entr(1 - share)
    # A cut can't part equal rows.
    gains[highest == ordered[:, 1 : most + 1]] = 0
    cuts = np.take_along_axis(highest, gains.argmax(axis=1, keepdims=True), axis=1)
    return positions >= cuts, n * gains.max(axis=1)


def _separation(positions: Array, mask: Array) -> float:
    """The distance between the two sides' means, over their pooled deviation."""
    distance = positions[mask].mean() - positions[~mask].mean()
    pooled = 1 - mask.var() * distance**2
    return float(distance / np.sqrt(max(pooled, SINGULAR)))


def _differ(first: Array, second: Array) -> bool:
    """Whether two masks share under half of the smaller one."""
    return bool(2 * np.sum(first & second) < min(first.sum(), second.sum()))
