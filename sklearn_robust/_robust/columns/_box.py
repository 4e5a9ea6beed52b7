"""The *box*: how far each column's own tails may carry its mean.

A limit on the length of the mean's shift lets one column take all of it, and a planted
tail also widens its column's scale s. But it can't move the *shoulder* q, at which the
tail begins. So the cells past a shoulder may add only

    Σ wᵢ (xᵢ − q)₊ ≤ √ε s,   with s taken to lie between q and 2q.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from typing import Self

import numpy as np

from ..._rows import Block, Rows, clip_columns
from ..._typing import Array
from ._survey import SIGNS, Survey, exactly_about
from ._tails import FEW, Tails

# The most shoulders that a scale counts as. Medical bills need about this many.
HEAVIEST = 2.0


@dataclass(frozen=True)
class Box:
    """The `shoulders` under and over each `center`, and what their tails may add."""

    center: Array
    shoulders: Array
    allowed: Array

    @classmethod
    def of(cls, survey: Survey, scale: Array, epsilon: float) -> Self:
        bulk, ties = survey.bulk, survey.ties
        tied, own = ties.step > 0, bulk.shoulders
        scale = np.where(tied, scale, scale.clip(own, HEAVIEST * own))
        shoulders = np.where(tied, ties.shoulder, np.where(survey.varies, own, np.inf))
        return cls(bulk.center, shoulders, sqrt(epsilon) * scale)

    def given(self, spread: Array) -> Self:
        """Without the limits that no rows with this root mean square can reach."""
        with np.errstate(all="ignore"):  # (x − q)₊ ≤ x²/4q
            safe = spread / self.allowed <= 4 * self.shoulders / spread
        return replace(self, shoulders=np.where(safe, np.inf, self.shoulders))

    def overshoot(self, raw: Rows, masses: Array, counts: Array, room: float) -> Array:
        """The rows that take a tail past `room` times its limit, farthest first.

        Each row `counts` as so many independent ones.
        """
        limited = np.isfinite(np.minimum(*self.shoulders))
        if not limited.any():
            return np.empty(0, int)
        # Few tails are over their limits, and only those need be sorted.
        rows = replace(raw, precise=True).centered(self.center)
        rows, columns = rows.narrowed(limited)
        added, weights = np.zeros_like(self.shoulders), masses / masses.sum()
        sums = partial(_added, *self.shoulders[:, columns])
        added[:, columns] = rows.sum_blocks(sums, weights)
        shoulders = np.where(added > room * self.allowed, self.shoulders, np.inf)
        if np.isinf(shoulders).all():
            return np.empty(0, int)
        cells = exactly_about(raw, self.center).cells_outside(*SIGNS * shoulders)
        sides, sizes = cells.col + raw.d * (cells.data > 0), np.abs(cells.data)
        order = np.lexsort((sizes, sides))
        places, sides, sizes = cells.row[order], sides[order], sizes[order]
        excess = (sizes - shoulders.flat[sides]) / self.allowed.flat[sides]
        totals = Tails(sides, sizes, excess * weights[places], 2 * raw.d).within
        # A few cells widen no scale, so the row stage has judged them as they are.
        over = totals > room
        over &= np.bincount(sides, over * counts[places])[sides] >= FEW
        ranked = places[over][np.argsort(-totals[over])]
        return ranked[np.sort(np.unique(ranked, return_index=True)[1])]


def _added(low: Array, high: Array, Y: Block, weights: Array) -> Array:
    """The weighted sums of what lies past each lower shoulder, and each upper one."""
    excess = Y - clip_columns(Y, -low, high)
    net, gross = weights @ excess, weights @ abs(excess)
    return np.stack([gross - net, gross + net]) / 2
