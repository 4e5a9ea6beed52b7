"""Federated training of a softmax model on digits, with attacks and aggregators."""

from functools import cache, partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

# Clients, bad clients, and the concentration of the Dirichlet law of their classes.
SETTINGS = {"A": (50, 10, 0.5), "B": (20, 6, 0.1)}
ROUNDS, MOMENTUM, STEP, BATCH = 100, 0.9, 1.0, 32


@cache
def digits():
    X, y = load_digits(return_X_y=True)
    X = np.column_stack([X / 16, np.ones(len(X))])
    return train_test_split(X, y, random_state=0)


def by_client(y, n, alpha, rng):
    """Each client's chance of drawing each row, from its own mix of the classes."""
    return rng.dirichlet(np.full(10, alpha), n)[:, y] / np.bincount(y)[y]


def by_class(y, n, alpha, rng):
    """The same if each class is dealt out in random shares, and no client has none."""
    owners = np.empty_like(y)
    for label, shares in enumerate(rng.dirichlet(np.full(n, alpha), 10)):
        owners[y == label] = rng.choice(n, np.sum(y == label), p=shares)
    owners[rng.choice(len(y), n, replace=False)] = np.arange(n)
    return owners == np.arange(n)[:, None]


def train(aggregate, attack, setting, split, seed):
    """The test accuracy at the end. With no attack, all the clients are honest."""
    (n, f, alpha), rng = SETTINGS[setting], np.random.default_rng(seed)
    X, X_test, y, y_test = digits()
    chances = split(y, n, alpha, rng)[: n - f if attack else n]
    chances = chances / chances.sum(axis=1, keepdims=True)
    drawn = np.stack([rng.choice(len(y), (ROUNDS, BATCH), p=p) for p in chances], 1)
    coef, momenta = np.zeros((X.shape[1], 10)), 0
    for rows in drawn:
        residuals = softmax(X[rows] @ coef, axis=2) - np.eye(10)[y[rows]]
        gradients = (X[rows].mT @ residuals).reshape(len(rows), -1) / BATCH
        momenta = MOMENTUM * momenta + (1 - MOMENTUM) * gradients
        sent = np.vstack([momenta, attack(momenta, f, rng)]) if attack else momenta
        coef -= STEP * aggregate(sent, f).reshape(coef.shape)
    return np.mean((X_test @ coef).argmax(axis=1) == y_test)


# Each attack gives one point from the honest updates H.


def little_is_enough(z, H):
    """Baruch, Baruch and Goldberg."""
    return H.mean(axis=0) - z * H.std(axis=0)


def inner_product(size, H):
    """Xie, Koyejo and Gupta."""
    return -size * H.mean(axis=0)


def mimic(H):
    """Karimireddy, He and Jaggi: copy the client farthest along the top axis."""
    centered = H - H.mean(axis=0)
    return H[np.abs(np.linalg.eigh(centered @ centered.T)[1][:, -1]).argmax()]


def farthest(total, away, H):
    """Shejwalkar and Houmansadr: as far as the honest clients' own distances allow."""
    mean = H.mean(axis=0)
    u = -(H.std(axis=0) if away == "deviation" else mean)
    u = u / np.linalg.norm(u)
    pairs = cdist(H, H, "sqeuclidean")
    squares, along = np.sum((mean - H) ** 2, axis=1), (mean - H) @ u
    if total:
        return mean + u * np.sqrt((pairs.sum(axis=1).max() - squares.sum()) / len(H))
    return mean + u * np.min(np.sqrt(along**2 + pairs.max() - squares) - along)


def colluding(point, spread, H, f, rng):
    noise = spread * H.std(axis=0) * rng.standard_normal((f, H.shape[1]))
    return point(H) + noise


POINTS = {
    **{f"little is enough {z}": partial(little_is_enough, z) for z in (0.5, 1, 1.5)},
    **{f"inner product {s}": partial(inner_product, s) for s in (0.5, 2, 10)},
    "mimic": mimic,
    **{
        f"min-{name}, {away}": partial(farthest, name == "sum", away)
        for name in ("max", "sum")
        for away in ("deviation", "mean")
    },
}
ATTACKS = {
    name + ", spread" * spread: partial(colluding, point, spread)
    for name, point in POINTS.items()
    for spread in (0, 1)
}


# Each aggregator is told the true number f of bad clients.


def trimmed_mean(X, f):
    return np.sort(X, axis=0)[f : len(X) - f].mean(axis=0)


def krum(X, f):
    """Blanchard, El Mhamdi, Guerraoui and Stainer."""
    nearest = np.sort(cdist(X, X, "sqeuclidean"))[:, 1 : len(X) - f - 1]
    return X[nearest.sum(axis=1).argmin()]


def mixed_trimmed_mean(X, f):
    """Allouah et al., "Fixing by Mixing": each row becomes its neighbours' mean."""
    nearest = np.argsort(cdist(X, X, "sqeuclidean"))[:, : len(X) - f]
    return trimmed_mean(X[nearest].mean(axis=1), f)


PEERS = {
    "mean": lambda X, f: X.mean(axis=0),
    "median": lambda X, f: np.median(X, axis=0),
    "trimmed mean": trimmed_mean,
    "Krum": krum,
    "mixing, then trimmed mean": mixed_trimmed_mean,
}
