"""What a private model says of itself: its coefficients' intervals, and its quality."""

import pickle

import numpy as np
import pandas as pd
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from statsmodels.discrete.discrete_model import Logit, MNLogit, Poisson
from statsmodels.regression.linear_model import OLS
from statsmodels.tools import add_constant

from sklearn_robust import PrivateSCOClassifier, PrivateSCORegressor
from sklearn_robust.privacy import PrivacyBudget

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")


def population(n, seed=0):
    """Correlated columns in unlike units, and a skewed target that isn't linear."""
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((n, 3)) @ [[1, 0.6, 0], [0, 0.8, 0.3], [0, 0, 1]]
    X = np.column_stack([40 + 10 * Z[:, 0], Z[:, 1] / 100, Z[:, 2] > 1])
    return X, np.exp(Z @ [0.4, -0.2, 0.2] + 0.8 * rng.standard_normal(n))


X, Y = population(3000)
A = add_constant(X)


def regressor(epsilon=1.0, random_state=0, **params):
    return PrivateSCORegressor(
        epsilon, inference=True, random_state=random_state, **params
    )


def classifier(epsilon=1.0, random_state=0, **params):
    return PrivateSCOClassifier(
        epsilon, inference=True, random_state=random_state, **params
    )


@pytest.mark.parametrize(
    ("model", "y", "theirs"),
    [
        (regressor(1e10), Y, OLS(Y, A)),
        (regressor(1e10, fit_intercept=False), Y, OLS(Y, X)),
        (regressor(1e10, loss="poisson"), Y, Poisson(Y, A)),
        (classifier(1e10), Y > 2, Logit(Y > 2, A)),
    ],
    ids=["squared error", "no intercept", "Poisson", "log loss"],
)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_intervals_tend_to_the_sandwichs(model, y, theirs, hold):
    table, theirs = model.fit(hold(X), y).summary(0.9), theirs.fit(cov_type="HC0")
    assert_allclose(table.std_error, theirs.bse, rtol=0.01)
    gaps = np.column_stack([table.lower, table.upper]) - theirs.conf_int(0.1)
    assert (np.abs(gaps) < 0.05 * theirs.bse[:, None]).all()


def test_three_classes_tend_to_the_sandwichs():
    labels = np.digitize(Y, [0.7, 1.5])
    table = classifier(1e10).fit(X, labels).summary()
    theirs = MNLogit(labels, A).fit(cov_type="HC0", disp=0)
    # Their first class is the baseline, and ours sum to zero.
    lines = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(4))
    errors = np.sqrt(np.diag(lines @ theirs.cov_params() @ lines.T))
    assert (
        np.abs(table.estimate - lines @ theirs.params.T.ravel()) < errors / 10
    ).all()
    assert_allclose(table.std_error, errors, rtol=0.15)
    assert_array_equal(table.label, np.repeat([0, 1, 2], 4))


