"""A private standard deviation of each column, from noisy histograms of magnitudes."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from .._rows import Rows
from .._typing import Array
from ..privacy._ledger import Ledger, histogram_sensitivity
from ._center import RESOLUTION
from ._shares import RARE_SCALES

# The coarse histogram covers every float in bands of this many octaves. The usual band
# runs from 2⁻¹² to 2²⁰, and the fine histogram adds a margin on both sides of a band.
BAND, FIRST_OCTAVE, N_BANDS, USUAL_BAND, BAND_MARGIN = 32, -1100, 67, 34, 8
# The coarse histogram has the easier job. A band counts if it tops this many standard
# deviations of noise, and the usual band is assumed if none does.
COARSE_SHARE, BAND_THRESHOLD = 0.25, 4.5
# The share of the cost is chosen, within its limits, to make the rows this many times
# the fine histogram's noise. Under the second, a column's fullest octave may not show.
AIMED_ROWS, FEWEST_ROWS = 40, 16
# An octave counts if it tops this many deviations of noise, plus the second for each
# octave between it and where rows are expected, up to the third. A false octave far
# out would inflate the scale enormously.
THRESHOLD, PER_OCTAVE, MAX_THRESHOLD = 2.3, 0.5, 5.5
# Columns that show fewer rows than this many deviations of noise get a second look, on
# their own and in wider bins.
FAINT, SECOND_WIDTH = 8.0, 2
# A tail that fades into the noise goes on. It is credited with this many deviations of
# noise in the next bin, or this share of the last bin's rows if that is less.
HIDDEN_TAIL, TAIL_RATIO = 4.0, 0.5
# A scale that noise made up would blow a model's coefficient up. Where that matters, a
# column's fullest octave must top this many deviations of noise.
SURE_PEAK = 4.5
# With poison, entries this many octaves past all but this multiple of its share are
# ignored. Honest tails seldom reach so far.
REMOTE_OCTAVES, POISON_SLACK = 4, 1.5


class Scales(NamedTuple):
    """Each column's RMS distance from its centre, and that of its untied entries.

    In units of the second, a rare category lies 1 out, and is no outlier. If they were
    measured, `seen` counts the untied entries that showed, `typical` is their geometric
    mean distance, and `fullest` is the largest share of the rows in two octaves. Up to
    about `blind` entries in one bin may not show.
    """

    rms: Array
    usual: Array
    seen: Array | None = None
    typical: Array | None = None
    fullest: Array | None = None
    blind: Array | float = np.inf


def scales_are_visible(rows: Rows, ledger: Ledger, shares: tuple[float, float]) -> bool:
    """Whether the rows are enough for `private_scale`. Their values play no part."""
    share = (1 - COARSE_SHARE) * shares[1]
    noise = ledger.deviation(histogram_sensitivity(rows.d), share)
    return rows.n >= FEWEST_ROWS * noise


def private_scale(
    rows: Rows,
    center: Array,
    ledger: Ledger,
    name: str,
    shares: tuple[float, float],
    least_peak: float = THRESHOLD,
    *,
    contamination: float = 0.0,
    counted: Array | None = None,
    columns: Array | None = None,
    aimed_rows: float = AIMED_ROWS,
    most_rows: int | None = None,
) -> Scales:
    """Each column's scales about `center`, which are zero if noise hides it.

    It is hidden unless some octave tops `least_peak` deviations of noise. Up to a
    `contamination` share of the entries is ignored, if it lies far beyond the rest. So
    are rows that `counted` gives no weight. Outside a mask of `columns`, they are 0.
    Only the second look at rare columns reads over `most_rows`, at public positions.
    """
    every = np.ones(rows.d, dtype=bool) if columns is None else columns
    sensitivity = histogram_sensitivity(int(every.sum()))
    aimed = ledger.share_for(sensitivity, rows.n / aimed_rows)
    share = float(np.clip(aimed / (1 - COARSE_SHARE), *shares))
    # The factor puts each power of two in the middle of its octave.
    view = rows.about(center).divided_by(sqrt(0.5))
    mask = np.ones(rows.n, dtype=bool) if counted is None else counted > 0
    drawn = rows.draw(most_rows or rows.n, np.random.default_rng(0))
    ties = RESOLUTION * np.abs(center)

    def histogram(
        name: str, columns: Array, first: Array, width: int, n_bins: int, share: float
    ) -> tuple[Array, float]:
        """Some columns' noisy counts, and n, in standard deviations of the noise."""
        index = np.arange(rows.n) if width == SECOND_WIDTH else drawn
        part = view.take(index)
        counts = part.octave_histogram(first, width, n_bins, ties, mask[index])[columns]
        sensitivity = histogram_sensitivity(len(counts))
        noise = ledger.deviation(sensitivity, share)
        return ledger.noisy(name, counts, sensitivity, share) / noise, part.n / noise

    def scales(
        name: str, columns: Array, width: int, share: float
    ) -> tuple[Array, Array]:
        """The fields of `Scales`, a row each, and the mask of faint columns."""
        n_bins = (BAND + 2 * BAND_MARGIN) // width
        signal, total = histogram(name, columns, first, width, n_bins, share)
        octaves = first[columns, None] + width * np.arange(n_bins)
        counts = _above_noise(signal, octaves, ledger)
        counts[counts.max(axis=1) < ledger.as_rare_as(least_peak)] = 0
        counts *= _not_remote(counts / total, contamination, REMOTE_OCTAVES // width)
        scale = _root_mean_square(counts / total, octaves, width)
        seen, found = counts.sum(axis=1) / total, np.zeros((6, rows.d))
        usual = np.nan_to_num(scale / np.sqrt(np.clip(seen, 1 / rows.n, 1)))
        fullest = (counts[:, 1:] + counts[:, :-1]).max(axis=1) / total
        logs = np.sum(counts * octaves, axis=1) / counts.sum(axis=1) + (width - 1) / 2
        typical = np.nan_to_num(2**logs)
        blind = np.full(len(seen), ledger.as_rare_as(THRESHOLD) * rows.n / total)
        found[:, columns] = scale, usual, seen * rows.n, typical, fullest, blind
        return found, columns & (found[2] < FAINT * rows.n / total)

    start = np.full(rows.d, FIRST_OCTAVE)
    bands, total = histogram(
        f"{name}_band", every, start, BAND, N_BANDS, COARSE_SHARE * share
    )
    # The highest, not the fullest: a centre just off a tied value fills a tiny band.
    shows = bands > ledger.as_rare_as(BAND_THRESHOLD)
    shows &= _not_remote(shows * bands / total, contamination, 0)
    highest = (shows * np.arange(N_BANDS)).max(axis=1)
    band = np.full(rows.d, USUAL_BAND)
    band[every] = np.where(shows.any(axis=1), highest, USUAL_BAND)
    first = FIRST_OCTAVE + BAND * band - BAND_MARGIN

    found, faint = scales(name, every, 1, (1 - COARSE_SHARE) * share)
    if faint.any():
        second_share = min(RARE_SCALES, shares[1])
        again, _ = scales(f"{name}_rare", faint, SECOND_WIDTH, second_share)
        found[:4] = np.maximum(found[:4], again[:4])
        found[5, faint] = np.minimum(found[5], again[5])[faint]
    return Scales(*found)


def _above_noise(signal: Array, octaves: Array, ledger: Ledger) -> Array:
    """The counts, in deviations of noise, that can be believed, and a faded tail."""

    def threshold(distance: Array) -> Array | float:
        rising = THRESHOLD + PER_OCTAVE * np.abs(distance)
        return ledger.as_rare_as(np.minimum(rising, MAX_THRESHOLD))

    # Indicators and counts, the usual rare columns, differ from their centre by 1.
    excess = signal - threshold(octaves)
    peak = np.take_along_axis(octaves, excess.argmax(axis=1)[:, None], axis=1)
    shows = (excess > 0) | (signal > threshold(octaves - peak))
    counts = np.where(shows & (excess.max(axis=1, keepdims=True) > 0), signal, 0)

    fading = (counts[:, :-2] > 0) & (counts[:, 1:-1] > 0) & (counts[:, 2:] == 0)
    counts[:, 2:] += fading * np.minimum(HIDDEN_TAIL, TAIL_RATIO * counts[:, 1:-1])
    return counts


def _not_remote(shares: Array, contamination: float, reach: int) -> Array:
    """The bins up to `reach` past the lowest filled one that poison could top."""
    above = shares[:, ::-1].cumsum(axis=1)[:, ::-1] - shares
    topped = (shares > 0) & (above <= POISON_SLACK * contamination + 1e-12)
    last = topped.argmax(axis=1)
    # Where most entries are tied, the lowest bins may as well be the poison's.
    tied = shares.sum(axis=1, keepdims=True) < 0.5
    return tied | (np.arange(shares.shape[1]) <= last[:, None] + reach)


def _root_mean_square(shares: Array, octaves: Array, width: int) -> Array:
    """From the share of the rows in bins that start at some octaves."""
    squares = shares @ 4.0 ** (width * np.arange(shares.shape[1]) + (width - 1) / 2)
    with np.errstate(over="ignore"):
        scale = np.ldexp(np.sqrt(squares), octaves[:, 0])
    limits = np.finfo(float)
    return np.where(scale >= limits.tiny, np.minimum(scale, limits.max), 0.0)
