"""The private filter, and data pooled from sources that may be corrupt."""

import pickle

import numpy as np
import pandas as pd
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
)
from sklearn_robust.datasets import add_leverage_poison, make_contaminated
from sklearn_robust.privacy import PrivacyBudget, PrivacyWarning

pytestmark = pytest.mark.filterwarnings("ignore:With `random_state` set")


def mean(**params):
    return PrivateHeavyTailedMean(**{"contamination": 0.1, "random_state": 0} | params)


UNCUT = pytest.mark.xfail(
    reason="poison in twenty directions is too thin in each to show",
    raises=PrivacyWarning,
    strict=True,
)


@sweep(
    "attack",
    ["far", "shell", "shift", "point", "decoy", pytest.param("ladder", marks=UNCUT)],
    every=3,
)
def test_the_filter_drops_the_poison(attack):
    X, truth, good = make_contaminated(
        40_000, 30, attack=attack, distance=6, random_state=0
    )
    model = pickle.loads(pickle.dumps(mean().fit(X)))
    assert np.linalg.norm(model.location_ - truth) < 0.1
    dropped = model.row_weights(X) == 0
    assert dropped[~good].mean() > 0.85
    assert dropped[good].mean() < 0.02
    assert_allclose(model.weights_, 1 / len(X))


@pytest.mark.filterwarnings("ignore:After the filter")
def test_poison_at_many_distances_does_little_harm():
    X, truth, _ = make_contaminated(40_000, 30, attack="ladder", random_state=0)
    ours, clipped = (mean(contamination=c).fit(X).location_ - truth for c in (0.1, 0))
    assert np.linalg.norm(ours) < np.linalg.norm(clipped) / 10


def test_pure_dp_filters_given_enough_rows():
    X, truth, _ = make_contaminated(
        400_000, 3, attack="shift", distance=10, random_state=0
    )
    assert np.linalg.norm(mean(delta=0).fit(X).location_ - truth) < 0.05


@pytest.mark.parametrize("tails", ["gaussian", "student", "lognormal"])
def test_clean_rows_are_kept(tails):
    X = make_contaminated(40_000, 5, 0, tails=tails, random_state=0)[0]
    rng = np.random.default_rng(0)
    X = np.column_stack([X, rng.random(len(X)) < 0.05, rng.poisson(0.5, len(X))])
    model = mean().fit(X)
    assert (model.row_weights(X) == 0).mean() < 0.001
    assert_allclose(model.location_, X.mean(axis=0), atol=0.03)


@pytest.mark.parametrize("params", [{}, {"delta": 0}])
def test_too_few_rows_for_the_filter(params):
    X = np.random.default_rng(0).standard_normal((4000, 2))
    with pytest.warns(PrivacyWarning, match="no filter was run"):
        releases = mean(**params).fit(X).privacy_spent_.releases
    assert not any(name.startswith("filter") for name in releases)


def linear_rows(n=40_000):
    rng = np.random.default_rng(0)
    X = rng.standard_t(6, (n, 4))
    return X, X @ [1, -1, 0.5, 0] + 0.7 * rng.standard_normal(n)


@sweep("offset", [0.5, 2, 4])
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_regression_survives_leverage_poison(loss, offset):
    X, y = linear_rows()
    poisoned = add_leverage_poison(X, y, offset=offset, random_state=0)
    model = PrivateSCORegressor(loss=loss, contamination=0.1, random_state=0).fit(
        *poisoned
    )
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.02
    assert not model.row_weights(*poisoned)[len(X) :].any()


def test_classification_survives_planted_rows():
    X, y = linear_rows()
    A, b = X.copy(), y > 0
    A[:3600], b[:3600] = [8, -8, 0, 0] + 0.1 * X[:3600], False
    model = PrivateSCOClassifier(classes=[False, True], random_state=0)
    assert model.fit(A, b).score(X, y > 0) < 0.8
    assert model.set_params(contamination=0.1).fit(A, b).score(X, y > 0) > 0.87
    assert not model.row_weights(A, b)[:3600].any()


SIZES = np.geomspace(300, 6000, 20).astype(int)
SITES = np.array([f"site {i}" for i in range(20)]).repeat(SIZES)
CORRUPT = ["site 9", "site 12", "site 19"]


def distrusted(model):
    return sorted(
        name for name, weight in model.source_weights_.items() if weight < 0.5
    )


@pytest.mark.parametrize("delta", [1e-6, 0])
@pytest.mark.parametrize("shift", [2, 1e9])
def test_corrupt_sources_of_any_size_are_found(shift, delta):
    X = np.random.default_rng(0).standard_normal((len(SITES), 4))
    bad = np.isin(SITES, CORRUPT)
    X[bad] += shift
    model = mean(contamination=0, delta=delta, epsilon=2).fit(
        X, sources=pd.Series(SITES)
    )
    assert distrusted(model) == sorted(CORRUPT)
    assert np.linalg.norm(model.location_) < 0.06
    weights = np.array([model.source_weights_[site] for site in SITES])
    assert_allclose(weights / weights.sum(), ~bad / np.count_nonzero(~bad))
    assert model.fit(X).source_weights_ is None


def test_honest_sources_that_differ_are_pooled_by_size():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((len(SITES), 4)) + rng.normal(0, 0.5, (20, 4)).repeat(
        SIZES, 0
    )
    model = mean(epsilon=20).fit(X, sources=SITES)
    assert not distrusted(model)
    assert_allclose(model.location_, X.mean(axis=0), atol=0.01)


def test_models_distrust_sources_through_metadata_routing():
    X, y = linear_rows(len(SITES))
    clean, bad = y.copy(), np.isin(SITES, CORRUPT)
    y[bad] *= -1
    folds = KFold(2, shuffle=True, random_state=0)
    with config_context(enable_metadata_routing=True):
        model = PrivateSCORegressor(4.0, random_state=0).set_fit_request(sources=True)
        fits = cross_validate(
            make_pipeline(model),
            X,
            y,
            params={"sources": SITES},
            cv=folds,
            return_estimator=True,
        )
    for pipeline in fits["estimator"]:
        assert distrusted(pipeline[-1]) == sorted(CORRUPT)
        assert pipeline.score(X, clean) > 0.85
    model = PrivateSCOClassifier(4.0, classes=[False, True], random_state=0)
    assert set(CORRUPT) <= set(distrusted(model.fit(X, y > 0, sources=SITES)))
    assert_array_equal([model.source_weights_[site] for site in CORRUPT], 0)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([0, 1], "a label for each"),
        (np.arange(100) % 3, "from 4 to"),
        ([np.nan] * 100, "NaN"),
    ],
)
def test_bad_sources_cost_nothing(sources, message):
    budget = PrivacyBudget(1.0)
    with pytest.raises(ValueError, match=message):
        mean(budget=budget).fit(np.zeros((100, 2)), sources=sources)
    assert budget.n_fits == 0


@sweep("seed", range(3))
def test_a_group_is_not_cut_again_where_it_overlaps_honest_rows(seed):
    X, _, good = make_contaminated(100_000, 20, attack="shell", random_state=seed)
    dropped = mean(random_state=seed).fit(X).row_weights(X) == 0
    assert dropped[~good].mean() > 0.99
    assert dropped[good].mean() < 0.005
