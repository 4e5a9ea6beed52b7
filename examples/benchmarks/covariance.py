"""The robust covariance and PCA: error, worst case and time, beside scikit-learn's."""

import warnings
from functools import partial
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from many_tables import whole_tables
from report import row, seconds, table, timed
from sklearn.covariance import EmpiricalCovariance, MinCovDet
from sklearn.decomposition import PCA
from worst_cases import POISON, continuous

from sklearn_robust import RobustCovariance, RobustPCA
from sklearn_robust.audit import worst_case
from sklearn_robust.datasets import make_contaminated

ATTACKS = ["shell", "two-sided shell", "spike 2", "spike 3", "spike 5", "spike 10"]
ATTACKS += ["many", "ladder"]
# MinCovDet takes ten times as long from 500 rows up, and a search fits it 500 times.
TABLE_ROWS, TABLE_STEP = 450, 4
SPIKES = {"25, 16, 9": [25, 16, 9], "10, 8, 6, 5, 4": [10, 8, 6, 5, 4]}


def rotation(d, rng):
    return np.linalg.qr(rng.standard_normal((d, d))).Q


def attacked(n, d, attack, seed):
    """Rows with a condition number of 1e8, which are good, and the true whitener."""
    rng = np.random.default_rng(seed + 100)
    base = attack if attack in ("many", "ladder") else "shell"
    Z, mean, good = make_contaminated(n, d, attack=base, random_state=seed)
    Z, m = Z - mean, (~good).sum()
    if attack == "two-sided shell":
        Z[~good] *= rng.choice([-1, 1], (m, 1))
    if attack.startswith("spike"):
        Z[~good] = rng.standard_normal((m, d))
        Z[~good, 0] *= float(attack.split()[1])
    A = rotation(d, rng) * np.geomspace(1, 1e-4, d) @ rotation(d, rng)
    return Z @ A.T + mean, good, np.linalg.inv(A)


def over_oracle(estimator, X, good, W):
    errors = (
        np.linalg.norm(W @ fit.covariance_ @ W.T - np.eye(len(W)))
        for fit in (estimator.fit(X), EmpiricalCovariance().fit(X[good]))
    )
    return next(errors) / next(errors)


def on_normal_rows():
    table("Error over the oracle's", "rows", "method", *ATTACKS)
    for shape, estimator, seeds in (
        ((5000, 20), RobustCovariance(random_state=0), 5),
        ((5000, 20), MinCovDet(random_state=0), 1),
        ((5000, 20), EmpiricalCovariance(), 5),
        ((50000, 100), RobustCovariance(random_state=0), 3),
    ):
        errors = (
            np.median(
                [over_oracle(estimator, *attacked(*shape, a, s)) for s in range(seeds)]
            )
            for a in ATTACKS
        )
        row("{}×{}".format(*shape), type(estimator).__name__, *errors)


def times():
    attacks = "shell", "spike 5", "ladder"
    table("MinCovDet's time over ours", "rows", *attacks)
    for shape in (5000, 20), (20000, 50):
        ratios = []
        for attack in attacks:
            X = attacked(*shape, attack, 0)[0]
            peer = timed(partial(MinCovDet().fit, X))[1]
            ratios.append(
                peer / seconds(partial(RobustCovariance().fit, X), budget=1)[0]
            )
        row("{}×{}".format(*shape), *ratios, digits=0)

    table("RobustPCA's time over randomized PCA's", "rows", "clean", "poisoned")
    for shape in (5000, 200), (20000, 500), (10000, 1000), (2000, 5000), (300, 5000):
        X = spiked(*shape, SPIKES["25, 16, 9"])
        poisoned = X + np.outer(np.arange(len(X)) % 11 == 0, X[0] / X[0].std())
        peer, ours = PCA(3, svd_solver="randomized"), RobustPCA(3)
        found = (
            seconds(partial(ours.fit, Z), partial(peer.fit, Z)) for Z in (X, poisoned)
        )
        row("{}×{}".format(*shape), *(a / b for a, b in found), digits=1)


def audit(estimator, X):
    with warnings.catch_warnings(action="ignore"):
        try:
            found = worst_case(estimator, X, epsilon=POISON, random_state=0)
        except ValueError:  # MinCovDet refuses a column in which most rows are equal
            return np.nan, np.nan
    return found.clean_error, found.error


def small_tables():
    """Every fourth table of the reporting half: all its columns, and the continuous."""
    tables = []
    for found in list(whole_tables(half=1))[::TABLE_STEP]:
        X = np.random.default_rng(0).permutation(np.column_stack(found))[:TABLE_ROWS]
        tables.append(X[:, np.ptp(X, axis=0) > 0])
    quantities = [X for X in map(continuous, tables) if X.size]
    return {"all": tables, "continuous": quantities}


def on_tables(estimators, n_jobs=-1):
    table(
        "Error on real tables: the median, and the 90th percentile",
        *(
            "columns",
            "method",
            "tables",
            "clean",
            "clean, 90th",
            "worst",
            "worst, 90th",
        ),
    )
    for kind, tables in small_tables().items():
        for estimator in estimators:
            found = Parallel(n_jobs)(delayed(audit)(estimator, X) for X in tables)
            cells = np.nanquantile(found, [0.5, 0.9], axis=0).T.ravel()
            row(kind, type(estimator).__name__, np.isfinite(found).all(1).sum(), *cells)


def on_clean_tables():
    """How often a fit to a clean table, cut to 1000 rows, is not the ordinary one."""
    tables = []
    for found in whole_tables(half=1):
        X = np.random.default_rng(0).permutation(np.column_stack(found))[:1000]
        tables.append(X[:, np.ptp(X, axis=0) > 0])
    table(
        f"Shares of {len(tables)} clean tables",
        *("method", "max_shift", "some row trimmed", "some variance under 0.8"),
    )
    for kind, max_shift in product(["covariance", "PCA"], [0.5, 1, 2, np.inf]):
        found = [kept_variances(kind, max_shift, X) for X in tables]
        shares = np.mean([(lost, ratios.min() < 0.8) for lost, ratios in found], axis=0)
        row(kind, str(max_shift), *shares)


def kept_variances(kind, max_shift, X):
    """Whether a row is lost, and what is kept of each column's or axis's variance."""
    if kind == "covariance":
        fit = RobustCovariance(max_shift=max_shift, random_state=0).fit(X)
        return not fit.support_.all(), fit.covariance_.diagonal() / X.var(axis=0)
    X = X / X.std(axis=0)
    fit, plain = RobustPCA(2, max_shift=max_shift, random_state=0).fit(X), PCA(2).fit(X)
    return not fit.support_.all(), fit.explained_variance_ / plain.explained_variance_


def spiked(n, d, variances):
    """Multivariate t₅ rows, with a variance of 1 along all but a few random axes."""
    rng = np.random.default_rng(1)
    Z = rng.standard_normal((n, d)) / np.sqrt(rng.chisquare(5, (n, 1)) / 3)
    axes = np.linalg.qr(rng.standard_normal((d, len(variances)))).Q
    return Z + Z @ axes * (np.sqrt(variances) - 1) @ axes.T


def on_components():
    table("Share of the variance lost: the worst, and (clean)", "method", *SPIKES)
    for kind in RobustPCA, PCA:
        found = Parallel(-1)(
            delayed(audit)(kind(len(v)), spiked(5000, 100, v)) for v in SPIKES.values()
        )
        row(kind.__name__, *(f"{worst:.1%} ({clean:.1%})" for clean, worst in found))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    on_normal_rows()
    times()
    on_components()
    on_clean_tables()
    on_tables([RobustCovariance(), MinCovDet()])
