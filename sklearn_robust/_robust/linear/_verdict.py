"""The row stage of a model: from a standardized problem to a fit and its weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._sco import Fit, Problem, solve
from ..._typing import Array
from ..columns import Columns
from ..loop import EXACT, Outcome, Settings, reweight
from ._flips import tuned
from ._give_back import typical_risk
from ._groups import without_odd_cells
from ._reweight import Reweighting
from ._table import Table, as_counts, merged


class Verdict(NamedTuple):
    """A fit to a problem's rows, and each one's share of its full weight in that.

    The `masks` are of the inliers, the rows apart, and the influential inliers. `apart`
    is the share of the mass that stands apart, and `risk` is a usual row's loss.
    """

    problem: Problem
    fit: Fit
    shares: Array
    masks: Array
    apart: float
    risk: float
    n_iter: int
    stop_reason: str


def judge(
    problem: Problem,
    weights: Array,
    columns: Columns,
    target: Columns | None,
    settings: Settings,
    *,
    auto: bool,
) -> Verdict:
    """Choose the penalty if `auto`, drop the rows with odd cells, and run the loop."""
    scale = np.asarray(problem.rows.scale)
    steps = 2 * columns.grain * (columns.scale / scale)
    table = Table(problem, as_counts(weights), settings.epsilon, steps, target)
    places, n = np.arange(problem.rows.n), max(table.total, problem.rows.n)
    if table.bad:
        table, places = merged(table, settings.rng)
    table, flips, start = tuned(table, n, auto=auto)

    shares, masks = np.zeros(len(flips)), np.zeros((3, len(flips)), bool)
    if table.bad:
        judged = without_odd_cells(table, scale)
        rest = table.take(np.flatnonzero(judged))
        outcome = reweight(loop := Reweighting(rest, flips[judged], start, settings))
        fit, n_iter, inliers = loop.fit(outcome.masses), loop.n_iter, loop.inliers > 0
        shares[judged] = outcome.masses / rest.masses
        masks[:, judged] = inliers, ~inliers, loop.influential(columns.skew)
    else:
        outcome = Outcome(table.masses, 0, "no_bad_rows_allowed")
        fit, n_iter = solve(table.problem, table.masses, start, rough=False), 1
        shares[:], masks[0] = 1, True
    losses = table.losses(fit.loss, table.problem.raw(fit.model))
    return Verdict(
        problem=replace(problem, alphas=table.problem.alphas),
        fit=fit,
        shares=shares[places],
        masks=masks[:, places],
        apart=outcome.apart / table.total,
        risk=typical_risk(table, fit.loss, losses, shares) + EXACT,
        n_iter=n_iter,
        stop_reason=outcome.stop_reason,
    )
