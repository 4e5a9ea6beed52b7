"""Differentially private linear regression."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from .._private import Levels
from .._rows import check_target, check_weights, pinned
from .._sco import REGRESSION_LOSSES, CustomLoss, HasGradient, Loss, regression_loss
from .._sklearn import HasMethods, StrOptions, fit_context
from .._typing import Array, Seed
from ..privacy import PrivacyBudget
from ._common import LOSS_CONSTRAINTS, LinearRegressor
from ._private_docs import documented
from ._private_linear import PrivateLinearModel


@documented
class PrivateSCORegressor(PrivateLinearModel, LinearRegressor):
    """Differentially private linear regression that needs no bounds and no scaler.

    It minimises the mean loss by gradient descent, where each gradient is a private
    mean of heavy-tailed rows. The centres, scales, preconditioner and clip radii are
    private too, inside the budget. Data sets are neighbours if they differ in one row
    and its target.

    With ``random_state=None``, the guarantee covers everything in the fitted estimator.
    It does not cover `predict` or `score` on private rows.

    Parameters
    ----------
    $cost
    loss : {"squared_error", "huber", "quantile", "poisson", "gamma", "tweedie"} or \
object, default="squared_error"
        "squared_error" is half the squared residual. "huber" turns linear at 1.35
        times a scale that is fitted too, as in HuberRegressor. The last three have
        a log link, and take negative targets for zero. An object must have a method
        ``gradient(y_true, raw_prediction)``, the derivative of a convex loss. It is
        called on one row at a time, which is slow.
    quantile : float in (0, 1), default=0.5
        The quantile that ``loss="quantile"`` predicts.
    power : float in [1, 2], default=1.5
        For ``loss="tweedie"``, the power of the mean that the variance grows as.
    $model_parameters

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        The coefficients, in the units of X and y.
    intercept_ : float
        The intercept.
    $model_attributes

    $reference

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust import PrivateSCORegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.lognormal(10, 1, size=(50_000, 2))
    >>> y = X @ [2, -1] + 1e4 * rng.standard_t(3, 50_000)
    >>> PrivateSCORegressor(epsilon=1.0).fit(X, y).coef_.round(1)
    array([ 2., -1.])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **PrivateLinearModel._parameter_constraints,
        "loss": [StrOptions(REGRESSION_LOSSES), HasMethods("gradient")],
        **LOSS_CONSTRAINTS,
    }
    loss: str | HasGradient

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float = 1e-6,
        rho: float | None = None,
        loss: str | HasGradient = "squared_error",
        quantile: float = 0.5,
        power: float = 1.5,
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
        self.loss = loss
        self.quantile = quantile
        self.power = power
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
        public_weight: ArrayLike | None = None,
    ) -> Self:
        """Release a model. Each call spends the privacy again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The private rows. A data frame may hold booleans, categories and text.
            Infinity, and NaN unless it is omitted, are refused at no cost.
        y : array-like of shape (n_samples,)
            Their private targets.
        $sources_and_groups
        public_weight : array-like of shape (n_samples,), default=None
            As scikit-learn's `sample_weight`, but the guarantee doesn't cover it. For a
            log link, give each row's exposure, and as y its total over that exposure.

        Returns
        -------
        self : PrivateSCORegressor
        """
        with self._fitting() as fitted:
            fitted._check_budget()
            X, y, sources, groups, weights = pinned(
                X, y, sources, groups, public_weight
            )
            table = fitted._table(X)
            model = fitted._fit_model(
                table,
                fitted._targets(y, table.array),
                fitted._loss(),
                sources,
                groups,
                check_weights(weights, table.array, "public_weight"),
            )
            fitted.coef_, fitted.intercept_ = (
                model.terms[0, 1:],
                float(model.terms[0, 0]),
            )
            fitted._largest_raw = model.largest_raw
        return self

    def _targets(self, y: ArrayLike, X: Any) -> Array:
        return check_target(y, X)

    def _loss(self) -> Loss:
        if isinstance(self.loss, str):
            return regression_loss(self.loss, self.quantile, self.power)
        return CustomLoss.checked(self.loss)
