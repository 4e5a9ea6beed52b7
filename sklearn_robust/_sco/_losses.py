"""Convex losses of a linear model's raw predictions.

Predictions and slopes are (k, n) arrays, for k outputs. A row's slopes depend on that
row alone. Class labels are positions, and −1 marks a row to ignore.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import log
from typing import ClassVar, Self

import numpy as np
from scipy.special import expit, exprel, huber, softmax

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

    def overshoot(self, constant: Array, slope: Array) -> Array | None:
        """How far over the best `constant` a constant with this mean `slope` lies.

        It is None unless the loss is one whose predictions should average to y's mean.
        """
        return None


class KnownLoss(Loss):
    """A loss whose values are known too."""

    @abstractmethod
    def values(self, y: Array, raw: Array, frame: Frame) -> Array:
        """Each row's loss, which is zero at best, in the units of a frame."""

    def smoothed(self, width: float) -> Self:
        """The loss with any kink rounded off over this much of a raw prediction."""
        return self


class SquaredError(KnownLoss):
    """Half the squared residual."""

    def slopes(self, y: Array, raw: Array) -> Array:
        return raw - y

    def values(self, y: Array, raw: Array, frame: Frame) -> Array:
        return ((raw[0] - y) / frame.reach) ** 2 / 2

    def overshoot(self, constant: Array, slope: Array) -> Array:
        return slope


@dataclass(frozen=True)
class Huber(KnownLoss):
    """Squared up to a multiple of the residuals' `scale`, and linear beyond."""

    scale: float = 1.0

    def slopes(self, y: Array, raw: Array) -> Array:
        threshold = HUBER_THRESHOLD * self.scale
        return np.clip(raw - y, -threshold, threshold)

    def values(self, y: Array, raw: Array, frame: Frame) -> Array:
        threshold = HUBER_THRESHOLD * self.scale / frame.reach
        return huber(threshold, (raw[0] - y) / frame.reach)


@dataclass(frozen=True)
class Quantile(KnownLoss):
    """The pinball loss, rounded off over some `width`."""

    quantile: float
    width: float = 1e-300
    steepest = 1.0

    def slopes(self, y: Array, raw: Array) -> Array:
        return np.clip((raw - y) / self.width, -self.quantile, 1 - self.quantile)

    def values(self, y: Array, raw: Array, frame: Frame) -> Array:
        slopes = self.slopes(y, raw)[0]
        values = slopes * (raw[0] - y - slopes * self.width / 2)
        return values / (frame.reach * frame.slope)

    def smoothed(self, width: float) -> Self:
        return replace(self, width=width)

    def frame(self, center: float, scale: float) -> Frame:
        return Frame(center, scale, 0.5)


@dataclass(frozen=True)
class Tweedie(KnownLoss):
    """Half the deviance, with a log link: Poisson's at `power` 1, and Gamma's at 2.

    Negative targets count as zero.
    """

    power: float

    def slopes(self, y: Array, raw: Array) -> Array:
        residuals = np.exp(raw) - np.maximum(y, 0)
        return residuals * np.exp((1 - self.power) * raw)

    def values(self, y: Array, raw: Array, frame: Frame) -> Array:
        a, b = 2 - self.power, 1 - self.power
        # In the log of the prediction over the target, where it is zero at best.
        unit = np.where(y > 0, y, 1)
        t = raw[0] - np.log(unit)
        at_zero = np.exp(a * raw[0]) / (a or 1)
        values = np.where(y > 0, unit**a * t * (exprel(a * t) - exprel(b * t)), at_zero)
        return values / frame.slope

    def frame(self, center: float, scale: float) -> Frame:
        # The median of counts is often zero, and their mean never is.
        mean = max(center, scale / 2)
        return Frame(log(mean), 1.0, mean ** (2 - self.power))

    def overshoot(self, constant: Array, slope: Array) -> Array:
        # Exact for Poisson's and Gamma's, and to second order between them.
        excess, bend = slope / np.exp((2 - self.power) * constant), 3 - 2 * self.power
        return _log_ratio(bend * excess) / bend if bend else excess.clip(-1, 1)


