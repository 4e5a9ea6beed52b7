"""Convex losses of a linear model's raw predictions.

Predictions and slopes are (k, n) arrays, for k outputs. A row's slopes depend on that
row alone. Class labels are positions, and −1 marks a row to ignore.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import log
from typing import ClassVar

import numpy as np
from scipy.special import expit, softmax

from .._typing import Array

# In residual scales: 95% efficiency on normal errors, and scikit-learn's default.
HUBER_THRESHOLD = 1.35


@dataclass(frozen=True)
class Frame:
    """Units in which a loss has a slope and a curvature of about 1.

    The prediction f in them stands for ``start + reach * f``, and slopes are divided by
    `slope`.
    """

    start: float = 0.0
    reach: float = 1.0
    slope: float = 1.0


class Loss(ABC):
    """A loss, known by its derivative."""

    # The longest that a row's slopes can be, if there is such a limit.
    steepest: ClassVar[float | None] = None

    @property
    def n_outputs(self) -> int:
        return 1

    @abstractmethod
    def slopes(self, y: Array, raw: Array) -> Array:
        """The derivative of each row's loss in its raw predictions."""

    def frame(self, center: float, scale: float) -> Frame:
        """The units that suit a target of this centre and scale."""
        return Frame(center, scale, scale)


class SquaredError(Loss):
    """Half the squared residual."""

    def slopes(self, y: Array, raw: Array) -> Array:
        return raw - y


@dataclass(frozen=True)
class Huber(Loss):
    """Squared up to a multiple of the residuals' `scale`, and linear beyond."""

    scale: float = 1.0

    def slopes(self, y: Array, raw: Array) -> Array:
        threshold = HUBER_THRESHOLD * self.scale
        return np.clip(raw - y, -threshold, threshold)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss."""

    quantile: float
    steepest = 1.0

    def slopes(self, y: Array, raw: Array) -> Array:
        return (raw > y) * (1 - self.quantile) - (raw < y) * self.quantile

    def frame(self, center: float, scale: float) -> Frame:
        return Frame(center, scale, 0.5)


class Poisson(Loss):
    """Half the Poisson deviance, with a log link. Negative targets count as zero."""

    def slopes(self, y: Array, raw: Array) -> Array:
        return np.exp(raw) - np.maximum(y, 0)

    def frame(self, center: float, scale: float) -> Frame:
        # The median of counts is often zero, and their mean never is.
        mean = max(center, scale / 2)
        return Frame(log(mean), 1.0, mean)


@dataclass(frozen=True)
class Classification(Loss):
    """A loss with one output for two classes, and otherwise one for each class."""

    n_classes: int

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def slopes(self, y: Array, raw: Array) -> Array:
        owners = np.arange(self.n_classes)[-self.n_outputs :, None]
        return self._slopes(y == owners, raw) * (y >= 0)

    @abstractmethod
    def _slopes(self, is_own: Array, raw: Array) -> Array:
        """The slopes, given the mask of the output that each row belongs to."""


class Logistic(Classification):
    """The log loss, binary or multinomial."""

    steepest = 1.0

    def _slopes(self, is_own: Array, raw: Array) -> Array:
        return (expit(raw) if len(raw) == 1 else softmax(raw, axis=0)) - is_own

    def frame(self, center: float, scale: float) -> Frame:
        # At even odds the curvature is 1/4 for two classes, and 1/k for k of them.
        return Frame(0.0, 2.0, 0.5) if self.n_outputs == 1 else Frame(0.0, 3.0, 1.0)


class Hinge(Classification):
    """The hinge loss, of each class against the rest."""

    steepest = 1.0

    def _slopes(self, is_own: Array, raw: Array) -> Array:
        signs = 2.0 * is_own - 1
        return -signs * (signs * raw < 1)

    def frame(self, center: float, scale: float) -> Frame:
        return Frame()


CLASSIFICATION_LOSSES: dict[str, Callable[[int], Loss]] = {
    "log_loss": Logistic,
    "hinge": Hinge,
}
