"""Plots of what a robust fit did. They need matplotlib, from the extra `plot`."""

from ._removal import RemovalDisplay
from ._spectrum import SpectrumDisplay

__all__ = ["RemovalDisplay", "SpectrumDisplay"]
