"""Any estimator, fitted with a robust estimator's weights."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.base import (
    BaseEstimator,
    MetaEstimatorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from .._robust.wrapper import Wrapped, fenced, weigh
from .._rows import pinned
from .._sklearn import HasMethods, fit_context, safe_assign
from .._typing import Array, Seed
from ._bounded_cov import RobustMeanBoundedCov
from ._common import Reporting
from ._private_base import PrivateEstimator
from ._robust_classifier import RobustSCOClassifier
from ._robust_regressor import RobustSCORegressor


def _if_estimator_has(name: str) -> Callable[..., Any]:
    """A stack or a search has some of its methods only once it is fitted."""
    return available_if(
        lambda self: hasattr(getattr(self, "estimator_", self.estimator), name)
    )


def _delegated(name: str) -> Callable[..., Any]:
    """A method that calls the fitted estimator's, and exists only if that one does."""

    def method(self: "Reweighted", X: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)(self._mended(X), *args, **kwargs)

    method.__name__ = name
    method.__doc__ = f"Call `{name}` of the fitted estimator."
    return _if_estimator_has(name)(method)


def _takes_weights(estimator: Any) -> bool:
    """Whether it does, and so does any estimator that it would hand them on to."""
    inner = getattr(estimator, "estimator", None)
    own = has_fit_parameter(estimator, "sample_weight")
    return own and (not hasattr(inner, "fit") or _takes_weights(inner))


def _routes_weights(estimator: Any) -> bool:
    """Whether metadata routing is on, and some part of it has requested weights."""
    routing = get_config()["enable_metadata_routing"]
    return routing and bool(
        get_routing_for_object(estimator).consumes("fit", ["sample_weight"])
    )


