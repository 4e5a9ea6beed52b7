"""scikit-learn estimators for data that can't be trusted or can't be shown."""

import sys as _sys

from . import _estimators, audit, datasets, metrics, privacy, rates, sdp
from ._estimators import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    PrivateSearchCV,
    Reweighted,
    RobustCellFilter,
    RobustCovariance,
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    RobustPCA,
    RobustSCOClassifier,
    RobustSCORegressor,
    find_subgroups,
    private_describe,
    private_group_means,
    robust_mean,
)

__version__ = "0.3.0"

__all__ = [
    "PrivateHeavyTailedMean",
    "PrivateSCOClassifier",
    "PrivateSCORegressor",
    "PrivateSearchCV",
    "Reweighted",
    "RobustCellFilter",
    "RobustCovariance",
    "RobustMeanBoundedCov",
    "RobustMeanSubGaussian",
    "RobustOutlierDetector",
    "RobustPCA",
    "RobustSCOClassifier",
    "RobustSCORegressor",
    "audit",
    "datasets",
    "find_subgroups",
    "metrics",
    "privacy",
    "private_describe",
    "private_group_means",
    "rates",
    "robust_mean",
    "sdp",
]

_estimators.publish(_sys.modules[__name__])
_estimators.publish(privacy)
