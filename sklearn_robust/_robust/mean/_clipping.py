"""Few, wide rows of uneven lengths, such as the updates of federated clients.

Each such row is a direction of its own, so the top variance is that of the longest.
Trimming drops those, which are often honest, and keeps shorter rows that are aligned.
So the loop runs again, with the εn rows farthest from its first result c clipped:

    yᵢ = sᵢ (xᵢ − c),  sᵢ = min(1, r / ‖xᵢ − c‖),  r = the (1 − ε) quantile of ‖xᵢ − c‖.

That leaves it only aligned groups to find. A row's weight is then the loop's, times sᵢ.
`doc/federated.md` shows that the error is still O(σ√ε).

A robust scale comes from the tightest half of a column, where a few copies of one row
can be most of the cells. It then makes unlike honest rows look many times as long as
they are. So the scales are first widened to those of the clipped rows, as in a step
of Huber's M-estimator of scatter, on the diagonal alone. Colluders could hide behind
scales that they had widened, so k rows that point one way are each shortened k times.
"""

from dataclasses import replace

import numpy as np

from ..._rows import Rows, map_entries
from ..._typing import Array
from ...sdp._internal import GramBackend, highest_kept
from ..columns import good_mass
from ..loop import Outcome, reweight
from ._inliers import few_and_wide
from ._metric import Metric
from ._reweight import Reweighting

# Lengths are uneven if half of them are off their median by this share of it, which is
# three times as much as wide normal rows' are.
UNEVEN = 0.1
# The first step clips in the scales that it mends, and so too hard. Each one costs two
# passes, and lets a single row widen a column further.
WIDENINGS = 2


def should_clip(loop: Reweighting, masses: Array) -> bool:
    """Whether a loop cut the weights of few, wide rows that mostly differ in length."""
    rows, norms = loop.pruned.rows, loop.pruned.norms
    allowed = loop.assumed.uneven_lengths and 0 < loop.max_shift < np.inf
    cut = allowed and few_and_wide(rows) and (masses < rows.masses).any()
    return bool(cut) and _are_uneven(rows, norms)


@np.errstate(all="ignore")  # a remote row may overflow, and then counts for nothing
def widened(metric: Metric, raw: Rows, epsilon: float) -> Metric:
    """Standardized coordinates with no scale under that of the clipped rows."""
    for _ in range(WIDENINGS):
        rows = metric.view(raw)
        norms = rows.norms()
        if not _are_uneven(rows, norms):
            break
        radius = highest_kept(norms, good_mass(rows, epsilon), rows.caps)
        roots = np.sqrt(rows.masses) * np.fmin(radius / norms, 1) * np.isfinite(norms)
        aligned = (rows.kernel() / norms / norms[:, None]) ** 2
        roots /= np.nan_to_num(aligned, posinf=0).sum(axis=1).clip(1)
        squares = rows.where(roots > 0).column_sums(
            lambda Y, w: map_entries(Y, lambda y, w: (y * w) ** 2, w).sum(axis=0),
            roots[roots > 0] / np.linalg.norm(roots),
        )
        scale = metric.scale * np.sqrt(squares.clip(1), dtype=float)
        metric = replace(metric, scale=scale, stretch=float(scale.max()))
    return metric


def _are_uneven(rows: Rows, norms: Array) -> bool:
    median = highest_kept(norms, rows.mass / 2, rows.caps)
    spread = highest_kept(np.abs(norms - median), rows.mass / 2, rows.caps)
    return spread > UNEVEN * median


def clip_instead(loop: Reweighting, outcome: Outcome) -> Outcome:
    """The outcome of a run on the clipped rows, whose inliers the loop takes on."""
    pruned = loop.pruned
    # The rows' coordinates in their own span, so this reads no column again.
    Z = loop.backend.rows.X - loop.spectrum(outcome.masses).mean
    norms = np.linalg.norm(Z, axis=1)
    radius = highest_kept(norms, pruned.keep, pruned.rows.caps)
    shares = radius / np.maximum(norms, radius)
    # Clipping has spent one of the two ε that the weights may drop.
    rest = replace(pruned.allowance, floor=pruned.keep)
    short = replace(pruned, norms=norms * shares, allowance=rest, clipped=True)
    backend = GramBackend(Rows(Z * shares[:, None]), loop.rng)
    clipped = reweight(again := replace(loop, pruned=short, backend=backend))
    if clipped.masses @ shares < pruned.floor:
        return outcome
    loop.measure(again.inliers)
    loop.converged, loop.n_iter = again.converged, loop.n_iter + again.n_iter
    return replace(clipped, masses=clipped.masses * shares)