class Reweighted(MetaEstimatorMixin, Reporting):
    """Fit any estimator, with no weight on bad rows.

    A Pipeline's steps can't remove rows, so this brings robustness to a whole Pipeline
    or to any step of one. The estimator gets X as it is given, unless over an `epsilon`
    share of the rows have wild cells, which are then imputed in a copy. The weigher
    gets a numeric view of X, in which missing entries are imputed, categories are
    dummies, dates are seconds, and text is reduced to topics.

    Parameters
    ----------
    estimator : estimator
        If its `fit` takes no `sample_weight`, it is fitted to the rows in `support_`.
    weigher : estimator, default=None
        A robust estimator, whose `weights_` are used. By default it is a
        :class:`RobustSCOClassifier` for a classifier, a :class:`RobustSCORegressor` for
        a regressor, and a :class:`RobustMeanBoundedCov` for anything else. Around a
        regressor, the default then gives back the rows that the regressor predicts far
        better from the other rows, which takes up to six more fits of it.
    random_state : int, RandomState instance or None, default=None
        Seeds the default weigher, its folds, and the encoding of text.
    verbose : int, default=0
        Whether to print each step, and the default weigher's. scikit-learn's callbacks
        are told of the steps too.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    weigher_ : estimator or list of estimators
        The fitted weigher, or one for each column of y if there are several.
    weights_ : ndarray of shape (n_samples,)
        The rows' `sample_weight`, or 1, times the share of it that they kept. A row
        keeps the least share that any column of y leaves it.
    support_ : ndarray of shape (n_samples,)
        True for rows with at least half of full weight, if that is not zero.
    outlying_cells_ : scipy.sparse.csr_array of shape (n_samples, n_features)
        True at the wild cells of X's numeric columns. While few rows have any, those
        rows get no weight. A regressor or a classifier predicts with the column's
        median in place of any new cell past the same gap.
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
    >>> model = Reweighted(DecisionTreeRegressor(), random_state=0).fit(X, y)
    >>> model.score(X[50:], y[50:])
    1.0
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods("fit")],
        "weigher": [HasMethods("fit"), None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }
    _limits: Array | None = None

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        weigher: BaseEstimator | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.weigher = weigher
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit the weigher, and then the estimator.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, in any form that the estimator takes.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Their targets, if the estimator takes any.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's full weight. The estimator must take it, or request it by
            metadata routing. If the weigher takes it too, its `epsilon` is a share of
            the total weight.

        Returns
        -------
        self : Reweighted
        """
        given = sample_weight is not None
        routed = given and not has_fit_parameter(self.estimator, "sample_weight")
        self._check_parts(routed)
        with self._fitting() as fitted:
            X, y, sample_weight = pinned(X, y, sample_weight)
            weighted = not routed and (given or _takes_weights(self.estimator))
            found = weigh(
                Wrapped(self.estimator, X, y, weighted, routed),
                self._weigher(),
                sample_weight,
                give_back=self.weigher is None and is_regressor(self.estimator),
                seed=self.random_state,
                progress=fitted._progress,
            )
            validate_data(fitted, X, skip_check_array=True)
            fitted.weigher_ = found.fits if len(found.fits) > 1 else found.fits[0]
            fitted.weights_, fitted.support_ = found.weights, found.support
            fitted.outlying_cells_, fitted._limits = found.wild, found.limits
            fitted.estimator_ = found.wrapped.fit(found.weights, found.support)
            fitted._progress(f"fitted {type(self.estimator).__name__}")
        return self

    def _mended(self, X: ArrayLike) -> Any:
        """A model has met no wild cell, so it gets none. A detector must see them."""
        predicts = is_regressor(self.estimator) or is_classifier(self.estimator)
        return fenced(X, *self._limits) if predicts and self._limits is not None else X

    def _check_parts(self, routed: bool) -> None:
        if routed and not _routes_weights(self.estimator):
            raise TypeError(
                f"{type(self.estimator).__name__}.fit takes no `sample_weight`, so "
                "yours would be ignored. Leave it out, wrap a step that takes it, or "
                "request it by metadata routing."
            )
        if isinstance(self.weigher, PrivateEstimator):
            raise TypeError(
                "`weigher` must be a robust estimator. A private one's `weights_` drop "
                "no single row, and the wrapped estimator would not be private."
            )
        if any(isinstance(v, PrivateEstimator) for v in self.get_params().values()):
            raise TypeError(
                "Reweighted reads the rows outside any privacy guarantee, so it can't "
                "wrap a private estimator. Give that one `contamination` instead."
            )

    def _weigher(self) -> BaseEstimator:
        if self.weigher is not None:
            return self.weigher
        kind: type[BaseEstimator] = RobustMeanBoundedCov
        if is_classifier(self.estimator):
            kind = RobustSCOClassifier
        elif is_regressor(self.estimator):
            kind = RobustSCORegressor
        return kind(random_state=self.random_state, verbose=self.verbose)

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    decision_function = _delegated("decision_function")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    @_if_estimator_has("score")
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
        return self.estimator_.score(self._mended(X), y, **params)

    @_if_estimator_has("transform")
    def fit_transform(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Any:
        """Fit, and transform all of the rows."""
        transformed = self.fit(X, y, sample_weight).transform(X)
        if any(isinstance(v, TargetEncoder) for v in self.get_params().values()):
            # Its `transform` would leak the targets of the rows that it was fitted to.
            index = np.flatnonzero(self.support_)
            kept = Wrapped(self.estimator, X, y).take(index)
            with config_context(enable_metadata_routing=False):
                crossed = clone(self.estimator).fit_transform(kept.X, kept.y)
            safe_assign(transformed, crossed, row_indexer=index)
        return transformed

    @_if_estimator_has("get_feature_names_out")
    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Any:
        """Call `get_feature_names_out` of the fitted estimator."""
        check_is_fitted(self)
        return self.estimator_.get_feature_names_out(input_features)

    @_if_estimator_has("set_output")
    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that the estimator's `transform` returns."""
        self.estimator.set_output(transform=transform)
        if hasattr(self, "estimator_"):
            self.estimator_.set_output(transform=transform)
        return self

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = inner.classifier_tags
        tags.regressor_tags = inner.regressor_tags
        tags.transformer_tags = inner.transformer_tags
        tags.target_tags, tags.input_tags = inner.target_tags, inner.input_tags
        return tags
