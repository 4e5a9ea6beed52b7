"""Groups that only a model has, and whether some rows harm the others' fit."""

from functools import partial

import numpy as np

from ..._rows import Block, Rows, map_entries
from ..._sco import Fit
from ..._typing import Array
from ..columns import FEW, TIERS, WHOLE, count_plausible
from ..loop import EXACT
from ._give_back import chance_excess, typical_risk
from ._table import Table

# A group is harmless if it raises the other rows' risk by under this share.
HARMLESS = 0.005
# One that leaves a coefficient to a few rows may raise it by this much.
OVERFITTED = 0.02
# A cell this many steps off a tie can outweigh all the others in its column.
FAR_STEPS = 3.0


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
        mass = float(table.masses @ (kept - others))
        if 0 < mass <= count_plausible(table.bad):
            fit = table.fit(others)
            tolerance = OVERFITTED + chance_excess(table, fit, mass)
            if not is_harmless(table, others, fit, table.fit(kept, fit), tolerance):
                kept = others
    return kept > 0


def _strays(table: Table, rows: Rows) -> Array:
    """The rows with a cell past 1, in a column with too few such to show a gap."""
    far = partial(map_entries, function=lambda y: np.abs(y) > 1)
    few = rows.sum_blocks(lambda Y, w: w @ far(Y), table.masses) < FEW
    return rows.map_rows(lambda Y: far(Y) @ (1.0 * few)) > 0


def _off_grid(table: Table, rows: Rows) -> Array:
    """The rows with a cell between or beside a dummy's values, given in steps."""
    between = partial(map_entries, function=lambda y: np.abs(y - y.round()) > WHOLE)

    def at(level: float, Y: Block) -> Block:
        return map_entries(Y, lambda y: abs(abs(y) - level) <= WHOLE)

    def counts(Y: Block, w: Array) -> Array:
        return np.stack([w @ between(Y), w @ at(1, Y), w @ at(2, Y) + w @ at(1 / 2, Y)])

    off, ones, others = rows.sum_blocks(counts, table.masses)
    # A column with a level at twice another is a count.
    dummies = (ones >= FEW) & (others == 0) & (off <= count_plausible(table.bad))
    if not off[dummies].any():
        return np.zeros(rows.n, bool)
    odd_off, odd_ones, _ = rows.sum_blocks(counts, table.masses * _oddness(table))
    # Poison may have set the step, unless the ones outnumber the rest without it.
    # Otherwise the honest rows are those that look the more ordinary in other ways.
    dummies &= (ones > table.bad + off) | (odd_off * ones > odd_ones * off)
    # Where that errs, honest cells are off the grid too, but in few columns.
    odd = rows.map_rows(lambda Y: between(Y) @ (1.0 * dummies))
    return odd > table.quantile(odd, 1 - count_plausible(table.bad) / table.total)


def _oddness(table: Table) -> Array:
    """How far out each row lies, on a log scale, in its target and untied columns."""
    problem = table.problem
    norms = problem.rows.divided_by(np.where(table.steps, np.inf, 1)).norms()
    if table.target is not None:
        norms = np.hypot(norms, (problem.y - table.target.center) / table.target.scale)
    return np.log1p(norms)


def is_elsewhere(table: Table, group: Array, change: Array) -> Array:
    """The rows whose predictions change under half as much as the group's.

    Other classes' rows in the same place always gain from its absence, honest or not.
    """
    changes = table.problem.raw(change)
    own = np.median(changes[:, group], axis=1)
    return own @ changes < own @ own / 2


def is_harmless(
    table: Table, shares: Array, fit: Fit, trial: Fit, tolerance: float, tied: float = 0
) -> bool:
    """Whether the rows of a fit lose little when a trial fit replaces it."""
    losses = table.losses(fit.loss, table.problem.raw(fit.model))
    after = table.losses(fit.loss, table.problem.raw(trial.model))
    harm = table.mean(after - losses, shares)
    risk = typical_risk(table, fit.loss, losses, shares)
    return harm <= tolerance * risk + tied + EXACT
