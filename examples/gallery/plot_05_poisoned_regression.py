"""
Poisoned regression
===================

Leverage points are rows with extreme features. A cluster of them flattens both the
least-squares line and Huber's, whose loss limits only the pull of large residuals.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import HuberRegressor, LinearRegression

from sklearn_robust import RobustSCORegressor
from sklearn_robust.datasets import add_leverage_poison

rng = np.random.default_rng(0)
x = rng.standard_normal((500, 1))
X, y = add_leverage_poison(x, x[:, 0] + 0.5 * rng.standard_t(4, 500), random_state=0)

robust = RobustSCORegressor(random_state=0).fit(X, y)
_, ax = plt.subplots(layout="constrained")
ax.scatter(X[robust.support_], y[robust.support_], 8, "lightgray", label="kept")
ax.scatter(X[~robust.support_], y[~robust.support_], 8, "crimson", label="dropped")
ends = np.array([[X.min()], [X.max()]])
for model in LinearRegression().fit(X, y), HuberRegressor().fit(X, y), robust:
    ax.plot(ends, model.predict(ends), label=type(model).__name__)
ax.set(xlabel="feature", ylabel="target", ylim=(-5, 6))
ax.legend()
plt.show()
