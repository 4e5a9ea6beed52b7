"""Warnings that point at the user's own line."""

import warnings
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

# scikit-learn's decorators and `contextlib` lie between a user's call and our code.
WITHIN = "sklearn_robust", "sklearn", "contextlib"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first frame outside this package. Python 3.12 can do so itself."""
    packages = (
        frame.f_globals.get("__name__", "").partition(".")[0]
        for frame, _ in walk_stack(currentframe())
    )
    depth = sum(1 for _ in takewhile(WITHIN.__contains__, packages))
    warnings.warn(message, category, stacklevel=depth + 1)
