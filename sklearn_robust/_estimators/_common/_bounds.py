"""`bounds`: what a user knows that each column can hold."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ..._rows import Rows, check_names, check_vector
from ..._typing import Array
from ._nan_policy import named_columns


def check_bounds(bounds: Any, estimator: BaseEstimator, rows: Rows) -> Array:
    """As X holds them, or a float32 cell at its limit could round to outside it."""
    limits = given_limits(bounds, estimator, rows.d)
    with np.errstate(over="ignore"):
        return limits.astype(replace(rows, precise=False).exact_dtype).astype(float)


def given_limits(bounds: Any, estimator: BaseEstimator, d: int) -> Array:
    """The lower limits and the upper ones, from a pair or from a dict of pairs."""
    limits = np.full((2, d), [[-np.inf], [np.inf]])
    if isinstance(bounds, Mapping):
        for key, pair in bounds.items():
            limits[:, [_position(key, estimator, d)]] = _sides(pair, estimator, 1)
    elif bounds is not None:
        limits = _sides(bounds, estimator, d)
    if (wrong := ~(limits[0] <= limits[1])).any():
        raise ValueError(
            f"In `bounds`, the lower limit of {named_columns(estimator, wrong)} is NaN "
            "or over its upper one. A pair holds all the lower limits and then all the "
            "upper ones."
        )
    return limits


def _sides(pair: Any, estimator: BaseEstimator, d: int) -> Array:
    if hasattr(pair, "columns") or not hasattr(pair, "__len__") or len(pair) != 2:
        raise ValueError(
            "`bounds` must be a pair of the lower and the upper limits, or a dict from "
            "a column's name or position to its own pair."
        )
    sides = []
    for side, default in zip(pair, (-np.inf, np.inf), strict=True):
        check_names(side, estimator, "bounds")
        sides.append(
            check_vector(default if side is None else side, d, "bounds", False)
        )
    return np.array(sides)


def _position(key: Any, estimator: BaseEstimator, d: int) -> int:
    names = list(getattr(estimator, "feature_names_in_", []))
    if key in names:
        return names.index(key)
    if isinstance(key, Integral) and -d <= int(key) < d:
        return int(key)
    raise ValueError(f"`bounds` names the column {key!r}, which X doesn't have.")
