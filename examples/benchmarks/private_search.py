"""A private search among eight candidates, beside the best one at the whole cost.

Give the folder that holds adult.npz.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from report import row, table
from scipy.optimize import brentq
from scipy.special import ndtr
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid, train_test_split
from tables import model_tables

from sklearn_robust import PrivateSCOClassifier, PrivateSCORegressor, PrivateSearchCV

RUNS, ROWS, MEAN_TRIALS = 5, 30_000, 16
REGRESSION = {"loss": ["squared_error", "huber"], "clip_radius": ["auto", 0.3, 3, 300]}
CLASSIFICATION = {"loss": ["log_loss", "hinge"], "alpha": [0, 1e-3, 0.1, 10]}


def random_stopping_rho(epsilon=1.0, delta=1e-6):
    """The ρ of each of a Poisson number of trials, of which only the best is kept.

    The bound is Papernot and Steinke's. In its favour, a trial counts as one Gaussian.
    """
    order = np.geomspace(1.5, 500, 400)
    inner = np.log1p(1 / (order - 1))

    def spent(rho):
        mu = np.sqrt(2 * rho)
        slack = ndtr(mu / 2 - inner / mu) - np.exp(inner) * ndtr(-mu / 2 - inner / mu)
        renyi = order * rho + MEAN_TRIALS * slack + np.log(MEAN_TRIALS) / (order - 1)
        tail = np.log1p(-1 / order) - (np.log(delta) + np.log(order)) / (order - 1)
        return np.min(renyi + tail)

    return brentq(lambda rho: spent(rho) - epsilon, 1e-6, 1)


def random_stopping(candidates, X, y, rng):
    """In its favour too, the held-out scores get no noise."""
    X, A, y, b = train_test_split(X, y, test_size=0.2, random_state=rng.integers(2**31))
    drawn = rng.integers(len(candidates), size=max(rng.poisson(MEAN_TRIALS), 1))
    rho = random_stopping_rho()
    trials = (clone(candidates[i]).set_params(rho=rho).fit(X, y) for i in drawn)
    return max(trials, key=lambda model: model.score(A, b))


def compare(name, model, X, y):
    X, A, y, b = train_test_split(X, y, train_size=ROWS, random_state=0)
    grid = CLASSIFICATION if is_classifier(model) else REGRESSION
    candidates = [clone(model).set_params(**params) for params in ParameterGrid(grid)]
    rng = np.random.default_rng(0)

    def scores(fit):
        return np.array([fit().score(A, b) for _ in range(RUNS)])

    alone = [np.median(scores(lambda c=c: c.fit(X, y))) for c in candidates]
    ours = max(alone) - scores(lambda: PrivateSearchCV(model, grid).fit(X, y))
    theirs = max(alone) - scores(lambda: random_stopping(candidates, X, y, rng))
    cells = max(alone), min(alone), np.median(ours), ours.max()
    row(name, *cells, np.median(theirs), theirs.max(), digits=3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table(
        f"Test R² or accuracy on {ROWS} rows at ε = 1, and what each search loses",
        *("table", "best candidate", "worst candidate", "PrivateSearchCV", "at worst"),
        *("random stopping", "at worst"),
    )
    classifier = PrivateSCOClassifier(classes=[False, True])
    for name in "diamonds", "flights":
        X, y = model_tables()[name]
        compare(name, PrivateSCORegressor(), X, y)
        compare(f"{name}, over the median", classifier, X, y > np.median(y))
    adult = np.load(Path(sys.argv[1]) / "adult.npz")
    compare("adult", classifier, adult["X"], adult["y"] > 0)
