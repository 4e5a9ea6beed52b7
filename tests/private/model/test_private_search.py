"""The private search, and the check of a pipeline's other steps."""

import pickle
import warnings
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor
from sklearn.exceptions import DataConversionWarning
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    PrivateSearchCV,
    RobustMeanBoundedCov,
)
from sklearn_robust._private._scoring import private_areas, private_error_rates
from sklearn_robust._rows import People
from sklearn_robust.privacy import (
    BudgetExceededError,
    PrivacyBudget,
    PrivacyWarning,
    check_pipeline,
)
from sklearn_robust.privacy._accounting import Cost
from sklearn_robust.privacy._ledger import Ledger
from sklearn_robust.privacy._noise import NumPySampler

pytestmark = pytest.mark.filterwarnings("ignore:With `random_state` set")

N, rng = 20_000, np.random.default_rng(0)
X = rng.standard_normal((N, 3))
Y = X @ [1, -1, 0.5] + rng.standard_t(5, N)
COUNTS = rng.poisson(np.exp(X[:, 0] / 2))
LABELS = np.where(Y > 1, "yes", "no")
REGRESSOR, CLASSIFIER = (
    PrivateSCORegressor(),
    PrivateSCOClassifier(classes=["no", "yes"]),
)
ALPHAS = {"alpha": [1, 0, 30]}
BAGGED, THREE = BaggingRegressor(REGRESSOR), PrivateSCOClassifier(classes=[0, 1, 2])


def search(estimator=REGRESSOR, grid=ALPHAS, **params):
    return PrivateSearchCV(estimator, grid, **{"random_state": 0} | params)


