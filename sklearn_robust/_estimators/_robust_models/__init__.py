"""Robust linear models, and robust weights for any other estimator."""

from ._classifier import RobustSCOClassifier
from ._regressor import RobustSCORegressor
from ._reweighted import Reweighted

__all__ = ["Reweighted", "RobustSCOClassifier", "RobustSCORegressor"]
