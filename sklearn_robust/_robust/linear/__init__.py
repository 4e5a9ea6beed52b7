"""Robust linear models, by trimming their gradients. Start at `_algorithm`."""

from ._algorithm import RobustModel, robust_model
