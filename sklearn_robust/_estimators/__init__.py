"""The estimators: each validates, calls one function and stores its result."""

from ._common import answer_for_old_modules, publish
from ._private import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    PrivateSearchCV,
    private_describe,
    private_group_means,
)
from ._robust_models import Reweighted, RobustSCOClassifier, RobustSCORegressor
from ._robust_statistics import (
    RobustCellFilter,
    RobustCovariance,
    RobustEstimator,
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    RobustPCA,
    find_subgroups,
    robust_mean,
)

__all__ = [
    "PrivateHeavyTailedMean",
    "PrivateSCOClassifier",
    "PrivateSCORegressor",
    "PrivateSearchCV",
    "Reweighted",
    "RobustCellFilter",
    "RobustCovariance",
    "RobustEstimator",
    "RobustMeanBoundedCov",
    "RobustMeanSubGaussian",
    "RobustOutlierDetector",
    "RobustPCA",
    "RobustSCOClassifier",
    "RobustSCORegressor",
    "answer_for_old_modules",
    "find_subgroups",
    "private_describe",
    "private_group_means",
    "publish",
    "robust_mean",
]
