"""The column stage of every robust estimator. Start at `_stage`."""

from ._box import Box
from ._bulk import (
    POISON_SKEW,
    Z_SCORE,
    column_medians,
    mean_and_deviation,
    scale_sample_size,
)
from ._cells import Imputer, past_fences
from ._counts import APART_SLACK, count_good, count_plausible, good_mass
from ._missing import (
    MAX_INCOMPLETE_COLUMNS,
    Normal,
    completed,
    distances_on_observed,
    missing_logdets,
)
from ._stage import Columns, Doubted, in_emptied_columns, screen
from ._survey import is_nines
from ._tails import FEW, Tails
from ._ties import TIERS, WHOLE
