"""Private labels, and the public ones that they are matched to, a row at a time."""

from collections.abc import Collection, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._rows import find_classes, in_memory
from .._sklearn import safe_indexing
from .._typing import Array
from ..privacy._internal import Cost, Ledger, least_count, private_levels

_GIVE = "Give the public labels as `classes`."


def as_stored(y: Any) -> Any:
    """Labels as objects. In an inferred dtype, one row's could change the others."""
    y = _column(y)
    for method in "to_list", "to_pylist", "tolist":  # polars, Arrow and pandas
        if hasattr(y, method) and getattr(y, "ndim", 1) == 1:
            y = getattr(y, method)()
    if not isinstance(y, Sequence):
        return y
    items = (v[0] if isinstance(v, list | tuple) and len(v) == 1 else v for v in y)
    return np.fromiter(items, object)


def positions(labels: Array, classes: Array) -> Array:
    """Each label's position among the classes, or −1."""
    places = {label: k for k, label in enumerate(classes.tolist())}

    def position(label: object) -> int:
        try:
            return places.get(label, -1)
        except (TypeError, ValueError):  # it can't be hashed, or compared
            return -1

    return np.array([position(label) for label in labels.tolist()])


def declared_levels(values: Any) -> list[Any] | None:
    """The values that a column's dtype allows, if it lists them.

    A polars Categorical and an Arrow dictionary list only what their rows held.
    """
    column = _column(values)
    dtype = getattr(column, "dtype", getattr(column, "type", None))  # or Arrow's
    if getattr(dtype, "name", None) == "category":  # narwhals has no word for pandas'
        return column.dtype.categories.tolist()
    boolean = str(dtype) in ("bool", "boolean")  # of the arrays that narwhals passes by
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        if isinstance(series.dtype, nw.Enum):
            return [*series.dtype.categories]
        boolean = series.dtype == nw.Boolean
    return [False, True] if boolean else None


def public_classes(given: Collection[Any] | None, y: Any) -> Array | None:
    """The classes that are given or declared, or None if they have to be selected."""
    if given is not None:
        return _sorted([*given], "`classes`")
    levels = declared_levels(y)
    return None if levels is None else _sorted(levels, "y's dtype")


def require_selection(cost: Cost, n: int) -> None:
    """Raise, before anything is spent, if two labels can't show among n units."""
    if not cost.selection_delta:
        raise ValueError(f"With delta=0, labels can't be selected privately. {_GIVE}")
    if n < 2 * (least := least_count(cost)):
        raise ValueError(
            f"At this cost, a label shows only if about {least} rows or people have "
            f"it, so n_samples={n} is too few to select two privately. {_GIVE}"
        )


def selected_classes(labels: Array, ledger: Ledger, delta: float) -> Array:
    """The classes that show among one label for each unit, for a share of δ."""
    shown = private_levels(labels, ledger, "classes", delta=delta)
    if len(shown) < 2:
        raise ValueError(
            "Fewer than two labels were common enough to show through the noise, as "
            f"happens with a rare class or a continuous target. {_GIVE}"
        )
    return _sorted(shown, "y")


def _column(y: Any) -> Any:
    y = in_memory(y, "y", masked=True)
    if (hasattr(y, "columns") or np.ma.isMaskedArray(y)) and y.shape[1:] == (1,):
        return safe_indexing(y, 0, axis=1)
    return y


def _sorted(labels: list[Any], name: str) -> Array:
    if np.array(labels).tolist() != labels:
        raise TypeError(f"The labels of {name} must be all numbers or all strings.")
    # Twice each, or scikit-learn warns that so many may be a regression target.
    return find_classes(np.array(labels * 2), name)
