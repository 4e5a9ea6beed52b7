"""A classifier's labels are given, declared or selected, and never just read."""

import pickle
from collections import Counter

import numpy as np
import opendp.prelude as dp
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.pipeline import make_pipeline

from sklearn_robust import PrivateSCOClassifier, PrivateSearchCV
from sklearn_robust._private._labels import private_levels
from sklearn_robust.privacy import (
    BudgetExceededError,
    PrivacyBudget,
    PrivacyWarning,
    check_pipeline,
    epsilon_from_rho,
    rho_from_epsilon,
)
from sklearn_robust.privacy._accounting import Cost
from sklearn_robust.privacy._ledger import Ledger, threshold
from sklearn_robust.privacy._noise import NumPySampler, OpenDPSampler

WEAK = pytest.mark.filterwarnings("ignore:This model may be no better")

X = np.random.default_rng(0).standard_normal((5000, 2))
Y = 1 * (X[:, 0] > 0)
WORDS = np.array(["no", "yes"])[Y].tolist()
LEVELS = ["yes", "no", "maybe"]


def releases(fitted):
    return fitted.privacy_spent_.releases


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (Y > 0, [False, True]),
        (pd.Series([None, *(Y[1:] > 0)], dtype="boolean"), [False, True]),
        (pl.Series([None, *(Y[1:] > 0).tolist()]), [False, True]),
        (pa.array(Y > 0), [False, True]),
        (pa.chunked_array([Y > 0]), [False, True]),
        (pd.Categorical(Y, [2, 1, 0]), [0, 1, 2]),
        (pd.Series(WORDS, dtype=pd.CategoricalDtype(LEVELS, True)), sorted(LEVELS)),
        (pd.DataFrame({"y": pd.Categorical(WORDS, LEVELS)}), sorted(LEVELS)),
        (pl.Series(WORDS, dtype=pl.Enum(LEVELS)), sorted(LEVELS)),
    ],
)
def test_a_declared_dtype_gives_the_classes_for_nothing(y, classes):
    fitted = PrivateSCOClassifier(5.0, delta=0).fit(X, y)
    assert repr(fitted.classes_.tolist()) == repr(classes)
    assert "classes" not in releases(fitted)
    assert fitted.predict([[3, 0]]).item() in (1, "yes")


@pytest.mark.opendp
@pytest.mark.parametrize(
    "holder",
    [
        list,
        np.array,
        pd.Series,
        pl.Series,
        lambda y: pl.Series(y, dtype=pl.Categorical),
        lambda y: pa.chunked_array([pa.array(y).dictionary_encode()]),
        lambda y: pd.Series(
            pd.arrays.ArrowExtensionArray(pa.array(y).dictionary_encode())
        ),
    ],
)
def test_one_rows_label_shows_nowhere(holder):
    fitted = PrivateSCOClassifier(2.0).fit(X, holder(["a secret", *WORDS[1:]]))
    assert_array_equal(fitted.classes_, np.array(["no", "yes"]), strict=True)
    assert b"secret" not in pickle.dumps(fitted)
    assert fitted.score(X, WORDS) > 0.9


def test_selection_is_charged_to_the_fit_and_its_delta():
    spent = PrivateSCOClassifier().fit(X, Y).privacy_spent_
    assert spent.releases["classes"].share == 0.04
    assert_allclose(sum(release.share for release in spent.releases.values()), 1)
    assert_allclose([spent.epsilon, spent.delta], [1, 1e-6], rtol=1e-13)
    assert spent.selection_delta > 0
    assert spent.rho < rho_from_epsilon(1, 1e-6)


@sweep(
    ("size", "shown", "looks"),
    [(0, 0, 1.07), (50, 0, 1.35), (160, 1, 2), (400, 1, 1.08)],
    every=2,
)
def test_a_rare_class_gets_a_second_look(size, shown, looks):
    y = np.where(np.arange(2000) < size, 2, Y[:2000]).tolist()
    sampler, cost = NumPySampler(np.random.default_rng(0)), Cost.of(1, 1e-6, None, True)
    ledgers = [Ledger(cost, sampler) for _ in range(300)]
    found = [2 in private_levels(y, ledger, "y") for ledger in ledgers]
    assert np.mean(found) == pytest.approx(shown, abs=0.05)
    calls = [ledger.spent(1e-6).releases["y"].n_calls for ledger in ledgers]
    assert np.mean(calls) == pytest.approx(looks, abs=0.07)


