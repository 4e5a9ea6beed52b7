"""The mean as a problem for the loop: its groups, its trimmed fit, and its limit.

Trimming finds weights w that sum to 1, none above 1/((1 − ε)n), and minimise

    s₀² = λmax(Σ wᵢ (zᵢ − μ₀)(zᵢ − μ₀)ᵀ),   where μ₀ = Σ wᵢzᵢ.

For a fixed μ₀ this is the SDP (3.2) of Cheng, Diakonikolas and Ge, "High-Dimensional
Robust Mean Estimation in Nearly-Linear Time", whose win-win loop moves μ₀. Whatever the
bad rows, μ₀ ends O(σ√ε) from the good rows' mean. A dual M scores each row by zᵀMz.
Groups are sought in the distances √(zᵀMz), and the other rows regain weight while the
mean stays within `max_shift`·s₀√ε of μ₀. `doc/robust_means.md` has the proof.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

import numpy as np
from scipy.special import chdtr, chdtri

from ..._typing import Array, Progress
from ...sdp._internal import (
    BLOCK_WIDTH,
    Game,
    Spectrum,
    Subspace,
    as_masses,
    best_response,
    density_factor,
    dual_response,
    dual_scores,
    order_statistic,
    second_moment,
    solve_game,
    trimmed_mean,
)
from ..columns import Z_SCORE
from ..loop import DOMINANCE, FAR, Allowance, Group, Path, cuts_apart, modes
from ._inliers import (
    MANY_COLUMNS,
    SAMPLE_SIZE,
    Inliers,
    about,
    column_moments,
    noise_edge,
)
from ._metric import few_and_wide

# A rough solve, which only scores rows or shows that none need go, stops at this gap.
ROUGH_GAP = 0.1
# Iterations in one game, after which it is better to look at the spectrum again.
MAX_GAME_LENGTH = 50
# A dual that may drop only this share of ε can't drop a large group, and shows it.
PROBE_SHARE = 1 / 3
# Rows are aligned if ‖Σ zᵢ‖² is over this many times Σ ‖zᵢ‖², as for two equal ones.
ALIGNMENT = 2.0
# Real tails may hold this many times the variance that a dual or a normal law accounts
# for. A larger factor leaves few more clean tables alone, and lets more poison in.
TAIL_ALLOWANCE = 1.45


@dataclass(frozen=True)
class Trimmed:
    """A primal with its spectrum, and each row's score under the dual."""

    masses: Array
    spectrum: Spectrum
    scores: Array


