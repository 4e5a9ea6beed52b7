"""Giving weight back to rows that are unusual only to a linear model.

A non-linear regressor predicts such rows from the others, which it can't do for errors
and scattered poison. Nor can it reach bad rows that lie among good ones without missing
those by as much. With the rows back, it must beat the best linear fit, which a linear
regressor can't. It must also beat a constant on the rows that kept their weight, which
limits what a cluster of poison gains by posing as structure.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import KFold
from sklearn.utils import indexable

from ..._sklearn import safe_indexing
from ..._typing import Array, Seed
from ..mean import SUPPORT_SHARE

# With fewer, a fold's fit lacks half of each rare kind of row. More cost more fits.
N_FOLDS = 3
# A row is explained if its residual shrinks to this share of the linear one.
EXPLAINED = 0.5
# A sharp step in the target costs any model the rows at its edge: about this share.
EDGE_SHARE = 0.005


@dataclass(frozen=True)
class Wrapped:
    """An estimator and its rows, as they were given.

    It is `weighted` if all of it takes weights. It is `routed` if the user's weights
    go to the steps that request them, and so the bad rows must be kept from the rest.
    """

    estimator: BaseEstimator
    X: Any
    y: Any
    weighted: bool = False
    routed: bool = False

    def fit(self, weights: Array, support: Array) -> Any:
        """A clone, fitted with the weights, if `weighted`, or to the support."""
        kept, params = self, {"sample_weight": weights.copy()}
        if not self.weighted:
            kept = self.take(np.flatnonzero(support))
            params = {"sample_weight": weights[support]} if self.routed else {}
        # Nobody has requested our own weights, so routing would refuse them.
        with config_context(enable_metadata_routing=self.routed):
            return clone(self.estimator).fit(kept.X, kept.y, **params)

    def take(self, index: Array) -> "Wrapped":
        arrays = indexable(self.X, self.y)
        X, y = (a if a is None else safe_indexing(a, index) for a in arrays)
        return replace(self, X=X, y=y)

    def held_out(self, weights: Array, full: Array, seed: Seed) -> Array:
        """Each row's prediction from the other folds, a column for each output."""
        folds = list(KFold(N_FOLDS, shuffle=True, random_state=seed).split(weights))
        support = weights > SUPPORT_SHARE * full
        parts = [
            self.take(train)
            .fit(weights[train], support[train])
            .predict(self.take(test).X)
            for train, test in folds
        ]
        order = np.argsort(np.concatenate([test for _, test in folds]))
        return np.concatenate(parts).reshape(len(weights), -1)[order]


@np.errstate(over="ignore", invalid="ignore")  # a wild target explains nothing
def explained(
    wrapped: Wrapped,
    view: Any,
    weighers: list[Any],
    weights: Array,
    full: Array,
    seed: Seed,
) -> Array:
    """The mask of rows to give their `full` weight, which the weighers cut."""
    y = np.asarray(wrapped.y, dtype=float).reshape(len(weights), -1)
    center = np.average(y, 0, weights)
    units = np.hypot.reduce((y - center)[weights > 0], axis=0)

    def losses(predictions: Array) -> Array:
        residuals = (y - predictions) / np.where(units > 0, units, 1)
        return np.nan_to_num(np.sum(residuals**2, axis=1), nan=np.inf)

    def linear_losses(models: Iterable[Any]) -> Array:
        return losses(np.column_stack([model.predict(view) for model in models]))

    try:
        own = losses(wrapped.held_out(full, full, seed))
        back = _mended(own, linear_losses(weighers), weights, full)
        if not back.any():
            return back
        raised = np.where(back, full, weights)
        own = losses(wrapped.held_out(raised, full, seed))
    except ValueError:  # as when a fold lacks a category that an encoder then meets
        return np.zeros(len(y), dtype=bool)
    untrimmed = clone(weighers[0]).set_params(epsilon=0, verbose=0)
    plain = linear_losses(clone(untrimmed).fit(view, t, raised) for t in y.T)
    inner = weights * (own <= np.quantile(own[weights > 0], 1 - EDGE_SHARE))
    harmless = inner @ own < inner @ losses(center)
    return back & (harmless and raised @ own < raised @ plain)


def _mended(own: Array, linear: Array, weights: Array, full: Array) -> Array:
    """The cut rows whose `own` loss is far below the `linear` one, if few rows pay."""
    mended = (weights < full) & (own < EXPLAINED**2 * linear)
    if not mended.any():
        return mended
    large = own > EXPLAINED**2 * np.median(linear[mended])
    broken = large & (linear < EXPLAINED**2 * own)
    return mended & (2 * weights @ broken < full @ mended)
