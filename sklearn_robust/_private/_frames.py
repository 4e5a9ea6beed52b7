"""Raw tables for private estimators, with booleans, categories, text and gaps.

Before the charge, `Table.read` gives one number for each entry. After it,
`Table.encoding` selects the levels of the text columns. The `Encoding` holds only what
is public or released, and maps each row by itself, in the fit and afterwards.

A column's kind follows from its dtype. An object column's dtype says nothing, and
narwhals would guess from its first entries, so its kind is selected with its levels.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self, cast

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._rows import (
    Rows,
    boolean_columns,
    check_rows,
    is_missing,
    kind_of,
    require_memory,
    to_host,
)
from .._typing import Array
from ..privacy._internal import Ledger
from ._labels import declared_levels, positions, private_levels

# By a column's name: its public levels, or None if its objects are numbers.
Levels = Mapping[Any, Collection[Any] | None]


@dataclass(frozen=True)
class Table:
    """Validated rows. `array` has a column for each of X's, and NaN for what it lacks.

    For a column of labels it holds positions in `values`. Unless they are `declared`,
    those are private and depend on all the rows, so only an `Encoding` may read them.
    `levels` has the public levels that were given, of which the rest are pooled.
    """

    array: Any
    names: list[Any]
    booleans: Array
    omit_nan: bool = False
    values: dict[int, Array] = field(default_factory=dict)
    declared: frozenset[int] = frozenset()
    objects: frozenset[int] = frozenset()
    levels: dict[int, list[Any] | None] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        X: Any,
        estimator: BaseEstimator | None = None,
        *,
        omit_nan: bool = False,
        levels: Levels | None = None,
        reset: bool = True,
    ) -> Self:
        """Validate X, and record or check the estimator's columns. It costs nothing."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        framed = isinstance(frame, nw.DataFrame)
        given = _by_position(levels or {}, frame.columns if framed else [])
        if framed and len(frame) and frame.columns:
            columns = [*frame.iter_columns()]
            kinds = [kind_of(column.to_native()) for column in columns]
            labelled = {
                j: kind == "objects"
                for j, kind in enumerate(kinds)
                if j in given or kind in ("objects", "text", "categories")
            }
            if labelled or omit_nan or frame.implementation.is_pyarrow():
                if estimator is not None:
                    validate_data(estimator, X, reset=reset, skip_check_array=True)
                return cls._of_columns(columns, labelled, given, omit_nan)
        array = _checked(X, estimator, omit_nan, reset)
        d = array.shape[1]
        names = frame.columns if framed else [*range(d)]
        return cls(array, names, boolean_columns(X, d), omit_nan)

    @classmethod
    def _of_columns(
        cls, columns: list[Any], labelled: dict[int, bool], given: Any, omit_nan: bool
    ) -> Self:
        """`labelled` says, of each column of labels, whether it holds objects."""
        n, d = len(columns[0]), len(columns)
        require_memory(16 * n * d, "Reading X")
        array, values = np.empty((d, n)), {}
        declared = {j: declared_levels(columns[j].to_native()) for j in labelled}
        for j, column in enumerate(columns):
            if j in labelled:
                array[j], values[j] = _coded(column, declared[j], labelled[j])
            else:
                array[j] = _numbers(column)
        return cls(
            _checked(array.T, None, omit_nan),
            [column.name for column in columns],
            np.array([c.dtype == nw.Boolean for c in columns]),
            omit_nan,
            values,
            frozenset(j for j in labelled if declared[j] is not None) - given.keys(),
            frozenset(j for j in labelled if labelled[j]),
            given,
        )

    def keyed(self, X: Any, by: list[int]) -> Self:
        """The table of X in which the columns `by` hold labels, though they be numbers.

        They are read again, as floats would merge integers over 2⁵³.
        """
        numbers = [j for j in by if j not in self.values]
        array, values = self.array.copy() if numbers else self.array, dict(self.values)
        for j in numbers:
            gaps = np.isnan(array[:, j])
            if self.booleans[j]:
                values[j], codes = as_objects([False, True]), array[:, j]
            elif (own := _stored(X, j)).dtype == object:
                values[j], codes = as_objects(map(_plain, own)), np.arange(len(own))
            else:
                own = own if own.dtype.kind in "iu" else array[:, j]
                # Arithmetic on a signalling NaN, such as R's NA, would warn of it.
                own, codes = np.unique(np.where(gaps, 0, own), return_inverse=True)
                values[j] = own.astype(object)
            array[:, j] = np.where(gaps, np.nan, codes)
        declared = self.declared | {j for j in numbers if self.booleans[j]}
        objects = self.objects - {*by}
        return replace(
            self, array=array, values=values, declared=declared, objects=objects
        )

    @property
    def unknown(self) -> list[int]:
        """The columns whose levels have to be selected."""
        return sorted(self.values.keys() - self.declared - self.levels.keys())

    def selects(self, delta: float) -> bool:
        """Whether the fit needs some δ for selection. It raises if there is none."""
        if self.unknown and not delta:
            raise ValueError(
                f"With delta=0, the levels of column {self.names[self.unknown[0]]!r} "
                "can't be selected privately. Give it a numeric dtype, or a "
                "categorical one that declares its levels."
            )
        return bool(self.unknown)

    def selected(
        self, j: int, ledger: Ledger, units: Any, part: float, delta: float
    ) -> list[Any] | None:
        """A column's released levels, or None if its objects are numbers."""
        codes, values = self.array[units, j], self.values[j]
        counts = np.bincount(
            np.nan_to_num(codes + 1).astype(int), None, len(values) + 1
        )
        # All the numbers among objects count as one level, which is spelt 0.
        mixed = j in self.objects
        labels = [None, *(0 if mixed and _is_number(v) else v for v in values)]
        shown = private_levels(labels, ledger, "levels", part, delta, counts.tolist())
        if mixed and shown and type(shown[0]) is int:
            return None
        return sorted((v for v in shown if not (mixed and type(v) is int)), key=str)

    def encoding(
        self, ledger: Ledger, units: Any = slice(None), delta: float = 1.0
    ) -> "Encoding":
        """Select the unknown levels, for at most 29% of the cost.

        `units` picks one row of each person. `delta` is the share to take of the cost's
        `selection_delta`.
        """
        found, count = dict(self.levels), len(self.unknown)
        for j in self.unknown:
            found[j] = self.selected(j, ledger, units, 1 / count, delta / count)
        levels = {j: own for j, own in found.items() if own is not None}
        levels |= {j: self.values[j].tolist() for j in self.declared}
        # A categorical with no levels still needs a column, to show its gaps.
        pooled = [j for j in sorted(levels) if not (j in self.declared and levels[j])]
        return Encoding(self.names, self.booleans.tolist(), levels, pooled)


