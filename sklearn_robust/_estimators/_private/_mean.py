"""The differentially private mean of heavy-tailed rows."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._columns import mean_and_deviation
from ..._private_mean import (
    Ball,
    Cut,
    Groups,
    Region,
    Settings,
    passing,
    private_mean,
    standardized,
)
from ..._rows import (
    People,
    Rows,
    as_rows,
    check_rows,
    dense,
    omitting_nan,
    on_host,
    pinned,
    reordered,
    require_memory,
)
from ..._sklearn import fit_context, validate_params
from ..._typing import Array, Seed
from ...privacy import PrivacyBudget, PrivacyWarning
from .._common import LEVEL, NAN_CONSTRAINTS, Centerer, Summary, named_columns
from ._base import NO_FILTER, PrivateEstimator

_TOO_FEW = {
    "filter": NO_FILTER,
    "center": "no centre was found, so the means may be far off (give `center` or "
    "`bounds`)",
    "scale": "the columns had to share one scale (give `center` and `scale`, or "
    "`bounds`)",
    "mean": "the noise is as large as the rows (raise `epsilon`, or use fewer columns)",
}
_POISON = (
    "After the filter, the rows' released variance is still far over the bulk's. Some "
    "poison may be left, and only clipping limits it. Raise `epsilon`, or drop columns."
)
_LOST = (
    "Too little of {} showed through the noise to estimate it, so `location_` may be "
    "far off there. If the rows are too few, give `center` and `scale` or `bounds`, "
    "use fewer columns, or raise `epsilon`."
)


class PrivateHeavyTailedMean(Centerer, PrivateEstimator):
    """Differentially private mean that needs no bounds on the data.

    Rows are centred, scaled and clipped, and their mean gets noise. Whichever of the
    centre, the scale and the radius you don't give is estimated privately, inside the
    budget. Data sets are neighbours if they differ in one row, or in one person if
    `fit` is given `groups`. Their shape and column names are public.

    With ``random_state=None``, the guarantee covers everything in the fitted estimator,
    so it can be pickled and published. It does not cover the outputs of `transform`,
    `row_weights` or `score`, which show the rows that you pass them.

    Parameters
    ----------
    epsilon : float, default=None
        The ε of differential privacy, which is 1 unless it or `rho` is given. It is not
        a share of bad rows, as it is in the robust estimators.
    delta : float in [0, 1), default=1e-6
        The δ of differential privacy. With 0, the fit is pure ε-DP.
    rho : float, default=None
        The ρ of zCDP, in place of `epsilon`. Giving both is an error.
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
        The order k of the moment that ``clip_radius="theory"`` assumes bounded. The
        intervals assume that the clipped tails fall at least as fast as x⁻ᵏ.
    center, scale : "auto", float or array-like of shape (n_features,), default="auto"
        A public guess at the columns' middle and standard deviation. A poor guess costs
        accuracy and never privacy, but one computed from X breaks the guarantee.
    bounds : pair of float or of array-like of shape (n_features,), default=None
        Public lower and upper limits. Entries are cut to them, and what is estimated is
        the mean of the cut entries. Loose ones do no harm, as tighter ones are found.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", each mean is over its column's observed entries, and which entries
        are missing is private too. X must then be a NumPy array or a data frame.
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
        The radius used, in units of `scale_`. If each column's ends were found too, it
        applies after the longer columns are shortened, and `row_weights` shows both.
    noise_scale_ : ndarray of shape (n_features,)
        The standard deviation of the noise in `location_`, in the units of X. For the
        whole error, see `confidence_interval`.
    privacy_spent_ : PrivacySpent
        `epsilon`, `delta`, `rho`, the `unit` protected, and the `releases` by name.
    weights_ : ndarray of shape (n_samples,) or None
        The share of each clipped row in the mean, which is 1/n. With `groups`, it has
        an entry for each person. With `sources`, it is None.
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

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **PrivateEstimator._parameter_constraints,
        **NAN_CONSTRAINTS,
        "bounds": ["array-like", None],
    }
    _errors: dict[str, Any] | None

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float = 1e-6,
        rho: float | None = None,
        contamination: float = 0.0,
        clip_radius: float | str = "auto",
        clip: str = "l2",
        moment: float = 2,
        center: ArrayLike = "auto",
        scale: ArrayLike = "auto",
        bounds: ArrayLike | None = None,
        nan_policy: str = "raise",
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
        self.bounds = bounds
        self.nan_policy = nan_policy
        self.budget = budget
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sources: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Release the mean. Each call spends the privacy again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The private rows. Infinity, and NaN unless it is omitted, are refused before
            anything is spent.
        y : ignored
            For scikit-learn's API.
        sources : array-like of shape (n_samples,), default=None
            The site that each row came from, which must be public. Sites whose released
            means stand apart from the others' lose their weight.
        groups : array-like of shape (n_samples,), default=None
            The person that each row belongs to. The guarantee then covers all of a
            person's rows, however many, and the estimate is the mean over people of
            their own means. The set of people is public.

        Returns
        -------
        self : PrivateHeavyTailedMean
        """
        with self._fitting() as fitted:
            fitted._fit(X, sources, groups)
        return self

    def _fit(
        self,
        X: ArrayLike,
        labels: ArrayLike | None,
        groups: ArrayLike | None,
        keys: Groups | None = None,
    ) -> None:
        self._check_budget()
        X, labels, groups = pinned(X, labels, groups)
        array = self._checked_rows(X, reset=True)
        settings = self._settings(array.shape[1])
        if keys is not None and len(keys.codes) != array.shape[0]:
            raise ValueError(f"`by` needs a key for each of {array.shape[0]} rows.")
        if groups is not None:
            people, order = People.shuffled(groups, array.shape[0], self.random_state)
            array = on_host(reordered(array, order))
            if settings.bounds is not None:
                require_memory(32 * array.shape[0] * array.shape[1], "Cutting X")
                array = dense(array).clip(*settings.bounds)
            array = people.means(array)
        if labels is not None and settings.omit_nan:
            raise ValueError("Sources are judged by complete rows, so can't omit NaN.")
        unit = "row" if groups is None else "person"
        with self._spending(array, labels, array.shape[1], unit) as spending:
            rows, ledger, sources, order = spending
            keys = keys and Groups(keys.codes[order], keys.size)
            result = private_mean(rows, ledger, settings, sources, keys)
        self.location_, self.noise_scale_ = result.location[0], result.noise[0]
        self.center_, self.scale_ = result.center, result.scale
        self.clip_radius_ = result.region.radius
        # Plain dictionaries, so that a pickle names no private class.
        self._region: dict[str, Any] = {"ends": result.region.ends, "unit": result.unit}
        self._errors = {
            "location": result.location,
            "deviation": np.hypot(result.noise, result.sampling),
            "bias": result.bias,
            "bounds": settings.bounds,
            "counts": result.counts,
        }
        self._filter_scale = result.filter_scale
        self._cuts = [vars(cut) for cut in result.cuts]

        too_few = [_TOO_FEW[name] for name in result.unknown if name in _TOO_FEW]
        self._warn_if_too_few(rows, too_few)
        if "poison" in result.unknown:
            warnings.warn(_POISON, PrivacyWarning, stacklevel=4)
        if result.unestimated.any() and not too_few and keys is None:
            message = _LOST.format(named_columns(self, result.unestimated))
            warnings.warn(message, PrivacyWarning, stacklevel=4)

    def _checked_rows(self, X: ArrayLike, *, reset: bool = False) -> Any:
        omit = self.nan_policy == "omit"
        array = check_rows(X, self, reset=reset, finite=not omit)
        if not omit:
            return array
        if not isinstance(array, np.ndarray):
            raise TypeError("nan_policy='omit' needs a NumPy array or a data frame.")
        if not Rows(array).finite(allow_nan=True).all():
            raise ValueError("Input X contains infinity.")
        # One missing entry can change the dtype and the layout that a frame gives.
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(array, dtype=np.float64)

    def _settings(self, d: int) -> Settings:
        center, scale = self._given_units(d)
        return Settings(
            clip=self.clip,
            center=center,
            scale=scale,
            bounds=None if self.bounds is None else self._given_bounds(self.bounds, d),
            radius=self.clip_radius,
            moment=float(self.moment),
            contamination=float(self.contamination),
            omit_nan=self.nan_policy == "omit",
        )

    @validate_params(LEVEL, prefer_skip_nested_validation=True)
    def confidence_interval(self, level: float = 0.95) -> Array:
        """Give an interval for each column's population mean. This spends nothing.

        It counts the noise, the sampling error and the bias from clipping. No interval
        is honest for all tails. These assume that, beyond where it is clipped, a tail
        falls at least as fast as x⁻ᵏ, where k is `moment`, or goes on as it began if
        that is slower. With a `clip_radius` of your own, they assume that `scale_`
        bounds each column's k-th moment about `center_`. They don't count poison.

        Parameters
        ----------
        level : float in (0, 1), default=0.95
            The share of fits in which each interval is to cover the mean.

        Returns
        -------
        intervals : ndarray of shape (n_features, 2)
            The lower and upper limits. For a column that could not be estimated they
            are infinite, or its `bounds`, and a warning names it.
        """
        return self._warned_limits(level).T

    @validate_params(LEVEL, prefer_skip_nested_validation=True)
    def summary(self, level: float = 0.95) -> Summary:
        """Give the estimates, their intervals and the guarantee. This spends nothing.

        Parameters
        ----------
        level : float in (0, 1), default=0.95
            As in `confidence_interval`.

        Returns
        -------
        table : Bunch
            The arrays `column`, `estimate`, `lower` and `upper`. It prints as a table,
            with the guarantee, and ``pandas.DataFrame(table)`` makes a data frame.
        """
        lower, upper = self._warned_limits(level)
        table = Summary(
            column=self.get_feature_names_out(),
            estimate=self.location_,
            lower=lower,
            upper=upper,
        )
        return table.with_note(self._note(level))

    def _warned_limits(self, level: float) -> Array:
        limits, lost = self._limits(level)
        if lost.any():
            message = _LOST.format(named_columns(self, lost[0]))
            warnings.warn(message, PrivacyWarning, stacklevel=4)
        return limits[:, 0]

    def _limits(self, level: float) -> tuple[Array, Array]:
        """The lower and upper limits by group and column, and where there are none."""
        check_is_fitted(self)
        if (errors := self._errors) is None:
            raise ValueError("Intervals need a fit made after release 0.1.0.")
        with np.errstate(over="ignore"):
            margins = ndtri((1 + level) / 2) * errors["deviation"] + errors["bias"]
            limits = errors["location"] + margins * [[[-1]], [[1]]]
        if errors["bounds"] is not None:
            limits = limits.clip(*errors["bounds"])
        return limits, np.isinf(errors["bias"][0])

    def _note(self, level: float) -> str:
        spent = self.privacy_spent_
        note = (
            f"{100 * level:g}% intervals count noise, sampling and clipping.\n"
            f"Guarantee for each {spent.unit}: (ε = {spent.epsilon:.4g}, "
            f"δ = {spent.delta:g})-differential privacy, and ρ = {spent.rho:.4g} zCDP."
        )
        seeded = "\nIt is void for whoever knows `random_state`."
        return note if self.random_state is None else note + seeded

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.input_tags.sparse = self.nan_policy != "omit"
        return tags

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
        raw = as_rows(self._checked_rows(X), precise=True)
        raw = omitting_nan(raw) if self.nan_policy == "omit" else raw
        stored = self._region
        region = Region(Ball(self.clip, raw.d), self.clip_radius_, stored["ends"])
        screened = standardized(raw, self.center_, self._filter_scale)
        passed = passing(screened, [Cut(**cut) for cut in self._cuts])
        return passed * region.kept(standardized(raw, self.center_, stored["unit"]))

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
        array = self._checked_rows(X)
        if self.nan_policy == "omit":
            seen = np.ma.masked_invalid(array)
            mean, spread = seen.mean(axis=0).filled(0), seen.std(axis=0).filled(0)
        else:
            rows = as_rows(array, precise=True)
            mean, spread = mean_and_deviation(rows, rows.row(0))
        varies = spread > 0
        errors = (self.location_ - mean)[varies] / spread[varies]
        return -float(errors @ errors) / max(len(errors), 1)
