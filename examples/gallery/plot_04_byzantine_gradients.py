"""
Byzantine gradient aggregation
==============================

A hundred workers send gradients for a regression. Fifteen of them collude: they send
the honest mean plus a push that is no longer than an honest worker's own noise.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

from sklearn_robust import robust_mean

N_WORKERS, N_BAD, BATCH, D = 100, 15, 20, 200
truth, push = np.random.default_rng(0).standard_normal((2, D)) / np.sqrt(D)


def train(aggregate, n_bad):
    rng, coef, errors = np.random.default_rng(1), np.zeros(D), []
    for _ in range(40):
        X = rng.standard_normal((N_WORKERS, BATCH, D))
        residuals = X @ (coef - truth) + rng.standard_normal((N_WORKERS, BATCH))
        gradients = np.einsum("wbd,wb->wd", X, residuals) / BATCH
        mean = gradients.mean(axis=0)
        gradients[:n_bad] = (
            mean + push * np.linalg.norm(gradients - mean, axis=1).mean()
        )
        coef -= 0.2 * aggregate(gradients)
        errors.append(np.linalg.norm(coef - truth))
    return errors


_, ax = plt.subplots(layout="constrained")
ax.plot(train(partial(np.mean, axis=0), N_BAD), label="mean")
ax.plot(train(partial(np.median, axis=0), N_BAD), label="median")
ax.plot(
    train(partial(robust_mean, epsilon=0.2, standardize=False), N_BAD),
    label="robust_mean",
)
ax.plot(train(partial(np.mean, axis=0), 0), "k--", label="mean, with no attack")
ax.set(xlabel="step", ylabel="distance to the true coefficients", ylim=0)
ax.legend(loc=(0.6, 0.25))
plt.show()
