"""Private tables against pandas: descriptives, group means, and raw frames' means."""

import pickle
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from sklearn_robust import PrivateHeavyTailedMean, private_describe, private_group_means
from sklearn_robust._private import _grouping
from sklearn_robust._private._table import _gathered
from sklearn_robust.plot import DescriptionDisplay
from sklearn_robust.privacy import PrivacyBudget, PrivacyWarning

pytestmark = pytest.mark.filterwarnings("ignore:With `random_state` set")
QUIET = pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
NUMERIC = ["age", "cost", "visits"]


def survey(n, seed=0):
    rng = np.random.default_rng(seed)
    arm = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    return pd.DataFrame(
        {
            "arm": np.array(["a", "b", "c"])[arm],
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(40 + 5 * arm, 12)),
            "cost": (rng.random(n) < 0.4) * rng.lognormal(5 + arm / 2, 1),
            "visits": rng.poisson(2.2 + arm),
            "smokes": rng.random(n) < 0.1 + arm / 10,
            "town": rng.choice(["north", "south"], n, p=[0.7, 0.3]),
        }
    )


FRAME = survey(12_000)


def described(*args, seed=0, **params):
    table = pd.DataFrame(private_describe(*args, random_state=seed, **params))
    return table.set_index(["group", "column", "statistic"])


def by_pandas(frame):
    figures, first = {}, frame[frame.arm == "a"]
    for key, rows in frame.groupby("arm"):
        figures[key, "", "size"] = len(rows)
        for name in NUMERIC:
            x = rows[name]
            figures |= {(key, name, s): v for s, v in x.describe().items()}
            for q in 0.25, 0.5, 0.75:
                figures[key, name, f"{q:.0%}"] = np.nanquantile(
                    x, q, method="inverted_cdf"
                )
            figures[key, name, "mean difference"] = (
                rows[name].mean() - first[name].mean()
            )
        for name in "smokes", "town":
            shares = rows[name].value_counts(normalize=True)
            figures |= {(key, name, f"share of {s}"): v for s, v in shares.items()}
        figures[key, "town", "share of (other)"] = 0
        figures |= {(key, name, "missing"): rows[name].isna().sum() for name in rows}
    return pd.Series(figures)


def test_with_little_noise_it_is_what_pandas_gives():
    found = described(FRAME, "arm", epsilon=1e6)
    assert len(found) == 3 * (1 + 3 * 6 + 3 + 4) + 2 * 3
    assert_allclose(found.estimate, by_pandas(FRAME)[found.index], 0.02, 0.02)


@pytest.mark.slow
def test_every_kind_of_figure_is_covered_and_the_large_groups_closely():
    population, covered = by_pandas(survey(400_000, 99)), []
    for seed in range(25):
        frame = survey(12_000, seed)
        found = described(frame, "arm", seed=seed)
        counts = found.index.isin(["size", "missing"], level="statistic")
        truth = np.where(
            counts, *(t[found.index] for t in (by_pandas(frame), population))
        )
        covered.append((found.lower <= truth) & (truth <= found.upper))
        assert ((found.lower <= found.estimate) & (found.estimate <= found.upper)).all()
    assert pd.concat(covered).groupby("statistic").mean().min() >= 0.88
    widths = (found.upper - found.lower)["a"]
    assert widths["age"][["mean", "50%"]].max() < 4
    assert widths["smokes", "share of True"] < 0.025
    assert_array_equal(found.loc["a", "cost", "25%"], 0)
    assert found.estimate["a", "visits", "50%"] == 2


@pytest.mark.parametrize("holder", [pl.from_pandas, pa.Table.from_pandas])
def test_any_frame_gives_the_same_table(holder):
    pd.testing.assert_frame_equal(
        described(holder(FRAME), "arm"), described(FRAME, "arm")
    )


def test_the_table_prints_its_guarantee_and_costs_one_fit():
    budget, before = PrivacyBudget(1.0), FRAME.copy()
    table = pickle.loads(
        pickle.dumps(private_describe(FRAME, budget=budget, level=0.9))
    )
    assert list(table) == ["group", "column", "statistic", "estimate", "lower", "upper"]
    assert set(table.group) == {"all"}
    assert "90% intervals" in repr(table)
    assert "each row: (ε = 1, δ = 1e-06)" in repr(table)
    assert budget.n_fits == 1
    pd.testing.assert_frame_equal(FRAME, before)


