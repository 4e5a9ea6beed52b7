"""scikit-learn estimators for data that can't be trusted or can't be shown."""

from . import audit, datasets, metrics, privacy, rates, sdp
from ._estimators._bounded_cov import RobustMeanBoundedCov
from ._estimators._covariance import RobustCovariance
from ._estimators._group_means import private_group_means
from ._estimators._mean_function import robust_mean
from ._estimators._outlier_detector import RobustOutlierDetector
from ._estimators._pca import RobustPCA
from ._estimators._private_classifier import PrivateSCOClassifier
from ._estimators._private_mean import PrivateHeavyTailedMean
from ._estimators._private_regressor import PrivateSCORegressor
from ._estimators._private_search import PrivateSearchCV
from ._estimators._reweighted import Reweighted
from ._estimators._robust_classifier import RobustSCOClassifier
from ._estimators._robust_regressor import RobustSCORegressor
from ._estimators._sub_gaussian import RobustMeanSubGaussian
from ._estimators._subgroups import find_subgroups

__version__ = "0.1.0"

__all__ = [
    "PrivateHeavyTailedMean",
    "PrivateSCOClassifier",
    "PrivateSCORegressor",
    "PrivateSearchCV",
    "Reweighted",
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
    "private_group_means",
    "rates",
    "robust_mean",
    "sdp",
]
