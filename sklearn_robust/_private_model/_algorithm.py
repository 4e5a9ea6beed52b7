"""Private stochastic convex optimization, from raw columns to coefficients.

    w ← project(w − rate · private mean of the rows' clipped gradients)

This is the descent of Kamath, Liu and Zhang, "Improved Rates for Differentially Private
Stochastic Convex Optimization with Heavy-Tailed Data". Around it, the columns are
standardized and whitened, and the model is calibrated and judged. Every look at the
rows goes through the ledger, and `doc/privacy.md` proves each one.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from .._private_mean import Ball, Cut, Sources, private_filter, rescaled
from .._rows import Rows, bounded
from .._sco import (
    Average,
    Basis,
    Classification,
    Design,
    Frame,
    Huber,
    Loss,
    Penalty,
    SquaredError,
    Tweedie,
    descend,
    james_stein,
)
from .._typing import Array
from ..privacy._internal import Ledger
from ._calibration import Calibration
from ._gradient import PersonGradient, PrivateGradient
from ._people import Panel, PanelDesign
from ._plan import Settings, n_steps, plan
from ._quality import Quality, private_quality, quality_share
from ._sample import Sample
from ._screen import Screen
from ._standardization import (
    Target,
    feature_units,
    standardization,
    target_units,
    within_bounds,
)
from ._whitening import private_whitener

# Losing an honest mode costs a model less than it does a mean, so the filter may cut
# one that holds only this much of a column's variance.
MODE_VARIANCE = 0.3
# A few far rows can't sway a private fit, and a log link would explode on them. So it
# predicts no more than this many of the target's deviations over its mean.
FARTHEST_PREDICTION = 20
# With a smaller share of the labels among the classes, some are likely misspelt.
LEAST_LABELLED = 0.9


@dataclass(frozen=True)
class PrivateModel:
    """Released values only. `problems` names what the user should be told."""

    coef: Array
    intercept: Array
    center: Array
    scale: Array
    screen: Screen
    cuts: list[Cut]
    radius: float
    n_iter: int
    quality: Quality
    largest_raw: float
    problems: list[str]


def private_model(
    rows: Rows,
    y: Array,
    weights: Array,
    loss: Loss,
    ledger: Ledger,
    settings: Settings,
    sources: Sources | None,
    panel: Panel | None = None,
) -> PrivateModel:
    """Spend the whole cost on one model. The public `weights` have a mean of 1.

    With a `panel`, `rows` and `y` are one random row of each person, in any order.
    """
    poison = sources.epsilon if sources else settings.contamination
    target, frame = _framed(y * weights, loss, ledger, settings, poison)
    loss = Huber(frame.slope) if isinstance(loss, Huber) else loss

    # Standardize, and drop what the filter takes for poison.
    units = feature_units(rows, ledger, settings, poison)
    n_classes = loss.n_classes if isinstance(loss, Classification) else 0
    screen = Screen(units.center, units.usual, target.center, target.scale, n_classes)
    kept = private_filter(
        screen.screened(rows, y), ledger, 0 if sources else poison, MODE_VARIANCE
    )
    if settings.scale is None:
        units = rescaled(rows, units, ledger, kept, poison)
    center, scale = standardization(
        within_bounds(rows, units, ledger, settings), settings
    )
    design = _design(rows, center, scale, settings.fit_intercept)
    if settings.precondition:
        measured = units.seen is not None
        whitener = private_whitener(design, kept.weights, ledger, measured)
        design = design.whitened(whitener)

    # Start from the best constant, and descend.
    sample, whole = Sample(y, weights * kept.weights, kept.n_kept), None
    if panel is not None:
        sample = Sample(panel.y, np.ones(len(panel.y)), rows.n, panel.people)
        whole = PanelDesign.of(panel, center, scale, design.basis)
    calibration = Calibration(
        sample, loss, frame, ledger, np.full(loss.n_outputs, frame.start)
    )
    calibration = _with_constant(calibration, y, target, settings, poison)
    constant = np.nan_to_num(calibration.constant) * settings.fit_intercept
    start = _intercepts(design, (constant - frame.start) / frame.reach)
    ball = Ball(settings.clip, start.size)
    judging = 0 if settings.bare else quality_share(rows.n, calibration.reach, ledger)
    with ledger.reserving(calibration.share + judging):
        schedule, radius = plan(rows.n, ball, ledger, settings)
        newton = isinstance(loss, SquaredError) and design.basis.whitener is not None
        steps = None if settings.scheduled else n_steps(rows.n, ball, ledger, newton)
        terms = design, sample, loss, frame, ledger, ball, radius, steps, sources
        oracle = PersonGradient(*terms, whole) if whole else PrivateGradient(*terms)
        penalty = _penalty(design, scale, frame, settings)
        descent = descend(oracle, start, schedule, penalty)
    point = descent.point if settings.papers else _shrunk(descent, start, design)

    # Set the level of the predictions right, and see if they beat the constant.
    quality, largest = Quality(), _largest_raw(loss, target, settings)
    if not settings.bare:
        raw = np.minimum(frame.start + frame.reach * oracle.predict(point), largest)
        size = float(np.linalg.norm(point - start))
        shift = calibration.shift(raw, size)
        point = point + _intercepts(design, shift / frame.reach)
        raw, size = raw + shift[:, None], min(size, 1) * calibration.reach
        sample = sample.trusting(sources) if sources else sample
        quality = private_quality(
            raw, constant, size, target, sample, oracle.loss, frame, ledger
        )
        if quality.harmful:
            point, quality = start, Quality(0.0, 0.0)

    coefficients, offsets = design.basis.coefficients(point)
    coef = np.nan_to_num(np.where(scale > 0, coefficients * (frame.reach / scale), 0))
    offsets = np.nan_to_num(frame.start + frame.reach * offsets - coef @ center)
    problems = {
        "labels": calibration.labelled < LEAST_LABELLED,
        "filter": kept.blind,
        "scale": units.shared,
        "columns": 2 * np.count_nonzero(scale) < rows.d,
        "target": target.lost,
        "quality": quality.inconclusive,
    }
    assert oracle.radius is not None
    return PrivateModel(
        *(coef, offsets, center, scale, screen, kept.cuts),
        *(oracle.radius, descent.n_iter, quality, largest),
        [name for name, seen in problems.items() if seen],
    )


def _framed(
    y: Array, loss: Loss, ledger: Ledger, settings: Settings, poison: float
) -> tuple[Target, Frame]:
    """The target's units, and the frame in which the loss has a curvature near 1."""
    if settings.bare:
        return Target(), Frame()
    target = Target()
    if not isinstance(loss, Classification):
        target = target_units(y, ledger, poison, centered=settings.fit_intercept)
    frame = loss.frame(target.center, target.scale)
    return target, frame if settings.fit_intercept else replace(frame, start=0.0)


