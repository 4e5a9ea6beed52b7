"""One look at every column: its bulk, its ties, and the fences around its cells."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.stats import mode

from ..._rows import Block, IncompleteRows, Rows, group_sums, map_columns, map_entries
from ..._typing import Array
from ._bulk import Bulk, scale_sample_size
from ._counts import count_plausible, good_mass
from ._tails import GAP, Tails
from ._ties import Ties, off_ties

# A tail begins this many spans from the median: the length of a normal's middle 80%.
WIDTH = 2.56
# Columns that share a unit take it from this quantile of their spans.
WIDEST = 0.9
# Differences under the first, and under that share of a column's reach, are rounding.
# A column that doesn't reach past the second may just be in tiny units, and has none.
ROUNDING, ORDINARY = 1e-6, 1e-3
# Scattered wild cells all but never put this many in one row, and fill half of it.
MANY_CELLS = 8
# A code stands alone, or is in this many cells. Honest integers hit one once or twice.
RECURRING = 3
# A code of 99 is this many times as far out as answers from 0 to 10. Tiers are nearer.
REMOTE_CODE = 12.0
# Arrays with a row for the lower tails and one for the upper are multiplied by this.
SIGNS = np.array([[-1], [1]])


@dataclass(frozen=True)
class Survey:
    """The `rows` and a `sample` of them about the medians, in which NaN is no cell.

    `ends` holds each column's least and greatest values. `most` is the most rows that
    can be wild in one tail.
    """

    rows: Rows
    sample: Rows
    bulk: Bulk
    ends: Array
    most: float

    @classmethod
    def of(
        cls, raw: Rows, epsilon: float, rng: np.random.Generator, *, shared: bool
    ) -> Self:
        sample = raw.sample(scale_sample_size(raw, epsilon), rng)
        bulk = Bulk.of(sample, epsilon, shared=shared)
        bad = raw.mass - good_mass(raw, epsilon)
        whole = sample.n >= round(raw.mass) and raw.masses.min() >= 1
        return cls(
            exactly_about(raw, bulk.center),
            exactly_about(sample, bulk.center),
            bulk,
            ends=bulk.ends if whole else SIGNS * raw.extremes(),
            most=count_plausible(bad) * raw.n / raw.mass,
        )

    @cached_property
    def reaches(self) -> Array:
        """How far each column reaches under its median, and over it."""
        return SIGNS * (self.ends - self.bulk.center)

    @cached_property
    def rounding(self) -> Array:
        """The largest distance from each median that counts as none."""
        last_digits = 4 * np.finfo(float).eps * np.abs(self.bulk.center)
        reach = self.reaches.max(axis=0)
        return last_digits + ROUNDING * reach.clip(max=1) * (reach >= ORDINARY)

    @cached_property
    def varies(self) -> Array:
        return self.reaches.max(axis=0) > self.rounding

    @cached_property
    def unit(self) -> Array:
        """That of a column which shows none: 1, unless it or its table is far off."""
        spans = self.bulk.span[self.bulk.quartile > self.rounding]
        usual = float(np.clip(1, spans.min(), spans.max())) if spans.size else 1.0
        usual = 1.0 if ROUNDING < usual < 1 / ROUNDING else usual
        reach = self.reaches.max(axis=0)
        return np.where(reach < ORDINARY * usual, ORDINARY * reach, usual)

    @cached_property
    def ties(self) -> Ties:
        tied = self.varies & (self.bulk.quartile <= self.rounding)
        if not tied.any():
            return Ties.none(self.rows.d)
        cells = off_ties(self.rows, self.sample, np.where(tied, self.rounding, np.inf))
        center, n = self.bulk.center, self.rows.n
        return Ties.of(cells, center, n, self.most, self.unit, self.nines)

    @cached_property
    def nines(self) -> Array:
        """Whether each tail ends in one of the usual codes for a missing value."""
        return is_nines(self.ends) & (SIGNS * self.ends > 0) & self.varies

    def fences(self, unit: Array | float | None) -> Array:
        """The limits of the cells that aren't wild, which are infinite if none is."""
        if unit is None:
            starts = np.maximum(WIDTH * self.bulk.span, self.ties.start)
            gaps = self._gaps(starts, self.ties.nearest)
        else:
            gaps = self._gaps(self._shared(unit), 0)
        return self.bulk.center + SIGNS * np.minimum(gaps, self._codes(gaps < np.inf))

    def last_levels(self, fences: Array) -> Array:
        """How far a fenced column reaches, if it ends in a repeated value, or zero.

        Such values belong to whole groups of rows, as the size of a town does. A few
        more groups make many cells, so a gap before those is weaker evidence.
        """
        fenced = np.isfinite(fences).any(axis=0) & (self.reaches > self.rounding)
        if not fenced.any():
            return np.zeros(self.rows.d)
        starts = np.where(fenced, self.reaches - self.rounding, np.inf)
        counts = _tails(self.rows, starts).sum().reshape(starts.shape)
        return np.max(self.reaches * (counts >= RECURRING), axis=0)

    def _codes(self, wild: Array) -> Array:
        """How far out each tail's code lies, given the tails that have `wild` cells.

        In a column as wide as income, a code leaves no gap. But no measurement keeps
        ending at just −99, nor at nines that are wild in another column. And nines far
        past all other values are a code, even in more than ε of the rows.
        """
        codes = np.where(self.nines & ~wild, self.reaches - 1 / 2, np.inf)
        if np.isinf(codes).all():
            return codes
        known = (self.ends < 0) | np.isin(self.ends, self.ends[wild])
        # Only a column whose lower tail is short need be gathered whole.
        remote = np.isfinite(codes[1]) & (REMOTE_CODE * self.reaches[0] < codes[1])
        starts = np.where(known & (codes > 0), codes / GAP, np.inf)
        tails = _tails(self.rows, np.where(remote, self.rounding, starts))

        def past(limits: Array) -> Array:
            beyond = tails.size > np.broadcast_to(limits, codes.shape).flat[tails.tail]
            return tails.sum(beyond).reshape(codes.shape)

        count, others = past(codes), past(self.rounding).sum(axis=0)
        far = remote & (past(codes / REMOTE_CODE) == count) & (others > count)
        # 99 is also a price, unless the others are answers that go up by one.
        far &= (self.ends != 99) | tails.sum(tails.size == 1).reshape(2, -1).any(axis=0)
        # A code at the median has no tail, and passes as one that stands alone.
        alone = known & (past(codes / GAP) == count)
        return np.where(np.where(count >= RECURRING, known | far, alone), codes, np.inf)

    def inner_codes(self, fences: Array) -> tuple[Array, Any]:
        """Each column's code within its fences, or NaN, and those cells in COO form.

        It is the table's commonest wild row of nines, unless that is 99, which is
        also a price, an age and a percentile.
        """
        wild = self.nines & (SIGNS * self.ends > SIGNS * fences) & (self.ends != 99)
        codes, d = np.full(self.rows.d, np.nan), self.rows.d
        if wild.any():
            code = mode(self.ends[wild]).mode
            least, greatest = self.ends.clip(*fences)
            codes[(least <= code) & (code <= greatest)] = code
        if np.isnan(codes).all():
            return codes, sparse.coo_array((self.rows.n, d))
        cells = self.rows.raw().cells_where(
            partial(map_columns, function=lambda x, j: x == codes[j])
        )
        masses = self.rows.masses * (self.rows.n / self.rows.mass)
        counts = np.bincount(cells.col, masses[cells.row], d)
        sure = (counts >= RECURRING) & (counts <= self.most)
        cells.data *= sure[cells.col]
        cells.eliminate_zeros()
        return np.where(sure, codes, np.nan), cells

    def _shared(self, unit: Array | float) -> Array:
        """Where the tails begin, if a layer's columns have the unit of its widest."""
        starts, spans = self.rows.layers, self.bulk.span
        shared = np.array([np.quantile(s, WIDEST) for s in np.split(spans, starts[1:])])
        if not shared.all():
            # In a sparse layer no column has a span, but most rows have some cells.
            usual = np.median(self.sample.map_rows(partial(_usual_sizes, starts)), 1)
            shared = np.where(shared > 0, shared, usual)
        shared = np.maximum(shared.repeat(np.diff(starts, append=len(spans))), unit)
        return np.maximum(WIDTH * np.maximum(spans, shared), self.rounding)

    def _gaps(self, widths: Array, least: Array | float) -> Array:
        """How far under and over each median the gap before its wild cells lies."""
        nearest = np.broadcast_to(least, self.ends.shape)
        starts = self._suspect(np.maximum(widths, np.finfo(float).tiny), nearest)
        if self.sample.n < self.rows.n and np.isfinite(starts).any():
            # Most long tails are solid in the sample, and needn't be gathered whole.
            solid = _tails(self.sample, starts).solid().reshape(starts.shape)
            starts = self._suspect(solid, nearest)
        if np.isinf(starts).all():
            return starts
        tails = _tails(self.rows, starts)
        return tails.fences(self.most, nearest.ravel()).reshape(starts.shape)

    def _suspect(self, starts: Array, nearest: Array) -> Array:
        """The starts of the tails that reach far enough to have a gap, or infinity."""
        long = (self.reaches > np.maximum(GAP * starts, nearest)) & self.varies
        return np.where(long, starts, np.inf)


