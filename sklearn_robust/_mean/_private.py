"""The private mean of Kamath, Liu and Zhang: clip, average, add noise.

Every look at the rows goes through the ledger. `doc/privacy.md` proves each one.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from .._rows import Rows
from .._typing import Array
from ..privacy._ledger import Ledger
from ._clipping import Ball
from ._private_center import private_center
from ._private_radius import FAR_OCTAVES, NEAR_OCTAVES, private_radius, theory_radius
from ._private_scale import private_scale, scales_are_visible

# The radius's share of the cost.
RADIUS_SHARE = 0.1


@dataclass(frozen=True)
class PrivateMean:
    """Released values only. `unknown` names the arguments that n was too small for."""

    location: Array
    center: Array
    scale: Array
    radius: float
    noise: Array
    unknown: list[str]


def private_mean(
    rows: Rows,
    ledger: Ledger,
    ball: Ball,
    *,
    center: Array | None,
    scale: Array | None,
    radius: float | str,
    moment: float,
) -> PrivateMean:
    """Estimate what is not given, and spend all that is left on the mean."""
    unknown = []
    if center is None and (center := private_center(rows, ledger)) is None:
        center = np.zeros(rows.d)
        unknown.append("center")
    octaves = FAR_OCTAVES
    if scale is None:
        octaves = NEAR_OCTAVES
        scale = private_scale(rows, center, ledger)
        unknown += [] if scales_are_visible(rows, ledger) else ["scale"]

    view = standardized(rows, center, scale)
    if radius == "auto":
        deviation = ledger.deviation(ball.sensitivity, ledger.left - RADIUS_SHARE)
        radius = private_radius(
            ball.sizes(view),
            ledger,
            "clip_radius",
            RADIUS_SHARE,
            expected=ball.usual_size,
            octaves=octaves,
            noise=deviation * sqrt(ball.d),
        )
    elif radius == "theory":
        radius = theory_radius(rows.n, ledger, ball, moment, ledger.left)
    radius = float(radius)

    total, deviation = ball.noisy_sum(view, radius, ledger, "mean", ledger.left)
    with np.errstate(over="ignore"):
        location = np.nan_to_num(center + scale * (total * (radius / rows.n)))
        noise = scale * (deviation * (radius / rows.n))
    if deviation > rows.n / 2:
        unknown.append("mean")
    return PrivateMean(location, center, scale, radius, noise, unknown)


def standardized(rows: Rows, center: Array, scale: Array) -> Rows:
    """The view in which rows are clipped. A column of scale zero is zero in it."""
    return rows.about(center).divided_by(np.where(scale > 0, scale, np.inf))
