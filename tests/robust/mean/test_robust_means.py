"""Accuracy against the oracle, and what the fitted attributes promise."""

import numpy as np
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import RobustMeanBoundedCov, RobustMeanSubGaussian, sdp
from sklearn_robust._robust.mean import _reweight
from sklearn_robust._robust.mean._uncertainty import error_bound
from sklearn_robust.datasets import make_contaminated

ATTACKS = ["far", "shell", "point", "cube", "many", "ladder", "decoy", "shift"]
# One shape for each back end: Gram, kernel and Krylov.
SHAPES = [(4000, 120), (200, 600), (1500, 600)]


def error_ratio(estimator, X, mean, is_good):
    error = np.linalg.norm(estimator.fit(X).location_ - mean)
    return error / np.linalg.norm(X[is_good].mean(axis=0) - mean)


def top_variance(X, weights):
    return np.linalg.eigvalsh(np.atleast_2d(np.cov(X.T, aweights=weights, ddof=0)))[-1]


@sweep("shape", SHAPES)
@pytest.mark.parametrize("attack", ATTACKS)
def test_error_is_near_the_oracles(robust, attack, shape):
    X, mean, is_good = make_contaminated(*shape, 0.1, attack=attack, random_state=1)
    estimator = robust(0.1)
    assert error_ratio(estimator, X, mean, is_good) < 1.15
    assert_allclose(estimator.weights_.sum(), 1)
    cells = np.ma.masked_array(X, estimator.outlying_cells_.toarray())
    expected = np.ma.average(cells, 0, estimator.weights_)
    assert_allclose(estimator.location_, expected, atol=1e-12)


@pytest.mark.parametrize("epsilon", [0.02, 0.25, 0.4])
def test_any_bad_share(robust, epsilon):
    X, _, is_good = make_contaminated(3000, 100, epsilon, random_state=0)
    assert_array_equal(robust(epsilon).fit(X).support_, is_good)


def test_overlapping_cluster(robust):
    data = make_contaminated(
        10000, 100, 0.1, attack="shift", distance=3, random_state=0
    )
    assert error_ratio(robust(0.1), *data) < 1.25


@pytest.mark.parametrize("tails", ["student", "lognormal"])
@pytest.mark.parametrize(
    ("attack", "sigma"), [("shell", 1), ("many", 1), ("shell", "auto")]
)
def test_heavy_tails(tails, attack, sigma, request):
    if (tails, attack) == ("student", "many"):
        reason = "single honest rows outweigh each cluster, so no dual points at them"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    data = make_contaminated(5000, 100, 0.1, attack=attack, tails=tails, random_state=0)
    assert error_ratio(RobustMeanBoundedCov(sigma=sigma, random_state=0), *data) < 1.25


def test_hundreds_of_bad_columns_cost_no_good_row():
    X = np.random.default_rng(0).standard_normal((3000, 600))
    wild = np.eye(3000, 600, dtype=bool) & (np.arange(600) < 300)
    estimator = RobustMeanSubGaussian(random_state=0).fit(X + 150 * wild)
    left_out = estimator.outlying_cells_.toarray() | ~estimator.support_[:, None]
    assert left_out[wild].all()
    assert not left_out[300:].any()
    assert_allclose(estimator.location_, X.mean(axis=0, where=~left_out))


def test_hundreds_of_bad_directions_take_few_rounds():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 600))
    # Off the columns' axes, where no one cell gives a row away.
    X[:300] += 150 * np.linalg.qr(rng.standard_normal((600, 300))).Q.T
    estimator = RobustMeanSubGaussian(random_state=0).fit(X)
    assert_array_equal(estimator.support_, np.arange(3000) >= 300)
    assert estimator.n_iter_ <= 3


def test_hundreds_of_bad_directions_with_no_gap_are_trimmed():
    X, mean, _ = make_contaminated(5000, 400, 0, tails="student", random_state=0)
    X[:500] = mean
    heights = np.random.default_rng(0).uniform(40, 200, 500)
    X[np.arange(500), np.arange(500) % 300] += heights
    estimator = RobustMeanBoundedCov(sigma=1, random_state=0)
    assert error_ratio(estimator, X, mean, np.arange(5000) >= 500) < 1.1


def test_a_flat_top_is_not_chased_through_every_direction():
    X = sparse.random_array((10_000, 5000), density=0.004, format="csr", rng=0)
    with pytest.warns(ConvergenceWarning, match="raise `sigma`"):
        assert RobustMeanBoundedCov(sigma=0.01, random_state=0).fit(X).n_iter_ <= 3


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("tails", ["gaussian", "student"])
def test_objective_is_the_top_eigenvalue(shape, tails):
    X = make_contaminated(*shape, tails=tails, random_state=0)[0]
    estimator = RobustMeanBoundedCov(sigma=1, random_state=0).fit(X)
    exact = top_variance(X, estimator.weights_)
    krylov = min(shape) > 512
    assert_allclose(estimator.objective_, exact, rtol=0.05 if krylov else 1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_solver_decides_which_rows_of_a_smooth_tail_go(robust, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 50))
    X[:380] += np.outer(rng.exponential(0.6, 380), np.ones(50))
    solved, solve_game = robust().fit(X), _reweight.solve_game
    monkeypatch.setattr(
        _reweight,
        "solve_game",
        lambda Z, _, *caps, **kw: solve_game(Z, Z.shape[1], *caps, **kw),
    )
    crippled = robust().fit(X)  # by a solver that may drop nothing
    errors = np.linalg.norm([solved.location_, crippled.location_], axis=1)
    assert 1.5 * errors[0] < errors[1]