def _tails(rows: Rows, starts: Array) -> Tails:
    """The cells past the start of each lower tail, and then of each upper one."""
    # A row that is far out in most of many columns is for the row stage to judge.
    cells = rows.cells_outside(-starts[0], starts[1], max(rows.d / 2, MANY_CELLS))
    sides, sizes = cells.col + rows.d * (cells.data > 0), np.abs(cells.data)
    masses = rows.masses[cells.row] * (rows.n / rows.mass)
    # A cell with no mass marks where each tail begins.
    used = np.flatnonzero(np.isfinite(starts))
    return Tails.of(
        np.append(sides, used),
        np.append(sizes.clip(max=np.finfo(float).max), starts.flat[used]),
        np.append(masses, np.zeros(len(used))),
        starts.size,
    )


def is_nines(values: Array) -> Array:
    """The mask of ±99, ±999 and so on."""
    nines = (np.abs(values) >= 99) & (np.abs(values) < 1 / np.finfo(float).eps)
    nines[nines] = np.log10(np.abs(values[nines]) + 1) % 1 == 0
    return nines


def exactly_about(rows: Rows, center: Array) -> Rows:
    """The view about a point in float64, with NaN for any missing entry."""
    rows = rows.with_nan if isinstance(rows, IncompleteRows) else rows
    return replace(rows, precise=True).centered(center)


def _usual_sizes(starts: Array, Y: Block) -> Array:
    """The geometric mean of each row's non-zeros in each layer, or zero."""
    present = map_entries(Y, lambda y: np.abs(y) > 0)
    logs = map_entries(Y, lambda y: np.log(np.where(np.abs(y) > 0, np.abs(y), 1)))
    layers = np.searchsorted(starts, np.arange(Y.shape[1]), "right") - 1
    counts, sums = (group_sums(part.T, layers, len(starts)) for part in (present, logs))
    return np.where(counts > 0, np.exp(sums / counts), 0)
