"""The private regressor and classifier: what they converge to, and hard inputs."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from sklearn import linear_model as linear
from sklearn.base import clone
from sklearn.metrics import d2_log_loss_score, d2_tweedie_score
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sklearn_robust import PrivateSCOClassifier, PrivateSCORegressor, rates
from sklearn_robust.privacy import PrivacyBudget, PrivacyWarning

pytestmark = pytest.mark.filterwarnings("ignore:With `random_state` set")

MAY_BE_WEAK = pytest.mark.filterwarnings("ignore:This model may be no better")
N, rng = 2000, np.random.default_rng(0)
Z = rng.standard_normal((N, 3)) @ [[1, 0.6, 0], [0, 0.8, 0.3], [0, 0, 1]]
X = Z * [1, 10, 0.1] + [0, 50, 1]
SIGNAL = Z @ [1, -0.5, 0.3]
Y = 3 + SIGNAL + rng.standard_t(3, N) + rng.exponential(size=N)
COUNTS = rng.poisson(np.exp(SIGNAL / 2 - 1))
BINARY = 1 * (SIGNAL + rng.logistic(size=N) > 0.5)
THREE = np.argmax(2 * Z + rng.gumbel(size=(N, 3)), axis=1)
AMOUNTS = 50 * np.exp(SIGNAL / 2) * rng.gamma(4, size=N)
NEWTON = {"solver": "newton-cholesky", "tol": 1e-9}


def regressor(epsilon=1.0, **params):
    return PrivateSCORegressor(epsilon, **{"random_state": 0} | params)


def classifier(epsilon=1.0, classes=(0, 1), **params):
    return PrivateSCOClassifier(epsilon, classes=classes, random_state=0, **params)


class LogLink:
    def gradient(self, y_true, raw_prediction):
        return np.exp(raw_prediction) - y_true


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (regressor(), linear.LinearRegression(), Y),
        (regressor(delta=0), linear.LinearRegression(), Y),
        (regressor(clip="coordinate"), linear.LinearRegression(), Y),
        (regressor(precondition=False), linear.LinearRegression(), Y),
        (regressor(learning_rate=0.5), linear.LinearRegression(), Y),
        (regressor(clip_radius="theory"), linear.LinearRegression(), Y),
        (regressor(fit_intercept=False), linear.Ridge(0, fit_intercept=False), Y),
        (regressor(alpha=0.3), linear.Ridge(0.3 * N), Y),
        (regressor(loss="huber"), linear.HuberRegressor(alpha=0, max_iter=999), Y),
        (regressor(loss="quantile"), linear.QuantileRegressor(alpha=0), Y),
        (
            regressor(loss="quantile", quantile=0.8),
            linear.QuantileRegressor(alpha=0, quantile=0.8),
            Y,
        ),
        (
            regressor(loss="poisson", alpha=0.01),
            linear.PoissonRegressor(alpha=0.01, **NEWTON),
            COUNTS,
        ),
        (regressor(loss="gamma"), linear.GammaRegressor(alpha=0, **NEWTON), AMOUNTS),
        (
            regressor(loss="tweedie"),
            linear.TweedieRegressor(power=1.5, alpha=0, **NEWTON),
            COUNTS * AMOUNTS,
        ),
        (regressor(loss=LogLink()), linear.PoissonRegressor(alpha=0, **NEWTON), COUNTS),
        (classifier(), linear.LogisticRegression(C=1e9, **NEWTON), BINARY),
        (
            classifier(classes=[0, 1, 2], alpha=0.01),
            linear.LogisticRegression(C=100 / N, **NEWTON),
            THREE,
        ),
        (
            classifier(loss="hinge", alpha=0.01),
            SVC(kernel="linear", C=100 / N, tol=1e-5),
            BINARY,
        ),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else type(value).__name__,
)
def test_converges_to_scikit_learn_as_epsilon_grows(ours, theirs, y):
    ours, theirs = clone(ours).set_params(epsilon=1e12).fit(X, y), theirs.fit(X, y)
    # A kink leaves the minimum nearly flat, to well under the sampling error of 0.04.
    tolerance = 0.01 if ours.loss in ("quantile", "hinge") else 1e-3
    assert np.abs((ours.coef_ - theirs.coef_) * X.std(axis=0)).max() < tolerance
    levels = [m.intercept_ + m.coef_ @ X.mean(axis=0) for m in (ours, theirs)]
    assert_allclose(
        *(level - level.mean() * (level.size > 1) for level in levels), 0, tolerance
    )
    if hasattr(ours, "predict_proba"):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    if ours.loss in ("poisson", "gamma", "tweedie"):
        assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-3)


@pytest.mark.parametrize("precondition", [True, False])
def test_radius_constrains_the_coefficients(precondition):
    centered, target = X - X.mean(axis=0), Y - Y.mean()
    best = minimize(
        lambda w: np.mean((centered @ w - target) ** 2),
        np.zeros(3),
        constraints={"type": "ineq", "fun": lambda w: 0.25 - w @ w},
        tol=1e-12,
    )
    model = regressor(1e9, radius=0.5, precondition=precondition)
    assert_allclose(model.fit(X, Y).coef_, best.x, atol=1e-3)
    assert np.linalg.norm(model.set_params(epsilon=1).fit(X, Y).coef_) <= 0.5 + 1e-9


@pytest.mark.parametrize("alpha", [0, 1])
def test_the_papers_algorithm_meets_its_rate(alpha):
    truth, d = np.full(4, 0.25), 4
    model = regressor(
        None, rho=0.005, clip="coordinate", clip_radius="theory", precondition=False
    ).set_params(center=0, scale=1, fit_intercept=False, radius=1.0, alpha=alpha)
    risks, bounds = [], []
    for n in 500, 8000:
        errors = []
        for seed in range(5):
            rng = np.random.default_rng(seed)
            X = rng.choice([-1.0, 1.0], (n, d))
            y = X @ truth + rng.standard_t(2.5, n) / np.sqrt(5)
            coef = model.set_params(random_state=seed).fit(X, y).coef_
            errors.append((1 + alpha) / 2 * np.sum((coef - truth / (1 + alpha)) ** 2))
        risks.append(np.mean(errors))
        bounds.append(rates.excess_risk(n, d, rho=0.005, strongly_convex=alpha > 0))
    assert risks[1] / risks[0] < 1.5 * bounds[1] / bounds[0]


def table(n=20_000, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.lognormal(size=n), rng.standard_t(4, (n, 2))])
    return X, X @ [1, -1, 0.5] + rng.standard_t(3, n)


@pytest.mark.parametrize("delta", [1e-6, 0])
@sweep(
    ("unit", "offset"),
    [(1, 0), (1e3, 1.7e9), (1e-9, 0), (1e-150, 0), (1e150, 1e151)],
    every=4,
)
def test_accuracy_does_not_depend_on_units(unit, offset, delta):
    X, y = table()
    best = linear.LinearRegression().fit(X, y).score(X, y)
    X, y = unit * X + offset, unit * y + offset
    model = regressor(delta=delta).fit(X, y)
    errors = (model.predict(X) - y) / unit
    assert 1 - np.mean(errors**2) / np.var(y / unit) > best - 0.02
    labels = y > np.median(y)
    model = classifier(classes=[False, True], delta=delta).fit(X, labels)
    assert model.score(X, labels) > 0.72


def test_constant_rare_balanced_and_collinear_columns_do_no_harm():
    X, y = table()
    extra = [
        np.full(len(X), 7.0),
        X[:, 0] > 10,
        np.arange(len(X)) % 2,
        X[:, 1],
        -X[:, 1],
    ]
    wide = np.column_stack([X, *extra])
    for seed in range(5):
        model = regressor(random_state=seed).fit(wide, y)
        assert model.score(wide, y) > regressor().fit(X, y).score(X, y) - 0.02
        assert model.coef_[3] == 0


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile"])
def test_one_huge_row_does_no_harm(loss, fit_intercept):
    X, y = table()
    X[0], y[0], y[1] = 1e300, -1e300, 1.7e308
    model = regressor(loss=loss, fit_intercept=fit_intercept).fit(X, y)
    assert_allclose(model.coef_, [1, -1, 0.5], atol=0.15)


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
@pytest.mark.parametrize("delta", [1e-6, 0])
@sweep(("n", "epsilon"), [(30, 1), (300, 1), (3000, 0.1), (3000, 1e-4)], every=2)
def test_a_useless_budget_gives_a_tame_model(n, epsilon, delta):
    X, y = table(n)
    X = np.column_stack([1000 * X, X[:, 1] > 0, X[:, 1] > 0.5])
    for seed in range(20):
        model = regressor(epsilon, delta=delta, random_state=seed).fit(X, y)
        assert model.score(X, y) > -1.5


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
def test_few_rows_still_place_a_target_far_from_zero():
    for seed in range(10):
        model = regressor(random_state=seed).fit(X[:500], 2000 + Y[:500])
        assert model.score(X, 2000 + Y) > -0.5


@MAY_BE_WEAK
def test_too_few_rows_give_a_warning():
    with pytest.warns(PrivacyWarning, match="30 rows of 3 columns are too few"):
        model = regressor().fit(X[:30], Y[:30])
    assert_allclose(model.predict(X), 0, atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
@sweep("n", [600, 1200, 2500])
def test_a_column_that_is_mostly_one_odd_number_does_no_harm(n):
    scores = []
    for seed in [*range(100, 125), 189]:
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n, 4))
        tied = rng.random(n) < rng.uniform(0.8, 0.98)
        X[:, 0] = np.where(tied, rng.uniform(1, 99), 50 + 20 * X[:, 0])
        y = X[:, 1] + rng.standard_normal(n)
        scores.append(regressor(random_state=seed).fit(X, y).score(X, y))
    assert min(scores) > 0.1
    assert np.median(scores) > 0.4


def test_many_columns_of_one_scale_need_few_rows():
    rng = np.random.default_rng(0)
    X = 50 * rng.standard_normal((1500, 60)) + 100 * rng.standard_normal((1500, 1))
    y = X.sum(axis=1) > 0
    model = classifier(classes=[False, True]).fit(X, y)
    assert model.score(X, y) > 0.9
    assert len(set(model.scale_)) == 1


@sweep("epsilon", [100, 1e4])
def test_a_rare_class_does_not_make_descent_diverge(epsilon):
    X, y = table()
    labels = y < np.quantile(y, 0.02)
    best = linear.LogisticRegression(C=1e9, **NEWTON).fit(X, labels).coef_
    for seed in range(4):
        model = classifier(epsilon, {False, True}).set_params(random_state=seed)
        assert_allclose(model.fit(X, labels).coef_, best, rtol=0.25)


@MAY_BE_WEAK
def test_a_mostly_zero_target():
    X, y = table(5000)
    y = np.where(np.arange(5000) % 12, 0, np.exp(5 + X[:, 1].clip(-2, 2) / 2))
    assert regressor().fit(X, y).predict(X).mean() > y.mean() / 4
    with pytest.warns(PrivacyWarning, match="no variation"):
        regressor().fit(X, y * (np.arange(5000) < 100))


def test_missing_labels_are_ignored():
    labels = pd.Series(np.array(["no", "yes"])[BINARY]).mask(Z[:, 0] > 2)
    model = classifier(4.0, ["no", "yes"]).fit(X, labels)
    assert set(model.predict(X)) == {"no", "yes"}


def test_labels_outside_the_classes_are_ignored():
    names = np.array(["no", "yes", "secret"])[BINARY]
    odd, other = names.copy(), names.astype(object)
    odd[0], other[0] = "secret", None
    first, second = (classifier(4.0, ["yes", "no"]).fit(X, y) for y in (odd, other))
    assert_array_equal(first.classes_, ["no", "yes"])
    assert_array_equal(first.coef_, second.coef_)
    assert first.score(X, names) > 0.65


def test_common_labels_are_selected_with_no_warning():
    assert_array_equal(classifier(4.0, None).fit(X, THREE).classes_, [0, 1, 2])


@pytest.mark.parametrize(
    "convert",
    [np.float32, np.asfortranarray, lambda A: pd.DataFrame(A).convert_dtypes()],
)
def test_any_container_gives_the_float64_result(convert):
    whole = np.round(100 * X)
    model = regressor(4.0).fit(convert(whole), pd.Series(COUNTS, dtype="Int64"))
    assert_allclose(model.coef_, regressor(4.0).fit(whole, 1.0 * COUNTS).coef_, 1e-6)


def test_labels_as_rows_of_one_item():
    labels = 1 * (np.median(Y) < Y)
    model = PrivateSCOClassifier(classes=[0, 1], random_state=0)
    expected = model.fit(X, labels).coef_
    assert_allclose(model.fit(X, labels[:, None].tolist()).coef_, expected)
    with pytest.raises(TypeError, match="all numbers or all strings"):
        model.set_params(classes=[0, "yes"]).fit(X, labels)


class Broken:
    def gradient(self, y_true, raw_prediction):
        return [1.0, 2.0]


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, np.append(Y[1:], np.nan), "y contains NaN"),
        ({}, Y[1:], "inconsistent numbers"),
        ({}, np.column_stack([Y, Y]), "1d array"),
        ({}, Y.astype("datetime64[s]"), "dates"),
        ({"scale": [1, 2]}, Y, "one entry for each"),
        ({"bounds": (1, 0)}, Y, "bounds"),
        ({"bounds": (np.nan, 1)}, Y, "bounds"),
        ({"bounds": (np.inf, np.inf)}, Y, "bounds"),
        ({"learning_rate": 1e308}, Y, "learning_rate"),
        ({"radius": 1e-323}, Y, "radius"),
        ({"loss": Broken()}, Y, "one number for each row"),
    ],
)
def test_bad_input_costs_nothing(params, y, message):
    budget = PrivacyBudget(1.0)
    model = regressor(budget=budget, **params)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y)
    assert budget.n_fits == 0
    assert not hasattr(model, "n_features_in_")


def test_model_selection_is_charged():
    X, y = table(6000)
    budget = PrivacyBudget(rho=10)
    pipeline = make_pipeline(PrivateSCORegressor(budget=budget))
    grid = {"clip_radius": ["auto", 3.0], "alpha": [0, 100], "epsilon": [2.0]}
    grid = {f"privatescoregressor__{name}": values for name, values in grid.items()}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.best_params_["privatescoregressor__alpha"] == 0
    model = PrivateSCOClassifier(2.0, classes=[False, True], budget=budget)
    assert cross_validate(model, X, y > 1, cv=2)["test_score"].min() > 0.7
    assert budget.n_fits == 11


@pytest.mark.parametrize("max_iter", [1, 2, 7, "auto"])
def test_all_of_the_cost_is_used_within_max_iter(max_iter):
    model = regressor(4.0, max_iter=max_iter).fit(X, Y)
    assert_allclose(sum(r.share for r in model.privacy_spent_.releases.values()), 1)
    assert model.n_iter_ == model.privacy_spent_.releases["gradient"].n_calls
    assert model.n_iter_ <= (20 if max_iter == "auto" else max_iter)


def released(model):
    return model.privacy_spent_.releases.keys()


@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        sparse.csr_array,
        pd.DataFrame,
        lambda A: pd.DataFrame(A, dtype="boolean"),
    ],
)
def test_boolean_columns_cost_nothing(hold):
    A = np.random.default_rng(0).random((3000, 3)) < [0.5, 0.2, 0.01]
    model = regressor().fit(hold(A), A @ [1.0, 2, 0])
    assert "units" not in released(model)
    assert_allclose(model.coef_[:2], [1, 2], atol=0.15)
    assert_array_equal(model.scale_, 1)


def test_bounds_cost_no_search_and_may_be_partial_or_wrong():
    X, y = table(5000)
    best = linear.LinearRegression().fit(X, y).score(X, y)
    for high, searched in ([30, 9, 9], False), ([np.inf, 9, 9], True), (2, False):
        model = regressor(bounds=([0, -9, -9], high)).fit(X, y)
        assert ("units" in released(model)) == searched
        assert model.score(X, y) > best - 0.02


def test_a_wide_table_of_rare_dummies_keeps_its_numbers():
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((2500, 4)) * [1, 500, 20, 1e-3] + [0, 1500, 1980, 0]
    A = np.column_stack([numbers, rng.random((2500, 300)) < 0.01])
    y = numbers @ (1 / numbers.std(axis=0)) + rng.standard_normal(2500)
    with pytest.warns(PrivacyWarning, match="most columns were left out"):
        assert regressor().fit(A, y).score(A, y) > 0.7


@cache
def levels(seed):
    """Predicted over actual: a total of skewed spending, and a 2% class's rate."""
    X, y = table(seed=seed)
    rng = np.random.default_rng(seed)
    spending = np.exp(5 + X[:, 1].clip(-3, 3) / 2 + 1.2 * rng.standard_normal(len(X)))
    spending *= rng.random(len(X)) < 0.7
    model = regressor(loss="poisson", random_state=seed).fit(X, spending)
    rare = classifier(classes=[False, True]).set_params(random_state=seed)
    rare.fit(X, y > np.quantile(y, 0.98))
    rate = rare.predict_proba(X)[:, 1].mean()
    return model.predict(X).sum() / spending.sum(), rate / 0.02


