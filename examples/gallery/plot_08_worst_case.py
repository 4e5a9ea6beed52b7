"""
How far could poison move my estimate?
======================================

The audit searches for the most harmful way to add 10% of bad rows to a real table. The
mean follows them without limit, and the median is biased even before any attack.
Dotted lines show the errors on the clean table.
"""

from functools import partial

import numpy as np
from sklearn.datasets import load_wine

from sklearn_robust import RobustMeanBoundedCov
from sklearn_robust.plot import WorstCaseDisplay

estimators = {
    "mean": partial(np.mean, axis=0),
    "median": partial(np.median, axis=0),
    "RobustMeanBoundedCov": RobustMeanBoundedCov(),
}
WorstCaseDisplay.from_estimators(estimators, load_wine().data, random_state=0)
