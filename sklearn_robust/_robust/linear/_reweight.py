"""The linear model as a problem for the loop.

Rows of high leverage lose weight (`_leverage`), and then the ε share with the largest
gradients (`_trim`). Groups are looked for in what that fit says of the rows, and rows
regain weight while the excess risk over it is limited (`_give_back`).
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._sco import Fit, Huber, Quantile, SquaredError, solve
from ..._typing import Array
from ..columns import POISON_SKEW, in_emptied_columns
from ..loop import (
    DOMINANCE,
    MAX_CORE_COLUMNS,
    Allowance,
    Group,
    Path,
    Settings,
    breadth,
    core_groups,
    cuts_apart,
)
from ._give_back import ShiftLimit, chance_excess
from ._groups import HARMLESS, is_elsewhere, is_harmless
from ._leverage import Bulk, mallows_shares
from ._sandwich import has_intervals
from ._sever import misleading
from ._table import SAMPLE_ENTRIES, Table
from ._trim import Trimmed, trim, trimmed_shares

# In this many rows, the bad ones' share is all but surely under 1.25ε.
MIN_SAMPLE = 4096
# With this many rows for each column, a sample's fit has 2% more risk than the best.
SAMPLE_ROWS_PER_COLUMN = 50
# Each group costs a refit, and the limit on the shift deals with any past this many.
MAX_GROUPS = 8
# Categories make gaps of their own, as around the women who died on the Titanic. A
# group among this many times as many other rows is just the rarer outcome there.
ODDS = 2.0
# Fits that may be tried on the way from the trimmed rows to the inliers.
CHECKPOINTS = 10


@dataclass
class Reweighting:
    """One fit to a table, some of whose labels may be known `flips`."""

    table: Table
    flips: Array
    start: Fit | None
    settings: Settings

    def __post_init__(self) -> None:
        table, rng = self.table, self.settings.rng
        rows = replace(table.problem.rows, caps=table.caps)
        good = table.total - table.bad
        self.allowance = Allowance.of(table.total, good, table.epsilon)
        self.inliers, self._spared, self._refits = table.masses, list[Array](), 0
        self._fit = solve(table.problem, self.inliers, self.start, rough=False)
        size = max(SAMPLE_ENTRIES // rows.d, MIN_SAMPLE)
        self._bulk = Bulk.of(rows.sample(size, rng), table.steps, table.epsilon)
        self._distances = self._bulk.distances(table)
        size = max(size, SAMPLE_ROWS_PER_COLUMN * rows.d)
        self._sample, self._index = table.sample(size, rng)
        self._core = [Group(self.flips, plain=True)]
        if isinstance(table.problem.loss, SquaredError | Huber | Quantile):
            frame, tied = table.problem.frame, table.steps > 0
            y = (table.problem.y - frame.start) / frame.reach
            self._core = [*core_groups(rows, tied, rng, target=y, most=table.bad)]

    @property
    def n_iter(self) -> int:
        return len(self._limit.trimmed.directions)

    def groups(self) -> Iterator[Group]:
        """The core's, those that the trimmed fit shows, any too large, and Sever's."""
        for group in self._candidates():
            rows = group.rows & (self.inliers > 0)
            if not rows.any() or (self._refits >= MAX_GROUPS and not group.plain):
                continue
            if not any((rows <= spared).all() for spared in self._spared):
                yield replace(group, rows=rows & ~self._categories(rows))
        if self.table.classifying and self.table.problem.rows.d >= MAX_CORE_COLUMNS:
            yield from misleading(
                self.table, self._fit, self.inliers, self.settings.rng
            )

    def is_harmful(self, group: Group) -> bool:
        """Whether it raises the other rows' risk by more than chance would."""
        if group.plain and not self.allowance.covers(self._mass(group)):
            return True
        if self.flips[group.rows].all() or (group.exact and self.table.classifying):
            return True  # flips and misleading rows have passed tests of their own
        self._refits += 1
        if not (harmful := self._harms(group)):
            self._spared.append(group.rows)
        return harmful

    def _harms(self, group: Group) -> bool:
        table, trial = self.table, self._fit
        others = (self.inliers > 0) * 1.0 * ~group.rows
        fit, mass = table.fit(others, trial), self._mass(group)
        noise = 0 if group.exact else chance_excess(table, fit, mass)
        if table.classifying:
            away = is_elsewhere(table, group.rows, trial.model - fit.model)
            if table.steps.any() and table.masses @ (others * ~away) > ODDS * mass:
                return False
            others *= away
            # Chance gives rows a surprising label, but not a remote place.
            norms = table.problem.rows.norms()
            if np.median(norms[group.rows]) > table.quantile(norms, 1 - table.epsilon):
                noise = 0
        # The rare levels of a tied target always stand apart, and may do so much harm.
        tied = table.epsilon * table.floor(fit.loss)
        return bool(others.any()) and not is_harmless(
            table, others, fit, trial, HARMLESS + noise, tied
        )

    def remove(self, group: Group) -> None:
        self.inliers = self.inliers * ~group.rows
        self._fit = solve(self.table.problem, self.inliers, self._fit, rough=False)
        if not self.allowance.covers(self.table.total - self.inliers.sum()):
            vars(self).pop("_limit", None)  # so many rows have led trimming astray

    def trim(self) -> tuple[Array, Array] | None:
        if self._limit.allows(self._fit):
            return None
        return self._limit.shares * self.inliers, self._limit.influence(self._fit)

    def limit(self, path: Path) -> Path:
        # Most of the harm is done by the last few rows, so the steps shorten.
        steps = np.linspace(1, 0, CHECKPOINTS, endpoint=False) ** 2
        counts = np.unique((len(path.order) * (1 - steps)).astype(int))

        def is_over(count: int) -> bool:
            fit = solve(self.table.problem, path.first(count).end, self._fit)
            return not self._limit.allows(fit)

        return path.first(counts[bisect_right(counts[1:], False, key=is_over)])

    def fit(self, masses: Array) -> Fit:
        """The fit with the final masses, or the nearest that the limit allows."""
        fit, lighter = self._fit, np.count_nonzero(masses < self.table.masses)
        self.settings.progress(f"gave back weight: {lighter} rows have less")
        if not np.array_equal(masses, self.inliers):
            fit = solve(self.table.problem, masses, fit, rough=False)
        return replace(fit, model=self._limit.nearest(fit.model))

    def influential(self, skews: Array) -> Array:
        """The inliers that are far out in an even column, if they harm the others' fit.

        They may be slips of a unit, or an honest tail along which the trend bends. A
        column's ties or skew would foretell the latter.
        """
        even = (
            (skews < POISON_SKEW) & (self.table.steps == 0) & has_intervals(self._fit)
        )
        if not even.any():
            return np.zeros(len(self.inliers), bool)
        bulk = replace(self._bulk, reach=np.where(even, self._bulk.reach, np.inf))
        far = (bulk.distances(self.table) > 1) & (self.inliers > 0)
        return far & (far.any() and self._harms(Group(far)))

    @cached_property
    def _limit(self) -> ShiftLimit:
        """About a trimmed fit, which is made once the core's groups are out."""
        table, sample = self.table, self._sample
        mallows = mallows_shares(table, self._distances) * (self.inliers > 0)
        trimmed = trim(
            sample, mallows[self._index], self._bulk, self._fit, self.settings
        )
        trimmed = replace(trimmed, table=table)
        shares = mallows * trimmed_shares(table, _scores(trimmed))
        return ShiftLimit(trimmed, sample, shares, self.settings.max_shift)

    def _candidates(self) -> Iterator[Group]:
        table = self.table
        yield from self._core
        found = [
            group
            for stratum in table.strata
            for distances, resolution in self._views
            for group in self._groups(distances, stratum, resolution)
        ]
        # The smallest is first, as it takes the fewest honest rows along.
        yield from sorted(found, key=self._mass)
        yield from self._ruinous()

    def _ruinous(self) -> Iterator[Group]:
        """Groups of far rows that are too large for ε, and ruin the others' fit."""
        table, half, y = self.table, self._bulk.half, self.table.problem.y
        distances = table.problem.rows.divided_by(half).norms()
        offsets = np.abs(y - table.quantile(y, 1 / 2))
        if not table.classifying and (usual := table.quantile(offsets, 1 / 2)):
            distances = np.hypot(distances, offsets / usual)
        # So many rows can widen the scales, until the penalty hides the others.
        alphas = table.problem.alphas.copy()
        alphas[table.problem.intercept :] *= half.clip(max=1) ** 2
        table = replace(table, problem=replace(table.problem, alphas=alphas))
        # No classifier loses more than its typical risk, which is that of guessing.
        ruin = 1 / DOMINANCE if table.classifying else DOMINANCE
        for group in self._groups(distances, np.arange(len(y)), 0):
            if self.allowance.covers(self._mass(group)):
                continue
            near = (every := 1.0 * (self.inliers > 0)) * ~group.rows
            if not is_harmless(table, near, table.fit(near), table.fit(every), ruin):
                yield replace(group, plain=True)

    def _mass(self, group: Group) -> float:
        return float(self.inliers @ group.rows)

    def _groups(
        self, distances: Array, rows: Array, resolution: float
    ) -> Iterator[Group]:
        rows = rows[self.inliers[rows] > 0]
        if not len(rows):
            return
        own = distances[rows]
        # Bins are half a spread wide, and the space between two levels is no valley.
        for cut in cuts_apart(
            own, self.inliers[rows], max(breadth(own), 2 * resolution)
        ):
            yield Group(np.isin(np.arange(len(distances)), rows[own > cut]))

    def _categories(self, group: Array) -> Array:
        """A group's ordinary rows in the categories that it would empty.

        Nothing else tells their coefficients.
        """
        table = self.table
        out = (group | (self.inliers == 0)) & (not table.classifying)
        emptied = in_emptied_columns(table.problem.rows, table.steps, table.masses, out)
        return emptied & (self._distances <= 1)

    @cached_property
    @np.errstate(all="ignore")  # a far row may overflow a log link
    def _views(self) -> list[tuple[Array, float]]:
        """Distances in which to look for groups, each with its resolution.

        They are the scores, the residuals, and the changes in prediction toward other
        fits.
        """
        table, trimmed = self.table, self._limit.trimmed
        loss, raw = trimmed.fit.loss, trimmed.raw
        scores = _scores(trimmed) * self._distances
        sizes, step = np.sqrt(trimmed.losses), np.sqrt(table.resolution(loss))
        leverage = table.quantile(np.fmax(scores / sizes, 0), 1 / 2)
        views = [(scores, step * leverage if step else 0)]
        if loss.n_outputs > 1:
            return views
        residuals = np.where(loss.slopes(table.problem.y, raw) > 0, 1, -1) * sizes
        changes = table.problem.raw(self._fit.model) - raw, *trimmed.positions
        lines = [(residuals, step), *((change, 0.0) for change in changes)]
        return views + [
            (sign * line[0], own) for line, own in lines for sign in (1, -1)
        ]


def _scores(trimmed: Trimmed) -> Array:
    """About the size of each row's gradient: its residual times its leverage."""
    # A row with no leverage along the rivals' directions can still have a wild target.
    usual = trimmed.table.quantile(trimmed.leverages, 1 / 2) or 1
    return np.sqrt(trimmed.losses) * np.hypot(trimmed.leverages, usual)
