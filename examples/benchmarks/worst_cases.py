"""The means' worst case over searched attacks, on the reporting half of the R tables.

The one argument is the folder that holds review_embeddings.npz.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from many_tables import MAX_LEVELS, whole_tables
from peers import coordinate_median, geometric_median, winsorized_mean
from report import row, table
from sklearn.base import clone

from sklearn_robust import RobustMeanBoundedCov
from sklearn_robust.audit import worst_case

POISON = 0.095
# An error of this many σ is a failure, unless the fit's own bound says so.
FAR = 1.5
# Each method, and whether its columns come in the clean rows' standard deviations.
# The geometric median needs a scale, and no user under attack would have this one.
METHODS = {
    "ours": (RobustMeanBoundedCov(), False),
    "ours, true scales": (RobustMeanBoundedCov(), True),
    "winsorized mean": (winsorized_mean, False),
    "coordinate median": (partial(coordinate_median, epsilon=0.1), True),
    "geometric median, true scales": (partial(geometric_median, epsilon=0.1), True),
}


def is_covered(method, spoiled, X):
    """Whether a method has a bound, and it covers the column that moved farthest."""
    if not hasattr(method, "fit"):
        return False
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(method).set_params(random_state=0).fit(spoiled)
    moves = np.abs(fitted.location_ - X.mean(axis=0))
    return (moves <= fitted.column_error_bounds_)[np.argmax(moves / X.std(axis=0))]


def errors(method, scaled, X):
    X = X[:, np.ptp(X, axis=0) > 0]
    X = X / X.std(axis=0) if scaled else X
    found = worst_case(method, X, epsilon=POISON, random_state=0)
    spoiled = np.vstack([X, found.rows])
    silent = found.error > FAR and not is_covered(method, spoiled, X)
    return found.clean_error, found.error, silent


def audited(method, tables):
    return np.array(Parallel(-1)(delayed(errors)(*method, X) for X in tables))


def continuous(X):
    return X[:, [len(np.unique(column)) > MAX_LEVELS for column in X.T]]


def on_tables():
    whole = [np.column_stack(found) for found in whole_tables(half=1)]
    table(
        f"Error in σ on {len(whole)} tables: the median, and the 90th percentile",
        *("columns", "method", "clean", "clean, 90th", "worst", "worst, 90th"),
        *(f"tables over {FAR}σ", "of which the bound misses"),
    )
    for kind, tables in ("continuous", [*map(continuous, whole)]), ("all", whole):
        for name, method in METHODS.items():
            found = audited(method, tables)
            cells = np.quantile(found[:, :2], [0.5, 0.9], axis=0).T.ravel()
            counts = (found[:, 1] > FAR).sum(), int(found[:, 2].sum())
            row(kind, name, *cells, *counts, digits=3)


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
        row(name, *(f"{worst:.2f} ({clean:.2f})" for clean, worst, _ in found))


if __name__ == "__main__":
    on_other_rows(Path(sys.argv[1]))
    on_tables()
