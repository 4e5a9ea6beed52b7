"""A linear model that survives poison: trim first, then give back.

The model minimises Σ wᵢ ℓ(yᵢ, βᵀxᵢ) + ½α‖β‖², with weights w that no bad row's gradient
can dominate.

The column stage comes first (`_cells`): a row with a wild target goes, and wild
features are imputed. Rows with odd cells in tied columns go if they do harm
(`_groups`). The rest is the loop, whose problem is in `_reweight`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._rows import Rows
from ..._sco import Fit, KnownLoss, Problem, solve
from ..._typing import Array
from ..columns import Columns, Imputer
from ..loop import EXACT, Outcome, Settings, reweight
from ._cells import Screened
from ._flips import tuned
from ._give_back import typical_risk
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

    def fitted(cells: Screened) -> tuple[Array, Verdict]:
        used, columns, target = weights > 0, cells.columns, cells.target
        used[used] = usable = cells.usable(settings.epsilon)
        rows = columns.imputed(cells.rows.where(usable), settings.rng)
        problem = standardized(
            rows, y[used], loss, columns, target, alpha, fit_intercept
        )
        return used, _judged(
            problem, weights[used], cells, settings, auto=alpha is None
        )

    cells = Screened.of(raw.weighted(weights), y[weights > 0], loss, settings)
    used, found = fitted(cells)
    if honest := cells.vouched_for(found.problem, found.fit, found.risk):
        used, found = fitted(cells := honest)

    problem, fit, columns = found.problem, found.fit, cells.columns
    reason = found.stop_reason if fit.converged else "not_converged"
    lost = int(np.count_nonzero(found.shares)) < cells.rows.n
    for stage in columns, cells.target or columns:
        reason = stage.stop_reason(reason, rows_lost=lost)
    shares, full = np.zeros(raw.n), weights / weights.max()
    shares[used], groups = found.shares, None if groups is None else groups[used]
    final = shares * full / (shares @ full)
    return RobustModel(
        *_in_user_units(problem, fit.model),
        inference=inference(
            problem, fit, full[used], found.shares, found.masks, groups
        ),
        location=problem.rows.where(found.shares > 0).mean(final[shares > 0]),
        shares=shares,
        weights=final,
        columns=columns,
        imputer=columns.imputer(raw.weighted(final), settings.rng)
        if columns.wild.nnz
        else None,
        n_iter=found.n_iter,
        n_apart=round(found.apart * problem.rows.n),
        stop_reason=reason,
    )


def _judged(
    problem: Problem, weights: Array, cells: Screened, settings: Settings, *, auto: bool
) -> Verdict:
    """Choose the penalty if `auto`, drop the rows with odd cells, and run the loop."""
    columns, scale = cells.columns, np.asarray(problem.rows.scale)
    steps = 2 * columns.grain * (columns.scale / scale)
    table = Table(problem, as_counts(weights), settings.epsilon, steps, cells.target)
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


def _in_user_units(problem: Problem, model: Array) -> tuple[Array, Array]:
    """The coefficients and the intercepts, with the standardization undone."""
    frame, rows = problem.frame, problem.rows
    assert rows.center is not None
    assert rows.scale is not None
    coef = model[:, problem.intercept :] * (frame.reach / rows.scale)
    level = frame.start + frame.reach * model[:, 0] * problem.intercept
    return coef, level - coef @ rows.center
