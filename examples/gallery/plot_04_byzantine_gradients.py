"""
Federated rounds with bad clients
=================================

A hundred clients send gradients for a regression, as a dict of layers. Fifteen of them
collude: they send the honest mean plus a push no longer than an honest client's noise.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

from sklearn_robust import robust_mean

N_CLIENTS, N_BAD, BATCH, D = 100, 15, 20, 200
truth, push = np.random.default_rng(0).standard_normal((2, D)) / np.sqrt(D)


def train(aggregate, n_bad):
    rng, coef, bias, errors = np.random.default_rng(1), np.zeros(D), 0.0, []
    for _ in range(40):
        X = rng.standard_normal((N_CLIENTS, BATCH, D))
        residuals = X @ (coef - truth) + bias + rng.standard_normal((N_CLIENTS, BATCH))
        gradients = np.einsum("cbd,cb->cd", X, residuals) / BATCH
        mean = gradients.mean(axis=0)
        noise = np.linalg.norm(gradients - mean, axis=1).mean()
        gradients[:n_bad] = mean + noise * push
        pairs = zip(gradients, residuals.mean(axis=1), strict=True)
        merged = aggregate([{"coef": g, "bias": b} for g, b in pairs])
        coef, bias = coef - 0.2 * merged["coef"], bias - 0.2 * merged["bias"]
        errors.append(np.linalg.norm(coef - truth))
    return errors


def by_layer(statistic, updates):
    return {key: statistic([u[key] for u in updates], axis=0) for key in updates[0]}


_, ax = plt.subplots(layout="constrained")
ax.plot(train(partial(by_layer, np.mean), N_BAD), label="mean")
ax.plot(train(partial(by_layer, np.median), N_BAD), label="median")
ax.plot(train(partial(robust_mean, epsilon=0.2), N_BAD), label="robust_mean")
ax.plot(train(partial(by_layer, np.mean), 0), "k--", label="mean, with no attack")
ax.set(xlabel="round", ylabel="distance to the true coefficients", ylim=0)
ax.legend(loc=(0.6, 0.25))
plt.show()

# %%
# :doc:`The guide </federated>` shows the same for PyTorch's state dicts and for Flower.
