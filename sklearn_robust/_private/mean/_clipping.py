"""Clipping rows to a ball, so that one row's effect on their sum is bounded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import sqrt
from operator import imul
from typing import NamedTuple

import numpy as np

from ..._rows import (
    Block,
    LazyRows,
    Rows,
    bounded,
    group_sums,
    largest,
    map_entries,
    row_squares,
)
from ..._typing import Array
from ...privacy._internal import Ledger, Sensitivity
from ._rounding import grid_steps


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
        total = noisy_sum(rows, clip, radius, sensitivity, ledger, name, share, known)
        return total, ledger.deviation(sensitivity, share)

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
) -> Array:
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


def standardized(rows: Rows, center: Array, scale: Array) -> Rows:
    """The view in which rows are clipped. A column of scale zero is zero in it."""
    center = np.where(scale > 0, center, 0)  # an overflow times 0 is NaN
    return rows.about(center).divided_by(np.where(scale > 0, scale, np.inf))
