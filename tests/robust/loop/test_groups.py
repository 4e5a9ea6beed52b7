"""Large and plain groups: removed if ε has room for them, and reported if not."""

import numpy as np
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import MinCovDet
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, RANSACRegressor
from statsmodels.datasets import randhie

from sklearn_robust import (
    RobustCovariance,
    RobustMeanBoundedCov,
    RobustPCA,
    RobustSCORegressor,
)

RNG = np.random.default_rng
KINDS = RobustSCORegressor, RobustCovariance, RobustMeanBoundedCov


def fit(kind, table, epsilon=0.1):
    """The last column is a regressor's target."""
    estimator = kind(epsilon=epsilon, random_state=0)
    if kind is RobustSCORegressor:
        return estimator.fit(table[:, :-1], table[:, -1])
    return estimator.fit(table)


def two_lines(n, share, noise, seed=0):
    rng, x = RNG(seed), np.linspace(-200, 200, n)
    bad = rng.permutation(n) < share * n
    y = 0.2 * x + 20 + noise * rng.standard_normal(n) + 45 * bad
    return np.c_[x, y], bad


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("epsilon", [0.42, 0.49])
@pytest.mark.parametrize("noise", [0, 0.5, 3])
@sweep("n", [20, 60, 400, 5000], every=2)
def test_two_rows_in_five_on_another_line(kind, epsilon, noise, n):
    table, bad = two_lines(n, 0.4, noise)
    fitted = fit(kind, table, epsilon)
    assert not fitted.support_[bad].any()
    assert fitted.support_[~bad].mean() > 0.9


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.15, 0.25, 0.4])
@pytest.mark.parametrize("n", [40, 400])
def test_a_plain_group_past_epsilon_is_reported_with_its_size(kind, share, n):
    table, bad = two_lines(n, share, 1)
    size = f"{bad.sum()} of {n} rows stand apart.*raise `epsilon`"
    with pytest.warns(ConvergenceWarning, match=size):
        assert fit(kind, table).stop_reason_ == "too_many_outliers"


@pytest.mark.parametrize("kind", KINDS)
def test_a_wild_row_among_too_few_to_drop_one_is_reported(kind):
    table = np.c_[np.arange(5), [1, 1, 1, 1, 1000]]
    with pytest.warns(ConvergenceWarning, match="1 of 5 rows.*under one row"):
        fit(kind, table)


@pytest.mark.parametrize("d", [1, 5, 30])
@pytest.mark.parametrize("leverage", [0, 4])
def test_regression_does_as_well_as_ransac(d, leverage):
    rng = RNG(d)
    X = rng.standard_normal((800, d))
    X[:240, 0] += leverage
    y = X.sum(axis=1) + rng.standard_normal(800)
    y[:240] += 20 + 10 * rng.random(240)
    clean = LinearRegression().fit(X[240:], y[240:])
    ours = RobustSCORegressor(0.35, random_state=0).fit(X, y)
    peer = RANSACRegressor(residual_threshold=4, random_state=0).fit(X, y)
    assert_allclose(ours.coef_, clean.coef_, atol=1e-6)
    assert ours.score(X[240:], y[240:]) >= peer.score(X[240:], y[240:]) - 1e-9


@pytest.mark.parametrize(
    ("n", "d", "k"), [(30, 2, 10), (100, 5, 20), (100, 5, 40), (1000, 5, 450)]
)
@sweep("seed", range(3))
def test_the_covariance_does_as_well_as_the_mcd(n, d, k, seed):
    rng = RNG(seed)
    X = rng.standard_normal((n, d))
    X[:k] += rng.choice([-5, 5], (k, d))
    clean = np.cov(X[k:].T, bias=True)
    ours = RobustCovariance(k / n + 0.02, random_state=0).fit(X)
    peer = MinCovDet(random_state=0).fit(X)
    errors = [np.linalg.norm(f.covariance_ - clean) for f in (ours, peer)]
    assert errors[0] <= errors[1] + 0.1
    assert not ours.support_[:k].any()


