"""Gaps that aren't held as NaN, rows that carry labels, and a lone column."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import sklearn_robust as sr
from sklearn_robust import robust_mean
from sklearn_robust.audit import worst_case

RNG = np.random.default_rng(0)
X = RNG.integers(0, 50, (60, 3)).astype(float)
X[:3] += 1000
Y = np.arange(60) % 2
GAPS = np.zeros(X.shape, dtype=bool)
GAPS[[5, 17, 40], 1] = True
GAPPY = np.where(GAPS, np.nan, X)
MASKED = np.ma.array(np.where(GAPS, 7, X), mask=GAPS)
NAMES = list("abc")


def objects(gap):
    table = X.astype(object)
    table[GAPS] = gap
    return table


def frame(gap):
    columns = pd.array(X[:, 0], "Int64"), objects(gap)[:, 1], X[:, 2]
    return pd.DataFrame(dict(zip(NAMES, columns, strict=True)))


HELD = {
    "masked": (MASKED, "masked values in column 1"),
    "masked integers": (MASKED.astype(int), "masked values in column 1"),
    "masked infinity": (
        np.ma.masked_invalid(np.where(GAPS, np.inf, X)),
        "masked values in column 1",
    ),
    "masked rows": (list(MASKED), "masked values in column 1"),
    "some masked rows": (
        tuple(row if row.mask.any() else row.tolist() for row in MASKED),
        "masked values in column 1",
    ),
    "NA in an array": (objects(pd.NA), r"pd.NA\) in column 1"),
    "None in an array": (objects(None), r"None.* in column 1"),
    "NA in lists": (objects(pd.NA).tolist(), r"pd.NA\) in column 1"),
    "NA in a frame": (frame(pd.NA), r"pd.NA\) in column 'b'"),
    "None in a frame": (frame(None), r"None.* in column 'b'"),
}
held = pytest.mark.parametrize(("table", "message"), HELD.values(), ids=HELD)
OMITTING = [
    sr.RobustMeanBoundedCov,
    partial(sr.RobustMeanSubGaussian, covariance=200.0),
    sr.RobustOutlierDetector,
    sr.RobustCovariance,
]
REFUSING = [sr.RobustPCA, sr.RobustSCORegressor, sr.RobustSCOClassifier]


@held
@pytest.mark.parametrize("kind", OMITTING)
def test_a_gap_is_omitted_as_nan_is(kind, table, message):
    def state():
        return repr(table), repr(np.asarray(table, object).tolist())

    before = state()
    found, expected = (
        kind(nan_policy="omit", random_state=0).fit(rows) for rows in (table, GAPPY)
    )
    assert_allclose(found.location_, expected.location_)
    for method in "transform", "inverse_transform", "score_samples", "mahalanobis":
        if hasattr(found, method):
            results = getattr(found, method)(table), getattr(expected, method)(GAPPY)
            assert_allclose(*results, atol=1e-9)
    assert state() == before


@held
def test_the_functions_omit_a_gap_or_count_its_row_as_bad(table, message):
    assert_allclose(robust_mean(table, nan_policy="omit"), np.nanmean(GAPPY[3:], 0))
    whole = X[3:][~GAPS[3:, 1]].mean(axis=0)
    assert_allclose(robust_mean(table, nonfinite="outlier"), whole)
    found = worst_case(partial(np.nanmean, axis=0), table, family="cells")
    assert found.clean_error < 1e-12
    with pytest.raises(ValueError, match=f"{message}.*nan_policy='omit'"):
        robust_mean(table)


@held
@pytest.mark.parametrize("kind", OMITTING + REFUSING)
def test_a_refused_gap_is_named_with_its_column(kind, table, message):
    with pytest.raises(ValueError, match=message) as error:
        kind().fit(table, Y)
    assert ("nan_policy" in str(error.value)) == hasattr(kind(), "nan_policy")


def test_masks_are_refused_wherever_they_cannot_be_omitted():
    mean = sr.RobustMeanBoundedCov(nan_policy="omit")
    for call in (
        sr.RobustSCORegressor().fit(X, X[:, 0]).predict,
        sr.RobustPCA().fit(X).transform,
        lambda rows: sr.Reweighted(Ridge()).fit(rows, Y),
        lambda rows: mean.fit(X, reference=rows),
    ):
        with pytest.raises(ValueError, match="masked values in column 1"):
            call(list(MASKED))


def test_an_empty_mask_is_no_gap_and_text_beside_a_gap_is_text():
    for table in np.ma.array(X), list(np.ma.array(X, mask=False)):
        assert_allclose(robust_mean(table), X[3:].mean(axis=0))
    with pytest.raises(TypeError, match="Column 'b'"):
        robust_mean(frame(pd.NA).replace({X[9, 1]: "text"}), nan_policy="omit")


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize(
    ("hold", "column"),
    [
        (np.asarray, "1"),
        (sparse.csr_array, "1"),
        (partial(da.from_array, chunks=(20, 2)), "1"),
        (partial(pd.DataFrame, columns=NAMES), "'b'"),
        (partial(pl.DataFrame, schema=NAMES), "'b'"),
        (lambda table: pa.table(list(table.T), names=NAMES), "'b'"),
    ],
)
def test_nan_and_infinity_are_named_with_their_column(hold, column, value, cause):
    table = hold(np.where(GAPS, value, X))
    message = f"Input X contains {cause}.* It is in column {column}.$"
    for kind in sr.RobustMeanBoundedCov, *REFUSING:
        with pytest.raises(ValueError, match=message):
            kind().fit(table, Y)
    with pytest.raises(ValueError, match=message):
        robust_mean(table)


@pytest.mark.parametrize("kind", OMITTING)
def test_infinity_is_named_apart_from_the_gaps(kind):
    table = GAPPY.copy()
    table[9, 2] = np.inf
    fitted = kind(nan_policy="omit").fit(GAPPY)
    for call in fitted.fit, getattr(fitted, "score_samples", None) or fitted.score:
        with pytest.raises(ValueError, match=r"infinity.* It is in column 2\.$"):
            call(table)


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
@pytest.mark.parametrize("kind", [sr.PrivateHeavyTailedMean, sr.PrivateSCORegressor])
def test_a_private_error_is_the_same_wherever_the_gap_is(kind):
    fitted = kind(random_state=0).fit(X, Y)
    methods = "transform", "inverse_transform", "predict"
    calls = [getattr(fitted, name) for name in methods if hasattr(fitted, name)]
    for call in partial(kind().fit, y=Y), *calls:
        for table in GAPPY, MASKED, objects(None), np.where(GAPS, np.inf, X):
            messages = set()
            for shift in range(3):
                with pytest.raises(ValueError, match="Input X") as error:
                    call(table[:, np.roll(range(3), shift)])
                messages.add(str(error.value))
            assert len(messages) == 1


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
def test_a_private_mean_omits_masked_entries_as_it_does_nan():
    mean = sr.PrivateHeavyTailedMean(nan_policy="omit", random_state=0)
    expected = mean.fit(np.where(GAPS, np.nan, X)).location_
    for table in MASKED, list(MASKED):
        assert_allclose(mean.fit(table).location_, expected)
        with pytest.raises(ValueError, match=r"masked values\. Drop"):
            sr.PrivateHeavyTailedMean().fit(table)
    assert np.isfinite(mean.fit(frame(pd.NA)).location_).all()


@pytest.mark.parametrize(
    "layer",
    [
        np.ma.masked_invalid,
        lambda row: [None if np.isnan(v) else v for v in row],
        lambda row: pd.Series([pd.NA if np.isnan(v) else v for v in row], dtype=object),
    ],
)
def test_gaps_in_a_layer(layer):
    updates = [{"w": layer(row)} for row in GAPPY]
    found = robust_mean(updates, nan_policy="omit")
    assert_allclose(found["w"], np.nanmean(GAPPY[3:], axis=0))
    with pytest.raises(ValueError, match=r"client 5.*\['w'\] has missing.*entry 1"):
        robust_mean(updates)


@pytest.mark.parametrize("policy", ["raise", "omit"])
def test_infinity_in_an_update_is_named_with_its_layer(policy):
    updates = [{"b": 1.0, "w": pd.Series(row, NAMES)} for row in X]
    updates[4]["w"]["c"] = np.inf
    with pytest.raises(ValueError, match=r"entry 'c' of the layer \['w'\]"):
        robust_mean(updates, nan_policy=policy)


def shuffled(table, labels=NAMES):
    rng = np.random.default_rng(1)
    return [pd.Series(row, labels).iloc[rng.permutation(3)] for row in table]


@pytest.mark.parametrize(
    "labels",
    [NAMES, [2, 0, 1], [1.5, np.nan, 0], pd.MultiIndex.from_arrays([NAMES, [1, 1, 2]])],
)
@pytest.mark.parametrize("dtype", [float, int, object])
def test_series_are_aligned_by_label(labels, dtype):
    rows = shuffled(X.astype(dtype), labels)
    before = [row.copy() for row in rows]
    expected = pd.Series(X[3:].mean(axis=0), labels).reindex_like(rows[0])
    pd.testing.assert_series_equal(robust_mean(rows), expected)
    assert all(map(pd.Series.equals, rows, before))


def test_series_may_have_gaps():
    rows = shuffled(objects(pd.NA))
    found = robust_mean(rows, nan_policy="omit")
    assert_allclose(found[NAMES], np.nanmean(GAPPY[3:], axis=0))
    with pytest.raises(ValueError, match="in column 'b'"):
        robust_mean(rows)


def test_labelled_layers_are_aligned():
    def table(row):
        whole = pd.DataFrame([row, -row], ["up", "down"], NAMES)
        return whole.iloc[RNG.permutation(2), RNG.permutation(3)]

    pairs = zip(shuffled(X), X, strict=True)
    found = robust_mean([{"w": w, "t": [table(row)]} for w, row in pairs])
    honest = X[3:].mean(axis=0)
    assert_allclose(found["w"][NAMES], honest)
    assert_allclose(found["t"][0].loc[["up", "down"], NAMES], [honest, -honest])


@pytest.mark.parametrize("position", [0, 7])
@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (pd.Series(1.0, list("abd")), "lacks the label 'c'"),
        (pd.Series(1.0, list("ab")), "lacks the label 'c'"),
        (pd.Series(1.0, list("abcd")), "has the label 'd'"),
        (pd.Series(1.0, list("abcc")), "can't be aligned.*repeated"),
        (np.ones(3), "has no labels"),
    ],
)
def test_other_labels_name_their_row(position, row, problem):
    rows = shuffled(X)
    rows[position] = row
    with pytest.raises(ValueError, match=f"Row {position} of X {problem}"):
        robust_mean(rows)
    with pytest.raises(ValueError, match=rf"client {position}.*\['w'\] {problem}"):
        robust_mean([{"w": row} for row in rows])


def test_labels_in_one_order_may_repeat_and_have_plain_rows_among_them():
    rows = [X[0], *(pd.Series(row, list("aab")) for row in X[1:])]
    found = robust_mean(rows)
    assert_array_equal(found.index, list("aab"))
    assert_allclose(found, X[3:].mean(axis=0))
    with pytest.raises(ValueError, match="Row 60"):
        robust_mean([*rows, np.ones(2)])


@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        list,
        np.ndarray.tolist,
        tuple,
        pd.Series,
        pd.Index,
        partial(pd.array, dtype="Int64"),
        pl.Series,
        sparse.coo_array,
        da.from_array,
    ],
)
def test_one_column_gives_a_scalar(hold):
    found = robust_mean(hold(X[:, 1]))
    assert type(found) is np.float64
    assert_allclose(found, X[3:, 1].mean())


@pytest.mark.parametrize(
    "column",
    [
        GAPPY[:, 1],
        MASKED[:, 1],
        list(MASKED[:, 1]),
        frame(pd.NA)["b"],
        list(objects(None)[:, 1]),
        list(objects(pd.NA)[:, 1]),
    ],
)
def test_one_column_with_gaps(column):
    assert_allclose(robust_mean(column, nan_policy="omit"), np.nanmean(GAPPY[3:, 1]))
    with pytest.raises(ValueError, match=r"NaN|masked|missing"):
        robust_mean(column)


def test_one_column_keeps_its_precision_and_takes_weights():
    found = robust_mean(X[:, 1].astype(np.float32), sample_weight=1 + Y)
    assert type(found) is np.float32
    assert_allclose(found, np.average(X[3:, 1], weights=1 + Y[3:]), rtol=1e-5)
    with pytest.raises(ValueError, match="0 sample"):
        robust_mean([])
