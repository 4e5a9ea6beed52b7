"""Which cells are outlying, and what belongs in their place.

The column stage finds the wild cells. With those missing, `_copula` says how far each
of the others deviates, from its column or from its row, and a false discovery rate sets
the cutoff. The aim is that of Rousseeuw and Van den Bossche, "Detecting Deviating Data
Cells", with one covariance in place of their fits to pairs of columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import stdtrit
from sklearn.utils import assert_all_finite, gen_batches

from ..._rows import Block, Rows, as_rows, dense, map_columns, map_entries
from ..._typing import Array
from ..._whitening import ROWS_PER_COLUMN
from ..columns import MAX_INCOMPLETE_COLUMNS, Columns, is_nines, past_fences, screen
from ._copula import SUSPECT, Copula

# The copula is fitted to this many rows, and is applied to as many at a time.
SAMPLE_ROWS = 2048
# Fewer cells than this say too little of a column's shape.
MIN_CELLS = 30
# Honest deviations are taken to be Student's with these degrees of freedom, and may be
# this share of the flags. Real tables have longer tails than normal ones.
DEGREES, FALSE_DISCOVERIES = 20, 0.1
# A new cell is wild this many times as far out as any honest one was. In a tail with a
# finite variance, that is a hundred times rarer than a new record.
NEW_REACH = 10.0


@dataclass(frozen=True)
class CellRule:
    """A test for the cells of any rows, in plain arrays and dictionaries.

    Attributes
    ----------
    center, fences : each column's median, and the limits of the cells that aren't wild.
    lowest : its least honest value. Under that, a code such as −999 is wild too.
    codes : any code that lies among its honest values, or NaN.
    columns, copula : the positions of those that predict each other, and their fit.
    cutoff : the largest honest deviation.
    """

    center: Array
    fences: Array
    lowest: Array
    codes: Array
    columns: Array
    copula: dict[str, Any] | None = None
    cutoff: float = np.inf

    @classmethod
    @np.errstate(all="ignore")  # a tied column has no tails, and a wild cell overflows
    def fit(
        cls, raw: Rows, epsilon: float, bounds: Array, rng: np.random.Generator
    ) -> tuple[Self, Any]:
        """The rule for a precise view, and its outlying cells as a CSR mask."""
        stage = _screen(raw, epsilon, bounds, rng)
        rule = cls._of_single_columns(stage, raw, epsilon, bounds)
        wild, d = rule._wild(raw), len(rule.columns)
        if not 0 < d <= min(MAX_INCOMPLETE_COLUMNS, raw.n / ROWS_PER_COLUMN):
            return rule, wild

        sample = _without(raw, wild).sample(SAMPLE_ROWS, rng)
        X = rule._in_batches(sample, np.transpose).T
        counts = np.count_nonzero(~np.isnan(X), axis=0)
        X, columns, counts = (
            X[:, counts > 0],
            rule.columns[counts > 0],
            counts[counts > 0],
        )
        if not len(columns):
            return rule, wild
        # Dummies and other tied columns predict, but only a wild cell of theirs is bad.
        judged = (stage.grain[columns] == 0) & (counts >= MIN_CELLS) & (epsilon > 0)
        copula = Copula.fit(X, judged, epsilon)
        rule = replace(rule, columns=columns, copula=vars(copula))
        suspects = rule._suspects(raw, wild)
        cutoff = _cutoff(suspects.data, counts @ copula.judged * raw.n / sample.n)
        return replace(rule, cutoff=cutoff), wild + (suspects > cutoff)

    @classmethod
    def _of_single_columns(
        cls, stage: Columns, raw: Rows, epsilon: float, bounds: Array
    ) -> Self:
        """The column stage's rule, with fences for new cells where it needed none."""
        center, varying = stage.center.clip(*bounds), np.flatnonzero(stage.varies)
        if not epsilon:
            return cls(center, bounds, np.full(raw.d, -np.inf), stage.codes, varying)
        ends = stage.filled(raw).extremes()
        # A constant column says nothing of its unit, and may be a rare dummy.
        unit = np.where(stage.varies, stage.scale, np.maximum(stage.scale, 1))
        unit[stage.wild.sum(axis=0) == raw.n] = np.inf  # nor does an empty one
        reach = NEW_REACH * np.maximum(ends + np.outer([1, -1], center), unit)
        fences = (center + [[-1], [1]] * reach).clip(*stage.fences)
        return cls(center, fences, -ends[0], stage.codes, varying)

    @np.errstate(all="ignore")
    def filtered(self, X: Block, impute: bool) -> Block:
        """A copy with NaN in the outlying cells, or with predictions in all gaps."""
        raw, dtype = as_rows(X, precise=True), _float_type(X)
        if not raw.n:
            return X.astype(dtype)
        missing, wild = _missing(raw), self._wild(raw)
        gaps = missing + wild + (self._suspects(raw, wild) > self.cutoff)
        cells = self._predictions(raw, gaps) if impute else gaps * np.nan
        return raw.patched(cells).stored().astype(dtype, copy=not cells.nnz)

    def _wild(self, raw: Rows) -> Any:
        def is_code(x: Array, j: Array) -> Array:
            low = (x < np.minimum(self.lowest[j], 0)) & is_nines(x)
            return low | (x == self.codes[j])

        codes = raw.cells_where(lambda X: map_columns(X, is_code)).astype(bool)
        return codes.tocsr() + past_fences(raw, self.center, self.fences).astype(bool)

    def _suspects(self, raw: Rows, wild: Any) -> Any:
        """The deviations that any cutoff could flag, in a CSR array."""
        if self.copula is None or not self.copula["judged"].any():
            return sparse.csr_array(wild.shape)
        copula = Copula(**self.copula)

        def find(X: Array, places: Array) -> Array:
            sizes = copula.deviations(X)
            rows, columns = np.nonzero(sizes > SUSPECT)
            return np.stack([sizes[rows, columns], places[rows], columns])

        found = self._in_batches(_without(raw, wild), find, np.arange(raw.n))
        rows, columns = found[1:].astype(int)
        return sparse.csr_array((found[0], (rows, self.columns[columns])), wild.shape)

    def _predictions(self, raw: Rows, gaps: Any) -> Any:
        """A value for each of the gaps, in a CSR array."""
        gaps.sort_indices()
        values, known = self.center[gaps.indices], np.isin(gaps.indices, self.columns)
        if self.copula is not None and known.any():
            rows = _without(raw, gaps).where(np.diff(gaps.indptr) > 0)
            values[known] = self._in_batches(rows, Copula(**self.copula).predictions)
        return sparse.csr_array((values, gaps.indices, gaps.indptr), gaps.shape)

    def _in_batches(
        self, rows: Rows, function: Callable[..., Array], *values: Array
    ) -> Array:
        """`map_rows` on the copula's columns, with only a few rows dense at a time."""

        def apply(X: Block, *own: Array) -> Array:
            parts = [
                function(dense(X[span][:, self.columns]), *(v[span] for v in own))
                for span in gen_batches(X.shape[0], SAMPLE_ROWS)
            ]
            return np.concatenate(parts, axis=-1)

        return rows.map_rows(apply, *values)