NOISY_LEVEL = pytest.mark.xfail(
    reason="a few far rows have vast predictions, and can't show through the noise",
    raises=AssertionError,
    strict=True,
)


@pytest.mark.slow
@MAY_BE_WEAK
@pytest.mark.parametrize(
    "summary", [np.median, pytest.param(np.max, marks=NOISY_LEVEL)]
)
def test_totals_and_base_rates_come_out_right(summary):
    errors = np.abs(np.subtract([levels(seed) for seed in range(9)], 1))
    assert summary(errors, axis=0).max() < 0.1


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
@pytest.mark.parametrize("radius", [None, 1.0])
def test_a_target_at_the_ends_of_the_floats(radius):
    model = regressor(radius=radius).fit(X[:1000], 1.79e308 * np.sign(Z[:1000, 0]))
    assert np.isfinite([*model.coef_, model.intercept_]).all()


def test_a_log_link_does_not_explode_on_a_far_row():
    model = regressor(4.0, loss="poisson").fit(X, COUNTS)
    assert model.predict([[1e3, 50, 1]]) < 30 * COUNTS.max()


def test_three_ordered_separable_classes():
    A = np.random.default_rng(0).standard_normal((60_000, 5))
    labels = np.digitize(A.sum(axis=1), [-1, 1])
    assert classifier(classes=[0, 1, 2]).fit(A, labels).score(A, labels) > 0.99


