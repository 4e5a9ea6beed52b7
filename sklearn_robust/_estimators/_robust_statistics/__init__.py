"""Robust means, covariances and components, and the outliers that they show."""

from ._base import ROBUST_CONSTRAINTS, RobustEstimator, too_many
from ._bounded_cov import RobustMeanBoundedCov
from ._cell_filter import RobustCellFilter
from ._covariance import RobustCovariance
from ._explanation import EXPLAINED_BYTES, framed_like
from ._mean_function import robust_mean
from ._outlier_detector import RobustOutlierDetector
from ._pca import RobustPCA
from ._sub_gaussian import RobustMeanSubGaussian
from ._subgroups import find_subgroups

__all__ = [
    "EXPLAINED_BYTES",
    "ROBUST_CONSTRAINTS",
    "RobustCellFilter",
    "RobustCovariance",
    "RobustEstimator",
    "RobustMeanBoundedCov",
    "RobustMeanSubGaussian",
    "RobustOutlierDetector",
    "RobustPCA",
    "find_subgroups",
    "framed_like",
    "robust_mean",
    "too_many",
]
