"""Columns in which many rows share one value: dummies, counts and sparse amounts.

A quantile range of such a column can be zero, so it needs scales of its own.

- A column is *tied* if its median is also its value in many rows on one side of the
  middle. Its other entries are *untied*.
- It is *mostly constant* if under half of its entries are untied.
- It is *rare* if a sample holds too few untied entries to measure them.
- Its *step* is the unit of which the untied entries are whole multiples: 1 for a dummy
  or a count. Single rows are scored in steps, so that a rare category is no outlier.
"""

from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from .._rows import Block, Rows, map_entries
from .._typing import Array
from ..sdp._internal import highest_kept
from ._prune import count_good

# A column is tied if this share of it, on either side of the middle, is its median.
TIED_SHARE = 1 / 16
# A tied column's scale is at most this many times its median distance from the tied
# value, so that a few wild entries can't hide themselves.
MAX_TIED_SCALE = 10
# If a sample holds under this many untied entries, the scale comes from all rows. It is
# this many times their geometric mean, which is half a normal's deviation.
FEW_UNTIED, RARE_SCALE = 8, 4.0
# Entries farther out than this many scales play no part in a deviation, so that distant
# poison doesn't widen its own column. Less would shrink columns with heavy tails.
REACH = 4.0
# Mostly constant columns are sampled again, from rows that hold this many entries.
TIED_ENTRIES = 2**20
# A whole number of steps, to the precision of float32.
STEP_TOL = 1e-4
# An honest row may fall in this many rare categories, however few the table has.
RARE_PER_ROW = 2
# Once whitened, a step is at most this many deviations, so a category is no outlier.
CATEGORY_REACH = 2.0


def is_mostly_constant(n_untied: Array, n: int) -> Array:
    """The mask of such columns, from their untied entries among n rows."""
    return n_untied < n / 2


def is_rare(n_untied: Array, n_sampled: int, rows: Rows) -> Array:
    """The mask of such columns. There are none if the sample is all of the rows."""
    return (n_untied < FEW_UNTIED) & (n_sampled < round(rows.mass))


