"""The block-wise views against plain NumPy, and what they cost."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import array_api_strict
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_robust._rows import (
    Rows,
    _blocks,
    _device,
    _sparse,
    as_rows,
    take_threads,
)
from sklearn_robust._rows._blocks import Patched
from sklearn_robust.datasets import make_contaminated


@pytest.fixture
def threads():
    with take_threads(3) as threads:
        yield threads


@pytest.mark.parametrize("kind", ["exact", "single"])
@pytest.mark.parametrize("subset", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(300, 70), (70, 300)])
def test_products_match_numpy(shape, order, subset, kind, threads, monkeypatch):
    monkeypatch.setattr(_blocks, "BLOCK_SIZE", 2000)
    rng = np.random.default_rng(0)
    center, scale = rng.standard_normal(shape[1]), rng.uniform(1, 2, shape[1])
    X = np.asarray(center + rng.standard_normal(shape), order=order)
    kept = rng.random(len(X)) < (0.8 if subset else 1)
    X[~kept] = 1e308
    rows = Rows(X, center, scale, threads=threads).where(kept)
    if kind != "exact":
        rows = rows.in_float32()
    Y = (X[kept] - center) / scale
    V, w = rng.standard_normal((4, rows.d)), rng.random(rows.n).round(1)

    pairs = [
        (rows.norms(), np.linalg.norm(Y, axis=1)),
        (rows.extents(), np.abs(Y).max(axis=0)),
        (rows.project(V), V @ Y.T),
        (rows.combine(w), w @ Y),
        (rows.moment_times(w, V), V @ (Y.T * w) @ Y),
        *zip(rows.moments(w), (w @ Y, (Y.T * w) @ Y), strict=True),
        (rows.mean(w / w.sum()), np.average(X[kept], axis=0, weights=w)),
        (rows.kernel(), Y @ Y.T),
        (rows.sorted_columns(lambda columns: columns[:, 3]), np.sort(Y, axis=0)[3]),
    ]
    for actual, expected in pairs:
        tolerance = 1e-13 if kind == "exact" else 1e-5
        assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        sparse.csr_array,
        partial(da.from_array, chunks=(7, -1)),
        array_api_strict.asarray,
    ],
    ids=["dense", "sparse", "dask", "device"],
)
def test_every_kind_joins_and_merges_its_blocks(hold, monkeypatch):
    monkeypatch.setattr(_device, "DEVICE_BLOCK_SIZE", 700)
    monkeypatch.setattr(_sparse, "BLOCK_HEIGHT", 11)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 40)) * (rng.random((100, 40)) < 0.1)
    center, index = rng.standard_normal(40), np.arange(10, 100)
    X[:, -3:], center[-3:] = X[:, :3], center[:3]
    Y, V, w = X[index] - center, rng.standard_normal((3, 40)), rng.random(90)
    with config_context(array_api_dispatch=True):
        rows = as_rows(hold(X)).centered(center).take(index)
        assert_allclose(rows.toarray(), Y)
        assert_allclose(rows.norms(), np.linalg.norm(Y, axis=1))
        assert_allclose(rows.project(V), V @ Y.T)
        assert_allclose(rows.moment_times(w, V), V @ (Y.T * w) @ Y)
        assert_allclose(rows.moments(w)[1], (Y.T * w) @ Y)
        assert_allclose(rows.kernel(), Y @ Y.T)
        assert_allclose(rows.extremes(), [-Y.min(axis=0), Y.max(axis=0)])
        assert rows.distinct_columns() == 37
        X[10, 0] = 1e300
        assert_allclose(as_rows(hold(X)).centered(center).norms()[10], 1e300)


@pytest.mark.parametrize("order", "CF")
def test_every_float16_is_read_exactly(order):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for values in every, every[np.isfinite(every)]:
        X = np.asarray(values.reshape(-1, 64), order=order)
        for index in np.arange(len(X)), np.arange(1, len(X), 3):
            read = Rows(X).take(index).map_rows(lambda Y: Y.T.copy()).T
            assert_array_equal(read, X[index].astype(float))


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.float32, float])
@pytest.mark.parametrize("k", [3, 12])
def test_fast_products_suit_any_dtype_and_width(dtype, k):
    rng = np.random.default_rng(0)
    X, center = rng.normal(3, 9, (500, 30)).astype(dtype), np.full(30, 3.0)
    index, V = np.arange(20, 500), rng.standard_normal((k, 30))
    rows = Rows(X).centered(center).take(index).in_float32()
    Y, w = X[index] - center, np.full(480, 1 / 480)
    assert_allclose(rows.project(V), V @ Y.T, atol=1e-3)
    assert_allclose(rows.moment_times(w, V), V @ (Y.T * w) @ Y, atol=1e-3)
    assert_allclose(rows.mean(w), w @ Y + 3, 1e-5 if dtype is np.float32 else 1e-13)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("limited", [[2, 9], range(11)])
def test_column_statistics_match_numpy(order, limited):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.standard_normal((1001, 12)), order=order)
    X[rng.random(X.shape) < 0.1] = np.nan
    center, scale, index = rng.random(12), rng.uniform(1, 2, 12), np.arange(0, 1001, 2)
    rows, Y = Rows(X, center, scale, index), ((X - center) / scale)[index]
    assert_allclose(rows.extremes(), [-np.nanmin(Y, 0), np.nanmax(Y, 0)])
    high = np.where(np.isin(range(12), limited), 1, np.inf)
    cells, expected = rows.cells_outside(-high, high), np.nonzero(np.abs(Y) > high)
    assert_array_equal((cells.row, cells.col), expected)
    assert_allclose(cells.data, Y[expected])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [slice(0, 4), np.array([1, 3])])
def test_reading_patched_rows_leaves_x_as_it_was(order, rows):
    X, expected = np.zeros((5, 3), order=order), np.zeros((5, 3))
    expected[3, 1] = 7
    patched = Patched(X, sparse.csr_array(expected), X.dtype)
    assert_array_equal(patched[rows, slice(None)], expected[rows])
    assert not X.any()


@pytest.mark.parametrize("shape", [(4, 2), (4, 8)])
def test_norms_neither_overflow_nor_vanish(shape):
    sizes = np.array([1e-300, 0, 1, 1e300])
    rows = Rows(np.ones(shape) * sizes[:, None])
    assert_allclose(rows.norms(), np.sqrt(shape[1]) * sizes)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("shape", [(40000, 200), (80, 100000)])
def test_fit_makes_no_copy(robust, shape, dtype):
    X = (100 * make_contaminated(*shape, random_state=0)[0]).astype(dtype)
    tracemalloc.start()
    robust(n_jobs=2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * 4 * X.size  # less than even a float32 copy


def test_a_single_threaded_blas_on_the_side_does_not_cost_the_threads():
    import cvxpy  # noqa: F401  (its solvers bring one)

    _blocks._blas.cache_clear()
    with threadpool_limits(2, "blas"), take_threads(None) as threads:
        assert threads.count == 2


def test_another_threads_limiter_does_not_undo_the_callers():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before, late = threadpool_info(), ExitStack()
        # It starts during the fit and ends after it, so it "restores" one thread.
        with take_threads(None):
            other.submit(
                lambda: late.enter_context(threadpool_limits(1, "blas"))
            ).result()
        other.submit(late.close).result()
        assert threadpool_info() == before


def test_threads_change_no_result_and_leave_blas_as_it_was(robust):
    X = make_contaminated(5000, 100, random_state=0)[0]
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda n: robust(n_jobs=n).fit(X), [1, 2, -1, None] * 2))
    assert threadpool_info() == before
    for fitted in fits[1:]:
        assert_allclose(fitted.location_, fits[0].location_, atol=1e-12)
