"""Rows that are computed from other rows a block at a time, and never stored."""

from collections.abc import Callable
from dataclasses import dataclass

from .._typing import Array
from ._dense import Rows
from ._entries import Block


@dataclass(frozen=True)
class LazyRows:
    """`d` columns, from a function of each block of `rows` and its rows' `values`."""

    rows: "Rows | LazyRows"
    function: Callable[[Block, Array], Block]
    values: Array
    d: int

    @property
    def n(self) -> int:
        return self.rows.n

    @property
    def block_height(self) -> int:
        return self.rows.block_height

    def map_rows(self, function: Callable[..., Array], *values: Array) -> Array:
        """As for `Rows`."""
        return self.rows.map_rows(self._composed(function), self.values, *values)

    def sum_blocks(self, function: Callable[..., Array], *values: Array) -> Array:
        """As for `Rows`."""
        return self.rows.sum_blocks(self._composed(function), self.values, *values)

    def _composed(self, outer: Callable[..., Array]) -> Callable[..., Array]:
        inner = self.function
        return lambda Y, own, *values: outer(inner(Y, own), *values)