def test_a_persons_rows_are_one_observation():
    ids = np.arange(3000).repeat(3)
    table = regressor(1e10).fit(X[ids], Y[ids], groups=ids).summary()
    assert_allclose(table.std_error, OLS(Y, A).fit(cov_type="HC0").bse, rtol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("classify", [False, True])
def test_intervals_cover_and_are_narrow(classify):
    X, y = population(200_000)
    y = y > 2 if classify else y
    truth = (Logit if classify else OLS)(y, add_constant(X))
    truth, covered, widths = truth.fit(cov_type="HC0"), [], []
    for seed in range(20):
        rows = np.random.default_rng(seed).integers(len(y), size=10_000)
        model = (classifier if classify else regressor)(random_state=seed)
        table = model.fit(X[rows], y[rows]).summary()
        covered.append((table.lower < truth.params) & (truth.params < table.upper))
        widths.append((table.upper - table.lower) / (3.92 * truth.bse * np.sqrt(20)))
    assert np.mean(covered) >= 0.9
    assert np.median(widths) < 3


@pytest.mark.slow
def test_intervals_cover_where_a_few_rows_decide_the_coefficients():
    rng, slopes = np.random.default_rng(0), np.array([1, 2, 0, 1])
    A, covered = add_constant(rng.exponential(size=(20_000, 3))), []
    for seed in range(10):
        # One row in a hundred holds over a third of the total, as with wealth.
        y = A @ slopes * rng.lognormal(-2, 2, len(A))
        table = regressor(random_state=seed).fit(A[:, 1:], y).summary()
        assert np.isfinite(table.std_error).all()
        covered.append((table.lower < slopes) & (slopes < table.upper))
    assert np.mean(covered) >= 0.9


def test_an_interval_reaches_past_a_penalty():
    table, truth = (
        regressor(10.0, alpha=1).fit(X, Y).summary(),
        OLS(Y, A).fit().params,
    )
    assert abs(table.estimate[2]) < abs(truth[2]) / 100
    assert table.lower[2] < truth[2] < table.estimate[2] <= table.upper[2]


def test_what_the_rows_leave_free_has_an_infinite_interval():
    X, y = population(30_000)
    X = np.column_stack([X, 2 * X[:, 1], np.full(len(X), 7)])
    table = regressor(4.0).fit(X, y).summary()
    assert_array_equal(np.isinf(table.upper), [0, 0, 1, 0, 1, 1])
    for seed in range(5):
        table = regressor(random_state=seed).fit(X[:40], y[:40]).summary()
        assert np.isinf(table.upper).all()


def test_a_summary_is_named_free_and_stored():
    frame = pd.DataFrame({"age": X[:, 0], "side": np.where(X[:, 2], "up", "down")})
    budget = PrivacyBudget(10.0)
    model = regressor(4.0, budget=budget).fit(frame, Y).set_params(budget=None)
    table = pickle.loads(pickle.dumps(model)).summary()
    assert [*pd.DataFrame(table)] == ["term", "estimate", "std_error", "lower", "upper"]
    assert [*table.term] == ["intercept", "age", "side=up", "side (other)"]
    assert_array_equal(table.estimate, [model.intercept_, *model.coef_])
    assert "ε = 4" in repr(table)
    assert budget.n_fits == 1
    with pytest.raises(ValueError, match="inference=True"):
        model.set_params(inference=False).fit(X, Y).summary()


@pytest.mark.parametrize("params", [{"loss": "quantile"}, {"contamination": 0.1}])
def test_intervals_that_cannot_be_given_cost_nothing(params):
    budget = PrivacyBudget(1.0)
    with pytest.raises(ValueError, match="`inference` can't"):
        regressor(budget=budget, **params).fit(X, Y)
    assert budget.n_fits == 0


@sweep("n", [1000, 10_000])
def test_quality_is_within_its_stated_error_on_a_skewed_target(n):
    gaps, errors = [], []
    for seed in range(20):
        X, y = population(n, seed)
        model = PrivateSCORegressor(random_state=seed).fit(X, y)
        gaps.append(model.quality_ - model.score(X, y))
        errors.append(model.quality_noise_)
    assert np.mean(np.abs(gaps) < 2 * np.array(errors)) >= 0.9
    assert np.median(errors) < 5 * np.median(np.abs(gaps))


def test_a_model_of_noise_is_shrunk_to_near_the_mean():
    scores = []
    for seed in range(20):
        X = np.random.default_rng(seed).standard_normal((800, 13))
        model = PrivateSCORegressor(random_state=seed).fit(X[:, 1:], X[:, 0])
        scores.append(model.score(X[:, 1:], X[:, 0]))
    assert np.percentile(scores, 10) > -0.05


@pytest.mark.slow
def test_a_strong_predictor_and_a_rare_term_get_finite_intervals():
    rng, slopes, finite, covered = np.random.default_rng(0), [0, 8, 1, 0, 1], [], []
    for seed in range(10):
        X = np.column_stack([rng.normal(size=(20_000, 3)), rng.random(20_000) < 0.03])
        y = rng.logistic(size=20_000) < add_constant(X) @ slopes
        table = classifier(random_state=seed).fit(X, y).summary()
        finite.append(np.isfinite(table.std_error))
        covered.append((table.lower < slopes) & (slopes < table.upper))
    assert np.mean(finite, axis=0).min() >= 0.8
    assert np.mean(covered) >= 0.9
