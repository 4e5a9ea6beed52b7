"""The reweighting loop on outer products, whose mean is the covariance.

Whitened normal rows z have outer products zzᵀ with a variance of 2 in every direction,
so poison that bends the covariance must raise that variance. See Cheng, Diakonikolas,
Ge and Woodruff, "Faster Algorithms for High-Dimensional Robust Covariance Estimation".

1. Trim. Solve the SDP on the outer products, whiten by its weights, and repeat. This
   gives the trimmed covariance Σ₀, and the outer products' top deviation s₀.
2. Test for a group that stands apart. As for a mean, this runs first.
3. Give rows back while ‖Σ₀^(−½) Σ Σ₀^(−½) − I‖_F stays within a multiple of s₀√ε.

It differs from the mean's loop only in that the whitening changes with the weights.
The solver, the test and the giving back are the same.
"""

from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt

import numpy as np

from .._columns import count_plausible, good_mass
from .._robust_mean import (
    MANY_COLUMNS,
    MAX_GAME_LENGTH,
    ROUGH_GAP,
    Path,
    Tail,
    about,
    kish_ratio,
    modes,
    row_labels,
)
from .._rows import Rows
from .._typing import Array, Progress, silent
from .._whitening import Whitening
from ..sdp._internal import (
    Spectrum,
    Subspace,
    as_masses,
    density_factor,
    dual_scores,
    play,
)
from ._outer import NORMAL_VARIANCE, OuterProducts

# Squares have a long tail: trimming takes about this many s₀√ε from a normal column's.
SHIFT_UNIT = 3.0
# Trimming ends once the gap in the variance, and the last change in any direction's
# deviation, are under these shares. Giving back moves the result far more.
GAP, WHITENING_TOL = 0.2, 0.05
# The root of a normal row's coordinate varies by about this much, in any direction.
ROOT_SPREAD = 0.4
# A share of full weight that counts as none.
MIN_SHARE = 1e-6


@dataclass(frozen=True)
class View:
    """The rows' `outer` products, whitened by `masses` of effective size `n`."""

    masses: Array
    n: float
    whitening: Whitening
    outer: OuterProducts
    rng: np.random.Generator

    @cached_property
    def spectrum(self) -> Spectrum:
        return self.outer.spectrum(self.masses, self.rng)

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
        return self.spectrum.top <= self.edge


