"""The private mean's accuracy and attributes. Seeded, so that they can't flake."""

import pickle

import numpy as np
import pandas as pd
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from sklearn_robust import PrivateHeavyTailedMean, rates
from sklearn_robust.privacy import PrivacyWarning

pytestmark = pytest.mark.filterwarnings("ignore:With `random_state` set")

N = 20000
RNG = np.random.default_rng(0)
NORMAL = RNG.standard_normal((N, 3))
AUTO_RADIUS = ["ends", "tails", "clip_radius", "squares"]
COLUMNS = {
    "years": np.round(1990 + 12 * NORMAL[:, 0]),
    "timestamps": 1.7e9 + 1000 * NORMAL[:, 0],
    "negative": -5e4 + NORMAL[:, 0],
    "tiny": 1e-9 * (3 + NORMAL[:, 0]),
    "tinier": 1e-150 * NORMAL[:, 0],
    "huge": 1e150 * (1 + NORMAL[:, 0]),
    "skewed": RNG.lognormal(10, 1, N),
    "counts": RNG.poisson(0.3, N),
    "balanced": np.arange(N) % 2,
    "rare": RNG.random(N) < 0.01,
    "mostly zero": (RNG.random(N) < 0.1) * RNG.exponential(500, N),
}


def fit(X, seed=0, **params):
    return PrivateHeavyTailedMean(random_state=seed, **params).fit(X)


