"""The mechanisms of one fit. Each turns a share of its cost into a noise scale."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil, log, sqrt

import numpy as np
from scipy.special import log_ndtr, ndtri

from .._typing import Array, Progress, silent
from ._accounting import ROUNDING, Cost
from ._noise import Sampler
from ._spent import PrivacySpent, Release

# Every noise scale is raised by far more than `ROUNDING`, so that rounding in shares,
# sensitivities and conversions never counts against privacy.
MARGIN = 1 + 1e-9


@dataclass(frozen=True)
class Sensitivity:
    """The most that replacing one row can change a vector, in two norms."""

    l1: float
    l2: float


def histogram_sensitivity(count: float) -> Sensitivity:
    """Of some histograms: in each, a row leaves at most one bin and joins one."""
    return Sensitivity(l1=2 * count, l2=sqrt(2 * count))


def count_sensitivity(count: float) -> Sensitivity:
    """Of some numbers that one row moves by at most 1 each."""
    return Sensitivity(l1=count, l2=sqrt(count))


def threshold(scale: float, delta: float) -> int:
    """What a count of 1 reaches, with Gaussian noise, with a chance of at most δ.

    Discrete noise reaches a whole number no more often than normal noise reaches the
    one below. OpenDP's own map leaves that step out, and so understates δ.
    """
    return 2 + ceil(-ndtri(delta) * scale)


class Ledger:
    """Runs mechanisms for shares of a cost, and refuses to go over it."""

    def __init__(
        self, cost: Cost, sampler: Sampler, progress: Progress = silent
    ) -> None:
        self.cost, self._sampler, self._progress = cost, sampler, progress
        self.pure = cost.epsilon is not None
        self._reserved, self._delta_used = 0.0, 0.0
        self._releases: dict[str, Release] = {}

    @property
    def left(self) -> float:
        """The share of the cost that is neither spent nor reserved."""
        return 1 - self.used - self._reserved

    @property
    def used(self) -> float:
        """The share of the cost that is spent."""
        return sum(release.share for release in self._releases.values())

    @contextmanager
    def reserving(self, share: float) -> Iterator[None]:
        """Keep a share of the cost for what comes after the block."""
        before, self._reserved = self._reserved, self._reserved + share
        yield
        self._reserved = before

    def deviation(self, sensitivity: Sensitivity, share: float) -> float:
        """The standard deviation that `noisy` would add to each entry."""
        return self._scale(sensitivity, share) * (sqrt(2) if self.pure else 1)

    def share_for(self, sensitivity: Sensitivity, deviation: float) -> float:
        """The share for which `noisy` would add that standard deviation."""
        ratio = self.deviation(sensitivity, 1) / deviation
        return ratio if self.pure else ratio * ratio

    def as_rare_as(self, deviations: Array | float) -> Array | float:
        """How many deviations the noise exceeds as rarely as a normal does these."""
        if self.pure:
            return -(log_ndtr(-deviations) + log(2)) / sqrt(2)
        return deviations

    def selection_scale(self, share: float) -> float:
        """The scale of the noise that `noisy_argmax` would add to each score."""
        if self.cost.epsilon is not None:
            return MARGIN / (share * self.cost.epsilon)
        return MARGIN / sqrt(8 * share * self.cost.rho)

    def noisy(
        self,
        name: str,
        values: Array,
        sensitivity: Sensitivity,
        share: float,
        steps: float = 1.0,
    ) -> tuple[Array, float]:
        """The values with Laplace or Gaussian noise, and its standard deviation.

        Values must be whole multiples of 1 / `steps`, a power of two, and so is the
        noise. It is three times faster to draw than on the grid of all floats.
        """
        scale = self._scale(sensitivity, share)
        if self.pure:
            self._charge(name, Release("laplace", sensitivity.l1, scale, 1, share))
        else:
            self._charge(name, Release("gaussian", sensitivity.l2, scale, 1, share))
        noisy = self._sampler.add(_integers(values * steps), scale * steps, self.pure)
        return noisy.reshape(values.shape) / steps, self.deviation(sensitivity, share)

    def noisy_argmax(self, name: str, scores: Array, share: float) -> int:
        """Select by scores that one row moves by at most 1, and all the same way."""
        scale = self.selection_scale(share)
        self._charge(name, Release("noisy_max", 1.0, scale, 1, share))
        return self._sampler.argmax(_finite(scores), scale, self.pure)

    def noisy_threshold(
        self, name: str, counts: Mapping[str, int], share: float, delta_share: float
    ) -> dict[str, int]:
        """The keys that show in a histogram to which each unit adds 1, with counts.

        It takes `delta_share` of the cost's `selection_delta` too.
        """
        delta = delta_share * self.cost.selection_delta
        self._delta_used += delta_share
        if delta <= 0 or self._delta_used > 1 + ROUNDING:
            raise RuntimeError(f"The release {name!r} would overspend the fit's delta.")
        sensitivity = histogram_sensitivity(1)
        scale = self._scale(sensitivity, share)
        self._charge(name, Release("threshold", sensitivity.l2, scale, 1, share))
        # Sorted, as the order in which keys were met would speak of single rows.
        ordered = dict(sorted(counts.items()))
        shown = self._sampler.sift(ordered, scale, threshold(scale, delta))
        return dict(sorted(shown.items()))

    def spent(self, delta: float, unit: str = "row") -> PrivacySpent:
        """The record of the fit, with its ε at a given δ."""
        cost, releases = self.cost, dict(self._releases)
        guarantee = cost.epsilon_at(delta), float(delta), cost.rho
        return PrivacySpent(*guarantee, releases, unit, cost.selection_delta)

    def _scale(self, sensitivity: Sensitivity, share: float) -> float:
        if self.cost.epsilon is not None:
            return MARGIN * sensitivity.l1 / (share * self.cost.epsilon)
        return MARGIN * sensitivity.l2 / sqrt(2 * share * self.cost.rho)

    def _charge(self, name: str, release: Release) -> None:
        if not 0 < release.share <= self.left + ROUNDING:
            raise RuntimeError(f"The release {name!r} would overspend the fit's cost.")
        release = replace(
            release, share=float(release.share), scale=float(release.scale)
        )
        if earlier := self._releases.get(name):
            share = earlier.share + release.share
            release = replace(release, n_calls=earlier.n_calls + 1, share=share)
        self._releases[name] = release
        self._progress(f"releasing {name}: {self.used:.1%} of the cost is spent")


def _finite(values: Array) -> Array:
    # OpenDP lets NaN through unchanged. No statistic of ours can be one.
    if not np.isfinite(values).all():
        raise RuntimeError("A statistic to be released is not finite.")
    return values.astype(np.float64).ravel()


def _integers(values: Array) -> Array:
    # Integer noise would leave a fraction in plain sight.
    if (_finite(values) % 1).any():
        raise RuntimeError("A statistic to be released is off its grid.")
    return values.astype(np.int64).ravel()
