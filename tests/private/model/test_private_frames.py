"""Raw frames in private estimators: booleans, categories, text and gaps."""

import pickle
from decimal import Decimal
from enum import StrEnum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from sklearn_robust import PrivateSCOClassifier, PrivateSCORegressor, PrivateSearchCV
from sklearn_robust._private._frames import Table
from sklearn_robust.privacy import PrivacyBudget, PrivacyWarning
from sklearn_robust.privacy._internal import Cost, Ledger
from sklearn_robust.privacy._noise import NumPySampler

pytestmark = pytest.mark.filterwarnings("ignore:With `random_state` set")

SIZES = ["small", "medium", "large"]


def survey(n=6000, gaps=0.0):
    """A frame, and a target that is linear in its dummies."""
    rng = np.random.default_rng(0)
    town = rng.choice(["Ayr", "Bath", "Cork"], n).astype(object)
    town[: n // 10] = [f"village {k}" for k in range(n // 10)]
    frame = pd.DataFrame(
        {
            "year": pd.array(rng.integers(1950, 2000, n), "Int64"),
            "smokes": pd.array(rng.random(n) < 0.3, "boolean"),
            "size": pd.Categorical(rng.choice(SIZES, n), SIZES),
            "town": pd.array(town, "string"),
        }
    )
    y = 0.1 * frame.year + frame.smokes + 2 * (frame["size"] == "large")
    y += 3 * (np.arange(n) < n // 10) - (town == "Cork")
    noise = rng.standard_normal(n)
    return frame.mask(rng.random(frame.shape) < gaps), y.to_numpy(float) + noise


def as_polars(frame):
    return (
        pl.from_pandas(frame).cast({"size": pl.String}).cast({"size": pl.Enum(SIZES)})
    )


def encoded(X, **params):
    table = Table.read(X, **params)
    cost = Cost.of(4.0, 1e-6, None, table.selects(1e-6))
    encoding = table.encoding(Ledger(cost, NumPySampler(np.random.default_rng(0))))
    return pd.DataFrame(encoding.dummies(table), columns=encoding.terms)


@pytest.mark.parametrize(
    "hold",
    [
        pd.DataFrame,
        lambda frame: frame.astype({"year": object, "town": object}),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        as_polars,
        lambda frame: as_polars(frame).cast({"town": pl.Categorical}),
        lambda frame: pa.table(frame),
    ],
)
def test_every_kind_of_frame_gives_pandas_dummies(hold):
    frame = survey(gaps=0.1)[0]
    found = encoded(hold(frame), omit_nan=True)
    expected = frame[["year", "smokes"]].astype(float)
    for name, levels in ("size", SIZES), ("town", ["Ayr", "Bath", "Cork"]):
        dummies = pd.get_dummies(frame[name], dtype=float)[levels]
        dummies = dummies.mask(frame[name].isna()).add_prefix(f"{name}=")
        expected = expected.join(dummies)
    expected["town (other)"] = 1 - dummies.sum(axis=1, skipna=False)
    # An Arrow dictionary declares no levels, so it has a column for others.
    assert {*found} - {*expected} <= {"size (other)"}
    assert_array_equal(found[expected.columns], expected)


@pytest.mark.parametrize(
    "odd",
    ["n/a", 7, True, None, [1], 2**1024, Decimal("sNaN"), np.inf, np.ones(2)],
    ids=lambda odd: type(odd).__name__,
)
@pytest.mark.parametrize("usual", [["a", "b"], [Decimal(1), 2.5], [True, False]])
def test_one_object_changes_no_other_row(usual, odd):
    frames = [pd.DataFrame({"x": usual * 500}, dtype=object) for _ in range(2)]
    frames[1].iat[0, 0] = odd
    first, second = (encoded(frame, omit_nan=True) for frame in frames)
    assert first[1:].equals(second[1:])
    assert first.shape[1] == (1 if 2.5 in usual else 3)


def test_one_subclass_of_str_respells_no_other_row():
    towns = [StrEnum("Town", {"AYR": "Ayr"}).AYR, *["Ayr", "Bath"] * 500]
    found = encoded(pd.DataFrame({"x": pd.array(towns, "string[python]")}))
    assert found.sum().to_dict() == {"x=Ayr": 501, "x=Bath": 500, "x (other)": 0}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "hold",
    [
        lambda x: pl.DataFrame({"x": x}),
        lambda x: pa.table({"x": x}),
        lambda x: np.ma.masked_invalid(x[:, None]),
        lambda x: np.array([[pd.NA], [x[1]]]),
    ],
    ids=["polars", "Arrow", "masked", "objects"],
)
def test_no_kind_of_gap_raises_or_warns(hold):
    x = np.ones(2, np.float32)
    x.view(np.uint32)[0] = 0x7FA00000  # a signalling NaN
    assert_array_equal(encoded(hold(x), omit_nan=True), [[np.nan], [1]])


@pytest.mark.parametrize("dtype", [int, object, "category"])
def test_a_column_with_levels_of_none_keeps_its_numbers(dtype):
    frame = pd.DataFrame({"x": [3, 5]}, dtype=dtype)
    assert_array_equal(encoded(frame, levels={"x": None}), [[3], [5]])


def test_large_integers_are_read_alike_with_and_without_a_gap():
    for hold in pa.table, pl.DataFrame:
        tables = (hold({"x": [2**60 + 1, last]}) for last in (1, None))
        assert {encoded(X, omit_nan=True).x[0] for X in tables} == {2.0**60}


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas, pa.table])
def test_dates_are_refused_by_name(hold):
    frame = pd.DataFrame({"a": ["x"], "day": pd.to_datetime(["2020-01-01"])})
    with pytest.raises(TypeError, match="'day' of X holds dates"):
        Table.read(hold(frame))


