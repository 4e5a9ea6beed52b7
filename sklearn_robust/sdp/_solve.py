"""The reweighting SDP and its dual. With yᵢ = xᵢ − center:

    min  λmax(Σ wᵢ yᵢyᵢᵀ)   over  Σ wᵢ = 1,  0 ≤ wᵢ ≤ 1/((1 − ε)n)             (3.2)
    max  the mean of the (1 − ε)n least yᵢᵀMyᵢ   over  M ⪰ 0,  tr M = 1       (3.3)

They are from Cheng, Diakonikolas and Ge, "High-Dimensional Robust Mean Estimation in
Nearly-Linear Time". `_engine` solves them in a growing subspace, and `_game` within it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._rows import check_rows, check_weights, pinned
from .._sklearn import validate_params
from .._typing import Array, Seed
from ._interface import CONSTRAINTS, check_gap, open_engine, read_only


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
