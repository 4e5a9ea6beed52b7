"""The limit on a model: the good rows' risk may rise only a little.

The excess of a model f over the trimmed fit f₀ is the mean of ℓᵢ(f) − ℓᵢ(f₀) without
its ε lowest terms. Whichever rows are the bad ones, the good rows' risk rises by no
more than that. It is limited to `max_shift`²·ε times the trimmed risk. For squared
error this is a shift in the predictions of `max_shift`·s₀√ε, as for a mean, except that
a shift which helps more rows than ε could fake is free.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
from scipy.optimize import brentq

from ..._sco import Fit, Hinge, KnownLoss, Logistic, Tweedie, predicted_labels
from ..._typing import Array
from ..columns import in_emptied_columns
from ..loop import EXACT, FALSE_ALARMS, log_choose
from ._table import Table
from ._trim import Trimmed

# A trimmed row may well be bad, so its residual may grow by this factor for nothing. It
# may also be good, so a model that extrapolates wildly to it must not pass.
RESIDUAL_GROWTH = 1.5
# Two standard deviations of normal residuals, in units of their median size.
OWN_SPREAD = 3.0
# A classifier's unit of shift. It is the least that leaves clean logistic rows alone.
BOUNDARY_SHIFT = 0.5
# It is also within the limit if it errs on at most this many times ε more of the
# untrimmed rows. Otherwise a third of clean, imbalanced tables lose honest rows.
MORE_ERRORS = 0.25
# A target's skew, beyond what poison gives a normal one, widens the limit by this power
# and up to this factor. More would let a planted tail pull as much farther.
SKEW_POWER, NORMAL_SKEW, MAX_ROOM = 3.0, 0.3, 2.5
# A stretch starts from this quantile of the target's short side.
SHORT_END = 0.02


@dataclass(frozen=True)
class ShiftLimit:
    """The limit on the excess over a `trimmed` fit to a `sample` with some `shares`."""

    trimmed: Trimmed
    sample: Table
    shares: Array
    max_shift: float

    @property
    def table(self) -> Table:
        return self.trimmed.table

    def allows(self, fit: Fit) -> bool:
        return self._excess(self.table.problem.raw(fit.model)) <= self._allowed

    @np.errstate(all="ignore")
    def influence(self, fit: Fit) -> Array:
        """How much each row's weight in a fit changes the risk of the untrimmed rows.

        A rare category has large residuals in the trimmed fit, but little of this. Only
        an unusual leverage counts. Otherwise the group with the larger values would be
        cut at the lower level, which would erase the difference.
        """
        problem = self.table.problem
        slopes = (
            fit.loss.slopes(problem.y, problem.raw(fit.model)) / problem.frame.slope
        )
        weighted = np.where(self.shares > 1 / 2, slopes * self.table.masses, 0)
        changes = problem.change(fit.unwhiten(fit.whiten(problem.gradient(weighted))))
        reach = np.linalg.norm(changes, axis=0)
        usual = self.table.quantile(reach, 1 - self.table.epsilon)
        influence = np.linalg.norm(slopes, axis=0) * np.fmax(reach, usual)
        return np.fmin(influence, np.finfo(float).max)

    def nearest(self, model: Array) -> Array:
        """The model, or the last point within the limit on the way to it."""
        if self._excess(raw := self.table.problem.raw(model)) <= self._allowed:
            return model

        def over(log_part: float) -> float:
            between = self.trimmed.raw + np.exp(log_part) * (raw - self.trimmed.raw)
            return self._excess(between) - self._allowed

        least = np.log(np.finfo(float).tiny)
        part = np.exp(brentq(over, least, 0)) if over(least) < 0 else 0.0
        return self.trimmed.fit.model + part * (model - self.trimmed.fit.model)

    def _excess(self, raw: Array) -> float:
        """That of a model with these predictions."""
        table, before = self.table, self._losses
        if table.classifying:
            # Trimming scales up a classifier's scores, which moves no boundary.
            raw = raw * (self._size(self.trimmed.raw) / (self._size(raw) or 1))
        else:
            change = raw - self.trimmed.raw
            raw = self.trimmed.raw + change / np.where(change > 0, *self._room)
        after = table.losses(self._loss, raw)
        usual = np.sqrt(before)
        if (own := self._emptied).any():
            # The trimmed fit knows nothing of these, so go by their own spread.
            spread = OWN_SPREAD * np.sqrt(np.median(after[own]))
            usual[own] = usual[own].clip(spread)
        moved = (np.sqrt(after) - RESIDUAL_GROWTH * usual).clip(0) ** 2
        rises = np.where(
            (self.shares > 1 / 2) | (after < before), after - before, moved
        )
        counted = table.without_highest(-rises, table.bad)
        excess = float((table.masses * counted) @ rises / table.total)
        return min(excess, self._errors(raw)) if table.classifying else excess

    def _errors(self, raw: Array) -> float:
        """A classifier's excess in its error rate, in the units of that in its loss."""
        table, y = self.table, self.table.problem.y
        after, before = (
            1.0 * (predicted_labels(r) != y) for r in (raw, self.trimmed.raw)
        )
        rise = table.mean(after - before, self.shares > 1 / 2)
        risk = typical_risk(table, self._loss, self._losses, self.shares)
        return rise / MORE_ERRORS * BOUNDARY_SHIFT**2 * risk

    @cached_property
    def _allowed(self) -> float:
        """The largest excess, with what trimming clean rows would add by chance."""
        table, sample = self.table, self.sample
        out = sample.total * np.average(self.shares <= 1 / 2, weights=table.masses)
        noise = min(self.max_shift, 1) ** 2 * chance_excess(
            sample, self.trimmed.fit, out
        )
        shift = self.max_shift * (BOUNDARY_SHIFT if table.classifying else 1)
        risk = typical_risk(table, self._loss, self._losses, self.shares)
        risk += table.floor(self._loss) + EXACT
        return (shift * shift * table.bad / table.total + noise) * risk

    @cached_property
    def _room(self) -> tuple[Array | float, Array | float]:
        """How many times as far a skewed target lets each prediction rise, and fall.

        Trimming cuts an honest tail, which pulls toward the long side, and the more so
        the larger the prediction. So the fit may steepen, but not flatten or sink.
        """
        table, y = self.table, self.table.problem.y
        assert table.target is not None
        excess = SKEW_POWER * (table.target.skew[0].clip(max=1) - NORMAL_SKEW)
        if excess <= 0 or table.floor(self._loss):
            return 1, 1
        room = min(np.exp(excess), MAX_ROOM)
        if isinstance(self._loss, Tweedie):
            return room, 1  # through a log link, a stretch is the same for every row
        shoulders = table.quantile(y, 1 / 6) + table.quantile(y, 5 / 6)
        side = 1 if shoulders > 2 * table.target.center[0] else -1
        raw = side * self.trimmed.raw[0]
        end = min(table.quantile(v, SHORT_END) for v in (raw, side * y))
        heights = (raw - end).clip(0)
        heights /= table.mean(heights, self.shares) or 1
        long, short = np.clip(room * np.stack([heights, 2 * (1 - heights)]), 1, room)
        return (long, short) if side > 0 else (short, long)

    @cached_property
    def _emptied(self) -> Array:
        """The trimmed rows of the categories that trimming took most of."""
        table, out = self.table, (self.shares <= 1 / 2) & (not self.table.classifying)
        return in_emptied_columns(table.problem.rows, table.steps, table.masses, out)

    def _size(self, raw: Array) -> float:
        return self.table.mean(np.abs(raw).sum(axis=0), self.shares)

    @cached_property
    def _loss(self) -> KnownLoss:
        """The fit's, or log loss for the hinge, where any change would seem large."""
        loss = self.trimmed.fit.loss
        return Logistic(loss.n_classes) if isinstance(loss, Hinge) else loss

    @cached_property
    def _losses(self) -> Array:
        return self.table.losses(self._loss, self.trimmed.raw)


def typical_risk(table: Table, loss: KnownLoss, losses: Array, shares: Array) -> float:
    """What a rise in the risk is measured against."""
    if table.classifying:
        # Their own risk can be near zero, so that any change is a large share of it.
        even_odds = np.zeros((loss.n_outputs, len(losses)))
        return float(table.losses(loss, even_odds)[0])
    return table.mean(losses, shares)


def chance_excess(table: Table, fit: Fit, k: float) -> float:
    """The share of risk that the k worst-fitting of n normal rows add to the others.

    It is Bonferroni's bound on what they add to the sum of squares, times the leverage.
    """
    n, alphas = table.total, table.problem.alphas
    held = alphas[table.problem.intercept :] / fit.spreads**2
    p = len(alphas) - held.sum()
    exponent = 2 * (float(log_choose(n, k)) - log(FALSE_ALARMS)) / max(n - p - k, 1)
    return float(np.expm1(min(exponent, -log(EXACT))) * p / n)
