"""The covariance as a problem for the loop: it is the mean of the outer products.

Whitened normal rows z have outer products zzᵀ with a variance of 2 in every direction,
so poison that bends the covariance must raise that variance. See Cheng, Diakonikolas,
Ge and Woodruff, "Faster Algorithms for High-Dimensional Robust Covariance Estimation".

Groups are sought along the direction in which they vary most. If the other rows are
normal but for a few, those are filtered out. Real rows are seldom so, and they lose
weight only where the tail along some line is over its limit (`_lines`).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import sqrt

import numpy as np

from ..._rows import Rows
from ..._typing import Array
from ..._whitening import Whitening, auto_shrinkage, shrunk, symmetric_roots
from ...sdp._internal import Spectrum, order_statistic
from ..columns import good_mass
from ..loop import (
    EXACT,
    Allowance,
    Group,
    Path,
    Settings,
    cuts_apart,
    reweight,
)
from ..mean import MANY_COLUMNS, kish_ratio, row_labels
from ._lines import chance, heavy_lines, loads, while_normal
from ._outer import NORMAL_VARIANCE, OuterProducts
from ._room import ROOT_SPREAD, Room

# A whitening has settled once no deviation changes by this share.
SETTLED = 0.05
# The filter takes some good rows along. Rows that it can't make normal in these steps,
# for this many times ε, have tails of their own.
FILTER_STEPS, FILTER_SLACK = 8, 1.5


@dataclass(frozen=True)
class Weighting:
    """The rows' `masses`, and how the loop ended."""

    masses: Array
    n_iter: int
    n_apart: int
    stop_reason: str


@dataclass(frozen=True)
class View:
    """The rows' `outer` products, whitened by `masses` of effective size `n`."""

    masses: Array
    n: float
    whitening: Whitening
    outer: OuterProducts
    bad_share: float

    def lines(self, form: Array) -> Array:
        """The heaviest, from a quadratic form's axes and the columns' residuals."""
        starts = np.vstack([np.linalg.eigh(form)[1].T, self.whitening.matrix])
        return heavy_lines(self.outer.factors, starts, self.masses, self.bad_share)

    @cached_property
    def spectrum(self) -> Spectrum:
        return self.outer.spectrum(self.masses)

    @property
    def edge(self) -> float:
        """The top variance that sampling noise gives to most normal samples."""
        return self.outer.noise_edge(self.n)

    @property
    def is_normal(self) -> bool:
        """Whether noise and one long row explain the top variance."""
        return self.spectrum.top <= self.edge + self.outer.longest(self.n) ** 2 / self.n


