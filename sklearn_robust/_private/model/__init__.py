"""Linear models whose gradient is a private mean. Start at `_algorithm`."""

from ._algorithm import PrivateModel, private_model
from ._people import Panel
from ._plan import Settings
from ._row_losses import OF_CLASSIFIERS, OF_REGRESSORS, Scoring
from ._screen import Screen
from ._selection import Selection, private_areas, private_error_rates, private_selection
from ._standardization import filled

__all__ = [
    "OF_CLASSIFIERS",
    "OF_REGRESSORS",
    "Panel",
    "PrivateModel",
    "Scoring",
    "Screen",
    "Selection",
    "Settings",
    "filled",
    "private_areas",
    "private_error_rates",
    "private_model",
    "private_selection",
]
