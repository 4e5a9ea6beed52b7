"""How well a point serves as the mean of rows that may themselves be contaminated."""

import numpy as np

from ..._rows import Rows
from ..._typing import Array
from ...sdp._internal import Engine
from ..columns import screen

# Fixed, so that the score depends on no parameter that is being tuned, and large, so
# that it holds for any ε that could be.
TRIMMED_SHARE = 0.45
# The solver's gap, and so the smallest difference between scores that means anything.
TOL, MAX_ITER = 0.01, 2000


def least_second_moment(raw: Rows, point: Array) -> float:
    """The value of (3.2) at a point, in the rows' own robust column scales.

    By Lemma 3.1 it is about the good rows' variance plus the squared distance from
    the point to their mean.
    """
    # One seed for all, so that candidates differ by their points alone.
    rng = np.random.default_rng(0)
    scale = screen(raw, TRIMMED_SHARE, rng).scale
    engine = Engine(raw.about(point).divided_by(scale), "auto", rng)
    found = engine.solve(max((1 - TRIMMED_SHARE) * raw.mass, 1), TOL, MAX_ITER)
    return found.upper * found.unit * found.unit
