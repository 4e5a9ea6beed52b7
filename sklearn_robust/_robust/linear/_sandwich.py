"""Standard errors of a weighted fit, by the sandwich H⁻¹ (Σ gᵢgᵢᵀ) H⁻¹.

H is the Hessian, and gᵢ a row's gradient over 1 − its leverage. This is the HC3 of
MacKinnon and White, "Some heteroskedasticity-consistent covariance matrix estimators
with improved finite sample properties", which needs no equal variances. A penalty's
bias, H⁻¹ times its gradient, is added in quadrature.
"""

import numpy as np

from ..._rows import Block
from ..._sco import MAX_WHITENED_WIDTH, Basis, Fit, Hinge, Problem, Quantile
from ..._typing import Array
from ._give_back import EXACT

# A direction is free if all the rows together give the loss under this share of one
# row's usual curvature. Such is a repeated column, or one that separates the classes.
FLAT = 0.1


def standard_errors(problem: Problem, fit: Fit, weights: Array) -> Array | None:
    """Those of a model in the user's units, or None if it is too large.

    Each row is one observation, whatever its weight. A free term's error is infinite.
    """
    if fit.model.size > MAX_WHITENED_WIDTH or fit.basis.whitener is None:
        return None
    kept, (k, p), loss = np.flatnonzero(weights), fit.model.shape, fit.loss
    if isinstance(loss, Quantile) and len(kept) * (0.5 - abs(loss.quantile - 0.5)) <= p:
        return np.full((k, p), np.inf)  # the fit can pass through all the rows beyond
    whitener = fit.basis.whitener / fit.units
    basis, weights = Basis(problem.intercept, whitener), weights[kept] / weights.sum()
    hessian, meat = _moments(problem.take(kept), fit, basis, weights)
    penalty_gradient = basis.whiten(problem.alphas * fit.model).ravel()
    meat += np.outer(penalty_gradient, penalty_gradient)

    # The log loss has no level of its own, and its fit sums to zero over the classes.
    outputs = np.eye(k) - (k > 1 and not isinstance(loss, Hinge)) / k
    lines = np.kron(outputs, basis.whiten(_terms(problem)))
    sizes = np.abs(lines).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    values, vectors = np.linalg.eigh(hessian)
    lines, flat = lines / sizes @ vectors, values * len(kept) < FLAT
    influence = lines[:, ~flat] / values[~flat] @ vectors.T[~flat]
    errors = sizes[:, 0] * np.sqrt(np.vecdot(influence @ meat, influence).clip(0))
    free = np.linalg.norm(lines[:, flat], axis=1) > np.sqrt(EXACT)
    return np.where(free, np.inf, errors).reshape(k, p)


def _terms(problem: Problem) -> Array:
    """The matrix that takes a model to the user's intercept and coefficients."""
    rows, first = problem.rows, 1 - problem.intercept
    assert rows.center is not None
    assert rows.scale is not None
    terms = np.diag(np.append(1, 1 / rows.scale))
    terms[0, 1:] = -rows.center / rows.scale
    return problem.frame.reach * terms[first:, first:]


def _moments(problem: Problem, fit: Fit, basis: Basis, weights: Array) -> Array:
    """The mean loss's Hessian, and the sum of its gradients' outer products."""
    raw, frame = problem.raw(fit.model), problem.frame
    step = _bandwidth(problem, fit, raw)

    def of_block(Y: Block, y: Array, raw: Array, w: Array) -> Array:
        def slopes(change: Array | float) -> Array:
            return fit.loss.slopes(y, raw + change) * (w / frame.slope)

        def gradients(slopes: Array) -> Array:
            return (slopes.T[:, :, None] * Z[:, None]).reshape(len(Z), -1)

        Z = basis.features(Y)
        leverages = np.vecdot(Z, Z) * w
        # A row that alone sets a term has no residual, so the term counts as free.
        w = w * (leverages < 1 - EXACT)
        diffs = (slopes(e) - slopes(-e) for e in step * np.eye(len(raw))[:, :, None])
        hessian = [Z.T @ gradients(diff * (frame.reach / step / 2)) for diff in diffs]
        G = gradients(slopes(0) / np.maximum(1 - leverages, EXACT))
        return np.stack([np.vstack(hessian), G.T @ G])

    return problem.rows.sum_blocks(of_block, problem.y, raw, weights)


def _bandwidth(problem: Problem, fit: Fit, raw: Array) -> float:
    """The step of the secant. At a kink it gives a density, by Powell's estimator."""
    least, rate = np.sqrt(EXACT) * problem.frame.reach, len(problem.y) ** (-1 / 5)
    if isinstance(fit.loss, Quantile):
        return max(least, 3 * np.median(np.abs(raw - problem.y)) * rate)
    return rate if isinstance(fit.loss, Hinge) else least
