"""Audits of the guarantee, and proof that they can fail.

The replay audit fits a data set, then a neighbour on which every mechanism is made to
return what it did before. It measures what each release could really reveal, from the
values and noise scales that reached the sampler, and compares it with the charge.
"""

import gc
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from itertools import combinations, pairwise, product, takewhile
from tempfile import TemporaryFile

import array_api_strict
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from distributed import Client
from scipy import sparse, special
from scipy.special import ndtri
from scipy.stats import binomtest
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    PrivateSearchCV,
    private_describe,
    private_group_means,
)
from sklearn_robust._estimators import _private_base
from sklearn_robust._private import (
    _descent,
    _filter,
    _releases,
    _shuffled,
    _table,
    _units,
)
from sklearn_robust._private._scoring import private_areas
from sklearn_robust._rows import _people, _shuffling, as_rows
from sklearn_robust._sco._design import Basis, Design, Gradients
from sklearn_robust.privacy import PrivacySpent, _ledger, _noise
from sklearn_robust.privacy._accounting import Cost

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")

NOTIONS = [{"epsilon": 4.0}, {"epsilon": 40.0, "delta": 0}, {"rho": 0.5}]
GIVEN = {"center": 0, "scale": 1, "clip_radius": 1.0}
PATHS = [
    {},
    {"moment": 2},  # the defaults again, on rows with a rare column
    {"clip": "coordinate"},
    {"clip": "coordinate", "clip_radius": "theory", "center": 0, "scale": 1},
    {"center": [5, 0, -1e300]},
    {"scale": 1e-300},
    GIVEN,
    {**GIVEN, "clip": "coordinate"},
    {"bounds": ([-3, -1e-9, 0], [1e308, 1, 2e9])},
    {"bounds": (-1e308, 1e308), "clip_radius": 2.0, "nan_policy": "omit"},
    {"bounds": {0: (-1e3, 1e3), 2: (0, None)}},
    {"bounds": {0: (-1e3, 1e3)}, "clip": "coordinate"},
]


class Tape:
    """A sampler that records its calls, and can give another tape's answers.

    It draws the secret orders too, as the proof pairs them: a row's place follows from
    its name, which the row that replaces it shares. So does a person's. Once the
    names run out, the rows are paired by their order.
    """

    def __init__(self, answers_from=None, names=()):
        self._names = iter(names)
        self.calls, self.answers, self.left = [], [], [1.0]
        self._earlier = answers_from and iter(answers_from.answers)
        self._sampler = _noise.NumPySampler(np.random.default_rng(0))

    def fit(self, estimator, data, monkeypatch, sources, groups):
        """The pickle of a fit that draws its noise here."""

        def make_ledger(cost, *_):
            self._ledger = _ledger.Ledger(cost, self)
            return self._ledger

        monkeypatch.setattr(_private_base, "Ledger", make_ledger)
        self.draw_orders(monkeypatch)
        self.fitted = clone(estimator).fit(*data, sources=sources, groups=groups)
        return pickle.dumps(self.fitted)

    def draw_orders(self, monkeypatch):
        def order(n, seed):
            if (names := next(self._names, None)) is None:
                return np.arange(n)[::-1]
            return np.random.default_rng(0).random(names.max() + 1)[names].argsort()

        for module in _shuffled, _people:
            monkeypatch.setattr(module, "secret_order", order)

    def _run(self, kind, *call):
        self.calls.append((kind, *call))
        self.left.append(1 - self._ledger.used)
        draw = getattr(self._sampler, kind)
        self.answers.append(next(self._earlier) if self._earlier else draw(*call))
        return self.answers[-1]

    def add(self, *call):
        return self._run("add", *call)

    def argmax(self, *call):
        return self._run("argmax", *call)

    def sift(self, *call):
        return self._run("sift", *call)


def true_cost(call, other):
    """The ε, or the ρ, of one mechanism on one pair of inputs."""
    (kind, values, scale, pure), (_, others, *noise) = call, other
    assert noise == [scale, pure]
    if kind == "sift":
        shared = values.keys() & others.keys()
        return sum((values[key] - others[key]) ** 2 for key in shared) / (2 * scale**2)
    change = 1.0 * (values - others)
    if kind == "argmax":
        epsilon = np.ptp(change) / scale
        return epsilon if pure else epsilon**2 / 8
    return np.abs(change).sum() / scale if pure else change @ change / (2 * scale**2)


def true_delta(tape, other):
    """The chance that a label shows which the other tape's rows lack."""
    total = 0
    for (kind, counts, *noise), call in zip(tape.calls, other.calls, strict=True):
        for key in counts.keys() - call[1].keys() if kind == "sift" else ():
            (scale, least), steps = noise, np.arange(-9999, 10_000)
            weights = np.exp(-0.5 * (steps / scale) ** 2)
            total += weights[counts[key] + steps >= least].sum() / weights.sum()
    return total


def check_deltas(first, second, spent):
    worst = max(true_delta(first, second), true_delta(second, first))
    assert worst <= spent.selection_delta, "a label shows too often"


def replay_audit(
    estimator,
    data,
    neighbour,
    monkeypatch,
    sources=None,
    groups=(None, None),
    names=((), ()),
):
    """Check one pair of neighbours, and return the share of the cost that it used."""
    sources = sources if isinstance(sources, list) else [sources] * 2
    first = Tape(names=names[0])
    stored = first.fit(estimator, data, monkeypatch, sources[0], groups[0])
    second = Tape(first, names[1])
    # Compared outside the assertion, as pytest takes minutes to diff two pickles.
    identical = stored == second.fit(
        estimator, neighbour, monkeypatch, sources[1], groups[1]
    )
    assert identical, "an uncharged look at the rows"

    spent, charges = first.fitted.privacy_spent_, -np.diff(first.left)
    total = spent.epsilon if estimator.delta == 0 else spent.rho
    assert sum(release.share for release in spent.releases.values()) <= 1 + 1e-12
    assert charges.min() > 0, "uncharged"
    check_deltas(first, second, spent)
    used = 0
    for call, other, charge in zip(first.calls, second.calls, charges, strict=True):
        share = true_cost(call, other) / total
        assert share <= charge + 1e-15, "a release leaks too much"
        used += share
    return used


def audit_mean(params, X, neighbour, monkeypatch):
    mean = PrivateHeavyTailedMean(**params)
    return replay_audit(mean, [X], [neighbour], monkeypatch)


def neighbours(seed):
    """Pairs that differ in one row, which is as hostile as can be in each."""
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (2000, 3)) * [1, 1e-9, 1e3] + [0, 0, 1.7e9]
    X[:, 1] *= rng.random(2000) < 0.5
    X[:, 0] *= rng.random(2000) < (0.01 if seed % 2 else 1)
    X[1:40] = rng.choice([-1e308, 1e308, 1e-320], (39, 3))
    middle = np.median(X, axis=0)
    for row, other in [
        (1e300, -1e300),
        (1.7e308, -1.7e308),
        (1e6, -1e6),
        (middle, 1e300),
        (middle + X[50:].std(axis=0), 0),
        (5e-324, X[rng.integers(40, 2000)]),
        ([1e200, 0, 0], [-1e-200, 1, 1]),
    ]:
        pair = X.copy(), X.copy()
        pair[0][0], pair[1][0] = row, other
        yield pair


