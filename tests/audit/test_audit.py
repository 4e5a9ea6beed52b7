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
from sklearn.covariance import EmpiricalCovariance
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


@pytest.mark.slow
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


DUMMY = 7.0 + 4 * (np.arange(450) < 9)
COUNT = np.arange(450) % 3
# The constant column has the most ties, and the dummy the most of those that vary.
TIED = np.column_stack([np.ones(450), X[:, 0], DUMMY, COUNT])
UNITS = np.array([X[:, 0].std(), 2, COUNT.std()])
SIGMA = np.sqrt(np.linalg.eigvalsh(np.cov((TIED[:, 1:] / UNITS).T, bias=True))[-1])


@pytest.mark.parametrize("family", ["rows", "column", "cells"])
def test_a_two_valued_columns_unit_is_half_its_step(family):
    found = worst_case(median, TIED, family=family, random_state=0)
    spoiled = found.rows if family == "cells" else np.vstack([TIED, found.rows])
    for error, table in (found.clean_error, TIED), (found.error, spoiled):
        offset = (median(table) - mean(TIED))[1:] / UNITS
        assert_allclose(error, np.linalg.norm(offset) / SIGMA)


def test_gaps_are_no_third_value():
    column = np.where(np.arange(450) % 10 == 9, np.nan, np.arange(450) % 2)[:, None]
    table = np.hstack([X[:, :1], column * (X[:, 1:2] > 1)])
    found = worst_case(lambda X: np.nanmean(X, 0) + np.array([0, 1]), table)
    assert_allclose(found.clean_error, 2, rtol=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_column_family_moves_only_the_most_tied_column(sign):
    def one_sided(X):
        return mean(X[sign * (X[:, 2] - 9) >= -2])

    found = worst_case(one_sided, TIED, family="column", random_state=0)
    assert found.rows.shape == (50, 4)
    source = np.abs(found.rows[:, 1, None] - TIED[:, 1]).argmin(axis=1)
    moves = found.rows - TIED[source]
    assert_allclose(moves[:, [0, 1, 3]], 0, atol=1e-12)
    assert (sign * moves[:, 2] > 0).all()
    assert_allclose(found.error, 0.1 * np.abs(moves[:, 2]).mean() / (2 * SIGMA), 1e-4)
    assert_array_equal(found.sizes[[0, -1]], [3, 1e4])
    assert_allclose(found.errors, 0.1 * found.sizes, rtol=0.35)


@pytest.mark.parametrize("model", [LinearRegression(), LinearDiscriminantAnalysis()])
def test_rows_moved_in_a_column_keep_their_targets(model):
    y = (X[:, 0] > 2.3).astype(int)  # with more ties than any feature
    found = worst_case(model, TIED[:, 1:], y, family="column", random_state=0)
    source = np.abs(found.rows[:, :1] - TIED[:, 1]).argmin(axis=1)
    assert_allclose(found.targets, y[source], atol=1e-12)
    assert not np.isin(found.rows[:, 1], DUMMY).any()


def test_every_kind_of_cell_is_tried_at_both_shares():
    seen = []

    def records(table):
        seen.append(table[table[:, 0].argsort()])
        return mean(table)

    # One column, so that a cell's value tells whether it was replaced.
    clean = np.linspace(1, 2, 1000)[:, None]
    found = worst_case(records, clean, family="cells", random_state=0)
    cells = [table[~np.isin(table, clean)] for table in seen[1:]]
    assert [len(table) for table in seen] == [1000] * 11
    assert [len(values) for values in cells] == [20, 50] * 5
    low, high, slipped, above, around = cells[1::2]
    assert (set(low), set(high)) == ({-999}, {9999})
    assert np.isin(slipped, 100 * clean).all()
    assert above.min() > 1.5 > around.min()
    for values in above, around:
        distances = np.abs(values - 1.5) / clean.std()
        assert 300 <= distances.min() < 1e3 < 1e5 < distances.max() <= 1e6
    assert_array_equal(found.sizes, [0.02, 0.05])
    assert_allclose(found.error, abs(found.rows.mean() - 1.5) / clean.std())


def test_cells_move_the_median_by_its_maximum_bias():
    normal = ndtri(np.arange(0.5, 100_000) / 100_000)[:, None]
    found = worst_case(median, normal, family="cells", random_state=0)
    assert_allclose(found.errors, ndtri(0.5 / (1 - found.sizes)), rtol=0.1)


def test_a_regressions_cells_include_its_target():
    found = worst_case(LinearRegression(), X, Y, family="cells", random_state=0)
    in_rows, in_targets = (found.rows != X).sum(), (found.targets != Y).sum()
    assert in_targets > 0
    assert in_rows + in_targets in (36, 90)
    clean, spoiled = (
        LinearRegression().fit(*table).score(X, Y)
        for table in [(X, Y), (found.rows, found.targets)]
    )
    assert_allclose(found.error, clean - spoiled)


def test_cells_leave_labels_and_the_input_alone():
    labels, before = np.where(Y > 0, "a", "b"), X.copy()
    model = LinearDiscriminantAnalysis()
    found = worst_case(model, X, labels, family="cells", random_state=0)
    assert_array_equal(found.targets, labels)
    assert not np.shares_memory(found.targets, labels)
    assert_array_equal(X, before)
    clean = model.fit(X, labels).score(X, labels)
    spoiled = model.fit(found.rows, labels).score(X, labels)
    assert_allclose(found.error - found.clean_error, clean - spoiled)


def test_a_covariances_error_under_cells():
    found = worst_case(EmpiricalCovariance(), X, family="cells", random_state=0)
    white = found.rows @ np.linalg.inv(np.linalg.cholesky(np.cov(X.T, bias=True))).T
    assert_allclose(found.error, np.linalg.norm(np.cov(white.T, bias=True) - np.eye(3)))


def test_a_tiny_table_loses_one_cell_and_a_wrong_family_is_named():
    assert (worst_case(mean, X[:3], family="cells").rows != X[:3]).sum() == 1
    with pytest.raises(ValueError, match="'family' parameter"):
        worst_case(mean, X, family="cell")
