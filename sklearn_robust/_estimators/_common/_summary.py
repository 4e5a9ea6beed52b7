"""Estimates with their intervals, in a table that prints and displays as one."""

from html import escape
from numbers import Real
from typing import Self

import numpy as np
from scipy.special import stdtrit
from sklearn.utils import Bunch

from ..._sklearn import Interval
from ..._typing import Array

LEVEL = {"level": [Interval(Real, 0, 1, closed="neither")]}


def spanning(
    fits: Array, errors: Array, freedom: Array | int, level: float, estimates: Array
) -> Array:
    """The limits that take in the estimates, and Student's interval about each fit."""
    with np.errstate(over="ignore"):
        margins = stdtrit(freedom, (1 + level) / 2) * errors
        ends = np.vstack([fits - margins, fits + margins, estimates])
    return np.stack([ends.min(axis=0), ends.max(axis=0)])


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
        columns = self._texts()
        widths = [max(map(len, column)) for column in columns]
        rows = zip(*columns, strict=True)
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join([*lines, *self.note.splitlines()])

    def _repr_html_(self) -> str:
        def line(tag: str, texts: tuple[str, ...]) -> str:
            cells = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
            return f"<tr>{cells}</tr>"

        header, *rows = zip(*self._texts(), strict=True)
        body = "\n".join(line("td", row) for row in rows)
        note = "".join(f"<p>{escape(text)}</p>" for text in self.note.splitlines())
        # Or a notebook would typeset what lies between two dollar signs in the names.
        return (
            '<div class="tex2jax_ignore mathjax_ignore"><table>'
            f"<thead>{line('th', header)}</thead><tbody>{body}</tbody>"
            f"</table>{note}</div>"
        )

    def _texts(self) -> list[list[str]]:
        """Each column's name and entries, with digits for the narrowest interval."""
        with np.errstate(all="ignore"):
            ratios = np.abs(self["estimate"]) / (self["upper"] - self["lower"])
        most = ratios.max(initial=1, where=np.isfinite(ratios))
        digits = int(np.clip(np.log10(most) + 3, 5, 15))

        def text(x: object) -> str:
            return f"{x:.{digits}g}" if isinstance(x, float) else str(x)

        return [[name, *map(text, values)] for name, values in self.items()]
