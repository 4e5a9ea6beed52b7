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
    map_columns,
    map_entries,
    row_squares,
)
from .._sco import james_stein
from .._typing import Array
from ..privacy._internal import Ledger, Sensitivity, histogram_sensitivity
from ._releases import Ball, bin_counts, standardized
from ._shares import CLEAR, SHARES, SLIGHT

# A look is paid to make the rows this many times a bin's noise.
AIMED_ROWS = 17
# A constant that is no round number takes about half this many looks to reach.
MAX_LOOKS = 30
# For speed, a rough release reads only this many rows, if they are enough. They are in
# a secret order, so the first ones are a random subset.
SAMPLE = 2**17
# A column lies far from its centre if two octaves hold this share of it. They hold 28%
# of a normal law about its mean, and 94% of one that is three deviations out.
CONCENTRATED = 0.8
# A centre within this many scales of the median is near enough.
NEAR = 1 / 8
# With more columns, it pays to learn how full the rows are, and a ball is smaller than
# any box.
WIDE = 16

# Where bins start, in octaves from the one expected. Single octaves cover all everyday
# units, and bins that double in width cover the other floats.
STARTS = np.r_[-4 - 2 ** np.arange(11, 3, -1), -12:20, 12 + 2 ** np.arange(3, 12)]
# Entries that differ from a centre by under this share of it are tied with it.
RESOLUTION = 2.0**-31
# A column's peak must top the first number of deviations of noise where it is expected.
# That rises with each octave of distance, up to a limit that no bin of a wide table
# should reach by chance.
PEAK, PER_OCTAVE, SURE = 3.0, 0.5, 5.5
# With poison, entries this many octaves past all but its share are ignored. Honest
# tails seldom reach so far.
REMOTE_OCTAVES = 4


