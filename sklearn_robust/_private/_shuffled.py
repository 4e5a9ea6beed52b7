"""The copy of the rows, in a secret order, which is all that a private fit reads."""

from dataclasses import dataclass, replace
from typing import Any, Self

from .._rows import People, on_host, reordered, secret_order
from .._typing import Array, Seed
from ..privacy._internal import Ledger
from ._frames import Encoding, Table
from ._sources import Sources


def shuffle(n: int, groups: Any, seed: Seed) -> tuple[People | None, Array]:
    """The people of any `groups`, and the secret order in which to put n rows."""
    if groups is None:
        return None, secret_order(n, seed)
    return People.shuffled(groups, n, seed)


@dataclass(frozen=True)
class Shuffled:
    """A `table` in a secret `order`, in which all that goes with its rows must be put.

    The units of privacy are its rows, or its `people`, whose rows then lie together.
    """

    table: Table
    order: Array
    people: People | None
    sources: Sources | None = None

    @classmethod
    def of(cls, table: Table, groups: Any, seed: Seed) -> Self:
        people, order = shuffle(table.array.shape[0], groups, seed)
        array = reordered(table.array, order)
        array = on_host(array) if people else array
        return cls(replace(table, array=array), order, people)

    @property
    def n(self) -> int:
        """The number of units, which is public."""
        return len(self.units(self.order))

    def units(self, values: Any) -> Any:
        """Of shuffled rows, one for each unit. A person's is a random one of theirs."""
        return values[self.people.firsts] if self.people else values

    def encoding(self, ledger: Ledger, delta: float = 1.0) -> Encoding:
        """Select the unknown levels, with a share `delta` of the `selection_delta`."""
        units = self.people.firsts if self.people else slice(None)
        return self.table.encoding(ledger, units, delta)
