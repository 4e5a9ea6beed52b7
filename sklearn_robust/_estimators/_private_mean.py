"""The differentially private mean of heavy-tailed rows."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._private_mean._algorithm import private_mean, standardized
from .._private_mean._clipping import Ball
from .._private_mean._cuts import Cut, passing
from .._robust_mean._columns import mean_and_deviation
from .._rows import as_rows, check_rows, pinned
from .._sklearn import fit_context
from .._typing import Array, Seed
from ..privacy import PrivacyBudget
from ._centering import Centerer
from ._private_base import NO_FILTER, PrivateEstimator

_TOO_FEW = {
    "filter": NO_FILTER,
    "center": "the centre was taken to be zero (give `center`)",
    "scale": "columns may have been taken for constant (give `scale`)",
    "mean": "the noise is as large as the rows (raise `epsilon`, or use fewer columns)",
}


class PrivateHeavyTailedMean(Centerer, PrivateEstimator):
    """Differentially private mean that needs no bounds on the data.

    Rows are centred, scaled and clipped, and their mean gets noise. Whichever of the
    centre, the scale and the radius you don't give is estimated privately, inside the
    budget. Data sets are neighbours if they differ in one row; their shape and column
    names are public.

    With ``random_state=None``, the guarantee covers everything in the fitted estimator,
    so it can be pickled and published. It does not cover the outputs of `transform`,
    `row_weights` or `score`, which show the rows that you pass them.

    Parameters
    ----------
    epsilon : float, default=1.0
        The ε of differential privacy. It is not a share of bad rows, as it is in the
        robust estimators.
    delta : float in [0, 1), default=1e-6
        The δ of differential privacy. With 0, the fit is pure ε-DP.
    rho : float, default=None
        If given, the fit is ρ-zCDP, and `epsilon` is ignored.
    contamination : float in [0, 0.5), default=0.0
        An upper bound on the share of poisoned rows. Above zero, a private filter drops
        groups that stand apart, inside the same budget. If `fit` is given `sources`,
        whole sources are judged instead: this share of them, or at least a quarter.
    clip_radius : "auto", "theory" or float, default="auto"
        In units of `scale`. "theory" costs nothing, and is the paper's choice for
        columns whose `moment`-th moment, once centred and scaled, is at most 1.
    clip : {"l2", "coordinate"}, default="l2"
        Whether to shorten each row, or to cut each entry as the paper does.
    moment : float, default=2
        The order of the moment that ``clip_radius="theory"`` assumes bounded.
    center, scale : "auto", float or array-like of shape (n_features,), default="auto"
        A public guess at the columns' middle and standard deviation. A poor guess costs
        accuracy and never privacy, but one computed from X breaks the guarantee.
    budget : PrivacyBudget, default=None
        A budget to charge for each fit.
    random_state : int, RandomState instance or None, default=None
        None draws noise from OpenDP. A seed makes it repeatable, and so removable by
        whoever knows the seed, and raises a PrivacyWarning.
    verbose : int, default=0
        Whether to print each release. scikit-learn's callbacks are told of them too.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The private mean.
    center_, scale_ : ndarray of shape (n_features,)
        As given or estimated. A column in which no variation showed above the noise has
        a scale of zero, and its centre as its location.
    clip_radius_ : float
        The radius used, in units of `scale_`.
    noise_scale_ : ndarray of shape (n_features,)
        The standard deviation of the noise in `location_`, in the units of X.
    privacy_spent_ : PrivacySpent
        `epsilon`, `delta`, `rho`, and each of the `releases` by name.
    weights_ : ndarray of shape (n_samples,)
        The share of each clipped row in the mean: 1/n, unless `sources` differ.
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
    >>> from sklearn_robust import PrivateHeavyTailedMean
    >>> incomes = np.random.default_rng(0).lognormal(10, 1, size=(100_000, 1))
    >>> private = PrivateHeavyTailedMean(epsilon=1.0).fit(incomes)
    >>> bool(abs(private.location_[0] / incomes.mean() - 1) < 0.1)
    True
    """

    def __init__(
        self,
        epsilon: float = 1.0,
        *,
        delta: float = 1e-6,
        rho: float | None = None,
        contamination: float = 0.0,
        clip_radius: float | str = "auto",
        clip: str = "l2",
        moment: float = 2,
        center: ArrayLike = "auto",
        scale: ArrayLike = "auto",
        budget: PrivacyBudget | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.rho = rho
        self.contamination = contamination
        self.clip_radius = clip_radius
        self.clip = clip
        self.moment = moment
        self.center = center
        self.scale = scale
        self.budget = budget
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self, X: ArrayLike, y: object = None, *, sources: ArrayLike | None = None
    ) -> Self:
        """Release the mean. Each call spends the privacy again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The private rows. NaN and infinity are refused before anything is spent.
        y : ignored
            For scikit-learn's API.
        sources : array-like of shape (n_samples,), default=None
            The site that each row came from, which must be public. Sites whose released
            means stand apart from the others' lose their weight.

        Returns
        -------
        self : PrivateHeavyTailedMean
        """
        with self._fitting() as fitted:
            fitted._fit(X, sources)
        return self

    def _fit(self, X: ArrayLike, labels: ArrayLike | None) -> None:
        self._check_budget()
        X, labels = pinned(X, labels)
        array = check_rows(X, self, reset=True)
        center, scale = self._given_units(array.shape[1])
        with self._spending(array, labels, array.shape[1]) as (rows, ledger, sources):
            result = private_mean(
                rows,
                ledger,
                Ball(self.clip, rows.d),
                center=center,
                scale=scale,
                radius=self.clip_radius,
                moment=float(self.moment),
                contamination=float(self.contamination),
                sources=sources,
            )
        self._warn_if_too_few(rows, [_TOO_FEW[name] for name in result.unknown])
        self.location_ = result.location
        self.center_ = result.center
        self.scale_ = result.scale
        self.clip_radius_ = result.radius
        self.noise_scale_ = result.noise
        self._filter_scale = result.filter_scale
        self._cuts = [vars(cut) for cut in result.cuts]

    def row_weights(self, X: ArrayLike) -> Array:
        """Say how much of each row counts. This is for the data's holder: not private.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Any rows. Nothing about them is stored.

        Returns
        -------
        weights : ndarray of shape (n_samples,)
            The share of each row's scaled distance from `center_` that clipping leaves,
            or 0 if the filter drops it. For its source's, see `source_weights_`.
        """
        check_is_fitted(self)
        raw = as_rows(check_rows(X, self), precise=True)
        rows = standardized(raw, self.center_, self.scale_)
        screened = standardized(raw, self.center_, self._filter_scale)
        passed = passing(screened, [Cut(**cut) for cut in self._cuts])
        return passed * Ball(self.clip, rows.d).kept(rows, self.clip_radius_)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Say how near `location_` is to the mean of X. The score is not private.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Held-out rows.
        y : ignored
            For scikit-learn's API.

        Returns
        -------
        score : float
            Minus the mean squared error over the columns that vary in X, each in its
            own standard deviations. Higher is better.
        """
        check_is_fitted(self)
        rows = as_rows(check_rows(X, self), precise=True)
        mean, spread = mean_and_deviation(rows, rows.row(0))
        varies = spread > 0
        errors = (self.location_ - mean)[varies] / spread[varies]
        return -float(errors @ errors) / max(len(errors), 1)
