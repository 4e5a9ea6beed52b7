"""A centre and a scale for each column, by the cheapest route that the rows allow.

With many rows, the centre is the median. With fewer, most columns need none: a skewed
amount is as well clipped about zero. Only those that lie far from it are centred, by a
ball that shrinks about a noisy mean, as in Biswas, Dong, Kamath and Ullman, "CoinPress:
Practical Private Mean and Covariance Estimation".
"""

from dataclasses import dataclass
from math import ceil, log2, sqrt

import numpy as np

from .._rows import IncompleteRows, Rows
from .._rows._entries import careful_norms
from .._typing import Array
from ..privacy._ledger import Ledger, histogram_sensitivity
from . import _shares as shares
from ._center import private_center
from ._clipping import Ball, standardized
from ._radius import private_radius
from ._scale import SURE_PEAK, Scales, private_scale, scales_are_visible

# A scale only anchors the search for where to clip, so a histogram may be this rough.
AIMED_ROWS = 24
# For speed it reads only this many rows, or as many as it would need for a share of the
# cost that is this many times smaller.
SAMPLE, SAMPLE_MARGIN = 2**17, 100
# A column lies far from zero if two octaves hold this share of it. They hold 58% of a
# normal law about zero, and 94% of one that is three deviations out.
CONCENTRATED = 0.8
# Rows that are all as far from a centre, by under this share of it, are one value.
BESIDE = 1 / 16
# The first ball's radius, in RMS lengths of a row.
FIRST_RADIUS = 1.5
# A step aims at noise of this share of the radius, and is futile with the second.
AIMED_ERROR, FUTILE_ERROR = 1 / 6, 2 / 3
# Rows this many times as far out as the noise are so by their own spread.
SETTLED = 2.5
# A step's radius is priced as by noise of this share of the rows, so it holds most.
STEP_NOISE = 1 / 15


@dataclass(frozen=True)
class Units:
    """`unknown` names the arguments that the rows were too few for."""

    center: Array
    scales: Scales
    unknown: list[str]


def private_units(
    rows: Rows,
    ledger: Ledger,
    center: Array | None,
    scale: Array | None,
    bounds: Array | None,
    poison: float,
) -> Units:
    """Estimate what is not given."""
    if center is None:
        limits = shares.MEDIANS_WITH_POISON if poison else shares.MEDIANS
        center = private_center(rows, ledger, "center", limits)
    centered = center is not None
    origin = np.zeros(rows.d) if center is None else center
    if bounds is not None:
        origin = origin.clip(*bounds)
    if centered and scale is not None:
        return Units(origin, Scales(scale, scale), [])

    if scale is None and scales_are_visible(rows, ledger, shares.SCALES):
        scales = _scales(rows, origin, ledger, "scale", poison)
        assert scales.fullest is not None
        far = scales.fullest > CONCENTRATED * _observed(rows)
        if centered:
            # Such a scale is only the centre's distance from one tied value.
            tied = far & (scales.rms < BESIDE * np.abs(origin))
            return Units(
                origin,
                scales._replace(rms=scales.rms * ~tied, usual=scales.usual * ~tied),
                [],
            )
        if not far.any():
            return Units(origin, scales, [])
        return _recentered(rows, ledger, origin, scales, far, poison)

    guess = np.ones(rows.d) if bounds is None else bounds[1] / 2 - bounds[0] / 2
    guess = guess if scale is None else scale
    view = standardized(rows, origin, guess)
    size = shared_scale(view, ledger, shares.SCALES, poison)
    unknown = ["scale"] if scale is None and bounds is None else []
    if not size and bounds is not None:
        return Units(
            bounds[0] + (bounds[1] / 2 - bounds[0] / 2), Scales(guess, guess), []
        )
    if not centered:
        origin, shrinkage, settled = _shrink(
            rows, ledger, origin, np.nan_to_num(size * guess)
        )
        size, unknown = size * shrinkage, unknown + ["center"] * (not settled)
    scale = np.nan_to_num(size * guess) if scale is None else scale
    return Units(origin, Scales(scale, scale), unknown)


