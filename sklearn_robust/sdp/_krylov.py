"""Top eigenpairs of a positive semidefinite operator, by block Lanczos."""

from collections.abc import Callable
from math import ceil, log, sqrt

import numpy as np

from .._typing import Array
from .._whitening import SINGULAR, principal_whitener

# Unless it stops early, the search runs until its estimate is at least this share of
# the true top eigenvalue, except with this probability.
ASSURED_SHARE = 0.6
FAILURE_PROBABILITY = 1e-6
# Bounds the basis held in memory; a flat top converges to rounding well before.
MAX_STEPS = 100
# A pass with eight vectors costs under twice a pass with one.
BLOCK_WIDTH = 8
# So many directions cost little to carry along, and often save a round.
FEW_DIRECTIONS = 24


def top_eigenpairs(
    apply: Callable[[Array], Array],
    start: Array,
    *,
    rtol: float,
    above: float,
    settled: Callable[[Array, Array], bool] | None = None,
) -> tuple[Array, Array, bool]:
    """Ritz values and vectors in falling order, and whether the assurance holds.

    `start` is a Gaussian block. Stops once a step raises the top value by under
    `rtol`, and skips the assurance if that value has already passed `above`. With
    `settled`, the values and the lengths of their residuals decide in place of `rtol`.
    """
    width, d = start.shape
    assuring_steps = _assuring_steps(width, d)
    basis, projected = np.empty((0, d)), np.empty((0, 0))
    block, top = new_directions(start, basis), 0.0
    for step in range(1, MAX_STEPS + 1):
        image = apply(block)
        basis = np.vstack([basis, block])
        projected = np.pad(projected, (0, len(block)))
        projected[-len(block) :] = image @ basis.T
        values, vectors = np.linalg.eigh(projected)  # reads the lower triangle
        previous, top = top, values[-1]

        block = new_directions(image, basis)
        assured = step >= assuring_steps or not len(block)
        steady = top - previous <= rtol * top
        if settled is not None:
            # Only the last block's image reaches out of the basis.
            residuals = (block @ image.T) @ vectors[-len(image) :, ::-1]
            steady = settled(values[::-1], np.linalg.norm(residuals, axis=0))
        if not len(block) or (steady and (assured or top > above)):
            break
    count = max(width, FEW_DIRECTIONS)
    return values[::-1][:count], vectors.T[::-1][:count] @ basis, assured


def new_directions(vectors: Array, basis: Array) -> Array:
    """An orthonormal basis of what `vectors` add to the span of `basis`."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = vectors / np.where(lengths > 0, lengths, 1)
    for _ in range(2):  # the second pass removes the first one's rounding
        vectors -= (vectors @ basis.T) @ basis
        values, mixing = np.linalg.eigh(vectors @ vectors.T)
        real = values > SINGULAR
        vectors = principal_whitener(values[real], mixing[:, real]) @ vectors
    return vectors


def _assuring_steps(width: int, d: int) -> int:
    """Kuczyński and Woźniakowski's bound, applied to each vector of the block.

    It is from "Estimating the Largest Eigenvalue by the Power and Lanczos Algorithms
    with a Random Start". After q steps, one random start falls short by a share e with
    probability at most 1.648 √d exp(−√e (2q − 1)). The block fails only if all do.
    """
    exponent = log(1.648 * sqrt(d)) - log(FAILURE_PROBABILITY) / width
    return ceil((exponent / sqrt(1 - ASSURED_SHARE) + 1) / 2)
