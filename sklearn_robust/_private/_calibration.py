"""The level of a model's predictions, which clipping would leave near a median.

Descent must clip hard, as its noise has many entries. A level has one, so it can be
clipped far out. The fitted model is shifted until its slopes average zero, which makes
totals and base rates come out right.
"""

from dataclasses import dataclass, replace
from math import hypot, sqrt
from typing import Self

import numpy as np

from .._sco import Classification, Frame, Hinge, Loss, SquaredError, james_stein
from .._typing import Array
from ..privacy._internal import Ledger, histogram_sensitivity
from ._clipping import Ball
from ._sample import MARGIN, SLIGHT, Sample, believed
from ._shares import CLEAR
from ._standardization import Target

# What follows descent is paid for noise of this share of the rows, within limits on its
# share. Any more takes as much from descent as it gains.
AIMED_NOISE, JUDGING = 0.002, (0.04, 0.2)
# Clipping moves a level by about this share of it, times the reach of its rare rows.
BIAS = 0.1


@dataclass(frozen=True)
class Calibration:
    """A `constant`'s raw predictions, and how to match a model's level to the rows'.

    Rare labels, or untied targets, count `reach` times over. The `level` is in the
    units of the slopes. `labelled` is the most rows, as a share, that have a class.
    """

    sample: Sample
    loss: Loss
    frame: Frame
    ledger: Ledger
    constant: Array
    reach: float = 1.0
    level: float = 1.0
    labelled: float = 1.0

    @property
    def share(self) -> float:
        """What to keep of the cost for the level and the quality."""
        noise = AIMED_NOISE * self.sample.size / self.reach**2
        aimed = self.ledger.share_for(Ball("l2", 1).sensitivity, noise)
        return min(float(np.clip(aimed, *JUDGING)), self.ledger.left / 2)

    @property
    def level_loss(self) -> float:
        """About what the level's own error adds to the loss on few rows."""
        noise = self.ledger.deviation(Ball("l2", 1).sensitivity, JUDGING[1] / 2)
        error = self.reach / hypot(1 / BIAS, self.sample.size / (MARGIN * noise))
        return self.level * error**2 / 2

    def of_target(self, target: Target) -> Self:
        """For a regression. A skewed or mostly tied target has steep slopes."""
        y, raw = np.array([target.center + target.usual]), self.constant[:, None]
        slope = abs(self.loss.slopes(y, raw).item()) / self.frame.slope
        return replace(
            self, reach=float(np.fmin(max(slope, 1), sqrt(self.sample.size)))
        )

    def of_classes(self, y: Array) -> Self:
        """For a classifier with a label `y` for each unit. Rare classes get more."""
        loss, n, first = self.loss, len(y), JUDGING[0] / 4
        assert isinstance(loss, Classification)
        counts, noise = _class_counts(y, loss.n_classes, self.ledger, first)
        labelled = (counts.sum() + 2 * CLEAR * noise * sqrt(len(counts))) / n
        shares = _class_shares(counts, noise, n, labelled)
        reach = 1 + float(np.log(shares.mean() / shares.min()))
        found = replace(self, labelled=labelled, reach=reach)
        if isinstance(loss, Hinge):
            return replace(found, constant=np.sign(2 * shares - 1)[-loss.n_outputs :])
        if reach > 2:
            counts, noise = _class_counts(y, len(counts), self.ledger, found.share / 2)
            shares = _class_shares(counts, noise, n, labelled)
        logs = np.log(shares) - np.log(shares).mean()
        constant = logs if len(logs) > 2 else np.diff(logs)
        return replace(found, constant=constant, level=shares.min() / self.frame.slope)

    def matched(self, raw: Array, size: float) -> tuple[Array, Array]:
        """The shift of a model that is `size` from the constant; the best constant."""
        loss, unit = self.loss, self.frame.slope
        y, left = self.sample.y, self.ledger.left
        flat, bias = self.constant[:, None].repeat(len(y), axis=1), BIAS * self.reach
        shift = np.zeros(len(raw))
        levelled = loss.overshoot(self.constant, shift) is not None

        def overshoot(slopes: Array, name: str, *sizes: float) -> Array:
            share, least, prior = sizes
            # Where noise isn't slight, a wide margin costs more than the tail does.
            blur = self.ledger.deviation(Ball("l2", 1).sensitivity, share)
            margin = max(MARGIN / hypot(1, blur / (SLIGHT * self.sample.size)), 1)
            terms = self.ledger, name, share, least, margin
            mean, noise = self.sample.mean(slopes / unit, *terms)
            found = loss.overshoot(
                self.constant, unit * np.asarray(believed(mean, noise, prior))
            )
            assert found is not None
            return found

        if isinstance(loss, Classification):
            if levelled:
                # The constant's slopes average zero, and take the rare labels' away.
                slopes = loss.slopes(y, raw) - loss.slopes(y, flat)
                bias *= self.level
                shift -= overshoot(slopes, "intercept", left / 2, 3 * bias * size, bias)
            return shift, self.constant
        if levelled:
            shift -= overshoot(
                loss.slopes(y, raw), "intercept", left / 2, self.reach / 2, bias
            )
        else:
            loss, unit = SquaredError(), self.frame.reach
        # The best constant predicts what the model does on average.
        gaps = loss.slopes(y, flat) - loss.slopes(y, raw + shift[:, None])
        size += bias
        excess = overshoot(gaps, "constant", left / 10, size * self.reach / 2, size / 3)
        return shift, self.constant - excess


def _class_counts(
    y: Array, k: int, ledger: Ledger, share: float
) -> tuple[Array, float]:
    """Each class's noisy number of rows, and the noise."""
    counts = np.bincount(y + 1, minlength=k + 1)[1:]
    return ledger.noisy("class_counts", counts, histogram_sensitivity(1), share)


def _class_shares(counts: Array, noise: float, n: int, labelled: float) -> Array:
    """Shares that sum to 1, with none under the noise."""
    even = n / len(counts) if labelled >= 1 else counts.mean()
    counts = even + james_stein(counts - counts.mean(), noise**2)
    counts = np.maximum(counts, noise)
    return counts / counts.sum()
