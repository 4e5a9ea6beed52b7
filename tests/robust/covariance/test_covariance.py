"""RobustCovariance, against the oracle and scikit-learn's own estimators."""

from math import ceil

import numpy as np
import pandas as pd
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.covariance import OAS, EmpiricalCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sklearn_robust import RobustCovariance
from sklearn_robust._robust.covariance._outer import OuterProducts
from sklearn_robust.audit import worst_case
from sklearn_robust.datasets import make_contaminated


def fit(X, epsilon=0.1, sample_weight=None, **params):
    return RobustCovariance(epsilon, random_state=0, **params).fit(
        X, None, sample_weight
    )


def mixing(d, condition=1e8):
    axes = np.linalg.qr(np.random.default_rng(1).standard_normal((d, d))).Q
    return axes * np.geomspace(1, condition**-0.5, d)


def error(covariance, A):
    W = np.linalg.inv(A)
    return np.linalg.norm(W @ covariance @ W.T - np.eye(len(A)))


def test_the_view_multiplies_as_the_outer_products_would():
    rng = np.random.default_rng(0)
    Z, w, M = rng.standard_normal((50, 4)), rng.random(50), rng.random((3, 4, 4))
    M = (M + M.mT).reshape(3, 16)
    formed = np.einsum("ni,nj->nij", Z, Z).reshape(50, 16)
    view = OuterProducts(Z)
    assert_allclose(view.project(M), M @ formed.T)
    assert_allclose(view.combine(w), w @ formed)
    assert_allclose(view.moment_times(w, M), M @ formed.T * w @ formed)
    top = np.linalg.eigvalsh(np.cov(formed.T, aweights=w, bias=True))[-1]
    assert 0.9 * top < view.spectrum(w).top <= top * (1 + 1e-9)


@sweep(
    "attack",
    ["shell", "two-sided", "many", "ladder", "far", "decoy", "inliers", 2, 5, 10, 1e4],
    every=6,
)
def test_error_is_near_the_oracles(attack):
    assert np.median([error_over_oracles(attack, seed) for seed in range(5)]) < 1.1


def error_over_oracles(attack, seed):
    rng, A = np.random.default_rng(seed + 100), mixing(20)
    named = attack if attack in ("many", "ladder", "far", "decoy") else "shell"
    Z, mean, good = make_contaminated(5000, 20, attack=named, random_state=seed)
    Z -= mean
    if attack == "two-sided":
        Z[~good] *= rng.choice([-1, 1], (500, 1))
    elif attack == "inliers":
        Z[~good] = 0.1 * rng.standard_normal((500, 20))
    elif not isinstance(attack, str):
        Z[~good] = rng.standard_normal((500, 20)) * np.append(np.ones(19), attack)
    X = Z @ A.T + mean
    return error(fit(X).covariance_, A) / error(np.cov(X[good].T, bias=True), A)


@pytest.mark.parametrize(
    "shape", [(5000, 20), (300, 1), (300, 2), (100, 10), (1000, 100)]
)
@pytest.mark.parametrize("assume_centered", [False, True])
def test_clean_normal_rows_give_scikit_learns_results(shape, assume_centered):
    X, new = (
        np.random.default_rng(0).standard_normal((2, *shape)) @ mixing(shape[1], 100).T
        + 1
    )
    ours = fit(X, assume_centered=assume_centered)
    plain = EmpiricalCovariance(assume_centered=assume_centered).fit(X)
    for name in "location_", "covariance_", "precision_":
        assert_allclose(getattr(ours, name), getattr(plain, name), 1e-8, 1e-10)
    assert_allclose(ours.dist_, plain.mahalanobis(X))
    assert_allclose(ours.mahalanobis(new), plain.mahalanobis(new))
    assert_allclose(ours.score(new), plain.score(new))
    assert ours.error_norm(plain.covariance_) < 1e-20


@pytest.mark.parametrize(
    "shape", [(20, 100), (100, 100), (300, 100), (5, 10), (60, 30)]
)
def test_few_normal_rows_are_all_kept_and_shrunk(shape):
    X = np.random.default_rng(0).standard_normal(shape) @ mixing(shape[1], 100).T
    robust = fit(X)
    assert_allclose(robust.weights_, 1 / len(X))
    deviations = X.std(axis=0)
    expected = OAS().fit(X / deviations).covariance_ * np.outer(deviations, deviations)
    assert_allclose(robust.covariance_, expected, atol=1e-12)
    assert_allclose(robust.precision_ @ robust.covariance_, np.eye(shape[1]), atol=1e-8)
    assert_allclose(fit(X, shrinkage=0).covariance_, np.cov(X.T, bias=True), atol=1e-12)


