"""Sparse, memory-mapped, Dask and Array API input all give the dense result."""

import os
import signal
import tracemalloc
from functools import cache
from itertools import product

import array_api_strict
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    Reweighted,
    RobustCovariance,
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    RobustPCA,
    RobustSCOClassifier,
    RobustSCORegressor,
    sdp,
)
from sklearn_robust._rows import _memory, pinned, to_host
from sklearn_robust.datasets import make_contaminated

pytestmark = pytest.mark.filterwarnings("ignore:With `random_state` set")


def table(n, d):
    """Mostly zeros, with one full column far from zero, and a planted group."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.3)
    X[:, 0] = 1e6 + 0.55 * rng.standard_normal(n)
    y = X[:, 1] - X[:, 2] + 0.3 * rng.standard_normal(n)
    X[: n // 20, 1:] += 3 + 36 / d
    return X, y


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def with_duplicates(X, _):
    X = sparse.csr_array(X / 2)
    return sparse.csr_array(
        (X.data.repeat(2), X.indices.repeat(2), 2 * X.indptr), X.shape
    )


def unknown_chunks(X, _):
    lazy = da.from_array(X, (len(X) // 3, -1))
    return lazy[lazy[:, 0] > 0]


# scikit-learn 1.6 can't copy from array-api-strict's pretended devices to the host.
DEVICE = "CPU_DEVICE" if sklearn.__version__.startswith("1.6.") else "device1"
KINDS = {
    "csr": lambda X, _: sparse.csr_array(X),
    "csc matrix": lambda X, _: sparse.csc_matrix(X),
    "csr with duplicates": with_duplicates,
    "memmap": memory_mapped,
    "dask, uneven": lambda X, _: da.from_array(X, ((1, 0, 30, len(X) - 31), -1)),
    "dask, split columns": lambda X, _: da.from_array(
        X, (len(X) // 2, X.shape[1] // 2)
    ),
    "dask, unknown": unknown_chunks,
    "array API": lambda X, _: array_api_strict.asarray(
        X, device=array_api_strict.Device(DEVICE)
    ),
    "torch": lambda X, _: pytest.importorskip("torch").asarray(X),
}
NARROW, WIDE, LARGE = (3000, 6), (100, 700), (600, 520)
CASES = [
    (RobustMeanSubGaussian(covariance=np.full(6, 0.4)), NARROW),
    (RobustMeanBoundedCov(), NARROW),
    (RobustMeanBoundedCov(), WIDE),
    (RobustMeanBoundedCov(sigma=1.0), LARGE),
    (RobustOutlierDetector(), NARROW),
    (RobustSCORegressor(), NARROW),
    (RobustSCOClassifier(), NARROW),
    (PrivateHeavyTailedMean(8.0, contamination=0.1), NARROW),
    (PrivateSCORegressor(8.0), NARROW),
    (PrivateSCOClassifier(8.0, classes=[False, True], clip="coordinate"), NARROW),
]


def results(estimator, X, y):
    fitted = clone(estimator).set_params(random_state=0)
    fitted.fit(X, y > 0 if hasattr(fitted, "predict_proba") else y)
    names = "location_", "weights_", "coef_", "intercept_"
    found = [getattr(fitted, name, 0) for name in names]
    for method in "predict", "score_samples":
        found += [getattr(fitted, method)(X)] if hasattr(fitted, method) else []
    if hasattr(fitted, "transform"):
        found.append(fitted.score(X))
    return [np.asarray(to_host(value), dtype=float) for value in found]


@cache
def dense_results(estimator, shape):
    return results(estimator, *table(*shape))


def kinds_and_cases():
    """Each kind with one estimator, and one kind of each library with all of them."""
    for kind, case in product(KINDS, CASES):
        quick = case is CASES[1] or kind in ("csr", "dask, uneven", "array API")
        yield pytest.param(*case, kind, marks=[] if quick else pytest.mark.slow)


@pytest.mark.parametrize(
    ("estimator", "shape", "kind"), [*kinds_and_cases()], ids=lambda v: str(v)[:22]
)
def test_every_kind_gives_the_dense_result(estimator, shape, kind, tmp_path):
    X, y = table(*shape)
    expected = dense_results(estimator, shape)
    with config_context(array_api_dispatch=True):
        found = results(estimator, KINDS[kind](X, tmp_path), y)
    assert_allclose(found[0] - expected[0], 0, atol=1e-5)
    for ours, dense in zip(found[1:], expected[1:], strict=True):
        assert_allclose(ours, dense, rtol=0.02 if shape != NARROW else 1e-3, atol=1e-4)
    if hasattr(estimator, "tol"):
        assert not found[1][: len(X) // 20].any()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.002, 0.04])
@pytest.mark.parametrize(
    "estimator",
    [
        RobustMeanBoundedCov(),
        RobustMeanBoundedCov(sigma=1.0, bounds={0: (1, None)}),
        RobustOutlierDetector(),
        RobustCovariance(),
        RobustPCA(2),
        RobustSCORegressor(),
    ],
    ids=str,
)
def test_every_kind_has_the_same_wild_cells(estimator, share, kind, tmp_path):
    X, y = (honest[150:] for honest in table(*NARROW))
    X = np.column_stack([X, np.full(len(X), 7.0)])
    wild = np.random.default_rng(1).random(X.shape) < share
    # In the full column, the wild cells are ones that a sparse array doesn't store.
    X = np.where(wild, [0, *[-1e9] * 6], X)
    X[:, 0] += kind == "dask, unknown"  # which keeps only positive ones
    estimator = clone(estimator).set_params(random_state=0)
    dense = clone(estimator).fit(X, y)
    with config_context(array_api_dispatch=True):
        estimator.fit(held := KINDS[kind](X, tmp_path), y)
        if isinstance(estimator, RobustPCA | RobustSCORegressor):  # which mend new rows
            method = "transform" if hasattr(estimator, "transform") else "predict"
            found, expected = (
                getattr(estimator, method)(held),
                getattr(dense, method)(X),
            )
            assert_allclose(to_host(found), expected, atol=0.01)
        for name in "location_", "covariance_", "components_", "coef_":
            found, expected = (getattr(e, name, 0) for e in (estimator, dense))
            assert_allclose(to_host(found) - expected, 0, atol=1e-3)
    assert_array_equal(estimator.outlying_cells_.toarray(), wild)


@pytest.mark.slow
def test_wild_cells_leave_a_large_file_in_place(tmp_path):
    X = np.random.default_rng(0).standard_normal((150_000, 200), dtype=np.float32)
    X[::7, 3] = -999
    mapped, model = memory_mapped(X, tmp_path), RobustMeanBoundedCov(random_state=0)
    assert peak_bytes(lambda: model.fit(mapped)) < 64e6 + X.nbytes / 4
    assert_allclose(model.location_[3], X[X[:, 3] > -999, 3].mean(), atol=1e-5)


@pytest.mark.skipif(
    sklearn.__version__.startswith("1.6."),
    reason="its Ridge takes no weights beside these arrays",
)
def test_a_wrapped_model_gets_its_mended_rows_on_their_device():
    X, y = (honest[150:] for honest in table(*NARROW))
    X[::100, 0] = -999
    model, send = Reweighted(Ridge(solver="svd"), random_state=0), KINDS["array API"]
    expected = clone(model).fit(X, y).predict(X)
    with config_context(array_api_dispatch=True):
        found = model.fit(send(X, None), send(y, None)).predict(send(X, None))
        assert_allclose(to_host(found), expected, atol=1e-3)


def test_sources_may_be_on_a_device():
    X, sources = table(400, 4)[0], np.arange(400) % 4
    model, send = PrivateHeavyTailedMean(50.0, random_state=0), KINDS["array API"]
    expected = clone(model).fit(X, sources=sources)
    with config_context(array_api_dispatch=True):
        model.fit(send(X, None), sources=send(sources, None))
    assert model.source_weights_ == expected.source_weights_
    assert_allclose(model.location_, expected.location_)


def test_the_solver_centres_sparse_rows_implicitly():
    X = table(400, 60)[0] * (np.random.default_rng(1).random(60) < 0.2)
    center = X.mean(axis=0) + 0.1
    dense, ours = (
        sdp.solve(A, center, 0.1, backend="krylov") for A in (X, sparse.csr_array(X))
    )
    assert ours.dual_value <= dense.primal_value * (1 + 1e-6)
    assert dense.dual_value <= ours.primal_value * (1 + 1e-6)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_sparse_matrix_is_never_filled():
    X = sparse.random_array((20_000, 20_000), density=1e-3, format="csr", rng=0)
    model = RobustMeanBoundedCov(random_state=0)
    assert peak_bytes(lambda: model.fit(X).score_samples(X)) < 100e6
    with pytest.raises(TypeError, match="make a sparse X dense"):
        model.transform(X)
    with pytest.raises(TypeError, match="dense copy"):
        model.fit(X[:, :5], reference=np.eye(15, 5))


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [RobustMeanBoundedCov(), PrivateHeavyTailedMean(), RobustSCORegressor()],
    ids=str,
)
def test_a_file_is_read_a_block_at_a_time(estimator, tmp_path):
    X = np.random.default_rng(0).standard_normal((150_000, 200), dtype=np.float32)
    mapped = memory_mapped(X, tmp_path)
    assert peak_bytes(lambda: estimator.fit(mapped, X[:, 0])) < 64e6 + X.nbytes / 4


@pytest.mark.slow
def test_a_robust_model_holds_no_copy_of_a_file(tmp_path):
    X = np.random.default_rng(0).standard_normal((300_000, 200), dtype=np.float32)
    mapped, y = memory_mapped(X, tmp_path), X[:, 0] + X[::-1, 1]
    model = RobustSCORegressor(random_state=0)
    assert peak_bytes(lambda: model.fit(mapped, y)) < 64e6 + X.nbytes / 4


def test_dask_input_stays_lazy_and_unchanged():
    X = table(*NARROW)[0]
    lazy = unknown_chunks(X, None)
    model = RobustMeanBoundedCov().fit(lazy)
    assert np.isnan(lazy.shape[0])
    assert_allclose(model.transform(lazy).compute(), model.transform(X))
    X[5, 5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(da.from_array(X, 1000))


def test_a_request_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"10,000,000,000,000 rows.* 2,000,000\.0 GB"):
        RobustMeanBoundedCov().fit(da.zeros((10**13, 3), chunks=(10**12, 3)))


def shuffled_each_time(table):
    """A lazy array whose rows come in a new order whenever it is computed."""
    rng, lazy = np.random.default_rng(0), da.from_array(table, (len(table) // 3, -1))
    return lazy.map_blocks(lambda rows: rng.permutation(rows), meta=np.empty((0, 0)))


@pytest.mark.parametrize("share", [0.5, 0], ids=["memory", "file"])
@pytest.mark.parametrize(
    "model",
    [RobustSCORegressor(), PrivateSCORegressor(50.0), Reweighted(Ridge())],
    ids=str,
)
def test_rows_that_change_places_keep_their_targets(model, share, monkeypatch):
    monkeypatch.setattr(_memory, "MEMORY_SHARE", share)
    X = np.random.default_rng(0).standard_normal((3000, 2))
    lazy = shuffled_each_time(np.column_stack([X, X @ [2, -1]]))
    assert model.fit(lazy[:, :2], lazy[:, 2]).score(X, X @ [2, -1]) > 0.99


def test_rows_that_change_places_keep_their_weights():
    X, _, is_good = make_contaminated(3000, 20, attack="far", random_state=0)
    found = RobustMeanBoundedCov().fit(shuffled_each_time(X)).location_
    assert_allclose(found, X[is_good].mean(axis=0))


@pytest.mark.parametrize("as_y", [lambda y: y, lambda y: y.to_dask_array()])
def test_separate_runs_of_a_merge_are_refused_with_the_remedy(as_y):
    X = np.random.default_rng(0).standard_normal((600, 2))
    frame = pd.DataFrame(
        {"id": range(600), "a": X[:, 0], "b": X[:, 1], "y": X @ [2, 1]}
    )
    left, right = (dd.from_pandas(frame[["id", *c]], 3) for c in ("ab", "y"))
    merged, model = left.merge(right, on="id"), RobustSCORegressor()
    with pytest.raises(ValueError, match="Call `persist`"):
        model.fit(merged[["a", "b"]].to_dask_array(), as_y(merged.y))
    merged = merged.persist()
    model.fit(merged[["a", "b"]].to_dask_array(), as_y(merged.y))
    assert_allclose(model.coef_, [2, 1])


@pytest.mark.parametrize("chunk", [np.ones((1, 2)), np.ones((50, 2), np.float32)])
def test_a_file_takes_no_chunk_that_is_not_as_declared(chunk, monkeypatch):
    monkeypatch.setattr(_memory, "MEMORY_SHARE", 0)
    lazy = da.from_delayed(dask.delayed(chunk), (50, 2), float)
    with pytest.raises(ValueError, match="Write it to storage"):
        PrivateHeavyTailedMean().fit(lazy)


def test_a_cluster_reuses_no_earlier_run_of_one_slice():
    X = np.random.default_rng(0).standard_normal((3000, 2))
    with Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0"):
        lazy = shuffled_each_time(np.column_stack([X, X @ [2, -1]]))
        rows, y = lazy[:, :2], lazy[:, 2]
        held = rows.persist()
        held.compute()
        rows, y = dask.compute(*pinned(rows, y))
    assert_allclose(rows @ [2, -1], y)


def note_the_worker(chunk, note):
    note.write_text(str(os.getpid()))
    return chunk


class Killer:
    """Takes `verbose`'s output, and kills the noted worker after some reports."""

    def __init__(self, note, after):
        self.note, self.left = note, after

    def write(self, text):
        self.left -= text.startswith("[")
        if self.left == 0 and text.startswith("["):
            os.kill(int(self.note.read_text()), signal.SIGKILL)

    def flush(self):
        pass


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_result(tmp_path, monkeypatch):
    X, note = make_contaminated(4000, 20, random_state=0)[0], tmp_path / "worker"
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
    }
    with LocalCluster(2, **options) as cluster, Client(cluster):
        for model, after in (
            (RobustMeanBoundedCov(), 1),
            (PrivateHeavyTailedMean(4.0), 2),
        ):
            first = dask.delayed(note_the_worker)(X[:1000], note)
            first = da.from_delayed(first, (1000, 20), float)
            lazy = da.concatenate([first, da.from_array(X[1000:], 1000)])
            expected = clone(model).set_params(random_state=0).fit(X)
            with monkeypatch.context() as patch:
                patch.setattr("sys.stdout", killer := Killer(note, after))
                model.set_params(random_state=0, verbose=1).fit(lazy)
            assert killer.left < 0
            assert_allclose(model.location_, expected.location_, atol=1e-9)
            assert_array_equal(model.weights_, expected.weights_)
    assert model.privacy_spent_ == expected.privacy_spent_