def _design(rows: Rows, center: Array, scale: Array, intercept: bool) -> Design:
    # A column that is left out gets no noise, but a model must have some coefficient.
    used = None if scale.all() or not (scale.any() or intercept) else scale > 0
    return Design(Screen(center, scale).features(rows), Basis(intercept, None, used))


def _with_constant(
    calibration: Calibration,
    y: Array,
    target: Target,
    settings: Settings,
    poison: float,
) -> Calibration:
    if settings.bare:
        return calibration
    # Poison that the filter missed would sway a mean that is clipped so far out.
    wanted = settings.fit_intercept and not poison
    if isinstance(calibration.loss, Classification):
        return calibration.of_classes(y, wanted)
    return calibration.of_target(target) if wanted else calibration


def _intercepts(design: Design, values: Array) -> Array:
    """The point with these intercepts, if the model has any, and no coefficients."""
    point = np.zeros((len(values), design.width))
    point[:, : design.basis.intercept] = bounded(values[:, None])
    return point


def _largest_raw(loss: Loss, target: Target, settings: Settings) -> float:
    if not isinstance(loss, Tweedie):
        return np.inf
    farthest = abs(target.center) + FARTHEST_PREDICTION * target.scale
    farthest = np.inf if settings.bare or target.lost else farthest
    return log(min(farthest, np.finfo(float).max / 2))


def _penalty(design: Design, scale: Array, frame: Frame, settings: Settings) -> Penalty:
    """The user's penalty and ball, in the units of the descent."""
    log_units = np.where(scale > 0, np.log(frame.reach) - np.log(scale), -np.inf)
    log_strength = np.log(settings.alpha) - log(frame.reach) - log(frame.slope)
    if design.basis.columns is not None:
        log_units = log_units[design.basis.columns]
    if design.basis.intercept:
        log_units = np.append(-np.inf, log_units)
    return Penalty(log_units, design.basis.whitener, log_strength, settings.radius)


def _shrunk(descent: Average, start: Array, design: Design) -> Array:
    """Shrink the intercepts toward the start, and apart from them, the rest to zero."""
    parts = np.split(descent.point - start, [int(design.basis.intercept)], axis=1)
    return start + np.hstack([james_stein(part, descent.variance) for part in parts])