def test_clean_rows_too_few_for_their_outer_products_are_all_kept():
    X = np.random.default_rng(0).standard_normal((200, 30))
    assert fit(X).stop_reason_ == "nothing_detectable"


@pytest.mark.parametrize("seed", range(3))
def test_heavier_honest_tails_hide_no_tail_along_a_thin_axis(seed):
    rng, A = np.random.default_rng(seed), mixing(20)
    Z = rng.lognormal(0, 1.5, (500, 20))
    Z[:, -1] = rng.standard_normal(500)
    Z[:47, -1] += 300 * rng.choice([-1, 1], 47) * rng.uniform(size=47)
    thin = np.linalg.inv(A)[-1]
    assert thin @ fit(Z @ A.T).covariance_ @ thin < 10  # the sample's is 3000


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_column_and_a_rare_amount_keep_their_variance(seed):
    rng = np.random.default_rng(seed)
    bought = rng.random(20_000) < 0.05
    revenue, seconds = rng.lognormal([3.5, 4], 1, (20_000, 2)).T
    X = np.c_[bought * revenue, bought, rng.poisson(4, 20_000), seconds]
    assert (fit(X).covariance_.diagonal() > 0.7 * X.var(axis=0)).all()


@pytest.mark.parametrize("d", [1, 4, 12])
@pytest.mark.parametrize("kind", ["amounts", "waits", "counts", "rare amounts"])
@pytest.mark.parametrize("share", [1, 0.1])
def test_clean_skewed_columns_give_the_sample_covariance(share, kind, d):
    rng = np.random.default_rng(0)
    X, shape = rng.standard_normal((2000, d)), (2000, ceil(share * d))
    X[:, : shape[1]] = {
        "amounts": rng.lognormal(0, 0.9, shape),
        "waits": rng.exponential(size=shape),
        "counts": rng.negative_binomial(1, 0.3, shape),
        "rare amounts": rng.lognormal(0, 1, shape) * (rng.random(shape) < 0.05),
    }[kind]
    assert_allclose(fit(X).covariance_, np.cov(X.T, bias=True), atol=1e-12)


@pytest.mark.parametrize("size", [2, 4, 8, 30, 1000])
@pytest.mark.parametrize("max_shift", [0.6, 1])
def test_a_smooth_tail_on_a_thin_axis_is_held_to_the_limit(max_shift, size):
    rng, A = np.random.default_rng(0), mixing(4)
    Z = rng.standard_normal((3000, 4))
    Z[:285, -1] += size * rng.laplace(size=285)
    assert error(fit(Z @ A.T, max_shift=max_shift).covariance_, A) < 3.3 * max_shift - 1


@pytest.mark.parametrize(("count", "distance"), [(1, 30), (2, 20), (3, 12), (5, 9)])
def test_a_few_far_rows_are_removed_though_the_limit_has_room(count, distance):
    X = np.random.default_rng(0).standard_normal((1000, 3))
    X[:count] += distance / np.sqrt(3)
    assert_array_equal(np.flatnonzero(~fit(X).support_), range(count))


@pytest.mark.parametrize("spread", [0.02, 1])
def test_a_category_with_a_tail_or_a_mode_of_its_own_is_not_emptied(spread):
    rng = np.random.default_rng(0)
    X, rare = rng.standard_t(5, (2000, 4)), np.arange(2000) < 240
    X[:, 0] = rng.uniform(-2, 2, 2000)
    X[:170, 0] = 7 + spread * rng.standard_normal(170)
    assert fit(np.c_[X, rare]).support_[rare].mean() > 0.45  # 0.29 are in the bulk


def test_heavy_tails_hide_no_group_in_a_thin_direction():
    rng, A = np.random.default_rng(0), mixing(30)
    Z = rng.standard_normal((4000, 30)) / np.sqrt(rng.chisquare(5, (4000, 1)) / 3)
    Z[:380, -1] += 100 * rng.choice([-1, 1], 380)
    assert not fit(Z @ A.T).support_[:380].any()


