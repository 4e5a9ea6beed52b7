"""Which cells are outlying, and in which direction."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._estimators import RobustCellFilter
from .._random import make_rng
from .._robust.cells import CellRule
from .._robust.columns import column_medians
from .._rows import as_rows, check_rows, column_names, to_host
from .._typing import Array
from ._base import Display, require_fitted_rows

# More rows or columns than this can't be labelled.
MAX_LABELS = 40
COLORS = {"too low": "#2166ac", "good": "0.92", "too high": "#b2182b", "missing": "w"}


@dataclass(kw_only=True, eq=False, repr=False)
class CellDisplay(Display):
    """A map of the rows that have outlying cells, each marked too high or too low.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    signs : ndarray of shape (n_rows, n_columns)
        1 for a cell that is too high, −1 for too low, 0 for good and NaN for missing.
    row_names : ndarray of shape (n_rows,)
        The rows' labels.
    feature_names : ndarray of shape (n_columns,)
        The columns' names.
    n_outlying : int
        The number of outlying cells in the whole table.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was last drawn.
    """

    signs: Array
    row_names: Array
    feature_names: Array
    n_outlying: int

    @classmethod
    def from_estimator(cls, estimator: Any, X: ArrayLike, *, ax: Any = None) -> Self:
        """Draw the 40 rows and the 40 columns that have the most outlying cells.

        A cell is high or low against what a `RobustCellFilter` would impute, or for
        any other estimator against its column's median.

        Parameters
        ----------
        estimator : estimator
            Any fitted estimator with `outlying_cells_`.
        X : array-like of shape (n_samples, n_features)
            The rows that it was fitted to.
        ax : matplotlib Axes, default=None
            Where to draw. With None, a new figure.

        Returns
        -------
        display : CellDisplay
        """
        check_is_fitted(estimator)
        if not hasattr(estimator, "outlying_cells_"):
            raise TypeError(f"{type(estimator).__name__} has no `outlying_cells_`.")
        cells = estimator.outlying_cells_
        array = to_host(check_rows(X, estimator, finite=False, gaps="omit"))
        raw = as_rows(array, precise=True)
        require_fitted_rows(raw, cells.shape[0])
        counts = cells.sum(axis=1)
        rows = _most(counts)
        rows = rows[counts[rows] > 0] if counts.any() else rows
        columns = _most(cells[rows].sum(axis=0))
        values = raw.take(rows).toarray()
        if isinstance(estimator, RobustCellFilter):
            expected = CellRule(**estimator._rule).filtered(values, impute=True)
        else:
            expected = column_medians(raw, 0, make_rng(0))
        signs = np.where(values < expected, -1, 1) * cells[rows].toarray()
        names = column_names(X) or [f"x{j}" for j in range(raw.d)]
        index = X.axes[0][rows] if hasattr(X, "axes") else rows
        return cls(
            signs=np.where(np.isnan(values), np.nan, signs)[:, columns],
            row_names=np.array([str(name) for name in index]),
            feature_names=np.array([str(names[j]) for j in columns]),
            n_outlying=int(counts.sum()),
        ).plot(ax)

    def _size(self) -> tuple[float, float]:
        n, d = self.signs.shape
        return 4 + d / 4, 3 + n / 5

    def _draw(self, ax: Any) -> None:
        n, d = self.signs.shape
        colors = ListedColormap(list(COLORS.values()))
        codes = np.nan_to_num(self.signs, nan=2)
        ax.pcolormesh(codes, cmap=colors, vmin=-1.5, vmax=2.5, edgecolors="w")
        ax.set_xticks(np.arange(d) + 0.5, self.feature_names, rotation=90)
        ax.set_yticks(np.arange(n) + 0.5, self.row_names)
        shown = np.count_nonzero(np.abs(self.signs) == 1)
        title = f"{shown} of {self.n_outlying} outlying cells"
        ax.set(ylim=(n, 0), ylabel="row", title=title if shown else "No outlying cells")
        keys = [Patch(fc=color, ec="0.6", label=name) for name, color in COLORS.items()]
        ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _most(counts: Array) -> Array:
    """The positions of the largest counts, in the table's order."""
    return np.sort(np.argsort(-counts, kind="stable")[:MAX_LABELS])
