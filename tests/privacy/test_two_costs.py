"""A cost is given as `epsilon` or as `rho`, and never as both."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    PrivateSearchCV,
    private_group_means,
)
from sklearn_robust.privacy import PrivacyBudget

X = np.random.default_rng(0).standard_normal((5000, 2))
Y = 1 * (X[:, 0] > 0)
ESTIMATORS = pytest.mark.parametrize(
    "estimator",
    [
        PrivateHeavyTailedMean(),
        PrivateSCORegressor(),
        PrivateSCOClassifier(),
        PrivateSearchCV(PrivateSCORegressor(epsilon=3.0), {"alpha": [0, 1]}),
    ],
    ids=lambda estimator: type(estimator).__name__,
)


@pytest.mark.parametrize("epsilon", [0.1, 1.0])
@ESTIMATORS
def test_both_are_refused_and_spend_nothing(estimator, epsilon):
    budget = PrivacyBudget(rho=99)
    for own in None, budget:
        both = clone(estimator).set_params(epsilon=epsilon, rho=5, budget=own)
        with pytest.raises(ValueError, match="not both"):
            both.fit(X, Y)
    assert budget.n_fits == 0


def test_group_means_refuse_both():
    with pytest.raises(ValueError, match="not both"):
        private_group_means(X, Y, keys=[0, 1], epsilon=0.1, rho=5)
    assert "ρ = 5 zCDP" in private_group_means(X, Y, keys=[0, 1], rho=5).note


@ESTIMATORS
def test_either_alone_is_what_is_spent(estimator):
    def spent(**params):
        return clone(clone(estimator).set_params(**params)).fit(X, Y).privacy_spent_

    assert spent(rho=5).rho == 5
    assert_allclose([spent().epsilon, spent(epsilon=2).epsilon], [1, 2])


def test_a_grid_can_hold_either():
    budget = PrivacyBudget(rho=99)
    grid = [{"rho": [5]}, {"epsilon": [2], "delta": [0]}]
    mean = PrivateHeavyTailedMean(budget=budget)
    GridSearchCV(mean, grid, cv=2, refit=False, error_score="raise").fit(X)
    assert [charge["rho"] for charge in budget.history()] == [5, 5, 2, 2]
