"""The means' worst case over searched attacks, on the reporting half of the R tables.

The one argument is the folder that holds review_embeddings.npz.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from many_tables import MAX_LEVELS, whole_tables
from peers import coordinate_median, geometric_median
from report import row, table

from sklearn_robust import RobustMeanBoundedCov
from sklearn_robust.audit import worst_case

POISON = 0.095
# Each method, and whether its columns come in the clean rows' standard deviations.
# The geometric median needs a scale, and no user under attack would have this one.
METHODS = {
    "ours": (RobustMeanBoundedCov(), False),
    "ours, true scales": (RobustMeanBoundedCov(), True),
    "coordinate median": (partial(coordinate_median, epsilon=0.1), True),
    "geometric median, true scales": (partial(geometric_median, epsilon=0.1), True),
}


def errors(method, scaled, X):
    X = X[:, np.ptp(X, axis=0) > 0]
    X = X / X.std(axis=0) if scaled else X
    found = worst_case(method, X, epsilon=POISON, random_state=0)
    return found.clean_error, found.error


def audited(method, tables):
    return np.array(Parallel(-1)(delayed(errors)(*method, X) for X in tables))


def continuous(X):
    return X[:, [len(np.unique(column)) > MAX_LEVELS for column in X.T]]


def on_tables():
    whole = [np.column_stack(found) for found in whole_tables(half=1)]
    table(
        f"Error in σ on {len(whole)} tables: the median, and the 90th percentile",
        *("columns", "method", "clean", "clean, 90th", "worst", "worst, 90th"),
        "tables over 2σ",
    )
    for kind, tables in ("continuous", [*map(continuous, whole)]), ("all", whole):
        for name, method in METHODS.items():
            found = audited(method, tables)
            cells = np.quantile(found, [0.5, 0.9], axis=0).T.ravel()
            row(kind, name, *cells, (found[:, 1] > 2).sum(), digits=3)


def on_other_rows(folder):
    rng = np.random.default_rng(0)
    tables = {
        "t₅, 4000×60": rng.standard_t(5, (4000, 60)),
        "log-normal, 4000×60": rng.lognormal(size=(4000, 60)),
        "review embeddings": np.load(folder / "review_embeddings.npz")["reviews"],
    }
    table("Error in σ: the worst, and (clean)", "method", *tables)
    for name, method in METHODS.items():
        found = audited(method, (X.astype(float) for X in tables.values()))
        row(name, *(f"{worst:.2f} ({clean:.2f})" for clean, worst in found))


if __name__ == "__main__":
    on_other_rows(Path(sys.argv[1]))
    on_tables()
