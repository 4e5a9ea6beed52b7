"""The differentially private mean of heavy-tailed rows."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from .._private import (
    Ball,
    Cut,
    Encoding,
    MeanSettings,
    PrivateMean,
    Region,
    Table,
    passing,
    private_mean,
    standardized,
)
from .._robust.columns import mean_and_deviation
from .._rows import as_rows, omitting_nan, pinned, require_memory
from .._sklearn import fit_context, validate_params
from .._typing import Array, Seed
from .._warnings import warn
from ..privacy import PrivacyBudget, PrivacyWarning
from ._common import LEVEL, Centerer, Summary, named_columns
from ._private_base import PrivateEstimator
from ._private_docs import documented


@documented
class PrivateHeavyTailedMean(PrivateEstimator, Centerer):
    """Differentially private mean that needs no bounds on the data.

    Rows are centred, scaled and clipped, and their mean gets noise. Whichever of the
    centre, the scale and the radius you don't give is estimated privately, inside the
    budget. Data sets are neighbours if they differ in one row, or in one person if
    `fit` is given `groups`. Their shape and column names are public.

    X may be a pandas, polars or Arrow frame. A boolean column is bounded. A categorical
    one becomes a column for each level that its dtype declares, and a text one for each
    that private selection shows, with one more for the rest. Their means are shares.
    The fitted arrays then follow `get_feature_names_out`.

    With ``random_state=None``, the guarantee covers everything in the fitted estimator,
    so it can be pickled and published. It does not cover the outputs of `transform`,
    `row_weights` or `score`, which show the rows that you pass them.

    Parameters
    ----------
    $cost
    $contamination
    clip_radius : "auto", "theory" or float, default="auto"
        In units of `scale`. "theory" costs nothing, and is the paper's choice for
        columns whose `moment`-th moment, once centred and scaled, is at most 1.
    clip : {"l2", "coordinate"}, default="l2"
        Whether to shorten each row, or to cut each entry as the paper does.
    moment : float, default=2
        The order k of the moment that ``clip_radius="theory"`` assumes bounded. The
        intervals assume that the clipped tails fall at least as fast as x⁻ᵏ.
    $units
    bounds : dict or pair, default=None
        Public limits: a dict from a column's name to its ``(low, high)``, or all the
        lower limits and all the upper ones. Entries are cut to them, and what is
        estimated is the mean of the cut entries. The interval then assumes nothing
        about the tails, so loose ones widen it. They hardly change the estimate.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", each mean is over its column's observed entries, and which entries
        are missing is private too. X must then be a NumPy array or a data frame.
    $running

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
    $record

    $reference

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
        "bounds": ["array-like", Mapping, None],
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
        bounds: Any = None,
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
        self, X: ArrayLike, labels: ArrayLike | None, groups: ArrayLike | None
    ) -> None:
        self._check_budget()
        X, labels, groups = pinned(X, labels, groups)
        table = Table.read(X, self, omit_nan=self.nan_policy == "omit")
        settings = self._settings(table)
        # The encoded columns that are known before any level is selected.
        n, d = table.array.shape
        d += sum(len(table.values[j]) - 1 for j in table.declared)
        if not d:
            raise ValueError("The columns of X are categorical, and declare no level.")
        if table.values or (groups is not None and self.bounds is not None):
            require_memory(32 * n * d, "Encoding X" if table.values else "Cutting X")
        if labels is not None and settings.omit_nan:
            raise ValueError("Sources are judged by complete rows, so can't omit NaN.")
        selects = table.selects(self.delta)
        data = self._shuffled(table, groups, labels, d)
        with self._spending(data, selects) as (ledger, threads):
            result = private_mean(data, ledger, settings, threads)
        self._encoding = vars(result.encoding) if table.values else None
        self._store(result)
        found = result.estimate
        too_few = self._warn_of_problems(result.problems, data.n, len(found.location))
        if found.unestimated.any() and not too_few:
            self._warn_of(found.unestimated)

    def _store(self, result: PrivateMean) -> None:
        found, region = result.estimate, result.placement.region
        self.location_, self.noise_scale_ = found.location, found.noise
        self.center_, self.scale_ = result.units.center, result.units.rms
        self.clip_radius_, self._filter_scale = region.radius, result.units.usual
        # Plain dictionaries, so that a pickle names no private class.
        self._cuts = [vars(cut) for cut in result.cuts]
        self._region: dict[str, Any] = {
            "ends": region.ends,
            "unit": self.scale_ * result.placement.stretch,
        }
        self._errors = {
            "location": found.location[None],
            "deviation": found.deviation[:, None],
            "bias": found.bias[:, None],
            "bounds": result.bounds,
        }

    def _warn_of(self, lost: Array) -> None:
        named = SimpleNamespace(feature_names_in_=self.get_feature_names_out())
        columns = named_columns(named if self._encoding else self, lost)
        warn(
            f"Too little of {columns} showed through the noise to estimate it, so "
            "`location_` may be far off there. If the rows are too few, give `center` "
            "and `scale` or `bounds`, use fewer columns, or raise `epsilon`.",
            PrivacyWarning,
        )

    def _checked_rows(self, X: ArrayLike) -> Any:
        omit = self.nan_policy == "omit"
        if self._encoding:
            encoding = Encoding(**self._encoding)
            return encoding.dummies(encoding.read(X, self, omit))
        table = Table.read(X, self, omit_nan=omit, reset=False)
        if table.values:
            name = table.names[min(table.values)]
            raise TypeError(
                f"Column {name!r} of X holds labels, and held numbers in fit."
            )
        return table.array

    def _settings(self, table: Table) -> MeanSettings:
        d = len(table.names)
        by_column = self.bounds is None or isinstance(self.bounds, Mapping)
        center, scale = self._given_units(d)
        return MeanSettings(
            clip=self.clip,
            center=center,
            scale=scale,
            bounds=self._given_bounds(d, finite=not by_column),
            radius=self.clip_radius,
            moment=float(self.moment),
            contamination=float(self.contamination),
            omit_nan=self.nan_policy == "omit",
        )

    @validate_params(LEVEL, prefer_skip_nested_validation=True)
    def confidence_interval(self, level: float = 0.95) -> Array:
        """Give an interval for each column's population mean. This spends nothing.

        It counts the noise, the sampling error and the bias from clipping. With
        `bounds` it holds for any column. Without them no interval is honest for all
        tails. These assume that, beyond where it is clipped, a tail falls at least as
        fast as x⁻ᵏ, where k is `moment`, or goes on as it began if that is slower. With
        a `clip_radius` of your own, they assume that `scale_` bounds each column's k-th
        moment about `center_`. They don't count poison.

        Parameters
        ----------
        level : float in (0, 1), default=0.95
            The share of fits in which each interval is to cover the mean.

        Returns
        -------
        intervals : ndarray of shape (n_features, 2)
            The lower and upper limits. For a column that has no `bounds` and could not
            be estimated they are infinite, and a warning names it.
        """
        return self._limits(level).T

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
        lower, upper = self._limits(level)
        table = Summary(
            column=self.get_feature_names_out(),
            estimate=self.location_,
            lower=lower,
            upper=upper,
        )
        return table.with_note(self._note(level))

    def _limits(self, level: float) -> Array:
        check_is_fitted(self)
        if (errors := self._errors) is None:
            raise ValueError("Intervals need a fit made after release 0.1.0.")
        with np.errstate(over="ignore"):
            margins = ndtri((1 + level) / 2) * errors["deviation"] + errors["bias"]
            limits = errors["location"] + margins * [[[-1]], [[1]]]
        if errors["bounds"] is not None:
            limits = limits.clip(*errors["bounds"])
        if (lost := np.isinf(errors["bias"]).any(axis=(0, 1))).any():
            self._warn_of(lost)
        return limits[:, 0]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the entries of `location_`, and the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str, default=None
            If given, the names of the columns seen in `fit`.

        Returns
        -------
        names : ndarray of str objects
            Those of X, with a column of labels replaced by one for each level.
        """
        names = super().get_feature_names_out(input_features)
        if not self._encoding:
            return names
        encoding = replace(Encoding(**self._encoding), names=[*names])
        return np.array(encoding.terms, object)

    def transform(self, X: ArrayLike) -> Array:
        """Subtract `location_` from each row, once its labels are encoded.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to centre.

        Returns
        -------
        X_centered : ndarray of shape (n_samples, n_features_out)
            float32 if X is, and float64 otherwise.
        """
        if self._encoding:
            return self._checked_rows(X) - self.location_
        return super().transform(X)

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
