"""The only code that knows how X is stored."""

from ._dense import Float64Rows, Rows
from ._fast import fast
from ._threads import take_threads
from ._validation import (
    check_labels,
    check_rows,
    check_target,
    check_vector,
    find_classes,
)

__all__ = [
    "Float64Rows",
    "Rows",
    "check_labels",
    "check_rows",
    "check_target",
    "check_vector",
    "fast",
    "find_classes",
    "take_threads",
]
