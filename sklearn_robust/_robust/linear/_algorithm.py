"""A linear model that survives poison: trim first, then give back.

The model minimises Σ wᵢ ℓ(yᵢ, βᵀxᵢ) + ½α‖β‖². The weights w come from the robust mean's
loop on the gradients, after section 1.2 of Cheng, Diakonikolas and Ge,
"High-Dimensional Robust Mean Estimation in Nearly-Linear Time".

The column stage comes first. A row with a wild target goes, and wild features are
imputed. Rows with odd cells in tied columns go if they do harm (`_groups`). The rest is
the loop, whose problem is in `_reweight`.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._rows import Rows
from ..._sco import Classification, KnownLoss, Problem, solve
from ..._typing import Array, Progress
from ..columns import Columns, is_nines, screen
from ..loop import reweight
from ._flips import tuned
from ._groups import without_odd_cells
from ._reweight import Reweighting
from ._sandwich import Inference, inference
from ._table import Table, as_counts, merged, standardized


@dataclass(frozen=True)
class RobustModel:
    """A model in the user's units, and each row's share of its full weight in it.

    It has no `inference` if it is too large for that.
    """

    coef: Array
    intercept: Array
    inference: Inference | None
    location: Array
    shares: Array
    weights: Array
    columns: Columns
    n_iter: int
    n_apart: int
    stop_reason: str


def robust_model(
    raw: Rows,
    y: Array,
    weights: Array,
    loss: KnownLoss,
    epsilon: float,
    *,
    max_shift: float,
    alpha: float | None,
    fit_intercept: bool,
    max_iter: int,
    groups: Array | None,
    rng: np.random.Generator,
    progress: Progress,
) -> RobustModel:
    """The model of rows of which an ε share may be bad. `alpha` is None for "auto".

    `groups` numbers each row's cluster, for the standard errors alone.
    """
    given, used = raw.weighted(weights), weights > 0
    columns, target = screen(given, epsilon, rng), None
    if isinstance(loss, Classification):
        usable = columns.complete(given, epsilon, y[used])
    else:
        values = Rows(y[used, None], caps=given.caps)
        target = screen(values, epsilon, rng)
        off_tie = np.abs(y[used] - target.center) > target.grain * target.scale
        # A rare category with a large effect has targets that look wild, and aren't.
        wild = ~target.usable(values)
        wild &= ~columns.emptying(given, wild) | is_nines(y[used])
        usable = columns.complete(given, epsilon, off_tie) & ~wild
    used[used] = usable
    rows = columns.imputed(given.where(usable), rng)
    problem = standardized(rows, y[used], loss, columns, target, alpha, fit_intercept)
    scale = np.asarray(problem.rows.scale)
    steps = 2 * columns.grain * (columns.scale / scale)
    table = Table(problem, as_counts(weights[used]), epsilon, steps, target)
    places, n = np.arange(problem.rows.n), max(table.total, problem.rows.n)
    if table.bad:
        table, places = merged(table, rng)
    table, flips, start = tuned(table, n, auto=alpha is None)
    problem = replace(problem, alphas=table.problem.alphas)
    if table.bad:
        kept = 1.0 * without_odd_cells(table, scale)
        rest = table if kept.all() else table.take(np.flatnonzero(kept))
        loop = Reweighting(
            rest, flips[kept > 0], start, max_shift, max_iter, rng, progress
        )
        outcome = reweight(loop)
        judged, inliers = kept > 0, kept > 0
        inliers[judged] = loop.inliers > 0
        kept[kept > 0], fit = outcome.masses / rest.masses, loop.fit(outcome.masses)
        n_iter, reason = loop.n_iter, outcome.stop_reason
        n_apart = round(outcome.apart * len(places) / table.total)
    else:
        kept, n_iter, reason = np.ones(len(table.masses)), 1, "no_bad_rows_allowed"
        fit, n_apart = solve(table.problem, table.masses, start, rough=False), 0
        judged = inliers = kept > 0

    shares = np.zeros(raw.n)
    shares[used] = kept[places]
    found = inference(
        problem,
        fit,
        weights[used] / weights.max(),
        kept[places],
        inliers=inliers[places],
        apart=(judged & ~inliers)[places],
        groups=None if groups is None else groups[used],
    )
    weights = shares * (weights / weights.max())
    weights /= weights.sum()
    coef, intercept = _in_user_units(problem, fit.model)
    location = problem.rows.where(shares[used] > 0).mean(weights[shares > 0])
    reason = reason if fit.converged else "not_converged"
    for stage in columns, target or columns:
        reason = stage.stop_reason(reason, rows_lost=not (usable.all() and kept.all()))
    return RobustModel(
        coef,
        intercept,
        found,
        location,
        shares,
        weights,
        columns,
        n_iter,
        n_apart,
        reason,
    )


def _in_user_units(problem: Problem, model: Array) -> tuple[Array, Array]:
    """The coefficients and the intercepts, with the standardization undone."""
    frame, rows = problem.frame, problem.rows
    assert rows.center is not None
    assert rows.scale is not None
    coef = model[:, problem.intercept :] * (frame.reach / rows.scale)
    level = frame.start + frame.reach * model[:, 0] * problem.intercept
    return coef, level - coef @ rows.center
