"""Groups that only a model has, and whether some rows harm the others' fit."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter

import numpy as np
from scipy.special import ndtri

from ..._rows import Block, Rows, map_entries
from ..._sco import Fit, predicted_labels
from ..._typing import Array
from ...sdp._internal import BLOCK_WIDTH, top_eigenpairs
from ..columns import FEW, TIERS, WHOLE, count_plausible
from ..loop import EXACT, FALSE_ALARMS, Group
from ._give_back import chance_excess, typical_risk
from ._table import Table

# A group is harmless if it raises the other rows' risk by under this share.
HARMLESS = 0.005
# One that leaves a coefficient to a few rows may raise it by this much.
OVERFITTED = 0.02
# A cell this many steps off a tie can outweigh all the others in its column.
FAR_STEPS = 3.0
# Poison shows along a rough axis, whose variance is this near the top one.
AXIS_RTOL = 0.05
# The shares of ε that are tried along it. Too large a one breaks as much as it mends.
SEVER_SHARES = 1 / 18, 1 / 6, 1 / 2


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


def misleading(
    table: Table, fit: Fit, inliers: Array, rng: np.random.Generator
) -> Iterator[Group]:
    """Rows without which a classifier gets more of the other rows right.

    Among many columns, a few rows that point one way can move it far while each has an
    ordinary length and residual. Sever (Diakonikolas et al.) trims along the top axis
    of each class's gradients, which costs clean rows dearly. So such rows go only if
    McNemar's test finds that their absence mends more predictions than it breaks.
    """
    problem = table.problem

    def is_wrong(fit: Fit) -> Array:
        return predicted_labels(problem.raw(fit.model)) != problem.y

    def tried(group: Array) -> tuple[float, Array, Array]:
        """The evidence against a group, it, and its rows that the others contradict."""
        others = inliers * ~group
        after = is_wrong(table.fit(1.0 * (others > 0), fit))
        mended = 1.0 * before - after
        return others @ mended / np.sqrt(others @ mended**2 or 1), group, group & after

    ranks, before = _sever_ranks(table, fit, inliers, rng), is_wrong(fit)
    trials = (tried(ranks < share * table.epsilon) for share in SEVER_SHARES)
    best = max(trials, key=itemgetter(0))
    if best[0] > -ndtri(FALSE_ALARMS**2):
        yield Group(max(tried(best[2]), best, key=itemgetter(0))[1], exact=True)


def _sever_ranks(
    table: Table, fit: Fit, inliers: Array, rng: np.random.Generator
) -> Array:
    """The share of each row's class that points more along its gradients' top axis."""
    problem, ranks = table.problem, np.ones(len(inliers))
    slopes = fit.loss.slopes(problem.y, problem.raw(fit.model))
    # One long row would otherwise be an axis by itself.
    lengths = problem.rows.norms()
    lengths = lengths.clip(np.median(lengths) + EXACT)
    weights = inliers * np.vecdot(slopes.T, slopes.T) / lengths**2
    for index in table.strata:
        if weights[index := index[inliers[index] > 0]].any():
            rows = problem.rows.take(index)
            moment = partial(rows.moment_times, weights[index])
            start = rng.standard_normal((BLOCK_WIDTH, rows.d))
            axis = top_eigenpairs(moment, start, rtol=AXIS_RTOL, above=0)[1][:1]
            order = index[np.argsort(-np.abs(rows.project(axis)[0]) / lengths[index])]
            ranks[order] = np.cumsum(inliers[order]) / inliers[order].sum()
    return ranks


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
