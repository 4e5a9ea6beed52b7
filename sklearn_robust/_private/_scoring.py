"""Noisy mean losses of several models on held-out rows, and the best of them.

Models mostly err on the same rows, so their differences are far smaller than their
losses, and can be released with far less noise. Each round drops those that are clearly
behind, which leaves the next round smaller differences still.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div

from .._rows import People, Rows
from .._sco import predicted_labels
from .._typing import Array
from ..privacy._internal import Ledger, count_sensitivity
from ._releases import MARGIN, unbounded_sum
from ._shares import CLEAR
from ._units import Survey

# A person's one vote is split among their rows in this many parts, so sums are exact.
PARTS = 2**20


@dataclass(frozen=True)
class Selection:
    """Each model's score, the noise in comparing it with another, and the best."""

    scores: Array
    noise: Array
    best: int


def private_error_rates(errors: Array, ledger: Ledger) -> Selection:
    """As `private_selection`, for losses from 0 to 1, which need no clipping."""
    (count, n), share = errors.shape, ledger.left
    totals = np.rint(PARTS * errors.clip(0, 1)).sum(axis=1) / PARTS
    totals, noise = ledger.noisy(
        "score", totals, count_sensitivity(count), share, PARTS
    )
    scores = 1 - (totals / n).clip(0, 1)
    return Selection(scores, np.full(count, noise / n), int(totals.argmin()))


def private_areas(scores: Array, y: Array, people: People, ledger: Ledger) -> Selection:
    """As `private_selection`, for the area under each model's ROC curve.

        area = 1/2 + Σ wᵢ wⱼ sign(scoreᵢ − scoreⱼ) / (2 Σ wᵢ Σ wⱼ)

    for the rows i of class 1 and j of class 0. Each person's weights w add up to 1.
    """
    count, n, share = len(scores), int(people.codes[-1]) + 1, ledger.left
    weights = PARTS // people.sizes * (y == np.array([[0], [1]]))
    leads = [_lead(own, weights) // (2 * n * PARTS) for own in scores]
    values = np.append(leads, weights.sum(axis=1)) / PARTS
    sensitivity = count_sensitivity(count + 2)
    noisy, noise = ledger.noisy("score", values, sensitivity, share, PARTS)
    unit = n / noisy[count:].clip(min=max(noise, 1)).prod()
    areas = 1 / 2 + unit * noisy[:count]
    return Selection(
        areas.clip(0, 1), np.full(count, unit * noise), int(areas.argmax())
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
    losses = np.nan_to_num(losses, nan=np.inf)
    middle = np.median(losses / 2, axis=0)[None] * 2
    survey = Survey(Rows(middle.T), ledger, "score_units")
    unit = survey.units(np.zeros(1), fixed=True).usual.item() or 1.0

    found, precision, rivals = np.zeros(count), np.zeros(count), np.arange(count)
    for rounds_left in 3, 2, 1:
        gaps = losses[rivals] / unit
        gaps -= np.median(gaps, axis=0)
        # Clipping hard keeps the order, and only the closest need exact gaps.
        share, margin = ledger.left / (rounds_left + 1), MARGIN ** (rounds_left == 1)
        total, blur = unbounded_sum(gaps.T, ledger, "score_gaps", share, 1 / 4, margin)
        mean, blur = total / n, blur / n
        # Each round's gaps are from another median, and are averaged with the last.
        change = mean - found[rivals]
        precision[rivals] += blur**-2
        found[rivals] += (change - change.mean()) * blur**-2 / precision[rivals]
        mean, blur = found[rivals], precision[rivals[0]] ** -0.5
        close = mean <= mean.min() + CLEAR * sqrt(2) * blur
        best = int(rivals[mean.argmin()])
        if close.sum() > 1:
            rivals = rivals[close]

    own = losses[best, :, None] / unit
    total, _ = unbounded_sum(own, ledger, "score", ledger.left, 1, MARGIN, "positive")
    found = (found - found[best] + total / n).clip(0)
    return Selection(-np.nan_to_num(unit * found), unit * precision**-0.5, best)


class Scoring(NamedTuple):
    """A model's `method`, and each row's loss from its output and its target.

    A label is given by its position. With no `losses`, the outputs are ranked.
    """

    method: str
    losses: Callable[[Array, Array], Array] | None


def _errors(scores: Array, y: Array) -> Array:
    return 1.0 * (predicted_labels(np.atleast_2d(scores.T)) != y)


def _log_losses(probabilities: Array, y: Array) -> Array:
    own = probabilities[np.arange(len(y)), y]
    return -np.log(np.maximum(own, np.finfo(float).eps)) * (y >= 0)


# The first that suits a kind of model is its default.
SCORINGS = {
    "accuracy": Scoring("decision_function", _errors),
    "neg_log_loss": Scoring("predict_proba", _log_losses),
    "roc_auc": Scoring("decision_function", None),
    "neg_mean_squared_error": Scoring("predict", lambda found, y: (found - y) ** 2),
    "neg_mean_absolute_error": Scoring("predict", lambda found, y: abs(found - y)),
    "neg_mean_poisson_deviance": Scoring(
        "predict", lambda found, y: 2 * kl_div(y.clip(0), found)
    ),
}
