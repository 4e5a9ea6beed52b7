"""Robust principal components: the robust covariance within a growing subspace.

Poison can change the top k axes only if it shows among the top axes of the weighted
rows. So take a few more than k of those, reweight the rows by their coordinates there,
and repeat until the new weights' top k axes lie in the subspace.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from sklearn.utils.extmath import svd_flip

from ..._rows import LARGEST, Rows
from ..._typing import Array, Progress, silent
from ...sdp._internal import highest_kept, new_directions
from ..columns import Columns
from ..loop import column_core
from ..mean import prune
from ._algorithm import robust_scatter
from ._axes import OVERSAMPLES, ROUNDING, AxisFinder
from ._room import Room

# Rows are judged along this many components at most. The subspace may grow to a few
# times this size, which the covariance must take.
MAX_JUDGED = 256
# A variance under this share of the last component's can hardly turn the components.
NEGLIGIBLE = 0.1
# Less than the covariance's. Components don't depend on the scale, so they lose little
# by trimming, and a small shift can turn a weak one.
SHIFT_UNIT = 2.0
# With that smaller limit, a floor must count this often for a whole tail to fit.
FLOORS = 2.0


@dataclass(frozen=True)
class Components:
    """The top `axes` of rows with these `masses`, and how the reweighting ended.

    `variances`, and the `rest` along all other axes, are in units of `unit` squared.
    """

    masses: Array
    mean: Array
    axes: Array
    variances: Array
    rest: float
    unit: float = 1.0
    n_iter: int = 0
    n_apart: int = 0
    stop_reason: str = ""


def robust_components(
    rows: Rows,
    columns: Columns,
    wanted: int | float | str,
    epsilon: float,
    *,
    max_shift: float,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> Components:
    """The top principal axes of complete rows, of which an ε share may be bad.

    `wanted` is their number, the share of the variance that they explain, or "mle".
    """
    centered = rows.about(columns.center)
    # The deviations of columns whose variance lies mostly in a tail or in rare cells.
    tails = columns.scale * np.sqrt(columns.floor) * (columns.floor > 1 / 2)
    pruned = prune(centered, epsilon, tails.max())
    tails, near, view = tails / pruned.unit, pruned.near, centered.where(pruned.near)
    view = view if pruned.unit == 1 else view.divided_by(pruned.unit)
    finder, masses = AxisFinder(view, pruned.norms, rng), rows.masses * near
    k, values, axes = finder.choose(masses[near], wanted)

    core = [*column_core(rows, columns, rng)]
    basis, Z = np.empty((0, rows.d)), np.empty((0, view.n))
    n_iter, converged = 0, False
    while not converged and n_iter < max_iter:
        judged = min(k, MAX_JUDGED)
        last = values[:judged][-1]
        added = new_directions(
            axes[values >= NEGLIGIBLE * last][: judged + OVERSAMPLES], basis
        )
        basis, Z = np.vstack([basis, added]), np.vstack([Z, view.project(added)])
        # The same coordinates for any storage of X, whatever the solver's rounding.
        turn = _principal(Z, masses[near])[1].T
        turn, basis = svd_flip(turn, turn.T @ basis, u_based_decision=False)
        Z, table = turn.T @ Z, np.full((rows.n, len(Z) + 1), LARGEST)
        table[near, :-1], floors = _coordinates(Z, basis * tails, last, view)
        table[near, -1] = finder.distances(masses[near], basis, Z)
        floors = np.append(floors, np.max(tails**2 * (1 - np.sum(basis**2, axis=0))))
        # Whitening would magnify what ties and skew leave along the thin axes.
        floors = floors.clip(0) + NEGLIGIBLE * last
        found = robust_scatter(
            Rows(table, threads=rows.threads, caps=rows.caps),
            epsilon,
            Room(
                np.sqrt(floors) * tails.any(),
                FLOORS * floors * tails.any(),
                columns,
                rows,
            ),
            max_shift=max_shift,
            max_iter=max_iter,
            rng=rng,
            unit=SHIFT_UNIT,
            core=core,
        )
        earlier, masses = masses, found.masses * near
        inside = _principal(Z, masses[near])[0]
        if found.stop_reason == "shift_limited":
            # A row this far from the subspace would make a component by itself. One
            # that is a column's step from it, which is two deviations, may be honest.
            reach = max(sqrt(inside[:judged][-1] * found.n / 2), 2 * sqrt(floors[-1]))
            least = highest_kept(table[:, -1], pruned.floor, rows.caps)
            masses *= table[:, -1] <= max(reach, least)
        if not (converged := np.array_equal(masses, earlier)):
            k, values, axes = finder.choose(masses[near], wanted)
            top = values[: min(k, MAX_JUDGED)]
            gains = (1 - ROUNDING) * top - np.pad(inside, (0, len(top)))[: len(top)]
            # New weights also bring new noise, which the last axis measures.
            noise = values[: len(top) + OVERSAMPLES][-1]
            converged = gains.max() <= noise / 2
        n_iter += 1
        progress(f"round {n_iter}: reweighted the rows in {len(basis)} directions")

    return Components(
        masses,
        view.mean(masses[near] / masses.sum()),
        *finder.summary(masses[near], k, values, axes),
        unit=pruned.unit,
        n_iter=n_iter,
        n_apart=found.n_apart,
        stop_reason=found.stop_reason if converged else "max_iter",
    )


def _coordinates(
    Z: Array, tails: Array, last: float, rows: Rows
) -> tuple[Array, Array]:
    """The coordinates in which rows are judged, and the variance floor of each.

    `tails` has a column for each of X's: the deviations that its floor gives the axes.
    """
    # Axes that dwarf the `last` variance are scaled down, or they would hide poison.
    bulk = [highest_kept(np.abs(z), rows.mass / 2, rows.caps) for z in Z]
    sizes = NEGLIGIBLE * np.maximum(bulk, np.linalg.norm(tails, axis=1))
    scales = np.maximum(sizes / sqrt(last or np.inf), 1)[:, None]
    Z, tails = Z / scales, tails / scales
    # A category that is spread over m axes has only 1/m of its floor along each. So
    # turn to axes along which the floors are uncorrelated, and break ties by rank.
    ranks = np.diag(ROUNDING * last * np.arange(len(Z)))
    turn = svd_flip(np.linalg.eigh(tails @ tails.T + ranks)[1], None)[0]
    return Z.T @ turn, np.sum((turn.T @ tails) ** 2, axis=1)


def _principal(Z: Array, masses: Array) -> tuple[Array, Array]:
    """The principal variances and axes of some coordinates, with no small one lost."""
    weights = masses / masses.sum()
    root = np.linalg.qr((Z.T - Z @ weights) * np.sqrt(weights)[:, None], "r")
    _, deviations, axes = np.linalg.svd(root)
    return deviations**2, axes
