"""A linear model that survives poison: trim first, then give back.

The model minimises Σ wᵢ ℓ(yᵢ, βᵀxᵢ) + ½α‖β‖², with weights w that no bad row's gradient
can dominate.

The column stage comes first. A row with a wild target goes, and wild features are
imputed. Rows with odd cells in tied columns go if they do harm (`_groups`). The rest is
the loop, whose problem is in `_reweight`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._rows import Rows
from ..._sco import Classification, Fit, KnownLoss, Problem, solve
from ..._typing import Array
from ..columns import Columns, Imputer, is_nines, screen
from ..loop import Settings, reweight
from ._flips import tuned
from ._groups import without_odd_cells
from ._reweight import Reweighting
from ._sandwich import Inference, inference
from ._table import Table, as_counts, merged, standardized


@dataclass(frozen=True)
class RobustModel:
    """A model in the user's units, and each row's share of its full weight in it.

    It has no `inference` if it is too large for that, and no `imputer` for new rows if
    no cell was wild.
    """

    coef: Array
    intercept: Array
    inference: Inference | None
    location: Array
    shares: Array
    weights: Array
    columns: Columns
    imputer: Imputer | None
    n_iter: int
    n_apart: int
    stop_reason: str


class Verdict(NamedTuple):
    """A table's fit, each row's share of its full weight, and the mass that is `apart`.

    The `masks` are of the inliers, the rows apart, and the influential inliers.
    """

    fit: Fit
    shares: Array
    masks: Array
    apart: float
    n_iter: int
    stop_reason: str


def robust_model(
    raw: Rows,
    y: Array,
    weights: Array,
    loss: KnownLoss,
    settings: Settings,
    *,
    alpha: float | None,
    fit_intercept: bool,
    groups: Array | None,
) -> RobustModel:
    """The model of rows of which an ε share may be bad. `alpha` is None for "auto".

    `groups` numbers each row's cluster, for the standard errors alone.
    """
    epsilon, rng = settings.epsilon, settings.rng
    given, used = raw.weighted(weights), weights > 0
    columns, target, usable = _screened(given, y[used], loss, epsilon, rng)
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
    verdict = _judged(table, flips, start, scale, columns.skew, settings)

    shares, weights = np.zeros(raw.n), weights / weights.max()
    shares[used], masks = verdict.shares[places], verdict.masks[:, places]
    groups = None if groups is None else groups[used]
    found = inference(problem, verdict.fit, weights[used], shares[used], masks, groups)
    weights = shares * weights / (shares @ weights)
    reason = verdict.stop_reason if verdict.fit.converged else "not_converged"
    lost = not (usable.all() and verdict.shares.all())
    for stage in columns, target or columns:
        reason = stage.stop_reason(reason, rows_lost=lost)
    return RobustModel(
        *_in_user_units(problem, verdict.fit.model),
        inference=found,
        location=problem.rows.where(shares[used] > 0).mean(weights[shares > 0]),
        shares=shares,
        weights=weights,
        columns=columns,
        imputer=columns.imputer(raw.weighted(weights), rng)
        if columns.wild.nnz
        else None,
        n_iter=verdict.n_iter,
        n_apart=round(verdict.apart * len(places) / table.total),
        stop_reason=reason,
    )


def _judged(
    table: Table,
    flips: Array,
    start: Fit | None,
    scale: Array,
    skews: Array,
    settings: Settings,
) -> Verdict:
    """Drop the rows with odd cells, and run the loop on the others."""
    shares, masks = np.zeros(len(flips)), np.zeros((3, len(flips)), bool)
    if not table.bad:
        fit, masks[0] = solve(table.problem, table.masses, start, rough=False), True
        return Verdict(fit, shares + 1, masks, 0, 1, "no_bad_rows_allowed")
    judged = without_odd_cells(table, scale)
    rest = table.take(np.flatnonzero(judged))
    loop = Reweighting(rest, flips[judged], start, settings)
    outcome = reweight(loop)
    fit, inliers = loop.fit(outcome.masses), loop.inliers > 0
    shares[judged] = outcome.masses / rest.masses
    masks[:, judged] = inliers, ~inliers, loop.influential(skews)
    return Verdict(fit, shares, masks, outcome.apart, loop.n_iter, outcome.stop_reason)


def _screened(
    rows: Rows, y: Array, loss: KnownLoss, epsilon: float, rng: np.random.Generator
) -> tuple[Columns, Columns | None, Array]:
    """The column stage's view of X and of a regression's y, and the rows to fit."""
    columns = screen(rows, epsilon, rng)
    if isinstance(loss, Classification):
        return columns, None, columns.complete(rows, epsilon, y)
    values = Rows(y[:, None], caps=rows.caps)
    target = screen(values, epsilon, rng)
    off_tie = np.abs(y - target.center) > target.grain * target.scale
    # A rare category with a large effect has targets that look wild, and aren't.
    wild = ~target.usable(values)
    wild &= ~columns.emptying(rows, wild) | is_nines(y)
    return columns, target, columns.complete(rows, epsilon, off_tie) & ~wild


def _in_user_units(problem: Problem, model: Array) -> tuple[Array, Array]:
    """The coefficients and the intercepts, with the standardization undone."""
    frame, rows = problem.frame, problem.rows
    assert rows.center is not None
    assert rows.scale is not None
    coef = model[:, problem.intercept :] * (frame.reach / rows.scale)
    level = frame.start + frame.reach * model[:, 0] * problem.intercept
    return coef, level - coef @ rows.center
