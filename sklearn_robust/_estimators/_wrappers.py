"""The Pipelines and TransformedTargetRegressors around a search's private model.

They are run on all the rows at once, and alike before and after the charge. So what
they refuse is refused at no cost, and no held-out row meets them alone.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from .._typing import Array
from ._private_linear import PrivateLinearModel


def model_in(estimator: Any) -> PrivateLinearModel:
    """The last step, which `check_pipeline` allows to be the only private one."""
    model = _layers(estimator)[-1]
    if not isinstance(model, PrivateLinearModel):
        raise ValueError(
            "The estimator must hold exactly one private step, a PrivateSCORegressor "
            "or a PrivateSCOClassifier, at the end of any Pipelines and "
            "TransformedTargetRegressors."
        )
    return model


def to_model(estimator: Any, **params: Any) -> dict[str, Any]:
    """Arguments of the model's `fit`, named for the estimator's without routing."""
    pipelines = (layer for layer in _layers(estimator) if type(layer) is Pipeline)
    prefix = "".join(f"{pipeline.steps[-1][0]}__" for pipeline in pipelines)
    return {prefix + name: value for name, value in params.items()}


def _layers(estimator: Any) -> list[Any]:
    """From the outside in. A subclass could do anything, and counts as no wrapper."""
    if type(estimator) is Pipeline:
        return [estimator, *_layers(estimator.steps[-1][1])]
    if type(estimator) is TransformedTargetRegressor:
        return [estimator, *_layers(estimator.regressor)]
    return [estimator]


class _Tap(DummyRegressor):
    def fit(self, X: Any, y: Any) -> Self:
        self.input_ = X, y
        return self


@dataclass(frozen=True)
class Unwrapped:
    """What reaches the model, and the `transformers` of its target, innermost first."""

    X: Any
    y: Any
    transformers: list[Any]

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any) -> Self:
        transformers: list[Any] = []
        for layer in _layers(clone(estimator))[:-1]:
            if type(layer) is Pipeline:
                layer.steps[-1] = layer.steps[-1][0], _Tap()
                X, y = layer.fit(X, y)[-1].input_
            else:
                X, y = layer.set_params(regressor=_Tap()).fit(X, y).regressor_.input_
                transformers.insert(0, layer.transformer_)
        X, y = indexable(X, y)
        return cls(X, y, transformers)

    def restored(self, predictions: Array) -> Array:
        """The model's predictions in the units of y, or NaN where there are none."""
        with config_context(assume_finite=True):  # which saves most of the halving
            for transformer in self.transformers:
                predictions = _inverted(transformer, predictions)
        return predictions


def _inverted(transformer: Any, values: Array) -> Array:
    """No error gets out, as it would show a row. Halving finds the ones at fault."""
    try:
        inverse = transformer.inverse_transform(values[:, None].copy())
        return np.asarray(inverse, float).reshape(values.shape)
    except Exception:
        if len(values) == 1:
            return np.array([np.nan])
    halves = np.array_split(values, 2)
    return np.concatenate([_inverted(transformer, half) for half in halves])
