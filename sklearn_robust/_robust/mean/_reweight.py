"""The mean as a problem for the loop: its trimmed fit, and the limit on its shift.

Trimming finds weights w that sum to 1, none above 1/((1 − ε)n), and minimise

    s₀² = λmax(Σ wᵢ (zᵢ − μ₀)(zᵢ − μ₀)ᵀ),   where μ₀ = Σ wᵢzᵢ.

For a fixed μ₀ this is the SDP (3.2) of Cheng, Diakonikolas and Ge, "High-Dimensional
Robust Mean Estimation in Nearly-Linear Time", whose win-win loop moves μ₀. Whatever the
bad rows, μ₀ ends O(σ√ε) from the good rows' mean. The dual M scores each row by zᵀMz.
Rows regain weight while the mean stays within `max_shift`·s₀√ε of μ₀.
`doc/robust_means.md` has the proof.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from ..._typing import Array
from ...sdp._internal import (
    BLOCK_WIDTH,
    Spectrum,
    Subspace,
    as_masses,
    density_factor,
    dual_scores,
    highest_kept,
    play,
    trimmed_mean,
)
from ..loop import Path, modes
from ._assumptions import TAIL_ALLOWANCE, normal_core
from ._inliers import MAX_GAME_LENGTH, ROUGH_GAP, SAMPLE_SIZE, Inliers, about

# Giving back moves the mean far more than the last few percent of the gap could.
TRIM_GAP = 0.05
# An effect of this many standard errors is significant.
Z_SCORE = 4.0
# Of many rows, this many times the mass to be trimmed contends under each score.
CONTENTION = 2.0


@dataclass(frozen=True)
class Trimmed:
    """A primal with its spectrum, and each row's score under the dual."""

    masses: Array
    spectrum: Spectrum
    scores: Array