TRUTH = {
    "year": 0.1,
    "smokes": 1,
    "size=medium": 0,
    "size=large": 2,
    "town=Bath": 0,
    "town=Cork": -1,
    "town (other)": 3,
}


def regressor(epsilon=4.0, **params):
    return PrivateSCORegressor(epsilon, random_state=0, **params)


def coefficients(model):
    return dict(zip(model.coef_names_, model.coef_.ravel(), strict=True))


@pytest.mark.parametrize("hold", [pd.DataFrame, as_polars, pa.table])
def test_a_model_names_its_coefficients(hold):
    frame, y = survey()
    if hold is pa.table:
        frame = frame.astype({"size": "string"})
    model = regressor(levels={"size": SIZES} if hold is pa.table else None)
    found = coefficients(model.fit(hold(frame), y))
    assert found.pop("size (other)", 0) == 0
    assert found == pytest.approx(TRUTH, abs=0.2)
    assert model.score(hold(frame), y) > 0.75
    assert b"village" not in pickle.dumps(model)
    assert b"_frames" not in pickle.dumps(model)


@pytest.mark.parametrize("groups", [None, np.arange(6000)[::-1]])
def test_gaps_tend_to_least_squares_with_flags(groups):
    frame, y = survey(gaps=0.3)
    model = regressor(1e9, nan_policy="omit", levels={"town": ["Ayr", "Bath", "Cork"]})
    model.fit(frame, y, groups=groups)
    A = np.hstack([encoded(frame, omit_nan=True).fillna(0), frame.isna()])
    assert_allclose(model.predict(frame), LinearRegression().fit(A, y).predict(A), 1e-4)
    assert model.coef_names_[-1] == "town (missing)"


def test_flags_are_there_without_gaps_and_do_no_harm():
    frame, y = survey()
    model = regressor(nan_policy="omit").fit(frame, y)
    flags = {f"{name} (missing)": 0 for name in frame}
    assert coefficients(model) == pytest.approx(TRUTH | flags, abs=0.2)
    empty = frame[:1].mask(np.ones((1, 4), bool))
    assert abs(model.predict(empty)[0] - y.mean()) < y.std()


