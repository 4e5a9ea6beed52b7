"""The SDP core on released values, so that a row's weight depends on no other row.

The dual player answers a noisy second moment, which gives a few lines to lay the rows
along. Each line is then cut where a noisy histogram calls for it.
"""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._rows import LazyRows, Rows
from .._rows._entries import Block, row_squares
from .._typing import Array
from ..privacy._ledger import Ledger, Sensitivity, histogram_sensitivity
from ..sdp._game import dual_response
from ._clipping import Ball, bounded
from ._histogram_cut import limits
from ._private_radius import FAR_OCTAVES, private_radius
from ._private_sums import MAX_MOMENT_WIDTH, inverse_root, moment_noise, private_moment

# Each round's shares of what is left. The count of the rows kept takes the last.
RADIUS_SHARE, MOMENT_SHARE, HISTOGRAM_SHARE, COUNT_SHARE = 0.02, 0.22, 0.05, 0.02
# Rounds end after this many, once this share of the poison allowed has been cut, or
# when one cuts only this much.
MAX_ROUNDS, ENOUGH_CUT, SLIGHT_CUT = 3, 0.85, 0.05
# The moment's radius is priced as if by noise of this share of the rows. That keeps it
# near the good rows, and clipped poison still shows its direction.
CLIPPED_SHARE = 0.05
# Beside the dual's score and the norm, every eigenvector gets a line if the columns are
# this few, and otherwise this many of the top ones do.
FEW_COLUMNS, N_DIRECTIONS = 10, 4
# The moment pays for no less noise than this, where a column's variance is 1. With up
# to the second, it is good enough to whiten by.
CLEAR_MOMENT, WHITENING_BLUR = 0.02, 0.15
# Bins are even in asinh(x / KNEE), for x in typical standard deviations: 0.12 wide near
# the middle, and 4% wide far out. The outermost take all that lies beyond.
KNEE, BIN_WIDTH, N_BINS = 3.0, 0.04, 600
# A bin counts if it tops the first number of deviations of noise, or if the run of bins
# around it tops the second.
LONE_BIN, RUN_OF_BINS, RUN_LENGTH = 4.5, 4.0, 5
# Each row of a stand-in sample is worth at least this many deviations of noise, so that
# the noise is under the sampling error that the robust mean allows for.
NOISE_PER_ROW, MAX_STAND_INS = 0.5, 5000
# The poison must be this many times a histogram's noise to be seen in it.
VISIBLE_POISON = 15
# Less of it is still cut if it holds this many columns' variance.
GROSS_VARIANCE = 2.0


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


@dataclass(frozen=True)
class Filtered:
    """The released cuts and count, and the private weights that the cuts give.

    `blind` says that the shape and the budget ruled the filter out.
    """

    cuts: list[Cut]
    n_kept: float
    weights: Array
    blind: bool = False


def passing(rows: Rows | LazyRows, cuts: list[Cut]) -> Array:
    """1 for each row that all the cuts keep, and 0 for the others."""
    return _inside(_positions(rows, cuts), cuts) if cuts else np.ones(rows.n)


def _can_see(n: int, d: int, contamination: float, ledger: Ledger) -> bool:
    """Whether poison as long as the good rows would show through the noise."""
    blur = moment_noise(d, ledger, MOMENT_SHARE * ledger.left) * d / n
    lines = histogram_sensitivity(_n_directions(d) + 2)
    noise = ledger.deviation(lines, HISTOGRAM_SHARE * ledger.left)
    rarity = ledger.as_rare_as(LONE_BIN) / LONE_BIN
    in_moment = d <= MAX_MOMENT_WIDTH and blur <= max(contamination * d, 1)
    return bool(in_moment and contamination * n >= VISIBLE_POISON * rarity * noise)


def private_filter(
    rows: Rows | LazyRows, ledger: Ledger, contamination: float, mode_variance: float
) -> Filtered:
    """Cuts that drop up to a share of poison, among centred and scaled rows.

    A second mode with no gap before it must hold `mode_variance` columns' variance.
    """
    weights = np.ones(rows.n)
    if not (contamination and _can_see(rows.n, rows.d, contamination, ledger)):
        return Filtered([], rows.n, weights, blind=contamination > 0)
    cuts: list[Cut] = []
    left, whitener = contamination, None
    for _ in range(MAX_ROUNDS):
        moment, blur = _moment(rows, whitener, weights, ledger)
        if whitener is None:
            lines, variance = _lines(moment, blur)
        else:
            lines = _axes(np.linalg.eigh(moment)[1].T @ whitener)
        positions = _positions(rows, lines)
        found, share = _cut(
            lines, positions, weights, variance, ledger, left, mode_variance
        )
        weights = weights * _inside(positions, found)
        cuts += [cut for cut in found if cut.low > -np.inf or cut.high < np.inf]
        left -= share
        if left < (1 - ENOUGH_CUT) * contamination:
            break
        if share > SLIGHT_CUT * contamination:
            whitener = None
        elif whitener is None and rows.d <= FEW_COLUMNS and blur <= WHITENING_BLUR:
            # Correlations can hide a cluster from every eigenvector. Once whitened, it
            # is clipped unlike the other rows, and turns the next moment toward itself.
            whitener = inverse_root(moment, blur)
        else:
            break
    if not cuts:
        return Filtered(cuts, rows.n, weights)
    total, share = weights.sum(keepdims=True), COUNT_SHARE * ledger.left
    count = ledger.noisy("filter_count", total, Sensitivity(1, 1), share)[0]
    return Filtered(cuts, float(np.clip(count, rows.n / 4, rows.n)), weights)


