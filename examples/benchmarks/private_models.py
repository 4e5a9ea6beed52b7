"""The private regressor and classifier on real tables, their rates and their speed."""

import warnings
from functools import partial

import numpy as np
from peers import ada_ssp
from report import peak_bytes, row, seconds, table
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import model_tables, splits

from sklearn_robust import PrivateSCOClassifier, PrivateSCORegressor, rates
from sklearn_robust.privacy import PrivacyWarning

RUNS = 4
PRIVACY = {
    "ε = 1": {},
    "ε = 0.1": {"epsilon": 0.1},
    "ε = 0.3": {"epsilon": 0.3},
    "ε = 3": {"epsilon": 3.0},
    "ε = 1, δ = 0": {"delta": 0},
}


def held_out_scores(model, X, y, runs=RUNS):
    """Scores of shape (runs, splits)."""
    parts = splits(X, y)
    return np.array(
        [[model.fit(*train).score(*test) for train, test in parts] for _ in range(runs)]
    )


def losses_by_privacy(private, reference, X, y):
    """The reference's score, and the median and worst tenth of what privacy loses."""
    best = held_out_scores(reference, X, y, runs=1)
    losses = [best - held_out_scores(private(**kw), X, y) for kw in PRIVACY.values()]
    medians = [np.median(loss) for loss in losses]
    return np.median(best), medians[0], np.percentile(losses[0], 90), *medians[1:]


def ada_ssp_loss(X, y, unit_rows):
    """The median test R² that AdaSSP loses to least squares, at ε = 1."""
    rng, parts = np.random.default_rng(0), splits(X, y)
    scores = [
        [
            r2_score(test[1], ada_ssp(*train, X, y, rng, unit_rows)(test[0]))
            for train, test in parts
        ]
        for _ in range(RUNS)
    ]
    return np.median(held_out_scores(LinearRegression(), X, y, runs=1) - scores)


def on_tables():
    first, *others = PRIVACY
    columns = "table", "non-private", first, "worst tenth", *others
    tables = model_tables()
    table("Test R² lost to least squares", *columns, "AdaSSP", "AdaSSP, ranges")
    for name, (X, y) in tables.items():
        theirs = (ada_ssp_loss(X, y, unit_rows) for unit_rows in (True, False))
        cells = losses_by_privacy(PrivateSCORegressor, LinearRegression(), X, y)
        row(name, *cells, *theirs, digits=3)

    table("Test accuracy lost to scaled logistic regression", *columns)
    private = partial(PrivateSCOClassifier, classes=[False, True])
    logistic = make_pipeline(StandardScaler(), LogisticRegression())
    for name, (X, y) in tables.items():
        row(name, *losses_by_privacy(private, logistic, X, y > np.median(y)), digits=3)


def excess_risk(model, n, d=8):
    """With features of ±1 and Pareto errors that have hardly more than two moments."""
    rng, truth, risks = np.random.default_rng(0), np.full(d, 0.7 / np.sqrt(d)), []
    for _ in range(10):
        X = rng.choice([-1.0, 1.0], (n, d))
        errors = (rng.random(n) ** (-1 / 2.1) - 2.1 / 1.1) / 4.2
        coef = model.fit(X, X @ truth + errors).coef_
        gap = coef - truth / (1 + model.alpha)
        risks.append((1 + model.alpha) / 2 * gap @ gap)
    return np.mean(risks)


def slopes():
    sizes, rho = [2000, 8000, 32000], 0.01
    table(
        f"Slope of log excess risk in log n, at ρ = {rho}",
        *("risk", "the paper's rate", "its algorithm", "the defaults"),
    )
    paper = {"precondition": False, "clip_radius": "theory", "center": 0, "scale": 1}
    for name, alpha in ("convex", 0), ("strongly convex", 1):
        model = partial(PrivateSCORegressor, rho=rho, alpha=alpha, fit_intercept=False)
        curves = [
            [
                rates.excess_risk(n, 8, rho=rho, strongly_convex=alpha > 0)
                for n in sizes
            ],
            [excess_risk(model(**paper, radius=1.0), n) for n in sizes],
            [excess_risk(model(), n) for n in sizes],
        ]
        row(name, *np.polyfit(np.log(sizes), np.log(curves).T, 1)[0])


def speed():
    table("Fit", "shape", "time over LinearRegression's", "memory over X's")
    rng = np.random.default_rng(0)
    for n, d in (1000000, 50), (20000, 2000):
        X = rng.standard_t(3, (n, d))
        y = X @ rng.standard_normal(d) / np.sqrt(d) + rng.standard_normal(n)
        fit = partial(PrivateSCORegressor().fit, X, y)
        theirs, ours = seconds(partial(LinearRegression().fit, X, y), fit)
        row(f"{n}×{d}", ours / theirs, peak_bytes(fit) / X.nbytes)


if __name__ == "__main__":
    warnings.simplefilter("ignore", PrivacyWarning)  # the small budgets are meant
    on_tables()
    slopes()
    speed()
