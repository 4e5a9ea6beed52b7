"""From what users hold to a checked array, and the view that reads it in place."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
    validate_data,
)

from .._sklearn import get_namespace_and_device
from .._typing import Array
from ._blocks import Threads
from ._dense import Rows
from ._device import CopiedRows, DeviceRows, is_foreign, like, to_host
from ._dtypes import (
    NUMERIC,
    column_kinds,
    column_names,
    frame_columns,
    is_frame,
    kind_of,
)
from ._entries import map_entries
from ._gaps import (
    Gaps,
    columns_of,
    gap_policy,
    gaps_as_nan,
    is_gap,
    is_masked,
    refuse_gaps,
)
from ._memory import require_memory, require_working_memory
from ._sparse import SparseRows
from ._updates import Stack

# Kept as they are and converted a block at a time. Anything else becomes the first.
_DTYPES = [np.dtype(code) for code in "dfe?" + np.typecodes["AllInteger"]]
_NOT_NUMBERS = {"dates", "time spans", "nested values", "text"}


def is_dask(X: object) -> bool:
    """Whether X is a Dask collection, without importing Dask to find out."""
    return hasattr(X, "__dask_graph__")


def as_rows(X: Any, threads: Threads | None = None, *, precise: bool = False) -> Rows:
    """The view of an array that `check_rows` returned."""
    kind: type[Rows] = Rows
    if sparse.issparse(X):
        kind = SparseRows
    elif is_dask(X):
        from ._dask import DaskRows

        kind = DaskRows
    elif not isinstance(X, np.ndarray | Stack):
        # The library has its own threads, and scikit-learn's settings are per thread.
        kind, threads = CopiedRows if precise else DeviceRows, None
    return kind(X, threads=threads or Threads(), precise=precise)


def shifted(X: Any, offset: Array) -> Any:
    """``X + offset``, in the kind of array that X is. Dask's stays lazy."""
    if sparse.issparse(X):
        raise TypeError(
            "Centring would make a sparse X dense. Use `location_` itself, or pass "
            "X.toarray() if that fits in memory."
        )
    rows = as_rows(X)
    if isinstance(rows, DeviceRows):
        return X + like(X, offset.astype(float))
    if not is_dask(X):
        require_memory(rows.n * rows.d * rows.dtype.itemsize, "The centred copy of X")
    return np.add(X, offset.astype(rows.dtype), dtype=rows.dtype)


def check_rows(
    X: Any,
    estimator: BaseEstimator | None = None,
    *,
    reset: bool = False,
    finite: bool = True,
    lazy: bool = False,
    gaps: Gaps = None,
    name: str = "X",
) -> Any:
    """Validate a table, and its columns against `estimator`'s if there is one.

    If `lazy`, a Dask array is not computed. It keeps its chunks, and each of them is
    checked for NaN and infinity when it is.

    `gaps` stands in for the estimator's policy. With "omit", and not `finite`, masked
    entries, None and pd.NA become NaN. With no policy, no error names a column for the
    values that it holds.
    """
    gaps, lazy = gaps or gap_policy(estimator), lazy and is_dask(X)
    X = _numeric(X, name, gaps, refuse=finite or gaps != "omit")
    if estimator is not None and not reset and is_frame(X):
        # Wrong names explain more than the errors that wrong columns lead to.
        validate_data(estimator, X, reset=False, skip_check_array=True)
        estimator = None
    # A cast must not warn about the value in a private row.
    with np.errstate(all="ignore"):
        array = _dask_array(X, name, lazy) if is_dask(X) else _local_array(X, name)
    if not lazy:
        require_working_memory(*array.shape)
    if finite and lazy:
        array = array.map_blocks(_finite_chunk, name, meta=array._meta)
    elif finite:
        with naming_columns(X, array, name) if gaps else nullcontext():
            as_rows(array).check_finite(name)
    if estimator is not None:
        named = X if is_frame(X) else array
        validate_data(estimator, named, reset=reset, skip_check_array=True)
    return array


