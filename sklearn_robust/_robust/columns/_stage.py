"""The column stage, which comes before any row is judged: cells first, rows second.

What is wrong in a table is mostly single cells, such as a code of −999. With 5% of them
in 20 columns, two rows in three hold one, and no ε for rows helps. See Alqallaf, Van
Aelst, Yohai and Zamar, "Propagation of Outliers in Multivariate Data".

So `screen` looks at one column at a time. It surveys the bulk (`_bulk`) and any tie
(`_ties`), finds the *wild* cells beyond a gap in either tail (`_tails`), and surveys
again without them. The row stage then needs to know nothing of ties.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from typing import Any, NamedTuple, Self

import numpy as np

from ..._rows import Rows, map_entries
from ..._typing import Array
from ._box import Box
from ._cells import Imputer, filled, in_places_of, past_fences
from ._survey import SIGNS, WIDTH, Survey, exactly_about, is_nines
from ._tails import FEW, GAP
from ._ties import TIERS

# Real columns are lumpy, so a cell may be honest out to this many spans, which is twice
# as far as the nearest that can be wild. After a last level, it may be two gaps on.
LUMP_REACH = 2 * GAP * WIDTH


class Doubted(NamedTuple):
    """Wild cells that may be honest, by their rows in X and offsets from the centre."""

    rows: Array
    columns: Array
    offsets: Array
    masses: Array

    def shifts(self, raw: Rows) -> Array:
        """How far each column's mean would move if they counted."""
        moves = np.abs(self.offsets) * (self.masses / raw.mass)
        return np.bincount(self.columns, moves, raw.d)


