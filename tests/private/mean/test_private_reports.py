"""Private statistics to publish: intervals, few rows, bounds, people and groups."""

import pickle

import numpy as np
import pandas as pd
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    private_group_means,
)
from sklearn_robust.datasets import make_contaminated
from sklearn_robust.privacy import BudgetExceededError, PrivacyBudget, PrivacyWarning

pytestmark = pytest.mark.filterwarnings("ignore:With `random_state` set")
QUIET = pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")

NORMAL = np.random.default_rng(0).standard_normal((20000, 3))
LAWS = {
    "normal": stats.norm(1990, 12),
    "log-normal": stats.lognorm(1.2),
    "Pareto": stats.pareto(2.5),
    "left tail": stats.weibull_max(0.7),
    "indicator": stats.bernoulli(0.3),
}


def fit(X, seed=0, **params):
    return PrivateHeavyTailedMean(random_state=seed, **params).fit(X)


def rmse(X, truth, runs=20, **params):
    errors = [fit(X, seed, **params).location_ - truth for seed in range(runs)]
    return np.sqrt(np.sum(np.square(errors)) / runs)


@pytest.mark.slow
@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_intervals_cover_and_are_not_much_wider_than_the_usual(law):
    samples = law.rvs((80, 3000, 1), random_state=0)
    low, high = np.vstack(
        [fit(X, s).confidence_interval() for s, X in enumerate(samples)]
    ).T
    assert np.mean((low <= law.mean()) & (law.mean() <= high)) >= 0.9
    assert np.median(high - low) <= 2.5 * 2 * 1.96 * law.std() / np.sqrt(3000)


@pytest.mark.parametrize("level", [0.5, 0.99])
def test_with_no_noise_the_interval_is_the_usual_one(level):
    X = np.column_stack(
        [np.exp(NORMAL[:, 0]), 1.4 * np.sign(NORMAL[:, 1]), NORMAL[:, 2]]
    )
    expected = stats.ttest_1samp(X, 0).confidence_interval(level)
    found = fit(X, epsilon=1e8).confidence_interval(level)
    assert_allclose(found, np.transpose(expected), atol=2e-4)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_one_column_of_a_wide_table_gets_an_interval_for_its_own_tail(holder):
    X = np.random.default_rng(0).standard_normal((10_000, 30))
    X[::80, 0] = -999
    for seed in range(5):
        low, high = fit(holder(X), seed).confidence_interval().T
        assert low[0] < X[:, 0].mean() < high[0]
        assert np.median(high - low) < 0.15


MOSTLY_TRUE = np.arange(5000)[:, None] % 10 > 0


@QUIET
@pytest.mark.parametrize(
    ("X", "params"),
    [
        (MOSTLY_TRUE[:400], {}),
        (MOSTLY_TRUE[:1500], {"scale": 0.3}),
        (MOSTLY_TRUE, {"delta": 0, "bounds": (0, 1)}),
        (1990 + np.arange(400)[:, None] % 31, {"scale": 10}),
        (np.exp(5 + NORMAL[:400, :1]), {"scale": 300}),
        (~MOSTLY_TRUE[:500] * np.exp(NORMAL[:500]), {"bounds": (0, 30)}),
    ],
)
def test_a_minority_that_noise_hides_gives_no_confident_miss(X, params):
    low, high = np.transpose(
        [fit(X, s, **params).confidence_interval() for s in range(20)]
    )
    truth = X.mean(axis=0)[:, None]
    assert np.mean((low <= truth) & (truth <= high)) >= 0.85


@QUIET
def test_a_column_that_is_mostly_one_odd_number_gives_no_confident_miss():
    X = NORMAL[:600].copy()
    X[:, 0] = np.where(np.arange(600) % 7, 37.3, 50 + 20 * X[:, 0])
    low, high = np.transpose([fit(X, s).confidence_interval()[0] for s in range(30)])
    assert np.mean((low <= X[:, 0].mean()) & (X[:, 0].mean() <= high)) >= 0.9


def test_the_summary_shows_an_interval_beside_a_large_offset():
    fitted = fit(1.7e9 + 1000 * NORMAL[:, :1])
    printed = [float(x) for x in repr(fitted.summary()).splitlines()[1].split()[2:]]
    assert_allclose(printed, fitted.confidence_interval()[0], rtol=0, atol=1)