def adjusted_for_ties(
    columns: Array, centers: Array, scales: Array
) -> tuple[Array, Array, Array]:
    """Sorted columns' medians and scales, corrected if tied, and their untied counts.

    In a column that is not tied, every entry counts as untied.
    """
    n = columns.shape[1]
    run = ceil(TIED_SHARE * n)
    if n // 2 > run:
        # An exactly balanced indicator has its median between its two values.
        lower = columns[:, n // 2 - 1]
        balanced = (columns[:, n // 2 - 1 - run] == lower) & (n % 2 == 0)
        centers = np.where(balanced, lower, centers)
    below, above = (
        columns[:, max(n // 2 - run, 0)],
        columns[:, min(n // 2 + run, n - 1)],
    )
    tied = (below == centers) | (above == centers)
    n_untied = np.full(len(columns), n)
    n_untied[tied] = (columns[tied] != centers[tied, None]).sum(axis=1)
    if (varying := tied & (n_untied > 0)).any():
        offsets = columns[varying] - centers[varying, None]
        scales[varying] = _tied_scales(offsets, scales[varying])
    return centers, scales, n_untied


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
    few = is_mostly_constant(others, sizes.shape[1])
    usual = np.where(few, np.minimum(upper_quartile, MAX_TIED_SCALE * median), median)
    spread = np.sqrt(np.mean((sizes / usual[:, None]) ** 2, axis=1))
    fallback = np.minimum(usual * spread, MAX_TIED_SCALE * median)
    return np.maximum(np.where(scales > 0, scales, fallback), usual)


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


def category_ridge(deviations: Array) -> Array:
    """Variance to add to columns with these deviations, both measured in steps."""
    return (1 - deviations**2).clip(0) / CATEGORY_REACH**2


def mostly_constant_deviations(
    rows: Rows, mask: Array, n_sampled: int, epsilon: float, rng: np.random.Generator
) -> Array:
    """The deviations and steps of the columns in a mask, given about their medians."""
    # The first sample holds too few of their untied entries.
    drawn = rows.draw(max(n_sampled, TIED_ENTRIES // rows.d), rng)
    on_ties = _on_ties(rows.take(drawn), mask, epsilon)
    return rows.of_columns(mask, partial(_tied_deviations, drawn, on_ties, epsilon))


def _on_ties(rows: Rows, tied: Array, epsilon: float) -> Array:
    """All rows but those, at most ε of them, that are off zero in most `tied` columns.

    Poison that ignores the ties is such, and would set every one of those scales.
    """
    counts = rows.map_rows(lambda Y: (Y != 0) @ tied.astype(np.float32))
    usual = highest_kept(counts, count_good(rows.n, epsilon))
    return counts <= max(usual, tied.sum() / 2, RARE_PER_ROW)


def _tied_deviations(drawn: Array, on_ties: Array, epsilon: float, rows: Rows) -> Array:
    """The deviations and steps of columns that are mostly zero.

    Their scale is their usual other value. Bad rows may hold most of those, but they
    don't change the step of an indicator or a count. If all but ε of a column is a few
    whole steps, only those count. If not, its step is zero.
    """
    sample = replace(rows.take(drawn), caps=None)
    statistic = partial(_usual_and_step, epsilon)
    usual, step, n_seen = first = sample.where(on_ties).sorted_columns(statistic)
    if not (on_ties.all() or (step == 1).all()):
        # The rows left out may be honest, and all that a rare category has.
        again = sample.sorted_columns(statistic)
        better = (n_seen == 0) | np.where(step > 0, again[1] == 1, again[1] > 0)
        usual, step, n_seen = np.where(better, again, first)
    if (rare := is_rare(n_seen, len(drawn), rows)).any():
        usual = np.where(rare, rare_scales(rows), usual)
    usual = np.where(usual > 0, usual, 1)
    far, *sums = rows.divided_by(usual).column_sums(_near_sums)
    found = usual * deviation_from_sums(rows.column_masses - far, *sums)
    if not step.any():
        return np.stack([found, step])
    off, *sums = rows.divided_by(np.where(step > 0, step, 1)).column_sums(_whole_sums)
    counted = (step > 0) & (off <= epsilon * rows.mass)
    found = np.where(
        counted, step * deviation_from_sums(rows.column_masses, *sums), found
    )
    return np.stack([found, step * counted])


def _usual_and_step(epsilon: float, columns: Array) -> Array:
    """The non-zeros' median size, their step, and their count.

    If ε can't cover all the non-zeros, the largest that it leaves limits their size.
    The step is the smallest size that repeats, if the others are multiples or few.
    Too small a step costs an honest category, but too large a one hides poison at any
    distance. Poison can forge a step, so a repeated 1 is taken for it regardless.
    """
    sizes = np.sort(np.abs(columns))
    counts = np.count_nonzero(sizes, axis=1)
    usual = sizes[np.arange(len(sizes)), sizes.shape[1] - (counts + 2) // 2]
    left = sizes[:, count_good(sizes.shape[1], epsilon) - 1]
    usual = np.where(left > 0, np.minimum(usual, REACH * left), usual)
    repeated = sizes[:, 1:] * (sizes[:, 1:] == sizes[:, :-1])
    least = repeated.min(axis=1, where=repeated > 0, initial=np.inf, keepdims=True)
    shared = _is_whole(repeated / least).all(axis=1)
    discrete = shared | (np.count_nonzero(np.diff(sizes), axis=1) <= FEW_UNTIED)
    step = np.where(discrete & np.isfinite(least[:, 0]), least[:, 0], 0)
    step = np.where((repeated == 1).any(axis=1), 1, step)
    return np.stack([usual, step, counts])


def _is_whole(steps: Array) -> Array:
    return np.abs(steps - steps.round()) <= STEP_TOL


def deviation_from_sums(count: Array, total: Array, squares: Array) -> Array:
    """The standard deviation of entries with this count, sum and sum of squares."""
    count = np.maximum(count, 1)
    return np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))


def _near_sums(Y: Block, masses: Array) -> Array:
    far = map_entries(Y, lambda y: np.abs(y) > REACH + STEP_TOL)
    near = map_entries(Y, lambda y: np.where(np.abs(y) > REACH + STEP_TOL, 0, y))
    return np.stack([masses @ part for part in (far, near, near * near)])


def _whole_sums(Y: Block, masses: Array) -> Array:
    off = map_entries(Y, lambda y: ~_is_whole(y) | (np.abs(y) > REACH + STEP_TOL))
    whole = map_entries(Y, lambda y: y.clip(-REACH, REACH).round() * _is_whole(y))
    return np.stack([masses @ part for part in (off, whole, whole * whole)])
