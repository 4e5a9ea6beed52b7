"""The reweighting loop: trim first, then give back.

1. Trim. Find weights w that sum to 1, none above 1/((1 − ε)n), and minimise

       s₀² = λmax(Σ wᵢ (zᵢ − μ₀)(zᵢ − μ₀)ᵀ),   where μ₀ = Σ wᵢzᵢ.

   For a fixed μ₀ this is the SDP (3.2) of Cheng, Diakonikolas and Ge, "High-Dimensional
   Robust Mean Estimation in Nearly-Linear Time", whose win-win loop moves μ₀. Whatever
   the bad rows, μ₀ ends O(σ√ε) from the good rows' mean.
2. Score each row by the dual, zᵀMz, and test the scores for a group that stands apart.
3. Give the other rows their weight back, lowest score first, while the mean stays
   within `max_shift`·s₀√ε of μ₀.

The guarantee comes from steps 1 and 3, and step 2 only adds accuracy. It runs first all
the same: if no direction stands out in the rows that it leaves, they are a good primal
already, and there is nothing to solve. `doc/robust_means.md` has the proof.
"""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from .._typing import Array, Progress
from ..sdp._internal import (
    BLOCK_WIDTH,
    Spectrum,
    Subspace,
    as_masses,
    density_factor,
    dual_scores,
    play,
    trimmed_mean,
)
from ._assumptions import TAIL_ALLOWANCE, normal_core
from ._group_search import Group, GroupSearch
from ._groups import modes
from ._inliers import MAX_GAME_LENGTH, ROUGH_GAP, Inliers, about
from ._path import Path

# Giving back moves the mean far more than the last few percent of the gap could.
TRIM_GAP = 0.05
# An effect of this many standard errors is significant.
Z_SCORE = 4.0


@dataclass(frozen=True)
class Trimmed:
    """A primal with its spectrum, and a dual with its scores. No `factor` means I/d."""

    masses: Array
    spectrum: Spectrum
    factor: Array | None
    scores: Array


