import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import RobustMeanBoundedCov, robust_mean
from sklearn_robust.datasets import make_contaminated


def test_is_the_estimators_location():
    X = make_contaminated(500, 50, tails="student", random_state=0)[0]
    estimator = RobustMeanBoundedCov(0.2, sigma=1, random_state=0).fit(X)
    assert_array_equal(
        robust_mean(X, 0.2, sigma=1, random_state=0), estimator.location_
    )


@pytest.mark.parametrize("shape", [(100, 20000), (2000, 50), (700, 600)])
def test_nonfinite_rows_are_outliers(shape):
    X, _, is_good = make_contaminated(*shape, 0.2, random_state=0)
    X = X.astype(np.float32)
    bad = np.flatnonzero(~is_good)
    X[bad[0], -1], X[bad[1]], X[bad[2], :2] = np.nan, np.inf, [np.inf, -np.inf]
    before = X.copy()
    mean = robust_mean(X, 0.2, nonfinite="outlier", random_state=0)
    assert mean.dtype == np.float32
    assert_allclose(mean, X[is_good].mean(axis=0, dtype=float), atol=1e-5)
    assert_array_equal(X, before)
    with pytest.raises(ValueError, match="NaN"):
        robust_mean(X, 0.2)


def test_nonfinite_rows_count_against_epsilon():
    X = np.random.default_rng(0).standard_normal((20, 3))
    X[0], X[1:3] = 1e6, np.nan
    assert_allclose(robust_mean(X, 0.15, nonfinite="outlier"), X[3:].mean(axis=0))
    assert_allclose(robust_mean(X, 0.1, nonfinite="outlier"), np.nanmean(X, axis=0))


def test_too_many_nonfinite_rows_warn_but_give_a_mean():
    X = np.array([[1.0], [3.0], [np.nan], [np.nan], [np.inf]])
    with pytest.warns(ConvergenceWarning, match="Raise `epsilon`"):
        assert robust_mean(X, 0.1, nonfinite="outlier") == 2
    with pytest.raises(ValueError, match="Every row"):
        robust_mean(X[2:], nonfinite="outlier")


@pytest.mark.parametrize("attack", ["flip", "scale", "zero_variance"])
def test_byzantine_gradients(attack):
    rng = np.random.default_rng(0)
    scales = 10 ** rng.uniform(-4, 0, 5000) * (rng.random(5000) < 0.8)
    X = scales * (rng.standard_normal(5000) + rng.standard_normal((30, 5000)))
    X[:6] = {
        "flip": -X[:6],
        "scale": 10 * X[:6],
        "zero_variance": X[6:].mean(axis=0) + X[6:].std(axis=0),
    }[attack]
    assert_allclose(robust_mean(X, 0.2), X[6:].mean(axis=0))