@dataclass
class Octaves:
    """Each column's `shares` of the rows, (d, 2, bins): under a `center`, then over it.

    They are zero where noise could explain them. `noise` is one bin's, as a share, and
    a `total` share of the entries is not missing.
    """

    center: Array
    total: Array | float

    def __post_init__(self) -> None:
        d = len(self.center)
        self.shares = np.zeros((d, 2, len(STARTS) - 1))
        self.expected: Array = np.zeros(d, int)
        self.noise = np.ones(d)

    @property
    def seen(self) -> Array:
        """The share of the rows that shows."""
        return self.shares.sum(axis=(1, 2))

    @property
    def top(self) -> Array:
        """The octave of the highest bin that shows."""
        return self._octave_of(self._top_bin)

    @property
    def rough(self) -> Array:
        """Whether the highest bin that shows is a wide one."""
        return (self.seen > 0) & (np.diff(STARTS)[self._top_bin] > 1)

    @property
    def tied(self) -> Array:
        """Whether most entries may be in one bin, as tied entries are."""
        return self.shares.max(axis=(1, 2)) + self.noise > self.total / 2

    @property
    def closed_in(self) -> Array:
        """Whether all that shows is so near the centre that it may be a tied value."""
        near = np.ldexp(1.0, self.top) < sqrt(RESOLUTION) * np.abs(self.center)
        return (self.seen > 0) & near

    @property
    def faint(self) -> Array:
        """Whether too little shows to rule out a false peak."""
        least = (PEAK + SURE) * self.noise
        return self.seen < np.where(self.closed_in, CONCENTRATED * self.total, least)

    def moments(self) -> tuple[Array, Array, Array]:
        """The entries' mean and RMS distance, and the untied ones' geometric mean."""
        folded, octaves = self.shares.sum(axis=1), self._octaves - self.top[:, None]
        sizes, total = 2.0 ** np.minimum(octaves, 0), np.maximum(self.total, self.seen)
        mean = np.vecdot(self.shares[:, 1] - self.shares[:, 0], sizes) / total
        rms = np.sqrt(np.vecdot(folded, sizes**2) / total)
        typical = 2 ** (np.vecdot(folded, octaves) / self.seen)
        mean, rms, typical = np.nan_to_num(np.ldexp([mean, rms, typical], self.top))
        return mean, rms * (rms >= np.finfo(float).tiny), typical

    def sides(self) -> Array:
        """The RMS of the distances that show under each centre, and over it."""
        squares = 4.0 ** np.minimum(self._octaves - self.top[:, None], 0)[:, None]
        means = np.vecdot(self.shares, squares) / self.shares.sum(axis=2)
        return np.nan_to_num(np.ldexp(np.sqrt(means.T), self.top))

    def moves(self, poison: float, cheap: bool) -> tuple[Array, Array]:
        """How far to move each centre, and whether it is far from its rows."""
        median, rms = self._median(), self.moments()[1]
        single = self.shares[..., np.diff(STARTS) == 1]
        fullest = (single[..., 1:] + single[..., :-1]).max(axis=(1, 2))
        needed = fullest > (CONCENTRATED - poison) * self.total
        # A centre that closes in on a tied value loses sight of the other rows. If
        # noise stopped it on the way, the last gap would pass for the column's scale.
        needed |= self.tied & (rms < NEAR * np.abs(self.center))
        # Any median is a better centre than zero, but few are worth a costly look.
        useful = np.abs(median) > (NEAR + 2 * SURE * self.noise) * rms
        # Rounding to two bits lands exactly on a tied value, such as a dummy's 1.
        mantissa, exponent = np.frexp(median * (needed | (cheap & useful)))
        return np.ldexp(np.round(4 * mantissa) / 4, exponent), needed

    def next_expected(self, move: Array) -> Array:
        """The octave to expect once the centre has moved, or else the highest's."""
        # A move leaves the rows a few times nearer, and their tail must still fit.
        fitting = self.top - 12
        return np.where(move != 0, np.maximum(np.frexp(move)[1] - 3, fitting), fitting)

    def refuted_by(self, mean: Array) -> Array:
        """Whether noise may have made all that shows, and a finer `mean` lacks it."""
        faint = self.seen < np.minimum(AIMED_ROWS * self.noise, 1 / 4)
        return faint & (np.abs(mean) * self.total < self.seen * self.moments()[2] / 2)

    @property
    def _octaves(self) -> Array:
        """The base-2 logarithm of each bin's middle, (d, bins)."""
        return self.expected[:, None] + (STARTS[:-1] + STARTS[1:]) // 2

    @property
    def _top_bin(self) -> Array:
        return (self.shares.any(axis=1) * np.arange(len(STARTS) - 1)).argmax(axis=1)

    def _octave_of(self, bins: Array) -> Array:
        return self._octaves[np.arange(len(bins)), bins]

    def _median(self) -> Array:
        """The median distance, or zero if it lies among the ties or in a wide bin."""
        side = self.shares.sum(axis=2).argmax(axis=1)
        columns, half = np.arange(len(side)), np.reshape(self.total, (-1, 1)) / 2
        own = self.shares[columns, side]
        beyond = own[:, ::-1].cumsum(axis=1)[:, ::-1] - half
        at = np.maximum((beyond > 0).sum(axis=1) - 1, 0)
        octave = self._octave_of(at) - 0.5 + beyond[columns, at] / own[columns, at]
        found = (beyond[:, 0] > 0) & (np.diff(STARTS)[at] == 1)
        return np.where(found, (2 * side - 1) * np.nan_to_num(2**octave), 0)


@dataclass(frozen=True)
class Units:
    """Each column's centre, and the mean and the RMS of its distances from there.

    `usual` is the RMS of its untied entries: in that unit a rare category lies 1 out,
    and is no outlier. A column is `unsettled` if its centre did not reach its rows, or
    lost sight of them. There are `octaves` if each column's scale was measured.
    Columns have one scale if they are `alike`, or if few rows make it `shared`.
    """

    center: Array
    mean: Array
    rms: Array
    usual: Array
    unsettled: Array
    octaves: Octaves | None = None
    alike: bool = False
    shared: bool = False

    @classmethod
    def given(cls, center: Array, scale: Array) -> Self:
        """Units that cost nothing."""
        return cls(center, np.zeros(len(scale)), scale, scale, scale < 0)

    @property
    def constant(self) -> Array:
        """Whether a column is surely at its centre in nearly all rows."""
        found = self.octaves
        sharp = PEAK * found.noise < SLIGHT * found.total if found else False
        return (self.rms == 0) & sharp

    def scaled_by(self, scale: Array, columns: Array) -> Self:
        """The same centres, with another scale for a mask of columns."""
        rms, usual = np.where(columns, scale, [self.rms, self.usual])
        return replace(self, rms=rms, usual=usual)


