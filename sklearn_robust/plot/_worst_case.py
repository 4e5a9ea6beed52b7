"""Error against the size of the attack, for several estimators."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._random import make_rng
from .._typing import Seed
from ..audit import WorstCase, worst_case
from ._base import Display

# The error axis is linear up to here, so that it can show both zero and a breakdown.
LINEAR_UP_TO = 1.0


class WorstCaseDisplay(Display):
    """Each estimator's largest error at each size of attack.

    A dotted line marks its clean error. Make one with :meth:`from_estimators`, or from
    results that you already have.

    Parameters
    ----------
    results : dict of str to WorstCase
        What :func:`sklearn_robust.audit.worst_case` gave, by the name to show.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was last drawn.
    """

    def __init__(self, results: Mapping[str, WorstCase]) -> None:
        self.results = results

    @classmethod
    def from_estimators(
        cls,
        estimators: Mapping[str, Any],
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        epsilon: float = 0.1,
        random_state: Seed = None,
        ax: Any = None,
    ) -> Self:
        """Attack each estimator, starting from the same families, and draw the errors.

        Parameters
        ----------
        estimators : dict of str to estimator or callable
            What to attack, by the name to show.
        X, y, epsilon, random_state
            As in :func:`sklearn_robust.audit.worst_case`.
        ax : matplotlib Axes, default=None
            Where to draw. With None, a new figure.

        Returns
        -------
        display : WorstCaseDisplay
        """
        if not isinstance(estimators, Mapping):
            raise TypeError("`estimators` must be a dict from names to estimators.")
        seed = int(make_rng(random_state).integers(2**31))
        results = {
            name: worst_case(estimator, X, y, epsilon=epsilon, random_state=seed)
            for name, estimator in estimators.items()
        }
        return cls(results).plot(ax)

    def _draw(self, ax: Any) -> None:
        for name, result in self.results.items():
            label = f"{name}: {result.error:.2f} at worst"
            (line,) = ax.plot(result.sizes, result.errors, ".-", label=label)
            ax.axhline(result.clean_error, color=line.get_color(), linestyle=":")
        ax.set_yscale("symlog", linthresh=LINEAR_UP_TO, linscale=3)
        ax.set(xlabel="size of the attack", ylabel="largest error found", xscale="log")
        ax.set_ylim(bottom=0)
        ax.set_yticks(LINEAR_UP_TO * np.arange(1, 5) / 5, minor=True)
        ax.yaxis.set_minor_formatter("{x:g}")
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_formatter("{x:g}")
        ax.legend()
