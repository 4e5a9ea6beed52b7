"""Rows with missing entries, which lie at the centre of every view."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from math import ceil
from typing import Self

import numpy as np

from .._typing import Array
from ._dense import Rows


@dataclass(frozen=True)
class IncompleteRows(Rows):
    """X has NaN for a missing entry, and Y has zero, so that it adds to no sum.

    `observed` is each column's share of entries in the whole table. Means and sorted
    columns are of those entries alone.
    """

    observed: Array = field(kw_only=True)

    @property
    def with_nan(self) -> Rows:
        """The same view, with NaN for the missing entries."""
        return Rows(**{f.name: getattr(self, f.name) for f in fields(Rows)})

    def missing_shares(self) -> Array:
        """The share of its entries that each row lacks."""
        return self.with_nan.raw().map_rows(lambda Y: np.isnan(Y).mean(axis=1))

    def observed_under(self, weights: Array) -> Array:
        """The weight on each column's entries."""
        return _observed_sums(self.with_nan, weights)

    def mean(self, weights: Array) -> Array:
        assert self.center is not None
        held = self.observed_under(weights)
        total = self.raw().centered(self.center).combine(weights)
        return self.center + total / np.where(held > 0, held, 1)

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        return super().sample(ceil(size / max(self.observed.min(), 1 / self.mass)), rng)

    def sorted_columns(self, statistic: Callable[[Array], Array]) -> Array:
        return self.with_nan.sorted_columns(statistic)

    def extremes(self) -> Array:
        return self.with_nan.extremes()

    def _blocks(
        self, spans: Sequence[slice], wide: bool
    ) -> Iterator[tuple[Array, slice]]:
        for Y, span in super()._blocks(spans, wide):
            yield np.where(np.isnan(Y), 0, Y), span


def omitting_nan(rows: Rows) -> Rows:
    """The view that takes NaN for a missing entry, if there is any, but no infinity."""
    if rows.finite().all():
        return rows
    if type(rows) is not Rows:
        raise ValueError(
            "Input X contains NaN or infinity. Missing entries can be omitted only "
            "from a NumPy array or a data frame."
        )
    observed = _observed_sums(rows, rows.masses) / rows.mass
    incomplete = IncompleteRows(**vars(rows), observed=observed.clip(max=1))
    incomplete.check_finite()
    return incomplete


def _observed_sums(rows: Rows, weights: Array) -> Array:
    exact = replace(rows.raw(), precise=True)
    return exact.column_sums(lambda Y, w: w @ ~np.isnan(Y), weights)