@sweep(
    ("estimator", "y", "scoring"),
    [
        (REGRESSOR, Y, "neg_mean_squared_error"),
        (REGRESSOR, Y, "neg_mean_absolute_error"),
        (PrivateSCORegressor(loss="poisson"), COUNTS, "neg_mean_poisson_deviance"),
        (CLASSIFIER, LABELS, "accuracy"),
        (CLASSIFIER, LABELS, "neg_log_loss"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
    every=3,
)
@pytest.mark.filterwarnings("ignore:This model may be no better")
def test_with_no_noise_the_scores_are_scikit_learns(estimator, y, scoring):
    estimator = clone(estimator).set_params(max_iter=12, random_state=0)
    fitted = search(estimator, rho=1e9, scoring=scoring, test_size=0.5).fit(X, y)
    models = (clone(estimator).set_params(rho=1e9, alpha=a) for a in ALPHAS["alpha"])
    expected = [get_scorer(scoring)(model.fit(X, y), X, y) for model in models]
    assert_allclose(fitted.cv_results_["mean_test_score"], expected, rtol=0.03)
    assert fitted.best_params_ == {"alpha": 0}
    assert fitted.cv_results_["rank_test_score"][fitted.best_index_] == 1


@sweep("unit", [1, 1e-100, 1e100])
@pytest.mark.parametrize("notion", [{}, {"epsilon": 3, "delta": 0}], ids=str)
def test_the_choice_is_near_the_best_in_any_unit(notion, unit):
    grid = {"clip_radius": [0.01, "auto", 1e4, 1e6], "fit_intercept": [False, True]}
    fitted = search(grid=grid, **notion).fit(X, unit * (Y + 2))
    best = Ridge().fit(X, Y).score(X, Y)
    assert fitted.score(X, unit * (Y + 2)) > best - 0.01


@pytest.mark.parametrize("notion", [{"delta": 1e-6}, {"delta": 0}], ids=str)
def test_a_budget_is_charged_once_for_all_of_it(notion):
    budget = PrivacyBudget(3.0, **notion)
    fitted = search(epsilon=3.0, budget=budget, **notion).fit(X, Y)
    assert budget.n_fits == 1
    assert_allclose([budget.spent_epsilon, fitted.privacy_spent_.epsilon], 3)
    with pytest.raises(BudgetExceededError):
        fitted.fit(X, Y)


def test_a_raw_frame_through_a_safe_pipeline():
    frame = pd.DataFrame(
        {"x": np.exp(X[:, 0]), "site": np.where(X[:, 1] > 0, "a", "b")}
    )
    frame.loc[::9, "x"] = np.nan
    imputer = SimpleImputer(strategy="constant", fill_value=1, keep_empty_features=True)
    columns = make_column_transformer(
        (make_pipeline(imputer, pre.FunctionTransformer()), ["x"]),
        (pre.OneHotEncoder(categories=[["a", "b"]]), ["site"]),
    )
    name = "columntransformer__pipeline__functiontransformer__func"
    pipeline = make_pipeline(columns, CLASSIFIER)
    fitted = search(pipeline, {name: [None, np.log]}, scoring="neg_log_loss")
    fitted = pickle.loads(pickle.dumps(fitted.fit(frame, pd.Series(LABELS))))
    assert fitted.best_params_ == {name: np.log}
    assert_array_equal(fitted.classes_, ["no", "yes"])
    assert_array_equal(fitted.feature_names_in_, frame.columns)
    assert fitted.predict_proba(frame).shape == (N, 2)


@sweep(
    "hold",
    [
        sparse.coo_array,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        partial(da.from_array, chunks=7000),
    ],
)
def test_any_container_gives_the_same_choice(hold):
    expected = search().fit(X, Y)
    assert_allclose(
        search().fit(hold(X), list(Y)).best_score_, expected.best_score_, 1e-3
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"estimator": make_pipeline(pre.StandardScaler(), REGRESSOR), "grid": {}},
            "Drop",
        ),
        ({"estimator": PrivateSCOClassifier(), "delta": 0}, "classes"),
        ({"estimator": Ridge()}, "not known to be safe"),
        (
            {
                "estimator": make_pipeline(PrivateHeavyTailedMean(), REGRESSOR),
                "grid": {},
            },
            "not the last step",
        ),
        ({"estimator": BAGGED, "grid": {}, "trusted": [type(BAGGED)]}, "exactly one"),
        ({"estimator": THREE, "scoring": "roc_auc", "y": COUNTS}, "same two"),
        ({"groups": np.arange(5)}, "an id for each"),
        ({"groups": np.zeros(N)}, "empty"),
        ({"groups": np.arange(N), "grid": {"contamination": [0, 0.1]}}, "single rows"),
        ({"estimator": PrivateSCORegressor(budget=PrivacyBudget(1))}, "divides"),
        ({"grid": {"epsilon": [1, 2]}}, "divides"),
        ({"grid": {"alpha": [0, -1]}}, "alpha"),
        ({"grid": {"scale": [1, [1, 2]]}}, "one entry for each"),
        ({"grid": {"nothing": [1]}}, "Invalid parameter"),
        ({"grid": []}, "no candidate"),
        ({"scoring": "accuracy"}, "doesn't suit"),
        ({"epsilon": 1e-20, "delta": 0}, "epsilon"),
        ({"test_size": 1e-9}, "empty"),
        ({"y": np.append(Y[1:], np.nan)}, "NaN"),
    ],
)
def test_bad_input_costs_nothing(params, message):
    budget, params = PrivacyBudget(5.0), {"y": Y} | params
    y, groups = params.pop("y"), params.pop("groups", None)
    unfitted = search(budget=budget, **params)
    with pytest.raises(ValueError, match=message):
        unfitted.fit(X, y, groups=groups)
    assert budget.n_fits == 0
    assert not hasattr(unfitted, "best_params_")


def test_a_seed_warns_at_the_caller():
    with pytest.warns(PrivacyWarning, match="knows the seed") as caught:
        search().fit(X, Y)
    assert caught[0].filename == __file__


def double(X):
    return 2 * X


WRAPPED = np.frompyfunc(double, 1, 1)


class Subclass(pre.Normalizer):
    pass


