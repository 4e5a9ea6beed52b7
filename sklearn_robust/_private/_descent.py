"""Private descent, whose mean oracle is the gradients' private heavy-tailed mean."""

from dataclasses import dataclass
from math import ceil, log, sqrt
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._rows import LARGEST, Block, LazyRows, People, Rows, bounded, dense
from .._sco import (
    HUBER_THRESHOLD,
    Basis,
    Constant,
    Convex,
    Design,
    Frame,
    Gradient,
    Gradients,
    Huber,
    Loss,
    Schedule,
    Secant,
    SquaredError,
    StronglyConvex,
)
from .._typing import Array
from ..privacy._internal import Ledger
from ._releases import (
    NEAR_OCTAVES,
    Ball,
    blocked_sensitivity,
    bounded_sum,
    grid_steps,
    private_radius,
    theory_radius,
)
from ._shares import SHARES, SLIGHT
from ._sources import Sources
from ._standardization import Columns, ModelSettings, filled

# The most steps that "auto" takes, and that the paper's schedules take.
AUTO_STEPS, MAX_THEORY_STEPS = 200, 2000
# The cost is split among at least this many steps, and more if the noise is small.
STEPS = 12
# Far from the optimum a rough gradient will do, so a step pays only for noise of this
# share of the last gradient's length.
AIMED_NOISE = 0.1
# The radius, and the Huber loss's scale, are expected to fall by up to this in a step.
FALL = 4.0
# What the noise counts for against clipping's bias, which later releases partly undo.
NOISE_WEIGHT = 2.0


@dataclass(frozen=True)
class Panel:
    """All the rows of some people. In CSR, no row's rounding is another's.

    The `features` are yet to be whitened. A person's gradient is the mean of their own.
    """

    people: People
    features: Any
    basis: Basis

    @classmethod
    def of(cls, people: People, X: Any, columns: Columns) -> Self:
        center, scale, basis = columns.center, columns.scale, columns.design.basis
        scaled = np.where(scale > 0, (filled(dense(X), center) - center) / scale, 0)
        scaled = scaled if basis.columns is None else scaled[:, basis.columns]
        Z = np.hstack([np.ones((len(scaled), int(basis.intercept))), bounded(scaled)])
        return cls(people, sparse.csr_array(Z), basis)

    def predict(self, point: Array) -> Array:
        """Each output's raw prediction for each row."""
        return np.array([self.features @ own for own in self.basis.unwhiten(point)])

    def gradients(self, slopes: Array) -> Rows:
        """A row for each person, from the slopes of all the rows."""
        means = (dense(self.people.averaging(own) @ self.features) for own in slopes)
        return Rows(np.hstack([self.basis.whiten(bounded(mean)) for mean in means]))


@dataclass
class Objective:
    """The mean loss of a point, over units whose released total weight is `size`.

    A unit is a row or, with a `panel`, the mean of one person's rows. The `design` then
    has one row of each person. Huber's loss changes as its scale is fitted.
    """

    design: Design
    y: Array
    weights: Array
    size: float
    loss: Loss
    frame: Frame
    panel: Panel | None

    def point(self, constant: Array) -> Array:
        """The point that adds a constant to all predictions, given an intercept."""
        point = np.zeros((len(constant), self.design.width))
        point[:, 0] = bounded(constant / self.frame.reach) * self.design.basis.intercept
        return point

    def predict(self, point: Array) -> Array:
        """Each output's raw prediction for each row."""
        moves = (self.panel or self.design).predict(point)
        return self.frame.start + self.frame.reach * moves

    def terms(self, values: Array) -> Array:
        """A row for each unit, from values of shape (k, rows)."""
        weighted = bounded(np.nan_to_num(values * self.weights).T)
        return self.panel.people.averaging() @ weighted if self.panel else weighted

    def gradients(self, raw: Array) -> Gradients | Rows:
        """Each unit's gradient, which is yet to be clipped and released."""
        slopes = self.loss.slopes(self.y, raw) / self.frame.slope
        slopes = np.nan_to_num(slopes * self.weights, copy=False)
        slopes.clip(-LARGEST, LARGEST, out=slopes)
        if self.panel:
            return self.panel.gradients(slopes)
        return Gradients(self.design, slopes)


def formed(gradients: Gradients | Rows) -> Rows | LazyRows:
    """The gradients as rows, which is slower than their product form."""
    return gradients.rows if isinstance(gradients, Gradients) else gradients


