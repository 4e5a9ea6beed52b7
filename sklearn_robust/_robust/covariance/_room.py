"""The room that tied and skewed columns get in a covariance, beyond what rows show.

A ridge on all such columns would also fill each thin axis among them, where poison
could then hide. So a tie gets the least ridge that it needs, and a tail or a category
gets its room along the line on which the other columns follow it.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._rows import Rows, map_entries
from ..._typing import Array
from ..._whitening import SINGULAR, as_correlations
from ..columns import FEW, Columns
from ..loop import FAR

# A skewed column's floor counts up to this many times its trimmed variance, as a
# log-normal one with σ = 1 needs. A planted tail inflates the floor far more than that.
MAX_TAIL = 9.0
# Steps toward the least ridge. It is enough after each, and only gets smaller.
RIDGE_STEPS = 8


@dataclass(frozen=True)
class Room:
    """The `grain` and `floor` of each coordinate in which rows are judged.

    `columns` are those of the `raw` rows, which show their categories.
    """

    grain: Array
    floor: Array
    columns: Columns
    raw: Rows

    def emptying(self, lost: Array) -> Array:
        """The `lost` rows that are in a category which consists mostly of such."""
        return self.columns.emptying(self.raw, lost, FEW)

    def explained(self, group: Array) -> Array:
        """Of those, the ones that lie no farther out than a category may."""
        if (found := self.emptying(group)).any():
            columns, raw = self.columns, self.raw.where(found)
            rows = columns.filled(raw).about(columns.center).divided_by(columns.scale)
            far = partial(map_entries, function=lambda y: np.abs(y) > FAR)
            found[found] = rows.map_rows(lambda Y: far(Y).sum(axis=1)) == 0
        return found

    def ridge(self, covariance: Array) -> Array:
        """The least with which a lone step in any column is at most two deviations."""
        ridge = wanted = self.grain**2
        rounding = SINGULAR * (covariance.diagonal().max() + wanted.max())
        for _ in range(RIDGE_STEPS * bool(wanted.any())):
            precision = np.linalg.inv(covariance + np.diag(ridge + rounding))
            ridge = ridge * (wanted * precision.diagonal()).clip(0, 1)
        return ridge

    def widened(self, covariance: Array) -> Array:
        """A trimmed covariance, with each column's floor added along its slopes."""
        most = np.where(self.grain > 0, np.inf, MAX_TAIL * covariance.diagonal())
        floor = np.minimum(self.floor, most)
        correlations, deviations = as_correlations(
            covariance + np.diag(SINGULAR * floor)
        )
        slopes = correlations * deviations[:, None] / deviations
        # Columns that move together have one tail between them.
        shares = floor / (correlations**2 @ (floor > 0)).clip(1)
        return covariance + slopes * shares @ slopes.T
