"""A centre and a scale for each column, with no bounds: look, move the centre, repeat.

Each column gets a noisy histogram of its signed distances from a centre, in octaves. An
entry at its centre is in no bin, so a mostly tied column costs little. The centre
starts at zero. If the distances are all much the same, as for years, it moves there and
the column is looked at again. Many columns of one size instead share one scale, and a
ball shrinks about their noisy mean, as in Biswas, Dong, Kamath and Ullman, "CoinPress:
Practical Private Mean and Covariance Estimation".
"""

from dataclasses import dataclass, replace
from math import ceil, log, sqrt
from typing import Self

import numpy as np
from scipy.ndimage import convolve1d

from .._rows import (
    Block,
    IncompleteRows,
    Rows,
    bounded,
    careful_norms,
    column_counts,
    map_columns,
    map_entries,
    row_squares,
)
from .._sco import james_stein
from .._typing import Array
from ..privacy._internal import Ledger, Sensitivity, histogram_sensitivity
from ._clipping import Ball, standardized
from ._shares import SHARES

# A look is paid to make the rows this many times a bin's noise.
AIMED_ROWS = 17
# A constant that is no round number takes about half this many looks to reach.
MAX_LOOKS = 30
# For speed, a look reads only this many rows, if they are enough.
SAMPLE = 2**17
# A column lies far from its centre if two octaves hold this share of it. They hold 28%
# of a normal law about its mean, and 94% of one that is three deviations out.
CONCENTRATED = 0.8
# A centre within this many scales of the median is near enough.
NEAR = 1 / 8
# A smaller share of the rows is negligible: a column with no more other values passes
# for constant, and a filter that cuts no more leaves the scales as they were.
RARE_SHARE = 0.01
# With over this many columns, it is worth a release to learn how full the rows are.
WIDE = 16

# Where bins start, in octaves from the one expected. Single octaves cover all everyday
# units, and bins that double in width cover the other floats.
STARTS = np.r_[-4 - 2 ** np.arange(11, 3, -1), -12:20, 12 + 2 ** np.arange(3, 12)]
# Entries that differ from a centre by under this share of it are tied with it.
RESOLUTION = 2.0**-31
# A column's peak must top the first number of deviations of noise where it is expected,
# and a bin beside the peak the second. Both rise with each octave of distance, up to a
# limit that no bin of a wide table should reach by chance.
PEAK, BESIDE_PEAK, PER_OCTAVE, SURE = 3.0, 2.0, 0.5, 5.5
# With poison, entries this many octaves past all but its share are ignored. Honest
# tails seldom reach so far.
REMOTE_OCTAVES = 4


