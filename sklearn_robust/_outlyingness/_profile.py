"""What normal rows look like, so that new rows can be scored."""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np
from scipy.special import chdtri

from .._robust_mean._algorithm import RobustMean
from .._robust_mean._metric import Metric
from .._rows import Rows
from .._typing import Array
from ._ellipsoid import enclosing_ellipsoid
from ._gaps import NEAREST, center_and_spread, gap_fence, min_width

# The standard deviation of a normal vector's length, in any high dimension.
LENGTH_SPREAD = sqrt(0.5)
# Rows enough to place a measure to 4%.
PROFILE_SAMPLE = 1024
# A dual's directions with under this share of its top one's mass are not suspect.
LEAST_MASS = 0.1
# The directions stored for scoring may take a small share of X's memory, or 8 MB.
ROWS_PER_DIRECTION, SMALL_PROFILE = 32, 2**21
# With no outlier to go by, a limit lies this many times farther out than any good row.
MARGIN = 1.5
# A heavy tail can explain almost any gap before a row or two. But a row this many times
# farther out than the last, and than this many deviations, is worth flagging.
LEAP = 3.0


@dataclass(frozen=True)
class Profile:
    """Measures of how far out a row is, and the limit that each is divided by.

    The measures, in robust standard deviations, are the row's norm, its distance within
    the suspect `directions`, and its position up and down each of them. `centers` and
    `spreads` describe the norm, then each direction. `axes` and `middle`, if not empty,
    give an ellipsoid that is one more limit.
    """

    directions: Array
    centers: Array
    spreads: Array
    limits: Array
    axes: Array
    middle: Array

    @classmethod
    def of_fit(
        cls, result: RobustMean, raw: Rows, metric: Metric, rng: np.random.Generator
    ) -> Self:
        """The profile of the rows kept, with its measures in standard deviations."""
        loop, unit = result.loop, result.loop.pruned.unit
        kept = raw.where(result.support)
        drawn = kept.draw(PROFILE_SAMPLE, rng)
        sample = metric.for_scoring.view(kept.take(drawn))
        among_near = np.flatnonzero(result.support[loop.pruned.near])[drawn]
        norms = unit * loop.pruned.norms[among_near]
        if metric.steps is not None:
            norms = sample.norms()
        center, spread = center_and_spread(np.sort(norms))
        # A tied majority has no spread, but its other values are a step away.
        usual = max(center / sqrt(chdtri(raw.d, 0.5)), float(metric.steps is not None))
        lines = [(center, max(spread, LENGTH_SPREAD * usual))]

        room = max(raw.n // ROWS_PER_DIRECTION, SMALL_PROFILE // raw.d, 1)
        directions = np.empty((0, raw.d))
        if len(suspects := _suspect_directions(result)[:room]):
            directions = loop.backend.lift(suspects)
            if metric.steps is not None:
                directions = directions * (metric.scale / metric.steps)
                directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            for z in np.sort(sample.project(directions)):
                center, spread = center_and_spread(z)
                lines.append((center, max(spread, usual)))

        centers, spreads = np.transpose(lines)
        spreads = np.maximum(spreads, unit * float(np.finfo(np.float32).eps) ** 2)
        limits = np.ones(2 * len(directions) + 2 if len(directions) else 1)
        none = np.empty((0, 0)), np.empty(0)
        return cls(directions.astype(np.float32), centers, spreads, limits, *none)

    def outlyingness(self, rows: Rows) -> Array:
        """Each row's largest measure, over its limit."""
        worst = (self._measures(rows) / self.limits[:, None]).max(axis=0)
        if len(self.axes):
            worst = np.maximum(worst, _finite(rows.distances(self.axes, self.middle)))
        return worst

    def separating(self, rows: Rows, good: Array, n_good: int) -> Self:
        """The profile whose limits come nearest to admitting only the `good` rows."""
        limits, missed = [], ~good
        for z in self._measures(rows):
            limits.append(_limit(np.sort(z[good]), np.sort(z[missed])))
            missed = missed & (z <= limits[-1])
        axes, middle = enclosing_ellipsoid(rows, good, n_good, MARGIN)
        return replace(self, limits=np.array(limits), axes=axes, middle=middle)

    def _measures(self, rows: Rows) -> Array:
        k = len(self.directions)
        values = [rows.norms(), *(rows.project(self.directions) if k else ())]
        with np.errstate(over="ignore", invalid="ignore"):
            z = (np.array(values) - self.centers[:, None]) / self.spreads[:, None]
            if k:
                joint = np.sqrt(np.sum(z[1:] ** 2, axis=0)) - sqrt(k - 0.5)
                z = np.vstack([z[0], joint / LENGTH_SPREAD, z[1:], -z[1:]])
        return _finite(z)


def _suspect_directions(result: RobustMean) -> Array:
    """The main directions of the duals by which rows lost their weight."""
    found = [np.empty((0, result.loop.backend.rows.d))]
    for group in result.loop.apart.groups:
        if group.factor is not None:
            lengths = np.linalg.norm(group.factor, axis=1)
            main = lengths**2 >= LEAST_MASS * lengths.max() ** 2
            found.append(group.factor[main] / lengths[main, None])
    return np.vstack(found)


def _finite(values: Array) -> Array:
    """Only a remote row overflows, and it need only stay remote."""
    remote = sqrt(np.finfo(float).max)
    return np.clip(np.nan_to_num(values, nan=remote), -remote, remote)


def _limit(good: Array, bad: Array) -> float:
    """The cut that misplaces the fewest of two ascending sets of values."""
    # A lone row behind a gap is an outlier, even if it was too light to harm the mean.
    most = len(good) // 10
    leaps = good[1:][good[1:] > LEAP * np.maximum(good[:-1], LEAP)]
    leap = leaps.min(where=leaps > good[-most - 1], initial=np.inf)
    good = good[(good < leap) & (good <= gap_fence(good, most, min_width(good)))]
    limit = MARGIN * max(good[-1], NEAREST)
    bad = bad[bad > NEAREST]
    if len(bad):
        inside = np.searchsorted(good, bad)
        gain = np.arange(len(bad), 0, -1) - (len(good) - inside)
        best = gain.argmax()
        if gain[best] > 0:
            below = good[inside[best] - 1] if inside[best] else NEAREST
            limit = min(limit, (max(below, NEAREST) + bad[best]) / 2)
    return float(limit)
