"""A table of estimates that prints as one."""

from numbers import Real
from typing import Self

import numpy as np
from sklearn.utils import Bunch

from ..._sklearn import Interval

LEVEL = {"level": [Interval(Real, 0, 1, closed="neither")]}


class Summary(Bunch):
    """Columns of equal length, by name. ``pandas.DataFrame`` takes it as it is."""

    note = ""

    def with_note(self, note: str) -> Self:
        """Print some lines under the table."""
        object.__setattr__(self, "note", note)  # a Bunch would make a column of it
        return self

    def __setstate__(self, state: dict[str, str]) -> None:
        self.with_note(state.get("note", ""))

    def __repr__(self) -> str:
        # Enough digits to show the narrowest interval.
        with np.errstate(all="ignore"):
            ratios = np.abs(self["estimate"]) / (self["upper"] - self["lower"])
        most = ratios.max(initial=1, where=np.isfinite(ratios))
        digits = int(np.clip(np.log10(most) + 3, 5, 15))
        columns = [
            [
                name,
                *(
                    f"{x:.{digits}g}" if isinstance(x, float) else str(x)
                    for x in values
                ),
            ]
            for name, values in self.items()
        ]
        widths = [max(map(len, column)) for column in columns]
        rows = zip(*columns, strict=True)
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([*lines, *self.note.splitlines()])
