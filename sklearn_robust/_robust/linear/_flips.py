"""A classifier's penalty and its flipped labels, from leave-one-out scores.

Neither can be chosen alone. Too weak a penalty learns the flips by heart, and the flips
call for a penalty that is too strong for the other rows. So they are fitted in turns.

Flips are a mixture: with chance ρ_c a row gets the label c, whatever its class. Then a
label that the scores give the chance p has the likelihood ρ_c + p(1 − Σρ).
"""

from bisect import bisect
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, softmax

from ..._sco import Fit, Logistic, Problem, solve
from ..._typing import Array
from ..loop import EXACT, FALSE_ALARMS
from ._table import Table

# The penalties to choose from, in units of a usual row's squared length over n. At 1,
# it is LogisticRegression's on rows of unit length. Accuracy is flat between two.
PENALTIES = 1, 1 / 8, 1 / 64
# The penalty takes a step if the scores' best multiple is outside these. Accuracy peaks
# where they are a little too small.
CALIBRATED = 0.8, 1.5
# The most fits, and the share of the flips that may still change after the last.
ROUNDS, SETTLED = 3, 0.2
# A label is flipped if that is this likely. Flips stand apart if this share of them are
# more likely than not. Where classes overlap more, a curved link would pass for flips.
LIKELY = 2 / 3
# Steps of the leverages' fixed point. Each costs two passes over the rows.
CAVITY_STEPS = 3
# The scores may be this many times too large, or too small.
MAX_SHARPNESS = 20.0


def tuned(table: Table, n: float, *, auto: bool) -> tuple[Table, Array, Fit | None]:
    """The table with its penalty scaled if `auto`, its flips, and a fit to start at.

    It stands for n rows, before any repeats were merged.
    """
    flips, problem = np.zeros(len(table.masses), bool), table.problem
    if not (table.classifying and (auto or table.bad)):
        return table, flips, None
    choices = [problem.alphas]
    if auto:
        unit = max(table.quantile(problem.rows.norms(), 1 / 2) ** 2, 1) / n
        choices = [problem.alphas * unit * alpha for alpha in PENALTIES]
    wanted, fit = len(choices) // 2, None
    for _ in range(ROUNDS):
        choice, weights = wanted, table.masses * ~flips * (n / table.total)
        logistic = _as_logistic(replace(problem, alphas=choices[choice]))
        fit = solve(logistic, weights, fit)
        noise = Noise(table, leave_one_out(logistic, fit, weights))
        sought = table.bad and not _is_by_category(table, fit)
        sharpness, found = noise.best() if sought else (noise.plain[0], flips & False)
        step = bisect(CALIBRATED, sharpness) - 1
        settled = table.masses @ (found != flips) <= SETTLED * table.masses @ found
        flips, wanted = found, np.clip(choice + step, 0, len(choices) - 1)
        if settled and wanted == choice:
            break
    return replace(table, problem=replace(problem, alphas=choices[choice])), flips, fit


def _is_by_category(table: Table, fit: Fit) -> bool:
    """Whether one tied column carries most of the scores, whose rates look flipped."""
    parts = np.sum((fit.model * fit.units) ** 2, axis=0)[table.problem.intercept :]
    return bool(np.max(parts * (table.steps > 0)) > parts.sum() / 2)


def _as_logistic(problem: Problem) -> Problem:
    """The problem with the log loss, since only that gives chances."""
    loss = Logistic(max(problem.loss.n_outputs, 2))
    old, new = problem.frame, loss.frame(0, 1)
    alphas = problem.alphas * (old.slope / old.reach) * (new.reach / new.slope)
    return replace(problem, loss=loss, frame=new, alphas=alphas)


def leave_one_out(problem: Problem, fit: Fit, weights: Array) -> Array:
    """About the scores of each class that each row would get from a fit without it.

    Leaving a row out moves its score by its slope times xᵀH⁻¹x, for the Hessian H of
    the other rows. H is taken to be diagonal, and a row adds the less to it the more
    the fit yields to that row, as in the mean-field (or cavity) method.
    """
    raw = problem.raw(fit.model)
    slopes = fit.loss.slopes(problem.y, raw)
    curvatures = np.abs(slopes) * (1 - np.abs(slopes))
    alphas = (
        problem.alphas[problem.intercept :] * problem.frame.slope / problem.frame.reach
    )
    prior, leverages = weights.sum() * alphas + EXACT, 0 * raw
    for _ in range(CAVITY_STEPS):
        felt = weights * curvatures / (1 + curvatures * leverages)
        diagonal = prior + problem.rows.sum_blocks(lambda Y, c: c @ (Y * Y), felt)
        leverages = problem.rows.map_rows(lambda Y, v=1 / diagonal: v @ (Y * Y).T)
    raw = raw + slopes * leverages * (weights > 0)
    return raw if len(raw) > 1 else np.vstack([0 * raw, raw])


@dataclass(frozen=True)
class Noise:
    """Fits of the mixture to a table's labels, given held-out `scores`.

    Its parameters are the scores' best multiple, their *sharpness*, and the rates ρ.
    """

    table: Table
    scores: Array

    @cached_property
    def plain(self) -> tuple[float, Array, float]:
        """The fit without flips."""
        return self._fit(1, 0)

    def best(self) -> tuple[float, Array]:
        """The sharpness and the mask of flipped rows, if those stand apart."""
        table, y, k = self.table, self.table.problem.y, len(self.scores)
        sharpness, rates, loss = self._fit(self.plain[0], table.epsilon)
        own = softmax(sharpness * self.scores, axis=0)[y, np.arange(len(y))]
        chances = rates[y] * (1 - own) / (rates[y] + own * (1 - rates.sum()) + EXACT**2)
        flips, expected = chances > LIKELY, table.masses * chances
        apart = (
            2 * len(y) * (self.plain[2] - loss) > chdtri(k, FALSE_ALARMS**2)
            and expected @ (chances > 1 / 2) > LIKELY * expected.sum()
            # Most labels, and most of each, must say something.
            and rates.sum() < 1 / 2
            and np.bincount(y, table.masses * (flips - 1 / 2)).max() <= 0
        )
        # Some flips will stay, so the fit may be only halfway to that sharpness.
        sharpness = np.sqrt(sharpness * self.plain[0]) if apart else self.plain[0]
        return sharpness, flips & apart

    def _fit(self, sharpness: float, rate: float) -> tuple[float, Array, float]:
        """From a start, the sharpness, the rates and the mean loss. Zero rates stay."""
        y, k = self.table.problem.y, len(self.scores)
        weights, own = self.table.masses / self.table.total, (y, np.arange(len(y)))
        scores = self.scores - self.scores[own]

        def objective(point: Array) -> tuple[float, Array]:
            sharpness, rates = np.exp(point[0]), point[1:] / k
            chances = softmax(sharpness * scores, axis=0)
            kept = chances[own] * (1 - rates.sum())
            likelihoods = rates[y] + kept + EXACT**2
            pulls = weights / likelihoods
            along = sharpness * (pulls * kept) @ np.einsum("kn,kn->n", chances, scores)
            across = (pulls @ chances[own] - np.bincount(y, pulls, k)) / k
            return -weights @ np.log(likelihoods), np.append(along, across)

        reach = np.log(MAX_SHARPNESS)
        found = minimize(
            objective,
            np.append(np.log(sharpness), np.full(k, rate)),
            jac=True,
            bounds=[(-reach, reach), *[(0, 1.0 * (rate > 0))] * k],
            options={"ftol": EXACT},
        )
        return float(np.exp(found.x[0])), found.x[1:] / k, found.fun