CATEGORIES = {"categories": [[0.0, 1.0, 2.0]] * 2}
SAFE = [
    "passthrough",
    pre.FunctionTransformer(np.log1p),
    pre.FunctionTransformer(np.clip, kw_args={"a_min": None, "a_max": [1.5, 3]}),
    pre.FunctionTransformer(partial(np.round, decimals=1)),
    pre.FunctionTransformer(np.nan_to_num),
    pre.Normalizer(),
    pre.Binarizer(),
    pre.PolynomialFeatures(),
    pre.OneHotEncoder(**CATEGORIES, handle_unknown="ignore"),
    pre.OrdinalEncoder(
        **CATEGORIES, handle_unknown="use_encoded_value", unknown_value=9
    ),
    pre.SplineTransformer(knots=[[0, 0], [1, 1], [3, 3]]),
    SimpleImputer(strategy="constant", keep_empty_features=True),
    RBFSampler(random_state=0),
    GaussianRandomProjection(1, random_state=0),
    make_union(MissingIndicator(features="all"), pre.Binarizer()),
    make_column_transformer((pre.Binarizer(), [0]), remainder="passthrough"),
]
UNSAFE = [
    pre.StandardScaler(),
    pre.OneHotEncoder(),
    pre.OneHotEncoder(**CATEGORIES, min_frequency=2),
    pre.OrdinalEncoder(),
    pre.SplineTransformer(),
    SimpleImputer(),
    RBFSampler(gamma="scale", random_state=0),
    PCA(),
    make_union(pre.Binarizer(), pre.MinMaxScaler()),
    make_column_transformer((pre.Binarizer(), [0]), remainder=pre.MaxAbsScaler()),
    make_column_transformer(
        (pre.OneHotEncoder(categories=[[0.0, 1, 5, 6]], handle_unknown="ignore"), [0]),
        sparse_threshold=0.22,
    ),
]


def tells_apart(step):
    """Whether a step stores, or does to another row, anything that one row changes."""
    A = np.array([[0.0, 1], [1, 2], [0, 0], [1, 1], [0, 2], [1, 0]])
    B = np.vstack([[2, 2] if "min_freq" in repr(step) else [7, 9], A[1:]])
    fits = [clone(make_pipeline(step)) for _ in range(2)]
    outputs = [
        sparse.csr_array(f.fit_transform(T)) for f, T in zip(fits, (A, B), strict=True)
    ]
    same = np.array_equal(*(T[1:].toarray() for T in outputs))
    return not same or pickle.dumps(fits[0]) != pickle.dumps(fits[1])


@pytest.mark.parametrize("step", SAFE, ids=lambda step: type(step).__name__)
def test_steps_that_pass_learn_nothing(step):
    check_pipeline(make_pipeline(step, REGRESSOR))
    assert not tells_apart(step)


@pytest.mark.parametrize("step", UNSAFE, ids=lambda step: type(step).__name__)
def test_steps_that_learn_are_refused(step):
    assert tells_apart(step)
    with pytest.raises(ValueError, match="would break"):
        check_pipeline(make_pipeline(step, REGRESSOR))


def test_each_step_is_named_with_its_alternative():
    columns = make_column_transformer(
        (SimpleImputer(), [0]), (pre.OneHotEncoder(), [1])
    )
    with pytest.raises(ValueError, match="would break") as caught:
        check_pipeline(make_pipeline(columns, PrivateSCOClassifier(random_state=0)))
    lines = [line for line in str(caught.value).splitlines() if "density" not in line]
    assert "'columntransformer__simpleimputer'" in lines[1]
    assert "strategy='constant'" in lines[1]
    assert "public `categories`" in lines[2]
    assert "random_state=None" in lines[3]


@pytest.mark.parametrize(
    ("step", "trusted"),
    [
        (pre.FunctionTransformer(double), double),
        (pre.FunctionTransformer(np.cumsum), np.cumsum),
        (pre.FunctionTransformer(WRAPPED), WRAPPED),
        (Subclass(), Subclass),
        (RobustMeanBoundedCov(), RobustMeanBoundedCov),
        (FrozenEstimator(PCA().fit(X)), FrozenEstimator),
    ],
)
def test_what_is_unknown_is_unsafe_until_it_is_trusted(step, trusted):
    pipeline = make_pipeline(step, REGRESSOR)
    with pytest.raises(ValueError, match="trusted"):
        check_pipeline(pipeline)
    check_pipeline(pipeline, trusted=[trusted])


def test_a_transformed_target():
    logged = TransformedTargetRegressor(REGRESSOR, func=np.log, inverse_func=np.exp)
    with pytest.raises(ValueError, match="check_inverse"):
        check_pipeline(logged)
    logged.set_params(check_inverse=False)
    fitted = search(logged, {"regressor__alpha": [9, 0]}).fit(X, np.exp(Y / 4))
    assert fitted.best_index_ == 1


