"""Groups of rows that stand apart, and whether they harm the other rows' fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._columns import FEW, TIERS, WHOLE, count_plausible
from .._robust_mean import DOMINANCE, Tail
from .._rows import Block, Rows, map_entries
from .._sco import Fit
from .._typing import Array
from ._give_back import EXACT, chance_excess, typical_risk
from ._leverage import Bulk
from ._table import Table

# A group is harmless if it raises the other rows' risk by under this share.
HARMLESS = 0.005
# One that leaves a coefficient to a few rows may raise it by this much more.
OVERFITTED = 0.02
# A cell this many steps off a tie can outweigh all the others in its column.
FAR_STEPS = 3.0
# Each group costs a refit, and the limit on the shift deals with any others.
MAX_GROUPS = 4


def find_groups(table: Table, views: list[tuple[Array, float]]) -> list[Array]:
    """Masks of rows beyond a valley in one of some distances, within their stratum.

    Each comes with its resolution. The smallest group is first, as it takes the fewest
    honest rows along.
    """
    groups: list[Array] = []
    left, most = np.ones(len(table.masses), dtype=bool), count_plausible(table.bad)
    strata = table.strata
    while strata and len(groups) < MAX_GROUPS:
        found = []
        for index in strata:
            own = index[left[index]]
            for distances, resolution in views:
                cuts = _cuts(table, distances, own, resolution)
                beyond = [own[distances[own] > cut] for cut in cuts]
                beyond = [rows for rows in beyond if table.masses[rows].sum() <= most]
                found += [(index, rows) for rows in sorted(beyond, key=len)[-1:]]
        strata = [index for index in strata if any(index is at for at, _ in found)]
        if found:
            rows = min((rows for _, rows in found), key=lambda r: table.masses[r].sum())
            left[rows] = False
            groups.append(np.isin(np.arange(len(left)), rows))
    return groups


def without_odd_cells(table: Table, scale: Array) -> Array:
    """The mask of rows, but for a few with odd cells in tied columns that do harm.

    Trimming can drop all of such a column's cells, and then can't tell its coefficient.
    So cells between its levels, and then those far past its step, are tried first.
    `scale` is what each column of X was divided by.
    """
    kept = np.ones(len(table.masses))
    if not table.steps.any():
        return kept > 0
    rows, steps = table.problem.rows, np.where(table.steps, table.steps, np.inf)
    # As for a wild cell, poison just off a tie mustn't make a dummy's ones look far.
    reach = np.maximum(FAR_STEPS * steps, TIERS / scale)
    for group in (
        _off_grid(table, rows.divided_by(steps)),
        _strays(table, rows.divided_by(reach)),
    ):
        others = kept * ~group
        if 0 < table.masses @ (kept - others) <= count_plausible(table.bad):
            fits = table.fit(others), table.fit(kept)
            kept = kept if _is_harmless(table, others, *fits, OVERFITTED) else others
    return kept > 0


def _strays(table: Table, rows: Rows) -> Array:
    """The rows with a cell past 1, in a column with too few such to show a gap."""
    far = partial(map_entries, function=lambda y: np.abs(y) > 1)
    few = rows.sum_blocks(lambda Y, w: w @ far(Y), table.masses) < FEW
    return rows.map_rows(lambda Y: far(Y) @ (1.0 * few)) > 0


def _off_grid(table: Table, rows: Rows) -> Array:
    """The rows with a cell between or beside a dummy's values, given in steps."""
    between = partial(map_entries, function=lambda y: np.abs(y - y.round()) > WHOLE)

    def counts(Y: Block, masses: Array) -> Array:
        levels = [
            map_entries(Y, lambda y, k=k: abs(abs(y) - k) <= WHOLE) for k in (1, 2)
        ]
        return np.stack([masses @ cells for cells in (between(Y), *levels)])

    off, ones, twos = rows.sum_blocks(counts, table.masses)
    dummies = (ones >= FEW) & (twos == 0) & (off <= count_plausible(table.bad))
    # Where poison has set a step, honest cells are off the grid, but in few columns.
    odd = rows.map_rows(lambda Y: between(Y) @ (1.0 * dummies))
    return odd > table.quantile(odd, 1 - count_plausible(table.bad) / table.total)