def plan(
    n: int, ball: Ball, ledger: Ledger, settings: ModelSettings
) -> tuple[Schedule, float | None]:
    """The schedule, and the clip radius unless it is to be chosen privately."""
    radius, moment, rate = settings.clip_radius, settings.moment, settings.learning_rate
    if moment is not None:
        radius = theory_radius(n, ledger, ball, moment, ledger.left)
    if moment is None or radius is None or settings.precondition:
        steps = settings.max_iter or AUTO_STEPS
        return Secant(steps) if rate is None else Constant(steps, rate), radius

    # The paper's, for gradients with bounded moments and a curvature of at most 1.
    if settings.alpha > 0:
        # Each step contracts, so it balances its own bias against its own noise.
        needed = (1 + 1 / settings.alpha) * log(n + 1)
        steps = settings.max_iter or ceil(min(needed, MAX_THEORY_STEPS))
        radius = theory_radius(n, ledger, ball, moment, ledger.left / steps)
        return StronglyConvex(steps, rate or 1.0), radius
    # The risk is about (1 + G²)/√T + B, for noise G and bias B. With B = G²/√T, the
    # radius is that of one mean at the whole cost, and G reaches 1 after T steps.
    deviation = radius * ledger.deviation(ball.sensitivity, ledger.left) / n
    needed = 1 / (deviation * sqrt(ball.d)) ** (1 if ledger.pure else 2)
    steps = settings.max_iter or ceil(min(needed, MAX_THEORY_STEPS))
    return Convex(steps, rate or min((settings.radius or 1) / sqrt(steps), 1)), radius


