"""Weights for the rows of any estimator, from a robust one. Start at `_weighing`."""

from ._cross_fitting import Wrapped
from ._mending import fenced
from ._weighing import weigh
