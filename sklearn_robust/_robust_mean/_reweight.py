"""The reweighting loop: trim first, then give back.

1. Trim. The win-win loop of Cheng, Diakonikolas and Ge finds weights w, none above
   1/((1 − ε)n), that minimise the top variance s₀² = λmax(Σ wᵢ (zᵢ − μ₀)(zᵢ − μ₀)ᵀ)
   about their own mean μ₀. Whatever the bad rows, μ₀ is O(σ√ε) from the good rows'.
2. Score each row by the dual, zᵀMz, and test the scores for a group that stands apart.
3. Give the other rows their weight back, lowest score first, while the mean stays
   within `max_shift`·s₀√ε of μ₀.

The guarantee comes from steps 1 and 3, and step 2 only adds accuracy. It runs first all
the same: if no direction stands out in the rows that it leaves, they are a good primal
already, and there is nothing to solve. `doc/robust_means.md` has the proof.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import sqrt

import numpy as np

from .._typing import Array, Progress
from ..sdp._backends import BLOCK_WIDTH, Spectrum, make_backend
from ..sdp._game import (
    density_factor,
    dual_response,
    dual_scores,
    play,
    second_moment,
)
from ..sdp._simplex import trimmed_mean
from ..sdp._subspace import Subspace
from ._assumptions import Assumptions, normal_core
from ._groups import Tail, modes
from ._noise import MANY_COLUMNS, Noise
from ._path import Path
from ._prune import Pruned, count_plausible

# Giving back moves the mean far more than the last few percent of the gap could.
ENOUGH_GAP = 0.05
# A rough solve, which only scores rows or shows that none need go, stops at this gap.
ROUGH_GAP = 0.1
# Iterations in one game, after which it is better to look at the spectrum again.
MAX_GAME_LENGTH = 50
# Real tails may hold this many times the variance that a dual or a normal law accounts
# for. A larger factor leaves few more clean tables alone, and lets more poison in.
TAIL_ALLOWANCE = 1.45
# A dual that may drop only this share of ε can't drop a large group, and shows it.
PROBE_SHARE = 1 / 3
# Rows enough to show any group that matters. More are looked at through a sample first.
SAMPLE_SIZE = 2**14
# So many standard errors are more than luck.
LUCK = 4.0
# A group larger than ε allows is a kind of good row, unless it holds this many times
# the variance of the rest.
DOMINANCE = 3.0


@dataclass(frozen=True)
class Group:
    """A mask of rows, the dual's `factor` that showed them, and their `variance`."""

    rows: Array
    factor: Array | None
    variance: float = np.inf


@dataclass(frozen=True)
class Trimmed:
    """A primal with its spectrum, and a dual with its scores. No `factor` means I/d."""

    masses: Array
    spectrum: Spectrum
    factor: Array | None
    scores: Array


