"""The capped simplex: weights that sum to 1, with row i's at most ``caps[i] / keep``.

``keep`` is the mass that must stay: (1 − ε) times the sum of the caps. It need not be
whole. With no `caps` each is 1, and nothing needs the slower indirect sort.
"""

from math import ceil

import numpy as np

from .._typing import Array

# Log-weights, relative to the last row needed, past which a row is surely at the cap
# or at zero. Clipping there keeps exp finite and positive.
LOG_RANGE = (-600.0, 60.0)


def best_response(
    scores: Array, keep: float, caps: Array | None = None
) -> tuple[Array, float]:
    """The weights with the least mean score, and the highest score that they use."""
    if caps is None:
        last = ceil(keep) - 1
        order, caps = np.argpartition(scores, last), np.ones(len(scores))
    else:
        order = np.argsort(scores)
        last = _filled(caps[order], keep)
    weights = np.zeros(len(scores))
    weights[order[:last]] = caps[order[:last]]
    weights[order[last]] = np.clip(keep - weights.sum(), 0, caps[order[last]])
    return weights / keep, float(scores[order[last]])


def trimmed_mean(
    scores: Array, keep: float, caps: Array | None = None
) -> tuple[float, float]:
    """The mean of the `keep` lowest scores (3.3), and the highest among them."""
    if caps is not None:
        weights, threshold = best_response(scores, keep, caps)
        return float(weights @ scores.clip(max=threshold)), threshold
    last = ceil(keep) - 1
    lowest = np.partition(scores, last)
    total = lowest[:last].sum(dtype=float) + (keep - last) * float(lowest[last])
    return float(total / keep), float(lowest[last])


def order_statistic(scores: Array, keep: float, caps: Array | None = None) -> float:
    """The quantile of the scores that has a mass of `keep` at or under it."""
    if caps is None:
        last = ceil(keep) - 1
        return float(np.partition(scores, last)[last])
    order = scores.argsort()
    return float(scores[order[_filled(caps[order], keep)]])


def as_masses(weights: Array, keep: float, caps: Array) -> Array:
    """Weights as masses that sum to `keep`, with those at their caps exactly so."""
    masses = weights * keep
    return np.where(np.isclose(masses, caps, atol=0), caps, masses)


def project(log_shares: Array, keep: float, caps: Array | None = None) -> Array:
    """The nearest point in KL divergence: scale all weights alike, then cap them.

    `log_shares` are the logarithms of the weights over their caps.
    """
    if caps is None:
        ranked, masses = np.sort(log_shares), np.ones(len(log_shares))
    else:
        order = np.argsort(log_shares)
        ranked, masses = log_shares[order], caps[order]
    from_top = np.cumsum(masses[::-1])
    pivot = ranked[::-1][min(int(np.searchsorted(from_top, keep)), len(ranked) - 1)]
    above = from_top[::-1] - masses
    ascending = np.exp(np.clip(ranked - pivot, *LOG_RANGE))
    below = np.cumsum(masses * ascending)
    # Scaling row i up to its cap caps all later rows too, and gives this total.
    totals = above + below / ascending
    last_free = max(int(np.count_nonzero(totals >= keep)) - 1, 0)
    factor = (keep - above[last_free]) / below[last_free]
    shares = np.minimum(factor * np.exp(np.clip(log_shares - pivot, *LOG_RANGE)), 1)
    return shares / keep if caps is None else shares * caps / keep


def _filled(masses: Array, keep: float) -> int:
    """The position at which the masses, taken in order, reach `keep`."""
    return min(int(masses.cumsum().searchsorted(keep)), len(masses) - 1)