ENCODER = pre.OneHotEncoder(categories=[[0, 1]], handle_unknown="ignore")
PASSING = make_column_transformer((pre.Binarizer(), [0]), remainder="passthrough")
STRICT = pre.OneHotEncoder(categories=[[0, 1]])
PROJECTED = make_pipeline(STRICT, SparseRandomProjection(2))
BY_DTYPE = make_column_transformer(
    (pre.Binarizer(), make_column_selector(dtype_include="number"))
)
SQUARE = pre.FunctionTransformer(np.square)
UNION = make_union("passthrough", MissingIndicator(features="all"))
SPLINES = pre.SplineTransformer(knots=[[0], [9]], handle_missing="zeros")


def clipping(limit, **params):
    limits = {"a_min": -np.inf, "a_max": limit}
    return pre.FunctionTransformer(np.clip, kw_args=limits, **params)


@pytest.mark.parametrize(
    ("steps", "table", "message"),
    [
        ([PASSING], sparse.csr_array(X), "sparse_threshold"),
        ([ENCODER, PASSING], None, "sparse_threshold"),
        ([ENCODER], pl.DataFrame({"a": [0, 1]}), "one missing entry"),
        ([ENCODER], pd.DataFrame({"a": pd.Categorical([0, 1])}), "one missing entry"),
        ([ENCODER], pd.DataFrame({"schema": pd.Categorical([0])}), "one missing entry"),
        ([SQUARE], pl.DataFrame({"a": [0, 1]}), "one missing entry"),
        ([SQUARE], [[0], [1]], "one missing entry"),
        (["passthrough", SQUARE], [[0], [1]], "one missing entry"),
        ([SPLINES], pl.DataFrame({"a": [0, 1]}), "one missing entry"),
        *(
            ([UNION], pd.DataFrame({"a": [0, 1]}).astype(dtype), "one missing entry")
            for dtype in ("Int8", "boolean", "int64[pyarrow]")
        ),
        ([PASSING], pd.DataFrame(X).astype("Sparse[float]"), "sparse_threshold"),
        ([make_column_transformer((PROJECTED, [0]))], None, "sparse_threshold"),
        ([SQUARE, BY_DTYPE], None, "Name the columns"),
        ([GaussianRandomProjection()], None, "number of rows"),
        ([make_pipeline("passthrough"), SQUARE], [[0], [1]], "one missing entry"),
        ([make_union("passthrough"), SQUARE], [[0], [1]], "one missing entry"),
        ([clipping(2.5)], pd.DataFrame({"a": [0, 1]}), "validate=True"),
        ([clipping(np.ones((9, 1)))], None, "by position"),
        ([pre.FunctionTransformer(partial(np.sort, axis=0))], None, "mix rows"),
    ],
)
def test_leaks_that_depend_on_what_comes_in(steps, table, message):
    with pytest.raises(ValueError, match=message):
        check_pipeline(make_pipeline(*steps, REGRESSOR), table)


@pytest.mark.parametrize(
    ("step", "table"),
    [
        ("passthrough", pl.DataFrame({"a": [0, 1]})),
        (HashingVectorizer(), ["a text", "another"]),
        (make_union(HashingVectorizer(), HashingVectorizer(analyzer="char")), ["a"]),
        (clipping(2.0), pd.DataFrame({"a": [0, 1]})),
        (clipping(2.5, validate=True), pd.DataFrame({"a": [0, 1]})),
        (UNION, pd.DataFrame({"a": [0, 1], "b": [True, False]})),
        (UNION, pd.DataFrame({"a": [0, 1]}, dtype="Float64")),
        (ENCODER, pd.DataFrame({"a": ["x", "y"]}, dtype="category")),
    ],
)
def test_a_dtype_that_is_fixed_or_unused_passes(step, table):
    check_pipeline(make_pipeline(step, REGRESSOR), table)


def test_a_trusted_step_may_be_sparse():
    words = FrozenEstimator(TfidfVectorizer().fit(["public words"]))
    columns = make_column_transformer((words, "text"))
    with pytest.raises(ValueError, match="sparse_threshold"):
        check_pipeline(columns, trusted=[FrozenEstimator])
    check_pipeline(columns.set_params(sparse_threshold=0), trusted=[FrozenEstimator])


