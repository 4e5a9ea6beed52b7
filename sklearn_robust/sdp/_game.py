"""The SDP (3.2)/(3.3) in a few dimensions, solved as a two-player game.

One player picks weights w on the capped simplex, the other a density matrix M (M ⪰ 0,
tr M = 1), and the first pays Σ wᵢ zᵢᵀ M zᵢ. Row i's *score* is zᵢᵀ M zᵢ. Any w bounds
the value from above and any M from below, so play stops on a measured gap. Both use
optimistic multiplicative weights.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from .._whitening import principal_root
from ._simplex import as_masses, best_response, project, trimmed_mean

# First steps, for payoffs scaled to about 1. The fastest pair that converged on
# hundreds of random instances with mixed norms, heavy tails and ties.
MATRIX_STEP = 3.0
ROW_STEP = 0.5
# A row's scaled loss is cut here, so that one huge score can't bar it for ever.
MAX_LOSS = 4.0
# Steps lengthen while M moves steadily, and shorten when it oscillates: when the cosine
# between its last two moves falls below `REVERSAL`.
SPEED_UP, SLOW_DOWN, REVERSAL = 1.1, 0.7, -0.5
MAX_STEP_SCALE = 30.0
# Oscillations decay slowly, so play restarts from its averages: after this many
# iterations, and then at intervals that grow by this factor.
FIRST_RESTART, RESTART_GROWTH = 20, 1.3
# A game that starts from an earlier one mixes in this share of the usual start.
FRESH_SHARE = 0.3
# A flat spectrum's gain is measured against this share of its level.
MIN_EXCESS = 0.01
# Rows taken at a time, so that they stay in cache from one step to the next.
BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Outcome:
    """The best strategy that each player found, and the bound that it proves."""

    weights: Array
    upper: float
    density: Array
    lower: float
    n_iter: int


class _Incumbents:
    """The best strategies offered so far.

    The rows in play hold a `share` of the weight, and the others add a `fixed` moment.
    """

    def __init__(
        self,
        keep: float,
        caps: Array | None,
        share: float = 1,
        fixed: Array | float = 0,
    ) -> None:
        self.keep, self.caps, self.share, self.fixed = keep, caps, share, fixed
        self.upper, self.lower = np.inf, -np.inf

    def moment(self, Z: Array, weights: Array) -> Array:
        return self.share * second_moment(Z, weights) + self.fixed

    def offer_weights(self, weights: Array, moment: Array) -> float:
        value = float(np.linalg.eigvalsh(moment)[-1])
        if value < self.upper:
            self.weights, self.upper = weights, value
        return value

    def offer_density(self, density: Array, scores: Array) -> float:
        value, threshold = trimmed_mean(scores, self.keep, self.caps)
        value = self.share * value + float(np.sum(density * self.fixed))
        if value > self.lower:
            self.density, self.lower = density, value
        return threshold


class _Average:
    """A running weighted average of several arrays."""

    def __init__(self) -> None:
        self.total = 0.0
        self.values: tuple[Array, ...] = ()

    def add(self, weight: float, *values: Array) -> tuple[Array, ...]:
        self.total += weight
        rate = weight / self.total
        pairs = zip(self.values or values, values, strict=True)
        self.values = tuple(old + rate * (new - old) for old, new in pairs)
        return self.values


def play(
    Z: Array,
    keep: float,
    caps: Array | None = None,
    *,
    tol: float,
    max_iter: int,
    start: Outcome | None = None,
    free: Array | None = None,
) -> Outcome:
    """Solve the game on the columns of Z, which is (k, n), in the precision of Z.

    Stops when the bounds are within `tol`. `start` is the outcome of a game in the
    first few of these directions. If only the `free` rows may lose weight, the lower
    bound holds only for such weights.
    """
    if free is None:
        return _play(Z, _Incumbents(keep, caps), tol, max_iter, start)
    full = np.ones(len(free)) if caps is None else caps
    masses = full * ~free
    own, fixed = keep - masses.sum(), second_moment(Z, masses / keep)
    best = _Incumbents(own, None if caps is None else caps[free], own / keep, fixed)
    start = start and replace(start, weights=start.weights[free] / best.share)
    Z = Z.compress(free, axis=1)
    found = _play(Z, best, tol, max_iter, start)
    masses[free] = as_masses(found.weights, own, full[free])
    return replace(found, weights=masses / keep)


def _play(
    Z: Array, best: _Incumbents, tol: float, max_iter: int, start: Outcome | None
) -> Outcome:
    n_iter = 0
    for n_iter, _ in enumerate(_iterations(Z, best, start), start=1):
        if best.upper <= max(best.lower, 0) * (1 + tol) or n_iter >= max_iter:
            break
    return Outcome(best.weights, best.upper, best.density, best.lower, n_iter)


def _iterations(Z: Array, best: _Incumbents, start: Outcome | None) -> Iterator[None]:
    """Offer ever better strategies to `best`, pausing after each iteration."""
    # Open with M = I/k and its best response, which settles most easy games.
    density = np.eye(len(Z)) / len(Z)
    scores = np.einsum("ij,ij->j", Z, Z) / len(Z)
    weights, threshold = best_response(scores, best.keep, best.caps)
    best.offer_density(density, scores)
    best.offer_weights(weights, best.moment(Z, weights))
    yield

    # Long rows start light, so that the first moments have the optimum's scale.
    weights = np.maximum(scores / threshold, 1, dtype=float) ** -2.0
    weights *= (1 if best.caps is None else best.caps) / best.keep
    if start is not None:
        earlier = np.pad(start.density, (0, len(Z) - len(start.density)))
        density = FRESH_SHARE * density + (1 - FRESH_SHARE) * earlier
        weights = FRESH_SHARE * weights + (1 - FRESH_SHARE) * start.weights
    length = float(FIRST_RESTART)
    while True:
        weights, density = yield from _run_until_restart(
            Z, best, weights, density, int(length)
        )
        length *= RESTART_GROWTH


def _run_until_restart(
    Z: Array, best: _Incumbents, weights: Array, density: Array, length: int
) -> Generator[None, None, tuple[Array, Array]]:
    """Play on from a pair of strategies, and return the average pair."""
    log_shares = np.log(weights if best.caps is None else weights / best.caps)
    log_density = _matrix_log(density)
    loss, move = np.zeros_like(weights), np.zeros_like(density)
    average, step_scale = _Average(), 1.0
    for step in range(1, length + 1):
        # Optimism: each side counts the latest payoff twice.
        weights = project(log_shares - loss, best.keep, best.caps)
        moment = best.moment(Z, weights)
        top = best.offer_weights(weights, moment)
        gain = MATRIX_STEP * moment / top

        factor = _gibbs_factor(log_density + step_scale * gain)
        scores = dual_scores(factor, Z)
        previous, density = density, factor.T @ factor
        threshold = best.offer_density(density, scores)

        last_move, move = move, density - previous
        step_scale = _next_step_scale(step_scale, last_move, move)
        # The rows in contention score near the threshold, which can dwarf the value.
        scaled = scores / max(threshold, best.upper)
        loss = step_scale * ROW_STEP * np.minimum(scaled, MAX_LOSS)
        log_shares -= loss
        log_density += step_scale * gain

        # Iterates circle the equilibrium; their average, favouring late ones, nears it.
        mean_weights, mean_moment, mean_density, mean_scores = average.add(
            step * step_scale * best.upper / top, weights, moment, density, scores
        )
        best.offer_weights(mean_weights, mean_moment)
        best.offer_density(mean_density, mean_scores)
        yield
    return mean_weights, mean_density


def dual_scores(factor: Array, Z: Array) -> Array:
    """zᵀMz for each column of Z, where M = FᵀF."""
    factor, scores = factor.astype(Z.dtype), np.empty(Z.shape[1])
    for start in range(0, len(scores), BLOCK_ROWS):
        block = factor @ Z[:, start : start + BLOCK_ROWS]
        scores[start : start + BLOCK_ROWS] = np.einsum("ij,ij->j", block, block)
    return scores


def second_moment(Z: Array, weights: Array) -> Array:
    """Σ wᵢ zᵢ zᵢᵀ over the columns of Z."""
    moment, roots = np.zeros((len(Z), len(Z))), np.sqrt(weights).astype(Z.dtype)
    for start in range(0, len(weights), BLOCK_ROWS):
        block = Z[:, start : start + BLOCK_ROWS] * roots[start : start + BLOCK_ROWS]
        moment += block @ block.T
    return moment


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


def _matrix_log(density: Array) -> Array:
    values, vectors = np.linalg.eigh(density)
    return vectors * np.log(np.maximum(values, np.finfo(float).eps)) @ vectors.T


def _next_step_scale(step_scale: float, last_move: Array, move: Array) -> float:
    lengths = np.linalg.norm(last_move) * np.linalg.norm(move)
    if np.vdot(last_move, move) < REVERSAL * lengths:
        return step_scale * SLOW_DOWN
    return min(step_scale * SPEED_UP, MAX_STEP_SCALE)
