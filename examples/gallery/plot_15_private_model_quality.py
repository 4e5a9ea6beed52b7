"""
A private model knows how good it is
====================================

With few rows, noise takes much of a private model's signal. Each fit releases its own
estimate of R², so you can tell without another look at the rows. The crosses are fits
that warned that they may be no better than a constant.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np

from sklearn_robust import PrivateSCORegressor

rng = np.random.default_rng(0)
X = rng.normal([40, 2000, 0, 0], [12, 9, 1, 1], size=(40_000, 4))
X[:, 2] = np.exp(8 + X[:, 2] / 2)
y = X @ [0.05, 0.05, 4e-4, 0] + rng.standard_normal(len(X))

results = []
for n in np.geomspace(150, 20_000, 40).astype(int):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = PrivateSCORegressor(epsilon=1.0).fit(X[:n], y[:n])
    warned = any("constant" in str(warning.message) for warning in caught)
    results.append([n, model.score(X[20_000:], y[20_000:]), model.quality_, warned])
sizes, actual, released, warned = np.transpose(results).clip(-0.5)

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.semilogx(sizes, actual, "k-", label="R² on other rows")
ax.plot(sizes[warned == 0], released[warned == 0], "o", label="quality_")
ax.plot(
    sizes[warned == 1], released[warned == 1], "x", label="quality_, with a warning"
)
ax.set(xlabel="rows, at ε = 1", ylabel="R², cut at −0.5")
ax.legend(loc="lower right")
plt.show()
