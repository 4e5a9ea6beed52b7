"""The robust regressor and classifier, and the wrapper that lends their weights."""

import numpy as np
import pandas as pd
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as linear
from sklearn.base import is_classifier
from sklearn.covariance import EmpiricalCovariance
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_robust import (
    PrivateSCORegressor,
    Reweighted,
    RobustSCOClassifier,
    RobustSCORegressor,
)
from sklearn_robust.datasets import add_leverage_poison

N, rng = 1500, np.random.default_rng(0)
Z = rng.standard_normal((N, 3)) @ [[1, 0.6, 0], [0, 0.8, 0.3], [0, 0, 1]]
X = Z * [1, 10, 0.1] + [0, 50, 1]
SIGNAL = Z @ [1, -0.5, 0.3]
Y = 3 + SIGNAL + rng.standard_t(4, N) + rng.exponential(size=N)
COUNTS = rng.poisson(np.exp(SIGNAL / 2 - 1))
BINARY = 1 * (SIGNAL + rng.logistic(size=N) > 0.5)
THREE = np.argmax(2 * Z + rng.gumbel(size=(N, 3)), axis=1)
AMOUNTS = 50 * np.exp(SIGNAL / 2) * rng.gamma(4, size=N)
NEWTON = {"solver": "newton-cholesky", "tol": 1e-9}


def regressor(epsilon=0.1, **params):
    return RobustSCORegressor(epsilon, random_state=0, **params)


def classifier(epsilon=0.1, **params):
    return RobustSCOClassifier(epsilon, random_state=0, **params)


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (regressor(), linear.LinearRegression(), Y),
        (regressor(0), linear.LinearRegression(), Y),
        (regressor(0.3), linear.LinearRegression(), Y),
        (regressor(), linear.LinearRegression(), Y * (SIGNAL > 1.4)),
        (regressor(), linear.LinearRegression(), Y * (np.arange(N) % 20 == 0)),
        (regressor(fit_intercept=False), linear.Ridge(0, fit_intercept=False), Y),
        (regressor(alpha=0.3), linear.Ridge(0.3 * N), Y),
        (regressor(loss="huber"), linear.HuberRegressor(alpha=0, max_iter=999), Y),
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
        *(
            (
                regressor(loss="tweedie", power=1.3, alpha=0.01, max_shift=max_shift),
                linear.TweedieRegressor(power=1.3, alpha=0.01, **NEWTON),
                COUNTS * AMOUNTS,
            )
            for max_shift in (1, 4)
        ),
        *(
            (classifier(alpha=1 / N), linear.LogisticRegression(**NEWTON), y)
            for y in (BINARY, THREE, np.arange(N) % 30 == 0)
        ),
        (
            classifier(loss="hinge", alpha=0.01),
            SVC(kernel="linear", C=100 / N, tol=1e-5),
            BINARY,
        ),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else type(value).__name__,
)
def test_clean_data_gives_scikit_learns_fit(ours, theirs, y):
    ours.fit(X, y), theirs.fit(X, y)
    assert ours.support_.all()
    tolerance = 0.01 if ours.loss in ("quantile", "hinge") else 2e-4
    assert np.abs((ours.coef_ - theirs.coef_) * X.std(axis=0)).max() < tolerance
    score = accuracy_score if is_classifier(ours) else r2_score
    assert_allclose(ours.score(X, y), score(y, theirs.predict(X)), atol=10 * tolerance)
    assert_allclose(ours.location_, X.mean(axis=0))


@pytest.mark.parametrize(
    ("model", "load"),
    [
        (regressor(), load_diabetes),
        (classifier(), load_wine),
        (classifier(), load_breast_cancer),
    ],
)
def test_real_tables_are_left_alone(model, load):
    assert model.fit(*load(return_X_y=True)).stop_reason_ == "nothing_detectable"


