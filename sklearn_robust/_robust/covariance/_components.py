"""Robust principal components: the robust covariance within a growing subspace.

Poison can change the top k axes only if it shows among the top axes of the weighted
rows. So take a few more than k of those, reweight the rows by their coordinates there,
and repeat until the new weights' top k axes lie in the subspace.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from sklearn.utils.extmath import svd_flip

from ..._rows import Rows
from ..._typing import Array, silent
from ...sdp._internal import new_directions, order_statistic
from ..columns import Columns
from ..loop import MAX_CORE_COLUMNS, Group, Settings, column_core, core_groups
from ..mean import prune
from ._axes import OVERSAMPLES, ROUNDING, AxisFinder
from ._reweight import Reweighting, Weighting
from ._room import Room, lumps

# Rows are judged along this many components at most. The subspace may grow to a few
# times this size, which the covariance must take.
MAX_JUDGED = 256
# A variance under this share of the last component's can hardly turn the components.
NEGLIGIBLE = 0.1


@dataclass(frozen=True)
class Components:
    """The top `axes` of weighted rows.

    `variances`, and the `rest` along all other axes, are in units of `unit` squared.
    """

    weighting: Weighting
    mean: Array
    axes: Array
    variances: Array
    rest: float
    unit: float


def robust_components(
    rows: Rows, columns: Columns, wanted: float | str, settings: Settings
) -> Components:
    """The top principal axes of complete rows, of which an ε share may be bad.

    `wanted` is their number, the share of the variance that they explain, or "mle".
    """
    centered = rows.centered(columns.center)
    floors = columns.scale * np.sqrt(columns.floor)
    pruned = prune(centered, settings.epsilon, floors.max())
    near, view = pruned.near, centered.where(pruned.near)
    view = view if pruned.unit == 1 else view.divided_by(pruned.unit)
    finder, masses = AxisFinder(view, pruned.norms, settings.rng), rows.masses * near
    k, values, axes = finder.choose(masses[near], wanted)

    # A narrow table's own columns show which groups are categories, and its axes don't.
    known = [*column_core(rows, columns, settings.rng), *lumps(rows, columns)]
    steps = columns.scale * columns.grain / pruned.unit
    basis, Z = np.empty((0, rows.d)), np.empty((0, view.n))
    n_iter, converged = 0, False
    while not converged and n_iter < settings.max_iter:
        least = NEGLIGIBLE * values[:k][:MAX_JUDGED][-1]
        wider = axes[values >= least][: min(k, MAX_JUDGED) + OVERSAMPLES]
        basis, Z = _extended(basis, Z, wider, view, masses[near])
        table = np.zeros((rows.n, len(Z) + 1))
        table[near] = np.vstack([Z, finder.distances(masses[near], basis, Z)]).T
        # Whitening would magnify what ties leave along thin axes, and mere rounding.
        ridge = _covariance_in(basis, steps) + NEGLIGIBLE * least * np.eye(len(Z) + 1)
        found = _weighting(table, near, Room(ridge, columns, rows), known, settings)

        earlier, masses = masses, found.masses
        if not (converged := np.array_equal(masses, earlier)):
            k, values, axes = finder.choose(masses[near], wanted)
            converged = _holds(Z, masses[near], values, min(k, MAX_JUDGED))
        n_iter += 1
        settings.progress(f"round {n_iter}: reweighted in {len(basis)} directions")

    reason = found.stop_reason if converged else "max_iter"
    return Components(
        replace(found, n_iter=n_iter, stop_reason=reason),
        view.mean(masses[near] / masses.sum()),
        *finder.summary(masses[near], k, values, axes),
        pruned.unit,
    )


def _extended(
    basis: Array, Z: Array, axes: Array, view: Rows, masses: Array
) -> tuple[Array, Array]:
    """A basis that spans some further axes too, and the rows' coordinates in it."""
    added = new_directions(axes, basis)
    basis, Z = np.vstack([basis, added]), np.vstack([Z, view.project(added)])
    # The same coordinates for any storage of X, whatever the solver's rounding.
    turn = _principal(Z, masses)[1].T
    turn, basis = svd_flip(turn, turn.T @ basis, u_based_decision=False)
    return basis, turn.T @ Z


def _holds(Z: Array, masses: Array, values: Array, k: int) -> bool:
    """Whether some coordinates hold the top k of the rows' principal `values`."""
    top, inside = values[:k], np.pad(_principal(Z, masses)[0], (0, k))
    gains = (1 - ROUNDING) * top - inside[: len(top)]
    # New weights also bring new noise, which the last axis measures.
    return bool(gains.max() <= values[: len(top) + OVERSAMPLES][-1] / 2)


def _covariance_in(basis: Array, deviations: Array) -> Array:
    """That of independent columns along a basis, and last the most that is off it."""
    along, off = basis * deviations, deviations**2 * (1 - np.sum(basis**2, axis=0))
    return block_diag(along @ along.T, off.max(initial=0))


def _weighting(
    table: Array, near: Array, room: Room, known: list[Group], settings: Settings
) -> Weighting:
    """The covariance's for some coordinates, once each is in a scale of its own."""
    raw, settings = room.raw, replace(settings, progress=silent)
    table = table - [order_statistic(z, raw.mass / 2, raw.caps) for z in table.T]
    bulk = [order_statistic(z, raw.mass / 2, raw.caps) for z in np.abs(table.T)]
    scale = np.hypot(bulk, np.sqrt(room.ridge.diagonal()))
    scale[scale == 0] = 1
    rows = Rows(table / scale, threads=raw.threads, caps=raw.caps)
    if raw.d >= MAX_CORE_COLUMNS:
        top = replace(rows, X=rows.X[:, : min(rows.d - 1, OVERSAMPLES)])
        known = [
            *core_groups(top, np.zeros(top.d, bool), settings.rng, judged=near),
            *known,
        ]
    room = replace(room, ridge=room.ridge / scale / scale[:, None])
    return Reweighting(rows, raw.masses * near, room, settings, known).run()


def _principal(Z: Array, masses: Array) -> tuple[Array, Array]:
    """The principal variances and axes of some coordinates, with no small one lost."""
    weights = masses / masses.sum()
    root = np.linalg.qr((Z.T - Z @ weights) * np.sqrt(weights)[:, None], "r")
    _, deviations, axes = np.linalg.svd(root)
    return deviations**2, axes
