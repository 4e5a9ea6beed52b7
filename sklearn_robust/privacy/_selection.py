"""Which values of a private column are common enough to be named."""

from ast import literal_eval
from collections import Counter
from collections.abc import Iterable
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
    values: Iterable[object], ledger: Ledger, name: str, part: float = 1.0
) -> list[Any]:
    """The booleans, numbers and strings that show among one value for each unit.

    This takes a `part` of the cost's `selection_delta`, and that part of each look.
    """
    counts, shown = Counter(map(_spelling, values)), set[str]()
    for look in LOOKS:
        noisy = ledger.noisy_threshold(name, counts, part * look, part / len(LOOKS))
        shown |= noisy.keys()
        noise = ledger.deviation(histogram_sensitivity(1), part * look)
        unexplained = counts.total() - sum(noisy.values())
        if unexplained <= UNEXPLAINED * noise * sqrt(len(noisy)):
            break
    # Read back from the release, so that no row's own object or dtype is kept.
    return [*map(literal_eval, sorted(shown - {"None"}))]


def least_count(cost: Cost) -> int:
    """About how many units must share a value for it to show half of the time."""
    return threshold(1 / sqrt(LOOKS[-1] * cost.rho), cost.selection_delta / len(LOOKS))


def _spelling(value: object) -> str:
    """A literal that depends on this value alone, or "None" if it is no label."""
    if isinstance(value, np.generic):
        value = value.item()
    # NaN fails the comparison, and Python refuses to spell a vast integer.
    if (type(value) is int or type(value) is float) and abs(value) < 2**63:
        # One gap makes floats of a column of integers.
        return ascii(value if value % 1 else int(value))
    return ascii(value) if type(value) in (bool, str) else "None"
