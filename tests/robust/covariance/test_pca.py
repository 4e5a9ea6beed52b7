"""RobustPCA, against scikit-learn's PCA of the good rows."""

import tracemalloc

import numpy as np
import pytest
from marks import sweep
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import RobustPCA
from sklearn_robust.audit import worst_case

SPIKES = np.array([25, 16, 9])
ATTRIBUTES = [
    *("components_", "explained_variance_", "explained_variance_ratio_", "mean_"),
    *("singular_values_", "noise_variance_", "n_components_", "n_samples_"),
]


def spiked(n, d, freedom=None):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    if freedom:
        X /= np.sqrt(rng.chisquare(freedom, (n, 1)) / (freedom - 2))
    X[:, :3] *= np.sqrt(SPIKES)
    return X


def explained(pca, X):
    return np.var(X @ pca.components_.T, axis=0).sum()


def assert_same(ours, peer, X):
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(peer, name), 1e-6, 1e-8)
    Z = peer.transform(X)
    assert_allclose(ours.transform(X), Z, 1e-6, 1e-6)
    assert_allclose(ours.inverse_transform(Z), peer.inverse_transform(Z), 1e-6, 1e-6)
    assert_allclose(ours.get_covariance(), peer.get_covariance(), 1e-6, 1e-6)
    assert_allclose(ours.score_samples(X), peer.score_samples(X), 1e-6)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("shape", "k"),
    [
        *(((1000, 40), k) for k in (3, 0.5, 0.95, "mle")),
        *(((500, 6), None), ((60, 200), 2), ((60, 200), 0.9), ((400, 300), None)),
    ],
)
def test_clean_normal_rows_give_scikit_learns_pca(shape, k, whiten):
    X = spiked(*shape) + 5
    ours = RobustPCA(k, whiten=whiten, random_state=0).fit(X)
    assert_same(ours, PCA(k, whiten=whiten, svd_solver="full").fit(X), X)


def test_no_epsilon_is_plain_pca_in_mixed_units():
    X = load_wine().data
    assert_same(RobustPCA(5, 0).fit(X), PCA(5, svd_solver="full").fit(X), X)


@sweep("shape", [(3000, 100), (1000, 600)])
@pytest.mark.parametrize("attack", ["cluster", "turn", "spike", "many", "remote"])
def test_poison_costs_little_of_the_variance(attack, shape):
    X, rng, m = spiked(*shape, 5), np.random.default_rng(1), shape[0] // 10
    bad, signs = X[:m].copy(), rng.choice([-1, 1], m)
    if attack == "cluster":
        bad[:, 5] += 12 * signs
    elif attack == "turn":
        bad[:, [2, 5]] += 9 * signs[:, None]
    elif attack == "spike":
        bad[:, 5] *= 15
    else:  # more directions than the first subspace can hold
        bad[np.arange(m), 3 + np.arange(m) % 40] += 100 if attack == "many" else 1e200
    robust = RobustPCA(3, random_state=0).fit(np.vstack([X, bad]))
    assert explained(robust, spiked(*shape)) > 0.98 * explained(
        PCA(3).fit(X), spiked(*shape)
    )


@pytest.mark.parametrize("wanted", [0.6, "mle"])
def test_poison_does_not_choose_the_number_of_components(wanted):
    X = spiked(2000, 30)
    clean = PCA(wanted).fit(X[150:])
    X[:150, 10:] += 10
    assert PCA(wanted).fit(X).n_components_ != clean.n_components_
    assert_allclose(RobustPCA(wanted).fit(X).components_, clean.components_, atol=1e-6)