def test_many_labels_that_are_too_rare_give_a_warning():
    y = np.where(np.arange(5000) < 2000, 2 + np.arange(5000), Y)
    with pytest.warns(PrivacyWarning, match="too rare"):
        assert [*PrivateSCOClassifier().fit(X, y).classes_] == [0, 1]


@WEAK
def test_a_person_counts_once_and_not_by_their_first_row():
    # A panel in time order, in which no one starts at 1, and one person has 999 of 7.
    groups = np.append(np.arange(4001) % 2000, [0] * 999)
    y = np.repeat([0, 1, 7], [2000, 2001, 999])
    assert [*PrivateSCOClassifier(2.0).fit(X, y, groups=groups).classes_] == [0, 1]


@pytest.mark.parametrize(
    ("params", "y", "groups", "message"),
    [
        ({"delta": 0}, Y, None, "delta=0.*`classes`"),
        ({"delta": 0, "rho": 1}, Y, None, "delta=0.*`classes`"),
        ({"epsilon": 0.01}, Y, None, "too few.*`classes`"),
        ({}, Y, np.arange(5000) % 100, "n_samples=100 .*`classes`"),
        ({}, pd.Categorical([1] * 5000), None, "dtype holds 1 class"),
    ],
)
def test_a_hopeless_selection_spends_nothing(params, y, groups, message):
    budget = PrivacyBudget(rho=9)
    with pytest.raises(ValueError, match=message):
        PrivateSCOClassifier(budget=budget, **params).fit(X, y, groups=groups)
    assert budget.n_fits == 0