@dataclass
class Octaves:
    """Each column's `shares` of the rows, (d, 2, bins): under its centre, then over it.

    They are zero where noise could explain them. `noise` is one bin's, as a share.
    """

    shares: Array
    expected: Array
    noise: Array

    @classmethod
    def empty(cls, d: int) -> Self:
        """Of columns that have not been looked at."""
        return cls(np.zeros((d, 2, len(STARTS) - 1)), np.zeros(d, int), np.ones(d))

    @property
    def octaves(self) -> Array:
        """The base-2 logarithm of each bin's middle, (d, bins)."""
        return self.expected[:, None] + (STARTS[:-1] + STARTS[1:]) // 2

    @property
    def seen(self) -> Array:
        """The share of the rows that shows."""
        return self.shares.sum(axis=(1, 2))

    @property
    def top(self) -> Array:
        """The highest bin that shows."""
        return (self.shares.any(axis=1) * np.arange(len(STARTS) - 1)).argmax(axis=1)

    @property
    def fullest(self) -> Array:
        """The largest share of the rows in two adjacent single octaves."""
        single = self.shares[..., np.diff(STARTS) == 1]
        return (single[..., 1:] + single[..., :-1]).max(axis=(1, 2))

    def tied(self, total: Array | float) -> Array:
        """Whether most of a `total` share may be in one bin, as tied entries are."""
        return self.shares.max(axis=(1, 2)) + self.noise > total / 2

    def closed_in(self, center: Array) -> Array:
        """Whether all that shows is so near its centre that it may be a tied value."""
        farthest = np.ldexp(1.0, self.octave_of(self.top))
        return (self.seen > 0) & (farthest < sqrt(RESOLUTION) * np.abs(center))

    @property
    def rough(self) -> Array:
        """Whether the highest bin that shows is a wide one."""
        return (self.seen > 0) & (np.diff(STARTS)[self.top] > 1)

    def next_expected(self, move: Array) -> Array:
        """The octave to expect once the centre has moved, or else the highest's."""
        # A move leaves the rows a few times nearer, and their tail must still fit.
        fitting = self.octave_of(self.top) - 12
        return np.where(move != 0, np.maximum(np.frexp(move)[1] - 3, fitting), fitting)

    def octave_of(self, bins: Array) -> Array:
        """The octave of one bin of each column."""
        return self.octaves[np.arange(len(bins)), bins]

    def moments(self, total: Array | float) -> tuple[Array, Array, Array]:
        """The mean, the RMS and the geometric mean distance, in a `total` share."""
        top, folded = self.octave_of(self.top), self.shares.sum(axis=1)
        sizes = 2.0 ** np.minimum(self.octaves - top[:, None], 0)
        total = np.maximum(total, self.seen)
        mean = np.vecdot(self.shares[:, 1] - self.shares[:, 0], sizes) / total
        rms = np.sqrt(np.vecdot(folded, sizes**2) / total)
        typical = 2 ** (np.vecdot(folded, self.octaves - top[:, None]) / self.seen)
        mean, rms, typical = np.nan_to_num(np.ldexp([mean, rms, typical], top))
        return mean, rms * (rms >= np.finfo(float).tiny), typical

    @property
    def sides(self) -> Array:
        """The RMS of the distances that show under each centre, and over it."""
        top = self.octave_of(self.top)
        squares = 4.0 ** np.minimum(self.octaves - top[:, None], 0)[:, None]
        means = np.vecdot(self.shares, squares) / self.shares.sum(axis=2)
        return np.nan_to_num(np.ldexp(np.sqrt(means.T), top))

    def median(self, total: Array | float) -> Array:
        """The median distance, or zero if it lies among the ties or in a wide bin."""
        side = self.shares.sum(axis=2).argmax(axis=1)
        columns = np.arange(len(side))
        own = self.shares[columns, side]
        beyond = own[:, ::-1].cumsum(axis=1)[:, ::-1] - np.reshape(total, (-1, 1)) / 2
        at = np.maximum((beyond > 0).sum(axis=1) - 1, 0)
        octave = self.octave_of(at) - 0.5 + beyond[columns, at] / own[columns, at]
        found = (beyond[:, 0] > 0) & (np.diff(STARTS)[at] == 1)
        return np.where(found, (2 * side - 1) * np.nan_to_num(2**octave), 0)

    def measure(
        self,
        rows: Rows,
        columns: Array,
        most_entries: float,
        ledger: Ledger,
        name: str,
        share: float,
        weights: Array,
        poison: float,
    ) -> None:
        """Release the histograms of a mask of `columns`, in place of the last ones.

        A row with over `most_entries` in them counts for less, so that it adds no more
        to the norm that the noise must hide.
        """
        assert rows.center is not None
        ties, power = RESOLUTION * np.abs(rows.center[columns]), 1 / (2 - ledger.pure)
        first, n_bins = self.expected[columns] + STARTS[0], len(STARTS) - 1
        bin_of = np.arange(1, n_bins + 1).repeat(np.diff(STARTS))
        some, steps = not columns.all(), 2.0**10

        def bins(entries: Array, j: Array) -> Array:
            sizes = np.fmin(np.abs(entries), np.finfo(float).max)
            # The factor puts each power of two in the middle of its octave.
            found = bin_of.take(np.frexp(sizes * sqrt(0.5))[1] - first[j], mode="clip")
            return (found + n_bins * (entries > 0)) * (sizes > ties[j])

        def count(Y: Block, weights: Array) -> Array:
            found = map_columns(Y[:, columns] if some else Y, bins)
            if most_entries < len(first):
                entries = np.maximum(map_entries(found, np.sign).sum(axis=1), 1)
                weights = weights * np.minimum(most_entries / entries, 1) ** power
            return column_counts(found, np.floor(steps * weights), 1 + 2 * n_bins)

        counts = rows.sum_blocks(count, weights)[:, 1:].reshape(-1, 2, n_bins) / steps
        sensitivity = histogram_sensitivity(most_entries)
        counts, noise = ledger.noisy(name, counts, sensitivity, share, steps)
        shares = _above_noise(counts / noise, ledger) * (noise / rows.n)
        self.shares[columns] = shares * _not_remote(shares.sum(axis=1), poison)[:, None]
        self.noise[columns] = noise / rows.n


