"""The robust mean of Cheng, Diakonikolas and Ge. Start at `_algorithm`."""

from ._algorithm import SUPPORT_SHARE, RobustMean, estimate
from ._assumptions import Assumptions, noise_edge
from ._certificate import error_bounds, unsupported_column
from ._columns import mean_and_deviation, medians_and_scales, scale_sample_size
from ._group_search import DOMINANCE
from ._groups import EVIDENCE, RISE, Tail, modes
from ._inliers import MAX_GAME_LENGTH, ROUGH_GAP, about
from ._metric import Metric, from_covariance, from_reference, plain, standardized
from ._noise import MANY_COLUMNS, NORMAL_NORMS, kish_ratio, row_labels
from ._path import Path
from ._prune import APART_SLACK, Pruned, count_good, count_plausible, good_mass, prune
from ._score import least_second_moment
from ._tied import CATEGORY_REACH

__all__ = [
    "APART_SLACK",
    "CATEGORY_REACH",
    "DOMINANCE",
    "EVIDENCE",
    "MANY_COLUMNS",
    "MAX_GAME_LENGTH",
    "NORMAL_NORMS",
    "RISE",
    "ROUGH_GAP",
    "SUPPORT_SHARE",
    "Assumptions",
    "Metric",
    "Path",
    "Pruned",
    "RobustMean",
    "Tail",
    "about",
    "count_good",
    "count_plausible",
    "error_bounds",
    "estimate",
    "from_covariance",
    "from_reference",
    "good_mass",
    "kish_ratio",
    "least_second_moment",
    "mean_and_deviation",
    "medians_and_scales",
    "modes",
    "noise_edge",
    "plain",
    "prune",
    "row_labels",
    "scale_sample_size",
    "standardized",
    "unsupported_column",
]
