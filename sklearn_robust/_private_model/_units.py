"""Private centres and scales for a linear model's features and target."""

import numpy as np

from .._private_mean._center import private_center
from .._private_mean._clipping import Ball, standardized
from .._private_mean._scale import SURE_PEAK, Scales, private_scale, scales_are_visible
from .._private_mean._units import shared_scale
from .._rows import Rows
from .._sco._shrinkage import james_stein
from .._typing import Array
from ..privacy._ledger import Ledger

# The least and the most of the cost that each may take. They are under the mean's, as
# the gradients need more, and the preconditioner makes up for a rough scale.
CENTER_SHARES, SCALE_SHARES = (0.02, 0.22), (0.04, 0.22)
TARGET_CENTER_SHARES, TARGET_SCALE_SHARES = (0.002, 0.08), (0.01, 0.25)
ROUGH_SHARES, TARGET_ROUGH_SHARES = (0.01, 0.06), (0.01, 0.2)
# With rows so few, a model is little more than its intercept, which a mean about zero
# would miss by far if the target is, say, a year.
LAST_RESORT_SHARES = (0.08, 0.35)
# After the target's median and scale, none may take more than this share of the rest.
MOST_OF_REST = 0.3
# A target in which no variation shows gets this scale, and a model that hardly moves.
NO_SCALE = 1e-154
# A column whose mean is under this many scales is left uncentred, and so stays sparse.
LEAST_OFFSET = 0.4
# A centre that is only a mean aims at noise of this many scales, and is clipped at this
# many RMS lengths of a row.
ROUGH_NOISE, ROUGH_RADIUS = 0.08, 1.2


def affordable(shares: tuple[float, float], ledger: Ledger) -> tuple[float, float]:
    """Limits on a share that leave some of the cost for all that follows."""
    most = MOST_OF_REST * ledger.left
    return min(shares[0], most), min(shares[1], most)


def feature_units(
    rows: Rows, ledger: Ledger, center: Array | None, scale: Array | None, poison: float
) -> tuple[Array, Scales, bool]:
    """Estimate what is not given, and say if the rows were too few to scale each."""
    if center is None:
        center = private_center(
            rows, ledger, "center", affordable(CENTER_SHARES, ledger)
        )
    origin = np.zeros(rows.d) if center is None else center
    shares = affordable(SCALE_SHARES, ledger)
    shared = scale is None and not scales_are_visible(rows, ledger, shares)
    if scale is not None:
        scales = Scales(scale, scale)
    elif shared:
        scale = np.full(
            rows.d, shared_scale(rows.about(origin), ledger, shares, poison)
        )
        scales = Scales(scale, scale)
    else:
        scales = private_scale(
            rows, origin, ledger, "scale", shares, SURE_PEAK, contamination=poison
        )
    if center is None:
        center = _rough_center(rows, scales.rms, ledger, "rough_center", ROUGH_SHARES)
        center[np.abs(center) < LEAST_OFFSET * scales.rms] = 0
    return center, scales, shared


def _rough_center(
    rows: Rows, scale: Array, ledger: Ledger, name: str, shares: tuple[float, float]
) -> Array:
    """The clipped mean about zero, which needs far fewer rows than the medians do."""
    ball = Ball("l2", rows.d)
    radius = ROUGH_RADIUS * ball.usual_size
    view = standardized(rows, np.zeros(rows.d), scale)
    aimed = ledger.share_for(ball.sensitivity, ROUGH_NOISE * rows.n / radius)
    share = float(np.clip(aimed, *affordable(shares, ledger)))
    total, deviation = ball.noisy_sum(view, radius, ledger, name, share)
    mean = james_stein(total, deviation**2) * (radius / rows.n)
    with np.errstate(over="ignore"):
        return np.nan_to_num(mean * scale)


def target_units(
    y: Array, ledger: Ledger, poison: float, *, centered: bool
) -> tuple[float, float]:
    """The target's median if `centered` and the rows allow it, and a positive scale."""
    rows, center = Rows(y[:, None]), None
    for shares in TARGET_CENTER_SHARES, LAST_RESORT_SHARES:
        if centered and center is None:
            center = private_center(rows, ledger, "target_center", shares)
    origin = np.zeros(1) if center is None else center
    scale = private_scale(
        rows, origin, ledger, "target_scale", TARGET_SCALE_SHARES, contamination=poison
    ).rms
    if centered and center is None:
        origin = _rough_center(rows, scale, ledger, "target_mean", TARGET_ROUGH_SHARES)
    return float(origin[0]), max(float(scale[0]), NO_SCALE)
