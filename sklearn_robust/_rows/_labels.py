"""Matching pandas objects by their labels, whatever order each holds them in."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._dtypes import is_pandas


def aligned(values: Sequence[Any], names: Sequence[str]) -> list[Any]:
    """The values, with labels in the usual order. `names` are for an error."""
    labelled = {i: value for i, value in enumerate(values) if is_pandas(value)}
    first = next(iter(labelled.values()), None)
    if all(_in_one_order(value, first) for value in labelled.values()):
        return list(values)
    # As any one may be bad, the first has no say of its own.
    sets = {i: (v.shape, *map(_label_set, v.axes)) for i, v in labelled.items()}
    common = Counter(sets.values()).most_common(1)[0][0]
    usual = next(labelled[i] for i in sets if sets[i] == common)
    for i, value in enumerate(values):
        if i not in labelled:
            problem = "has no labels, and the others' labels are not all in one order"
        elif _in_one_order(value, usual) or (sets[i] == common and _unique(usual)):
            continue
        else:
            problem = _difference(value, usual)
        raise ValueError(f"{names[i]} {problem}.")
    return [v if _in_one_order(v, usual) else v.reindex_like(usual) for v in values]


def series_as_frame(X: Any) -> tuple[Any, Any]:
    """A list of Series as a frame, and one of its rows. Anything else, and None."""
    if not isinstance(X, list | tuple) or not any(map(is_pandas, X)):
        return X, None
    if any(getattr(row, "ndim", 1) != 1 for row in X):
        return X, None
    rows = aligned(X, [f"Row {i} of X" for i in range(len(X))])
    first = next(filter(is_pandas, rows))
    for i, row in enumerate(rows):
        if np.shape(row) != first.shape:
            raise ValueError(f"Row {i} of X lacks one entry for each of the labels.")
    table = np.ma.stack([np.asanyarray(row) for row in rows])
    # scikit-learn refuses a frame with repeated names.
    names = first.index if _unique(first) else None
    return type(first.to_frame())(table, columns=names), first


def _in_one_order(one: Any, other: Any) -> bool:
    return one.ndim == other.ndim and all(
        a.equals(b) for a, b in zip(one.axes, other.axes, strict=True)
    )


def _unique(value: Any) -> bool:
    return all(axis.is_unique for axis in value.axes)


def _label_set(axis: Any) -> frozenset[Any]:
    # A set would tell one NaN from another.
    return frozenset(None if str(label) == "nan" else label for label in axis)


def _difference(own: Any, usual: Any) -> str:
    for mine, theirs in zip(own.axes, usual.axes, strict=False):
        if lacking := theirs[~theirs.isin(mine)].tolist():
            return f"lacks the label {lacking[0]!r}, which most others have"
        if extra := mine[~mine.isin(theirs)].tolist():
            return f"has the label {extra[0]!r}, which most others lack"
    cause = "labels are repeated" if own.ndim == usual.ndim else "their axes differ"
    return f"can't be aligned with the others, as {cause}"