def with_a_vast_axis(n, d, turned):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) * [1e8, 1, *[0.1] * (d - 2)]
    return X @ np.linalg.qr(rng.standard_normal((d, d))).Q if turned else X


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("shape", "k"), [((500, 3), 3), ((500, 40), 2), ((40, 90), 2), ((600, 520), 2)]
)
def test_small_components_beside_a_vast_one(shape, k, turned):
    X = with_a_vast_axis(*shape, turned)
    ours = RobustPCA(k, whiten=True, random_state=0).fit(X)
    peer = PCA(k, whiten=True, svd_solver="full").fit(X)
    for name in "explained_variance_", "noise_variance_":
        assert_allclose(getattr(ours, name), getattr(peer, name), 1e-4)
    assert_allclose(ours.transform(X), peer.transform(X), atol=1e-3)


def test_a_vast_component_hides_no_poison():
    X = with_a_vast_axis(2000, 40, turned=False)
    X[:150, 20:] += 1.5
    robust = RobustPCA(2, random_state=0).fit(X)
    assert robust.components_[1, 1] > 0.99
    scores = robust.score_samples(X)
    assert scores[:150].max() < scores[150:].min()


def test_lanczos_gives_the_same_weak_axes_for_any_seed_and_storage():
    X = np.random.default_rng(0).standard_normal((600, 520))
    exact = PCA(2, svd_solver="full").fit(X).components_
    for seed, rows in enumerate([X, sparse.csr_array(X)]):
        robust = RobustPCA(2, random_state=seed).fit(rows)
        assert_allclose(robust.components_, exact, atol=5e-4)


def test_trimming_is_the_same_for_dense_and_sparse_rows_and_any_seed():
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(0, 1.6, (1000, 5)), rng.random((1000, 3)) < 0.1]
    X[rng.choice(1000, 20), 0] = -999
    dense, csr = (
        RobustPCA(2, random_state=seed).fit(rows)
        for seed, rows in enumerate([X, sparse.csr_array(X)])
    )
    assert dense.stop_reason_ == "shift_limited"
    assert_allclose(csr.components_, dense.components_, atol=1e-5)


@pytest.mark.parametrize("share", [0.01, 0.04, 0.08])
def test_a_rare_category_keeps_its_rows(share):
    rng = np.random.default_rng(0)
    rare = rng.random(1000) < share
    X = np.c_[rng.standard_normal((1000, 8)), rare / rare.std()]
    assert RobustPCA(2, random_state=0).fit(X).support_[rare].mean() > 0.9


@pytest.mark.parametrize("k", [1, 2, None])
def test_kinds_of_rows_a_few_deviations_apart_are_all_kept(k):
    rng = np.random.default_rng(0)
    means = np.array([[0, 0, 0, 0], [6, 0, 1, 0], [2, 4, -3, 1]])
    X = rng.standard_normal((400, 4)) + means.repeat([180, 100, 120], axis=0)
    assert RobustPCA(k, random_state=0).fit(X * [70, 5, 2, 1]).support_.all()


def test_a_plain_group_too_large_for_epsilon_warns_in_a_wide_table():
    X = spiked(600, 200)
    X[:180, 100:] += 4
    with pytest.warns(ConvergenceWarning, match="180 of 600"):
        RobustPCA(2, random_state=0).fit(X)


def with_gaps(X, share):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize(("d", "k"), [(8, 3), (8, None), (8, 0.85), (300, 3)])
def test_missing_entries_cost_no_variance_and_hide_no_poison(d, k):
    turn = np.linalg.qr(np.random.default_rng(2).standard_normal((d, d))).Q
    X = spiked(1500, d) @ turn + 5
    peer = PCA(k, svd_solver="full").fit(X[100:])
    X[:100] += 15 * turn[5]
    robust = RobustPCA(k, nan_policy="omit", random_state=0).fit(with_gaps(X, 0.2))
    assert robust.support_[:100].mean() < 0.1 < 0.95 < robust.support_[100:].mean()
    assert_allclose(robust.explained_variance_, peer.explained_variance_, 0.08)
    assert_allclose(robust.noise_variance_, peer.noise_variance_, 0.05)
    assert_allclose(robust.mean_, peer.mean_, atol=0.1)
    assert explained(robust, X[100:]) > 0.98 * explained(peer, X[100:])


