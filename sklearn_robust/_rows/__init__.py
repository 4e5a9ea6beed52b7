"""The only code that knows how X is stored.

A *view* is a centred, scaled selection of the rows of X, which is never formed whole.
A row's *cap* is the number of rows that it counts as, from `sample_weight`. Its *mass*
is the part of that cap which a fit leaves it, and its *share* is mass over cap.
*Weights* are masses scaled to sum to 1.
"""

from ._dense import Rows
from ._device import is_foreign, like, to_host
from ._encoding import numeric_view
from ._fast import fast
from ._incomplete import IncompleteRows, omitting_nan
from ._kinds import as_rows, shifted
from ._lazy import LazyRows
from ._memory import require_memory
from ._people import People, on_host
from ._pinning import pinned
from ._threads import take_threads
from ._updates import Stack, are_updates
from ._validation import (
    boolean_columns,
    check_labels,
    check_names,
    check_rows,
    check_target,
    check_vector,
    check_weights,
    find_classes,
    in_memory,
)

__all__ = [
    "IncompleteRows",
    "LazyRows",
    "People",
    "Rows",
    "Stack",
    "are_updates",
    "as_rows",
    "boolean_columns",
    "check_labels",
    "check_names",
    "check_rows",
    "check_target",
    "check_vector",
    "check_weights",
    "fast",
    "find_classes",
    "in_memory",
    "is_foreign",
    "like",
    "numeric_view",
    "omitting_nan",
    "on_host",
    "pinned",
    "require_memory",
    "shifted",
    "take_threads",
    "to_host",
]