def test_a_radius_of_ones_own_gets_the_moment_bound():
    X = stats.pareto(3).rvs((20000, 1), random_state=0)
    low, high = fit(X, center=1.5, scale=0.87, clip_radius=1.0).confidence_interval()[0]
    assert low < 1.5 < high < 1.7


def test_a_column_that_is_not_seen_is_named():
    rare = (NORMAL[:2000, 0] > 1.8) * np.exp(7 + NORMAL[:2000, 1])
    frame = pd.DataFrame({"age": 40 + 9 * NORMAL[:2000, 2], "inpatient": rare})
    with pytest.warns(PrivacyWarning, match="column 'inpatient'"):
        fitted = fit(frame, rho=0.005)
    with pytest.warns(PrivacyWarning, match="column 'inpatient'") as caught:
        age, inpatient = fitted.confidence_interval()
    assert caught[0].filename == __file__
    assert_array_equal(inpatient, [-np.inf, np.inf])
    assert 35 < age[0] < 40 < age[1] < 45


@QUIET
def test_rows_that_no_ball_reaches_get_no_interval():
    fitted = fit(1e30 + 1e15 * NORMAL[:2000], center=0, scale=1)
    assert np.isinf(fitted.confidence_interval()).all()


def test_the_summary_prints_the_guarantee_and_spends_nothing():
    budget = PrivacyBudget(5.0)
    fitted = fit(pd.DataFrame(NORMAL, columns=[*"abc"]), budget=budget)
    table = pickle.loads(pickle.dumps(fitted.summary(0.9)))
    frame = pd.DataFrame(table).set_index("column")
    assert (list(frame.index), list(frame)) == (
        [*"abc"],
        ["estimate", "lower", "upper"],
    )
    assert_array_equal(frame[["lower", "upper"]], fitted.confidence_interval(0.9))
    assert "90% intervals" in repr(table)
    assert "each row: (ε = 1, δ = 1e-06)" in repr(table)
    assert budget.n_fits == 1


def test_a_skewed_column_is_near_the_best_cap_in_hindsight():
    X = np.exp(1.2 * NORMAL[:3000, :1])
    best = min(
        np.hypot(X.clip(0, cap).mean() - X.mean(), cap / 3000 / np.sqrt(2 * 0.005))
        for cap in np.geomspace(3, 100)
    )
    assert rmse(X, X.mean(), 40, rho=0.005) < 2 * best


@QUIET
@pytest.mark.parametrize(("shape", "most"), [((200, 50), 1.6), ((500, 50), 0.8)])
def test_few_rows_far_from_zero_and_knowledge_that_helps(shape, most):
    X = 10 + np.random.default_rng(0).standard_normal(shape)
    untold = rmse(X, 10, 40, rho=0.5)
    assert untold < most
    for known in (
        {"scale": 1},
        {"center": 10},
        {"bounds": (5, 15)},
        {"bounds": (-1e4, 1e4)},
    ):
        assert rmse(X, 10, 40, rho=0.5, **known) < 1.1 * untold


def test_a_year_beside_amounts_in_a_small_table():
    X = np.column_stack(
        [np.exp(NORMAL[:1200, :2]), np.round(2000 + 9 * NORMAL[:1200, 2])]
    )
    assert_allclose(fit(X).location_, X.mean(axis=0), atol=2)


def test_with_very_few_rows_bounds_give_the_textbook_mechanism():
    X = np.linspace(-5, 20, 40)[:, None]
    fitted = fit(X, rho=0.02, bounds=(0, 10))
    assert list(fitted.privacy_spent_.releases)[-1] == "mean"
    assert_allclose(fitted.noise_scale_, 10 / 40 / np.sqrt(2 * 0.02), rtol=0.05)
    low, high = fitted.confidence_interval()[0]
    assert 0 <= low < X.clip(0, 10).mean() < high <= 10


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_bounds_cut_the_entries_and_save_a_rare_column(holder):
    X = np.column_stack([NORMAL[:, 0] > 3, np.exp(NORMAL[:, 1])])
    fitted = fit(holder(X), bounds=(0, [1, 2]))
    low, high = fitted.confidence_interval().T
    expected = X.clip(0, 2).mean(axis=0)
    assert ((low < expected) & (expected < high) & (high - low < 0.04)).all()


