"""A column's *bulk*: its median, and its spread near that, from a sample of the rows.

The *span* is the shortest range that holds 1 − 2ε of the column, in normal standard
deviations. The *deviation* is the standard deviation of the cells within a few spans of
the median. A skewed bulk foretells a long tail, for which it gets some *room*.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil, sqrt
from typing import Literal, Self

import numpy as np
from scipy.special import ndtr, ndtri

from ..._rows import BLOCK_SIZE, Rows
from ..._typing import Array
from ._counts import APART_SLACK
from ._tails import GAP

# An effect of this many standard errors is beyond chance.
Z_SCORE = 4.0
# Scales come from this many times n/d rows, so that their noise moves the spectrum less
# than sampling does, within limits where they are good to about 4% and 1%.
SCALE_SAMPLE, SCALE_SAMPLE_LIMITS = 10, (512, 8192)
# A span ignores a 2ε share of its column, within these limits. Ignoring less would let
# sampling error admit bad rows; ignoring more is impossible.
IGNORED_SHARE = (0.2, 0.5)
# Cells farther out than this many spans play no part in a deviation, so that distant
# poison doesn't widen its own column. Less would shrink columns with heavy tails.
REACH = 4.0
# The skew is the ratio of the median's distances to the quantiles at a share within
# these limits, and at its complement. Within them, the share keeps clear of ε.
SHOULDER = (0.15, 0.4)
# Its logarithm counts beyond what poison gives to a light tail, or this many over √n
# if that is more, which is two standard errors.
POISON_SKEW, CHANCE_SKEW = 0.6, 4.0
# So that poison can't pass for a tie, one covers a share within these limits.
TIED_SHARE = (0.25, 0.45)
# Levels and gaps that hold many rows show among about this many quantiles. Beside the
# second number of values, chance leaves a gap in about one column in a million.
PROBES, MANY_VALUES = 40, 10
# A list of prices is tied too, as the space before its next level is no gap. At most
# this share of its probes begin a new level, and its steps differ by this factor.
LIST_STEPS, UNEVEN_STEPS = 1 / 4, 1.5
# The room is this power of the skew, up to a limit. A log-normal column then has about
# its true standard deviation, while its logarithm's is up to 2.
SKEW_POWER, MAX_ROOM = 2.0, 16.0


@dataclass(frozen=True)
class Bulk:
    """`quartile` is the distance from the median to the nearer one, or 0 if tied.

    A group of more than ε lies past the `split`, an offset that is otherwise NaN.
    `ends` and `shoulders` have a row for each tail: its last value in the sample, and
    the distance at which it begins, or infinity if it is too light to need the box.
    """

    center: Array
    quartile: Array
    span: Array
    deviation: Array
    room: Array
    skew: Array
    split: Array
    ends: Array
    shoulders: Array

    @classmethod
    def of(cls, sample: Rows, epsilon: float, *, shared: bool) -> Self:
        """Columns that have a `shared` unit are no lists, and have no splits."""
        found = sample.sorted_columns(partial(_measure, epsilon, shared))
        fields = [*found[:-4], found[-4:-2], found[-2:]]
        return cls(*fields)


def scale_sample_size(rows: Rows, epsilon: float) -> int:
    """How many rows the medians and scales come from."""
    size = int(np.clip(SCALE_SAMPLE * rows.mass // rows.d, *SCALE_SAMPLE_LIMITS))
    # The bad rows must be a minority of them, and sorting one block takes no time.
    safe = ceil((Z_SCORE / (1 - 2 * epsilon)) ** 2)
    return min(max(size, safe, BLOCK_SIZE // rows.d), round(rows.mass))


def column_medians(rows: Rows, epsilon: float, rng: np.random.Generator) -> Array:
    """The coordinate-wise median of a sample of the rows."""
    return rows.sample(scale_sample_size(rows, epsilon), rng).sorted_columns(_medians)


def mean_and_deviation(rows: Rows, near: Array) -> tuple[Array, Array]:
    """Each column's plain mean and standard deviation, given a point among the rows."""
    extents = rows.centered(near).extents()
    # Dividing by the extents first keeps the squares from overflowing.
    view = rows.centered(near).divided_by(np.where(extents > 0, extents, np.inf))
    sums = view.sum_blocks(lambda Y: np.stack([Y.sum(axis=0), (Y * Y).sum(axis=0)]))
    mean, square = sums / rows.n
    return near + extents * mean, extents * np.sqrt(np.maximum(square - mean**2, 0))


