"""Stochastic convex optimization: losses, gradients and descent."""

from ._custom_loss import CustomLoss, HasGradient
from ._descent import Gradient, Schedule, descend
from ._design import Basis, Design, Gradients
from ._losses import (
    CLASSIFICATION_LOSSES,
    HUBER_THRESHOLD,
    LOG_LINK_LOSSES,
    REGRESSION_LOSSES,
    Classification,
    Frame,
    Hinge,
    Huber,
    KnownLoss,
    Logistic,
    Loss,
    Quantile,
    SquaredError,
    Tweedie,
    predicted_labels,
    regression_loss,
)
from ._penalty import Penalty
from ._schedules import Constant, Convex, Secant, StronglyConvex
from ._shrinkage import james_stein
from ._solver import MAX_WHITENED_WIDTH, Fit, Problem, solve

__all__ = [
    "CLASSIFICATION_LOSSES",
    "HUBER_THRESHOLD",
    "LOG_LINK_LOSSES",
    "MAX_WHITENED_WIDTH",
    "REGRESSION_LOSSES",
    "Basis",
    "Classification",
    "Constant",
    "Convex",
    "CustomLoss",
    "Design",
    "Fit",
    "Frame",
    "Gradient",
    "Gradients",
    "HasGradient",
    "Hinge",
    "Huber",
    "KnownLoss",
    "Logistic",
    "Loss",
    "Penalty",
    "Problem",
    "Quantile",
    "Schedule",
    "Secant",
    "SquaredError",
    "StronglyConvex",
    "Tweedie",
    "descend",
    "james_stein",
    "predicted_labels",
    "regression_loss",
    "solve",
]
