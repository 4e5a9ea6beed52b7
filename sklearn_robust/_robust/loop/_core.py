"""The *core* of a narrow table: its tightest half, and the groups far from that.

A group of nearly half the rows bends every fit that trimming could start from. With few
columns, subsets can be searched instead, by the concentration steps of Rousseeuw and
Van Driessen, "A Fast Algorithm for the Minimum Covariance Determinant Estimator". The
core minimises the determinant of some columns' residual covariance, given the others.
That is the MCD if none is given, and least trimmed squares if all but one are.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import log

import numpy as np
from scipy.special import betainc, gammaln
from scipy.stats import mode

from ..._rows import Block, IncompleteRows, Rows, dense, side_by_side
from ..._typing import Array
from ..columns import FEW, Columns, past_fences
from ._groups import TAIL_INDEX, Group, cuts_apart, shortest

# Past this many columns, a search is slow and seldom finds the tightest half.
MAX_CORE_COLUMNS = 64
# Rows enough to show any group that trimming would miss.
CORE_SAMPLE = 512
# The search starts from as many lines as have moments of this many entries in all.
SEARCH_ENTRIES = 2**14
# Up to this many rows no density shows a valley, but their errors pass for normal.
FEW_ROWS = 100
# So many of the tightest subsets go on after each concentration step.
SURVIVORS = 32, 8, 4, 2
# The share of clean normal tables in which a test finds something.
FALSE_ALARMS = 0.03
# A group lies this many standard deviations out. Outside a regression, a plain one
# lies this many, as the classes of real tables are often nearer.
FAR, PLAIN = 6.0, 10.0
# A group with this share of the rows has as good a claim to be honest as the others.
EVEN = 0.45
# Among few rows, leaving some out makes a gap by itself, but not one of this ratio.
GAP = 2.0
# A column with one value in this share of the rows is a design, whose levels are given.
ATOM = 0.1
# So many columns are also tested alone: those whose shortest half is shortest.
LONE = 2
# Entries are cut to this many scales, which is remote enough. Other rows count at its
# inverse cube, so that a category with no row in a subset still has its coefficient.
REMOTE = 1e3


@dataclass(frozen=True)
class Subsets:
    """Fits to subsets of some `rows`, whose first `p` columns are given."""

    rows: Array
    p: int

    @cached_property
    def _ridge(self) -> Array:
        """Half the spacing of a column's values is no evidence of anything."""
        steps = np.diff(np.sort(self.rows, axis=0), axis=0)
        least = np.where(steps > 0, steps, REMOTE).min(axis=0) * steps.any(axis=0)
        discrete = 2 * np.count_nonzero(steps, axis=0) < len(steps)
        return np.diag((least / 2 * discrete) ** 2 * (np.arange(len(least)) >= self.p))

    def fit(self, kept: Array) -> tuple[Array, Array]:
        """For each mask, the axes that whiten its residuals, and their log-volume."""
        m, counts = self.rows.shape[1], kept.sum(axis=1)[:, None, None]
        moments = self.rows.T * (kept + REMOTE**-3)[:, None] @ self.rows
        moments += counts * self._ridge + np.eye(m) * (moments + 1) * REMOTE**-4
        axes = np.linalg.inv(np.linalg.cholesky(moments))[:, self.p :]
        volumes = -2 * np.log(axes.diagonal(self.p, 1, 2)).sum(axis=1)
        return axes * np.sqrt(counts), volumes

    def concentrated(self, kept: Array, size: int, count: int) -> Array:
        """For each of the `count` tightest masks, that of the `size` nearest rows."""
        axes, volumes = self.fit(kept)
        Z = axes[np.argsort(volumes)[:count]] @ self.rows.T
        squares = np.einsum("sqn,sqn->sn", Z, Z)
        return squares.argsort().argsort() < size

    def cores(self, size: int) -> Array:
        """The masks of the tightest subsets found."""
        n, m = self.rows.shape
        Y = self.rows[:, 1:] - self.rows[:, 1:].mean(axis=0)
        residuals = self.fit(np.ones((1, n), bool))[0][0] @ self.rows.T
        lines = np.vstack(
            [residuals, np.linalg.eigh(Y.T @ Y).eigenvectors.T @ Y.T, Y.T]
        )
        middles, ratios = _tightness(lines, size)
        best = np.argsort(ratios)[: SEARCH_ENTRIES // m**2]
        kept = np.abs(lines - middles[:, None])[best].argsort().argsort() < size
        for count in len(kept), *SURVIVORS:
            kept = self.concentrated(kept, size, count)
        return kept


def _tightness(lines: Array, size: int) -> tuple[Array, Array]:
    """The middle of each line's shortest part, and its length in standard deviations.

    A far group makes that small.
    """
    middles, lengths = shortest(lines, size)
    ratios = lengths / lines.std(axis=1).clip(REMOTE**-4)
    return middles, np.where(ratios > 0, ratios, np.inf)


def core_groups(
    rows: Rows,
    tied: Array,
    rng: np.random.Generator,
    *,
    target: Array | None = None,
    judged: Array | None = None,
    most: float = 0,
) -> Iterator[Group]:
    """Groups far from the core of standardized rows, whose `tied` columns are given.

    Only the `judged` rows are looked at. With a `target`, all the columns are given.
    Among few rows, up to `most` are outliers even if they leave no gap.
    """
    judged = np.ones(rows.n, bool) if judged is None else judged
    m = rows.d + 1 + (target is not None)
    if m > MAX_CORE_COLUMNS or judged.sum() <= 2 * m:
        return
    rows = rows.where(judged).clipped(REMOTE)
    extra = [] if target is None else [target[judged].clip(-REMOTE, REMOTE)]

    def table(Y: Block, *y: Array) -> Block:
        return side_by_side([np.ones((Y.shape[0], 1)), Y, *(v[:, None] for v in y)])

    def is_beyond(axes: Array, *block: Block) -> Array:
        return np.linalg.norm(table(*block) @ axes.T, axis=1) > 1

    # With a stream of its own, a search that finds nothing changes nothing.
    drawn = np.unique(rows.draw(CORE_SAMPLE, rng.spawn(1)[0]))
    targets = (y[drawn] for y in extra)
    sample = rows.take(drawn).map_rows(lambda *part: dense(table(*part)).T, *targets)
    # A row that is repeated is no more evidence than one.
    sample = np.unique(sample.T, axis=0)
    if len(sample) <= 2 * m or np.isnan(sample).any():  # the row stage refuses NaN
        return
    design = mode(sample).count >= max(ATOM * len(sample), FEW)
    design[1 : rows.d + 1] |= tied
    given = design | (np.arange(m) <= rows.d * (target is not None))
    if given.all():
        return
    order, few = np.argsort(~given, kind="stable"), rows.mass <= FEW_ROWS
    subsets = Subsets(sample[:, order], int(given.sum()))
    found = _among_few(subsets, most)
    if not few:
        # A regression's own columns may have any shape, so only its errors are plain.
        plain = (PLAIN, PLAIN) if target is None else (np.inf, FAR)
        found = _among_many(subsets, ~design[order], plain)
    for axes, cut, far in found:
        members, axes = judged.copy(), axes[:, order.argsort()] / cut
        members[judged] = rows.map_rows(partial(is_beyond, axes), *extra) > 0
        minority = rows.masses @ members[judged] < EVEN * rows.mass
        yield Group(members, plain=far and bool(minority), exact=few)


def split_off(raw: Rows, columns: Columns) -> Iterator[Group]:
    """The rows past any column's split. So many would widen its scale, and hide."""
    if np.isnan(split := columns.split).all():
        return
    offsets = np.where([split < 0, split > 0], split, [[-np.inf], [np.inf]])
    cells = past_fences(columns.filled(raw), columns.center, columns.center + offsets)
    members = np.bincount(cells.row, minlength=raw.n) > 0
    yield Group(members, plain=bool(raw.masses @ members < EVEN * raw.mass))


def column_core(
    raw: Rows, columns: Columns, rng: np.random.Generator, most: float = 0
) -> Iterator[Group]:
    """Those of a table's continuous columns, given its tied ones, in complete rows."""
    if raw.d < MAX_CORE_COLUMNS:
        tied, judged = (columns.grain > 0) | ~columns.varies, columns.counts(raw) == 0
        if isinstance(raw, IncompleteRows):
            judged &= raw.missing_shares() == 0
        rows = (
            replace(raw, precise=True)
            .centered(columns.center)
            .divided_by(columns.scale)
        )
        yield from core_groups(rows, tied, rng, judged=judged, most=most)
    yield from split_off(raw, columns)


def _among_many(
    subsets: Subsets, free: Array, plain: tuple[float, float]
) -> Iterator[tuple[Array, float, bool]]:
    """Axes, each cut on them before a far group, and whether that is plain.

    A few of the `free` columns come first, each alone, as other structure in a table
    can draw the core away from them. Those and the core each have their own `plain`.
    """
    n, m = subsets.rows.shape
    middles, ratios = _tightness(subsets.rows.T[free], (n + 1) // 2)
    columns = np.eye(m)[free] - np.outer(middles, np.eye(m)[0])
    views = [(axis[None], plain[0]) for axis in columns[np.argsort(ratios)[:LONE]]]
    axes, volumes = subsets.fit(subsets.cores((n + m) // 2))
    for view, least in *views, (axes[volumes.argmin()], plain[1]):
        sizes = np.linalg.norm(view @ subsets.rows.T, axis=0)
        # The core is so tight that any heavy tail has gaps, so only a rise counts.
        for cut in cuts_apart(sizes, index=0):
            variance = np.mean(sizes[sizes <= cut] ** 2) / len(view)
            excess = np.median(sizes[sizes > cut]) ** 2 - len(view) * variance
            if excess > FAR**2 * variance:
                yield view, cut, excess > least**2 * variance


def _among_few(subsets: Subsets, most: float) -> Iterator[tuple[Array, float, bool]]:
    """The same, from growing the core a row at a time, and whether each is plain."""
    (n, m), q = subsets.rows.shape, subsets.rows.shape[1] - subsets.p
    ks = np.arange((n - m) // 2 + 1)
    kept, found = subsets.cores(n - ks[-1]), []
    for k in ks[::-1]:
        kept = subsets.concentrated(kept, n - k, len(kept))
        axes, volumes = subsets.fit(kept)
        found.append((axes[volumes.argmin()], volumes.min()))
    axes, volumes = map(np.array, zip(*found[::-1], strict=True))
    sizes = np.sort(np.linalg.norm(axes @ subsets.rows.T, axis=1))
    inner, outer = sizes[ks, n - 1 - ks], sizes[ks, -ks]
    # A fit to h rows draws them in, and pushes others out, by √(1 − m/h) each.
    plain = (outer * (1 - m / (n - ks)) > GAP * inner) & (n - ks > 2 * m)
    plain &= outer**2 > FAR**2 + q
    with np.errstate(all="ignore"):
        plain &= (inner / outer) ** (TAIL_INDEX * ks) < FALSE_ALARMS
    # A plain group can give a warning, which must be far rarer than a row lost.
    for allowed, level in (plain, FALSE_ALARMS**2), (ks <= most, FALSE_ALARMS):
        if k := _count_outliers(volumes, allowed, level, n, subsets.p, q):
            yield axes[k], (inner[k] + outer[k]) / 2, allowed is plain


def _count_outliers(
    volumes: Array, allowed: Array, level: float, n: int, p: int, q: int
) -> int:
    """By Wilks's test of the volume without k rows, against all ways to choose them."""
    found = 0
    # A gross outlier must not hide a moderate one, so test again without it.
    while len(ks := np.flatnonzero(allowed & (np.arange(len(allowed)) > found))):
        h = ks - found
        # Rao's approximation, which is exact for one column.
        s = np.sqrt((q * q * h * h - 4).clip(1) / (q * q + h * h - 5).clip(1))
        freedom = s * (n - p - found - (q + h + 1) / 2) - (q * h - 2) / 2
        ratios = np.exp((volumes[ks] - volumes[found]) / s).clip(max=1)
        with np.errstate(divide="ignore"):
            logs = np.log(betainc(freedom / 2, q * h / 2, ratios))
        # Large subsets overlap, so Bonferroni's bound is the more cautious for them.
        logs += log_choose(n - found, h) - np.log(h) / 2
        if not logs.min() < log(level):
            break
        found = int(ks[logs.argmin()])
    return found


def log_choose(n: float, k: Array | float) -> Array:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
