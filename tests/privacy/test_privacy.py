"""Accounting against OpenDP's, the samplers, and budgets."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import opendp.prelude as dp
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_validate

from sklearn_robust import PrivateHeavyTailedMean, PrivateSCORegressor
from sklearn_robust._estimators import _private_mean
from sklearn_robust.privacy import (
    BudgetExceededError,
    PrivacyBudget,
    PrivacyWarning,
    epsilon_from_rho,
    rho_from_epsilon,
)
from sklearn_robust.privacy._accounting import Cost
from sklearn_robust.privacy._ledger import Ledger, Sensitivity
from sklearn_robust.privacy._noise import NumPySampler, OpenDPSampler

pytestmark = pytest.mark.opendp

X = np.random.default_rng(0).standard_normal((2000, 2))


def mean(budget, **params):
    params = {"rho": 0.1, "center": 0, "scale": 1, "clip_radius": 3.0} | params
    return PrivateHeavyTailedMean(budget=budget, **params)


@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-12])
@pytest.mark.parametrize("rho", [1e-4, 0.024356, 1, 100])
def test_conversions_match_opendp(rho, delta):
    gaussian = OpenDPSampler().adder(1 / np.sqrt(2 * rho), pure=False)
    epsilon = dp.c.make_zCDP_to_approxDP(gaussian).map(1.0).epsilon(delta)
    assert_allclose(epsilon_from_rho(rho, delta), epsilon, rtol=1e-7)
    assert_allclose(rho_from_epsilon(epsilon, delta), rho, rtol=1e-7)


@pytest.mark.filterwarnings("ignore:With `random_state` set")
@pytest.mark.parametrize("delta", [1e-6, 0])
@pytest.mark.parametrize("kind", [PrivateHeavyTailedMean, PrivateSCORegressor])
def test_opendp_prices_each_release_as_the_ledger_does(kind, delta, monkeypatch):
    releases, charge = [], Ledger._charge
    monkeypatch.setattr(
        Ledger, "_charge", lambda *call: releases.append(call[2]) or charge(*call)
    )
    fitted = kind(5.0, delta=delta, random_state=0).fit(X * [1, 0], X[:, 0])
    spent = fitted.privacy_spent_
    assert len(releases) == sum(r.n_calls for r in spent.releases.values())
    assert {"units", "clip_radius"} < spent.releases.keys()
    if kind is PrivateHeavyTailedMean:
        assert [*spent.releases] == [
            "units",
            "clip_radius",
            "tails",
            "squares",
            "mean",
        ]
    sampler, total = OpenDPSampler(), 0
    for release in releases:
        make = sampler.selector if release.mechanism == "noisy_max" else sampler.adder
        total += make(release.scale, delta == 0).map(release.sensitivity)
    claimed = spent.rho if delta else spent.epsilon
    assert 0.999999 * claimed < total <= claimed
    assert_allclose(spent.epsilon, 5)


@cache
def constant_column_fits(delta):
    models = (
        PrivateHeavyTailedMean(5.0, delta=delta, random_state=s) for s in range(100)
    )
    return [model.fit(X * [1, 0]) for model in models]


@pytest.mark.filterwarnings("ignore:With `random_state` set")
@pytest.mark.parametrize("delta", [1e-6, 0])
def test_a_constant_column_never_warns_and_any_noise_in_it_is_stated(delta):
    for model in constant_column_fits(delta):
        assert abs(model.location_[1]) <= 3 * model.noise_scale_[1]


@pytest.mark.filterwarnings("ignore:With `random_state` set")
@pytest.mark.parametrize("delta", [1e-6, 0])
def test_a_constant_column_keeps_its_value(delta):
    assert all(model.location_[1] == 0 for model in constant_column_fits(delta))


@pytest.mark.parametrize("pure", [True, False])
def test_seeded_noise_has_opendps_distribution(pure):
    samplers = OpenDPSampler(), NumPySampler(np.random.default_rng(0))
    noise = [sampler.add(np.ones(5000, dtype=int), 300.0, pure) for sampler in samplers]
    assert stats.ks_2samp(*noise).pvalue > 1e-7
    scores = np.array([0.0, 2, 4])
    picks = [[s.argmax(scores, 3.0, pure) for _ in range(1500)] for s in samplers]
    assert stats.chi2_contingency([np.bincount(p) for p in picks]).pvalue > 1e-7


def test_the_ledger_refuses_to_overspend_or_to_release_nan():
    ledger, unit = Ledger(Cost(1.0), OpenDPSampler()), Sensitivity(1, 1)
    with pytest.raises(RuntimeError, match="not finite"):
        ledger.noisy("a", np.array([np.nan]), unit, 0.6)
    with pytest.raises(RuntimeError, match="overspend"):
        ledger.noisy("b", np.zeros(1), unit, 0.6)


@pytest.mark.slow
def test_opendp_is_imported_lazily():
    code = "import sys, sklearn_robust; sys.exit('opendp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def unseeded_location(_):
    np.random.seed(0)  # noqa: NPY002
    return mean(None).fit(X).location_[0]


def test_numpys_global_seed_does_not_reach_the_noise():
    assert unseeded_location(0) != unseeded_location(0)


def fit_in_child(budget, results):
    try:
        results.put(mean(budget).fit(X).location_[0])
    except BudgetExceededError:
        results.put("refused")


def in_two_forks(budget):
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    for _ in range(2):
        child = context.Process(target=fit_in_child, args=(budget, results))
        child.start()
        child.join()
    return results.get(timeout=60), results.get(timeout=60)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_forks_draw_different_noise_and_cannot_spend_a_budget():
    mean(None).fit(X)  # so that any generator's state is there to be copied
    assert len(set(in_two_forks(None))) == 2
    assert in_two_forks(PrivacyBudget(rho=1)) == ("refused", "refused")


def try_to_fit(estimator):
    try:
        return bool(clone(estimator).fit(X))
    except BudgetExceededError:
        return False


@pytest.mark.parametrize("n_threads", [1, 8])
@pytest.mark.parametrize(
    ("limits", "params"),
    [
        ({"rho": 0.3}, {}),
        ({"epsilon": epsilon_from_rho(0.35, 1e-6)}, {}),
        ({"epsilon": 3, "delta": 0}, {"rho": None, "epsilon": 1, "delta": 0}),
        ({"epsilon": 3}, {"rho": None, "epsilon": 1, "delta": 0}),
        ({"rho": 1.5}, {"rho": None, "epsilon": 1, "delta": 0}),
    ],
)
def test_eleven_clones_against_a_budget_for_three(limits, params, n_threads):
    budget = PrivacyBudget(**limits)
    with ThreadPoolExecutor(n_threads) as pool:
        assert sum(pool.map(try_to_fit, [mean(budget, **params)] * 11)) == 3
    assert budget.n_fits == 3


@pytest.mark.parametrize("delta", [1e-2, 1e-3, 1e-5, 1e-6, 1e-9, 1e-15])
@pytest.mark.parametrize("epsilon", [0.01, 0.1, 0.5, 1, 2, 3, 8, 50])
def test_a_budget_pays_for_exactly_one_fit_of_its_own_size(epsilon, delta):
    budget = PrivacyBudget(epsilon, delta=delta)
    estimator = mean(budget, rho=None, epsilon=epsilon, delta=delta)
    with warnings.catch_warnings(action="ignore", category=PrivacyWarning):
        assert [try_to_fit(estimator) for _ in range(2)] == [True, False]


def test_a_float32_limit_is_not_rounded_up():
    assert not try_to_fit(mean(PrivacyBudget(rho=np.float32(1)), rho=1 + 5e-8))


def test_grid_search_pays_for_every_fit():
    budget = PrivacyBudget(epsilon=20)
    GridSearchCV(mean(budget), {"clip_radius": [1.0, 3.0]}).fit(X)
    assert budget.n_fits == 11
    assert_allclose(
        [budget.spent_rho, budget.spent_epsilon], [1.1, epsilon_from_rho(1.1, 1e-6)]
    )


@pytest.mark.slow
def test_worker_processes_are_refused():
    budget = PrivacyBudget(rho=10)
    with pytest.raises(BudgetExceededError, match="worker process"):
        cross_validate(mean(budget), X, n_jobs=2, error_score="raise")
    assert budget.n_fits == 0


def test_a_pure_budget_refuses_other_fits():
    with pytest.raises(BudgetExceededError, match="delta=0"):
        mean(PrivacyBudget(100, delta=0)).fit(X)


def test_refusal_comes_before_the_rows_are_read():
    class Untouchable:
        def __getattr__(self, name):
            raise AssertionError("the rows were read")

    with pytest.raises(BudgetExceededError, match="over the budget"):
        mean(PrivacyBudget(rho=0.05)).fit(Untouchable())


@pytest.mark.parametrize(
    ("params", "rows"),
    [
        ({}, [[np.nan, 1]]),
        ({}, [[np.inf, 1]]),
        ({}, np.empty((0, 2))),
        ({"rho": -1}, X),
        ({"epsilon": np.inf}, X),
        ({"center": [0, 0, 0]}, X),
        ({"center": np.nan}, X),
        ({"scale": [1, 0]}, X),
        ({"clip": "l1"}, X),
        ({"clip_radius": np.float32(0)}, X),
        ({"epsilon": np.float16("inf")}, X),
        ({"random_state": -1}, X),
    ],
)
def test_bad_input_spends_nothing(params, rows):
    budget = PrivacyBudget(rho=1)
    with pytest.raises(ValueError, match=next(iter(params), "NaN|infinity|0 sample")):
        mean(budget, **params).fit(rows)
    assert budget.n_fits == 0


def test_a_fit_that_fails_halfway_stays_charged_and_unfitted(monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(_private_mean, "private_mean", interrupt)
    estimator = mean(PrivacyBudget(rho=1))
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X)
    assert estimator.budget.spent_rho == 0.1
    assert not [name for name in vars(estimator) if name.endswith("_")]


def test_copies_are_the_budget_and_pickles_are_a_record():
    budget = PrivacyBudget(rho=0.2)
    assert copy.copy(budget) is copy.deepcopy(budget) is budget
    stored = pickle.loads(pickle.dumps(mean(budget).fit(X))).budget
    assert (stored.rho, stored.spent_rho, stored.n_fits) == (0.2, 0.1, 1)
    assert not try_to_fit(mean(stored))
    assert [try_to_fit(mean(stored.reopen())) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("limits", [{}, {"epsilon": 1, "rho": 1}, {"epsilon": np.nan}])
def test_bad_limits(limits):
    with pytest.raises(ValueError, match="epsilon"):
        PrivacyBudget(**limits)