@pytest.mark.parametrize(
    ("model", "y", "d2"),
    [
        (regressor(), Y, lambda m: m.score(X, Y)),
        (
            regressor(loss="poisson"),
            COUNTS,
            lambda m: d2_tweedie_score(COUNTS, m.predict(X), power=1),
        ),
        (classifier(), BINARY, lambda m: d2_log_loss_score(BINARY, m.predict_proba(X))),
    ],
    ids=["squared error", "Poisson", "log loss"],
)
def test_quality_is_scikit_learns_d2(model, y, d2):
    exact = clone(model).set_params(epsilon=1e12).fit(X, y)
    assert_allclose(exact.quality_, d2(exact), atol=1e-3)
    noisy = clone(model).set_params(epsilon=4).fit(X, y)
    assert abs(noisy.quality_ - d2(noisy)) < 3 * noisy.quality_noise_ + 0.03


def test_clipping_leaves_probabilities_no_surer_than_they_should_be():
    best = linear.LogisticRegression().fit(X, BINARY).predict_proba(X)
    for seed in range(5):
        ours = classifier().set_params(random_state=seed).fit(X, BINARY)
        lost = [d2_log_loss_score(BINARY, p) for p in (best, ours.predict_proba(X))]
        assert lost[0] - lost[1] < 0.05


