"""What the private regressor and classifier share."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._private_mean import Cut, passing
from ..._private_model import Panel, PrivateModel, Screen, Settings, private_model
from ..._rows import as_rows, check_rows
from ..._sco import Loss
from ..._sklearn import Interval, StrOptions
from ..._typing import Array
from ...privacy import PrivacyWarning
from ...privacy._internal import Cost
from .._common import LinearModel
from ._base import MODERATE, NO_FILTER, PrivateEstimator
from ._labels import positions, require_selection, selected_classes

_TOO_FEW = {
    "filter": NO_FILTER,
    "scale": "the columns had to share one scale (give `bounds`, or `center` and "
    "`scale`)",
    "columns": "most columns were left out, as no variation showed in them (see "
    "`scale_`, and give `bounds` or a boolean dtype)",
    "target": "no variation showed in the target, so the model may be no better than "
    "a constant",
}
_PROBLEMS = {
    "labels": "By a released count, over a tenth of the rows have a label that is not "
    "in `classes`, and were ignored. Check the labels' spelling and type, or give "
    "`classes` if some were too rare to be selected.",
    "quality": "This model may be no better than a constant: its released `quality_` "
    "is {0.value:.2f} ± {0.noise:.2f}. If the columns do predict the target, raise "
    "`epsilon`, use fewer of them, relax any penalty, or drop loose `bounds`.",
}


class PrivateLinearModel(PrivateEstimator, LinearModel, ABC):
    """Fits a linear model by private descent."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **PrivateEstimator._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "radius": [MODERATE, None],
        "max_iter": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "learning_rate": [StrOptions({"auto"}), MODERATE],
        "bounds": [tuple, list, np.ndarray, None],
        "precondition": ["boolean"],
        "fit_intercept": ["boolean"],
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
    bounds: Any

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
        array = check_rows(X, self)
        raw, targets = as_rows(array, precise=True), self._targets(y, array)
        rows = Screen(**self._units).screened(raw, targets)
        return passing(rows, [Cut(**cut) for cut in self._cuts])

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
        X: Any,
        booleans: Array,
        y: Array,
        loss: Loss | None,
        labels: ArrayLike | None,
        groups: ArrayLike | None,
        weights: Array | None = None,
    ) -> PrivateModel:
        """With no `loss`, y holds raw labels, whose classes are yet to be selected."""
        settings = self._settings(booleans)
        size = (loss.n_outputs if loss else 1) * (X.shape[1] + 1)
        panel, unit = None, "row"
        if groups is not None:
            if self.contamination:
                raise ValueError(
                    "A model's filter judges single rows, so `contamination` can't be "
                    "used with `groups`."
                )
            if weights is not None:
                raise ValueError(
                    "With `groups` the number of rows is private, so they can't have "
                    "a `public_weight`."
                )
            panel, unit = Panel.of(groups, X, y, size, self.random_state), "person"
            X, y = panel.X[panel.people.firsts], panel.y[panel.people.firsts]
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        if loss is None:
            cost = Cost.of(self.epsilon, self.delta, self.rho, selects=True)
            require_selection(cost, len(y))
        with self._spending(X, labels, size, unit, loss is None) as spending:
            rows, ledger, sources, order = spending
            y, weights = y[order], weights[order]
            if loss is None:
                self.classes_ = selected_classes(y, ledger)
                y, loss = positions(y, self.classes_), self._loss()
                panel = panel and replace(panel, y=positions(panel.y, self.classes_))
            terms = weights / weights.mean(), loss, ledger, settings, sources, panel
            model = private_model(rows, y, *terms)
        too_few = [_TOO_FEW[name] for name in model.problems if name in _TOO_FEW]
        self._warn_if_too_few(rows, too_few)
        for name in sorted(_PROBLEMS.keys() & model.problems):
            message = _PROBLEMS[name].format(model.quality)
            warnings.warn(message, PrivacyWarning, stacklevel=4)
        # Plain dictionaries, so that a pickle names no private class.
        self._units, self._cuts = vars(model.screen), [vars(cut) for cut in model.cuts]
        self.location_ = model.center
        self.scale_ = model.scale
        self.clip_radius_ = model.radius
        self.n_iter_ = model.n_iter
        self.quality_, self.quality_noise_ = model.quality.value, model.quality.noise
        return model

    def _settings(self, booleans: Array) -> Settings:
        # As Python's own numbers: NumPy's would impose their precision.
        center, scale = self._given_units(len(booleans))
        pair = (-np.inf, np.inf) if self.bounds is None else self.bounds
        bounds = self._given_bounds(pair, len(booleans), finite=False)
        radius, rate = self.clip_radius, self.learning_rate
        return Settings(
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
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # On the few rows of scikit-learn's checks, privacy leaves little to learn.
        (tags.regressor_tags or tags.classifier_tags).poor_score = True
        return tags
