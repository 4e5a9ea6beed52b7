"""`robust_mean` as a federated aggregator: accuracy under attack, and time."""

import warnings
from functools import partial
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from report import peak_bytes, row, seconds, table
from rounds import ATTACKS, PEERS, SETTINGS, by_class, by_client, train

from sklearn_robust import robust_mean

SEEDS = 0, 1, 2


def ours(X, f):
    with warnings.catch_warnings(action="ignore"):
        return robust_mean(X, f / len(X), random_state=0)


def accuracies(aggregate, setting, split):
    """With no attack and under the worst, each a mean over the seeds."""
    runs = product([None, *ATTACKS.values()], SEEDS)
    found = Parallel(-1)(
        delayed(train)(aggregate, attack, setting, split, seed) for attack, seed in runs
    )
    clean, *attacked = np.reshape(found, (-1, len(SEEDS))).mean(axis=1)
    return f"{min(attacked):.2f} ({clean:.2f})"


def on_digits():
    cases = list(product(SETTINGS, (by_class, by_client)))
    names = (f"{name}, {split.__name__.replace('_', ' ')}" for name, split in cases)
    table("Test accuracy: the worst, and (with no attack)", "aggregator", *names)
    for name, aggregate in {"robust_mean": ours, **PEERS}.items():
        row(name, *(accuracies(aggregate, *case) for case in cases))


def times():
    table("At 100×1000000 in float32", "updates", "time over np.median's", "memory, MB")
    rng = np.random.default_rng(0)
    alike = rng.standard_normal((100, 10**6), np.float32)
    alike[:10] = alike[10:].mean(axis=0) + 1
    unlike = alike * rng.lognormal(0, 0.5, (100, 1)).astype(np.float32)
    for name, X, given in (
        ("one array", alike, alike),
        ("one array, unlike lengths", unlike, unlike),
        ("ten layers each", alike, [np.split(update, 10) for update in alike]),
    ):
        call = partial(robust_mean, given)
        own, median = seconds(call, partial(np.median, X, axis=0))
        row(name, own / median, round(peak_bytes(call) / 1e6))


if __name__ == "__main__":
    times()
    on_digits()
