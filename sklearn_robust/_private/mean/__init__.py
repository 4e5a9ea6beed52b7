"""The private mean, and the mechanisms that models share with it.

Start at `_algorithm`.
"""

from ._algorithm import private_mean, rescaled
from ._clipping import Ball, standardized
from ._cuts import Cut, passing
from ._figures import Figure, plain
from ._filter import private_filter
from ._moments import MAX_MOMENT_WIDTH, inverse_root, moment_noise, private_moment
from ._placement import Settings
from ._radius import FAR_OCTAVES, NEAR_OCTAVES, private_radius, theory_radius
from ._region import Region
from ._rounding import blocked_sensitivity, grid_steps
from ._sources import Sources
from ._table import Members, Releases, private_table
from ._units import Survey, Units, private_offset

__all__ = [
    "FAR_OCTAVES",
    "MAX_MOMENT_WIDTH",
    "NEAR_OCTAVES",
    "Ball",
    "Cut",
    "Figure",
    "Members",
    "Region",
    "Releases",
    "Settings",
    "Sources",
    "Survey",
    "Units",
    "blocked_sensitivity",
    "grid_steps",
    "inverse_root",
    "moment_noise",
    "passing",
    "plain",
    "private_filter",
    "private_mean",
    "private_moment",
    "private_offset",
    "private_radius",
    "private_table",
    "rescaled",
    "standardized",
    "theory_radius",
]
