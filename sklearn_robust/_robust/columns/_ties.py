"""Tied columns: dummies, counts, ratings, amounts that are mostly zero, and constants.

A column is *tied* if its median is also one of its quartiles, up to rounding. Its bulk
may then have no spread at all. But the cells off the tie are a sample of their own, and
their ordinary size is the column's *step*: 1 for a dummy, and a large bill for revenue.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..._rows import Rows
from ..._typing import Array
from ._counts import APART_SLACK
from ._tails import FEW, GAP, Tails

# A sample with fewer cells than this off a tie says too little, so all rows are read.
ENOUGH = 64
# Off a tie, prices and counts come in tiers. A wild cell is this many steps out.
TIERS = 30.0
# A value that this share of the cells off a tie have is one of the column's levels.
LEVEL_SHARE = 1 / 32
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

    Both are zero for a column that is constant or not tied. `count` is the number of
    those cells, and `alike` says whether they have one size. `tier` is the top of a
    short list of prices, or zero. `shoulder` is the larger of that and the step, or
    infinite if no cell lies past them.
    """

    step: Array
    deviation: Array
    count: Array
    alike: Array
    tier: Array
    shoulder: Array

    @classmethod
    def of(
        cls,
        rows: Rows,
        sample: Rows,
        limits: Array,
        most: float,
        unit: Array,
    ) -> Self:
        """From views about the medians, with ties out to `limits`, which may be inf.

        A mass of `most` may be wild, or poison. So that poison just off a tie can't
        make honest cells look far, none is far that is within a few times the `unit`.
        """
        if np.isinf(limits).all():
            none = np.zeros(rows.d)
            return cls(none, none, none, none > 0, none, limits)
        cells = _off_ties(rows, sample, limits)
        level = cells.mass >= np.maximum(LEVEL_SHARE * cells.sum(), 2)[cells.tail]
        step, listed = _steps(cells, level, most, unit)
        # Beside a whole number, levels are prices or terms, however far apart.
        assert rows.center is not None
        listed &= rows.center % 1 == 0
        room = np.where(listed, np.inf, (step / cells.quantile(1 / 4)).clip(1, ROOM))
        levels = cells.where(level)
        last = (levels.ratios >= TIERS) | (levels.beyond <= 0)
        tier = np.where(listed, levels.least(levels.size, last), 0)

        count, steps = cells.sum(), cells.size / step[cells.tail]
        mean, square = cells.sum(steps) / rows.n, cells.sum(steps**2) / rows.n
        as_dummy = count / rows.n * (1 - count / rows.n)
        deviation = step * np.sqrt(
            np.fmin(as_dummy * room**2, square - mean**2).clip(0)
        )

        alike = cells.sum(np.abs(steps - 1) > WHOLE) < FEW
        shoulder = np.maximum(step, tier)
        tailed = cells.sum(cells.size > shoulder[cells.tail]) > 0
        shoulder = np.where(tailed, shoulder, np.inf)
        return cls(step, deviation, count, alike, tier, shoulder)

    def widths(self, unit: Array, nines: Array) -> tuple[Array, Array]:
        """Where each column's tails begin, and the nearest that a wild cell may be.

        Where the cells can't vouch for their own size, the step is at most `unit`. A
        tail that ends in a row of `nines` is taken to have no tiers.
        """
        coded = nines.any(axis=0) & (self.step > TIERS**2 * unit)
        vast = self.alike & (coded | (self.step > MAX_CATEGORY * unit))
        doubted = vast | (self.count < FEW)
        step = np.where(doubted, np.minimum(self.step, unit), self.step)
        # Even without tiers, a top code such as 99999 may stand for honest amounts.
        tier = np.maximum(self.tier * ~nines, step / GAP) * ~doubted
        return step, (step > 0) * TIERS * np.maximum(tier, unit)


def _steps(cells: Tails, level: Array, most: float, unit: Array) -> tuple[Array, Array]:
    """The upper quartile of the sizes, held down where poison may have set it.

    With it comes whether the sizes are a few levels, which are not those of a count.
    """
    # The sizes below it show how large it can be, and poison only raises their ranks.
    ranks = cells.within / (cells.within + cells.beyond.clip(0))
    growth = np.exp(LOG_SPREAD * (ndtri(3 / 4) - ndtri(ranks)).clip(0))
    step = cells.least(cells.size * growth, ranks >= LEAST_RANK)

    # Poison that is spread out forms no level, nor a multiple of the lowest.
    lowest = cells.least(cells.size, level | (np.abs(cells.size - 1) <= WHOLE))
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
    listed = (cells.sum(~level) < FEW) & (np.abs(lowest - 1) > WHOLE)
    return step, listed & (cells.sum(level) > 0) & ~(cluster & (width > 0))


def _off_ties(rows: Rows, sample: Rows, limits: Array) -> Tails:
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
