"""A released estimate of a model's D², and the stretch that makes the most of it.

Let p be the model's prediction less the best constant's, and take three means:

    slope = the loss's slope times p,    bend = what p saves + slope,    loss

With its p stretched by t, the model saves bend − t·slope − (1 − t)²·bend of the
constant's loss, which is bend − slope + loss. That is exact for the squared error, and
for any loss at t = 0 and t = 1. The bend is never negative, and the slope is small in
every row of a model that is either weak or good, so both have little noise.
"""

from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np

from .._sco import Classification, KnownLoss, Loss
from .._typing import Array
from ._calibration import Calibration
from ._sample import MARGIN, TAIL, Sample, believed
from ._shares import CLEAR


@dataclass(frozen=True)
class Quality:
    """An estimate of D² once the model is stretched, and its standard error.

    It is `inconclusive` if noise could explain all that the model saves.
    """

    value: float = np.nan
    noise: float = np.nan
    stretch: float = 1.0
    inconclusive: bool = False


def private_quality(
    raw: Array,
    constant: Array,
    size: float,
    most: float | None,
    sample: Sample,
    loss: Loss,
    calibration: Calibration,
) -> Quality:
    """Spend all that is left. Where it matters, p is about `size` times the reach.

    The stretch is at `most` some number. If that is None it is 1, unless the model is
    clearly worse than the constant. The constant may itself be off, which none of the
    three means can show.
    """
    frame, ledger, reach = calibration.frame, calibration.ledger, calibration.reach

    def mean(
        values: Array, name: str, *terms: float, positive: bool = False
    ) -> tuple[float, float]:
        found, noise = sample.mean(
            values[None], ledger, name, *terms, positive=positive
        )
        return found.item(), noise

    flat, y = np.broadcast_to(constant[:, None], raw.shape), sample.y
    moves = (raw - flat) / frame.reach
    slopes = (loss.slopes(y, raw) / frame.slope * moves).sum(axis=0)
    part, rest, blur = ledger.left / 4, 1 / 2, 0.0
    if isinstance(loss, KnownLoss):
        counted = y >= 0 if isinstance(loss, Classification) else 1
        own, base = (counted * loss.values(y, r, frame) for r in (raw, flat))
        bends = base - own + slopes
        rest, blur = mean(own, "loss", part, reach / 2, MARGIN, positive=True)
        rest = max(rest, 0) + blur  # for what clipping took
    else:  # by the trapezoid rule, as only its slopes are known
        bends = (slopes - (loss.slopes(y, flat) / frame.slope * moves)[0]) / 2
    bend, haze = mean(bends, "bend", part, size**2 * reach, 1, positive=True)
    bend = max(bend, haze)
    slope, noise = mean(slopes, "slope", ledger.left, 2 * sqrt(bend * rest), 1)
    margin = CLEAR * hypot(haze, noise)

    if most is None:
        stretch = float(bend - slope > -margin)
    else:
        change = believed(-slope / (2 * bend), noise / (2 * bend))
        stretch = float(np.clip(1 + change, 0, most))

    def d2(slope: Array, bend: Array, rest: Array) -> Array:
        saved = stretch * ((2 - stretch) * bend - slope)
        return saved / np.maximum(bend - slope + rest, rest)

    found = np.array([[slope], [bend], [rest]])
    # The slopes' two tails partly cancel.
    errors = TAIL * np.diag([noise / sqrt(2), haze, blur])
    value = d2(*found).item()
    error = hypot(*d2(*found + errors) - value)
    return Quality(value, error, stretch, not stretch or bend - slope <= margin)
