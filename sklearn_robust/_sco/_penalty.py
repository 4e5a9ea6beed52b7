"""The L2 penalty and the L2 ball, both in the user's units, as one proximal step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from .._typing import Array

# A penalty with this logarithm makes a coefficient zero. More would overflow a solve.
MAX_LOG_PENALTY = 200.0


@dataclass(frozen=True)
class Penalty:
    """``strength / 2 * ‖coef‖²``, and the constraint ``‖coef‖ <= radius``.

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
