"""RobustMeanBoundedCov with no tuning: real tables, odd columns and trusted rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

from sklearn_robust import RobustMeanBoundedCov
from sklearn_robust.datasets import make_contaminated

TABLES = {
    "wine": datasets.load_wine().data,
    "breast_cancer": datasets.load_breast_cancer().data,
    "digits": datasets.load_digits().data,
    "diabetes": datasets.load_diabetes(scaled=False).data,
}


def fit(X, epsilon=0.1, reference=None, **params):
    estimator = RobustMeanBoundedCov(epsilon, random_state=0, **params)
    return estimator.fit(X, reference=reference)


def plant(X, distance):
    rng = np.random.default_rng(0)
    direction = rng.standard_normal(X.shape[1])
    center = distance * direction / np.sqrt(np.mean(direction**2))
    cluster = center + 0.3 * rng.standard_normal((len(X) // 9, X.shape[1]))
    return np.vstack([X, X.mean(axis=0) + X.std(axis=0) * cluster])


def survey(n=6000):
    """Skewed amounts, counts, indicators, and mostly-zero and constant columns."""
    rng = np.random.default_rng(0)
    wealth = rng.standard_normal(n)
    return np.column_stack(
        [
            np.exp(10 + 0.6 * wealth + 0.5 * rng.standard_normal(n)),
            np.round(45 + 8 * wealth + 8 * rng.standard_normal(n)),
            rng.poisson(0.4, n),
            np.eye(4)[rng.choice(4, n, p=[0.7, 0.22, 0.07, 0.01])],
            (rng.random(n) < 0.08) * rng.exponential(500, n),
            np.arange(n) == 17,
            np.full(n, 2024),
        ]
    )


TABLES["survey"] = survey()


def shift_in_sigmas(estimator, X):
    """From the sample mean, in the top standard deviation of standardised columns."""
    varies = np.ptp(X, axis=0) > 0
    shift = (estimator.location_ - X.mean(axis=0))[varies] / X[:, varies].std(axis=0)
    top = np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(X[:, varies].T)))[-1]
    return np.linalg.norm(shift) / np.sqrt(top)


@pytest.mark.parametrize("name", TABLES)
def test_clean_tables_are_untouched(name):
    estimator = fit(TABLES[name])
    assert estimator.stop_reason_ == "nothing_detectable"
    assert_allclose(estimator.location_, TABLES[name].mean(axis=0))


@pytest.mark.parametrize("name", TABLES)
def test_clean_tables_hardly_move(name):
    estimator = fit(TABLES[name])
    assert estimator.support_.mean() > 0.995
    assert shift_in_sigmas(estimator, TABLES[name]) < 0.02


# The survey is mostly indicators, where three standard deviations is an honest value.
@pytest.mark.parametrize(
    ("name", "distance"),
    [(name, 10) for name in TABLES]
    + [(name, 3) for name in TABLES if name != "survey"],
)
def test_planted_clusters_are_removed(name, distance):
    X = TABLES[name]
    estimator = fit(plant(X, distance))
    assert estimator.stop_reason_ == "outliers_removed"
    assert estimator.support_[len(X) :].mean() < 0.03
    assert estimator.support_[: len(X)].mean() > 0.98


@pytest.mark.parametrize("name", TABLES)
def test_a_columns_unit_changes_no_weight(name):
    X = plant(TABLES[name], 3)
    units = 10 ** np.random.default_rng(0).uniform(-12, 12, X.shape[1])
    units[::2] *= -1
    # A column with under five cells off its tie, or one other value, has no unit of its
    # own to tell a vast cell by.
    off = np.median(X, axis=0) != X
    honest = off[: len(TABLES[name])]
    n_values = np.array([len(np.unique(column)) for column in TABLES[name].T])
    units[(honest.sum(axis=0) < 5) | (n_values == 2)] **= 0
    plain, changed = fit(X), fit(X * units)
    assert_array_equal(changed.weights_, plain.weights_)
    assert_allclose(changed.location_ / units, plain.location_)


def test_a_sentinel_in_one_column_is_left_out():
    X = survey()
    X[:300, 1] = 999
    estimator = fit(X)
    assert_array_equal(estimator.outlying_cells_[:, [1]].toarray(), X[:, [1]] == 999)
    assert estimator.support_.mean() > 0.999
    assert_allclose(estimator.location_[1], X[300:, 1].mean(), 1e-3)


@pytest.mark.parametrize("tails", ["student", "lognormal"])
@pytest.mark.parametrize("shape", [(5000, 1), (5000, 5), (5000, 100), (200, 2000)])
def test_honest_heavy_tails_are_left_alone(tails, shape, request):
    if tails == "student" and shape[1] in (1, 100):
        reason = "`max_shift` holds an honest tail back, as it would a smooth attack"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    X = make_contaminated(*shape, 0, tails=tails, random_state=0)[0]
    assert (~fit(X).support_).sum() <= 10


@pytest.mark.slow
@pytest.mark.parametrize("tails", ["student", "lognormal"])
@pytest.mark.parametrize("shape", [(5000, 1), (5000, 5), (5000, 100), (200, 2000)])
@pytest.mark.parametrize("seed", range(3))
def test_honest_heavy_tails_cost_little_and_only_through_the_limit(tails, shape, seed):
    X, mean, _ = make_contaminated(*shape, 0, tails=tails, random_state=seed)
    estimator = fit(X)
    ours, plain = np.linalg.norm([estimator.location_, X.mean(axis=0)] - mean, axis=1)
    assert shift_in_sigmas(estimator, X) < 0.15 or ours < plain
    # Each of few, wide rows is a direction, so the longest may go if that helps.
    free = fit(X, max_shift=np.inf)
    helped = (
        seed and shape[0] < shape[1] and np.linalg.norm(free.location_ - mean) < plain
    )
    assert (~free.support_).sum() <= 10 or helped


@pytest.mark.parametrize("reach", [1e2, 1e4, 1e8])
def test_an_attack_with_no_gap_still_moves_the_mean_by_sigma_root_epsilon(reach):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20000, 10))
    X[:2000, 0] = np.minimum(2 / rng.random(2000) ** 2, reach)
    X[:2000, 0] *= rng.uniform(0.01, 1, 2000) ** 3
    estimator = fit(X)
    assert np.linalg.norm(estimator.location_) < 3 * np.sqrt(0.1)
    assert estimator.sigma_ < 6


def test_sigma_reports_what_was_found_or_given():
    X = make_contaminated(5000, 30, random_state=0)[0] * 7
    assert_allclose(
        fit(X, standardize=False).sigma_, 7 * (1 + np.sqrt(30 / 4500)), 0.03
    )
    assert fit(X, sigma=8).sigma_ == 8
    assert not fit(X, sigma=1.2, standardize=True).support_.all()


@pytest.fixture(scope="module")
def hidden():
    """Correlated rows, with a group shifted along a direction of small variance."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((100, 100))).Q
    Z = rng.standard_normal((3000, 100))
    Z[:200, 50] += 8
    X = Z * np.geomspace(10, 0.5, 100) @ rotation
    return X[:2000], X[2000:], np.arange(2000) >= 200


