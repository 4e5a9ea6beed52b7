"""What the private filter sees of a model's rows."""

from dataclasses import dataclass

import numpy as np

from ..._rows import LARGEST, LazyRows, Rows, with_column
from ..._sco import Basis, Design, Gradients, Logistic
from ..._typing import Array
from ..mean import standardized


@dataclass(frozen=True)
class Screen:
    """Released centres and scales. A classifier has `n_classes` and no target's."""

    center: Array
    scale: Array
    target_center: float = 0.0
    target_scale: float = 1.0
    n_classes: int = 0

    def features(self, raw: Rows) -> Rows:
        """The rows, centred, scaled and safe to square."""
        return standardized(raw, self.center, self.scale).within(LARGEST)

    def screened(self, raw: Rows, y: Array) -> LazyRows:
        """A classifier's gradients at zero, or a regression's rows with their targets.

        Far rows can bend a regression until their own gradients look small.
        """
        rows = self.features(raw)
        if self.n_classes:
            loss = Logistic(self.n_classes)
            slopes = loss.slopes(y, np.zeros((loss.n_outputs, len(y))))
            unit = loss.frame(0, 1).slope
            return Gradients(Design(rows, Basis(False)), slopes / unit).rows
        with np.errstate(all="ignore"):
            target = (y - self.target_center) / self.target_scale
        return LazyRows(rows, with_column, target, rows.d + 1)