@pytest.mark.parametrize("form", ["scalar", "vector", "matrix"])
def test_known_covariance(form):
    X, _, is_good = make_contaminated(2000, 60, random_state=0)
    rng = np.random.default_rng(0)
    scales = 10 ** rng.uniform(-3, 3, 60)
    root = {
        "scalar": 7 * np.eye(60),
        "vector": np.diag(scales),
        "matrix": rng.standard_normal((60, 60)) * scales,
    }[form]
    covariance = {"scalar": 49, "vector": scales**2, "matrix": root.T @ root}[form]
    estimator = RobustMeanSubGaussian(covariance=covariance).fit(X @ root)
    assert_array_equal(estimator.support_, is_good)
    assert_allclose(estimator.location_, X[is_good].mean(axis=0) @ root)


@pytest.mark.parametrize(
    "covariance",
    [[1, 1], [1, 0, 1], [1, np.nan, 1], np.eye(2), np.ones((3, 3)), np.tri(3), -1.0],
)
def test_bad_covariance(covariance):
    with pytest.raises(ValueError, match="covariance"):
        RobustMeanSubGaussian(covariance=covariance).fit(np.eye(3))


@pytest.mark.parametrize("covariance", ["auto", 1.0])
def test_rows_that_are_not_spherical_name_the_other_estimator(covariance):
    X = np.random.default_rng(0).standard_normal((1000, 20)) * [10, *[1] * 19]
    with pytest.warns(ConvergenceWarning, match="epsilon.*RobustMeanBoundedCov"):
        RobustMeanSubGaussian(covariance=covariance).fit(X)


def test_too_small_a_sigma_warns_and_a_generous_one_keeps_all():
    X = make_contaminated(1000, 20, random_state=0)[0]
    with pytest.warns(ConvergenceWarning, match="sigma"):
        estimator = RobustMeanBoundedCov(sigma=0.1).fit(X)
    assert estimator.stop_reason_ == "bound_unreachable"
    assert RobustMeanBoundedCov(sigma=100).fit(X).support_.all()
    assert RobustMeanBoundedCov(sigma=1).fit(X * 1e-200).error_bound_ < 1e-199


def test_running_out_of_rounds_warns():
    X = make_contaminated(3000, 100, tails="student", attack="many", random_state=0)[0]
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        estimator = RobustMeanBoundedCov(sigma=1, max_shift=0, max_iter=1).fit(X)
    assert (estimator.stop_reason_, estimator.n_iter_) == ("max_iter", 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@sweep("seed", range(60), every=4)
def test_weights_are_capped_and_the_error_bound_holds(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(5, 400), rng.choice([1, 2, 10, 60])
    epsilon = rng.uniform(0, 0.49)
    X, _, is_good = make_contaminated(
        n,
        d,
        epsilon * rng.choice([0.3, 1]),
        attack=str(rng.choice([*ATTACKS, "flip"])),
        tails=str(rng.choice(["gaussian", "student", "lognormal"])),
        distance=rng.uniform(0, 8),
        random_state=seed,
    )
    X *= 10 ** rng.uniform(-1, 1, d)
    variance = top_variance(X[is_good], None)
    for estimator in (
        RobustMeanBoundedCov(epsilon, sigma=np.sqrt(variance)),
        RobustMeanSubGaussian(epsilon, covariance=variance),
        RobustMeanBoundedCov(epsilon),
    ):
        estimator.set_params(random_state=0).fit(X)
        assert estimator.weights_.min() >= 0
        assert estimator.weights_.max() <= (1 + 1e-9) / (
            (1 - min(2 * epsilon, 0.5)) * n
        )
        error = np.linalg.norm(estimator.location_ - X[is_good].mean(axis=0))
        assert error <= estimator.error_bound_ + 1e-12
        errors = np.abs(estimator.location_ - X[is_good].mean(axis=0))
        assert (errors <= estimator.column_error_bounds_ + 1e-12).all()


def test_the_error_bound_is_attained():
    # Good rows at one point, bad rows at another, and none removed.
    x = np.repeat([0.0, 1.0], [90, 10])
    assert_allclose(error_bound(100, 90, 100, x.std(), 0.0), x.mean())
    # No bad row, and the good rows at one point all removed.
    assert_allclose(error_bound(90, 100, 100, 0.0, x.std()), x.mean())


def test_groups_beyond_gaps_go_together():
    X, _, is_good = make_contaminated(5000, 100, attack="ladder", random_state=0)
    fitted = RobustMeanBoundedCov(random_state=0).fit(X)
    assert (fitted.support_ == is_good).all()
    assert fitted.n_iter_ <= 5  # of 20 groups


@pytest.mark.parametrize("weighted", [False, True])
def test_trimming_among_contenders_reaches_the_optimum(weighted):
    rng = np.random.default_rng(0)
    X = rng.standard_t(3, (20000, 4))
    X[:1900, 0] += 4 * rng.exponential(size=1900)
    caps = rng.integers(1, 4, len(X)) if weighted else np.ones(len(X), int)
    model = RobustMeanBoundedCov(max_shift=0, standardize=False, random_state=0)
    model.fit(X, sample_weight=caps)
    best = sdp.solve(X.repeat(caps, axis=0), model.location_, 0.1, random_state=0)
    assert model.objective_ <= 1.03 * best.dual_value
