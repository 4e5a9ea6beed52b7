"""The only code that knows how X is stored.

A *view* is a centred, scaled selection of the rows of X, which is never formed whole.
A row's *cap* is the number of rows that it counts as, from `sample_weight`. Its *mass*
is the part of that cap which a fit leaves it, and its *share* is mass over cap.
*Weights* are masses scaled to sum to 1.
"""

from ._blocks import BLOCK_SIZE, Threads, take_threads
from ._dense import LazyRows, Rows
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
from ._memory import require_memory
from ._people import People, check_groups, on_host
from ._pinning import pinned
from ._shuffling import reordered, secret_order
from ._updates import Stack, are_updates, series_as_frame
from ._validation import (
    as_column,
    as_rows,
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
    shifted,
)
