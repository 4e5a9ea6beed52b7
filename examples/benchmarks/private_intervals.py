"""What private models say of themselves: coefficients' intervals, and `quality_`."""

import warnings

import numpy as np
import statsmodels.api as sm
from many_tables import whole_tables
from report import row, table
from tables import model_tables

from sklearn_robust import PrivateSCOClassifier, PrivateSCORegressor

RNG, ROWS, MAX_COLUMNS = np.random.default_rng(0), 20_000, 15


def resampled(X, y, runs):
    """Each interval's cover and relative width, and the score that intervals cost."""
    classify = y.dtype == bool
    own = (sm.Logit if classify else sm.OLS)(y, sm.add_constant(X, has_constant="add"))
    try:
        own = own.fit(cov_type="HC0", **({"disp": 0} if classify else {}))
    except np.linalg.LinAlgError:  # the classes are separable
        return
    if classify and not own.mle_retvals["converged"]:
        return
    plain = np.ptp(own.conf_int(), axis=1) * np.sqrt(len(y) / ROWS)
    kind = PrivateSCOClassifier if classify else PrivateSCORegressor
    for _ in range(runs):
        rows = RNG.integers(len(y), size=ROWS)
        model, other = (kind(inference=v).fit(X[rows], y[rows]) for v in (True, False))
        found, cost = model.summary(), other.score(X, y) - model.score(X, y)
        covered = (found.lower <= own.params) & (own.params <= found.upper)
        widths = (found.upper - found.lower) / plain
        yield np.column_stack([covered, widths, np.full(len(plain), cost)])


def on_intervals(tables):
    def report(name, pairs, runs):
        cells = []
        for label in (lambda y: y, lambda y: y > np.median(y)):
            fits = [fit for X, y in pairs for fit in resampled(X, label(y), runs)]
            covered, widths, cost = np.vstack(fits).T
            cells += [covered.mean(), np.median(widths), np.isinf(widths).mean()]
            cells.append(f"{np.median(cost):.3f}")
        row(name, *cells)

    columns = "covered", "width", "infinite"
    table(
        "95% intervals, for the regressor and then the classifier",
        *("table", *columns, "R² lost", *columns, "accuracy lost"),
    )
    for name, pair in model_tables().items():
        report(name, [pair], 5)
    pairs = [
        (X, y) for X, y in tables if X.shape[1] <= MAX_COLUMNS and determined(X, y)
    ]
    report(f"{len(pairs)} reporting tables", pairs, 1)


def determined(X, y):
    """Whether the table has coefficients of its own, and they leave some error."""
    A = np.column_stack([X, y])
    varies = np.ptp(A, axis=0).all() and (y > np.median(y)).any()
    return varies and np.linalg.cond(np.corrcoef(A.T)) < 1e8


def on_quality(tables):
    table(
        "`quality_` against the R² on the same rows",
        *("tables", "fits", "within two standard errors", "median error", "as stated"),
    )
    for name, small in ("under 3000 rows", True), ("larger", False):
        gaps, errors = [], []
        for X, y in 3 * [pair for pair in tables if (len(pair[1]) < 3000) == small]:
            model = PrivateSCORegressor().fit(X, y)
            gaps.append(abs(model.quality_ - model.score(X, y)))
            errors.append(model.quality_noise_)
        within = np.mean(np.less_equal(gaps, 2 * np.array(errors)))
        row(name, len(gaps), within, np.median(gaps), np.median(errors), digits=3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = [*whole_tables(half=1)]
    on_intervals(tables)
    on_quality(tables)
