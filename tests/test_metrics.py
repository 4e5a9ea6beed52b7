import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GridSearchCV

from sklearn_robust import RobustSCORegressor
from sklearn_robust.metrics import trimmed_scorer, trimmed_squared_error

rng = np.random.default_rng(0)
Y, GUESS, COUNTS = rng.normal(size=100), rng.normal(size=100), rng.integers(4, size=100)


@pytest.mark.parametrize("weights", [None, COUNTS / 7])
def test_with_no_trimming_it_is_the_mean_squared_error(weights):
    ours = trimmed_squared_error(Y, GUESS, epsilon=0, sample_weight=weights)
    assert_allclose(ours, mean_squared_error(Y, GUESS, sample_weight=weights))


def test_whole_weights_are_repeated_rows():
    repeated = trimmed_squared_error(Y.repeat(COUNTS), GUESS.repeat(COUNTS))
    assert_allclose(trimmed_squared_error(Y, GUESS, sample_weight=COUNTS), repeated)


@pytest.mark.parametrize("weights", [None, np.ones(100)])
def test_remote_rows_are_left_out(weights):
    y, guess = Y.copy(), GUESS.copy()
    y[:10], guess[10:20] = 1e300, np.inf
    found = trimmed_squared_error(y, guess, sample_weight=weights)
    assert_allclose(found, mean_squared_error(Y[20:], GUESS[20:]))


@pytest.mark.parametrize(
    ("y", "guess", "message"),
    [
        (Y, GUESS[1:], "inconsistent"),
        (Y, GUESS * np.nan, "NaN"),
        (Y * np.nan, GUESS, "NaN"),
        ([], [], "empty"),
    ],
)
def test_bad_input(y, guess, message):
    with pytest.raises(ValueError, match=message):
        trimmed_squared_error(y, guess)


def test_a_search_on_poisoned_folds_picks_the_robust_model():
    X = np.random.default_rng(0).standard_normal((600, 2))
    y = 5 + X @ [2, -1] + np.random.default_rng(1).standard_normal(600)
    y[::33] *= 100
    model, grid = RobustSCORegressor(random_state=0), {"epsilon": [0, 0.1]}
    for scoring, best in (None, 0), (trimmed_scorer(), 0.1):
        search = GridSearchCV(model, grid, scoring=scoring, cv=3).fit(X, y)
        assert search.best_params_["epsilon"] == best