def test_max_shift_runs_from_the_trimmed_fit_to_the_sample_covariance():
    X = np.random.default_rng(0).standard_t(2.2, (2000, 3))
    fits = [fit(X, max_shift=shift) for shift in (0, 0.5, 1, 1.25, np.inf)]
    assert (np.diff([f.covariance_.trace() for f in fits]) > 0).all()
    assert fits[0].weights_.max() < 1.0001 / 1600
    assert fits[0].support_.sum() < 1700
    assert_allclose(fits[-1].covariance_, np.cov(X.T, bias=True))
    assert fits[2].stop_reason_ == "shift_limited"


def test_categories_keep_their_variance():
    rng = np.random.default_rng(0)
    dummies = rng.multinomial(1, [0.6, 0.3, 0.07, 0.02, 0.01], 3000)
    X = np.hstack([rng.standard_normal((3000, 3)), dummies])
    assert_allclose(fit(X).covariance_, np.cov(X.T, bias=True), atol=1e-12)


def test_a_singular_covariance_gives_a_usable_fit():
    Z, _, good = make_contaminated(2000, 20, random_state=0)
    X = np.column_stack([Z, np.full(2000, 7), Z[:, 0], Z[:, 1] - Z[:, 2]])
    robust = fit(X)
    assert not robust.support_[~good].any()
    offsets = Z - robust.location_[:20]
    distances = np.vecdot(
        offsets @ np.linalg.inv(robust.covariance_[:20, :20]), offsets
    )
    assert_allclose(robust.mahalanobis(X), distances)
    law = multivariate_normal(robust.location_, robust.covariance_, allow_singular=True)
    gain = law.logpdf(X[good]).mean() - law.logpdf(X[~good]).mean()
    assert_allclose(robust.score(X[good]) - robust.score(X[~good]), gain)


def test_each_column_may_have_its_own_unit():
    X = make_contaminated(2000, 20, random_state=0)[0]
    units = np.geomspace(1e-100, 1e100, 20)
    plain, scaled = fit(X), fit(X * units)
    assert_allclose(scaled.covariance_ / np.outer(units, units), plain.covariance_)
    assert_allclose(scaled.dist_, plain.dist_)


def test_it_protects_linear_discriminant_analysis():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 2
    X = rng.standard_normal((4000, 10)) + np.outer(y, np.eye(10)[0] * 3)
    poisoned = X.copy()
    poisoned[:320, :2] += 30 * np.resize([1, 1, -1, -1], (320, 1))
    models = (
        LinearDiscriminantAnalysis("lsqr", covariance_estimator=estimator)
        for estimator in (RobustCovariance(random_state=0), None)
    )
    robust, plain = (model.fit(poisoned, y).score(X, y) for model in models)
    assert robust > 0.92 > 0.88 > plain


def test_a_frame_keeps_its_names_and_precision_need_not_be_stored():
    X = pd.DataFrame(make_contaminated(500, 3, 0, random_state=0)[0], columns=[*"abc"])
    robust = fit(X, store_precision=False)
    assert robust.precision_ is None
    assert_allclose(robust.get_precision(), np.linalg.inv(robust.covariance_))
    assert_array_equal(robust.feature_names_in_, [*"abc"])


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match=r"at most 1024 columns.*RobustPCA"):
        fit(np.zeros((10, 1025)))


def test_the_audit_measures_the_whitened_covariance():
    X = np.random.default_rng(0).standard_normal((180, 2)) @ mixing(2).T
    found = worst_case(EmpiricalCovariance(), X, random_state=0)
    poisoned = np.cov(np.vstack([X, found.rows]).T, bias=True)
    clean = np.linalg.cholesky(np.cov(X.T, bias=True))
    assert found.clean_error < 1e-6
    assert_allclose(found.error, error(poisoned, clean), rtol=1e-5)


def test_the_equal_rows_of_dummies_are_not_taken_for_few_rows():
    rng = np.random.default_rng(0)
    first = rng.random(2000) < 0.4
    X = np.column_stack([first, first ^ (rng.random(2000) < 0.2)])
    assert_allclose(fit(X).covariance_, np.cov(X.T, bias=True))
