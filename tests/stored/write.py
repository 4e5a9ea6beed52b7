"""Store fitted estimators, their outputs and all signatures, for later releases.

Run it once for each release, and never again for that release.
"""

import pickle
from pathlib import Path

import numpy as np
from signatures import write_signatures
from sklearn.linear_model import Ridge

import sklearn_robust as robust
from sklearn_robust.privacy import PrivacyBudget

METHODS = ["predict", "decision_function", "transform", "score_samples", "row_weights"]
METHODS += ["mahalanobis", "confidence_interval"]

rng = np.random.default_rng(0)
X = rng.standard_normal((300, 3))
y = 1 * (X[:, 0] > 0)
X[:25] += 20
private = {"rho": 1e3, "contamination": 0.1, "budget": PrivacyBudget(rho=1e4)}
fitted = [
    robust.RobustMeanSubGaussian(covariance=np.eye(3)).fit(X),
    robust.RobustMeanBoundedCov().fit(X),
    robust.RobustOutlierDetector().fit(X),
    robust.RobustSCORegressor().fit(X, y),
    robust.RobustSCOClassifier().fit(X, y),
    robust.Reweighted(Ridge()).fit(X, y),
    robust.PrivateHeavyTailedMean(**private).fit(X),
    robust.PrivateHeavyTailedMean(**private).fit(X, sources=np.arange(300) // 30),
    robust.PrivateSCORegressor(**private).fit(X, y),
    robust.PrivateSCOClassifier(**private, classes=[0, 1]).fit(X, y),
    robust.PrivateSCORegressor(**private, loss="poisson", bounds=(-5, 25)).fit(X, y),
    robust.PrivateSearchCV(
        robust.PrivateSCORegressor(), {"alpha": [0, 1]}, rho=1e3
    ).fit(X, y),
    robust.RobustCovariance().fit(X),
    robust.RobustPCA(2).fit(X),
]

# Wild cells give a fit more to store, and the rows that it is asked about hold some.
coded = X.copy()
coded[26:40, 1] = -999
with_cells = [
    robust.RobustCellFilter(impute=True),
    robust.RobustMeanBoundedCov(),
    robust.RobustOutlierDetector(),
    robust.RobustPCA(2),
    robust.RobustSCORegressor(),
    robust.RobustSCOClassifier(),
    robust.Reweighted(Ridge()),
]
inferring = robust.PrivateSCORegressor(rho=1e3, inference=True).fit(X, y)

cases = []
for estimator, rows in [
    *((estimator, X) for estimator in [*fitted, inferring]),
    *((estimator.fit(coded, y), coded) for estimator in with_cells),
]:
    calls = []
    for name in METHODS:
        if hasattr(estimator, name):
            needs_y = name == "row_weights" and hasattr(estimator, "predict")
            arguments = (rows[20:30], y[20:30])[: 1 + needs_y]
            arguments = () if name == "confidence_interval" else arguments
            calls.append((name, arguments, getattr(estimator, name)(*arguments)))
    names = [name for name in vars(estimator) if name[0] != "_"]
    cases.append((estimator, names, calls))

with (Path(__file__).parent / f"{robust.__version__}.pkl").open("xb") as file:
    pickle.dump((cases, X, y), file)
write_signatures(Path(__file__).parent)
