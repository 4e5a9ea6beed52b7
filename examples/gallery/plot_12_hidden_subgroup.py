"""
A subgroup under larger honest directions
=========================================

One row in twenty is moved along a direction of small variance. The top principal axis
shows nothing of it.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_robust import find_subgroups

X = np.random.default_rng(0).standard_normal((2000, 50)) * np.geomspace(10, 1, 50)
X[:100, -1] += 7

group = find_subgroups(X, random_state=0)[0]
print(f"{group.mask.sum()} rows, {group.separation:.1f} deviations from the others")

plt.scatter(X[:, 0], X @ group.direction, 8, group.mask, cmap="coolwarm")
plt.gca().set(xlabel="the top axis", ylabel="the group's direction")
plt.show()
