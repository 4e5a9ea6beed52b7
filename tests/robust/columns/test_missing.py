"""`nan_policy="omit"`, against NumPy's means of the observed entries."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import (
    RobustCovariance,
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    robust_mean,
)
from sklearn_robust.audit import worst_case
from sklearn_robust.datasets import make_contaminated

KINDS = [
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustCovariance,
    RobustOutlierDetector,
]


def omitting(kind, **params):
    return kind(nan_policy="omit", random_state=0, **params)


def blanked(X, share=0.2):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


NORMAL = np.random.default_rng(0).standard_normal((2000, 6))
GAPPY = blanked(NORMAL + 10)
MIXING = np.triu(np.ones((6, 6)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_raises_and_infinity_always_does(kind):
    with pytest.raises(ValueError, match="NaN"):
        kind().fit(GAPPY)
    with pytest.raises(ValueError, match="infinity"):
        omitting(kind).fit(np.vstack([GAPPY, np.full(6, np.inf)]))


@pytest.mark.parametrize("kind", KINDS)
def test_complete_rows_give_the_default_fit(kind):
    X = make_contaminated(1000, 10, random_state=0)[0]
    expected = kind(random_state=0).fit(X)
    assert_array_equal(omitting(kind).fit(X).weights_, expected.weights_)


@pytest.mark.parametrize("weights", [None, np.arange(2000) % 3])
def test_clean_rows_give_the_observed_means(robust, weights):
    fit = robust(nan_policy="omit").fit(GAPPY, sample_weight=weights)
    expected = np.ma.average(np.ma.masked_invalid(GAPPY), 0, weights)
    assert_allclose(fit.location_, expected)
    assert_allclose(fit.transform(GAPPY), GAPPY - fit.location_)


def test_raw_columns_with_unequal_gaps_and_an_empty_row():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [NORMAL @ MIXING * 1e6, rng.random(2000) < 0.05, rng.poisson(1, 2000)]
    )
    X = blanked(X, np.linspace(0, 0.6, 8))
    X[0] = np.nan
    assert_allclose(robust_mean(X, nan_policy="omit"), np.nanmean(X, axis=0))


@pytest.mark.parametrize(
    "holder",
    [
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: pd.DataFrame(X).astype("float64[pyarrow]"),
        lambda X: pl.DataFrame(X, nan_to_null=True),
        lambda X: np.asfortranarray(X, np.float32),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_any_holder_of_gaps(kind, holder):
    expected = omitting(kind).fit(GAPPY).location_
    assert_allclose(omitting(kind).fit(holder(GAPPY)).location_, expected, rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_shell_with_gaps_is_removed(kind):
    X, _, good = make_contaminated(5000, 50, attack="shell", random_state=0)
    X = blanked(X)
    truth, fit = np.nanmean(X[good], axis=0), omitting(kind).fit(X)
    error = np.linalg.norm(fit.location_ - truth)
    assert error <= 0.1 * np.linalg.norm(np.nanmean(X, axis=0) - truth)
    assert error <= getattr(fit, "error_bound_", np.inf)


def test_the_covariance_of_correlated_columns_with_gaps():
    X = NORMAL @ MIXING
    fit = omitting(RobustCovariance).fit(blanked(X))
    W = np.linalg.inv(MIXING)
    assert np.linalg.norm(W.T @ (fit.covariance_ - np.cov(X.T)) @ W) < 0.25
    seen = [0, 2, 5]
    row = np.where(np.isin(range(6), seen), X[0], np.nan)
    z = (row - fit.location_)[seen]
    expected = z @ np.linalg.solve(fit.covariance_[np.ix_(seen, seen)], z)
    assert_allclose(fit.mahalanobis([row]), expected)


def test_the_detector_judges_a_row_by_the_entries_that_it_has():
    fit = omitting(RobustOutlierDetector).fit(GAPPY)
    assert (fit.predict(GAPPY) == 1).all()
    rows = np.full((3, 6), np.nan)
    rows[1:, 2] = 10, 30
    assert_array_equal(fit.predict(rows), [1, 1, -1])
    assert_array_equal(fit.explain(rows[2:]) > 0, [np.arange(6) == 2])


@pytest.mark.parametrize("kind", KINDS)
def test_thin_and_empty_columns_are_named(kind):
    frame = pd.DataFrame(GAPPY, columns=[*"abcdef"])
    frame.loc[300:, "c"] = np.nan
    with pytest.warns(ConvergenceWarning, match="column 'c'"):
        omitting(kind).fit(frame)
    with pytest.raises(ValueError, match="no entry at all in column 'c'"):
        omitting(kind).fit(frame.assign(c=np.nan))


def test_what_cannot_omit_says_why():
    with pytest.raises(ValueError, match="NumPy array or a data frame"):
        omitting(RobustMeanBoundedCov).fit(sparse.csr_array(GAPPY))
    with pytest.raises(ValueError, match="needs complete rows"):
        omitting(RobustMeanBoundedCov).fit(GAPPY, reference=NORMAL)


def test_the_audit_finds_an_estimator_that_blanks_fool():
    def judges_only_complete_rows(X):
        return np.nanmean(X[~(np.linalg.norm(X, axis=1) > 5)], axis=0)

    X = np.vstack([NORMAL[:300], np.full(6, np.nan)])
    found = worst_case(judges_only_complete_rows, X, random_state=0)
    assert found.error > 10
    assert np.isnan(found.rows).any()


def test_the_audit_of_rows_with_gaps_measures_from_the_observed_mean():
    found = worst_case(partial(np.nanmean, axis=0), GAPPY[:300], random_state=0)
    assert found.clean_error < 1e-12


@pytest.mark.slow
def test_blanking_gains_an_adversary_nothing():
    X = np.random.default_rng(0).standard_t(5, (500, 12))
    complete = worst_case(RobustMeanBoundedCov(), X, random_state=0)
    either = worst_case(omitting(RobustMeanBoundedCov), X, random_state=0)
    assert either.error <= 1.1 * complete.error


@pytest.mark.parametrize("kind", [RobustMeanBoundedCov, RobustCovariance])
def test_the_error_for_nan_names_the_policy_that_takes_it(kind):
    with pytest.raises(ValueError, match=r"nan_policy='omit'.* in column 1"):
        kind().fit([[1, np.nan], [2, 3], [3, 5]])
