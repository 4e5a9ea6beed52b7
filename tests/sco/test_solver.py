"""The ordinary fit on ill-conditioned columns: as right as QR, or with a warning."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import RobustSCORegressor
from sklearn_robust._rows import Rows
from sklearn_robust._sco import Frame, Problem, SquaredError, _solver, solve


def exact_least_squares(X, y):
    """By elimination on the normal equations, in rational numbers."""
    A = np.vectorize(Fraction)(np.column_stack([np.ones(len(X)), X, y]))
    system = A[:, :-1].T @ A
    for i in range(len(system)):
        row = system[i] / system[i, i]
        system -= np.outer(system[:, i], row)
        system[i] = row
    return system[:, -1].astype(float)


def by_qr(X, y):
    Q, R = np.linalg.qr(np.column_stack([np.ones(len(X)), X]))
    return np.linalg.solve(R, Q.T @ y)


def polynomial(x, degree, noise):
    middle = (x - x.mean()) / x.std()
    y = np.sin(2 * middle) + noise * np.random.default_rng(0).standard_normal(len(x))
    return x[:, None] ** np.arange(1, degree + 1), y


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "table",
    [
        polynomial(np.arange(1990.0, 2021), 4, 0.01),
        # The designs of NIST's Filip, Wampler and Pontius sets.
        polynomial(np.linspace(-8.8, -3.1, 82), 10, 0.003),
        polynomial(np.arange(21.0), 5, 100),
        polynomial(np.linspace(1.5e5, 3e6, 40), 2, 1e-4),
    ],
    ids=["years", "degree 10", "noisy quintic", "large quadratic"],
)
def test_as_many_digits_as_qr(table, held):
    X, y = table
    model, exact = RobustSCORegressor(0).fit(held(X), y), exact_least_squares(X, y)
    ours, theirs = (
        np.abs(found / exact - 1).max()
        for found in (np.append(model.intercept_, model.coef_), by_qr(X, y))
    )
    assert ours < max(30 * theirs, 1e-11)


def correlated_columns():
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((1200, 513))
    y = Z @ rng.standard_normal(513) / np.sqrt(513) + 0.1 * rng.standard_normal(1200)
    return Z.cumsum(axis=1).cumsum(axis=1), y


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_many_correlated_columns(loss):
    X, y = correlated_columns()
    assert RobustSCORegressor(0, loss=loss).fit(X, y).score(X, y) > 0.99


def test_a_fit_that_is_too_wide_to_whiten_warns(monkeypatch):
    monkeypatch.setattr(_solver, "MAX_RETRY_WIDTH", 512)
    with pytest.warns(ConvergenceWarning, match="not its minimum"):
        model = RobustSCORegressor(0).fit(*correlated_columns())
    assert model.stop_reason_ == "not_converged"


def test_an_exact_sum_of_columns_gets_no_wild_coefficient():
    X = np.random.default_rng(0).standard_normal((500, 2))
    y = X.sum(axis=1) + np.random.default_rng(1).standard_normal(500)
    model = RobustSCORegressor(0).fit(np.column_stack([X, X @ [0.3, 0.7]]), y)
    assert np.abs(model.coef_).max() < 1.5
    assert_allclose(model.coef_[:2] + model.coef_[2] * np.r_[0.3, 0.7], by_qr(X, y)[1:])


@pytest.mark.parametrize("d", [3, 600])
def test_a_start_leaves_nothing_in_a_column_that_the_rows_lack(d):
    X = np.random.default_rng(0).standard_normal((40, d))
    X[5:, 0], y = 0, X[:, 1] + 100 * (np.arange(40) < 5)
    problem = Problem(Rows(X), y, SquaredError(), Frame(), False, np.zeros(d))
    weights = 1.0 * (np.arange(40) >= 5)
    warm = solve(problem, weights, solve(problem, np.ones(40)), rough=False)
    assert_allclose(warm.model, solve(problem, weights, rough=False).model, atol=1e-6)
