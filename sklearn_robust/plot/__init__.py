"""Plots of robust fits and of attacks. They need matplotlib, from the extra `plot`."""

from ._cells import CellDisplay
from ._removal import RemovalDisplay
from ._spectrum import SpectrumDisplay
from ._worst_case import WorstCaseDisplay

__all__ = ["CellDisplay", "RemovalDisplay", "SpectrumDisplay", "WorstCaseDisplay"]