@dataclass(frozen=True)
class Columns:
    """What the row stage needs to know of each column.

    Attributes
    ----------
    center, scale : its median, and about its standard deviation, which is never zero.
    grain : half of a tied column's step, in scales. No finer detail is evidence.
    floor : the variance, in scales, that its tail or its rare cells may honestly have.
    skew : the logarithm of the ratio of its two shoulders, unless chance could give it.
    split : the offset past which more than ε of it lies behind a wide gap, or NaN.
    varies : whether it is not constant, once the wild cells are out.
    plausible : how far out a wild cell may be honest, as a tier, a lump or an amount.
    box : how far its tails may carry its mean. Columns that share a unit have none.
    bounds : the lower and the upper limits that were given, or infinity.
    fences : the lower and the upper limits of the cells that are not wild.
    codes : a value between them that is wild all the same, or NaN.
    wild : all the wild cells, in a boolean CSR array of the shape of X.
    glaring : whether a cell would have been wild, had ε allowed one bad row.
    """

    center: Array
    scale: Array
    grain: Array
    floor: Array
    skew: Array
    split: Array
    varies: Array
    plausible: Array
    box: Box | None
    bounds: Array
    fences: Array
    codes: Array
    wild: Any
    glaring: bool

    def stop_reason(self, reason: str, *, rows_lost: bool) -> str:
        """The row stage's, unless this stage had seen or dropped the bad rows first."""
        if self.glaring:
            return "too_many_outliers"
        lost = reason == "nothing_detectable" and rows_lost
        return "outliers_removed" if lost else reason

    def wild_in(self, raw: Rows) -> Any:
        """The wild cells of a view's rows."""
        return self.wild if raw.index is None else self.wild[raw.index]

    def counts(self, raw: Rows) -> Array:
        """How many wild cells each row has."""
        return np.diff(self.wild_in(raw).indptr)

    def usable(self, raw: Rows) -> Array:
        """The mask of rows that aren't mostly wild, for those are bad as a whole."""
        usable = 2 * self.counts(raw) <= raw.d
        return usable if usable.any() else ~usable

    def complete(self, raw: Rows, epsilon: float, labels: Array) -> Array:
        """The rows to fit a model to: those with no wild cell, if that loses little.

        It loses at most ε of the rows, and no category, nor any of the rows' `labels`.
        """
        marked = self.counts(raw) > 0
        if raw.masses @ marked > epsilon * raw.mass:
            return self.usable(raw)
        lost = np.bincount(labels, np.where(marked, raw.masses, -raw.masses)).max() > 0
        return self.usable(raw) if lost or self.emptying(raw, marked).any() else ~marked

    def emptying(self, raw: Rows, marked: Array, least: float = 0) -> Array:
        """The `marked` rows that are in a category which consists mostly of such."""
        rows = self.filled(raw).centered(self.center)
        steps = 2 * self.grain * self.scale
        return in_emptied_columns(rows, steps, raw.masses, marked, least)

    def filled(self, raw: Rows) -> Rows:
        """The view with its wild cells at the centre."""
        return filled(raw, self.wild, self.center) if self.counts(raw).any() else raw

    def imputed(
        self, raw: Rows, rng: np.random.Generator, *, drawn: bool = False
    ) -> Rows:
        """The view with its wild cells at what each row's other columns predict.

        Cells that are `drawn` about that prediction keep their columns' variances.
        """
        if not self.counts(raw).any():
            return raw
        return self.imputer(raw, rng).imputed(raw, self.wild, rng if drawn else None)

    def imputer(self, raw: Rows, rng: np.random.Generator) -> Imputer:
        return Imputer(self.center, self.scale, self.varies).fitted(raw, self.wild, rng)

    def admitting(self, raw: Rows, columns: Array, offsets: Array) -> Self:
        """With the fences moved past some honest cells, and those no longer wild."""
        reaches = SIGNS * (self.fences - self.center)
        np.maximum.at(reaches, (1 * (offsets > 0), columns), sqrt(GAP) * abs(offsets))
        wider = self.center + SIGNS * reaches
        before, after = (
            in_places_of(raw, past_fences(raw, self.center, fences))
            for fences in (self.fences, wider)
        )
        return replace(self, fences=wider, wild=self.wild > (before > after))

    def offsets(self, raw: Rows) -> Any:
        """Those from the centre, of the cells past the fences, in COO form."""
        return exactly_about(raw, self.center).cells_outside(*self.fences - self.center)

    def doubted(self, raw: Rows) -> Doubted:
        """The wild cells that are plausible, within the bounds, and no usual code."""
        near = self.plausible > np.abs(self.fences - self.center).min(axis=0)
        marked = self.wild_in(raw) @ near
        tied = (self.grain > 0) | np.isinf(self.plausible)
        marked &= self.usable(raw) | tied.all() | (raw.d == 1)
        if not marked.any():
            return Doubted(*np.zeros((2, 0), int), *np.zeros((2, 0)))
        cells = self.offsets(rows := raw.where(marked))
        row, column, offsets = cells.row, cells.col, cells.data
        low, high = (self.bounds - self.center)[:, column]
        kept = (np.abs(offsets) <= self.plausible[column]) & (low <= offsets)
        kept &= (offsets <= high) & ~is_nines((offsets + self.center[column]).round(6))
        places = row if rows.index is None else rows.index[row]
        return Doubted(*(a[kept] for a in (places, column, offsets, rows.masses[row])))


