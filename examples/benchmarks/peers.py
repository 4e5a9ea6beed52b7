"""Other estimates of the mean, each a function of the rows and ε."""

import warnings

import numpy as np
from scipy.sparse.linalg import svds
from sklearn.covariance import MinCovDet
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression


def mean(X, epsilon):
    return X.mean(axis=0)


def winsorized_mean(X, epsilon=0.1):
    return X.clip(*np.quantile(X, [epsilon, 1 - epsilon], axis=0)).mean(axis=0)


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


def ada_ssp(X, y, all_X, all_y, rng, unit_rows=True, epsilon=1.0, delta=1e-6):
    """The predictor of Wang's AdaSSP, with the preparation and noise of his own code.

    The whole table's exact statistics, which cost it no privacy, centre and scale the
    columns and the target, so it fits no intercept. Each row is then given length 1.
    That bends a linear relation, so without `unit_rows` the columns are put in units of
    their ranges, and all rows are divided by the length of the longest.
    """
    center = all_X.mean(axis=0)
    scale = all_X.std(axis=0) if unit_rows else np.ptp(all_X, axis=0)
    longest = np.linalg.norm((all_X - center) / scale, axis=1).max()
    offset = all_y.mean()
    reach = np.abs(all_y - offset).max()

    def features(X):
        Z = (X - center) / scale
        return Z / (np.linalg.norm(Z, axis=1, keepdims=True) if unit_rows else longest)

    # ZᵀZ, its least eigenvalue and Zᵀy are each released for a third of ε and δ.
    Z, d, deviations = features(X), X.shape[1], np.sqrt(np.log(6 / delta))
    sigma, gram = deviations / (epsilon / 3), Z.T @ Z + np.eye(d)
    least = max(np.linalg.eigvalsh(gram)[0] + sigma * (rng.normal() - deviations), 0)
    moment = Z.T @ (y - offset) / reach + rng.normal(0, sigma, d)
    noise = rng.normal(0, sigma, (d, d))
    # Enough to outweigh the noise 95% of the time.
    ridge = max(sigma * np.sqrt(d * np.log(2 * d * d / 0.05)) - least, 0)
    coef = np.linalg.solve(gram + (noise + noise.T) / 2 + ridge * np.eye(d), moment)
    return lambda X: offset + reach * (features(X) @ coef)


class MMEstimator(LinearRegression):
    """Yohai's MM-estimator, as statsmodels has it, at 95% efficiency."""

    def fit(self, X, y):
        from statsmodels.robust.resistant_linear_model import RLMDetSMM

        # Its starts divide by each column's median deviation, which a dummy lacks.
        spread = np.flatnonzero(np.median(np.abs(X - np.median(X, axis=0)), axis=0))
        design = np.column_stack([np.ones(len(X)), X])
        model = RLMDetSMM(y, design, col_indices=1 + spread, include_endog=True)
        self.intercept_, *coef = model.fit().params
        self.coef_ = np.array(coef)
        return self


class ResidualTrimming(LinearRegression):
    """Least squares that drops the tenth of the rows it fits worst, and refits."""

    def fit(self, X, y):
        kept = np.ones(len(y), dtype=bool)
        for _ in range(10):
            errors = np.abs(super().fit(X[kept], y[kept]).predict(X) - y)
            kept = errors <= np.quantile(errors, 0.9)
        return self
