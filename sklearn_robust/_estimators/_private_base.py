"""What every private estimator shares: its parameters, and how a fit is paid for."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._mean._clipping import LARGEST
from .._rows import Rows, as_rows, check_vector, take_threads
from .._sklearn import Interval, StrOptions
from .._typing import Array, Seed
from ..privacy import PrivacyBudget, PrivacyWarning
from ..privacy._accounting import Cost
from ..privacy._ledger import Ledger
from ..privacy._noise import make_sampler

# Beyond these, a noise scale would overflow or vanish. As plain floats, the limits
# would themselves overflow when compared with a float32.
_PRIVACY_PARAMETER = Interval(Real, np.float64(1e-20), np.float64(1e20), closed="both")
_RADIUS = Interval(Real, np.float64(1 / LARGEST), np.float64(LARGEST), closed="both")


class PrivateEstimator(BaseEstimator):
    """Checks the budget, validates the input, and only then charges and looks."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "epsilon": [_PRIVACY_PARAMETER],
        "delta": [Interval(Real, 0, 1, closed="left")],
        "rho": [_PRIVACY_PARAMETER, None],
        "clip_radius": [StrOptions({"auto", "theory"}), _RADIUS],
        "clip": [StrOptions({"l2", "coordinate"})],
        "moment": [Interval(Real, 2, None, closed="left")],
        "center": [StrOptions({"auto"}), Real, "array-like"],
        "scale": [StrOptions({"auto"}), Real, "array-like"],
        "budget": [PrivacyBudget, None],
        "random_state": ["random_state"],
    }
    epsilon: float
    delta: float
    rho: float | None
    center: ArrayLike
    scale: ArrayLike
    budget: PrivacyBudget | None
    random_state: Seed

    def _check_budget(self) -> None:
        if self.budget is not None:
            self.budget._check(Cost.of(self.epsilon, self.delta, self.rho))

    def _given_units(self, d: int) -> tuple[Array | None, Array | None]:
        """`center` and `scale` as vectors, or None where they are to be estimated."""
        center, scale = (
            None if isinstance(value, str) else check_vector(value, d, name).copy()
            for name, value in [("center", self.center), ("scale", self.scale)]
        )
        if scale is not None and scale.min() < np.finfo(float).tiny:
            raise ValueError("`scale` must be positive.")
        return center, scale

    @contextmanager
    def _spending(self, X: Array) -> Iterator[tuple[Rows, Ledger]]:
        """Charge the budget in full, lend the rows, and record what was released."""
        cost = Cost.of(self.epsilon, self.delta, self.rho)
        ledger = Ledger(cost, make_sampler(self.random_state))
        if self.budget is not None:
            self.budget._charge(cost)
        # Under the user's error settings, an underflow could speak of one row.
        with take_threads(None) as threads, np.errstate(all="ignore"):
            rows = as_rows(X, threads, precise=True)
            yield rows, ledger
        self.privacy_spent_ = ledger.spent(self.delta)
        self.weights_ = np.full(rows.n, 1 / rows.n)

    def _warn_if_too_few(self, rows: Rows, effects: list[str]) -> None:
        if effects:
            warnings.warn(
                f"{rows.n} rows of {rows.d} columns are too few for this privacy "
                f"budget: {'; '.join(effects)}.",
                PrivacyWarning,
                stacklevel=5,
            )
