"""Noisy histograms of each column's signed distances from a centre, on a log scale.

An entry at its centre is in no bin, so a mostly tied column costs little. What is read
from the histograms, here and in `Octaves`, is post-processing.
"""

from dataclasses import dataclass
from math import log, sqrt
from typing import Self

import numpy as np
from scipy.ndimage import convolve1d

from .._rows import Block, Rows, column_counts, map_columns, map_entries
from .._typing import Array
from ..privacy._internal import Ledger, histogram_sensitivity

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
