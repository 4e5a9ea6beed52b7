"""A private standard deviation of each column, from noisy histograms of magnitudes."""

from math import sqrt

import numpy as np

from .._rows import Rows
from .._typing import Array
from ..privacy._ledger import Ledger, Sensitivity
from ._private_center import RESOLUTION

# The coarse histogram covers every float in bands of this many octaves. The usual band
# runs from 2⁻¹² to 2²⁰, and the fine histogram adds a margin on both sides of a band.
BAND, FIRST_OCTAVE, N_BANDS, USUAL_BAND, BAND_MARGIN = 32, -1100, 67, 34, 8
# The coarse histogram has the easier job. A band counts if it tops this many standard
# deviations of noise, and the usual band is assumed if none does.
COARSE_SHARE, BAND_THRESHOLD = 0.25, 4.5
# The share of the cost is chosen, within its limits, to make the rows this many times
# the fine histogram's noise. Under the second, a column's fullest octave may not show.
AIMED_ROWS, FEWEST_ROWS = 40, 16
SHARES = (0.12, 0.35)
# An octave counts if it tops this many deviations of noise, plus the second for each
# octave between it and where rows are expected, up to the third. A false octave far
# out would inflate the scale enormously.
THRESHOLD, PER_OCTAVE, MAX_THRESHOLD = 2.3, 0.5, 5.5
# Columns that show fewer rows than this many deviations of noise get a second look, on
# their own and in wider bins.
FAINT, SECOND_SHARE, SECOND_WIDTH = 8.0, 0.1, 2
# A tail that fades into the noise goes on. It is credited with this many deviations of
# noise in the next bin, or this share of the last bin's rows if that is less.
HIDDEN_TAIL, TAIL_RATIO = 4.0, 0.5


def scales_are_visible(
    rows: Rows, ledger: Ledger, shares: tuple[float, float] = SHARES
) -> bool:
    """Whether the rows are enough for `private_scale`. Their values play no part."""
    noise = ledger.deviation(_sensitivity(rows.d), (1 - COARSE_SHARE) * shares[1])
    return rows.n >= FEWEST_ROWS * noise


def private_scale(
    rows: Rows,
    center: Array,
    ledger: Ledger,
    name: str = "scale",
    shares: tuple[float, float] = SHARES,
    least_peak: float = THRESHOLD,
) -> Array:
    """Each column's RMS distance from `center`, or zero if noise hides it.

    It is hidden unless some octave tops `least_peak` deviations of noise.
    """
    aimed = ledger.share_for(_sensitivity(rows.d), rows.n / AIMED_ROWS)
    share = float(np.clip(aimed / (1 - COARSE_SHARE), *shares))
    # The factor puts each power of two in the middle of its octave.
    view = rows.about(center).divided_by(sqrt(0.5))
    ties = RESOLUTION * np.abs(center)

    def histogram(
        name: str, columns: Array, first: Array, width: int, n_bins: int, share: float
    ) -> tuple[Array, float]:
        """Some columns' noisy counts, and n, in standard deviations of the noise."""
        counts = view.octave_histogram(first, width, n_bins, ties)[columns]
        sensitivity = _sensitivity(len(counts))
        noise = ledger.deviation(sensitivity, share)
        return ledger.noisy(name, counts, sensitivity, share) / noise, rows.n / noise

    def scales(
        name: str, columns: Array, width: int, share: float
    ) -> tuple[Array, Array]:
        n_bins = (BAND + 2 * BAND_MARGIN) // width
        signal, total = histogram(name, columns, first, width, n_bins, share)
        octaves = first[columns, None] + width * np.arange(n_bins)
        counts = _above_noise(signal, octaves, ledger)
        counts[counts.max(axis=1) < ledger.as_rare_as(least_peak)] = 0
        return _root_mean_square(counts / total, octaves, width), counts.sum(axis=1)

    every, start = np.ones(rows.d, dtype=bool), np.full(rows.d, FIRST_OCTAVE)
    bands, _ = histogram(
        f"{name}_band", every, start, BAND, N_BANDS, COARSE_SHARE * share
    )
    # The highest, not the fullest: a centre just off a tied value fills a tiny band.
    shows = bands > ledger.as_rare_as(BAND_THRESHOLD)
    highest = (shows * np.arange(N_BANDS)).max(axis=1)
    band = np.where(shows.any(axis=1), highest, USUAL_BAND)
    first = FIRST_OCTAVE + BAND * band - BAND_MARGIN

    scale, seen = scales(name, every, 1, (1 - COARSE_SHARE) * share)
    if (faint := seen < FAINT).any():
        second_share = min(SECOND_SHARE, share)
        again, _ = scales(f"{name}_rare", faint, SECOND_WIDTH, second_share)
        scale[faint] = np.maximum(scale[faint], again)
    return scale


def _sensitivity(n_columns: int) -> Sensitivity:
    # One row leaves one bin of each column and joins another.
    return Sensitivity(l1=2 * n_columns, l2=sqrt(2 * n_columns))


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


def _root_mean_square(shares: Array, octaves: Array, width: int) -> Array:
    """From the share of the rows in bins that start at some octaves."""
    squares = shares @ 4.0 ** (width * np.arange(shares.shape[1]) + (width - 1) / 2)
    with np.errstate(over="ignore"):
        scale = np.ldexp(np.sqrt(squares), octaves[:, 0])
    limits = np.finfo(float)
    return np.where(scale >= limits.tiny, np.minimum(scale, limits.max), 0.0)
