"""A *profile*: the kept rows' robust z-scores and their limits, to score new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np
from scipy.special import chdtri
from sklearn.preprocessing import normalize

from .._columns import Columns, completed
from .._robust_covariance import materialized
from .._robust_mean import Metric, RobustMean
from .._rows import Rows
from .._typing import Array
from ._core import of_core
from ._ellipsoid import (
    Ellipsoid,
    along_columns,
    as_if_complete,
    main_axes,
    measure,
    of_covariance,
    of_dual,
)
from ._gaps import LENGTH_SPREAD, NEAREST, center_and_spread, gap_fence, min_width

# Rows enough to place a measure to 4%.
PROFILE_SAMPLE = 1024
# The directions stored for scoring may take a small share of X's memory, or 8 MB.
ROWS_PER_DIRECTION, SMALL_PROFILE = 32, 2**21
# With no outlier to go by, a limit lies this many times farther out than any good row.
MARGIN = 1.5
# A heavy tail can explain almost any gap before a row or two. But a row this many times
# farther out than the last, and than this many deviations, is worth flagging.
JUMP_RATIO = 3.0


@dataclass(frozen=True)
class Profile:
    """Measures of how far out a row is, and the limit that each is divided by.

    The measures, in robust standard deviations, are the row's norm, its distance within
    the outlier `directions`, its position up and down each of them, and its distance in
    each of the `ellipsoids`. `centers` and `spreads` describe the norm, then each
    direction. With a `reach`, a row within all limits is scored by its norm and the
    ellipsoids alone, divided by that.
    """

    directions: Array
    centers: Array
    spreads: Array
    limits: Array
    ellipsoids: Sequence[Ellipsoid] = ()
    reach: float | None = None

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
        if rescaled := metric.for_scoring is not metric:
            norms = as_if_complete(sample.norms(), sample)
        center, spread = center_and_spread(np.sort(norms))
        usual = _usual(center, raw.d, metric)
        lines = [(center, max(spread, LENGTH_SPREAD * usual))]

        directions = np.empty((0, raw.d))
        if len(found := _outlier_directions(result)[: _max_directions(raw)]):
            directions = loop.backend.lift(found)
            if rescaled:
                ratios = metric.column_stretch / metric.for_scoring.column_stretch
                directions = directions * ratios
                directions /= np.linalg.norm(directions, axis=1, keepdims=True)
            for z in np.sort(sample.project(directions)):
                center, spread = center_and_spread(z)
                lines.append((center, max(spread, usual)))

        centers, spreads = np.transpose(lines)
        spreads = np.maximum(spreads, unit * float(np.finfo(np.float32).eps) ** 2)
        limits = np.ones(2 * len(directions) + 2 if len(directions) else 1)
        return cls(directions.astype(np.float32), centers, spreads, limits)

    def with_trimmed_fit(
        self,
        raw: Rows,
        metric: Metric,
        columns: Columns,
        ordinary: Array,
        epsilon: float,
        rng: np.random.Generator,
    ) -> Self:
        """With the fully trimmed fit's distances, and a limit on every measure.

        The limits come as near as they can to admitting only the `ordinary` rows.
        """
        rows = metric.for_scoring.view(raw)
        cores, metric = of_core(rows, metric, epsilon), metric.for_scoring
        limits, missed = [], ~ordinary
        for z in self._measures(rows):
            limits.append(_limit(np.sort(z[ordinary]), np.sort(z[missed])))
            missed = missed & (z <= limits[-1])

        kept = rows.where(ordinary)
        usual = _usual(self.centers[0], raw.d, metric)
        ellipsoids = [
            of_dual(
                kept,
                LENGTH_SPREAD * usual or self.spreads[0],
                epsilon,
                _max_directions(raw),
                rng,
            ),
            *of_covariance(raw, ordinary, metric, columns, epsilon, rng),
        ]
        for ellipsoid in ellipsoids:
            limits.append(
                _limit(np.sort(_finite(measure(ellipsoid, kept))), np.empty(0))
            )
        for ellipsoid, limit in cores:
            ellipsoids.append(ellipsoid)
            limits.append(limit)
        reach = max(limits[0], *limits[-len(ellipsoids) :])
        return replace(
            self, limits=np.array(limits), ellipsoids=ellipsoids, reach=reach
        )

    def outlyingness(self, rows: Rows) -> Array:
        """Each row's largest measure, which is over 1 only past its limit."""
        return self._scaled(rows).max(axis=0)

    def explain(self, rows: Rows, whitener: Array | None) -> Array:
        """Each row's outlyingness, split by the columns of its largest measure."""
        scaled, Y = self._scaled(rows), materialized(rows).X
        present = ~np.isnan(Y)
        # The norm, the outlier directions together, and then each ellipsoid.
        n_lines = len(scaled) - 1 - len(self.ellipsoids)
        kinds = np.repeat(
            np.arange(2 + len(self.ellipsoids)),
            [1, n_lines, *[1] * len(self.ellipsoids)],
        )
        largest = kinds[scaled.argmax(axis=0)]
        spreads = self.spreads[1:]
        lines = self.directions / spreads[:, None], self.centers[1:] / spreads
        frames = [(*lines, False)]
        frames += [
            (e["axes"], e["middle"], e.get("white", False)) for e in self.ellipsoids
        ]
        for kind, (axes, middle, white) in enumerate(frames, start=1):
            if (own := largest == kind).any():
                full = (
                    completed(Y[own], axes, middle) if white else np.nan_to_num(Y[own])
                )
                Y[own] = along_columns(axes, full @ axes.T - middle)
        Y = np.where(present, Y, 0)
        if whitener is not None:
            Y = along_columns(whitener, Y)
        # The median row itself has no direction, so its columns share alike.
        alike = present | ~present.any(axis=1, keepdims=True)
        parts = np.where(Y.any(axis=1, keepdims=True), Y, alike)
        parts = (parts / np.abs(parts).max(axis=1, keepdims=True)) ** 2
        return parts * (scaled.max(axis=0) / parts.sum(axis=1))[:, None]

    def _scaled(self, rows: Rows) -> Array:
        z, limits = self._measures(rows), self.limits[:, None]
        if self.reach is None:
            return z / limits
        # Limits rest on the tails' last few rows, and outlier directions on one group,
        # so either would blur the order of the rows that aren't flagged.
        within = z / self.reach
        within[1 : len(z) - len(self.ellipsoids)] = -np.inf
        return np.where(z > limits, z / limits, within)

    def _measures(self, rows: Rows) -> Array:
        k = len(self.directions)
        norms = as_if_complete(rows.norms(), rows, self.centers[0])
        values = [norms, *(rows.project(self.directions) if k else ())]
        with np.errstate(over="ignore", invalid="ignore"):
            z = (np.array(values) - self.centers[:, None]) / self.spreads[:, None]
            if k:
                joint = np.sqrt(np.sum(z[1:] ** 2, axis=0)) - sqrt(k - 0.5)
                z = np.vstack([z[0], joint / LENGTH_SPREAD, z[1:], -z[1:]])
        return _finite(np.vstack([z, *(measure(e, rows) for e in self.ellipsoids)]))