@pytest.mark.parametrize("path", PATHS, ids=str)
@pytest.mark.parametrize("notion", NOTIONS, ids=str)
def test_no_release_reveals_more_than_was_charged(notion, path, monkeypatch):
    pairs = neighbours(seed=PATHS.index(path))
    used = [audit_mean(notion | path, *pair, monkeypatch) for pair in pairs]
    assert 0 < max(used) <= 1
    if GIVEN.items() <= path.items():
        assert max(used) > 0.999  # the noise is no larger than it must be


@pytest.mark.parametrize("clip", ["l2", "coordinate"])
@pytest.mark.parametrize("notion", NOTIONS, ids=str)
def test_opposite_corners_of_a_box_use_all_that_is_charged(notion, clip, monkeypatch):
    high = np.array([1, 2, 3, 0.5])
    params = {**GIVEN, "clip_radius": 10.0, "bounds": (-high, high), "clip": clip}
    X = np.random.default_rng(0).standard_normal((500, 4))
    pair = np.vstack([1e9 * high, X]), np.vstack([-1e9 * high, X])
    assert 0.999 < audit_mean(notion | params, *pair, monkeypatch) <= 1


ROUTES = {
    "center": ({"rho": 0.5}, (300, 40)),
    "units_entries": ({"rho": 0.5, "scale": 1}, (200, 50)),
    "units": ({"epsilon": 20.0, "delta": 0}, (300, 3)),
    "ends": ({"rho": 0.5}, (1000, 3)),
    "tails": ({"epsilon": 8.0, "delta": 0}, (1000, 4)),
    "clipped": ({"rho": 0.01, "bounds": (0, 1e3)}, (1000, 1)),
}


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
@pytest.mark.parametrize("name", ROUTES)
def test_no_route_for_few_rows_reveals_more(name, nan_policy, monkeypatch):
    params, shape = ROUTES[name]
    X = 100 + np.random.default_rng(0).standard_normal(shape)
    mean = PrivateHeavyTailedMean(nan_policy=nan_policy, **params)
    rows = [1e300, -1e300, 100, 104, 96, *[np.nan] * (nan_policy == "omit")]
    for row, other in combinations(rows, 2):
        pair = [np.vstack([np.full(shape[1], value), X[1:]]) for value in (row, other)]
        assert 0 < replay_audit(mean, pair[:1], pair[1:], monkeypatch) <= 1
    monkeypatch.undo()
    assert name in mean.set_params(random_state=0).fit(X).privacy_spent_.releases


@pytest.mark.parametrize("notion", NOTIONS, ids=str)
@pytest.mark.parametrize(("d", "n_far"), [(4, 1), (4, 3), (4, 4), (20, 1), (20, 20)])
def test_rows_beyond_the_ends_use_all_that_their_count_is_charged(
    notion, d, n_far, monkeypatch
):
    X = np.random.default_rng(0).standard_normal((2000, d)) * np.arange(1, d + 1) ** 2
    pair, tapes = (X.copy(), X.copy()), []
    for own, value in zip(pair, (1e300, -1e300), strict=True):
        own[0] = value * (np.arange(d) < n_far)
        tapes.append(Tape(*tapes))
        tapes[-1].fit(PrivateHeavyTailedMean(**notion), [own], monkeypatch, None, None)
    spent = tapes[0].fitted.privacy_spent_
    earlier = takewhile("tails".__ne__, spent.releases)
    at = sum(spent.releases[name].n_calls for name in earlier)
    cost = true_cost(*(tape.calls[at] for tape in tapes))
    total = spent.epsilon if "delta" in notion else spent.rho
    assert 0.99 < cost / total / spent.releases["tails"].share <= 1


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.from_pandas])
def test_one_missing_entry_changes_no_other(frame_of, monkeypatch):
    X = np.random.default_rng(0).integers(2**60, size=(3000, 3))
    frames = [pd.DataFrame(X, columns=[*"abc"]).astype("Int64") for _ in range(2)]
    frames[1].iloc[0, 0] = pd.NA
    pair = ([frame_of(frame)] for frame in frames)
    mean = PrivateHeavyTailedMean(nan_policy="omit")
    assert 0 < replay_audit(mean, *pair, monkeypatch) <= 1


class GroupMeans(BaseEstimator):
    """`private_group_means` as the replay audit fits it. It stores the whole table."""

    def __init__(self, delta, nan_policy):
        self.delta, self.nan_policy = delta, nan_policy

    def fit(self, X, by, **_):
        params = {"epsilon": 4.0, **self.get_params()}
        self.table_ = private_group_means(X, by, keys=[0, 1, 2, "none"], **params)
        self.privacy_spent_ = PrivacySpent(4.0, 0, Cost.of(4.0, 1e-6, None).rho, {})
        return self


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
@pytest.mark.parametrize("delta", [1e-6, 0])
@pytest.mark.parametrize("d", [1, 3])
def test_no_table_of_groups_reveals_more(d, delta, nan_policy, monkeypatch):
    X = np.random.default_rng(0).exponential(size=(6000, d))
    by, used = [*np.arange(5999) % 3], []
    other = np.nan if nan_policy == "omit" else -1e300
    for row, key in product([1e300, other], [0, 1, "none", None, 7]):
        pair = (
            (np.vstack([np.full(d, value), X[1:]]), [own, *by])
            for value, own in [(1e300, 0), (row, key)]
        )
        used.append(replay_audit(GroupMeans(delta, nan_policy), *pair, monkeypatch))
    assert 0.3 < max(used) <= 1


class Description(BaseEstimator):
    """`private_describe` as the replay audit fits it. It stores the whole table."""

    def __init__(self, delta=1e-6, by=None, keys=None, bounds=None):
        self.delta, self.by, self.keys, self.bounds = delta, by, keys, bounds

    def fit(self, X, groups=None, **_):
        self.table_ = private_describe(X, groups=groups, epsilon=4, **self.get_params())
        cost = Cost.of(4.0, 1e-6, None, selects=True)
        rho = cost.rho if "text" in X else Cost.of(4.0, 1e-6, None).rho
        self.privacy_spent_ = PrivacySpent(4.0, 0, rho, {}, "row", cost.selection_delta)
        return self


def raw_frame(first, repeats=1):
    """Ordinary rows, after one that may be repeated."""
    rng, rows = np.random.default_rng(0), np.arange(2999)
    rest = (
        rng.lognormal(size=2999),
        rows % 3,
        np.where(rows % 2, "a", "b"),
        rows % 5 > 0,
    )
    dtypes = {"x": float, "number": float, "text": object, "flag": "boolean"}
    columns = zip(dtypes.items(), first, rest, strict=True)
    return pd.DataFrame(
        {
            k: pd.Series([*[v] * repeats, *own.tolist()], dtype=t)
            for (k, t), v, own in columns
        }
    )