class Survey:
    """Finds the units of a mask of `columns`, in releases of some `name`.

    Up to a `poison` share of a column is ignored if it lies far beyond the rest, and so
    are rows whose `weights` are 0. It leaves a `floor` of the cost unspent.
    """

    def __init__(
        self,
        rows: Rows,
        ledger: Ledger,
        name: str,
        poison: float = 0.0,
        columns: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        self.rows, self.ledger, self.name, self.poison = rows, ledger, name, poison
        self.columns = np.ones(rows.d, dtype=bool) if columns is None else columns
        self.weights = np.ones(rows.n) if weights is None else weights
        self.floor = (1 - SHARES["units"]) * ledger.left

    def units(self, start: Array, fixed: bool, scale: Array | None = None) -> Units:
        """The units about a centre that is `fixed`, or else moves from its `start`.

        A guess at the `scale` says which columns are alike in size.
        """
        guess = self.columns * (1.0 if scale is None else scale)
        affordable = self._spare / 2
        entries, even = self._fullness(start, guess)
        blind = self._aimed(entries, SURE) > affordable
        costly = self._aimed(entries, AIMED_ROWS) > SHARES["rough"]
        if not (blind or (even and costly)):
            return self._by_column(start, fixed, entries)
        shared = bool(self.columns.sum() > 1 and not even)
        return replace(self._together(start, fixed, guess), alike=even, shared=shared)

    @property
    def _spare(self) -> float:
        return self.ledger.left - self.floor

    def _aimed(self, entries: float, rows_over_noise: float) -> float:
        """The share that makes the rows so many times a bin's noise."""
        # Laplace's long tails call for higher thresholds.
        noise = self.rows.n / rows_over_noise / (1 + self.ledger.pure)
        return self.ledger.share_for(histogram_sensitivity(entries), float(noise))

    def _fullness(self, center: Array, scale: Array) -> tuple[float, bool]:
        """How many untied entries a row may have, and if they are all much alike."""
        count, n = int(np.count_nonzero(scale)), self.rows.n
        if count <= WIDE or self._aimed(count, 10 * AIMED_ROWS) < SHARES["rough"]:
            return count, False

        def tally(Y: Block) -> Array:
            Y = map_entries(bounded(Y), np.abs)
            entries = np.minimum(map_entries(Y, np.sign).sum(axis=1), count)
            # Normal entries give 2/π in place of 1/3, and one dominant entry 1/count.
            even = Y.sum(axis=1) ** 2 > count * row_squares(Y) / 3
            return np.array([entries.sum(), count * np.count_nonzero(even)])

        totals = standardized(self.rows, center, scale).sum_blocks(tally)
        sensitivity = Sensitivity(2 * count, sqrt(2) * count)
        share = min(self._aimed(count, AIMED_ROWS), self._spare, SHARES["rough"]) / 3
        name = f"{self.name}_entries"
        (entries, even), noise = self.ledger.noisy(name, totals, sensitivity, share)
        most = float(np.clip((entries + 2 * noise) / n, 1, count))
        return most, bool(even > CONCENTRATED * count * n)

    def _by_column(self, center: Array, fixed: bool, entries: float) -> Units:
        """Look until no centre moves, and then more carefully where little shows."""
        found, most = Octaves(center, observed_shares(self.rows)), entries
        pending, expected = self.columns, found.expected
        far, retried = np.zeros_like(pending), ~pending
        cheap = self._aimed(entries, AIMED_ROWS) <= SHARES["rough"]
        for look in range(MAX_LOOKS):
            if retry := not pending.any():
                pending = found.faint & ~retried
            retried = np.where(pending, retry, retried)
            if look:
                most = min(entries, self._fullness(center, 1.0 * pending)[0])
            if not (share := self._share(found, pending, most, look, retry)):
                break
            found.center, found.expected = center, expected
            self._look(found, pending, most, share, retry)

            # What shows in a wide bin is looked at again, in single octaves.
            rough = pending & found.rough
            move, needed = found.moves(self.poison, cheap)
            move *= pending & ~rough & (not fixed)
            far = np.where(pending, rough | (needed & (move != 0)), far)
            center, pending = np.nan_to_num(center + move), rough | (move != 0)
            expected = np.where(pending, found.next_expected(move), expected)

        mean, rms, _ = found.moments()
        rms = rms * np.sqrt(found.total)
        usual = np.nan_to_num(rms / np.sqrt(np.clip(found.seen, 1 / self.rows.n, 1)))
        far |= found.closed_in & (found.tied | (found.seen < found.total / 2))
        return Units(found.center, mean, rms, usual, far, found)

    def _share(
        self, found: Octaves, columns: Array, entries: float, look: int, retry: bool
    ) -> float:
        """What to pay for a look at some columns, or 0 if it would show nothing new."""
        if not columns.any():
            return 0.0
        # No look takes all that is spare, as another may have to follow it.
        least = SHARES["rough"] * columns.sum() / self.columns.sum() / (1 + look)
        share = min(max(self._aimed(entries, AIMED_ROWS), least), 2 * self._spare / 3)
        share = self._spare / 3 if retry else share
        noise = self.ledger.deviation(histogram_sensitivity(entries), share)
        no_finer = retry and noise * sqrt(2) > self.rows.n * found.noise[columns].min()
        blind = look and share < self._aimed(entries, SURE)
        return 0.0 if no_finer or blind else share

    def _look(
        self, found: Octaves, columns: Array, entries: float, share: float, retry: bool
    ) -> None:
        """Release the histograms of a mask of `columns`, in place of the last ones."""
        ledger, sensitivity = self.ledger, histogram_sensitivity(entries)
        enough = max(SAMPLE, ceil(AIMED_ROWS * ledger.deviation(sensitivity, share)))
        drawn = np.arange(self.rows.n if retry else min(enough, self.rows.n))
        ties, pure = RESOLUTION * np.abs(found.center[columns]), ledger.pure
        first, n_bins = found.expected[columns] + STARTS[0], len(STARTS) - 1
        bin_of = np.arange(1, n_bins + 1).repeat(np.diff(STARTS))
        some, steps = not columns.all(), 2.0**10

        def bin_each(distances: Array, j: Array) -> Array:
            sizes = np.fmin(np.abs(distances), np.finfo(float).max)
            # The factor puts each power of two in the middle of its octave.
            bins = bin_of.take(np.frexp(sizes * sqrt(0.5))[1] - first[j], mode="clip")
            return (bins + n_bins * (distances > 0)) * (sizes > ties[j])

        def count(Y: Block, weights: Array) -> Array:
            bins = map_columns(Y[:, columns] if some else Y, bin_each)
            return bin_counts(bins, 2 * n_bins, entries, pure, steps, weights)

        rows = self.rows.centered(found.center).take(drawn)
        counts = rows.sum_blocks(count, self.weights[drawn]) / steps
        counts, noise = ledger.noisy(self.name, counts, sensitivity, share, steps)
        shares = _above_noise(counts.reshape(-1, 2, n_bins) / noise, ledger)
        shares *= noise / rows.n
        found.shares[columns] = shares * _not_remote(shares, self.poison)[:, None]
        found.noise[columns] = noise / rows.n

    def _together(self, center: Array, fixed: bool, guess: Array) -> Units:
        """Scales in proportion to a `guess`, or zero if not even their size shows."""
        rows, ledger, count = self.rows, self.ledger, int(self.columns.sum())
        scale, far = np.zeros(rows.d), False
        for _ in range(MAX_LOOKS):
            if self._aimed(1, SURE) > self._spare / 2:
                break
            # Not `rows.norms`, whose rounding may depend on the other rows.
            lengths = standardized(rows, center, guess).map_rows(careful_norms)
            sizes = Rows(lengths[:, None] / sqrt(count))
            own = Survey(sizes, ledger, self.name, self.poison, weights=self.weights)
            own.floor = self.floor
            size = own._by_column(np.zeros(1), True, 1).rms.item()
            scale, far = np.nan_to_num(size * guess), False
            if fixed or not size:
                break
            share = min(SHARES["rough"], self._spare / 2)
            mean = private_offset(rows, center, scale, ledger, "center", share)
            center = np.nan_to_num(center + scale * mean)
            if not (far := bool(mean @ mean > count / 4)):
                break
        return replace(Units.given(center, scale), unsettled=self.columns & far)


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
    shows = (strength > threshold(CLEAR, distances)) & (signal > 0)
    return signal * shows * (excess.max(axis=1) > 0)[:, None, None]


def _not_remote(shares: Array, poison: float) -> Array:
    """The bins up to some way past the lowest filled one that poison could top."""
    shares = shares.sum(axis=1)
    above = shares[:, ::-1].cumsum(axis=1)[:, ::-1] - shares
    last = ((shares > 0) & (above <= 1.5 * poison + 1e-12)).argmax(axis=1)
    # Where most entries are tied, the lowest bins may as well be the poison's.
    tied = shares.sum(axis=1, keepdims=True) < 0.5
    return tied | (STARTS[:-1] <= STARTS[last, None] + REMOTE_OCTAVES)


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
