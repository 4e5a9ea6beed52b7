"""Differentially private linear regression."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from .._rows import check_target, check_weights, pinned
from .._sco import REGRESSION_LOSSES, CustomLoss, HasGradient, Loss, regression_loss
from .._sklearn import HasMethods, StrOptions, fit_context
from .._typing import Array, Seed
from ..privacy import PrivacyBudget
from ._common import POWER, QUANTILE, LinearRegressor
from ._private_frames import Levels
from ._private_linear import PrivateLinearModel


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
    epsilon : float, default=None
        The ε of differential privacy, which is 1 unless it or `rho` is given. It is not
        a share of bad rows, as it is in the robust estimators.
    delta : float in [0, 1), default=1e-6
        The δ of differential privacy. With 0, the fit is pure ε-DP.
    rho : float, default=None
        The ρ of zCDP, in place of `epsilon`. Giving both is an error.
    loss : {"squared_error", "huber", "quantile", "poisson", "gamma", "tweedie"} or \
object, \
default="squared_error"
        "squared_error" is half the squared residual. "huber" turns linear at 1.35
        times a scale that is fitted too, as in HuberRegressor. The last three have
        a log link, and take negative targets for zero. An object must have a method
        ``gradient(y_true, raw_prediction)``, the derivative of a convex loss. It is
        called on one row at a time, which is slow.
    quantile : float in (0, 1), default=0.5
        The quantile that ``loss="quantile"`` predicts.
    power : float in [1, 2], default=1.5
        For ``loss="tweedie"``, the power of the mean that the variance grows as.
    alpha : float, default=0.0
        Adds ``alpha / 2 * ‖coef_‖²`` to the mean loss.
    radius : float, default=None
        If given, ``‖coef_‖`` is at most this.
    contamination : float in [0, 0.5), default=0.0
        An upper bound on the share of poisoned rows. Above zero, a private filter drops
        groups that stand apart, inside the same budget. If `fit` is given `sources`,
        whole sources are judged instead: this share of them, or at least a quarter.
    clip_radius : "auto", "theory" or float, default="auto"
        The longest that a row's gradient may be, once the columns have been scaled and
        decorrelated, in target scales. With ``precondition=False``, "theory" gives the
        paper's algorithm.
    clip : {"l2", "coordinate"}, default="l2"
        Whether to shorten each gradient, or to cut each entry as the paper does.
    moment : float, default=2
        The order of the moment that ``clip_radius="theory"`` assumes bounded.
    center, scale : "auto", float or array-like of shape (n_features,), default="auto"
        A public guess at the columns' middle and standard deviation. A poor guess costs
        accuracy and never privacy, but one computed from X breaks the guarantee.
    bounds : pair of floats or of array-likes of shape (n_features,), or dict, \
default=None
        Public lower and upper limits of the columns, or a dict from some columns' names
        to their own pairs. Those then cost nothing to centre and scale, and nor do
        booleans and levels. Give none for a column whose limits are far looser than its
        usual values. Entries outside the limits cost accuracy, and never privacy.
    levels : dict, default=None
        From a column's name to its public levels, or to None if its objects are
        numbers. Any other level is pooled. A categorical or an enum declares its own.
        Other text has its levels selected privately, for 4% to 29% of the cost.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", a missing entry counts as its column's `location_`, and every
        column gets a coefficient for being missing. Which entries are missing is
        private too. X must then be a NumPy array or a data frame.
    max_iter : "auto" or int, default="auto"
        The most steps. Descent ends sooner when noise hides what is left of the
        gradient, except with a given `learning_rate`.
    learning_rate : "auto" or float, default="auto"
        A constant rate, in the units of `clip_radius`, where about 1 is right. "auto"
        adapts it from the released gradients.
    precondition : bool, default=True
        Whether to decorrelate the columns, where there are rows enough to.
    fit_intercept : bool, default=True
        Without an intercept, nothing is centred, and `center` is ignored.
    inference : bool, default=False
        Whether to spend about half of the cost on the intervals that `summary` gives.
    budget : PrivacyBudget, default=None
        A budget to charge for each fit.
    random_state : int, RandomState instance or None, default=None
        None draws noise from OpenDP. A seed makes it repeatable, and so removable by
        whoever knows the seed, and raises a PrivacyWarning.
    verbose : int, default=0
        Whether to print each release. scikit-learn's callbacks are told of them too.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,)
        The coefficients, in the units of X and y.
    coef_names_ : ndarray of shape (n_terms,)
        Their names, such as "age", "town=Bath", "town (other)" and "age (missing)". For
        numbers with no gaps, there is one term for each column.
    intercept_ : float
        The intercept.
    location_, scale_ : ndarray of shape (n_terms,)
        The terms' centres and scales, as given or estimated. A term in which no
        variation showed above the noise has a scale and a coefficient of zero.
    quality_, quality_noise_ : float
        A released estimate of the share of the best constant's loss that the model
        saves on these rows, and its standard error from noise and clipping. For the
        squared error it is R². `fit` warns if noise could explain all that is saved.
    clip_radius_ : float
        The radius of the last step.
    n_iter_ : int
        The steps taken.
    privacy_spent_ : PrivacySpent
        `epsilon`, `delta`, `rho`, and each of the `releases` by name.
    weights_ : ndarray of shape (n_samples,) or None
        Each clipped gradient's share of their mean, which is 1/n. With `groups`, it has
        an entry for each person. With `sources` it is None: see `source_weights_`.
    source_weights_ : dict or None
        With `sources`, each one's share of full weight: 1 if trusted, and 0 if not.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    References
    ----------
    Kamath, Liu and Zhang, "Improved Rates for Differentially Private Stochastic Convex
    Optimization with Heavy-Tailed Data".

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
        "quantile": [QUANTILE],
        "power": [POWER],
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
        sources : array-like of shape (n_samples,), default=None
            The site that each row came from, which must be public. Sites whose released
            gradients stand apart from the others' lose their weight.
        groups : array-like of shape (n_samples,), default=None
            The person that each row belongs to. The guarantee then covers all of a
            person's rows, however many, and each person's mean loss counts alike. The
            set of people is public.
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
            fitted.coef_, fitted.intercept_ = model.coef[0], float(model.intercept[0])
            fitted._largest_raw = model.largest_raw
        return self

    def _targets(self, y: ArrayLike, X: Any) -> Array:
        return check_target(y, X)

    def _loss(self) -> Loss:
        if isinstance(self.loss, str):
            return regression_loss(self.loss, self.quantile, self.power)
        return CustomLoss.checked(self.loss)