def test_groups_of_several_columns_are_selected_or_given():
    frame = FRAME[["arm", "smokes", "visits"]].assign(
        dose=np.arange(12_000) % 2 * 95 + 5
    )
    frame.loc[:4, "arm"] = "secret"
    frame.loc[5:9, "dose"] = np.nan
    by, exact = (
        ["dose", "arm", "smokes"],
        frame.groupby(["dose", "arm", "smokes"]).size(),
    )
    sizes = described(frame, by, epsilon=5).xs("size", level="statistic").droplevel(1)
    assert list(sizes.index) == [key for key in exact.index if key[1] != "secret"]
    assert_allclose(sizes.estimate, exact[list(sizes.index)], atol=25)
    keys = [(100, "b", True), (5, "a", False)]
    sizes = described(frame, by, keys=keys, delta=0, epsilon=9).xs(
        "size", level="statistic"
    )
    assert_allclose(sizes.estimate, exact[keys], atol=25)


def test_an_array_is_grouped_by_position_and_left_as_it_was():
    X = np.column_stack([np.arange(6000) % 2 * 7, np.arange(6000) % 2 + 10.0])
    before, found = X.copy(), described(X, 0, bounds={1: (0, 20)})
    assert_allclose(found.estimate[:, "x1", "mean"][[0, 7]], [10, 11], atol=0.1)
    assert_array_equal(X, before)


def test_what_does_not_show_is_named_and_not_made_up():
    with pytest.warns(PrivacyWarning, match="age for nobody") as caught:
        table = private_describe(FRAME[["arm", "age"]], "arm", keys=["a", "nobody"])
    assert caught[0].filename == __file__
    lost = (table.group == "nobody") & (table.statistic == "mean")
    assert (table.lower[lost], table.upper[lost]) == (-np.inf, np.inf)
    with pytest.warns(PrivacyWarning, match="age for any group"):
        table = private_describe(FRAME[["arm", "age"]][:20], "arm")
    assert pd.DataFrame(table).empty
    assert "too small to show" in repr(table)


@QUIET
@pytest.mark.parametrize("bounds", [None, (-1e308, 1e308), (0, 1)])
@pytest.mark.parametrize("n", [1, 300, 5000])
def test_odd_columns_give_ordered_figures(n, bounds):
    x = np.random.default_rng(0).standard_normal((n, 1))
    X = x * [1e300, 1e-300, 0, np.nan, 1] + [0, 0, 7, 0, 1.7e9]
    found = described(X, bounds=bounds)
    assert np.isfinite(found.estimate).all()
    assert ((found.lower <= found.estimate) & (found.estimate <= found.upper)).all()
    means = found.xs("mean", level="statistic").iloc[[0, 1, 2, 4]]
    truth = X.clip(*bounds or (None, None)).mean(axis=0)[[0, 1, 2, 4]]
    assert ((means.lower <= truth) & (truth <= means.upper)).all()


def test_each_person_counts_as_one():
    frame, ids = FRAME[["arm", "visits"]].copy(), np.minimum(np.arange(12_000), 6000)
    frame.loc[6000:, "visits"] = 50
    own = frame[:6000].groupby("arm").visits.agg(["size", "mean"])
    table = private_describe(frame, "arm", groups=ids, epsilon=20)
    assert "each person" in repr(table)
    assert_allclose(table.estimate[table.statistic == "size"], own["size"], atol=12)
    assert_allclose(table.estimate[table.statistic == "mean"], own["mean"], atol=0.15)
    table = private_group_means(
        frame[["visits"]], frame.arm, keys=own.index, groups=ids, epsilon=20
    )
    assert_allclose(table.estimate, own["mean"], atol=0.15)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"by": "nothing"}, "`by` must name"),
        ({"by": FRAME.arm}, "`by` must name"),
        ({"by": [*FRAME]}, "leave one"),
        ({"keys": ["a"]}, "needs `by`"),
        ({"by": "arm", "keys": ["a", "a"]}, "distinct"),
        ({"by": ["arm", "town"], "keys": ["a"]}, "a label for each"),
        ({"bounds": {"nothing": (0, 1)}}, "bounds"),
        ({"groups": [1, 2]}, "an id for each"),
        ({"delta": 0}, "can't be selected"),
    ],
)
def test_a_refusal_costs_nothing(params, message):
    budget = PrivacyBudget(5.0)
    with pytest.raises(ValueError, match=message):
        private_describe(FRAME, budget=budget, **params)
    assert budget.n_fits == 0


