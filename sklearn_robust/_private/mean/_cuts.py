"""Released cuts, and which rows they keep. Each row is judged alone."""

from dataclasses import dataclass

import numpy as np

from ..._rows import Block, LazyRows, Rows, bounded, row_squares
from ..._typing import Array


@dataclass(frozen=True)
class Cut:
    """Keeps a row v if ``axes @ v``, or its length, lies from `low` to `high`."""

    axes: Array
    signed: bool
    low: float = -np.inf
    high: float = np.inf

    def positions(self, Y: Block) -> Array:
        """Where on the line each row of a bounded block lies."""
        Z = Y @ self.axes.T
        return Z[:, 0] if self.signed else np.sqrt(row_squares(Z))


def passing(rows: Rows | LazyRows, cuts: list[Cut]) -> Array:
    """1 for each row that all the cuts keep, and 0 for the others."""
    if not cuts:
        return np.ones(rows.n)
    positions = positions_on(rows, cuts)
    lows, highs = np.array([[cut.low, cut.high] for cut in cuts]).T[:, :, None]
    return ((lows <= positions) & (positions <= highs)).all(axis=0) * 1.0


def positions_on(rows: Rows | LazyRows, lines: list[Cut]) -> Array:
    def on_lines(Y: Block) -> Array:
        Y = bounded(Y)
        return np.array([line.positions(Y) for line in lines])

    return rows.map_rows(on_lines)