@np.errstate(all="ignore")  # a wild cell may overflow, and an empty tail divides by 0
def screen(
    raw: Rows,
    epsilon: float,
    rng: np.random.Generator,
    *,
    bounds: Array | None = None,
    unit: Array | float | None = None,
) -> Columns:
    """Measure the columns, and find the wild cells: up to about ε of either tail.

    A cell outside its `bounds` is wild too. With a `unit`, which may be zero, ties get
    no step of their own, and the columns share one unit of at least that.
    """
    given = np.broadcast_to(SIGNS * np.inf, (2, raw.d)) if bounds is None else bounds
    fences, shared = given, unit is not None
    wild = in_places_of(raw, past_fences(raw, np.zeros(raw.d), fences))
    survey = Survey.of(filled(raw, wild, np.nan), epsilon, rng, shared=shared)
    spans = survey.bulk.span
    codes, glaring = np.broadcast_to(np.nan, raw.d), False
    if not survey.most:
        if epsilon and raw.n >= FEW:
            glaring = bool(np.isfinite(replace(survey, most=1).fences(unit)).any())
    elif np.isfinite(found := survey.fences(unit)).any():
        fences = SIGNS * np.fmin(SIGNS * fences, SIGNS * found)
        wild = in_places_of(raw, past_fences(raw, survey.bulk.center, fences))
        codes, coded = survey.inner_codes(fences)
        wild += in_places_of(raw, coded)
        survey = Survey.of(filled(raw, wild, np.nan), epsilon, rng, shared=shared)
    if wild.nnz or not np.isfinite(survey.ends).all():
        raw.check_finite()  # otherwise the row stage will meet any NaN
    scale, grain, floor = _scales(survey, raw.dtype, with_ties=not shared)
    box = None if shared else Box.of(survey, scale, epsilon)
    plausible = np.maximum(LUMP_REACH * spans, GAP**2 * survey.last_levels(fences))
    plausible *= not shared
    # Nothing says what a constant can hold, nor a tied column with no step of its own.
    plausible[(bulk := survey.bulk).quartile <= survey.rounding] = np.inf
    plausible[grain > 0] = 2 * (grain * scale)[grain > 0] * TIERS**2
    # Copies, so that the rest of the bulk, which is in one array, can be freed.
    center, skew, split = map(np.copy, (bulk.center, bulk.skew, bulk.split))
    scales = center, scale, grain, floor, skew, split, survey.varies
    return Columns(*scales, plausible, box, given, fences, codes, wild, glaring)


def in_emptied_columns(
    rows: Rows, steps: Array, masses: Array, marked: Array, least: float = 0
) -> Array:
    """The marked rows that are off a tie in a column where most such rows are marked.

    The rows come about their medians. A category has at `least` some mass.
    """
    if not (steps.any() and marked.any()):
        return np.zeros_like(marked)
    rows = rows.divided_by(np.where(steps, steps / 2, np.inf))
    off = partial(map_entries, function=lambda y: 1.0 * (np.abs(y) > 1))
    lost, kept = rows.sum_blocks(
        lambda Y, w: w @ off(Y), np.stack([marked, ~marked]) * masses
    )
    emptied = (lost > kept) & (lost + kept >= least)
    return marked & (emptied.any() and rows.map_rows(lambda Y: off(Y) @ emptied) > 0)


def _scales(
    survey: Survey, dtype: Any, *, with_ties: bool
) -> tuple[Array, Array, Array]:
    """Each column's scale, its grain, and its floor."""
    bulk, grain = survey.bulk, np.zeros(survey.rows.d)
    scale, floor = bulk.deviation * bulk.room, 1 - bulk.room**-2
    if with_ties:
        grain = survey.ties.step / 2
        tied = np.max([bulk.deviation, grain, survey.ties.deviation], axis=0)
        scale, floor = np.where(grain > 0, tied, scale), np.where(grain > 0, 1, floor)
    else:
        tied = survey.varies & (bulk.quartile <= survey.rounding)
        others = scale[survey.varies & ~tied]
        if tied.any():
            others = others if others.size else survey.reaches.max(axis=0)[tied]
            scale[tied], floor[tied] = np.maximum(scale[tied], np.median(others)), 0
    if not np.isfinite(scale).all():
        raise ValueError("The distances between the rows of X overflow. Rescale X.")
    # A constant column is zero at any scale, and the least keeps the error bound tight.
    own = survey.varies & (scale > 0)
    least = scale[own].min() if own.any() else 1
    scale = np.where(own, scale, least).clip(np.finfo(dtype).tiny)
    return scale, grain / scale, floor * own
