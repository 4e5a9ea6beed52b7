"""Which values of a private column are common enough to be named."""

from ast import literal_eval
from collections import Counter
from collections.abc import Iterable
from itertools import repeat
from math import sqrt
from typing import Any

import numpy as np

from ._accounting import Cost
from ._ledger import Ledger, histogram_sensitivity, threshold

# The shares of the cost for a first look, and for a second if it left rows unexplained.
# At ε = 1 they show values with 260 and 105 rows, and a model can use none rarer.
LOOKS = 0.04, 0.25
# Noise alone leaves this many deviations of rows unexplained in one fit of fifteen. A
# needless second look adds a sixth to a model's noise, and a missed one loses a class.
UNEXPLAINED = 1.5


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
    each = (part if delta is None else delta) / len(LOOKS)
    for look in LOOKS:
        noisy = ledger.noisy_threshold(name, counts, part * look, each)
        shown |= noisy
        noise = ledger.deviation(histogram_sensitivity(1), part * look)
        unexplained = counts.total() - sum(noisy.values())
        if unexplained <= UNEXPLAINED * noise * sqrt(len(noisy)):
            break
    # Read back from the release, so that no row's own object or dtype is kept.
    return [
        literal_eval(key) for key, _ in Counter(shown).most_common() if key != "None"
    ]


def least_count(cost: Cost) -> int:
    """About how many units must share a value for it to show half of the time."""
    return threshold(1 / sqrt(LOOKS[-1] * cost.rho), cost.selection_delta / len(LOOKS))


def _spelling(value: object) -> str:
    """A literal that depends on this value alone, or "None" if it is no label."""
    if isinstance(value, np.generic):
        value = value.item()
    # NaN fails the comparison, and Python refuses to spell a vast integer.
    if (type(value) is int or type(value) is float) and abs(value) < 2**64:
        # One gap makes floats of a column of integers.
        return ascii(value if value % 1 else int(value))
    return ascii(value) if type(value) in (bool, str) else "None"
