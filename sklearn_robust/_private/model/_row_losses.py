"""The scores that a private search can use, and what each takes from a held-out row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from ..._sco import predicted_labels
from ..._typing import Array


class Scoring(NamedTuple):
    """A model's `method`, and each row's loss from its output and its target.

    A label is given by its position. With no `losses`, the outputs are ranked.
    """

    method: str
    losses: Callable[[Array, Array], Array] | None


def _errors(scores: Array, y: Array) -> Array:
    return 1.0 * (predicted_labels(np.atleast_2d(scores.T)) != y)


def _log_losses(probabilities: Array, y: Array) -> Array:
    own = probabilities[np.arange(len(y)), y]
    return -np.log(np.maximum(own, np.finfo(float).eps)) * (y >= 0)


OF_CLASSIFIERS = {
    "accuracy": Scoring("decision_function", _errors),
    "neg_log_loss": Scoring("predict_proba", _log_losses),
    "roc_auc": Scoring("decision_function", None),
}
OF_REGRESSORS = {
    "neg_mean_squared_error": Scoring("predict", lambda found, y: (found - y) ** 2),
    "neg_mean_absolute_error": Scoring("predict", lambda found, y: abs(found - y)),
    "neg_mean_poisson_deviance": Scoring(
        "predict", lambda found, y: 2 * kl_div(y.clip(0), found)
    ),
}
