"""What the displays share."""

from abc import ABC, abstractmethod
from typing import Any, Self

import matplotlib.pyplot as plt
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._rows import Rows, Threads


class Display(ABC):
    """A display that is drawn on one Axes."""

    def plot(self, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. With None, a new figure.

        Returns
        -------
        self : object
        """
        if ax is None:
            ax = plt.subplots(figsize=self._size(), layout="constrained")[1]
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _size(self) -> tuple[float, float] | None:
        return None

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...


def training_rows(estimator: Any, X: ArrayLike) -> Rows:
    """The view of X, if it has as many rows as the estimator saw."""
    check_is_fitted(estimator)
    rows = estimator._rows_to_score(X, Threads(), precise=True)
    require_fitted_rows(rows, estimator.weights_.shape[0])
    return rows


def require_fitted_rows(rows: Rows, n: int) -> None:
    if rows.n != n:
        raise ValueError(f"X must be the {n} rows that were fitted; got {rows.n}.")
