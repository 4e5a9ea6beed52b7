"""A table of estimates that prints as one."""

from sklearn.utils import Bunch


class Summary(Bunch):
    """Columns of equal length, by name. ``pandas.DataFrame`` takes it as it is."""

    def __repr__(self) -> str:
        columns = [
            [name, *(f"{x:.5g}" if isinstance(x, float) else str(x) for x in values)]
            for name, values in self.items()
        ]
        widths = [max(map(len, column)) for column in columns]
        rows = zip(*columns, strict=True)
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
