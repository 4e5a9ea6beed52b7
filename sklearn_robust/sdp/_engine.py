"""Column generation for (3.2)/(3.3).

1. Find the top eigenvectors of Σ wᵢ yᵢyᵢᵀ. The top value bounds the optimum from above.
2. Stop if that is within `tol` of the best dual's value, which bounds it from below.
3. Add the eigenvectors to a subspace, solve the game there for new weights, and repeat.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from .._rows import Rows
from .._typing import Array
from ._backends import BLOCK_WIDTH, Backend, make_backend
from ._game import density_factor, play
from ._simplex import best_response, highest_kept, trimmed_mean
from ._subspace import Subspace

# Up to this dimension, playing in the whole space is cheaper than finding a subspace.
SMALL_DIMENSION = 32
# Each game closes this share of the gap that is left, or of `tol` at the end.
INNER_SHARE = 0.5
# Iterations in one game, after which it is better to look at the spectrum again.
MAX_GAME_LENGTH = 2000
# Krylov's accuracy as a share of `tol` while searching, and for the reported value.
SEARCH_SHARE, FINAL_RTOL = 0.1, 1e-9
# The share of `tol` that the dual spends on random directions, so that remote rows
# score high too.
SPARE_SHARE = 0.05
# Remote rows are far enough out for those directions to give them, on average, this
# many times the score that they need.
REMOTE_MARGIN = 1e4


@dataclass(frozen=True)
class Certificate:
    """A feasible pair and its values. `factor` is Fᵀ, and `unit` the values' length."""

    weights: Array
    factor: Array
    scores: Array
    upper: float
    lower: float
    unit: float
    n_iter: int


class Engine:
    """Solves (3.2)/(3.3) on fixed rows, for any number of rows to keep."""

    def __init__(self, rows: Rows, backend: str, rng: np.random.Generator) -> None:
        self._rows, self._backend_name, self._rng = rows, backend, rng
        self.mass, self._norms = rows.mass, rows.norms()
        if not np.isfinite(self._norms).all():
            raise ValueError("X - center overflows. Rescale X.")

    def solve(self, keep: float, tol: float, max_iter: int) -> Certificate:
        """Weights and a density whose values are within `tol`, if `max_iter` allows."""
        keep = round(keep, 9)  # 0.55 × 40 must not ask for a sliver of a 23rd row
        needed = highest_kept(self._norms, keep, self._rows.caps)
        rows, unit = self._rows.in_safe_unit(needed)
        spare = SPARE_SHARE * tol
        # No good solution uses remote rows, and they would ruin every sum of squares.
        near = self._norms <= needed * sqrt(REMOTE_MARGIN * rows.d / spare)

        backend = make_backend(rows.where(near), self._rng, self._backend_name)
        caps = rows.where(near).caps
        weights = np.zeros(rows.n)
        weights[near], upper, factor, n_iter = _generate_columns(
            backend,
            best_response(self._norms[near], keep, caps)[0],
            keep,
            caps,
            (1 - 2 * SPARE_SHARE) * tol,
            max_iter,
        )
        factor = backend.lift(factor)
        if not near.all() or not factor.any():
            noise = self._rng.standard_normal((BLOCK_WIDTH, rows.d))
            factor = np.vstack([factor, noise * sqrt(spare) / np.linalg.norm(noise)])
        factor /= np.linalg.norm(factor)

        projections = rows.project(factor)
        scores = np.einsum("ij,ij->j", projections, projections)
        scores[np.isnan(scores)] = np.inf  # a remote row overflowed
        lower = trimmed_mean(scores, keep, rows.caps)[0]
        return Certificate(weights, factor, scores, upper, lower, unit, n_iter)


def _generate_columns(
    backend: Backend,
    weights: Array,
    keep: float,
    caps: Array | None,
    tol: float,
    max_iter: int,
) -> tuple[Array, float, Array, int]:
    """The best weights, their value, the best dual's factor and the iterations used."""

    def exact_value(weights: Array) -> float:
        return backend.spectrum(weights, 1, centered=False, rtol=FINAL_RTOL).top

    subspace, outcome = Subspace(backend.rows, tol), None
    if backend.rows.d <= SMALL_DIMENSION:
        subspace.extend(np.eye(backend.rows.d))
    best, upper, lower, n_iter = weights, np.inf, -np.inf, 0
    factor = np.empty((0, backend.rows.d))
    while True:
        # Geometric growth keeps the rounds logarithmic in the dual's rank.
        count = max(len(subspace) // 2, BLOCK_WIDTH)
        spectrum = backend.spectrum(
            weights, count, centered=False, rtol=SEARCH_SHARE * tol
        )
        value = spectrum.top
        if value <= max(lower, 0) * (1 + tol):
            value = exact_value(weights)
            if value <= max(lower, 0) * (1 + tol):
                return weights, value, factor, n_iter
        if value < upper:
            best, upper = weights, value
        if n_iter >= max_iter:
            return best, exact_value(best), factor, n_iter

        subspace.extend(spectrum.vectors[spectrum.values >= min(lower, value)])
        backend = backend.suited_to(len(subspace))
        complete = len(subspace) == backend.rows.d
        gap = tol if complete else max(tol, INNER_SHARE * (1 - max(lower, 0) / upper))
        outcome = play(
            subspace.coordinates,
            keep,
            caps,
            start=outcome,
            tol=gap if complete else INNER_SHARE * gap,
            max_iter=min(max_iter - n_iter, MAX_GAME_LENGTH),
        )
        weights, n_iter = outcome.weights, n_iter + outcome.n_iter
        if outcome.lower > lower:
            factor = density_factor(outcome.density) @ subspace.basis
            lower = outcome.lower
