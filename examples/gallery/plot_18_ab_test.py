"""
An A/B test with bots and codes
===============================

One visitor in ten buys, and the new page raises what they spend by 30%. But bots place
vast orders on the old page, and a logging fault writes −999 for some revenues. The
plain comparison gets the sign wrong. Winsorizing must cut deep enough to remove both
faults, and then it cuts most of the lift too. The robust interval is nearly that of the
clean rows.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import mstats, ttest_ind

from sklearn_robust import RobustMeanBoundedCov, RobustSCORegressor

n, rng = 40_000, np.random.default_rng(0)
new_page = rng.random(n) < 0.5
clean = (rng.random(n) < 0.1) * rng.lognormal(3.5, 1, n) * np.where(new_page, 1.3, 1)
log = pd.DataFrame({"revenue": clean, "clicks": rng.poisson(4, n) * 1.0})

bots = ~new_page & (rng.random(n) < 0.004)
log.loc[bots] = rng.uniform([20_000, 500], [50_000, 2000], (bots.sum(), 2))
log.loc[rng.random(n) < 0.02, "revenue"] = -999

# %%
# The old page's means, with their intervals and the cells that were left out.

RobustMeanBoundedCov(random_state=0).fit(log[~new_page]).summary()

# %%
# The lift is the coefficient of the new page's dummy. If a visitor had several rows,
# ``fit(..., groups=visitor)`` would allow for that.

model = RobustSCORegressor(random_state=0)
summary = model.fit(pd.DataFrame({"new page": new_page}), log.revenue).summary()
summary  # noqa: B018

# %%
# The same comparison by Welch's test, on the rows as they are and winsorized.


def welch(revenue):
    new, old = revenue[new_page], revenue[~new_page]
    interval = ttest_ind(new, old, equal_var=False).confidence_interval()
    return new.mean() - old.mean(), *interval


revenue = log.revenue.to_numpy()
answers = {
    "plain": welch(revenue),
    "winsorized at 1%": welch(mstats.winsorize(revenue, 0.01).data),
    "winsorized at 5%": welch(mstats.winsorize(revenue, 0.05).data),
    "robust": (summary.estimate[1], summary.lower[1], summary.upper[1]),
    "plain, on the clean rows": welch(clean),
}
print(pd.DataFrame(answers, ["lift", "lower", "upper"]).T.round(2))

lift, lower, upper = np.transpose([*answers.values()])
_, ax = plt.subplots(figsize=(7, 3), layout="constrained")
ax.errorbar(lift, [*answers], xerr=[lift - lower, upper - lift], fmt="o", capsize=4)
ax.axvline(0.3 * 0.1 * np.exp(4), color="gray", linestyle="--", label="true lift")
ax.set(xscale="symlog", xlabel="lift in revenue per visitor, with its 95% interval")
ax.invert_yaxis()
ax.legend()
plt.show()
