"""Private centres and scales for a linear model's features and target."""

from math import sqrt

import numpy as np

from .._mean._clipping import Ball
from .._mean._private import standardized
from .._mean._private_center import private_center
from .._mean._private_scale import private_scale, scales_are_visible
from .._rows import Float64Rows, Rows
from .._sco._descent import james_stein
from .._typing import Array
from ..privacy._ledger import Ledger

# The least and the most of the cost that each may take. They are under the mean's, as
# the gradients need more, and the preconditioner makes up for a rough scale.
CENTER_SHARES, SCALE_SHARES = (0.02, 0.22), (0.04, 0.22)
TARGET_CENTER_SHARES, TARGET_SCALE_SHARES = (0.002, 0.08), (0.01, 0.25)
ROUGH_SHARES, TARGET_ROUGH_SHARES = (0.01, 0.06), (0.01, 0.2)
# A scale that noise made up would blow a coefficient up, so a column's fullest octave
# must top this many deviations of noise.
PEAK = 4.5
# A centre that is only a mean aims at noise of this many scales, and is clipped at this
# many RMS lengths of a row.
ROUGH_NOISE, ROUGH_RADIUS = 0.08, 1.2


def feature_units(
    rows: Rows, ledger: Ledger, center: Array | None, scale: Array | None
) -> tuple[Array, Array]:
    """Estimate what is not given, by rougher means if the rows are few."""
    if center is None:
        center = private_center(rows, ledger, "center", CENTER_SHARES)
    origin = np.zeros(rows.d) if center is None else center
    if scale is None:
        scale = _scale(rows, origin, ledger)
    if center is None:
        center = _rough_center(rows, scale, ledger, "rough_center", ROUGH_SHARES)
    return center, scale


def _scale(rows: Rows, center: Array, ledger: Ledger) -> Array:
    if not must_share_scale(rows, ledger):
        return private_scale(rows, center, ledger, "scale", SCALE_SHARES, PEAK)
    sizes = Rows(rows.about(center).norms()[:, None] / sqrt(rows.d))
    if must_share_scale(sizes, ledger):
        return np.zeros(rows.d)
    shared = private_scale(sizes, np.zeros(1), ledger, "scale", SCALE_SHARES, PEAK)
    return np.repeat(shared, rows.d)


def _rough_center(
    rows: Rows, scale: Array, ledger: Ledger, name: str, shares: tuple[float, float]
) -> Array:
    """The clipped mean about zero, which needs far fewer rows than the medians do."""
    ball = Ball("l2", rows.d)
    radius = ROUGH_RADIUS * ball.usual_size
    view = standardized(rows, np.zeros(rows.d), scale)
    aimed = ledger.share_for(ball.sensitivity, ROUGH_NOISE * rows.n / radius)
    share = float(np.clip(aimed, *shares))
    total, deviation = ball.noisy_sum(view, radius, ledger, name, share)
    mean = james_stein(total, deviation**2) * (radius / rows.n)
    with np.errstate(over="ignore"):
        return np.nan_to_num(mean * scale)


def must_share_scale(rows: Rows, ledger: Ledger) -> bool:
    """Whether the shape and the budget rule out a scale for each column."""
    return not scales_are_visible(rows, ledger, SCALE_SHARES)


def target_units(y: Array, ledger: Ledger, *, centered: bool) -> tuple[float, float]:
    """The target's median if `centered` and the rows allow it, and a positive scale."""
    rows, center = Float64Rows(y[:, None]), None
    if centered:
        center = private_center(rows, ledger, "target_center", TARGET_CENTER_SHARES)
    origin = np.zeros(1) if center is None else center
    scale = private_scale(rows, origin, ledger, "target_scale", TARGET_SCALE_SHARES)
    if centered and center is None:
        origin = _rough_center(rows, scale, ledger, "target_mean", TARGET_ROUGH_SHARES)
    # A target in which no variation shows gets a model that can hardly move.
    return float(origin[0]), max(float(scale[0]), sqrt(np.finfo(float).tiny))
