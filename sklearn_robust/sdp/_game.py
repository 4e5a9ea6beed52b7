"""The SDP (3.2)/(3.3) in a few dimensions, solved as a two-player game.

One player picks weights w on the capped simplex, the other a density matrix M (M ⪰ 0,
tr M = 1), and the first pays Σ wᵢ zᵢᵀ M zᵢ. Row i's *score* is zᵢᵀ M zᵢ. Any w bounds
the value from above and any M from below, so play stops on a measured gap. Both use
optimistic multiplicative weights.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from .._typing import Array
from .._whitening import principal_root
from ._simplex import best_response, project, trimmed_mean

# First steps, for payoffs scaled to about 1. The fastest pair that converged on
# hundreds of random instances with mixed norms, heavy tails and ties.
MATRIX_STEP, ROW_STEP = 3.0, 0.5
# Steps lengthen while M moves steadily, up to a limit, and shorten when it turns back.
SPEED_UP, SLOW_DOWN, MAX_PACE = 1.1, 0.7, 30.0
# Oscillations decay slowly, so play restarts from its averages: after this many
# iterations, and then at intervals that double.
FIRST_RESTART = 20
# A game that starts from an earlier one mixes in this share of the usual start.
FRESH_SHARE = 0.3
# A flat spectrum's gain is measured against this share of its level.
MIN_EXCESS = 0.01


class Game:
    """The best `weights` and `density` so far, and the bounds that they prove."""

    def __init__(self, keep: float, caps: Array | None, fixed: Array | float) -> None:
        self._keep, self._caps, self._fixed = keep, caps, fixed
        self.upper, self.lower, self.n_iter = np.inf, -np.inf, 0

    def iterations(self, Z: Array, start: "Game | None") -> Iterator[None]:
        """Find ever better strategies, pausing after each iteration."""
        # Open with M = I/k and its best response, which settles most easy games.
        density = np.eye(len(Z)) / len(Z)
        scores = np.einsum("ij,ij->j", Z, Z) / len(Z)
        weights, threshold = best_response(scores, self._keep, self._caps)
        self._offer_density(density, scores)
        self._offer_weights(weights, second_moment(Z, weights) + self._fixed)
        yield

        # Long rows start light, so that the first moments have the optimum's scale.
        weights = np.maximum(scores / threshold, 1, dtype=float) ** -2.0
        weights *= (1 if self._caps is None else self._caps) / self._keep
        if start is not None:
            earlier = np.pad(start.density, (0, len(Z) - len(start.density)))
            density = FRESH_SHARE * density + (1 - FRESH_SHARE) * earlier
            weights = FRESH_SHARE * weights + (1 - FRESH_SHARE) * start.weights
        for restart in count():
            averages = self._averages(Z, weights, density)
            for _ in range(FIRST_RESTART * 2**restart):
                weights, density = next(averages)
                yield

    def _averages(
        self, Z: Array, weights: Array, density: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Play on from a pair of strategies, and give the average pair at each step."""
        log_shares = np.log(weights if self._caps is None else weights / self._caps)
        values, vectors = np.linalg.eigh(density)
        log_density = vectors * np.log(values.clip(np.finfo(float).eps)) @ vectors.T
        loss, move = np.zeros_like(weights), np.zeros_like(density)
        means, total, pace = [np.zeros(())] * 4, 0.0, 1.0
        for step in count(1):
            # Optimism: each side counts the latest payoff twice.
            weights = project(log_shares - loss, self._keep, self._caps)
            moment = second_moment(Z, weights) + self._fixed
            top = self._offer_weights(weights, moment)
            gain = MATRIX_STEP * moment / top

            factor = _gibbs_factor(log_density + pace * gain)
            scores = dual_scores(factor, Z)
            previous, density = density, factor.T @ factor
            threshold = self._offer_density(density, scores)

            last_move, move = move, density - previous
            turned_back = np.vdot(last_move, move) < 0
            pace = min(pace * (SLOW_DOWN if turned_back else SPEED_UP), MAX_PACE)
            # Contending rows score near the threshold, which can dwarf the value.
            loss = pace * ROW_STEP * scores / max(threshold, self.upper)
            log_shares -= loss
            log_density += pace * gain

            # Iterates circle the equilibrium, and a late-weighted average nears it.
            total += (weight := step * pace * self.upper / top)
            pairs = zip(means, (weights, moment, density, scores), strict=True)
            means = [old + weight / total * (new - old) for old, new in pairs]
            self._offer_weights(*means[:2])
            self._offer_density(*means[2:])
            yield means[0], means[2]

    def _offer_weights(self, weights: Array, moment: Array) -> float:
        """Keep them if they are the best, and give their value."""
        value = float(np.linalg.eigvalsh(moment)[-1])
        if value < self.upper:
            self.weights, self.upper = weights, value
        return value

    def _offer_density(self, density: Array, scores: Array) -> float:
        """Keep it if it is the best, and give the highest score that counts."""
        value, threshold = trimmed_mean(scores, self._keep, self._caps)
        value += float(np.sum(density * self._fixed))
        if value > self.lower:
            self.density, self.lower = density, value
        return threshold


def solve_game(
    Z: Array,
    keep: float,
    caps: Array | None = None,
    *,
    tol: float,
    max_iter: int,
    start: Game | None = None,
    fixed: Array | float = 0,
) -> Game:
    """Solve the game on the columns of Z, which is (k, n), in the precision of Z.

    Stops when the bounds are within `tol`. `start` is a game in the first few of these
    directions. `fixed` is a moment that other rows add, whatever the weights.
    """
    game = Game(keep, caps, fixed)
    for _ in game.iterations(Z, start):
        game.n_iter += 1
        if game.upper <= max(game.lower, 0) * (1 + tol) or game.n_iter >= max_iter:
            break
    return game


def dual_scores(factor: Array, Z: Array) -> Array:
    """zᵀMz for each column of Z, where M = FᵀF."""
    projections = factor.astype(Z.dtype) @ Z
    return np.einsum("ij,ij->j", projections, projections).astype(float)


def second_moment(Z: Array, weights: Array) -> Array:
    """Σ wᵢ zᵢ zᵢᵀ over the columns of Z."""
    weighted = Z * np.sqrt(weights).astype(Z.dtype)
    return (weighted @ weighted.T).astype(float)


def dual_response(moment: Array, floor: float) -> Array:
    """The factor of the density that the matrix player moves to on seeing one moment.

    Only the variance over `floor` counts as its gain.
    """
    excess = max(np.linalg.eigvalsh(moment)[-1] - floor, MIN_EXCESS * floor)
    return _gibbs_factor(MATRIX_STEP * moment / (excess or 1))


def density_factor(density: Array) -> Array:
    """F, with FᵀF the density. Its rows are orthogonal, and the longest is first."""
    return principal_root(density)[::-1]


def _gibbs_factor(log_density: Array) -> Array:
    """F, with FᵀF the matrix exponential scaled to trace 1."""
    values, vectors = np.linalg.eigh(log_density)
    mass = np.exp(values - values[-1])
    return (vectors * np.sqrt(mass / mass.sum())).T
