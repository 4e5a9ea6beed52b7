"""What the robust models promise under any attack, at any size and in any order."""

import numpy as np
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as linear
from sklearn.exceptions import ConvergenceWarning
from test_robust_models import BINARY, THREE, X, Y, classifier, linear_rows, regressor

from sklearn_robust.audit import worst_case


def r2_lost(model, X, y):
    return linear.LinearRegression().fit(X, y).score(X, y) - model.score(X, y)


def with_a_tail_of_bad_targets(width):
    X, y = linear_rows()
    bad = y.copy()
    bad[:200] += y.std() * np.random.default_rng(1).uniform(0, width, 200)
    return (X, bad), (X[200:], y[200:])


@pytest.mark.parametrize("width", [2, 6, 20, 1000])
def test_a_smooth_tail_of_bad_targets_does_about_as_little_as_to_huber(width):
    poisoned, honest = with_a_tail_of_bad_targets(width)
    huber = r2_lost(linear.HuberRegressor().fit(*poisoned), *honest)
    assert r2_lost(regressor().fit(*poisoned), *honest) < huber + 0.015


def test_a_lower_max_shift_gives_a_tail_less_pull():
    poisoned, honest = with_a_tail_of_bad_targets(4)
    models = [regressor(max_shift=s).fit(*poisoned) for s in (0, 1, np.inf)]
    tight, default, free = (r2_lost(model, *honest) for model in models)
    assert tight < default < free
    assert [m.stop_reason_ for m in models[:2]] == ["shift_limited"] * 2


@pytest.mark.slow
def test_the_attack_that_ruins_huber_does_little():
    X, y = linear_rows(300, 3)
    found = worst_case(linear.HuberRegressor(), X, y, epsilon=0.095, random_state=0)
    model = regressor().fit(np.vstack([X, found.rows]), np.append(y, found.targets))
    assert r2_lost(model, X, y) < 0.02 < 0.5 < found.error


def test_entries_in_the_wrong_unit_in_a_skewed_column():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 3))
    X[:, 0] = np.exp(X[:, 0])
    y = X.sum(axis=1) + 5 * rng.standard_normal(3000)
    X[:90, 0] *= 100
    assert_allclose(regressor().fit(X, y).coef_, 1, atol=0.25)


@pytest.mark.parametrize(("n", "spikes"), [(100, 1), (5000, 250)])
def test_spikes_in_a_constant_target(n, spikes):
    y = np.where(np.arange(n) < spikes, 1e9, 3.0)
    model = regressor().fit(linear_rows(n, 3)[0], y)
    assert_allclose([model.intercept_, *model.coef_], [3, 0, 0, 0], atol=1e-6)
    assert_array_equal(model.support_, y == 3)


def test_a_target_that_is_mostly_zero_keeps_its_events():
    model = regressor().fit(X, Y * (np.arange(len(Y)) % 20 == 0))
    assert (model.stop_reason_, model.support_.all()) == ("nothing_detectable", True)


def test_an_exact_line_in_timestamps_loses_no_row():
    stamps = 1.7e12 + 3.6e6 * np.arange(24.0)[:, None]
    model = regressor(loss="quantile").fit(stamps, 5 + np.arange(24) / 2)
    assert model.support_.all()


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(20, 5), (50, 3)])
def test_small_normal_tables_keep_the_efficiency_of_least_squares(shape):
    rng, errors, dropped = np.random.default_rng(0), [], []
    for _ in range(100):
        X, noise = rng.standard_normal(shape), rng.standard_normal(shape[0])
        fits = [m.fit(X, X[:, 0] + noise) for m in (regressor(0), regressor())]
        errors.append([np.sum((m.coef_ - np.eye(1, shape[1])) ** 2) for m in fits])
        dropped.append(not fits[1].support_.all())
    assert np.divide(*np.sum(errors, axis=0)) >= 0.95
    assert np.mean(dropped) <= 0.05


@pytest.mark.parametrize("epsilon", [0.2, 0.3, 0.4, 0.49])
def test_a_masked_cluster_in_a_small_table_stays_found(epsilon):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((24, 3))
    y = X.sum(axis=1) + rng.standard_normal(24) / 4
    X[:4], y[:4] = 3 + X[:4] / 10, 2
    model = regressor(epsilon).fit(X, y)
    assert not model.support_[:4].any()
    assert model.support_.sum() >= 18


