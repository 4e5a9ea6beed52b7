"""Wild cells and tied columns, on the reporting half of the R tables, whole."""

import warnings

import numpy as np
from joblib import Parallel, delayed
from many_tables import whole_tables
from model_worst_cases import COSTLY, scaled, shortened
from peers import winsorized_mean
from report import row, table
from sklearn.base import clone
from sklearn.linear_model import HuberRegressor, LinearRegression
from worst_cases import FAR, POISON, is_covered

from sklearn_robust import RobustMeanBoundedCov, RobustSCORegressor
from sklearn_robust.audit import worst_case

WILD_SHARE = 0.03


def audited(method, X, family):
    """The clean error, the worst, and whether that is far with no bound to say so."""
    found = worst_case(method, X, epsilon=POISON, family=family, random_state=0)
    spoiled = found.rows if family == "cells" else np.vstack([X, found.rows])
    silent = found.error > FAR and not is_covered(method, spoiled, X)
    return found.clean_error, found.error, silent


def means(tables):
    table(
        f"The mean's error in σ on {len(tables)} tables",
        *("rows", "method", "median", "90th percentile", "largest"),
        *(f"tables over {FAR}σ", "of which the bound misses"),
    )
    methods = {"ours": RobustMeanBoundedCov(), "winsorized mean": winsorized_mean}
    for name, method in methods.items():
        for family in "cells", "column":
            found = Parallel(-1)(delayed(audited)(method, X, family) for X in tables)
            clean, worst, silent = np.transpose(found)
            if family == "cells":
                row("clean", name, *np.quantile(clean, [0.5, 0.9, 1]), "", "", digits=3)
            counts = (worst > FAR).sum(), int(silent.sum())
            row(family, name, *np.quantile(worst, [0.5, 0.9, 1]), *counts, digits=3)

    fits = (RobustMeanBoundedCov(random_state=0).fit(X) for X in tables)
    counts = np.array([fit.outlying_cells_.nnz for fit in fits])
    table("Cells flagged in the clean tables", "tables with any", "cells in all")
    row(np.count_nonzero(counts), counts.sum())


def spoiled_tables(A, rng):
    """With some cells replaced in each of the audit's ways."""
    wild = rng.random(A.shape) < WILD_SHARE
    far = A.std(axis=0) * np.exp(rng.uniform(np.log(300), np.log(1e6), A.shape))
    for values in -999, 9999, 100 * A, A.mean(axis=0) + far:
        yield np.where(wild, values, A)


def losses(model, X, y):
    """The R² lost on the clean rows: by a clean fit, and by the worst spoiled one."""
    A, best = np.column_stack([X, y]), scaled(LinearRegression()).fit(X, y).score(X, y)
    with warnings.catch_warnings(action="ignore"):
        clean, *lost = (
            best - clone(model).fit(B[:, :-1], B[:, -1]).score(X, y)
            for B in (A, *spoiled_tables(A, np.random.default_rng(0)))
        )
    return clean, max(lost)


def regression(tables):
    table(
        f"R² lost, when clean and with {WILD_SHARE:.0%} of wild cells",
        *("method", f"clean, share over {COSTLY}", "median", "90th percentile"),
    )
    models = {
        "RobustSCORegressor": RobustSCORegressor(random_state=0),
        "Huber": scaled(HuberRegressor()),
    }
    for name, model in models.items():
        found = Parallel(-1)(delayed(losses)(model, *rows) for rows in tables)
        clean, worst = np.transpose(found)
        row(name, np.mean(clean > COSTLY), *np.quantile(worst, [0.5, 0.9]), digits=3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = list(whole_tables(half=1))
    whole = (np.column_stack(rows) for rows in found)
    means([X[:, np.ptp(X, axis=0) > 0] for X in whole])
    regression([shortened(*rows) for rows in found])
