"""Lines through the rows, and where a released histogram along each says to cut it.

As in the robust mean, honest rows only thin out away from their middle. So a density
that rises again, by more than its noise, shows a group that stands apart. The cuts then
judge each row alone.
"""

from dataclasses import dataclass, replace
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._robust.columns import APART_SLACK
from .._robust.loop import RISE
from .._rows import Block, LazyRows, Rows, bounded, row_squares
from .._typing import Array
from ..privacy._internal import Ledger, histogram_sensitivity
from ._shares import SHARES

# Bins are even in asinh(x / KNEE), for x in typical standard deviations: 0.12 wide near
# the middle, and 4% wide far out. The outermost take all that lies beyond.
KNEE, BIN_WIDTH, N_BINS = 3.0, 0.04, 600
# A bin counts if it, or the run of bins around it, tops this many deviations of noise.
SURE_BIN = 4.25
# The poison must be this many times a histogram's noise to be seen in it.
VISIBLE_POISON = 15
# Densities are averaged over this many bins, and a rise must top this many deviations.
WINDOW, SURE_RISE = 5, 3.0
# A valley is a gap if the density beyond it is this many times its own.
GAP_DEPTH = 5.0
# Nothing this many column scales from zero is cut, or rare categories would be.
NEAREST_CUT = 1.5


@dataclass(frozen=True)
class Cut:
    """Keeps a row v if ``axes @ v``, or its length, lies from `low` to `high`."""

    axes: Array
    signed: bool
    low: float = -np.inf
    high: float = np.inf

    def positions(self, Y: Block) -> Array:
        """Where on the line each row of a bounded block lies."""
        Z = Y @ self.axes.T
        return Z[:, 0] if self.signed else np.sqrt(row_squares(Z))


def passing(rows: Rows | LazyRows, cuts: list[Cut]) -> Array:
    """1 for each row that all the cuts keep, and 0 for the others."""
    if not cuts:
        return np.ones(rows.n)
    positions = positions_on(rows, cuts)
    lows, highs = np.array([[cut.low, cut.high] for cut in cuts]).T[:, :, None]
    return ((lows <= positions) & (positions <= highs)).all(axis=0) * 1.0


def positions_on(rows: Rows | LazyRows, lines: list[Cut]) -> Array:
    def on_lines(Y: Block) -> Array:
        Y = bounded(Y)
        return np.array([line.positions(Y) for line in lines])

    return rows.map_rows(on_lines)


class Proposal(NamedTuple):
    """A cut, about the `share` of the rows that it drops, and the count at its ends."""

    cut: Cut
    share: float
    overlap: float


def would_show(n_poison: float, n_lines: int, ledger: Ledger) -> bool:
    """Whether that many rows would show through the histograms' noise."""
    sensitivity = histogram_sensitivity(n_lines)
    noise = ledger.deviation(sensitivity, SHARES["filter_histogram"] * ledger.left)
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
    share = SHARES["filter_histogram"] * ledger.left
    counts, noise = ledger.noisy("filter_histogram", counts, sensitivity, share)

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


def limits(
    counts: Array, edges: Array, noise: float, epsilon: float, mode_variance: float
) -> tuple[float, float]:
    """The stretch to keep of a line, whose bins' `edges` are in column scales.

    A group is left alone if it is well over an `epsilon` share of the rows, or if no
    gap precedes it and it holds under `mode_variance` times the variance of a column,
    or of the rows before it.
    """
    terms = noise, epsilon, mode_variance
    return -_upper(counts[::-1], -edges[::-1], *terms), _upper(counts, edges, *terms)


def _upper(
    counts: Array, edges: Array, noise: float, epsilon: float, mode_variance: float
) -> float:
    total, places = counts.sum(), edges[1:] / 2 + edges[:-1] / 2
    middle = int(np.searchsorted(counts.cumsum(), total / 2))
    smooth = uniform_filter1d(counts, WINDOW).round(6)[middle:]
    counts, places, widths = counts[middle:], places[middle:], np.diff(edges)[middle:]
    density = smooth / widths
    error = np.sqrt((noise**2 + smooth) / WINDOW) / widths
    start = 0
    while start < len(density):
        floor = np.minimum.accumulate(density[start:])
        rises = (density - SURE_RISE * error)[start:] > RISE * floor
        if not rises.any():
            break
        peak = start + int(rises.argmax())
        lowest = start + np.flatnonzero(density[start:peak] == floor[peak - start])
        cut = lowest[len(lowest) // 2]
        beyond = counts[cut:]
        gap = GAP_DEPTH * density[cut] < density[cut:].max()
        inner = counts[:cut] @ (places[:cut] - places[0]) ** 2 / counts[:cut].sum()
        added = beyond @ (places[cut:] ** 2 - places[0] ** 2) / total
        heavy = added >= mode_variance * max(inner, 1)
        if beyond.sum() <= APART_SLACK * epsilon * total and (heavy or gap):
            return max(float(places[cut]), NEAREST_CUT)
        start = peak
    return np.inf
