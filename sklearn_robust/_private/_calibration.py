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
from ._shares import CLEAR, SHARES
from ._standardization import Target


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

    def of_target(self, target: Target) -> Self:
        """For a regression. A skewed or mostly tied target has steep slopes."""
        y, raw = np.array([target.center + target.usual]), self.constant[:, None]
        slope = abs(self.loss.slopes(y, raw).item()) / self.frame.slope
        return replace(
            self, reach=float(np.fmin(max(slope, 1), sqrt(self.sample.size)))
        )

    def of_classes(self, y: Array) -> Self:
        """For a classifier with a label `y` for each unit. Rare classes get more."""
        loss, n = self.loss, len(y)
        assert isinstance(loss, Classification)
        counts = np.bincount(y + 1, minlength=loss.n_classes + 1)[1:]
        terms = counts, histogram_sensitivity(1), SHARES["classes"] * self.ledger.left
        counts, noise = self.ledger.noisy("class_counts", *terms)
        labelled = (counts.sum() + 2 * CLEAR * noise * sqrt(len(counts))) / n
        even = n / len(counts) if labelled >= 1 else counts.mean()
        shares = np.maximum(even + james_stein(counts - counts.mean(), noise**2), noise)
        shares /= shares.sum()
        logs = np.log(shares) - np.log(shares).mean()
        constant = logs if len(logs) > 2 else np.diff(logs)
        if isinstance(loss, Hinge):
            constant = np.sign(2 * shares - 1)[-loss.n_outputs :]
        reach = 1 + float(np.log(shares.mean() / shares.min()))
        level = shares.min() / self.frame.slope
        return replace(
            self, constant=constant, reach=reach, level=level, labelled=labelled
        )

    def matched(self, raw: Array, size: float) -> tuple[Array, Array]:
        """The shift of a model that is `size` from the constant; the best constant."""
        loss, unit = self.loss, self.frame.slope
        y, left = self.sample.y, self.ledger.left
        flat, slope = self.constant[:, None].repeat(len(y), axis=1), np.zeros(len(raw))
        levelled = loss.overshoot(self.constant, slope) is not None

        def mean(slopes: Array, name: str, share: float, least: float) -> Array:
            # Where noise isn't slight, a wide margin costs more than the tail does.
            blur = self.ledger.deviation(Ball("l2", 1).sensitivity, share)
            margin = max(MARGIN / hypot(1, blur / (SLIGHT * self.sample.size)), 1)
            terms = self.ledger, name, share, least * self.reach / 2, margin
            mean, noise = self.sample.mean(slopes / unit, *terms)
            return unit * believed(mean, noise / self.reach)

        def overshoot(constant: Array, slope: Array) -> Array:
            return np.asarray(loss.overshoot(constant, slope))

        if isinstance(loss, Classification):
            if not levelled:
                return slope, self.constant
            # The constant's slopes average zero, and take the rare labels' away.
            slopes = loss.slopes(y, raw) - loss.slopes(y, flat)
            slope = mean(slopes, "intercept", left / 2, self.level * size)
            return -overshoot(self.constant, slope), self.constant
        if levelled:
            slope = mean(loss.slopes(y, raw), "intercept", left / 2, 1)
        else:
            loss, unit = SquaredError(), self.frame.reach
        gap = mean(
            loss.slopes(y, flat) - loss.slopes(y, raw), "constant", left / 10, size
        )
        constant = self.constant - overshoot(self.constant, gap + slope)
        return -overshoot(constant, slope), constant
