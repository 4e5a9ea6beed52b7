"""The covariance as a problem for the loop: it is the mean of the outer products.

Whitened normal rows z have outer products zzᵀ with a variance of 2 in every direction,
so poison that bends the covariance must raise that variance. See Cheng, Diakonikolas,
Ge and Woodruff, "Faster Algorithms for High-Dimensional Robust Covariance Estimation".

Trimming solves the SDP on the outer products, whitens by its weights, and repeats. That
gives the trimmed covariance Σ₀, and the outer products' top deviation s₀. Rows regain
weight while ‖Σ₀^(−½) Σ Σ₀^(−½) − I‖_F stays within a multiple of s₀√ε, where Σ₀ is
first given room for the columns' own tails and categories (`_room`).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import sqrt

import numpy as np

from ..._rows import Rows
from ..._typing import Array, Progress, silent
from ..._whitening import Whitening
from ...sdp._internal import (
    Spectrum,
    Subspace,
    as_masses,
    density_factor,
    dual_scores,
    highest_kept,
    play,
)
from ..columns import good_mass
from ..loop import EXACT, Allowance, Group, Outcome, Path, Tail, modes, reweight
from ..mean import (
    MANY_COLUMNS,
    MAX_GAME_LENGTH,
    ROUGH_GAP,
    SUPPORT_SHARE,
    about,
    kish_ratio,
    row_labels,
)
from ._lines import swamped_lines
from ._outer import NORMAL_VARIANCE, OuterProducts
from ._room import Room

# Squares have a long tail: trimming takes about this many s₀√ε from a normal column's.
SHIFT_UNIT = 3.0
# Trimming ends once the gap in the variance, and the last change in any direction's
# deviation, are under these shares. Giving back moves the result far more.
GAP, WHITENING_TOL = 0.2, 0.05
# A direction is known already if under this share of it lies outside the subspace.
KNOWN = 0.03
# The root of a normal row's coordinate varies by about this much, in any direction.
ROOT_SPREAD = 0.4
# A share of full weight that counts as none.
MIN_SHARE = 1e-6


@dataclass(frozen=True)
class View:
    """The rows' `outer` products, whitened by `masses` of effective size `n`.

    A `share` of the rows may be bad.
    """

    masses: Array
    n: float
    whitening: Whitening
    outer: OuterProducts
    share: float

    @cached_property
    def spectrum(self) -> Spectrum:
        return self.outer.spectrum(self.masses)

    @cached_property
    def swamped(self) -> Array:
        rows, top = self.outer.factors, self.spectrum.top
        return swamped_lines(rows, self.whitening, self.masses, self.n, self.share, top)

    @property
    def edge(self) -> float:
        """The top variance that sampling noise gives to most normal samples."""
        return self.outer.noise_edge(self.n)

    @property
    def upper_edge(self) -> float:
        """The same, with what one long row can add."""
        return self.edge + self.outer.longest(self.n) ** 2 / self.n

    @property
    def within_noise(self) -> bool:
        return self.spectrum.top <= self.edge and not len(self.swamped)


@dataclass
class Reweighting:
    """One fit to `rows` that are safe to square, with some `room` in each column."""

    rows: Rows
    epsilon: float
    room: Room
    max_shift: float
    max_iter: int
    rng: np.random.Generator
    progress: Progress = silent
    unit: float = SHIFT_UNIT
    n_iter: int = field(default=0, init=False)

    def run(self, inliers: Array) -> Outcome:
        """The loop, from the masses of the rows that are not known to be bad."""
        good = good_mass(self.rows, self.epsilon)
        self.allowance = Allowance.of(self.rows.mass, good, self.epsilon)
        self.inliers, self._converged, self._normal = inliers, True, False
        if self.allowance.bad:
            self._view = self.view(inliers)
        outcome = reweight(self)
        reason = outcome.stop_reason
        if not self._converged:
            reason = "max_iter"
        elif reason == "shift_limited" and self._normal:
            reason = "trimmed_to_bound"
        return replace(outcome, stop_reason=reason)

    def groups(self) -> Iterator[Group]:
        """Those at either end of the top direction."""
        view, rows = self._view, self.inliers > 0
        if view.within_noise or self.n_iter >= self.max_iter:
            return
        top, masses = (
            view.outer.project(view.spectrum.vectors[:1])[0],
            view.masses[rows],
        )
        line = np.sign(top) * np.sqrt(np.abs(top))
        for side in line, -line:
            tail = Tail(side[rows], masses, masses * self.ess_ratio, ROOT_SPREAD)
            yield from (Group(rows & (side > cut)) for cut in tail.cuts())

    def is_harmful(self, group: Group) -> bool:
        """It is, as its outer products stand apart, unless it is mostly a category."""
        return (
            2 * self.inliers @ self.room.explained(group.rows)
            < self.inliers @ group.rows
        )

    def remove(self, group: Group) -> None:
        self.inliers = self.inliers * ~group.rows
        self._view = self.view(self.inliers)
        self._report(f"{np.count_nonzero(group.rows)} rows stand apart")

    def trim(self) -> tuple[Array, Array] | None:
        view, total = self._view, self.rows.mass
        if self.max_shift == np.inf or (self.max_shift >= 1 and view.within_noise):
            return None
        # Few columns, or tied ones, can be trimmed to look normal whatever their tails.
        testable = self.rows.d >= MANY_COLUMNS and not self.room.grain.any()
        significant = view.spectrum.top > view.upper_edge
        light_tails = testable and self.max_shift >= 1 and significant
        # As in the paper, trimming spends 2ε. With only ε, honest tails would use it up
        # and leave poison in the whitening, where it hides itself.
        keep = min(max(total - 2 * self.allowance.bad, total / 2), self.inliers.sum())
        start = self._unswamped(view)
        trimmed, scores, self._converged = self._trim(start, keep, light_tails)
        stopped_early = light_tails and trimmed.masses.sum() >= keep + 1
        self._normal = stopped_early and trimmed.spectrum.top <= trimmed.upper_edge
        self._trimmed = trimmed
        return trimmed.masses, scores

    def limit(self, path: Path) -> Path:
        if not (room := self.max_shift - self._normal):
            return path.first(0)
        trimmed = self._trimmed
        deviation = sqrt(max(trimmed.spectrum.top, NORMAL_VARIANCE) * self.epsilon)
        shift, outer = room * self.unit * deviation, trimmed.outer
        if self.room.floor.any():
            wide = self.view(trimmed.masses, widened=True).outer
            outer = replace(wide, radial=outer.radial)
        origin = outer.combine(path.start / path.start.sum())
        limited = path.within_shift(outer, origin, shift)
        lost = self.room.emptying(limited.end < SUPPORT_SHARE * self.rows.masses)
        if not lost.any():
            return limited
        # An emptied category comes first, for up to half of the limit.
        first = replace(path, order=path.order[lost[path.order]])
        first = first.within_shift(outer, origin, shift / 2)
        return path.led_by(first).within_shift(outer, origin, shift)

    def view(self, masses: Array, *, widened: bool = False) -> View:
        n = self.ess_ratio * masses.sum()
        mean, covariance = self.rows.mean_and_covariance(masses)
        covariance = self.room.widened(covariance) if widened else covariance
        whitening = Whitening.of(mean, covariance, self.room.ridge(covariance), n)
        outer = OuterProducts.of(self.rows, whitening).standardized(masses)
        share = self.allowance.bad / self.rows.mass
        return View(masses, n, whitening, outer, share)

    def _unswamped(self, view: View) -> View:
        """Whitened without the ε that lie farthest from the bulk on swamped lines."""
        if not len(view.swamped):
            return view
        allowance, caps, far = self.allowance, self.rows.caps, np.zeros(self.rows.n)
        for line in view.outer.factors.project(view.swamped):
            sizes = np.abs(line - highest_kept(line, allowance.total / 2, caps))
            bulk = highest_kept(sizes, allowance.floor, caps)
            far = np.maximum(far, sizes * (self.inliers > 0) / max(bulk, EXACT))
        cut = highest_kept(far, allowance.total - allowance.bad, caps)
        return self.view(self.inliers * (far <= cut))

    def _trim(
        self, view: View, keep: float, light_tails: bool
    ) -> tuple[View, Array, bool]:
        """The trimmed view, the dual's scores, and whether the loop converged.

        With `light_tails`, it trims only as much as makes the variance normal.
        """
        inliers, directions = self.inliers, self._over_noise(view, light_tails)
        while True:
            subspace = Subspace(view.outer, ROUGH_GAP)
            subspace.extend(_in_turn(view.outer.identity, directions))
            Z = subspace.coordinates
            Z = about(Z, modes(Z[:, view.masses > 0]))
            masses, scores, value = self._solve(Z, keep)
            if light_tails:
                # With less to spend, the dual points only at what is not normal.
                needed = _while_normal(Z, masses, inliers, scores).sum()
                masses, scores, value = self._solve(Z, needed)
                masses = _while_normal(Z, masses, inliers, scores)
            earlier, view = view.whitening, self.view(masses)
            self._report("solved the SDP on outer products")

            missed = self._over_noise(view, light_tails, (1 + GAP) * value)
            tol = max(WHITENING_TOL, sqrt(self.rows.d / view.n))
            converged = not len(missed) and view.whitening.change_from(earlier) < tol
            if converged or self.n_iter >= self.max_iter:
                return view, scores, converged
            directions = np.vstack(
                [view.whitening.transform_forms(directions, earlier), missed]
            )

    def _over_noise(self, view: View, light_tails: bool, level: float = 0.0) -> Array:
        """The top directions with more variance than a level, and than noise gives.

        A swamped line needs only the first, as it is beyond chance already.
        """
        lines, weights = view.swamped, view.masses / view.masses.sum()
        forms = (lines[:, :, None] * lines[:, None]).reshape(-1, view.outer.d)
        if len(forms):
            Z = view.outer.project(forms)
            forms = forms[Z**2 @ weights - (Z @ weights) ** 2 > level]
        noise = view.upper_edge if light_tails else view.edge
        level = max(level, noise, view.outer.empirical_edge(view.masses))
        return np.vstack([view.spectrum.vectors[view.spectrum.values > level], forms])

    def _solve(self, Z: Array, keep: float) -> tuple[Array, Array, float]:
        """The primal's masses, the dual's scores, and the top variance reached."""
        game = play(Z, keep, self.rows.caps, tol=ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        scores = dual_scores(density_factor(game.density), Z)
        masses = as_masses(game.weights, keep, self.rows.masses)
        # The view brings remote rows nearer, so even the least weight is too much.
        return masses * (masses > MIN_SHARE * self.rows.masses), scores, game.upper

    @cached_property
    def ess_ratio(self) -> float:
        """The effective sample size for each unit of mass."""
        distinct = row_labels(self.rows, self.rows.norms(), self.rng)
        return kish_ratio(np.bincount(distinct, self.rows.masses))

    def _report(self, message: str) -> None:
        self.n_iter += 1
        self.progress(f"round {self.n_iter}: {message}")


def _in_turn(basis: Array, directions: Array) -> Array:
    """Gram-Schmidt, or rounding would choose the axes whose modes are the centre."""
    for direction in directions:
        rest = direction - basis @ direction @ basis
        if (length := np.linalg.norm(rest)) > KNOWN * np.linalg.norm(direction):
            basis = np.vstack([basis, rest / length])
    return basis


def _while_normal(Z: Array, masses: Array, inliers: Array, scores: Array) -> Array:
    """Give rows back while their coordinates vary no more than normal rows' do."""
    path = Path.by_score(masses, inliers, scores)
    return path.within_variance(Z, NORMAL_VARIANCE).end
