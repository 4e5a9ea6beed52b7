"""Plots of robust fits and of attacks. They need matplotlib, from the extra `plot`."""

from ._cells import CellDisplay
from ._outlier_map import OutlierMapDisplay
from ._removal import RemovalDisplay
from ._spectrum import SpectrumDisplay
from ._worst_case import WorstCaseDisplay

__all__ = [
    "CellDisplay",
    "OutlierMapDisplay",
    "RemovalDisplay",
    "SpectrumDisplay",
    "WorstCaseDisplay",
]
