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
from ._screen import Units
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


@dataclass(frozen=True)
class PrivateModel:
    """Released values only. `problems` names what the user should be told."""

    coef: Array
    intercept: Array
    center: Array
    scale: Array
    units: Units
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

    With a `panel`, `rows` and `y` are each person's first.
    """
    poison = sources.epsilon if sources else settings.contamination
    n_classes = loss.n_classes if isinstance(loss, Classification) else 0
    intercept = settings.fit_intercept

    # Standardize, and drop what the filter takes for poison.
    target, frame = Target(), Frame()
    if not settings.bare:
        if not n_classes:
            target = target_units(y * weights, ledger, poison, centered=intercept)
        frame = loss.frame(target.center, target.scale)
        frame = frame if intercept else replace(frame, start=0.0)
    loss = Huber(frame.slope) if isinstance(loss, Huber) else loss
    found = feature_units(rows, ledger, settings, poison)
    units = Units(found.center, found.usual, target.center, target.scale, n_classes)
    kept = private_filter(
        units.screened(rows, y), ledger, 0 if sources else poison, MODE_VARIANCE
    )
    if settings.scale is None:
        found = rescaled(rows, found, ledger, kept, poison)
    center, scale = standardization(
        within_bounds(rows, found, ledger, settings), settings
    )

    # A column that is left out gets no noise, but a model must have some coefficient.
    used = None if scale.all() or not (scale.any() or intercept) else scale > 0
    design = Design(Units(center, scale).features(rows), Basis(intercept, None, used))
    if settings.precondition:
        measured = found.seen is not None
        whitener = private_whitener(design, kept.weights, ledger, measured)
        design = design.whitened(whitener)

    # Start from the best constant.
    sample = Sample(y, weights * kept.weights, kept.n_kept)
    if panel is not None:
        sample = Sample(panel.y, np.ones(len(panel.y)), rows.n, panel.people)
    constant = np.full(loss.n_outputs, frame.start)
    calibration = Calibration(sample, loss, frame, ledger, constant)
    # Poison that the filter missed would sway a mean that is clipped so far out.
    wanted = intercept and not (poison or settings.bare)
    if n_classes and not settings.bare:
        calibration = calibration.of_classes(y, wanted)
    elif wanted:
        calibration = calibration.of_target(target)
    constant = np.nan_to_num(calibration.constant) * intercept
    start = np.zeros((loss.n_outputs, design.width))
    start[:, :intercept] = bounded((constant[:, None] - frame.start) / frame.reach)

    # Descend.
    ball = Ball(settings.clip, start.size)
    judging = 0 if settings.bare else quality_share(rows.n, calibration.reach, ledger)
    with ledger.reserving(calibration.share + judging):
        newton = isinstance(loss, SquaredError) and design.basis.whitener is not None
        schedule, radius = plan(rows.n, ball, ledger, settings)
        steps = None if settings.scheduled else n_steps(rows.n, ball, ledger, newton)
        terms = sample, loss, frame, ledger, ball, radius, steps, sources
        if panel is None:
            oracle = PrivateGradient(design, *terms)
        else:
            whole = PanelDesign.of(panel, center, scale, design.basis)
            oracle = PersonGradient(design, *terms, whole)
        penalty = _penalty(design, scale, frame, settings)
        descent = descend(oracle, start, schedule, penalty)
    point = descent.point if settings.papers else _shrunk(descent, start, intercept)

    # Set the level of the predictions right, and see if they beat the constant.
    quality, largest = Quality(), np.inf
    if isinstance(loss, Tweedie):
        farthest = abs(target.center) + FARTHEST_PREDICTION * target.scale
        farthest = np.inf if settings.bare or target.lost else farthest
        largest = log(min(farthest, np.finfo(float).max / 2))
    if not settings.bare:
        raw = np.minimum(frame.start + frame.reach * oracle.predict(point), largest)
        size = float(np.linalg.norm(point - start))
        shift = calibration.shift(raw, size)[:, None]
        point[:, :intercept] += bounded(shift / frame.reach)
        if sources:
            sample = sample.trusting(sources)
        size = min(size, 1) * calibration.reach
        quality = private_quality(
            raw + shift, constant, size, target, sample, oracle.loss, frame, ledger
        )
        if quality.harmful:
            point, quality = start, Quality(0.0, 0.0)

    coefficients, offsets = design.basis.coefficients(point)
    coef = np.nan_to_num(np.where(scale > 0, coefficients * (frame.reach / scale), 0))
    offsets = np.nan_to_num(frame.start + frame.reach * offsets - coef @ center)
    problems = {
        "labels": calibration.labelled < 0.9,
        "filter": kept.blind,
        "scale": found.shared,
        "columns": 2 * np.count_nonzero(scale) < rows.d,
        "target": target.lost,
        "quality": quality.inconclusive,
    }
    assert oracle.radius is not None
    return PrivateModel(
        *(coef, offsets, center, scale, units, kept.cuts),
        *(oracle.radius, descent.n_iter, quality, largest),
        [name for name, seen in problems.items() if seen],
    )


def _penalty(design: Design, scale: Array, frame: Frame, settings: Settings) -> Penalty:
    """The user's penalty and ball, in the units of the descent."""
    log_units = np.where(scale > 0, np.log(frame.reach) - np.log(scale), -np.inf)
    log_strength = np.log(settings.alpha) - log(frame.reach) - log(frame.slope)
    if design.basis.columns is not None:
        log_units = log_units[design.basis.columns]
    if design.basis.intercept:
        log_units = np.append(-np.inf, log_units)
    return Penalty(log_units, design.basis.whitener, log_strength, settings.radius)


def _shrunk(descent: Average, start: Array, intercept: bool) -> Array:
    """Shrink the intercepts toward the start, and apart from them, the rest to zero."""
    parts = np.split(descent.point - start, [int(intercept)], axis=1)
    return start + np.hstack([james_stein(part, descent.variance) for part in parts])
