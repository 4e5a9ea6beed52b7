"""Plots of fits, attacks and tables. They need matplotlib, from the extra `plot`."""

from ._cells import CellDisplay
from ._description import DescriptionDisplay
from ._outlier_map import OutlierMapDisplay
from ._removal import RemovalDisplay
from ._spectrum import SpectrumDisplay
from ._worst_case import WorstCaseDisplay

__all__ = [
    "CellDisplay",
    "DescriptionDisplay",
    "OutlierMapDisplay",
    "RemovalDisplay",
    "SpectrumDisplay",
    "WorstCaseDisplay",
]
