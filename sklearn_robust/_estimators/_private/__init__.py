"""Differentially private means, linear models and searches."""

from ._base import PrivateEstimator
from ._classifier import PrivateSCOClassifier
from ._describe import private_describe
from ._group_means import private_group_means
from ._mean import PrivateHeavyTailedMean
from ._regressor import PrivateSCORegressor
from ._search import PrivateSearchCV

__all__ = [
    "PrivateEstimator",
    "PrivateHeavyTailedMean",
    "PrivateSCOClassifier",
    "PrivateSCORegressor",
    "PrivateSearchCV",
    "private_describe",
    "private_group_means",
]
