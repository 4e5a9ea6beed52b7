"""The private targets, and how rows add up to one term for each unit of privacy."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._rows import LARGEST, People, Rows, bounded
from .._typing import Array
from ..privacy._internal import Ledger
from ._clipping import Ball, bounded_sum
from ._radius import NEAR_OCTAVES, private_radius
from ._shares import SHARES
from ._sources import Sources

# A choice of radius needs rows to go by, so a long tail is clipped this much farther.
MARGIN = 2.0
# Noise of this share of the rows, or of the target's scale, is slight. Clipping is not
# tightened to have less.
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
        """The private mean of values of shape (k, rows), and its noise.

        They are clipped at `margin` times a radius that is chosen from `least` up. If k
        is 1, each side has its own, so a long tail pays for no other. `positive` values
        have only one side.
        """
        rows, choosing = self.terms(values), SHARES["radius"] * share
        ball, scalar = Ball("l2", rows.d), rows.d == 1
        sides = [ball.sizes(rows)]
        if scalar and not positive:
            sides = [-rows.X[:, 0], rows.X[:, 0]]
        least, part = float(np.fmax(least, 1 / LARGEST)), choosing / len(sides)
        noise = ledger.deviation(ball.sensitivity, share) / (1 + scalar)
        terms = ledger, f"{name}_radius", part, least, noise, (0, NEAR_OCTAVES[1])
        ends = [margin * private_radius(sizes, *terms) for sizes in sides]
        low, high = 0 if positive else -ends[0], ends[-1]
        total, noise = bounded_sum(rows.X, low, high, ledger, name, share - choosing)
        return total / self.size, noise / self.size


def believed(error: Any, noise: float) -> Any:
    """The posterior mean of a released error, of the size that clipping leaves."""
    return error / (1 + np.square(noise / CLIPPING_ERROR))
