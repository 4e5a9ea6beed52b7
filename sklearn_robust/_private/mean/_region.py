"""Where rows are clipped: each column to its own two ends, and then the row to a ball.

A skewed column needs a long reach on one side only, and a ball would pay for it on both
sides of every column. But a box's corners are far out, so among many columns a ball is
smaller. The rows lie in both, and the noise is that of the smaller.
"""

from dataclasses import dataclass

import numpy as np

from ..._rows import Block, LazyRows, Rows, bounded, careful_norms, clip_columns
from ..._typing import Array
from ...privacy._internal import Sensitivity
from ._clipping import Ball


@dataclass(frozen=True)
class Region:
    """Clips a row to its `ends`, if there are any, and then to a ball of a `radius`."""

    ball: Ball
    radius: float
    ends: Array | None = None

    @property
    def reach(self) -> Array:
        """The largest magnitude that each column of a clipped row can have."""
        ends = np.inf if self.ends is None else np.abs(self.ends).max(axis=0)
        return np.broadcast_to(np.minimum(ends, self.radius), self.ball.d)

    @property
    def untouched(self) -> Array:
        """On each side of each column, how much of an entry clipping always leaves."""
        if self.ends is None:
            return np.zeros((2, self.ball.d))
        sizes = np.abs(self.ends)
        return sizes * (self.ball._sizes(sizes.max(axis=0)[None]) <= self.radius)

    def boxed(self, rows: Rows) -> Rows | LazyRows:
        """The rows, clipped to the ends alone."""
        if self.ends is None:
            return rows
        nothing = np.empty((0, rows.n))
        return LazyRows(rows, lambda Y, _: self._within_ends(Y), nothing, rows.d)

    def clip(self, Y: Block) -> Block:
        """A copy of a block, with its rows clipped."""
        return self.ball.clip(self._within_ends(Y), self.radius)

    def kept(self, rows: Rows) -> Array:
        """The share of each row's length that clipping leaves."""

        def ratios(Y: Block) -> Array:
            clipped, before = self.clip(Y), np.nan_to_num(careful_norms(Y), nan=np.inf)
            moved = (clipped != bounded(Y)).sum(axis=1) > 0
            return np.where(moved, careful_norms(clipped) / before, 1)

        return rows.map_rows(ratios)

    @property
    def sensitivity(self) -> Sensitivity:
        """Of a sum, in radii."""
        whole = self.ball.sensitivity
        if self.ends is None:
            return whole
        # The ball's own allowance for rounding is ample.
        widths = whole.l2 / 2 / self.radius * (self.ends[1] - self.ends[0])
        l1, l2 = float(widths.sum()), float(np.linalg.norm(widths))
        return Sensitivity(min(l1, whole.l1), min(l2, whole.l2))

    def _within_ends(self, Y: Block) -> Block:
        return Y if self.ends is None else clip_columns(bounded(Y), *self.ends)
