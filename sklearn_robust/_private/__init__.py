"""The private algorithms. Start at `_mean`, `_grouping`, `_model` or `_search`."""

from ._clipping import Ball, Region, standardized
from ._filter import Cut, passing
from ._frames import Encoding, Levels, Table, as_objects
from ._grouping import Report, keyed_by, private_report
from ._labels import (
    as_stored,
    positions,
    public_classes,
    require_selection,
    selected_classes,
)
from ._mean import MeanSettings, private_mean
from ._model import PrivateModel, private_model
from ._plan import ModelSettings
from ._scoring import OF_CLASSIFIERS, OF_REGRESSORS
from ._search import Search, model_in
from ._shuffled import Shuffled
from ._sources import Sources
from ._standardization import Features, Screen, filled

__all__ = [
    "OF_CLASSIFIERS",
    "OF_REGRESSORS",
    "Ball",
    "Cut",
    "Encoding",
    "Features",
    "Levels",
    "MeanSettings",
    "ModelSettings",
    "PrivateModel",
    "Region",
    "Report",
    "Screen",
    "Search",
    "Shuffled",
    "Sources",
    "Table",
    "as_objects",
    "as_stored",
    "filled",
    "keyed_by",
    "model_in",
    "passing",
    "positions",
    "private_mean",
    "private_model",
    "private_report",
    "public_classes",
    "require_selection",
    "selected_classes",
    "standardized",
]
