"""Outlying cells, judged by their column and by their row. Start at `_algorithm`."""

from ._algorithm import CellRule
