"""Who was removed, and what that did to each column."""

from dataclasses import dataclass
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.preprocessing import normalize

from .._estimators import RobustEstimator, RobustOutlierDetector
from .._robust.columns import mean_and_deviation
from .._robust.mean import SUPPORT_SHARE
from .._rows import to_host
from .._sklearn import safe_indexing
from .._typing import Array
from ._base import training_rows

# More bars than this can't be labelled.
MAX_BARS = 15


@dataclass(kw_only=True, eq=False, repr=False)
class RemovalDisplay:
    """Each row's score and weight, and how far the removed rows had moved each column.

    For a detector that flags rows, it shows the columns that made their scores instead.
    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    shares : ndarray of shape (n_samples,)
        Each row's share of full weight.
    scores : ndarray of shape (n_samples,)
        How far each row stands out.
    shifts : ndarray of shape (n_features,)
        The plain mean less the robust one, in the kept rows' standard deviations.
    feature_names : ndarray of shape (n_features,)
        The columns' names.
    parts : ndarray of shape (n_features,), default=None
        A detector's `explain`, as each column's mean share of the flagged rows' scores.
        If given, it is drawn in place of the shifts.

    Attributes
    ----------
    axes_, figure_ : two matplotlib Axes, and their Figure
        Where it was last drawn.
    """

    shares: Array
    scores: Array
    shifts: Array
    feature_names: Array
    parts: Array | None = None

    @classmethod
    def from_estimator(
        cls, estimator: RobustEstimator, X: ArrayLike, *, ax: Any = None
    ) -> Self:
        """Score the rows, and draw them.

        Parameters
        ----------
        estimator : estimator
            A fitted robust mean or outlier detector.
        X : array-like of shape (n_samples, n_features)
            The rows that it was fitted to.
        ax : pair of matplotlib Axes, default=None
            Where to draw the rows and the columns. With None, a new figure.

        Returns
        -------
        display : RemovalDisplay
        """
        if not isinstance(estimator, RobustEstimator):
            raise TypeError("Row scores need a robust mean or an outlier detector.")
        rows, weights = training_rows(estimator, X), to_host(estimator.weights_)
        shares, near = weights / weights.max(), to_host(estimator.location_)
        deviation = mean_and_deviation(rows.where(shares >= SUPPORT_SHARE), near)[1]
        view = rows.centered(near)
        moves = view.mean(np.full(rows.n, 1 / rows.n)) - view.mean(weights)
        numbered = np.array([f"x{j}" for j in range(rows.d)])
        return cls(
            shares=shares,
            scores=estimator._outlyingness(X),
            parts=_flagged_parts(estimator, X),
            shifts=moves / np.where(deviation > 0, deviation, np.inf),
            feature_names=getattr(estimator, "feature_names_in_", numbered),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the rows, and the columns that moved most.

        Parameters
        ----------
        ax : pair of matplotlib Axes, default=None
            Where to draw. With None, a new figure.

        Returns
        -------
        self : RemovalDisplay
        """
        if ax is None:
            ax = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")[1]
        if not np.iterable(ax) or [isinstance(a, Axes) for a in ax] != [True, True]:
            raise TypeError("`ax` must be two Axes, as in `plt.subplots(1, 2)[1]`.")
        left, right = ax
        self._draw_rows(left)
        self._draw_columns(right)
        self.axes_, self.figure_ = ax, left.figure
        return self

    def _draw_rows(self, ax: Any) -> None:
        places = np.arange(len(self.scores))
        colors = {"c": self.shares, "cmap": "coolwarm_r", "vmin": 0, "vmax": 1}
        dots = ax.scatter(places, self.scores, 8, **colors)
        ax.figure.colorbar(dots, ax=ax, label="share of full weight")
        ax.set(xlabel="row", ylabel="outlyingness", yscale="symlog")
        ax.yaxis.set_major_formatter("{x:g}")

    def _draw_columns(self, ax: Any) -> None:
        bars, label = self.shifts, "plain less robust mean, in deviations"
        if self.parts is not None:
            bars, label = self.parts, "share of the flagged rows' scores"
        most = np.argsort(np.abs(bars))[-MAX_BARS:]
        ax.barh(self.feature_names[most], bars[most])
        ax.set(xlabel=label)
        if self.parts is None and self.shares.min() == 1:
            ax.set(title="No row lost weight", xlim=(-1, 1))


def _flagged_parts(estimator: RobustEstimator, X: ArrayLike) -> Array | None:
    if not isinstance(estimator, RobustOutlierDetector):
        return None
    flagged = np.flatnonzero(to_host(estimator.predict(X)) == -1)
    if not len(flagged):
        return None
    parts = np.asarray(estimator.explain(safe_indexing(X, flagged)))
    return normalize(np.abs(parts), "l1").mean(axis=0)
