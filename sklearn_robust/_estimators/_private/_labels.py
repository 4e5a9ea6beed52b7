"""Private labels, matched to public ones so that no row's affects another's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._rows import in_memory
from ..._sklearn import safe_indexing
from ..._typing import Array


def as_stored(y: Any) -> Any:
    """Labels as objects. In an inferred dtype, one row's could change the others."""
    y = in_memory(y, "y", masked=True)
    if (hasattr(y, "columns") or np.ma.isMaskedArray(y)) and y.shape[1:] == (1,):
        y = safe_indexing(y, 0, axis=1)
    for method in "to_list", "to_pylist", "tolist":  # polars, Arrow and pandas
        if hasattr(y, method) and getattr(y, "ndim", 1) == 1:
            y = getattr(y, method)()
    return np.fromiter(y, object) if isinstance(y, Sequence) else y


def positions(labels: Array, classes: Array) -> Array:
    """Each label's position among the classes, or −1."""
    places = {label: k for k, label in enumerate(classes.tolist())}

    def position(label: object) -> int:
        if isinstance(label, list | tuple) and len(label) == 1:
            label = label[0]
        try:
            return places.get(label, -1)
        except (TypeError, ValueError):  # it can't be hashed, or compared
            return -1

    return np.array([position(label) for label in labels.tolist()])