@dataclass
class Reweighting:
    """One fit to `rows` that are safe to square, of which some are not `inliers`.

    `known` holds the groups that the table's own columns show.
    """

    rows: Rows
    inliers: Array
    room: Room
    settings: Settings
    known: Sequence[Group]

    def run(self) -> Weighting:
        rows, epsilon = self.rows, self.settings.epsilon
        self.allowance = Allowance.of(rows.mass, good_mass(rows, epsilon), epsilon)
        self.n_iter, self._reason = 0, ""
        if self.allowance.bad:
            self.view = self._whitened(self.inliers)
        outcome = reweight(self)
        masses, reason = outcome.masses, outcome.stop_reason
        if reason != "too_many_outliers":
            reason = self._reason or reason
        n_apart = round(outcome.apart * rows.n / rows.mass)
        return Weighting(masses, self.n_iter, n_apart, reason)

    def groups(self) -> Iterator[Group]:
        """The known ones, and those at either end of the top direction."""
        yield from self.known
        view, rows = self.view, self.inliers > 0
        if view.spectrum.top <= view.edge or self.n_iter >= self.settings.max_iter:
            return
        top = view.outer.project(view.spectrum.vectors[:1])[0]
        line, masses = np.sign(top) * np.sqrt(np.abs(top)), view.masses[rows]
        counts, index = masses * self.ess_ratio, self.room.tail_index
        for side in line, -line:
            cuts = cuts_apart(
                side[rows], masses, ROOT_SPREAD, counts=counts, index=index
            )
            yield from (Group(rows & (side > cut)) for cut in cuts)

    def is_harmful(self, group: Group) -> bool:
        """It is, as its outer products stand apart, unless it is mostly a category."""
        excused = self.inliers @ self.room.excused(group.rows)
        return 2 * excused < self.inliers @ group.rows

    def remove(self, group: Group) -> None:
        self.inliers = self.inliers * ~group.rows
        self.view = self._whitened(self.inliers)
        self._report(f"{np.count_nonzero(group.rows)} rows stand apart")

    def trim(self) -> tuple[Array, Array] | None:
        """Without the 2ε of the rows whose load on some line is highest."""
        if self.settings.max_shift == np.inf:
            return None
        self._loads = np.where(self.inliers > 0, 0, np.inf)
        view = self._within_limits()
        if (normal := self._filtered(view)) is not None:
            self._loads[normal == 0], self._reason = np.inf, "trimmed_to_bound"
        return self._lowest(self._loads), self._loads

    def limit(self, path: Path) -> Path:
        fits = self._loads[path.order] <= self.settings.max_shift
        return path.first(int(fits.sum()))

    def _lowest(self, scores: Array, least: float = 0.0) -> Array:
        """The inliers' masses, less the 2ε that score highest and over the `least`."""
        cut = order_statistic(scores, self.allowance.floor, self.rows.caps)
        return self.inliers * (scores <= max(cut, least))

    def _within_limits(self) -> View:
        """Drop the rows that overload a line, and search again in the new whitening."""
        view = self.view
        while True:
            self._loads = np.maximum(self._loads, self._loads_in(view))
            self._report("measured the tails along the heaviest lines")
            masses = self._lowest(self._loads, self.settings.max_shift)
            if np.array_equal(masses, view.masses):
                return view
            earlier, view = view.whitening, self._whitened(masses)
            if has_settled(view.whitening, earlier, view.n):
                return view
            if self.n_iter >= self.settings.max_iter:
                self._reason = "max_iter"
                return view

    def _loads_in(self, view: View) -> Array:
        # A thin axis is near a principal one, or a column's residual given the others.
        lines = view.lines(view.whitening.matrix)
        positions = view.outer.factors.project(lines)
        columns = lines @ view.whitening.matrix
        ridges = np.vecdot(columns @ self.room.ridge, columns)
        found = (
            loads(line, self.inliers, ridge, self.allowance)
            for line, ridge in zip(positions, ridges, strict=True)
        )
        luck = chance(self.ess_ratio * self.allowance.floor, self.rows.d)
        return reduce(np.maximum, found) * max(luck, EXACT**2)

    def _filtered(self, view: View) -> Array | None:
        """The masses without a few rows that keep the others from being normal."""
        # Few, tied or skewed columns can be trimmed to look normal whatever they hold.
        testable = self.rows.d >= MANY_COLUMNS and self.room.plain
        if self.settings.max_shift > 1 or not testable or view.is_normal:
            return None
        for _ in range(FILTER_STEPS):
            # Several attacks at once show in the axes of the top direction.
            lines = view.lines(view.spectrum.vectors[0].reshape(-1, self.rows.d))
            masses = view.masses
            for squares in np.square(view.outer.factors.project(lines), dtype=float):
                if np.average(squares**2, weights=masses) - 1 > view.edge:
                    masses = while_normal(squares, masses)
            if masses is view.masses:
                masses = self._while_normal(view)
            if masses.sum() < self.allowance.total - FILTER_SLACK * self.allowance.bad:
                break
            if (view := self._whitened(masses)).is_normal:
                return masses
        return None

    def _while_normal(self, view: View) -> Array:
        """The masses of the most rows whose outer products vary as normal ones do."""
        Z, kept = view.outer.project(view.spectrum.over(view.edge)), view.masses > 0
        Z -= np.median(Z[:, kept], axis=1, keepdims=True)
        scores = np.where(kept, np.vecdot(Z.T, Z.T), np.inf)
        path = Path.by_score(self._lowest(scores), view.masses, scores)
        return path.within_variance(Z, NORMAL_VARIANCE).end

    def _whitened(self, masses: Array) -> View:
        n = self.ess_ratio * masses.sum()
        mean, covariance = self.rows.mean_and_covariance(masses)
        covariance = shrunk(covariance, auto_shrinkage(covariance, n)) + self.room.ridge
        whitening = Whitening(mean, *symmetric_roots(covariance))
        outer = OuterProducts.of(self.rows, whitening)
        return View(masses, n, whitening, outer, self.allowance.bad / self.rows.mass)

    @cached_property
    def ess_ratio(self) -> float:
        """The effective sample size for each unit of mass."""
        distinct = row_labels(self.rows, self.rows.norms(), self.settings.rng)
        return kish_ratio(np.bincount(distinct, self.rows.masses))

    def _report(self, message: str) -> None:
        self.n_iter += 1
        self.settings.progress(f"round {self.n_iter}: {message}")


def has_settled(whitening: Whitening, earlier: Whitening, n: float) -> bool:
    """Whether a whitening by n rows has changed little, or by no more than noise."""
    return whitening.change_from(earlier) < max(SETTLED, sqrt(len(earlier.mean) / n))