@contextmanager
def naming_columns(
    X: Any, array: Any, name: str = "X", *, has_policy: bool = False
) -> Iterator[None]:
    """Add the columns to scikit-learn's error for NaN or infinity in X's `array`.

    They are looked for only then, so that clean rows cost no extra pass. If the
    estimator `has_policy` for NaN, the error says so.
    """
    try:
        yield
    except ValueError as error:
        if cause := re.match(rf"Input {name} contains (NaN\.|infinity)", str(error)):
            wrong = np.isinf if cause[1] == "infinity" else np.isnan
            rows = as_rows(array, precise=True)
            held = rows.sum_blocks(lambda Y: map_entries(Y, wrong).sum(axis=0)) > 0
            if held.any() and isinstance(array, Stack):
                error.args = (array.blame(wrong),)
            elif held.any():
                said = str(error)
                if has_policy:
                    said = said.replace(
                        "NaN.", "NaN, which nan_policy='omit' would skip."
                    )
                error.args = (f"{said} It is in {columns_of(X, held)}.",)
        raise


def as_column(X: Any) -> Any:
    """A vector as a table of one column, or None if X is no vector."""
    if isinstance(X, Sequence):
        flat = all(
            np.isscalar(v) or getattr(v, "ndim", None) == 0 or is_gap(v) for v in X
        )
        return np.fromiter(X, object)[:, None] if flat else None
    if nw.dependencies.is_pyarrow_chunked_array(X):
        return nw.from_native(X, series_only=True).to_frame().to_native()
    if len(getattr(X, "shape", ())) != 1:
        return None
    if hasattr(X, "to_frame"):
        return X.to_frame()
    if sparse.issparse(X):
        return X.reshape(-1, 1)
    return (X if is_dask(X) or is_foreign(X) else np.asanyarray(X))[:, None]


def in_memory(values: Any, name: str, *, masked: bool = False) -> Any:
    """Values for each row, computed and on the host. Only if `masked` may any be."""
    _require_collected(values, name)
    values = values.compute() if is_dask(values) else to_host(values)
    if not masked:
        _require_unmasked(values, name)
    return values


def check_labels(y: Any, X: Any) -> Array:
    """One value of any kind for each row. The values themselves aren't looked at."""
    if y is None:
        raise ValueError("The fit requires y to be passed, but the target y is None.")
    labels = column_or_1d(in_memory(y, "y"), warn=True)
    check_consistent_length(range(X.shape[0]), labels)
    return labels


def check_target(y: Any, X: Any) -> Array:
    """One finite float64 for each row."""
    y = in_memory(y, "y")
    _require_numbers(y, "y")
    if isinstance(y, Sequence):
        y = np.asarray(y, dtype=float)  # an inferred dtype would tie the rows together
    column = check_rows(check_labels(y, X)[:, None], name="y")
    return column[:, 0].astype(np.float64, copy=False)


def check_weights(weights: Any, X: Any, name: str = "sample_weight") -> Array | None:
    """One finite float64 for each row, with none negative and not all zero."""
    if weights is None:
        return None
    weights = in_memory(weights, name)
    _require_numbers(weights, name)
    vector, n = np.asarray(weights, dtype=np.float64), X.shape[0]
    if vector.shape not in ((), (n,)):
        raise ValueError(
            f"`{name}` needs one entry for each of {n} rows; got shape {vector.shape}."
        )
    assert_all_finite(vector, input_name=name)
    if vector.min() < 0:
        raise ValueError(f"Negative values in data passed to `{name}`.")
    if not vector.any():
        raise ValueError(f"`{name}` must hold at least one non-zero weight.")
    return np.broadcast_to(vector, n)


def find_classes(labels: Array, name: str) -> Array:
    """The sorted, distinct labels, of which there must be two or more."""
    kinds = {type(v).__name__ for v in labels} if labels.dtype == object else set()
    if kinds & {"NoneType", "NAType"}:
        raise ValueError(f"Input {name} contains missing labels.")
    assert_all_finite(labels, input_name=name)
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) < 2:
        raise ValueError(f"{name} holds {len(classes)} class; a classifier needs two.")
    return classes


def check_vector(value: ArrayLike, d: int, name: str, finite: bool = True) -> Array:
    """One float64 for each column, from a scalar or a vector."""
    vector = np.asarray(to_host(value), dtype=np.float64)
    if vector.shape not in ((), (d,)):
        raise ValueError(
            f"`{name}` must be a scalar or have one entry for each of the {d} columns "
            f"of X; got shape {vector.shape}."
        )
    if finite:
        assert_all_finite(vector, input_name=name)
    return np.broadcast_to(vector, d)


def boolean_columns(X: Any, d: int) -> Array:
    """The columns that X declares boolean. No dtype is inferred from its entries."""
    kinds = column_kinds(X) if is_frame(X) else [kind_of(X)]
    return np.broadcast_to([kind == "booleans" for kind in kinds], d)


