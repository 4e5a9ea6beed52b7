"""
A Pipeline and a search under a budget
======================================

Every fit of a search is charged to one budget. The held-out scores, and so the choice
among the candidates, are not private.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_robust import PrivateSCORegressor
from sklearn_robust.privacy import BudgetExceededError, PrivacyBudget

rng = np.random.default_rng(0)
X = rng.lognormal(8, 1, size=(30_000, 3))
y = np.log(X) @ [1, -1, 0.5] + rng.standard_t(4, len(X))

budget = PrivacyBudget(epsilon=4.5, delta=1e-6)
# The first step learns nothing from the rows, so it needs no privacy.
steps = [
    ("log", FunctionTransformer(np.log)),
    ("model", PrivateSCORegressor(budget=budget)),
]
alphas = [0, 0.1, 0.3, 1]
search = GridSearchCV(
    Pipeline(steps), {"model__alpha": alphas}, cv=3, error_score="raise"
)
search.fit(X, y)
print(f"{budget.n_fits} fits spent ε = {budget.spent_epsilon:.2f}")

_, ax = plt.subplots(layout="constrained")
ax.plot(alphas, search.cv_results_["mean_test_score"], "o-")
ax.set(xlabel="alpha", ylabel="held-out R²")
plt.show()

# %%
# A fit that the budget can't pay for is refused before it reads a row.
try:
    search.fit(X, y)
except BudgetExceededError as error:
    print(error)
