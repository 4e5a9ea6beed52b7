"""Standardization: each column's median, robust scale and standard deviation.

The *scale* is the shortest range that holds 1 − 2ε of a column, in normal standard
deviations. The *deviation* is the standard deviation of the entries within a few scales
of the median. In deviations every good column has a variance near 1, be it an amount or
a rare category, so an error counts as much in one as in another.

`_tied` corrects both for columns in which many rows share one value.
"""

from functools import partial
from math import ceil
from typing import Literal

import numpy as np
from scipy.special import ndtri

from .._rows import Rows
from .._typing import Array
from ._tied import (
    REACH,
    adjusted_for_ties,
    deviation_from_sums,
    is_mostly_constant,
    is_rare,
    mostly_constant_deviations,
    rare_scales,
)

# Rows sampled for the medians: at least this many, and enough that the bad rows' share
# of the sample is this many standard errors short of a half.
MEDIAN_SAMPLE, MAJORITY_MARGIN = 255, 5.0
# Scales come from this many times n/d rows, so that their noise moves the spectrum less
# than sampling does, within limits where they are good to about 4% and 1%.
SCALE_SAMPLE, SCALE_SAMPLE_LIMITS = 10, (512, 8192)
# Sorting this many entries takes too little time to be worth a sample's noise.
FEW_ENTRIES = 2**18
# A scale ignores a 2ε share of its column, within these limits. Ignoring less would let
# sampling error admit bad rows; ignoring more is impossible.
IGNORED_SHARE = (0.2, 0.5)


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
    return rows.sample(median_sample_size(epsilon), rng).sorted_columns(_medians)


def medians_and_scales(
    rows: Rows, epsilon: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each column's median and positive robust scale, from a sample of the rows."""
    sample = rows.sample(scale_sample_size(rows, epsilon), rng)
    center, scale, n_untied = sample.sorted_columns(
        partial(_centers_and_scales, epsilon)
    )
    return center, _checked_scales(rows, sample.n, center, scale, n_untied)


def medians_and_deviations(
    rows: Rows, epsilon: float, rng: np.random.Generator
) -> tuple[Array, Array, Array | None]:
    """Each column's median and deviation, and its step if some are mostly constant."""
    sample = rows.sample(scale_sample_size(rows, epsilon), rng)
    center, scale, n_untied, deviation = sample.sorted_columns(
        partial(_with_deviations, epsilon)
    )
    scale = _checked_scales(rows, sample.n, center, scale, n_untied)
    if (tied := is_mostly_constant(n_untied, sample.n)).any():
        deviation[tied], step = mostly_constant_deviations(
            rows.about(center), tied, sample.n, epsilon, rng
        )
        # Bad rows just off the tied value would shrink the scale, and make an honest
        # category look remote.
        scale[tied] = np.maximum(scale[tied], step)
    deviation = np.where(deviation > np.finfo(rows.dtype).tiny, deviation, scale)
    return center, deviation, np.where(tied, scale, deviation) if tied.any() else None


def _checked_scales(
    rows: Rows, n_sampled: int, center: Array, scale: Array, n_untied: Array
) -> Array:
    """A sample's scales, made positive, and from all rows where it saw too few."""
    if (rare := is_rare(n_untied, n_sampled, rows)).any():
        scale[rare] = rows.about(center).of_columns(rare, rare_scales)
    if not np.isfinite(scale).all():
        rows.check_finite()
        raise ValueError("The distances between the rows of X overflow. Rescale X.")
    # A constant column is zero at any scale; this one doesn't widen the error bound.
    varying = scale[scale > 0]
    scale = np.where(scale > 0, scale, varying.min() if varying.size else 1)
    return np.maximum(scale, np.finfo(rows.dtype).tiny)


def mean_and_deviation(rows: Rows, near: Array) -> tuple[Array, Array]:
    """Each column's plain mean and standard deviation, given a point among the rows."""
    extents = rows.about(near).extents()
    # Dividing by the extents first keeps the squares from overflowing.
    view = rows.about(near).divided_by(np.where(extents > 0, extents, np.inf))
    sums = view.sum_blocks(lambda Y: np.stack([Y.sum(axis=0), (Y * Y).sum(axis=0)]))
    mean, square = sums / rows.n
    return near + extents * mean, extents * np.sqrt(np.maximum(square - mean**2, 0))


def _medians(columns: Array) -> Array:
    """The median of each sorted row of a block."""
    n = columns.shape[1]
    return columns[:, (n - 1) // 2] / 2 + columns[:, n // 2] / 2


def _centers_and_scales(epsilon: float, columns: Array) -> Array:
    """Each sorted column's median, scale and count of untied entries.

    The shortest range follows a skewed column's standard deviation more closely than
    the median absolute deviation does.
    """
    n = columns.shape[1]
    centers = _medians(columns)
    coverage = 1 - float(np.clip(2 * epsilon, *IGNORED_SHARE))
    held = max(ceil(coverage * n), n // 2 + 1)
    # NumPy reduces a few long lines much faster than many short ones.
    order: Literal["C", "F"] = "F" if len(columns) > n else "C"
    ranges = np.subtract(
        columns[:, held - 1 :], columns[:, : n - held + 1], order=order
    )
    scales = ranges.min(axis=1) / (2 * ndtri((1 + coverage) / 2))

    return np.stack(adjusted_for_ties(columns, centers, scales))


def _with_deviations(epsilon: float, columns: Array) -> Array:
    """Of sorted columns, which it overwrites: `_centers_and_scales` and deviations."""
    centers, scales, _ = found = _centers_and_scales(epsilon, columns)
    columns -= centers[:, None].astype(columns.dtype)
    columns *= (1 / np.where(scales > 0, scales, 1))[:, None].astype(columns.dtype)
    counts = np.full(len(columns), columns.shape[1])
    if (long := ~(np.maximum(-columns[:, 0], columns[:, -1]) <= REACH)).any():
        near = np.abs(columns[long]) <= REACH
        columns[long], counts[long] = np.where(near, columns[long], 0), near.sum(axis=1)
    sums = columns @ np.ones_like(columns[0]), np.vecdot(columns, columns)
    return np.vstack([found, scales * deviation_from_sums(counts, *sums)])
