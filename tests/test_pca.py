"""RobustPCA, against scikit-learn's PCA of the good rows."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA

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


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("shape", "k"), [((1000, 40), 3), ((500, 6), None), ((60, 200), 2)]
)
def test_clean_normal_rows_give_scikit_learns_pca(shape, k, whiten):
    X = spiked(*shape) + 5
    ours = RobustPCA(k, whiten=whiten, random_state=0).fit(X)
    assert_same(ours, PCA(k, whiten=whiten, svd_solver="full").fit(X), X)
    assert_allclose(
        ours.score_samples(X), PCA(k, svd_solver="full").fit(X).score_samples(X)
    )


def test_no_epsilon_is_plain_pca_in_mixed_units():
    X = load_wine().data
    assert_same(RobustPCA(5, 0).fit(X), PCA(5, svd_solver="full").fit(X), X)


@pytest.mark.parametrize("shape", [(3000, 100), (1000, 600)])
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


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match="up to 4, with n_samples=50"):
        RobustPCA(5).fit(spiked(50, 4))


def test_the_audit_measures_the_variance_lost():
    X = spiked(180, 8)
    found = worst_case(PCA(2), X, random_state=0)
    poisoned = PCA(2).fit(np.vstack([X, found.rows]))
    assert_allclose(
        found.error, 1 - explained(poisoned, X) / explained(PCA(2).fit(X), X)
    )
    assert found.error > 0.5
