"""From a raw table to its groups, and from their releases to lines of figures."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._rows import dense, on_host
from .._typing import Array
from ..privacy._internal import Ledger
from ._figures import Estimate, Figure, Releases, plain
from ._frames import Encoding, Table, as_objects
from ._labels import positions
from ._mean import MeanSettings
from ._shares import MAX_RELEASED
from ._shuffled import Shuffled
from ._table import Members, private_table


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

    def lines(self, sizes: bool) -> Iterator[tuple[Any, ...]]:
        """A description: the key, the column, the statistic and a figure's numbers."""
        found, z = self.found, self.z
        moments = {
            j: found.moments(j, z)
            for j in range(len(self.names))
            if j not in self.levels
        }
        for g, (key, size) in enumerate(zip(self.keys, found.sizes, strict=True)):
            if sizes:
                yield key, "", "size", *plain(size, found.size_noise).figure(z, 0)
            for j, name in enumerate(self.names):
                for statistic, figure in self._figures(g, j, moments.get(j)):
                    yield key, name, statistic, *figure

    def _figures(
        self, g: int, j: int, moments: list[tuple[Estimate, Figure]] | None
    ) -> Iterator[tuple[str, Figure]]:
        found, z, bounds = self.found, self.z, self.bounds[:, j]
        for at, label in enumerate(self.levels.get(j, [])):
            yield f"share of {label}", found.cells[g][j].share(at).figure(z, 0, 1)
        if moments:
            mean, std = moments[g]
            yield "mean", mean.figure(z, *bounds)
            if g:
                widest = 2 * float(bounds[1] / 2 - bounds[0] / 2)
                gap = mean.minus(moments[0][0])
                yield "mean difference", gap.figure(z, -widest, widest)
            yield "std", std
            for q in 0.25, 0.5, 0.75:
                yield f"{q:.0%}", found.histograms[g, j].quantile(q, z, bounds)
        most = max(found.sizes[g] + z * found.size_noise, 0)
        yield "missing", found.cells[g][j].missing().figure(z, 0, most)

    def means(self, table: Table) -> Iterator[tuple[str, Any, list[Figure]]]:
        """Each column of means: its name, and each group's count and mean."""
        found, z = self.found, self.z
        for j, name in enumerate(self.names):
            cells = [own[j] for own in found.cells]
            counts = (
                [own.counts[:-1].sum() for own in cells]
                if table.omit_nan
                else found.sizes
            )
            if j not in self.levels:
                means = found.moments(j, z)
                yield name, counts, [m.figure(z, *self.bounds[:, j]) for m, _ in means]
            elif table.booleans[j]:
                yield name, counts, [own.share(1).figure(z, 0, 1) for own in cells]
            else:
                for at, label in enumerate(self.levels[j]):
                    shares = [own.share(at).figure(z, 0, 1) for own in cells]
                    yield f"{name}={label}", counts, shares


def keyed_by(table: Table, by: list[int], keys: list[Any] | None) -> Table:
    """The table as an array, in which the columns `by` have any `keys`' levels."""
    if not isinstance(table.array, np.ndarray):
        table = replace(table, array=dense(on_host(table.array)))
    if keys:
        labels = zip(*keys, strict=True) if len(by) > 1 else [keys] * len(by)
        given = {j: [*dict.fromkeys(own)] for j, own in zip(by, labels, strict=True)}
        levels, declared = table.levels | given, table.declared - {*by}
        table = replace(table, levels=levels, declared=declared)
    _check_keys([table.values[j] for j in by if j in table.declared])
    return table


def private_report(
    data: Shuffled,
    by: list[int],
    keys: list[Any] | None,
    codes: Array | None,
    ledger: Ledger,
    settings: MeanSettings,
    level: float,
) -> Report:
    """Spend the whole cost on the groups with some `keys`, or on those that show.

    The columns `by` hold each row's key, and then quartiles are paid for. Otherwise
    `codes` are the positions of the rows' keys, in the rows' first order.
    """
    encoding, booleans = data.encoding(ledger), data.table.booleans
    array = encoding.codes(data.table)
    if codes is None:
        listed, own = _keyed(array.T, encoding, by, keys)
    else:
        listed, own = keys or [], codes[data.order]
    members = Members(own, len(listed), data.people)

    others = [j for j in range(len(booleans)) if j not in by]
    levels = {
        at: [*encoding.levels[j], *["(other)"] * (j in encoding.pooled)]
        for at, j in enumerate(others)
        if j in encoding.levels
    }
    levels |= {at: [False, True] for at, j in enumerate(others) if booleans[j]}
    settings = replace(settings, bounds=settings.bounds[:, others])
    given = array, others, levels, members, ledger, settings
    whole, described, asked = codes is None and not by, codes is None, keys is not None
    found = private_table(*given, whole=whole, quartiles=described, every_group=asked)
    z = ndtri((1 + level) / 2)
    return Report(
        found,
        [listed[g] for g in found.groups],
        [encoding.stems[j] for j in others],
        levels,
        settings.bounds,
        float(max(z, ledger.as_rare_as(z))),
    )


def _check_keys(levels: list[Any]) -> None:
    if (count := prod(map(len, levels))) > MAX_RELEASED:
        raise ValueError(
            f"The levels of `by` form {count} keys, and the most is {MAX_RELEASED}. "
            "Give the `keys` to report, or group by fewer columns."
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
