"""Differentially private linear classification."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from .._private import Levels, as_stored, positions, public_classes
from .._rows import check_labels, pinned
from .._sco import CLASSIFICATION_LOSSES, Loss
from .._sklearn import StrOptions, fit_context
from .._typing import Array, Seed
from ..privacy import PrivacyBudget
from ._common import LinearClassifier
from ._private_docs import documented
from ._private_linear import PrivateLinearModel


@documented
class PrivateSCOClassifier(PrivateLinearModel, LinearClassifier):
    """Differentially private linear classifier that needs no bounds and no scaler.

    It is logistic regression or a linear SVM, fitted as :class:`PrivateSCORegressor`
    is. With ``random_state=None``, the guarantee covers everything in the fitted
    estimator. It does not cover predictions or scores on private rows.

    Parameters
    ----------
    $cost
    classes : array-like of shape (n_classes,), default=None
        The public labels. With None, they are those that y's boolean, categorical or
        enum dtype declares. Otherwise they are selected privately, which needs a
        `delta`, takes 4% or 29% of the cost, and at ε = 1 may miss a label of under
        160 rows. A row with any other label, or none, is ignored.
    loss : {"log_loss", "hinge"}, default="log_loss"
        With more than two classes, the log loss is multinomial, and the hinge loss sets
        each class against the rest.
    $model_parameters

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
        The coefficients, in the units of X.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    $model_attributes

    $reference

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn_robust import PrivateSCOClassifier
    >>> X, y = make_classification(20_000, random_state=0)
    >>> PrivateSCOClassifier(epsilon=1.0).fit(X, y).score(X, y) > 0.8
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **PrivateLinearModel._parameter_constraints,
        "classes": ["array-like", None],
        "loss": [StrOptions(set(CLASSIFICATION_LOSSES))],
    }
    loss: str

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float = 1e-6,
        rho: float | None = None,
        classes: Collection[Any] | None = None,
        loss: str = "log_loss",
        alpha: float = 0.0,
        radius: float | None = None,
        contamination: float = 0.0,
        clip_radius: float | str = "auto",
        clip: str = "l2",
        moment: float = 2,
        center: ArrayLike = "auto",
        scale: ArrayLike = "auto",
        bounds: tuple[ArrayLike, ArrayLike] | Mapping[Any, Any] | None = None,
        levels: Levels | None = None,
        nan_policy: str = "raise",
        max_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        precondition: bool = True,
        fit_intercept: bool = True,
        inference: bool = False,
        budget: PrivacyBudget | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.rho = rho
        self.classes = classes
        self.loss = loss
        self.alpha = alpha
        self.radius = radius
        self.contamination = contamination
        self.clip_radius = clip_radius
        self.clip = clip
        self.moment = moment
        self.center = center
        self.scale = scale
        self.bounds = bounds
        self.levels = levels
        self.nan_policy = nan_policy
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.precondition = precondition
        self.fit_intercept = fit_intercept
        self.inference = inference
        self.budget = budget
        self.random_state = random_state
        self.verbose = verbose

    @documented
    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sources: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Release a model. Each call spends the privacy again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The private rows. A data frame may hold booleans, categories and text.
            Infinity, and NaN unless it is omitted, are refused at no cost.
        y : array-like of shape (n_samples,)
            Their private labels.
        $sources_and_groups

        Returns
        -------
        self : PrivateSCOClassifier
        """
        with self._fitting() as fitted:
            fitted._check_budget()
            X, y, sources, groups = pinned(X, y, sources, groups)
            table = fitted._table(X)
            targets, loss = check_labels(as_stored(y), table.array), None
            if (classes := public_classes(self.classes, y)) is not None:
                fitted.classes_ = classes
                targets, loss = positions(targets, classes), fitted._loss()
            model = fitted._fit_model(table, targets, loss, sources, groups)
            fitted.coef_, fitted.intercept_ = model.terms[:, 1:], model.terms[:, 0]
        return self

    def _loss(self) -> Loss:
        return CLASSIFICATION_LOSSES[self.loss](len(self.classes_))

    def _targets(self, y: ArrayLike, X: Any) -> Array:
        return positions(check_labels(as_stored(y), X), self.classes_)