def check_names(value: Any, estimator: BaseEstimator, name: str) -> None:
    """Refuse a pandas argument whose labels aren't X's columns, in their order."""
    names = list(getattr(estimator, "feature_names_in_", []))
    for axis in getattr(value, "axes", []):
        if names and axis.inferred_type == "string" and list(axis) != names:
            raise ValueError(
                f"The labels of `{name}` must be the columns of X, in their order."
            )


def _numeric(X: Any, name: str, gaps: Gaps, refuse: bool) -> Any:
    """X if it holds numbers, with NaN for its other gaps unless they are refused."""
    _require_collected(X, name)
    if is_dask(X) and not hasattr(X, "chunks"):
        raise TypeError(f"{name} is a Dask frame. Call its `to_dask_array` method.")
    filled, held = gaps_as_nan(X) if gaps else (X, np.zeros(0, dtype=bool))
    _require_numbers(filled, name)
    _require_unmasked(filled, name)
    if refuse:
        refuse_gaps(X, held, name, gaps)
    return filled


def _local_array(X: Any, name: str) -> Any:
    in_blocks = sparse.issparse(X) and X.format == "bsr"
    unsorted = sparse.issparse(X) and not getattr(X, "has_canonical_format", True)
    if unsorted and X.ndim == 2:
        X = _in_stable_order(X)
    dtypes = _DTYPES
    if is_foreign(X):
        xp = get_namespace_and_device(X)[0]
        dtypes = [xp.float64, xp.float32]
    array = check_array(
        X, "csr", dtype=dtypes, ensure_all_finite=False, input_name=name
    )
    if in_blocks:
        # The zeros that one row's entry pads others with would change their rounding.
        array.eliminate_zeros()
    return sparse.csr_array(array) if sparse.issparse(array) else array


def _in_stable_order(X: Any) -> Any:
    """A sparse array whose repeated entries add up in the order stored.

    SciPy's own sort is unstable, and runs or not as any one row needs it.
    """
    X = X.tocoo()
    order = np.lexsort((X.col, X.row))
    entries = X.data[order], (X.row[order], X.col[order])
    return sparse.coo_array(entries, X.shape).tocsr()


def _dask_array(X: Any, name: str, lazy: bool) -> Any:
    from ._dask import whole_rows

    if X.ndim != 2 or X.dtype not in _DTYPES or not isinstance(X._meta, np.ndarray):
        raise ValueError(
            f"{name} must be 2D, in NumPy chunks of real numbers; got {X}."
        )
    if np.ma.isMaskedArray(X._meta):
        raise ValueError(
            f"Input {name} has masked chunks. Drop the masked values, or impute them "
            "with `dask.array.ma.filled`."
        )
    if not lazy or np.isnan(X.shape[1]):
        X = whole_rows(X)
    if not X.size:
        raise ValueError(f"{name} is empty: its shape is {X.shape}.")
    return X


def _finite_chunk(chunk: Array, name: str) -> Array:
    if chunk.size:
        # A chunk may hold only some of the columns, so it can't number them.
        as_rows(chunk).check_finite(name)
    return chunk


def _require_collected(X: Any, name: str) -> None:
    # On the type, as a pandas frame has an attribute for each column.
    if hasattr(type(X), "collect"):
        raise TypeError(
            f"Input {name} is a {type(X).__name__}, which holds no values yet. Call "
            "its `collect` method."
        )


def _require_unmasked(X: Any, name: str) -> None:
    if is_masked(X):
        raise ValueError(f"Input {name} has masked values. Drop or impute them first.")


def _require_floats(column: Any, where: str) -> None:
    try:
        with np.errstate(all="ignore"):
            np.asarray(column, dtype=float)
    except (TypeError, ValueError):
        raise TypeError(
            f"{where} holds entries that are missing or aren't numbers. Encode it as "
            "numbers or drop it."
        ) from None


def _require_numbers(X: Any, name: str) -> None:
    """Name the column. Left to scikit-learn, dates may be cast in an arbitrary unit."""
    if not is_frame(X):
        _refuse_kind(kind_of(X), name)
    elif not set(kinds := column_kinds(X)) <= NUMERIC:
        for label, kind, column in zip(
            column_names(X), kinds, frame_columns(X), strict=True
        ):
            _refuse_kind(kind, where := f"Column {label!r} of {name}")
            if kind not in NUMERIC:
                _require_floats(column, where)


def _refuse_kind(kind: str, where: str) -> None:
    if kind in _NOT_NUMBERS:
        raise TypeError(f"{where} holds {kind}. Encode it as numbers or drop it.")
