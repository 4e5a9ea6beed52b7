"""The private targets, and how rows add up to one term for each unit of privacy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._private_mean import NEAR_OCTAVES, Ball, Sources, private_radius
from .._rows import LARGEST, People, Rows, bounded
from .._typing import Array
from ..privacy._internal import Ledger

# Of a release's share, the choice of its radius takes this fraction.
RADIUS_FRACTION = 0.12
# A choice of radius needs rows to go by, so a long tail is clipped this much farther.
MARGIN = 2.0


@dataclass(frozen=True)
class Sample:
    """Each row's target and weight. `size` is the released total weight of the units.

    A unit is a row or, if there are `people`, the mean of one person's rows.
    """

    y: Array
    weights: Array
    size: float
    people: People | None = None

    def trusting(self, sources: Sources) -> Self:
        """The sample with each source's released share of its weight."""
        weights = self.weights * sources.trust[sources.codes]
        return replace(self, weights=weights, size=float(sources.trust @ sources.sizes))

    def terms(self, values: Array) -> Rows:
        """A row for each unit, from values of shape (k, rows)."""
        weighted = bounded(np.nan_to_num(values * self.weights).T)
        return Rows(self.people.averaging() @ weighted if self.people else weighted)

    def mean(
        self,
        values: Array,
        ledger: Ledger,
        name: str,
        share: float,
        least: float,
        margin: float = 1.0,
    ) -> tuple[Array, float]:
        """The values' private mean, and its noise.

        They are clipped at `margin` times a radius that is chosen from `least` up.
        """
        rows = self.terms(values)
        ball, choosing = Ball("l2", rows.d), 2 * RADIUS_FRACTION * share
        radius = margin * private_radius(
            ball.sizes(rows),
            ledger,
            f"{name}_radius",
            choosing,
            expected=float(np.fmax(least, 1 / LARGEST)),
            octaves=(0, NEAR_OCTAVES[1]),
            noise=ledger.deviation(ball.sensitivity, share),
        )
        total, deviation = ball.noisy_sum(rows, radius, ledger, name, share - choosing)
        return total * (radius / self.size), deviation * radius / self.size