def test_trusted_rows_expose_what_the_raw_spectrum_hides(hidden):
    X, trusted, is_good = hidden
    assert fit(X).support_.all()
    estimator = fit(X, reference=trusted)
    assert (estimator.support_ == is_good).mean() > 0.99
    assert roc_auc_score(is_good, estimator.score_samples(X)) > 0.99
    assert_allclose(estimator.location_, estimator.weights_ @ X)


def test_trusted_rows_leave_clean_rows_alone_in_any_unit(hidden):
    X, trusted, is_good = hidden
    assert fit(X[is_good], reference=trusted).support_.all()
    units = np.geomspace(1e-9, 1e9, 100)
    changed = fit(X * units + units, reference=trusted * units + units)
    assert_array_equal(changed.weights_, fit(X, reference=trusted).weights_)


def test_trusted_rows_with_constant_columns_and_a_huge_row():
    X = survey()
    rows = plant(X[:4500], 3)
    rows[-1] = 1e308
    estimator = fit(rows, reference=X[4500:])
    assert not estimator.support_[4500:].any()
    assert estimator.support_[:4500].mean() > 0.98


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (np.ones((20, 2)), "features"),
        (np.ones((5, 3)), "at least 12"),
        (np.full((20, 3), np.nan), "reference contains NaN"),
    ],
)
def test_bad_reference(reference, message):
    with pytest.raises(ValueError, match=message):
        fit(np.eye(3), reference=reference)


def test_whitening_refuses_too_many_columns():
    with pytest.raises(ValueError, match="8192"):
        fit(np.ones((20, 9000)), reference=np.ones((20, 9000)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "grid", [{"epsilon": [0.01, 0.05, 0.2]}, {"sigma": [100, 10, 1]}], ids=str
)
def test_grid_search_picks_well_on_contaminated_folds(grid):
    X, mean, is_good = make_contaminated(1500, 40, 0.15, random_state=0)
    search = GridSearchCV(RobustMeanBoundedCov(0.2, random_state=0), grid, cv=3).fit(X)
    error = np.linalg.norm(search.best_estimator_.location_ - mean)
    assert error < 1.2 * np.linalg.norm(X[is_good].mean(axis=0) - mean)


def test_score_depends_on_the_location_alone_and_falls_with_its_error(robust):
    X, mean, _ = make_contaminated(2000, 20, 0.3, attack="far", random_state=0)
    first, second = robust(0.3).fit(X), RobustMeanBoundedCov(0.45, sigma=2).fit(X)
    assert_allclose(first.score(X), second.score(X))
    scores = []
    for distance in 0, 1, 2, 4:
        first.location_ = mean + distance / np.sqrt(20)
        scores.append(first.score(X))
    assert scores == sorted(scores, reverse=True)
    assert scores[-1] < 3 * scores[0]


@pytest.mark.parametrize("attack", ["shell", "many", "far"])
def test_score_samples_ranks_new_rows(robust, attack):
    X, _, is_good = make_contaminated(6000, 150, attack=attack, random_state=0)
    scores = robust(0.12).fit(X[:4000]).score_samples(X[4000:])
    assert roc_auc_score(is_good[4000:], scores) > 0.99


def test_an_exactly_balanced_indicator_is_no_outlier():
    X = np.random.default_rng(0).standard_normal((400, 2))
    model = RobustMeanBoundedCov().fit(np.column_stack([X, np.arange(400) % 2]))
    assert model.stop_reason_ == "nothing_detectable"
