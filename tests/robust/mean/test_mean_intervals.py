"""The robust means' intervals and summaries."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from rows.test_kinds_of_input import KINDS, table
from scipy import stats
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from sklearn_robust import RobustMeanBoundedCov, RobustMeanSubGaussian
from sklearn_robust.datasets import make_contaminated

X = np.random.default_rng(0).standard_normal((1000, 4)) + np.arange(4)


def students(X, level=0.95):
    """The usual interval of each column, on the entries that it has."""
    test = stats.ttest_1samp(X, 0, nan_policy="omit")
    return np.transpose(test.confidence_interval(level))


def fit(X, weights=None, **params):
    return RobustMeanBoundedCov(random_state=0, **params).fit(X, None, weights)


@pytest.mark.parametrize(
    "estimator",
    [
        RobustMeanBoundedCov(),
        RobustMeanBoundedCov(0),
        RobustMeanBoundedCov(sigma=1),
        RobustMeanSubGaussian(),
        RobustMeanSubGaussian(covariance=np.ones(4)),
        RobustMeanSubGaussian(covariance=np.eye(4)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n", [8, 1000])
def test_clean_rows_get_students_interval(estimator, n):
    found = estimator.fit(X[:n]).confidence_interval(0.9)
    assert_allclose(found, students(X[:n], 0.9), atol=1e-5)


@pytest.mark.parametrize("shape", [(2000, 50), (60, 700), (800, 520)])
def test_a_planted_group_leaves_the_interval_of_the_good_rows(robust, shape):
    X, _, is_good = make_contaminated(*shape, attack="point", random_state=0)
    summary = robust().fit(X).summary()
    found = np.transpose([summary.lower, summary.upper])
    assert_allclose(found, students(X[is_good]), atol=1e-4)
    assert_allclose(summary.plain_mean, X.mean(axis=0))


def test_wild_cells_and_missing_entries_are_left_out():
    draws = np.random.default_rng(1).random(X.shape)
    wild, missing = draws < [0.03, 0, 0.01, 0], draws > [1, 0.5, 0.9, 1]
    given = np.where(missing, np.nan, np.where(wild, -999, X))
    estimator = fit(pd.DataFrame(given, columns=list("abcd")), nan_policy="omit")
    expected = students(np.where(wild | missing, np.nan, X))
    assert_allclose(estimator.confidence_interval(), expected, atol=1e-5)
    summary = pd.DataFrame(estimator.summary()).set_index("column")
    assert [*summary] == ["estimate", "lower", "upper", "plain_mean", "n_wild"]
    assert [*summary.index] == list("abcd")
    assert_array_equal(summary.estimate, estimator.location_)
    assert_allclose(summary.plain_mean, np.nanmean(given, axis=0))
    assert_array_equal(summary.n_wild, wild.sum(axis=0))


@pytest.mark.parametrize("unit", [1, 1e306])
def test_weights_match_statsmodels(unit):
    weights = np.random.default_rng(0).gamma(2, size=len(X)) * (np.arange(len(X)) > 9)
    summary = fit(X, unit * weights).summary()
    for j, column in enumerate(X.T):
        theirs = sm.WLS(column[10:], np.ones(990), weights[10:]).fit(cov_type="HC1")
        assert_allclose(summary.plain_mean[j], theirs.params[0])
        assert_allclose(
            summary.upper[j] - summary.lower[j], np.ptp(theirs.conf_int()), 5e-3
        )


def test_an_interval_reaches_to_the_tail_that_was_held_back():
    X = np.random.default_rng(0).lognormal(0, 1.5, (5000, 2))
    estimator, usual = fit(X, max_shift=0.2), students(X)
    assert (estimator.location_ < usual[:, 0]).all()
    lower, upper = estimator.confidence_interval().T
    assert (lower < estimator.location_).all()
    assert_allclose(upper, usual[:, 1], 1e-5)


@pytest.mark.parametrize(("distance", "counted"), [(7, True), (25, False)])
def test_an_interval_allows_for_a_group_only_if_it_is_near(distance, counted):
    rng, lump = np.random.default_rng(0), np.arange(2000) < 100
    X = rng.laplace(size=(2000, 3)) / np.sqrt(2)
    X[lump, 0] = rng.normal(distance, 0.3, 100)
    estimator = fit(X)
    assert abs(estimator.location_[0]) < 0.05
    expected = students(X[~lump | counted])[0, 1]
    assert_allclose(estimator.confidence_interval()[0, 1], expected, atol=5e-3)


@pytest.mark.slow
def test_intervals_cover_skewed_and_rare_amounts_beside_codes():
    rng, covered = np.random.default_rng(0), []
    truth = [0.05 * np.exp(4), 0.05, 4, np.exp(4.5)]
    for _ in range(50):
        bought = rng.random(4000) < 0.05
        amounts = rng.lognormal([3.5, 4], 1, (4000, 2)).T
        X = np.c_[bought * amounts[0], bought, rng.poisson(4, 4000), amounts[1]]
        X[rng.random(X.shape) < 0.0125] = -999
        lower, upper = fit(X).confidence_interval().T
        covered.append((lower < truth) & (truth < upper))
    assert 0.91 < np.mean(covered) < 0.99


@pytest.mark.parametrize("weighted", [False, True])
@sweep("kind", KINDS, every=4)
def test_every_kind_of_input_gives_the_dense_summary(kind, weighted, tmp_path):
    X = table(600, 6)[0]
    X[100:110, 2] = -999
    weights = 1.0 + np.arange(600) % 3 if weighted else None
    expected = fit(X, weights).summary()
    with config_context(array_api_dispatch=kind in ("array API", "torch")):
        found = fit(KINDS[kind](X, tmp_path), weights).summary()
    for name in "lower", "upper", "plain_mean", "n_wild":
        assert_allclose(found[name], expected[name], 1e-10, 1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("unit", [1e-150, 1e150, [1e-30, 1, 1, 1]])
def test_units_do_not_matter(unit, standardize):
    found = fit(X * unit, standardize=standardize).confidence_interval()
    assert_allclose(found.T / unit, students(X).T, atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_constant_columns_and_single_entries():
    given = np.c_[X[:, 0], np.full(len(X), 0.1)]
    assert_allclose(fit(given).confidence_interval()[1], 0.1, 1e-13)
    assert np.isinf(fit(given[:1]).confidence_interval()).all()


def test_it_warns_if_too_many_rows_stand_apart():
    with pytest.warns(ConvergenceWarning):
        estimator = fit(X + 50 * (np.arange(len(X)) % 3 == 0)[:, None])
    with pytest.warns(UserWarning, match="may not cover") as caught:
        estimator.confidence_interval()
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("method", ["confidence_interval", "summary"])
def test_refusals(method):
    with pytest.raises(NotFittedError):
        getattr(RobustMeanBoundedCov(), method)()
    with pytest.raises(ValueError, match="level"):
        getattr(fit(X), method)(95)
    for release in "0.1.0", "0.2.0":
        stored = Path(__file__).parents[2] / "stored" / f"{release}.pkl"
        for estimator, *_ in pickle.loads(stored.read_bytes())[0][:2]:
            with pytest.raises(ValueError, match="Fit again"):
                getattr(estimator, method)()


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("value", "bounds", "counted"),
    [(11, None, True), (11, {0: (0, 10)}, False), (40, None, False)],
)
def test_an_interval_allows_for_wild_cells_only_if_they_may_be_honest(
    value, bounds, counted, weighted, d
):
    rng, lump = np.random.default_rng(0), np.arange(2000) < 140
    X = rng.uniform(2, 4, (2000, d))
    X[lump, 0] = value
    weights = 1.0 + weighted * (np.arange(2000) % 3)
    estimator = fit(X, weights if weighted else None, bounds=bounds)
    assert_array_equal(estimator.outlying_cells_.toarray()[:, 0], lump)
    rows = ~lump | counted
    theirs = sm.WLS(X[rows, 0], np.ones(rows.sum()), weights[rows]).fit(cov_type="HC1")
    lower, upper = estimator.confidence_interval()[0]
    assert lower < 3
    assert_allclose(upper, theirs.conf_int()[0, 1], atol=1e-3)
    error = abs(estimator.location_[0] - theirs.params[0])
    assert error <= estimator.column_error_bounds_[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [100, 1e300])
def test_an_interval_reaches_to_a_few_amounts_beside_a_constant(size):
    given = np.c_[size * (np.arange(len(X)) < 3), X]
    lower, upper = fit(given).confidence_interval()[0]
    assert lower <= 0 < given[:, 0].mean() <= upper
