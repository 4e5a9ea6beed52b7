"""The robust regressor and classifier under poison, beside scikit-learn's defences."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from peers import ResidualTrimming
from report import row, seconds, table
from scipy import sparse
from scipy.io import loadmat
from sklearn import linear_model as linear
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import model_tables, splits

from sklearn_robust import RobustSCOClassifier, RobustSCORegressor
from sklearn_robust.datasets import add_leverage_poison

OFFSETS = 0.5, 1, 2, 4
# Theil-Sen's cost grows with the rows, so the peers see at most this many.
PEER_ROWS = 10_000


def attacks(X, y, shares):
    return [
        add_leverage_poison(X, y, share, offset=offset, random_state=0)
        for share in shares
        for offset in OFFSETS
    ]


def on_tables():
    peers = {
        "Ridge": linear.Ridge(),
        "Huber": linear.HuberRegressor(),
        "RANSAC": linear.RANSACRegressor(random_state=0),
        "Theil-Sen": linear.TheilSenRegressor(max_subpopulation=1000, random_state=0),
        "trimming": ResidualTrimming(),
    }
    table(
        "Test R² lost to least squares on clean rows: ours on clean rows, and then "
        "each method's worst over 5% and 10% leverage poison at four offsets",
        *("table", "least squares", "ours, clean", "ours", *peers),
    )
    ours = RobustSCORegressor(random_state=0)
    for name, data in model_tables().items():
        train, test = splits(*data)[0]
        best = linear.LinearRegression().fit(*train).score(*test)

        def lost(model, trainings, test=test, best=best):
            return best - min(model.fit(*rows).score(*test) for rows in trainings)

        fewer = attacks(*(part[:PEER_ROWS] for part in train), (0.05, 0.1))
        theirs = [
            lost(make_pipeline(StandardScaler(), p), fewer) for p in peers.values()
        ]
        poisoned = lost(ours, attacks(*train, (0.05, 0.1)))
        row(name, best, lost(ours, [train]), poisoned, *theirs, digits=3)


def on_flips():
    X, y = load_breast_cancer(return_X_y=True)
    parts = splits(StandardScaler().fit_transform(X), y)
    rng = np.random.default_rng(0)
    # Each ranks the rows from the first to be flipped, given the clean fit's scores.
    orders = {
        "none": None,
        "the most surely malignant": lambda f, y: f,
        "the most surely benign": lambda f, y: -f,
        "the surest of both": lambda f, y: -np.abs(f),
        "malignant, at random": lambda f, y: y + rng.random(len(y)),
        "malignant, nearest the boundary": lambda f, y: np.where(y, np.inf, -f),
    }
    table(
        "Test error on breast cancer with 10% of labels flipped",
        *("flips", "undefended", "ours"),
    )
    models = [RobustSCOClassifier(e, alpha=0.002, random_state=0) for e in (0, 0.1)]
    for name, order in orders.items():
        errors = []
        for (X, y), test in parts:
            labels = y.copy()
            if order:
                ranks = order(models[0].fit(X, y).decision_function(X), y)
                labels[np.argsort(ranks)[: len(y) // 10]] ^= 1
            errors.append([1 - model.fit(X, labels).score(*test) for model in models])
        row(name, *np.mean(errors, axis=0), digits=3)


def load(path, part):
    data = loadmat(path)
    return data[f"X_{part}"], data[f"y_{part}"].ravel()


def on_qsar(folder):
    train, (X, y) = (load(folder / "qsar.mat", part) for part in ("train", "test"))

    def errors(rows):
        ours = RobustSCORegressor(alpha=30 / len(rows[1]), random_state=0)
        fits = linear.Ridge(30).fit(*rows), ours.fit(*rows)
        return [mean_squared_error(y, fit.predict(X)) for fit in fits]

    table("Test MSE on qsar", "poison", "Ridge(30)", "ours")
    row("none", *errors(train))
    row(
        "10% leverage, worst offset",
        *np.max([errors(a) for a in attacks(*train, [0.1])], 0),
    )


def on_enron(folder):
    (X, y), test = (load(folder / "enron_data.mat", part) for part in ("train", "test"))

    def errors(*rows):
        models = (
            RobustSCOClassifier(e, loss="hinge", alpha=0.09, random_state=0)
            for e in (0, 0.1)
        )
        return [1 - model.fit(*rows).score(*test) for model in models]

    poisons = (
        load(path, "attack") for path in sorted(folder.glob("enron_attacks/*.mat"))
    )
    attacked = [errors(sparse.vstack([X, A]), np.append(y, b)) for A, b in poisons]
    table("Test error on Enron spam", "poison", "undefended", "ours")
    row("none", *errors(X, y), digits=3)
    row(f"median of {len(attacked)} attacks", *np.median(attacked, axis=0), digits=3)
    row("worst", *np.max(attacked, axis=0), digits=3)


def speed(folder):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200000, 100))
    y = X @ rng.standard_normal(100) / 10 + rng.standard_t(3, len(X))
    table(
        "Time to fit 200000×100",
        *("rows", "over LinearRegression's", "over HuberRegressor's"),
    )
    models = RobustSCORegressor(), linear.LinearRegression(), linear.HuberRegressor()
    for name, rows in {"clean": (X, y), "poisoned": add_leverage_poison(X, y)}.items():
        ours, *theirs = seconds(*(partial(model.fit, *rows) for model in models))
        row(name, *(ours / np.array(theirs)))

    table("Time to fit a classifier", "shape", "classes", "over LogisticRegression's")
    for n, d, k in (20000, 100, 2), (5000, 20, 10), (5000, 20, 100):
        scores = X[:n, :d] @ rng.standard_normal((d, k)) / np.sqrt(d)
        rows = X[:n, :d].copy(), np.argmax(scores + rng.gumbel(size=(n, k)), axis=1)
        models = RobustSCOClassifier(), linear.LogisticRegression()
        ours, theirs = seconds(*(partial(model.fit, *rows) for model in models))
        row(f"{n}×{d}", k, ours / theirs, digits=1)
    if folder:
        clinc = np.load(folder / "clinc_embeddings.npz")
        rows = clinc["X"][:4000].astype(float), clinc["domain"][:4000]
        ours, theirs = seconds(*(partial(model.fit, *rows) for model in models))
        row("CLINC, 4000×384", len(set(rows[1])), ours / theirs, digits=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of Sever's data sets")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore", ConvergenceWarning)
    on_tables()
    on_flips()
    if folder:
        on_qsar(folder)
        on_enron(folder)
    speed(folder)