@dataclass(frozen=True)
class Classification(KnownLoss):
    """A loss with one output for two classes, and otherwise one for each class."""

    n_classes: int

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def _is_own(self, y: Array) -> Array:
        """The mask of the output that each row belongs to."""
        return y == np.arange(self.n_classes)[-self.n_outputs :, None]


class Logistic(Classification):
    """The log loss, binary or multinomial."""

    steepest = 1.0

    def slopes(self, y: Array, raw: Array) -> Array:
        probabilities = expit(raw) if len(raw) == 1 else softmax(raw, axis=0)
        return (probabilities - self._is_own(y)) * (y >= 0)

    def values(self, y: Array, raw: Array, frame: Frame) -> Array:
        # SciPy's logsumexp takes five times as long, and was a third of a fit.
        top = raw.max(axis=0, initial=0 if len(raw) == 1 else -np.inf)
        total = np.exp(raw - top).sum(axis=0) + (np.exp(-top) if len(raw) == 1 else 0)
        own = np.einsum("kn,kn->n", raw, 1.0 * self._is_own(y))
        return (np.log(total) + (top - own)) / (frame.reach * frame.slope)

    def frame(self, center: float, scale: float) -> Frame:
        # At even odds the curvature is 1/4 for two classes, and 1/k for k of them.
        return Frame(0.0, 2.0, 0.5) if self.n_outputs == 1 else Frame(0.0, 3.0, 1.0)

    def overshoot(self, constant: Array, slope: Array) -> Array:
        if len(constant) > 1:
            return _log_ratio(slope / softmax(constant))
        return _log_ratio(slope / expit(constant)) - _log_ratio(
            -slope / expit(-constant)
        )


@dataclass(frozen=True)
class Hinge(Classification):
    """The hinge loss, of each class against the rest, rounded off over some `width`."""

    width: float = 1e-12
    steepest = 1.0

    def slopes(self, y: Array, raw: Array) -> Array:
        signs = 2.0 * self._is_own(y) - 1
        return -signs * np.clip((1 - signs * raw) / self.width, 0, 1) * (y >= 0)

    def values(self, y: Array, raw: Array, frame: Frame) -> Array:
        shortfall = np.maximum(1 - (2.0 * self._is_own(y) - 1) * raw, 0)
        values = huber(self.width, shortfall).sum(axis=0) / self.width
        return values / (frame.reach * frame.slope)

    def smoothed(self, width: float) -> Self:
        return replace(self, width=width)

    def frame(self, center: float, scale: float) -> Frame:
        return Frame()


LOG_LINK_LOSSES = "poisson", "gamma", "tweedie"
REGRESSION_LOSSES = {"squared_error", "huber", "quantile", *LOG_LINK_LOSSES}
CLASSIFICATION_LOSSES: dict[str, Callable[[int], KnownLoss]] = {
    "log_loss": Logistic,
    "hinge": Hinge,
}


def regression_loss(name: str, quantile: float, power: float) -> KnownLoss:
    """One of the `REGRESSION_LOSSES`."""
    return {
        "squared_error": SquaredError(),
        "huber": Huber(),
        "quantile": Quantile(float(quantile)),
        "poisson": Tweedie(1.0),
        "gamma": Tweedie(2.0),
        "tweedie": Tweedie(float(power)),
    }[name]


def _log_ratio(excess: Array) -> Array:
    """log(1 + excess), for a ratio that noise may have left at zero or under."""
    return np.log1p(np.nan_to_num(excess).clip(-0.9, 9))


def predicted_labels(raw: Array) -> Array:
    """The position of each row's best class."""
    return raw.argmax(axis=0) if len(raw) > 1 else (raw[0] > 0).astype(int)
