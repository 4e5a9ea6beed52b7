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
from ._backends import Backend, GramBackend, make_backend
from ._game import density_factor, solve_game
from ._krylov import BLOCK_WIDTH, FEW_DIRECTIONS, new_directions
from ._simplex import best_response, order_statistic, trimmed_mean

# Rounding in float32, which is twice as fast, is far under a gap of this size.
SINGLE_PRECISION_TOL = 1e-3
# Krylov's accuracy for the value that is reported.
FINAL_RTOL = 1e-9
# The share of `tol` that is spared for Krylov's error while searching, and again for
# random directions in the dual, which make remote rows score high too.
SPARE_SHARE = 0.05
# Remote rows are far enough out for those directions to give them, on average, this
# many times the score that they need.
REMOTE_MARGIN = 1e4


class Subspace:
    """An orthonormal `basis`, (k, d), and the rows' `coordinates` in it, (k, n).

    A density matrix on it is one on the whole space, so a lower bound found here holds
    there. Weights found here must be checked against the whole spectrum.
    """

    def __init__(self, rows: Rows, tol: float) -> None:
        self._rows = rows
        self._dtype = np.float32 if tol >= SINGLE_PRECISION_TOL else np.float64
        self.basis = np.empty((0, rows.d))
        self._known, self._origin = np.empty((0, rows.n), self._dtype), np.empty(0)

    def __len__(self) -> int:
        return len(self.basis)

    @property
    def coordinates(self) -> Array:
        """One pass finds those along all the directions added since the last."""
        if len(new := self.basis[len(self._known) :]):
            added = self._rows.project(new)
            self._known = np.vstack([self._known, added], dtype=self._dtype)
        return self._known

    def centered(self, center: Array) -> Array:
        """Move the coordinates' origin, in place, as they can take much room."""
        Z, move = self.coordinates, center.copy()
        move[: len(self._origin)] -= self._origin
        Z -= move.astype(Z.dtype)[:, None]
        self._origin = center
        return Z

    def extend(self, vectors: Array) -> None:
        """Add the span of some orthonormal vectors. The first call keeps them as is."""
        added = vectors
        if len(self):
            # Turned back toward the vectors, or rounding would choose the axes.
            added = new_directions(vectors, self.basis)
            added = np.linalg.qr(added @ vectors.T).Q.T @ added
        self.basis = np.vstack([self.basis, added])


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
        needed = order_statistic(self._norms, keep, self._rows.caps)
        rows, unit = self._rows.in_safe_unit(needed)
        spare = SPARE_SHARE * tol
        # No good solution uses remote rows, and they would ruin every sum of squares.
        near = self._norms <= needed * sqrt(REMOTE_MARGIN * rows.d / spare)

        weights = np.zeros(rows.n)
        weights[near], upper, factor, n_iter = self._generate_columns(
            rows.where(near), self._norms[near], keep, tol - 2 * spare, max_iter
        )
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
        self, rows: Rows, norms: Array, keep: float, tol: float, max_iter: int
    ) -> tuple[Array, float, Array, int]:
        """The best weights, their value, the best dual's factor and the iterations."""
        backend = make_backend(rows, self._rng, self._backend_name)
        subspace, d, game = Subspace(backend.rows, tol), backend.rows.d, None
        if d <= FEW_DIRECTIONS:
            subspace.extend(np.eye(d))
        best = weights = best_response(norms, keep, rows.caps)[0]
        upper, lower, factor, n_iter = np.inf, -np.inf, np.empty((0, d)), 0
        while True:
            # Geometric growth keeps the rounds logarithmic in the dual's rank.
            count = max(len(subspace) // 2, BLOCK_WIDTH)
            spectrum = backend.spectrum(
                weights, count, centered=False, rtol=SPARE_SHARE * tol
            )
            value, enough = spectrum.top, max(lower, 0) * (1 + tol)
            if value <= enough and (value := _exact(backend, weights)) <= enough:
                return weights, value, backend.lift(factor), n_iter
            if value < upper:
                best, upper = weights, value
            if n_iter >= max_iter:
                return best, _exact(backend, best), backend.lift(factor), n_iter

            subspace.extend(spectrum.vectors[spectrum.values >= min(lower, value)])
            # Wide blocks cost more than the d×d matrix, once that takes little room.
            by_choice = type(backend) is Backend and self._backend_name == "auto"
            if by_choice and d * d <= rows.n * len(subspace):
                backend = GramBackend(rows, self._rng)
            # Directions are still missing, so a game need close only part of the gap.
            gap = max(tol, (1 - max(lower, 0) / upper) / 2) / 2
            game = solve_game(
                subspace.coordinates,
                keep,
                rows.caps,
                start=game,
                tol=tol if len(subspace) == d else gap,
                max_iter=max_iter - n_iter,
            )
            weights, n_iter = game.weights, n_iter + game.n_iter
            if game.lower > lower:
                lower = game.lower
                factor = density_factor(game.density) @ subspace.basis


def _exact(backend: Backend, weights: Array) -> float:
    return backend.spectrum(weights, 1, centered=False, rtol=FINAL_RTOL).top
