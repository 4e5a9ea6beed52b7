"""The private algorithms. Start at `_mean`, `_grouping`, `_model` or `_search`."""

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
from ._mean import MeanSettings, PrivateMean, private_mean
from ._model import PrivateModel, private_model
from ._region import Region
from ._releases import Ball, standardized
from ._scoring import SCORINGS
from ._search import Search, model_in
from ._shares import MAX_RELEASED
from ._shuffled import Shuffled
from ._sources import Sources
from ._standardization import Features, ModelSettings, Screen, filled
