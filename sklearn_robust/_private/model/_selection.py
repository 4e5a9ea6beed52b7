"""Noisy mean losses of several models on held-out rows, and the best of them.

Models mostly err on the same rows, so their differences are far smaller than their
losses, and can be released with far less noise. Each round drops those that are clearly
behind, which leaves the next round smaller differences still.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from ..._rows import People, Rows
from ..._typing import Array
from ...privacy._internal import Ledger, Sensitivity
from ..mean import Survey
from ._sample import CLEAR, MARGIN, Sample

# A person's one vote is split among their rows in this many parts, so sums are exact.
PARTS = 2**20


@dataclass(frozen=True)
class Selection:
    """Each model's mean loss, the noise in comparing it with another, and the best."""

    losses: Array
    noise: Array
    best: int


def private_error_rates(errors: Array, ledger: Ledger) -> Selection:
    """As `private_selection`, for losses from 0 to 1, which need no clipping."""
    (count, n), share = errors.shape, ledger.left
    sensitivity = Sensitivity(count, sqrt(count))
    totals = np.rint(PARTS * errors.clip(0, 1)).sum(axis=1) / PARTS
    rates = ledger.noisy("score", totals, sensitivity, share, PARTS) / n
    noise = np.full(count, ledger.deviation(sensitivity, share) / n)
    return Selection(rates.clip(0, 1), noise, int(rates.argmin()))


def private_areas(scores: Array, y: Array, people: People, ledger: Ledger) -> Selection:
    """As `private_selection`, for 1 less the area under each model's ROC curve.

        area = 1/2 + Σ wᵢ wⱼ sign(scoreᵢ − scoreⱼ) / (2 Σ wᵢ Σ wⱼ)

    for the rows i of class 1 and j of class 0. Each person's weights w add up to 1.
    """
    count, n, share = len(scores), int(people.codes[-1]) + 1, ledger.left
    weights = PARTS // people.sizes * (y == np.array([[0], [1]]))
    leads = [_lead(own, weights) // (2 * n * PARTS) for own in scores]
    values = np.append(leads, weights.sum(axis=1)) / PARTS
    sensitivity = Sensitivity(count + 2, sqrt(count + 2))
    noisy = ledger.noisy("score", values, sensitivity, share, PARTS)
    noise = ledger.deviation(sensitivity, share)
    unit = n / noisy[count:].clip(min=max(noise, 1)).prod()
    losses = 1 / 2 - unit * noisy[:count]
    return Selection(
        losses.clip(0, 1), np.full(count, unit * noise), int(losses.argmin())
    )


def _lead(scores: Array, weights: Array) -> int:
    """Σ wᵢ wⱼ sign(scoreᵢ − scoreⱼ), in Python's integers, which never round."""
    ranks = np.unique(scores, return_inverse=True)[1]
    negative, positive = (np.bincount(ranks, own).astype(np.int64) for own in weights)
    below_less_above = 2 * negative.cumsum() - negative - negative.sum()
    return int(positive.astype(object) @ below_less_above.astype(object))


def private_selection(losses: Array, ledger: Ledger) -> Selection:
    """Spend all that is left on `losses`, which hold a row of them for each model."""
    count, n = losses.shape
    sample, losses = (
        Sample(np.empty(n), np.ones(n), n),
        np.nan_to_num(losses, nan=np.inf),
    )
    middle = np.median(losses / 2, axis=0)[None] * 2
    survey = Survey.of(Rows(middle.T), ledger, "score_units", 0.0)
    unit = survey.units(np.zeros(1), fixed=True).usual.item() or 1.0

    found, precision, rivals = np.zeros(count), np.zeros(count), np.arange(count)
    for rounds_left in 3, 2, 1:
        gaps = losses[rivals] / unit
        gaps -= np.median(gaps, axis=0)
        # Clipping hard keeps the order, and only the closest need exact gaps.
        share, margin = ledger.left / (rounds_left + 1), MARGIN ** (rounds_left == 1)
        mean, blur = sample.mean(gaps, ledger, "score_gaps", share, 1 / 4, margin)
        # Each round's gaps are from another median, and are averaged with the last.
        change = mean - found[rivals]
        precision[rivals] += blur**-2
        found[rivals] += (change - change.mean()) * blur**-2 / precision[rivals]
        mean, blur = found[rivals], precision[rivals[0]] ** -0.5
        close = mean <= mean.min() + CLEAR * sqrt(2) * blur
        best = int(rivals[mean.argmin()])
        if close.sum() > 1:
            rivals = rivals[close]

    own = losses[best : best + 1] / unit
    level, _ = sample.mean(own, ledger, "score", ledger.left, 1, MARGIN)
    found = (found - found[best] + level).clip(0)
    return Selection(np.nan_to_num(unit * found), unit * precision**-0.5, best)
