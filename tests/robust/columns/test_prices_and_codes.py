"""A dear product's price is honest, and a code is not, however alike they look."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

from sklearn_robust import (
    Reweighted,
    RobustCellFilter,
    RobustCovariance,
    RobustMeanBoundedCov,
    RobustPCA,
    RobustSCOClassifier,
    RobustSCORegressor,
)

LISTS = {
    "cents": ([4.99, 9.99, 19.99, 49.99, 499], [0.3, 0.3, 0.25, 0.12, 0.03]),
    "plans": ([9, 29, 79, 299], [0.35, 0.3, 0.27, 0.08]),
}


def orders(seed, prices="cents", jitter=0.0):
    """Each order's price and quantity, and a target that is linear in them."""
    rng, (levels, shares) = np.random.default_rng(seed), LISTS[prices]
    price = rng.choice(levels, 2000, p=shares) * rng.lognormal(0, jitter, 2000)
    X = np.column_stack([price, 1 + rng.poisson(1.5, 2000)])
    return X, X @ [3, 5] + rng.normal(0, 5, 2000)


def ages(code, count, d=4):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(18, 85, 2000), rng.normal(size=(2000, d - 1))])
    X[:count, 0] = code
    return X


@pytest.mark.parametrize("prices", LISTS)
@pytest.mark.parametrize("seed", range(3))
def test_the_mean_keeps_every_tier_of_a_price_list(prices, seed):
    X = orders(seed, prices)[0]
    found = RobustMeanBoundedCov(random_state=0).fit(X).location_
    assert_allclose(found, X.mean(axis=0), rtol=0.02)


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_targets_vouch_for_dear_products_and_not_for_codes(seed, held):
    X, y = orders(seed, jitter=0.05)
    coded = X.copy()
    coded[:20, 0], coded[20:40, 0] = 88_888, -999
    model = RobustSCORegressor(random_state=0).fit(held(coded), y)
    assert_array_equal(model.outlying_cells_.toarray(), coded != X)
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.001
    assert model.predict(coded)[:40].max() < 200


def test_labels_vouch_for_them_too():
    X = orders(0, jitter=0.05)[0]
    y = np.random.default_rng(1).random(2000) < 1 / (1 + np.exp(2 - X[:, 0] / 20))
    model = RobustSCOClassifier(random_state=0).fit(X, y)
    assert model.predict(X[X[:, 0] > 400]).all()


@pytest.mark.parametrize("rate", [0.5, 0.9])
@pytest.mark.parametrize("code", [-777, 777])
def test_labels_that_agree_with_a_code_by_chance_do_not(code, rate):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 3))
    y = X[:, 0] + rng.logistic(size=2000) > np.log(1 / rate - 1)
    X[:100, 0] = code
    assert RobustSCOClassifier(random_state=0).fit(X, y).outlying_cells_.nnz == 100


def test_wrapped_trees_learn_the_dear_products():
    X, y = orders(0, jitter=0.05)
    trees = HistGradientBoostingRegressor(max_iter=50)
    assert Reweighted(trees, random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("count", [260, 500, 800])
@pytest.mark.parametrize("code", [999, 9999])
def test_nines_are_a_code_in_more_than_epsilon_of_the_rows(code, count):
    X = ages(code, count)
    found = RobustMeanBoundedCov(random_state=0).fit(X).location_[0]
    assert_allclose(found, X[count:, 0].mean())
    assert np.isnan(RobustCellFilter().fit_transform(X)[:count, 0]).all()


@pytest.mark.parametrize("d", [4, 12, 80])
@pytest.mark.parametrize("count", [300, 600])
@pytest.mark.parametrize(
    "estimator", [RobustMeanBoundedCov(), RobustCovariance(), RobustPCA(2)], ids=repr
)
def test_any_other_value_that_far_gives_the_warning(estimator, count, d):
    with pytest.warns(ConvergenceWarning, match=f"{count} of 2000 rows stand apart"):
        clone(estimator).set_params(random_state=0).fit(ages(888, count, d))


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_components_scores_are_free_of_the_wild_cells(nan_policy):
    clean = load_wine().data
    X = clean.copy()
    X[:5, 0], X[5:10, 4] = -999, 100 * X[5:10, 4]
    X[20, 7] = np.nan if nan_policy == "omit" else X[20, 7]
    scores = RobustPCA(2, nan_policy=nan_policy, random_state=0).fit_transform(X)
    assert_allclose(scores.std(axis=0), PCA(2).fit_transform(clean).std(axis=0), 0.1)


@pytest.mark.parametrize("seed", range(5))
def test_a_dear_product_keeps_its_revenue_and_its_rate(seed):
    rng = np.random.default_rng(seed)
    price = rng.choice([10, 15, 20, 30, 499], 2000, p=[0.4, 0.3, 0.2, 0.08, 0.02])
    X = np.column_stack([price * rng.uniform(0.9, 1, 2000), 1 + rng.poisson(1, 2000)])
    dear, revenue = price > 400, X.prod(axis=1) + rng.normal(0, 3, 2000)
    model = RobustSCORegressor(random_state=0).fit(X, revenue)
    assert_allclose(model.predict(X[dear]).mean(), 2 * X[dear, 0].mean(), rtol=0.2)
    returned = rng.random(2000) < np.where(dear, 0.8, 0.1)
    assert RobustSCOClassifier(random_state=0).fit(X, returned).predict(X[dear]).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_small_sites_own_values_give_it_no_effect_and_nor_does_its_code(seed):
    rng = np.random.default_rng(seed)
    site = rng.random(2000) < 0.05
    X = np.column_stack([20 + 60 * site + 3 * rng.standard_normal(2000), site])
    y = 0.3 * X[:, 0] + rng.standard_normal(2000)
    model = RobustSCORegressor(random_state=0).fit(X, y)
    assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, atol=0.01)
    X[site, 0] = 888
    assert model.fit(X, y).outlying_cells_.nnz == site.sum()


@pytest.mark.parametrize("share", [0.15, 0.25, 0.4])
@pytest.mark.parametrize("code", [99, 999])
@pytest.mark.parametrize("answers", [[0, 0, 0, 1], [1, 2], [1, 2, 3, 4, 5]], ids=str)
def test_nines_are_a_code_among_a_surveys_answers(answers, code, share):
    x = np.random.default_rng(0).choice(answers, 2000)
    x[: int(2000 * share)] = code
    found = RobustMeanBoundedCov(random_state=0).fit(x[:, None]).location_
    assert_allclose(found, x[x != code].mean())


@pytest.mark.parametrize(
    "tiers", [[0, 0, 99], [0, 4.99, 99], [0, 9, 99], [9, 29, 99], [199, 499, 999]]
)
def test_a_common_price_of_nines_is_no_code(tiers):
    x = np.random.default_rng(0).choice(tiers, (2000, 1))
    assert_allclose(RobustMeanBoundedCov(random_state=0).fit(x).location_, x.mean())


@pytest.mark.parametrize(
    "held",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csr_array,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
        lambda X: pl.DataFrame(X.astype(int)),
    ],
)
def test_a_wrapped_model_predicts_through_the_codes_that_it_met(held):
    X = ages(999, 60).round()
    y = ages(0, 0)[:, 0] / 20 + X[:, 1]
    model = Reweighted(LinearRegression(), random_state=0).fit(given := held(X), y)
    assert_allclose(model.predict(given), y, atol=2)
    assert (given.max() if sparse.issparse(given) else np.asarray(given).max()) == 999