def _medians(columns: Array) -> Array:
    """Of each sorted row of a block. A balanced dummy's is its lower value."""
    n = columns.shape[1]
    lower, upper = columns[:, (n - 1) // 2], columns[:, n // 2]
    balanced = (columns[:, n // 4] == lower) & (n // 4 < (n - 1) // 2)
    return np.where(balanced, lower, lower / 2 + upper / 2)


def _measure(epsilon: float, shared: bool, columns: Array) -> Array:
    """The fields of a `Bulk`, from sorted columns, which it overwrites."""
    n, centers = columns.shape[1], _medians(columns)
    coverage = 1 - float(np.clip(2 * epsilon, *IGNORED_SHARE))
    held = max(ceil(coverage * n), n // 2 + 1)
    # NumPy reduces a few long lines much faster than many short ones.
    order: Literal["C", "F"] = "F" if len(columns) > n else "C"
    ranges = np.subtract(
        columns[:, held - 1 :], columns[:, : n - held + 1], order=order
    )
    spans = ranges.min(axis=1) / (2 * ndtri((1 + coverage) / 2))

    ends = columns[:, 0].copy(), columns[:, -1].copy()
    columns -= centers[:, None]
    k = int((n - 1) * (1 / 2 - np.clip(APART_SLACK * epsilon, *TIED_SHARE)))
    quartiles = np.minimum(-columns[:, k], columns[:, -1 - k])
    share = float(np.clip(APART_SLACK * epsilon, *SHOULDER))
    k = int((n - 1) * share)
    shoulders = np.abs([columns[:, k], columns[:, -1 - k]])
    splits = np.full_like(centers, np.nan)
    if not shared:
        bad, stride = int(epsilon * n), 1 + n // PROBES
        quartiles[_are_lists(columns[:, k : n - k : stride])] = 0
        splits = _splits(columns[:, bad : n - bad : stride])
    skews = np.abs(np.log(shoulders[1] / shoulders[0]))
    # In a log-normal column the long side's bend agrees. A bounded one has little.
    halfway = int((n - 1) * ndtr(ndtri(share) / 2))
    low, high = shoulders / np.abs([columns[:, halfway], columns[:, -1 - halfway]])
    bends = 2 * np.log(np.where(shoulders[1] > shoulders[0], high, low) - 1)
    shoulders = np.maximum(shoulders, spans)
    tails = -columns[:, :k].sum(axis=1), columns[:, n - k :].sum(axis=1)
    shoulders[2 * (tails - k * shoulders) <= n * sqrt(epsilon) * shoulders] = np.inf
    chance = CHANCE_SKEW / sqrt(n)
    excess = np.fmax(np.minimum(skews, bends) - max(POISON_SKEW, chance), 0)
    skews = np.where(skews > chance, skews, 0)

    units = np.maximum(spans, np.finfo(columns.dtype).tiny)
    columns *= (1 / units)[:, None].astype(columns.dtype)
    whole = _deviations(columns, n)
    deviations = whole.copy()
    if (long := ~(np.maximum(-columns[:, 0], columns[:, -1]) <= REACH)).any():
        near = np.abs(columns[long]) <= REACH
        inner = np.where(near, columns[long], 0)
        deviations[long] = _deviations(inner, near.sum(axis=1).clip(1))
    # No column needs more room than its own tail takes.
    room = np.fmin(np.exp(SKEW_POWER * excess), whole / deviations).clip(1, MAX_ROOM)
    fields = centers, quartiles, spans, units * deviations, room, skews, splits
    return np.stack([*fields, *ends, *shoulders], dtype=columns.dtype)


def _are_lists(probes: Array) -> Array:
    """Whether evenly ranked cells have only a few values, and those unevenly spaced."""
    steps = np.diff(probes)
    least = steps.min(axis=1, where=steps > 0, initial=np.inf)
    few = np.count_nonzero(steps, axis=1) <= LIST_STEPS * steps.shape[1]
    return few & (steps.max(axis=1, initial=0) > UNEVEN_STEPS * least)


def _splits(probes: Array) -> Array:
    """The middle of any gap far wider than the many values on the median's side."""
    if probes.shape[1] <= MANY_VALUES:
        return np.full(len(probes), np.nan, probes.dtype)
    steps = np.diff(probes)
    widest = steps.argmax(axis=1, keepdims=True)
    low, high = (np.take_along_axis(probes, widest + k, 1) for k in (0, 1))
    places = np.arange(steps.shape[1])
    near = steps * np.where(low < 0, places > widest, places < widest)
    wide = (high - low)[:, 0] > GAP * near.sum(axis=1)
    wide &= np.count_nonzero(near, axis=1) >= MANY_VALUES
    return np.where(wide, (low / 2 + high / 2)[:, 0], np.nan)


def _deviations(columns: Array, counts: Array | int) -> Array:
    means = columns @ np.ones_like(columns[0]) / counts
    return np.sqrt((np.vecdot(columns, columns) / counts - means**2).clip(0))
