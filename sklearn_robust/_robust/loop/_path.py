"""Giving weight back to trimmed rows in order of score, as far as a limit allows."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from ..._rows import Rows
from ..._typing import Array
from ...sdp._internal import second_moment

# Points on the way at which one pass over the rows measures the shift.
CHECKPOINTS = 16


@dataclass(frozen=True)
class Path:
    """From the masses `start` toward `goal`, one row at a time, in an `order`."""

    start: Array
    goal: Array
    order: Array

    @classmethod
    def by_score(cls, start: Array, goal: Array, scores: Array) -> "Path":
        """Rows that must lose weight come first, and then the others, lowest first."""
        rows = np.flatnonzero(goal != start)
        order = rows[np.lexsort((scores[rows], goal[rows] > start[rows]))]
        return cls(start, goal, order)

    @property
    def end(self) -> Array:
        """The masses after the last step."""
        masses = self.start.copy()
        masses[self.order] = self.goal[self.order]
        return masses

    def first(self, count: int) -> "Path":
        return Path(self.start, self.goal, self.order[:count])

    def led_by(self, other: "Path") -> "Path":
        """With another path's rows first, after those that must lose weight."""
        gaining = (self.goal > self.start)[self.order]
        later = gaining & ~np.isin(self.order, other.order)
        return Path(self.start, self.goal, self.order[np.lexsort((later, gaining))])

    def within_variance(self, Z: Array, limit: float) -> "Path":
        """The part that keeps the top variance of the columns of Z within a limit."""
        changes = (self.goal - self.start)[self.order]
        leaving = int(np.count_nonzero(changes < 0))
        masses = self.first(leaving).end
        base, base_mass = second_moment(Z, masses), masses.sum()
        total = np.einsum("ij,j->i", Z, masses)  # `@` would widen all of Z
        Z, added = Z.take(self.order[leaving:], axis=1), changes[leaving:]

        def variance(count: int) -> float:
            mass = base_mass + added[:count].sum()
            mean = (total + Z[:, :count] @ added[:count]) / mass
            moment = (base + second_moment(Z[:, :count], added[:count])) / mass
            return float(np.linalg.eigvalsh(moment - np.outer(mean, mean))[-1])

        counts = range(1, len(added) + 1)
        return self.first(leaving + bisect_right(counts, limit, key=variance))

    def within_shift(self, rows: Rows, origin: Array, limit: float) -> "Path":
        """The longest part found whose mean is within a limit of `origin`."""
        low, high = 0, len(self.order)
        total, mass = np.zeros(rows.d), self.start.sum()
        while low < high:
            ends = np.unique(np.linspace(high, low + 1, CHECKPOINTS).astype(int))
            ranks = np.argsort(self.order[low:high])
            moved = self.order[low:high][ranks]
            steps = (low + ranks < ends[:, None]) * (
                self.goal[moved] - self.start[moved]
            )
            added = steps.sum(axis=1)
            totals = total + rows.take(moved).combine(steps) - np.outer(added, origin)
            fits = np.linalg.norm(totals, axis=1) <= limit * (mass + added)
            last = np.flatnonzero(fits).max(initial=-1)
            if last >= 0:
                low, total, mass = int(ends[last]), totals[last], mass + added[last]
            if low < high:
                high = int(ends[last + 1]) - 1
        return self.first(low)
