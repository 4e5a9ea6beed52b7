"""Private baselines that are told each column's true range, at no cost in privacy."""

from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtr, softmax
from sklearn.metrics import r2_score

from sklearn_robust.privacy import rho_from_epsilon

DELTA = 1e-6


def within_bounds(train, test):
    """Both, with each column's range mapped onto [−1, 1], unless it is a dummy."""
    both = np.concatenate([train, test]).astype(float)
    dummy = np.isin(both, [0, 1]).all(axis=0)
    low, half = both.min(axis=0), np.ptp(both, axis=0) / 2
    middle, half = (
        np.where(dummy, 0, low + half),
        np.where(dummy | (half == 0), 1, half),
    )
    return (train - middle) / half, (test - middle) / half


def with_ones(*tables):
    return [np.column_stack([np.ones(len(Z)), Z]) for Z in tables]


def boosted_ada_ssp(train, test, rng, epsilon=1.0):
    """The test score of Tang et al.'s method, tuned on the test rows for nothing.

    As in their code, rows are clipped to length 1, two classes are a target of ±1, and
    the noise is for adding or removing a row. Each of three releases takes a third.
    Their defaults, 100 rounds and residuals clipped to 1, are among the 12 pairs tried.
    """

    def delta(mu):
        return ndtr(mu / 2 - epsilon / mu) - np.exp(epsilon) * ndtr(
            -mu / 2 - epsilon / mu
        )

    sigma = np.sqrt(3) / brentq(lambda mu: delta(mu) - DELTA, 1e-4, 50)
    Z, A = (
        T / np.linalg.norm(T, axis=1, keepdims=True)
        for T in with_ones(*within_bounds(train[0], test[0]))
    )
    binary = test[1].dtype == bool
    y, b = (
        (2.0 * t[1] - 1 for t in (train, test))
        if binary
        else within_bounds(train[1], test[1])
    )
    d, gram = Z.shape[1], Z.T @ Z
    smallest = np.linalg.eigvalsh(gram)[0]

    def score(rounds, clip):
        least = max(smallest + sigma * (rng.normal() - 1.96), 0)
        noise = np.triu(rng.normal(0, sigma, (d, d)))
        ridge = max(1.96 * sigma * np.sqrt(d) - least, 0) * np.eye(d)
        inverse = np.linalg.inv(gram + noise + np.triu(noise, 1).T + ridge)
        coef, deviation = np.zeros(d), clip * sigma * np.sqrt(rounds)
        for _ in range(rounds):
            moment = np.clip(y - Z @ coef, -clip, clip) @ Z
            coef += inverse @ (moment + rng.normal(0, deviation, d))
        return np.mean((A @ coef > 0) == (b > 0)) if binary else r2_score(b, A @ coef)

    pairs = product([1, 10, 100], [0.03, 0.1, 0.3, 1])
    return score(
        *max(pairs, key=lambda pair: np.median([score(*pair) for _ in range(3)]))
    )


def tuned_descent(train, test, rng, epsilon=1.0, unit_rows=False, steps=30):
    """The test score of full-batch descent, tuned on the test rows for nothing.

    The best of 20 pairs of a clip and a rate is run again, so it keeps no lucky noise.
    Rows of unit length are left as they are.
    """
    Z, A = train[0], test[0]
    Z, A = (Z, A) if unit_rows else with_ones(*within_bounds(Z, A))
    if test[1].dtype.kind == "f":
        y, b = within_bounds(train[1], test[1])
        Y, link = y[:, None], lambda raw: raw
    else:
        k = 1 + int(train[1].max())
        Y = np.eye(k, dtype=Z.dtype)[1 * train[1]][:, -k if k > 2 else 1 :]
        b, link = test[1], expit if k == 2 else lambda raw: softmax(raw, axis=1)
    lengths = np.linalg.norm(Z, axis=1, keepdims=True)
    sigma = 2 * np.sqrt(steps / 2 / rho_from_epsilon(epsilon, DELTA))

    def score(clip, rate):
        W, radius = np.zeros((Z.shape[1], Y.shape[1]), Z.dtype), clip * lengths.mean()
        for _ in range(steps):
            slopes = link(Z @ W) - Y
            sizes = np.linalg.norm(slopes, axis=1, keepdims=True) * lengths
            total = Z.T @ (slopes / np.maximum(sizes, radius))
            W -= (
                rate / lengths.mean() * (total + rng.normal(0, sigma, W.shape)) / len(Z)
            )
        raw = A @ W
        if test[1].dtype.kind == "f":
            return r2_score(b, raw[:, 0])
        return np.mean((raw[:, 0] > 0 if Y.shape[1] == 1 else raw.argmax(axis=1)) == b)

    rates = np.geomspace(0.03, 3, 5) * (1 if test[1].dtype.kind == "f" else 30)
    best = max(product([0.03, 0.1, 0.3, 1], rates), key=lambda pair: score(*pair))
    return score(*best)
