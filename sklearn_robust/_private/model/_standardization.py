"""Private centres and scales for a linear model's features and target."""

from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from ..._rows import IncompleteRows, Rows
from ..._typing import Array
from ...privacy._internal import Ledger, Sensitivity
from ..mean import Survey, Units, private_offset
from ._plan import Settings
from ._sample import CLEAR

# A target in which no variation shows gets this scale, and a model that hardly moves.
NO_SCALE = 1e-154
# A column whose mean is under this many scales is left uncentred, and so stays sparse.
# Octaves can't tell a deviation under this many means from none, so that is the least.
LEAST_OFFSET = 0.4
# The share of the cost that counts the rows in flags, or finds where columns lie within
# their bounds. At ε = 1 it shows a flag of about 150 rows, and no rarer is of use.
ROUGH_SHARE = 0.03


def counted(rows: Rows, ledger: Ledger, settings: Settings) -> tuple[Rows, Array]:
    """The rows, with any gaps at their centre, and the columns that are worth using.

    An empty flag would only add noise to the other coefficients.
    """
    used, k = np.ones(rows.d, dtype=bool), len(settings.optional)
    if not k:
        return rows, used
    sensitivity, share = Sensitivity(k, sqrt(k)), ROUGH_SHARE * ledger.left
    counts = rows.sum_blocks(lambda Y: (Y[:, settings.optional] == 1).sum(axis=0))
    counts = ledger.noisy("counts", counts, sensitivity, share)
    noise = ledger.deviation(sensitivity, share)
    used[settings.optional] = counts > ledger.as_rare_as(CLEAR) * noise
    if (flagged := settings.flagged) is None:
        return rows, used
    missing = (counts * used[settings.optional])[flagged]
    observed = np.ones(rows.d)
    observed[: len(flagged)] = np.maximum(1 - missing / rows.n, 1 / rows.n)
    return IncompleteRows(**vars(rows), observed=observed), used


def filled(X: Array, center: Array) -> Array:
    """X with its column's centre for each missing entry."""
    return np.where(np.isnan(X), center, X)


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
    share = ROUGH_SHARE * ledger.left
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
