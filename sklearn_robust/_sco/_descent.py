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