@pytest.mark.parametrize(
    "bounds", [(1, 0), (0, 1, 2), (0, [1, 2]), (0, np.inf), (0, None), (1, 1)]
)
def test_bad_bounds_cost_nothing(bounds):
    budget = PrivacyBudget(5.0)
    with pytest.raises(ValueError, match="bounds"):
        fit(NORMAL, bounds=bounds, budget=budget)
    assert budget.n_fits == 0


@pytest.mark.parametrize("n", [1500, 20000])
def test_missing_entries_are_omitted(n):
    X = np.column_stack([2000 + 9 * NORMAL[:n, 0], np.exp(NORMAL[:n, 1])])
    X[np.random.default_rng(1).random(X.shape) < [0.3, 0.5]] = np.nan
    fitted = fit(pd.DataFrame(X).convert_dtypes(), nan_policy="omit")
    low, high = fitted.confidence_interval().T
    truth = np.nanmean(X, axis=0)
    assert ((low < truth) & (truth < high) & np.isfinite(high - low)).all()
    assert (
        abs(fitted.location_ - truth) < 10 * np.nanstd(X, axis=0) / np.sqrt(n)
    ).all()
    assert fitted.row_weights(X).mean() > 0.9
    assert -0.1 < fitted.score(X) < 0
    with pytest.raises(ValueError, match="NaN"):
        fit(X)
    with pytest.raises(ValueError, match="infinity"):
        fit(np.nan_to_num(X, nan=np.inf), nan_policy="omit")


@pytest.mark.parametrize("n", [1500, 20000])
def test_intervals_with_missing_entries_are_narrow(n):
    X = np.column_stack([2000 + 9 * NORMAL[:n, 0], np.exp(NORMAL[:n, 1])])
    X[np.random.default_rng(1).random(X.shape) < [0.3, 0.5]] = np.nan
    low, high = fit(X, nan_policy="omit").confidence_interval().T
    usual = np.nanstd(X, axis=0) * 4 / np.sqrt(n / 2)
    assert (high - low < 6 * usual).all()


def test_a_column_with_no_entries_is_unknown_and_no_error():
    with pytest.warns(PrivacyWarning, match="column 1"):
        fitted = fit(NORMAL * [1, np.nan, 1], nan_policy="omit")
    assert_allclose(fitted.location_, 0, atol=0.05)


IDS = np.random.default_rng(0).permutation(np.arange(20000) // 5)


@pytest.mark.parametrize("holder", [pd.DataFrame, sparse.csr_array])
def test_the_mean_over_people(holder):
    X, ids = np.exp(NORMAL), np.maximum(IDS, 1000)
    X[ids == 1000] += 3
    own = pd.DataFrame(X).groupby(ids).mean()
    fitted = PrivateHeavyTailedMean(random_state=0)
    fitted.fit(holder(X), groups=[f"{i:05}" for i in ids])
    assert_allclose(fitted.location_, fit(own).location_)
    assert (fitted.privacy_spent_.unit, len(fitted.weights_)) == ("person", 3000)
    assert "each person" in repr(fitted.summary())


def test_models_of_people_through_metadata_routing():
    y = NORMAL @ [1, -1, 0.5] + np.random.default_rng(1).standard_normal(20000)
    for private, plain, target in (
        (PrivateSCORegressor(), LinearRegression(), y),
        (PrivateSCORegressor(loss="huber"), LinearRegression(), y),
        (PrivateSCOClassifier(classes=[False, True]), LogisticRegression(), y > 0),
    ):
        with config_context(enable_metadata_routing=True):
            private.set_params(random_state=0).set_fit_request(groups=True)
            make_pipeline(private).fit(NORMAL, target, groups=IDS)
        assert private.privacy_spent_.unit == "person"
        best = plain.fit(NORMAL, target).score(NORMAL, target)
        assert private.score(NORMAL, target) > best - 0.01


def test_a_person_with_most_of_the_rows_counts_as_one():
    y, ids = NORMAL[:, 0].copy(), np.minimum(np.arange(20000), 5000)
    y[5000:] *= -1
    model = PrivateSCORegressor(random_state=0).fit(NORMAL, y, groups=ids)
    assert_allclose(model.coef_, [1, 0, 0], atol=0.05)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"groups": IDS[:5]}, "an id for each"),
        ({"groups": [None, *IDS[1:]]}, "none missing"),
        ({"groups": np.where(IDS, IDS, np.nan)}, "NaN"),
        ({"groups": [np.nan, *map(str, IDS[1:])]}, "NaN"),
        (
            {"groups": np.where(IDS, IDS.astype("M8[D]"), np.datetime64("NaT", "D"))},
            "NaT",
        ),
        ({"groups": ["1", *IDS[1:]]}, "all numbers or all strings"),
        ({"groups": IDS, "sources": IDS % 5}, "not both"),
    ],
)
@pytest.mark.parametrize("kind", [PrivateHeavyTailedMean, PrivateSCORegressor])
def test_bad_groups_cost_nothing(kind, params, message):
    budget = PrivacyBudget(5.0)
    with pytest.raises((TypeError, ValueError), match=message):
        kind(budget=budget).fit(NORMAL, NORMAL[:, 0], **params)
    assert budget.n_fits == 0


