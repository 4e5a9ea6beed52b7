"""Raw frames in private estimators: booleans, categories, text and gaps."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sklearn_robust._estimators._private._frames import Table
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


def test_large_integers_are_read_alike_with_and_without_a_gap():
    for hold in pa.table, pl.DataFrame:
        tables = (hold({"x": [2**60 + 1, last]}) for last in (1, None))
        assert {encoded(X, omit_nan=True).x[0] for X in tables} == {2.0**60}


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas, pa.table])
def test_dates_are_refused_by_name(hold):
    frame = pd.DataFrame({"a": ["x"], "day": pd.to_datetime(["2020-01-01"])})
    with pytest.raises(TypeError, match="'day' of X holds dates"):
        Table.read(hold(frame))
