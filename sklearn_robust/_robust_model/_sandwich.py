"""Standard errors of a weighted fit, by the sandwich H⁻¹ (Σ gᵢgᵢᵀ) H⁻¹.

H is the Hessian, and gᵢ a row's gradient over 1 − its leverage. This is the HC3 of
MacKinnon and White, "Some heteroskedasticity-consistent covariance matrix estimators
with improved finite sample properties", which needs no equal variances.
"""

import numpy as np

from .._rows._entries import Block
from .._sco._design import Basis
from .._sco._losses import Hinge, Quantile
from .._sco._solver import MAX_WHITENED_WIDTH, Fit, Problem
from .._typing import Array
from ._give_back import EXACT


def standard_errors(
    problem: Problem, fit: Fit, weights: Array, repeats: Array, terms: Array
) -> Array | None:
    """Those of ``fit.model @ terms.T``, or None if the model is too large.

    Each row stands for `repeats` independent ones. An error is infinite if the rows
    leave that term free.
    """
    if fit.model.size > MAX_WHITENED_WIDTH or fit.basis.whitener is None:
        return None
    k, whitener = len(fit.model), fit.basis.whitener / fit.units
    basis = Basis(problem.intercept, whitener)
    hessian, meat = _moments(problem, fit, basis, weights / weights.sum(), repeats)
    hessian += np.kron(np.eye(k), whitener * problem.stiffness @ whitener.T)

    # The log loss has no level of its own, and its fit sums to zero over the classes.
    outputs = np.eye(k) - (k > 1 and not isinstance(fit.loss, Hinge)) / k
    lines = np.kron(outputs, terms @ whitener.T)
    sizes = np.abs(lines).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    values, vectors = np.linalg.eigh(hessian)
    lines, flat = lines / sizes @ vectors, values <= EXACT**2 * values[-1]
    influence = lines[:, ~flat] / values[~flat] @ vectors.T[~flat]
    errors = sizes[:, 0] * np.sqrt(np.vecdot(influence @ meat, influence).clip(0))
    free = np.linalg.norm(lines[:, flat], axis=1) > np.sqrt(EXACT)
    return np.where(free, np.inf, errors).reshape(k, -1)


def _moments(
    problem: Problem, fit: Fit, basis: Basis, weights: Array, repeats: Array
) -> Array:
    """The mean loss's Hessian, and the sum of its gradients' outer products."""
    kept = np.flatnonzero(weights)
    problem, weights, repeats = problem.take(kept), weights[kept], repeats[kept]
    raw, frame = problem.raw(fit.model), problem.frame
    step = _bandwidth(problem, fit, raw, repeats.sum())

    def of_block(Y: Block, y: Array, raw: Array, w: Array, repeats: Array) -> Array:
        def slopes(change: Array | float) -> Array:
            return fit.loss.slopes(y, raw + change) * (w / frame.slope)

        def gradients(slopes: Array) -> Array:
            return (slopes.T[:, :, None] * Z[:, None]).reshape(len(Z), -1)

        Z = basis.features(Y)
        leverages = np.vecdot(Z, Z) * (w / repeats)
        # A row that alone sets a term has no residual, so the term counts as free.
        w = w * (leverages < 1 - EXACT)
        bends = (slopes(e) - slopes(-e) for e in step * np.eye(len(raw))[:, :, None])
        hessian = [Z.T @ gradients(bend * (frame.reach / step / 2)) for bend in bends]
        G = gradients(slopes(0) / np.maximum(1 - leverages, EXACT) / np.sqrt(repeats))
        return np.stack([np.vstack(hessian), G.T @ G])

    return problem.rows.sum_blocks(of_block, problem.y, raw, weights, repeats)


def _bandwidth(problem: Problem, fit: Fit, raw: Array, n: float) -> float:
    """The step of the secant. At a kink it gives a density, by Powell's estimator."""
    least = np.sqrt(EXACT) * problem.frame.reach
    if isinstance(fit.loss, Quantile):
        return max(least, 3 * np.median(np.abs(raw - problem.y)) * n ** (-1 / 5))
    return n ** (-1 / 5) if isinstance(fit.loss, Hinge) else least