def test_a_clean_wide_table_loses_no_row():
    X = np.random.default_rng(0).standard_normal((200, 4000))
    assert regressor(alpha=0.1).fit(X, X[:, :5].sum(axis=1)).support_.all()
    assert classifier().fit(X, X[:, 0] > 0).support_.all()


@sweep("copies", [4, 40])
def test_copies_of_a_table_give_the_fit_of_one(copies):
    X = np.random.default_rng(0).standard_normal((500, 200))
    y = X[:, 0] + X[::-1, 1] > 0
    one, many = (
        classifier(alpha=0.01).fit(X.repeat(k, axis=0), y.repeat(k))
        for k in (1, copies)
    )
    assert many.support_.all()
    assert_allclose(many.coef_, one.coef_, atol=1e-4)


@pytest.mark.parametrize("shape", [(2000, 5), (30_000, 40)])
def test_neither_the_seed_nor_the_order_matters(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    y = X[:, 0] + rng.lognormal(size=len(X))
    models = [
        regressor().set_params(random_state=seed).fit(X[order], y[order])
        for seed, order in enumerate(rng.permutation(len(y)) for _ in range(3))
    ]
    assert models[0].stop_reason_ == "shift_limited"
    standard_error = y.std() / np.sqrt(len(y))
    assert np.std([m.coef_ for m in models], axis=0).max() < standard_error / 2


def test_whole_weights_are_repeats_under_attack():
    (X, y), _ = with_a_tail_of_bad_targets(6)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = regressor().fit(X, y, weights)
    repeated = regressor().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.coef_, repeated.coef_)
    assert_array_equal(weighted.support_.repeat(weights), repeated.support_)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_weights_on_clean_rows_give_scikit_learns_fit(unit):
    weights = np.random.default_rng(0).uniform(0.2, 3, len(X))
    theirs = linear.LinearRegression().fit(X, Y, weights)
    assert_allclose(regressor().fit(X, Y, unit * weights).coef_, theirs.coef_)


@pytest.mark.parametrize("y", [BINARY, THREE])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 3}, {0: 0.5, 1: 1.2}])
def test_class_weights_give_scikit_learns_fit(class_weight, y):
    options = {"solver": "newton-cholesky", "tol": 1e-9, "C": np.inf}
    theirs = linear.LogisticRegression(class_weight=class_weight, **options).fit(X, y)
    ours = classifier(alpha=0, class_weight=class_weight).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_bad_weights_are_refused():
    with pytest.raises(ValueError, match="Negative"):
        regressor().fit(X, Y, -np.ones(len(Y)))
    with pytest.raises(ValueError, match="1 class"):
        classifier().fit(X, BINARY, BINARY)
    with pytest.raises(ValueError, match="positive, finite"):
        classifier(class_weight={0: np.nan}).fit(X, BINARY)


def test_weights_that_leave_no_room_for_a_bad_row_give_a_warning():
    labels = np.where(np.arange(len(X)) == 0, 2, BINARY)
    with pytest.warns(ConvergenceWarning, match="so uneven"):
        classifier(class_weight="balanced").fit(X, labels)


@pytest.mark.parametrize("code", [99, 999_999, -999_999, 1e300])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_a_missing_value_code_under_a_log_link(loss, code):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 3))
    y = rng.gamma(4, np.exp(X[:, 0] / 2))
    X[:5, 0] = code
    model = regressor(loss=loss).fit(X, y)
    assert not model.support_[:5].any()
    assert_allclose(model.coef_, [0.5, 0, 0], atol=0.1)


def test_a_rare_category_with_one_label_is_harmless():
    category = np.arange(300) < 15
    table = np.column_stack([X[:300, 0], category])
    assert classifier().fit(table, BINARY[:300] * ~category).coef_[0, 1] < -2


@pytest.mark.parametrize("seed", range(3))
def test_holding_back_a_long_tail_keeps_its_share_of_a_lift(seed):
    rng = np.random.default_rng(seed)
    treated = rng.random(10_000) < 0.5
    y = rng.lognormal(4, 1.6, 10_000) * (rng.random(10_000) < 0.8) * (1 + treated / 2)
    model = regressor().fit(1.0 * treated[:, None], y)
    assert model.stop_reason_ == "shift_limited"
    assert 0.15 < model.coef_[0] / model.intercept_ < 0.5
