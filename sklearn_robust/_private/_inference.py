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

from .._rows import LazyRows, Rows, bounded
from .._sco import Design, Frame, Gradients, Loss, james_stein
from .._typing import Array
from .._whitening import principal_root
from ..privacy._internal import Ledger
from ._clipping import Ball, along, bounded_sum
from ._moments import moment_noise, private_moment
from ._radius import FAR_OCTAVES, private_radius
from ._sample import CLIPPING_ERROR, TAIL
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


def curvature_roots(
    design: Design, point: Array, y: Array, weights: Array, loss: Loss, frame: Frame
) -> LazyRows:
    """A vector for each row, whose outer product is on average its Hessian."""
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


def private_inference(
    roots: LazyRows, gradients: Rows | LazyRows, k: int, ledger: Ledger
) -> Inference:
    """Spend all that is left, on a root and a gradient of k outputs for each unit."""
    n = roots.n
    # Adding the same to every class's coefficients changes nothing.
    axes = np.kron(null_space(np.full((1, k), k > 1)), np.eye(roots.d // k)).T
    for look in SHARES["hessian"], SHARES["second_hessian"]:
        # Clipping a root only lowers the curvature, which widens the intervals.
        hessian, haze = _moment(along(axes, roots), ledger, "hessian", look, TAIL)
        values, vectors = np.linalg.eigh(hessian)
        floor = haze * sqrt(CLEAR**2 + len(values) / 2)  # what noise makes of a zero
        flat, values = values < floor, values.clip(floor)
        axes = (vectors / np.sqrt(values)).T @ axes

    # In the Hessian's units, a rare column's gradients are clipped like any other's.
    rows = along(axes, gradients)
    moment, blur = _moment(
        rows, ledger, "gradient_moment", SHARES["gradient_moment"], 1
    )
    ball, share = Ball("l2", rows.d), SHARES["radius"] * ledger.left
    price = TAIL * ledger.deviation(ball.sensitivity, ledger.left)
    sizes = ball.sizes(rows)
    terms = sizes, ledger, "newton_radius", share / 2
    radius = private_radius(*terms, sqrt(rows.d), price, FAR_OCTAVES)
    total, noise = ball.noisy_sum(rows, radius, ledger, "newton", ledger.left - share)
    lost = _clipped(sizes, radius, ledger, share)
    mean, noise = total * radius / n, noise * radius / n

    step = -mean @ axes
    tilts = haze**2 * (step @ step) / (2 * values)  # from the noise in H
    own = np.sqrt(noise**2 + lost**2 / rows.d + tilts + blur / n)
    errors = [principal_root(moment / n) @ axes, own[:, None] * axes]
    trusted = -james_stein(mean[~flat], noise**2) @ axes[~flat]
    return Inference(
        step, trusted, np.vstack([*errors, CLIPPING_ERROR * step]), axes, flat
    )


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


def _clipped(sizes: Array, radius: float, ledger: Ledger, share: float) -> float:
    """How far clipping may have moved the mean, or 0 if no tail shows through noise.

    This goes by the length that twice the radius would have let in.
    """
    excess = sizes[:, None] - radius
    total, noise = bounded_sum(excess, 0, radius, ledger, "newton_clipped", share)
    return TAIL * max(total.item() - LIKELY * noise, 0) / len(sizes)
