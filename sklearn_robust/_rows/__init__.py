"""The only code that knows how X is stored.

A *view* is a centred, scaled selection of the rows of X, which is never formed whole.
A row's *cap* is the number of rows that it counts as, from `sample_weight`. Its *mass*
is the part of that cap which a fit leaves it, and its *share* is mass over cap.
*Weights* are masses scaled to sum to 1.
"""

from ._blocks import BLOCK_SIZE
from ._dense import Rows
from ._device import is_foreign, like, to_host
from ._dtypes import column_names, frame_columns, is_frame, is_pandas, kind_of
from ._encoding import numeric_view
from ._entries import (
    LARGEST,
    Block,
    bounded,
    careful_norms,
    clip_columns,
    column_counts,
    dense,
    group_sums,
    largest,
    map_columns,
    map_entries,
    row_squares,
    scale_columns,
    side_by_side,
    with_column,
)
from ._gaps import MAX_NAMED, Gaps, gap_policy, is_missing, list_columns
from ._incomplete import IncompleteRows, omitting_nan
from ._kinds import as_rows, shifted
from ._labels import series_as_frame
from ._lazy import LazyRows
from ._memory import require_memory
from ._people import People, check_groups, on_host
from ._pinning import pinned
from ._shuffling import reordered, secret_order
from ._threads import Threads, take_threads
from ._updates import Stack, are_updates
from ._validation import (
    as_column,
    boolean_columns,
    check_labels,
    check_names,
    check_rows,
    check_target,
    check_vector,
    check_weights,
    find_classes,
    in_memory,
    naming_columns,
)

__all__ = [
    "BLOCK_SIZE",
    "LARGEST",
    "MAX_NAMED",
    "Block",
    "Gaps",
    "IncompleteRows",
    "LazyRows",
    "People",
    "Rows",
    "Stack",
    "Threads",
    "are_updates",
    "as_column",
    "as_rows",
    "boolean_columns",
    "bounded",
    "careful_norms",
    "check_groups",
    "check_labels",
    "check_names",
    "check_rows",
    "check_target",
    "check_vector",
    "check_weights",
    "clip_columns",
    "column_counts",
    "column_names",
    "dense",
    "find_classes",
    "frame_columns",
    "gap_policy",
    "group_sums",
    "in_memory",
    "is_foreign",
    "is_frame",
    "is_missing",
    "is_pandas",
    "kind_of",
    "largest",
    "like",
    "list_columns",
    "map_columns",
    "map_entries",
    "naming_columns",
    "numeric_view",
    "omitting_nan",
    "on_host",
    "pinned",
    "reordered",
    "require_memory",
    "row_squares",
    "scale_columns",
    "secret_order",
    "series_as_frame",
    "shifted",
    "side_by_side",
    "take_threads",
    "to_host",
    "with_column",
]
