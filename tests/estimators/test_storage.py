"""Fitted estimators come back whole from pickle, joblib and skops."""

import inspect
import json
import pickle
import pickletools
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import sklearn_robust as robust
from sklearn_robust.datasets import make_contaminated
from sklearn_robust.privacy import (
    BudgetExceededError,
    PrivacyBudget,
    PrivacySpent,
    Release,
)

X = make_contaminated(3000, 4, attack="far", random_state=0)[0]
PRIVATE = {"epsilon": 30, "contamination": 0.1}
ESTIMATORS = [
    robust.RobustMeanSubGaussian(),
    robust.RobustMeanBoundedCov(),
    robust.RobustOutlierDetector(),
    robust.RobustCovariance(),
    robust.RobustPCA(2),
    robust.RobustCellFilter(impute=True),
    robust.RobustMeanSubGaussian(covariance=np.eye(4)),
    robust.RobustSCORegressor(),
    robust.RobustSCOClassifier(),
    robust.Reweighted(Ridge()),
    robust.PrivateHeavyTailedMean(**PRIVATE),
    robust.PrivateSCORegressor(**PRIVATE),
    robust.PrivateSCOClassifier(**PRIVATE, classes=[0, 1]),
    robust.PrivateSearchCV(robust.PrivateSCORegressor(), {"alpha": [0, 1]}, epsilon=30),
]
Y = 1 * (X[:, 0] > np.median(X[:, 0]))


def through_pickle(value, _):
    return pickle.loads(pickle.dumps(value))


def through_joblib(value, folder):
    return joblib.load(*joblib.dump(value, folder / "stored"))


def through_skops(value, _):
    stored = skops.io.dumps(value)
    ours = skops.io.get_untrusted_types(data=stored)
    assert all(name.startswith("sklearn_robust.") for name in ours)
    return skops.io.loads(stored, trusted=ours)


STORES = [through_pickle, through_joblib, through_skops]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_round_trips(estimator, tmp_path):
    fitted = estimator.fit(X, Y)
    calls = {"predict": [X], "transform": [X], "score_samples": [X], "mahalanobis": [X]}
    calls["row_weights"] = [X] if hasattr(fitted, "transform") else [X, Y]
    for store in STORES:
        loaded = store(fitted, tmp_path)
        assert vars(loaded).keys() == vars(fitted).keys()
        for name in filter(lambda name: hasattr(fitted, name), calls):
            assert_array_equal(
                *(getattr(e, name)(*calls[name]) for e in (loaded, fitted))
            )

    # Any other class in a pickle could never be renamed or moved.
    texts = {
        arg
        for _, arg, _ in pickletools.genops(pickle.dumps(fitted))
        if isinstance(arg, str)
    }
    modules = {text for text in texts if text.startswith("sklearn_robust")}
    assert modules in ({"sklearn_robust"}, {"sklearn_robust", "sklearn_robust.privacy"})


@pytest.mark.parametrize("store", STORES)
def test_a_budget_keeps_its_record(store, tmp_path):
    fitted = robust.PrivateHeavyTailedMean(rho=0.5, budget=PrivacyBudget(rho=2)).fit(X)
    loaded = store(fitted, tmp_path)
    assert (loaded.budget.spent_rho, loaded.privacy_spent_) == (
        0.5,
        fitted.privacy_spent_,
    )
    with pytest.raises(BudgetExceededError, match="reopen"):
        loaded.fit(X)


@pytest.mark.parametrize("store", STORES)
def test_a_stored_budget_is_still_charged(store, tmp_path):
    budget = PrivacyBudget(rho=2, path=tmp_path / "budget.db")
    store(robust.PrivateHeavyTailedMean(rho=0.5, budget=budget), tmp_path).fit(X)
    assert budget.spent_rho == 0.5


@pytest.mark.parametrize("kind", [PrivacyBudget, PrivacySpent, Release])
def test_pickles_name_the_privacy_classes_by_their_public_path(kind):
    path = f"csklearn_robust.privacy\n{kind.__name__}\n".encode()
    assert pickle.dumps(kind, protocol=0).startswith(path)
    assert pickle.loads(path + b".") is kind


def test_a_budgets_file_of_format_1_still_works(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "stored" / "budget-1.db", tmp_path)
    budget = PrivacyBudget(3.0, delta=1e-7, unit="person", path=path)
    budget.charge(rho=0.01)
    history = pd.DataFrame(budget.history())
    assert [*history.estimator[:2]] == [
        "PrivateHeavyTailedMean",
        "PrivateSCOClassifier",
    ]
    assert (history.parameters[0]["bounds"], history.label[2]) == ([-5, 5], "a count")
    assert_allclose(history.rho, [0.02, 0.05, 0.005, 0.01])
    assert_allclose(history.selection_delta, [0, 1e-16, 0, 0])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("stored/*.pkl")), ids=lambda p: p.stem
)
def test_what_a_release_stored_still_works(path):
    cases, X, y = pickle.loads(path.read_bytes())
    for estimator, names, calls in cases:
        for method, arguments, expected in calls:
            assert_allclose(getattr(estimator, method)(*arguments), expected, atol=1e-5)
        if budget := getattr(estimator, "budget", None):
            assert budget.reopen().spent_rho >= 4 * estimator.privacy_spent_.rho
            assert [charge["rho"] for charge in budget.history()[:4]] == [1e3] * 4
        assert vars(clone(estimator)).keys() <= vars(estimator).keys()
        refitted = clone(estimator).fit(X, y)
        assert [name for name in names if not hasattr(refitted, name)] == []


@pytest.mark.slow
def test_a_pickle_of_0_1_0_loads_before_the_package_is_imported():
    path = Path(__file__).parents[1] / "stored" / "0.1.0.pkl"
    code = f"import pickle; pickle.load(open({str(path)!r}, 'rb'))"
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)


def test_a_pickle_from_a_later_release_is_refused():
    estimator = robust.RobustPCA()
    state = estimator.__getstate__()
    with pytest.raises(ValueError, match="later release"):
        estimator.__setstate__(state | {"_format": state["_format"] + 1})


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("stored/*.json")),
    ids=lambda p: p.stem,
)
def test_every_call_that_a_release_took_still_binds(path):
    for name, parameters in json.loads(path.read_text()).items():
        if name.endswith("_"):  # a property, which may now be a plain attribute
            owner, _, attribute = name.rpartition(".")
            kind = pkgutil.resolve_name(owner)
            estimator = next(e for e in ESTIMATORS if type(e) is kind)
            fitted = clone(estimator).fit(pd.DataFrame(X).add_prefix("x"), Y)
            assert hasattr(kind, attribute) or hasattr(fitted, attribute), name
            continue
        found = pkgutil.resolve_name(name)
        if parameters is None:  # a property, or an exception
            continue
        signature, (positional, named, required) = inspect.signature(found), parameters
        bound = signature.bind(*positional, **dict.fromkeys(named))
        assert [bound.arguments[own] for own in positional] == positional, name
        signature.bind(**dict.fromkeys(required))
