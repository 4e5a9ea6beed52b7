"""A *profile*: the kept rows' robust z-scores and their limits, to score new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import Self

import numpy as np
from scipy.special import chdtri
from sklearn.preprocessing import normalize

from ..._rows import Rows
from ..._typing import Array
from ..._whitening import ROWS_PER_COLUMN, SINGULAR
from ..columns import completed
from ..covariance import materialized
from ..loop import cuts_apart
from ..mean import Metric
from . import _neighbors
from ._ellipsoid import (
    LENGTH_SPREAD,
    MAX_COLUMNS,
    Ellipsoid,
    along_columns,
    as_if_complete,
    center_and_spread,
    main_axes,
    measure,
    of_covariance,
    of_spectrum,
)

# Rows enough to place a measure to 4%. Every robust mean pays for them.
PROFILE_SAMPLE = 1024
# The most numbers that a measure may store.
MAX_STORED = 2**22
# Nothing fewer deviations out than this is an outlier.
NEAREST = 2.0
# With no outlier to go by, a limit lies this many times farther out than any good row.
MARGIN = 1.5
# A heavy tail can explain almost any gap before a row or two. But a row this many times
# farther out than the last, and than this many deviations, is worth flagging.
JUMP = 3.0
# More rows than this must jump as far, or a lumpy tail would pass for a group.
FEW = 4


@dataclass(frozen=True)
class Profile:
    """Measures of how far out a row is, and the limit that each is divided by.

    The measures, in robust standard deviations, are the row's norm, its distance within
    the outlier `directions`, its position up and down each of them, its distance in
    each of the `ellipsoids`, and that from its `neighbors`. `centers` and `spreads`
    describe the norm, then each direction. A measure within its limit is divided by its
    `reach` instead, if there is one.
    """

    directions: Array
    centers: Array
    spreads: Array
    limits: Array
    ellipsoids: Sequence[Ellipsoid] = ()
    neighbors: Sequence[_neighbors.Neighbors] = ()
    reach: Array | float | None = None

    @classmethod
    def of_fit(
        cls, raw: Rows, ordinary: Array, metric: Metric, rng: np.random.Generator
    ) -> Self:
        """The profile of the `ordinary` rows, with the directions of the others."""
        view = metric.for_scoring.view
        sample = view(raw.where(ordinary).sample(PROFILE_SAMPLE, rng))
        norms = as_if_complete(sample.norms(), sample)
        typical = float(np.median(norms) or norms.max() or SINGULAR)
        usual = _usual(typical, raw.d, metric)
        lines = [center_and_spread(norms, LENGTH_SPREAD * usual)]
        directions = np.empty((0, raw.d))
        if not ordinary.all():
            bad = view(raw.where(~ordinary).sample(PROFILE_SAMPLE, rng))
            # Long rows count alike, and a remote one need only be safe to square.
            bad = bad.divided_by(sum(lines[0])).clipped(SINGULAR**-0.5)
            weights = bad.norms().clip(1) ** -2
            directions = main_axes(bad, weights, _room(raw), rng)[0]
            lines += [center_and_spread(z, usual) for z in sample.project(directions)]
        centers, spreads = np.transpose(lines)
        limits = np.ones(2 * len(directions) + 2 if len(directions) else 1)
        return cls(directions.astype(np.float32), centers, spreads, limits)

    def with_limits(
        self,
        raw: Rows,
        ordinary: Array,
        metric: Metric,
        epsilon: float,
        rng: np.random.Generator,
    ) -> Self:
        """With the detector's further measures, and a limit on every measure.

        The limits come as near as they can to admitting only the `ordinary` rows.
        """
        rows = metric.for_scoring.view(raw)
        kept, typical = rows.where(ordinary), self.centers[0] + self.spreads[0]
        least = LENGTH_SPREAD * _usual(self.centers[0] or typical, raw.d, metric)
        unit = typical if metric.scale is None else 1.0
        ellipsoids, near = [of_spectrum(kept, unit, least, _room(raw), rng)], []
        if raw.d <= min(MAX_COLUMNS, raw.n / ROWS_PER_COLUMN):
            ellipsoids.append(of_covariance(kept, unit, metric.grain, epsilon, rng))
        if _room(raw) >= min(_neighbors.N_LANDMARKS, raw.n):
            near.append(_neighbors.of_sample(kept, unit, least, epsilon, rng))
        profile = replace(self, ellipsoids=ellipsoids, neighbors=near)

        measures, missed = profile._measures(rows), ~ordinary
        limits = np.empty(len(measures))
        # The rows that the mean removed have used up their part of ε.
        most = max(ceil(epsilon * raw.n) - int(missed.sum()), 1)
        # A measure that parts the bad rows cleanly spares the others from trying to.
        past = measures > measures[:, ordinary].max(axis=1, keepdims=True)
        for k in np.argsort(-past.sum(axis=1), kind="stable"):
            z = measures[k]
            apart = z > _gap(np.sort(z[ordinary]), most)
            limits[k] = _limit(z[ordinary & ~apart], z[missed | ordinary & apart])
            missed = missed & (z <= limits[k])
        # The last measure ranks best. Another counts as far as it says something new.
        within = measures[:, ordinary & (measures <= limits[:, None]).all(axis=0)]
        within = normalize(within - within.mean(axis=1, keepdims=True))
        novelty = np.append(1 - within[:-1] @ within[-1], 1).clip(SINGULAR, 1)
        return replace(profile, limits=limits, reach=limits / novelty)

    def outlyingness(self, rows: Rows) -> Array:
        """Each row's largest measure, which is over 1 only past its limit."""
        return self._scaled(rows).max(axis=0)

    def explain(self, rows: Rows, whitener: Array | None) -> Array:
        """Each row's outlyingness, split by the columns of its largest measure."""
        scaled, Y = self._scaled(rows), materialized(rows).X
        present = ~np.isnan(Y)
        # The norm, the outlier directions together, and then each ellipsoid.
        best, lines = scaled.argmax(axis=0), self._lines
        largest = np.where(best < lines.stop, best > 0, best - lines.stop + 2)
        spreads = self.spreads[1:]
        frames = [
            (self.directions / spreads[:, None], self.centers[1:] / spreads, False)
        ]
        frames += [
            (e["axes"], e["middle"], e.get("white", False)) for e in self.ellipsoids
        ]
        for kind, (axes, middle, white) in enumerate(frames, start=1):
            if (own := largest == kind).any():
                full = (
                    completed(Y[own], axes, middle) if white else np.nan_to_num(Y[own])
                )
                Y[own] = along_columns(axes, full @ axes.T - middle)
        for near in self.neighbors:
            own = largest > len(frames)
            Y[own] = _neighbors.offsets(near, np.nan_to_num(Y[own]))
        Y = np.where(present, Y, 0)
        if whitener is not None:
            Y = along_columns(whitener, Y)
        # The median row itself has no direction, so its columns share alike.
        alike = present | ~present.any(axis=1, keepdims=True)
        parts = np.where(Y.any(axis=1, keepdims=True), Y, alike)
        parts = (parts / np.abs(parts).max(axis=1, keepdims=True)) ** 2
        return parts * (scaled.max(axis=0) / parts.sum(axis=1))[:, None]

    @property
    def _lines(self) -> slice:
        """The place of the outlier directions among the measures."""
        return slice(1, len(self.limits) - len(self.ellipsoids) - len(self.neighbors))

    def _scaled(self, rows: Rows) -> Array:
        z, limits = self._measures(rows), self.limits[:, None]
        if self.reach is None:
            return z / limits
        # The outlier directions rest on one group, and would blur the others' order.
        within = z / np.reshape(self.reach, (-1, 1))
        within[self._lines] = -np.inf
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
        further = [measure(ellipsoid, rows) for ellipsoid in self.ellipsoids]
        further += [_neighbors.measure(near, rows) for near in self.neighbors]
        return _finite(np.vstack([z, *further]))


