"""Conformance to scikit-learn's API."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from marks import sweep
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks as checks

from sklearn_robust import (
    PrivateHeavyTailedMean,
    PrivateSCOClassifier,
    PrivateSCORegressor,
    PrivateSearchCV,
    Reweighted,
    RobustCellFilter,
    RobustCovariance,
    RobustMeanBoundedCov,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    RobustPCA,
    RobustSCOClassifier,
    RobustSCORegressor,
)
from sklearn_robust.datasets import make_contaminated

# The checks fit blobs and iris, which are neither spherical nor of one group, and
# are too small for a private mean.
pytestmark = [pytest.mark.opendp, pytest.mark.filterwarnings("ignore::UserWarning")]

MEANS = [RobustMeanSubGaussian(), RobustMeanBoundedCov(), PrivateHeavyTailedMean()]
ESTIMATORS = [
    *MEANS,
    RobustOutlierDetector(),
    RobustCovariance(),
    PrivateSCORegressor(),
    PrivateSCORegressor(loss="poisson"),
    PrivateSCOClassifier(1e4),  # so that labels of a few rows are selected
    RobustSCORegressor(),
    RobustSCOClassifier(),
    RobustSCOClassifier(loss="hinge"),
]
OMITTING = [
    kind(nan_policy="omit")
    for kind in (RobustMeanBoundedCov, RobustCovariance, RobustPCA)
]
FILTERS = [RobustCellFilter(), RobustCellFilter(impute=True)]
SCALER = Reweighted(StandardScaler())
WRAPPERS = [Reweighted(Ridge()), Reweighted(LogisticRegression()), SCALER]


def expected_failures(estimator):
    if estimator is SCALER and sklearn.__version__ == "1.6.0":
        reason = "that release ignores the sparse tag, so StandardScaler fails it too"
        return {"check_sample_weight_equivalence_on_sparse_data": reason}
    if getattr(estimator, "contamination", None) != "auto":
        return {}
    reason = "it demands outliers in three clean blobs, which give no evidence of any"
    return dict.fromkeys(["check_outliers_train", "check_outliers_fit_predict"], reason)


CHECKED = [
    *ESTIMATORS,
    *WRAPPERS,
    *FILTERS,
    RobustPCA(),
    *OMITTING,
    PrivateSearchCV(PrivateSCORegressor(max_iter=2), {"alpha": [0, 1]}),
    RobustOutlierDetector(contamination=0.1),
]
ONE_OF_EACH = [*{type(estimator): estimator for estimator in CHECKED[::-1]}.values()]


@checks.parametrize_with_checks(ONE_OF_EACH, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@checks.parametrize_with_checks(
    [estimator for estimator in CHECKED if estimator not in ONE_OF_EACH],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks_with_other_settings(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator", [*ESTIMATORS, *WRAPPERS, *FILTERS, RobustPCA()], ids=repr
)
@pytest.mark.parametrize(
    "check",
    [checks.check_param_validation, checks.check_dataframe_column_names_consistency],
)
def test_checks_that_are_not_run_by_default(estimator, check):
    check(type(estimator).__name__, estimator)


@sweep("estimator", [*MEANS, *FILTERS, SCALER, RobustPCA()], ids=repr, every=3)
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
        checks.check_global_set_output_transform_polars,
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


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_warnings_point_at_the_caller(estimator):
    X = make_contaminated(100, 2, 0.3, attack="far", random_state=0)[0]
    y = np.arange(100) < 5
    if isinstance(estimator, RobustSCORegressor | RobustSCOClassifier):
        # They warn only of far rows that contradict the others.
        offsets = X - np.median(X, axis=0)
        far = np.linalg.norm(offsets, axis=1) > 10
        y = offsets @ offsets[far][0] * ~far
        y = y if isinstance(estimator, RobustSCORegressor) else y > 0
    with pytest.warns(UserWarning, match="epsilon|too few|seed|labels") as caught:
        clone(estimator).set_params(random_state=0).fit(X, y)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("estimator", ESTIMATORS[-3:], ids=repr)
def test_many_far_rows_that_agree_with_a_model_stay_with_no_warning(estimator):
    X, _, is_good = make_contaminated(100, 2, 0.3, attack="far", random_state=0)
    fitted = clone(estimator).set_params(random_state=0).fit(X, np.arange(100) < 5)
    assert fitted.support_[~is_good].mean() > 0.9


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_only_epsilon_is_positional(estimator):
    assert type(estimator)(0.2).epsilon == 0.2
    with pytest.raises(TypeError):
        type(estimator)(0.1, 1.0)
