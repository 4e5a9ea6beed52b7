"""`robust_mean` on clients' updates: as they are held, weighted, and unlike."""

import tracemalloc
from collections import OrderedDict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import RobustMeanBoundedCov, robust_mean

RNG = np.random.default_rng(0)
X = RNG.standard_normal((20, 630)).astype(np.float32)
X[:3] += 5
SIZES = RNG.integers(50, 100, 20)


class Tensor:
    """As much of PyTorch's interface as NumPy uses."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array

    def __array_wrap__(self, array):
        return Tensor(array)


def layers(row):
    return [row[:600].reshape(20, 30), row[600:600], row[600:]]


def state(row):
    return OrderedDict(zip(["w", "none", "b"], layers(row), strict=True))


STRUCTURES = {
    "list": layers,
    "dict": state,
    "nested": lambda row: {"a": (row[:600], {"b": row[600]}), "c": [row[601:]]},
    "matrix": lambda row: row.reshape(21, 30),
    "vector": lambda row: row,
    "transposed": lambda row: [np.asfortranarray(a) for a in layers(row)],
    "tensors": lambda row: [Tensor(a) for a in layers(row)],
    "json": lambda row: {
        "w": row[:600].reshape(2, -1).tolist(),
        "b": row[600:].tolist(),
    },
}


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same([*found.values()], [*expected.values()])
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert_allclose(np.asarray(found), np.asarray(expected), atol=1e-5, strict=True)


@pytest.mark.parametrize("weights", [None, SIZES])
@pytest.mark.parametrize("held", STRUCTURES.values(), ids=STRUCTURES)
def test_the_mean_comes_back_in_the_updates_structure(held, weights):
    honest = np.average(X[3:], 0, None if weights is None else weights[3:])
    found = robust_mean([held(row) for row in X], 0.2, sample_weight=weights)
    assert_same(found, held(honest.astype(np.float32)))


def test_the_majority_sets_the_dtypes_and_keys_may_come_in_any_order():
    updates = [
        {"half": row.astype(np.float16), "steps": np.array(7 + i % 4 // 3), "on": True}
        for i, row in enumerate(X)
    ]
    updates[0]["half"] = X[0].astype(float)
    updates[5] = dict(reversed(updates[5].items()))
    found = robust_mean(updates, 0.2)
    assert (found["half"].dtype, found["steps"].dtype) == (np.float16, np.int64)
    assert (found["steps"], found["on"]) == (7, True)
    assert_allclose(found["half"], X[3:].mean(axis=0), atol=1e-3)


@pytest.mark.parametrize("client", [0, 7])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"b": np.zeros(31)}, r"\['b'\] the shape \(31,\).*\(30,\)"),
        ({"w": np.zeros((30, 20))}, r"\['w'\] the shape \(30, 20\)"),
        ({"extra": np.zeros(1)}, r"has the layer \['extra'\]"),
        ({"b": {}}, r"lacks the layer \['b'\]"),
        ({"b": None}, r"\['b'\] can't be read"),
        ({"b": np.zeros(30, complex)}, "complex"),
        ({"b": np.full(30, np.nan)}, "NaN"),
        ({"b": np.full(30, 1e300)}, "infinity"),
    ],
)
def test_an_error_names_the_client(client, change, message):
    updates = [state(row) for row in X]
    updates[client].update(change)
    with pytest.raises((TypeError, ValueError), match=f"client {client}.*{message}"):
        robust_mean(updates, 0.2)


def test_a_large_counter_stays_exact_and_a_short_vector_is_named():
    updates = [{"w": row, "n": np.int32(2**31 - 1)} for row in X]
    assert robust_mean(updates, 0.2)["n"] == 2**31 - 1
    with pytest.raises(ValueError, match="client 20"):
        robust_mean([*X, X[0, :5]])


def test_missing_entries_and_infinite_clients():
    rows = X.copy()
    rows[0, 0], rows[5, 1] = np.inf, np.nan
    updates = [layers(row) for row in rows]
    found = robust_mean(updates, 0.25, nonfinite="outlier", sample_weight=SIZES)
    kept = np.delete(np.arange(20), [0, 1, 2, 5])
    assert_same(found, layers(np.average(X[kept], 0, SIZES[kept]).astype(X.dtype)))
    found = robust_mean(updates, 0.2, nonfinite="outlier", nan_policy="omit")
    assert_same(found, layers(np.nanmean(rows[3:], axis=0)))


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, np.arange(100, 300)])
def test_no_stacked_copy(weights):
    rows = np.random.default_rng(0).standard_normal((200, 100_000), np.float32)
    updates = [np.split(row, 4) for row in rows]
    tracemalloc.start()
    found = robust_mean(updates, sample_weight=weights, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4
    assert_allclose(np.concatenate(found), np.average(rows, 0, weights), atol=1e-5)


def test_a_client_that_claims_most_of_the_weight():
    claimed = np.append(10**6, SIZES[1:])
    with pytest.warns(ConvergenceWarning, match="Row 0 has 100%.*max_weight"):
        assert_allclose(robust_mean(X, 0.2, sample_weight=claimed), X[0], atol=0.05)
    claimed = np.append(np.inf, SIZES[1:])
    found = robust_mean(X, 0.2, sample_weight=claimed, max_weight=100)
    assert_allclose(found, np.average(X[3:], 0, SIZES[3:]), atol=1e-5)


def unlike_clients(seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((20, 600)) * rng.lognormal(0, 0.8, (20, 1))


@pytest.mark.parametrize("seed", range(5))
def test_unlike_honest_clients_keep_some_weight(seed):
    rows = unlike_clients(seed)
    fit = RobustMeanBoundedCov(0.3, random_state=0).fit(rows)
    assert np.count_nonzero(fit.weights_) >= 19
    assert fit.weights_.max() <= 1 / (0.5 * 20)
    assert_allclose(fit.objective_, fit.sigma_**2)
    assert np.linalg.norm(fit.location_ - rows.mean(axis=0)) <= fit.error_bound_


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("quantile", [0.5, 0.75, 1])
def test_colluders_no_longer_than_honest_clients_gain_no_weight(seed, quantile):
    rows = unlike_clients(seed)
    mean = rows[6:].mean(axis=0)
    length = np.quantile(np.linalg.norm(rows[6:] - mean, axis=1), quantile)
    rows[:6] = mean + length / np.sqrt(600)
    fit = RobustMeanBoundedCov(0.3, random_state=0).fit(rows)
    assert fit.weights_[:6].sum() <= 0.3 + 1e-9


def test_unlike_clients_in_any_unit():
    rows = unlike_clients(0)
    fits = (
        RobustMeanBoundedCov(0.3, random_state=0).fit(rows * u) for u in (1, 1e-150)
    )
    assert_array_equal(*(fit.weights_.round(4) for fit in fits))


@pytest.mark.parametrize("standardize", [False, "auto"])
def test_one_client_cannot_move_a_dead_coordinate(standardize):
    rows = unlike_clients(0)
    rows[:, 0] = 0
    rows[0, 0] = 1e9
    assert abs(robust_mean(rows, standardize=standardize, random_state=0)[0]) < 1


@pytest.mark.parametrize("params", [{}, {"standardize": False}, {"sigma": 1.0}])
@pytest.mark.parametrize("spread", [1, 0.01])
def test_one_client_cannot_wreck_a_constant_layer(spread, params):
    rng = np.random.default_rng(0)
    updates = [
        {"w": spread * rng.standard_normal(400), "var": np.full(8, 0.05)}
        for _ in range(20)
    ]
    updates[3]["var"][0] = -1
    assert_allclose(robust_mean(updates, 0.2, random_state=0, **params)["var"], 0.05)


def test_sparse_updates_are_not_wild():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((40, 2000)) * (rng.random((40, 2000)) < 0.02)
    found = robust_mean([np.split(row, 2) for row in rows], random_state=0)
    assert_allclose(np.concatenate(found), rows.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("n_bad", [1, 4])
@pytest.mark.parametrize("sent", [-0.03, -0.3])
def test_no_client_can_make_a_small_variance_negative(sent, n_bad):
    rng = np.random.default_rng(0)
    variances = np.geomspace(0.001, 1, 16) * rng.lognormal(0, 0.3, (20, 16))
    honest, variances[:n_bad, 0] = variances[n_bad:, 0].mean(), sent
    pairs = zip(unlike_clients(0), variances, strict=True)
    found = robust_mean([{"w": w, "var": v} for w, v in pairs], 0.2, random_state=0)
    assert_allclose(found["var"][0], honest, rtol=0.2)


def clients_with_classes(seed):
    """Each of the last six alone holds a class, on whose weights the rest are quiet."""
    rows = np.random.default_rng(seed).standard_normal((14, 600))
    rows[:, :60] *= np.where(np.c_[:14] == 8 + np.arange(60) // 10, 1, 0.01)
    return rows


@pytest.mark.parametrize("seed", range(3))
def test_copies_of_one_client_do_not_push_the_others_out(seed):
    honest = clients_with_classes(seed)
    rows = np.vstack([honest, honest[[0] * 6]])
    fit = RobustMeanBoundedCov(0.3, random_state=0).fit(rows)
    assert fit.weights_[8:14].sum() > 0.15  # half of their share


def test_a_remote_client_does_not_keep_the_scales_narrow():
    rows = clients_with_classes(0).astype(np.float32)
    found = (
        robust_mean(np.vstack([rows, np.full(600, far, np.float32)]), 0.2)
        for far in (1e10, 1e30)
    )
    assert_allclose(*found, atol=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_colluders_do_not_widen_the_scales_for_themselves(seed):
    bad = np.random.default_rng(9).standard_normal((6, 600))
    bad[:, :60] = 0.2
    rows = np.vstack([clients_with_classes(seed), bad])
    assert not RobustMeanBoundedCov(0.3, random_state=0).fit(rows).weights_[14:].any()