def _above_noise(signal: Array, ledger: Ledger) -> Array:
    """The counts, in deviations of noise, that can be believed."""

    def threshold(least: float, distance: Array) -> Array | float:
        return ledger.as_rare_as(np.minimum(least + PER_OCTAVE * distance, SURE))

    # A spread-out column shows best in three bins together. A full one lends little.
    single, octaves = np.diff(STARTS) == 1, STARTS[:-1]
    runs = convolve1d(np.minimum(signal, PEAK) * single, np.ones(3), mode="constant")
    # About its middle, a column has rows on both sides.
    runs = np.maximum(runs, runs.sum(axis=1, keepdims=True) / sqrt(2))
    strength = np.maximum(signal, single * runs / sqrt(3))
    # A false peak that is too low would blow a coefficient up, and one too high only
    # leaves its column out.
    unexpected = np.maximum(-octaves, np.log2(1 + np.abs(octaves)) / 2)
    # Among many columns, noise has more chances.
    least = max(PEAK, sqrt(2 * log(10 * len(signal))))
    excess = strength.max(axis=1) - threshold(least, unexpected)
    distances = np.abs(octaves - octaves[excess.argmax(axis=1), None, None])
    shows = strength > threshold(BESIDE_PEAK, distances)
    shows &= signal > 0
    return signal * shows * (excess.max(axis=1) > 0)[:, None, None]


def _not_remote(shares: Array, poison: float) -> Array:
    """The bins up to some way past the lowest filled one that poison could top."""
    above = shares[:, ::-1].cumsum(axis=1)[:, ::-1] - shares
    last = ((shares > 0) & (above <= 1.5 * poison + 1e-12)).argmax(axis=1)
    # Where most entries are tied, the lowest bins may as well be the poison's.
    tied = shares.sum(axis=1, keepdims=True) < 0.5
    return tied | (STARTS[:-1] <= STARTS[last, None] + REMOTE_OCTAVES)


@dataclass(frozen=True)
class Units:
    """Each column's centre, and the mean and the RMS of its distances from there.

    `usual` is the RMS of its untied entries: in that unit a rare category lies 1 out,
    and is no outlier. If they were measured, `seen` counts those that showed, `typical`
    is their geometric mean, and up to about `blind` entries in a bin may not show. A
    column is `unsettled` if its centre did not reach its rows, or lost sight of them.
    """

    center: Array
    mean: Array
    rms: Array
    usual: Array
    unsettled: Array
    seen: Array | None = None
    typical: Array | None = None
    blind: Array | float = np.inf
    sides: Array | None = None
    shared: bool = False

    def faked(self, sums: Array, n: int) -> Array:
        """Whether noise may have made all that showed, and some `sums` then lack it."""
        if self.seen is None or self.typical is None:
            return np.zeros(len(sums), dtype=bool)
        faint = self.seen < np.minimum(AIMED_ROWS * self.blind / PEAK, n / 4)
        return faint & (np.abs(sums) < self.seen * self.typical / 2)

    @classmethod
    def given(cls, center: Array, scale: Array) -> Self:
        """Units that cost nothing."""
        return cls(center, np.zeros(len(scale)), scale, scale, scale < 0)

    def scaled_by(self, scale: Array) -> Self:
        """The same centres, with scales that were not measured."""
        return replace(self, rms=scale, usual=scale, seen=None, typical=None)


