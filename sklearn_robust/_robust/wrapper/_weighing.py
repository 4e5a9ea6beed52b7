"""The rows' weights from a weigher, for a target of any number of columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import has_fit_parameter

from ..._rows import check_labels, check_weights, in_memory, numeric_view, to_host
from ..._typing import Array, Progress, Seed
from ..._warnings import warn
from ..mean import SUPPORT_SHARE
from ._cross_fitting import Wrapped, explained
from ._mending import mended


@dataclass(frozen=True)
class Weighed:
    """The `wrapped` with any `wild` cells mended, and each target's fitted weigher."""

    wrapped: Wrapped
    fits: list[Any]
    weights: Array
    support: Array
    wild: Any
    limits: Array


def weigh(
    wrapped: Wrapped,
    weigher: BaseEstimator,
    sample_weight: Any,
    *,
    give_back: bool,
    seed: Seed,
    progress: Progress,
) -> Weighed:
    """Weigh the rows, mend the cells, and give back what the estimator predicts."""
    allow_nan = getattr(weigher, "nan_policy", None) == "omit"
    view, sources = numeric_view(wrapped.X, seed, allow_nan=allow_nan)
    given = check_weights(sample_weight, view)
    fits, weights, support = _by_target(weigher, view, wrapped.y, given)
    labels, epsilon = np.zeros(len(weights), int), getattr(weigher, "epsilon", 0)
    if len(fits) == 1 and hasattr(fits[0], "classes_"):
        labels = np.searchsorted(fits[0].classes_, check_labels(wrapped.y, view))
    models = (fit for fit in fits if is_classifier(fit) or is_regressor(fit))
    verdicts = [
        fit.outlying_cells_ for fit in models if hasattr(fit, "outlying_cells_")
    ]
    X, view, kept, wild, limits = mended(
        wrapped.X, view, sources, given, labels, epsilon, seed, verdicts
    )
    wrapped, weights, support = replace(wrapped, X=X), weights * kept, support & kept
    progress(f"kept {support.sum()} of {len(support)} rows")

    full = kept * (1.0 if given is None else given)
    if give_back and (weights < full).any():
        back = explained(wrapped, view, fits, weights, full, seed)
        progress(f"gave back {back.sum()} rows that the estimator predicts")
        weights, support = np.where(back, full, weights), support | back
    return Weighed(wrapped, fits, weights, support, wild, limits)


def _by_target(
    weigher: BaseEstimator, X: Any, y: Any, full: Array | None
) -> tuple[list[Any], Array, Array]:
    """A fitted weigher for each target, and the weights and support that all leave."""
    told = full if has_fit_parameter(weigher, "sample_weight") else None
    params = {} if told is None else {"sample_weight": told}
    fits = [clone(weigher).fit(X, target, **params) for target in _targets(weigher, y)]
    shares, supports = zip(*(_kept(fit, X.shape[0], told) for fit in fits), strict=True)
    full = np.ones(X.shape[0]) if full is None else full
    weights, support = full * np.min(shares, 0), np.all(supports, 0) & (full > 0)
    if len(fits) > 1 and 2 * weights.sum() < full.sum():
        warn(
            f"The {len(fits)} columns of y find different rows bad, and together they "
            "leave under half of the weight. Fit one Reweighted for each, as with "
            "MultiOutputRegressor.",
            ConvergenceWarning,
        )
    return fits, weights, support


def _targets(weigher: BaseEstimator, y: Any) -> list[Any]:
    """The columns of y, if the weigher judges by a target."""
    y = y.toarray() if sparse.issparse(y) else in_memory(y, "y")
    table = np.asarray(y)
    if table.ndim != 2 or not (is_classifier(weigher) or is_regressor(weigher)):
        return [y]
    # A label that no row has, or that all have, says nothing of any.
    columns = [c for c in table.T if is_regressor(weigher) or (c != c[:1]).any()]
    return columns or [y]


def _kept(fitted: Any, n: int, told: Array | None) -> tuple[Array, Array]:
    """Each row's share of its full weight, and the mask of those that count as kept."""
    weights = np.asarray(to_host(getattr(fitted, "weights_", [])), dtype=float)
    if weights.shape != (n,):
        raise TypeError(
            f"`weigher` must fit `weights_`, with one for each of the {n} rows; "
            f"{type(fitted).__name__} fitted {weights.size}."
        )
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise ValueError(
            "The weigher's `weights_` must be finite, not negative, and not all zero."
        )
    if told is not None:
        weights = weights / np.where(told > 0, told, np.inf)
    # The division must not leave a row a hair short of its full weight.
    shares = (weights / weights.max()).round(12)
    support = to_host(getattr(fitted, "support_", shares >= SUPPORT_SHARE))
    return shares, np.asarray(support, dtype=bool)
