"""The mean's *inliers*: the rows left after pruning, less the groups that stand apart.

Each dual M of a rough SDP gives the rows distances √(zᵀMz), in which to look for one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from typing import TypeAlias

import numpy as np

from ..._rows import Rows
from ..._typing import Array, Progress
from ...sdp._internal import (
    BLOCK_WIDTH,
    MAX_DENSE_SIDE,
    Backend,
    Spectrum,
    density_factor,
    dual_response,
    dual_scores,
    play,
    second_moment,
)
from ..loop import DOMINANCE, FAR, Group, Tail, modes
from ._assumptions import TAIL_ALLOWANCE, Assumptions
from ._noise import MANY_COLUMNS, Noise
from ._prune import Pruned

# Rows enough to show any group that matters. More are looked at through a sample first.
SAMPLE_SIZE = 2**14
# A rough solve, which only scores rows or shows that none need go, stops at this gap.
ROUGH_GAP = 0.1
# Iterations in one game, after which it is better to look at the spectrum again.
MAX_GAME_LENGTH = 50
# With more columns than this, normal rows differ in length by only a few percent.
WIDE = 256
# A dual that may drop only this share of ε can't drop a large group, and shows it.
PROBE_SHARE = 1 / 3
# Rows are aligned if ‖Σ zᵢ‖² is over this many times Σ ‖zᵢ‖², as for two equal ones.
ALIGNMENT = 2.0

Sampled: TypeAlias = tuple[Array, Array, Array]


@dataclass
class Inliers:
    """Each row's cap or zero in `inliers`, and their spectrum and sampling `noise`.

    `core` holds the groups that the table's core showed, if it is narrow. `sample`
    holds positions among all the pruned rows, inliers or not. `lumps` marks the rows
    that were removed, but could pass for a kind of good row in a real table.
    """

    pruned: Pruned
    backend: Backend
    assumed: Assumptions
    core: Sequence[Group]
    max_shift: float
    tol: float
    max_iter: int
    progress: Progress
    rng: np.random.Generator

    def __post_init__(self) -> None:
        rows, self.allowance, self.n_iter = self.pruned.rows, self.pruned.allowance, 0
        self.noise = Noise(self.pruned, self.assumed, self.tol, self.rng)
        # A sample of over half the rows would save too little.
        size = SAMPLE_SIZE if rows.n > 2 * SAMPLE_SIZE else 2 * SAMPLE_SIZE
        self.sample = rows.draw(size, self.rng)
        self.lumps = np.zeros(rows.n, bool)
        self.measure(rows.masses)
        self.full_spectrum = self.inlier_spectrum
        self.progress(f"measured the spectrum of {rows.n} rows")
        if self.pruned.bad and not self.within_noise:
            self.noise.count_repeats(self.sample, self.full_spectrum.top)

    def measure(self, masses: Array) -> None:
        """Make these the inliers."""
        self.inliers = masses
        self._sampled: dict[float, Sampled] = {}
        for stale in "inlier_columns", "look_normal":
            vars(self).pop(stale, None)
        self.noise.update(masses)
        self.inlier_spectrum = self.spectrum_of(masses, BLOCK_WIDTH, self.noise.top)
        self.noise.update(masses, self.inlier_spectrum)

    def spectrum_of(self, masses: Array, count: int, level: float = np.inf) -> Spectrum:
        """The top of the spectrum, which may be rough if it is twice a level."""
        return self.backend.spectrum(
            masses / masses.sum(), count, centered=True, rtol=self.tol, above=2 * level
        )

    @cached_property
    def inlier_columns(self) -> Array:
        """Each column's mean and variance over the inliers."""
        return column_moments(self.pruned.rows, self.inliers, self.inlier_spectrum)

    @cached_property
    def look_normal(self) -> bool:
        """Whether the inliers' norms are as nearly equal as normal rows' are."""
        return self.noise.looks_normal(self.drawn)

    @property
    def within_noise(self) -> bool:
        """Whether no direction has more variance than sampling noise gives."""
        return self.inlier_spectrum.top <= self.noise.top

    @property
    def search_level(self) -> float:
        """The least variance searched. An attack on many directions is weak in each."""
        return min(self.noise.top, (self.noise.bulk + self.inlier_spectrum.top) / 2)

    @property
    def drawn(self) -> Array:
        """The positions of the sample's rows that are inliers."""
        return self.sample[self.inliers[self.sample] > 0]

    def axes(self, level: float) -> Array:
        """The principal axes down to a variance, if the back end can afford them."""
        spectrum, width = self.inlier_spectrum, self.backend.width
        if spectrum.values[-1] > level and len(spectrum.values) < width:
            spectrum = self.spectrum_of(self.inliers, width)
        return spectrum.over(level)

    def sampled(self, level: float) -> Sampled:
        """Those axes, the sample's coordinates about its centre, and that centre."""
        basis = self.axes(level)
        if len(basis) not in self._sampled:
            Z = self.backend.rows.take(self.drawn).project(basis)
            center = modes(Z := Z.astype(np.float32, copy=False))
            self._sampled[len(basis)] = basis, about(Z, center), center
        return self._sampled[len(basis)]

    def groups(self) -> Iterator[Group]:
        """The core's, those under one dual after another, and last under M = I/d."""
        pruned = self.pruned
        if self.n_iter >= self.max_iter:
            return
        for group in self.core:
            yield replace(group, rows=group.rows[pruned.near])
        if self.within_noise:
            return
        rows, drawn = np.flatnonzero(self.inliers > 0), self.drawn
        sampled, whole = not np.array_equal(drawn, rows), np.empty((0, 0))
        for factor, (basis, Z, center), find in self._tests():
            distances = _distances(factor, Z)
            if sampled:
                if not len(find(distances, drawn, factor, weighted=False)):
                    continue
                if len(whole) != len(basis):
                    whole = self.backend.rows.take(rows).project(basis)
                    whole = whole.astype(np.float32, copy=False)
                    whole -= center[:, None]
                distances = _distances(factor, whole)
            cuts = find(distances, rows, factor)
            yield from self._groups(distances, cuts, rows, dual=True)
        distances = pruned.norms[rows] / sqrt(pruned.rows.d)
        cuts = self._cuts(distances, rows, None)
        yield from self._groups(distances, cuts, rows, dual=False)

    def is_harmful(self, group: Group) -> bool:
        """Whether it does more than its columns' tails may honestly do."""
        # The core's groups, which have no variance to go by, are too far out for that.
        floored = self.assumed.sigma is None and group.variance
        return not (floored and self._within_floor(group))

    def remove(self, group: Group) -> None:
        self.lumps |= group.rows & self._may_be_lump(group)
        self.measure(self.inliers * ~group.rows)
        self.report(f"{np.count_nonzero(group.rows)} rows stand apart")

    def report(self, message: str) -> None:
        self.n_iter += 1
        self.progress(f"round {self.n_iter}: {message}")

    def _tests(self) -> Iterator[tuple[Array, Sampled, Callable[..., Array]]]:
        """The factor of a dual, the sample on which it acts, and how to find its cuts.

        The duals are those of SDPs on the sample that may drop no row, and then a few.
        With all of ε to spend, a dual would have no more cause to point at a group.
        """
        sampled = self.sampled(self.search_level)
        Z, bulk, epsilon = sampled[1], self.noise.bulk, self.pruned.bad_share
        k, n = Z.shape
        if k > 1 and self.look_normal:
            yield np.eye(k) / sqrt(k), sampled, self._first_of_gaps
        dual = dual_response(second_moment(Z, np.full(n, 1 / n)), bulk)
        for factor in _factors(dual, Z, epsilon):
            yield factor, sampled, self._cuts

        sampled = self.sampled(bulk)
        Z, keep = sampled[1], (1 - PROBE_SHARE * epsilon) * n
        game = play(Z, keep, tol=2 * ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        for factor in _factors(density_factor(game.density), Z, epsilon):
            yield factor, sampled, self._cuts

    def _first_of_gaps(
        self, distances: Array, rows: Array, factor: Array, weighted: bool = True
    ) -> Array:
        """The nearest of several cuts with no row near, so that all go in one round."""
        cuts = np.sort(self._cuts(distances, rows, factor, weighted))
        spread = sqrt(self.noise.bulk / len(factor) / 2)
        gaps = [cut for cut in cuts if np.abs(distances - cut).min() > spread]
        return np.array(gaps[:-1][:1])

    def _cuts(
        self, distances: Array, rows: Array, factor: Array | None, weighted: bool = True
    ) -> Array:
        if factor is None:
            widest = 1 / self.pruned.rows.d
        else:
            widest = np.linalg.eigvalsh(factor @ factor.T)[-1]
        masses, counts = np.ones(len(rows)), self.noise.row_ess_ratios[rows]
        if self.pruned.rows.caps is not None:
            masses = self.inliers[rows] if weighted else masses
            usual = self.inliers.sum() / np.count_nonzero(self.inliers)
            counts = counts * masses * (usual / masses.mean())
        normal_spread = sqrt(widest * self.noise.bulk / 2)
        return Tail(distances, masses, counts, normal_spread).cuts()

    def _groups(
        self, distances: Array, cuts: Array, rows: Array, *, dual: bool
    ) -> Iterator[Group]:
        if not len(cuts):
            return
        masses, scores, view = self.inliers[rows], distances**2, self.pruned.rows
        # Each of few, wide rows is a direction, so a dual also picks out heavy ones.
        heavy = dual and view.caps is not None and few_and_wide(view)
        lone = heavy or self.pruned.clipped
        for cut in cuts:
            far, members = distances > cut, np.zeros(len(self.inliers), bool)
            members[rows] = far
            rest = np.average(scores, weights=masses * ~far)
            # By its median, or a few far rows would make any large group dominant.
            held = np.average(far, weights=masses) * np.median(scores[far])
            plain = held > DOMINANCE * max(rest, self.inlier_spectrum.values[1:2].sum())
            variance = np.average(scores, weights=masses) - rest
            if not lone or self._are_aligned(members):
                yield Group(members, variance, plain)

    def _are_aligned(self, members: Array) -> bool:
        """Whether some rows point the same way, and are not only long."""
        masses, Z = self.inliers * members, self.backend.rows.X
        weighted = masses[:, None] * (Z - np.average(Z, 0, self.inliers - masses))
        return bool(np.sum(weighted.sum(axis=0) ** 2) > ALIGNMENT * np.sum(weighted**2))

    def _may_be_lump(self, group: Group) -> bool:
        """Whether it could be one of the lumps that real columns have."""
        normal = not self.assumed.n_scaling or self.look_normal
        return not (group.plain or normal)

    def _within_floor(self, group: Group) -> bool:
        noise, pruned = self.noise, self.pruned
        # A lump adds at most about a column's variance. But among many plain columns,
        # even a slight group is all that stands out.
        alone = self.inlier_spectrum.values[1:2].sum() <= TAIL_ALLOWANCE * noise.top
        plain = alone and pruned.rows.d >= MANY_COLUMNS
        lumpy = not plain and self._may_be_lump(group)
        if not (lumpy or noise.floor):
            return False
        inside, outside = self.inliers * group.rows, self.inliers * ~group.rows
        offset = pruned.rows.combine(inside / inside.sum() - outside / outside.sum())
        share, length = inside.sum() / self.inliers.sum(), offset @ offset
        honest = TAIL_ALLOWANCE / pruned.unit**2
        floor = np.sum(self.assumed.floor * offset**2) / (length or 1)
        variance = max(group.variance, share * (1 - share) * length)
        if variance <= honest * (1 if lumpy else floor):
            return True
        # A rare category may move the mean as far as ε would with that variance.
        # If near, its median decides, or its tail would take its ordinary cells along.
        along = pruned.rows.project(offset[None])[0]
        middle = np.median(along[inside > 0]) - np.average(along, weights=outside)
        if middle * middle < length * min(length, FAR**2 * floor / pruned.unit**2):
            length = middle * middle / length
        return bool(share * share * length < pruned.bad_share * honest * floor)


def column_moments(rows: Rows, masses: Array, known: Spectrum | None) -> Array:
    """Each column's mean and variance, which their spectrum may hold already."""
    if known is not None and known.diagonal is not None:
        return np.stack([known.mean, known.diagonal])
    mean, square = rows.column_sums(
        lambda Y, w: np.stack([w @ Y, w @ (Y * Y)]), masses / masses.sum()
    )
    return np.stack([mean, square - mean**2])


def few_and_wide(rows: Rows) -> bool:
    """Whether rows have the shape of clients' updates."""
    return rows.n <= MAX_DENSE_SIDE and rows.d > max(rows.n, WIDE)


def about(Z: Array, center: Array) -> Array:
    """Columns less a centre, in their own precision."""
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