def test_a_seeded_model_is_refused():
    with pytest.raises(ValueError, match="random_state=None"):
        check_pipeline(make_pipeline(PrivateSCORegressor(random_state=0)))


def test_a_targets_transformer_is_refused_before_the_charge():
    budget = PrivacyBudget(1)
    model = TransformedTargetRegressor(
        REGRESSOR, transformer=pre.Binarizer(), check_inverse=False
    )
    with pytest.raises(ValueError, match="`transformer`"):
        search(model, {}, budget=budget).fit(X, Y)
    assert budget.n_fits == 0


def test_a_step_that_works_in_place_leaves_x_alone():
    A, y = X.copy(), 3.0 * (X[:, 0] > 1)
    model = make_pipeline(pre.Binarizer(threshold=1, copy=False), REGRESSOR)
    assert search(model, {}).fit(A, y).score(X, y) > 0.9
    assert_array_equal(A, X)


def test_a_random_step_is_the_same_in_every_fit_and_the_model_gets_no_seed():
    drawn = []

    def spy(Z):
        drawn.append(Z[:, 0].max())
        return Z

    steps = GaussianRandomProjection(2), pre.FunctionTransformer(spy), REGRESSOR
    unseeded = search(make_pipeline(*steps), {}, trusted=[spy], random_state=None)
    fitted = unseeded.fit(X, Y)
    assert drawn[0] == drawn[-1]
    assert fitted.best_estimator_[-1].random_state is None


def test_the_dtypes_of_x_itself_may_select_columns():
    check_pipeline(make_pipeline(BY_DTYPE, SQUARE, REGRESSOR), pd.DataFrame(X))


def test_sparse_splines_may_not_fill_gaps():
    step = pre.SplineTransformer(knots=[[0], [9]], handle_missing="zeros")
    check_pipeline(step)
    with pytest.raises(ValueError, match="sparse_output=False"):
        check_pipeline(step.set_params(sparse_output=True))


def test_trusting_a_container_does_not_trust_its_steps():
    columns = make_column_transformer((pre.StandardScaler(), [0]))
    with pytest.raises(ValueError, match="StandardScaler"):
        check_pipeline(columns, trusted=[type(columns)])


@pytest.mark.filterwarnings("ignore:This model may be no better")  # its R² is 0.0005
def test_a_steps_workers_warn_of_no_row():
    fill = SimpleImputer(strategy="constant", keep_empty_features=True)
    logs = make_pipeline(pre.FunctionTransformer(np.log), fill)
    columns = make_column_transformer((logs, [0]), (logs, [1]), n_jobs=2)
    with parallel_config("threading"):
        fitted = search(make_pipeline(columns, REGRESSOR), {}).fit(X, Y)
    assert fitted.n_features_in_ == 3


@pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")
def test_one_rows_order_of_entries_changes_no_sum_of_repeats():
    repeats = np.r_[1e16, -1e16, np.zeros(37), 1]
    values = np.r_[1, 1, np.tile(repeats, 49)]
    rows = np.r_[0, 0, np.arange(1, 50).repeat(40)]
    centers = []
    for first in [0, 1], [1, 0]:
        columns = np.r_[first, np.zeros(49 * 40, int)]
        table = sparse.coo_array((values, (rows, columns)))
        centers.append(search(rho=1e6).fit(table, Y[:50]).best_estimator_.location_)
    assert_array_equal(*centers)


def test_a_target_that_only_the_score_refuses_costs_nothing():
    budget, y = PrivacyBudget(1), np.ma.array(Y, mask=np.arange(N) == 0)
    with pytest.raises(ValueError, match="masked"):
        search(TransformedTargetRegressor(REGRESSOR), {}, budget=budget).fit(X, y)
    assert budget.n_fits == 0


def test_no_held_out_row_makes_a_search_raise():
    logged = TransformedTargetRegressor(
        REGRESSOR, func=np.log, inverse_func=np.exp, check_inverse=False
    )
    A, y = np.where(np.arange(N)[:, None] < 30, 1.7e308, X), np.exp(Y)[:, None]
    with warnings.catch_warnings(action="ignore", category=DataConversionWarning):
        assert search(logged, {"regressor__alpha": [9, 0]}).fit(A, y).best_index_ == 1


