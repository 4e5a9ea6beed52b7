"""The mean oracle of private descent: the gradients' private heavy-tailed mean."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._rows import LARGEST, Block, LazyRows, People, Rows, bounded, dense
from .._sco import (
    HUBER_THRESHOLD,
    Basis,
    Design,
    Frame,
    Gradient,
    Gradients,
    Huber,
    Loss,
)
from .._typing import Array
from ..privacy._internal import Ledger
from ._clipping import Ball, blocked_sensitivity, grid_steps
from ._plan import STEPS
from ._radius import NEAR_OCTAVES, private_radius
from ._sample import SLIGHT, Sample
from ._shares import SHARES
from ._sources import Sources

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
    def of(
        cls, people: People, X: Any, center: Array, scale: Array, basis: Basis
    ) -> Self:
        scaled = np.where(scale > 0, (dense(X) - center) / scale, 0)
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
class PrivateGradient:
    """Releases mean gradients until the ledger is empty, in at least `n_steps` steps.

    If that is None, every step costs the same. A `radius` that is None is chosen
    privately: at each step, or once if the slope is bounded. With a `panel`, the
    `design` has one row of each person.
    """

    design: Design
    sample: Sample
    loss: Loss
    frame: Frame
    ledger: Ledger
    ball: Ball
    radius: float | None
    n_steps: int | None
    sources: Sources | None
    panel: Panel | None

    def __post_init__(self) -> None:
        self._whole, self._share = self.ledger.left, 0.0
        self._choosing = self.radius is None
        self._steepest = (self.loss.steepest or self.frame.slope) / self.frame.slope
        share = self._whole / (self.n_steps or STEPS)
        deviation = self.ledger.deviation(self.ball.sensitivity, share)
        self._n_entries = self.ball.d * (len(self.sources.sizes) if self.sources else 1)
        self._noise = deviation * sqrt(self._n_entries)

    def __call__(self, point: Array, length: float, steps_left: int) -> Gradient:
        share, last = self._next_share(length, steps_left)
        floor = 0.0 if last else self.ledger.left - share
        raw = self.frame.start + self.frame.reach * self.predict(point)
        if isinstance(self.loss, Huber):
            self.loss = self._rescaled(self.loss, raw, SHARES["radius"] * share / 2)
        gradients = self._at(raw)
        if self._choosing:
            self.radius = self._choose_radius(gradients, share)
        assert self.radius is not None

        share = self.ledger.left - floor
        mean, deviation = self._release(gradients, self.radius, share)
        variance = float(self.radius * deviation) ** 2
        return Gradient(self.radius * mean.reshape(point.shape), variance, last)

    def at(self, point: Array) -> Rows | LazyRows:
        """Each unit's gradient, which is yet to be clipped and released."""
        gradients = self._at(self.frame.start + self.frame.reach * self.predict(point))
        return gradients.rows if isinstance(gradients, Gradients) else gradients

    def _at(self, raw: Array) -> Gradients | Rows:
        slopes = self.loss.slopes(self.sample.y, raw) / self.frame.slope
        slopes = np.nan_to_num(slopes * self.sample.weights, copy=False)
        slopes.clip(-LARGEST, LARGEST, out=slopes)
        if self.panel:
            return self.panel.gradients(slopes)
        return Gradients(self.design, slopes)

    def predict(self, point: Array) -> Array:
        return (self.panel or self.design).predict(point)

    def _release(
        self, gradients: Gradients | Rows, radius: float, share: float
    ) -> tuple[Array, float]:
        """The mean gradient in radii, and the standard deviation of its noise."""
        terms = radius, self.ledger, "gradient", share
        rows = gradients.rows if isinstance(gradients, Gradients) else gradients
        if self.sources:
            return self.sources.pool(
                *self.ball.noisy_sum(rows, *terms, self.sources.codes)
            )
        if self.ball.norm == "l2" and isinstance(gradients, Gradients):
            total, deviation = private_sum(gradients, *terms)
        else:
            total, deviation = self.ball.noisy_sum(rows, *terms)
        return total / self.sample.size, deviation / self.sample.size

    def _next_share(self, length: float, steps_left: int) -> tuple[float, bool]:
        """The next step's share of the cost, and whether that is all that is left."""
        left, n = self.ledger.left, self.design.rows.n
        if self.n_steps is None:
            return left / steps_left, steps_left == 1
        share = max(self._share, left / steps_left)
        radius = self.radius or self.ball.usual_size
        noise = AIMED_NOISE * length * n / (radius * sqrt(self._n_entries))
        noise = max(noise, 1 / LARGEST)
        share = max(share, self.ledger.share_for(self.ball.sensitivity, noise))
        self._share = min(share, self._whole / self.n_steps)
        # What is left is rounded to a whole number of steps.
        if steps_left == 1 or left < 1.5 * self._share:
            return left, True
        if steps_left <= self.n_steps:  # `max_iter` is near, so spread what is left
            return max(self._share, left / steps_left), False
        return self._share, False

    def _choose_radius(self, gradients: Gradients | Rows, share: float) -> float:
        weight = NOISE_WEIGHT
        if self.loss.steepest is not None:
            weight /= sqrt(self.n_steps or STEPS)  # one radius serves all the steps
            # Later, most rows may have no slope, but the rest must still count in full.
            steepest = np.zeros((self.loss.n_outputs, self.design.rows.n))
            steepest[0] = self._steepest * (
                1 if self.sample.people else self.sample.weights
            )
            gradients, self._choosing = Gradients(self.design, steepest), False
        if isinstance(gradients, Rows):
            sizes = self.ball.sizes(gradients)
        elif self.ball.norm == "l2":
            sizes = lengths(gradients)
        else:
            sizes = self.ball.sizes(gradients.rows)
        usual = Ball(self.ball.norm, self.design.width).usual_size
        radius = private_radius(
            sizes,
            self.ledger,
            "clip_radius",
            SHARES["radius"] * share,
            expected=(self.radius or self._steepest * usual) / FALL,
            noise=weight * self._noise,
            # A radius that is chosen once has no earlier one to fall from.
            octaves=(NEAR_OCTAVES[0] * self._choosing, NEAR_OCTAVES[1]),
        )
        noise = self._noise / self.design.rows.n
        if self.loss.steepest is None:
            # Without a floor, a mostly tied target would draw the fit onto its ties.
            averaged = noise / sqrt(self.n_steps or STEPS)
            return max(radius, min(FALL * usual, 2 * SLIGHT / averaged))
        # Few slopes are the steepest. Tighter clipping saves noise, but leaves a
        # classifier's probabilities too sure.
        return radius * float(np.clip(sqrt(SLIGHT / 3 / noise), 1 / 3, 1))

    def _rescaled(self, loss: Huber, raw: Array, share: float) -> Huber:
        """Move toward Huber's scale, at which clipped residuals have unit variance."""
        half, line = HUBER_THRESHOLD**2 / 2, Ball("l2", 1)
        squares = ((raw[0] - self.sample.y) / loss.scale) ** 2 - half
        counted = self.sample.terms(np.fmin(squares, half)[None])
        total, _ = line.noisy_sum(counted, half, self.ledger, "huber_scale", share)
        variance = np.clip(half * (1 + total[0] / self.sample.size), 1 / FALL, 2 * half)
        # The variance, not its root: that halves the steps, and still converges.
        return Huber(max(loss.scale * float(variance), float(np.finfo(float).tiny)))


def lengths(gradients: Gradients) -> Array:
    """Each gradient's length, rounded up where a square may have vanished."""
    return _lengths(gradients.slopes, gradients.design.lengths)


def _lengths(slopes: Array, feature_lengths: Array) -> Array:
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