def _screen(
    raw: Rows, epsilon: float, bounds: Array, rng: np.random.Generator
) -> Columns:
    """The column stage, in which missing cells are wild.

    It can skip NaN only in a NumPy array, but a cell out of bounds in any kind.
    """
    missing, vast = _missing(raw), float(np.finfo(_float_type(raw.X)).max)
    upper = bounds[1].copy()
    upper[missing.indices] = upper[missing.indices].clip(max=vast / 2)
    bounds = np.stack([bounds[0], upper])
    return screen(raw.patched(missing * vast), epsilon, rng, bounds=bounds)


def _cutoff(suspects: Array, count: float) -> float:
    """Benjamini and Hochberg's, from the largest of `count` deviations."""
    shares = FALSE_DISCOVERIES * np.arange(1, len(suspects) + 2) / max(count, 1)
    limits = -stdtrit(DEGREES, shares / 2)
    passed = np.flatnonzero(-np.sort(-suspects) > limits[:-1])
    return max(float(limits[passed.max(initial=0)]), SUSPECT)


def _missing(raw: Rows) -> Any:
    """The cells that are NaN. Infinity raises scikit-learn's usual error."""

    def is_nan(entries: Array) -> Array:
        assert_all_finite(entries, allow_nan=True, input_name="X")
        return np.isnan(entries)

    return raw.cells_where(lambda X: map_entries(X, is_nan)).astype(bool).tocsr()


def _without(raw: Rows, cells: Any) -> Rows:
    return raw.patched(cells * np.nan)


def _float_type(X: Any) -> type[np.floating[Any]]:
    return np.float32 if X.dtype == np.float32 else np.float64
