"""The detector on labelled outlier sets, and `find_subgroups` on planted embeddings.

The one argument is the folder that holds odds/ and review_embeddings.npz.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from pyod.models.ecod import ECOD
from report import row, table
from scipy.io import loadmat
from sklearn.covariance import MinCovDet
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from sklearn_robust import RobustOutlierDetector, find_subgroups

SEEDS = range(5)


def ours(X):
    return [
        -RobustOutlierDetector(random_state=s).fit(X).score_samples(X) for s in SEEDS
    ]


def forest(X):
    return [-IsolationForest(random_state=s).fit(X).score_samples(X) for s in SEEDS]


METHODS = {
    "ours": ours,
    "IsolationForest": forest,
    "ECOD": lambda X: [ECOD().fit(X).decision_scores_],
    "MinCovDet": lambda X: [MinCovDet(random_state=0).fit(X).dist_],
}


def quality(y, runs):
    return np.mean(
        [(roc_auc_score(y, s), average_precision_score(y, s)) for s in runs], 0
    )


def on_odds(folder):
    table("AUC / average precision", "set", *METHODS, "flagged", "of which outliers")
    results = []
    for path in sorted((folder / "odds").glob("*.mat")):
        data = loadmat(path)
        X, y = data["X"].astype(float), data["y"].ravel()
        results.append([quality(y, method(X)) for method in METHODS.values()])
        flagged = y[RobustOutlierDetector(random_state=0).fit_predict(X) == -1]
        cells = ("{:.2f} / {:.2f}".format(*pair) for pair in results[-1])
        row(path.stem, *cells, len(flagged), int(flagged.sum()))
    means = np.mean(results, axis=0)
    row("mean", *("{:.3f} / {:.3f}".format(*pair) for pair in means), "", "")


def best_f1(reviews, others, m, seed):
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.permutation(reviews)[: 2000 - m], rng.permutation(others)[:m]])
    groups = find_subgroups(X, random_state=seed)[:3]
    return max(f1_score(np.arange(2000) >= 2000 - m, group.mask) for group in groups)


def on_embeddings(folder):
    data = np.load(folder / "review_embeddings.npz")
    table(
        "F1 of the best of the first three groups",
        "planted",
        "share",
        "median",
        "least",
    )
    for kind in "trigger", "tweets":
        for m in 100, 200:
            found = [best_f1(data["reviews"], data[kind], m, s) for s in range(20, 30)]
            row(kind, f"{m / 2000:.0%}", np.median(found), min(found))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    on_embeddings(Path(sys.argv[1]))
    on_odds(Path(sys.argv[1]))
