import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

from sklearn_robust import RobustOutlierDetector
from sklearn_robust.datasets import make_contaminated


@sweep("attack", ["far", "shell", "many", "ladder", "decoy"])
@pytest.mark.parametrize("share", [0.08, 0.15])
def test_flags_the_bad_rows_old_and_new(attack, share):
    X, _, is_good = make_contaminated(8000, 200, share, attack=attack, random_state=0)
    detector = RobustOutlierDetector(0.2, random_state=0)
    assert_array_equal(detector.fit_predict(X[:6000]) == 1, is_good[:6000])
    assert ((detector.predict(X[6000:]) == 1) == is_good[6000:]).mean() > 0.995


@pytest.mark.parametrize(
    "shape", [(20, 100), (100, 100), (500, 100), (50, 10), (5000, 1)]
)
def test_flags_no_clean_row(shape):
    X = np.random.default_rng(0).standard_normal(shape)
    assert (RobustOutlierDetector().fit_predict(X) == 1).all()


def test_flags_a_lone_row_that_cannot_harm_the_mean():
    X = np.random.default_rng(0).standard_normal((50000, 5))
    X[3, 0] = 30
    detector = RobustOutlierDetector(random_state=0)
    assert_array_equal(np.flatnonzero(detector.fit_predict(X) == -1), [3])
    assert detector.support_.all()
    assert_array_equal(detector.predict([[0] * 5, [0, 15, 0, 0, 0]]), [1, -1])


@pytest.mark.parametrize("unit", [1e-150, 1])
def test_flags_rows_that_only_break_a_correlation(unit):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 1)) + 0.03 * rng.standard_normal((400, 4))
    X[:10, 0] += 0.8
    detector = RobustOutlierDetector(standardize=unit == 1, random_state=0)
    assert_array_equal(detector.fit_predict(X * unit) == -1, np.arange(400) < 10)


@pytest.mark.parametrize("shares", [[0.9, 0.06, 0.04], [0.55, 0.2, 0.2, 0.05]])
@pytest.mark.parametrize("seed", range(4))
def test_flags_no_category(seed, shares):
    rng = np.random.default_rng(seed)
    amounts, dummies = rng.exponential(size=(3000, 2)), rng.multinomial(1, shares, 3000)
    X = np.hstack([amounts, dummies[:, 1:], rng.random((3000, 8)) < 0.25])
    assert (RobustOutlierDetector(random_state=0).fit_predict(X) == 1).all()


@pytest.mark.parametrize("nudge", [1e-17, 1e-3])
def test_rows_just_off_zero_do_not_frame_a_category(nudge):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(900) < 50, rng.standard_normal((900, 3))])
    X[-80:, 0] = nudge * rng.uniform(1, 2, 80)
    assert (RobustOutlierDetector(random_state=0).fit_predict(X)[:50] == 1).all()


@pytest.mark.parametrize("n_bad", [0, 20])
@pytest.mark.parametrize("decay", [1.3, 3])
def test_a_table_of_dummies_alone(decay, n_bad):
    rng = np.random.default_rng(0)
    X = np.eye(40)[rng.zipf(decay, (2000, 2)) % 40].reshape(2000, -1)
    X[:n_bad] = 3 * rng.random((n_bad, 80))
    labels = RobustOutlierDetector(random_state=0).fit_predict(X)
    assert_array_equal(labels == -1, np.arange(2000) < n_bad)


def test_flags_a_typo_in_a_small_skewed_table():
    X = np.random.default_rng(0).lognormal(0, 0.5, (200, 2))
    X[0, 0] = 3 * X.max()
    labels = RobustOutlierDetector(random_state=0).fit_predict(X)
    assert_array_equal(np.flatnonzero(labels == -1), [0])


def test_scores_follow_scikit_learns_conventions():
    X = make_contaminated(500, 50, random_state=0)[0]
    detector = RobustOutlierDetector().fit(X)
    decisions = detector.decision_function(X)
    assert_allclose(decisions, detector.score_samples(X) - detector.offset_)
    assert_array_equal(decisions < 0, detector.predict(X) == -1)


def test_fit_resample_keeps_containers_and_labels():
    X, _, is_good = make_contaminated(500, 50, random_state=0)
    frame = pd.DataFrame(X, index=np.arange(500) + 1000)
    kept, y = RobustOutlierDetector().fit_resample(frame, frame[0])
    pd.testing.assert_frame_equal(kept, frame[is_good])
    pd.testing.assert_series_equal(y, frame[0][is_good])
    assert RobustOutlierDetector().fit_resample(X)[1] is None
    with pytest.raises(ValueError, match="inconsistent"):
        RobustOutlierDetector().fit_resample(X, np.ones(3))


def test_drops_rows_in_an_imbalanced_learn_pipeline():
    X, _, is_good = make_contaminated(1000, 50, random_state=0)
    y = np.where(is_good, X[:, 0], 100)
    pipeline = make_pipeline(RobustOutlierDetector(), LinearRegression()).fit(X, y)
    assert_allclose(pipeline.predict(X), X[:, 0], atol=1e-8)


def flagged(X, **params):
    labels = RobustOutlierDetector(random_state=0, **params).fit_predict(X)
    return np.flatnonzero(labels == -1).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_flags_one_row_off_a_line(seed):
    t, noise = np.random.default_rng(seed).standard_normal((2, 200))
    assert flagged(np.column_stack([t, t + 0.02 * noise + np.eye(200)[0]])) == [0]


@pytest.mark.parametrize("seed", range(10))
def test_outliers_do_not_mask_each_other(seed):
    X = np.random.default_rng(seed).standard_normal((400, 1))
    X[:6, 0] = 35, 27, 25, 19, 10, 6
    assert {0, 1, 2, 3} <= set(flagged(X)) <= set(range(6))