def linear_rows(n=2000, d=10, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(5, (n, d))
    return X, X @ rng.standard_normal(d) / np.sqrt(d) + 0.5 * rng.standard_normal(n)


def assert_matches_clean_fit(model, X, y, tolerance=0.01):
    best = linear.LinearRegression().fit(X, y).score(X, y)
    assert model.score(X, y) > best - tolerance


@pytest.mark.parametrize("d", [3, 40])
@sweep("offset", [0.5, 1, 2, 4], every=3)
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_leverage_poison_is_removed(loss, offset, d):
    X, y = linear_rows(d=d)
    poisoned = add_leverage_poison(X, y, 0.1, offset=offset, random_state=0)
    assert linear.LinearRegression().fit(*poisoned).score(X, y) < 0.2
    model = regressor(loss=loss).fit(*poisoned)
    assert_matches_clean_fit(model, X, y)
    assert model.stop_reason_ == "outliers_removed"
    assert not model.support_[len(X) :].any()
    assert model.support_[: len(X)].mean() > 0.99
    assert_allclose(model.weights_.sum(), 1)


def shift_targets(X, y, rng):
    y += 8


def scatter_targets(X, y, rng):
    y += rng.uniform(0, 60, len(y))


def scatter_features(X, y, rng):
    X += 30 * rng.standard_normal(X.shape)


def stretch_one_column(X, y, rng):
    X[:, 0] = rng.uniform(8, 16, len(X))
    y[:] = 5 * X[:, 0]


@pytest.mark.parametrize(
    "attack", [shift_targets, scatter_targets, scatter_features, stretch_one_column]
)
def test_other_attacks(attack):
    X, y = linear_rows()
    attack(X[:180], y[:180], np.random.default_rng(1))
    assert_matches_clean_fit(regressor().fit(X, y), X[180:], y[180:], 0.03)


@pytest.mark.parametrize(("n_bad", "distance"), [(1000, 0.1), (3, 2)])
def test_a_sample_of_many_rows_hides_no_poison(n_bad, distance):
    # Two columns all but agree, so these rows stand out only once whitened.
    X, y = linear_rows(70_000, 4)
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    X[:n_bad, 1] += distance
    model = regressor().fit(X, y)
    assert_matches_clean_fit(model, X[n_bad:], y[n_bad:])
    plain = linear.LinearRegression().fit(X, y)
    assert plain.score(X[n_bad:], y[n_bad:]) < model.score(X[n_bad:], y[n_bad:]) - 0.02


def with_a_rare_category(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((8000, 4))
    X[:, 0] = rng.random(8000) < 0.015
    return X, np.round(np.exp(X[:, 0] / 2 + X[:, 1] / 4 + rng.standard_normal(8000)))


@pytest.mark.parametrize("offset", [1, 2, 4])
@pytest.mark.parametrize("seed", [0, 2])
def test_poison_cannot_frame_a_rare_category(seed, offset):
    X, y = with_a_rare_category(seed)
    poisoned = add_leverage_poison(X, y, 0.05, offset=offset, random_state=0)
    assert_matches_clean_fit(regressor().fit(*poisoned), X, y, 0.02)


def with_all_dummies(seed, n=6000):
    """A weak signal, and a column for every level of three factors."""
    rng = np.random.default_rng(seed)
    shares = [0.92, 0.08], [0.91, 0.09], [0.55, 0.3, 0.12, 0.03]
    dummies = [rng.multinomial(1, p, n) for p in shares]
    X = np.hstack([rng.standard_normal((n, 2)), *dummies])
    return X, np.exp(X @ rng.normal(0, 0.15, 10) + rng.standard_normal(n) / 2)


@pytest.mark.parametrize("max_shift", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_a_full_set_of_dummies_costs_no_category_its_weight(seed, max_shift):
    X, y = with_all_dummies(seed)
    model = regressor(max_shift=max_shift).fit(X, y)
    assert model.stop_reason_ == "nothing_detectable"


@pytest.mark.parametrize("seed", range(4))
def test_a_full_set_of_dummies_costs_a_classifier_no_category(seed):
    X, y = with_all_dummies(seed)
    common = classifier().fit(X, y < np.quantile(y, 0.9))
    assert (common.support_ @ X[:, 2:] > 0.9 * X[:, 2:].sum(axis=0)).all()


@pytest.mark.parametrize("held", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("seed", range(2))
def test_poison_between_the_values_of_dummies_is_removed(seed, held):
    X, y = with_all_dummies(seed)
    rows, targets = add_leverage_poison(X, y, random_state=0)
    support = regressor().fit(held(rows * 0.3), targets).support_
    assert_array_equal(support, np.arange(len(rows)) < len(X))


@pytest.mark.parametrize("seed", range(2))
def test_poison_cannot_set_the_grid(seed):
    rng = np.random.default_rng(seed)
    dummies = rng.multinomial(1, [0.5, 0.3, 0.12, 0.05, 0.03], 2000)[:, 1:]
    X = np.hstack([dummies, rng.standard_normal((2000, 2))])
    X[:160, :4] = 0.2
    y = X @ [1, -1, 2, 3, 1, 0] + rng.standard_normal(2000) * (np.arange(2000) >= 160)
    y[:160] -= 2.5
    assert_matches_clean_fit(regressor().fit(X, y), X[160:], y[160:])


def fitted_with(X, y, rows, targets):
    return regressor().fit(np.vstack([X, rows]), np.append(y, targets))


@pytest.mark.parametrize("target", [-20, -5, 30])
@pytest.mark.parametrize("seed", range(2))
def test_poison_at_twice_a_rare_dummy_makes_no_outliers_of_its_ones(seed, target):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random(900) < 0.05, rng.standard_normal((900, 3))])
    y = X @ [2, 1, 1, 0] + rng.standard_normal(900)
    rows = rng.normal([2, 3, 3, 3], [0, 0.1, 0.1, 0.1], (90, 4))
    assert_matches_clean_fit(fitted_with(X, y, rows, [target] * 90), X, y, 0.1)


@pytest.mark.parametrize("distance", [2, 3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_that_the_fit_passes_through_is_found(seed, distance):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 0.7, (900, 12))
    y = X.sum(axis=1) * rng.lognormal(0, 0.3, 900)
    offsets = rng.normal(distance * (np.arange(12) < 4), 0.1, (90, 12))
    rows = X.mean(axis=0) + X.std(axis=0) * offsets
    assert_matches_clean_fit(fitted_with(X, y, rows, [y.min()] * 90), X, y)


@pytest.mark.parametrize("size", [2, 4, 8])
@pytest.mark.parametrize("side", [1, -1])
def test_a_skewed_target_gives_no_room_to_poison_that_flattens_the_fit(side, size):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((900, 4))
    y = np.exp(X[:, 0] / 2 + 0.8 * rng.standard_normal(900))
    top = np.argsort(X[:, 0])[-90:]
    lowered = y[top] - size * y.std() * rng.uniform(0, 2, 90)
    model = fitted_with(X, side * y, X[top], side * lowered)
    assert_matches_clean_fit(model, X, side * y, 0.17)


@pytest.mark.parametrize("max_shift", [1, 4])
def test_imputed_dummies_keep_their_weight(max_shift):
    X, y = with_all_dummies(0)
    X[:400, 2:] = X[:, 2:].mean(axis=0)
    assert regressor(max_shift=max_shift).fit(X, y).support_.all()


@pytest.mark.parametrize("max_shift", [1, 4])
def test_a_second_mode_larger_than_epsilon_is_honest(max_shift):
    X, y = linear_rows()
    y[:340] += 3.5
    assert regressor(max_shift=max_shift).fit(X, y).support_.all()


@pytest.mark.parametrize("epsilon", [0.1, 0.006])
@pytest.mark.parametrize("code", [99, 999])
def test_a_missing_value_code_beside_a_rare_category_is_removed(code, epsilon):
    X, y = with_a_rare_category(0)
    y += 10 * X[:, 0]
    X[:40, 0] = code
    assert_matches_clean_fit(regressor(epsilon).fit(X, y), X[40:], y[40:])


@pytest.mark.parametrize("size", [1e12, 1e300])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_remote_row_beside_an_attack(size, fit_intercept):
    X, y = linear_rows()
    A, b = add_leverage_poison(X, y, 0.08, random_state=0)
    A[-1], b[-2], A[-3, 0] = size, -size, size
    model = regressor(fit_intercept=fit_intercept).fit(A, b)
    assert not model.support_[len(X) :].any()
    assert_matches_clean_fit(model, X, y)


@pytest.mark.parametrize(("unit", "offset"), [(1e-150, 0), (1e150, 0), (1, 1e9)])
def test_units_change_nothing(unit, offset):
    A, b = add_leverage_poison(*linear_rows(), 0.1, random_state=0)
    plain, moved = regressor().fit(A, b), regressor().fit(unit * A + offset, unit * b)
    assert_array_equal(moved.support_, plain.support_)
    assert_allclose(moved.coef_, plain.coef_, atol=1e-5)


def test_the_default_classifier_has_no_units():
    units = [1e-6, 1e6, 1e-3]
    plain, moved = classifier().fit(X, BINARY), classifier().fit(X * units, BINARY)
    assert_allclose(moved.coef_ * units, plain.coef_, 1e-5)


def test_constant_and_repeated_columns():
    X, y = linear_rows(d=3)
    A, b = add_leverage_poison(X, y, 0.1, random_state=0)
    model = regressor().fit(np.column_stack([A, A[:, 0], np.full(len(A), 7)]), b)
    assert model.support_[len(X) :].mean() < 0.01
    coef = linear.LinearRegression().fit(A, b, model.weights_).coef_
    assert_allclose(model.coef_, [coef[0] / 2, *coef[1:], coef[0] / 2, 0], atol=1e-4)


@pytest.mark.parametrize("shape", [(5, 10), (60, 30), (2, 1), (1, 3), (30, 600)])
def test_tiny_and_wide_tables(shape):
    X = np.random.default_rng(0).standard_normal(shape)
    assert_allclose(regressor().fit(X, X[:, 0]).predict(X), X[:, 0], atol=1e-4)
    assert_allclose(regressor().fit(0 * X, np.full(len(X), 2)).predict(X), 2)


@pytest.mark.parametrize("share", [0.18, 0.35])
def test_too_much_poison_gives_a_warning(share):
    X, y = linear_rows()
    with pytest.warns(ConvergenceWarning, match="raise `epsilon`"):
        model = regressor().fit(
            *add_leverage_poison(X, y, share, offset=0.1, random_state=0)
        )
    assert model.support_.mean() >= 0.8


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
@pytest.mark.parametrize("side", [1, -1])
def test_targeted_label_flips(side, loss):
    X, y = load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        StandardScaler().fit_transform(X), y, random_state=0
    )
    clean = classifier(0, loss=loss, alpha=0.01).fit(X, y)
    flipped = np.argsort(side * clean.decision_function(X))[: len(y) // 10]
    y[flipped] = 1 - y[flipped]
    model = classifier(loss=loss, alpha=0.01).fit(X, y)
    assert model.score(X_test, y_test) >= clean.score(X_test, y_test) - 0.02
    assert model.support_[flipped].mean() < 0.2


def test_a_planted_cluster_in_one_of_three_classes():
    labels = np.array(["a", "b", "c"])[THREE]
    planted = X[THREE == 0].mean(axis=0) + [6, 0, 0] + 0.01 * Z[:100]
    model = classifier().fit(np.vstack([X, planted]), np.append(labels, ["c"] * 100))
    assert not model.support_[N:].any()
    assert model.score(X, labels) > classifier(0).fit(X, labels).score(X, labels) - 0.01


def test_planted_documents_in_sparse_counts():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1000)
    rates = (
        3 / np.arange(5, 805) * (1 + np.outer(2 * labels - 1, rng.uniform(-1, 1, 800)))
    )
    counts = rng.poisson(rates)
    planted = np.tile(4 * (rates[labels == 0][0] > 1.6 * rates.mean(axis=0)), (30, 1))
    A, b = sparse.csr_array(np.vstack([counts, planted])), np.append(labels, [1] * 30)
    model = classifier(loss="hinge", alpha=0.05).fit(A, b)
    assert not model.support_[1000:].any()
    assert model.support_[:1000].mean() > 0.98


@pytest.mark.parametrize("level", [-4, -3, -1])
def test_rare_counts_are_the_signal(level):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 4))
    model = regressor(loss="poisson").fit(X, rng.poisson(np.exp(level + X[:, 0])))
    assert model.support_.all()