@pytest.mark.parametrize("y", [X[:, 0], np.arange(5000) // 4999, [None] * 5000])
def test_too_few_labels_showing_asks_for_classes_and_stays_charged(y):
    model = PrivateSCOClassifier(budget=PrivacyBudget(9.0))
    with pytest.raises(ValueError, match=r"Fewer than two.*`classes`"):
        model.fit(X, y)
    assert model.budget.n_fits == 1
    assert not hasattr(model, "classes_")


@pytest.mark.opendp
def test_any_value_can_be_counted():
    plain = ["", "None", "\0'\ud800", True, -3, 0.25]
    odd = [None, np.nan, np.inf, 10**5000, [1, 2], pd.NA, b"x", np.float32(-3)]
    ledger = Ledger(Cost(1e9, None, 1e-9), OpenDPSampler())
    levels = private_levels((plain + odd) * 3 + ["alone"], ledger, "levels")
    assert Counter(map(repr, levels)) == Counter(map(repr, plain))


def test_columns_share_a_fits_delta_and_cannot_overspend_it():
    ledger = Ledger(Cost(1.0, None, 1e-9), NumPySampler(np.random.default_rng(0)))
    for name in "ab":
        assert private_levels([*WORDS, *range(999)], ledger, name, 0.5) == ["no", "yes"]
    with pytest.raises(RuntimeError, match="overspend the fit's delta"):
        private_levels(WORDS, ledger, "c", 0.01)


@pytest.mark.opendp
@pytest.mark.parametrize("delta", [1e-2, 1e-6, 1e-12])
@pytest.mark.parametrize("scale", [0.01, 0.3, 1.0, 12.8, 500.0])
def test_the_threshold_against_the_exact_tail_and_opendps_map(scale, delta):
    least, noise = threshold(scale, delta), np.arange(-20_000, 20_001)
    weights = np.exp(-0.5 * (noise / scale) ** 2)
    tails = [weights[noise + 1 >= t].sum() / weights.sum() for t in (least, least - 3)]
    assert tails[0] <= delta < tails[1]
    sifter = OpenDPSampler().sifter(scale, least)
    assert sifter.map((1, 1.0, 1.0))[1] <= delta
    assert_allclose(sifter.map((2, 2**0.5, 1.0))[0], 1 / scale**2)


@pytest.mark.opendp
def test_lone_labels_show_no_more_often_than_delta_in_either_sampler():
    counts, rates = {str(k): 1 for k in range(20_000)}, []
    for sampler in OpenDPSampler(), NumPySampler(np.random.default_rng(0)):
        ledger = Ledger(Cost(0.01, None, 0.1), sampler)
        rates.append(len(ledger.noisy_threshold("labels", counts, 1, 1)))
        assert ledger.spent(0.5).releases["labels"].scale == pytest.approx(10)
    assert 0.07 < min(rates) / 20_000 <= max(rates) / 20_000 < 0.1
    assert stats.binomtest(rates[0], sum(rates)).pvalue > 1e-7


@pytest.mark.parametrize("limit", [{"epsilon": 9.0}, {"rho": 9.0}])
def test_a_budget_adds_up_the_deltas(limit, tmp_path):
    budget = PrivacyBudget(**limit, path=tmp_path / "budget.db")
    model = PrivateSCOClassifier(rho=0.1, delta=4e-4, budget=budget)
    spent = [model.fit(X, Y).privacy_spent_.selection_delta for _ in range(2)]
    assert [charge["selection_delta"] for charge in budget.history()] == spent
    assert budget.spent_epsilon == epsilon_from_rho(0.2, 1e-6 - sum(spent))
    with pytest.raises(BudgetExceededError, match=r"too little delta.*`classes`"):
        model.fit(X, Y)
    model.set_params(classes=[0, 1]).fit(X, Y)
    assert budget.n_fits == 3


@pytest.mark.opendp
def test_a_full_budget_leaves_room_for_every_delta_that_it_might_have_paid():
    budget = PrivacyBudget(2.0)
    budget.charge(rho=0.01)
    with pytest.raises(BudgetExceededError, match="over the budget"):
        budget.charge(rho=rho_from_epsilon(2.0, 1e-6) - 0.01)
    budget.charge(rho=budget.remaining_rho)
    gaussian = OpenDPSampler().adder((2 * budget.spent_rho) ** -0.5, pure=False)
    epsilon = dp.c.make_zCDP_to_approxDP(gaussian).map(1.0).epsilon(1e-6 - 1e-12)
    assert_allclose(epsilon, 2, rtol=1e-9)


def test_a_budget_pays_for_one_selecting_fit_of_its_own_size():
    model = PrivateSCOClassifier(1.0, budget=PrivacyBudget(1.0)).fit(X, Y)
    assert_allclose(model.budget.spent_epsilon, 1)
    with pytest.raises(BudgetExceededError, match="over the budget"):
        model.budget.charge(rho=1e-12)


def test_a_search_selects_once_for_all_its_candidates():
    pipeline, budget = make_pipeline(PrivateSCOClassifier()), PrivacyBudget(2.0)
    check_pipeline(pipeline)
    grid = {"privatescoclassifier__alpha": [1e3, 0]}
    search = PrivateSearchCV(pipeline, grid, epsilon=2.0, budget=budget)
    search.fit(X, ["a secret", *WORDS[1:]])
    assert_array_equal(search.classes_, np.array(["no", "yes"]), strict=True)
    assert b"secret" not in pickle.dumps(search)
    assert search.best_index_ == 1
    shares = {name: release.share for name, release in releases(search).items()}
    assert_allclose(shares["classes"] + shares["trials"] + shares["refit"], 1)
    spent, final = search.privacy_spent_, search.best_estimator_[-1].privacy_spent_
    assert_allclose(
        [final.rho, final.selection_delta], [spent.rho * shares["refit"], 0]
    )
    assert budget.history()[0]["selection_delta"] == spent.selection_delta > 0


def test_a_pure_search_takes_declared_classes_or_spends_nothing():
    budget = PrivacyBudget(9.0, delta=0)
    search = PrivateSearchCV(PrivateSCOClassifier(), {"alpha": [0]}, **budget.split(1))
    with pytest.raises(ValueError, match=r"delta=0.*`classes`"):
        search.fit(X, Y)
    assert [*search.fit(X, pd.Categorical(Y, [0, 1, 2])).classes_] == [0, 1, 2]