@dataclass
class Reweighting:
    """One fit. Variances are in the unit of the pruned rows, and masses in their caps.

    Attributes
    ----------
    alive, alive_spectrum : each row's cap, or zero in a group that stands apart.
    masses, spectrum : each row's mass in the result.
    groups : the rows that stand apart, and last any that a limit held back.
    oversize : the mass of a group that stands apart, but is too large to remove.
    allowed : the top variance that the result was allowed.
    at_noise : whether that was the variance of sampling noise.
    """

    pruned: Pruned
    assumed: Assumptions
    max_shift: float
    tol: float
    max_iter: int
    rng: np.random.Generator
    progress: Progress
    groups: list[Group] = field(default_factory=list)
    oversize: float = 0.0
    n_iter: int = 0
    converged: bool = True
    at_noise: bool = False
    alive: Array = field(init=False)
    masses: Array = field(init=False)
    spectrum: Spectrum = field(init=False)
    _probed: tuple[Array, Array] | None = None

    def __post_init__(self) -> None:
        self.backend = make_backend(self.pruned.rows, self.rng)
        self.noise = Noise(self.pruned, self.assumed, self.tol, self.rng)
        self._subspace = Subspace(self.backend.rows, self.tol)
        rows = self.pruned.rows
        # A sample of over half the rows would save too little.
        size = SAMPLE_SIZE if rows.n > 2 * SAMPLE_SIZE else 2 * SAMPLE_SIZE
        self._sample = rows.draw(size, self.rng)
        self._gap = max(self.tol, ENOUGH_GAP * min(self.max_shift, 1))

    def run(self) -> None:
        self._measure(self.pruned.rows.masses)
        self.progress(f"measured the spectrum of {len(self.alive)} rows")
        if not (self.pruned.bad and self.spectrum.top):
            return
        of_all = self.spectrum
        if not self._settled:
            self.noise.count_repeats(self._sample, of_all.top)
            self._remove_groups()
        self.allowed = self.noise.top
        if self.max_shift >= 1 and self._settled:
            return
        self.at_noise = self.assumed.bounded or self.noise.looks_normal(self._drawn)
        if self.max_shift == np.inf and not self.assumed.bounded:
            self.allowed, self.at_noise = self.spectrum.top, False
        elif self.at_noise or not self._all_would_return():
            self._give_back(self._trim(of_all))

    # Step 1: trim.

    def _trim(self, spectrum: Spectrum) -> Trimmed:
        """Solve (3.2) on all the rows, in a growing subspace, about a moving centre.

        A good primal ends the loop, and so does a dual that shows that no weights do
        much better about the primal's own mean. Otherwise the centre was off, and that
        mean is nearer, or the subspace lacked a direction, which joins it.
        """
        keep, caps = self.pruned.keep, self.pruned.rows.caps
        weights, _, level = self.noise.nearest
        level = max(level, self.noise.top_of(keep)) if self.max_shift >= 1 else 0.0
        self._grow(spectrum, max(level, spectrum.top / 2))
        if self.at_noise:
            self._grow(self._wide_spectrum(self._faint), self._faint)
        Z = self._subspace.coordinates
        center = modes(Z[:, self._sample])
        along_top = trimmed_mean((Z[0] - center[0]) ** 2, keep, caps)[0]
        if along_top < level and not self.at_noise:
            # The top direction is a few long rows, and there may be thousands like it.
            spectrum = self._spectrum(weights, level)
            if spectrum.top <= (1 + self._gap) * level:
                return Trimmed(self._masses(weights), spectrum, None, self.pruned.norms)
            self._grow(spectrum, max(level, spectrum.top / 2))

        game, gap = None, self._gap
        while True:
            Z = self._subspace.coordinates
            center = np.append(center, modes(Z[len(center) :, self._sample]))
            game = play(
                _about(Z, center),
                keep,
                caps,
                tol=gap / 2,
                max_iter=MAX_GAME_LENGTH,
                start=game,
            )
            center, factor = Z @ game.weights, density_factor(game.density)
            scores = dual_scores(factor, _about(Z, center))
            value = max(trimmed_mean(scores, keep, caps)[0], level)
            spectrum = self._spectrum(game.weights, value / 2)
            self._report("solved the SDP")
            closed = spectrum.top <= (1 + self._gap) * value
            if closed or self.n_iter >= self.max_iter:
                self.converged = closed
                factor = factor @ self._subspace.basis
                return Trimmed(self._masses(game.weights), spectrum, factor, scores)
            self._grow(spectrum, value)
            gap = max(self._gap, (1 - value / spectrum.top) / 2)

    # Step 2: test the dual's scores.

    def _remove_groups(self) -> None:
        """Take out the groups that stand apart, unless they may be a rare category."""
        while not self._settled and self.n_iter < self.max_iter:
            if not self._remove_a_group():
                break
            self._report(f"{np.count_nonzero(self.groups[-1].rows)} rows stand apart")
        known, wide = self.assumed.sigma is not None, self.pruned.rows.d >= MANY_COLUMNS
        if known or self.assumed.suspicious or self.assumed.n_scaling is None:
            return
        if wide and self._settled:
            return  # however slight, they were all that stood out
        # A scaled column may hold all of its variance in one rare category.
        honest = TAIL_ALLOWANCE / self.pruned.unit / self.pruned.unit
        if harmless := [g.rows for g in self.groups if g.variance <= honest]:
            self.groups = [g for g in self.groups if g.variance > honest]
            back = np.any(harmless, axis=0)
            self._measure(np.where(back, self.pruned.rows.masses, self.alive))

    def _remove_a_group(self) -> bool:
        """Test the distances under one dual after another, and last under M = I/d."""
        rows = np.flatnonzero(self.alive)
        for dual, basis, Z, center in self._duals():
            drawn, whole = self._drawn, None
            for factor in _factors(dual, Z, self.pruned.bad_share):
                distances = _distances(factor, Z)
                if not np.array_equal(drawn, rows):
                    if not len(self._cuts(distances, drawn, factor, weighted=False)):
                        continue
                    if whole is None:
                        whole = self.backend.rows.where(self.alive > 0).project(basis)
                        whole = _about(whole.astype(np.float32), center)
                    distances = _distances(factor, whole)
                if self._remove_by(distances, rows, factor @ basis):
                    return True
        norms = self.pruned.norms[rows] / sqrt(self.pruned.rows.d)
        return self._remove_by(norms, rows, None)

    def _duals(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Those of SDPs on the sample that may drop no row, and then a few.

        With all of ε to spend, a dual would have no more cause to point at a group.
        """
        basis = self._wide_spectrum(self._faint).over(self._faint)
        Z, center = self._sampled(basis)
        n, bulk = Z.shape[1], self.noise.bulk
        yield dual_response(second_moment(Z, np.full(n, 1 / n)), bulk), basis, Z, center

        if len(wider := self._wide_spectrum(bulk).over(bulk)) != len(basis):
            basis, (Z, center) = wider, self._sampled(wider)
        self._probed = Z, center
        keep = (1 - PROBE_SHARE * self.pruned.bad_share) * n
        game = play(Z, keep, tol=2 * ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        yield density_factor(game.density), basis, Z, center

    @property
    def _drawn(self) -> Array:
        """The positions of the sample's rows that are alive."""
        return self._sample[self.alive[self._sample] > 0]

    def _sampled(self, basis: Array) -> tuple[Array, Array]:
        """The sample's coordinates about its centre, and that centre."""
        Z = self.backend.rows.take(self._drawn).project(basis).astype(np.float32)
        center = modes(Z)
        return _about(Z, center), center

    def _cuts(
        self, distances: Array, rows: Array, factor: Array | None, weighted: bool = True
    ) -> Array:
        """The distances beyond which a group stands apart, the clearest first."""
        if factor is None:
            widest = 1 / self.pruned.rows.d
        else:
            widest = np.linalg.eigvalsh(factor @ factor.T)[-1]
        masses = self.alive[rows] if weighted else np.ones(len(rows))
        usual = self.alive.sum() / np.count_nonzero(self.alive)
        counts = self.noise.row_worths[rows] * masses * (usual / masses.mean())
        normal_spread = sqrt(widest * self.noise.bulk / 2)
        return Tail(distances, masses, counts, normal_spread).cuts()

    def _remove_by(self, distances: Array, rows: Array, factor: Array | None) -> bool:
        """Remove the clearest group that some rows' distances show, if ε has room."""
        masses, scores = self.alive[rows], distances**2
        total, most = masses.sum(), count_plausible(self.pruned.bad)
        for cut in self._cuts(distances, rows, factor):
            inside = masses * (distances <= cut)
            left = inside.sum()
            rest = inside @ scores / left
            variance = masses @ scores / total - rest
            if self.pruned.total - left > most:
                # By its median, or a few far rows would make any large group dominant.
                held = (1 - left / total) * np.median(scores[distances > cut])
                if held <= DOMINANCE * max(rest, self.spectrum.values[1:2].sum()):
                    continue
                if left < self.pruned.floor:
                    self.oversize = max(self.oversize, total - left)
                    continue
            members = np.zeros(len(self.alive), dtype=bool)
            members[rows] = distances > cut
            before, self.oversize = self.spectrum.mean, 0.0
            self._measure(self.alive * ~members)
            between = np.sum((self.spectrum.mean - before) ** 2) * left / (total - left)
            self.groups.append(Group(members, factor, max(variance, between)))
            return True
        return False

    # Step 3: give back.

    def _all_would_return(self) -> bool:
        """Whether a rough solve on a sample puts the rows alive within the limits.

        Their variance is then near a dual's value, which is a guarantee in itself.
        """
        if self.max_shift < 1:
            return False
        bulk = self.noise.bulk
        Z, _ = self._probed or self._sampled(self._wide_spectrum(bulk).over(bulk))
        epsilon, n = self.pruned.bad_share, Z.shape[1]
        sampled = len(self._sample) < round(self.pruned.rows.mass)
        luck = sampled * LUCK * sqrt(epsilon / n)  # a sample may hold more poison
        keep = max((1 - epsilon - luck) * n, 1)
        Z = _about(Z, Z @ np.full(n, 1 / n, Z.dtype))
        game = play(Z, keep, tol=ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        scores = dual_scores(density_factor(game.density), _about(Z, Z @ game.weights))
        shift, variance = self._limits(trimmed_mean(scores, keep)[0])
        if self.spectrum.top > variance:
            return False
        rows = self.backend.rows.take(self._drawn)
        if np.linalg.norm(rows.combine(game.weights - 1 / n)) > (1 - ROUGH_GAP) * shift:
            return False
        self.allowed = variance
        return True

    def _limits(self, trimmed: float) -> tuple[float, float]:
        """The shift and the top variance allowed, if s₀² is `trimmed`."""
        if not trimmed:
            return 0.0, 0.0
        epsilon, room = self.pruned.bad_share, self.max_shift
        # At the default, a little more than trimming takes from a normal sample.
        added = TAIL_ALLOWANCE / normal_core(1 - epsilon) - 1
        added *= trimmed
        if self.assumed.trusted is not None:  # they show what an honest tail adds
            added = min(added, max(self.noise.top - trimmed, 0))
        return room * sqrt(trimmed * epsilon), trimmed + room * room * added

    def _give_back(self, trimmed: Trimmed) -> None:
        """Go from the trimmed weights toward `alive`, as far as the limits allow."""
        variance = trimmed.spectrum.top
        shift = self._limits(variance)[0]
        in_subspace = self._limit_variance(trimmed, self._coordinates(trimmed))
        path = Path.by_score(trimmed.masses, self.alive, trimmed.scores)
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
        if (held := self.masses < self.alive / 2).any():
            self.groups.append(Group(held, trimmed.factor))

    def _limit_variance(self, trimmed: Trimmed, Z: Array) -> float:
        """Set the top variance allowed, and give the limit within the subspace."""
        variance, known = trimmed.spectrum.top, self.assumed.sigma is not None
        reached = variance <= (1 + self._gap) * self.noise.top_of(self.pruned.keep)
        pulled = reached and _one_sided(Z, self.alive - trimmed.masses)
        self.at_noise = known or (self.at_noise and pulled)
        if not self.at_noise:
            self.allowed = self._limits(variance)[1]
            return self.allowed
        room = 1 if self.assumed.bounded else max(self.max_shift, 1) ** 2
        self.allowed = room * self.noise.top
        # These few directions are less noisy than the whole space.
        edge = (1 + sqrt((len(Z) - 1) / (self.noise.worth * self.alive.sum()))) ** 2
        if pulled:  # and to cut poison that overlaps the good rows is to cut their tail
            edge *= normal_core(1 - self.pruned.bad_share / 2, len(Z))
        return room * self.noise.bulk * edge if reached else variance

    # Spectra.

    @property
    def over_bound(self) -> bool:
        """Whether the rows alive have more variance than the assumptions allow."""
        return self.assumed.bounded and self.alive_spectrum.top > self.noise.top

    @property
    def _settled(self) -> bool:
        return self.spectrum.top <= self.noise.top

    @property
    def _faint(self) -> float:
        """A variance worth a look, as an attack in many directions is faint in each."""
        return min(self.noise.top, (self.noise.bulk + self.spectrum.top) / 2)

    def _measure(self, alive: Array) -> None:
        """Find the spectrum of some rows, and the variance that noise gives them."""
        self.alive = self.masses = alive
        self._probed = None
        self.noise.update(alive)
        spectrum = self._spectrum(alive / alive.sum(), self.noise.top)
        self.spectrum = self.alive_spectrum = spectrum
        self.noise.update(alive, spectrum)
        self.allowed = self.noise.top

    def _spectrum(self, weights: Array, level: float = np.inf) -> Spectrum:
        """The top of the spectrum, which may be rough if it is twice a level."""
        count = max(BLOCK_WIDTH, len(self._subspace) // 2)
        return self.backend.spectrum(
            weights, count, centered=True, rtol=self.tol, above=2 * level
        )

    def _wide_spectrum(self, level: float) -> Spectrum:
        """That of the rows alive, down to a level if the back end can afford it."""
        spectrum, width = self.spectrum, self.backend.width
        if spectrum.values[-1] > level and len(spectrum.values) < width:
            weights = self.alive / self.alive.sum()
            spectrum = self.backend.spectrum(
                weights, width, centered=True, rtol=self.tol
            )
        return spectrum

    def _grow(self, spectrum: Spectrum, level: float) -> None:
        self._subspace.extend(spectrum.over(level))

    def _coordinates(self, trimmed: Trimmed) -> Array:
        center = self._subspace.basis @ trimmed.spectrum.mean
        return _about(self._subspace.coordinates, center)

    def _masses(self, weights: Array) -> Array:
        masses, caps = weights * self.pruned.keep, self.pruned.rows.masses
        return np.where(np.isclose(masses, caps, atol=0), caps, masses)

    def _report(self, message: str) -> None:
        self.n_iter += 1
        self.progress(f"round {self.n_iter}: {message}")


def _about(Z: Array, center: Array) -> Array:
    return Z - center.astype(Z.dtype)[:, None]


def _factors(dual: Array, Z: Array, epsilon: float) -> Iterator[Array]:
    """A dual's own, and single lines on which no other tail masks a group."""
    masses = np.vecdot(dual, dual)
    main = dual[[masses.argmax()]]
    main = main * np.copysign(1, main @ Z.sum(axis=1))
    if len(dual) == 1:
        yield from (main, -main)
        return
    yield from (main, -main, dual) if masses.max() > 1 / 2 else (dual, main, -main)
    # Fisher's discriminant between the rows that score highest and the others. With
    # nearly a dimension for each such row, it would set any rows apart.
    if 2 * len(Z) > epsilon * Z.shape[1]:
        return
    scores = dual_scores(dual, Z)
    line = np.linalg.lstsq(Z @ Z.T, Z @ (scores >= np.quantile(scores, 1 - epsilon)))[0]
    if line.any():
        yield line[None] / np.linalg.norm(line)


def _distances(factor: Array, Z: Array) -> Array:
    """√(zᵀMz), which has a sign along a single axis."""
    if len(factor) == 1:
        return (factor[0].astype(Z.dtype) @ Z).astype(float)
    return np.sqrt(dual_scores(factor, Z))


def _one_sided(Z: Array, masses: Array) -> bool:
    """Whether some rows pull the mean more than they would with random signs."""
    masses = masses.clip(0)
    by_chance = masses**2 @ np.einsum("ij,ij->j", Z, Z)
    return bool(np.sum((Z @ masses) ** 2) > by_chance * (1 + 2 * LUCK / sqrt(len(Z))))
