"""The estimators: each validates, calls one function and stores its result."""

from ._bounded_cov import RobustMeanBoundedCov
from ._cell_filter import RobustCellFilter
from ._common import publish
from ._covariance import RobustCovariance
from ._mean_function import robust_mean
from ._outlier_detector import RobustOutlierDetector
from ._pca import RobustPCA
from ._private_classifier import PrivateSCOClassifier
from ._private_mean import PrivateHeavyTailedMean
from ._private_regressor import PrivateSCORegressor
from ._private_search import PrivateSearchCV
from ._private_tables import private_describe, private_group_means
from ._reweighted import Reweighted
from ._robust_base import RobustEstimator
from ._robust_classifier import RobustSCOClassifier
from ._robust_regressor import RobustSCORegressor
from ._sub_gaussian import RobustMeanSubGaussian
from ._subgroups import find_subgroups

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
    "find_subgroups",
    "private_describe",
    "private_group_means",
    "publish",
    "robust_mean",
]
