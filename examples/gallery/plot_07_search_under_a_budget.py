"""
A search that is private throughout
===================================

Which transform of the columns suits a model, and which penalty? The trials, their
scores, the choice and the final fit are all inside one guarantee, so this plot and the
fitted search could be published.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_robust import PrivateSCORegressor, PrivateSearchCV
from sklearn_robust.privacy import check_pipeline

rng = np.random.default_rng(0)
X = rng.lognormal(8, 1, size=(30_000, 3))
y = np.log(X) @ [1, -1, 0.5] + rng.standard_t(4, len(X))

steps = [("transform", FunctionTransformer()), ("model", PrivateSCORegressor())]
grid = {"transform__func": [np.sqrt, np.log], "model__alpha": [0, 1, 1000]}
search = PrivateSearchCV(Pipeline(steps), grid, epsilon=1.0).fit(X, y)
print(search.best_params_)
print(f"ε = {search.privacy_spent_.epsilon:.2f} in all")
print(f"Released R²: {search.best_estimator_[-1].quality_:.2f}")

results = search.cv_results_
names = [
    f"{params['transform__func'].__name__}, alpha={params['model__alpha']}"
    for params in results["params"]
]
_, ax = plt.subplots(figsize=(6, 3), layout="constrained")
errors, noise = -results["mean_test_score"], results["test_score_noise"]
ax.errorbar(errors, names, xerr=2 * noise, fmt="o")
ax.set(xlabel="noisy held-out mean squared error, ± 2 deviations of noise")
plt.show()

# %%
# The first step above learns nothing from the rows. A scaler would, and is refused.
try:
    check_pipeline(Pipeline([("scaler", StandardScaler()), steps[1]]))
except ValueError as error:
    print(error)