def without_harmful(
    table: Table, groups: list[Array], plain: Fit, *, proven: bool
) -> Array:
    """The shares once all groups are out, and each is back unless it harms the rest.

    Unless they are `proven` outliers, they may do the harm that chance would.
    """
    shares = np.ones(len(table.masses)) - np.any(groups, axis=0)
    fit = table.fit(shares)
    for group in groups:
        trial = plain if (shares + group).all() else table.fit(shares + group)
        others = shares
        if table.classifying:
            others = shares * _is_elsewhere(table, group, trial.model - fit.model)
            # Chance gives rows a surprising label, but not a remote place.
            norms = table.problem.rows.norms()
            proven = np.median(norms[group]) > table.quantile(norms, 1 - table.epsilon)
        noise = 0 if proven else chance_excess(table, fit, table.masses[group].sum())
        # The rare levels of a tied target always stand apart, and may do so much harm.
        tied = table.epsilon * table.floor(fit.loss)
        if not others.any() or _is_harmless(
            table, others, fit, trial, HARMLESS + noise, tied
        ):
            shares, fit = shares + group, trial
    return shares


def _is_elsewhere(table: Table, group: Array, change: Array) -> Array:
    """The rows whose predictions change under half as much as the group's.

    Other classes' rows in the same place always gain from its absence, honest or not.
    """
    changes = table.problem.raw(change)
    own = np.median(changes[:, group], axis=1)
    return own @ changes < own @ own / 2


def has_too_many_outliers(table: Table, bulk: Bulk) -> bool:
    """Whether a group too large for ε stands apart, and ruins the other rows' fit."""
    distances, y = table.problem.rows.divided_by(bulk.half).norms(), table.problem.y
    offsets = np.abs(y - table.quantile(y, 1 / 2))
    if not table.classifying and (half := table.quantile(offsets, 1 / 2)):
        distances = np.hypot(distances, offsets / half)
    # So many rows can widen the columns' scales, until the penalty hides the others.
    alphas = table.problem.alphas.copy()
    alphas[table.problem.intercept :] *= bulk.half.clip(max=1) ** 2
    table = replace(table, problem=replace(table.problem, alphas=alphas))
    # No classifier loses more than its typical risk, which is that of guessing.
    tolerance = 1 / DOMINANCE if table.classifying else DOMINANCE
    for cut in _cuts(table, distances, np.arange(len(y))):
        near, everything = (distances <= cut) * 1.0, np.ones(len(y))
        if table.masses @ (1 - near) > count_plausible(table.bad):
            fits = table.fit(near), table.fit(everything)
            if not _is_harmless(table, near, *fits, tolerance):
                return True
    return False


def _cuts(table: Table, distances: Array, rows: Array, resolution: float = 0) -> Array:
    distances, masses = distances[rows], table.masses[rows]
    spread = np.subtract(*np.quantile(distances, [0.9, 0.1])) / 4 or EXACT
    # Bins are half a spread wide, and the space between two levels is no valley.
    spread = max(spread, 2 * resolution)
    return Tail(distances, masses, masses / masses.mean(), spread).cuts()


def _is_harmless(
    table: Table, shares: Array, fit: Fit, trial: Fit, tolerance: float, tied: float = 0
) -> bool:
    """Whether the rows of a fit lose little when a trial fit replaces it."""
    losses = table.losses(fit.loss, table.problem.raw(fit.model))
    after = table.losses(fit.loss, table.problem.raw(trial.model))
    harm = table.mean(after - losses, shares)
    risk = typical_risk(table, fit.loss, losses, shares)
    return harm <= tolerance * risk + tied + EXACT
