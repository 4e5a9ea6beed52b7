"""Linear regression that survives poisoned rows."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._rows import check_rows, check_target, pinned
from .._sco import REGRESSION_LOSSES, Tweedie, regression_loss
from .._sklearn import StrOptions, fit_context
from .._typing import Array, Seed
from ._common import LOSS_CONSTRAINTS, LinearRegressor
from ._robust_linear import RobustLinearModel


class RobustSCORegressor(RobustLinearModel, LinearRegressor):
    """Linear regression that survives poison in the features as well as the target.

    It trims the rows that pull the fit hardest, and then gives them back for as long as
    they move it little. On clean rows with light tails this is the ordinary fit.
    Columns need no scaling.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows. With 0 it is the ordinary fit.
    loss : {"squared_error", "huber", "quantile", "poisson", "gamma", "tweedie"}, \
default="squared_error"
        "squared_error" is half the squared residual. "huber" turns linear at 1.35
        times a scale that is fitted too, as in HuberRegressor. The last three have
        a log link.
    quantile : float in (0, 1), default=0.5
        The quantile that ``loss="quantile"`` predicts.
    power : float in [1, 2], default=1.5
        For ``loss="tweedie"``, the power of the mean that the variance grows as.
    alpha : float, default=0.0
        Adds ``alpha / 2 * ‖coef_‖²`` to the mean loss, like ``Ridge(n * alpha)``.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    max_shift : float, default=1.0
        How far trimmed rows may move the predictions when they are given back, in units
        of √epsilon times the residuals' scale. Lower is safer, and higher keeps more of
        an honest heavy tail.
    max_iter : int, default=10
        The most rounds of trimming. The fit takes two, unless this is 1.
    n_jobs : int, default=None
        Threads for passes over X. None uses as many as BLAS is allowed; -1 uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the row samples.
    verbose : int, default=0
        Whether to print each round. scikit-learn's callbacks are told of them too.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients, in the units of X and y.
    intercept_ : float
        The intercept.
    weights_ : ndarray of shape (n_samples,)
        Sum to 1. The model is the ordinary fit with these weights. If even that is past
        `max_shift`, it is moved toward the trimmed fit until it isn't.
    support_ : ndarray of shape (n_samples,)
        True for rows that keep at least half of their weight, if they had any. A
        row with a wild target keeps none, unless its category explains that.
    outlying_cells_ : scipy.sparse.csr_array of shape (n_samples, n_features)
        True at the wild cells of X, such as codes of −999. Their rows are dropped if
        they are at most an `epsilon` share, and otherwise the cells are imputed.
        Predictions impute any new cell that lies past the same gap.
    location_ : ndarray of shape (n_features,)
        The weighted mean of the rows, ``weights_ @ X``.
    n_iter_ : int
        The number of rounds of trimming.
    stop_reason_ : str
        "nothing_detectable", "outliers_removed", "shift_limited" or
        "no_bad_rows_allowed"; or, with a warning, "too_many_outliers" or
        "not_converged".
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    References
    ----------
    Cheng, Diakonikolas and Ge, "High-Dimensional Robust Mean Estimation in
    Nearly-Linear Time", section 1.2.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust import RobustSCORegressor
    >>> X = np.random.default_rng(0).standard_normal((1000, 2))
    >>> y = X @ [2, -1]
    >>> X[:80], y[:80] = [20, -10], -1
    >>> model = RobustSCORegressor(epsilon=0.1).fit(X, y)
    >>> model.coef_.round(2), int((~model.support_).sum())
    (array([ 2., -1.]), 80)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RobustLinearModel._parameter_constraints,
        "loss": [StrOptions(REGRESSION_LOSSES)],
        **LOSS_CONSTRAINTS,
    }
    loss: str

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        loss: str = "squared_error",
        quantile: float = 0.5,
        power: float = 1.5,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        max_shift: float = 1.0,
        max_iter: int = 10,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.epsilon = epsilon
        self.loss = loss
        self.quantile = quantile
        self.power = power
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_shift = max_shift
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Find the poison, and fit the other rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, of which up to an `epsilon` share may be arbitrary.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole weights act as repeats. `epsilon` is a share of the total weight.
        groups : array-like of shape (n_samples,), default=None
            Each row's cluster, such as its user. `summary` then allows rows of one
            cluster to depend on each other. The coefficients stay the same.

        Returns
        -------
        self : RobustSCORegressor
        """
        with self._fitting() as fitted:
            X, y, sample_weight, groups = pinned(X, y, sample_weight, groups)
            array = check_rows(X, fitted, reset=True)
            target = check_target(y, array)
            loss = regression_loss(self.loss, self.quantile, self.power)
            if isinstance(loss, Tweedie) and target.min() < 0:
                raise ValueError(f"The {self.loss} loss takes no negative targets.")
            if loss == Tweedie(2) and not target.all():
                raise ValueError(
                    "The gamma loss needs positive targets, and y has zeros."
                )
            weights = self._weights(sample_weight, array)
            model = fitted._fit_model(array, target, loss, weights, groups)
            fitted.coef_, fitted.intercept_ = model.coef[0], float(model.intercept[0])
        return self

    @np.errstate(over="ignore", divide="ignore", invalid="ignore")
    def _target_scores(self, X: ArrayLike, y: ArrayLike) -> Array:
        predictions = self.predict(X)
        residuals = check_target(y, predictions) - predictions
        kept = residuals[self.support_] * np.sqrt(self.weights_[self.support_])
        return np.where(residuals != 0, residuals / np.hypot.reduce(kept), 0) ** 2
