"""The column stage of a model, whose targets can vouch for a wild cell.

A dear product's price looks like a code. But a code says nothing of its row's target,
and that price does. So the wild cells are honest if the fit to the other rows predicts
their targets from them, and misses those targets without them.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._rows import LARGEST, Rows
from ..._sco import Classification, Fit, KnownLoss, Problem
from ..._typing import Array
from ..columns import FEW, Columns, Tails, is_nines, screen
from ..loop import Settings

# A cell explains a target if it cuts the loss by this factor, which halves a residual.
EXPLAINS = 4.0
# A regression misses a target at this many times its usual loss: three deviations.
MISS = 9.0
# A cell that makes the fit miss outvotes this many that explain their targets.
VETO = 3.0


@dataclass(frozen=True)
class Screened:
    """Rows and targets, what the column stage made of each, and the `wild` targets."""

    rows: Rows
    y: Array
    columns: Columns
    target: Columns | None
    wild: Array

    @classmethod
    def of(cls, rows: Rows, y: Array, loss: KnownLoss, settings: Settings) -> Self:
        columns = screen(rows, settings.epsilon, settings.rng)
        if isinstance(loss, Classification):
            return cls(rows, y, columns, None, np.zeros(len(y), bool))
        values = Rows(y[:, None], caps=rows.caps)
        target = screen(values, settings.epsilon, settings.rng)
        # A rare category with a large effect has targets that look wild, and aren't.
        wild = ~target.usable(values)
        wild &= ~columns.emptying(rows, wild) | is_nines(y)
        return cls(rows, y, columns, target, wild)

    def usable(self, epsilon: float) -> Array:
        """The mask of rows to fit."""
        levels, target = self.y, self.target
        if target is not None:
            levels = np.abs(self.y - target.center) > target.grain * target.scale
        return self.columns.complete(self.rows, epsilon, levels) & ~self.wild

    def vouched_for(self, problem: Problem, fit: Fit, risk: float) -> Self | None:
        """Without the wild cells that a fit finds honest, if any. `risk` is its own."""
        columns, marked = self.columns, self.columns.counts(self.rows) > 0
        if not marked.any():
            return None
        rows, y, classifying = self.rows.where(marked), self.y[marked], not self.target
        own, without = (
            _losses(problem, fit, r, y) for r in (rows, columns.filled(rows))
        )
        miss = risk * (1 if classifying else MISS)
        explained = (without > np.maximum(miss, EXPLAINS * own)) & ~is_nines(y)
        votes = (explained - VETO * (own > np.maximum(miss, without))) * rows.masses

        cells = columns.offsets(rows)
        sides = cells.col + rows.d * (cells.data > 0)
        tails = Tails.of(sides, np.abs(cells.data), votes[cells.row], 2 * rows.d)
        # Each tail is honest as far as its votes peak. A label is right by chance too.
        peaks = tails.within == -tails.least(-tails.within, tails.size > 0)[tails.tail]
        reaches = tails.least(
            tails.size, peaks & (tails.within >= (FEW if classifying else 1))
        )
        if np.isinf(reaches).all():
            return None
        columns = columns.admitting(
            self.rows, np.nan_to_num(reaches, posinf=0).reshape(2, -1)
        )
        freed = marked & (columns.counts(self.rows) == 0)
        freed[marked] &= explained
        return replace(self, columns=columns, wild=self.wild & ~freed)


@np.errstate(all="ignore")  # a wild cell may overflow a log link
def _losses(problem: Problem, fit: Fit, raw: Rows, y: Array) -> Array:
    """Those of a problem's fit on other rows, which come in the user's units."""
    view = replace(raw, center=problem.rows.center, scale=problem.rows.scale, caps=None)
    scores = replace(problem, rows=view.clipped(LARGEST), y=y).raw(fit.model)
    return np.fmin(fit.loss.values(y, scores, problem.frame), np.inf)