@dataclass
class Reweighting(Inliers):
    """One fit. `core` holds the groups that the table's core showed, if it is narrow.

    Attributes
    ----------
    allowed : the top variance that the result is allowed.
    lumps : the rows that were removed, but could pass for good rows of a real table.
    """

    core: Sequence[Group]
    max_shift: float
    max_iter: int
    progress: Progress

    def __post_init__(self) -> None:
        super().__post_init__()
        self.progress(f"measured the spectrum of {self.pruned.rows.n} rows")
        self.allowance: Allowance = self.pruned
        self.n_iter, self.converged, self.allowed = 0, True, self.noise
        self.lumps = np.zeros(self.pruned.rows.n, bool)
        self._subspace = Subspace(self.backend.rows, self.tol)
        # Giving back moves the mean far more than the last few percent of a gap do.
        self._gap = max(self.tol, ROUGH_GAP / 2 * min(self.max_shift, 1))
        self._measured = self.inliers, self.inlier_spectrum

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

    def columns(self, masses: Array) -> Array:
        """Each column's mean and variance over the rows with some masses."""
        if np.array_equal(masses, self.inliers):
            return self.inlier_columns
        return column_moments(self.pruned.rows, masses, self.spectrum(masses))

    # Step 1: the test.

    def groups(self) -> Iterator[Group]:
        """The core's, those under one dual after another, and last under M = I/d."""
        if self.n_iter >= self.max_iter:
            return
        for group in self.core:
            yield replace(group, rows=group.rows[self.pruned.near])
        if self.within_noise:
            return
        rows, d = np.flatnonzero(self.inliers > 0), self.pruned.rows.d
        masses, sampled = self.inliers[rows], not np.array_equal(rows, self.drawn)
        for factor, by_gaps in self._duals():
            widest = np.linalg.eigvalsh(factor @ factor.T)[-1]
            find = partial(self._groups, widest=widest, by_gaps=by_gaps)
            basis, center, Z = (part[: factor.shape[1]] for part in self.projection)
            Z = factor.astype(np.float32) @ Z
            if sampled:
                # Most duals show nothing in the sample, and need no pass over the rows.
                if not any(find(_lengths(Z), self.drawn, None)):
                    continue
                Z = about(self.backend.rows.project(factor @ basis), factor @ center)
                Z = Z.take(rows, axis=1)
            yield from find(_lengths(Z), rows, masses)
        yield from self._groups(self.pruned.norms[rows] / sqrt(d), rows, masses)

    def is_harmful(self, group: Group) -> bool:
        """`groups` offers no other, as it can tell from the sample."""
        return True

    def remove(self, group: Group) -> None:
        self.lumps |= group.rows & self._may_be_lump(group)
        self.measure(self.inliers * ~group.rows)
        self._report(f"{np.count_nonzero(group.rows)} rows stand apart")

    def _duals(self) -> Iterator[tuple[Array, bool]]:
        """Duals' factors on the first few axes, and whether to cut at gaps alone.

        They are those of SDPs on the sample that may drop no row, and then a few.
        With all of ε to spend, a dual would have no more cause to point at a group.
        """
        Z, epsilon = self.projection.Z, self.pruned.bad_share
        k, n = min(len(self._searched_axes), len(Z)), Z.shape[1]
        if k > 1 and self.look_normal:
            yield np.eye(k) / sqrt(k), True
        dual = dual_response(second_moment(Z[:k], np.full(n, 1 / n)), self.bulk)
        for factor in _factors(dual, Z[:k], epsilon):
            yield factor, False

        keep = (1 - PROBE_SHARE * epsilon) * n
        game = solve_game(Z, keep, tol=2 * ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        for factor in _factors(density_factor(game.density), Z, epsilon):
            yield factor, False

    def _groups(
        self,
        distances: Array,
        rows: Array,
        masses: Array | None,
        widest: float | None = None,
        by_gaps: bool = False,
    ) -> Iterator[Group]:
        """The harmful groups that stand apart among some rows, or a sample's draws.

        `widest` is the top eigenvalue of the dual. With none, distances are norms.
        """
        pruned, margin = self.pruned, Z_SCORE / sqrt(len(rows)) * (masses is None)
        masses = np.ones(len(rows)) if masses is None else masses
        usual = self.mass / np.count_nonzero(self.inliers)
        counts = self.row_ess_ratios[rows] * masses * (usual / masses.mean())
        normal_spread = sqrt((widest or 1 / pruned.rows.d) * self.bulk / 2)
        cuts = cuts_apart(distances, masses, normal_spread, counts=counts)
        if by_gaps:  # the nearest of several with no row near, so all go in one round
            gaps = [c for c in cuts if np.abs(distances - c).min() > normal_spread]
            cuts = np.sort(gaps)[:-1][:1]

        # Each of few, wide rows is a direction, so a dual also picks out heavy ones.
        heavy = widest is not None and pruned.rows.caps is not None
        lone = pruned.clipped or (heavy and few_and_wide(pruned.rows))
        for cut in cuts:
            far, members = distances > cut, np.zeros(pruned.rows.n, bool)
            members[rows], scores = far, distances**2
            share = np.average(far, weights=masses)
            rest = np.average(scores, weights=masses * ~far)
            # By its median, or a few far rows would make any large group dominant.
            others = max(rest, self.inlier_spectrum.values[1:2].sum())
            plain = share * np.median(scores[far]) > DOMINANCE * others
            group = Group(members, np.average(scores, weights=masses) - rest, plain)
            if not (plain or pruned.covers((share - margin * sqrt(share)) * self.mass)):
                continue
            honest = self._is_honest(group, share)
            if not honest and (not lone or self._are_aligned(members)):
                yield group

    def _is_honest(self, group: Group, share: float) -> bool:
        """Whether a group does no more than a real column's lump or rare cells may."""
        # A lump adds at most about a column's variance. But among many plain columns,
        # even a slight group is all that stands out.
        alone = self.inlier_spectrum.values[1:2].sum() <= TAIL_ALLOWANCE * self.noise
        lumpy = self._may_be_lump(group)
        lumpy &= not (alone and self.pruned.rows.d >= MANY_COLUMNS)
        if self.assumed.sigma is not None or not (lumpy or self.floor):
            return False
        rows, unit = self.backend.rows.where(group.rows), self.pruned.unit
        masses, mean = self.inliers[group.rows], self.inlier_spectrum.mean
        offset = (rows.combine(masses / masses.sum()) - mean) / (1 - share)
        length = float(np.linalg.norm(offset))
        line = offset[None] / (length or 1)
        floor = np.sum(self.assumed.floor * self.backend.lift(line) ** 2) / unit**2
        variance = max(group.variance, share * (1 - share) * length**2)
        if variance <= TAIL_ALLOWANCE * (unit**-2 if lumpy else floor):
            return True
        # A rare category may move the mean as far as ε would with its floor's variance.
        # If near, its median decides, or its tail would take its ordinary cells along.
        middle = abs(np.median(rows.project(line)) - line[0] @ (mean - share * offset))
        length = middle if middle < min(length, FAR * sqrt(floor)) else length
        return (share * length) ** 2 < self.pruned.bad_share * TAIL_ALLOWANCE * floor

    def _are_aligned(self, members: Array) -> bool:
        """Whether some rows point the same way, and are not only long."""
        masses, Z = self.inliers * members, self.backend.rows.X
        weighted = masses[:, None] * (Z - np.average(Z, 0, self.inliers - masses))
        return bool(np.sum(weighted.sum(axis=0) ** 2) > ALIGNMENT * np.sum(weighted**2))

    def _may_be_lump(self, group: Group) -> bool:
        """Whether it could be one of the lumps that real columns have."""
        normal = not self.assumed.n_scaling or self.look_normal
        return not (group.plain or normal)

    # Step 2: the trimmed fit.

    def trim(self) -> tuple[Array, Array] | None:
        """Inliers that are as good a primal leave nothing to solve."""
        self.allowed = self.noise
        if not self.full_spectrum.top or (self.max_shift >= 1 and self.within_noise):
            return None
        if self.max_shift == np.inf and not self.assumed.bounded:
            return None
        if self.max_shift >= 1 and not self.assumed.bounded and self._within_limits():
            return None
        trimmed = self._trimmed = self._trim()
        # Partly trimmed rows score alike at the optimum, so they rank by their shares.
        shares = (trimmed.masses / self.pruned.rows.masses).round(2)
        return trimmed.masses, np.lexsort((trimmed.scores, -shares)).argsort()

    def _within_limits(self) -> bool:
        """Whether a rough solve on a sample puts the inliers within the limits.

        Their variance is then near a dual's value, which is a guarantee in itself.
        """
        Z = self.projection.Z
        epsilon, n = self.pruned.bad_share, Z.shape[1]
        sampled = len(self.sample) < round(self.pruned.rows.mass)
        margin = sampled * Z_SCORE * sqrt(epsilon / n)  # a sample may hold more poison
        keep = max((1 - epsilon - margin) * n, 1)
        Z = about(Z, Z @ np.full(n, 1 / n, Z.dtype))
        game = solve_game(Z, keep, tol=ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        scores = dual_scores(density_factor(game.density), about(Z, Z @ game.weights))
        shift, variance = self._limits(value := trimmed_mean(scores, keep)[0])
        # Normal rows that trimming could bring down to noise have a tighter limit.
        near_noise = self.look_normal and value <= TAIL_ALLOWANCE * self.noise
        if near_noise or self.inlier_spectrum.top > variance:
            return False
        rows = self.backend.rows.take(self.drawn)
        if np.linalg.norm(rows.combine(game.weights - 1 / n)) > (1 - ROUGH_GAP) * shift:
            return False
        self.allowed = variance
        return True

    def _trim(self) -> Trimmed:
        """Choose a first subspace, and trim by norm if that leaves only noise."""
        rows, keep, norms = self.pruned.rows, self.pruned.keep, self.pruned.norms
        weights = best_response(norms, keep, rows.caps)[0]
        # Rows of unequal length are as noisy as fewer equal ones.
        loads = weights * norms**2
        n = loads.sum() ** 2 / (loads @ loads or np.inf)
        level = max(loads.sum() / rows.d * noise_edge(n, rows.d), self.noise_of(keep))
        level, spectrum = level * (self.max_shift >= 1), self.full_spectrum
        self._subspace.extend(spectrum.over(max(level, spectrum.top / 2)))
        if self._light_tails:
            self._subspace.extend(self._searched_axes)
            return self._win_win(level)
        top = self._subspace.coordinates[:1]
        squares = (top[0] - modes(top[:, self.sample])) ** 2
        if trimmed_mean(squares, keep, rows.caps)[0] < level:
            # The top direction is a few long rows, and there may be thousands like it.
            spectrum = self._spectrum(weights, level)
            if spectrum.top <= (1 + self._gap) * level:
                return Trimmed(as_masses(weights, keep, rows.masses), spectrum, norms)
            self._subspace.extend(spectrum.over(max(level, spectrum.top / 2)))
        return self._win_win(level)

    def _win_win(self, level: float) -> Trimmed:
        """Solve (3.2) on all the rows, in a growing subspace, about a moving centre.

        A primal whose variance is down to `level` ends the loop. So does a dual that
        shows that no weights do much better about the primal's own mean. Otherwise the
        centre was off, and that mean is nearer, or the subspace lacked a direction.
        """
        rows, keep = self.pruned.rows, self.pruned.keep
        game, gap, center, scores = None, self._gap, np.empty(0), None
        free, masses = np.zeros(rows.n, bool), rows.masses
        while True:
            Z = self._subspace.coordinates
            center = np.append(center, modes(Z[len(center) :].take(self.sample, 1)))
            free |= self._contenders(Z := self._subspace.centered(center), scores)
            game, masses = self._solve(Z, free, gap / 2, game, masses)
            center = center + Z @ (masses / keep).astype(Z.dtype)
            Z = self._subspace.centered(center)
            scores = dual_scores(density_factor(game.density), Z)
            value = max(trimmed_mean(scores, keep, rows.caps)[0], level)
            spectrum = self._spectrum(masses, value / 2)
            self._report("solved the SDP")
            self.converged = spectrum.top <= (1 + self._gap) * value
            if self.converged or self.n_iter >= self.max_iter:
                return Trimmed(masses, spectrum, scores)
            self._subspace.extend(spectrum.over(value))
            gap = max(self._gap, (1 - value / spectrum.top) / 2)

    def _contenders(self, Z: Array, scores: Array | None) -> Array | bool:
        """The rows that are long, or score high under the last dual or the top axis.

        Of many rows, only these may lose weight: twice the mass to be trimmed, by each
        score. A dual is valued on all the rows, so one that was wrongly held is found.
        """
        rows = self.pruned.rows
        safe = 2 * self.pruned.keep - rows.mass
        if rows.n <= 2 * SAMPLE_SIZE or not 0 < safe < rows.mass:
            return True
        both = np.einsum("ij,ij->j", Z, Z), Z[0] ** 2 if scores is None else scores
        return np.any([s >= order_statistic(s, safe, rows.caps) for s in both], axis=0)

    def _solve(
        self, Z: Array, free: Array, tol: float, start: Game | None, masses: Array
    ) -> tuple[Game, Array]:
        """The game among the `free` rows, from the last one, and all rows' masses."""
        rows = self.pruned.rows
        held = rows.masses * ~free
        keep = self.pruned.keep - held.sum()
        if start is not None:
            start.weights = masses[free] / keep
        game = solve_game(
            Z.compress(free, axis=1),
            keep,
            rows.where(free).caps,
            tol=tol,
            max_iter=MAX_GAME_LENGTH,
            start=start,
            fixed=0 if free.all() else second_moment(Z, held / keep),
        )
        held[free] = as_masses(game.weights, keep, rows.masses[free])
        return game, held

    # Step 3: the limit.

    def limit(self, path: Path) -> Path:
        """Go from the trimmed weights toward the inliers', as far as is allowed."""
        variance, origin = self._trimmed.spectrum.top, self._trimmed.spectrum.mean
        shift = self._limits(variance)[0]
        self.allowed, in_subspace = self._variance_limits()
        path = path if self.max_shift else path.first(0)
        masses, spectrum = self.inliers, self.inlier_spectrum
        while True:
            if spectrum.top > in_subspace:
                path = path.within_variance(self._coordinates(), in_subspace)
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
            self._subspace.extend(spectrum.over(self.allowed))

    def _limits(self, trimmed: float) -> tuple[float, float]:
        """The shift and the top variance allowed, if s₀² is `trimmed`."""
        if not (trimmed := max(trimmed, self.floor)):
            return 0.0, 0.0
        epsilon, room = self.pruned.bad_share, self.max_shift
        # At the default, a little more than trimming takes from a normal sample.
        added = (TAIL_ALLOWANCE / _normal_core(1 - epsilon, 1) - 1) * trimmed
        if self.assumed.trusted is not None:  # they show what an honest tail adds
            added = min(added, max(self.noise - trimmed, 0))
        return room * sqrt(trimmed * epsilon), trimmed + room * room * added

    def _variance_limits(self) -> tuple[float, float]:
        """The top variance allowed, and that within the subspace.

        Both are held to noise if σ is given, or if light tails were pulled one way.
        """
        variance, Z = self._trimmed.spectrum.top, self._coordinates()
        at_noise = variance <= (1 + self._gap) * self.noise_of(self.pruned.keep)
        lost = (self.inliers - self._trimmed.masses).clip(0)
        pulled = self._light_tails and at_noise and _is_one_sided(Z, lost)
        if self.assumed.sigma is None and not pulled:
            allowed = self._limits(variance)[1]
            return allowed, allowed
        room = 1 if self.assumed.bounded else max(self.max_shift, 1) ** 2
        # These few directions are less noisy than the whole space.
        edge = (1 + sqrt((len(Z) - 1) / (self.ess_ratio * self.mass))) ** 2
        if pulled:  # cutting poison among the good rows also cuts their tail
            edge *= _normal_core(1 - self.pruned.bad_share / 2, len(Z))
        limit = room * self.bulk * edge if at_noise else variance
        return room * self.noise, max(limit, self.floor)

    # What the steps share.

    @property
    def _light_tails(self) -> bool:
        """Whether the rows should have no more variance than sampling noise gives."""
        return self.assumed.bounded or self.look_normal

    @property
    def _searched_axes(self) -> Array:
        """Those over noise, or less, as an attack on many axes is weak along each."""
        spectrum = self.inlier_spectrum
        return spectrum.over(min(self.noise, (self.bulk + spectrum.top) / 2))

    def _spectrum(self, masses: Array, level: float = np.inf) -> Spectrum:
        count = max(BLOCK_WIDTH, len(self._subspace) // 2)
        return self.spectrum_of(masses, count, level)

    def _coordinates(self) -> Array:
        """The rows in the subspace, about the trimmed mean."""
        return self._subspace.centered(
            self._subspace.basis @ self._trimmed.spectrum.mean
        )

    def _report(self, message: str) -> None:
        self.n_iter += 1
        self.progress(f"round {self.n_iter}: {message}")


def _factors(dual: Array, Z: Array, epsilon: float) -> Iterator[Array]:
    """A dual's own, and single lines on which no other tail masks a group."""
    main = dual[[np.vecdot(dual, dual).argmax()]]
    main = main * np.copysign(1, main @ Z.sum(axis=1))
    if len(dual) == 1:
        yield from (main, -main)
        return
    yield from (dual, main, -main)
    # Fisher's discriminant between the rows that score highest and the others. With
    # nearly a dimension for each such row, it would set any rows apart.
    if 2 * len(Z) > epsilon * Z.shape[1]:
        return
    scores = dual_scores(dual, Z)
    line = np.linalg.lstsq(Z @ Z.T, Z @ (scores >= np.quantile(scores, 1 - epsilon)))[0]
    if line.any():
        yield line[None] / np.linalg.norm(line)


def _lengths(Z: Array) -> Array:
    """Of its columns, with a sign along a single axis."""
    return (Z[0] if len(Z) == 1 else np.sqrt(np.einsum("ij,ij->j", Z, Z))).astype(float)


def _normal_core(share: float, d: int) -> float:
    """The variance of the central `share` of a standard normal in d dimensions."""
    return float(chdtr(d + 2, chdtri(d, 1 - share)) / share)


def _is_one_sided(Z: Array, masses: Array) -> bool:
    """Whether some rows move the mean more than they would with random signs."""
    pull = np.einsum("ij,j->i", Z, masses)
    by_chance = masses**2 @ np.einsum("ij,ij->j", Z, Z)
    return bool(np.sum(pull**2) > by_chance * (1 + 2 * Z_SCORE / sqrt(len(Z))))
