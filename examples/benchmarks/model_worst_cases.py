"""The linear models' worst case over searched attacks, on the reporting half."""

import warnings
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from many_tables import whole_tables
from peers import MMEstimator
from report import row, table
from sklearn import linear_model as linear
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from worst_cases import POISON

from sklearn_robust import RobustSCOClassifier, RobustSCORegressor
from sklearn_robust.audit import worst_case

# An audit is about 400 fits, so tables are cut short, and the curve sees only some.
MAX_ROWS, STRIDE = 1000, 8
COSTLY = 0.03


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def shortened(X, y):
    rows = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    return X[rows][:, np.ptp(X[rows], axis=0) > 0], y[rows]


def audited(model, tables):
    audit = delayed(partial(worst_case, model, epsilon=POISON, random_state=0))
    return Parallel(-1)(audit(*rows) for rows in tables)


def report(name, clean, worst):
    cells = np.median(clean), np.mean(np.greater(clean, COSTLY)), np.median(worst)
    row(name, len(clean), *cells, np.quantile(worst, 0.9), digits=3)


def compare(score, tables, models):
    """Report each model, and give the worst attacks on each table."""
    table(
        f"{score} lost",
        *("method", "tables", "clean, median", f"clean, share over {COSTLY}"),
        *("worst, median", "worst, 90th percentile"),
    )
    audits = []
    for name, model in models.items():
        audits.append(found := audited(model, tables))
        report(name, [f.clean_error for f in found], [f.error for f in found])
    return zip(*audits, strict=True)


def mm_losses(X, y, attacks):
    """The MM-estimator is too slow to search against, so it meets the others' worst."""
    poisoned = [(np.vstack([X, a.rows]), np.append(y, a.targets)) for a in attacks]
    best, lost = scaled(linear.LinearRegression()).fit(X, y).score(X, y), []
    for rows in (X, y), *poisoned:
        with warnings.catch_warnings(action="ignore"):
            try:
                lost.append(best - scaled(MMEstimator()).fit(*rows).score(X, y))
            except (np.linalg.LinAlgError, ZeroDivisionError, ValueError):
                lost.append(np.nan)
    return lost[0], max(lost)


def regression(tables):
    models = {
        "RobustSCORegressor": RobustSCORegressor(),
        "least squares": scaled(linear.LinearRegression()),
        "Huber": scaled(linear.HuberRegressor()),
    }
    pairs = zip(tables, compare("R²", tables, models), strict=True)
    lost = np.array(Parallel(-1)(delayed(mm_losses)(*t, found) for t, found in pairs))
    report("MM-estimator, three attacks", *lost[np.isfinite(lost[:, 0])].T)


def classification(tables):
    halved = [(X, y > np.median(y)) for X, y in tables]
    models = {
        "RobustSCOClassifier": RobustSCOClassifier(),
        "logistic regression": scaled(linear.LogisticRegression()),
    }
    compare("Accuracy", [(X, y) for X, y in halved if y.any()], models)


def shifts_and_ransac(tables):
    models = {f"max_shift={s}": RobustSCORegressor(max_shift=s) for s in (0.5, 1, 2, 4)}
    models["RANSAC"] = scaled(linear.RANSACRegressor())
    compare("R²", tables[::STRIDE], models)


if __name__ == "__main__":
    tables = [shortened(*rows) for rows in whole_tables(half=1)]
    regression(tables)
    classification(tables)
    shifts_and_ransac(tables)
