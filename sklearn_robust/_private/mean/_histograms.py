"""Releasing a histogram of the rows along each line, and cutting the lines by it."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..._typing import Array
from ...privacy._internal import Ledger, histogram_sensitivity
from ._cuts import Cut
from ._valleys import WINDOW, limits

# The histograms' share of what is left.
HISTOGRAM_SHARE = 0.05
# Bins are even in asinh(x / KNEE), for x in typical standard deviations: 0.12 wide near
# the middle, and 4% wide far out. The outermost take all that lies beyond.
KNEE, BIN_WIDTH, N_BINS = 3.0, 0.04, 600
# A bin counts if it, or the run of bins around it, tops this many deviations of noise.
SURE_BIN = 4.25
# The poison must be this many times a histogram's noise to be seen in it.
VISIBLE_POISON = 15


class Proposal(NamedTuple):
    """A cut, about the `share` of the rows that it drops, and the count at its ends."""

    cut: Cut
    share: float
    overlap: float


def would_show(n_poison: float, n_lines: int, ledger: Ledger) -> bool:
    """Whether that many rows would show through the histograms' noise."""
    sensitivity = histogram_sensitivity(n_lines)
    noise = ledger.deviation(sensitivity, HISTOGRAM_SHARE * ledger.left)
    rarity = ledger.as_rare_as(SURE_BIN) / SURE_BIN
    return bool(n_poison >= VISIBLE_POISON * rarity * noise)


def cut_lines(
    lines: list[Cut],
    positions: Array,
    weights: Array,
    variance: float,
    ledger: Ledger,
    epsilon: float,
    mode_variance: float,
) -> list[Proposal]:
    """The cuts that the lines' histograms call for."""
    # A line's origin is where a typical row would lie, so the bins are fine there.
    sizes = np.array([[np.linalg.norm(line.axes)] for line in lines]) * sqrt(variance)
    origins = sizes * [[not line.signed] for line in lines]
    columns = np.array([[np.linalg.norm(line.axes, 2)] for line in lines])
    unit = KNEE * sqrt(variance) * columns
    places = np.arcsinh((positions - origins) / unit) / BIN_WIDTH + N_BINS / 2
    bins = np.clip(places, 0, N_BINS - 1).astype(int)
    counts = np.array([np.bincount(own, weights, N_BINS) for own in bins])
    sensitivity = histogram_sensitivity(len(lines))
    share = HISTOGRAM_SHARE * ledger.left
    counts = ledger.noisy("filter_histogram", counts, sensitivity, share)
    noise = ledger.deviation(sensitivity, share)

    runs = uniform_filter1d(counts, WINDOW, axis=1) * sqrt(WINDOW)
    shows = np.maximum(counts, runs) > ledger.as_rare_as(SURE_BIN) * noise
    proposals = []
    grid = np.sinh((np.arange(N_BINS + 1) - N_BINS / 2) * BIN_WIDTH)
    for j, (line, seen) in enumerate(zip(lines, counts.clip(0) * shows, strict=True)):
        edges, column = origins[j] + unit[j] * grid, columns[j].item()
        low, high = column * np.array(
            limits(seen, edges / column, noise, epsilon, mode_variance)
        )
        lost = np.array([seen[edges[1:] < low].sum(), seen[edges[:-1] > high].sum()])
        # Fewer rows may be a patch of an honest tail, where it fades into the noise.
        below, above = lost * (lost >= VISIBLE_POISON * noise)
        below *= line.signed  # a short distance is no threat
        if below or above:
            low, high = low if below else -np.inf, high if above else np.inf
            at_cuts = np.histogram([low, high], edges)[0]
            cut = replace(line, low=low, high=high)
            proposals.append(
                Proposal(cut, (below + above) / len(weights), seen @ at_cuts)
            )
    return proposals
