import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from sklearn_robust import RobustOutlierDetector
from sklearn_robust.datasets import make_contaminated


@pytest.mark.parametrize("attack", ["far", "shell", "many", "ladder", "decoy"])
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