@dataclass(frozen=True)
class Encoding:
    """The `levels` of some columns. Those that are `pooled` have one more for the rest.

    ``vars(encoding)`` is plain, and can be stored.
    """

    names: list[Any]
    booleans: list[bool]
    levels: dict[int, list[Any]]
    pooled: list[int]

    def read(self, X: Any, estimator: BaseEstimator, omit_nan: bool) -> Table:
        """New rows. Labels are matched by value, whatever their dtype is now."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        levels: dict[Any, list[Any] | None] = {}
        if isinstance(frame, nw.DataFrame):
            names = frame.columns
            levels = {names[j]: own for j, own in self.levels.items() if j < len(names)}
        elif self.levels:
            raise TypeError(
                "X must be a data frame, as it had columns of labels in fit."
            )
        table = Table.read(X, estimator, omit_nan=omit_nan, levels=levels, reset=False)
        if text := sorted(table.values.keys() - table.objects - self.levels.keys()):
            raise TypeError(
                f"Column {table.names[text[0]]!r} of X holds labels, and held numbers "
                "in fit."
            )
        return table

    @property
    def widths(self) -> Array:
        """How many columns each of X's has in `dummies`."""
        sizes = [len(self.levels.get(j, [j])) for j in range(len(self.names))]
        return sizes + np.isin(range(len(sizes)), self.pooled)

    @property
    def sources(self) -> Array:
        """The column of X that each one of `dummies` comes from."""
        return np.arange(len(self.names)).repeat(self.widths)

    @property
    def flags(self) -> Array:
        """The columns of `dummies` that can only be 0 or 1."""
        labelled = np.isin(self.sources, [*self.levels])
        return labelled | np.array(self.booleans)[self.sources]

    @property
    def stems(self) -> list[str]:
        """The names of X's columns, which are as scikit-learn's if it has none."""
        named = all(isinstance(name, str) for name in self.names)
        return self.names if named else [f"x{j}" for j in range(len(self.names))]

    @property
    def terms(self) -> list[str]:
        """The names of the columns of `dummies`."""
        terms = []
        for j, stem in enumerate(self.stems):
            levels = self.levels.get(j)
            terms += [stem] if levels is None else [f"{stem}={v}" for v in levels]
            terms += [f"{stem} (other)"] * (j in self.pooled)
        return terms

    def codes(self, table: Table) -> Any:
        """The rows, with each label as its position among the levels.

        Any other label comes after them all, and a missing one is NaN.
        """
        array = table.array.copy() if table.values else table.array
        for j, values in table.values.items():
            if (levels := self.levels.get(j)) is None:
                other = np.nan if table.omit_nan else 0.0
                plain = map(_plain, values)
                numbers = [
                    v if _is_number(v) or type(v) is bool else other for v in plain
                ]
                # Adding 0 drops the sign of a zero, which may be another row's.
                found = np.nan_to_num(np.array(numbers, float), nan=other) + 0
            else:
                found = positions(values, as_objects(levels)) % (len(levels) + 1)
            places = np.nan_to_num(array[:, j], nan=-1).astype(int)
            array[:, j] = np.append(found, np.nan)[places]
        return array

    def dummies(self, table: Table) -> Any:
        """The rows, with a column for each level, which is NaN for a missing label."""
        codes = self.codes(table)
        if not self.levels:
            return codes
        sources = self.sources
        require_memory(24 * len(codes) * len(sources), "Encoding X")
        array = codes.take(sources, axis=1)
        for j in self.levels:
            own, column = sources == j, codes[:, j, None]
            array[:, own] = (column == np.arange(own.sum())) + 0 * column
        return array


