"""Projected full-gradient descent, whose gradient comes from a mean oracle.

This is the algorithm of Kamath, Liu and Zhang. It never sees a row. Its learning
rates are the paper's two, a constant one, and one that adapts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq

from .._typing import Array

# A secant overrules the curvature in use if they differ by this many standard errors.
SECANT_ERRORS = 0.5
# A model has a length of about 1, and one step's noise may move it by this much.
NOISE_PER_STEP = 0.4
# The most that one secant may lengthen the step, as a flat stretch may be short.
MAX_GROWTH = 3.0
# A penalty with this logarithm makes a coefficient zero. More would overflow a solve.
MAX_LOG_PENALTY = 200.0


@dataclass(frozen=True)
class Gradient:
    """An estimate of the mean gradient, and the variance of each entry's noise.

    `last` says that the oracle has no more to give.
    """

    mean: Array
    variance: float
    last: bool


# Given a point, the length that its gradient may have, and the steps left.
Oracle: TypeAlias = Callable[[Array, float, int], Gradient]


class Schedule(ABC):
    """How far to step, and how much each iterate counts."""

    max_iter: int

    @abstractmethod
    def rate(self, point: Array, gradient: Gradient) -> float:
        """The learning rate for the step from a point."""

    def weight(self, step: int, error: float) -> float:
        """An iterate's weight, given the squared error of the gradient behind it."""
        return step / error


@dataclass(frozen=True)
class Penalty:
    """``strength / 2 * ‖coef‖²`` and ``‖coef‖ <= radius``, in the user's units.

    A point's coefficients are ``(point @ whitener) * exp(log_units)``. Logarithms keep
    any units from overflowing, and an intercept has a unit of zero.
    """

    log_units: Array
    whitener: Array | None
    log_strength: float
    radius: float | None

    def prox(self, point: Array, rate: float) -> Array:
        """The p in the ball with least rate·penalty + ‖p − point‖²/2."""
        log_weight = self.log_strength + np.log(rate)
        shrunk = self._ridge(point, log_weight)
        if self.radius is None or self._excess(shrunk) <= 0:
            return shrunk

        def constrained(log_multiplier: float) -> Array:
            return self._ridge(point, np.logaddexp(log_weight, log_multiplier))

        # The ball's Lagrange multiplier acts as more penalty.
        units = self.log_units[np.isfinite(self.log_units)]
        low = -2 * units.max() - MAX_LOG_PENALTY
        high = -2 * units.min() + MAX_LOG_PENALTY
        if self._excess(constrained(low)) * self._excess(constrained(high)) >= 0:
            return constrained(low if self._excess(constrained(low)) <= 0 else high)
        return constrained(brentq(lambda t: self._excess(constrained(t)), low, high))

    def _excess(self, point: Array) -> float:
        """How far a point is outside the ball, on a scale from −1 to 1."""
        plain = point if self.whitener is None else point @ self.whitener
        with np.errstate(all="ignore"):
            sizes = np.exp(np.log(np.abs(plain)) + self.log_units)
            return float(np.tanh(np.log(np.hypot.reduce(sizes, None) / self.radius)))

    def _ridge(self, point: Array, log_weight: float) -> Array:
        if log_weight == -np.inf:
            return point
        logs = np.minimum(log_weight + 2 * self.log_units, MAX_LOG_PENALTY)
        if self.whitener is None:
            return point / (1 + np.exp(logs))
        # Unwhitened, the penalty is diagonal, and no spread of units costs digits.
        root = self._inverse
        system = root @ root.T + np.diag(np.exp(logs))
        return np.linalg.solve(system, root @ point.T).T @ root

    @cached_property
    def _inverse(self) -> Array:
        assert self.whitener is not None
        return np.linalg.inv(self.whitener)


def descend(
    oracle: Oracle, start: Array, schedule: Schedule, penalty: Penalty
) -> tuple[Array, int]:
    """Step against the oracle's gradients. Give the mean iterate, and the steps."""
    point, length, average, mass = start, 1.0, start, 0.0
    for step in range(1, schedule.max_iter + 1):
        gradient = oracle(point, length, schedule.max_iter - step + 1)
        rate = schedule.rate(point, gradient)
        previous, point = point, penalty.prox(point - rate * gradient.mean, rate)

        # Unlike the gradient, this vanishes at a penalised or constrained optimum.
        length = float(np.linalg.norm(point - previous)) / rate
        weight = schedule.weight(step, length**2 + point.size * gradient.variance)
        mass += weight
        average = average + (weight and weight / mass) * (point - average)
        if gradient.last:
            break
    return average, step


@dataclass
class Constant(Schedule):
    """One learning rate throughout."""

    max_iter: int
    learning_rate: float

    def rate(self, point: Array, gradient: Gradient) -> float:
        return self.learning_rate


class Convex(Constant):
    """The paper's schedule for a convex loss: every iterate counts the same."""

    def weight(self, step: int, error: float) -> float:
        return 1.0


class StronglyConvex(Constant):
    """The paper's schedule for a strongly convex loss: only the last iterate counts."""

    def weight(self, step: int, error: float) -> float:
        return float(step == self.max_iter)


@dataclass
class Secant(Schedule):
    """Barzilai and Borwein's rate, changed only as far as noise lets one be sure."""

    max_iter: int
    curvature: float = 1.0
    _last: tuple[Array, Gradient, float] | None = None

    def rate(self, point: Array, gradient: Gradient) -> float:
        if self._last is not None:
            self._update(point, gradient, *self._last)
        noise = sqrt(point.size * gradient.variance)
        rate = 1 / max(self.curvature, noise / NOISE_PER_STEP)
        # Where a loss saturates, a flat secant would send the model anywhere.
        reach = max(float(np.linalg.norm(point)), 1.0)
        rate /= max(rate * float(np.linalg.norm(gradient.mean)) / reach, 1)
        self._last = point, gradient, rate
        return rate

    def _update(
        self, point: Array, new: Gradient, origin: Array, old: Gradient, rate: float
    ) -> None:
        move = point - origin
        square = float(np.vdot(move, move))
        if square == 0:
            return
        secant = float(np.vdot(move, new.mean - old.mean)) / square
        error = SECANT_ERRORS * sqrt((new.variance + old.variance) / square)
        # The move followed the old gradient's noise, which then looks like curvature.
        bias = min(rate * move.size * old.variance / square, 1 / rate)
        likely = np.clip(self.curvature, secant - bias - error, secant + error)
        self.curvature = max(float(likely), self.curvature / MAX_GROWTH)


def james_stein(estimate: Array, variance: float) -> Array:
    """The share of an estimate that noise of this variance an entry can't explain."""
    energy = float(np.vdot(estimate, estimate))
    noise = estimate.size * variance
    return estimate * (energy and max(1 - noise / energy, 0))
