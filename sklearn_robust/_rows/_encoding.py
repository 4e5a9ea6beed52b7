"""Finite numbers from a table with gaps, categories, text or dates."""

from datetime import date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

from .._typing import Array, Seed
from ._dtypes import NUMERIC, column_kinds, frame_columns, is_frame, is_pandas, kind_of
from ._gaps import gaps_as_nan, is_masked, is_missing, refuse_gaps
from ._memory import require_memory
from ._validation import as_rows, check_rows, in_memory, is_dask

# A category or a topic gets a column only if there are this many rows to judge it by.
MIN_ENCODED_ROWS = 20
# The most columns that one of categories or text becomes.
MAX_ENCODED = 32
# Enough that the frequent words, which make the topics, seldom collide.
HASHED_WORDS = 2**15


def numeric_view(X: Any, seed: Seed, *, allow_nan: bool = False) -> tuple[Any, Array]:
    """X itself if it is all finite numbers, and otherwise an encoded copy.

    With it comes the position there of each column of X, or −1 if it became several.
    """
    sources = None
    if is_masked(X):
        refuse_gaps(X, gaps_as_nan(X)[1], "X", "refuse")
    if not _is_matrix(X):
        parts = [_encoded(column, seed) for column in _columns(in_memory(X, "X"))]
        require_memory(16 * sum(part.size for part in parts), "Encoding X")
        widths = np.array([part.shape[1] for part in parts])
        X, sources = np.hstack(parts), np.where(widths == 1, widths.cumsum() - 1, -1)
    array = check_rows(X, finite=False)
    sources = np.arange(array.shape[1]) if sources is None else sources
    if allow_nan or as_rows(array).finite().all():
        return X, sources
    imputer = SimpleImputer(
        strategy="median", add_indicator=True, keep_empty_features=True
    )
    return imputer.set_output(transform="default").fit_transform(array), sources


def _is_matrix(X: Any) -> bool:
    if is_dask(X):
        return True
    if is_frame(X):
        # pandas' sparse columns are made dense, so that their cells can be mended.
        packed = is_pandas(X) and any(hasattr(t, "fill_value") for t in X.dtypes)
        return not packed and set(column_kinds(X)) <= NUMERIC
    return getattr(X, "ndim", 0) == 2 and getattr(X.dtype, "kind", "f") not in "OSTUMm"


def _columns(X: Any) -> Any:
    table = X if is_frame(X) else np.asarray(X, dtype=object)
    if 0 in table.shape or not table.shape:
        raise ValueError(f"X must have rows and columns; its shape is {table.shape}.")
    return frame_columns(X) if is_frame(X) else table.reshape(len(table), -1).T


def _encoded(column: Any, seed: Seed) -> Array:
    """One or more columns of floats, with NaN for a missing number or date."""
    held = kind_of(column)
    if held in ("dates", "time spans"):
        return _seconds(column, "M8[us]" if held == "dates" else "m8[us]")
    if held in NUMERIC:
        numbers = check_array(
            column, dtype=np.float64, ensure_2d=False, ensure_all_finite=False
        )
        return numbers[:, None]
    if not isinstance(column, np.ndarray):
        column = nw.from_native(column, series_only=True).to_list()
    entries = [None if is_missing(entry) else entry for entry in column]
    kinds = {type(entry) for entry in entries if entry is not None}
    if held != "categories":
        if all(issubclass(kind, Real | Decimal) for kind in kinds):
            return np.array(entries, dtype=np.float64)[:, None]
        if kinds <= {date, datetime}:
            days = [entry and entry.toordinal() for entry in entries]
            return np.array(days, dtype=np.float64)[:, None]
    return _from_strings(np.array([str(entry) for entry in entries], object), seed)


def _seconds(column: Any, dtype: str) -> Array:
    series = nw.from_native(column, series_only=True)
    times, known = np.full(len(series), "NaT", dtype), ~series.is_null()
    times[known.to_numpy()] = np.asarray(series.filter(known).to_native(), dtype)
    return (times - np.zeros(1, times.dtype))[:, None] / np.timedelta64(1, "s")


def _from_strings(strings: Array, seed: Seed) -> Array:
    """Topics of free text, or dummies of the frequent categories."""
    phrases = {text for text in strings if " " in text}
    if 2 * len(phrases) > len(strings) >= MIN_ENCODED_ROWS:
        width = min(MAX_ENCODED, len(strings) // MIN_ENCODED_ROWS)
        encoder = make_pipeline(
            HashingVectorizer(n_features=HASHED_WORDS, alternate_sign=False),
            TfidfTransformer(),
            TruncatedSVD(width, random_state=seed).set_output(transform="default"),
        )
        return encoder.fit_transform(strings)
    dummies = OneHotEncoder(
        drop="first" if len(set(strings)) > 1 else None,
        min_frequency=MIN_ENCODED_ROWS,
        max_categories=MAX_ENCODED,
        sparse_output=False,
    )
    return dummies.set_output(transform="default").fit_transform(strings[:, None])
