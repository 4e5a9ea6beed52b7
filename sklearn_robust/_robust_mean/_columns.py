"""Each column's median and robust scale."""

from functools import partial
from math import ceil
from typing import Literal

import numpy as np
from scipy.special import ndtri

from .._rows import Rows
from .._rows._entries import Block, map_entries
from .._typing import Array

# Rows sampled for the medians: at least this many, and enough that the bad rows' share
# of the sample is this many standard errors short of a half.
MEDIAN_SAMPLE, MAJORITY_MARGIN = 255, 5.0
# Scales come from this many times n/d rows, so that their noise moves the spectrum less
# than sampling does, within limits where they are good to about 4% and 1%.
SCALE_SAMPLE, SCALE_SAMPLE_LIMITS = 10, (512, 8192)
# Sorting this many entries takes too little time to be worth a sample's noise.
FEW_ENTRIES = 2**18
# A scale ignores a 2ε share of its column, within these limits. Ignoring less would let
# the sample's luck admit bad rows; ignoring more is impossible.
IGNORED_SHARE = (0.2, 0.5)
# A column is tied if this share of it, on either side of the middle, is its median.
TIED_SHARE = 1 / 16
# A tied column's scale is at most this many times its median distance from the tied
# value, so that a few wild entries can't hide themselves.
MAX_TIED_SCALE = 10
# If a sample holds under this many other values, a column's scale comes from all rows.
# It is this many times their geometric mean, which is half a normal's deviation.
FEW_UNTIED, RARE_SCALE = 8, 4.0


def median_sample_size(epsilon: float) -> int:
    """How many rows give a median that an ε share of bad rows can't capture."""
    return max(MEDIAN_SAMPLE, ceil((MAJORITY_MARGIN / (1 - 2 * epsilon)) ** 2))


def scale_sample_size(rows: Rows, epsilon: float) -> int:
    """How many rows the scales come from."""
    entries = max(SCALE_SAMPLE * rows.mass, FEW_ENTRIES)
    size = int(np.clip(entries // rows.d, *SCALE_SAMPLE_LIMITS))
    return min(max(size, median_sample_size(epsilon)), round(rows.mass))


def column_medians(rows: Rows, epsilon: float, rng: np.random.Generator) -> Array:
    """The coordinate-wise median of a sample of the rows."""
    return rows.sample(median_sample_size(epsilon), rng).sorted_columns(medians)


def medians_and_scales(
    rows: Rows, epsilon: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each column's median and positive robust scale, from a sample of the rows."""
    sample = rows.sample(scale_sample_size(rows, epsilon), rng)
    center, scale, n_untied = sample.sorted_columns(
        partial(centers_and_scales, epsilon)
    )
    return center, checked_scales(rows, sample.n, center, scale, n_untied)


def checked_scales(
    rows: Rows, n_sampled: int, center: Array, scale: Array, n_untied: Array
) -> Array:
    """A sample's scales, made positive, and from all rows where it saw too few."""
    if n_sampled < round(rows.mass) and (rare := n_untied < FEW_UNTIED).any():
        scale[rare] = rows.about(center).of_columns(rare, rare_scales)
    if not np.isfinite(scale).all():
        rows.check_finite()
        raise ValueError("The distances between the rows of X overflow. Rescale X.")
    # A constant column is zero at any scale; this one doesn't widen the error bound.
    varying = scale[scale > 0]
    scale = np.where(scale > 0, scale, varying.min() if varying.size else 1)
    return np.maximum(scale, np.finfo(rows.dtype).tiny)


def rare_scales(rows: Rows) -> Array:
    """From the geometric mean of the non-zeros, which a wild one hardly moves."""

    def logs(entries: Array) -> Array:
        return np.log(np.abs(entries), out=np.zeros_like(entries), where=entries != 0)

    def sums(Y: Block, masses: Array) -> Array:
        return np.stack([masses @ map_entries(Y, logs), masses @ (Y != 0)])

    total, count = rows.column_sums(sums)
    with np.errstate(all="ignore"):
        usual = np.exp(total / np.maximum(count, 1))
        return np.minimum(RARE_SCALE * usual, rows.extents())


def mean_and_deviation(rows: Rows, near: Array) -> tuple[Array, Array]:
    """Each column's plain mean and standard deviation, given a point among the rows."""
    extents = rows.about(near).extents()
    # Dividing by the extents first keeps the squares from overflowing.
    view = rows.about(near).divided_by(np.where(extents > 0, extents, np.inf))
    sums = view.sum_blocks(lambda Y: np.stack([Y.sum(axis=0), (Y * Y).sum(axis=0)]))
    mean, square = sums / rows.n
    return near + extents * mean, extents * np.sqrt(np.maximum(square - mean**2, 0))


def medians(columns: Array) -> Array:
    """The median of each sorted row of a block."""
    n = columns.shape[1]
    return columns[:, (n - 1) // 2] / 2 + columns[:, n // 2] / 2


def centers_and_scales(epsilon: float, columns: Array) -> Array:
    """The scale is the shortest range that holds 1 − 2ε of a sorted column.

    It is in normal standard deviations, and follows a skewed column's own more closely
    than the median absolute deviation does. Last comes the count of entries off the
    centre, in which a column with few ties counts as having none.
    """
    n = columns.shape[1]
    centers = medians(columns)
    coverage = 1 - float(np.clip(2 * epsilon, *IGNORED_SHARE))
    held = max(ceil(coverage * n), n // 2 + 1)
    # NumPy reduces a few long lines much faster than many short ones.
    order: Literal["C", "F"] = "F" if len(columns) > n else "C"
    ranges = np.subtract(
        columns[:, held - 1 :], columns[:, : n - held + 1], order=order
    )
    scales = ranges.min(axis=1) / (2 * ndtri((1 + coverage) / 2))

    reach = ceil(TIED_SHARE * n)
    if n // 2 > reach:
        # An exactly balanced indicator has its median between its two values.
        lower = columns[:, n // 2 - 1]
        balanced = (columns[:, n // 2 - 1 - reach] == lower) & (n % 2 == 0)
        centers = np.where(balanced, lower, centers)
    below, above = (
        columns[:, max(n // 2 - reach, 0)],
        columns[:, min(n // 2 + reach, n - 1)],
    )
    level = (below == centers) | (above == centers)
    untied = np.full(len(columns), n)
    untied[level] = (columns[level] != centers[level, None]).sum(axis=1)
    if (tied := level & (untied > 0)).any():
        scales[tied] = _tied_scales(columns[tied] - centers[tied, None], scales[tied])
    return np.stack([centers, scales, untied])


def _tied_scales(deviations: Array, scales: Array) -> Array:
    """Scales for counts, indicators and mostly-zero columns.

    The usual other value is at most one scale out, so a rare category is no outlier.
    """
    sizes = np.sort(np.abs(deviations), axis=1)
    others = np.count_nonzero(sizes, axis=1)
    median, upper_quartile = (
        sizes[np.arange(len(sizes)), -((others + parts - 1) // parts)]
        for parts in (2, 4)
    )
    # Among few other values, bad rows just off the tied one would pull the median down.
    few = others < sizes.shape[1] / 2
    usual = np.where(few, np.minimum(upper_quartile, MAX_TIED_SCALE * median), median)
    spread = np.sqrt(np.mean((sizes / usual[:, None]) ** 2, axis=1))
    fallback = np.minimum(usual * spread, MAX_TIED_SCALE * median)
    return np.maximum(np.where(scales > 0, scales, fallback), usual)
