"""What the two public solvers share: their arguments, and their warning."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._random import make_rng
from .._rows import as_rows, check_vector, take_threads
from .._sklearn import Interval, StrOptions
from .._typing import Array, Seed
from .._warnings import warn
from ._engine import Engine

CONSTRAINTS = {
    "X": ["array-like", "sparse matrix"],
    "center": ["array-like", Real],
    "epsilon": [Interval(Real, 0, 1, closed="left")],
    "tol": [Interval(Real, 0, 1, closed="neither")],
    "max_iter": [Interval(Integral, 1, None, closed="left")],
    "backend": [StrOptions({"auto", "gram", "kernel", "krylov"})],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
}


@contextmanager
def open_engine(
    array: Any,
    center: ArrayLike,
    backend: str,
    n_jobs: int | None,
    seed: Seed,
    caps: Array | None = None,
) -> Iterator[Engine]:
    """Hold the threads while an engine works on checked rows with a positive cap."""
    # Left in float64: rounding it to the dtype of X would change the problem.
    point = check_vector(center, array.shape[1], "center")
    with take_threads(n_jobs) as threads:
        rows = replace(as_rows(array, threads).weighted(caps), center=point)
        yield Engine(rows, backend, make_rng(seed))


def check_gap(upper: float, lower: float, tol: float) -> bool:
    """Whether the bounds are within `tol`, with a warning if they are not."""
    if upper <= lower * (1 + tol):
        return True
    warn(
        f"The solver stopped with a gap of {1 - lower / upper:.2g}, above tol={tol}. "
        "Both solutions are feasible. Raise `max_iter` or `tol` to close the gap.",
        ConvergenceWarning,
    )
    return False


def read_only(array: Array) -> Array:
    """The array, locked so that a frozen result stays as it was certified."""
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array
