"""The level and the spread of a model's predictions, which clipping biases, and its D².

Descent must clip hard, as its noise has many entries. A level has one, so it can be
clipped far out. The fitted model is shifted until its slopes average zero, which makes
totals and base rates come out right.

Then let p be the model's prediction less the best constant's, and take three means:

    slope = the loss's slope times p,    bend = what p saves + slope,    loss

With its p stretched by t, the model saves bend − t·slope − (1 − t)²·bend of the
constant's loss, which is bend − slope + loss. That is exact for the squared error, and
for any loss at t = 0 and t = 1. The bend is never negative, and the slope is small in
every row of a model that is either weak or good, so both have little noise.
"""

from math import hypot, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._sco import Classification, Hinge, KnownLoss, Loss, SquaredError, james_stein
from .._typing import Array
from ..privacy._internal import Ledger, histogram_sensitivity
from ._descent import Objective
from ._releases import MARGIN, Ball, unbounded_sum
from ._shares import CLEAR, SHARES, SLIGHT
from ._standardization import Target

# A tail like x⁻¹·⁵, as of wealth, holds about this many times what one more doubling of
# a radius would let in. That is about as much as the radius's noise would hide.
TAIL = 3.0
# Clipping puts a move of the model off by about this share of itself.
CLIPPING_ERROR = 0.3


class Baseline(NamedTuple):
    """A guess at the best `constant`'s raw predictions.

    Rare labels, or untied targets, count `reach` times over. The `rarest` class's share
    is in the units of the slopes, and at most a `labelled` share of rows have a class.
    """

    constant: Array
    reach: float = 1.0
    rarest: float = 1.0
    labelled: float = 1.0


class Quality(NamedTuple):
    """An estimate of D² once the model is stretched, and its standard error.

    It is `inconclusive` if noise could explain all that the model saves.
    """

    value: float = np.nan
    noise: float = np.nan
    stretch: float = 1.0
    inconclusive: bool = False


def target_baseline(objective: Objective, target: Target) -> Baseline:
    """For a regression. A skewed or mostly tied target has steep slopes."""
    frame, y = objective.frame, np.array([target.center + target.usual])
    constant = np.array([frame.start])
    slope = abs(objective.loss.slopes(y, constant[:, None]).item()) / frame.slope
    return Baseline(constant, float(np.fmin(max(slope, 1), sqrt(objective.size))))


def private_baseline(
    y: Array, loss: Classification, unit: float, ledger: Ledger
) -> Baseline:
    """For a classifier, from a label `y` for each unit, and its slopes' `unit`."""
    n, k, share = len(y), loss.n_classes, SHARES["classes"] * ledger.left
    counts = np.bincount(y + 1, minlength=k + 1)[1:]
    sensitivity = histogram_sensitivity(1)
    counts, noise = ledger.noisy("class_counts", counts, sensitivity, share)
    labelled = (counts.sum() + 2 * CLEAR * noise * sqrt(k)) / n
    even = n / k if labelled >= 1 else counts.mean()
    shares = np.maximum(even + james_stein(counts - counts.mean(), noise**2), noise)
    shares /= shares.sum()
    logs = np.log(shares) - np.log(shares).mean()
    constant = logs if k > 2 else np.diff(logs)
    if isinstance(loss, Hinge):
        constant = np.sign(2 * shares - 1)[-loss.n_outputs :]
    reach = 1 + float(np.log(shares.mean() / shares.min()))
    return Baseline(constant, reach, shares.min() / unit, labelled)


