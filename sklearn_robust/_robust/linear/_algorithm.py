"""A linear model that survives poison: trim first, then give back.

The model minimises Σ wᵢ ℓ(yᵢ, βᵀxᵢ) + ½α‖β‖², with weights w that no bad row's gradient
can dominate.

The column stage comes first (`_cells`): a row with a wild target goes, and wild
features are imputed. The row stage (`_verdict`) drops the rows with odd cells in tied
columns if they do harm, and runs the loop, whose problem is in `_reweight`.
"""

from dataclasses import dataclass

import numpy as np

from ..._rows import Rows
from ..._sco import KnownLoss, Problem
from ..._typing import Array
from ..columns import Columns, Imputer
from ..loop import Settings
from ._cells import Screened
from ._sandwich import Inference, inference
from ._table import standardized
from ._verdict import Verdict, judge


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
        used[used], rows = cells.usable, cells.imputed(cells.usable)
        problem = standardized(
            rows, y[used], loss, columns, target, alpha, fit_intercept
        )
        auto = alpha is None
        return used, judge(problem, weights[used], columns, target, settings, auto=auto)

    cells = Screened.of(raw.weighted(weights), y[weights > 0], loss, settings)
    used, found = fitted(cells)
    if trial := cells.on_trial(found):
        also_used, retried = fitted(trial)
        if cells.is_outdone(found, trial, retried):
            cells, used, found = trial, also_used, retried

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
        imputer=cells.imputer,
        n_iter=found.n_iter,
        n_apart=round(found.apart * problem.rows.n),
        stop_reason=reason,
    )


def _in_user_units(problem: Problem, model: Array) -> tuple[Array, Array]:
    """The coefficients and the intercepts, with the standardization undone."""
    frame, rows = problem.frame, problem.rows
    assert rows.center is not None
    assert rows.scale is not None
    coef = model[:, problem.intercept :] * (frame.reach / rows.scale)
    level = frame.start + frame.reach * model[:, 0] * problem.intercept
    return coef, level - coef @ rows.center