@pytest.mark.parametrize("k", [2, None])
def test_incomplete_rows_are_scored_on_what_they_have(k):
    X = spiked(300, 5) @ np.triu(np.ones((5, 5)))
    robust, rows = RobustPCA(k, nan_policy="omit").fit(X), with_gaps(X[:8], 0.3)
    mean, S = robust.mean_, robust.get_covariance()
    found = zip(rows, robust.transform(rows), robust.score_samples(rows), strict=True)
    for row, z, score in found:
        has = ~np.isnan(row)
        offset, block = (row - mean)[has], S[has][:, has]
        assert_allclose(score, multivariate_normal(cov=block).logpdf(offset))
        completed = S[:, has] @ np.linalg.solve(block, offset)
        assert_allclose(z, robust.components_ @ completed, atol=1e-7)


def test_a_rare_amount_in_wide_sparse_rows_is_a_component():
    rng = np.random.default_rng(0)
    noise = sparse.random_array((1000, 50_000), density=2e-4, rng=rng)
    X = sparse.hstack([spiked(1000, 3), noise], format="lil")
    X[:80, 100] = 50
    robust = RobustPCA(3, random_state=0).fit(X.tocsr())
    assert np.abs(robust.components_).argmax(axis=1).tolist() == [100, 0, 1]
    assert_allclose(robust.explained_variance_[0], 50**2 * 0.08 * 0.92, 0.02)
    assert robust.support_[:80].all()


def test_wide_sparse_rows_form_no_square_matrix():
    rng = np.random.default_rng(0)
    noise = sparse.random_array((1000, 50_000), density=2e-4, rng=rng)
    # In one empty column, the poison would be a rare amount.
    poisoned = rng.standard_normal((1000, 100)) + 5 * (np.arange(1000) < 80)[:, None]
    X = sparse.hstack([spiked(1000, 3), poisoned, noise], format="lil")
    tracemalloc.start()
    robust = RobustPCA(3, random_state=0).fit(X.tocsr())
    scores = robust.score_samples(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * 50_000 / 2
    assert np.abs(robust.components_).argmax(axis=1).tolist() == [0, 1, 2]
    assert not robust.support_[:80].any()
    assert scores[:80].max() < scores[80:].min()


@pytest.mark.parametrize("rank", [0, 2, 5])
def test_components_beyond_the_rank_are_still_orthonormal(rank):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6, rank)) @ rng.standard_normal((rank, 30))
    robust = RobustPCA(6, whiten=True, random_state=0).fit(X)
    assert_allclose(robust.components_ @ robust.components_.T, np.eye(6), atol=1e-6)
    assert_allclose(robust.inverse_transform(robust.transform(X)), X, atol=1e-6)


def test_a_pickle_of_0_2_0_scores_as_it_did_with_whiten():
    X = spiked(200, 6)
    state = RobustPCA(2, whiten=True).fit(X).__getstate__() | {"_format": 2}
    del state["_variances"], state["_scoring_variances"], state["nan_policy"]
    (old := RobustPCA()).__setstate__(state)
    assert_allclose(old.score_samples(X), PCA(2).fit(X).score_samples(X))


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match="up to 4, with n_samples=50"):
        RobustPCA(5).fit(spiked(50, 4))
    with pytest.raises(ValueError, match="as many rows as columns"):
        RobustPCA("mle").fit(spiked(4, 50))


def test_the_audit_measures_the_variance_lost():
    X = spiked(180, 8)
    found = worst_case(PCA(2), X, random_state=0)
    poisoned = PCA(2).fit(np.vstack([X, found.rows]))
    assert_allclose(
        found.error, 1 - explained(poisoned, X) / explained(PCA(2).fit(X), X)
    )
    assert found.error > 0.5
