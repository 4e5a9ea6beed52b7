"""The robust mean of Cheng, Diakonikolas and Ge. Start at `_algorithm`."""

from ._algorithm import SUPPORT_SHARE, RobustMean, estimate, held_share
from ._assumptions import Assumptions, noise_edge
from ._certificate import error_bounds
from ._clipping import widened
from ._inliers import MAX_GAME_LENGTH, ROUGH_GAP, about, few_and_wide
from ._interval import sampling
from ._metric import (
    Metric,
    from_covariance,
    from_reference,
    given_deviations,
    plain,
    standardized,
)
from ._noise import MANY_COLUMNS, NORMAL_NORMS, kish_ratio, row_labels
from ._prune import Pruned, prune
from ._score import least_second_moment

__all__ = [
    "MANY_COLUMNS",
    "MAX_GAME_LENGTH",
    "NORMAL_NORMS",
    "ROUGH_GAP",
    "SUPPORT_SHARE",
    "Assumptions",
    "Metric",
    "Pruned",
    "RobustMean",
    "about",
    "error_bounds",
    "estimate",
    "few_and_wide",
    "from_covariance",
    "from_reference",
    "given_deviations",
    "held_share",
    "kish_ratio",
    "least_second_moment",
    "noise_edge",
    "plain",
    "prune",
    "row_labels",
    "sampling",
    "standardized",
    "widened",
]
