"""
A messy frame in a Pipeline and a search
========================================

The RAND Health Insurance Experiment relates doctors' visits to health and insurance.
Here it is as it might arrive: with categories, with gaps in one column, and with 3% of
the counts replaced by the code 999.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from statsmodels.datasets import randhie

from sklearn_robust import Reweighted
from sklearn_robust.metrics import trimmed_scorer

rng = np.random.default_rng(0)
X = randhie.load_pandas().data.sample(6000, random_state=0)
y = X.pop("mdvis")
rated = [X.pop(column) == 1 for column in ("hlthg", "hlthf", "hlthp")]
X["health"] = np.select(rated, ["good", "fair", "poor"], "excellent")
X["disea"] = X["disea"].mask(rng.random(len(X)) < 0.15)
X, X_test, y, y_test = train_test_split(X, y, random_state=0)
coded = y.mask(rng.random(len(y)) < 0.03, 999)

# %%
# ``Reweighted`` wraps the whole Pipeline, which gets the frame as it is. The folds hold
# bad rows too, so the search scores them by a trimmed loss. The weigher takes the rows
# with gaps for part of a bad group, so it warns that there are too many.
encoder = make_column_transformer(
    (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
    remainder="passthrough",
)
pipeline = make_pipeline(encoder, HistGradientBoostingRegressor(max_iter=50))
search = GridSearchCV(
    Reweighted(pipeline, random_state=0),
    {"estimator__histgradientboostingregressor__max_depth": [2, 4]},
    scoring=trimmed_scorer(),
    cv=3,
).fit(X, coded)
kept = search.best_estimator_.support_
print(f"Of {(coded == 999).sum()} coded rows, {kept[coded == 999].sum()} were kept.")

# %%
predictions = {
    "Pipeline": pipeline.fit(X, coded).predict(X_test),
    "Reweighted": search.predict(X_test),
    "Pipeline, true counts": pipeline.fit(X, y).predict(X_test),
}
errors = [mean_absolute_error(y_test, p) for p in predictions.values()]
_, ax = plt.subplots(figsize=(6, 2), layout="constrained")
ax.bar_label(ax.barh(list(predictions), errors), fmt="%.1f")
ax.set(xlabel="mean absolute error, in visits")
ax.margins(x=0.1)
plt.show()