def _usual(norm: float, d: int, metric: Metric) -> float:
    """The deviation in a typical direction, from the median norm."""
    # A tied majority has no spread, but its other values are a step away.
    return max(norm / sqrt(chdtri(d, 0.5)), 2 * float(np.max(metric.grain)))


def _room(raw: Rows) -> int:
    """How many axes or landmarks a measure may store."""
    return max(MAX_STORED // raw.d, 1)


def _finite(values: Array) -> Array:
    """Only a remote row overflows, and it need only stay remote."""
    remote = sqrt(np.finfo(float).max)
    return np.clip(np.nan_to_num(values, nan=remote), -remote, remote)


def _gap(z: Array, most: int) -> float:
    """The point past which at most `most` of some ascending values stand apart."""
    beyond = np.arange(len(z) - 1, 0, -1)
    # The test takes ratios, so it needs distances that start below their median.
    valleys = cuts_apart(z + NEAREST, least_spread=1) - NEAREST
    # A nearer group is only the next step of some tied columns.
    far = [cut for cut in valleys if np.median(z[z >= cut]) > JUMP]
    # It lets a few rows pass as a heavy tail. Several need jump less far than one.
    ratios = JUMP ** (1 / np.sqrt(beyond.clip(max=FEW)))
    cuts = np.append(far, z[:-1][z[1:] > ratios * np.maximum(z[:-1], JUMP)])
    return cuts.min(where=cuts >= z[max(len(z) - most - 1, 0)], initial=np.inf)


def _limit(good: Array, bad: Array) -> float:
    """The cut that misplaces the fewest of two sets of values."""
    good = np.sort(np.append(good.clip(NEAREST), NEAREST))
    bad = np.sort(bad[bad > NEAREST])
    inside = np.searchsorted(good, bad)
    gains = np.arange(len(bad), 0, -1) - (len(good) - inside)
    if gains.max(initial=0) == 0:
        return MARGIN * good[-1]
    best = gains.argmax()
    return min(MARGIN * good[-1], (good[inside[best] - 1] + bad[best]) / 2)
