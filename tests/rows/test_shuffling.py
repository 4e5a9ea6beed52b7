"""The secret order in which a private fit reads its rows."""

from collections import Counter
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn.linear_model import LinearRegression

from sklearn_robust import PrivateHeavyTailedMean, PrivateSCORegressor
from sklearn_robust._rows import (
    People,
    _memory,
    _shuffling,
    pinned,
    reordered,
    secret_order,
)
from sklearn_robust.privacy import PrivacyBudget

X = np.arange(3003.0).reshape(-1, 3)
ORDER = np.random.default_rng(0).permutation(len(X))


@pytest.mark.opendp
def test_every_order_is_as_likely_whatever_numpys_seed():
    def draw():
        np.random.seed(0)  # noqa: NPY002
        return tuple(secret_order(4, None))

    counts = Counter(draw() for _ in range(4800))
    assert len(counts) == 24
    assert chisquare([*counts.values()]).pvalue > 1e-9


def test_tied_keys_are_drawn_again(monkeypatch):
    keys = iter(np.array([[1, 1, 2], [3, 2, 1]], np.uint64))
    monkeypatch.setattr(_shuffling, "token_bytes", lambda _: next(keys).tobytes())
    assert_array_equal(secret_order(3, None), [2, 1, 0])


@pytest.mark.opendp
def test_neither_a_persons_place_nor_their_first_row_follows_from_the_table():
    ids, counts = np.array([*"aaab"]), Counter()
    for _ in range(1800):
        people, order = People.shuffled(ids, 4, None)
        counts[tuple(order[people.firsts])] += 1
    assert counts.keys() == {(0, 3), (1, 3), (2, 3), (3, 0), (3, 1), (3, 2)}
    assert chisquare([*counts.values()]).pvalue > 1e-9


@pytest.mark.parametrize("share", [0.5, 0], ids=["memory", "file"])
@pytest.mark.parametrize(
    "hold", [np.array, np.asfortranarray, lambda X: da.from_array(X, (300, -1))]
)
def test_a_copy_made_in_runs_is_in_the_order_asked_for(hold, share, monkeypatch):
    monkeypatch.setattr(_shuffling, "RUN_BYTES", 2400)
    monkeypatch.setattr(_memory, "MEMORY_SHARE", share)
    copy = reordered(hold(X), ORDER)
    assert_array_equal(copy, X[ORDER])
    assert isinstance(copy, np.memmap) == (share == 0)


def test_a_cluster_keeps_its_rows_in_chunks_that_follow_from_the_shape():
    with Client(
        n_workers=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ):
        copies = [reordered(da.from_array(X, (k, -1)), ORDER) for k in (100, 701)]
        assert copies[0].chunks == copies[1].chunks
        assert_array_equal(copies[0].compute(), X[ORDER])


@pytest.mark.slow
def test_rows_that_a_new_worker_computes_in_another_order_are_refused():
    lazy = da.from_array(X, (400, -1)).map_blocks(
        lambda rows: np.random.default_rng().permutation(rows), meta=X[:0]
    )
    with Client(
        n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        rows, y = pinned(lazy[:, :2], lazy[:, 2])
        assert_array_equal(rows.compute()[:, 1] + 1, y)
        client.restart_workers([*client.nthreads()])
        with pytest.raises(RuntimeError, match="another order"):
            rows.compute()


def test_a_full_disk_costs_nothing(monkeypatch):
    monkeypatch.setattr(_memory, "MEMORY_SHARE", 0)
    monkeypatch.setattr(_shuffling, "RUN_BYTES", 2400)
    monkeypatch.setattr(_memory, "disk_usage", lambda _: SimpleNamespace(free=9))
    budget = PrivacyBudget(1)
    with pytest.raises(OSError, match="TMPDIR"):
        PrivateHeavyTailedMean(budget=budget).fit(X)
    assert budget.n_fits == 0


def test_rows_that_are_rewritten_during_a_fit_do_not_reach_it(monkeypatch):
    table = np.random.default_rng(0).standard_normal((5000, 2))
    rewriter = SimpleNamespace(write=lambda _: table.fill(7), flush=lambda: None)
    monkeypatch.setattr("sys.stdout", rewriter)
    mean = PrivateHeavyTailedMean(verbose=1).fit(table)
    assert (table == 7).all()
    assert_allclose(mean.location_, 0, atol=0.1)


def test_a_panel_in_time_order_keeps_its_year_effects():
    rng = np.random.default_rng(0)
    year, person = np.divmod(np.arange(6 * 5000), 5000)
    dummies = pd.get_dummies(year, drop_first=True, dtype=float)
    table = np.column_stack([rng.standard_normal(len(year)), dummies])
    y = table[:, 0] + 0.5 * year + rng.standard_normal(len(year))
    model = PrivateSCORegressor(2.0).fit(table, y, groups=person)
    assert_allclose(model.coef_, LinearRegression().fit(table, y).coef_, atol=0.15)