@QUIET
def test_the_display_draws_each_estimate_and_keeps_names_as_text():
    frame = FRAME[["arm", "age", "town"]].rename(columns={"age": r"$\oops$"})
    table = private_describe(frame, "arm", keys=["a", r"$\b$"])
    display = DescriptionDisplay(table).plot()
    display.figure_.canvas.draw()
    assert [ax.get_title() for ax in display.axes_] == [r"$\oops$", "town"]
    own = (table.group == "a") & np.isin(table.statistic, ["mean", "25%", "50%", "75%"])
    assert_array_equal(display.axes_[0].lines[0].get_xdata(), table.estimate[own])
    plt.close(display.figure_)


def test_large_groups_get_ends_of_their_own():
    by = np.arange(20_000) % 2
    X = np.random.default_rng(0).exponential(np.where(by, 1000, 1))[:, None]
    for seed in range(5):
        table = private_group_means(X, by, keys=[0, 1], random_state=seed)
        assert_allclose(table.estimate, [1, 1000], rtol=0.1)


def test_a_small_costly_group_is_not_flattened():
    rng, found = np.random.default_rng(0), []
    by = np.arange(20_000) < 400
    for seed in range(20):
        X = rng.lognormal(np.where(by, 1.5, 0), 1.2)[:, None] / np.exp(0.72)
        table = private_group_means(X, by, keys=[True, False], random_state=seed)
        found.append([table.lower[0], table.estimate[0], table.upper[0]])
    lower, estimate, upper = np.transpose(found) / np.exp(1.5)
    assert np.mean((lower < 1) & (upper > 1)) >= 0.9
    assert np.median(estimate) > 0.75


@pytest.mark.parametrize(
    ("holder", "width"),
    [(np.asarray, 0.01), (lambda X: 1.0 * X, 0.035), (sparse.csr_array, 0.01)],
)
def test_a_rate_of_one_percent_by_group(holder, width):
    X, by = (np.arange(20_000) % 101 == 0)[:, None], np.arange(20_000) % 4
    tables = [
        private_group_means(holder(X), by, keys=range(4), random_state=s)
        for s in range(8)
    ]
    assert_allclose(np.mean([t.estimate for t in tables]), 0.01, rtol=0.2)
    assert np.median([t.upper - t.lower for t in tables]) < width


@pytest.mark.slow
@pytest.mark.parametrize("params", [{}, {"clip_radius": 1.0}, {"clip": "coordinate"}])
@pytest.mark.parametrize("d", [1, 4, 20])
def test_with_bounds_a_thin_far_tail_is_covered(d, params):
    rng, limits = np.random.default_rng(0), []
    for seed in range(20):
        X = rng.uniform(0, 2, (3000, d))
        X[rng.random(3000) < 0.002, 0] = 1000
        mean = PrivateHeavyTailedMean(
            bounds={0: (0, 1000)}, random_state=seed, **params
        )
        limits.append(mean.fit(X).confidence_interval()[0])
    low, high = np.transpose(limits)
    assert np.mean((low < 2.998) & (high > 2.998) & (high < low + 200)) >= 0.95
    assert np.median(high - low) < 25 * np.sqrt(d)


