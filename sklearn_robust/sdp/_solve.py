"""The reweighting SDP and its dual. With yᵢ = xᵢ − center:

    min  λmax(Σ wᵢ yᵢyᵢᵀ)   over  Σ wᵢ = 1,  0 ≤ wᵢ ≤ 1/((1 − ε)n)             (3.2)
    max  the mean of the (1 − ε)n least yᵢᵀMyᵢ   over  M ⪰ 0,  tr M = 1       (3.3)

They are from Cheng, Diakonikolas and Ge, "High-Dimensional Robust Mean Estimation in
Nearly-Linear Time". `_engine` solves them in a growing subspace, and `_game` within it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._random import make_rng
from .._rows import (
    as_rows,
    check_rows,
    check_vector,
    check_weights,
    pinned,
    take_threads,
)
from .._sklearn import Interval, StrOptions, validate_params
from .._typing import Array, Seed
from .._warnings import warn
from ._engine import Engine

CONSTRAINTS = {
    "X": ["array-like", "sparse matrix"],
    "center": ["array-like", Real],
    "epsilon": [Interval(Real, 0, 1, closed="left")],
    "tol": [Interval(Real, 0, 1, closed="neither")],
    "max_iter": [Interval(Integral, 1, None, closed="left")],
    "backend": [StrOptions({"auto", "gram", "kernel", "krylov"})],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
}


@dataclass(frozen=True, eq=False)
class Solution:
    """A feasible pair for (3.2) and (3.3). The optimum lies between their values.

    With ``Y = X - center``, and each row counted by any `sample_weight`:

    Attributes
    ----------
    weights : ndarray of shape (n_samples,)
        Non-negative, summing to 1, none above ``1 / ((1 - epsilon) * n_samples)``.
    dual_factor : ndarray of shape (n_features, rank)
        F, such that ``M = F @ F.T`` has trace 1.
    primal_value : float
        The top eigenvalue of ``Y.T @ diag(weights) @ Y``.
    dual_value : float
        The mean of the smallest ``(1 - epsilon) * n_samples`` squared row lengths of
        ``Y @ F``. If that count is not whole, the last row counts by its fraction.
    n_iter : int
        Multiplicative-weights iterations, over all subspaces.
    converged : bool
        Whether ``primal_value <= (1 + tol) * dual_value``.
    """

    weights: Array
    dual_factor: Array
    primal_value: float
    dual_value: float
    n_iter: int
    converged: bool


@validate_params(CONSTRAINTS, prefer_skip_nested_validation=True)
def solve(
    X: ArrayLike,
    center: ArrayLike,
    epsilon: float,
    *,
    sample_weight: ArrayLike | None = None,
    tol: float = 0.01,
    max_iter: int = 10_000,
    backend: str = "auto",
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Solution:
    """Reweight rows to minimise their largest second moment about a point.

    Minimises λmax(Σ wᵢ (xᵢ − center)(xᵢ − center)ᵀ) over weights that sum to 1 and
    drop at most an `epsilon` share of the rows, and proves how close the answer is.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows. float32 is computed as float32.
    center : float or array-like of shape (n_features,)
        The point about which moments are taken.
    epsilon : float in [0, 1)
        The share of rows that may be dropped.
    sample_weight : array-like of shape (n_samples,), default=None
        The most that each row may count for, relative to the others. `epsilon` is then
        a share of their total, and whole numbers act as repeated rows.
    tol : float, default=0.01
        The relative gap between the two values at which to stop.
    max_iter : int, default=10000
        The most iterations to run. Stopping here raises a ConvergenceWarning.
    backend : {"auto", "gram", "kernel", "krylov"}, default="auto"
        How spectra are found: from the d×d matrix, from the n×n one, or from neither.
        "auto" forms the smaller one if its side is at most 512.
    n_jobs : int, default=None
        Threads for passes over X. None uses as many as BLAS is allowed; -1 uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds Krylov's start vectors.

    Returns
    -------
    solution : Solution

    Examples
    --------
    >>> from sklearn_robust import sdp
    >>> solution = sdp.solve([[1, 0], [0, 1], [-1, 0], [0, -1], [50, 50]], 0, 0.2)
    >>> solution.weights.round(2)
    array([0.25, 0.25, 0.25, 0.25, 0.  ])
    >>> round(solution.primal_value, 2), round(solution.dual_value, 2)
    (0.5, 0.5)
    """
    X, sample_weight = pinned(X, sample_weight)
    array = check_rows(X, gaps="refuse")
    caps = check_weights(sample_weight, array)
    with open_engine(array, center, backend, n_jobs, random_state, caps) as engine:
        found = engine.solve((1 - epsilon) * engine.mass, tol, max_iter)
    weights = np.zeros(array.shape[0])
    weights[slice(None) if caps is None else caps > 0] = found.weights
    return Solution(
        weights=read_only(weights),
        dual_factor=read_only(found.factor.T),
        primal_value=found.upper * found.unit * found.unit,
        dual_value=found.lower * found.unit * found.unit,
        n_iter=found.n_iter,
        converged=check_gap(found.upper, found.lower, tol),
    )


@contextmanager
def open_engine(
    array: Any,
    center: ArrayLike,
    backend: str,
    n_jobs: int | None,
    seed: Seed,
    caps: Array | None = None,
) -> Iterator[Engine]:
    """Hold the threads while an engine works on checked rows with a positive cap."""
    # Left in float64: rounding it to the dtype of X would change the problem.
    point = check_vector(center, array.shape[1], "center")
    with take_threads(n_jobs) as threads:
        rows = replace(as_rows(array, threads).weighted(caps), center=point)
        yield Engine(rows, backend, make_rng(seed))


def check_gap(upper: float, lower: float, tol: float) -> bool:
    """Whether the bounds are within `tol`, with a warning if they are not."""
    if upper <= lower * (1 + tol):
        return True
    warn(
        f"The solver stopped with a gap of {1 - lower / upper:.2g}, above tol={tol}. "
        "Both solutions are feasible. Raise `max_iter` or `tol` to close the gap.",
        ConvergenceWarning,
    )
    return False


def read_only(array: Array) -> Array:
    """The array, locked so that a frozen result stays as it was certified."""
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array
