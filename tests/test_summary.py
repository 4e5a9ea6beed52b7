"""The robust models' standard errors and intervals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from test_robust_models import BINARY, COUNTS, THREE, X, Y, classifier, regressor

DESIGN = sm.add_constant(X)


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_matches_statsmodels(fit_intercept, held):
    theirs = sm.OLS(Y, DESIGN if fit_intercept else X).fit(cov_type="HC3", use_t=True)
    ours = regressor(fit_intercept=fit_intercept).fit(held(X), Y).summary(0.9)
    assert_allclose(ours.estimate, theirs.params)
    assert_allclose(ours.std_error, theirs.bse)
    assert_allclose(np.transpose([ours.lower, ours.upper]), theirs.conf_int(0.1), 1e-6)


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (regressor(loss="poisson"), COUNTS, sm.families.Poisson()),
        (classifier(alpha=0), BINARY, sm.families.Binomial()),
    ],
)
def test_other_losses_match_statsmodels(model, y, family):
    theirs = sm.GLM(y, DESIGN, family).fit(cov_type="HC0")
    assert_allclose(model.fit(X, y).summary().std_error, theirs.bse, rtol=0.02)


def test_three_classes_match_the_bootstrap():
    model, rng = classifier(0), np.random.default_rng(0)
    table = model.fit(X, THREE).summary()
    assert_array_equal(table.label, np.repeat([0, 1, 2], 4))
    draws = rng.integers(len(X), size=(100, len(X)))
    estimates = [model.fit(X[i], THREE[i]).summary().estimate for i in draws]
    assert_allclose(table.std_error, np.std(estimates, axis=0), rtol=0.25)


@pytest.mark.filterwarnings("ignore:The intervals may not cover")
@pytest.mark.parametrize(
    ("n", "loss", "n_bad"),
    [(25, "squared_error", 0), (200, "squared_error", 15), (200, "quantile", 0)],
)
def test_intervals_cover(n, loss, n_bad):
    rng, truth, covered = np.random.default_rng(0), np.arange(8) / 4, []
    for _ in range(60):
        X = rng.standard_normal((n, 7))
        y = X @ truth[1:] + rng.standard_normal(n)
        X[:n_bad] += 8
        table = regressor(loss=loss).fit(X, y).summary()
        covered.append((table.lower < truth) & (truth < table.upper))
    assert 0.92 <= np.mean(covered) < 0.995


@pytest.mark.parametrize("unit", [1, 0.37])
def test_exposures_as_weights_match_statsmodels(unit):
    rng = np.random.default_rng(0)
    exposure = rng.integers(50, 500, len(X))
    claims = rng.poisson(exposure * np.exp(X[:, 0] / 2 - 3))
    theirs = sm.GLM(claims, DESIGN, sm.families.Poisson(), exposure=exposure).fit()
    ours = regressor(loss="poisson").fit(X, claims / exposure, unit * exposure)
    assert_allclose(ours.summary().std_error, theirs.bse, rtol=0.1)


@pytest.mark.parametrize("alpha", [0.01, 0.3])
def test_intervals_count_the_bias_of_a_penalty(alpha):
    table = regressor(alpha=alpha).fit(X, Y).summary()
    unbiased = sm.OLS(Y, DESIGN).fit().params
    assert np.abs(table.estimate - unbiased).max() > 1
    assert ((table.lower < unbiased) & (unbiased < table.upper)).all()


def test_separation_and_thin_tails_have_no_finite_interval():
    category = np.arange(len(X)) < 200
    table = np.column_stack([X[:, 0], category])
    counts = regressor(loss="poisson").fit(table, COUNTS * ~category).summary()
    assert_array_equal(np.isinf(counts.upper), [False, False, True])
    for model in (
        classifier(alpha=0).fit(X, X[:, 0] > 0),
        regressor(0, loss="quantile", quantile=0.99).fit(X[:100], Y[:100]),
    ):
        assert np.isinf(model.summary().upper).all()


def test_a_term_that_the_rows_leave_free_has_no_finite_interval():
    frame = pd.DataFrame(X, columns=list("abc")).assign(twin=X[:, 0])
    frame["lone"] = frame.index == 7
    table = pd.DataFrame(regressor().fit(frame, Y).summary()).set_index("term")
    assert list(table.index[np.isinf(table.upper)]) == ["a", "twin", "lone"]
    assert np.isinf(regressor().fit(X[:4], Y[:4]).summary().lower).all()


def test_it_prints_as_a_table():
    header, *lines = repr(regressor().fit(X, Y).summary()).splitlines()
    assert header.split() == ["term", "estimate", "std_error", "lower", "upper"]
    assert [line.split()[0] for line in lines] == ["intercept", "x0", "x1", "x2"]


def test_it_warns_if_rows_were_held_back():
    model = regressor().fit(X, np.exp(Y / 2))
    with pytest.warns(UserWarning, match="may not cover") as caught:
        model.summary()
    assert caught[0].filename == __file__


def test_refusals():
    with pytest.raises(NotFittedError):
        regressor().summary()
    with pytest.raises(ValueError, match="level"):
        regressor().fit(X, Y).summary(95)
    with pytest.raises(ValueError, match="at most 512"):
        regressor().fit(np.eye(20, 600), Y[:20]).summary()