def test_a_budget_for_people_refuses_a_search_that_drops_the_groups():
    budget, y = PrivacyBudget(9.0, unit="person"), NORMAL[:, 0]
    model = PrivateSCORegressor(budget=budget)
    with pytest.raises(BudgetExceededError, match="no `groups`"):
        cross_validate(
            model, NORMAL, y, groups=IDS, cv=GroupKFold(2), error_score="raise"
        )
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(groups=True)
        cross_validate(model, NORMAL, y, params={"groups": IDS}, cv=GroupKFold(2))
    assert budget.n_fits == 2
    assert "person" in repr(pickle.loads(pickle.dumps(budget)))


def test_bounds_cut_a_persons_entries_and_not_their_mean():
    X, mean = np.tile([0, 10], 10000)[:, None], PrivateHeavyTailedMean(bounds=(0, 1))
    assert_allclose(mean.fit(X, groups=np.arange(20000) // 2).location_, 0.5, atol=0.01)


def test_what_would_fail_later_is_refused_at_no_cost():
    budget = PrivacyBudget(5.0)
    with pytest.raises(ValueError, match="complete rows"):
        PrivateHeavyTailedMean(nan_policy="omit", budget=budget).fit(
            NORMAL, sources=IDS % 5
        )
    with pytest.raises(MemoryError):
        PrivateSCORegressor(budget=budget).fit(
            sparse.csr_array((20000, 5 * 10**6)), NORMAL[:, 0], groups=IDS
        )
    assert budget.n_fits == 0


@QUIET
def test_extreme_magnitudes_with_bounds_give_a_finite_fit():
    X = np.tile(NORMAL[:3000], 7) * np.r_[1e300, 1e-300, np.ones(19)]
    assert np.isfinite(fit(X, epsilon=5, bounds=(0, 1)).location_).all()
    X, params = (
        np.full((1000, 10), -1e308),
        {"bounds": (-1e308, 1e308), "center": 1e308},
    )
    assert np.isfinite(fit(X, epsilon=0.5, **params).location_).all()


@QUIET
def test_bounds_that_vanish_in_the_given_scale():
    assert 0 <= fit(NORMAL, bounds=(0, 1e-300), scale=1e10).location_.max() <= 1e-300


def test_people_as_sources_are_pointed_to_groups():
    with pytest.warns(PrivacyWarning, match="person-level") as caught:
        PrivateHeavyTailedMean().fit(NORMAL[:3000], sources=np.arange(3000) // 10)
    assert caught[0].filename == __file__


def test_means_by_group_cover_for_the_cost_of_one_fit():
    rng, covered = np.random.default_rng(0), []
    keys, means = ["a", "b", "c"], np.array([10, 30, 20])
    for seed in range(40):
        codes, budget = rng.choice(3, 10000, p=[0.7, 0.2, 0.1]), PrivacyBudget(1.0)
        X = pd.DataFrame({"cost": rng.gamma(0.5, 2 * means[codes])})
        by = pd.Categorical.from_codes(codes, keys)
        table = private_group_means(X, by, keys=keys, budget=budget, random_state=seed)
        covered.append((table.lower < means) & (means < table.upper))
        assert table.upper[0] < table.lower[1]
        assert_allclose(table.count, np.bincount(codes), atol=150)
    assert np.mean(covered, axis=0).min() >= 0.85
    assert (table.count != np.bincount(codes)).any()
    frame = pd.DataFrame(table)
    assert list(frame) == ["key", "column", "count", "estimate", "lower", "upper"]
    assert (list(frame.key), set(frame.column)) == (keys, {"cost"})


@pytest.mark.xfail(
    reason="a small group's short tail can't be told from a long one",
    raises=AssertionError,
    strict=True,
)
def test_intervals_by_group_are_narrow():
    rng, means = np.random.default_rng(0), np.array([10, 30, 20])
    for seed in range(40):
        codes = rng.choice(3, 10000, p=[0.7, 0.2, 0.1])
        X = rng.gamma(0.5, 2 * means[codes])[:, None]
        table = private_group_means(X, codes, keys=[0, 1, 2], random_state=seed)
        assert (table.upper - table.lower < [3, 12, 16]).all()


def test_an_empty_group_is_unknown_and_other_keys_are_in_none():
    by = np.where(NORMAL[:, 0] > 0, "up", "down")
    with pytest.warns(PrivacyWarning, match="x0 for nobody"):
        table = private_group_means(
            NORMAL[:, :1], by, keys=["up", "nobody"], random_state=0
        )
    assert table.lower[0] < np.sqrt(2 / np.pi) < table.upper[0] < 0.85
    assert (table.lower[1], table.upper[1]) == (-np.inf, np.inf)


@QUIET
def test_a_small_group_far_in_the_tail_is_not_given_a_short_interval():
    by = np.arange(20000) < 200
    X = NORMAL[:, :1] + 1000 * by[:, None]
    for seed in range(10):
        table = private_group_means(X, by, keys=[True, False], random_state=seed)
        assert table.lower[0] < 1000 < table.upper[0]


@pytest.mark.parametrize(
    ("by", "keys"), [(IDS, [1, 1]), (IDS, []), (IDS[:9], [1]), (NORMAL, [1])]
)
def test_bad_keys_cost_nothing(by, keys):
    budget = PrivacyBudget(5.0)
    with pytest.raises(ValueError, match=r"`keys`|`by`"):
        private_group_means(NORMAL, by, keys=keys, budget=budget)
    assert budget.n_fits == 0


def test_group_means_of_a_series_ask_for_a_table():
    with pytest.raises(ValueError, match="two dimensions"):
        private_group_means(pd.Series(NORMAL[:, 0]), IDS, keys=range(1000))


@pytest.mark.parametrize(
    "limit", [{"epsilon": 9.0}, {"epsilon": 9.0, "delta": 0}, {"rho": 0.7}]
)
def test_a_budget_splits_what_is_left(limit):
    budget = PrivacyBudget(**limit)
    fit(NORMAL, **budget.split(4))
    before, share = budget.remaining_rho, budget.split(3)
    for _ in range(3):
        fit(NORMAL, **share)
    assert_allclose(before, 0 if "delta" in limit else 0.75 * budget.spent_rho)
    assert_allclose(
        budget.rho or budget.epsilon,
        (budget.rho and budget.spent_rho) or budget.spent_epsilon,
    )
    with pytest.raises(BudgetExceededError, match="nothing is left"):
        budget.split(1)


@QUIET
@sweep("seed", range(6))
def test_a_ladder_that_the_filter_misses_does_little_harm(seed):
    X, truth, _ = make_contaminated(40_000, 50, attack="ladder", random_state=seed)
    assert np.linalg.norm(fit(X, seed, contamination=0.1).location_ - truth) < 1


@sweep("seed", range(6))
def test_a_ladder_that_the_filter_misses_gives_a_warning(seed):
    X = make_contaminated(40_000, 50, attack="ladder", random_state=seed)[0]
    with pytest.warns(PrivacyWarning, match="variance is still far over"):
        fit(X, seed, contamination=0.1)


@QUIET
@pytest.mark.parametrize("d", [1, 8])
@pytest.mark.parametrize("code", [25, -999])
def test_an_interval_reaches_to_a_code_beyond_a_gap(d, code):
    rng, covered = np.random.default_rng(0), []
    for seed in range(15):
        X = rng.standard_normal((5000, d))
        X[rng.random(5000) < 0.02, 0] = code
        low, high = fit(X, seed).confidence_interval()[0]
        covered.append(low < 0.02 * code < high)
    assert np.mean(covered) >= 0.9
