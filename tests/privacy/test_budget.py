"""A budget's history, and a budget in a file that outlives its process."""

import multiprocessing
import os
import pickle
import shutil
import signal
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_validate

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCORegressor,
    PrivateSearchCV,
    private_group_means,
)
from sklearn_robust.privacy import (
    BudgetExceededError,
    PrivacyBudget,
    _budget_file,
    _ledger,
    epsilon_from_rho,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
FORKS = pytest.mark.skipif(sys.platform != "linux", reason="forks")

X = np.random.default_rng(0).standard_normal((2000, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a study? 100%#.db"  # none of this may be read as part of a URI


@pytest.fixture(params=["in memory", "stored"])
def budget_of(request, path):
    where = {"path": path} if request.param == "stored" else {}
    return lambda *args, **limits: PrivacyBudget(*args, **limits, **where)


def mean(budget, **params):
    return PrivateHeavyTailedMean(budget=budget, **{"rho": 0.1} | params)


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_history_has_a_record_for_each_charge(budget_of):
    budget, start = budget_of(20.0), datetime.now(UTC).replace(microsecond=0)
    first = mean(budget, bounds=(np.float32(-9), np.array([8, 9])))
    first.fit(X, groups=np.arange(2000) // 2)
    private_group_means(X, X[:, 0] > 0, keys=[True], epsilon=2, delta=0, budget=budget)
    search = PrivateSearchCV(PrivateSCORegressor(), {"alpha": [0, 1]}, budget=budget)
    search.fit(X, X[:, 0])
    budget.charge(epsilon=0.5, label="a count, with Laplace noise")
    budget.charge(rho=0.25)

    table = pd.DataFrame(budget.history())
    names = ["PrivateHeavyTailedMean", "private_group_means", "PrivateSearchCV", "", ""]
    assert [*table.estimator.fillna("")] == names
    assert [*table.unit] == ["person", "row", "row", "row", "row"]
    assert table.label.dropna().to_dict() == {3: "a count, with Laplace noise"}
    assert table.parameters[0]["bounds"] == [-9, [8, 9]]
    assert table.parameters[2]["param_grid"] == {"alpha": [0, 1]}
    assert table.time.between(start, datetime.now(UTC)).all()
    assert_allclose(table.rho, [0.1, 2, 0.024356, 0.125, 0.25], rtol=1e-4)
    assert_allclose(table.epsilon[:4], [first.privacy_spent_.epsilon, 2, 1, 0.5])
    assert_allclose(table.delta, [1e-6, 0, 1e-6, 0, 1e-6])
    assert_allclose(budget.spent_epsilon, epsilon_from_rho(table.rho.sum(), 1e-6))
    assert pickle.loads(pickle.dumps(budget)).history() == budget.history()


def test_outside_charges_and_fits_share_the_limit(budget_of):
    budget = budget_of(1.0, delta=0)
    budget.charge(epsilon=0.75)
    assert "<spent epsilon=0.75, rho=0.2812; left epsilon=0.25>" in repr(budget)
    with pytest.raises(BudgetExceededError, match="over the budget"):
        mean(budget, rho=None, epsilon=0.5, delta=0).fit(X)
    with pytest.raises(BudgetExceededError, match="over the budget"):
        budget.charge(epsilon=0.5)
    with pytest.raises(BudgetExceededError, match="delta=0"):
        budget.charge(rho=1e-9)
    assert budget.n_fits == 1


@pytest.mark.parametrize(
    "cost",
    [
        {},
        {"epsilon": 1, "rho": 1},
        {"rho": -1},
        {"rho": np.nan},
        {"rho": 1, "label": 7},
    ],
)
def test_a_bad_charge_spends_nothing(cost, budget_of):
    budget = budget_of(rho=9)
    with pytest.raises(ValueError, match=r"rho|label"):
        budget.charge(**cost)
    assert budget.history() == []


def test_a_file_needs_only_its_path(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    first = PrivacyBudget(rho=0.5, delta=1e-9, unit="person", path=path.name)
    monkeypatch.undo()
    first.charge(rho=0.125)
    again = PrivacyBudget(path=str(path))
    assert (again.epsilon, again.delta, again.rho) == (None, 1e-9, 0.5)
    assert again.path == first.path == path.resolve()
    assert repr(again).endswith("rho=0.125; left rho=0.375>")
    with pytest.raises(BudgetExceededError, match="protects people"):
        mean(again).fit(X)
    same = PrivacyBudget(rho=0.5, delta=1e-9, unit="person", path=path)
    assert same.history() == first.history()


@pytest.mark.parametrize(
    "limits",
    [
        {"epsilon": 2, "delta": 1e-3},
        {"epsilon": 1},
        {"rho": 1, "delta": 1e-3},
        {"delta": 1e-6},
        {"unit": "person"},
    ],
    ids=str,
)
def test_other_limits_are_refused(limits, path):
    PrivacyBudget(1, delta=1e-3, path=path)
    with pytest.raises(ValueError, match=r"other limits.*epsilon=1, delta=0\.001"):
        PrivacyBudget(**limits, path=path)


@pytest.mark.parametrize(
    "params",
    [{"delta": -0.0}, {"moment": np.longdouble(2)}, {"scale": np.ones(2, "g")}],
    ids=["negative zero", "long double", "long doubles"],
)
def test_odd_numbers_are_charged_and_read_back(params, budget_of):
    budget = budget_of(rho=1)
    mean(budget, **params).fit(X)
    ((name, value),) = params.items()
    assert_allclose(budget.history()[0]["parameters"][name], value)


def foreign(path):
    path.unlink()
    execute(path, "PRAGMA journal_mode = WAL; CREATE TABLE charges (rho)")


def with_a_smaller_rho(path):
    old, new = (np.array(rho, ">f8").tobytes() for rho in (0.3, 0.03))
    path.write_bytes(path.read_bytes().replace(old, new))


HARMS = {
    "emptied": (lambda path: path.write_bytes(b""), "empty"),
    "text": (lambda path: path.write_text("rho,0.1\n" * 99), "not a database"),
    "cut short": (lambda path: os.truncate(path, 8192), "malformed"),
    "foreign": (foreign, "not the file of a budget"),
    "newer": (lambda path: execute(path, "PRAGMA user_version = 2"), "later release"),
    "a number changed": (with_a_smaller_rho, "damaged"),
    "limit raised": (lambda path: execute(path, "UPDATE budget SET rho = 9"), "edited"),
    "a row lost": (
        lambda path: execute(path, "DROP TRIGGER no_delete; DELETE FROM charges"),
        "damaged",
    ),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_bad_file_is_refused_and_left_alone(harm, path):
    budget, (apply, message) = PrivacyBudget(rho=1, path=path), HARMS[harm]
    budget.charge(rho=0.3)
    apply(path)
    before = path.read_bytes()
    for limits in {}, {"rho": 1}:
        with pytest.raises(ValueError, match=message):
            PrivacyBudget(**limits, path=path)
    with pytest.raises(ValueError, match=message):
        mean(budget).fit(X)
    assert path.read_bytes() == before


@pytest.mark.parametrize("sql", ["DELETE FROM charges", "UPDATE charges SET rho = 0"])
def test_the_table_is_append_only(sql, path):
    PrivacyBudget(rho=1, path=path).charge(rho=0.3)
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        execute(path, sql)


def test_a_pickle_counts_what_was_spent_after_it(path):
    budget = PrivacyBudget(rho=0.2, path=path)
    stored = pickle.dumps(mean(budget))
    mean(budget).fit(X)
    pickle.loads(stored).fit(X)
    assert budget.n_fits == 2
    with pytest.raises(BudgetExceededError, match="over the budget"):
        mean(pickle.loads(stored).budget.reopen()).fit(X)


def test_a_pickle_whose_file_is_gone_predicts_and_never_starts_afresh(path, tmp_path):
    budget = PrivacyBudget(rho=1, path=path)
    backup = shutil.copy(path, tmp_path / "backup")
    stored = pickle.dumps(mean(budget).fit(X))
    path.unlink()
    loaded = pickle.loads(stored)
    assert_allclose(loaded.transform(X), X, atol=0.2)
    assert "can't be read" in repr(loaded.budget)
    with pytest.raises(FileNotFoundError, match="no budget at"):
        loaded.fit(X)
    with pytest.raises(FileNotFoundError, match="no budget at"):
        PrivacyBudget(path=path)
    assert not path.exists()

    PrivacyBudget(rho=1, path=path).charge(rho=0.1)
    with pytest.raises(ValueError, match="replaced"):
        loaded.fit(X)
    shutil.copy(backup, path)
    with pytest.raises(ValueError, match="older copy"):
        loaded.fit(X)


class Hoarder:
    def gradient(self, y_true, raw_prediction):
        return raw_prediction - y_true

    def __repr__(self):
        return "a secret"


def test_the_file_holds_nothing_from_the_rows_and_no_seed(path):
    budget = PrivacyBudget(rho=1, path=path)
    loss, seed = Hoarder(), 987654321
    model = PrivateSCORegressor(
        rho=0.5, loss=loss, max_iter=1, budget=budget, random_state=seed
    )
    model.fit(X[:300], X[:300, 0])
    model.fit(pd.DataFrame(X[:500, :1] + 7, columns=["secret"]), X[:500, 1])
    with closing(sqlite3.connect(path)) as db:
        first, second = pd.read_sql("SELECT * FROM charges", db).to_dict("records")
    assert {key for key in first if first[key] != second[key]} <= {"number", "time"}
    assert b"secret" not in path.read_bytes()
    assert str(seed).encode() not in path.read_bytes()


def test_a_fit_reads_the_file_once_and_its_pickle_holds_no_history(path, monkeypatch):
    budget = PrivacyBudget(rho=0.3, path=path)
    budget.charge(rho=0.1, label="an earlier release")
    reads, read = [], _budget_file._read
    monkeypatch.setattr(_budget_file, "_read", lambda db: reads.append(1) or read(db))
    stored = pickle.dumps(mean(budget).fit(X))
    assert len(reads) == 1
    assert b"an earlier release" not in stored

    PrivacyBudget(path=path).charge(rho=0.1)  # which `budget` has not seen
    with pytest.raises(BudgetExceededError, match="over the budget"):
        mean(budget).fit(X)
    for spent in budget, pickle.loads(stored).budget:
        with pytest.raises(BudgetExceededError, match="over the budget"):
            mean(spent, rho=0.2).fit("no rows")


@pytest.mark.slow
def test_worker_processes_charge_the_same_file(path):
    budget = PrivacyBudget(rho=1, path=path)
    cross_validate(mean(budget), X, n_jobs=2, error_score="raise")
    assert budget.n_fits == 5


def spend_it_all(budget):
    for paid in range(99):
        try:
            budget.charge(rho=0.01)
        except BudgetExceededError:
            return paid
    return 99


def test_threads_never_share_the_last_charge(budget_of):
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(spend_it_all, [budget_of(rho=0.4)] * 8)) == 40


def exit_codes(target, *args, n=1):
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(n, timeout=120)
    children = [context.Process(target=target, args=(barrier, *args)) for _ in range(n)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return sorted(child.exitcode for child in children)


def race(barrier, path):
    """All make the file at once, and none charges until all have seen room in it."""
    check = PrivacyBudget._check
    PrivacyBudget._check = lambda *call: (check(*call), barrier.wait())
    barrier.wait()
    with suppress(BudgetExceededError):
        mean(PrivacyBudget(rho=0.3, path=path)).fit(X)
        return
    sys.exit(7)


@FORKS
def test_eight_processes_race_for_three_fits(path):
    assert exit_codes(race, path, n=8) == [0] * 3 + [7] * 5
    assert PrivacyBudget(path=path).n_fits == 3


def killed_at_the_first_release(_, budget):
    _ledger.Ledger._charge = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    mean(budget).fit(X)


def killed_before_the_commit(_, budget):
    # It is asked for between the two writes of a charge.
    from sklearn_robust.privacy._budget_file import Contents

    checksum = Contents.checksum.fget
    Contents.checksum = property(
        lambda c: os.kill(os.getpid(), signal.SIGKILL) if c.charges else checksum(c)
    )
    mean(budget).fit(X)


@FORKS
@pytest.mark.parametrize(
    ("death", "charged"),
    [(killed_at_the_first_release, 1), (killed_before_the_commit, 0)],
)
def test_a_killed_process_leaves_a_whole_charge_or_none(death, charged, path):
    budget = PrivacyBudget(rho=0.3, path=path)
    assert exit_codes(death, budget) == [-signal.SIGKILL]
    assert PrivacyBudget(path=path).spent_rho == 0.1 * charged
    mean(budget).fit(X)
    assert budget.n_fits == charged + 1


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no folder .*study for the budget"):
        PrivacyBudget(epsilon=1, path=tmp_path / "study" / "budget.db")
