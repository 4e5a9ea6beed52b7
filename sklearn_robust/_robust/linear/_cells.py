"""The column stage of a model, whose targets can vouch for a wild cell.

A dear product's price looks like a code. But a code says nothing of its row's target,
and that price does. So wild cells get a *trial* if the fit misses their targets alike
without them, or if they are a category's own values. They are honest if a fit with them
then predicts those targets better.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._rows import LARGEST, Rows
from ..._sco import Classification, KnownLoss
from ..._typing import Array
from ..columns import FEW, Columns, Imputer, Tails, count_plausible, is_nines, screen
from ..loop import Settings
from ._verdict import Verdict

# A regression misses a target at this many times its usual loss: three deviations.
MISS = 9.0
# Up to half of a code's rows are missed alike, so each other row outvotes this many.
VETO = 2.0
# Honest cells leave at most these shares of their rows' loss: if those were missed, and
# if not. A category's one code changes nothing, and so fails the second.
MENDED, IMPROVED = 0.5, 0.99


@dataclass(frozen=True)
class Screened:
    """Rows and targets, what the column stage made of each, and the `wild` targets."""

    rows: Rows
    y: Array
    columns: Columns
    target: Columns | None
    wild: Array
    settings: Settings

    @classmethod
    def of(cls, rows: Rows, y: Array, loss: KnownLoss, settings: Settings) -> Self:
        columns = screen(rows, settings.epsilon, settings.rng)
        if isinstance(loss, Classification):
            return cls(rows, y, columns, None, np.zeros(len(y), bool), settings)
        values = Rows(y[:, None], caps=rows.caps)
        target = screen(values, settings.epsilon, settings.rng)
        # A rare category with a large effect has targets that look wild, and aren't.
        wild = ~target.usable(values)
        wild &= ~columns.emptying(rows, wild) | is_nines(y)
        return cls(rows, y, columns, target, wild, settings)

    @cached_property
    def usable(self) -> Array:
        """The mask of rows to fit."""
        levels, target, epsilon = self.y, self.target, self.settings.epsilon
        if target is not None:
            levels = np.abs(self.y - target.center) > target.grain * target.scale
        return self.columns.complete(self.rows, epsilon, levels) & ~self.wild

    @cached_property
    def imputer(self) -> Imputer | None:
        """For these rows and for new ones, if any cell is wild."""
        if not self.columns.wild.nnz:
            return None
        return self.columns.imputer(self.rows.where(self.usable), self.settings.rng)

    def imputed(self, mask: Array) -> Rows:
        """Some of the rows, with their wild cells imputed."""
        rows = self.rows.where(mask)
        return self.imputer.imputed(rows, self.columns.wild) if self.imputer else rows

    def on_trial(self, verdict: Verdict) -> Self | None:
        """Without the wild cells that may be honest, if there are any."""
        columns, marked = self.columns, self.columns.counts(self.rows) > 0
        if not marked.any():
            return None
        rows, (losses, ways) = self.rows.where(marked), self._errors(verdict, marked)
        missed = (losses > self._miss(verdict)) & ~is_nines(self.y[marked])
        cells = columns.offsets(rows)
        sides, own = cells.col + rows.d * (cells.data > 0), cells.row
        counts = np.zeros((2 * rows.d, ways.max() + 1))
        np.add.at(counts, (sides, ways[own]), (missed * rows.masses)[own])
        telling = missed[own] & (ways[own] == counts.argmax(axis=1)[sides])
        telling |= columns.emptying(self.rows, marked, FEW)[marked][own]

        # Each tail is tried as far as its votes peak. Labels are missed by chance too.
        votes = np.where(telling, 1, -VETO) * rows.masses[own]
        tails = Tails.of(sides, np.abs(cells.data), votes, 2 * rows.d)
        most = -tails.least(-tails.within, tails.within >= (1 if self.target else FEW))
        if not (peaks := tails.within == most[tails.tail]).any():
            return None
        upper, places = np.divmod(tails.tail[peaks], rows.d)
        offsets = np.where(upper, 1, -1) * tails.size[peaks]
        columns = columns.admitting(self.rows, places, offsets)
        freed = marked & (columns.counts(self.rows) == 0) & ~is_nines(self.y)
        return replace(self, columns=columns, wild=self.wild & ~freed)

    def is_outdone(self, verdict: Verdict, trial: Self, retried: Verdict) -> bool:
        """Whether the fit with a trial's cells has shown them to be honest."""
        tried = trial.columns.counts(self.rows) < self.columns.counts(self.rows)
        masses = self.rows.masses[tried]
        # The row stage limits the harm of only so many.
        if (
            not 0
            < masses.sum()
            <= count_plausible(self.settings.epsilon * self.rows.mass)
        ):
            return False
        before = np.average(self._errors(verdict, tried)[0], weights=masses)
        after = np.average(trial._errors(retried, tried)[0], weights=masses)
        return bool(
            after < before * (MENDED if before > self._miss(verdict) else IMPROVED)
        )

    def _miss(self, verdict: Verdict) -> float:
        """The loss past which a target is missed. A label is so at under even odds."""
        return verdict.risk * (MISS if self.target else 1)

    @np.errstate(all="ignore")  # a far cell may overflow a log link
    def _errors(self, verdict: Verdict, mask: Array) -> tuple[Array, Array]:
        """A fit's loss on some rows, and each one's label or its residual's side."""
        problem, loss, y = verdict.problem, verdict.fit.loss, self.y[mask]
        center, scale = problem.rows.center, problem.rows.scale
        rows = replace(self.imputed(mask), center=center, scale=scale, caps=None)
        raw = replace(problem, rows=rows.clipped(LARGEST), y=y).raw(verdict.fit.model)
        ways = loss.slopes(y, raw)[0] > 0 if self.target else y
        return np.fmin(loss.values(y, raw, problem.frame), LARGEST**2), ways.astype(int)