def test_any_other_value_in_a_constant_column_is_an_outlier():
    detector = RobustOutlierDetector().fit([[0, 9]] * 10)
    assert_array_equal(detector.predict([[1, 9], [0, 9]]), [-1, 1])


@pytest.mark.parametrize("share", [0.5, 0.1, 0.03])
def test_flags_a_nine_in_a_dummy(share):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_normal((500, 3)), rng.random(500) < share])
    X[:3, -1] = 9
    assert flagged(X) == [0, 1, 2]


def test_ranks_short_rows_on_both_sides_of_the_mean():
    rng = np.random.default_rng(0)
    X, bad = rng.standard_normal((2000, 128)), np.arange(2000) < 400
    X[bad] = X[bad] / 2 + 4 * rng.choice([-1, 1], (400, 1)) / np.sqrt(128)
    scores = RobustOutlierDetector(random_state=0).fit(X).score_samples(X)
    assert roc_auc_score(bad, -scores) > 0.9


@pytest.mark.parametrize("share", [0.01, 0.2])
def test_contamination_flags_the_lowest_scores(share):
    X = np.random.default_rng(0).lognormal(size=(1000, 4))
    scores = RobustOutlierDetector(random_state=0).fit(X).score_samples(X)
    lowest = np.argsort(scores)[: round(1000 * share)]
    assert flagged(X, contamination=share) == sorted(lowest)


@pytest.mark.parametrize("attack", ["shell", "many", "far"])
@pytest.mark.parametrize("params", [{}, {"standardize": False}, {"max_shift": 0}])
def test_explanations_sum_to_the_scores(attack, params):
    X = make_contaminated(600, 60, attack=attack, random_state=0)[0]
    detector = RobustOutlierDetector(random_state=0, **params).fit(X)
    X = np.vstack([X, np.full(60, 1e300), np.median(X, axis=0)])
    assert_allclose(detector.explain(X).sum(axis=1), -detector.score_samples(X))


@pytest.mark.parametrize("trusted", [False, True])
def test_explain_names_the_columns(trusted):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 6))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    X[0, 4], X[1, 0], X[2:40, 5] = 20, X[1, 0] + 2, 15
    frame = pd.DataFrame(X * [1, 1, 1e6, 1, 1e-3, 1], columns=[*"abcdef"])[::-1]
    detector = RobustOutlierDetector(random_state=0)
    detector.fit(frame[500:], reference=frame[:500] if trusted else None)
    parts = detector.explain(frame)
    shares = parts.div(parts.sum(axis=1), axis=0)
    assert min(shares.e[0], shares.a[1] + shares.b[1], *shares.f.loc[39:2]) > 0.8
    assert detector.explain(pl.from_pandas(frame)).columns == [*"abcdef"]


@pytest.mark.parametrize(
    ("along", "seed"), [(2.5, 1), (-2.5, 1), (0, 0), (0, 1), (0, 2), (0, 3)]
)
def test_a_tight_group_off_the_line_in_a_small_table(along, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((40, 1)) + 0.1 * rng.standard_normal((40, 4))
    X[:8] = along + np.array([1, -1, 1, 0]) + 0.02 * rng.standard_normal((8, 4))
    labels = RobustOutlierDetector(0.3, random_state=0).fit_predict(X)
    assert np.flatnonzero(labels < 0).tolist() == [*range(8)]


def two_arcs(rng):
    """Rows on two arcs, after ten in the hollow between them, at the columns' means."""
    angles = rng.uniform(-1, 1, 1000) + np.pi * (np.arange(1000) % 2)
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    X[:10] = 0
    return X + 0.05 * rng.standard_normal(X.shape), np.arange(1000) < 10


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_ranks_rows_between_clusters_as_well_as_a_forest(container):
    X, bad = two_arcs(np.random.default_rng(0))
    detector = RobustOutlierDetector(random_state=0).fit(container(X))
    ours = roc_auc_score(bad, -detector.score_samples(container(X)))
    forest = IsolationForest(random_state=0).fit(X)
    assert ours >= max(roc_auc_score(bad, -forest.score_samples(X)), 0.99)


def test_explain_names_the_column_that_parts_a_row_from_its_neighbors():
    X = np.random.default_rng(0).normal(0, 0.1, (1000, 3))
    X[:, :2] += np.repeat([[1, 1], [1, -1], [-1, 1], [-1, -1]], 250, axis=0)
    detector = RobustOutlierDetector(random_state=0).fit(X)
    X = np.array([[0.2, 1, 0], [-1, 0.2, 0]])
    assert detector.explain(X).argmax(axis=1).tolist() == [0, 1]
    assert_allclose(detector.explain(X).sum(axis=1), -detector.score_samples(X))


def test_flags_a_few_rows_just_past_a_light_tail():
    X = np.random.default_rng(0).standard_normal((400, 3))
    X[:4] = [[7, 0, 0], [0, -8, 0], [0, 0, 9], [-6, 6, 6]]
    assert flagged(X) == [0, 1, 2, 3]


def test_a_very_wide_table_leaves_a_small_fit():
    X = sparse.random_array((300, 50_000), density=1e-3, format="csr", rng=0)
    assert len(pickle.dumps(RobustOutlierDetector(random_state=0).fit(X))) < 32e6


@pytest.mark.parametrize("seed", range(3))
def test_a_quarter_of_a_small_table_is_off_the_line(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60, 1)) + 0.05 * rng.standard_normal((60, 3))
    X[:15, 0] += rng.uniform(1, 1.5, 15)
    assert flagged(X, epsilon=0.3) == [*range(15)]
