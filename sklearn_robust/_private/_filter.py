"""Cuts made from released values, so that a row's weight depends on no other row.

A noisy second moment gives a few lines to lay the rows along: its top eigenvectors, and
one response of the SDP's dual player. No SDP is solved. Each line gets a noisy
histogram. As in the robust mean, honest rows only thin out away from their middle. So a
density that rises again, by more than its noise, shows a group that stands apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from .._robust.columns import APART_SLACK
from .._robust.loop import RISE
from .._rows import Block, LazyRows, Rows, bounded, row_squares
from .._typing import Array
from ..privacy._internal import Ledger, count_sensitivity, histogram_sensitivity
from ..sdp._internal import dual_response
from ._releases import (
    MAX_MOMENT_WIDTH,
    along,
    inverse_root,
    moment_noise,
    private_moment,
)
from ._shares import SHARES, SLIGHT
from ._units import Survey, Units

# Rounds end after this many, or once this share of the poison allowed has been cut.
MAX_ROUNDS, ENOUGH_CUT = 3, 0.85
# Beside the dual's score and the norm, every eigenvector gets a line if the columns are
# this few, and otherwise this many of the top ones do.
ALL_DIRECTIONS, N_DIRECTIONS = 10, 4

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
    positions = _positions_on(rows, cuts)
    lows, highs = np.array([[cut.low, cut.high] for cut in cuts]).T[:, :, None]
    return ((lows <= positions) & (positions <= highs)).all(axis=0) * 1.0


def _positions_on(rows: Rows | LazyRows, lines: list[Cut]) -> Array:
    def on_lines(Y: Block) -> Array:
        Y = bounded(Y)
        return np.array([line.positions(Y) for line in lines])

    return rows.map_rows(on_lines)


class Filtered(NamedTuple):
    """The released cuts and count, and the private weights that the cuts give.

    `blind` says that the shape and the budget ruled the filter out.
    """

    cuts: list[Cut]
    n_kept: float
    weights: Array
    blind: bool = False


class _Proposal(NamedTuple):
    """A cut, about the `share` of the rows that it drops, and the count at its ends."""

    cut: Cut
    share: float
    overlap: float


def private_filter(rows: Rows | LazyRows, ledger: Ledger, poison: float) -> Filtered:
    """Cuts that drop up to a share of `poison`, among centred and scaled rows."""
    if not (poison and _can_see(rows.n, rows.d, poison, ledger)):
        return Filtered([], rows.n, np.ones(rows.n), blind=poison > 0)
    cuts, weights = _rounds(rows, ledger, poison)
    if not cuts:
        return Filtered(cuts, rows.n, weights)
    total, share = weights.sum(keepdims=True), SHARES["rough"] * ledger.left
    count = ledger.noisy("filter_count", total, count_sensitivity(1), share)[0].item()
    return Filtered(cuts, float(np.clip(count, rows.n / 4, rows.n)), weights)


def _can_see(n: int, d: int, poison: float, ledger: Ledger) -> bool:
    """Whether poison as long as the good rows would show through the noise."""
    blur = moment_noise(d, ledger, SHARES["filter_moment"] * ledger.left) * d / n
    sensitivity = histogram_sensitivity(_n_directions(d) + 2)
    noise = ledger.deviation(sensitivity, SHARES["filter_histogram"] * ledger.left)
    least = VISIBLE_POISON * ledger.as_rare_as(SURE_BIN) / SURE_BIN * noise
    return d <= MAX_MOMENT_WIDTH and blur <= max(poison * d, 1) and poison * n >= least


def _rounds(
    rows: Rows | LazyRows, ledger: Ledger, poison: float
) -> tuple[list[Cut], Array]:
    """Cut until enough is dropped or nothing more shows. Give the cuts and weights."""
    cuts, weights, left, whitener = list[Cut](), np.ones(rows.n), poison, None
    for _ in range(MAX_ROUNDS):
        seen = rows if whitener is None else along(whitener.T, rows)
        # At this price the radius stays near the good rows, and clipped poison still
        # shows its direction.
        terms = SHARES["filter_moment"] * ledger.left, poison * rows.n / 2
        moment, blur = private_moment(seen, weights, ledger, "filter_moment", *terms)
        if whitener is None:
            lines, variance = _lines(moment, blur)
        else:
            lines = _axes(np.linalg.eigh(moment)[1].T @ whitener)
        proposals = [*_proposals(rows, weights, lines, variance, ledger, left)]
        enough = left - (1 - ENOUGH_CUT) * poison
        found, share = _clearest(proposals, enough)
        cuts, weights, left = cuts + found, weights * passing(rows, found), left - share
        may_whiten = whitener is None and rows.d <= ALL_DIRECTIONS
        if share > enough or not (found or may_whiten):
            break
        # Correlations can hide a cluster from every eigenvector. Once whitened, it is
        # clipped unlike the other rows, and turns the next moment toward itself.
        whitener = None if found else inverse_root(moment, blur)
    return cuts, weights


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


def _axes(directions: Array) -> list[Cut]:
    return [Cut(v[None] / np.linalg.norm(v), True) for v in directions]


def _n_directions(d: int) -> int:
    return d if d <= ALL_DIRECTIONS else N_DIRECTIONS


def _proposals(
    rows: Rows | LazyRows,
    weights: Array,
    lines: list[Cut],
    variance: float,
    ledger: Ledger,
    poison: float,
) -> Iterator[_Proposal]:
    """Release each line's histogram, and give the cuts that they call for."""
    # A line's origin is where a typical row would lie, so the bins are fine there.
    sizes = np.array([[np.linalg.norm(line.axes)] for line in lines]) * sqrt(variance)
    origins = sizes * [[not line.signed] for line in lines]
    columns = np.array([[np.linalg.norm(line.axes, 2)] for line in lines])
    unit = KNEE * sqrt(variance) * columns
    places = np.arcsinh((_positions_on(rows, lines) - origins) / unit) / BIN_WIDTH
    bins = np.clip(places + N_BINS / 2, 0, N_BINS - 1).astype(int)
    counts = np.array([np.bincount(own, weights, N_BINS) for own in bins])
    sensitivity = histogram_sensitivity(len(lines))
    share = SHARES["filter_histogram"] * ledger.left
    counts, noise = ledger.noisy("filter_histogram", counts, sensitivity, share)

    runs = uniform_filter1d(counts, WINDOW, axis=1) * sqrt(WINDOW)
    shows = np.maximum(counts, runs) > ledger.as_rare_as(SURE_BIN) * noise
    grid = np.sinh((np.arange(N_BINS + 1) - N_BINS / 2) * BIN_WIDTH)
    for j, (line, seen) in enumerate(zip(lines, counts.clip(0) * shows, strict=True)):
        edges, column = origins[j] + unit[j] * grid, columns[j].item()
        low = -column * _upper(seen[::-1], -edges[::-1] / column, noise, poison)
        high = column * _upper(seen, edges / column, noise, poison)
        lost = np.array([seen[edges[1:] < low].sum(), seen[edges[:-1] > high].sum()])
        # Fewer rows may be a patch of an honest tail, where it fades into the noise.
        below, above = lost * (lost >= VISIBLE_POISON * noise)
        below *= line.signed  # a short distance is no threat
        if below or above:
            low, high = low if below else -np.inf, high if above else np.inf
            overlap = seen @ np.histogram([low, high], edges)[0]
            cut = replace(line, low=low, high=high)
            yield _Proposal(cut, (below + above) / rows.n, overlap)