@dataclass(frozen=True)
class Survey:
    """Finds the units of a mask of `columns`, for at most a `share` of the cost.

    Releases are recorded under `name`. Up to a `poison` share of a column is ignored if
    it lies far beyond the rest, and so are rows whose `weights` are 0.
    """

    rows: Rows
    ledger: Ledger
    name: str
    share: float
    columns: Array
    weights: Array
    poison: float = 0.0

    @classmethod
    def of(cls, rows: Rows, ledger: Ledger, name: str, poison: float) -> Self:
        """Of all the columns and rows, for a share of the cost that is left."""
        every = np.ones(rows.d, dtype=bool), np.ones(rows.n)
        return cls(rows, ledger, name, SHARES["units"] * ledger.left, *every, poison)

    def units(self, start: Array, fixed: bool, guess: Array | None = None) -> Units:
        """The units about a centre that is `fixed`, or else moves from its `start`.

        A `guess` at the scales says which columns are alike in size.
        """
        floor, count = self.ledger.left - self.share, int(self.columns.sum())
        entries, even = self._fullness(start, self.columns, guess)
        blind = self._aimed(entries, SURE) > self.share / 2
        costly = self._aimed(entries, AIMED_ROWS) > SHARES["rough"]
        if not (blind or (even and costly)):
            return self._by_column(start, fixed, entries, floor)
        guess = np.ones(self.rows.d) if guess is None else guess
        found = self._together(start, fixed, guess * self.columns, floor)
        return replace(found, shared=count > 1 and not even)

    def _aimed(self, entries: float, rows_over_noise: float) -> float:
        """The share that makes the rows so many times a bin's noise."""
        # Laplace's long tails call for higher thresholds.
        noise = self.rows.n / rows_over_noise / (1 + self.ledger.pure)
        return self.ledger.share_for(histogram_sensitivity(entries), float(noise))

    def _fullness(
        self, center: Array, columns: Array, guess: Array | None = None
    ) -> tuple[float, bool]:
        """How many untied entries a row may have, and if they are all much alike."""
        count, n = int(columns.sum()), self.rows.n
        aimed = self._aimed(count, AIMED_ROWS)
        if count <= WIDE or self._aimed(count, 10 * AIMED_ROWS) < SHARES["rough"]:
            return count, False

        def tally(Y: Block) -> Array:
            Y = map_entries(bounded(Y), np.abs)
            entries = np.minimum(map_entries(Y, np.sign).sum(axis=1), count)
            # Normal entries give 2/π in place of 1/3, and one dominant entry 1/count.
            even = Y.sum(axis=1) ** 2 > count * row_squares(Y) / 3
            return np.array([entries.sum(), count * np.count_nonzero(even)])

        view = standardized(
            self.rows, center, columns * (1 if guess is None else guess)
        )
        sensitivity = Sensitivity(2 * count, sqrt(2) * count)
        share = min(aimed, self.share, SHARES["rough"]) / 3
        terms = view.sum_blocks(tally), sensitivity, share
        (entries, even), noise = self.ledger.noisy(f"{self.name}_entries", *terms)
        most = float(np.clip((entries + 2 * noise) / n, 1, count))
        return most, bool(even > CONCENTRATED * count * n)

    def _by_column(
        self, center: Array, fixed: bool, entries: float, floor: float
    ) -> Units:
        """Look until no centre moves, and then once more where little has shown."""
        rows, ledger, total = self.rows, self.ledger, observed_shares(self.rows)
        found, far = Octaves.empty(rows.d), np.zeros(rows.d, dtype=bool)
        pending, target, expected = self.columns, center, found.expected
        cheap = self._aimed(entries, AIMED_ROWS) <= SHARES["rough"]
        retried, most = ~self.columns, entries
        for look in range(MAX_LOOKS):
            if retry := not pending.any():
                closed = found.closed_in(center)
                least = np.where(
                    closed, CONCENTRATED * total, (PEAK + SURE) * found.noise
                )
                pending = ~retried & (found.seen < least)
            retried = np.where(pending, retry, retried)
            if not pending.any():
                break
            if look:
                most = min(entries, self._fullness(target, pending)[0])

            # No look takes all that is spare, as another may have to follow it.
            spare = ledger.left - floor
            least = SHARES["rough"] * pending.sum() / self.columns.sum() / (1 + look)
            share = min(max(self._aimed(most, AIMED_ROWS), least), 2 * spare / 3)
            share = spare / 3 if retry else share
            if look and share < self._aimed(most, SURE):
                break
            noise = ledger.deviation(histogram_sensitivity(most), share)
            if retry and noise * sqrt(2) > rows.n * found.noise[pending].min():
                break

            size = rows.n if retry else max(SAMPLE, ceil(AIMED_ROWS * noise))
            drawn = np.arange(min(size, rows.n))  # the rows are in a secret order
            center, found.expected = target, expected
            terms = ledger, self.name, share, self.weights[drawn], self.poison
            found.measure(rows.centered(center).take(drawn), pending, most, *terms)

            # What shows in a wide bin is looked at again, in single octaves.
            rough = pending & found.rough
            move, needed = self._moves(found, center, cheap)
            move *= pending & ~rough & (not fixed)
            far = np.where(pending, rough | (needed & (move != 0)), far)
            target, pending = np.nan_to_num(center + move), rough | (move != 0)
            expected = np.where(pending, found.next_expected(move), expected)

        mean, rms, typical = found.moments(total)
        rms, seen = rms * np.sqrt(total), found.seen
        usual = np.nan_to_num(rms / np.sqrt(np.clip(seen, 1 / rows.n, 1)))
        far |= found.closed_in(center) & (found.tied(total) | (seen < total / 2))
        blind = PEAK * found.noise * rows.n
        return Units(
            center, mean, rms, usual, far, seen * rows.n, typical, blind, found.sides
        )

    def _moves(self, found: Octaves, center: Array, cheap: bool) -> tuple[Array, Array]:
        """How far to move each centre, and whether it is far from its rows."""
        total = observed_shares(self.rows)
        median, rms = found.median(total), found.moments(total)[1]
        needed = found.fullest > (CONCENTRATED - self.poison) * total
        # A centre that closes in on a tied value loses sight of the other rows. If
        # noise stopped it on the way, the last gap would pass for the column's scale.
        needed |= found.tied(total) & (rms < NEAR * np.abs(center))
        # Any median is a better centre than zero, but few are worth a costly look.
        useful = np.abs(median) > (NEAR + 2 * SURE * found.noise) * rms
        # Rounding to two bits lands exactly on a tied value, such as a dummy's 1.
        mantissa, exponent = np.frexp(median * (needed | (cheap & useful)))
        return np.ldexp(np.round(4 * mantissa) / 4, exponent), needed

    def _together(
        self, center: Array, fixed: bool, guess: Array, floor: float
    ) -> Units:
        """Scales in proportion to a `guess`, or zero if not even their size shows."""
        rows, ledger, count = self.rows, self.ledger, int(self.columns.sum())
        scale, far = np.zeros(rows.d), False
        for _ in range(MAX_LOOKS):
            # Not `rows.norms`, whose rounding may depend on the other rows.
            lengths = standardized(rows, center, guess).map_rows(careful_norms)
            sizes = Rows(lengths[:, None] / sqrt(count))
            own = replace(self, rows=sizes, columns=np.ones(1, dtype=bool))
            if own._aimed(1, SURE) > (ledger.left - floor) / 2:
                break
            size = own._by_column(np.zeros(1), True, 1, floor).rms.item()
            scale = np.nan_to_num(size * guess)
            if fixed or not size:
                far = False
                break
            share = min(SHARES["rough"], (ledger.left - floor) / 2)
            mean = private_offset(rows, center, scale, ledger, "center", share)
            center = np.nan_to_num(center + scale * mean)
            far = bool(mean @ mean > count / 4)
            if not far:
                break
        return replace(Units.given(center, scale), unsettled=self.columns & far)


def private_offset(
    rows: Rows, center: Array, scale: Array, ledger: Ledger, name: str, share: float
) -> Array:
    """The clipped rows' mean in scales, shrunk by as much as noise could explain."""
    ball, used = Ball("l2", rows.d), scale > 0
    radius = sqrt(max(used.sum(), 1))
    view = standardized(rows, center, scale)
    total, deviation = ball.noisy_sum(view, radius, ledger, name, share)
    total[used] = james_stein(total[used], deviation**2)
    return used * total * (radius / rows.n / observed_shares(rows))


def observed_shares(rows: Rows) -> Array | float:
    """The released share of each column that is not missing."""
    return rows.observed if isinstance(rows, IncompleteRows) else 1.0