def test_three_rows_under_a_line_of_twenty_eight():
    rng = RNG(0)
    x = np.append(rng.uniform(-4, 9, 25), [9.2, 9.4, 11.4])
    table = np.c_[x, 2 + 0.75 * x + 0.7 * rng.standard_normal(28)]
    table[25:, 1] = 4.2, 3.9, 5.0
    for kind in KINDS:
        assert_array_equal(fit(kind, table, 0.2).support_, np.arange(28) < 25)
        with pytest.warns(ConvergenceWarning, match="3 of 28 rows"):
            fit(kind, table)


def lumpy_with_a_shift(share, seed):
    """Three species, a skewed amount and a dummy, and one column moved in some rows."""
    rng = RNG(seed)
    X = rng.standard_normal((900, 3)) + 4 * rng.normal(size=(3, 3))[np.arange(900) % 3]
    X = np.c_[X, rng.lognormal(size=900), rng.random(900) < 0.3]
    bad = rng.permutation(900) < share * 900
    X[bad, 0] += 12 * X[:, 0].std()
    return X, bad


@pytest.mark.parametrize("kind", [RobustMeanBoundedCov, RobustCovariance])
@pytest.mark.parametrize("seed", range(3))
def test_a_shift_in_one_column_of_a_lumpy_table(kind, seed):
    X, bad = lumpy_with_a_shift(0.4, seed)
    assert abs(fit(kind, X, 0.45).location_[0] - X[~bad, 0].mean()) < X[~bad, 0].std()
    with pytest.warns(ConvergenceWarning, match="raise `epsilon`"):
        fit(kind, lumpy_with_a_shift(0.18, seed)[0])


def test_components_meet_large_groups_too():
    X = RNG(0).standard_normal((1000, 5)) * [3, 2, 1, 1, 1]
    shifted, coded = X.copy(), X.copy()
    shifted[:400, 0] += 40
    coded[:300, 0] = -999
    for table in shifted, coded:
        variances = RobustPCA(2, 0.45, random_state=0).fit(table).explained_variance_
        assert_allclose(variances, [9, 4], 0.2)
    with pytest.warns(ConvergenceWarning, match="400 of 1000"):
        RobustPCA(2, random_state=0).fit(shifted)


@pytest.mark.parametrize("kind", [*KINDS, RobustPCA])
def test_a_gap_in_a_narrow_table_is_refused_by_name(kind):
    table = np.c_[two_lines(200, 0, 1)[0], RNG(1).standard_normal(200)]
    table[7, 0] = np.nan
    with pytest.raises(ValueError, match=r"(?s)contains NaN.*column 0"):
        fit(kind, table)


@pytest.mark.parametrize("kind", KINDS)
def test_a_category_explains_its_own_offset(kind):
    table, apart = two_lines(400, 0.3, 1)
    assert fit(kind, np.c_[apart, table]).support_.mean() > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(20, 2), (40, 4), (90, 3)])
def test_clean_small_tables_seldom_lose_a_group(kind, shape):
    tables = RNG(0).standard_normal((30, *shape))
    reasons = [fit(kind, table).stop_reason_ for table in tables]
    assert reasons.count("outliers_removed") <= 4


@pytest.mark.parametrize("d", [6, 10, 14])
def test_a_half_of_few_skewed_rows_is_no_plain_group(d):
    tables = RNG(0).lognormal(0, 0.7, (10, 40, d))
    reasons = [fit(RobustCovariance, table).stop_reason_ for table in tables]
    assert "too_many_outliers" not in reasons


@pytest.mark.parametrize("unit", [1, 0.1])
def test_the_space_between_the_values_of_a_count_is_no_gap(robust, unit):
    visits = randhie.load_pandas().data[["mdvis"]] * unit
    assert robust(max_shift=np.inf).fit(visits).support_.all()
