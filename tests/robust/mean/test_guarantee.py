"""The robust means against searched attacks, and the limit that makes them safe."""

from dataclasses import replace

import numpy as np
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import (
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    robust_mean,
    sdp,
)
from sklearn_robust._robust.loop import cuts_apart
from sklearn_robust._robust.mean import _reweight
from sklearn_robust.audit import worst_case
from sklearn_robust.datasets import make_contaminated
from sklearn_robust.sdp._simplex import best_response


def fit(X, epsilon=0.1, **params):
    return RobustMeanBoundedCov(epsilon, random_state=0, **params).fit(X)


def student(n, d, seed=0):
    """Independent t₅ columns at unit variance."""
    return np.random.default_rng(seed).standard_t(5, (n, d)) * np.sqrt(3 / 5)


def smoothly_poisoned(n, d, reach):
    X, rng = student(n, d), np.random.default_rng(1)
    X[: n // 10] += rng.uniform(0, reach, (n // 10, 1)) / np.sqrt(d)
    return X


@pytest.mark.slow
def test_the_worst_searched_attack_is_under_half_a_deviation():
    found = worst_case(RobustMeanBoundedCov(), student(900, 8), random_state=0)
    assert found.clean_error < 0.01
    assert found.error < 0.5


def test_a_smooth_tail_is_held_to_the_limit():
    X = smoothly_poisoned(10000, 50, 24)
    assert np.linalg.norm(X.mean(axis=0)) > 1.1
    assert np.linalg.norm(fit(X).location_) < 0.4
    assert fit(X).stop_reason_ == "shift_limited"


def worst_over_thin_tails():
    """Poison no longer than the honest rows, with a few decoys in other directions."""
    X, errors = student(4000, 60), []
    for reach in 6, 9, 12, 16:
        X[:400] = np.linspace(0, reach, 400)[:, None] / np.sqrt(60)
        X[:40] = 150 * np.eye(40, 60)
        estimator = fit(X, standardize=False)
        errors.append(np.linalg.norm(estimator.location_ - X[400:].mean(axis=0)))
    return max(errors)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("stand_in", ["one iteration", "by distance"])
def test_the_solver_matters(stand_in, monkeypatch):
    assert worst_over_thin_tails() < 0.42
    solve_game, trim = _reweight.solve_game, _reweight.Reweighting._trim

    def one_iteration(*args, **kwargs):
        return solve_game(*args, **kwargs | {"max_iter": 1})

    def by_distance(loop, *args):
        norms = loop.pruned.norms
        masses = (best_response(norms, loop.pruned.keep)[0] * loop.pruned.keep).round(9)
        trimmed = loop._spectrum(masses)
        return replace(trim(loop, *args), masses=masses, spectrum=trimmed, scores=norms)

    if stand_in == "one iteration":
        monkeypatch.setattr(_reweight, "solve_game", one_iteration)
    else:
        monkeypatch.setattr(_reweight.Reweighting, "_trim", by_distance)
    assert worst_over_thin_tails() > 0.42


@pytest.mark.parametrize("shape", [(2000, 3), (1500, 40), (80, 600)])
@pytest.mark.parametrize("reach", [0, 20])
def test_no_shift_is_the_papers_estimator(shape, reach):
    X = smoothly_poisoned(*shape, reach)
    estimator = fit(X, max_shift=0, standardize=False)
    solution = sdp.solve(X, estimator.location_, 0.1, tol=0.002)
    assert solution.dual_value * 0.999 <= estimator.objective_
    assert estimator.objective_ <= solution.primal_value * (1 + estimator.tol)
    assert estimator.weights_.max() <= (1 + 1e-9) / (0.9 * len(X))


def test_the_location_stays_within_the_limit():
    X, shifts = np.random.default_rng(0).lognormal(0, 1.5, (4000, 2)), [0]
    trimmed = fit(X, max_shift=0, standardize=False)
    for max_shift in 0.5, 1, 2:
        params = {"max_shift": max_shift, "standardize": False}
        estimator = fit(X, **params)
        assert estimator.stop_reason_ == "shift_limited"
        shifts.append(np.linalg.norm(estimator.location_ - trimmed.location_))
        assert shifts[-2] < shifts[-1] < max_shift * np.sqrt(0.1 * trimmed.objective_)
        assert_array_equal(
            robust_mean(X, **params, random_state=0), estimator.location_
        )


def test_an_infinite_shift_removes_on_evidence_alone():
    X = smoothly_poisoned(4000, 10, 20)
    assert fit(X, max_shift=np.inf).stop_reason_ == "nothing_detectable"
    X[-100:] += 100
    assert_array_equal(fit(X, max_shift=np.inf).support_, np.arange(4000) < 3900)


@pytest.mark.parametrize("n", [30, 300, 3000])
@pytest.mark.parametrize("law", ["random", "standard_exponential", "lognormal"])
def test_the_group_test_is_calibrated(law, n):
    draw, ones = getattr(np.random.default_rng(0), law), np.ones(n)
    alarms = [len(cuts_apart(draw(size=n), ones, 0)) for _ in range(300)]
    assert np.count_nonzero(alarms) <= 1
    apart = np.append(draw(size=n - n // 5), np.full(n // 5, 300))
    assert (apart > cuts_apart(apart, ones, 0)[0]).sum() == n // 5


def embeddings(n, d=128):
    """Rows with a slowly decaying spectrum, as text embeddings have."""
    return np.random.default_rng(0).standard_normal((n, d)) / np.arange(1, d + 1) ** 0.4


def test_a_group_between_two_axes_is_removed_with_no_warning():
    X = embeddings(366)
    X[326:, :2] += 5.5 / np.sqrt(2)
    support = fit(X, 0.12, standardize=False).support_
    assert support[326:].mean() < 0.05
    assert support[:326].mean() > 0.97


def test_honest_modes_hide_no_far_cluster():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 5)) + 6 * np.eye(3, 5)[rng.integers(3, size=3000)]
    X[:300] = rng.normal([20, 0, 0, 7, 0], 1, (300, 5))
    assert_array_equal(fit(X).support_, np.arange(3000) >= 300)
    X[:300] += [10, 0, 0, 23, 0]  # so far that its cells are wild
    assert_allclose(fit(X).location_[[0, 3]], X[300:, [0, 3]].mean(axis=0), atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_bootstrap_resample_is_untouched(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((5000, 200))[rng.integers(5000, size=5000)]
    assert fit(X).support_.all()


def test_the_bound_covers_an_honest_tail_that_was_trimmed():
    X = np.random.default_rng(0).lognormal(0, 3, (2000, 1))
    estimator = fit(X)
    error = abs(estimator.location_[0] - X.mean())
    assert 10 < error <= min(estimator.error_bound_, estimator.column_error_bounds_[0])


def test_the_bound_covers_a_tail_that_was_moved_to_the_median():
    X = np.sort(np.random.default_rng(0).standard_normal((2000, 1)), axis=0)
    X[1400:] = np.median(X)
    estimator = RobustMeanSubGaussian(0.3, random_state=0).fit(X)
    assert abs(estimator.location_[0] - X[:1400].mean()) <= estimator.error_bound_


def test_no_columns_bound_exceeds_the_whole_bound():
    X = np.random.default_rng(0).lognormal(size=(5000, 3))
    X[:250, 0] *= 52
    estimator = fit(X)
    errors = abs(estimator.location_ - X[250:].mean(axis=0))
    assert (errors <= estimator.column_error_bounds_).all()
    assert estimator.column_error_bounds_.max() <= estimator.error_bound_


def test_column_bounds_are_in_each_columns_unit():
    X, units = smoothly_poisoned(2000, 3, 20), np.array([1e-6, 1, 1e6])
    plain, scaled = fit(X).column_error_bounds_, fit(X * units).column_error_bounds_
    assert_allclose(scaled, plain * units, 1e-3)
    assert (plain < 3).all()


def test_a_mostly_zero_column_is_not_scaled_by_its_poison():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(3000, 3))
    X[:, 0] *= rng.random(3000) < 0.06
    X[:280, 0] = rng.uniform(0, 1000, 280)
    assert abs(fit(X).location_[0] - X[280:, 0].mean()) < X[280:, 0].std()


@pytest.mark.parametrize(
    "X",
    [
        np.array([[2, 4, 5, 1, 6, 5, 400]]).T,
        np.random.default_rng(0).standard_normal((8, 1000)) * np.c_[[10, *[1] * 7]],
    ],
    ids=["values", "clients"],
)
def test_an_epsilon_under_one_row_warns_of_a_glaring_one(X):
    with pytest.warns(ConvergenceWarning, match="under one row"):
        robust_mean(X)
    assert (~fit(X, 0.15).support_).sum() == 1


@pytest.mark.parametrize(
    "kind", [RobustMeanBoundedCov, RobustMeanSubGaussian, RobustOutlierDetector]
)
def test_whole_sample_weights_are_repeated_rows(kind):
    X, _, is_good = make_contaminated(600, 40, 0.06, attack="far", random_state=0)
    counts = np.random.default_rng(0).integers(0, 4, 600)
    weighted = kind(random_state=0).fit(X, sample_weight=counts / 7)
    repeated = kind(random_state=0).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.location_, repeated.location_)
    assert_allclose(weighted.weights_, counts * is_good / (counts @ is_good))


def test_score_takes_weights_as_repeated_rows():
    X, counts = student(300, 4), np.random.default_rng(0).integers(0, 4, 300)
    estimator = fit(X)
    repeated = estimator.score(X.repeat(counts, axis=0))
    assert_allclose(estimator.score(X, sample_weight=counts), repeated, 0.02)


def test_rows_that_meet_sigma_are_held_back_by_the_limit_alone():
    X = np.random.default_rng(0).standard_normal((500, 5))
    detector = RobustOutlierDetector(sigma=5, max_shift=0.1, random_state=0).fit(X)
    assert detector.stop_reason_ == "shift_limited"
    assert (detector.predict(X) == 1).all()


def test_epsilon_is_a_share_of_the_weight():
    X = np.random.default_rng(0).standard_normal((1000, 20))
    X[:600] += 30
    light = np.where(np.arange(1000) < 600, 0.05, 1)
    estimator = RobustMeanBoundedCov(random_state=0).fit(X, sample_weight=light)
    assert_allclose(estimator.location_, X[600:].mean(axis=0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@sweep("seed", range(30), every=4)
def test_a_tied_majority_gives_a_finite_fit(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([12, 200, 40000]), rng.choice([1, 3, 10])
    untied = rng.random((n, rng.choice([1, d]))) < rng.choice([1e-4, 0.05, 0.2, 0.45])
    X = rng.standard_normal(d) + untied * rng.lognormal(0, 1, (n, d)).round(seed % 3)
    epsilon, max_shift = rng.choice([0.1, 0.45]), rng.choice([0, 1, 4])
    estimator = fit(X, epsilon, max_shift=max_shift, standardize=bool(seed % 2))
    assert estimator.weights_.max() <= (1 + 1e-9) / (n * max(1 - 2 * epsilon, 0.5))
    cells = np.ma.masked_array(X, estimator.outlying_cells_.toarray())
    assert_allclose(estimator.location_, np.ma.average(cells, 0, estimator.weights_))
    assert np.isfinite(estimator.score_samples(X)).all()
    assert (estimator.column_error_bounds_ >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.015, 0.06])
def test_rare_dummies_in_any_unit_hide_no_poison(share):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.standard_normal((700, 3)), rng.random((700, 5)) < share])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    found = worst_case(RobustMeanBoundedCov(), X, epsilon=0.095, random_state=0)
    assert found.error < 1.24  # the guarantee, had the scales been known


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, 3])
def test_rare_counts_that_occur_together_hide_no_poison(unit):
    rng = np.random.default_rng(0)
    counts = (rng.random((900, 1)) < 0.04) * rng.integers(1, 3, (900, 3))
    X = np.hstack([rng.standard_normal((900, 4)), unit * counts])
    found = worst_case(RobustMeanBoundedCov(), X, epsilon=0.095, random_state=0)
    assert found.error < 1.24


