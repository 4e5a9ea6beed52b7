"""Some cells of many columns, in order of size, and the gaps between them.

A tail with a finite variance falls at least as fast as x⁻². By Rényi's representation,
it leaves a gap of ratio r before its last m cells with probability at most r^(−2m).
"""

from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Self

import numpy as np

from ..._typing import Array

# A gap has at least this ratio, or the steps between whole numbers would pass for one.
GAP = 3.0
# The chance that a tail with a finite variance shows a gap that counts.
ALARM = 1e-3
# A cell within a gap cancels this many beyond it. Wild cells that are spread widely
# leave only a dip, but even a tail like x^(−½) keeps more cells than that in it.
CANCELLED = 2.0
# Fewer cells than this say nothing of their own size.
FEW = 5


@dataclass(frozen=True)
class Tails:
    """Cells with a positive size and a mass, sorted by `tail` and then by size."""

    tail: Array
    size: Array
    mass: Array
    count: int

    @classmethod
    def of(cls, tail: Array, size: Array, mass: Array, count: int) -> Self:
        """With equal cells joined, so that a dummy has only one."""
        order = np.argsort(size)
        # A stable sort of small integers is a radix sort.
        narrow = tail[order].astype(np.min_scalar_type(count))
        order = order[np.argsort(narrow, kind="stable")]
        tail, size = tail[order], size[order]
        new = (np.diff(size, prepend=-1) != 0) | (np.diff(tail, prepend=0) > 0)
        mass = np.bincount(new.cumsum() - 1, mass[order])
        return cls(tail[new], size[new], mass, count)

    def where(self, mask: Array) -> Self:
        return type(self)(self.tail[mask], self.size[mask], self.mass[mask], self.count)

    def sum(self, values: Array | float = 1.0) -> Array:
        """Each tail's total of a value, with each cell weighted by its mass."""
        return np.bincount(self.tail, self.mass * values, self.count)

    def least(self, values: Array, where: Array) -> Array:
        """Each tail's least value among some of its cells, or infinity."""
        least = np.full(self.count, np.inf)
        np.minimum.at(least, self.tail[where], values[where])
        return least

    def quantile(self, share: float) -> Array:
        """The least size with this share of each tail at or under it, or infinity."""
        return self.least(
            self.size, self.within >= (share * self.sum()).round(6)[self.tail]
        )

    @cached_property
    def within(self) -> Array:
        """The mass of each cell and of those before it in its tail."""
        totals = self.sum()
        return (self.mass.cumsum() - (totals.cumsum() - totals)[self.tail]).round(6)

    @cached_property
    def beyond(self) -> Array:
        """The mass of the cells after each in its tail."""
        return (self.sum()[self.tail] - self.within).round(6)

    @cached_property
    def ratios(self) -> Array:
        """The next cell's size over each one's, or 1 for the last in a tail."""
        return np.where(self.beyond > 0, np.roll(self.size, -1) / self.size, 1)

    @cached_property
    def past(self) -> Array:
        """The mass of the cells that lie a whole gap or more beyond each."""
        keys = self.tail + 1j * np.log(self.size)  # these sort by tail, then by size
        return self.beyond[np.searchsorted(keys, keys + 1j * log(GAP), "right") - 1]

    def solid(self) -> Array:
        """How far each tail runs before it so much as hints at a gap."""
        return self.least(self.size, 2 * self.past >= self.beyond)

    def fences(self, most: float, nearest: Array) -> Array:
        """In each tail, the middle of the gap before its wild cells, or infinity.

        They have a mass of at most `most`, and begin at that tail's `nearest` or later.
        """
        net = self.past - CANCELLED * (self.beyond - self.past)
        ratios = np.maximum(self.ratios, GAP)
        # The gap before the last m cells is one of many, so it gets 1/m of the alarms.
        needed = np.log(self.beyond.clip(1) / ALARM)
        gaps = (2 * net * np.log(ratios) >= needed) & (self.beyond <= most)
        gaps &= self.size * ratios >= nearest[self.tail]
        clearest = gaps & (-net == self.least(-net, gaps)[self.tail])
        # The cells within a dip may be honest, unless most of it is empty before them.
        ends = np.where(self.ratios**2 > GAP, self.ratios.clip(max=GAP), GAP)
        fences = self.size * np.sqrt(ratios).clip((1 - ALARM) * ends, 1 / ALARM)
        return self.least(fences, clearest)