def shared_scale(
    rows: Rows, ledger: Ledger, limits: tuple[float, float], poison: float
) -> float:
    """The RMS entry, from the rows' lengths; or zero, at no cost, if n is too small."""
    # Not `rows.norms`, whose rounding may depend on the other rows.
    sizes = Rows(rows.map_rows(careful_norms)[:, None] / sqrt(rows.d))
    if not scales_are_visible(sizes, ledger, limits):
        return 0.0
    return private_scale(
        sizes, np.zeros(1), ledger, "scale", limits, SURE_PEAK, contamination=poison
    ).rms.item()


def _scales(
    rows: Rows,
    center: Array,
    ledger: Ledger,
    name: str,
    poison: float,
    columns: Array | None = None,
) -> Scales:
    limits = shares.SCALES[0], min(shares.SCALES[1], ledger.left / 3)
    noise = ledger.deviation(histogram_sensitivity(rows.d), limits[0] / SAMPLE_MARGIN)
    return private_scale(
        rows,
        center,
        ledger,
        name,
        limits,
        contamination=poison,
        columns=columns,
        aimed_rows=AIMED_ROWS,
        most_rows=max(SAMPLE, ceil(AIMED_ROWS * noise)),
    )


def _recentered(
    rows: Rows, ledger: Ledger, origin: Array, scales: Scales, far: Array, poison: float
) -> Units:
    """Centre the columns that lie `far` from the origin, and scale them again."""
    center = private_center(rows, ledger, "center", shares.FAR_MEDIANS, far)
    settled, shrinkage = True, 0.0
    if center is None:
        center, shrinkage, settled = _shrink(rows, ledger, origin, scales.rms * far)
    center = np.where(far, center, origin)
    again = _scales(rows, center, ledger, "centered_scale", poison, far)
    # About a noisy centre no column is constant, so none may be taken for it.
    guess = shrinkage * scales.rms
    hidden = scales._replace(rms=guess, usual=guess, typical=guess / 2)
    found = np.where(again.rms > 0, _table(again), _table(hidden))
    # If most rows are one value, the centre has closed in on it and lost the others.
    assert again.fullest is not None
    moved = far & (found[0] > 0) & (again.fullest <= CONCENTRATED * _observed(rows))
    center, fields = (
        np.where(moved, center, origin),
        np.where(moved, found, _table(scales)),
    )
    settled = settled or not moved.any()
    return Units(center, Scales(*fields), ["center"] * (not settled))


def _table(scales: Scales) -> Array:
    return np.array(scales, dtype=float)


def _shrink(
    rows: Rows, ledger: Ledger, center: Array, scale: Array
) -> tuple[Array, float, bool]:
    """A centre, the rows' size about it in `scale`, and whether it is among them."""
    ball, n, count = Ball("l2", rows.d), rows.n, np.count_nonzero(scale)
    if not count:
        return center, 1.0, False
    radius = first = FIRST_RADIUS * sqrt(count)
    aimed = ledger.share_for(ball.sensitivity, AIMED_ERROR * n / sqrt(count))
    share = float(np.clip(aimed, *shares.STEP_CENTER))
    error = ledger.deviation(ball.sensitivity, share) * sqrt(count) / n
    to_select = ledger.share_to_select(STEP_NOISE * n / 2)
    to_select = float(np.clip(to_select, *shares.STEP_RADIUS))
    floor = ledger.left - min(shares.ALL_STEPS, 2 * ledger.left / 3)

    while error < FUTILE_ERROR and ledger.left - share - to_select >= floor:
        view = standardized(rows, center, scale)
        total, _ = ball.noisy_sum(view, radius, ledger, "step_center", share)
        center = np.nan_to_num(center + scale * (radius * total / n / _observed(rows)))
        noise = error * radius
        radius = private_radius(
            ball.sizes(standardized(rows, center, scale)),
            ledger,
            "step_radius",
            to_select,
            expected=noise,
            octaves=(0, ceil(log2(1.5 / error))),
            noise=STEP_NOISE * n,
        )
        if radius > min(SETTLED * noise, FUTILE_ERROR * noise / error):
            return center, radius / first, True
    return center, radius / first, False


def _observed(rows: Rows) -> Array | float:
    """The released share of each column that is not missing."""
    return rows.observed if isinstance(rows, IncompleteRows) else 1.0
