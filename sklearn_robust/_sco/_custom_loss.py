"""A user's own loss, which is trusted with nothing."""

import warnings
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from threading import RLock
from typing import Protocol, Self

import numpy as np
from scipy.optimize import bisect

from .._typing import Array
from ._losses import Frame, Loss

# A best prediction is sought between −sinh and sinh of this, which is most floats.
SEARCH_LIMIT = 700.0
# Warning filters are global, and one fit must not restore them during another.
_FILTERS = RLock()


class HasGradient(Protocol):
    """What `loss` must offer."""

    def gradient(self, y_true: Array, raw_prediction: Array) -> Array:
        """The loss's derivative in each prediction."""


@dataclass(frozen=True)
class CustomLoss(Loss):
    """Shows each row to a fresh copy of the loss, so that none can affect another.

    A row for which the loss raises or gives NaN has no slope, and warnings are dropped.
    """

    loss: HasGradient

    @classmethod
    def checked(cls, loss: HasGradient) -> Self:
        """Let a loss that can't work raise its own error, on public numbers."""
        slopes = deepcopy(loss).gradient(np.ones(1), np.ones(1))
        if np.asarray(slopes, dtype=float).size != 1:
            raise ValueError("`loss.gradient` must return one number for each row.")
        return cls(loss)

    def slopes(self, y: Array, raw: Array) -> Array:
        slopes = np.zeros_like(raw)
        with (
            _FILTERS,
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ):
            for i, pair in enumerate(zip(y, raw[0], strict=True)):
                with suppress(Exception):
                    arrays = (np.array([value]) for value in pair)
                    slopes[:, i] = deepcopy(self.loss).gradient(*arrays)
        return np.nan_to_num(slopes)

    def frame(self, center: float, scale: float) -> Frame:
        """Units from the best predictions of two typical targets."""
        # With a log link, a median of zero has no best prediction.
        for low in center, center + scale / 2:
            start, end = self._best(low), self._best(low + scale)
            slope = abs(self._slope(low + scale, start))
            if np.isfinite([start, end]).all() and start != end and slope > 0:
                return Frame(start, abs(end - start), slope)
        return Frame()

    def _slope(self, target: float, raw: float) -> float:
        return float(self.slopes(np.array([target]), np.array([[raw]]))[0, 0])

    def _best(self, target: float) -> float:
        """The prediction at which the slope changes sign, or NaN."""

        def sign(position: float) -> float:
            return np.sign(self._slope(target, np.sinh(position)))

        # Far out, a sound loss may give NaN, so start from the narrowest bracket.
        for limit in np.geomspace(1, SEARCH_LIMIT, 12):
            if sign(-limit) < 0 < sign(limit):
                found = bisect(sign, -limit, limit, xtol=1e-300, maxiter=1100)
                return float(np.sinh(found))
        return np.nan