def _checked(
    X: Any, estimator: BaseEstimator | None, omit_nan: bool, reset: bool = False
) -> Any:
    if not omit_nan:
        try:
            return check_rows(X, estimator, reset=reset)
        except ValueError as error:
            # No column is named, so this tells no more than the refusal does.
            if str(error).startswith("Input X contains NaN"):
                error.args = (f"{error} Impute it first, or set nan_policy='omit'.",)
            raise
    array = check_rows(X, estimator, reset=reset, finite=False, gaps="omit")
    if not isinstance(array, np.ndarray):
        raise TypeError("nan_policy='omit' needs a NumPy array or a data frame.")
    if not Rows(array).finite(allow_nan=True).all():
        raise ValueError("Input X contains infinity.")
    # One missing entry can change the dtype and the layout that a list gives.
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(array, dtype=np.float64)


def _by_position(levels: Levels, names: list[Any]) -> dict[int, list[Any] | None]:
    found: dict[int, list[Any] | None] = {}
    for name, own in levels.items():
        if name not in names:
            raise ValueError(f"`levels` names the column {name!r}, which X lacks.")
        listed = isinstance(own, Collection) and not isinstance(own, str)
        if own is not None and not (listed and len({*own}) == len(own)):
            raise ValueError(f"The `levels` of {name!r} must be a list with no repeat.")
        ordered = sorted(own, key=str) if isinstance(own, set | frozenset) else own
        found[names.index(name)] = None if ordered is None else [*ordered]
    return found


def as_objects(values: Iterable[Any]) -> Array:
    """A vector, even of tuples."""
    return np.fromiter(values, object)


def _stored(X: Any, j: int) -> Array:
    """A column of numbers as X holds it, with anything in its gaps."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return (
            np.asarray(X, object)[:, j] if isinstance(X, Sequence) else to_host(X)[:, j]
        )
    column = frame[:, j]
    if column.dtype.is_integer():
        return column.fill_null(0).to_numpy()
    # With a dtype that `to_numpy` inferred, one gap could respell all the other keys.
    return (
        column.to_numpy() if column.dtype.is_float() else as_objects(column.to_list())
    )


@np.errstate(all="ignore")  # a cast must not warn of one entry
def _numbers(column: Any) -> Array:
    dtype, native = column.dtype, column.to_native()
    if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Unknown)):
        kind = "dates or times" if dtype.is_temporal() else "no numbers or labels"
        raise TypeError(
            f"Column {column.name!r} of X holds {kind} ({dtype}). Encode it as numbers "
            "or drop it."
        )
    if column.implementation.is_pandas_like():  # which would cast what is no number
        check_rows(native[:1].to_frame(), finite=False)
        return native.to_numpy(float, na_value=np.nan)
    # Not Arrow's own cast, which refuses an integer that it would round.
    return np.asarray(column.to_numpy(), float)


def _coded(column: Any, declared: Any, objects: bool) -> tuple[Array, Array]:
    """Each entry's position among some values, or NaN; and those values."""
    native = column.to_native()
    if declared is not None and hasattr(getattr(native, "cat", None), "codes"):
        codes = native.cat.codes.to_numpy()
        return np.where(codes < 0, np.nan, codes), as_objects(declared)
    if objects:
        # One for each row. Merging True with 1 would let one row respell the other.
        values = as_objects([_plain(entry) for entry in native.to_list()])
        codes = np.arange(len(values))
    else:
        # A subclass of str would lend its spelling to all the rows that equal it.
        entries = [_plain(v) if isinstance(v, str) else v for v in column.to_list()]
        places = dict.fromkeys([*(declared or []), *entries])
        places = {value: k for k, value in enumerate(places)}
        codes = np.fromiter(map(places.__getitem__, entries), int, len(entries))
        values = as_objects(places)
    gaps = np.array([is_missing(value) for value in values])
    codes = np.where(gaps[codes], np.nan, codes)
    return codes, values if declared is None else as_objects(declared)


def _plain(entry: object) -> object:
    """An object as a string, a boolean or a number, if it is one of those.

    A number is a float, unless it is an integer of 64 bits that a float would round.
    """
    if isinstance(entry, str | bool | np.bool_):
        return str.__str__(entry) if isinstance(entry, str) else bool(entry)
    if isinstance(entry, Real | Decimal):
        with suppress(ArithmeticError, TypeError, ValueError):
            rounded, exact = float(entry), cast(Any, entry)
            large = 2**53 <= abs(rounded) <= 2**64
            return int(exact) if large and exact % 1 == 0 else rounded
    return entry


def _is_number(plain: object) -> bool:
    return type(plain) is float or (type(plain) is int and plain.bit_length() <= 65)
