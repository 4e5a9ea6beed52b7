"""
Private and robust at once
==========================

A tenth of 40,000 rows is planted. Clipping alone limits the harm, and the private
filter, which `contamination` turns on, removes most of it.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_robust import PrivateHeavyTailedMean
from sklearn_robust.datasets import make_contaminated

attacks = ["shell", "point", "shift"]
errors = {0: [], 0.1: []}
for attack in attacks:
    X, mean, _ = make_contaminated(40_000, 30, attack=attack, distance=6)
    for contamination, found in errors.items():
        private = PrivateHeavyTailedMean(contamination=contamination).fit(X)
        found.append(np.linalg.norm(private.location_ - mean))

_, ax = plt.subplots(figsize=(6, 3), layout="constrained")
for width, (contamination, found) in zip([-0.4, 0.4], errors.items(), strict=True):
    ax.bar(attacks, found, width, align="edge", label=f"contamination={contamination}")
ax.set(ylabel="distance from the true mean", xlabel="attack, at ε = 1", ymargin=0.35)
ax.legend(ncols=2)
plt.show()
