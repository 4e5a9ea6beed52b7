"""Poison a real table in two ways, and compare four estimates of its mean."""

import warnings

import numpy as np
from sklearn.covariance import MinCovDet
from sklearn.datasets import load_breast_cancer

from sklearn_robust import RobustMeanBoundedCov

clean = load_breast_cancer().data
mean, spread = clean.mean(axis=0), clean.std(axis=0)
(n, d), rng = clean.shape, np.random.default_rng(0)
m, step = n // 9, spread * rng.choice([-1, 1], size=d)

attacks = {
    "clean": clean[:0],
    # A tight cluster, two standard deviations off in every column.
    "cluster": mean + 2 * step + 0.3 * spread * rng.standard_normal((m, d)),
    # Copies of real rows, moved by every distance up to ten, so that there is no gap.
    "smooth tail": rng.choice(clean, m) + rng.uniform(0, 10, (m, 1)) * step,
}
ours = RobustMeanBoundedCov(epsilon=0.1, random_state=0)
methods = {
    "mean": lambda X: X.mean(axis=0),
    "median": lambda X: np.median(X, axis=0),
    "MinCovDet": lambda X: MinCovDet(random_state=0).fit(X).location_,
    "RobustMeanBoundedCov": lambda X: ours.fit(X).location_,
}
warnings.filterwarnings("ignore", module="sklearn.covariance")  # near-collinear columns

print(f"{n} real rows of {d} columns, and {m} poisoned")
print("Error is the RMS over columns, in standard deviations.\n")
print(" " * 22, *(f"{name:>12}" for name in attacks))
for name, method in methods.items():
    estimates = np.array([method(np.vstack([clean, bad])) for bad in attacks.values()])
    errors = np.sqrt(np.mean(((estimates - mean) / spread) ** 2, axis=1))
    print(f"{name:22}", *(f"{error:12.3f}" for error in errors))