def _moment(
    rows: Rows | LazyRows, whitener: Array | None, weights: Array, ledger: Ledger
) -> tuple[Array, float]:
    """A released second moment, and the spectral norm of its noise."""
    if whitener is not None:
        rows = _whitened(rows, whitener)
    n, d, left = rows.n, rows.d, ledger.left
    radius = private_radius(
        Ball("l2", d).sizes(rows) * weights,
        ledger,
        "filter_radius",
        RADIUS_SHARE * left,
        expected=sqrt(d),
        octaves=FAR_OCTAVES,
        noise=CLIPPED_SHARE * n,
    )
    shares = np.geomspace(MOMENT_SHARE / 10, MOMENT_SHARE, 12) * left
    blurs = np.array([moment_noise(d, ledger, s) * radius**2 / n for s in shares])
    at = min(int(np.count_nonzero(blurs > CLEAR_MOMENT)), len(shares) - 1)
    moment = private_moment(
        rows, weights, radius, ledger, "filter_moment", float(shares[at])
    )
    return moment, float(blurs[at])


def _whitened(rows: Rows | LazyRows, whitener: Array) -> LazyRows:
    return LazyRows(
        rows, lambda Y, _: bounded(Y) @ whitener, np.empty((0, rows.n)), rows.d
    )


def _lines(moment: Array, blur: float) -> tuple[list[Cut], float]:
    """Uncut lines from a second moment, and the variance along a typical one."""
    values, vectors = np.linalg.eigh(moment)
    typical = max(float(np.median(values)), blur / 4)
    lines = _axes(vectors.T[::-1][: _n_directions(len(moment))])
    if len(moment) > 1:
        lines += [
            Cut(dual_response(moment, typical), False),
            Cut(np.eye(len(moment)), False),
        ]
    return lines, typical


def _n_directions(d: int) -> int:
    return d if d <= FEW_COLUMNS else N_DIRECTIONS


def _axes(directions: Array) -> list[Cut]:
    return [Cut(v[None] / np.linalg.norm(v), True) for v in directions]


def _cut(
    lines: list[Cut],
    positions: Array,
    weights: Array,
    variance: float,
    ledger: Ledger,
    epsilon: float,
    mode_variance: float,
) -> tuple[list[Cut], float]:
    """The lines, cut where a histogram calls for it, and about the share lost."""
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

    runs = uniform_filter1d(counts, RUN_LENGTH, axis=1) * sqrt(RUN_LENGTH)
    shows = counts > ledger.as_rare_as(LONE_BIN) * noise
    shows |= runs > ledger.as_rare_as(RUN_OF_BINS) * noise
    worth = max(NOISE_PER_ROW * noise, len(weights) / MAX_STAND_INS, 1)
    cuts, lost = [], 0.0
    grid = np.sinh((np.arange(N_BINS + 1) - N_BINS / 2) * BIN_WIDTH)
    for j, (line, seen) in enumerate(zip(lines, counts.clip(0) * shows, strict=True)):
        edges, column = origins[j] + unit[j] * grid, columns[j].item()
        low, high = limits(seen / worth, edges, column, epsilon, mode_variance)
        below, above = (
            _worth_cutting(seen * side, unit[j] * grid / column, noise, len(weights))
            for side in (edges[1:] < low, edges[:-1] > high)
        )
        below *= line.signed  # a short distance is no threat
        low, high = low if below else -np.inf, high if above else np.inf
        cuts.append(replace(line, low=low, high=high))
        lost = max(lost, (below + above) / len(weights))
    return cuts, lost


def _worth_cutting(counts: Array, edges: Array, noise: float, n: int) -> float:
    """The sum of some counts, or zero if they may be a patch of an honest tail.

    That is how a tail shows where it fades into the noise.
    """
    clear = counts.sum() >= VISIBLE_POISON * noise
    return float(counts.sum()) * (clear or counts @ edges[1:] ** 2 > GROSS_VARIANCE * n)


def _positions(rows: Rows | LazyRows, lines: list[Cut]) -> Array:
    def on_lines(Y: Block) -> Array:
        Y = bounded(Y)
        return np.array([line.positions(Y) for line in lines])

    return rows.map_rows(on_lines)


def _inside(positions: Array, cuts: list[Cut]) -> Array:
    lows, highs = np.array([[cut.low, cut.high] for cut in cuts]).T[:, :, None]
    return ((lows <= positions) & (positions <= highs)).all(axis=0) * 1.0
