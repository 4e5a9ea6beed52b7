"""How many rows ε allows to be bad."""

import numpy as np

from ..._rows import Rows

# Removing εn bad rows can take this many times as many, with the honest ones near.
APART_SLACK = 1.2


def count_plausible(n_bad: float) -> float:
    """The most rows that can be found to stand apart if at most `n_bad` are bad."""
    return n_bad and APART_SLACK * n_bad + 1


def count_good(n: int, epsilon: float) -> int:
    """The fewest of n rows that are good. Rounding must not make 0.29 × 100 into 28."""
    return n - int(round(epsilon * n, 6))


def good_mass(rows: Rows, epsilon: float) -> float:
    """The least mass that is good. Bad rows are whole, if all the caps are."""
    if rows.caps is None or np.allclose(rows.caps, rows.caps.round(), 1e-12, 0):
        return rows.mass - int(round(epsilon * rows.mass, 6))
    return (1 - epsilon) * rows.mass
