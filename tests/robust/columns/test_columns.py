"""The column stage, through the estimators: real columns get the right answer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from statsmodels.datasets import anes96, fair, randhie

from sklearn_robust import (
    Reweighted,
    RobustCellFilter,
    RobustCovariance,
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    RobustPCA,
    RobustSCOClassifier,
    RobustSCORegressor,
    robust_mean,
)

RNG = np.random.default_rng


def mean(X, **params):
    return RobustMeanBoundedCov(random_state=0, **params).fit(X)


def regression(X, y):
    return RobustSCORegressor(random_state=0).fit(X, y)


def least_squares(X, y):
    return LinearRegression().fit(X, y).coef_


def kpi(rate=0.05, seed=0, n=20_000):
    """Revenue, whether anything was bought, visits and seconds."""
    rng = RNG(seed)
    bought = rng.random(n) < rate
    revenue = bought * rng.lognormal(3.5, 1, n)
    return np.c_[revenue, bought, rng.poisson(4, n), rng.lognormal(4, 1, n)]


def with_an_amount(rate=0.07, seed=0):
    rng = RNG(seed)
    amount = (rng.random(2000) < rate) * rng.gamma(4, 25, 2000)
    X = np.c_[rng.standard_normal((2000, 2)), rng.poisson(2, 2000), amount]
    return X, X @ [1, 1, 1, 0.05] + rng.standard_normal(2000)


def spoiled(X, share, values, seed=1):
    wild = RNG(seed).random(X.shape) < share
    return np.where(wild, values, X), wild


# The means.


@pytest.mark.parametrize("rate", [0.005, 0.02, 0.05, 0.11, 0.3])
@pytest.mark.parametrize("columns", [[0], [1], [0, 1], [0, 1, 2, 3]], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_sparse_and_skewed_columns_keep_their_means(rate, columns, seed):
    X = kpi(rate, seed)[:, columns]
    fitted = mean(X)
    assert_allclose(fitted.location_, X.mean(axis=0), 0.05)
    assert fitted.outlying_cells_.nnz == 0
    assert (fitted.column_error_bounds_ > 0).all()


@pytest.mark.parametrize(("code", "share"), [(-999, 0.01), (1e6, 0.05), (-999, 0.3)])
@pytest.mark.parametrize("column", range(4))
def test_a_code_in_any_column_is_a_missing_cell(code, share, column):
    X, wild = spoiled(kpi(), share * (np.arange(4) == column), code)
    fitted = mean(X)
    assert_array_equal(fitted.outlying_cells_.toarray(), wild)
    assert_allclose(fitted.location_, X.mean(axis=0, where=~wild), 0.05)


@pytest.mark.parametrize("code", [-999, 9999, -77.0, 1e12])
def test_wild_cells_in_most_rows_use_up_no_epsilon(robust, code):
    X, wild = spoiled(RNG(0).standard_normal((1000, 20)), 0.05, code)
    fitted = robust().fit(X)
    assert_array_equal(fitted.outlying_cells_.toarray(), wild)
    assert_allclose(fitted.location_, X.mean(axis=0, where=~wild))
    assert isinstance(fitted.outlying_cells_, sparse.csr_array)

    X[:90] += 1.2 * ~wild[:90]
    fitted = robust().fit(X)
    assert fitted.support_[:90].mean() < 0.1
    error = fitted.location_ - X[90:].mean(axis=0, where=~wild[90:])
    assert np.linalg.norm(error) < min(0.1, fitted.error_bound_)


def test_slips_of_the_unit_leave_only_a_dip():
    honest = RNG(0).standard_normal((5000, 10))
    X, wild = spoiled(honest, 0.05, 100 * honest)
    found = mean(X).outlying_cells_.toarray()
    assert found[wild].mean() > 0.85
    assert not found[~wild].any()


def test_a_code_is_found_in_a_column_too_wide_to_show_a_gap():
    rng = RNG(0)
    honest = np.c_[
        rng.lognormal(10.5, 0.6, 3000), rng.uniform(0, 9000, 3000), kpi(n=3000)[:, 2]
    ]
    X, wild = spoiled(honest, 0.05, [-999, 9999, 9999])
    assert_array_equal(mean(X).outlying_cells_.toarray(), wild)


@pytest.mark.parametrize("code", [-999, 9999])
@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_a_code_is_found_among_a_columns_honest_values(code, holder):
    rng = RNG(0)
    honest = np.c_[rng.normal(2e4, 3e4, 3000).round(), kpi(n=3000)[:, 2]]
    X = spoiled(honest, 0.05, code)[0]
    wild = np.equal(X, code)
    assert_array_equal(mean(holder(X)).outlying_cells_.toarray(), wild)
    assert_array_equal(RobustCellFilter().fit(X).cell_support(X)[:, 0], ~wild[:, 0])
    # With no other column to show that it is a code, it may be a price.
    assert mean(holder(X[:, :1])).outlying_cells_.nnz == 0


@pytest.mark.parametrize("attack", ["exponential", "uniform"])
@pytest.mark.parametrize("size", [5, 10, 20, 40])
@pytest.mark.parametrize("column", [0, 3])
def test_a_planted_tail_gains_little_from_a_columns_room(attack, size, column):
    rng, honest = RNG(0), kpi(0.3, n=3000)
    X = np.c_[honest, honest[:, [2]] + rng.standard_normal((3000, 8))]
    X[:285, column] += size * honest[:, column].std() * getattr(rng, attack)(size=285)
    error = mean(X).location_[column] - honest[:, column].mean()
    assert abs(error) < 1.3 * honest[:, column].std()


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize(
    "recoded",
    [
        lambda x: x + 1,
        lambda x: 5 - x,
        lambda x: x + 1e-15 * RNG(2).standard_normal(len(x)),
        lambda x: x + 1e-9 * RNG(2).standard_normal(len(x)),
        lambda x: x + (0.1 + 0.2 - 0.3) * (np.arange(len(x)) % 50 == 0),
    ],
)
def test_shifts_and_rounding_change_nothing(column, recoded):
    X = kpi(n=4000)
    X[:, 2] = X[:, 2].clip(6) - 6  # ratings, mostly at the floor
    changed = X.copy()
    changed[:, column] = recoded(X[:, column])
    X[:40, column] = changed[:40, column] = 1e7
    plain, moved = mean(X), mean(changed)
    assert_array_equal(moved.weights_, plain.weights_)
    assert_array_equal(moved.outlying_cells_.toarray(), X == 1e7)
    assert_allclose(moved.location_[column], changed[40:, column].mean(), 0.02)


@pytest.mark.parametrize("step", [6e-8, 1e-3, 1, 500])
@pytest.mark.parametrize("reach", [0.002, 0.03, 0.05])
def test_poison_just_off_a_tie_cannot_shrink_a_common_dummys_step(step, reach):
    rng = RNG(0)
    X = np.c_[step * (np.arange(2000) >= 1770), rng.standard_normal((2000, 12))]
    X[:190] += np.c_[reach * step * rng.random(190), np.full((190, 12), 3)]
    fitted = mean(X)
    assert_array_equal(fitted.support_, np.arange(2000) >= 190)
    assert_allclose(fitted.location_, X[190:].mean(axis=0))


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_a_table_in_vast_or_tiny_units_is_the_same_table(unit):
    X, wild = spoiled(kpi(n=4000), 0.02, 1e8)
    plain, scaled = mean(X), mean(X * unit)
    assert_array_equal(scaled.outlying_cells_.toarray(), wild)
    assert_allclose(scaled.location_ / unit, plain.location_)


@pytest.mark.parametrize(
    ("ones", "n_wild", "size"), [(0, 3, 1e9), (0, 20, 1e9), (40, 30, 1e6), (8, 90, 99)]
)
def test_wild_cells_beside_a_constant_or_a_rare_dummy(ones, n_wild, size):
    X = RNG(0).standard_normal((2000, 4))
    X[:, 0] = np.repeat([size, 1, 0], [n_wild, ones, 2000 - n_wild - ones])
    detector = RobustOutlierDetector(random_state=0).fit(X)
    assert_allclose(detector.location_[0], X[n_wild:, 0].mean(), atol=1e-12)
    assert_array_equal(detector.predict(X) == -1, np.arange(2000) < n_wild)
    parts = detector.explain(X[:n_wild])
    assert_allclose(parts[:, 0], -detector.score_samples(X[:n_wild]))
    if not ones:  # they could be a rare amount, and the bound says so
        assert detector.column_error_bounds_[0] >= X[:, 0].mean() * (1 - 1e-9)


def test_bounds_are_zero_only_for_constant_columns():
    X = np.c_[kpi(n=2000), np.full(2000, 7), np.arange(2000) == 5]
    assert_array_equal(mean(X).column_error_bounds_ == 0, np.arange(6) == 4)
    assert mean(np.c_[[0.1] * 7 + [50.0] * 3], epsilon=0.3).error_bound_ >= 14.9


@pytest.mark.parametrize(
    "prices",
    [
        {9.99: 0.05, 99.99: 0.01},
        {1200: 0.04},
        {5: 0.02, 50: 0.05},
        {5: 0.02, 20: 0.02, 50: 0.02},
    ],
)
def test_a_price_list_keeps_its_mean(prices):
    shares = [1 - sum(prices.values()), *prices.values()]
    X = np.c_[RNG(0).choice([0, *prices], 10_000, p=shares), kpi(n=10_000)[:, 2:]]
    assert_allclose(mean(X).location_[0], X[:, 0].mean(), 0.05)


@pytest.mark.parametrize("table", [fair, randhie], ids=["fair", "randhie"])
@pytest.mark.parametrize("share", [0, 0.04])
def test_real_tables(table, share):
    honest = table.load_pandas().data.to_numpy(float)
    X, wild = spoiled(honest, share, -999)
    fitted = mean(X)
    assert_array_equal(fitted.outlying_cells_.toarray(), wild)
    errors = np.abs(fitted.location_ - honest.mean(axis=0))
    assert (errors < 0.05 * honest.std(axis=0)).all()
    assert (errors <= fitted.column_error_bounds_).all()


@pytest.mark.parametrize(
    "law", ["standard_normal", "standard_exponential", "lognormal", "pareto"]
)
@pytest.mark.parametrize("n", [30, 1000])
def test_honest_tails_are_seldom_wild(law, n):
    rng = RNG(0)
    X = rng.pareto(2, (n, 250)) if law == "pareto" else getattr(rng, law)(size=(n, 250))
    assert np.count_nonzero(mean(X).outlying_cells_.sum(axis=0)) <= 3


def test_three_cells_far_past_a_skewed_column_are_wild():
    mileage = np.append(RNG(0).gamma(8, 6, 280).clip(10, 88).round(), [235, 235, 470])
    assert mean(mileage[:, None]).outlying_cells_.nonzero()[0].tolist() == [
        280,
        281,
        282,
    ]


def test_missing_entries_and_wild_cells_together():
    X, wild = spoiled(kpi(n=4000), 0.03, 1e7)
    X, missing = spoiled(X, 0.1, np.nan, seed=2)
    fitted = mean(X, nan_policy="omit")
    assert_array_equal(fitted.outlying_cells_.toarray(), wild & ~missing)
    assert_allclose(fitted.location_, X.mean(axis=0, where=~wild & ~missing), 0.03)
    with pytest.raises(ValueError, match="NaN"):
        mean(X)


def test_weights_and_rows_without_any():
    X, wild = spoiled(kpi(n=4000), 0.03, -999)
    weights = RNG(3).integers(0, 4, 4000)
    fitted = RobustMeanBoundedCov(random_state=0).fit(X, sample_weight=weights)
    expected = np.ma.average(np.ma.masked_array(X, wild), 0, weights)
    assert_allclose(fitted.location_, expected, 0.03)
    assert_array_equal(fitted.outlying_cells_.toarray(), wild & (weights > 0)[:, None])


@pytest.mark.parametrize("known", [True, False])
def test_whitening_keeps_the_rows_of_wild_cells(known):
    mixing = np.triu(np.ones((6, 6)))
    honest, trusted = RNG(0).standard_normal((2, 2000, 6)) @ mixing
    X, wild = spoiled(honest, 0.04, 1e5)
    if known:
        fitted = RobustMeanSubGaussian(covariance=mixing.T @ mixing).fit(X)
    else:
        fitted = RobustMeanBoundedCov().fit(X, reference=trusted)
    assert fitted.support_[wild.any(axis=1)].mean() > 0.99
    assert_allclose(fitted.location_, honest.mean(axis=0), atol=0.02)


AGES = pd.DataFrame({"age": [*range(20, 60), 130, 0], "score": [*range(41), -1]})


@pytest.mark.parametrize(
    "bounds",
    [
        {"age": (18, 110), "score": (0, None)},
        {0: (18, 110), -1: [0, 40]},
        ([18, 0], [110, np.inf]),
        np.array([[20, 0], [59, 40]]),
    ],
)
def test_a_cell_outside_its_bounds_is_wild(robust, bounds):
    fitted = robust(0.0, bounds=bounds).fit(AGES)
    assert_allclose(fitted.location_, [39.5, 20])
    assert fitted.outlying_cells_.sum(axis=0).tolist() == [2, 1]
    assert_allclose(robust_mean(AGES, 0.0, bounds=bounds), [39.5, 20])


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"height": (0, 1)}, "'height'"),
        ({2: (0, 1)}, "column 2"),
        ({"age": (5, 1)}, "'age' is NaN or over"),
        ({"age": 3}, "pair"),
        ([(0, 1)] * 3, "pair"),
        (([0, 0, 0], 1), "each of the 2 columns"),
        ({"score": (100, 200)}, "Every entry in column 'score'"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        mean(AGES, bounds=bounds)


# The covariance and its components.


@pytest.mark.parametrize("seed", range(3))
def test_the_variance_of_an_amount_with_codes(seed):
    X = with_an_amount(seed=seed)[0]
    X[:4, 3] = -999
    fitted = RobustCovariance(random_state=0).fit(X)
    assert_allclose(fitted.covariance_[3, 3], X[4:, 3].var(), 0.03)
    assert fitted.support_[:4].all()


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_the_axis_of_an_amount(holder, seed):
    X = with_an_amount(seed=seed)[0]
    fitted = RobustPCA(1, random_state=seed).fit(holder(X))
    assert fitted.components_[0, 3] > 0.999
    assert_allclose(fitted.explained_variance_, X[:, 3].var(), 0.1)


def test_correlations_survive_wild_cells():
    honest = RNG(0).standard_normal((3000, 8)) @ np.triu(np.ones((8, 8)))
    X, wild = spoiled(honest, 0.05, -999)
    covariance, pca = RobustCovariance().fit(X), RobustPCA(2).fit(X)
    assert_allclose(covariance.covariance_, np.cov(honest.T), atol=0.1)
    assert_allclose(pca.components_, PCA(2).fit(honest).components_, atol=0.01)
    for fitted in covariance, pca:
        assert_array_equal(fitted.outlying_cells_.toarray(), wild)
        assert fitted.support_.mean() > 0.99


# The models.


@pytest.mark.parametrize("rate", [0.03, 0.07, 0.12, 0.19])
@sweep("seed", range(5))
@pytest.mark.parametrize(
    ("column", "value"), [(0, 0), (3, 1e6), (3, 1500), (0, -999), (3, -999)]
)
def test_an_amounts_coefficient(rate, seed, column, value):
    X, y = with_an_amount(rate, seed)
    X[:, 3] += 1e-9 * RNG(seed).standard_normal(2000) * (seed % 2)
    X[0, column] = value
    assert_allclose(regression(X, y).coef_[3], 0.05, atol=0.004)


@pytest.mark.parametrize("n_codes", [1, 3, 40])
def test_a_rare_dummys_coefficient(n_codes):
    rng = RNG(0)
    X = np.c_[rng.random(2000) < 0.015, rng.standard_normal((2000, 2))]
    y = X @ [11, 1, 1] + rng.standard_normal(2000)
    X[:n_codes, 0] = 99
    model = regression(X, y)
    assert_allclose(model.coef_, least_squares(X[n_codes:], y[n_codes:]))
    assert (model.explain(X).argmax(axis=1) == 0).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_rare", [30, 90])
@pytest.mark.parametrize("cause", ["slope", "noise"])
def test_a_category_that_varies_more_keeps_its_coefficient(cause, n_rare, seed):
    rng = RNG(seed)
    X = np.c_[rng.standard_normal((1000, 2)), np.arange(1000) < n_rare]
    extra = X[:, 0] if cause == "slope" else rng.standard_normal(1000)
    y = X @ [1, 1, 9] + 3 * X[:, 2] * extra + 0.3 * rng.standard_normal(1000)
    assert_allclose(regression(X, y).coef_[2], 9, atol=1.5)


def test_a_column_of_nothing_but_wild_cells_has_no_coefficient():
    X, y = correlated_table()
    X[:, 3], X[:, 5] = np.outer([1e4, 1], np.arange(3000) < 4)
    assert_allclose(regression(X, y).coef_[3], 0, atol=1e-9)


@pytest.mark.parametrize("lowest", [0, 1])
@pytest.mark.parametrize("seed", range(3))
def test_ratings_that_are_mostly_at_the_floor(lowest, seed):
    rng = RNG(seed)
    X = rng.standard_normal((600, 2))
    y = lowest + np.digitize(X[:, 0] + rng.standard_normal(600), [1.5, 1.8, 2.3, 2.8])
    assert_allclose(regression(X, y).coef_, least_squares(X, y), atol=1e-9)


@pytest.mark.parametrize("rate", [0.02, 0.09, 0.4])
@pytest.mark.parametrize("kind", ["dummy", "count", "amount"])
def test_no_level_of_the_target_is_emptied(rate, kind):
    rng = RNG(0)
    X = rng.standard_normal((2500, 3))
    signal = X[:, 0] + rng.standard_normal(2500)
    sizes = {
        "dummy": 1,
        "count": rng.geometric(0.7, 2500),
        "amount": rng.gamma(2, 9, 2500),
    }
    y = (signal > np.quantile(signal, 1 - rate)) * sizes[kind] * 1.0
    assert_allclose(regression(X, y).coef_[0], least_squares(X, y)[0], 0.05)


def correlated_table():
    rng = RNG(0)
    X = np.c_[
        rng.standard_normal((3000, 8)) @ np.triu(np.ones((8, 8))), kpi(0.2, n=3000)
    ]
    signal = X / X.std(axis=0) @ rng.standard_normal(12)
    return X, signal + rng.standard_normal(3000)


@pytest.mark.parametrize("share", [0.002, 0.04])
def test_regression_with_wild_cells_and_targets(share):
    X, y = correlated_table()
    table, wild = spoiled(np.c_[X, y], share, 1e7)
    model = regression(table[:, :-1], table[:, -1])
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.005
    assert_array_equal(model.outlying_cells_.toarray(), wild[:, :-1])
    assert not model.support_[wild[:, -1]].any()
    assert model.support_.mean() > 0.9


def test_classification_with_wild_cells():
    X, y = correlated_table()
    model = RobustSCOClassifier(random_state=0).fit(spoiled(X, 0.04, -999)[0], y > 0)
    Z = X / X.std(axis=0)
    best = LogisticRegression(max_iter=999).fit(Z, y > 0).score(Z, y > 0)
    assert model.score(X, y > 0) > best - 0.01


def as_frame(X):
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x")
    return frame.astype({"x9": "int64"}).assign(town=np.resize(["a", "b", "c"], len(X)))


@pytest.mark.parametrize("share", [0.002, 0.04])
@pytest.mark.parametrize(
    "holder",
    [
        np.array,
        np.ndarray.tolist,
        sparse.csr_array,
        as_frame,
        lambda X: pl.from_pandas(as_frame(X)),
    ],
)
def test_a_wrapped_estimator_meets_no_wild_cell(share, holder):
    def numbers(X):
        return X if sparse.issparse(X) else np.asarray(X)[:, :12].astype(float)

    X, y = correlated_table()
    coded, wild = spoiled(X, share, -999)
    inner, given = make_pipeline(FunctionTransformer(numbers), Ridge()), holder(coded)
    model = Reweighted(inner, random_state=0).fit(given, y)
    assert model.score(holder(X), y) > clone(inner).fit(X, y).score(X, y) - 0.005
    assert_array_equal(model.outlying_cells_.toarray()[:, :12], wild)
    assert model.support_.mean() > 0.9
    assert numbers(given).min() == -999


@pytest.mark.parametrize(
    "model",
    [RobustSCORegressor(), RobustSCOClassifier(), Reweighted(LogisticRegression())],
    ids=repr,
)
def test_a_site_that_records_no_value_keeps_its_rows(model):
    rng, site = RNG(0), np.arange(1000) < 30
    X = np.c_[rng.standard_normal((1000, 3)), site]
    y = X @ [1, 1, 1, 20] + rng.standard_normal(1000)
    if not isinstance(model, RobustSCORegressor):
        X, y = X[:, :3] + 3 * np.outer(site, [0, 1, 0]), np.where(site, 2, y > 0)
    X[site, 0] = -999
    assert clone(model).fit(X, y).support_[site].mean() > 0.9
    assert_allclose(mean(X).location_[1:], X[:, 1:].mean(axis=0), atol=0.01)


def test_predictions_impute_a_wild_cell():
    X, y = with_an_amount()
    coded, wild = spoiled(X, 0.03, -999)
    model = regression(coded, y)
    imputed = IterativeImputer(LinearRegression()).fit_transform(
        np.where(wild, np.nan, X)
    )
    assert_allclose(model.predict(coded), model.predict(imputed), atol=0.1)
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_a_wild_cell_among_collinear_shares_spoils_no_prediction(seed, held):
    rng = RNG(seed)
    X = rng.dirichlet([4, 4, 4], 500).round(3)
    y = X @ [3, 1, 0] + rng.standard_normal(500)
    coded = X.copy()
    coded[:10, 0] = -999
    model = regression(held(coded), y)
    assert_allclose(model.predict(held(coded)), model.predict(X), atol=0.5)


def test_the_interval_reaches_the_largest_cities():
    sizes = anes96.load_pandas().data[["popul", "age"]]
    model = mean(sizes)
    assert model.summary().lower[0] < sizes.popul.mean() < model.summary().upper[0]
    assert abs(model.location_[0] - sizes.popul.mean()) < model.column_error_bounds_[0]


@pytest.mark.parametrize(
    ("values", "counts", "kept"),
    [
        ([12, 24, 360], [1200, 700, 100], True),
        ([0, 10, 100, 1000], [1400, 400, 160, 40], True),
        ([1, 2, 3, 100], [1600, 200, 160, 40], False),
    ],
)
def test_a_top_tier_is_kept_or_is_within_the_bound(values, counts, kept):
    X = np.c_[np.repeat(values, counts), RNG(0).standard_normal((2000, 3))]
    fitted = mean(X)
    error = abs(fitted.location_[0] - X[:, 0].mean())
    assert error <= (1e-9 if kept else fitted.column_error_bounds_[0])


def test_a_shared_unit_makes_an_amount_wild_and_the_bound_says_so(robust):
    X = np.c_[10 * kpi(n=2000)[:, 0], RNG(0).standard_normal((2000, 3))]
    params = {"standardize": False} if "standardize" in robust().get_params() else {}
    fitted = robust(**params).fit(X)
    assert abs(fitted.location_[0]) < 0.1
    assert fitted.column_error_bounds_[0] >= X[:, 0].mean() * (1 - 1e-9)


@pytest.mark.parametrize(
    ("honest", "code"),
    [
        (np.ones(1000), 9999),
        (np.minimum(RNG(0).integers(900, size=1000), 365), 9999),
        (np.minimum(RNG(0).integers(900, size=1000), 365), 7777),
        (kpi(0.2, n=1000)[:, 0], -99),
    ],
)
def test_codes_beside_a_tie(honest, code):
    X, wild = spoiled(honest[:, None], 0.04, code)
    assert_allclose(robust_mean(X), X[~wild].mean(), 0.02)


def test_a_top_code_close_above_the_amounts_is_kept():
    rng = RNG(0)
    gains = (rng.random(20_000) < 0.08) * rng.lognormal(8.9, 0.8, 20_000).clip(
        max=40_000
    )
    gains[:100] = 99_999
    assert_allclose(robust_mean(gains), gains.mean(), 0.02)


def test_a_float32_cell_at_its_bound_is_inside_it():
    X = np.linspace(4, 6.4, 50, dtype=np.float32)[:, None]
    assert mean(X, bounds=(4, 6.4)).outlying_cells_.nnz == 0


@pytest.mark.parametrize("rate", [0.11, 0.2, 0.3])
def test_a_lumpy_amount_is_neither_emptied_nor_measured_by_its_lumps(rate):
    for seed in range(10):
        rng = RNG(seed)
        amounts = rng.lognormal(0.2, 1.2, 2000)
        lumps = rng.choice([0.6, 1.3], 2000)
        amounts = np.where(rng.random(2000) < 0.3, lumps, amounts)
        X = (amounts * (rng.random(2000) < rate))[:, None]
        fitted = mean(X)
        assert fitted.support_[X[:, 0] > 0].mean() > 0.9
        assert fitted.location_[0] > 0.75 * X.mean()
