"""A linear model that survives poison: trim first, then give back.

This is the robust mean's loop on a model's gradients, after section 1.2 of Cheng,
Diakonikolas and Ge, "High-Dimensional Robust Mean Estimation in Nearly-Linear Time".

1. Trim. Far rows lose weight, and then the ε share with the largest gradients.
2. Test the rows' scores for a group that stands apart. It stays out if it does harm.
3. Give the other rows back, while the excess risk over the trimmed fit is limited.

The guarantee comes from steps 1 and 3, and step 2 only adds accuracy.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._rows import Rows
from .._sco._losses import KnownLoss
from .._sco._solver import Fit, solve
from .._typing import Array, Progress
from ._give_back import Limit
from ._groups import is_overwhelmed, standing_apart, without_harmful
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
    used = weights > 0
    problem = standardized(
        raw.weighted(weights), y[used], loss, epsilon, alpha, fit_intercept, rng
    )
    table = Table(problem, as_counts(weights[used]), epsilon)
    places = np.arange(problem.rows.n)
    if table.bad:
        table, places = merged(problem, table.masses, epsilon, rng)
    if table.bad:
        kept, fit, n_iter, reason = _reweight(table, max_shift, max_iter, rng, progress)
    else:
        kept, n_iter, reason = np.ones(len(table.masses)), 1, "no_bad_rows_allowed"
        fit = solve(table.problem, table.masses, rough=False)

    shares = np.zeros(raw.n)
    shares[used] = kept[places]
    weights = shares * (weights / weights.max())
    weights /= weights.sum()
    frame, rows = problem.frame, problem.rows
    assert rows.center is not None
    assert rows.scale is not None
    coef = fit.model[:, fit_intercept:] * (frame.reach / rows.scale)
    level = frame.start + frame.reach * fit.model[:, 0] * fit_intercept
    location = rows.where(shares[used] > 0).mean(weights[shares > 0])
    intercept = level - coef @ rows.center
    reason = reason if fit.converged else "not_converged"
    errors = standard_errors(problem, fit, weights[used])
    return RobustModel(
        coef, intercept, errors, location, shares, weights, n_iter, reason
    )


def _reweight(
    table: Table,
    max_shift: float,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Array, Fit, int, str]:
    """Each row's share of full weight, the fit, the rounds taken, and the outcome."""
    problem, d = table.problem, table.problem.rows.d
    size = max(SAMPLE_ENTRIES // d, MIN_SAMPLE)
    columns = replace(problem.rows, caps=table.caps).sample(size, rng)
    bulk = Bulk.of(columns, table.epsilon)
    far = bulk.distances(table)
    mallows = mallows_shares(table, far)
    sample, index = table.sample(max(size, SAMPLE_ROWS_PER_COLUMN * d), rng)
    trimmed = trim(sample, mallows[index], bulk, max_iter, progress)
    trimmed = replace(trimmed, table=table)
    # A row that no rival cares about can still have a wild target.
    usual = table.quantile(trimmed.leverages, 1 / 2) or 1
    scores = np.sqrt(trimmed.losses) * np.hypot(trimmed.leverages, usual)

    ordinary, fit = np.ones(len(far)), solve(problem, table.masses, rough=False)
    few = outliers(table, rng)
    views = [scores * far, *_signed_views(trimmed, fit)]
    if groups := [few] if few.any() else standing_apart(table, views):
        ordinary = without_harmful(table, groups, fit, proven=bool(few.any()))
    if not ordinary.all():
        fit = solve(problem, table.masses * ordinary, rough=False)

    limit = Limit(trimmed, sample, mallows * trimmed_shares(table, scores), max_shift)
    shares = ordinary
    if limited := limit.excess(problem.raw(fit.model)) > limit.allowed:
        shares, fit = limit.held_back(ordinary, fit)
        fit = solve(problem, table.masses * shares, fit, rough=False)
        fit = replace(fit, model=limit.nearest(fit.model))
    progress(f"gave back weight: {np.count_nonzero(shares < 1)} rows have less")

    reason = "nothing_detectable" if ordinary.all() else "outliers_removed"
    if limited:
        reason = "shift_limited"
    if table.rare_events:
        reason = "rare_events"
    if is_overwhelmed(sample, bulk):
        reason = "too_many_outliers"
    return shares, fit, len(trimmed.directions), reason


@np.errstate(all="ignore")  # a far row may overflow a log link
def _signed_views(trimmed: Trimmed, plain: Fit) -> list[Array]:
    """Residuals, and positions along the ways in which the fit is pulled, both ways."""
    problem, loss, raw = trimmed.table.problem, trimmed.fit.loss, trimmed.raw
    if loss.n_outputs > 1:
        return []
    residuals = np.where(loss.slopes(problem.y, raw) > 0, 1, -1) * np.sqrt(
        trimmed.losses
    )
    lines = residuals, problem.raw(plain.model) - raw, *trimmed.positions
    return [sign * line[0] for line in lines for sign in (1, -1)]
