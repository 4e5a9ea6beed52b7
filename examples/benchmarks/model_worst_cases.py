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

# An audit is about 400 fits, so tables are cut short, and slow runs see only some.
MAX_ROWS = 1000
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


def replayed(model, X, y, attacks):
    """What a model loses on clean rows, and to the worst of some attacks."""
    poisoned = [(np.vstack([X, a.rows]), np.append(y, a.targets)) for a in attacks]
    best, lost = scaled(linear.LinearRegression()).fit(X, y).score(X, y), []
    for rows in (X, y), *poisoned:
        with warnings.catch_warnings(action="ignore"):
            try:
                lost.append(best - scaled(model).fit(*rows).score(X, y))
            except (np.linalg.LinAlgError, ZeroDivisionError, ValueError):
                lost.append(np.nan)
    return lost[0], max(lost)


def compare_with_slow_peer(tables, models, name, peer):
    """The peer is too slow to search against, so it meets the others' worst attacks."""
    pairs = zip(tables, compare("R²", tables, models), strict=True)
    lost = np.array(Parallel(-1)(delayed(replayed)(peer, *t, a) for t, a in pairs))
    report(f"{name}, {len(models)} attacks", *lost[np.isfinite(lost[:, 0])].T)


def regression(tables):
    models = {
        "RobustSCORegressor": RobustSCORegressor(),
        "least squares": scaled(linear.LinearRegression()),
        "Huber": scaled(linear.HuberRegressor()),
    }
    compare_with_slow_peer(tables, models, "MM-estimator", MMEstimator())


def classification(tables):
    halved = [(X, y > np.median(y)) for X, y in tables]
    models = {
        "RobustSCOClassifier": RobustSCOClassifier(),
        "logistic regression": scaled(linear.LogisticRegression()),
    }
    compare("Accuracy", [(X, y) for X, y in halved if y.any()], models)


def shifts(tables):
    models = {f"max_shift={s}": RobustSCORegressor(max_shift=s) for s in (0.5, 1, 4)}
    ransac = linear.RANSACRegressor(random_state=0)
    compare_with_slow_peer(tables, models, "RANSAC", ransac)


if __name__ == "__main__":
    tables = [shortened(*rows) for rows in whole_tables(half=1)]
    regression(tables[::3])
    classification(tables[::3])
    shifts(tables[::12])