def transforming(model, inverse):
    return TransformedTargetRegressor(
        model, func=np.positive, inverse_func=inverse, check_inverse=False
    )


def fussy(y):
    if (np.abs(y) > 99).any():
        warnings.warn("a far row", stacklevel=1)
        raise ArithmeticError(y.max())
    return y


@pytest.mark.parametrize("inverse", [np.sinh, fussy])
def test_a_prediction_outside_a_targets_domain_is_one_rows_loss(inverse):
    nested = transforming(transforming(REGRESSOR, inverse), np.positive)
    A, grid = X / 9, {"regressor__regressor__alpha": [9, 0]}
    clean = search(nested, grid, trusted=[fussy]).fit(A, Y / 9)
    A[:30] = 1e6
    found = search(nested, grid, trusted=[fussy]).fit(A, Y / 9)
    assert found.best_index_ == 1
    assert_allclose(found.best_score_, clean.best_score_, 0.3)


def test_no_step_meets_the_held_out_rows_alone():
    seen = []

    def spy(Z):
        seen.append(Z.tobytes())
        return Z

    pipeline = make_pipeline(pre.FunctionTransformer(spy), REGRESSOR)
    search(pipeline, {}, trusted=[spy]).fit(X, Y)
    assert len(set(seen)) == 1


def test_scores_are_in_the_units_of_y_through_any_wrappers():
    logs = pre.FunctionTransformer(np.log, np.exp, check_inverse=False)
    inner = make_pipeline(pre.FunctionTransformer(np.negative), REGRESSOR)
    model = TransformedTargetRegressor(inner, transformer=logs, check_inverse=False)
    model = TransformedTargetRegressor(
        model, func=np.sqrt, inverse_func=np.square, check_inverse=False
    )
    y, scoring = np.exp(Y / 9), "neg_mean_absolute_error"
    fitted = search(model, {}, rho=1e6, scoring=scoring, test_size=0.5).fit(X, y)
    assert_allclose(fitted.best_score_, get_scorer(scoring)(fitted, X, y), 0.03)


MEAN = PrivateHeavyTailedMean()


@pytest.mark.parametrize("trusted", [[], [PrivateHeavyTailedMean]])
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(MEAN, REGRESSOR),
        make_pipeline(make_pipeline(MEAN), REGRESSOR),
        make_union(MEAN, MEAN),
        make_pipeline(make_column_transformer((MEAN, [0])), REGRESSOR),
        TransformedTargetRegressor(REGRESSOR, transformer=MEAN, check_inverse=False),
    ],
)
def test_only_the_last_step_may_be_private(estimator, trusted):
    with pytest.raises(ValueError, match="not the last step"):
        check_pipeline(estimator, trusted=trusted)
    check_pipeline(make_pipeline(SQUARE, make_pipeline(MEAN)), trusted=trusted)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(SelectFromModel(REGRESSOR), REGRESSOR),
        make_pipeline(FrozenEstimator(make_pipeline(MEAN)), REGRESSOR),
        make_pipeline(BAGGED),
    ],
)
def test_trust_hides_no_private_step(estimator):
    with pytest.raises(ValueError, match="holds a private estimator"):
        check_pipeline(estimator, trusted=[type(estimator[0])])


@pytest.mark.parametrize("keywords", [{"where": [True, False]}, {"out": np.zeros(N)}])
def test_a_function_may_not_skip_entries_or_keep_them(keywords):
    for step in (
        pre.FunctionTransformer(np.exp, kw_args=keywords),
        pre.FunctionTransformer(partial(np.exp, **keywords)),
    ):
        with pytest.raises(ValueError, match="in place"):
            check_pipeline(make_pipeline(step, REGRESSOR))


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_of_people_protects_them_in_every_fit(routing):
    # One person has most of the rows, and is best predicted by no model at all.
    ids = np.minimum(np.arange(3 * N), N)
    A, y = np.tile(X, (3, 1)), np.r_[Y, -Y, -Y]
    model = make_pipeline(
        "passthrough", transforming(make_pipeline(REGRESSOR), np.positive)
    )
    name = "transformedtargetregressor__regressor__privatescoregressor__alpha"
    budget = PrivacyBudget(2.0, unit="person")
    unfitted = search(model, {name: [30, 0]}, budget=budget, test_size=0.7)
    with pytest.raises(BudgetExceededError, match="no `groups`"):
        unfitted.fit(A, y)
    with config_context(enable_metadata_routing=routing):
        fitted = unfitted.fit(A, y, groups=ids)
    assert (fitted.best_index_, budget.n_fits) == (1, 1)
    assert_allclose(fitted.best_score_, -5 / 3, 0.15)
    final = fitted.best_estimator_[-1].regressor_[-1]
    assert fitted.privacy_spent_.unit == final.privacy_spent_.unit == "person"


