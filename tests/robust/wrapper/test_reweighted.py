"""`Reweighted` on data as it comes, and around estimators of every kind."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeRegressor
from statsmodels.datasets import randhie

from sklearn_robust import (
    PrivateSCORegressor,
    Reweighted,
    RobustMeanBoundedCov,
    RobustSCORegressor,
)

N, M = 800, 30
RNG = np.random.default_rng(0)
X, NOISE = RNG.standard_normal((N, 3)), RNG.standard_normal(N)
Y, CODES = X @ [1, -1, 2] + NOISE, RNG.integers(3, size=N)
BAD = np.arange(N) < M
SLIPPED = Y + 100 * BAD
TREES = HistGradientBoostingRegressor(max_iter=30, learning_rate=0.3)
NAMES = np.array(["north", "south", "west"])[CODES]
WHEN = np.datetime64("2020-01-01", "us") + np.timedelta64(100, "D") * CODES


def wrapped(estimator, **params):
    return Reweighted(estimator, random_state=0, **params)


class Recorder(DummyRegressor):
    def fit(self, X, y, sample_weight=None):
        self.X_ = X
        return super().fit(X, y, sample_weight)


class Fixed(BaseEstimator):
    def __init__(self, weights):
        self.weights = weights

    def fit(self, X, y):
        self.weights_ = self.weights
        return self


def with_gaps(series):
    return series.mask(np.arange(N) % 7 == 6)


COLUMNS = {
    "str": pd.Series(NAMES, dtype="string"),
    "object": pd.Series(NAMES, dtype=object),
    "category": pd.Series(NAMES, dtype="category"),
    "numbered category": pd.Series(np.array([5, 9, 1])[CODES], dtype="category"),
    "date": pd.Series(WHEN),
    "zoned date": pd.Series(WHEN).dt.tz_localize("Asia/Tokyo"),
    "date objects": pd.Series(WHEN).dt.date,
    "arrow date": pd.Series(WHEN).dt.date.astype("date32[pyarrow]"),
    "duration": pd.Series(WHEN - WHEN[0]),
    "nullable": pd.Series(CODES, dtype="Int64"),
    "arrow": pd.Series(CODES, dtype="int64[pyarrow]"),
}


@sweep("frame_of", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("kind", COLUMNS)
def test_the_weigher_sees_each_kind_of_column(kind, frame_of):
    # The poison is within the target's range, so only the column can show it.
    y = Y + 40 * np.where(BAD, (CODES + 1) % 3, CODES)
    frame = frame_of(pd.DataFrame(X, columns=[*"abc"]).assign(d=COLUMNS[kind]))
    if frame_of is pl.from_pandas and kind == "numbered category":
        frame = frame.cast({"d": str})
    model = wrapped(Recorder()).fit(frame, y)
    assert_array_equal(model.support_, ~BAD)
    assert model.estimator_.X_ is frame
    assert (model.n_features_in_, [*model.feature_names_in_]) == (4, [*"abcd"])


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_each_kind_of_column_may_have_gaps(frame_of):
    frame = pd.DataFrame({k: with_gaps(c) for k, c in COLUMNS.items()})
    frame = frame.assign(a=X[:, 0], b=X[:, 1], c=X[:, 2], empty=np.nan, one="same")
    frame["id"] = [f"row{i}" for i in range(N)]
    before = frame.copy()
    model = wrapped(Recorder()).fit(frame_of(frame), SLIPPED)
    assert_array_equal(model.support_, ~BAD)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array, np.ndarray.tolist])
def test_nan_in_a_matrix(holder):
    gappy = np.column_stack([X, with_gaps(pd.Series(CODES))])
    assert_array_equal(wrapped(Recorder()).fit(holder(gappy), SLIPPED).support_, ~BAD)


def test_trees_on_a_messy_frame_score_as_on_clean_targets():
    frame = pd.DataFrame(X).add_prefix("x").assign(side=COLUMNS["category"])
    frame["x0"], y = with_gaps(frame.x0), 20 + Y + 3 * CODES
    train, test = slice(600), slice(600, None)
    clean = clone(TREES).fit(frame[train], y[train]).score(frame[test], y[test])
    model = wrapped(TREES).fit(frame[train], (y * (1 + 99 * BAD))[train])
    assert model.score(frame[test], y[test]) > clean - 0.03


def test_a_pipeline_on_a_list_of_texts():
    rng, labels = np.random.default_rng(0), CODES % 2
    words = rng.integers(30, size=(N, 12)) + 20 * labels[:, None]
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = wrapped(pipeline).fit(texts, labels ^ BAD)
    assert model.support_[BAD].mean() < 0.2 < 0.97 < model.support_[~BAD].mean()
    assert model.score(texts, labels) > 0.99


@pytest.mark.parametrize("holder", [np.asarray, pd.DataFrame])
def test_a_row_that_is_bad_in_any_target_goes(holder):
    targets = np.column_stack([Y, X[:, 0] - NOISE, np.ones(N)])
    slipped = targets.copy()
    slipped[:10, 0], slipped[10:M, 1] = 500, -500
    model = wrapped(Ridge()).fit(X, holder(slipped))
    assert len(model.weigher_) == 3
    assert_allclose(model.predict(X), Ridge().fit(X[M:], targets[M:]).predict(X))


def test_several_labels_and_one_column_of_them():
    labels = np.column_stack([Y > 0, X[:, 0] > 0, np.zeros(N, bool)])
    model = wrapped(KNeighborsClassifier()).fit(X, labels)
    assert (model.predict(X) == labels).mean() > 0.9
    assert_array_equal(wrapped(Ridge()).fit(X, SLIPPED[:, None]).support_, ~BAD)


def test_targets_that_together_drop_most_rows_warn():
    targets = Y[:, None] + 100 * (np.arange(N)[:, None] % 15 == np.arange(9))
    with pytest.warns(ConvergenceWarning, match="9 columns of y"):
        wrapped(Ridge()).fit(X, targets)


@pytest.mark.parametrize(
    "estimator", [KNeighborsRegressor(), make_pipeline(StandardScaler(), Ridge())]
)
def test_rows_are_dropped_if_the_estimator_takes_no_weights(estimator):
    frame = pd.DataFrame(X, np.arange(N)[::-1])
    model = wrapped(estimator).fit(frame, pd.Series(SLIPPED, frame.index))
    assert_allclose(model.predict(X), clone(estimator).fit(X[M:], Y[M:]).predict(X))
    with pytest.raises(TypeError, match="takes no `sample_weight`"):
        wrapped(estimator).fit(X, Y, np.ones(N))


def test_a_wrapper_whose_inner_estimator_takes_no_weights():
    model = wrapped(MultiOutputRegressor(KNeighborsRegressor()))
    assert model.fit(X, np.c_[SLIPPED, Y]).score(X, np.c_[Y, Y]) > 0.8


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_target_encoder_still_cross_fits(output):
    encoder = wrapped(TargetEncoder()).set_output(transform=output)
    encoded = np.ravel(encoder.fit_transform(np.arange(N)[:, None], Y))
    assert abs(np.corrcoef(encoded, Y)[0, 1]) < 0.2


def test_components_of_the_kept_rows():
    rows = X * [3, 2, 1] + np.outer(BAD, [0, 0, 100])
    found = wrapped(PCA(2)).fit_transform(rows)
    assert_allclose(found, PCA(2).fit(rows[M:]).transform(rows))


@pytest.mark.parametrize("weigher", [None, Fixed(3.0 * ~BAD)])
def test_the_users_weights_are_multiplied_in(weigher):
    weights = 0.7 * CODES
    model = wrapped(Ridge(100), weigher=weigher).fit(X, SLIPPED, weights)
    assert_array_equal(model.weights_, weights * ~BAD)
    assert_array_equal(model.support_, ~BAD & (CODES > 0))
    assert_allclose(model.predict(X), Ridge(100).fit(X, Y, weights * ~BAD).predict(X))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(3), "each of the 800 rows; Fixed fitted 3"),
        (np.zeros(N), "not all zero"),
        (np.where(BAD, np.nan, 1), "finite"),
    ],
)
def test_a_weighers_weights_are_checked(weights, message):
    model = wrapped(Ridge(), weigher=Fixed(weights))
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_weigher_that_omits_nan_gets_it():
    gappy = np.where(np.arange(N)[:, None] % 5 == [0, 1, 2], np.nan, X)
    weigher = RobustMeanBoundedCov(nan_policy="omit")
    model = wrapped(StandardScaler(), weigher=weigher).fit(gappy)
    assert_allclose(model.weigher_.location_, np.nanmean(gappy, axis=0))


@pytest.mark.parametrize("wrap", [clone, make_pipeline])
def test_a_private_estimator_is_refused(wrap):
    with pytest.raises(TypeError, match="privacy guarantee"):
        wrapped(wrap(PrivateSCORegressor())).fit(X, Y)


PEAKED = X[:, 1] + 12 * (X[:, 0] > 1.6) + 0.3 * NOISE


def test_trees_keep_the_rows_that_only_a_line_finds_strange():
    peak = X[:, 0] > 1.6
    linear = wrapped(TREES, weigher=RobustSCORegressor()).fit(X, PEAKED)
    assert linear.support_[peak].mean() < 0.5
    assert wrapped(TREES).fit(X, PEAKED).score(X, PEAKED) > 0.97
    assert_array_equal(wrapped(Ridge()).fit(X, PEAKED).support_, linear.support_)


def test_scattered_poison_is_not_given_back_with_them():
    model = wrapped(TREES).fit(X, PEAKED - 10 * (np.arange(N) < 15))
    assert not model.support_[:15].any()
    assert model.score(X, PEAKED) > 0.95


@pytest.mark.parametrize("error", [5, 30])
def test_bad_targets_among_the_good_ones_of_one_region_stay_out(error):
    bad = (X[:, 0] > 1.2) & (np.arange(N) % 2 == 0)
    model = wrapped(TREES).fit(X, Y + error * Y.std() * bad)
    assert model.support_[bad].mean() < 0.1
    assert model.score(X, Y) > 0.9


def test_poison_that_a_deep_tree_predicts_by_chance_stays_out():
    model = wrapped(DecisionTreeRegressor(random_state=0))
    assert not model.fit(X, np.where(np.arange(N) < 70, 1e3, Y)).support_[:70].any()


def test_a_fold_that_the_estimator_refuses_gives_nothing_back():
    frame = pd.DataFrame(X).add_prefix("x").assign(side=[*NAMES[:-1], "lone"])
    encoder = make_column_transformer(
        (OneHotEncoder(), ["side"]), remainder="passthrough"
    )
    model = wrapped(make_pipeline(encoder, LinearRegression())).fit(frame, SLIPPED)
    assert_array_equal(model.support_, ~BAD)


def test_many_gaps_beside_a_little_poison_give_no_warning():
    rng = np.random.default_rng(0)
    frame = randhie.load_pandas().data.sample(4500, random_state=0)
    y = frame.pop("mdvis").mask(rng.random(4500) < 0.03, 999)
    frame["disea"] = frame.disea.mask(rng.random(4500) < 0.15)
    assert not wrapped(Recorder()).fit(frame, y).support_[y == 999].any()


def test_progress(capsys):
    wrapped(Ridge(), verbose=1).fit(X, SLIPPED)
    printed = capsys.readouterr().out
    assert "[RobustSCORegressor]" in printed
    assert f"[Reweighted] kept {N - M} of {N} rows" in printed


def test_a_pickle_without_the_newer_attributes_gains_them():
    frame = pd.DataFrame(X, columns=[*"abc"])
    model = wrapped(Ridge()).fit(frame, SLIPPED)
    newer = "verbose", "weights_", "support_", "n_features_in_", "feature_names_in_"
    for name in newer:
        delattr(model, name)
    loaded = Reweighted.__new__(Reweighted)
    loaded.__setstate__(vars(model))  # with no format number, as in 0.1.0
    assert_array_equal(loaded.weights_, ~BAD)
    assert (loaded.verbose, [*loaded.feature_names_in_]) == (0, [*"abc"])