def nearly_constant(n_good, n_bad, size):
    X = np.random.default_rng(0).standard_normal((1000, 5))
    X[:, 0] = np.repeat([size, 1, 0], [n_bad, n_good, 1000 - n_bad - n_good])
    return X


@pytest.mark.parametrize(("n_good", "n_bad"), [(0, 1), (0, 90), (1, 2), (1, 90)])
@pytest.mark.parametrize("size", [1e3, 1e9])
def test_the_bound_covers_a_nearly_constant_column(n_good, n_bad, size):
    X = nearly_constant(n_good, n_bad, size)
    estimator = RobustMeanBoundedCov(random_state=0).fit(X)
    error = abs(estimator.location_ - X[n_bad:].mean(axis=0))
    assert (error <= estimator.column_error_bounds_).all()


@pytest.mark.parametrize("seed", range(40))
def test_a_constant_column_is_moved_far_only_if_its_bound_says_so(seed):
    rng = np.random.default_rng(seed)
    n_bad = rng.choice([1, 2, 30, 100])
    X = nearly_constant(rng.choice([0, 1, 2, 20]), n_bad, 10 ** rng.uniform(2, 12))
    X[:n_bad, 0] *= rng.lognormal(0, rng.choice([0, 3]), n_bad)
    X[:n_bad, 1:] *= rng.choice([1, 1e12])
    estimator = fit(X)
    moved = abs(estimator.location_[0] - X[n_bad:, 0].mean())
    assert moved <= estimator.column_error_bounds_[0] <= estimator.error_bound_
    if n_bad <= 2 or X[0, 1] > 1e6:
        assert moved < 0.01


def test_a_rare_amount_is_kept_and_its_bound_reaches_the_tie():
    estimator = fit(nearly_constant(0, 50, 1e4))
    assert_allclose(estimator.location_[0], 500)
    assert estimator.column_error_bounds_[0] >= 500


@pytest.mark.parametrize(("n_columns", "unit"), [(1, 1), (25, 1), (25, 3.7)])
def test_rare_dummies_alone_keep_their_means_with_no_warning(n_columns, unit):
    X = unit * np.eye(25, n_columns)[np.arange(1000) % 25]
    assert_allclose(fit(X).location_, unit / 25)


def test_a_rare_dummy_among_small_columns_gives_no_warning():
    X = nearly_constant(50, 0, 0) * [1, 1e-4, 1e-4, 1e-4, 1e-4]
    assert_allclose(fit(X).location_[0], 0.05)