@dataclass
class Reweighting:
    """One fit to `rows` that are safe to square, with a `ridge` on each column."""

    rows: Rows
    epsilon: float
    ridge: Array | float
    max_shift: float
    max_iter: int
    rng: np.random.Generator
    progress: Progress = silent
    unit: float = SHIFT_UNIT
    n_iter: int = field(default=0, init=False)

    def run(self, inliers: Array) -> tuple[Array, str]:
        """The final masses and the stop reason, from the masses of the inliers."""
        if not self._bad:
            return inliers, "no_bad_rows_allowed"
        view = self._without_groups(self.view(inliers))
        inliers, removed = view.masses, (view.masses < self.rows.masses).any()
        reason = "outliers_removed" if removed else "nothing_detectable"
        if self._inconclusive(view):
            reason = "inconclusive"
        if self.max_shift == np.inf or (self.max_shift >= 1 and view.within_noise):
            return inliers, reason
        return self._trim_and_give_back(view, reason)

    def _trim_and_give_back(self, view: View, reason: str) -> tuple[Array, str]:
        """The final masses, and the stop reason, which stays if all weight returns."""
        inliers = view.masses
        # Few columns, or tied ones, can be trimmed to look normal whatever their tails.
        testable = self.rows.d >= MANY_COLUMNS and not np.any(self.ridge)
        significant = view.spectrum.top > view.upper_edge
        light_tails = testable and self.max_shift >= 1 and significant
        # As in the paper, trimming spends 2ε. With only ε, honest tails would use it up
        # and leave poison in the whitening, where it hides itself.
        total = self.rows.mass
        keep = min(max(total - 2 * self._bad, total / 2), inliers.sum())
        trimmed, scores, converged = self._trim(view, keep, light_tails)
        stopped_early = light_tails and trimmed.masses.sum() >= keep + 1
        normal = stopped_early and trimmed.spectrum.top <= trimmed.upper_edge
        masses = self._give_back(trimmed, inliers, scores, self.max_shift - normal)
        if (masses < inliers).any():
            reason = "trimmed_to_bound" if normal else "shift_limited"
        return masses, reason if converged else "max_iter"

    def view(self, masses: Array) -> View:
        n = self.ess_ratio * masses.sum()
        whitening = Whitening.of(*self.rows.mean_and_covariance(masses), self.ridge, n)
        outer = OuterProducts.of(self.rows, whitening).standardized(masses)
        return View(masses, n, whitening, outer, self.rng)

    # Step 1: trim.

    def _trim(
        self, view: View, keep: float, light_tails: bool
    ) -> tuple[View, Array, bool]:
        """The trimmed view, the dual's scores, and whether the loop converged.

        With `light_tails`, it trims only as much as makes the variance normal.
        """
        inliers, directions = view.masses, self._over_noise(view, light_tails)
        while True:
            subspace = Subspace(view.outer, ROUGH_GAP)
            # Singly, or rounding would choose the axes whose modes are the centre.
            for direction in view.outer.identity, *directions[:, None]:
                subspace.extend(direction)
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

        One long row's direction is not worth trimming along, unless a group of poison
        could show as little variance as that row does.
        """
        lenient = light_tails or self._inconclusive(view)
        noise = view.upper_edge if lenient else view.edge
        level = max(level, noise, view.outer.empirical_edge(view.masses))
        return view.spectrum.vectors[view.spectrum.values > level]

    def _solve(self, Z: Array, keep: float) -> tuple[Array, Array, float]:
        """The primal's masses, the dual's scores, and the top variance reached."""
        game = play(Z, keep, self.rows.caps, tol=ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        scores = dual_scores(density_factor(game.density), Z)
        masses = as_masses(game.weights, keep, self.rows.masses)
        # The view brings remote rows nearer, so even the least weight is too much.
        return masses * (masses > MIN_SHARE * self.rows.masses), scores, game.upper

    # Step 2: test the top direction's scores.

    def _without_groups(self, view: View) -> View:
        while not view.within_noise and self.n_iter < self.max_iter:
            if not (group := self._group(view)).any():
                break
            view = self.view(view.masses * ~group)
            self._report(f"{np.count_nonzero(group)} rows stand apart")
        return view

    def _group(self, view: View) -> Array:
        """The clearest group at either end of the top direction, if ε has room."""
        inliers = view.masses > 0
        masses = view.masses[inliers]
        room = count_plausible(self._bad) - (self.rows.mass - masses.sum())
        top = view.outer.project(view.spectrum.vectors[:1])[0]
        line = np.sign(top) * np.sqrt(np.abs(top))
        for side in line, -line:
            tail = Tail(side[inliers], masses, masses * self.ess_ratio, ROOT_SPREAD)
            for cut in tail.cuts():
                if masses @ (side[inliers] > cut) <= room:
                    return inliers & (side > cut)
        return np.zeros_like(inliers)

    # Step 3: give back.

    def _give_back(
        self, trimmed: View, inliers: Array, scores: Array, room: float
    ) -> Array:
        if not room:
            return trimmed.masses
        variance, origin = trimmed.spectrum.top, trimmed.spectrum.mean
        shift = room * self.unit * sqrt(max(variance, NORMAL_VARIANCE) * self.epsilon)
        path = Path.by_score(trimmed.masses, inliers, scores)
        return path.within_shift(trimmed.outer, origin, shift).end

    # Helpers.

    def _inconclusive(self, view: View) -> bool:
        """Whitened by itself, an ε share at any distance has a variance of 1/ε − 1."""
        return view.edge >= self.rows.mass / self._bad - 1

    @cached_property
    def _bad(self) -> float:
        return self.rows.mass - good_mass(self.rows, self.epsilon)

    @cached_property
    def ess_ratio(self) -> float:
        """The effective sample size for each unit of mass."""
        distinct = row_labels(self.rows, self.rows.norms(), self.rng)
        return kish_ratio(np.bincount(distinct, self.rows.masses))

    def _report(self, message: str) -> None:
        self.n_iter += 1
        self.progress(f"round {self.n_iter}: {message}")


def _while_normal(Z: Array, masses: Array, inliers: Array, scores: Array) -> Array:
    """Give rows back while their coordinates vary no more than normal rows' do."""
    path = Path.by_score(masses, inliers, scores)
    return path.within_variance(Z, NORMAL_VARIANCE).end
