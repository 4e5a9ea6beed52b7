"""The level of a model's predictions, which clipping would leave near a median.

Descent must clip hard, as its noise has many entries. A level has one, so it can be
clipped far out. The best constant is found first, and the fitted model is then shifted
to predict the same on average. That makes totals and base rates come out right.
"""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np

from .._private_mean import Ball
from .._sco import Classification, Frame, Hinge, Loss, james_stein
from .._typing import Array
from ..privacy._internal import Ledger, histogram_sensitivity
from ._quality import CLEAR
from ._sample import MARGIN, Sample
from ._standardization import Target

# A level is paid for noise of this share of itself, and gets at least this much.
AIMED_NOISE, LEAST_SHARE = 0.01, 0.005
# Clipping moves a level by about this share of it, times the target's mean square over
# its squared mean, up to a limit. A quarter of that may be spent on each release.
BIAS, MAX_BIAS = 0.04, 0.6


@dataclass(frozen=True)
class Calibration:
    """The best `constant`'s raw predictions, and how to match a model to them.

    A level may be off by a `bias`, in the units of the slopes. With no `share` of the
    cost, it is left so. Rare labels, or untied targets, count `reach` times over.
    `labelled` is the most rows, as a share, that have a class.
    """

    sample: Sample
    loss: Loss
    frame: Frame
    ledger: Ledger
    constant: Array
    share: float = 0.0
    bias: float = 0.0
    reach: float = 1.0
    labelled: float = 1.0

    def of_target(self, target: Target) -> Self:
        """For a regression, if its predictions should add up to the target's total."""
        if self.loss.overshoot(self.constant, 0 * self.constant) is None:
            return self
        # A skewed or mostly tied target has steep slopes in its untied rows.
        y, raw = np.array([target.center + target.usual]), self.constant[:, None]
        slope = abs(self.loss.slopes(y, raw).item()) / self.frame.slope
        reach = float(np.fmin(max(slope, 1), sqrt(self.sample.size)))
        funded = replace(self._funded(1.0, 3 + reach**2), reach=reach)
        overshoot = funded._overshoot(self._slopes(self._flat), "constant", reach)
        return replace(funded, constant=self.constant - overshoot)

    def of_classes(self, y: Array, wanted: bool) -> Self:
        """For a classifier with a label `y` for each unit. Rare classes get more."""
        loss, n = self.loss, len(y)
        assert isinstance(loss, Classification)
        first = self._funded(1.0, 1.0).share
        counts, noise = _class_counts(y, loss.n_classes, self.ledger, first)
        labelled = (counts.sum() + 2 * CLEAR * noise * sqrt(len(counts))) / n
        shares = _class_shares(counts, noise, n, labelled)
        reach = 1 + float(np.log(shares.mean() / shares.min()))
        found = replace(self, labelled=labelled, reach=reach)
        if wanted and not isinstance(loss, Hinge):
            rarest = shares.min()
            found = found._funded(rarest / self.frame.slope, 2 * shares.mean() / rarest)
            if found.share > 3 * first:
                counts, noise = _class_counts(y, len(counts), self.ledger, found.share)
                shares = _class_shares(counts, noise, n, labelled)
        if isinstance(loss, Hinge):
            return replace(found, constant=np.sign(2 * shares - 1)[-loss.n_outputs :])
        logs = np.log(shares) - np.log(shares).mean()
        return replace(found, constant=logs if len(logs) > 2 else np.diff(logs))

    def shift(self, raw: Array, size: float) -> Array:
        """What to add to the predictions of a model that is `size` from a constant."""
        if not self.share:
            return np.zeros(len(raw))
        slopes, least = self._slopes(raw), self.reach
        if isinstance(self.loss, Classification):
            # The constant's slopes average zero, and take the rare labels' away.
            slopes, least = slopes - self._slopes(self._flat), 3 * self.bias
            least *= min(size, 1)
        return -self._overshoot(slopes, "intercept", least)

    @property
    def _flat(self) -> Array:
        return self.constant[:, None].repeat(len(self.sample.y), axis=1)

    def _slopes(self, raw: Array) -> Array:
        return self.loss.slopes(self.sample.y, raw) / self.frame.slope

    def _funded(self, level: float, skew: float) -> Self:
        bias, noise = min(BIAS * skew, MAX_BIAS), AIMED_NOISE * self.sample.size / skew
        aimed = self.ledger.share_for(Ball("l2", 1).sensitivity, noise)
        share = self.ledger.left * float(np.clip(aimed, LEAST_SHARE, bias / 4))
        return replace(self, share=share, bias=bias * level)

    def _overshoot(self, slopes: Array, name: str, least: float) -> Array:
        """How far too high predictions with these slopes are."""
        mean, noise = self.sample.mean(
            slopes, self.ledger, name, self.share, least, MARGIN
        )
        # The posterior mean, under a prior that widens if the release contradicts it.
        mean *= 1 - noise**2 / max(self.bias**2 / 4 + noise**2, np.mean(mean**2) / 2)
        overshoot = self.loss.overshoot(self.constant, self.frame.slope * mean)
        assert overshoot is not None
        return overshoot


def _class_counts(
    y: Array, k: int, ledger: Ledger, share: float
) -> tuple[Array, float]:
    """Each class's noisy number of rows, and the noise."""
    counts, sensitivity = (
        np.bincount(y + 1, minlength=k + 1)[1:],
        histogram_sensitivity(1),
    )
    noisy = ledger.noisy("class_counts", counts, sensitivity, share)
    return noisy, ledger.deviation(sensitivity, share)


def _class_shares(counts: Array, noise: float, n: int, labelled: float) -> Array:
    """Shares that sum to 1, with none under the noise."""
    even = n / len(counts) if labelled >= 1 else counts.mean()
    counts = even + james_stein(counts - counts.mean(), noise**2)
    counts = np.maximum(counts, noise)
    return counts / counts.sum()
