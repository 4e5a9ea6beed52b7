"""
Outliers that explain themselves
================================

Five tumours have their mean perimeter halved. The values are still common ones, but
they no longer fit the radius and the area. They get the highest scores, on the left,
and the perimeter takes most of the blame, on the right. The colors show the robust
mean's weights, and not the flags.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer

from sklearn_robust import RobustOutlierDetector
from sklearn_robust.plot import RemovalDisplay

X = load_breast_cancer(as_frame=True).data
X.loc[:4, "mean perimeter"] /= 2

detector = RobustOutlierDetector(contamination=0.01, random_state=0).fit(X)
print(detector.explain(X[detector.predict(X) == -1]).idxmax(axis=1))

RemovalDisplay.from_estimator(detector, X)
plt.show()