def _upper(counts: Array, edges: Array, noise: float, poison: float) -> float:
    """The upper limit of a line, whose bins' `edges` are in column scales.

    A group is left alone if it is well over a `poison` share of the rows. So is one
    that no gap precedes, and that holds less than the variance of a column or of the
    rows before it, as an honest second mode does.
    """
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
        heavy = added >= max(inner, 1)
        if beyond.sum() <= APART_SLACK * poison * total and (heavy or gap):
            return max(float(places[cut]), NEAREST_CUT)
        start = peak
    return np.inf


def _clearest(proposals: list[_Proposal], enough: float) -> tuple[list[Cut], float]:
    """The cuts to make, and the largest share that one drops.

    A group shows on several lines, and on some it overlaps the honest rows. Once a cut
    drops `enough`, any with more overlap would take little but honest rows.
    """
    least = min((p.overlap for p in proposals if p.share > enough), default=np.inf)
    chosen = [p for p in proposals if p.overlap <= least]
    return [p.cut for p in chosen], max((p.share for p in chosen), default=0.0)


def rescaled(
    rows: Rows, old: Units, ledger: Ledger, kept: Filtered, poison: float
) -> Units:
    """The scales again, without the poison that bent them, if the filter cut any."""
    if kept.n_kept > (1 - SLIGHT) * rows.n:
        return old
    survey = Survey(rows, ledger, "kept_units", poison, weights=kept.weights)
    return survey.units(old.center, fixed=True)