def private_level(
    objective: Objective, baseline: Baseline, raw: Array, size: float, ledger: Ledger
) -> tuple[Array, Array]:
    """The shift for a model that is `size` from the baseline, and the best constant."""
    loss, y, left, guess = objective.loss, objective.y, ledger.left, baseline.constant
    flat, slope = guess[:, None].repeat(len(y), axis=1), np.zeros(len(raw))
    levelled, unit = loss.overshoot(guess, slope) is not None, objective.frame.slope

    def mean(slopes: Array, name: str, share: float, usual: float) -> Array:
        # Where noise isn't slight, a wide margin costs more than the tail does.
        blur = ledger.deviation(Ball("l2", 1).sensitivity, share) / objective.size
        margin = max(MARGIN / hypot(1, blur / SLIGHT), 1)
        terms, usual = objective.terms(slopes / unit), usual * baseline.reach
        total, noise = unbounded_sum(
            terms, ledger, name, share, usual / 2, margin, "skewed"
        )
        total = _believed(total, np.divide(noise / objective.size, usual))
        return unit * total / objective.size

    if isinstance(loss, Classification):
        if not levelled:
            return slope, guess
        # The constant's slopes average zero, and take the rare labels' away. What is
        # left of them is small, and needs less of the cost.
        slopes = loss.slopes(y, raw) - loss.slopes(y, flat)
        slope = mean(slopes, "intercept", left / 4, baseline.rarest * size)
        return -_overshoot(loss, guess, slope), guess
    if levelled:
        slope = mean(loss.slopes(y, raw), "intercept", left / 2, 1)
    else:  # the best constant predicts what the model does on average
        loss, unit = SquaredError(), objective.frame.reach
    gap = mean(loss.slopes(y, flat) - loss.slopes(y, raw), "constant", left / 10, size)
    constant = guess - _overshoot(loss, guess, gap + slope)
    return -_overshoot(loss, constant, slope), constant


def private_quality(
    objective: Objective,
    baseline: Baseline,
    raw: Array,
    size: float,
    most: float | None,
    ledger: Ledger,
) -> Quality:
    """Spend all that is left on judging a model that is `size` from the baseline.

    The stretch is at `most` some number. If that is None it is 1, unless the model is
    clearly worse than the constant. The constant may itself be off, which none of the
    three means can show.
    """
    (slope, bend, rest), noises = _means(objective, baseline, raw, size, ledger)
    margin = CLEAR * hypot(*noises[:2])
    if most is None:
        stretch = float(bend - slope > -margin)
    else:
        change = _believed(-slope / (2 * bend), noises[0] / (2 * bend))
        stretch = float(np.clip(1 + change, 0, most))

    def d2(slope: Array, bend: Array, rest: Array) -> Array:
        saved = stretch * ((2 - stretch) * bend - slope)
        return saved / np.maximum(bend - slope + rest, rest)

    found = np.array([[slope], [bend], [rest]])
    errors = TAIL * np.diag(
        noises / [sqrt(2), 1, 1]
    )  # the slopes' losses partly cancel
    value = d2(*found).item()
    error = hypot(*d2(*found + errors) - value)
    clear = stretch > 0 and (2 - stretch) * bend - slope > margin
    return Quality(value, error, stretch, not clear)


def _means(
    objective: Objective, baseline: Baseline, raw: Array, size: float, ledger: Ledger
) -> tuple[tuple[float, float, float], Array]:
    """The released slope, bend and loss, and their noises."""

    def mean(values: Array, *release: Any) -> tuple[float, float]:
        total, noise = unbounded_sum(objective.terms(values[None]), ledger, *release)
        return total.item() / objective.size, noise / objective.size

    loss, frame, y, reach = objective.loss, objective.frame, objective.y, baseline.reach
    flat = np.broadcast_to(baseline.constant[:, None], raw.shape)
    moves = (raw - flat) / frame.reach
    slopes = (loss.slopes(y, raw) / frame.slope * moves).sum(axis=0)
    part, rest, rest_noise = ledger.left / 4, 1 / 2, 0.0
    if isinstance(loss, KnownLoss):
        counted = y >= 0 if isinstance(loss, Classification) else 1
        own, base = (counted * loss.values(y, r, frame) for r in (raw, flat))
        bends = base - own + slopes
        rest, rest_noise = mean(own, "loss", part, reach / 2, MARGIN, "positive")
        rest = max(rest, 0) + rest_noise  # for what clipping took
    else:  # by the trapezoid rule, as only its slopes are known
        bends = (slopes - (loss.slopes(y, flat) / frame.slope * moves)[0]) / 2
    bend, bend_noise = mean(bends, "bend", part, size**2 * reach, 1, "positive")
    bend = max(bend, bend_noise)
    # Clipping both tails alike lets what it takes from them partly cancel.
    slope, noise = mean(slopes, "slope", ledger.left, 2 * sqrt(bend * rest))
    return (slope, bend, rest), np.array([noise, bend_noise, rest_noise])


def _overshoot(loss: Loss, constant: Array, slope: Array) -> Array:
    return np.asarray(loss.overshoot(constant, slope))


def _believed(error: Any, noise: float) -> Any:
    """The posterior mean of a released error, of the size that clipping leaves."""
    return error / (1 + np.square(noise / CLIPPING_ERROR))
