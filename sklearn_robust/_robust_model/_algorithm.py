"""A linear model that survives poison, as in section 1.2 of Cheng, Diakonikolas and Ge.

The SDP core names groups of suspects among the rows, and then among their gradients. A
group gets its weight back unless the other rows are fitted much better without it.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._robust_mean._algorithm import SUPPORT_SHARE
from .._robust_mean._columns import medians_and_scales
from .._robust_mean._prune import count_good, count_plausible
from .._rows import Rows
from .._rows._entries import LARGEST
from .._sco._losses import Classification, Huber, KnownLoss
from .._sco._solver import Problem
from .._typing import Array, Progress
from ._grid import off_grid
from ._harm import Suspects, Verdict, acquittal, judge, refit
from ._suspects import Screen

# A round that removes at most this share of the rows leaves nothing new to find.
SETTLED = 0.002
# Peeling an honest tail or mode off always helps the rest. So a group of gradients that
# would take more rows than ε allows must add this many times their risk.
PEELING_HARM = 5.0
# On scaled columns, this penalty keeps separable classes' fit finite, and costs little.
AUTO_ALPHA = 0.001


@dataclass(frozen=True)
class RobustModel:
    """A model in the user's units, and the weights that it is the ordinary fit of."""

    coef: Array
    intercept: Array
    location: Array
    weights: Array
    n_iter: int
    stop_reason: str


def robust_model(
    raw: Rows,
    y: Array,
    loss: KnownLoss,
    epsilon: float,
    *,
    alpha: float | None,
    fit_intercept: bool,
    max_iter: int,
    rng: np.random.Generator,
    progress: Progress,
) -> RobustModel:
    """The model of rows of which an ε share may be bad. `alpha` is None for "auto"."""
    problem = _standardized(raw, y, loss, epsilon, alpha, fit_intercept, rng)
    shares, n_iter, reason = np.ones(raw.n), 1, "no_bad_rows_allowed"
    plausible = count_plausible(raw.n - count_good(raw.n, epsilon))
    if plausible:
        screen = Screen(problem, epsilon, rng)
        shares, n_iter, reason = _filter(screen, plausible, max_iter, progress)
    # From zero, so that a direction in which kept rows are flat gets no coefficient.
    fit = refit(problem, shares, plausible, rough=False)
    weights, frame, rows = shares / shares.sum(), problem.frame, problem.rows
    assert rows.center is not None
    assert rows.scale is not None
    coef = fit.model[:, fit_intercept:] * (frame.reach / rows.scale)
    level = frame.start + frame.reach * fit.model[:, 0] * fit_intercept
    location = rows.where(weights > 0).mean(weights[weights > 0])
    intercept = level - coef @ rows.center
    reason = reason if fit.converged else "not_converged"
    return RobustModel(coef, intercept, location, weights, n_iter, reason)


def _filter(
    screen: Screen, plausible: float, max_iter: int, progress: Progress
) -> tuple[Array, int, str]:
    """Each row's share of full weight, the rounds taken, and why they ended."""
    problem, n = screen.problem, screen.problem.rows.n
    most = min(2 * screen.epsilon, 0.5) * n
    ordinary = acquittal(problem, screen.near(most))
    stray = off_grid(problem.rows, plausible, screen.rng)
    evident = [Suspects(stray * 1.0)] if stray.any() else []
    groups = evident + list(screen.by_rows(~stray))
    verdict = judge(problem, ordinary, groups, plausible)
    if len(confirmed := _confirmed(screen, verdict.out, evident)) < len(verdict.out):
        verdict = judge(problem, ordinary, confirmed, plausible)
    progress(f"judged the rows: {verdict.shares.sum():.0f} keep their weight")
    n_iter, settled = 0, False
    while not settled and n_iter < max_iter:
        last, n_iter = verdict, n_iter + 1
        room = plausible - (n - last.shares.sum())
        found = [
            replace(group, doubt=group.doubt + PEELING_HARM * (group.lost.sum() > room))
            for group in screen.by_gradients(last.shares > SUPPORT_SHARE, last.fit)
        ]
        if found:
            verdict = judge(problem, ordinary, last.out + found, plausible)
        settled = (verdict.shares < last.shares).sum() <= SETTLED * n
        progress(f"round {n_iter}: {verdict.shares.sum():.0f} rows keep their weight")

    n_removed = n - verdict.shares.sum()
    reason = "outliers_removed" if n_removed else "nothing_detectable"
    if screen.overwhelmed or n_removed > plausible:
        reason = "too_many_outliers"
    elif not settled:
        reason = "max_iter"
    return _capped(ordinary, verdict, most), n_iter, reason


def _confirmed(
    screen: Screen, groups: list[Suspects], evident: list[Suspects]
) -> list[Suspects]:
    """The groups that still stand apart once the others are gone.

    Poison can shrink a column's scale until an honest category stands out with it.
    """

    def stands_alone(group: Suspects) -> bool:
        if group in evident:
            return True
        others = np.max([other.lost for other in groups if other is not group], axis=0)
        found = sum(again.lost for again in screen.by_rows(others < SUPPORT_SHARE))
        return bool(np.minimum(found, group.lost).sum() >= group.lost.sum() / 2)

    return list(filter(stands_alone, groups)) if len(groups) > 1 else groups


def _capped(ordinary: Verdict, verdict: Verdict, most: float) -> Array:
    """The shares, with large groups let back until at most `most` rows are out."""
    lost = 1 - ordinary.shares
    for group in sorted(verdict.out, key=lambda group: group.lost.sum()):
        if (more := np.maximum(lost, group.lost)).sum() <= most + 1e-6:
            lost = more
    return 1 - lost


def _standardized(
    raw: Rows,
    y: Array,
    loss: KnownLoss,
    epsilon: float,
    alpha: float | None,
    intercept: bool,
    rng: np.random.Generator,
) -> Problem:
    """The problem in robust units, with the penalty still that of the user's."""
    center, scale = medians_and_scales(raw, epsilon, rng)
    middle, spread = np.zeros(1), np.ones(1)
    if not isinstance(loss, Classification):
        middle, spread = medians_and_scales(Rows(y[:, None]), epsilon, rng)
        with np.errstate(over="ignore"):
            y = y.clip(middle - LARGEST * spread, middle + LARGEST * spread)
    if not intercept:
        center, scale = np.zeros(raw.d), np.hypot(center, scale)
    frame = loss.frame(float(middle[0]), float(spread[0]))
    if not intercept:
        frame = replace(frame, start=0.0)
    if isinstance(loss, Huber):
        loss = Huber(frame.slope)
    alpha, unit = (AUTO_ALPHA, np.ones(raw.d)) if alpha is None else (alpha, scale)
    with np.errstate(over="ignore"):
        stiffness = alpha * (frame.reach / frame.slope) / unit / unit
    stiffness = np.append(np.zeros(int(intercept)), np.minimum(stiffness, LARGEST))
    rows = raw.about(center).divided_by(scale).within(LARGEST)
    return Problem(rows, y, loss, frame, intercept, stiffness)
