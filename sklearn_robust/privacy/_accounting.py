"""The three notions of privacy, and the conversions between them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, inf, log, log1p
from numbers import Real
from typing import Self

from scipy.optimize import minimize_scalar

from .._sklearn import Interval, validate_params

POSITIVE = Interval(Real, 0, None, closed="neither")
PROBABILITY = Interval(Real, 0, 1, closed="neither")
# The search for a Rényi order runs over log(order − 1). Every order gives a valid
# bound, so missing the best one can only waste privacy.
LOG_ORDERS = range(-30, 31)
# The shares of δ that a fit gives to selecting labels, and that a budget keeps for a
# thousand such fits. A threshold grows only like √log(1/δ), so they can be small enough
# to take no visible ρ from anything else.
SELECTION_SHARE, RESERVED_SHARE = 1e-9, 1e-6
# Shares and totals may be over by this much, so that three fits of 0.1 fit in 0.3.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Cost:
    """A guarantee: pure ε-DP if `epsilon` is not None, and ρ-zCDP in any case.

    The exception is a chance of `selection_delta` that one row's own label shows.
    """

    rho: float
    epsilon: float | None = None
    selection_delta: float = 0.0

    @classmethod
    def of(
        cls,
        epsilon: float | None,
        delta: float,
        rho: float | None,
        selects: bool = False,
    ) -> Self:
        """What an estimator's parameters ask for, if it `selects` labels or not."""
        if epsilon is not None and rho is not None:
            raise ValueError(
                f"Give the cost as `epsilon` or as `rho`, and not both; got "
                f"epsilon={epsilon} and rho={rho}. Set the other to None."
            )
        epsilon = 1.0 if epsilon is None else epsilon
        part = SELECTION_SHARE * float(delta) if selects else 0.0
        if rho is not None:
            return cls(float(rho), None, part)
        if delta == 0:
            return cls(float(epsilon) * float(epsilon) / 2, float(epsilon))
        return cls(rho_from_epsilon(epsilon, float(delta) - part), None, part)

    def epsilon_at(self, delta: float) -> float:
        """The ε of the guarantee at a given δ."""
        if self.epsilon is not None:
            return self.epsilon
        rest = float(delta) - self.selection_delta
        return epsilon_from_rho(self.rho, rest) if rest > 0 else inf


@validate_params(
    {"rho": [Interval(Real, 0, None, closed="left")], "delta": [PROBABILITY]},
    prefer_skip_nested_validation=True,
)
def epsilon_from_rho(rho: float, delta: float) -> float:
    """The ε for which ρ-zCDP implies (ε, δ)-DP.

    This is the conversion of Canonne, Kamath and Steinke, "The Discrete Gaussian for
    Differential Privacy", which OpenDP also uses.

    Parameters
    ----------
    rho : float
        The zCDP parameter.
    delta : float in (0, 1)
        The δ wanted.

    Returns
    -------
    epsilon : float

    Examples
    --------
    >>> from sklearn_robust.privacy import epsilon_from_rho
    >>> round(epsilon_from_rho(0.5, 1e-6), 2)
    5.22
    """
    return max(_least(lambda x: float(rho) * (1 + x) + _offset(x, delta)), 0.0)


@validate_params(
    {"epsilon": [POSITIVE], "delta": [PROBABILITY]}, prefer_skip_nested_validation=True
)
def rho_from_epsilon(epsilon: float, delta: float) -> float:
    """The largest ρ for which ρ-zCDP implies (ε, δ)-DP; see :func:`epsilon_from_rho`.

    Parameters
    ----------
    epsilon : float
        The ε allowed.
    delta : float in (0, 1)
        The δ allowed.

    Returns
    -------
    rho : float

    Examples
    --------
    >>> from sklearn_robust.privacy import rho_from_epsilon
    >>> round(rho_from_epsilon(1.0, 1e-6), 6)
    0.024356
    """
    rho = -_least(lambda x: (_offset(x, delta) - float(epsilon)) / (1 + x))
    if rho <= 0:
        raise ValueError(f"epsilon={epsilon} is too small for delta={delta}.")
    return rho


def _offset(x: float, delta: float) -> float:
    """ε − αρ at the Rényi order α = 1 + x."""
    return -(log(delta) + log1p(x)) / x - log1p(1 / x)


def _least(function: Callable[[float], float]) -> float:
    # A coarse grid first, as the function is nearly flat far from its minimum.
    start = min(LOG_ORDERS, key=lambda t: function(exp(t)))
    bounds = start - 1, start + 1
    found = minimize_scalar(
        lambda t: function(exp(t)), bounds=bounds, options={"xatol": 1e-9}
    )
    return float(found.fun)
