"""Private centres and scales for a linear model's features and target."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from .._private_mean import Ball, Survey, Units, private_offset
from .._rows import Rows
from .._typing import Array
from ..privacy._internal import Ledger
from ._plan import Settings

# A target in which no variation shows gets this scale, and a model that hardly moves.
NO_SCALE = 1e-154
# A column whose mean is under this many scales is left uncentred, and so stays sparse.
# Octaves can't tell a deviation under this many means from none, so that is the least.
LEAST_OFFSET = 0.4
# Bounds seldom say where in them a column lies, so a mean is released to centre it. It
# takes at most this share of the cost, and aims at the second number, in half ranges.
OFFSET_SHARE, OFFSET_NOISE = 0.06, 0.01


def feature_units(
    rows: Rows, ledger: Ledger, settings: Settings, poison: float
) -> Units:
    """Estimate what is neither given nor follows from bounds."""
    low, high = settings.bounds
    half = high / 2 - low / 2
    known = np.isfinite(half)
    center = settings.center if settings.fit_intercept else np.zeros(rows.d)
    # A sparse column stays so if zero is within its bounds.
    middle = np.where(known & ((low > 0) | (high < 0)), low + half, 0)
    start = middle if center is None else center
    scale = settings.scale
    if known.all() or (center is not None and scale is not None):
        return Units.given(start, half if scale is None else scale)
    survey = replace(Survey.of(rows, ledger, "units", poison), columns=~known)
    found = survey.units(start, center is not None, scale)
    if scale is not None:
        return found.scaled_by(scale)
    rms, usual = np.where(known, half, [found.rms, found.usual])
    return replace(found, rms=rms, usual=usual)


def standardization(found: Units, settings: Settings) -> tuple[Array, Array]:
    """What to subtract from each column, and divide it by. Zero leaves it out."""
    if settings.center is not None or not settings.fit_intercept:
        return found.center, found.usual
    moved = np.abs(found.mean) > LEAST_OFFSET * found.usual
    center = np.nan_to_num(found.center + moved * found.mean)
    if settings.scale is not None:
        return center, settings.scale
    # A centre that is still closing in on a tied value has lost sight of the others.
    lost = found.unsettled & (found.center != 0)
    return center, found.usual * np.where(moved, _about_mean(found), 1) * ~lost


def within_bounds(
    rows: Rows, found: Units, ledger: Ledger, settings: Settings
) -> Units:
    """The units, with columns whose bounds are wider than a dummy's preconditioned."""
    low, high = settings.bounds
    half = np.nan_to_num(high / 2 - low / 2, posinf=0)
    half, middle = half * (half > 1), np.nan_to_num(low + half) * (half > 1)
    free = settings.center is None and settings.scale is None
    if not (half.any() and free and settings.precondition and settings.fit_intercept):
        return found
    noise = OFFSET_NOISE * rows.n / sqrt(np.count_nonzero(half))
    aimed = ledger.share_for(Ball("l2", rows.d).sensitivity, noise)
    share = ledger.left * float(np.clip(aimed, OFFSET_SHARE / 100, OFFSET_SHARE))
    mean = private_offset(rows, middle, half, ledger, "offset", share).clip(-1, 1)
    # A column whose mean is near a bound varies less. Otherwise they lie 3σ out.
    scale = half / 3 * np.sqrt(np.maximum(1 - np.abs(mean), LEAST_OFFSET**2))
    center, scale = np.where(
        half > 0, [middle + mean * half, scale], [found.center, found.usual]
    )
    return replace(found, center=center, usual=scale)


class Target(NamedTuple):
    """The target's rough mean and deviation, and the RMS of its untied entries.

    It is `lost` if no variation showed, or if the centre never reached the rows.
    """

    center: float = 0.0
    scale: float = 1.0
    usual: float = 1.0
    lost: bool = False


def target_units(y: Array, ledger: Ledger, poison: float, *, centered: bool) -> Target:
    """Its centre is zero unless it is `centered`, and its scales are positive."""
    survey = Survey.of(Rows(y[:, None]), ledger, "target_units", poison)
    found = survey.units(np.zeros(1), not centered)
    center, scale = found.center, found.rms
    if centered:
        center, scale = np.nan_to_num(center + found.mean), scale * _about_mean(found)
    scales = np.maximum([scale.item(), found.usual.item()], NO_SCALE)
    lost = bool(found.unsettled.item() or scales[0] == NO_SCALE)
    return Target(center.item(), scales[0].item(), scales[1].item(), lost)


def _about_mean(found: Units) -> Array:
    """The standard deviation, over the RMS distance from the centre."""
    return np.sqrt(np.fmax(1 - (found.mean / found.rms) ** 2, LEAST_OFFSET**2))