def typical_errors(X, **params):
    """Each column's median error over seeds, in units of its sampling error."""
    errors = [fit(X, seed, **params).location_ - X.mean(axis=0) for seed in range(19)]
    return np.median(np.abs(errors), axis=0) / X.std(axis=0) * np.sqrt(len(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "params", [{}, {"epsilon": 3, "delta": 0}, {"clip": "coordinate"}]
)
@pytest.mark.parametrize("name", COLUMNS)
def test_raw_columns_need_no_bounds(name, params):
    X = np.column_stack([COLUMNS[name], NORMAL[:, 1:]])
    # A cube that holds the same rows needs √d times the noise.
    assert typical_errors(X, **params).max() < 1.5 * (3**0.5 if "clip" in params else 1)


@pytest.mark.parametrize("value", [0, 2024, -3, 0.7])
def test_a_constant_column_harms_no_other(value):
    X = np.column_stack([np.full(N, value), NORMAL])
    fitted = fit(X)
    assert fitted.scale_[0] == fitted.noise_scale_[0] == 0
    assert_allclose(fitted.location_[0], value, rtol=1e-9)
    assert_allclose(fitted.location_[1:], NORMAL.mean(axis=0), atol=2 / np.sqrt(N))


@pytest.mark.parametrize("clip", ["l2", "coordinate"])
@pytest.mark.parametrize("clip_radius", ["auto", "theory", 5.0])
def test_a_row_at_1e300(clip, clip_radius):
    X = NORMAL.copy()
    X[0] = 1e300
    fitted = fit(X, clip=clip, clip_radius=clip_radius)
    assert np.abs(fitted.location_).max() < 0.2
    assert fitted.row_weights(X)[0] < 1e-290


@pytest.mark.slow
@pytest.mark.parametrize("clip", ["l2", "coordinate"])
def test_with_all_given_it_is_the_clipped_mean_plus_calibrated_noise(clip):
    center, scale, X = np.array([1.0, 0, -1]), np.array([1.0, 2, 3]), NORMAL[:500]
    given = {"center": center, "scale": scale, "clip_radius": 1.5, "clip": clip}
    Y = (X - center) / scale
    shares = np.minimum(1.5 / np.linalg.norm(Y, axis=1), 1)
    clipped = Y * shares[:, None] if clip == "l2" else Y.clip(-1.5, 1.5)
    expected = center + scale * clipped.mean(axis=0)

    exact = fit(X, rho=1e18, **given)
    assert_allclose(exact.location_, expected, atol=1e-9)
    kept = np.linalg.norm(clipped, axis=1) / np.linalg.norm(Y, axis=1)
    assert_allclose(exact.row_weights(X), kept)
    assert_allclose(exact.weights_, 1 / 500)
    assert {k: r.share for k, r in exact.privacy_spent_.releases.items()} == {"mean": 1}

    sensitivity = 2 * 1.5 / 500 * (1 if clip == "l2" else np.sqrt(3))
    for params, deviation in [({"rho": 2}, 1 / 2), ({"delta": 0}, np.sqrt(2 * 3))]:
        fits = [fit(X, seed, **given, **params) for seed in range(300)]
        assert_allclose(fits[0].noise_scale_, scale * sensitivity * deviation)
        noise = [(f.location_ - expected) / f.noise_scale_ for f in fits]
        assert_allclose(np.std(noise), 1, rtol=0.1)


@pytest.mark.parametrize(
    ("given", "releases"),
    [
        ({"center": 0}, ["units", *AUTO_RADIUS, "mean"]),
        ({"scale": 1}, ["units", *AUTO_RADIUS, "mean"]),
        ({"clip_radius": "theory"}, ["units", "mean"]),
    ],
)
def test_what_is_given_costs_nothing(given, releases):
    spent = fit(NORMAL, **given).privacy_spent_
    assert list(spent.releases) == releases
    assert_allclose(sum(release.share for release in spent.releases.values()), 1)


def test_labelled_units_must_follow_the_columns():
    frame = pd.DataFrame(NORMAL).add_prefix("c")
    center = pd.Series(np.arange(frame.shape[1]) / 9, frame.columns)
    plain = fit(NORMAL, center=center.to_numpy())
    assert_allclose(fit(frame, center=center).location_, plain.location_)
    with pytest.raises(ValueError, match="labels of `center`"):
        fit(frame, center=center[::-1])


@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_the_radius_makes_up_for_a_poor_scale(scale):
    assert typical_errors(NORMAL, scale=scale).max() < 1.5


@pytest.mark.parametrize("delta", [0, 1e-6])
@sweep("epsilon", [1e4, 1e6, 1e12])
def test_a_huge_epsilon_gives_the_sample_mean(epsilon, delta):
    assert typical_errors(np.exp(NORMAL), epsilon=epsilon, delta=delta).max() < 0.02


def test_the_three_notions_are_reported():
    def report(**params):
        spent = fit(NORMAL, **params).privacy_spent_
        return spent.epsilon, spent.delta, spent.rho

    assert_allclose(report(), (1, 1e-6, 0.024356), rtol=1e-4)
    assert report(epsilon=2, delta=0) == (2, 0, 2)
    assert_allclose(report(rho=0.024356), (1, 1e-6, 0.024356), rtol=1e-4)
    assert report(rho=0.5, delta=0) == (np.inf, 0, 0.5)


@pytest.mark.parametrize("moment", [2, 4])
@pytest.mark.parametrize("notion", ["rho", "epsilon"])
def test_the_theory_radius_gives_the_papers_rate(moment, notion):
    ratios = []
    for n, d, privacy in (2000, 2, 1), (20000, 2, 1), (2000, 20, 1), (2000, 2, 9):
        params = {notion: privacy, "moment": moment}
        paper = {"clip": "coordinate", "clip_radius": "theory", "center": 0, "scale": 1}
        noise = fit(np.zeros((n, d)), delta=0, **params, **paper).noise_scale_
        rate = rates.mean_error(n, d, **params) - np.sqrt(d / n)
        ratios.append(np.linalg.norm(noise) / rate)
    assert_allclose(ratios, ratios[0])


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
def test_200_rows_give_an_interval_that_covers_or_is_infinite():
    for seed in range(10):
        low, high = fit(NORMAL[:200], seed).confidence_interval().T
        assert ((low < 0) & (high > 0)).all()


@pytest.mark.parametrize("n", [1, 30])
def test_too_few_rows_warn_and_stay_tame(n):
    for seed in range(10):
        with pytest.warns(PrivacyWarning, match="too few.*give `center`"):
            assert np.abs(fit(NORMAL[:n], seed).location_).max() < 1e4


def test_a_seed_warns_and_repeats():
    with pytest.warns(PrivacyWarning, match="whoever knows the seed"):
        assert_array_equal(fit(NORMAL).location_, fit(NORMAL).location_)


def test_row_weights_and_score_store_nothing():
    fitted = fit(NORMAL)
    before = pickle.dumps(fitted)
    fitted.row_weights(NORMAL), fitted.score(NORMAL), fitted.transform(NORMAL)
    assert pickle.dumps(fitted) == before


def test_score_is_the_standardised_squared_error():
    fitted, X = fit(NORMAL), NORMAL[:100] * [1, 1e200, 0]
    errors = (fitted.location_[:2] - X[:, :2].mean(axis=0)) / [1, 1e200]
    assert_allclose(
        fitted.score(X), -np.mean((errors / NORMAL[:100, :2].std(axis=0)) ** 2)
    )


def test_grid_search_balances_bias_and_noise():
    estimator = PrivateHeavyTailedMean(random_state=0)
    search = GridSearchCV(estimator, {"clip_radius": [0.1, 10.0, 1e4]}, cv=3)
    assert search.fit(np.exp(NORMAL)).best_params_ == {"clip_radius": 10}


@pytest.mark.parametrize(
    "hold",
    [
        lambda X: X.astype(np.int16),
        lambda X: X.astype(np.float32),
        np.asfortranarray,
        lambda X: pd.DataFrame(X).astype("Int64"),
    ],
)
def test_containers(hold):
    X = np.round(100 * NORMAL)
    assert_array_equal(fit(hold(X)).location_, fit(X).location_)
