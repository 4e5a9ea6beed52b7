"""Predictions of a fitted linear model, private or robust."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..._rows import Rows, as_rows, check_rows
from ..._sco import LOG_LINK_LOSSES, predicted_labels
from ..._sklearn import Interval
from ..._typing import Array

LOSS_CONSTRAINTS = {
    "quantile": [Interval(Real, 0, 1, closed="neither")],
    "power": [Interval(Real, 1, 2, closed="both")],
}


class LinearModel(BaseEstimator):
    """A model with a `coef_` and an `intercept_`."""

    coef_: Array
    intercept_: Array | float
    loss: object

    def _rows_to_predict(self, X: ArrayLike) -> Rows:
        return as_rows(check_rows(X, self), precise=True)

    def _raw_predictions(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows = self._rows_to_predict(X)
        raw = rows.project(np.atleast_2d(self.coef_)).T + self.intercept_
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(RegressorMixin, LinearModel):
    """A linear model of one target."""

    power: float
    _largest_raw: float = np.inf

    def predict(self, X: ArrayLike) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Any rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            ``X @ coef_ + intercept_``, or its exponential for a loss with a log link.
        """
        raw = self._raw_predictions(X)
        if self.loss in LOG_LINK_LOSSES:
            return np.exp(np.minimum(raw, self._largest_raw))
        return raw

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in LOG_LINK_LOSSES
        return tags


class LinearClassifier(ClassifierMixin, LinearModel):
    """A linear model with one score for two classes, and otherwise one for each."""

    classes_: Array

    def decision_function(self, X: ArrayLike) -> Array:
        """Score each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Any rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the score of ``classes_[1]``.
        """
        return self._raw_predictions(X)

    def predict(self, X: ArrayLike) -> Array:
        """Predict the class with the highest score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Any rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Members of `classes_`.
        """
        best = predicted_labels(np.atleast_2d(self.decision_function(X).T))
        return self.classes_[best]

    @available_if(lambda self: self.loss == "log_loss")
    def predict_proba(self, X: ArrayLike) -> Array:
        """Give each class's probability. Only the log loss has them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Any rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return expit(np.column_stack([-scores, scores]))
        return softmax(scores, axis=1)
