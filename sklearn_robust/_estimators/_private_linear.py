"""What the private regressor and classifier share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._private import (
    Cut,
    Encoding,
    Features,
    Levels,
    ModelSettings,
    PrivateModel,
    Screen,
    Table,
    as_objects,
    filled,
    passing,
    positions,
    private_model,
    require_selection,
    selected_classes,
)
from .._rows import Rows, as_rows, check_rows, list_columns, on_host, require_memory
from .._sco import Loss
from .._sklearn import Interval, StrOptions, validate_params
from .._typing import Array
from .._warnings import warn
from ..privacy import PrivacyWarning
from ._common import LEVEL, LinearModel, Summary
from ._private_base import MODERATE, PrivateEstimator


class PrivateLinearModel(PrivateEstimator, LinearModel, ABC):
    """Fits a linear model by private descent."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **PrivateEstimator._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "radius": [MODERATE, None],
        "max_iter": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "learning_rate": [StrOptions({"auto"}), MODERATE],
        "bounds": [tuple, list, np.ndarray, Mapping, None],
        "levels": [Mapping, None],
        "precondition": ["boolean"],
        "fit_intercept": ["boolean"],
        "inference": ["boolean"],
    }
    alpha: float
    radius: float | None
    clip_radius: float | str
    clip: str
    moment: float
    max_iter: int | str
    learning_rate: float | str
    precondition: bool
    fit_intercept: bool
    inference: bool
    levels: Levels | None
    _intervals: Array | None = None
    # BLAS rounds a row by its position, so a search of people has CSR predict.
    _by_row = False

    @validate_params(LEVEL, prefer_skip_nested_validation=True)
    def summary(self, level: float = 0.95) -> Summary:
        """Give the coefficients with confidence intervals. This spends nothing.

        It needs a fit with ``inference=True``. The intervals are for the population's
        unpenalised coefficients, and count noise, sampling, shrinkage and clipping. So
        an estimate need not lie in the middle of its interval. A long tail widens them,
        but the pull of a few dozen extreme rows can't show through the noise.

        Parameters
        ----------
        level : float in (0, 1), default=0.95
            The share of fits in which each interval is to cover the true value.

        Returns
        -------
        table : Bunch
            The arrays `term`, `estimate`, `std_error`, `lower` and `upper`, and `label`
            if there are over two classes. It prints as a table, with the guarantee, and
            ``pandas.DataFrame(table)`` makes a data frame of it. The interval is
            infinite for a term that was left out, or that the rows leave free.
        """
        check_is_fitted(self)
        if self._intervals is None:
            raise ValueError(
                "Intervals take releases of their own. Fit with inference=True, which "
                "spends the privacy again."
            )
        k, width = self._intervals.shape[1:]
        middles, errors = self._intervals.reshape(2, -1)
        estimates = np.column_stack([self.intercept_, np.atleast_2d(self.coef_)])
        estimates = estimates[:, -width:].ravel()
        with np.errstate(over="ignore"):
            margins = ndtri((1 + level) / 2) * errors
            table = Summary(
                **({"label": np.repeat(self.classes_, width)} if k > 1 else {}),
                term=np.tile(["intercept", *self.coef_names_][-width:], k),
                estimate=estimates,
                std_error=errors,
                lower=np.minimum(middles - margins, estimates),
                upper=np.maximum(middles + margins, estimates),
            )
        return table.with_note(self._note(level))

    def row_weights(self, X: ArrayLike, y: ArrayLike) -> Array:
        """Say which rows the filter drops. This is for the data's holder: not private.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Any rows. Nothing about them is stored.
        y : array-like of shape (n_samples,)
            Their targets.

        Returns
        -------
        weights : ndarray of shape (n_samples,)
            0 for a row that is dropped, and 1 for the others, however they are clipped.
            For distrusted sources, see `source_weights_`.
        """
        check_is_fitted(self)
        array = self._encoded(X, self._units["center"])
        raw, targets = as_rows(array, precise=True), self._targets(y, array)
        rows = Screen(**self._units).screened(raw, targets)
        return passing(rows, [Cut(**cut) for cut in self._cuts])

    def _table(self, X: ArrayLike) -> Table:
        omit = self.nan_policy == "omit"
        return Table.read(X, self, omit_nan=omit, levels=self.levels)

    def _encoded(self, X: ArrayLike, center: Array) -> Any:
        """The features of new rows."""
        if self._encoding is None:
            return check_rows(X, self)
        features = Features(Encoding(**self._encoding), *self._layout)
        array = features.of(features.encoding.read(X, self, features.omit_nan))
        return filled(array, center) if features.omit_nan else array

    def _rows_to_predict(self, X: ArrayLike) -> Rows:
        array = self._encoded(X, self.location_)
        array = sparse.csr_array(on_host(array)) if self._by_row else array
        return as_rows(array, precise=True)

    def _raw_predictions(self, X: ArrayLike) -> Array:
        # An overflow on one row must not make a later step of a search raise.
        return np.nan_to_num(super()._raw_predictions(X))

    @abstractmethod
    def _targets(self, y: ArrayLike, X: Any) -> Array:
        """The validated targets, or the labels' positions."""

    @abstractmethod
    def _loss(self) -> Loss:
        """What is minimised."""

    def _fit_model(
        self,
        table: Table,
        y: Array,
        loss: Loss | None,
        labels: ArrayLike | None,
        groups: ArrayLike | None,
        weights: Array | None = None,
    ) -> PrivateModel:
        """With no `loss`, y holds raw labels, whose classes are yet to be selected."""
        (n, d), settings = table.array.shape, self._settings(table.booleans)
        selections = table.selects(self.delta) + (loss is None)
        self._check_together(labels, groups, weights)
        size = (loss.n_outputs if loss else 1) * (d + 1)
        data = self._shuffled(table, groups, labels, size)
        if data.people:
            needed = 48 * n * d + 24 * data.n * size
            require_memory(needed, "Grouping the gradients by person")
        if loss is None:
            require_selection(self._cost(selects=True), data.n)
        y, delta = y[data.order], 1 / max(selections, 1)
        weights = np.ones(n) if weights is None else weights[data.order] / weights.max()
        with self._spending(data, selections > 0) as (ledger, threads):
            if loss is None:
                self.classes_ = selected_classes(data.units(y), ledger, delta)
                y, loss = positions(y, self.classes_), self._loss()
            self._layout = settings.fit_intercept, table.omit_nan
            features = Features(data.encoding(ledger, delta), *self._layout)
            terms = y, weights, loss, ledger, settings, threads
            model = private_model(data, features, *terms)
        self._store(model, features)
        self._warn_of_problems(model.problems, data.n, d)
        return model

    def _check_together(self, labels: Any, groups: Any, weights: Any) -> None:
        """Refuse the arguments that rule each other out."""
        smooth = isinstance(self.loss, str) and self.loss not in ("quantile", "hinge")
        if self.inference and (self.contamination or labels is not None or not smooth):
            raise ValueError(
                "Intervals need a built-in loss with no kink, and rows with no poison. "
                "So `inference` can't be used with the quantile loss, the hinge loss "
                "or your own, nor with `contamination` or `sources`."
            )
        if groups is not None and self.contamination:
            raise ValueError(
                "A model's filter judges single rows, so `contamination` can't be "
                "used with `groups`."
            )
        if groups is not None and weights is not None:
            raise ValueError(
                "With `groups` the number of rows is private, so they can't have a "
                "`public_weight`."
            )

    def _store(self, model: PrivateModel, features: Features) -> None:
        encoding, columns = features.encoding, model.columns
        first = 1 - features.intercept
        # Plain dictionaries, so that a pickle names no private class.
        self._units = vars(columns.screen)
        self._cuts = [vars(cut) for cut in columns.kept.cuts]
        self._encoding, self.coef_names_ = vars(encoding), features.names
        self._intervals = model.intervals[..., first:] if self.inference else None
        self.location_, self.scale_ = columns.center, columns.scale
        self.clip_radius_, self.n_iter_ = model.radius, model.n_iter
        self.quality_, self.quality_noise_ = model.quality.value, model.quality.noise
        bare = [encoding.names[j] for j in encoding.pooled if not encoding.levels[j]]
        if bare:
            warn(
                f"No level of {list_columns(as_objects(bare))} was common enough to "
                "show through the noise, so the model ignores it. Give its `levels`, "
                "or a numeric dtype if it holds numbers.",
                PrivacyWarning,
            )

    def _settings(self, booleans: Array) -> ModelSettings:
        # As Python's own numbers: NumPy's would impose their precision.
        center, scale = self._given_units(len(booleans))
        bounds = self._given_bounds(len(booleans))
        radius, rate = self.clip_radius, self.learning_rate
        return ModelSettings(
            alpha=float(self.alpha),
            radius=self.radius and float(self.radius),
            clip=self.clip,
            clip_radius=None if isinstance(radius, str) else float(radius),
            moment=float(self.moment) if radius == "theory" else None,
            max_iter=None if self.max_iter == "auto" else int(self.max_iter),
            learning_rate=None if rate == "auto" else float(rate),
            precondition=bool(self.precondition),
            fit_intercept=bool(self.fit_intercept),
            center=center,
            scale=scale,
            bounds=np.where(booleans, [[-1], [1]], bounds),
            contamination=float(self.contamination),
            inference=bool(self.inference),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # On the few rows of scikit-learn's checks, privacy leaves little to learn.
        (tags.regressor_tags or tags.classifier_tags).poor_score = True
        return tags