@dataclass
class PrivateGradient:
    """Releases an objective's mean gradients until the ledger is empty.

    If they are `scheduled`, every step costs the same. A `radius` that is None is
    chosen privately: at each step, or once if the slope is bounded.
    """

    objective: Objective
    ledger: Ledger
    ball: Ball
    radius: float | None
    scheduled: bool
    sources: Sources | None

    def __post_init__(self) -> None:
        self._n, self._choosing = self.objective.design.rows.n, self.radius is None
        self._steps = STEPS if self.scheduled else self._least_steps()
        self._share, self._most = 0.0, self.ledger.left / self._steps
        self._n_entries = self.ball.d * (len(self.sources.sizes) if self.sources else 1)
        deviation = self.ledger.deviation(self.ball.sensitivity, self._most)
        self._noise = deviation * sqrt(self._n_entries)

    def __call__(self, point: Array, length: float, steps_left: int) -> Gradient:
        share, last = self._next_share(length, steps_left)
        floor, objective = 0.0 if last else self.ledger.left - share, self.objective
        raw = objective.predict(point)
        if isinstance(objective.loss, Huber):
            objective.loss = self._rescaled(objective.loss, raw, share)
        gradients = objective.gradients(raw)
        if self._choosing or self.radius is None:
            self.radius = self._choose_radius(gradients, share)
        share = self.ledger.left - floor
        mean, deviation = self._release(gradients, self.radius, share)
        variance = float(self.radius * deviation) ** 2
        return Gradient(self.radius * mean.reshape(point.shape), variance, last)

    def _least_steps(self) -> int:
        """The fewest steps among which the cost is split."""
        ledger, ball, objective = self.ledger, self.ball, self.objective
        whitened = objective.design.basis.whitener is not None
        newton = whitened and isinstance(objective.loss, SquaredError)
        noise = ledger.deviation(ball.sensitivity, ledger.left) * sqrt(ball.d) / self._n
        # The error falls geometrically, from a rough gradient's down to that noise.
        steps = STEPS * max(log(AIMED_NOISE / noise), 1)
        # Newton's steps get farther, and under pure DP splitting costs more.
        return int((min(steps / 2, STEPS) if newton else steps) / (1 + ledger.pure))

    def _next_share(self, length: float, steps_left: int) -> tuple[float, bool]:
        """The next step's share of the cost, and whether that is all that is left."""
        left = self.ledger.left
        if self.scheduled:
            return left / steps_left, steps_left == 1
        radius = self.radius or self.ball.usual_size
        noise = AIMED_NOISE * length * self._n / (radius * sqrt(self._n_entries))
        aimed = self.ledger.share_for(self.ball.sensitivity, max(noise, 1 / LARGEST))
        self._share = min(max(self._share, left / steps_left, aimed), self._most)
        # What is left is rounded to a whole number of steps.
        if steps_left == 1 or left < 1.5 * self._share:
            return left, True
        # If `max_iter` is near, what is left is spread over the steps that it allows.
        return max(self._share, left / steps_left), False

    def _choose_radius(self, gradients: Gradients | Rows, share: float) -> float:
        objective, ball, weight = self.objective, self.ball, NOISE_WEIGHT
        design, loss, slope = objective.design, objective.loss, objective.frame.slope
        steepest = (loss.steepest or slope) / slope
        if loss.steepest is not None:
            weight /= sqrt(self._steps)  # one radius serves all the steps
            # Later, most rows may have no slope, but the rest must still count in full.
            slopes = np.zeros((loss.n_outputs, self._n))
            slopes[0] = steepest * (1 if objective.panel else objective.weights)
            gradients, self._choosing = Gradients(design, slopes), False
        if ball.norm == "l2" and isinstance(gradients, Gradients):
            sizes = _lengths(gradients.slopes, design.lengths)
        else:
            sizes = ball.sizes(formed(gradients))
        usual = Ball(ball.norm, design.width).usual_size
        expected = (self.radius or steepest * usual) / FALL
        # A radius that is chosen once has no earlier one to fall from.
        span = NEAR_OCTAVES[0] * self._choosing, NEAR_OCTAVES[1]
        choice = SHARES["radius"] * share, expected, weight * self._noise, span
        radius = private_radius(sizes, self.ledger, "clip_radius", *choice)
        noise = self._noise / self._n
        if self._choosing:
            # Without a floor, a mostly tied target would draw the fit onto its ties.
            slight = 2 * SLIGHT * sqrt(self._steps) / noise
            return max(radius, min(FALL * usual, slight))
        # Few slopes are the steepest. Tighter clipping saves noise, but leaves a
        # classifier's probabilities too sure.
        return radius * float(np.clip(sqrt(SLIGHT / 3 / noise), 1 / 3, 1))

    def _release(
        self, gradients: Gradients | Rows, radius: float, share: float
    ) -> tuple[Array, float]:
        """The mean gradient in radii, and the standard deviation of its noise."""
        release, size = (radius, self.ledger, "gradient", share), self.objective.size
        if self.sources:
            sums = self.ball.noisy_sum(formed(gradients), *release, self.sources.groups)
            return self.sources.pool(*sums)
        if self.ball.norm == "l2" and isinstance(gradients, Gradients):
            total, deviation = private_sum(gradients, *release)
        else:
            total, deviation = self.ball.noisy_sum(formed(gradients), *release)
        return total / size, deviation / size

    def _rescaled(self, loss: Huber, raw: Array, share: float) -> Huber:
        """Move toward Huber's scale, at which clipped residuals have unit variance."""
        objective, half = self.objective, HUBER_THRESHOLD**2 / 2
        squares = np.fmin(((raw - objective.y) / loss.scale) ** 2 - half, half)
        release = self.ledger, "huber_scale", SHARES["radius"] * share / 2
        total, _ = bounded_sum(objective.terms(squares), -half, half, *release)
        variance = np.clip(half + total[0] / objective.size, 1 / FALL, 2 * half)
        # The variance, not its root: that halves the steps, and still converges.
        return Huber(max(loss.scale * float(variance), float(np.finfo(float).tiny)))


def _lengths(slopes: Array, feature_lengths: Array) -> Array:
    """Each gradient's length, rounded up where a square may have vanished."""
    slope_lengths = np.sqrt(np.einsum("ij,ij->j", slopes, slopes))
    return np.maximum(slope_lengths, 1 / LARGEST) * feature_lengths.clip(1 / LARGEST)


def private_sum(
    gradients: Gradients, radius: float, ledger: Ledger, name: str, share: float
) -> tuple[Array, float]:
    """The noisy sum in units of `radius`, and the standard deviation of its noise."""
    design, steps = gradients.design, grid_steps(gradients.design.rows.n)
    basis = design.basis

    def clipped_sum(Y: Block, slopes: Array, known: Array | None = None) -> Array:
        sizes = _lengths(slopes, basis.lengths(Y) if known is None else known)
        return np.trunc(steps * basis.combine(Y, slopes / np.maximum(sizes, radius)))

    # A length from an earlier pass clips a row only if the row can't have moved since.
    known = [design.lengths] if design.rows.stable else []
    total = design.rows.sum_blocks(clipped_sum, gradients.slopes, *known)
    condition = 1 if basis.whitener is None else np.linalg.cond(basis.whitener, "fro")
    sensitivity = blocked_sensitivity(2, total.size, design.rows, condition)
    return ledger.noisy(name, total.ravel() / steps, sensitivity, share, steps)
