"""The test for a group of outliers: the density of distances rises again.

A group *stands apart* if a valley in that density parts it from the other rows.

Away from their middle, honest rows only thin out, however heavy their tail. Grenander's
estimator is the best such density, and it is flat wherever the data disagree. In a flat
stretch, the Berk-Jones statistic measures how surely rows crowd toward the far end.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri, rel_entr

from ..._typing import Array
from ...sdp._internal import order_statistic

# The log-likelihood ratio that counts as evidence. A flat density, the worst honest
# case, reaches it in under one test in a thousand.
EVIDENCE = 11.0
# Real columns are lumpy, so the density may rise by this factor and count as flat.
RISE = 1.5
# Bins are even in asinh(x / KNEE), for x in standard deviations past the median: half a
# deviation wide at first, and a tenth of the distance far out.
KNEE, BIN_WIDTH = 5.0, 0.1
# A tail with a variance falls at least as fast as this power, so it leaves a gap of
# ratio r before its last m rows with probability at most r^(−2m).
TAIL_INDEX = 2.0
# A large group is plain if it holds this many times the variance of the other rows.
DOMINANCE = 3.0
# A rough fit to noiseless rows leaves about this much risk.
EXACT = 1e-6
# A mode is found among this many values, and refined on those within this many lengths
# of the shortest half, which is two standard deviations. Rounding can make that half
# jump, and these steps forget it.
MODE_SAMPLE, MODE_REACH, MODE_STEPS = 1024, 1.5, 4


@dataclass(frozen=True)
class Group:
    """A mask of rows that stand apart, and the `variance` that they add to a score.

    One that is `plain` can't pass for a kind of good row, however large it is. One that
    is `exact` takes no honest rows along.
    """

    rows: Array
    variance: float = 0.0
    plain: bool = False
    exact: bool = False


@np.errstate(over="ignore")
def cuts_apart(
    distances: Array,
    masses: Array | None = None,
    least_spread: float | None = None,
    *,
    counts: Array | None = None,
    index: float = TAIL_INDEX,
) -> Array:
    """The distances beyond which a group stands apart, the clearest first.

    Each row has a mass, and `counts` as so many independent rows: one, on average.
    `least_spread` is a floor on their scale, which is zero if most of them are equal.
    Honest tails fall at least as fast as the power `index`, so a gap is evidence too.
    """
    masses = np.ones(len(distances)) if masses is None else masses
    counts = masses / masses.mean() if counts is None else counts
    least_spread = breadth(distances) if least_spread is None else least_spread
    caps = None if np.ptp(masses) == 0 else masses
    half = (len(masses) if caps is None else caps.sum()) / 2
    middle = order_statistic(distances, half, caps)
    deviation = order_statistic(np.abs(distances - middle), half, caps)
    unit = KNEE * max(deviation / ndtri(0.75), least_spread)
    far = np.flatnonzero(distances > middle)  # indexes faster than a mask
    if not (unit and len(far)):
        return np.empty(0)

    x = (distances[far] - middle) / unit
    bins = np.arcsinh(np.minimum(x, np.finfo(float).max / 4)) / BIN_WIDTH
    masses, counts = (np.bincount(bins.astype(int), w[far]) for w in (masses, counts))
    edges = _between_levels(np.sinh(BIN_WIDTH * np.arange(len(masses) + 1)), x)
    wide = np.diff(edges) > 0
    edges = edges[np.append(True, wide)]
    valleys = _valleys(masses[wide], counts[wide], edges, middle / unit, index)
    return middle + unit * np.array(valleys)


def breadth(distances: Array) -> float:
    """A least spread for distances that have no unit, and may be mostly zero."""
    return float(np.subtract(*np.quantile(distances, [0.9, 0.1]))) / 4 or EXACT


def shortest(Z: Array, size: int) -> tuple[Array, Array]:
    """The middle and the length of each row's shortest range that holds `size`."""
    ascending = np.sort(Z)
    lengths = ascending[:, size - 1 :] - ascending[:, : Z.shape[1] - size + 1]
    least = np.arange(len(Z)), lengths.argmin(axis=1)
    return ascending[least] + lengths[least] / 2, lengths[least]


def modes(Z: Array) -> Array:
    """The mean of each row of Z near its shortest half, which no far group moves."""
    sample = Z[:, :: 1 + Z.shape[1] // MODE_SAMPLE]
    middles, lengths = shortest(sample, sample.shape[1] // 2 + 1)
    reach = MODE_REACH * lengths[:, None]
    offsets, near = np.empty_like(Z), np.empty_like(Z)
    for _ in range(MODE_STEPS):
        np.subtract(Z, middles[:, None], out=offsets)  # zero for a tied majority
        np.less_equal(np.abs(offsets, out=near), reach, out=near)
        middles += np.vecdot(offsets, near) / np.maximum(near.sum(axis=1), 1)
    return middles


def _between_levels(edges: Array, x: Array) -> Array:
    """Bins' edges halfway between the levels of counts, whose spacing is no valley."""
    step = x.min()
    if not (EXACT < step < np.inf and (np.abs(x - 2 * step) < EXACT**0.5 * step).any()):
        return edges
    return (edges // step + 1 / 2) * step


def _valleys(
    masses: Array, counts: Array, edges: Array, offset: float, index: float
) -> list[float]:
    """The floor of the valley before each significant rise, the clearest first."""
    widths = np.diff(edges)
    density = masses / widths
    fit = isotonic_regression(density, weights=widths, increasing=False)
    logs = np.log(np.maximum(offset + edges[1:], 1 / KNEE))
    last_filled = np.maximum.accumulate(np.arange(len(masses)) * (masses > 0))
    gaps = index * (logs - logs[last_filled]) * (counts.sum() - counts.cumsum())
    valleys = []
    for start, stop in pairwise(fit.blocks):
        if stop - start == 1:
            continue
        ends = edges[start + 1 : stop]
        seen = masses[start : stop - 1].cumsum() / masses[start:stop].sum()
        due = 1 / (1 + RISE * ((edges[stop] - ends) / (ends - edges[start])))
        divergence = rel_entr(seen, due) + rel_entr(np.maximum(1 - seen, 0), 1 - due)
        berk_jones = counts[start:stop].sum() * np.where(seen < due, divergence, 0)
        evidence = np.maximum(berk_jones, gaps[start : stop - 1])
        if evidence.max() >= EVIDENCE:
            valley = density[start : start + evidence.argmax() + 1]
            lowest = start + np.flatnonzero(valley == valley.min())
            floor = lowest[len(lowest) // 2]
            place = edges[floor] + widths[floor] / 2 * (masses[floor] == 0)
            valleys.append((valley.min() / fit.x[start], -len(lowest), place))
    return [place for *_, place in sorted(valleys)]
