"""The robust covariance Σ = Σᵢ wᵢ (xᵢ − μ)(xᵢ − μ)ᵀ, with μ the same weights' mean.

`robust_scatter` standardizes the columns, screens the rows with the robust mean's test
for groups, and reweights their outer products (`_reweight`). See Cheng, Diakonikolas,
Ge and Woodruff, "Faster Algorithms for High-Dimensional Robust Covariance Estimation".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._rows import LARGEST, IncompleteRows, Rows, omitting_nan, require_memory
from ..._typing import Array
from ...sdp._internal import order_statistic
from ..columns import (
    MAX_INCOMPLETE_COLUMNS,
    Columns,
    Normal,
    completed,
    good_mass,
    scale_sample_size,
)
from ..loop import Settings, column_core
from ..mean import Assumptions, RobustMean, estimate, standardized
from ._reweight import Reweighting, Weighting, has_settled
from ._room import Room, lumps

# A fit holds about 100 matrices of d×d, and each pass costs nd².
MAX_COLUMNS = 1024
# Missing entries are drawn anew at most this often. Two to four usually do.
MAX_DRAWS = 10
# The standardised copy of X, and two whitened ones with their temporaries.
BYTES_PER_ENTRY = 32


@dataclass(frozen=True)
class RobustScatter:
    """The rows' moments. `covariance` is that of the columns divided by `scale`."""

    weighting: Weighting
    location: Array
    scale: Array
    covariance: Array


def robust_scatter(raw: Rows, columns: Columns, settings: Settings) -> RobustScatter:
    """The mean and covariance of rows of which an ε share may be bad."""
    require_memory(BYTES_PER_ENTRY * raw.n * raw.d, "The whitened copies of X")
    room = Room(np.diag(columns.grain**2), columns, raw)
    screen = _screen(raw, columns, settings)
    inliers = np.where(room.excused(screen.shares == 0), 1, screen.shares) * raw.masses
    reweighting = partial(
        Reweighting,
        inliers=inliers,
        room=room,
        settings=settings,
        known=[*lumps(raw, columns)],
    )

    rows = materialized(standardized(columns).view(columns.filled(raw)))
    if raw.d <= MAX_INCOMPLETE_COLUMNS:
        rows.X[columns.wild_in(raw).nonzero()] = np.nan
        rows = omitting_nan(Rows(rows.X, threads=raw.threads, caps=raw.caps))
    if isinstance(rows, IncompleteRows):
        found, normal = _with_draws(reweighting, rows, inliers, settings)
        mean, covariance = normal.mean, normal.covariance
    else:
        found = reweighting(rows).run()
        mean, covariance = rows.mean_and_covariance(found.masses)
    if screen.stop_reason == "too_many_outliers":
        n_apart = max(screen.n_apart, found.n_apart)
        found = replace(found, n_apart=n_apart, stop_reason=screen.stop_reason)
    location = columns.center + columns.scale * mean
    return RobustScatter(found, location, columns.scale, covariance)


def _screen(raw: Rows, columns: Columns, settings: Settings) -> RobustMean:
    """The mean's test for groups, which comes first as whitening hides a far one."""
    epsilon, rng = settings.epsilon, settings.rng
    core = [*column_core(raw, columns, rng, raw.mass - good_mass(raw, epsilon))]
    assumed = Assumptions(
        n_scaling=scale_sample_size(raw, epsilon), floor=columns.floor
    )
    rows, metric = columns.filled(raw), standardized(columns).suited_to(raw)
    return estimate(
        rows, metric, epsilon, assumed, max_shift=np.inf, core=core, rng=rng
    )


def _with_draws(
    reweighting: Callable[[Rows], Reweighting],
    rows: IncompleteRows,
    inliers: Array,
    settings: Settings,
) -> tuple[Weighting, Normal]:
    """Reweight rows whose missing entries are drawn from a normal fit to those kept.

    Such entries look honest, so only those that a row has can speak against it. The
    first fit is to the shortest rows, as draws from a poisoned fit would hide poison.
    """
    Y, noise = rows.X, settings.rng.standard_normal(rows.X.shape)
    norms, keep = rows.norms(), max(1 - 2 * settings.epsilon, 0.5) * rows.mass
    masses = inliers * (norms <= order_statistic(norms, keep, rows.caps))
    normal = Normal.fit(Y, masses)
    for _ in range(MAX_DRAWS):
        white = normal.whitening
        drawn = completed(Y, white.matrix, white.mean @ white.matrix + noise)
        full = Rows(drawn, threads=rows.threads, caps=rows.caps)
        found = reweighting(full).run()
        normal = Normal.fit(Y, found.masses, white)
        if settled := has_settled(normal.whitening, white, rows.mass):
            break
    if not (settled and normal.converged):
        found = replace(found, stop_reason="not_converged")
    return found, normal


def materialized(rows: Rows) -> Rows:
    """A view as a float64 array in memory, with entries that are safe to square."""
    if isinstance(rows, IncompleteRows):
        return IncompleteRows(
            **vars(materialized(rows.with_nan)), observed=rows.observed
        )
    Y = replace(rows, precise=True).clipped(LARGEST).toarray()
    return Rows(Y, threads=rows.threads, caps=rows.caps)
