"""Leverage: Mallows's weights for far rows, and a ridge for rare columns.

A column's *bulk* is its entries nearest the median, and its *reach* is the farthest of
those. A row far beyond that reach gets less weight, as in Mallows's estimator. A column
is *rare* here if about ε of the rows could hold all its entries off the median. It gets
a ridge instead, since bad rows could make its honest ones look far.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from .._rows import Rows, largest
from .._sco import Tweedie
from .._typing import Array
from ._table import Table

# A column's bulk is all but this many times ε of it, so bad rows alone can't widen it.
OUTSIDE_BULK = 1.25
# Rows lose weight from this many times the bulk's reach, which is 3 normal deviations.
FAR = 2.0
# The ridge on a rare column, as a share of its variance. No ε share of rows
# can then be fitted exactly.
RIDGE = 0.2


@dataclass(frozen=True)
class Bulk:
    """How far from its median each column's bulk reaches, and how far its half does.

    A reach is infinite if too few rows differ from the median to outvote the bad ones.
    """

    reach: Array
    half: Array

    @classmethod
    def of(cls, sample: Rows, epsilon: float) -> "Bulk":
        return cls(*sample.sorted_columns(partial(_reaches, epsilon)))

    def distances(self, table: Table) -> Array:
        """Each row's largest entry, in units where it is far from 1 on."""
        rows = table.problem.rows.divided_by(FAR * self.reach)
        far = rows.map_rows(partial(largest, axis=1))
        # Among many columns most rows are far in one, so take at most 2ε of them.
        usual = table.quantile(far, max(1 - 2 * table.epsilon, 1 / 2))
        return (far / max(usual, 1)).clip(1)

    def ridged(self, table: Table, shares: Array, *, everywhere: bool = True) -> Table:
        """The table with a ridge on rare columns, which grows as rows are trimmed.

        A tenth of it goes `everywhere`, since a sum of common columns may be rare.
        """
        problem, weights = table.problem, table.masses / table.total
        weights = weights * (RIDGE + 1 - shares)
        ridge = problem.rows.sum_blocks(lambda Y, w: w @ (Y * Y), weights)
        common = np.isfinite(self.reach)
        ridge[common] = everywhere * RIDGE / 10 * self.reach[common] ** 2
        alphas = problem.alphas + np.append(np.zeros(int(problem.intercept)), ridge)
        return replace(table, problem=replace(problem, alphas=alphas))


def _reaches(epsilon: float, columns: Array) -> Array:
    n, outside = columns.shape[1], min(OUTSIDE_BULK * epsilon, 1 / 2)
    sizes = np.sort(np.abs(columns - columns[:, [(n - 1) // 2]]))
    shares = 1 - outside, max(1 - outside - epsilon, 1 / 4), 1 / 2
    reach, inner, half = (sizes[:, ceil(share * n) - 1] for share in shares)
    return np.where([inner > 0, half > 0], [reach, half], np.inf)


def mallows_shares(table: Table, far: Array) -> Array:
    """Each row's share of full weight, which falls faster than its gradient grows."""
    shares = far**-4.0 * _target_distances(table) ** -8.0
    # Through a log link, the gradient outgrows any power.
    return shares * (far < FAR) if isinstance(table.problem.loss, Tweedie) else shares


def _target_distances(table: Table) -> Array:
    """Each target's distance from the median, in units where it is far from 1 on."""
    y = table.problem.y
    if table.classifying:
        return np.ones(len(y))
    if isinstance(table.problem.loss, Tweedie):
        y = np.sqrt(y)  # their spread is meant to grow with their size
    usual = table.strata[-1]
    table = table.take(usual)
    offsets = y[usual] - table.quantile(y[usual], 1 / 2)
    outside = min(OUTSIDE_BULK * table.epsilon, 1 / 2)
    both = table.quantile(np.abs(offsets), 1 - outside)
    # A skewed target has a short side, where a row is far sooner.
    below, above = (
        np.clip(table.quantile(sign * offsets, max(1 - outside, 3 / 4)), both / 4, both)
        for sign in (-1, 1)
    )
    # Tied targets reach to 0 or −0, and either must make any other value far.
    reach = np.abs(np.where(offsets < 0, below, above))
    distances = np.ones(len(y))  # the zeros beside rare events are never far
    with np.errstate(all="ignore"):
        distances[usual] = np.fmax(np.abs(offsets) / reach / FAR, 1)
    return distances
