"""Estimators inside scikit-learn's own, with metadata routing, and on Arrow tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC

import sklearn_robust as sr

pa = pytest.importorskip("pyarrow")

N, M = 400, 15
RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.standard_normal((N, 3)), RNG.integers(1, 4, N)
Y = X[:, 0] + 0.3 * RNG.standard_normal(N)
LABELS, SLIPPED = 1 * (Y > 0), Y + 100 * (np.arange(N) < M)
TABLE = pa.table(dict(zip("abc", X.T, strict=True)))
SEEDED = {"random_state": 0}
PRIVATE = sr.PrivateSCOClassifier(100, classes=[0, 1], max_iter=5, **SEEDED)
CLASSIFIERS = [
    sr.Reweighted(LogisticRegression(), **SEEDED),
    sr.Reweighted(CalibratedClassifierCV(LinearSVC(**SEEDED), cv=2), **SEEDED),
    sr.RobustSCOClassifier(**SEEDED),
    sr.RobustSCOClassifier(loss="hinge", **SEEDED),
    PRIVATE,
    sr.PrivateSearchCV(PRIVATE, {"alpha": [0, 0.01]}, **SEEDED),
]
OTHERS = [
    sr.Reweighted(Ridge(), **SEEDED),
    sr.RobustSCORegressor(**SEEDED),
    sr.PrivateSCORegressor(100, max_iter=5, **SEEDED),
    sr.PrivateHeavyTailedMean(100, **SEEDED),
    sr.RobustCellFilter(**SEEDED),
    sr.RobustCovariance(**SEEDED),
    sr.RobustMeanBoundedCov(**SEEDED),
    sr.RobustMeanSubGaussian(**SEEDED),
    sr.RobustOutlierDetector(**SEEDED),
    sr.RobustPCA(**SEEDED),
]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn_robust.privacy.PrivacyWarning")


def name(estimator):
    return type(estimator).__name__


def outputs(estimator, X, y):
    fitted = clone(estimator).fit(X, y)
    methods = "predict", "predict_proba", "transform", "score_samples", "mahalanobis"
    return [np.asarray(getattr(fitted, m)(X)) for m in methods if hasattr(fitted, m)]


@pytest.mark.parametrize("estimator", CLASSIFIERS + OTHERS, ids=name)
def test_neither_routing_nor_arrow_changes_a_result(estimator):
    expected = outputs(estimator, X, LABELS)
    with config_context(enable_metadata_routing=True):
        found = outputs(estimator, TABLE, pa.chunked_array([LABELS]))
    assert found
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair, atol=1e-6)


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=name)
@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: StackingClassifier([("inner", inner)], cv=2),
        lambda inner: CalibratedClassifierCV(inner, cv=2),
        make_pipeline,
    ],
    ids=["stack", "calibration", "pipeline"],
)
def test_a_classifier_inside_another_with_routing(wrap, estimator):
    with config_context(enable_metadata_routing=True):
        assert wrap(estimator).fit(X, LABELS).score(X, LABELS) > 0.85


def test_a_wrapped_stack_has_the_methods_that_it_gains_by_fitting():
    stack = StackingClassifier([("inner", LogisticRegression())], cv=2)
    model = sr.Reweighted(stack, **SEEDED).fit(X, LABELS)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
    assert model.score(X, LABELS) > 0.85


def test_weights_are_routed_through_to_the_steps_that_request_them():
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            Ridge(100).set_fit_request(sample_weight=True),
        )
        expected = clone(pipeline).fit(X[M:], Y[M:], sample_weight=WEIGHTS[M:])
        model = sr.Reweighted(pipeline, **SEEDED).set_fit_request(sample_weight=True)
        found = cross_validate(
            model.set_score_request(sample_weight=False),
            X,
            SLIPPED,
            cv=[(np.arange(N), np.arange(N))],
            params={"sample_weight": WEIGHTS},
            return_estimator=True,
        )
        assert_allclose(found["estimator"][0].predict(X), expected.predict(X))
        with pytest.raises(TypeError, match="request it by metadata routing"):
            sr.Reweighted(make_pipeline(Ridge())).fit(X, Y, WEIGHTS)


def test_a_target_encoder_cross_fits_with_routing():
    with config_context(enable_metadata_routing=True):
        encoded = sr.Reweighted(TargetEncoder()).fit_transform(np.c_[:N], Y)
    assert abs(np.corrcoef(encoded.ravel(), Y)[0, 1]) < 0.2
