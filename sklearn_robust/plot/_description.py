"""A private table of descriptives, with a panel for each column."""

from collections.abc import Mapping
from math import ceil, sqrt
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np

from .._typing import Array


class DescriptionDisplay:
    """Each group's mean and quartiles, or its levels' shares, with their intervals.

    It reads only the released table, so it can be published with it.

    Parameters
    ----------
    table : Bunch or data frame
        What :func:`sklearn_robust.private_describe` gave, or some of its rows.

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes
        One for each column, where it was last drawn.
    figure_ : matplotlib Figure
        The figure that holds them.
    """

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.table = table

    def plot(self, axes: Any = None) -> Self:
        """Draw a panel for each column, with a colour for each group.

        An infinite interval runs off its panel.

        Parameters
        ----------
        axes : array-like of matplotlib Axes, default=None
            One for each column. With None, a new figure.

        Returns
        -------
        self : DescriptionDisplay
        """
        group, column, statistic = (
            np.array([str(value) for value in self.table[name]], object)
            for name in ("group", "column", "statistic")
        )
        figures = np.array([self.table[k] for k in ("estimate", "lower", "upper")])
        drawn = ~np.isin(statistic, ["size", "missing", "std", "mean difference"])
        groups, names = ([*dict.fromkeys(own[drawn])] for own in (group, column))
        if not names:
            raise ValueError("The table has no mean, quartile or share to draw.")
        if axes is None:
            width = ceil(sqrt(len(names)))
            height = ceil(len(names) / width)
            figure = plt.figure(
                figsize=(3.2 * width + 1, 2.6 * height), layout="constrained"
            )
            axes = [figure.add_subplot(height, width, 1 + j) for j in range(len(names))]
        axes = np.ravel(axes)
        if len(axes) != len(names):
            raise ValueError(f"`axes` needs one Axes for each of {len(names)} columns.")
        for ax, name in zip(axes, names, strict=True):
            own = drawn & (column == name)
            _panel(ax, groups, group[own], statistic[own], figures[:, own])
            ax.set_title(name, parse_math=False)
        self.axes_, self.figure_ = axes, axes[0].figure
        if len(groups) > 1:
            lines = axes[0].lines[-len(groups) :]
            legend = axes[0].legend(lines, groups, fontsize="small")
            plt.setp(legend.get_texts(), parse_math=False)
        return self


def _panel(
    ax: Any, groups: list[str], group: Array, statistic: Array, figures: Array
) -> None:
    labels = [*dict.fromkeys(statistic)]
    # The view holds the estimates, and intervals up to as far again.
    finite, estimates = figures[np.isfinite(figures)], figures[0]
    room = np.ptp(estimates) or np.ptp(finite) or 1
    low, high = np.clip(
        [finite.min(), finite.max()], estimates.min() - room, estimates.max() + room
    )
    for g, key in enumerate(groups):
        estimate, lower, upper = figures[:, group == key].clip(low - room, high + room)
        places = np.array([labels.index(label) for label in statistic[group == key]])
        places = places + 0.7 * ((g + 0.5) / len(groups) - 0.5)
        ax.hlines(places, lower, upper, color=f"C{g}")
        ax.plot(estimate, places, "o", color=f"C{g}", markersize=3)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set(xlim=(low - room / 20, high + room / 20), ylim=(len(labels) - 0.5, -0.5))
