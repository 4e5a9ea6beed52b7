"""The classifier on clean and on flipped labels, beside scikit-learn and cleanlab.

The one argument is the folder that holds the CLINC, Enron and Adult data.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from cleanlab.classification import CleanLearning
from report import row, table
from robust_models import load
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from sklearn_robust import RobustSCOClassifier

SHARES, SEEDS, MAX_ROWS = (0.1, 0.2), range(1, 4), 4000


def data_sets(folder):
    """Each as X and y to train on, and X and y to test on. Tables are standardized."""
    clinc = np.load(folder / "clinc_embeddings.npz")
    X, y = clinc["X"].astype(float), np.unique(clinc["domain"], return_inverse=True)[1]
    rows = np.random.default_rng(1).permutation(18_000)[:MAX_ROWS]
    yield "CLINC embeddings", X[rows], y[rows], X[18_000:], y[18_000:]

    parts = [load(folder / "enron_data.mat", part) for part in ("train", "test")]
    (X, y), (A, b) = (
        (sparse.csr_matrix(X, dtype=float), 1 * (y > 0)) for X, y in parts
    )
    yield "Enron word counts", X, y, A, b
    tfidf = TfidfTransformer().fit(X)
    yield "Enron tf-idf", tfidf.transform(X), y, tfidf.transform(A), b

    adult = np.load(folder / "adult.npz")
    for name, (X, y) in {
        "digits": load_digits(return_X_y=True),
        "breast cancer": load_breast_cancer(return_X_y=True),
        "Adult": (adult["X"], adult["y"].astype(int)),
    }.items():
        size = min(len(y) // 2, MAX_ROWS)
        X, A, y, b = train_test_split(scale(X), y, train_size=size, random_state=1)
        yield name, X, y, A, b


def under_flips(X, y, test, share, seed):
    """Three accuracies, and two F1 scores for the flips."""
    rng, k = np.random.default_rng(seed), y.max() + 1
    wrong = rng.permutation(len(y)) < share * len(y)
    y = np.where(wrong, (y + rng.integers(1, k, len(y))) % k, y)
    ours = RobustSCOClassifier(share, random_state=0)
    theirs = CleanLearning(LogisticRegression(), seed=0)
    scores = [m.fit(X, y).score(*test) for m in (ours, theirs, LogisticRegression())]
    found = ~ours.support_, theirs.label_issues_df.is_label_issue
    return *scores, *(f1_score(wrong, flags) for flags in found)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sets = list(data_sets(Path(sys.argv[1])))
    table("Accuracy with clean labels", "data", "ours", "LogisticRegressionCV")
    for name, X, y, *test in sets:
        models = RobustSCOClassifier(random_state=0), LogisticRegressionCV()
        row(name, *(model.fit(X, y).score(*test) for model in models), digits=3)
    table(
        "Accuracy with flipped labels, and the F1 of the flips found",
        *("data", "flipped", "ours", "cleanlab", "LogisticRegression"),
        *("F1, ours", "F1, cleanlab"),
    )
    for name, X, y, *test in sets:
        for share in SHARES:
            results = [under_flips(X, y, test, share, seed) for seed in SEEDS]
            row(name, f"{share:.0%}", *np.mean(results, axis=0), digits=3)
