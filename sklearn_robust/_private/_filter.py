"""The SDP core on released values, so that a row's weight depends on no other row.

The dual player answers a noisy second moment, which gives a few lines to lay the rows
along. Each line is then cut where a noisy histogram calls for it.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from .._rows import LazyRows, Rows
from .._typing import Array
from ..privacy._internal import Ledger, count_sensitivity
from ..sdp._internal import dual_response
from ._clipping import Ball, along
from ._cuts import Cut, Proposal, cut_lines, passing, positions_on, would_show
from ._moments import MAX_MOMENT_WIDTH, inverse_root, moment_noise, private_moment
from ._radius import FAR_OCTAVES, private_radius
from ._shares import SHARES

# Rounds end after this many, or once this share of the poison allowed has been cut.
MAX_ROUNDS, ENOUGH_CUT = 3, 0.85
# The moment's radius is priced as if by noise of this share of the rows. That keeps it
# near the good rows, and clipped poison still shows its direction.
CLIPPED_SHARE = 0.05
# Beside the dual's score and the norm, every eigenvector gets a line if the columns are
# this few, and otherwise this many of the top ones do.
ALL_DIRECTIONS, N_DIRECTIONS = 10, 4


@dataclass(frozen=True)
class Filtered:
    """The released cuts and count, and the private weights that the cuts give.

    `blind` says that the shape and the budget ruled the filter out.
    """

    cuts: list[Cut]
    n_kept: float
    weights: Array
    blind: bool = False


def _can_see(n: int, d: int, contamination: float, ledger: Ledger) -> bool:
    """Whether poison as long as the good rows would show through the noise."""
    blur = moment_noise(d, ledger, SHARES["filter_moment"] * ledger.left) * d / n
    in_moment = d <= MAX_MOMENT_WIDTH and blur <= max(contamination * d, 1)
    return in_moment and would_show(contamination * n, _n_directions(d) + 2, ledger)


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
        positions = positions_on(rows, lines)
        proposals = cut_lines(
            lines, positions, weights, variance, ledger, left, mode_variance
        )
        enough = left - (1 - ENOUGH_CUT) * contamination
        found, share = _clearest(proposals, enough)
        weights = weights * passing(rows, found)
        cuts += found
        left -= share
        if share > enough:
            break
        if found:
            whitener = None
        elif whitener is None and rows.d <= ALL_DIRECTIONS:
            # Correlations can hide a cluster from every eigenvector. Once whitened, it
            # is clipped unlike the other rows, and turns the next moment toward itself.
            whitener = inverse_root(moment, blur)
        else:
            break
    if not cuts:
        return Filtered(cuts, rows.n, weights)
    total, share = weights.sum(keepdims=True), SHARES["rough"] * ledger.left
    count = ledger.noisy("filter_count", total, count_sensitivity(1), share)[0].item()
    return Filtered(cuts, float(np.clip(count, rows.n / 4, rows.n)), weights)


def _clearest(proposals: list[Proposal], enough: float) -> tuple[list[Cut], float]:
    """The cuts to make, and the largest share that one drops.

    A group shows on several lines, and on some it overlaps the honest rows. Once a cut
    drops `enough`, any with more overlap would take little but honest rows.
    """
    least = min((p.overlap for p in proposals if p.share > enough), default=np.inf)
    chosen = [p for p in proposals if p.overlap <= least]
    return [p.cut for p in chosen], max((p.share for p in chosen), default=0.0)


def _moment(
    rows: Rows | LazyRows, whitener: Array | None, weights: Array, ledger: Ledger
) -> tuple[Array, float]:
    """A released second moment, and the spectral norm of its noise."""
    if whitener is not None:
        rows = along(whitener.T, rows)
    n, d, left = rows.n, rows.d, ledger.left
    radius = private_radius(
        Ball("l2", d).sizes(rows) * weights,
        ledger,
        "filter_radius",
        SHARES["rough"] * left,
        expected=sqrt(d),
        octaves=FAR_OCTAVES,
        noise=CLIPPED_SHARE * n,
    )
    share = SHARES["filter_moment"] * left
    moment = private_moment(rows, weights, radius, ledger, "filter_moment", share)
    return moment, moment_noise(d, ledger, share) * radius**2 / n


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
    return d if d <= ALL_DIRECTIONS else N_DIRECTIONS


def _axes(directions: Array) -> list[Cut]:
    return [Cut(v[None] / np.linalg.norm(v), True) for v in directions]
