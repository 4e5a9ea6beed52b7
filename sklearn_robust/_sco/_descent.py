"""Projected full-gradient descent, whose gradient comes from a mean oracle.

This is the algorithm of Kamath, Liu and Zhang. It never sees a row. Its learning
rates are the paper's two, a constant one, and one that adapts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import TypeAlias

import numpy as np

from .._typing import Array
from ._penalty import Penalty

# A secant overrules the curvature in use if they differ by this many standard errors.
SECANT_ERRORS = 0.5
# A model has a length of about 1, and one step's noise may move it by this much.
NOISE_PER_STEP = 0.4
# The most that one secant may lengthen the step, and shorten it. An overshoot must be
# undone at once, while a flat stretch may be short.
MAX_GROWTH, MAX_CUT = 3.0, 1000.0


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
        if self._last is None:
            # The loss can fall by about 1/2 at most, so a steep one must soon turn.
            signal = james_stein(gradient.mean, gradient.variance)
            self.curvature = max(float(np.vdot(signal, signal)), 1.0)
        else:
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
        limits = self.curvature / MAX_GROWTH, self.curvature * MAX_CUT
        self.curvature = float(np.clip(likely, *limits))


def james_stein(estimate: Array, variance: float) -> Array:
    """The share of an estimate that noise of this variance an entry can't explain."""
    energy = float(np.vdot(estimate, estimate))
    noise = estimate.size * variance
    return estimate * (energy and max(1 - noise / energy, 0))
