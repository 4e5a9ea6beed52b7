"""Each column's standard deviation among the good rows, or something near it.

In these units every honest column has a variance near 1, be it an amount or a rare
category, so an error counts as much in one as in another.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._rows import Rows
from .._rows._entries import Block, map_entries
from .._typing import Array
from ..sdp._simplex import highest_kept
from ._columns import (
    FEW_UNTIED,
    centers_and_scales,
    checked_scales,
    rare_scales,
    scale_sample_size,
)
from ._prune import count_good

# Entries farther out than this many robust scales play no part, so that distant poison
# doesn't widen its own column. Less would shrink the columns that have heavy tails.
REACH = 4.0
# Mostly constant columns are sampled again, from rows that hold this many entries.
TIED_ENTRIES = 2**20
# A whole number of steps, to the precision of float32.
STEP_TOL = 1e-4
# An honest row may fall in this many rare categories, however few the table has.
RARE_PER_ROW = 2


def medians_and_deviations(
    rows: Rows, epsilon: float, rng: np.random.Generator
) -> tuple[Array, Array, Array | None]:
    """Each column's median and deviation, and its step if some are mostly constant."""
    sample = rows.sample(scale_sample_size(rows, epsilon), rng)
    center, scale, n_untied, deviation = sample.sorted_columns(
        partial(_column_statistics, epsilon)
    )
    scale = checked_scales(rows, sample.n, center, scale, n_untied)
    if (tied := n_untied < sample.n / 2).any():
        # The sample holds too few of their other values.
        drawn = rows.draw(max(sample.n, TIED_ENTRIES // rows.d), rng)
        on_ties = _on_ties(rows.about(center).take(drawn), tied, epsilon)
        statistic = partial(_tied_deviations, drawn, on_ties, epsilon)
        deviation[tied], step = rows.about(center).of_columns(tied, statistic)
        # Bad rows just off the tied value would shrink the scale, and frame a category.
        scale[tied] = np.maximum(scale[tied], step)
    deviation = np.where(deviation > np.finfo(rows.dtype).tiny, deviation, scale)
    return center, deviation, np.where(tied, scale, deviation) if tied.any() else None


def _column_statistics(epsilon: float, columns: Array) -> Array:
    """Of sorted columns, which it overwrites: `centers_and_scales` and deviations."""
    centers, scales, _ = found = centers_and_scales(epsilon, columns)
    columns -= centers[:, None].astype(columns.dtype)
    columns *= (1 / np.where(scales > 0, scales, 1))[:, None].astype(columns.dtype)
    counts = np.full(len(columns), columns.shape[1])
    if (long := ~(np.maximum(-columns[:, 0], columns[:, -1]) <= REACH)).any():
        near = np.abs(columns[long]) <= REACH
        columns[long], counts[long] = np.where(near, columns[long], 0), near.sum(axis=1)
    sums = columns @ np.ones_like(columns[0]), np.vecdot(columns, columns)
    return np.vstack([found, scales * _deviation(counts, *sums)])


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
    if len(drawn) < round(rows.mass) and (rare := n_seen < FEW_UNTIED).any():
        usual = np.where(rare, rare_scales(rows), usual)
    usual = np.where(usual > 0, usual, 1)
    far, *sums = rows.divided_by(usual).column_sums(_near_sums)
    found = usual * _deviation(rows.column_masses - far, *sums)
    if not step.any():
        return np.stack([found, step])
    off, *sums = rows.divided_by(np.where(step > 0, step, 1)).column_sums(_whole_sums)
    counted = (step > 0) & (off <= epsilon * rows.mass)
    found = np.where(counted, step * _deviation(rows.column_masses, *sums), found)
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


def _deviation(count: Array, total: Array, squares: Array) -> Array:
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
