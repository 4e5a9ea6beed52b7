"""
Bad cells, not bad rows
=======================

A table of tumours gets three kinds of error: a code of −999, an area in the wrong unit,
and a perimeter that is common enough but contradicts its row's radius and area. The
filter marks those cells, keeps the rest of their rows, and predicts what they held.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer

from sklearn_robust import RobustCellFilter
from sklearn_robust.plot import CellDisplay

clean = load_breast_cancer(as_frame=True).data.iloc[:, :10]
X = clean.copy()
X.loc[[20, 140, 300], "mean texture"] = -999
X.loc[[50, 400], "mean area"] *= 100
X.loc[[1, 2, 4], "mean perimeter"] /= 2

cells = RobustCellFilter(impute=True, random_state=0).fit(X)
for name, table in {"true": clean, "given": X, "imputed": cells.transform(X)}.items():
    print(name, table.loc[[1, 2, 4], "mean perimeter"].round().tolist())

CellDisplay.from_estimator(cells, X)
plt.show()
