"""
Principal components of poisoned images
=======================================

One digit in twenty has a bright stamp in its corners. The stamp becomes the first
component of ``PCA``, while ``RobustPCA`` finds those of the clean images.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from sklearn_robust import RobustPCA
from sklearn_robust.plot import OutlierMapDisplay

clean = load_digits().data
X = clean.copy()
X[::20, [0, 7, 56, 63]] = 50

fits = {
    "PCA, clean": PCA(4).fit(clean),
    "PCA": PCA(4).fit(X),
    "RobustPCA": RobustPCA(4, random_state=0).fit(X),
}
_, grid = plt.subplots(3, 4, subplot_kw={"xticks": [], "yticks": []})
for axes, (name, fit) in zip(grid, fits.items(), strict=True):
    axes[0].set_ylabel(name)
    for ax, component in zip(axes, fit.components_, strict=True):
        ax.imshow(component.reshape(8, 8), cmap="RdBu", vmin=-0.5, vmax=0.5)
plt.show()

# %%
# The outlier map shows how far the stamped digits lie from the robust subspace.

OutlierMapDisplay.from_estimator(fits["RobustPCA"], X)
plt.show()