def _usual(norm: float, d: int, metric: Metric) -> float:
    """The deviation in a typical direction, from the median norm."""
    # A tied majority has no spread, but its other values are a step away.
    return max(norm / sqrt(chdtri(d, 0.5)), 2 * float(np.max(metric.grain)))


def _max_directions(raw: Rows) -> int:
    """How many directions may be stored."""
    return max(raw.n // ROWS_PER_DIRECTION, SMALL_PROFILE // raw.d, 1)


def _outlier_directions(result: RobustMean) -> Array:
    """The main directions of the duals by which rows lost their weight."""
    found = [np.empty((0, result.loop.backend.rows.d))]
    for group in result.loop.search.groups:
        if group.factor is not None:
            found.append(normalize(main_axes(group.factor)))
    return np.vstack(found)


def _finite(values: Array) -> Array:
    """Only a remote row overflows, and it need only stay remote."""
    remote = sqrt(np.finfo(float).max)
    return np.clip(np.nan_to_num(values, nan=remote), -remote, remote)


def _limit(good: Array, bad: Array) -> float:
    """The cut that misplaces the fewest of two ascending sets of values."""
    # A lone row behind a gap is an outlier, even if it was too light to harm the mean.
    most = len(good) // 10
    jumps = good[1:][good[1:] > JUMP_RATIO * np.maximum(good[:-1], JUMP_RATIO)]
    jump = jumps.min(where=jumps > good[-most - 1], initial=np.inf)
    good = good[(good < jump) & (good <= gap_fence(good, most, min_width(good)))]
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
