"""Type aliases shared by every layer."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.RandomState | None
Progress: TypeAlias = Callable[[str], None]


def silent(message: str) -> None:
    """The progress report that goes nowhere."""
