"""Stochastic convex optimization: losses, gradients and descent."""

from ._custom_loss import CustomLoss, HasGradient
from ._descent import (
    Constant,
    Convex,
    Gradient,
    Penalty,
    Schedule,
    Secant,
    StronglyConvex,
    descend,
    james_stein,
)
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
from ._solver import MAX_WHITENED_WIDTH, Fit, Problem, solve
