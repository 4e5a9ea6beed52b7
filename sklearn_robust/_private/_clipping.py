"""Clipping rows, so that one row's effect on their sum is bounded, rounding included.

A skewed column needs a long reach on one side only, and a ball would pay for it on both
sides of every column. But a box's corners are far out, so among many columns a ball is
smaller. The rows of a `Region` lie in both, and the noise is that of the smaller.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import sqrt
from operator import imul
from typing import NamedTuple

import numpy as np

from .._rows import (
    Block,
    LazyRows,
    Rows,
    bounded,
    careful_norms,
    clip_columns,
    group_sums,
    largest,
    map_entries,
    row_squares,
)
from .._typing import Array
from ..privacy._internal import Ledger, Sensitivity


class Groups(NamedTuple):
    """Each row's group among a public number `size` of them, or −1 for none."""

    codes: Array
    size: int


@dataclass(frozen=True)
class Ball:
    """The L2 ball if `norm` is "l2", and the cube if it is "coordinate"."""

    norm: str
    d: int

    @property
    def usual_size(self) -> float:
        """Of a row whose entries are ±1."""
        return sqrt(self.d) if self.norm == "l2" else 1.0

    def sizes(self, rows: Rows | LazyRows) -> Array:
        """The radius at which each row would just fit."""
        return rows.map_rows(lambda Y: self._sizes(bounded(Y)))

    def noisy_sum(
        self,
        rows: Rows | LazyRows,
        radius: float,
        ledger: Ledger,
        name: str,
        share: float,
        groups: Array | None = None,
    ) -> tuple[Array, float]:
        """Release the clipped rows' sum in radii, and give the deviation of its noise.

        With public `groups`, there is a sum for each number from 0 up.
        """
        clip, sensitivity = partial(self.clip, radius=radius), self.sensitivity
        known = None if groups is None else Groups(groups, int(groups.max()) + 1)
        return noisy_sum(rows, clip, radius, sensitivity, ledger, name, share, known)

    @property
    def sensitivity(self) -> Sensitivity:
        """Of a sum: the diameter of the unit ball, with room for rounding in a norm."""
        diameter = 2 * (1 + (self.d + 8) * np.finfo(float).eps)
        l2 = float(diameter if self.norm == "l2" else diameter * sqrt(self.d))
        return Sensitivity(l1=l2 * sqrt(self.d), l2=l2)

    def _sizes(self, Y: Block) -> Array:
        return np.sqrt(row_squares(Y)) if self.norm == "l2" else largest(Y, axis=1)

    def clip(self, Y: Block, radius: float) -> Block:
        """A copy of a block, with its rows clipped."""
        Y = bounded(Y)
        if self.norm == "l2":
            return map_entries(Y, imul, radius / np.maximum(self._sizes(Y), radius))
        return map_entries(Y, lambda entries: entries.clip(-radius, radius, entries))


def noisy_sum(
    rows: Rows | LazyRows,
    clip: Callable[[Block], Block],
    radius: float,
    sensitivity: Sensitivity,
    ledger: Ledger,
    name: str,
    share: float,
    groups: Groups | None = None,
) -> tuple[Array, float]:
    """Release, in radii, the sum or each group's sum of the copies that `clip` makes.

    Entries are rounded toward zero onto a grid so coarse that every partial sum is
    exact. So rounding can't add to one row's effect, whatever the other rows are.
    """
    steps = grid_steps(rows.n)

    def onto_grid(entries: Array) -> Array:
        entries *= steps / radius
        return np.trunc(entries, out=entries)

    def clipped(Y: Block) -> Block:
        return map_entries(clip(Y), onto_grid)

    if groups is None:
        total = rows.sum_blocks(lambda Y: clipped(Y).sum(axis=0))
    else:
        total = rows.sum_blocks(
            lambda Y, own: group_sums(clipped(Y), own, groups.size), groups.codes
        )
    return ledger.noisy(name, total / steps, sensitivity, share, steps)


def bounded_sum(
    terms: Array, low: float, high: float, ledger: Ledger, name: str, share: float
) -> tuple[Array, float]:
    """Release the sum of some rows, and give the deviation of its noise.

    They are clipped to the ball whose diameter runs from `low` to `high` in one column.
    """
    middle, radius = (high + low) / 2, (high - low) / 2
    ball, rows = Ball("l2", terms.shape[1]), Rows(terms - middle)
    total, deviation = ball.noisy_sum(rows, radius, ledger, name, share)
    return radius * total + middle * rows.n, radius * deviation


def standardized(rows: Rows, center: Array, scale: Array) -> Rows:
    """The view in which rows are clipped. A column of scale zero is zero in it."""
    center = np.where(scale > 0, center, 0)  # an overflow times 0 is NaN
    return rows.centered(center).divided_by(np.where(scale > 0, scale, np.inf))


def along(axes: Array, rows: Rows | LazyRows) -> LazyRows:
    """The rows' products with some axes."""
    return _mapped(rows, lambda Y: bounded(Y) @ axes.T, len(axes))


def _mapped(rows: Rows | LazyRows, function: Callable[..., Block], d: int) -> LazyRows:
    return LazyRows(rows, lambda Y, _: function(Y), np.empty((0, rows.n)), d)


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
        return _mapped(rows, self._within_ends, rows.d)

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
        allowance = Ball("l2", self.ball.d).sensitivity.l2 / 2
        widths = allowance / self.radius * (self.ends[1] - self.ends[0])
        l1, l2 = float(widths.sum()), float(np.linalg.norm(widths))
        return Sensitivity(min(l1, whole.l1), min(l2, whole.l2))

    def _within_ends(self, Y: Block) -> Block:
        return Y if self.ends is None else clip_columns(bounded(Y), *self.ends)


def grid_steps(n: int) -> float:
    """How finely to divide 1, for any sum of n numbers that size to be exact."""
    return 2.0 ** (np.finfo(float).nmant - n.bit_length())


def blocked_sensitivity(
    diameter: float, size: int, rows: Rows | LazyRows, condition: float = 1.0
) -> Sensitivity:
    """A diameter, and what rounding in one block and onto the grid can add to it."""
    height = rows.block_height
    depth = height + rows.d + size + 9
    in_block = 4 * height * depth * np.finfo(float).eps * condition
    l2 = float(diameter + in_block + 8 * sqrt(size) / grid_steps(rows.n))
    return Sensitivity(l1=l2 * sqrt(size), l2=l2)
