"""Leverage: Mallows's weights for far rows, and a ridge against rows that stand alone.

A column's *bulk* is its entries nearest the median, and its *reach* is the farthest of
those, or its step if that is more. A row far beyond that reach gets less weight, as in
Mallows's estimator.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from ..._rows import Rows, largest
from ..._sco import Tweedie
from ..._typing import Array
from ._table import Table

# A column's bulk is all but this many times ε of it, so bad rows alone can't widen it.
OUTSIDE_BULK = 1.25
# Rows lose weight from this many times the bulk's reach, which is 3 normal deviations.
FAR = 2.0
# The ridge, as a share of the squared reach, so that no ε share is fitted exactly.
RIDGE = 0.02


@dataclass(frozen=True)
class Bulk:
    """How far from its median each column's bulk reaches, and how far its half does."""

    reach: Array
    half: Array

    @classmethod
    def of(cls, sample: Rows, steps: Array, epsilon: float) -> "Bulk":
        sizes = np.maximum(sample.sorted_columns(partial(_reaches, epsilon)), steps)
        return cls(*np.where(sizes > 0, sizes, 1))

    def distances(self, table: Table) -> Array:
        """Each row's largest entry, in units where it is far from 1 on."""
        rows = table.problem.rows.divided_by(FAR * self.reach)
        far = rows.map_rows(partial(largest, axis=1))
        # Among many columns most rows are far in one, so take at most 2ε of them.
        usual = table.quantile(far, max(1 - 2 * table.epsilon, 1 / 2))
        return (far / max(usual, 1)).clip(1)

    def ridged(self, table: Table, shares: Array, *, everywhere: bool = True) -> Table:
        """The table with a ridge on each column's reach, or only on its step.

        A few rows can set a tied column's coefficient. So its ridge grows with the
        cells that are trimmed, to which the fit must not extrapolate wildly.
        """
        problem, steps = table.problem, table.steps
        ridge = RIDGE * (self.reach if everywhere else steps) ** 2
        if steps.any():
            lost = table.masses * (1 - shares) / table.total
            ridge += (steps > 0) * problem.rows.sum_blocks(
                lambda Y, w: w @ (Y * Y), lost
            )
        ridge = np.append(np.zeros(int(problem.intercept)), ridge)
        return replace(table, problem=replace(problem, alphas=problem.alphas + ridge))


def _reaches(epsilon: float, columns: Array) -> Array:
    n, outside = columns.shape[1], min(OUTSIDE_BULK * epsilon, 1 / 2)
    sizes = np.sort(np.abs(columns - columns[:, [(n - 1) // 2]]))
    return sizes[:, [ceil(share * n) - 1 for share in (1 - outside, 1 / 2)]].T


def mallows_shares(table: Table, far: Array) -> Array:
    """Each row's share of full weight, which falls faster than its gradient grows."""
    shares = far**-4.0 * _target_distances(table) ** -8.0
    # Through a log link, the gradient outgrows any power.
    return shares * (far < FAR) if isinstance(table.problem.loss, Tweedie) else shares


def _target_distances(table: Table) -> Array:
    """Each target's distance from the median, in units where it is far from 1 on."""
    y = table.problem.y
    if table.target is None:
        return np.ones(len(y))
    step = 2 * table.target.grain * table.target.scale
    if isinstance(table.problem.loss, Tweedie):
        y, step = np.sqrt(y), np.sqrt(step)  # their spread is meant to grow with size
    offsets = y - table.quantile(y, 1 / 2)
    outside = min(OUTSIDE_BULK * table.epsilon, 1 / 2)
    both = table.quantile(np.abs(offsets), 1 - outside)
    # A skewed target has a short side, where a row is far sooner.
    below, above = (
        np.clip(table.quantile(sign * offsets, max(1 - outside, 3 / 4)), both / 4, both)
        for sign in (-1, 1)
    )
    reach = np.maximum(np.where(offsets < 0, below, above), step)
    with np.errstate(all="ignore"):
        return np.fmax(np.abs(offsets) / np.abs(reach) / FAR, 1)
