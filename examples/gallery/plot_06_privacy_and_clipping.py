"""
What privacy costs, and where to clip
=====================================

The private mean of 20,000 skewed incomes. On the left, its error falls as ε grows. On
the right, a small clip radius biases the mean and a large one drowns it in noise;
"auto" looks for the balance, privately.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_robust import PrivateHeavyTailedMean

X = np.random.default_rng(0).lognormal(10, 1, size=(20_000, 1))


def errors(**params):
    """In percent of the sample mean, over 25 fits."""
    fits = [PrivateHeavyTailedMean(**params).fit(X) for _ in range(25)]
    return 100 * (np.array([fit.location_[0] for fit in fits]) / X.mean() - 1)


_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
epsilons = [0.1, 0.3, 1, 3, 10]
left.loglog(epsilons, [np.mean(errors(epsilon=e) ** 2) ** 0.5 for e in epsilons], "o-")
left.axhline(
    100 * X.std() / X.mean() / len(X) ** 0.5, c="k", ls="--", label="sampling error"
)
left.set(xlabel="ε", ylabel="RMS error, %")
left.legend()

radii = [1, 2, 4, 8, 16, 32, 64]
runs = np.array([errors(clip_radius=radius) for radius in radii])
right.loglog(radii, np.abs(runs.mean(axis=1)), "o-", label="bias")
right.loglog(radii, runs.std(axis=1), "o-", label="standard deviation")
right.axhline(
    np.mean(errors() ** 2) ** 0.5, c="k", ls="--", label='RMS error of "auto"'
)
right.set(xlabel="clip radius, in scales, at ε = 1", ylabel="%")
right.legend()
plt.show()
