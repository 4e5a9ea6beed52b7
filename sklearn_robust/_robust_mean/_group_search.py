"""The search for groups that stand apart, and their removal if ε has room.

Each candidate matrix M gives the rows distances √(zᵀMz), which `_groups` tests.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import sqrt

import numpy as np

from .._columns import count_plausible
from .._typing import Array
from ..sdp._internal import (
    density_factor,
    dual_response,
    dual_scores,
    play,
    second_moment,
)
from ._assumptions import TAIL_ALLOWANCE
from ._groups import Tail
from ._inliers import MAX_GAME_LENGTH, ROUGH_GAP, Inliers, about, few_and_wide
from ._noise import MANY_COLUMNS

# A dual that may drop only this share of ε can't drop a large group, and shows it.
PROBE_SHARE = 1 / 3
# A group larger than ε allows is a kind of good row, unless it holds this many times
# the variance of the rest.
DOMINANCE = 3.0
# Rows are aligned if ‖Σ zᵢ‖² is over this many times Σ ‖zᵢ‖², as for two equal ones.
ALIGNMENT = 2.0


@dataclass(frozen=True)
class Group:
    """A mask of rows, and the dual's `factor` that showed them."""

    rows: Array
    factor: Array | None


@dataclass
class GroupSearch:
    """Moves `groups` out of the `inliers`.

    `oversize` is the mass of one that stands apart, but is too large to remove.
    """

    inliers: Inliers
    groups: list[Group] = field(default_factory=list)
    oversize: float = 0.0

    def remove_a_group(self) -> bool:
        """Test the distances under one dual after another, and last under M = I/d."""
        inliers, pruned = self.inliers, self.inliers.pruned
        rows, drawn = np.flatnonzero(inliers.masses), inliers.drawn
        for dual, basis, Z, center in self._duals():
            whole = None
            for factor in _factors(dual, Z, pruned.bad_share):
                distances = _distances(factor, Z)
                if not np.array_equal(drawn, rows):
                    if not len(self._cuts(distances, drawn, factor, weighted=False)):
                        continue
                    if whole is None:
                        whole = inliers.backend.rows.take(rows).project(basis)
                        whole = about(whole.astype(np.float32), center)
                    distances = _distances(factor, whole)
                if self._remove_by(distances, rows, factor @ basis):
                    return True
        return self._remove_by(pruned.norms[rows] / sqrt(pruned.rows.d), rows, None)

    def _duals(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Those of SDPs on the sample that may drop no row, and then a few.

        With all of ε to spend, a dual would have no more cause to point at a group.
        """
        basis, Z, center = self.inliers.sampled(self.inliers.search_level)
        n, bulk = Z.shape[1], self.inliers.noise.bulk
        yield dual_response(second_moment(Z, np.full(n, 1 / n)), bulk), basis, Z, center

        basis, Z, center = self.inliers.sampled(bulk)
        keep = (1 - PROBE_SHARE * self.inliers.pruned.bad_share) * n
        game = play(Z, keep, tol=2 * ROUGH_GAP, max_iter=MAX_GAME_LENGTH)
        yield density_factor(game.density), basis, Z, center

    def _cuts(
        self, distances: Array, rows: Array, factor: Array | None, weighted: bool = True
    ) -> Array:
        """The distances beyond which a group stands apart, the clearest first."""
        inliers = self.inliers
        if factor is None:
            widest = 1 / inliers.pruned.rows.d
        else:
            widest = np.linalg.eigvalsh(factor @ factor.T)[-1]
        masses = inliers.masses[rows] if weighted else np.ones(len(rows))
        usual = inliers.masses.sum() / np.count_nonzero(inliers.masses)
        counts = inliers.noise.row_ess_ratios[rows] * masses * (usual / masses.mean())
        normal_spread = sqrt(widest * inliers.noise.bulk / 2)
        return Tail(distances, masses, counts, normal_spread).cuts()

    def _remove_by(self, distances: Array, rows: Array, factor: Array | None) -> bool:
        """Remove the clearest group that some rows' distances show, if ε has room."""
        inliers = self.inliers
        masses, scores = inliers.masses[rows], distances**2
        total, most = masses.sum(), count_plausible(inliers.pruned.bad)
        # Each of few, wide rows is a direction, so a dual also picks out heavy ones.
        view = inliers.pruned.rows
        heavy = factor is not None and view.caps is not None and few_and_wide(view)
        lone = heavy or inliers.pruned.clipped
        for cut in self._cuts(distances, rows, factor):
            inside = masses * (distances <= cut)
            left = inside.sum()
            rest = inside @ scores / left
            variance = masses @ scores / total - rest
            members = np.zeros(len(inliers.masses), dtype=bool)
            members[rows] = distances > cut
            if large := inliers.pruned.total - left > most:
                # By its median, or a few far rows would make any large group dominant.
                held = (1 - left / total) * np.median(scores[distances > cut])
                if held <= DOMINANCE * max(rest, inliers.spectrum.values[1:2].sum()):
                    continue
            if self._within_floor(members, variance, large=large):
                continue
            if large and left < inliers.pruned.floor:
                self.oversize = max(self.oversize, total - left)
                continue
            if lone and not self._are_aligned(members):
                continue
            self.oversize = 0.0
            inliers.measure(inliers.masses * ~members)
            self.groups.append(Group(members, factor))
            return True
        return False

    def _within_floor(self, members: Array, variance: float, *, large: bool) -> bool:
        """Whether some rows do no more than their columns' tails may honestly do."""
        inliers, assumed = self.inliers, self.inliers.assumed
        if assumed.sigma is not None:
            return False
        noise, pruned = inliers.noise, inliers.pruned
        # Real columns are lumpy, and a lump adds at most about a column's variance. But
        # among many plain columns, even a slight group is all that stands out.
        alone = inliers.spectrum.values[1:2].sum() <= TAIL_ALLOWANCE * noise.top
        plain = alone and pruned.rows.d >= MANY_COLUMNS
        lumpy = assumed.n_scaling and not (
            large or plain or noise.looks_normal(inliers.drawn)
        )
        if not (lumpy or noise.floor):
            return False
        inside, outside = inliers.masses * members, inliers.masses * ~members
        offset = pruned.rows.combine(inside / inside.sum() - outside / outside.sum())
        share, length = inside.sum() / inliers.masses.sum(), offset @ offset
        honest = TAIL_ALLOWANCE / pruned.unit**2
        floor = np.sum(assumed.floor * offset**2) / (length or 1)
        variance = max(variance, share * (1 - share) * length)
        if variance <= honest * (1 if lumpy else floor):
            return True
        # A rare category may move the mean as far as ε would with that variance.
        return bool(share * share * length < pruned.bad_share * honest * floor)

    def _are_aligned(self, members: Array) -> bool:
        """Whether some rows point the same way, and are not only long."""
        masses, Z = self.inliers.masses, self.inliers.backend.rows.X
        Z = Z - np.average(Z, 0, masses * ~members)
        weighted = (masses * members)[:, None] * Z
        return bool(np.sum(weighted.sum(axis=0) ** 2) > ALIGNMENT * np.sum(weighted**2))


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
