"""Lazy, masked and routed input gives the plain result, or an error with its cause."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    Reweighted,
    RobustCellFilter,
    RobustMeanBoundedCov,
    RobustOutlierDetector,
    RobustSCORegressor,
    robust_mean,
)
from sklearn_robust._rows import boolean_columns, kind_of, numeric_view
from sklearn_robust.audit import worst_case
from sklearn_robust.privacy import PrivacyBudget

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_robust.privacy.PrivacyWarning"  # of seeds, and of too few rows
)

N = 400
X, NOISE = np.split(np.random.default_rng(0).standard_normal((N, 3)), [2], axis=1)
Y = X @ [2, -1] + 0.1 * NOISE[:, 0]
LABELS, SOURCES = 1 * (Y > 0), np.arange(N) % 4
PRIVATE = {"epsilon": 50.0, "max_iter": 2, "random_state": 0}
CLASSIFIER = PrivateSCOClassifier(classes=[0, 1], **PRIVATE)
MEANS = [RobustMeanBoundedCov(), PrivateHeavyTailedMean(50.0)]


def dask_series(values):
    return dd.from_pandas(pd.Series(values), npartitions=2)


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("The array was computed.")


@pytest.mark.parametrize("nonfinite", ["raise", "outlier"])
@pytest.mark.parametrize(
    "kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
)
def test_the_mean_function_takes_sparse_rows(kind, nonfinite):
    rows = X * (NOISE > -0.5)
    rows[:20] = 100
    if nonfinite == "outlier":
        rows[0, 0] = np.nan
    found = robust_mean(kind(rows), nonfinite=nonfinite, random_state=0)
    assert_allclose(found, rows[20:].mean(axis=0))


@pytest.mark.parametrize("holder", [np.asarray, da.from_array])
@pytest.mark.parametrize(
    "model",
    [
        RobustSCORegressor(random_state=0),
        PrivateSCORegressor(**PRIVATE),
        Reweighted(Ridge(), random_state=0),
        CLASSIFIER,
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_dask_series_is_a_target(model, holder):
    y = LABELS if is_classifier(model) else Y
    found = clone(model).fit(holder(X), dask_series(y))
    assert_allclose(found.predict(X), clone(model).fit(X, y).predict(X), atol=1e-6)


def test_a_dask_series_goes_with_rows_outside_fit():
    model = PrivateSCORegressor(**PRIVATE).fit(X, Y)
    assert_array_equal(model.row_weights(X, dask_series(Y)), model.row_weights(X, Y))
    rows = np.vstack([[1e6, 1e6], X[1:]])
    _, kept = RobustOutlierDetector().fit_resample(rows, dask_series(Y))
    assert_array_equal(kept, Y[1:])


@pytest.mark.parametrize("method", ["transform", "inverse_transform"])
@pytest.mark.parametrize("model", MEANS, ids=repr)
def test_centring_a_dask_array_computes_nothing(model, method):
    center = getattr(clone(model).fit(X), method)
    split, with_nan = da.from_array(X, (150, 1)), np.vstack([X, [0, np.nan]])
    with dask.config.set(scheduler=refuse_to_compute):
        huge = center(da.zeros((10**13, 2), chunks=(10**12, 2), dtype=np.float32))
        of_unknown_size = center(split[da.arange(N, chunks=150) < 200])
        invalid = center(da.from_array(with_nan, 150))
        with pytest.raises(ValueError, match="expecting 2 features"):
            center(split[:, :1])
    assert (huge.shape, huge.dtype) == ((10**13, 2), np.float32)
    assert_allclose(of_unknown_size.compute(), center(X[:200]))
    with pytest.raises(ValueError, match="NaN"):
        invalid.compute()


@pytest.mark.parametrize("shape", [(N,), (N, 1)])
def test_masked_labels_are_ignored_as_unknown_ones_are(shape):
    masked = np.ma.masked_array(LABELS, Y > 2).reshape(shape)
    expected = clone(CLASSIFIER).fit(X, masked.ravel().filled(-1))
    assert_array_equal(clone(CLASSIFIER).fit(X, masked).coef_, expected.coef_)


def test_many_given_classes_raise_no_warning(recwarn):
    model = clone(CLASSIFIER).set_params(classes=range(50)).fit(X, LABELS)
    assert_array_equal(model.classes_, range(50))
    assert {warning.category.__name__ for warning in recwarn} == {"PrivacyWarning"}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("X", da.ma.masked_greater(da.from_array(X), 2), "masked"),
        ("X", dask_series(Y), "to_dask_array"),
        ("X", pl.LazyFrame(X), "LazyFrame.*`collect`"),
        ("y", pl.LazyFrame(LABELS), "LazyFrame.*`collect`"),
        ("sources", pl.LazyFrame(SOURCES), "LazyFrame.*`collect`"),
        ("sources", np.ma.masked_equal(SOURCES, 0), "masked"),
    ],
)
@pytest.mark.parametrize(
    "model", [PrivateSCORegressor(), CLASSIFIER], ids=["regressor", "classifier"]
)
def test_a_refusal_names_its_cause_and_costs_nothing(model, name, value, message):
    budget = PrivacyBudget(rho=1.0)
    model = clone(model).set_params(epsilon=None, rho=1.0, budget=budget)
    with pytest.raises((TypeError, ValueError), match=f"{name} .*{message}"):
        model.fit(**{"X": X, "y": LABELS, name: value})
    assert budget.n_fits == 0


def test_robust_estimators_name_the_same_causes():
    with pytest.raises(ValueError, match="X has masked"):
        robust_mean(da.ma.masked_greater(da.from_array(X), 2))
    with pytest.raises(TypeError, match="X is a LazyFrame"):
        RobustSCORegressor().fit(pl.LazyFrame(X), Y)
    with pytest.raises(TypeError, match="sample_weight is a LazyFrame"):
        RobustMeanBoundedCov().fit(X, sample_weight=pl.LazyFrame(Y * Y))


def test_a_column_named_collect_makes_no_frame_lazy():
    frame = pd.DataFrame(X, columns=["collect", "compute"])
    assert_allclose(robust_mean(frame), X.mean(axis=0))


def test_a_pipeline_scores_reweighted_under_metadata_routing():
    pipeline = make_pipeline(StandardScaler(), Reweighted(Ridge(), random_state=0))
    expected = cross_val_score(pipeline, X, Y, cv=2)
    with config_context(enable_metadata_routing=True):
        found = cross_val_score(pipeline, X, Y, cv=2, params={}, error_score="raise")
        model = pipeline[-1].set_score_request(sample_weight=True)
        weighted = pipeline.fit(X, Y).score(X, Y, sample_weight=LABELS)
    assert_array_equal(found, expected)
    scaled = pipeline[0].transform(X)
    assert weighted == model.estimator_.score(scaled, Y, sample_weight=LABELS)


@pytest.mark.parametrize("kind", [RobustMeanBoundedCov, RobustOutlierDetector])
def test_a_wrong_argument_names_no_internal_class(kind):
    for call in kind, kind().fit:
        with pytest.raises(TypeError, match="unexpected keyword") as error:
            call(n_estimators=10)
        assert "BoundedCovEstimator" not in str(error.value)


FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": SOURCES, "d": Y > 1})
FRAME.loc[:3, "a"] = 1e4
CALLS = {
    "transform": lambda t: RobustCellFilter(random_state=0).fit_transform(t),
    "cell_support": lambda t: RobustCellFilter(random_state=0).fit(t).cell_support(t),
    "explain": lambda t: RobustOutlierDetector(random_state=0).fit(t).explain(t),
    "explain a model": lambda t: (
        RobustSCORegressor(random_state=0).fit(t, Y).explain(t, Y)
    ),
    "resample": lambda t: RobustOutlierDetector(random_state=0).fit_resample(t, Y)[0],
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_an_arrow_table_comes_back_as_one(call):
    found, expected = call(pa.table(FRAME)), call(FRAME)
    assert found.column_names == [*expected.columns]
    assert_allclose(np.asarray(found, float), expected.to_numpy(float), atol=1e-9)


def test_an_arrow_table_keeps_float32_and_is_audited_as_a_table():
    table = pa.table(FRAME.astype(np.float32))
    assert {*CALLS["transform"](table).schema.types} == {pa.float32()}
    audit = worst_case(
        lambda t: [np.mean(t[c].to_numpy()) for c in t.column_names], table
    )
    assert audit.clean_error < 1e-3


@pytest.mark.parametrize(
    "holder", [pa.table, lambda f: f.astype(pd.SparseDtype(float, 0))]
)
def test_reweighted_reads_arrow_and_sparse_frames(holder):
    frame = FRAME.astype(float)
    found, expected = (
        Reweighted(Ridge(tol=1e-12), random_state=0).fit(t, Y)
        for t in (holder(frame), frame)
    )
    assert not found.support_[:4].any()
    assert_allclose(found.predict(frame[4:]), expected.predict(frame[4:]), atol=1e-6)


def test_reweighted_mends_the_cells_of_an_arrow_table():
    rows = np.random.default_rng(0).standard_normal((N, 12))
    y = rows.sum(axis=1) + NOISE[:, 0]
    rows[np.arange(120), np.arange(120) % 12] = 1e4
    frame = pd.DataFrame(rows).add_prefix("x")
    found, expected = (
        Reweighted(Ridge(), random_state=0).fit(t, y) for t in (pa.table(frame), frame)
    )
    assert found.support_[:120].mean() > 0.5
    assert_allclose(found.estimator_.coef_, expected.estimator_.coef_)


@pytest.mark.parametrize("holder", [pa.table, pl.from_pandas])
def test_every_library_gives_the_same_encoding(holder):
    when = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(SOURCES, "D"))
    text = pd.Series(np.array([*"wxyz"])[SOURCES])
    frame = FRAME.astype({"c": "Int64", "d": "boolean"}).assign(
        text=text,
        level=text.astype("category"),
        when=when.dt.tz_localize("Asia/Tokyo"),
        day=when.dt.date.astype("date32[pyarrow]"),
        span=when - when[0],
    )
    frame.iloc[::7] = None
    expected = numeric_view(frame, 0, allow_nan=True)[0]
    assert_array_equal(expected[1:4, -1], 86400 * SOURCES[1:4])
    assert_array_equal(numeric_view(holder(frame), 0, allow_nan=True)[0], expected)
    frame.columns = [0, 0, (1, 2), None, *"eeeee"]
    assert_array_equal(numeric_view(frame, 0, allow_nan=True)[0], expected)


@pytest.mark.parametrize(
    "holder",
    [pa.table, pl.from_arrow, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)],
)
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pa.array(["1", "2"]), "text"),
        (pa.array([1, 2], pa.timestamp("s")), "dates"),
        (pa.array([0, 0], pa.date64()), "dates"),
        (pa.array([1, 2], pa.duration("s")), "time spans"),
        (pa.array([1, 2], pa.time64("us")), "entries that .* aren't numbers"),
        (pa.array([[1], [2]]), "nested values"),
        (pa.array(["x", "y"]).dictionary_encode(), "entries that .* aren't numbers"),
    ],
)
def test_a_column_of_no_numbers_is_named_with_its_kind(holder, column, cause):
    with pytest.raises(TypeError, match=f"Column 'b' of X holds {cause}"):
        robust_mean(holder(pa.table({"a": [1.0, 2.0], "b": column})))


def test_kinds_follow_from_dtypes_whatever_the_entries_and_names():
    for entries in ["a", "b"], ["a", 1], [True, False], [None, None]:
        assert kind_of(pd.Series(entries, dtype=object)) == "objects"
    repeated = FRAME.set_axis([0, 0, 1, 1], axis=1)
    for table in (
        repeated,
        repeated.convert_dtypes(),
        pa.table(FRAME),
        pl.from_pandas(FRAME),
    ):
        assert boolean_columns(table, 4).tolist() == [False, False, False, True]
    periods = repeated.copy()
    periods[2] = pd.period_range("2020", periods=N, freq="D")
    with pytest.raises(TypeError, match="Column 2 of X"):
        robust_mean(periods)


def test_a_column_of_an_arrow_table_has_a_scalar_mean():
    assert robust_mean(pa.table(FRAME)["a"]) == pytest.approx(X[4:, 0].mean())
