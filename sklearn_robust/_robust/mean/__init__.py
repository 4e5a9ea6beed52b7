"""The robust mean of Cheng, Diakonikolas and Ge. Start at `_algorithm`."""

from ._algorithm import SUPPORT_SHARE, RobustMean, estimate, held_share
from ._inliers import (
    MANY_COLUMNS,
    NORMAL_NORMS,
    Pruned,
    about,
    kish_ratio,
    noise_edge,
    prune,
    row_labels,
)
from ._metric import (
    Assumptions,
    Metric,
    few_and_wide,
    from_covariance,
    from_reference,
    given_deviations,
    plain,
    standardized,
    widened,
)
from ._reweight import MAX_GAME_LENGTH, ROUGH_GAP
from ._uncertainty import error_bounds, least_second_moment, plain_mean, sampling
