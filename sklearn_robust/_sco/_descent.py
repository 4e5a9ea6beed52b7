"""Projected full-gradient descent, whose gradient comes from a mean oracle.

This is the algorithm of Kamath, Liu and Zhang. It never sees a row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._typing import Array
from ._penalty import Penalty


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


class Average:
    """A weighted average of the iterates, and the `variance` of each entry's noise."""

    def __init__(self, start: Array) -> None:
        self.point, self.n_iter, self._mass = start, 0, 0.0
        # The noise's covariance between the latest iterate and the average.
        self._covariance = np.zeros((2, 2))

    @property
    def variance(self) -> float:
        return float(self._covariance[1, 1])

    def add(self, point: Array, weight: float, kept: float, variance: float) -> None:
        """Count an iterate that `kept` some of the last one's noise, and added more."""
        self.n_iter += 1
        self._mass += weight
        share = weight and weight / self._mass
        self.point = self.point + share * (point - self.point)
        carry, fresh = np.array([[kept, 0], [share * kept, 1 - share]]), [1, share]
        self._covariance = carry @ self._covariance @ carry.T
        self._covariance += variance * np.outer(fresh, fresh)


class Schedule(ABC):
    """How far to step, and how much each iterate counts."""

    max_iter: int
    curvature = 1.0

    @abstractmethod
    def rate(self, point: Array, gradient: Gradient) -> float:
        """The learning rate for the step from a point."""

    def weight(self, step: int, error: float) -> float:
        """An iterate's weight, given the squared error of the gradient behind it."""
        return step / error


def descend(
    oracle: Oracle, start: Array, schedule: Schedule, penalty: Penalty
) -> Average:
    """Step against the oracle's gradients, and average the iterates."""
    point, length, average = start, 1.0, Average(start)
    for step in range(1, schedule.max_iter + 1):
        gradient = oracle(point, length, schedule.max_iter - step + 1)
        rate = schedule.rate(point, gradient)
        previous, point = point, penalty.prox(point - rate * gradient.mean, rate)

        # Unlike the gradient, this vanishes at a penalised or constrained optimum.
        length = float(np.linalg.norm(point - previous)) / rate
        weight = schedule.weight(step, length**2 + point.size * gradient.variance)
        kept = max(1 - rate * schedule.curvature, 0)
        average.add(point, weight, kept, rate**2 * gradient.variance)
        if gradient.last:
            break
    return average
