"""
Publishing a private report
===========================

Two tables from the RAND Health Insurance Experiment share one budget: some overall
means, and doctors' visits by self-rated health. Each row's rating is private too.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.datasets import randhie

from sklearn_robust import PrivateHeavyTailedMean, private_group_means
from sklearn_robust.privacy import PrivacyBudget

data = randhie.load_pandas().data.sample(frac=1, random_state=0)
columns = {"mdvis": "visits", "disea": "chronic diseases", "physlm": "limited"}
X = data[list(columns)].rename(columns=columns)
ratings = ["excellent", "good", "fair", "poor"]
health = np.array(ratings)[data[["hlthg", "hlthf", "hlthp"]] @ [1, 2, 3]]

budget = PrivacyBudget(epsilon=2.0)
half = budget.split(2)
print(PrivateHeavyTailedMean(**half).fit(X).summary())

# %%
# The keys come from the questionnaire, and not from the data.
table = private_group_means(X[["visits"]], health, keys=ratings, **half)
print(table)
print(f"In all: ε = {budget.spent_epsilon:.2f}")

# %%
# The intervals count noise, sampling and clipping, so a small group's is wide.
report = pd.DataFrame(table)
margins = report.estimate - report.lower, report.upper - report.estimate
_, ax = plt.subplots(figsize=(6, 2.5), layout="constrained")
ax.errorbar(report.estimate, report.key, xerr=margins, fmt="o")
ax.set(xlabel="mean visits in a year, with 95% intervals")
plt.show()
