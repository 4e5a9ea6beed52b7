"""Other estimates of the mean, each a function of the rows and ε."""

import warnings

import numpy as np
from scipy.sparse.linalg import svds
from sklearn.covariance import MinCovDet
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression


def mean(X, epsilon):
    return X.mean(axis=0)


def coordinate_median(X, epsilon):
    return np.median(X, axis=0)


def geometric_median(X, epsilon):
    """Weiszfeld's iteration."""
    point = np.median(X, axis=0)
    for _ in range(100):
        distances = np.linalg.norm(X - point, axis=1)
        weights = 1 / np.maximum(distances, 1e-9 * distances.mean())
        point, previous = weights @ X / weights.sum(), point
        if np.linalg.norm(point - previous) < 1e-6 * np.median(distances):
            break
    return point


def distance_trimming(X, epsilon):
    """Drop the ε share of the rows that are farthest from the median."""
    distances = np.linalg.norm(X - np.median(X, axis=0), axis=1)
    return X[distances <= np.quantile(distances, 1 - epsilon)].mean(axis=0)


def top_eigenvector_filter(X, epsilon):
    """Drop the εn/4 rows most extreme along the top direction, while it is over 1."""
    n, d = X.shape
    for _ in range(8):
        left, value, _ = svds(X - X.mean(axis=0), k=1, random_state=0)
        if value[0] ** 2 / len(X) <= 1.05 * (1 + np.sqrt(d / len(X))) ** 2:
            break
        scores = np.abs(left[:, 0] - np.median(left[:, 0]))
        X = X[np.argsort(scores)[: len(X) - int(np.ceil(epsilon * n / 4))]]
    return X.mean(axis=0)


def isolation_forest(X, epsilon):
    forest = IsolationForest(contamination=epsilon, random_state=0)
    return X[forest.fit_predict(X) == 1].mean(axis=0)


def min_cov_det(X, epsilon):
    with warnings.catch_warnings(action="ignore"):
        return MinCovDet(random_state=0).fit(X).location_


def ada_ssp(X, y, all_X, all_y, rng, rho=0.024356):
    """The predictor of Wang's AdaSSP, told the true range of every column.

    It releases XᵀX, its least eigenvalue and Xᵀy, each for a third of ρ, with the noise
    that replacing a row calls for, and solves a ridge that outweighs the noise.
    """

    def to_unit_range(values, whole):
        return (2 * values - whole.min(axis=0) - whole.max(axis=0)) / np.ptp(whole, 0)

    def features(X):
        return np.column_stack([np.ones(len(X)), to_unit_range(X, all_X)])

    bound = np.linalg.norm(features(all_X), axis=1).max()
    Z, d, sigma = features(X) / bound, X.shape[1] + 1, np.sqrt(3 / (2 * rho))
    noise = rng.normal(0, np.sqrt(2) * sigma, (d, d))
    gram = Z.T @ Z + (noise + noise.T) / 2
    least = max(np.linalg.eigvalsh(Z.T @ Z)[0] + sigma * (rng.normal() - 4), 0)
    ridge = max(sigma * np.sqrt(d * np.log(2 * d * d / 0.05)) - least, 0)
    moment = Z.T @ to_unit_range(y, all_y) + rng.normal(0, 2 * sigma, d)
    coef = np.linalg.solve(gram + ridge * np.eye(d), moment) / bound
    return lambda X: (features(X) @ coef + 1) * np.ptp(all_y) / 2 + all_y.min()


class ResidualTrimming(LinearRegression):
    """Least squares that drops the tenth of the rows it fits worst, and refits."""

    def fit(self, X, y):
        kept = np.ones(len(y), dtype=bool)
        for _ in range(10):
            errors = np.abs(super().fit(X[kept], y[kept]).predict(X) - y)
            kept = errors <= np.quantile(errors, 0.9)
        return self
