"""The adversary, against estimators whose worst cases are known in closed form."""

from dataclasses import FrozenInstanceError
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import ndtri
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_robust.audit import worst_case

RNG = np.random.default_rng(0)
X = RNG.standard_normal((450, 3)) @ np.triu(np.ones((3, 3)))
Y = X @ [1, -1, 2] + RNG.standard_normal(450)
mean, median = partial(np.mean, axis=0), partial(np.median, axis=0)


def test_the_mean_moves_by_epsilon_times_the_size():
    found = worst_case(mean, X, random_state=0)
    assert found.clean_error < 1e-12
    assert found.error == found.errors.max()
    assert_allclose(found.errors[-4:], 0.1 * found.sizes[-4:], rtol=0.35)
    assert (found.rows.shape, found.targets) == ((50, 3), None)


def test_the_medians_worst_case_is_its_maximum_bias():
    normal = ndtri(np.arange(0.5, 4000) / 4000)[:, None]
    found = worst_case(median, normal, epsilon=0.2, random_state=0)
    assert_allclose(found.error, ndtri(0.5 / 0.8), rtol=0.01)


def test_the_worst_rows_repeat_the_error_in_any_unit():
    table = np.column_stack([X * [1e-150, 1, 1e150] + [0, 1e6, 0], np.full(450, 0.1)])
    found = worst_case(median, table, random_state=0)
    error = (median(np.vstack([table, found.rows])) - mean(table))[:3]
    sigma = np.sqrt(np.linalg.eigvalsh(np.corrcoef(X.T))[-1])
    assert_allclose(
        np.linalg.norm(error / table[:, :3].std(axis=0)) / sigma, found.error
    )
    assert_allclose(found.error, worst_case(median, X, random_state=0).error)


def test_refining_finds_a_size_between_those_of_the_grid():
    def drops_past_five(X):
        return X[np.abs(X[:, 0]) < 5].mean(axis=0)

    unit = (X[:, :1] - X[:, 0].mean()) / X[:, 0].std()
    assert 0.45 < worst_case(drops_past_five, unit, random_state=0).error < 0.5


def test_results_are_frozen_and_seeded_and_the_input_is_unchanged():
    def scribbles(X):
        X.sort(axis=0)
        return X[len(X) // 2]

    before = X.copy()
    found = worst_case(scribbles, X, random_state=0)
    assert_array_equal(X, before)
    assert_array_equal(found.rows, worst_case(scribbles, X, random_state=0).rows)
    with pytest.raises(FrozenInstanceError):
        found.error = 0
    with pytest.raises(ValueError, match="read-only"):
        found.rows[0] = 0


def test_an_estimator_is_attacked_as_its_function_is():
    scaler = StandardScaler()
    errors = [worst_case(e, X, random_state=0).errors for e in (scaler, mean)]
    assert_allclose(*errors)
    assert not hasattr(scaler, "mean_")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearRegression(), Y),
        (LinearDiscriminantAnalysis(), np.where(Y > 0, "a", "b")),
    ],
)
def test_a_models_error_is_the_score_lost(model, y):
    found = worst_case(model, X, y, random_state=0)
    clean = model.fit(X, y).score(X, y)
    model.fit(np.vstack([X, found.rows]), np.append(y, found.targets))
    assert_allclose(found.error - found.clean_error, clean - model.score(X, y))
    assert found.clean_error < 0.02
    assert found.error > 0.35


def test_a_model_that_ignores_the_rows_has_only_its_clean_error():
    model = DummyRegressor(strategy="constant", constant=Y.mean())
    found = worst_case(model, X, Y, random_state=0)
    assert_allclose(found.errors, LinearRegression().fit(X, Y).score(X, Y))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_is_passed_on_as_one(library):
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    found = worst_case(lambda X: [X[c].median() for c in "abc"], frame, random_state=0)
    assert_allclose(found.error, worst_case(median, X, random_state=0).error)


def test_a_pipeline_may_choose_columns_by_name():
    columns = make_column_transformer(("passthrough", ["b"]))
    model = make_pipeline(columns, LinearRegression())
    frame = pd.DataFrame(X[:90], columns=list("abc"))
    assert worst_case(model, frame, Y[:90], random_state=0).clean_error > 0.1


def test_refused_poison_is_harmless_and_nan_is_breakdown():
    def bounded(X, beyond):
        return mean(X) if np.abs(X).max() < 30 else beyond()

    assert worst_case(partial(bounded, beyond=lambda: int("x")), X).error < 3
    assert worst_case(partial(bounded, beyond=lambda: [np.nan] * 3), X).error == np.inf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((mean, X[:5]), "allows no bad row"),
        ((mean, np.ones((50, 2))), "constant"),
        ((mean, np.where(X > 4, np.nan, X)), "NaN"),
        ((mean, sparse.csr_array(X)), "array-like"),
        ((np.mean, X), "one entry for each of the 3"),
        ((KMeans(), X), "location_"),
        ((LinearRegression(), X), "y is None"),
        ((LinearRegression(), X, np.ones(450)), "constant"),
        ((lambda Y: mean(Y.reshape(450, 3)), X), "refused every attack"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        worst_case(*arguments)


def test_an_estimate_that_is_never_finite_is_refused():
    with pytest.raises(ValueError, match="not finite even on the clean rows"):
        worst_case(lambda X: X[0] * np.nan, np.eye(20))
