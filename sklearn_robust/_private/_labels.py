"""Private labels: matching them to public ones, and selecting those that are common."""

from ast import literal_eval
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from math import sqrt
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._rows import find_classes, in_memory
from .._sklearn import safe_indexing
from .._typing import Array
from ..privacy._internal import Cost, Ledger, histogram_sensitivity, threshold
from ._shares import LIKELY, SHARES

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
    # So many units must share a label for it to show half of the time.
    scale = 1 / sqrt(SHARES["more_labels"] * cost.rho)
    if n < 2 * (least := threshold(scale, cost.selection_delta / 2)):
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


def private_levels(
    values: Iterable[object],
    ledger: Ledger,
    name: str,
    part: float = 1.0,
    delta: float | None = None,
    sizes: Iterable[int] | None = None,
) -> list[Any]:
    """The booleans, numbers and strings that show among one value for each unit.

    The commonest come first. This takes a `part` of each look, and as much of the
    cost's `selection_delta` unless that share is given as `delta`. With `sizes`, each
    value stands for so many units.
    """
    counts, shown = Counter[str](), dict[str, int]()
    for value, size in zip(values, repeat(1) if sizes is None else sizes, strict=False):
        if size:  # a value that no unit has must have no chance to show
            counts[_spelling(value)] += size
    each = (part if delta is None else delta) / 2
    for look in SHARES["labels"], SHARES["more_labels"]:
        noisy = ledger.noisy_threshold(name, counts, part * look, each)
        shown |= noisy
        noise = ledger.deviation(histogram_sensitivity(1), part * look)
        unexplained = counts.total() - sum(noisy.values())
        # A needless second look adds a sixth to a model's noise, and a missed one loses
        # a class.
        if unexplained <= LIKELY * noise * sqrt(len(noisy)):
            break
    # Read back from the release, so that no row's own object or dtype is kept.
    return [
        literal_eval(key) for key, _ in Counter(shown).most_common() if key != "None"
    ]


def _spelling(value: object) -> str:
    """A literal that depends on this value alone, or "None" if it is no label."""
    if isinstance(value, np.generic):
        value = value.item()
    # NaN fails the comparison, and Python refuses to spell a vast integer.
    if (type(value) is int or type(value) is float) and abs(value) < 2**64:
        # One gap makes floats of a column of integers.
        return ascii(value if value % 1 else int(value))
    return ascii(value) if type(value) in (bool, str) else "None"
