"""Inputs that break other libraries."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from sklearn_robust.datasets import make_contaminated


@pytest.fixture(params=[(1000, 50), (100, 300), (700, 600)], ids=str)
def shell(request):
    X, _, is_good = make_contaminated(*request.param, 0.1, random_state=0)
    return X, is_good


@pytest.mark.parametrize("far", [[1e3, 2e3, -5e2], [50, 50, 50]])
def test_tied_majority(robust, far):
    X = np.array([0.1] * 7 + far)[:, None]
    assert robust(0.3).fit(X).location_ == 0.1


def test_equal_rows(robust):
    estimator = robust().fit(np.tile([0.1, -3e7, 0], (300, 1)))
    assert_array_equal(estimator.location_, [0.1, -3e7, 0])
    assert estimator.error_bound_ == 0


@pytest.mark.parametrize("n_constant", [1, 100])
@pytest.mark.parametrize("copies", [1, 2, 10])
def test_constant_and_duplicated_columns(robust, n_constant, copies):
    X = np.random.default_rng(0).standard_normal((1000, 5))
    X = np.hstack([np.full((1000, n_constant), 0.7), np.tile(X, copies)])
    estimator = robust().fit(X)
    assert estimator.location_[0] == 0.7
    assert_allclose(estimator.location_, X.mean(axis=0))


@pytest.mark.parametrize("d", [2, 10, 100])
@pytest.mark.parametrize("n_points", [2, 3, 5, 12])
@pytest.mark.parametrize("seed", range(3))
def test_few_distinct_points(robust, n_points, d, seed):
    points = np.random.default_rng(seed).standard_normal((n_points, d))
    estimator = robust().fit(np.repeat(points, 200, axis=0))
    assert_allclose(estimator.location_, points.mean(axis=0))


def test_forty_copies_of_each_row_take_one_round(robust):
    X = np.random.default_rng(0).standard_normal((500, 100), dtype=np.float32)
    X[::10] = 0.3 * X[::10] + 0.95  # as long as the good rows
    estimator = robust().fit(np.tile(X, (40, 1)))
    assert estimator.n_iter_ == 1
    assert_array_equal(estimator.support_, np.arange(20_000) % 10 > 0)


@pytest.mark.parametrize("shape", [(5, 10), (60, 30), (2, 1), (1, 3), (10, 1), (11, 2)])
@pytest.mark.parametrize("epsilon", [0.1, 0.49])
def test_tiny(robust, shape, epsilon):
    X = np.random.default_rng(0).standard_normal(shape)
    assert_allclose(robust(epsilon).fit(X).location_, X.mean(axis=0))


@pytest.mark.parametrize(
    ("factor", "offset", "dtype"),
    [(1e-150, 0, float), (1e150, 0, float), (1, 1e9, float), (1, 1e4, np.float32)],
)
def test_units_and_offsets(robust, shell, factor, offset, dtype):
    X = shell[0]
    plain, moved = robust().fit(X), robust().fit((X * factor + offset).astype(dtype))
    assert_array_equal(moved.weights_, plain.weights_)
    assert moved.location_.dtype == dtype
    assert_allclose((moved.location_ - offset) / factor, plain.location_, atol=2e-3)
    assert_allclose(moved.error_bound_ / factor, plain.error_bound_, rtol=1e-2)


@pytest.mark.parametrize(
    ("huge", "dtype"), [(1e12, float), (1e300, float), (-1.7e308, float), (3e38, "f4")]
)
def test_one_huge_row_beside_an_attack(robust, shell, huge, dtype):
    X, is_good = shell[0].astype(dtype), shell[1]
    row = np.flatnonzero(~is_good)[0]
    X[row] = huge
    estimator = robust().fit(X)
    assert_array_equal(estimator.support_, is_good)
    assert_allclose(estimator.location_, X[is_good].mean(axis=0), atol=1e-5)
    assert estimator.score_samples(X).argmin() == row


@pytest.mark.slow
@pytest.mark.parametrize("d", [10, 100, 600])
@pytest.mark.parametrize("aspect", [0.2, 1, 3, 10])
def test_clean_gaussian_rows_are_untouched(robust, d, aspect):
    for seed in range(3000 // d // 4 + 1):
        X = np.random.default_rng(seed).standard_normal((int(aspect * d), d))
        assert_allclose(robust().fit(X).weights_, 1 / len(X))


def test_zero_epsilon_is_the_sample_mean(robust, shell):
    X = shell[0].copy()
    X[0] = 1e12
    estimator = robust(0.0).fit(X)
    assert_allclose(estimator.location_, X.mean(axis=0))
    assert (estimator.stop_reason_, estimator.n_iter_) == ("no_bad_rows_allowed", 1)


def test_generous_epsilon_trims_no_more(robust, shell):
    assert_array_equal(robust(0.45).fit(shell[0]).support_, shell[1])


@pytest.mark.parametrize("attack", ["shell", "far", "point"])
@pytest.mark.parametrize("share", [0.15, 0.3, 0.4])
def test_too_many_bad_rows(robust, attack, share):
    X = make_contaminated(2000, 50, share, attack=attack, random_state=0)[0]
    with pytest.warns(ConvergenceWarning, match="raise `epsilon`"):
        robust(0.1).fit(X)


def test_a_glaring_row_among_too_few_to_drop_one_warns(robust):
    X = np.r_[np.random.default_rng(0).standard_normal((8, 2)), [[1e9, 1e9]]]
    with pytest.warns(ConvergenceWarning, match="1 of 9 rows.*raise `epsilon`"):
        robust(0.1).fit(X)


@pytest.mark.parametrize(("unit", "dtype"), [(1e-310, float), (1e-40, np.float32)])
def test_subnormal_numbers(robust, unit, dtype):
    X, _, is_good = make_contaminated(500, 50, random_state=0)
    assert_array_equal(robust().fit((X * unit).astype(dtype)).support_, is_good)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = {
    "int64": lambda X: X.astype(np.int64),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "read-only": read_only,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "arrow": lambda X: pd.DataFrame(X).astype("double[pyarrow]"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


@sweep("container", CONTAINERS, every=6)
def test_containers(robust, shell, container):
    X = np.round(shell[0] * 10 + 100)
    held = CONTAINERS[container](X.copy())
    expected, estimator = robust().fit(X), robust().fit(held)
    assert_array_equal(estimator.weights_, expected.weights_)
    assert_allclose(estimator.transform(held), expected.transform(X), atol=1e-10)
    assert_array_equal(np.asarray(held, dtype=float), X)


def test_booleans(robust):
    X = np.random.default_rng(0).random((1000, 80)) < 0.4
    X[:80] = True
    estimator = robust().fit(X)
    assert_array_equal(estimator.weights_, robust().fit(X.astype(float)).weights_)
    assert_allclose(estimator.location_, X[80:].mean(axis=0))


DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1, 2, 3], "b": list("xyz")}), "'b'"),
        (pd.DataFrame({"a": [1, 2, 3], "b": list("xyz")}, dtype=object), "'b'"),
        (pd.DataFrame({"a": [1, 2, 3], "b": pd.Categorical(list("xyz"))}), "'b'"),
        (pl.DataFrame({"a": [1, 2, 3], "b": list("xyz")}), "'b'"),
        (pd.DataFrame({"a": [1, 2, 3], "b": pd.to_datetime(DAYS)}), "'b'.*date"),
        (pd.DataFrame({"b": pd.to_timedelta([1, 2, 3], "D")}), "'b'.*time"),
        (pl.DataFrame({"a": [1, 2, 3], "b": DAYS}), "'b'.*date"),
        (np.array(DAYS, dtype="M8[D]")[:, None], "date"),
        (np.array([["x", "y"]]), "string"),
        (np.array([[1, np.nan], [2, 3], [4, 5]]), "NaN"),
        (np.r_[np.ones((5000, 2)), [[1, -np.inf]]], "infinity"),
        (pd.DataFrame({"a": [1, None, 3]}, dtype="Int64"), "NaN"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "masked"),
        (np.empty((0, 3)), "0 sample"),
        (np.ones(5), "2D"),
    ],
)
def test_bad_input_names_its_cause(robust, X, message):
    estimator = robust()
    with pytest.raises((ValueError, TypeError), match=message):
        estimator.fit(X)
    with pytest.raises(NotFittedError):
        estimator.transform([[1.0]])


def test_a_failed_refit_leaves_the_earlier_fit_usable(robust):
    estimator = robust().fit(np.eye(3))
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(np.full((4, 5), np.nan))
    assert_allclose(estimator.transform(np.eye(3)), np.eye(3) - 1 / 3)
