"""What a table's own columns say of its rows: honest categories, and lumps of codes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import log

import numpy as np

from ..._rows import Rows, map_entries
from ..._typing import Array
from ...sdp._internal import order_statistic
from ..columns import FEW, Columns
from ..loop import FAR, MAX_CORE_COLUMNS, Group, cuts_apart
from ._lines import POISON_RATIO

# The root of a normal row's coordinate varies by about this much, in any direction.
ROOT_SPREAD = 0.4
# A gap is evidence against tails that fall as these powers. The first has a fourth
# moment, which a covariance needs. The second is for columns with no ties or skew.
HEAVY_INDEX, LIGHT_INDEX = 4.0, 8.0
# A lump in one column lies this many scales out, where a few rows double its variance.
LUMP = 4.0


@dataclass(frozen=True)
class Room:
    """What the categories in the `columns` of the `raw` rows may honestly do.

    The `ridge` is a covariance that the rows count as having besides their own.
    """

    ridge: Array
    columns: Columns
    raw: Rows

    @property
    def plain(self) -> bool:
        """Whether no column is tied, or more skewed than poison and chance make one."""
        skewed = self.columns.skew.max() > 2 * log(POISON_RATIO)
        return not (skewed or self.columns.floor.any())

    @property
    def tail_index(self) -> float:
        return LIGHT_INDEX if self.plain else HEAVY_INDEX

    def excused(self, group: Array) -> Array:
        """The rows of a group that make up most of a category, and are not far out."""
        columns = self.columns
        if (found := columns.emptying(self.raw, group, FEW)).any():
            rows = columns.filled(self.raw.where(found))
            rows = rows.centered(columns.center).divided_by(columns.scale)
            far = partial(map_entries, function=lambda y: np.abs(y) > FAR)
            found[found] = rows.map_rows(lambda Y: far(Y).sum(axis=1)) == 0
        return found


def lumps(raw: Rows, columns: Columns) -> Iterator[Group]:
    """Groups past a gap in one untied column, on a side to which it is not skewed.

    Zeros that stand for missing values are such. They may be too near for any other
    test, and yet double their column's variance.
    """
    untied = (columns.grain == 0) & columns.varies
    if raw.d >= MAX_CORE_COLUMNS or not untied.any():
        return
    rows = replace(columns.filled(raw), precise=True).centered(columns.center)
    lines = rows.divided_by(columns.scale).project(np.eye(raw.d)[untied])
    for side in chain(lines, -lines):
        if side.max() < LUMP:
            continue
        low, high = (order_statistic(side, raw.mass * k / 6, raw.caps) for k in (1, 5))
        if high <= -(POISON_RATIO**2) * low:
            for cut in cuts_apart(side, raw.masses, ROOT_SPREAD, index=HEAVY_INDEX):
                if np.median(side[side > cut]) > LUMP:
                    yield Group(side > cut)
