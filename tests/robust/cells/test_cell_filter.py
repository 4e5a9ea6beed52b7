"""The cell filter flags bad cells, spares honest ones, and takes any kind of table."""

import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from sklearn_robust import RobustCellFilter

pytestmark = pytest.mark.filterwarnings("error")


def related(n=1000, d=5, seed=0):
    """Normal columns whose correlations are 0.92."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 1)) + 0.3 * rng.normal(size=(n, d))


def kpis(n=3000, seed=0):
    """Mostly-zero and skewed amounts, dummies, a full one-hot, counts, a constant."""
    rng = np.random.default_rng(seed)
    plan = np.eye(3)[rng.choice(3, n, p=[0.7, 0.28, 0.02])]
    paid = rng.random(n) < 0.05
    amounts = [paid * rng.lognormal(4, 1, n), rng.lognormal(10, 1.5, n)]
    counts = [rng.poisson(2, n), rng.integers(1, 6, n), rng.random(n) < 0.003]
    seats = rng.normal(20, 2, n) + 14 * plan[:, 2]
    return np.column_stack([*amounts, seats, paid, plan, *counts, np.zeros(n)])


def flagged(X, **parameters):
    model = RobustCellFilter(random_state=0, **parameters).fit(X)
    return np.argwhere(model.outlying_cells_.toarray()).tolist()


def test_it_finds_each_kind_of_cell_and_blames_no_neighbour():
    X = related()
    X[0, 0], X[1, 1] = -999, 9
    X[2] = 1.5, 1.5, -1.5, 1.5, 1.5
    X[3] = -999, -1.5, -1.5, 1.5, -1.5
    expected = [[0, 0], [1, 1], [2, 2], [3, 0], [3, 3]]
    assert flagged(X) == expected
    model = RobustCellFilter().fit(related(seed=1))
    assert np.argwhere(~model.cell_support(X)).tolist() == expected


@pytest.mark.parametrize("skewed", [False, True])
def test_many_cells_that_are_wrong_for_their_rows_do_not_mask_each_other(skewed):
    X = related(3000)
    bad = (np.random.default_rng(1).random(X.shape) < 0.15) & (np.abs(X) > 1)
    X = np.where(bad, -X, X)
    X = np.exp(X) if skewed else X
    found = ~RobustCellFilter(random_state=0).fit(X).cell_support(X)
    assert found[bad].mean() > 0.85
    assert found[~bad].mean() < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_honest_columns_are_left_alone(seed):
    assert flagged(related(seed=seed)) == flagged(kpis(seed=seed)) == []
    model = RobustCellFilter(random_state=0).fit(kpis(seed=seed))
    assert (~model.cell_support(kpis(seed=seed + 5))).sum() <= 1


@pytest.mark.parametrize("n", [20, 3000])
def test_a_code_in_a_new_row_is_found_in_every_kind_of_column(n):
    X = kpis(n)
    new = np.tile(np.median(X, axis=0), (X.shape[1], 1))
    np.fill_diagonal(new, -999)
    model = RobustCellFilter(random_state=0).fit(X)
    assert_array_equal(~model.cell_support(new), new == -999)


def test_a_category_that_training_lacked_is_kept():
    X = np.column_stack([related() / 1000, np.zeros(1000)])
    assert RobustCellFilter().fit(X).cell_support([[0, 0, 0, 0, 0, 1]]).all()


def test_imputing_uses_the_row_and_changes_nothing_else():
    clean = related(3000)
    X = clean.copy()
    X[::20, 0], X[::30, 1] = -999, np.nan
    given, bad = X.copy(), clean != X
    model = RobustCellFilter(impute=True, random_state=0).fit(X)
    filled = model.transform(X)
    assert_array_equal(X, given)
    assert_array_equal(model.outlying_cells_.toarray(), X == -999)
    assert_array_equal(model.cell_support(X), ~bad)
    assert_array_equal(filled[~bad], X[~bad])
    assert np.std((filled - clean)[bad]) < 0.4
    assert np.isfinite(model.transform(np.full((1, 5), np.nan))).all()


def test_a_one_hot_cell_is_imputed_from_the_others():
    clean = kpis()
    X = clean.copy()
    X[:100, 5] = -999
    filled = RobustCellFilter(impute=True, random_state=0).fit_transform(X)
    assert_allclose(filled, clean, atol=0.05)


def test_in_a_pipeline():
    X = related()
    y = X.sum(axis=1)
    X[::25, 2] = 9999
    model = make_pipeline(RobustCellFilter(impute=True), LinearRegression())
    assert model.fit(X, y).score(X, y) > 0.99


def test_bounds():
    frame = pd.DataFrame(related()).add_prefix("x")
    model = RobustCellFilter(0, bounds={"x1": (-1, None)}, impute=True).fit(frame)
    assert_array_equal(model.outlying_cells_.sum(axis=1), frame.x1 < -1)
    assert model.transform(frame).x1.min() >= -1
    assert model.cell_support(frame * 0 + 1e9).all(axis=None)


def messy():
    X = np.column_stack([kpis(1000), related()])
    X[::50, 0], X[::70, 1], X[::90, -1] = -999, np.nan, np.nan
    X[1, -5:] = 1.5, 1.5, -1.5, 1.5, 1.5
    return X


KINDS = {
    "pandas": lambda X: pd.DataFrame(X, np.arange(len(X))[::-1]).add_prefix("c"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csr_array": sparse.csr_array,
    "csr_matrix": sparse.csr_matrix,
    "dask": lambda X: da.from_array(X, (300, 4)),
}


@pytest.mark.parametrize("impute", [False, True])
@sweep("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_input(kind, dtype, impute):
    X = messy().astype(dtype)
    model = RobustCellFilter(impute=impute, random_state=0)
    expected, support = model.fit_transform(X), model.cell_support(X)
    assert not support[1, -3]
    table = KINDS[kind](X)
    result = model.fit_transform(table)
    assert type(result) is type(table)
    assert_array_equal(model.cell_support(table), support)
    assert_array_equal(model.outlying_cells_.toarray(), ~support & ~np.isnan(X))
    if kind == "pandas":
        assert result.index.equals(table.index)
    assert list(getattr(result, "columns", [])) == list(getattr(table, "columns", []))
    values = result.toarray() if sparse.issparse(result) else np.asarray(result)
    assert values.dtype == expected.dtype == dtype
    assert_allclose(values, expected, rtol=1e-6)


def test_wide_sparse_tables_stay_sparse():
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (20_000, 5000), density=0.002, format="csr", random_state=rng
    )
    X.data[7] = -999
    tracemalloc.start()
    filtered = RobustCellFilter(random_state=0).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[0] * X.shape[1]
    assert np.flatnonzero(np.isnan(filtered.data)).tolist() == [7]
    assert X.data[7] == -999


def test_a_wide_table_is_judged_by_single_columns():
    X = related(2000, 300)
    X[0, 0], X[1, 1], X[1, 2:] = -999, -1.5, 1.5
    assert flagged(X) == [[0, 0]]
    filled = RobustCellFilter(impute=True, random_state=0).fit_transform(X)
    assert abs(filled[0, 0]) < 0.2


@pytest.mark.parametrize("n", [1, 2, 5, 12, 29])
@pytest.mark.parametrize("d", [1, 2, 40])
def test_tiny_tables(n, d):
    X = related(n, d)
    assert_array_equal(RobustCellFilter(impute=True).fit_transform(X), X)


@pytest.mark.slow
@pytest.mark.parametrize("n", [30, 100, 300])
@pytest.mark.parametrize("law", ["normal", "lognormal", "poisson"])
def test_small_clean_tables_are_seldom_flagged(law, n):
    tables = getattr(np.random.default_rng(0), law)(2, size=(40, n, 5))
    assert sum(bool(flagged(X)) for X in tables) <= 3


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(unit):
    X = related()
    X[2] = 1.5, 1.5, -1.5, 1.5, 1.5
    assert flagged(unit * X) == [[2, 2]]


def test_copies_constants_and_empty_columns():
    X = related()
    X = np.column_stack([X, X[:, 0], X.sum(axis=1), np.ones(1000), [np.nan] * 1000])
    assert flagged(X) == []
    model = RobustCellFilter(impute=True).fit(X)
    assert not model.transform(X)[:, -1].any()
    X[:, -1] = 5000
    assert model.cell_support(X).all()


def test_infinity_is_refused_by_name():
    frame = pd.DataFrame(related()).add_prefix("x")
    model = RobustCellFilter().fit(frame)
    frame.iloc[3, 2] = np.inf
    for call in model.fit, model.transform:
        with pytest.raises(ValueError, match=r"infinity.*'x2'"):
            call(frame)


def test_a_frame_of_sparse_columns_is_filtered_as_a_dense_one():
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(200, 2)), columns=[*"ab"]
    )
    frame.loc[:3, "a"] = -999
    packed = frame.astype(pd.SparseDtype(float, 0))
    found = RobustCellFilter(random_state=0).fit_transform(packed)
    assert found.a[:4].isna().all()
    assert_allclose(found[found.notna()].fillna(frame), frame)
