"""
Cleaning a real table
=====================

A faulty instrument adds 40 rows to the breast cancer table, with four columns off.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import load_breast_cancer

from sklearn_robust import RobustMeanBoundedCov
from sklearn_robust.plot import RemovalDisplay, SpectrumDisplay

table = load_breast_cancer(as_frame=True).data
faulty = table.sample(40, random_state=0)
faulty[["mean texture", "mean smoothness", "mean symmetry", "worst texture"]] *= 3.5
X = pd.concat([table, faulty])

model = RobustMeanBoundedCov(random_state=0).fit(X)
print(f"{model.stop_reason_}: {(~model.support_).sum()} rows")

# %%
# They add variance to the top few directions. A gap sets them apart, so they stay
# out when the other rows get their weight back.
SpectrumDisplay.from_estimator(model, X)
plt.show()

# %%
# The last 40 rows are the ones removed, and the columns that they moved name the fault.
RemovalDisplay.from_estimator(model, X)
plt.show()