def test_new_rows_are_matched_by_value():
    frame, y = survey()
    labels = np.where(y > np.median(y), "high", "low")
    model = PrivateSCOClassifier(4.0, random_state=0).fit(frame, labels)
    assert model.score(frame, labels) > 0.8
    new = frame[:5].assign(town="Derry")  # as the villages, which are pooled
    reversed_levels = new["size"].cat.reorder_categories(SIZES[::-1])
    for X in new.assign(size=reversed_levels), new.astype(object), pa.table(new):
        assert_array_equal(model.predict_proba(X), model.predict_proba(frame[:5]))
    with pytest.raises(TypeError, match="'year' of X holds labels"):
        model.predict(new.assign(year="1970"))
    with pytest.raises(TypeError, match="data frame"):
        model.predict(new.to_numpy())
    with pytest.raises(ValueError, match="feature names"):
        model.predict(new[new.columns[::-1]])


def test_bounds_go_by_name():
    model = regressor(bounds={"year": (1950, 2000)}).fit(*survey())
    assert "units" not in model.privacy_spent_.releases
    assert coefficients(model) == pytest.approx(TRUTH, abs=0.2)


def test_a_categorical_with_no_levels_has_its_own_gaps():
    frame, y = survey()
    frame = frame[["year"]].assign(note=pd.Categorical([None] * len(y)))
    for X in frame, frame[["note"]]:
        with pytest.warns(PrivacyWarning):
            model = regressor(nan_policy="omit").fit(X, y)
        assert model._encoded(X, model.location_)[:, -1].all()


def test_a_column_with_no_common_level_is_named():
    frame, y = survey()
    with pytest.warns(PrivacyWarning, match="No level of column 'town'"):
        model = regressor().fit(frame.assign(town=[f"id {k}" for k in range(6000)]), y)
    assert model.score(frame, y) > 0.5


@pytest.mark.parametrize(
    ("params", "gaps", "message"),
    [
        ({}, 0.1, "NaN"),
        ({"delta": 0}, 0, "column 'town' can't be selected"),
        ({"bounds": {"age": (0, 1)}}, 0, "'age'"),
        ({"levels": {"age": [1]}}, 0, "'age'"),
        ({"levels": {"town": "Ayr"}}, 0, "must be a list"),
        ({"levels": {"town": ["Ayr", "Ayr"]}}, 0, "no repeat"),
    ],
)
def test_a_refused_frame_costs_nothing(params, gaps, message):
    budget = PrivacyBudget(10.0)
    with pytest.raises(ValueError, match=message):
        regressor(budget=budget, **params).fit(*survey(gaps=gaps))
    assert budget.n_fits == 0


@pytest.mark.parametrize("groups", [None, np.arange(6000) // 2 % 2999])
@sweep("hold", [pd.DataFrame, as_polars, pa.table])
def test_a_search_selects_levels_once(hold, groups):
    frame, y = survey(gaps=0.02)
    model = PrivateSCORegressor(nan_policy="omit")
    search = PrivateSearchCV(model, {"alpha": [100, 0]}, epsilon=4, random_state=0)
    best = search.fit(hold(frame), y, groups=groups).best_estimator_
    assert best.levels["town"] == ["Ayr", "Bath", "Cork"]
    assert "levels" in search.privacy_spent_.releases
    assert "levels" not in best.privacy_spent_.releases
    assert search.score(hold(frame), y) > 0.7


@pytest.mark.parametrize("town", ["Ayr", 1.0])
def test_the_refusal_of_a_gap_names_the_remedy_and_no_column(town):
    frame = pd.DataFrame({"age": [np.nan, 30, 40], "town": town})
    model = PrivateSCORegressor(budget=PrivacyBudget(1.0))
    with pytest.raises(ValueError, match=r"contains NaN.*nan_policy='omit'") as error:
        model.fit(frame, [1, 2, 3])
    assert "age" not in str(error.value)
    assert model.budget.n_fits == 0