def test_rare_events_of_one_size_fit_alike_with_either_sign():
    X = np.random.default_rng(0).standard_normal((2000, 4))
    y = 1.0 * (X[:, 0] > 1.3)
    assert_allclose(regressor().fit(X, y).coef_, -regressor().fit(X, -y).coef_)


@pytest.mark.parametrize("dtype", ["string", object])
def test_missing_labels_are_refused(dtype):
    labels = pd.Series(["a", "b", None] * (N // 3), dtype=dtype)
    with pytest.raises(ValueError, match="missing labels"):
        classifier().fit(X, labels)
    with pytest.raises(ValueError, match="masked"):
        classifier().fit(X, np.ma.masked_equal(THREE, 2))


def test_negative_counts_are_refused():
    with pytest.raises(ValueError, match="negative"):
        regressor(loss="poisson").fit(X, Y - 100)
    with pytest.raises(ValueError, match="zeros"):
        regressor(loss="gamma").fit(X, COUNTS)


@pytest.mark.slow
def test_reweighted_protects_any_estimator_in_a_search():
    X, y = linear_rows()
    A, b = add_leverage_poison(X, y, 0.08, offset=4, random_state=0)
    order = np.random.default_rng(0).permutation(len(b))
    trees = Reweighted(HistGradientBoostingRegressor(max_iter=30), weigher=regressor())
    grid = {
        "reweighted__weigher__epsilon": [0.15],
        "reweighted__estimator__max_depth": [3, 6],
    }
    search = GridSearchCV(make_pipeline(trees), grid, cv=2).fit(A[order], b[order])
    assert search.predict(A[-1:]) > b[-1] + 2 * y.std()


def test_reweighted_gives_exactly_the_clean_fit():
    X, y = linear_rows()
    A, b = add_leverage_poison(X, y, 0.08, offset=4, random_state=0)
    ridge = Reweighted(linear.Ridge(50), random_state=0).fit(A, b)
    assert_allclose(ridge.estimator_.coef_, linear.Ridge(50).fit(X, y).coef_)


def test_reweighted_transformer():
    frame = pd.DataFrame(np.vstack([X, X[:100] + 1000]), columns=list("abc"))
    pipeline = make_pipeline(Reweighted(StandardScaler())).set_output(
        transform="pandas"
    )
    scaled = pipeline.fit_transform(frame)
    assert list(scaled.columns) == list(pipeline.get_feature_names_out()) == list("abc")
    assert_allclose(scaled[:N], StandardScaler().fit_transform(X), atol=1e-9)
    assert not hasattr(pipeline, "predict")


@pytest.mark.parametrize("weigher", [PrivateSCORegressor(), StandardScaler()])
def test_reweighted_needs_a_robust_weigher(weigher):
    with pytest.raises(TypeError, match="`weigher` must"):
        Reweighted(linear.Ridge(), weigher=weigher).fit(X, Y)


def test_explain_gives_the_dropped_rows_distances_and_residuals():
    frame, y = pd.DataFrame(X.copy(), np.arange(N) + 7, [*"abc"]), Y.copy()
    frame.iloc[:5, 1], y[5:9] = 1e3 * X[:, 1].std(), 1e3 * Y.std()
    model = regressor().fit(frame, y)
    parts, kept = model.explain(frame, y), model.support_
    assert parts.idxmax(axis=1)[5:].tolist() == ["target"] * 4
    assert model.explain(frame).idxmax(axis=1)[:5].tolist() == ["b"] * 5
    assert parts.index.equals(frame.index[~kept])
    distances = EmpiricalCovariance().fit(frame[kept]).mahalanobis(frame[~kept])
    squares = (y - model.predict(frame)) ** 2
    assert_allclose(parts[[*"abc"]].sum(axis=1), distances)
    assert_allclose(parts.target, squares[~kept] / squares[kept].mean())
    assert regressor().fit(X, Y).explain(X, Y).shape == (0, 4)
    with pytest.raises(ValueError, match="rows that were fitted"):
        model.explain(frame[:9])


def test_explain_gives_a_dropped_labels_deviance():
    planted = X[THREE == 0].mean(axis=0) + [6, 0, 0] + 0.01 * Z[:100]
    A, b = np.vstack([X, planted]), np.append(THREE, [2] * 100)
    model = classifier().fit(A, b)
    deviances = -2 * np.log(model.predict_proba(planted)[:, 2])
    assert_allclose(model.explain(A, b)[-100:, -1], deviances)


def test_a_wide_table_with_many_constant_columns_is_fitted():
    rng = np.random.default_rng(140)
    X = np.where(rng.random(64) < 0.4, 7, rng.lognormal(5, 1.2, (40, 64)))
    y = rng.normal(size=40)
    assert_allclose(regressor().fit(X, y).predict(X), y, atol=1e-6)
