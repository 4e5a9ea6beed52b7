"""A released estimate of a model's D²: the share of a constant's loss that it saves.

    D² = gain / (gain + the model's mean loss),  gain = mean(constant's loss − model's)

A weak model's gains are small in every row, so they are released with little noise.
"""

from dataclasses import dataclass

import numpy as np

from .._private_mean import Ball
from .._sco import Classification, Frame, KnownLoss, Logistic, Loss
from .._typing import Array
from ..privacy._internal import Ledger
from ._sample import MARGIN, Sample
from ._standardization import Target

# The estimate is paid for noise of this many radii, within limits on its share.
AIMED_NOISE, SHARES = 0.02, (0.04, 0.07)
# It is clearly over or under zero by this many deviations of its noise.
CLEAR = 2.0


@dataclass(frozen=True)
class Quality:
    """An estimate of D², and the standard deviation of its noise."""

    value: float = np.nan
    noise: float = np.nan

    @property
    def inconclusive(self) -> bool:
        """Whether the model may be no better than a constant."""
        return self.value <= CLEAR * self.noise

    @property
    def harmful(self) -> bool:
        """Whether it is clearly worse, as a few fits are under pure DP."""
        return self.value < -CLEAR * self.noise


def quality_share(n: int, reach: float, ledger: Ledger) -> float:
    """What to keep of the cost for `private_quality`. Rare rows need more."""
    aimed = ledger.share_for(Ball("l2", 1).sensitivity, AIMED_NOISE * n / reach**2)
    return min(float(np.clip(aimed, *SHARES)), ledger.left / 4)


def private_quality(
    raw: Array,
    constant: Array,
    size: float,
    target: Target,
    sample: Sample,
    loss: Loss,
    frame: Frame,
    ledger: Ledger,
) -> Quality:
    """Spend all that is left. The rows that matter gain about `size`."""
    flat, y = np.broadcast_to(constant[:, None], raw.shape), sample.y
    if isinstance(loss, KnownLoss):
        counted = y >= 0 if isinstance(loss, Classification) else 1
        own, base = (counted * loss.values(y, r, frame)[None] for r in (raw, flat))
        gains = base - own
    else:  # by the midpoint rule, as only its slopes are known
        own, middle = None, raw / 2 + flat / 2
        gains = loss.slopes(y, middle) / frame.slope * ((flat - raw) / frame.reach)

    share = ledger.left * (1 if own is None else 3 / 4)
    # A classifier's gains are capped and its losses are not, so clipping flatters it.
    margin = MARGIN if isinstance(loss, Classification) else 1
    gains, noise = sample.mean(gains, ledger, "gain", share, size / 2, margin)
    gain, total = gains.item(), _constant_loss(constant, target, loss, frame)
    if own is not None:
        rest, blur = sample.mean(own, ledger, "loss", ledger.left, total / 4, MARGIN)
        # The guess may be off by a third, and counts for more where noise is large.
        trust = 1 / (1 + (3 * blur / total) ** 2)
        total = max(total + trust * (gain + rest.item() - total), total / 4)
    return Quality(min(gain / total, 1.0), noise / total)


def _constant_loss(constant: Array, target: Target, loss: Loss, frame: Frame) -> float:
    """A guess at the constant's mean loss, from earlier releases."""
    if not isinstance(loss, KnownLoss):
        return 1 / 2
    y, shares = target.center + target.scale * np.array([-1, 1]), None
    if isinstance(loss, Classification):
        y = np.arange(loss.n_classes)
    values = loss.values(y, constant[:, None].repeat(len(y), axis=1), frame)
    if isinstance(loss, Logistic):
        shares = np.exp(-values * frame.reach * frame.slope)
    guess = float(np.average(values, weights=shares))
    return guess if 0 < guess < np.inf else 1 / 2
