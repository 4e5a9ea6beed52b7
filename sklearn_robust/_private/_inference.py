"""Intervals for the unpenalised coefficients, from one more Newton step.

    estimate = point − H⁻¹g,    covariance = H⁻¹ (Σ/n + the releases' noise) H⁻¹

g and Σ are the gradients' mean and second moment, and H is the Hessian. Descent clips
hard and shrinks. This step clips far out and doesn't shrink, so it undoes both. What
it still clips is measured, and counts as an error in an unknown direction. Compare
Avella-Medina, Bradshaw and Loh, "Differentially Private Inference via Noisy
Optimization".

Noise hides H's small eigenvalues, which are those of rare terms, collinear ones and a
classifier's strongest. So H is released again, in units that stretch what was hidden.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.linalg import null_space
from scipy.special import softmax

from .._rows import LazyRows, bounded
from .._sco import Gradients, james_stein
from .._typing import Array
from .._whitening import principal_root
from ..privacy._internal import Ledger
from ._calibration import CLIPPING_ERROR, TAIL
from ._descent import Objective, formed
from ._releases import (
    FAR_OCTAVES,
    Ball,
    along,
    bounded_sum,
    moment_noise,
    private_moment,
    private_radius,
)
from ._shares import CLEAR, LIKELY, SHARES


@dataclass(frozen=True)
class Inference:
    """The Newton `step`, and the `trusted` part of it, which noise can't explain.

    The others hold flattened points. `errors` are independent errors of the estimate.
    `axes` are the Hessian's, and the `flat` ones showed no curvature.
    """

    step: Array
    trusted: Array
    errors: Array
    axes: Array
    flat: Array

    def standard_errors(self, terms: Callable[[Array], Array]) -> Array:
        """Of some linear `terms` of a point. A free term's is infinite."""
        errors, whole, flat = (
            np.hypot.reduce(terms(points), initial=0)
            for points in (self.errors, self.axes, self.axes[self.flat])
        )
        return np.where(CLEAR * flat < whole, errors, np.inf)


def _curvature_roots(objective: Objective, point: Array) -> LazyRows:
    """A vector for each unit, whose outer product is on average its Hessian."""
    design, loss, frame = objective.design, objective.loss, objective.frame
    rows = objective.panel.people.firsts if objective.panel else slice(None)
    y, weights = objective.y[rows], objective.weights[rows]
    raw = frame.start + frame.reach * design.predict(point)
    if len(raw) == 1:
        step = np.cbrt(np.finfo(float).eps)
        above, below = (loss.slopes(y, raw + s * frame.reach) for s in (step, -step))
        roots = np.sqrt((above - below) / (2 * step * frame.slope))
    else:
        # Signs that go by position, and so say nothing of any row.
        signs = np.random.default_rng(0).choice([-1, 1], raw.shape)
        chances = softmax(raw, axis=0)
        roots = np.sqrt(chances * frame.reach / frame.slope) * signs * (y >= 0)
        roots -= chances * roots.sum(axis=0)
    return Gradients(design, bounded(np.nan_to_num(roots * np.sqrt(weights)))).rows


def private_inference(objective: Objective, point: Array, ledger: Ledger) -> Inference:
    """Spend all that is left on one step from a point, and on its errors."""
    roots, (k, width) = _curvature_roots(objective, point), point.shape
    # Adding the same to every class's coefficients changes nothing.
    axes, n = np.kron(null_space(np.full((1, k), k > 1)), np.eye(width)).T, roots.n
    for look in SHARES["hessian"], SHARES["second_hessian"]:
        # Clipping a root only lowers the curvature, which widens the intervals.
        hessian, haze = _moment(along(axes, roots), ledger, "hessian", look, TAIL)
        values, vectors = np.linalg.eigh(hessian)
        floor = haze * sqrt(CLEAR**2 + len(values) / 2)  # what noise makes of a zero
        flat, values = values < floor, values.clip(floor)
        axes = (vectors / np.sqrt(values)).T @ axes

    # In the Hessian's units, a rare column's gradients are clipped like any other's.
    rows = along(axes, formed(objective.gradients(objective.predict(point))))
    part = SHARES["gradient_moment"]
    moment, blur = _moment(rows, ledger, "gradient_moment", part, 1)
    mean, noise, lost = _wide_mean(rows, ledger)

    step = -mean @ axes
    tilts = haze**2 * (step @ step) / (2 * values)  # from the noise in H
    own = np.sqrt(noise**2 + lost**2 / rows.d + tilts + blur / n)
    errors = [principal_root(moment / n) @ axes, own[:, None] * axes]
    trusted = -james_stein(mean[~flat], noise**2) @ axes[~flat]
    errors.append(CLIPPING_ERROR * step)
    return Inference(step, trusted, np.vstack(errors), axes, flat)


def _moment(
    rows: LazyRows, ledger: Ledger, name: str, part: float, weight: float
) -> tuple[Array, float]:
    """The rows' second moment, and the deviation of the noise on its diagonal.

    It takes a `part` of what is left. Noise has some `weight` in choosing the radius.
    """
    share = part * ledger.left
    noise = weight * moment_noise(rows.d, ledger, share)
    moment, norm = private_moment(rows, np.ones(rows.n), ledger, name, share, noise)
    return moment, norm / sqrt(2 * rows.d)


def _wide_mean(rows: LazyRows, ledger: Ledger) -> tuple[Array, float, float]:
    """The rows' mean, its noise, and how far clipping may have moved it.

    That goes by the length that twice the radius would have let in, if any shows.
    """
    ball, share = Ball("l2", rows.d), SHARES["radius"] * ledger.left
    sizes = ball.sizes(rows)
    price = TAIL * ledger.deviation(ball.sensitivity, ledger.left)
    choice = share / 2, sqrt(rows.d), price, FAR_OCTAVES
    radius = private_radius(sizes, ledger, "newton_radius", *choice)
    total, noise = ball.noisy_sum(rows, radius, ledger, "newton", ledger.left - share)
    excess = sizes[:, None] - radius
    taken, blur = bounded_sum(excess, 0, radius, ledger, "newton_clipped", share)
    lost = TAIL * max(taken.item() - LIKELY * blur, 0)
    return total * radius / rows.n, noise * radius / rows.n, lost / rows.n
