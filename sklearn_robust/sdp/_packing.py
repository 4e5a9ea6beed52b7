"""The packing SDP (4.6) and its covering dual (4.7), by way of (3.2)/(3.3).

Packing asks how many rows fit under a given second moment; (3.2) asks for the least
second moment of a given number of rows. Each dual of (3.2) bounds how many can fit,
so solving again at that number is Newton's method on the count.
"""

from dataclasses import dataclass
from math import sqrt
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._rows import check_rows, pinned
from .._sklearn import Interval, validate_params
from .._typing import Array, Seed
from ._engine import Certificate
from ._solve import CONSTRAINTS, check_gap, open_engine, read_only

# This share of `tol` goes to each solve's gap, and as much to aiming under the bound on
# the count, which makes every solve either finish or lower that bound.
TOL_SHARE = 0.45
# Understating a row's load keeps the cover feasible, and this keeps sums finite.
MAX_LOAD = 1e280
# Rounding must leave the last covered row no slack, which could dwarf a tiny trace.
ROUND_UP = 1 + 1e-12


@dataclass(frozen=True, eq=False)
class PackingSolution:
    """A feasible pair for (4.6) and (4.7). The optimum lies between their values.

    With ``Y = X - center`` and ``keep = (1 - epsilon) * n_samples``:

    Attributes
    ----------
    weights : ndarray of shape (n_samples,)
        In ``[0, 1 / keep]``, with no eigenvalue of ``rho * Y.T @ diag(weights) @ Y``
        above 1.
    dual_factor : ndarray of shape (n_features, rank)
        F, such that the covering matrix is ``M' = F @ F.T``.
    dual_slack : ndarray of shape (n_samples,)
        y' ≥ 0, such that ``rho * |Y[i] @ F|² + keep * y'[i] >= 1`` for every row.
    primal_value : float
        The sum of the weights.
    dual_value : float
        The trace of M' plus the sum of y'.
    n_iter : int
        Multiplicative-weights iterations, over all solves.
    converged : bool
        Whether ``dual_value <= (1 + tol) * primal_value``.
    """

    weights: Array
    dual_factor: Array
    dual_slack: Array
    primal_value: float
    dual_value: float
    n_iter: int
    converged: bool


@validate_params(
    {**CONSTRAINTS, "rho": [Interval(Real, 0, None, closed="neither")]},
    prefer_skip_nested_validation=True,
)
def solve_packing(
    X: ArrayLike,
    center: ArrayLike,
    epsilon: float,
    rho: float,
    *,
    tol: float = 0.01,
    max_iter: int = 10_000,
    backend: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> PackingSolution:
    """Pack as much weight as possible under a second moment of ``1 / rho``.

    Maximises Σ wᵢ subject to ρ Σ wᵢ (xᵢ − center)(xᵢ − center)ᵀ ⪯ I and
    0 ≤ wᵢ ≤ 1 / ((1 − ε) n), and proves how close the answer is.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows. float32 is computed as float32.
    center : float or array-like of shape (n_features,)
        The point about which moments are taken.
    epsilon : float in [0, 1)
        Sets the cap on each weight.
    rho : float
        The inverse of the largest second moment allowed.
    tol, max_iter, backend, n_jobs, random_state
        As in :func:`solve`.

    Returns
    -------
    solution : PackingSolution

    Examples
    --------
    >>> from sklearn_robust import sdp
    >>> solution = sdp.solve_packing([[1, 0], [0, 1], [2, 0], [0, 2]], 0, 0.0, 2.0)
    >>> round(solution.primal_value, 1), solution.converged
    (0.6, True)
    """
    array = check_rows(*pinned(X), gaps="refuse")
    with open_engine(array, center, backend, n_jobs, random_state) as engine:
        cap = 1 / ((1 - epsilon) * engine.mass)
        keep, n_iter = engine.mass, 0
        weights, upper = np.zeros(int(engine.mass)), np.inf
        while upper > weights.sum() * (1 + tol) and n_iter < max_iter:
            found = engine.solve(keep, TOL_SHARE * tol, max_iter - n_iter)
            n_iter += found.n_iter
            weights = max(weights, _pack(found, rho, keep * cap), key=np.sum)
            trace, slack = _cover(found, rho, cap)
            if trace + slack.sum() < upper:
                upper = float(trace + slack.sum())
                dual_factor, dual_slack = sqrt(trace) * found.factor.T, slack
            keep = float(np.clip(upper / cap / (1 + TOL_SHARE * tol), 1, engine.mass))
    return PackingSolution(
        weights=read_only(weights),
        dual_factor=read_only(dual_factor),
        dual_slack=read_only(dual_slack),
        primal_value=float(weights.sum()),
        dual_value=upper,
        n_iter=n_iter,
        converged=check_gap(upper, float(weights.sum()), tol),
    )


def _pack(found: Certificate, rho: float, mass_at_cap: float) -> Array:
    """The weights, scaled up until they meet the cap or the moment's limit."""
    load = rho * found.upper * found.unit * found.unit
    return found.weights * (mass_at_cap if load * mass_at_cap <= 1 else 1 / load)


def _cover(found: Certificate, rho: float, cap: float) -> tuple[float, Array]:
    """The trace and slack of the cheapest cover by a multiple of the density."""
    with np.errstate(over="ignore"):
        loads = np.minimum(rho * (found.unit * np.sqrt(found.scores)) ** 2, MAX_LOAD)
    ascending = np.sort(loads)
    if ascending[0] == MAX_LOAD:
        raise ValueError("rho · |X − center|² overflows. Rescale X, or lower `rho`.")
    # The matrix should just cover the first row that no longer fits.
    fitting = np.count_nonzero(cap * np.cumsum(ascending) <= 1)
    trace = ROUND_UP / ascending[fitting] if fitting < len(loads) else 0.0
    return trace, cap * np.maximum(1 - trace * loads, 0)