@pytest.mark.parametrize("inference", [False, True])
def test_a_weak_model_of_many_rows_is_told_from_a_constant(inference):
    data = pytest.importorskip("statsmodels.datasets").randhie.load_pandas()
    for seed in range(10):
        model = regressor(
            2.0 if inference else 1.0, inference=inference, random_state=seed
        )
        assert model.fit(data.exog, data.endog).score(data.exog, data.endog) > 0.05


def test_a_model_of_noise_says_so():
    for seed in range(5):
        with pytest.warns(PrivacyWarning, match="no better than a constant") as caught:
            regressor(random_state=seed).fit(X, np.roll(Y, 1))
        assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
def test_misspelt_classes_give_a_warning():
    with pytest.warns(PrivacyWarning, match="not in `classes`"):
        classifier(classes=["no", "yes"]).fit(X, np.array(["No", "Yes"])[BINARY])
    with pytest.warns(PrivacyWarning, match="not in `classes`"):
        classifier(classes=[0, 1, 22]).fit(X, THREE)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_public_weights_are_scikit_learns_sample_weights(power):
    weights = np.random.default_rng(0).lognormal(5, 1, N) * (np.arange(N) > 9)
    ours = regressor(1e12, loss="tweedie", power=power)
    ours.fit(X, AMOUNTS, public_weight=weights)
    theirs = linear.TweedieRegressor(power=power, alpha=0, **NEWTON)
    assert_allclose(ours.predict(X), theirs.fit(X, AMOUNTS, weights).predict(X), 1e-3)


def test_claims_per_unit_of_exposure():
    X, _ = table(40_000)
    rng, rate = np.random.default_rng(0), 0.2 * np.exp(X[:, 1].clip(-4, 4) / 3)
    exposure = rng.uniform(0.001, 1, len(X))
    claims = rng.poisson(rate * exposure)
    model = regressor(loss="poisson").fit(X, claims / exposure, public_weight=exposure)
    assert_allclose(model.predict(X) @ exposure, claims.sum(), rtol=0.05)
    assert_allclose(model.coef_, [0, 1 / 3, 0], atol=0.06)


@pytest.mark.parametrize(
    "params",
    [
        {"public_weight": -Y},
        {"public_weight": [1, 2]},
        {"public_weight": np.ones(N), "groups": np.arange(N)},
    ],
)
def test_bad_weights_cost_nothing(params):
    budget = PrivacyBudget(1.0)
    with pytest.raises(ValueError, match="public_weight"):
        regressor(budget=budget).fit(X, Y, **params)
    assert budget.n_fits == 0
