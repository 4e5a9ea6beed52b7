"""The robust covariance Σ = Σᵢ wᵢ (xᵢ − μ)(xᵢ − μ)ᵀ, with μ the same weights' mean.

`robust_scatter` standardizes the columns, screens the rows with the robust mean's test
for groups, and reweights their outer products (`_reweight`). See Cheng, Diakonikolas,
Ge and Woodruff, "Faster Algorithms for High-Dimensional Robust Covariance Estimation".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

import numpy as np

from ..._rows import LARGEST, IncompleteRows, Rows, dense, omitting_nan, require_memory
from ..._typing import Array, Progress, silent
from ...sdp._internal import highest_kept
from ..columns import (
    MAX_INCOMPLETE_COLUMNS,
    Columns,
    Normal,
    completed,
    good_mass,
    scale_sample_size,
)
from ..loop import Group, Outcome, column_core
from ..mean import Assumptions, Metric, estimate, standardized
from ._reweight import SHIFT_UNIT, WHITENING_TOL, Reweighting
from ._room import Room

# A fit holds about 100 matrices of d×d, and each pass costs nd².
MAX_COLUMNS = 1024
# Missing entries are drawn anew at most this often. Two to four usually do.
MAX_DRAWS = 10
# The standardised copy of X, and two whitened ones with their temporaries.
BYTES_PER_ENTRY = 32


@dataclass(frozen=True)
class RobustScatter:
    """The rows' `masses`, their effective sample size `n`, and their moments.

    `covariance` is that of the columns divided by `scale`.
    """

    masses: Array
    n: float
    location: Array
    scale: Array
    covariance: Array
    n_iter: int
    n_apart: int
    stop_reason: str


def robust_scatter(
    raw: Rows,
    epsilon: float,
    columns: Columns | Room,
    *,
    max_shift: float,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress = silent,
    unit: float = SHIFT_UNIT,
    core: Sequence[Group] = (),
) -> RobustScatter:
    """The mean and covariance of rows of which an ε share may be bad.

    With a `Room` in place of the column stage's `columns`, they share one unit and have
    no wild cells. The caller then finds any `core`.
    """
    require_memory(BYTES_PER_ENTRY * raw.n * raw.d, "The whitened copies of X")
    if isinstance(columns, Room):
        room, filled, assumed = columns, raw, Assumptions(floor=columns.grain**2)
        metric = Metric(
            np.array([highest_kept(x, raw.mass / 2, raw.caps) for x in raw.X.T])
        )
    else:
        room = Room(columns.grain, columns.floor, columns, raw)
        filled, metric = columns.filled(raw), standardized(columns)
        n_scaling = scale_sample_size(raw, epsilon)
        core = [*column_core(raw, columns, rng, raw.mass - good_mass(raw, epsilon))]
        assumed = Assumptions(n_scaling=n_scaling, floor=columns.floor)
    # Whitening by a far group hides it, so the mean's test sees the rows first.
    screen = estimate(
        filled,
        metric.suited_to(raw),
        epsilon,
        assumed,
        max_shift=np.inf,
        core=core,
        rng=rng,
    )

    rows = materialized(metric.view(filled))
    if isinstance(columns, Columns) and raw.d <= MAX_INCOMPLETE_COLUMNS:
        rows.X[columns.wild_in(raw).nonzero()] = np.nan
        rows = omitting_nan(Rows(rows.X, threads=raw.threads, caps=raw.caps))
    reweighting = partial(
        Reweighting,
        epsilon=epsilon,
        room=room,
        max_shift=max_shift,
        max_iter=max_iter,
        rng=rng,
        progress=progress,
        unit=unit,
    )
    inliers = (
        np.where(room.explained(screen.shares == 0), 1, screen.shares) * raw.masses
    )
    if isinstance(rows, IncompleteRows):
        loop, outcome, normal = _with_draws(rows, inliers, reweighting, epsilon, rng)
        mean, covariance = normal.mean, normal.covariance
    else:
        loop = reweighting(rows)
        outcome = loop.run(inliers)
        mean, covariance = rows.mean_and_covariance(outcome.masses)
    masses, reason = outcome.masses, outcome.stop_reason
    n_apart = max(screen.n_apart, round(outcome.apart * raw.n / raw.mass))
    if screen.stop_reason == "too_many_outliers":
        reason = screen.stop_reason
    scale = np.ones(raw.d) * metric.column_stretch
    location, n = metric.center + scale * mean, loop.ess_ratio * masses.sum()
    return RobustScatter(
        masses, n, location, scale, covariance, loop.n_iter, n_apart, reason
    )


def _with_draws(
    rows: IncompleteRows,
    inliers: Array,
    reweighting: Callable[[Rows], Reweighting],
    epsilon: float,
    rng: np.random.Generator,
) -> tuple[Reweighting, Outcome, Normal]:
    """Reweight rows whose missing entries are drawn from a normal fit to those kept.

    Such entries look honest, so only those that a row has can speak against it. The
    first fit is to the shortest rows, as draws from a poisoned fit would hide poison.
    """
    Y, noise = rows.X, rng.standard_normal(rows.X.shape)
    norms, keep = rows.norms(), max(1 - 2 * epsilon, 0.5) * rows.mass
    masses = inliers * (norms <= highest_kept(norms, keep, rows.caps))
    normal = Normal.fit(Y, masses)
    for _ in range(MAX_DRAWS):
        white = normal.whitening
        drawn = completed(Y, white.matrix, white.mean @ white.matrix + noise)
        loop = reweighting(Rows(drawn, threads=rows.threads, caps=rows.caps))
        outcome = loop.run(inliers)
        normal = Normal.fit(Y, outcome.masses, white)
        tol = max(WHITENING_TOL, sqrt(rows.d / rows.mass))
        if settled := normal.whitening.change_from(white) < tol:
            break
    if not (settled and normal.converged):
        outcome = replace(outcome, stop_reason="not_converged")
    return loop, outcome, normal


def materialized(rows: Rows) -> Rows:
    """A view as a float64 array in memory, with entries that are safe to square."""
    if isinstance(rows, IncompleteRows):
        return IncompleteRows(
            **vars(materialized(rows.with_nan)), observed=rows.observed
        )
    exact = replace(rows, precise=True).within(LARGEST)
    Y = exact.map_rows(lambda Y: dense(Y).T.copy("K")).T
    return Rows(Y, threads=rows.threads, caps=rows.caps)
