"""Any estimator, fitted with a robust estimator's weights."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    MetaEstimatorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._rows import check_rows, pinned
from .._sklearn import HasMethods, fit_context
from .._typing import Seed
from ._bounded_cov import RobustMeanBoundedCov
from ._fitting import all_or_nothing
from ._private_base import PrivateEstimator
from ._robust_classifier import RobustSCOClassifier
from ._robust_regressor import RobustSCORegressor


def _delegated(name: str) -> Callable[..., Any]:
    """A method that calls the fitted estimator's, and exists only if that one does."""

    def method(self: "Reweighted", X: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        result = getattr(self.estimator_, name)(X, *args, **kwargs)
        check_rows(X)  # the estimator may let through what `fit` refuses, such as NaN
        return result

    method.__name__ = name
    method.__doc__ = f"Call `{name}` of the fitted estimator."
    return available_if(lambda self: hasattr(self.estimator, name))(method)


class Reweighted(MetaEstimatorMixin, BaseEstimator):
    """Fit any estimator that takes `sample_weight`, with no weight on bad rows.

    A Pipeline's steps can't remove rows, so this brings robustness to its last step, or
    to a transformer such as StandardScaler.

    Parameters
    ----------
    estimator : estimator
        Its `fit` must take `sample_weight`.
    weigher : estimator, default=None
        A robust estimator, whose `weights_` are used. By default it is a
        :class:`RobustSCOClassifier` for a classifier, a :class:`RobustSCORegressor` for
        a regressor, and a :class:`RobustMeanBoundedCov` for anything else.
    random_state : int, RandomState instance or None, default=None
        Seeds the default weigher.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone. Rows that were kept had a `sample_weight` of 1.
    weigher_ : estimator
        The fitted weigher, with its `weights_` and `support_`.
    classes_ : ndarray of shape (n_classes,)
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from sklearn_robust import Reweighted
    >>> X = np.random.default_rng(0).standard_normal((1000, 2))
    >>> y = X[:, 0].copy()
    >>> y[:50] = 1000
    >>> Reweighted(DecisionTreeRegressor()).fit(X, y).score(X[50:], y[50:])
    1.0
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods("fit")],
        "weigher": [HasMethods("fit"), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        weigher: BaseEstimator | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.weigher = weigher
        self.random_state = random_state

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit the weigher, and then the estimator.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,), default=None
            Their targets, if the estimator takes any.

        Returns
        -------
        self : Reweighted
        """
        if not has_fit_parameter(self.estimator, "sample_weight"):
            raise TypeError(
                f"{type(self.estimator).__name__}.fit takes no `sample_weight`. Wrap a "
                "step that does, or drop rows by a robust estimator's `support_`."
            )
        if isinstance(self.weigher, PrivateEstimator):
            raise TypeError(
                "`weigher` must be a robust estimator. A private one's `weights_` drop "
                "no single row, and the wrapped estimator would not be private."
            )
        X, y = pinned(X, y)
        with all_or_nothing(self) as fitted:
            fitted.weigher_ = self._weigher().fit(X, y)
            if not hasattr(fitted.weigher_, "weights_"):
                raise TypeError("`weigher` must fit `weights_`, with one for each row.")
            weights = fitted.weigher_.weights_ / fitted.weigher_.weights_.max()
            fitted.estimator_ = clone(self.estimator).fit(X, y, sample_weight=weights)
        return self

    def _weigher(self) -> BaseEstimator:
        if self.weigher is not None:
            return clone(self.weigher)
        if is_classifier(self.estimator):
            return RobustSCOClassifier(random_state=self.random_state)
        kind = (
            RobustSCORegressor if is_regressor(self.estimator) else RobustMeanBoundedCov
        )
        return kind(random_state=self.random_state)

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    decision_function = _delegated("decision_function")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @available_if(lambda self: hasattr(self.estimator, "score"))
    def score(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> float:
        """Call `score` of the fitted estimator."""
        check_is_fitted(self)
        # Metadata routing reads the signature, and a Pipeline may route a None to it.
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        return self.estimator_.score(X, y, **params)

    @available_if(lambda self: hasattr(self.estimator, "transform"))
    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Any:
        """Fit, and transform all of the rows."""
        return self.fit(X, y).transform(X)

    @available_if(lambda self: hasattr(self.estimator, "get_feature_names_out"))
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Any:
        """Call `get_feature_names_out` of the fitted estimator."""
        check_is_fitted(self)
        return self.estimator_.get_feature_names_out(input_features)

    @available_if(lambda self: hasattr(self.estimator, "set_output"))
    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that the estimator's `transform` returns."""
        self.estimator.set_output(transform=transform)
        if hasattr(self, "estimator_"):
            self.estimator_.set_output(transform=transform)
        return self

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.weigher_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.weigher_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = inner.classifier_tags
        tags.regressor_tags = inner.regressor_tags
        tags.transformer_tags = inner.transformer_tags
        tags.target_tags.required = inner.target_tags.required
        tags.input_tags.sparse = inner.input_tags.sparse
        return tags
