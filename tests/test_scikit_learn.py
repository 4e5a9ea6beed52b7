"""Conformance to scikit-learn's API."""

import pickle

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks as checks

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    Reweighted,
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    RobustSCOClassifier,
    RobustSCORegressor,
)
from sklearn_robust.datasets import make_contaminated

# The checks fit blobs and iris, which are neither spherical nor of one group, and
# are too small for a private mean.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MEANS = [RobustMeanSubGaussian(), RobustMeanBoundedCov(), PrivateHeavyTailedMean()]
# Two checks demand outliers among three clean blobs. It takes a σ under the blobs' own
# for the evidence to support any.
ESTIMATORS = [
    *MEANS,
    RobustOutlierDetector(sigma=1.4),
    PrivateSCORegressor(),
    PrivateSCORegressor(loss="poisson"),
    PrivateSCOClassifier(),
    RobustSCORegressor(),
    RobustSCOClassifier(),
    RobustSCOClassifier(loss="hinge"),
]
WRAPPERS = [Reweighted(Ridge()), Reweighted(LogisticRegression())]


@checks.parametrize_with_checks(ESTIMATORS + WRAPPERS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS + WRAPPERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [checks.check_param_validation, checks.check_dataframe_column_names_consistency],
)
def test_checks_that_are_not_run_by_default(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", MEANS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
    ],
)
def test_transformer_checks_that_are_not_run_by_default(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("error")
def test_round_trip_in_a_pipeline(robust):
    X = make_contaminated(500, 30, random_state=0)[0]
    frame = pd.DataFrame(X).add_prefix("x")
    pipeline = make_pipeline(robust(), StandardScaler(with_mean=False)).fit(frame)
    assert_allclose(pipeline[0].transform(frame), X - pipeline[0].location_)
    assert_allclose(pipeline.inverse_transform(pipeline.transform(frame)), X)
    with pytest.raises(ValueError, match="expecting 30"):
        pipeline[0].inverse_transform(X[:, :3])


def test_pickles_name_no_class_but_the_estimator():
    X, _, is_good = make_contaminated(1000, 30, random_state=0)
    estimator = RobustOutlierDetector().fit(X[:600], reference=X[600:][is_good[600:]])
    stored = pickle.dumps(estimator)
    assert stored.count(b"sklearn_robust") == 1
    # Stored pickles need this path, so the class may never leave it.
    assert b"sklearn_robust._estimators._outlier_detector" in stored
    assert_array_equal(
        pickle.loads(stored).score_samples(X), estimator.score_samples(X)
    )


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_only_epsilon_is_positional(estimator):
    assert type(estimator)(0.2).epsilon == 0.2
    with pytest.raises(TypeError):
        type(estimator)(0.1, 1.0)
