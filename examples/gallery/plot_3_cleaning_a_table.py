"""
Cleaning a real table
=====================

A faulty instrument adds 40 rows to the breast cancer table, with four columns off.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

from sklearn_robust import RobustMeanBoundedCov
from sklearn_robust.plot import RemovalDisplay, SpectrumDisplay

data = load_breast_cancer()
faulty = data.data[np.random.default_rng(0).choice(len(data.data), 40)]
faulty[:, [1, 4, 8, 21]] *= 3.5
X = np.vstack([data.data, faulty])

model = RobustMeanBoundedCov(random_state=0).fit(X)
print(f"{model.stop_reason_}: {np.count_nonzero(~model.support_)} rows")

# %%
# They add variance to the top few directions. With no ``sigma`` given the bound is
# loose, so they are removed because a gap sets them apart.
SpectrumDisplay.from_estimator(model, X)

# %%
# The last 40 rows are the ones removed, and the columns that they moved name the fault.
RemovalDisplay.from_estimator(model, X)
plt.show()
