"""The private targets, and how rows add up to one term for each unit of privacy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._rows import LARGEST, People, Rows, bounded
from .._typing import Array
from ..privacy._internal import Ledger
from ._clipping import Ball
from ._radius import NEAR_OCTAVES, private_radius
from ._shares import SHARES
from ._sources import Sources

# A choice of radius needs rows to go by, so a long tail is clipped this much farther.
MARGIN = 2.0
# Noise of this share of the rows, or of the target's scale, is slight. A choice of
# radius is paid to have no more, and clipping is not tightened to have less.
SLIGHT = 0.01
# A tail like x⁻¹·⁵, as of wealth, holds about this many times what one more doubling of
# a radius would let in. That is about as much as the radius's noise would hide.
TAIL = 3.0
# Clipping puts a move of the model off by about this share of itself.
CLIPPING_ERROR = 0.3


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
        *,
        positive: bool = False,
    ) -> tuple[Array, float]:
        """The values' private mean, and its noise.

        They are clipped at `margin` times a radius that is chosen from `least` up. One
        row of `positive` values is summed about half of that, for half the noise.
        """
        rows, width = self.terms(values), 1 / (1 + positive)
        ball, choosing = Ball("l2", rows.d), SHARES["radius"] * share
        radius = (width * margin) * private_radius(
            ball.sizes(rows),
            ledger,
            f"{name}_radius",
            choosing,
            expected=float(np.fmax(least, 1 / LARGEST)),
            octaves=(0, NEAR_OCTAVES[1]),
            noise=width * ledger.deviation(ball.sensitivity, share),
        )
        rows = Rows(rows.X - positive * radius)
        total, deviation = ball.noisy_sum(rows, radius, ledger, name, share - choosing)
        unit = radius / self.size
        return (total + positive * rows.n) * unit, deviation * unit


def believed(release: Array | float, noise: float, prior: float) -> Array | float:
    """The posterior mean, under a prior about 0 that widens if it is contradicted."""
    return release * (1 - noise**2 / max(prior**2 + noise**2, np.mean(release**2) / 2))
