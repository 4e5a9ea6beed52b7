"""
A private study on a stored budget
==================================

A table of descriptives and a regression, from the raw frame of the RAND Health
Insurance Experiment. No bounds are given, and one budget in a file pays for both.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import pandas as pd
from statsmodels.datasets import randhie

from sklearn_robust import PrivateSCORegressor, private_describe
from sklearn_robust.plot import DescriptionDisplay
from sklearn_robust.privacy import PrivacyBudget

# The ratings come from the questionnaire, and not from the data.
data, ratings = randhie.load_pandas().data, ["excellent", "good", "fair or poor"]
rating = data[["hlthg", "hlthf", "hlthp"]].astype(int) @ [1, 2, 2]
frame = pd.DataFrame(
    {
        "visits": data.mdvis,
        "chronic diseases": data.disea,
        "free care": data.lncoins == 0,
        "limited": data.physlm > 0.5,
        "health": pd.Categorical.from_codes(rating, ratings),
    }
)

# %%
# The file remembers what was spent, whichever program opens it next.
folder = TemporaryDirectory()
path = Path(folder.name) / "study.budget"
budget = PrivacyBudget(epsilon=2.0, path=path)
table = private_describe(frame, by="health", **budget.split(2))
print(table)

# %%
# The intervals count noise, sampling and clipping, so a small group's are wide.
DescriptionDisplay(table).plot()
plt.show()

# %%
# Later, the regression takes what is left.
budget = PrivacyBudget(epsilon=2.0, path=path)
model = PrivateSCORegressor(inference=True, **budget.split(1))
print(model.fit(frame.drop(columns="visits"), frame.visits).summary())
print(f"In all: ε = {budget.spent_epsilon:.2f} over {budget.n_fits} releases")
folder.cleanup()
