"""
Finding wrong labels
====================

One label in ten of these digits is replaced by another at random. The classifier leaves
out the rows whose labels the others contradict, so ``~support_`` is a list of labels to
check, and its predictions are the corrections.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_robust import RobustSCOClassifier

X, y = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
wrong = rng.random(len(y)) < 0.1
labels = np.where(wrong, (y + rng.integers(1, 10, len(y))) % 10, y)

model = RobustSCOClassifier(epsilon=0.15, random_state=0).fit(X, labels)
flagged = np.flatnonzero(~model.support_)
print(f"{wrong.sum()} are wrong, {len(flagged)} flagged, {wrong[flagged].sum()} both")

_, axes = plt.subplots(3, 8, figsize=(8, 4), layout="constrained")
for ax, i, guess in zip(axes.flat, flagged, model.predict(X[flagged]), strict=False):
    ax.imshow(X[i].reshape(8, 8), cmap="gray_r")
    ax.set(title=f"{labels[i]} → {guess}", xticks=[], yticks=[])
plt.show()