@pytest.mark.parametrize("holder", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("groups", [None, np.arange(12_000) // 2])
def test_the_mean_of_a_raw_frame(holder, groups):
    frame = FRAME[["age", "smokes", "town"]].copy()
    frame.loc[0, "town"] = "secret"
    mean = PrivateHeavyTailedMean(
        5, nan_policy="omit", bounds={"age": (0, 120)}, random_state=0
    )
    table = mean.fit(holder(frame), groups=groups).summary()
    terms = ["age", "smokes", "town=north", "town=south", "town (other)"]
    assert list(table.column) == terms
    exact = pd.get_dummies(frame).astype(float).iloc[:, [0, 1, 2, 4, 3]]
    assert ((table.lower <= exact.mean()) & (exact.mean() <= table.upper)).all()
    assert (table.upper - table.lower < [0.8, *[0.025] * 4]).all()
    assert b"secret" not in pickle.dumps(mean)
    centred = pickle.loads(pickle.dumps(mean)).transform(holder(frame))
    assert_allclose(mean.inverse_transform(centred), exact, atol=1e-12)
    assert mean.row_weights(holder(frame)).mean() > 0.9
    assert -0.5 < mean.score(holder(frame)) < 0


@pytest.mark.parametrize("column", [0, 1])
def test_no_warning_says_that_an_entry_is_missing(column):
    X = np.column_stack([np.arange(3000) % 2, np.arange(3000.0)])
    X.view(np.uint64)[0, column] = 0x7FF00000000007A2  # R's NA, a signalling NaN
    with np.errstate(all="raise"):
        assert len(described(X, 0, epsilon=5)) == 2 * 7 + 1


def test_labels_that_are_equal_make_one_group():
    keys = pd.Series([True, 1, 2, "a", "a", "a"] * 500, dtype=object)
    found = described(pd.DataFrame({"key": keys, "x": True}), "key", epsilon=20)
    sizes = found.estimate.xs("size", level="statistic").droplevel(1)
    assert sizes.to_dict() == pytest.approx({1: 1000, 2: 500, "a": 1500}, abs=20)


@pytest.mark.parametrize(("delta", "n_levels"), [(1e-6, 300), (0, 50)])
def test_noise_makes_up_no_group_among_many_empty_ones(delta, n_levels):
    key = pd.Categorical([7] * 3000, range(n_levels))
    frame = pd.DataFrame({"a": key, "b": key, "x": True})
    table = private_describe(frame, ["a", "b"], delta=delta, random_state=0)
    assert set(table.group) == {(7, 7)}


def test_too_many_keys_are_refused(monkeypatch):
    monkeypatch.setattr(_grouping, "MAX_RELEASED", 5)
    budget, by = PrivacyBudget(5.0), ["arm", "smokes"]
    with pytest.raises(ValueError, match="form 6 keys"):
        private_describe(FRAME.astype({"arm": "category"}), by, budget=budget)
    assert budget.n_fits == 0
    with pytest.raises(ValueError, match="form 6 keys"):  # once they are selected
        private_describe(FRAME, by)


@pytest.mark.parametrize(
    ("n_levels", "error"), [(0, ValueError), (200_000, MemoryError)]
)
def test_a_mean_refuses_declared_levels_at_no_cost(n_levels, error):
    column = pd.Categorical.from_codes(np.full(10**6, -1), range(n_levels))
    mean = PrivateHeavyTailedMean(nan_policy="omit", budget=PrivacyBudget(5.0))
    with pytest.raises(error, match=r"no level|Encoding X"):
        mean.fit(pd.DataFrame({"code": column}))
    assert mean.budget.n_fits == 0


def test_the_legend_ignores_what_the_axes_held():
    figure, ax = plt.subplots()
    ax.axvline(40, color="black")
    DescriptionDisplay(private_describe(FRAME[["arm", "age"]], "arm")).plot(ax)
    assert [own.get_color() for own in ax.get_legend().get_lines()] == [
        "C0",
        "C1",
        "C2",
    ]
    plt.close(figure)


BIG = [2**53, 2**53 + 1, 2**62 + 1]


@pytest.mark.parametrize(
    "hold",
    [
        lambda frame: frame,
        lambda frame: frame.astype({"id": "Int64"}).shift(1),
        lambda frame: frame.astype({"id": object}),
        lambda frame: pl.from_pandas(frame).shift(1),
        lambda frame: pl.from_pandas(frame).cast({"id": pl.Decimal(38, 0)}),
        lambda frame: pa.Table.from_pandas(frame.astype({"id": "Int64"}).shift(1)),
        lambda frame: frame.to_numpy(),
        lambda frame: [[key, x / 1] for key, x in frame.to_numpy().tolist()],
    ],
)
@pytest.mark.parametrize("keys", [None, BIG])
def test_keys_that_floats_would_merge_stay_apart(hold, keys):
    X = hold(pd.DataFrame({"id": BIG * 500, "x": [10, 20, 30] * 500}))
    by = 0 if isinstance(X, list | np.ndarray) else "id"
    table = private_describe(X, by, keys=keys, epsilon=100, random_state=0)
    means = table.statistic == "mean"
    assert table.group[means].tolist() == BIG
    assert_allclose(table.estimate[means], [10, 20, 30], atol=1)


def test_a_small_groups_deviation_reaches_as_far_as_the_columns_tail():
    law, covered = stats.lognorm(2), []
    for seed in range(20):
        X = np.column_stack(
            [np.arange(20_000) < 300, law.rvs(20_000, random_state=seed)]
        )
        found = described(X, 0, keys=[0, 1], seed=seed)
        covered.append(found.upper[1, "x1", "std"] > law.std())
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("order", ["C", "F"])
def test_no_group_takes_a_copy_of_the_whole_table(order):
    X, rows = np.arange(3e5).reshape((-1, 3), order=order), np.array([7, 3, 500])
    tracemalloc.start()
    found = _gathered(X, rows, [2, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, X[np.ix_(rows, [2, 0])].T)
    assert peak < X.nbytes / 10
