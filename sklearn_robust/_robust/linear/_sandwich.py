"""A model's intervals, by the sandwich H⁻¹ (Σ gᵢgᵢᵀ) H⁻¹.

They are for the plain fit: with no penalty, and with full weight for every row that
is neither wild nor in a group that stands apart. So they count the rows that were held
back, as an honest tail and a smooth attack can't be told apart. If a group is in doubt,
another plain fit counts it too. If far rows sway the fit, another leaves them out.

H is the Hessian, and gᵢ a row's gradient over 1 − its leverage. This is the HC3 of
MacKinnon and White, "Some heteroskedasticity-consistent covariance matrix estimators
with improved finite sample properties", which needs no equal variances. With clusters,
gᵢ is the sum of one's gradients, with the usual factor for small samples (CR1).
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._rows import BLOCK_SIZE, Block, group_sums
from ..._sco import (
    MAX_WHITENED_WIDTH,
    Basis,
    Classification,
    Fit,
    Hinge,
    Problem,
    Quantile,
    Tweedie,
    solve,
)
from ..._typing import Array
from ..loop import doubtful
from ._give_back import EXACT

# A direction is free if all the rows together give the loss under this share of one
# row's usual curvature. Such is a repeated column, or one that separates the classes.
FLAT = 0.1


@dataclass(frozen=True)
class Inference:
    """Up to three plain `fits` in the user's units, and their standard `errors`.

    Each has a row for each output, with its intercept, if any, and its coefficients.
    """

    fits: Array
    errors: Array
    freedom: int


def has_intervals(fit: Fit) -> bool:
    return fit.model.size <= MAX_WHITENED_WIDTH and fit.basis.whitener is not None


def inference(
    problem: Problem,
    fit: Fit,
    weights: Array,
    shares: Array,
    masks: Array,
    groups: Array | None,
) -> Inference | None:
    """That of a fit which left the rows some shares of their weights, if it is small.

    The `masks` are of the inliers, the rows apart, and the influential inliers.
    Each row is one observation, whatever its weight, unless they come in `groups`.
    """
    if not has_intervals(fit):
        return None
    inliers, apart, influential = masks
    if problem.alphas.any() or not np.array_equal(shares, inliers):
        problem = replace(problem, alphas=0 * problem.alphas)
        fit = solve(problem, weights * inliers, fit, rough=False)
    found = [_usual(problem, fit, weights * inliers, groups)]
    others = [inliers & ~influential]
    # A class's tail is its surprising labels, and a group is removed for its place.
    if apart.any() and not isinstance(fit.loss, Classification):
        others.append(inliers | doubtful(_residuals(problem, fit), inliers, apart))
    for counted in others:
        if (counted != inliers).any():
            other = solve(problem, weights * counted, fit, rough=False)
            found.append(_usual(problem, other, weights * counted, groups))
    fits, errors, freedoms = map(np.array, zip(*found, strict=True))
    # A term that only another fit leaves free is not in doubt for that.
    fits, errors = (np.where(np.isinf(errors), a[0], a) for a in (fits, errors))
    return Inference(fits, errors, int(freedoms[0]))


def _usual(
    problem: Problem, fit: Fit, weights: Array, groups: Array | None
) -> tuple[Array, Array, int]:
    """A plain fit in the user's units, its errors, and their degrees of freedom."""
    kept = np.flatnonzero(weights)
    freedom = len(kept) - fit.model.shape[1]
    if groups is not None:
        names, groups = np.unique(groups[kept], return_inverse=True)
        freedom = min(freedom, len(names) - 1)
    errors = _errors(problem.take(kept), fit, weights[kept] / weights.sum(), groups)
    terms = fit.model @ _terms(problem).T
    terms[:, 0] += problem.frame.start
    return terms, errors if freedom >= 1 else errors + np.inf, max(freedom, 1)


@np.errstate(all="ignore")  # a far row may overflow a log link
def _residuals(problem: Problem, fit: Fit) -> Array:
    """Each one's size, which is the root of the deviance under a log link."""
    raw = problem.raw(fit.model)
    if isinstance(fit.loss, Tweedie):
        return np.sqrt(np.abs(fit.loss.values(problem.y, raw, problem.frame)))
    return np.abs(raw[0] - problem.y)


def _errors(problem: Problem, fit: Fit, weights: Array, groups: Array | None) -> Array:
    """Standard errors in the user's units. A free term's is infinite."""
    assert fit.basis.whitener is not None
    n, (k, p), loss = len(weights), fit.model.shape, fit.loss
    if isinstance(loss, Quantile) and n * (0.5 - abs(loss.quantile - 0.5)) <= p:
        return np.full((k, p), np.inf)  # the fit can pass through all the rows beyond
    basis = Basis(problem.intercept, fit.basis.whitener / fit.units)
    hessian, meat = _moments(problem, fit, basis, weights)
    if groups is not None:
        meat = _clustered(problem, fit, basis, weights, groups)

    # The log loss has no level of its own, and its fit sums to zero over the classes.
    outputs = np.eye(k) - (k > 1 and not isinstance(loss, Hinge)) / k
    lines = np.kron(outputs, basis.whiten(_terms(problem)))
    sizes = np.abs(lines).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    values, vectors = np.linalg.eigh(hessian)
    lines, flat = lines / sizes @ vectors, values * n < FLAT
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


def _clustered(
    problem: Problem, fit: Fit, basis: Basis, weights: Array, groups: Array
) -> Array:
    """The sum of the outer products of the groups' gradients."""
    slopes = fit.loss.slopes(problem.y, problem.raw(fit.model))
    slopes = slopes * (weights / problem.frame.slope)
    n, count, size = len(groups), groups.max() + 1, fit.model.size
    batch = min(BLOCK_SIZE // size, count)  # as many groups as fill a block

    def of_block(Y: Block, slopes: Array, groups: Array) -> Array:
        return group_sums(basis.gradients(Y, slopes), groups, batch)

    meat = np.zeros((size, size))
    for first in range(0, count, batch):
        own = np.flatnonzero((first <= groups) & (groups < first + batch))
        rows = problem.rows.take(own)
        G = rows.sum_blocks(of_block, slopes[:, own], groups[own] - first)
        meat += G.T @ G
    return meat * count / max(count - 1, 1) * (n - 1) / max(n - fit.model.shape[1], 1)


def _bandwidth(problem: Problem, fit: Fit, raw: Array) -> float:
    """The step of the secant. At a kink it gives a density, by Powell's estimator."""
    least, rate = np.sqrt(EXACT) * problem.frame.reach, len(problem.y) ** (-1 / 5)
    if isinstance(fit.loss, Quantile):
        return max(least, 3 * np.median(np.abs(raw - problem.y)) * rate)
    return rate if isinstance(fit.loss, Hinge) else least
