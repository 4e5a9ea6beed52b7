"""Robust principal components: the robust covariance within a growing subspace.

Poison can change the top k axes only if it shows among the top axes of the weighted
rows. So take a few more than k of those, reweight the rows by their coordinates there,
and repeat until the new weights' top k axes lie in the subspace.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from .._columns import Columns
from .._robust_mean import Pruned, prune
from .._rows import LARGEST, Rows
from .._typing import Array, Progress, silent
from ..sdp._internal import Spectrum, highest_kept, make_backend, new_directions
from ._algorithm import robust_scatter

# Axes beyond those asked for, as in scikit-learn's randomized solver.
OVERSAMPLES = 10
# The subspace may grow to a few times this size, which the covariance must take.
MAX_COMPONENTS = 256
# A variance under this share of the last component's can't affect the components.
RTOL = 0.01
# Less than the covariance's. Components don't depend on the scale, so they lose little
# by trimming, and a small shift can turn a weak one.
SHIFT_UNIT = 2.0
# What is left of a row's squared length is rounding error under this share of it.
ROUNDING = 1e-5


@dataclass(frozen=True)
class RobustComponents:
    """The top `axes` of rows with these `masses`, of effective sample size `n`.

    `variances` and the `total` over all axes are in units of `unit` squared.
    """

    masses: Array
    n: float
    mean: Array
    axes: Array
    variances: Array
    total: float
    unit: float
    n_iter: int
    stop_reason: str


def robust_components(
    raw: Rows,
    columns: Columns,
    k: int,
    epsilon: float,
    *,
    max_shift: float,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> RobustComponents:
    """The top k principal axes of rows of which an ε share may be bad."""
    centered = columns.imputed(raw, rng).about(columns.center)
    # The deviations of columns whose variance lies mostly in a tail or in rare cells.
    tails = columns.scale * np.sqrt(columns.floor) * (columns.floor > 1 / 2)
    pruned = prune(centered, epsilon, tails.max())
    floors = (tails / pruned.unit) ** 2
    rows, near = centered.where(pruned.near), pruned.near
    rows = rows if pruned.unit == 1 else rows.divided_by(pruned.unit)
    backend = make_backend(rows, rng)

    def top(masses: Array) -> Spectrum:
        weights = masses[near] / masses[near].sum()
        return backend.spectrum(weights, k + OVERSAMPLES, centered=True, rtol=RTOL)

    masses, basis = raw.masses * near, np.empty((0, backend.rows.d))
    spectrum, Z = top(masses), np.empty((0, rows.n))
    n_iter, converged = 0, False
    while not converged and n_iter < max_iter:
        wanted = spectrum.over(RTOL * spectrum.values[:k][-1])[: k + OVERSAMPLES]
        added = new_directions(wanted, basis)
        basis, Z = (
            np.vstack([basis, added]),
            np.vstack([Z, backend.rows.project(added)]),
        )
        table = Rows(_with_rest(Z, pruned), threads=raw.threads, caps=raw.caps)
        found = robust_scatter(
            table,
            epsilon,
            None,
            max_shift=max_shift,
            max_iter=max_iter,
            rng=rng,
            unit=SHIFT_UNIT,
            floor=_floors(backend.lift(basis), floors) if floors.any() else 0.0,
        )
        inside = np.linalg.eigvalsh(found.covariance[:-1, :-1])[::-1][:k].clip(0)
        earlier, masses = masses, found.masses * near
        if found.stop_reason == "shift_limited":
            masses *= _short(table, pruned.floor, inside[-1] * found.n)
        if not (converged := np.array_equal(masses, earlier)):
            spectrum = top(masses)
            # New weights also bring new noise, which the last axis measures.
            gains = (1 - RTOL) * spectrum.values[: len(inside)] - inside
            converged = gains.max() <= spectrum.values[-1] / 2
        n_iter += 1
        progress(f"round {n_iter}: reweighted the rows in {len(basis)} directions")

    weights = masses[near] / masses.sum()
    total = weights @ pruned.norms**2 - spectrum.mean @ spectrum.mean
    # Past the rows' rank, any orthogonal axes will do.
    axes = backend.lift(spectrum.over(rows.d * np.finfo(float).eps * spectrum.top)[:k])
    missing = 0, k - len(axes)
    return RobustComponents(
        masses=masses,
        n=found.n,
        mean=rows.mean(weights),
        axes=np.linalg.qr(np.pad(axes, (missing, (0, 0))).T).Q.T,
        variances=np.pad(spectrum.values[: len(axes)].clip(0), missing),
        total=float(total),
        unit=pruned.unit,
        n_iter=n_iter,
        stop_reason=found.stop_reason if converged else "max_iter",
    )


def _with_rest(Z: Array, pruned: Pruned) -> Array:
    """A table of the coordinates, and last each row's distance from their subspace."""
    norms = pruned.norms
    rest = 1 - np.sum(Z * Z, axis=0) / np.where(norms > 0, norms**2, 1)
    table = np.full((len(pruned.near), len(Z) + 1), LARGEST)
    table[pruned.near] = np.vstack([Z, norms * np.sqrt(rest * (rest > ROUNDING))]).T
    return table


def _floors(axes: Array, floors: Array) -> Array:
    """The columns' variance floors along some axes, and last the most left off them."""
    return np.append(
        axes**2 @ floors, np.max(floors * (1 - np.sum(axes**2, 0)), initial=0)
    )


def _short(table: Rows, floor: float, squares: float) -> Array:
    """The rows but those so far from the subspace that each would make a component.

    `squares` is the last component's sum of squares. A mass of `floor` always stays.
    """
    rest = table.X[:, -1]
    return rest <= max(sqrt(squares / 2), highest_kept(rest, floor, table.caps))
