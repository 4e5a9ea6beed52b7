"""Tied columns: dummies, counts, ratings, amounts that are mostly zero, and constants.

A column is *tied* if its median is also one of its quartiles, up to rounding, or if it
is a short list of prices. Its bulk may then have no spread at all. But the cells off
the tie are a sample of their own, and their ordinary size is the column's *step*: 1 for
a dummy, and a large bill for revenue.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..._rows import Rows
from ..._typing import Array
from ._counts import APART_SLACK
from ._tails import ALARM, FEW, GAP, Tails

# A sample with fewer cells than this off a tie says too little, so all rows are read.
# A value that so many cells would show twice is one of the column's *levels*.
ENOUGH = 64
# Off a tie, prices and counts come in tiers. A wild cell is this many steps out.
TIERS = 30.0
# Most amounts grow with their rank no faster than log-normal ones with this σ.
# Under this rank they say nothing, since an amount can be as near to zero as it likes.
LOG_SPREAD, LEAST_RANK = 1.3, 0.1
# If they vary, their root mean square counts up to this many steps, as a count's does.
ROOM = 1.5
# A whole multiple of a level, to the precision of float32.
WHOLE = 1e-4
# A column's only other value is a category up to this size, and an error beyond it.
MAX_CATEGORY = 1e5


@dataclass(frozen=True)
class Ties:
    """Each column's `step`, and the `deviation` that its ordinary cells give it.

    Both are zero for a column that is constant or not tied. Its tails begin at `start`,
    and no wild cell in the lower or the upper one is nearer than `nearest`. The box
    limits the cells past the `shoulder`, which is infinite if there are none.
    """

    step: Array
    deviation: Array
    start: Array
    nearest: Array
    shoulder: Array

    @classmethod
    def of(
        cls, cells: Tails, center: Array, n: int, most: float, unit: Array, nines: Array
    ) -> Self:
        """From the `cells` off the ties among n rows, of which `most` may be poison.

        So that poison just off a tie can't make honest cells look far, none is far that
        is within a few times the `unit`. `nines` marks the tails that end in a code.
        """
        every, cells = cells, _innermost(cells, most, unit, nines[0] | nines[1])
        count = cells.sum()
        level = cells.mass >= 2 * np.maximum(count / ENOUGH, 1)[cells.tail]
        lowest = cells.least(cells.size, level | (np.abs(cells.size - 1) <= WHOLE))
        step, smeared = _steps(cells, level, lowest, most, unit)
        steps = cells.size / step[cells.tail]

        # Beside whole cents, a few levels that are no count's are prices or terms.
        levels, cents = cells.where(level), np.isclose(center, center.round(2), 1e-7, 0)
        listed = (levels.sum() > 0) & (cells.sum(~level) < FEW) & cents
        listed &= (np.abs(lowest - 1) > WHOLE) & ~smeared
        top = step * (2 * levels.sum() > count)  # a tier too, if most cells are levels
        top = np.where(listed, levels.quantile(1), top)

        room = np.where(listed, np.inf, (step / cells.quantile(1 / 4)).clip(1, ROOM))
        variance = cells.sum(steps**2) / n - (cells.sum(steps) / n) ** 2
        variance = np.fmin(count / n * (1 - count / n) * room**2, variance).clip(0)

        # Where the cells can't vouch for their own size, the step is at most the unit.
        alike = cells.sum(np.abs(steps - 1) > WHOLE) < FEW
        vast = step > np.where(nines.any(axis=0), TIERS**2, MAX_CATEGORY) * unit
        doubted = (alike & vast) | (count < FEW)
        start = np.where(doubted, np.minimum(step, unit), step)
        # A code is no tier, but a top code such as 99999 may stand for honest amounts.
        tier = np.maximum(top * ~nines, start / GAP) * ~doubted
        nearest = (step > 0) * TIERS * np.maximum(tier, unit)

        shoulder = np.maximum(step, top)
        shoulder[every.sum(every.size > shoulder[every.tail]) == 0] = np.inf
        return cls(step, step * np.sqrt(variance), start, nearest, shoulder)

    @classmethod
    def none(cls, d: int) -> Self:
        return cls(zero := np.zeros(d), zero, zero, zero, zero + np.inf)


def _innermost(cells: Tails, most: float, unit: Array, coded: Array) -> Tails:
    """The cells before the first wide gap, as codes can outnumber a rare category."""
    ratios = cells.ratios
    wide = (ratios >= TIERS) & (cells.within * np.log(ratios) >= -np.log(ALARM))
    wide &= (cells.size * ratios >= TIERS * unit[cells.tail]) & (cells.beyond <= most)
    # But a level that outnumbers the bad rows is a category, if it can be one.
    largest = (MAX_CATEGORY * unit * ~coded)[cells.tail]
    category = (APART_SLACK * cells.mass > most) & (cells.size <= largest)
    gaps = wide & ~(np.roll(category, -1) & (cells.mass < FEW))
    return cells.where(cells.size <= cells.least(cells.size, gaps)[cells.tail])


def _steps(
    cells: Tails, level: Array, lowest: Array, most: float, unit: Array
) -> tuple[Array, Array]:
    """The upper quartile of the sizes, held down where poison may have set it.

    With it comes whether the far cells are one cluster that is more than one value.
    """
    # The sizes below it show how large it can be, and poison only raises their ranks.
    ranks = cells.within / (cells.within + cells.beyond.clip(0))
    growth = np.exp(LOG_SPREAD * (ndtri(3 / 4) - ndtri(ranks)).clip(0))
    step = cells.least(cells.size * growth, ranks >= LEAST_RANK)

    # Poison that is spread out forms no level, nor a multiple of the lowest.
    multiples = cells.size / lowest[cells.tail]
    whole = level | (np.abs(multiples - multiples.round().clip(1)) <= WHOLE)
    # But if the other cells outnumber the bad rows, the levels are only some lumps.
    whole &= (cells.sum(~whole) <= most)[cells.tail]
    step = np.minimum(step, cells.where(whole).quantile(3 / 4))

    # Nor is a cluster a step, if it is no wider than the first few levels are.
    inner, outer = cells.where(multiples <= GAP), cells.where(multiples > GAP)
    width = outer.quantile(1) - outer.quantile(0)
    cluster = (width <= (1 + WHOLE) * inner.quantile(1)) & (outer.sum() <= most)
    step = np.where(cluster, np.minimum(step, inner.quantile(3 / 4)), step)

    # But poison can't have set more cells than `most`, nor shrink a dummy's step.
    sure = np.fmin(cells.least(cells.size, cells.beyond <= most), cells.quantile(3 / 4))
    step = np.nan_to_num(np.fmax(step, sure * (cells.sum() > most)), posinf=0)
    # A level that outnumbers the bad rows is honest. Others count up to the unit.
    trusted = np.where(APART_SLACK * cells.mass > most, np.inf, unit[cells.tail])
    first = level & (cells.within - cells.mass <= most)
    step = np.maximum(step, -cells.least(-np.minimum(cells.size, trusted), first))
    return step, cluster & (width > 0)


def off_ties(rows: Rows, sample: Rows, limits: Array) -> Tails:
    """The cells off the ties, from all the rows where the sample has too few."""
    seen = sample.cells_outside(-limits, limits)
    cells = [seen.col, np.abs(seen.data), np.full(seen.nnz, rows.n / sample.n)]
    rare = np.isfinite(limits) & (np.bincount(seen.col, minlength=rows.d) < ENOUGH)
    if sample.n < round(rows.mass) and rare.any():
        limits, common = np.where(rare, limits, np.inf), ~rare[seen.col]
        every = rows.cells_outside(-limits, limits)
        masses = rows.masses[every.row] * (rows.n / rows.mass)
        pairs = zip(cells, (every.col, np.abs(every.data), masses), strict=True)
        cells = [np.append(sampled[common], more) for sampled, more in pairs]
    columns, sizes, masses = cells
    return Tails.of(columns, sizes, masses, rows.d)
