"""Private stochastic convex optimization, from raw columns to coefficients.

Every look at the rows goes through the ledger. `doc/privacy.md` proves each one.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from .._private_mean._algorithm import rescaled
from .._private_mean._clipping import Ball
from .._private_mean._cuts import Cut
from .._private_mean._filter import private_filter
from .._private_mean._radius import FAR_OCTAVES, NEAR_OCTAVES
from .._private_mean._sources import Sources
from .._rows import Rows
from .._sco._descent import Average, descend
from .._sco._design import Basis, Design
from .._sco._losses import Classification, Frame, Huber, Loss, SquaredError
from .._sco._penalty import Penalty
from .._sco._schedules import Convex, Secant, StronglyConvex
from .._sco._shrinkage import james_stein
from .._typing import Array
from ..privacy._ledger import Ledger
from ._gradient import PersonGradient, PrivateGradient
from ._people import Panel, PanelDesign
from ._plan import Settings, plan
from ._screen import Units
from ._units import NO_SCALE, feature_units, target_units
from ._whitening import private_whitener

# The fewest steps among which the cost is split: when they are Newton's, and when they
# aren't. Under pure DP splitting costs more, so they are halved.
NEWTON_STEPS, OTHER_STEPS = 6, 12
# Losing an honest mode costs a model less than it does a mean, so the filter may cut
# one that holds only this much of a column's variance.
MODE_VARIANCE = 0.3
# Noise of this squared length, where a perfect model has 1, is worth a warning.
MOSTLY_NOISE = 0.1


@dataclass(frozen=True)
class PrivateModel:
    """Released values only. `unknown` names what the rows were too few for."""

    coef: Array
    intercept: Array
    scale: Array
    units: Units
    cuts: list[Cut]
    radius: float
    n_iter: int
    unknown: list[str]


def private_model(
    rows: Rows,
    y: Array,
    loss: Loss,
    ledger: Ledger,
    settings: Settings,
    sources: Sources | None,
    panel: Panel | None = None,
) -> PrivateModel:
    """Find units and a preconditioner, and spend all that is left on descent.

    With a `panel`, `rows` and `y` are each person's first.
    """
    poison = sources.epsilon if sources else settings.contamination
    target, frame = _target_units(y, loss, ledger, settings, poison)
    if isinstance(loss, Huber):
        loss = Huber(frame.slope)
    center = settings.center if settings.fit_intercept else np.zeros(rows.d)
    center, scales, shared = feature_units(rows, ledger, center, settings.scale, poison)
    n_classes = loss.n_classes if isinstance(loss, Classification) else 0
    units = Units(center, scales.usual, *target, n_classes)
    kept = private_filter(
        units.screened(rows, y), ledger, 0 if sources else poison, MODE_VARIANCE
    )

    scale = scales.rms
    if settings.scale is None:
        scale = rescaled(rows, center, ledger, kept, poison, scale)

    design = Design(Units(center, scale).features(rows), Basis(settings.fit_intercept))
    if settings.precondition:
        octaves = NEAR_OCTAVES if settings.scale is None else FAR_OCTAVES
        whitener = private_whitener(design, kept.weights, ledger, octaves)
        design = design.whitened(whitener)

    ball = Ball(settings.clip, loss.n_outputs * design.width)
    newton = isinstance(loss, SquaredError) and design.basis.whitener is not None
    n_steps = NEWTON_STEPS if newton else OTHER_STEPS
    n_steps //= 2 if ledger.pure else 1
    schedule, radius = plan(rows.n, ball, ledger, settings)
    even = not isinstance(schedule, Secant)
    terms = loss, frame, ledger, ball, radius, n_steps, even, kept, sources
    if panel is None:
        oracle = PrivateGradient(design, y, *terms)
    else:
        whole = PanelDesign.of(panel, center, scale, design.basis)
        oracle = PersonGradient(design, panel.y, *terms, whole)
    start = np.zeros((loss.n_outputs, design.width))
    descent = descend(oracle, start, schedule, _penalty(design, scale, frame, settings))

    is_papers = isinstance(schedule, Convex | StronglyConvex)
    point = descent.point if is_papers else _shrunk(descent, settings.fit_intercept)
    coefficients, intercept = design.basis.coefficients(point)
    with np.errstate(all="ignore"):
        coef = np.where(scale > 0, coefficients * (frame.reach / scale), 0)
        coef = np.nan_to_num(coef)
        intercept = np.nan_to_num(frame.start + frame.reach * intercept - coef @ center)
    assert oracle.radius is not None
    unknown = ["scale"] * shared + ["filter"] * kept.blind
    unknown += ["target"] * (target[1] == NO_SCALE)
    if start.size * descent.variance > MOSTLY_NOISE and not even:
        unknown.append("gradient")
    return PrivateModel(
        coef, intercept, scale, units, kept.cuts, oracle.radius, descent.n_iter, unknown
    )


def _target_units(
    y: Array, loss: Loss, ledger: Ledger, settings: Settings, poison: float
) -> tuple[tuple[float, float], Frame]:
    """The target's centre and scale, and the loss's units that follow from them.

    They are the user's own, if all else about the steps is theirs too.
    """
    units = 0.0, 1.0
    scheduled = settings.moment is not None or settings.learning_rate is not None
    if scheduled and settings.scale is not None and not settings.precondition:
        return units, Frame()
    if not isinstance(loss, Classification):
        units = target_units(y, ledger, poison, centered=settings.fit_intercept)
    frame = loss.frame(*units)
    return units, frame if settings.fit_intercept else replace(frame, start=0.0)


def _penalty(design: Design, scale: Array, frame: Frame, settings: Settings) -> Penalty:
    """The user's penalty and ball, in the units of the descent."""
    with np.errstate(divide="ignore"):
        log_units = np.where(scale > 0, np.log(frame.reach) - np.log(scale), -np.inf)
        log_strength = np.log(settings.alpha) - log(frame.reach) - log(frame.slope)
    if design.basis.intercept:
        log_units = np.append(-np.inf, log_units)
    return Penalty(log_units, design.basis.whitener, log_strength, settings.radius)


def _shrunk(descent: Average, intercept: bool) -> Array:
    """Shrink the intercepts toward the start, and apart from them, the rest to zero."""
    parts = np.split(descent.point, [int(intercept)], axis=1)
    return np.hstack([james_stein(part, descent.variance) for part in parts])