class Reweighting:
    """One fit. Variances are in the unit of the pruned rows, and masses in their caps.

    Attributes
    ----------
    masses, spectrum : each row's mass in the result, and the top of their spectrum.
    allowed : the top variance that the result was allowed.
    search : the groups that stand apart, and last any rows that a limit held back.
    """

    def __init__(
        self,
        inliers: Inliers,
        max_shift: float,
        tol: float,
        max_iter: int,
        progress: Progress,
    ) -> None:
        self.inliers, self.search = inliers, GroupSearch(inliers)
        self.pruned, self.assumed = inliers.pruned, inliers.assumed
        self.backend, self.noise = inliers.backend, inliers.noise
        self.max_shift, self.tol, self.max_iter = max_shift, tol, max_iter
        self.n_iter, self.converged, self.progress = 0, True, progress
        self._subspace = Subspace(self.backend.rows, tol)
        self._gap = max(tol, TRIM_GAP * min(max_shift, 1))

    def run(self) -> None:
        """Remove groups, and then trim and give back unless the rest are safe as is."""
        inliers, full_spectrum = self.inliers, self.inliers.spectrum
        self.progress(f"measured the spectrum of {len(inliers.masses)} rows")
        may_trim = self.pruned.bad > 0 and full_spectrum.top > 0
        if may_trim and not inliers.within_noise:
            self._remove_groups()
        self.masses, self.spectrum = inliers.masses, inliers.spectrum
        self.allowed = self.noise.top
        if not may_trim or (self.max_shift >= 1 and inliers.within_noise):
            return
        # Such rows should have no more variance than sampling noise gives.
        light_tails = self.assumed.bounded or self.noise.looks_normal(inliers.drawn)
        if self.max_shift == np.inf and not self.assumed.bounded:
            self.allowed = self.spectrum.top
        elif light_tails or not self._inliers_within_limits():
            trimmed = self._trim(full_spectrum, light_tails)
            self._give_back(trimmed, light_tails)

    def adopt(self, other: "Reweighting", shares: Array) -> None:
        """Take on the result of a run on the same rows, each scaled by its share."""
        self.inliers.measure(other.inliers.masses)
        self.search = replace(other.search, inliers=self.inliers)
        self.masses, self.converged = other.masses * shares, other.converged
        self.spectrum = self._spectrum(self.masses / self.masses.sum())
        self.allowed = max(self.allowed, self.spectrum.top)
        self.n_iter += other.n_iter

    def hold(self, scores: Array) -> None:
        """Hold back the rows with positive scores, highest first, down to the floor."""
        rows = np.flatnonzero(scores)
        rows = rows[np.argsort(-scores[rows])]
        rows = rows[self.masses[rows].cumsum() <= self.masses.sum() - self.pruned.floor]
        if len(rows):
            self.masses = self.masses.copy()
            self.masses[rows] = 0
            self.spectrum = self._spectrum(self.masses / self.masses.sum())
            self.allowed = max(self.allowed, self.spectrum.top)

    @property
    def over_bound(self) -> bool:
        """Whether the inliers have more variance than the assumptions allow."""
        return self.assumed.bounded and not self.inliers.within_noise

    # Step 1: trim.

    def _trim(self, spectrum: Spectrum, light_tails: bool) -> Trimmed:
        """Choose a first subspace and centre, and trim by norm if that is enough."""
        keep, caps = self.pruned.keep, self.pruned.rows.caps
        weights, _, level = self.noise.trimmed_by_norm
        level = max(level, self.noise.top_of(keep)) if self.max_shift >= 1 else 0.0
        self._grow(spectrum, max(level, spectrum.top / 2))
        if light_tails:
            self._subspace.extend(self.inliers.axes(self.inliers.search_level))
        Z = self._subspace.coordinates
        center = modes(Z[:, self.inliers.sample])
        along_top = trimmed_mean((Z[0] - center[0]) ** 2, keep, caps)[0]
        if along_top < level and not light_tails:
            # The top direction is a few long rows, and there may be thousands like it.
            spectrum = self._spectrum(weights, level)
            if spectrum.top <= (1 + self._gap) * level:
                return Trimmed(self._masses(weights), spectrum, None, self.pruned.norms)
            self._grow(spectrum, max(level, spectrum.top / 2))
        return self._win_win(center, level)

    def _win_win(self, center: Array, level: float) -> Trimmed:
        """Solve (3.2) on all the rows, in a growing subspace, about a moving centre.

        A primal whose variance is down to `level` ends the loop. So does a dual that
        shows that no weights do much better about the primal's own mean. Otherwise the
        centre was off, and that mean is nearer, or the subspace lacked a direction.
        """
        keep, caps = self.pruned.keep, self.pruned.rows.caps
        game, gap = None, self._gap
        while True:
            Z = self._subspace.coordinates
            center = np.append(center, modes(Z[len(center) :, self.inliers.sample]))
            game = play(
                about(Z, center),
                keep,
                caps,
                tol=gap / 2,
                max_iter=MAX_GAME_LENGTH,
                start=game,
            )
            center, factor = Z @ game.weights, density_factor(game.density)
            scores = dual_scores(factor, about(Z, center))
            value = max(trimmed_mean(scores, keep, caps)[0], level)
            spectrum = self._spectrum(game.weights, value / 2)
            self._report("solved the SDP")
            converged = spectrum.top <= (1 + self._gap) * value
            if converged or self.n_iter >= self.max_iter:
                self.converged = converged
                factor = factor @ self._subspace.basis
                return Trimmed(self._masses(game.weights), spectrum, factor, scores)
            self._grow(spectrum, value)
            gap = max(self._gap, (1 - value / spectrum.top) / 2)

    # Step 2: test the dual's scores.

    def _remove_groups(self) -> None:
        inliers, search = self.inliers, self.search
        self.noise.count_repeats(inliers.sample, inliers.spectrum.top)
        while (
            not inliers.within_noise
            and self.n_iter < self.max_iter
            and search.remove_a_group()
        ):
            self._report(f"{np.count_nonzero(search.groups[-1].rows)} rows stand apart")

    # Step 3: give back.

    def _inliers_within_limits(self) -> bool:
        """Whether a rough solve on a sample puts the inliers within the limits.

        Their variance is then near a dual's value, which is a guarantee in itself.
        """
        if self.max_shift < 1:
            return False
        Z = self.inliers.sampled(self.noise.bulk)[1]
        epsilon, n = self.pruned.bad_share, Z.shape[1]
        sampled = len(self.inliers.sample) < round(self.pruned.rows.mass)
        margin = sampled * Z_SCORE * sqrt(epsilon / n)  # a sample may hold more poison
        keep = max((1 - epsilon - margin) * n, 1)
        Z = about(Z, Z @ np.full(n, 1 / n, Z.dtype))
        game = play(Z, keep, tol=ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        scores = dual_scores(density_factor(game.density), about(Z, Z @ game.weights))
        shift, variance = self._limits(trimmed_mean(scores, keep)[0])
        if self.spectrum.top > variance:
            return False
        rows = self.backend.rows.take(self.inliers.drawn)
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

    def _give_back(self, trimmed: Trimmed, light_tails: bool) -> None:
        """Go from the trimmed weights toward `inliers`, as far as the limits allow."""
        variance = trimmed.spectrum.top
        shift = self._limits(variance)[0]
        in_subspace = self._limit_variance(trimmed, light_tails)
        path = Path.by_score(trimmed.masses, self.inliers.masses, trimmed.scores)
        path = path if self.max_shift else path.first(0)

        rows, origin = self.backend.rows, trimmed.spectrum.mean
        while True:
            if self.spectrum.top > in_subspace:
                path = path.within_variance(self._coordinates(trimmed), in_subspace)
            measured = np.array_equal(path.end, self.masses)
            if not measured or np.linalg.norm(self.spectrum.mean - origin) > shift:
                path = path.within_shift(rows, origin, shift)
            if path.end.sum() < self.pruned.floor:  # the groups and the trim together
                path = path.first(0)
            if np.array_equal(path.end, self.masses):
                break
            self.masses = path.end
            self.spectrum = self._spectrum(self.masses / self.masses.sum())
            if self.spectrum.top <= (1 + self._gap) * max(self.allowed, variance):
                break
            self._grow(self.spectrum, self.allowed)
        if not self.assumed.bounded:
            self.allowed = max(self.allowed, self.spectrum.top)
        if (held := self.masses < self.inliers.masses / 2).any():
            self.search.groups.append(Group(held, trimmed.factor))

    def _limit_variance(self, trimmed: Trimmed, light_tails: bool) -> float:
        """Set the top variance allowed, and give the limit within the subspace."""
        variance, Z = trimmed.spectrum.top, self._coordinates(trimmed)
        trimmed_to_noise = variance <= (1 + self._gap) * self.noise.top_of(
            self.pruned.keep
        )
        one_sided = trimmed_to_noise and _is_one_sided(
            Z, self.inliers.masses - trimmed.masses
        )
        if self.assumed.sigma is None and not (light_tails and one_sided):
            self.allowed = self._limits(variance)[1]
            return self.allowed
        room = 1 if self.assumed.bounded else max(self.max_shift, 1) ** 2
        self.allowed = room * self.noise.top
        # These few directions are less noisy than the whole space.
        edge = (
            1 + sqrt((len(Z) - 1) / (self.noise.ess_ratio * self.inliers.masses.sum()))
        ) ** 2
        if one_sided:  # cutting poison among the good rows also cuts their tail
            edge *= normal_core(1 - self.pruned.bad_share / 2, len(Z))
        limit = room * self.noise.bulk * edge if trimmed_to_noise else variance
        return max(limit, self.noise.floor)

    # Helpers.

    def _spectrum(self, weights: Array, level: float = np.inf) -> Spectrum:
        """The top of the spectrum, which may be rough if it is twice a level."""
        count = max(BLOCK_WIDTH, len(self._subspace) // 2)
        return self.backend.spectrum(
            weights, count, centered=True, rtol=self.tol, above=2 * level
        )

    def _grow(self, spectrum: Spectrum, level: float) -> None:
        self._subspace.extend(spectrum.over(level))

    def _coordinates(self, trimmed: Trimmed) -> Array:
        center = self._subspace.basis @ trimmed.spectrum.mean
        return about(self._subspace.coordinates, center)

    def _masses(self, weights: Array) -> Array:
        return as_masses(weights, self.pruned.keep, self.pruned.rows.masses)

    def _report(self, message: str) -> None:
        self.n_iter += 1
        self.progress(f"round {self.n_iter}: {message}")


def _is_one_sided(Z: Array, masses: Array) -> bool:
    """Whether some rows move the mean more than they would with random signs."""
    masses = masses.clip(0)
    by_chance = masses**2 @ np.einsum("ij,ij->j", Z, Z)
    return bool(
        np.sum((Z @ masses) ** 2) > by_chance * (1 + 2 * Z_SCORE / sqrt(len(Z)))
    )