class Reweighting(Inliers):
    """One fit. Variances are in the unit of the pruned rows, and masses in their caps.

    Attributes
    ----------
    trimmed : the trimmed fit, if one was needed.
    allowed : the top variance that the result is allowed.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.trimmed: Trimmed | None = None
        self.converged, self.allowed = True, self.noise.top
        self._subspace = Subspace(self.backend.rows, self.tol)
        self._gap = max(self.tol, TRIM_GAP * min(self.max_shift, 1))
        self._measured: tuple[Array, Spectrum] = self.inliers, self.inlier_spectrum

    @property
    def over_bound(self) -> bool:
        """Whether the inliers have more variance than the assumptions allow."""
        return self.assumed.bounded and not self.within_noise

    def spectrum(self, masses: Array) -> Spectrum:
        """That of the rows with some masses, which is kept for the next call."""
        if np.array_equal(masses, self.inliers):
            return self.inlier_spectrum
        if not np.array_equal(masses, self._measured[0]):
            self._measured = masses, self._spectrum(masses)
        return self._measured[1]

    def trim(self) -> tuple[Array, Array] | None:
        """Inliers that are as good a primal leave nothing to solve."""
        self.allowed = self.noise.top
        if not self.full_spectrum.top or (self.max_shift >= 1 and self.within_noise):
            return None
        if self.max_shift == np.inf and not self.assumed.bounded:
            return None
        # Such rows should have no more variance than sampling noise gives.
        self._light_tails = self.assumed.bounded or self.look_normal
        if not self._light_tails and self._inliers_within_limits():
            return None
        self.trimmed = self._trim(self.full_spectrum, self._light_tails)
        return self.trimmed.masses, self.trimmed.scores

    def limit(self, path: Path) -> Path:
        """Go from the trimmed weights toward the inliers', as far as is allowed."""
        trimmed = self.trimmed
        assert trimmed is not None
        variance, origin = trimmed.spectrum.top, trimmed.spectrum.mean
        shift = self._limits(variance)[0]
        in_subspace = self._limit_variance(trimmed, self._light_tails)
        path = path if self.max_shift else path.first(0)
        masses, spectrum = self.inliers, self.inlier_spectrum
        while True:
            if spectrum.top > in_subspace:
                path = path.within_variance(self._coordinates(trimmed), in_subspace)
            measured = np.array_equal(path.end, masses)
            if not measured or np.linalg.norm(spectrum.mean - origin) > shift:
                path = path.within_shift(self.backend.rows, origin, shift)
            if path.end.sum() < self.pruned.floor:  # the groups and the trim together
                path = path.first(0)
            if np.array_equal(path.end, masses):
                return path
            spectrum = self.spectrum(masses := path.end)
            if spectrum.top <= (1 + self._gap) * max(self.allowed, variance):
                return path
            self._grow(spectrum, self.allowed)

    def _trim(self, spectrum: Spectrum, light_tails: bool) -> Trimmed:
        """Choose a first subspace and centre, and trim by norm if that is enough."""
        keep, caps = self.pruned.keep, self.pruned.rows.caps
        weights, _, level = self.noise.trimmed_by_norm
        level = max(level, self.noise.top_of(keep)) if self.max_shift >= 1 else 0.0
        self._grow(spectrum, max(level, spectrum.top / 2))
        if light_tails:
            self._subspace.extend(self.axes(self.search_level))
        Z = self._subspace.coordinates
        center = modes(Z[:, self.sample])
        along_top = trimmed_mean((Z[0] - center[0]) ** 2, keep, caps)[0]
        if along_top < level and not light_tails:
            # The top direction is a few long rows, and there may be thousands like it.
            spectrum = self._spectrum(weights, level)
            if spectrum.top <= (1 + self._gap) * level:
                return Trimmed(self._masses(weights), spectrum, self.pruned.norms)
            self._grow(spectrum, max(level, spectrum.top / 2))
        return self._win_win(center, level)

    def _win_win(self, center: Array, level: float) -> Trimmed:
        """Solve (3.2) on all the rows, in a growing subspace, about a moving centre.

        A primal whose variance is down to `level` ends the loop. So does a dual that
        shows that no weights do much better about the primal's own mean. Otherwise the
        centre was off, and that mean is nearer, or the subspace lacked a direction.
        The set of rows that are free to lose weight grows as the subspace does. Each
        dual is valued on all the rows, so a row that was wrongly held is found.
        """
        keep, caps = self.pruned.keep, self.pruned.rows.caps
        game, gap, scores = None, self._gap, None
        free = np.zeros(self.pruned.rows.n, bool)
        while True:
            Z = self._subspace.coordinates
            center = np.append(center, modes(Z[len(center) :].take(self.sample, 1)))
            free |= self._contenders(about(Z, center), scores)
            game = play(
                about(Z, center),
                keep,
                caps,
                tol=gap / 2,
                max_iter=MAX_GAME_LENGTH,
                start=game,
                free=None if free.all() else free,
            )
            center = np.einsum("ij,j->i", Z, game.weights)  # `@` would widen all of Z
            factor = density_factor(game.density)
            scores = dual_scores(factor, about(Z, center))
            value = max(trimmed_mean(scores, keep, caps)[0], level)
            spectrum = self._spectrum(game.weights, value / 2)
            self.report("solved the SDP")
            converged = spectrum.top <= (1 + self._gap) * value
            if converged or self.n_iter >= self.max_iter:
                self.converged = converged
                return Trimmed(self._masses(game.weights), spectrum, scores)
            self._grow(spectrum, value)
            gap = max(self._gap, (1 - value / spectrum.top) / 2)

    def _contenders(self, Z: Array, scores: Array | None) -> Array | bool:
        """The rows that are long, or score high under the last dual or the top axis."""
        rows = self.pruned.rows
        safe = rows.mass - CONTENTION * (rows.mass - self.pruned.keep)
        if rows.n <= SAMPLE_SIZE or not 0 < safe < rows.mass:
            return True
        both = np.einsum("ij,ij->j", Z, Z), Z[0] ** 2 if scores is None else scores
        return np.any([s >= highest_kept(s, safe, rows.caps) for s in both], axis=0)

    def _inliers_within_limits(self) -> bool:
        """Whether a rough solve on a sample puts the inliers within the limits.

        Their variance is then near a dual's value, which is a guarantee in itself.
        """
        if self.max_shift < 1:
            return False
        Z = self.sampled(self.noise.bulk)[1]
        epsilon, n = self.pruned.bad_share, Z.shape[1]
        sampled = len(self.sample) < round(self.pruned.rows.mass)
        margin = sampled * Z_SCORE * sqrt(epsilon / n)  # a sample may hold more poison
        keep = max((1 - epsilon - margin) * n, 1)
        Z = about(Z, Z @ np.full(n, 1 / n, Z.dtype))
        game = play(Z, keep, tol=ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        scores = dual_scores(density_factor(game.density), about(Z, Z @ game.weights))
        shift, variance = self._limits(trimmed_mean(scores, keep)[0])
        if self.inlier_spectrum.top > variance:
            return False
        rows = self.backend.rows.take(self.drawn)
        if np.linalg.norm(rows.combine(game.weights - 1 / n)) > (1 - ROUGH_GAP) * shift:
            return False
        self.allowed = variance
        return True

    def _limits(self, trimmed: float) -> tuple[float, float]:
        """The shift and the top variance allowed, if s₀² is `trimmed`."""
        if not (trimmed := max(trimmed, self.noise.floor)):
            return 0.0, 0.0
        epsilon, room = self.pruned.bad_share, self.max_shift
        # At the default, a little more than trimming takes from a normal sample.
        added = (TAIL_ALLOWANCE / normal_core(1 - epsilon) - 1) * trimmed
        if self.assumed.trusted is not None:  # they show what an honest tail adds
            added = min(added, max(self.noise.top - trimmed, 0))
        return room * sqrt(trimmed * epsilon), trimmed + room * room * added

    def _limit_variance(self, trimmed: Trimmed, light_tails: bool) -> float:
        """Set the top variance allowed, and give the limit within the subspace."""
        variance, Z = trimmed.spectrum.top, self._coordinates(trimmed)
        trimmed_to_noise = variance <= (1 + self._gap) * self.noise.top_of(
            self.pruned.keep
        )
        one_sided = trimmed_to_noise and _is_one_sided(Z, self.inliers - trimmed.masses)
        if self.assumed.sigma is None and not (light_tails and one_sided):
            self.allowed = self._limits(variance)[1]
            return self.allowed
        room = 1 if self.assumed.bounded else max(self.max_shift, 1) ** 2
        self.allowed = room * self.noise.top
        # These few directions are less noisy than the whole space.
        edge = (
            1 + sqrt((len(Z) - 1) / (self.noise.ess_ratio * self.inliers.sum()))
        ) ** 2
        if one_sided:  # cutting poison among the good rows also cuts their tail
            edge *= normal_core(1 - self.pruned.bad_share / 2, len(Z))
        limit = room * self.noise.bulk * edge if trimmed_to_noise else variance
        return max(limit, self.noise.floor)

    def _spectrum(self, weights: Array, level: float = np.inf) -> Spectrum:
        count = max(BLOCK_WIDTH, len(self._subspace) // 2)
        return self.spectrum_of(weights, count, level)

    def _grow(self, spectrum: Spectrum, level: float) -> None:
        self._subspace.extend(spectrum.over(level))

    def _coordinates(self, trimmed: Trimmed) -> Array:
        center = self._subspace.basis @ trimmed.spectrum.mean
        return about(self._subspace.coordinates, center)

    def _masses(self, weights: Array) -> Array:
        return as_masses(weights, self.pruned.keep, self.pruned.rows.masses)


def _is_one_sided(Z: Array, masses: Array) -> bool:
    """Whether some rows move the mean more than they would with random signs."""
    masses = masses.clip(0)
    pull = np.einsum("ij,j->i", Z, masses)
    by_chance = masses**2 @ np.einsum("ij,ij->j", Z, Z)
    return bool(np.sum(pull**2) > by_chance * (1 + 2 * Z_SCORE / sqrt(len(Z))))
