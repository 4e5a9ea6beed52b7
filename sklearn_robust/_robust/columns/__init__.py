"""The column stage of every robust estimator. Start at `_stage`."""

from ._box import Box
from ._bulk import (
    column_medians,
    mean_and_deviation,
    median_sample_size,
    scale_sample_size,
)
from ._counts import APART_SLACK, count_good, count_plausible, good_mass
from ._missing import (
    MAX_INCOMPLETE_COLUMNS,
    Normal,
    completed,
    distances_on_observed,
    missing_logdets,
)
from ._stage import Columns, Doubted, fenced, in_emptied_columns, past_fences, screen
from ._survey import is_nines
from ._tails import FEW
from ._ties import TIERS, WHOLE

__all__ = [
    "APART_SLACK",
    "FEW",
    "MAX_INCOMPLETE_COLUMNS",
    "TIERS",
    "WHOLE",
    "Box",
    "Columns",
    "Doubted",
    "Normal",
    "column_medians",
    "completed",
    "count_good",
    "count_plausible",
    "distances_on_observed",
    "fenced",
    "good_mass",
    "in_emptied_columns",
    "is_nines",
    "mean_and_deviation",
    "median_sample_size",
    "missing_logdets",
    "past_fences",
    "scale_sample_size",
    "screen",
]