FIRST_ROWS = [
    (1e300, 0, "a", True),
    (-1e300, 1, "b", False),
    (np.nan, np.nan, None, None),
    (0.3, -7.5, "secret", True),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        Description(),
        Description(by="number", bounds={"x": (0, 1e3)}),
        Description(by=["text", "flag"]),
        Description(by="number", keys=[1, 0, -7.5, 9]),
        Description(delta=0, by="flag"),
        PrivateHeavyTailedMean(4.0, nan_policy="omit", bounds={"x": (0, 1e3)}),
    ],
    ids=str,
)
@pytest.mark.parametrize("repeats", [None, 200], ids=["row", "person"])
def test_no_description_of_a_raw_frame_reveals_more(model, repeats, monkeypatch):
    ids, extra, used = np.append(0, 1 + np.arange(2999) // 2), (repeats or 1) - 1, []
    groups = (ids, np.append([0] * extra, ids)) if repeats else (None, None)
    names = [np.arange(3000)], [np.r_[3000 : 3000 + extra, :3000]]
    for row, other in combinations(FIRST_ROWS, 2):
        frames = raw_frame(row), raw_frame(other, 1 + extra)
        pair = ([X.drop(columns=[] if model.delta else "text")] for X in frames)
        used.append(replay_audit(model, *pair, monkeypatch, None, groups, names))
    assert 0.2 < max(used) <= 1


@pytest.mark.parametrize(
    "model",
    [
        Description(by=["text", "flag"]),
        Description(by="number", bounds={"x": (0, 1e3)}),
        Description(delta=0, by="flag"),
    ],
    ids=str,
)
def test_no_person_in_several_groups_reveals_more(model, monkeypatch):
    rows = [*FIRST_ROWS, (0.7, 2, "a", False), (1.9, 1, "b", True), (9, 0, "a", False)]
    one = raw_frame(FIRST_ROWS[1])
    several = pd.concat([*(raw_frame(row)[:1] for row in rows), one[1:]])
    ids, extra = np.append(0, 1 + np.arange(2999) // 3), len(rows) - 1
    groups = ids, np.append([0] * extra, ids)
    names = [np.arange(3000)], [np.r_[3000 : 3000 + extra, :3000]]
    pair = ([X.drop(columns=[] if model.delta else "text")] for X in (one, several))
    assert 0.1 < replay_audit(model, *pair, monkeypatch, None, groups, names) <= 1


@pytest.mark.parametrize(
    "labels", [[2**53 + 1, 2**53 + 3], [False, True]], ids=["large", "boolean"]
)
def test_one_missing_key_changes_no_other(labels, monkeypatch):
    # As an array, such a column has a dtype that depends on whether it has a gap.
    x, keys = np.random.default_rng(0).random(3000), labels * 1500
    pair = (
        [pa.table({"x": x, "text": pc.run_end_encode(pa.array([first, *keys[1:]]))})]
        for first in (keys[0], None)
    )
    assert 0 < replay_audit(Description(by="text"), *pair, monkeypatch) <= 1


def test_the_replay_audit_catches_a_faulty_table(monkeypatch):
    pair = [[raw_frame(row).drop(columns="text")] for row in FIRST_ROWS[:2]]
    monkeypatch.setattr(
        _table,
        "histogram_sensitivity",
        lambda d: _ledger.histogram_sensitivity(0.9 * d),
    )
    with pytest.raises(AssertionError, match="leaks too much"):
        replay_audit(Description(by="flag"), *pair, monkeypatch)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_other_dtypes_are_no_less_private(dtype, monkeypatch):
    X = (1000 * np.random.default_rng(0).standard_normal((3000, 3))).astype(dtype)
    limits = np.finfo(dtype) if dtype is np.float32 else np.iinfo(dtype)
    neighbour = X.copy()
    X[0], neighbour[0] = limits.max, limits.min
    assert audit_mean({"epsilon": 4.0}, X, neighbour, monkeypatch) > 0.5


class HostileLoss:
    """Mixes rows, remembers them, and fails on some."""

    def gradient(self, y_true, raw_prediction):
        self.first = getattr(self, "first", y_true[0])
        if y_true[0] < -1e100:
            warnings.warn("a huge target", stacklevel=1)
            raise ValueError(y_true)
        y_true += 1
        return np.where(
            y_true > 1e5, np.nan, raw_prediction - y_true.mean() - self.first
        )


PAPER = {"precondition": False, "clip_radius": "theory", "center": 0, "scale": 1}
MODELS = [
    PrivateSCORegressor(),
    PrivateSCORegressor(fit_intercept=False),
    PrivateSCORegressor(loss="huber", alpha=0.1),
    PrivateSCORegressor(loss="poisson", radius=1.0),
    PrivateSCORegressor(loss="gamma"),
    PrivateSCORegressor(loss="quantile", clip="coordinate"),
    PrivateSCORegressor(scale=1e-300, clip_radius=1e-100, fit_intercept=False),
    PrivateSCORegressor(scale=1e300, center=-1e308, clip_radius=1e100),
    PrivateSCORegressor(bounds=([-np.inf, 1e9], [1, 2e9])),
    PrivateSCORegressor(**PAPER, max_iter=5, clip="coordinate"),
    PrivateSCORegressor(**PAPER, max_iter=5, alpha=1.0),
    PrivateSCOClassifier(classes=[-1, 1]),
    PrivateSCOClassifier(classes=[-1, 0, 1]),
    PrivateSCOClassifier(classes=[-1, 0, 1], loss="hinge", clip="coordinate"),
]


def with_targets(model, pair):
    """The first column's sign is the label. Hostile rows keep their own as one."""
    for X in pair:
        y = X[:, 0].copy()
        if isinstance(model, PrivateSCOClassifier):
            y[1:] = np.sign(y[1:])
            y[0] = np.sign(y[0]) if abs(y[0]) > 1e10 else y[0]
        yield X[:, 1:], y


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("notion", [*NOTIONS, {"epsilon": 0.3}, {"rho": 1e9}], ids=str)
def test_no_release_of_a_model_reveals_more_than_was_charged(
    notion, model, monkeypatch
):
    model = clone(model).set_params(**notion)
    model.set_params(max_iter=14 if model.max_iter == "auto" else model.max_iter)
    pairs = (with_targets(model, pair) for pair in neighbours(seed=0))
    assert 0 < max(replay_audit(model, *pair, monkeypatch) for pair in pairs) <= 1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [PrivateHeavyTailedMean(), *MODELS[:6], *MODELS[-3:]], ids=str
)
@pytest.mark.parametrize("notion", NOTIONS[:2], ids=str)
def test_all_of_a_persons_rows_reveal_no_more(notion, model, container, monkeypatch):
    model = clone(model).set_params(**notion)
    if hasattr(model, "max_iter"):
        model.set_params(max_iter=4)
    X = next(neighbours(seed=0))[0]
    ids = np.append(500, 1 + np.arange(1999) % 499)
    # Person 500 has one row, or 301 that are as far the other way.
    pair = X, np.vstack([np.tile([-1e300, -1e300, 1e6], (301, 1)), X[1:]])
    data = [(container(X), y) for X, y in with_targets(model, pair)]
    groups = ids, np.append([500] * 300, ids)
    names = [np.arange(2000)], [np.r_[2000:2300, :2000]]
    assert 0 < replay_audit(model, *data, monkeypatch, None, groups, names) <= 1


ROBUST = [
    PrivateHeavyTailedMean(contamination=0.2),
    PrivateHeavyTailedMean(contamination=0.2, clip="coordinate", scale=1e-300),
    PrivateSCORegressor(contamination=0.2, max_iter=3, loss="huber"),
    PrivateSCOClassifier(contamination=0.2, max_iter=3, classes=[-1, 0, 1]),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "sources", [None, np.arange(2000) % 7], ids=["rows", "sources"]
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", ROBUST, ids=str)
@pytest.mark.parametrize("notion", [{"rho": 30}, {"epsilon": 90, "delta": 0}], ids=str)
def test_no_filter_reveals_more_than_was_charged(
    notion, model, container, sources, monkeypatch
):
    model = clone(model).set_params(**notion)
    for pair in list(neighbours(seed=0))[::2]:
        for X in pair:
            X[-200:] = [9, 4e-8, 1.7001e9]
        data = [(container(X), y) for X, y in with_targets(model, pair)]
        assert 0 < replay_audit(model, *data, monkeypatch, sources) <= 1
    if sources is None and model.scale == "auto":
        monkeypatch.undo()
        assert "filter_count" in model.fit(*data[0]).privacy_spent_.releases


class Weighted(PrivateSCORegressor):
    """The row that differs has most of the public weight."""

    def fit(self, X, y, **_):
        return super().fit(X, y, public_weight=np.append(1e6, np.ones(len(y) - 1)))


@pytest.mark.parametrize("notion", NOTIONS[:2], ids=str)
def test_a_heavy_public_weight_reveals_no_more(notion, monkeypatch):
    model = Weighted(loss="poisson", max_iter=4, **notion)
    pairs = (with_targets(model, pair) for pair in neighbours(seed=0))
    assert 0 < max(replay_audit(model, *pair, monkeypatch) for pair in pairs) <= 1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("notion", [{}, {"epsilon": 5, "delta": 0}], ids=str)
def test_a_full_row_among_sparse_ones_reveals_no_more(notion, container, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2000, 60)) * (rng.random((2000, 60)) < 0.1)
    pair = [(container(np.vstack([np.full(60, v), X[1:]])), X[:, 0]) for v in (1, -9)]
    model = PrivateSCORegressor(max_iter=2, **notion)
    assert 0 < replay_audit(model, *pair, monkeypatch) <= 1
    monkeypatch.undo()
    releases = model.fit(*pair[0]).privacy_spent_.releases
    assert "units_entries" in releases


def test_an_overflow_in_a_column_that_is_not_looked_at_counts_for_nothing(monkeypatch):
    X = np.random.default_rng(0).standard_normal((2000, 117))
    X[:, 17:] = 1e300
    neighbour, known = X.copy(), np.arange(117) >= 17
    neighbour[0, 17:] = -np.finfo(float).max
    bounds = np.where(known, [[1e299], [1e301]], [[-np.inf], [np.inf]])
    model = PrivateSCORegressor(bounds=bounds, max_iter=2)
    assert replay_audit(model, (X, X[:, 0]), (neighbour, X[:, 0]), monkeypatch) <= 1


def search_audit(search, pair, monkeypatch, groups=(None, None), names=((), ())):
    """The share of a search's cost that all its ledgers truly used on a pair."""
    tapes, stored = [], []
    for data, ids, own in zip(pair, groups, names, strict=True):
        tape = Tape(tapes[0] if tapes else None, own)
        tape._ledger = _ledger.Ledger(Cost(1), tape)
        make = partial(lambda tape, cost, *_: _ledger.Ledger(cost, tape), tape)
        monkeypatch.setattr(_private_base, "Ledger", make)
        tape.draw_orders(monkeypatch)
        tapes.append(tape)
        stored.append(pickle.dumps(fitted := clone(search).fit(*data, groups=ids)))
    identical = stored[0] == stored[1]
    assert identical, "an uncharged look at the rows"
    calls = zip(tapes[0].calls, tapes[1].calls, strict=True)
    used = sum(true_cost(*both) for both in calls)
    spent = fitted.privacy_spent_
    check_deltas(*tapes, spent)
    return used / (spent.rho if search.delta else spent.epsilon)


@pytest.mark.slow
@pytest.mark.parametrize("notion", NOTIONS[:2], ids=str)
@pytest.mark.parametrize(
    "model", [MODELS[0], MODELS[-3]], ids=["regressor", "classifier"]
)
def test_a_search_reveals_no_more_whichever_part_a_row_is_in(
    model, notion, monkeypatch
):
    grid = {"alpha": [0, 1], "max_iter": [2]}
    for seed, pair in enumerate(neighbours(seed=0)):
        search = PrivateSearchCV(
            model, grid, test_size=0.5, random_state=seed, **notion
        )
        names = [[np.roll(np.arange(2000), seed)]] * 2  # so row 0 has another place
        data = with_targets(model, pair)
        assert 0 < search_audit(search, data, monkeypatch, names=names) <= 1


def raw_frames(seed=0):
    """Frames that differ in row 0, which alone has a gap, a new level or a new kind."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "count": pd.array(rng.integers(2**60, size=2000), "Int64"),
            "flag": pd.array(rng.random(2000) < 0.5, "boolean"),
            "size": pd.Categorical(rng.choice([*"SM"], 2000), [*"SML"]),
            "town": pd.array(rng.choice(["Ayr", "Bath"], 2000), "string"),
            "amount": pd.Series(rng.random(2000), dtype=object),
            "answer": pd.Series(rng.random(2000) < 0.5, dtype=object),
        }
    )
    for row in [None] * 6, [-1, True, "L", "a long secret", "n/a", 1]:
        other = frame.copy()
        for j, value in enumerate(row):
            other.iloc[0, j] = value
        yield frame, other


FRAMES = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.from_pandas(frame.iloc[:, :4]),
    "Arrow": lambda frame: pa.table(frame.iloc[:, :4]),
}


@pytest.mark.parametrize("unit", ["row", "person"])
@pytest.mark.parametrize("holder", FRAMES)
@pytest.mark.parametrize("kind", [PrivateSCORegressor, PrivateSCOClassifier])
def test_no_model_of_a_raw_frame_reveals_more(kind, holder, unit, monkeypatch):
    model, y = kind(4.0, nan_policy="omit", max_iter=2), np.arange(2000) // 1000
    groups = [np.arange(1, 2001) // 2 if unit == "person" else None] * 2
    for pair in raw_frames():
        data = [(FRAMES[holder](frame), y) for frame in pair]
        assert 0 < replay_audit(model, *data, monkeypatch, groups=groups) <= 1


@pytest.mark.parametrize("held_out", [False, True])
def test_no_search_of_a_raw_frame_reveals_more(held_out, monkeypatch):
    model = PrivateSCOClassifier(nan_policy="omit", max_iter=2)
    search = PrivateSearchCV(model, {"alpha": [0, 1]}, epsilon=4.0, random_state=0)
    names = [[placing(2000, held_out)]] * 2
    for pair in raw_frames():
        data = [(frame, np.arange(2000) % 2) for frame in pair]
        assert 0 < search_audit(search, data, monkeypatch, names=names) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["row", "person"])
@pytest.mark.parametrize("model", [*MODELS[:4], *MODELS[6:8], *MODELS[-3:-1]], ids=str)
@pytest.mark.parametrize("notion", NOTIONS[:2], ids=str)
def test_no_interval_of_a_model_reveals_more(notion, model, unit, monkeypatch):
    model = clone(model).set_params(inference=True, max_iter=2, **notion)
    groups = [np.arange(1, 2001) // 2 if unit == "person" else None] * 2
    for pair in list(neighbours(seed=0))[::3]:
        data = with_targets(model, pair)
        assert 0 < replay_audit(model, *data, monkeypatch, groups=groups) <= 1


@pytest.mark.parametrize("unit", ["row", "person"])
@pytest.mark.parametrize("model", [MODELS[0], *MODELS[-3:-1]], ids=str)
def test_both_hessians_use_nearly_all_that_they_are_charged(model, unit, monkeypatch):
    """Far rows at right angles, in columns that don't flatten a classifier's loss."""
    rng, tapes = np.random.default_rng(0), []
    X, groups = rng.standard_normal((6000, 3)), np.arange(1, 6001) // 2
    y = np.sign(X[:, 0] + 3 * rng.standard_normal(6000))
    if len(getattr(model, "classes", ())) > 2:
        y[::3] = 0
    model = clone(model).set_params(rho=1.0, inference=True, max_iter=2)
    for row in [0, 30, 0], [0, 0, 30]:
        tapes.append(Tape(*tapes))
        data = np.vstack([row, X[1:]]), y
        tapes[-1].fit(model, data, monkeypatch, None, None if unit == "row" else groups)
    releases, charges = tapes[0].fitted.privacy_spent_.releases, -np.diff(tapes[0].left)
    earlier = takewhile("hessian_radius".__ne__, releases)
    first = sum(releases[name].n_calls for name in earlier) + 1
    looks = [first, first + 2]
    assert charges[looks].sum() == pytest.approx(releases["hessian"].share)
    for at in looks:
        assert 0.95 < true_cost(*(tape.calls[at] for tape in tapes)) / charges[at] <= 1


def test_a_searchs_shares_add_up_to_the_whole_and_no_more(monkeypatch):
    model, pair = PrivateSCORegressor(**PAPER), opposed_rows()
    pair[1][0, 1:] = pair[0][0, 1:]
    search = PrivateSearchCV(
        model, {"max_iter": [1, 2, 3]}, test_size=0.01, random_state=0
    )
    assert 0.999 < search_audit(search, with_targets(model, pair), monkeypatch) <= 1
    monkeypatch.setattr(_ledger, "MARGIN", 0.99)
    assert search_audit(search, with_targets(model, pair), monkeypatch) > 1


def shuffling(table):
    """A lazy array that is in a new order whenever it is computed, as a merge is."""
    rng, lazy = np.random.default_rng(0), da.from_array(table, -1)
    return lazy.map_blocks(lambda rows: rng.permutation(rows), meta=np.empty((0, 0)))


def on_a_device(table):
    return array_api_strict.asarray(table, device=array_api_strict.Device("device1"))


HOLDERS = {
    "dask": lambda X, y: (da.from_array(X, (700, 2)), da.from_array(y, 900)),
    "dask, shuffling": lambda X, y: (
        (lazy := shuffling(np.column_stack([X, y])))[:, :-1],
        lazy[:, -1],
    ),
    "sparse": lambda X, y: (sparse.csr_array(X), y),
    "array API": lambda X, y: (on_a_device(X), on_a_device(y)),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    ("model", "sources"),
    [
        (PrivateHeavyTailedMean(rho=30, contamination=0.2), None),
        (PrivateSCORegressor(rho=30, contamination=0.2, max_iter=3), None),
        (PrivateSCORegressor(rho=30, max_iter=3), np.arange(2000) % 7),
        (PrivateSCOClassifier(rho=30, max_iter=3, classes=[-1, 0, 1]), None),
    ],
    ids=["mean", "regressor", "sources", "classifier"],
)
def test_no_kind_of_input_reveals_more(model, sources, holder, monkeypatch):
    pair = next(neighbours(seed=0))
    for X in pair:
        X[-200:] = [9, 4e-8, 1.7001e9]
    with config_context(array_api_dispatch=True):
        data = [HOLDERS[holder](X, y) for X, y in with_targets(model, pair)]
        assert 0 < replay_audit(model, *data, monkeypatch, sources) <= 1


def sorted_neighbours(n):
    """Two tables sorted by their first column, and the names of their rows.

    Row 0 goes from the top to the bottom, so each position holds another row. Its
    neighbours in the order are as unlike it as can be in the second column.
    """
    rng = np.random.default_rng(0)
    X = np.sort(rng.standard_normal((n, 3)), axis=0)
    X[:, 1] = rng.lognormal(size=n) * (np.arange(n) % 2)
    pair = X, X.copy()
    pair[0][0], pair[1][0] = -1e9, 1e9
    names = [T[:, 0].argsort() for T in pair]
    return [T[own] for T, own in zip(pair, names, strict=True)], names


def mapped(X, y):
    with TemporaryFile() as file:
        copy = np.memmap(file, X.dtype, "w+", shape=X.shape)
    copy[:] = X
    return copy, y


def split_at_zero(X, y):
    """Chunks whose sizes depend on the rows, as after `set_index`."""
    below = int(np.count_nonzero(y < 0))
    return da.from_array(X, ((below, len(X) - below), -1)), y


SORTED = {
    "memory": lambda X, y: (X, y),
    "frame": lambda X, y: (pd.DataFrame(X), pd.Series(y)),
    "file": mapped,
    "sparse": HOLDERS["sparse"],
    "dask": split_at_zero,
    "cluster": split_at_zero,
}
# More rows than any release reads for speed.
MANY = _units.SAMPLE + 9000
cluster = partial(
    Client,
    n_workers=1,
    processes=False,
    protocol="tcp",
    host="127.0.0.1",
    dashboard_address="127.0.0.1:0",
)


def audit_sorted(model, n, monkeypatch, holder="memory", sources=False, groups=False):
    pair, names = sorted_neighbours(n)
    data = [SORTED[holder](X[:, 1:].copy(), np.sign(X[:, 0])) for X in pair]
    sources = [own % 7 for own in names] if sources else None
    groups = [own // 3 for own in names] if groups else (None, None)
    names = [[own] for own in names]
    return replay_audit(model, *data, monkeypatch, sources, groups, names)


@pytest.mark.slow
@pytest.mark.parametrize("holder", SORTED)
@pytest.mark.parametrize(
    "model",
    [
        PrivateHeavyTailedMean(),
        PrivateSCORegressor(max_iter=2, delta=0),
        PrivateSCOClassifier(max_iter=2, classes=[-1, 1], contamination=0.1),
    ],
    ids=["mean", "regressor", "classifier"],
)
def test_sorted_neighbours_reveal_no_more(model, holder, monkeypatch):
    monkeypatch.setattr(_shuffling, "RUN_BYTES", 2**19)
    with cluster() if holder == "cluster" else nullcontext():
        assert 0 < audit_sorted(model, MANY, monkeypatch, holder) <= 1


@pytest.mark.slow
@pytest.mark.opendp
@pytest.mark.parametrize(
    ("model", "release"),
    [
        (PrivateHeavyTailedMean(8.0), "tails"),
        (PrivateHeavyTailedMean(rho=30, contamination=0.2), "filter_histogram"),
        (PrivateSCORegressor(8.0, max_iter=1, inference=True), "hessian"),
    ],
    ids=["mean", "filter", "intervals"],
)
def test_no_task_takes_the_sampler_to_a_cluster(model, release):
    """OpenDP's can't be sent, so the fit would fail once its cost was charged."""
    X = np.random.default_rng(0).standard_normal((3000, 3))
    with cluster():
        fitted = clone(model).fit(da.from_array(X), X[:, 0])
    assert release in fitted.privacy_spent_.releases


@pytest.mark.parametrize("kind", ["sources", "groups"])
@pytest.mark.parametrize("model", [PrivateHeavyTailedMean(), MODELS[0]], ids=str)
def test_sorted_sources_and_people_reveal_no_more(model, kind, monkeypatch):
    assert 0 < audit_sorted(model, 6000, monkeypatch, **{kind: True}) <= 1


def test_a_corrupt_sources_ranks_in_a_sorted_table_are_not_stored(monkeypatch):
    pair, names = sorted_neighbours(6000)
    sources = [own % 7 for own in names]
    data = [[X + 9 * (own == 0)[:, None]] for X, own in zip(pair, sources, strict=True)]
    mean, names = PrivateHeavyTailedMean(8.0), [[own] for own in names]
    assert replay_audit(mean, *data, monkeypatch, sources, names=names) <= 1
    monkeypatch.undo()
    assert mean.fit(*data[0], sources=sources[0]).source_weights_[0] == 0


class WeightedBySize(PrivateSCORegressor):
    """Each row's public weight goes with it, and row 0 has the same in both tables."""

    def fit(self, X, y, **_):
        return super().fit(X, y, public_weight=0.1 + np.minimum(np.abs(X[:, 0]), 9))


def test_sorted_weights_and_keys_reveal_no_more(monkeypatch):
    pair, names = sorted_neighbours(6000)
    by, names = [own % 3 for own in names], [[own] for own in names]
    data = zip(pair, by, strict=True)
    table = GroupMeans(1e-6, "raise")
    assert 0 < replay_audit(table, *data, monkeypatch, names=names) <= 1
    data = ((X[:, 1:], X[:, 0]) for X in pair)
    assert 0 < replay_audit(WeightedBySize(), *data, monkeypatch, names=names) <= 1


def placing(n, first):
    """Names for n units, by which the tape puts unit 0 first or last."""
    keys = np.random.default_rng(0).random(n)
    return np.roll(np.arange(n), -(keys.argmin() if first else keys.argmax()))


@pytest.mark.slow
@pytest.mark.parametrize("held_out", [False, True])
@pytest.mark.parametrize("unit", ["row", "person"])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "roc_auc"])
@pytest.mark.parametrize("notion", NOTIONS[:2], ids=str)
def test_a_search_of_a_sorted_table_reveals_no_more(
    notion, scoring, unit, held_out, monkeypatch
):
    pair, rows = sorted_neighbours(3000)
    data, groups = [(X, np.sign(X[:, 1] - 0.5)) for X in pair], (None, None)
    names = [[placing(3000, held_out)[own]] for own in rows]
    if unit == "person":  # person 0 gains 200 rows
        data[1] = [np.concatenate([part, part[[-1] * 200]]) for part in data[1]]
        rows[1] = np.r_[rows[1], 3000:3200]
        groups = [own % 3000 // 3 * (own < 3000) for own in rows]
        names = [[own, placing(1000, held_out)] for own in rows]
    grid = {"alpha": [0, 1], "max_iter": [2]}
    search = PrivateSearchCV(MODELS[-3], grid, scoring=scoring, **notion)
    assert 0 < search_audit(search, data, monkeypatch, groups, names) <= 1


@pytest.mark.parametrize("size", [1, 7])
def test_an_areas_noise_is_no_larger_than_it_must_be(size):
    # One person goes from the top of class 1 to its bottom, and all else are class 0.
    people, tapes = _people.People(np.r_[[0] * size, 1:1000]), (Tape(), Tape())
    y = 1 * (people.codes == 0)
    for tape, scores in zip(tapes, (y, -y), strict=True):
        tape._ledger = _ledger.Ledger(Cost(1), tape)
        private_areas(np.tile(scores, (98, 1)), y, people, tape._ledger)
    assert 0.97 < true_cost(*(tape.calls[0] for tape in tapes)) <= 1


def test_a_held_out_row_with_no_prediction_reveals_no_more(monkeypatch):
    model = PrivateSCORegressor(max_iter=2)
    for func, inverse in (np.log, np.exp), (np.sqrt, np.square):
        model = TransformedTargetRegressor(
            model, func=func, inverse_func=inverse, check_inverse=False
        )
    X = np.random.default_rng(0).standard_normal((3000, 2))
    pair = [(np.vstack([[x, 0], X[1:]]), np.exp(X[:, 0])) for x in (0, 1e9)]
    search, names = PrivateSearchCV(model, {}), [[placing(3000, True)]] * 2
    assert 0 < search_audit(search, pair, monkeypatch, names=names) <= 1


def test_the_replay_audit_catches_rows_left_in_their_order(monkeypatch):
    monkeypatch.setattr(_shuffled, "reordered", lambda X, order: X)
    with pytest.raises(AssertionError, match="leaks too much"):
        audit_sorted(PrivateSCORegressor(max_iter=2), MANY, monkeypatch)


def test_a_row_that_moves_between_passes_is_still_clipped():
    """As when a cluster loses a pinned chunk, and computes it again."""
    X = np.random.default_rng(0).standard_normal((4000, 2))
    X[7, 0] = 1e9
    design = Design(as_rows(shuffling(X), precise=True), Basis(True))
    ledger = _ledger.Ledger(Cost(1e9), _noise.make_sampler(0))
    gradients = Gradients(design, np.ones((1, 4000)))
    total, _ = _descent.private_sum(gradients, 1.0, ledger, "gradient", 1.0)
    assert np.linalg.norm(total) <= 4000


def test_the_replay_audit_catches_a_faulty_histogram(monkeypatch):
    understated = _ledger.Sensitivity(1, 1)
    monkeypatch.setattr(_filter, "histogram_sensitivity", lambda _: understated)
    with pytest.raises(AssertionError, match="leaks too much"):
        audit_mean({"rho": 30, "contamination": 0.1}, *opposed_rows(), monkeypatch)


def test_a_hostile_loss_reveals_nothing(monkeypatch):
    model = PrivateSCORegressor(8.0, loss=HostileLoss(), max_iter=2)
    for pair in neighbours(seed=0):
        data = [(X[:500], y[:500]) for X, y in with_targets(model, pair)]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.simplefilter("ignore", _noise.PrivacyWarning)
            assert replay_audit(model, *data, monkeypatch) <= 1
        assert not caught


@pytest.mark.opendp
def test_a_hostile_loss_warns_of_nothing_from_several_threads():
    X = np.random.default_rng(0).standard_normal((300, 2))
    model = PrivateSCORegressor(8.0, loss=HostileLoss(), max_iter=2)
    y = np.where(np.arange(300) % 2, -1e300, X[:, 0])
    gc.collect()  # or what other tests left open may warn meanwhile
    with warnings.catch_warnings(record=True) as caught, ThreadPoolExecutor(4) as pool:
        warnings.simplefilter("always")
        list(pool.map(lambda _: clone(model).fit(X, y), range(8)))
    assert {warning.category for warning in caught} <= {_noise.PrivacyWarning}


def test_one_target_in_a_list_changes_no_other(monkeypatch):
    X = np.random.default_rng(0).standard_normal((3000, 2))
    y = list(X[:, 0].astype(np.float32))
    # Beside one string, NumPy would turn every number into its short decimal form.
    pair = (X, y), (X, ["1", *y[1:]])
    model = PrivateSCORegressor(rho=1e12, max_iter=3)
    assert replay_audit(model, *pair, monkeypatch) <= 1


def test_tied_extreme_rows_share_a_scale_privately(monkeypatch):
    rng = np.random.default_rng(9)
    row = rng.standard_normal(64)
    # Every row's norm lies on the edge of a bin, and its square overflows.
    row *= 8 * np.sqrt(0.5) * 2.0**600 / np.linalg.norm(row)
    X, y = np.asfortranarray(np.tile(row, (1000, 1))), rng.standard_normal(1000)
    neighbour = X.copy("F")
    neighbour[0] = 1
    assert replay_audit(PrivateSCORegressor(), (X, y), (neighbour, y), monkeypatch) <= 1


@pytest.mark.parametrize("label", ["2", [1], None, 0.5])
def test_one_label_in_a_list_changes_no_other(label, monkeypatch):
    X = np.random.default_rng(0).standard_normal((3000, 2))
    y = (1 * (X[:, 0] > 0)).tolist()
    model = PrivateSCOClassifier(classes=[0, 1])
    assert replay_audit(model, (X, y), (X, [label, *y[1:]]), monkeypatch) <= 1


@pytest.mark.parametrize(
    "series",
    [
        partial(pd.Series, dtype="category"),
        pd.Categorical,
        pl.Series,
        pa.array,
        lambda y: pd.DataFrame({"y": pd.Categorical(y)}),
        lambda y: pl.DataFrame({"y": y}),
    ],
)
def test_one_missing_label_changes_no_other(series, monkeypatch):
    X = np.random.default_rng(0).standard_normal((3000, 2))
    classes = [2**53 + 1, 2**53 + 3]
    y = [classes[int(x > 0)] for x in X[:, 0]]
    pair = (X, series(y)), (X, series([None, *y[1:]]))
    assert replay_audit(PrivateSCOClassifier(classes=classes), *pair, monkeypatch) <= 1


def labelled(own, holder=list, rest=(0, 1)):
    """Rows whose first has a label of its own, and in which a third class is rare."""
    X = np.random.default_rng(0).standard_normal((3000, 2))
    y = [rest[-1] if i < 150 else rest[int(x > 0)] for i, x in enumerate(X[:, 0])]
    return X, holder([own, *y[1:]])


@pytest.mark.parametrize(
    "notion", [{}, {"rho": 1e9}, {"rho": 0.1, "delta": 0.5}], ids=str
)
@pytest.mark.parametrize(
    ("holder", "rest", "labels"),
    [
        (list, (0, 1, 2), [0, 1, 2, 7, True, 1.0, -0.0, 0.5, "1", None, [1], {}]),
        (np.array, ("a", "b", "c"), ["a", "c", "a much longer label", "another"]),
        (np.array, (0, 1), [0, 0.5, np.nan]),  # which changes the array's dtype
        (pd.Series, (0, 1), [1, None, "text"]),
        (partial(pl.Series, dtype=pl.Categorical), ("a", "b"), ["b", "rare", None]),
    ],
)
def test_no_selection_of_labels_reveals_more(holder, rest, labels, notion, monkeypatch):
    model = PrivateSCOClassifier(max_iter=1, **notion)
    for pair in pairwise([*labels, labels[0]]):
        data = (labelled(own, holder, rest) for own in pair)
        assert replay_audit(model, *data, monkeypatch) <= 1


def test_a_persons_many_labels_reveal_no_more(monkeypatch):
    (X, y), ids = labelled(0), np.arange(3000)
    many = np.vstack([X[:600], X]), [*range(2, 302), *[999] * 300, *y]
    groups, names = (ids, np.r_[[0] * 600, ids]), ([ids], [np.r_[3000:3600, ids]])
    model = PrivateSCOClassifier(2.0, max_iter=1)
    assert 0 < replay_audit(model, (X, y), many, monkeypatch, None, groups, names) <= 1
    search = PrivateSearchCV(model, {"alpha": [0, 1]}, epsilon=2.0)
    assert 0 < search_audit(search, [(X, y), many], monkeypatch, groups, names) <= 1


def test_a_search_that_selects_labels_reveals_no_more(monkeypatch):
    model = PrivateSCOClassifier(max_iter=1)
    search = PrivateSearchCV(model, {"alpha": [0, 1]}, epsilon=2.0)
    for held_out, own in product([True, False], [1, "rare"]):
        names, pair = [[placing(3000, held_out)]] * 2, [labelled(0), labelled(own)]
        assert 0 < search_audit(search, pair, monkeypatch, names=names) <= 1


@pytest.mark.parametrize(
    ("name", "faulty", "own", "message"),
    [
        ("threshold", lambda scale, _: round(7 * scale), 7, "shows too often"),
        ("histogram_sensitivity", lambda _: _ledger.Sensitivity(1, 1.4), 1, "too much"),
    ],
)
def test_the_replay_audit_catches_a_faulty_selection(
    name, faulty, own, message, monkeypatch
):
    monkeypatch.setattr(_ledger, name, faulty)
    with pytest.raises(AssertionError, match=message):
        replay_audit(PrivateSCOClassifier(), labelled(0), labelled(own), monkeypatch)


def test_one_unsorted_sparse_row_changes_no_other(monkeypatch):
    data = np.append([1, 1], np.tile([1e17, -1e17] + [1] * 18, 1999))
    rows = np.append([0, 0], np.arange(1, 2000).repeat(20))
    pair = (
        sparse.coo_array((data, (rows, np.append(first, [0] * 20 * 1999))))
        for first in ([0, 1], [1, 0])
    )
    assert audit_mean({}, *pair, monkeypatch) == 0


def test_one_rows_padding_changes_no_other(monkeypatch):
    # Rows whose length rounds to either side of a radius, as a zero is stored or not.
    rows = np.random.default_rng(0).standard_normal((100, 16)) * (np.arange(16) > 0)
    rows *= 4 / np.linalg.norm(rows, axis=1, keepdims=True)
    padded = sparse.bsr_array(rows, blocksize=(1, 16)).tocsr()
    sizes = (np.sqrt(Y.power(2).sum(axis=1)) for Y in (sparse.csr_array(rows), padded))
    inside = [size <= 4 for size in sizes]
    pair = np.tile(rows[np.not_equal(*inside).argmax()], (2, 2000, 1))
    pair[1, 0, 0] = 1
    blocks = ([sparse.bsr_array(X, blocksize=(2000, 1))] for X in pair)
    model = PrivateHeavyTailedMean(center=0, scale=1)
    assert replay_audit(model, *blocks, monkeypatch) <= 1


def test_no_error_setting_shows_a_row():
    X = np.random.default_rng(0).standard_normal((3000, 2))
    y = np.append(1e-310, X[1:, 0])
    with np.errstate(all="raise"):
        assert PrivateSCORegressor(fit_intercept=False).fit(X, y).coef_[0] > 0.5
    X[0] = 1e6
    with special.errstate(all="raise"):
        assert PrivateSCOClassifier(classes=[0, 1]).fit(X, y > 0).coef_[0, 0] > 0.5
    X[0] = np.nan
    with config_context(assume_finite=True), pytest.raises(ValueError, match="NaN"):
        PrivateSCORegressor().fit(X, y)


@pytest.mark.parametrize("delta", [1e-6, 0])
def test_no_number_of_rows_overspends(delta):
    for n in range(100, 1500, 40):
        X = np.random.default_rng(n).random((n, 2)) < 0.1
        model = PrivateSCORegressor(delta=delta, random_state=n).fit(X[:, :1], X[:, 1])
        assert model.privacy_spent_.releases["gradient"].share > 0.03


def opposed_rows():
    X = np.random.default_rng(0).standard_normal((3000, 3))
    pair = X.copy(), X.copy()
    pair[0][0], pair[1][0] = [1e9, 1e3, 0], [-1e9, 0, 1e3]
    return pair


def test_a_models_noise_is_no_larger_than_it_must_be(monkeypatch):
    model = PrivateSCORegressor(**PAPER, max_iter=3)
    pair = opposed_rows()
    pair[1][0, 1:] = pair[0][0, 1:]
    assert replay_audit(model, *with_targets(model, pair), monkeypatch) > 0.999


@pytest.mark.parametrize("module", [_releases, _descent], ids=["gram", "gradient"])
def test_the_replay_audit_catches_a_models_faults(module, monkeypatch):
    sensitivity = module.blocked_sensitivity

    def understated(diameter, *rest):
        return sensitivity(0.6 * diameter, *rest)

    monkeypatch.setattr(module, "blocked_sensitivity", understated)
    model = PrivateSCORegressor()
    with pytest.raises(AssertionError, match="leaks too much"):
        replay_audit(model, *with_targets(model, opposed_rows()), monkeypatch)


def halve_the_noise(monkeypatch):
    monkeypatch.setattr(_ledger, "MARGIN", 0.5)


def skip_the_clip(monkeypatch):
    monkeypatch.setattr(_releases.Ball, "clip", lambda _, Y, radius: Y.clip(-9, 9))


def skip_a_charge(monkeypatch):
    charge = _ledger.Ledger._charge
    monkeypatch.setattr(
        _ledger.Ledger,
        "_charge",
        lambda self, name, release: name == "units" or charge(self, name, release),
    )


def skip_a_mechanism(monkeypatch):
    def exact(survey, *_):
        return _units.Units.given(survey.rows.extents(), np.ones(survey.rows.d))

    monkeypatch.setattr(_units.Survey, "units", exact)


@pytest.mark.parametrize("notion", NOTIONS, ids=str)
@pytest.mark.parametrize(
    ("fault", "path", "message"),
    [
        (halve_the_noise, {}, "leaks too much"),
        (skip_the_clip, GIVEN, "leaks too much"),
        (skip_a_charge, {}, "uncharged"),
        (skip_a_mechanism, {}, "uncharged"),
    ],
)
def test_the_replay_audit_catches_faults(fault, path, message, notion, monkeypatch):
    fault(monkeypatch)
    X = np.random.default_rng(0).standard_normal((2000, 3))
    neighbour = X.copy()
    X[0], neighbour[0] = 1e6, -1e5
    with pytest.raises(AssertionError, match=message):
        audit_mean(notion | path, X, neighbour, monkeypatch)


def measured_excess(params):
    """A lower bound on the loss of unseeded fits, over what they claim.

    An attacker guesses which of two rows was in the data. A sound fit gives a result
    over 1 with probability under 10⁻⁶.
    """
    estimator, n_fits = PrivateHeavyTailedMean(**params, **GIVEN), 1200
    rates = []
    for row in 50, -50:
        X = np.append(np.zeros(19), row)[:, None]
        guesses = sum(estimator.fit(X).location_[0] > 1 / 20 for _ in range(n_fits))
        rates.append(binomtest(guesses, n_fits).proportion_ci(1 - 1e-6))
    hits, false_alarms = rates[0].low, rates[1].high
    if "rho" in params:
        # A Gaussian mechanism with this ρ moves its mean by √(2ρ) deviations.
        return (ndtri(hits) - ndtri(false_alarms)) / np.sqrt(2 * params["rho"])
    return np.log(hits / false_alarms) / params["epsilon"]


@pytest.mark.slow
@pytest.mark.opendp
@pytest.mark.parametrize(
    "params", [{"epsilon": 1.0, "delta": 0}, {"rho": 0.5}], ids=str
)
@pytest.mark.parametrize("fault", [None, halve_the_noise, skip_the_clip])
def test_statistical_audit_of_opendp_noise(fault, params, monkeypatch):
    if fault:
        fault(monkeypatch)
        assert measured_excess(params) > 1
    else:
        assert 0.1 < measured_excess(params) <= 1
