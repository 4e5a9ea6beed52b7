"""A linear model that survives poison: trim first, then give back.

The model minimises Σ wᵢ ℓ(yᵢ, βᵀxᵢ) + ½α‖β‖². The weights w come from the robust mean's
loop on the gradients, after section 1.2 of Cheng, Diakonikolas and Ge,
"High-Dimensional Robust Mean Estimation in Nearly-Linear Time".

The column stage comes first. A row with a wild target goes, and wild features are
imputed. Then:

1. Trim. Rows of high leverage lose weight (`_leverage`), and then the ε share with the
   largest gradients (`_trim`).
2. Test the rows' scores for a group that stands apart (`_groups`, `_small`). It stays
   out if it harms the other rows' fit.
3. Give the other rows back, while the excess risk over the trimmed fit is limited
   (`_give_back`).

The guarantee comes from steps 1 and 3, and step 2 only adds accuracy.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._columns import Columns, in_emptied_columns, is_nines, screen
from .._rows import Rows
from .._sco import Classification, Fit, KnownLoss, Problem, solve
from .._typing import Array, Progress
from ._give_back import ShiftLimit
from ._groups import (
    find_groups,
    has_too_many_outliers,
    without_harmful,
    without_odd_cells,
)
from ._leverage import Bulk, mallows_shares
from ._sandwich import standard_errors
from ._small import outliers
from ._table import SAMPLE_ENTRIES, Table, as_counts, merged, standardized
from ._trim import Trimmed, trim, trimmed_shares

# In this many rows, the bad ones' share is all but surely under 1.25ε.
MIN_SAMPLE = 4096
# With this many rows for each column, a sample's fit has 2% more risk than the best.
SAMPLE_ROWS_PER_COLUMN = 50


@dataclass(frozen=True)
class RobustModel:
    """A model in the user's units, and each row's share of its full weight in it.

    Each output has standard `errors`, for its intercept, if any, and its coefficients.
    """

    coef: Array
    intercept: Array
    errors: Array | None
    location: Array
    shares: Array
    weights: Array
    columns: Columns
    n_iter: int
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
    rng: np.random.Generator,
    progress: Progress,
) -> RobustModel:
    """The model of rows of which an ε share may be bad. `alpha` is None for "auto"."""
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
    places = np.arange(problem.rows.n)
    if table.bad:
        table, places = merged(table, rng)
    if table.bad:
        kept = 1.0 * without_odd_cells(table, scale)
        rest = table if kept.all() else table.take(np.flatnonzero(kept))
        kept[kept > 0], fit, n_iter, reason = _reweight(
            rest, max_shift, max_iter, rng, progress
        )
    else:
        kept, n_iter, reason = np.ones(len(table.masses)), 1, "no_bad_rows_allowed"
        fit = solve(table.problem, table.masses, rough=False)

    shares = np.zeros(raw.n)
    shares[used] = kept[places]
    weights = shares * (weights / weights.max())
    weights /= weights.sum()
    coef, intercept = _in_user_units(problem, fit.model)
    location = problem.rows.where(shares[used] > 0).mean(weights[shares > 0])
    reason = reason if fit.converged else "not_converged"
    if reason == "nothing_detectable" and not (usable.all() and kept.all()):
        reason = "outliers_removed"
    errors = standard_errors(problem, fit, weights[used])
    return RobustModel(
        coef, intercept, errors, location, shares, weights, columns, n_iter, reason
    )


def _in_user_units(problem: Problem, model: Array) -> tuple[Array, Array]:
    """The coefficients and the intercepts, with the standardization undone."""
    frame, rows = problem.frame, problem.rows
    assert rows.center is not None
    assert rows.scale is not None
    coef = model[:, problem.intercept :] * (frame.reach / rows.scale)
    level = frame.start + frame.reach * model[:, 0] * problem.intercept
    return coef, level - coef @ rows.center


def _reweight(
    table: Table,
    max_shift: float,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Array, Fit, int, str]:
    """Each row's share of full weight, the fit, the rounds taken, and the outcome."""
    # Step 1: trim, on a sample.
    d = table.problem.rows.d
    size = max(SAMPLE_ENTRIES // d, MIN_SAMPLE)
    columns = replace(table.problem.rows, caps=table.caps).sample(size, rng)
    bulk = Bulk.of(columns, table.steps, table.epsilon)
    distances = bulk.distances(table)
    mallows = mallows_shares(table, distances)
    sample, index = table.sample(max(size, SAMPLE_ROWS_PER_COLUMN * d), rng)
    trimmed = trim(sample, mallows[index], bulk, max_iter, progress)
    trimmed = replace(trimmed, table=table)

    # Step 2: test for groups.
    scores = _scores(trimmed)
    inliers, fit = _without_groups(trimmed, scores, distances, rng)

    # Step 3: give back.
    shares = mallows * trimmed_shares(table, scores)
    limit = ShiftLimit(trimmed, sample, shares, max_shift)
    shares, fit, limited = limit.give_back(inliers, fit)
    progress(f"gave back weight: {np.count_nonzero(shares < 1)} rows have less")

    reason = _stop_reason(table, inliers, limited, has_too_many_outliers(sample, bulk))
    return shares, fit, len(trimmed.directions), reason


def _scores(trimmed: Trimmed) -> Array:
    """About the size of each row's gradient: its residual times its leverage."""
    # A row with no leverage along the rivals' directions can still have a wild target.
    usual = trimmed.table.quantile(trimmed.leverages, 1 / 2) or 1
    return np.sqrt(trimmed.losses) * np.hypot(trimmed.leverages, usual)


def _without_groups(
    trimmed: Trimmed, scores: Array, distances: Array, rng: np.random.Generator
) -> tuple[Array, Fit]:
    """Shares of 0 for the rows in harmful groups and 1 for the rest, and their fit."""
    table = trimmed.table
    inliers = np.ones(len(scores))
    fit = solve(table.problem, table.masses, rough=False)
    few = outliers(table, rng)
    views = _views(trimmed, scores * distances, fit)
    if groups := [few] if few.any() else find_groups(table, views):
        inliers = without_harmful(table, groups, fit, proven=bool(few.any()))
    if not table.classifying:
        # Nothing else tells a category's coefficient, so its ordinary rows stay.
        rows, out = table.problem.rows, inliers == 0
        inliers += in_emptied_columns(rows, table.steps, table.masses, out) & (
            distances <= 1
        )
    if not inliers.all():
        fit = solve(table.problem, table.masses * inliers, rough=False)
    return inliers, fit


def _stop_reason(table: Table, inliers: Array, limited: bool, too_many: bool) -> str:
    if too_many:
        return "too_many_outliers"
    if limited:
        return "shift_limited"
    return "nothing_detectable" if inliers.all() else "outliers_removed"


@np.errstate(all="ignore")  # a far row may overflow a log link
def _views(trimmed: Trimmed, scores: Array, plain: Fit) -> list[tuple[Array, float]]:
    """Distances in which to look for groups, each with its resolution.

    They are the scores, the residuals, and the changes in prediction toward other fits.
    """
    table, loss, raw = trimmed.table, trimmed.fit.loss, trimmed.raw
    sizes, step = np.sqrt(trimmed.losses), np.sqrt(table.resolution(loss))
    views = [
        (
            scores,
            step * table.quantile(np.fmax(scores / sizes, 0), 1 / 2) if step else 0,
        )
    ]
    if loss.n_outputs > 1:
        return views
    residuals = np.where(loss.slopes(table.problem.y, raw) > 0, 1, -1) * sizes
    changes = table.problem.raw(plain.model) - raw, *trimmed.positions
    lines = [(residuals, step), *((change, 0.0) for change in changes)]
    return views + [(sign * line[0], own) for line, own in lines for sign in (1, -1)]
