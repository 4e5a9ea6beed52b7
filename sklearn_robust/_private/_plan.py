"""From the user's settings to a schedule and a clip radius. It sees no row."""

from dataclasses import dataclass, field
from math import ceil, log, sqrt

import numpy as np

from .._sco import Constant, Convex, Schedule, Secant, StronglyConvex
from .._typing import Array
from ..privacy._internal import Ledger
from ._clipping import Ball
from ._radius import theory_radius

# The most steps that "auto" takes, and that the paper's schedules take.
AUTO_STEPS, MAX_THEORY_STEPS = 200, 2000
# The cost is split among at least this many steps. They grow in number, up to three
# times or Newton's twice, once the noise at the whole cost is under this many radii.
STEPS, CLEAR_GRADIENT = 12, 0.05


@dataclass(frozen=True)
class ModelSettings:
    """The estimators' arguments, with None for "auto".

    `moment` is None unless the clip radius is to come from the theory. A column with
    no `bounds` has infinite ones. The `optional` columns hold only 0 and 1, and may
    well be empty. If entries may be missing, the last columns flag them, and `flagged`
    has the position of each other column's flag, counted from the end.
    """

    alpha: float
    radius: float | None
    clip: str
    clip_radius: float | None
    moment: float | None
    max_iter: int | None
    learning_rate: float | None
    precondition: bool
    fit_intercept: bool
    center: Array | None
    scale: Array | None
    bounds: Array
    contamination: float
    inference: bool
    optional: Array = field(default_factory=lambda: np.empty(0, int))
    flagged: Array | None = None

    @property
    def papers(self) -> bool:
        """Whether this is the paper's algorithm."""
        return self.moment is not None and not self.precondition

    @property
    def penalised(self) -> bool:
        """Whether the coefficients are meant to be smaller than would fit best."""
        return self.alpha > 0 or self.radius is not None

    @property
    def scheduled(self) -> bool:
        """Whether the steps are fixed in advance."""
        return self.papers or self.learning_rate is not None

    @property
    def bare(self) -> bool:
        """Whether the user has fixed all the units, and wants nothing but descent."""
        return self.scheduled and self.scale is not None and not self.precondition


def n_steps(n: int, ball: Ball, ledger: Ledger, newton: bool) -> int:
    """The fewest steps among which the cost is split."""
    noise = ledger.deviation(ball.sensitivity, ledger.left) * sqrt(ball.d) / n
    steps = STEPS * np.clip(sqrt(CLEAR_GRADIENT / noise), 1, 3 - newton)
    # Newton's steps get farther, and under pure DP splitting costs more.
    return int(steps / (1 + newton) / (1 + ledger.pure))


def plan(
    n: int, ball: Ball, ledger: Ledger, settings: ModelSettings
) -> tuple[Schedule, float | None]:
    """The schedule, and the clip radius unless it is to be chosen privately."""
    radius = settings.clip_radius
    if settings.moment is not None:
        if not settings.precondition:
            return _papers_plan(n, ball, ledger, settings, settings.moment)
        radius = theory_radius(n, ledger, ball, settings.moment, ledger.left)
    if settings.learning_rate is None:
        return Secant(settings.max_iter or AUTO_STEPS), radius
    return Constant(settings.max_iter or AUTO_STEPS, settings.learning_rate), radius


def _papers_plan(
    n: int, ball: Ball, ledger: Ledger, settings: ModelSettings, moment: float
) -> tuple[Schedule, float]:
    """For gradients with bounded moments, and a risk whose curvature is at most 1."""
    if settings.alpha > 0:
        # Each step contracts, so it balances its own bias against its own noise.
        needed = (1 + 1 / settings.alpha) * log(n + 1)
        steps = settings.max_iter or ceil(min(needed, MAX_THEORY_STEPS))
        radius = theory_radius(n, ledger, ball, moment, ledger.left / steps)
        return StronglyConvex(steps, settings.learning_rate or 1.0), radius

    # The risk is about (1 + G²)/√T + B, for noise G and bias B. With B = G²/√T, the
    # radius is that of one mean at the whole cost, and G reaches 1 after T steps.
    radius = theory_radius(n, ledger, ball, moment, ledger.left)
    deviation = radius * ledger.deviation(ball.sensitivity, ledger.left) / n
    needed = 1 / (deviation * sqrt(ball.d)) ** (1 if ledger.pure else 2)
    steps = settings.max_iter or ceil(min(needed, MAX_THEORY_STEPS))
    rate = min((settings.radius or 1) / sqrt(steps), 1)
    return Convex(steps, settings.learning_rate or rate), radius
