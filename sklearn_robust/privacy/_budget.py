"""A privacy budget that several fits draw on."""

import os
from collections.abc import Iterable
from math import fsum, inf
from numbers import Integral, Real
from threading import Lock
from typing import Any, Self

from .._sklearn import Interval, StrOptions, validate_params
from ._accounting import POSITIVE, Cost, epsilon_from_rho, rho_from_epsilon

# Three fits of 0.1 must fit in 0.3. The noise's own margin is far larger than this.
ROUNDING = 1 + 1e-12


class BudgetExceededError(RuntimeError):
    """A fit was refused, before its rows were read, because its budget can't pay."""


class PrivacyBudget:
    """A limit on the total privacy loss of all the fits that are given it.

    `clone`, `copy` and `deepcopy` all return the budget itself, so every fit of a grid
    search is charged. It is safe across threads. A copy in another process, or one
    loaded from a pickle, keeps the record but refuses every fit; see :meth:`reopen`.

    Parameters
    ----------
    epsilon : float, default=None
        The total ε.
    delta : float in [0, 1), default=1e-6
        The δ at which `epsilon` holds. With 0, only pure-DP fits are accepted.
    rho : float, default=None
        The total ρ of zCDP, in place of `epsilon`.
    unit : {"row", "person"}, default="row"
        What the total protects. With "person", a fit that was not given `groups` is
        refused, as happens in a search that doesn't route them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust import PrivateHeavyTailedMean
    >>> from sklearn_robust.privacy import PrivacyBudget
    >>> budget = PrivacyBudget(rho=0.5)
    >>> X = np.random.default_rng(0).standard_normal((1000, 2))
    >>> _ = PrivateHeavyTailedMean(rho=0.2, budget=budget).fit(X)
    >>> budget.spent_rho, budget.n_fits
    (0.2, 1)
    """

    @validate_params(
        {
            "epsilon": [POSITIVE, None],
            "delta": [Interval(Real, 0, 1, closed="left")],
            "rho": [POSITIVE, None],
            "unit": [StrOptions({"row", "person"})],
        },
        prefer_skip_nested_validation=True,
    )
    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float = 1e-6,
        rho: float | None = None,
        unit: str = "row",
    ) -> None:
        if (epsilon is None) == (rho is None):
            raise ValueError("Give exactly one of `epsilon` and `rho`.")
        # A NumPy scalar would be compared in its own, perhaps lower, precision.
        self._limits = epsilon and float(epsilon), float(delta), rho and float(rho)
        self._unit = unit
        self._charges: list[Cost] = []
        self._lock = Lock()
        self._owner: int | None = os.getpid()

    @property
    def epsilon(self) -> float | None:
        """The limit on ε, if the budget was given as one."""
        return self._limits[0]

    @property
    def delta(self) -> float:
        """The δ at which ε is stated."""
        return self._limits[1]

    @property
    def rho(self) -> float | None:
        """The limit on ρ, if the budget was given as one."""
        return self._limits[2]

    @property
    def n_fits(self) -> int:
        """The number of fits charged."""
        return len(self._charges)

    @property
    def spent_rho(self) -> float:
        """The total ρ of the fits charged."""
        return fsum(cost.rho for cost in self._charges)

    @property
    def spent_epsilon(self) -> float:
        """The total ε of the fits charged, at this budget's `delta`."""
        return self._total_epsilon(self._charges)

    @property
    def remaining_rho(self) -> float:
        """The largest `rho` that one more fit could have, which under pure DP is 0."""
        limit = self.rho or 0.0
        if self.epsilon is not None and self.delta:
            limit = rho_from_epsilon(self.epsilon, self.delta)
        return max(limit - self.spent_rho, 0.0)

    @validate_params(
        {"n_fits": [Interval(Integral, 1, None, closed="left")]},
        prefer_skip_nested_validation=True,
    )
    def split(self, n_fits: int) -> dict[str, Any]:
        """Give the arguments with which each of some fits takes an even share.

        The shares are of what is left now. Nothing is charged until the fits run.

        Parameters
        ----------
        n_fits : int
            How many fits are to share it.

        Returns
        -------
        arguments : dict
            `budget`, `delta`, and `rho` or, under pure DP, `epsilon`. Pass them to each
            estimator with ``**``.
        """
        name, left = "rho", self.remaining_rho
        if self.epsilon is not None and not self.delta:
            name, left = "epsilon", self.epsilon - self.spent_epsilon
        if left <= (ROUNDING - 1) * (
            self.spent_rho if name == "rho" else self.spent_epsilon
        ):
            raise BudgetExceededError(f"After {self.n_fits} fits, nothing is left.")
        return {name: left / n_fits, "delta": self.delta, "budget": self}

    def reopen(self) -> Self:
        """Let a budget loaded from a pickle pay for fits again, in this process.

        By calling this you vouch that the pickle is the latest, and that no other copy
        will be spent. Two open copies would each allow the whole remainder.

        Returns
        -------
        self : PrivacyBudget
        """
        if self._owner != os.getpid():
            self._lock, self._owner = Lock(), os.getpid()
        return self

    def _total_epsilon(self, charges: Iterable[Cost]) -> float:
        """The better of plain composition, if all fits are pure, and of zCDP's."""
        costs = list(charges)
        plain = fsum(inf if cost.epsilon is None else cost.epsilon for cost in costs)
        rho = fsum(cost.rho for cost in costs)
        if self.delta == 0 or rho == inf:
            return plain
        return min(plain, epsilon_from_rho(rho, self.delta))

    def _check(self, cost: Cost) -> None:
        """Raise unless this process can pay for a fit."""
        if self._owner != os.getpid():
            raise BudgetExceededError(
                "This is a copy of a PrivacyBudget, in a worker process or from a "
                "pickle, so a charge would never reach the original. Use n_jobs=1 or "
                "joblib's threading backend. To go on with a stored budget, call its "
                "`reopen` method."
            )
        if self.rho is None and self.delta == 0 and cost.epsilon is None:
            raise BudgetExceededError(
                "A budget with delta=0 pays only for pure-DP fits. Set delta=0 and "
                "rho=None on the estimator."
            )
        if self.epsilon is None:
            name, limit, total = "rho", self.rho, self.spent_rho + cost.rho
        else:
            name, limit = "epsilon", self.epsilon
            total = self._total_epsilon([*self._charges, cost])
        if limit is None or total > limit * ROUNDING:
            raise BudgetExceededError(
                f"After {self.n_fits} fits, this one would bring {name} to "
                f"{total:.4g}, over the budget of {limit:.4g}. Its `split` method "
                "gives arguments that fit what is left."
            )

    def _charge(self, cost: Cost, unit: str = "row") -> None:
        if (self._unit, unit) == ("person", "row"):
            raise BudgetExceededError(
                "This budget protects people, and the fit was given no `groups`. In a "
                "search or a Pipeline, enable metadata routing, and call "
                "`set_fit_request(groups=True)` on the estimator."
            )
        self._check(cost)  # a forked copy's lock may be held for ever
        with self._lock:
            self._check(cost)
            self._charges.append(cost)

    def __sklearn_clone__(self) -> Self:
        return self

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        charges = [(cost.rho, cost.epsilon) for cost in self._charges]
        return {"limits": self._limits, "charges": charges, "unit": self._unit}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._limits, self._unit = state["limits"], state.get("unit", "row")
        self._charges = [Cost(*charge) for charge in state["charges"]]
        self._lock, self._owner = Lock(), None

    def __repr__(self) -> str:
        unit = ", unit='person'" * (self._unit == "person")
        if self.epsilon is None:
            return f"PrivacyBudget(rho={self.rho:g}{unit})"
        return f"PrivacyBudget(epsilon={self.epsilon:g}, delta={self.delta:g}{unit})"
