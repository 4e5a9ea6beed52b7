"""
Error against dimension
=======================

A tenth of the rows sit in one direction, no farther out than good rows are. The errors
of the mean and the median grow as the square root of the number of columns. The robust
mean matches the oracle, which averages the good rows alone.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_robust import RobustMeanSubGaussian
from sklearn_robust.datasets import make_contaminated

dimensions, errors = [25, 50, 100, 200, 400], []
for d in dimensions:
    X, mean, is_good = make_contaminated(50 * d, d, attack="shell", random_state=0)
    robust = RobustMeanSubGaussian(random_state=0).fit(X).location_
    estimates = X.mean(axis=0), np.median(X, axis=0), robust, X[is_good].mean(axis=0)
    errors.append([np.linalg.norm(estimate - mean) for estimate in estimates])

_, ax = plt.subplots(layout="constrained")
styles = {"mean": "o-", "median": "o-", "robust mean": "o-", "oracle": "k--"}
for (name, style), curve in zip(styles.items(), np.transpose(errors), strict=True):
    ax.plot(dimensions, curve, style, label=name)
ax.set(xlabel="columns, with 50 rows for each", ylabel="distance to the true mean")
ax.legend()
plt.show()