def test_with_no_noise_the_areas_are_scikit_learns():
    rng = np.random.default_rng(0)
    people, y = (
        People(np.arange(300).repeat(rng.integers(1, 9, 300))),
        COUNTS.clip(max=2),
    )
    y = y[: len(people.codes)] - 1  # some have no class
    scores = (y + rng.standard_normal((3, len(y))) * [[0.5], [2], [9]]).round()
    ledger = Ledger(Cost(1e18), NumPySampler(rng))
    weights = 1 / people.sizes[y >= 0]
    areas = [roc_auc_score(y[y >= 0], s[y >= 0], sample_weight=weights) for s in scores]
    assert_allclose(private_areas(scores, y, people, ledger).scores, areas, 1e-5)


@pytest.mark.parametrize("groups", [None, np.arange(N) // 2], ids=["rows", "people"])
def test_the_area_tells_models_of_a_rare_class_apart(groups):
    first = make_column_transformer(("passthrough", [2]))
    pipeline = make_pipeline(first, CLASSIFIER)
    labels, grid = np.where(Y > 3, "yes", "no"), {"columntransformer": [first, None]}
    fitted = search(pipeline, grid, scoring="roc_auc", epsilon=2)
    fitted.fit(pd.DataFrame(X, columns=[*"abc"]), labels, groups=groups)
    assert fitted.best_index_ == 1
    areas = [roc_auc_score(labels, s) for s in (X[:, 2], X @ [1, -1, 0.5])]
    noise = fitted.cv_results_["test_score_noise"].max()
    assert_allclose(fitted.cv_results_["mean_test_score"], areas, atol=3 * noise + 0.03)


@pytest.mark.parametrize("worse", [0.01, 0.05])
@pytest.mark.parametrize("count", [2, 8])
def test_models_that_differ_in_few_rows_get_their_true_gap(count, worse):
    draws = np.random.default_rng(0).random(6000)
    rates = np.linspace(0.02, 0.02 + worse, count)
    errors = 1.0 * (draws < rates[:, None])
    ledger = Ledger(Cost(0.01), NumPySampler(np.random.default_rng(0)))
    found = private_error_rates(errors, ledger)
    assert abs(np.ptp(found.scores) - worse) < 4 * found.noise.max() < 0.015


@pytest.mark.slow
@pytest.mark.xfail(
    reason="a trial has a fifth of the cost, so its score is not that of a whole fit",
    raises=AssertionError,
    strict=True,
)
def test_classifiers_that_differ_in_few_rows_get_their_true_gap():
    grid = {"alpha": [0, 0.3]}
    labels = np.where(X @ [1, -1, 0.5] > 0.3, "yes", "no")
    fits = (
        clone(CLASSIFIER).set_params(alpha=a, random_state=0) for a in grid["alpha"]
    )
    expected = np.diff([fit.fit(X, labels).score(X, labels) for fit in fits])
    searches = (search(CLASSIFIER, grid, random_state=seed) for seed in range(4))
    found = [own.fit(X, labels).cv_results_["mean_test_score"] for own in searches]
    assert expected < -0.01
    assert_allclose(np.diff(found) - expected, 0, atol=0.015)


@pytest.mark.parametrize("n_values", [100, 10_000])
def test_a_vast_grid_is_refused_before_anything_is_spent(n_values):
    budget, values = PrivacyBudget(rho=1), range(1, n_values + 1)
    grid = dict.fromkeys(["alpha", "max_iter", "power"], values)
    search = PrivateSearchCV(PrivateSCORegressor(), grid, budget=budget)
    with pytest.raises(ValueError, match="over 1000 candidates"):
        search.fit(np.ones((100, 2)), np.ones(100))
    assert budget.spent_rho == 0
