"""From a raw table to its releases by group, for the two functions that report them."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from .._private.mean import Members, Releases, private_table
from .._rows import People, dense, on_host, reordered, require_memory
from .._typing import Array
from .._warnings import warn
from ..privacy import PrivacyWarning
from ._common import MAX_NAMED
from ._private_frames import Encoding, Table, as_objects
from ._private_labels import positions
from ._private_mean import PrivateHeavyTailedMean

# OpenDP's noise takes about a minute for this many means, or groups' sizes.
MAX_MEANS, MAX_KEYS = 10**5, 10**6


@dataclass(frozen=True)
class Report:
    """A table's releases, with the `keys` of its groups and the `names` of its columns.

    `levels` names the levels of the columns that have them. Intervals reach `z`
    deviations.
    """

    found: Releases
    keys: list[Any]
    names: list[str]
    levels: dict[int, list[Any]]
    bounds: Array
    z: float


def checked_keys(keys: list[Any], d: int) -> list[Any]:
    """Public keys, if they are distinct and not too many."""
    if not 0 < len(set(keys)) == len(keys) <= MAX_MEANS / d:
        raise ValueError(
            f"`keys` must be distinct, and give from 1 to {MAX_MEANS} means in all; "
            f"got {len(keys)} keys."
        )
    return keys


def report(
    mean: PrivateHeavyTailedMean,
    table: Table,
    by: list[int] | Array,
    keys: list[Any] | None,
    groups: ArrayLike | None,
    level: float,
    *,
    quartiles: bool,
) -> Report:
    """Pay for a table as a fit of `mean`, whose parameters it takes.

    `by` lists the columns that hold the keys, or is each row's position among them.
    """
    n, d = table.array.shape
    settings = mean._settings(table)
    require_memory(32 * n * d, "Grouping the rows")
    array, people = table.array, None
    keyed, codes = (by, None) if isinstance(by, list) else ([], by)
    if groups is not None:
        people, order = People.shuffled(groups, n, mean.random_state)
        array, codes = reordered(array, order), None if codes is None else codes[order]
    if people or not isinstance(array, np.ndarray):
        array = dense(on_host(array))
    table = replace(_with_keys(table, keyed, keys) if keys else table, array=array)
    _check_keys([table.values[j] for j in keyed if j in table.declared])
    units = table.array[people.firsts] if people else table.array

    unit, selects = "person" if people else "row", table.selects(mean.delta)
    with mean._spending(units, None, d, unit, selects) as (rows, ledger, _, order):
        shuffled = replace(table, array=rows.X)
        encoding = shuffled.encoding(ledger)
        array = encoding.codes(table if people else shuffled)
        listed = keys
        if codes is None:
            listed, codes = _keyed(array.T, encoding, keyed, keys)
        elif not people:
            codes = codes[order]
        assert listed is not None
        members = Members(codes, len(listed), rows.n, whole=not len(by))
        if people:
            members = replace(members, sizes=people.sizes, firsts=people.firsts[order])

        others = [j for j in range(d) if j not in keyed]
        levels = {
            at: [*encoding.levels[j], *["(other)"] * (j in encoding.pooled)]
            for at, j in enumerate(others)
            if j in encoding.levels
        }
        levels |= {
            at: [False, True] for at, j in enumerate(others) if table.booleans[j]
        }
        settings = replace(settings, bounds=settings.bounds[:, others])
        found = private_table(
            array,
            others,
            {j: len(own) for j, own in levels.items()},
            members,
            ledger,
            settings,
            quartiles=quartiles,
            every_group=keys is not None,
        )
    z = ndtri((1 + level) / 2)
    return Report(
        found,
        [listed[g] for g in found.groups],
        [encoding.stems[j] for j in others],
        levels,
        settings.bounds,
        float(max(z, ledger.as_rare_as(z))),
    )


def warn_of_gaps(cells: list[str]) -> None:
    """Name the means that have no interval."""
    if cells:
        warn(
            f"Too little showed through the noise to estimate {len(cells)} of the "
            f"means ({', '.join(cells[:MAX_NAMED])}). Check the keys, merge groups, "
            "give `bounds`, or raise `epsilon`.",
            PrivacyWarning,
        )


def _with_keys(table: Table, by: list[int], keys: list[Any]) -> Table:
    """The table in which the columns `by` have the levels that the `keys` name."""
    labels = zip(*keys, strict=True) if len(by) > 1 else [keys] * len(by)
    levels = {j: [*dict.fromkeys(own)] for j, own in zip(by, labels, strict=True)}
    return replace(table, levels=table.levels | levels, declared=table.declared - {*by})


def _check_keys(levels: list[Any]) -> None:
    if (count := prod(map(len, levels))) > MAX_KEYS:
        raise ValueError(
            f"The levels of `by` form {count} keys, and the most is {MAX_KEYS}. Give "
            "the `keys` to report, or group by fewer columns."
        )


def _keyed(
    columns: Array, encoding: Encoding, by: list[int], keys: list[Any] | None
) -> tuple[list[Any], Array]:
    """The keys, or all that the levels can form; and each row's position, or −1."""
    if not by:
        return ["all"], np.zeros(columns.shape[1], int)
    levels = [encoding.levels[j] for j in by]
    if keys is None:
        _check_keys(levels)
        # True and 1 may both have shown, and are one key.
        ordered = [
            sorted({*own}, key=lambda v: (isinstance(v, str), v))
            if j in encoding.pooled
            else own
            for j, own in zip(by, levels, strict=True)
        ]
        keys = [*product(*ordered)] if len(by) > 1 else ordered[0]
    # A column at a time, each row's labels so far become their place among the keys'.
    codes, known = np.zeros(columns.shape[1], int), np.zeros(len(keys), int)
    for at, (j, own) in enumerate(zip(by, levels, strict=True)):
        labels = as_objects(key[at] if len(by) > 1 else key for key in keys)
        width = len(own) + 1
        starts, known = np.unique(
            known * width + positions(labels, as_objects(own)), return_inverse=True
        )
        codes = codes * width + np.nan_to_num(columns[j], nan=len(own)).astype(int)
        places = np.searchsorted(starts, codes)
        codes = np.where(np.append(starts, -1)[places] == codes, places, -1)
    return keys, np.append(known.argsort(), -1)[codes]
