"""The robust mean μ = Σ wᵢxᵢ, with weights that keep the top variance small.

All but an ε share of the rows are *good* (or honest); the others are *bad* (or poison),
and may be anything. If the good rows have a covariance under σ²I, any weights with

    Σ wᵢ = 1,   0 ≤ wᵢ ≤ 1/((1 − 2ε)n),   λmax(Σ wᵢ (xᵢ − μ)(xᵢ − μ)ᵀ) = O(σ²)

put μ within O(σ√ε) of their mean. See Cheng, Diakonikolas and Ge, "High-Dimensional
Robust Mean Estimation in Nearly-Linear Time". `estimate` prunes remote rows (`_prune`),
runs the loop for such weights (`_inliers`, `_reweight`), and holds each column's tail
within its box.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np

from ..._rows import IncompleteRows, Rows
from ..._typing import Array, Progress, silent
from ...sdp._internal import make_backend
from ..columns import Box
from ..loop import Group, Outcome, reweight
from ._assumptions import Assumptions
from ._clipping import clip_instead, should_clip
from ._metric import Metric
from ._prune import prune
from ._reweight import Reweighting

# A row with less than this share of full weight counts as removed.
SUPPORT_SHARE = 0.5
# Among rows too few for ε to allow a bad one, one that is this many times farther out
# than the others is worth a warning.
GROSS_RATIO = 5.0


@dataclass(frozen=True)
class RobustMean:
    """Each row's share of its full weight, and the variances that the loop found.

    Standard deviations are in the metric's units. `spread` is the largest of the
    reweighted rows, `allowed` what they were allowed, and `spherical` what they would
    have if no direction stood out. `n_apart` counts the rows that stand apart.
    """

    loop: Reweighting
    outcome: Outcome
    shares: Array
    weights: Array
    spread: float
    allowed: float
    spherical: float
    n_apart: int
    stop_reason: str

    def location(self, raw: Rows, metric: Metric, wild: Any) -> Array:
        """The weighted mean in the units of X, without `wild` cells at the centre."""
        near, rows = self.loop.pruned.near, self.loop.pruned.rows
        if metric.whitener is None and not wild.nnz:
            return rows.mean(self.weights[near])
        rows, weights = raw.where(near).about(metric.center), self.weights[near]
        held = held_share(rows, wild[near], weights)
        return metric.center + rows.combine(weights) / np.where(held > 0, held, 1)

    @property
    def support(self) -> Array:
        return self.shares >= SUPPORT_SHARE

    @property
    def ordinary(self) -> Array:
        """The support, and the rows held back with no evidence against them."""
        ordinary = self.support
        if not self.loop.over_bound:
            ordinary[self.loop.pruned.near] = self.loop.inliers > 0
        return ordinary


def estimate(
    raw: Rows,
    metric: Metric,
    epsilon: float,
    assumed: Assumptions,
    *,
    max_shift: float,
    core: Sequence[Group] = (),
    tol: float = 0.01,
    max_iter: int = 20,
    progress: Progress = silent,
    rng: np.random.Generator,
) -> RobustMean:
    """Weights for rows of which an ε share may be bad, judged in a given metric."""
    sigma = assumed.sigma or sqrt(np.max(assumed.floor))
    pruned = prune(metric.view(raw), epsilon, sigma)
    backend = make_backend(pruned.rows, rng)
    loop = Reweighting(
        pruned, backend, assumed, core, max_shift, tol, max_iter, progress, rng
    )
    outcome = reweight(loop)
    if should_clip(loop, outcome.masses):
        outcome = clip_instead(loop, outcome)
    if assumed.box is not None and pruned.bad and max_shift < np.inf:
        held = _held_in_box(loop, outcome.masses, assumed.box, raw, metric)
        outcome = replace(outcome, masses=held)
    if epsilon > 0 and not pruned.bad and (gross := _gross_outlier_mass(loop)):
        outcome = replace(outcome, apart=gross, stop_reason="too_many_outliers")

    masses, top = np.zeros(raw.n), loop.spectrum(outcome.masses).top
    masses[pruned.near] = outcome.masses
    allowed = loop.allowed if assumed.bounded else max(loop.allowed, top)
    return RobustMean(
        loop=loop,
        outcome=outcome,
        shares=masses / raw.masses,
        weights=masses / masses.sum(),
        spread=pruned.unit * sqrt(top),
        allowed=pruned.unit * sqrt(allowed),
        spherical=pruned.unit * sqrt(loop.noise.top),
        n_apart=round(outcome.apart * raw.n / pruned.total),
        stop_reason=_stop_reason(loop, outcome, top / assumed.slack(epsilon)),
    )


def held_share(raw: Rows, wild: Any, weights: Array) -> Array:
    """The weight on each column's cells that are neither missing nor wild."""
    observed = raw.observed_under(weights) if isinstance(raw, IncompleteRows) else 1
    return observed - (weights @ wild if wild.nnz else np.zeros(raw.d))


def _held_in_box(
    loop: Reweighting, masses: Array, box: Box, raw: Rows, metric: Metric
) -> Array:
    """The masses without the rows that overshoot the box, down to the floor."""
    if np.isinf(box.shoulders).all():
        return masses
    pruned, spectrum = loop.pruned, loop.spectrum(masses)
    own = spectrum.diagonal is not None and metric.whitener is None
    variances = spectrum.diagonal if own else spectrum.top
    squares = variances + loop.backend.lift(spectrum.mean[None])[0] ** 2
    box = box.given(pruned.unit * np.sqrt(squares) * metric.column_stretch)
    counts = masses * loop.noise.row_ess_ratios
    scores = box.overshoot(raw.where(pruned.near), masses, counts, loop.max_shift)
    rows = np.flatnonzero(scores > 0)
    rows = rows[np.argsort(-scores[rows])]
    rows = rows[masses[rows].cumsum() <= masses.sum() - pruned.floor]
    masses = masses.copy()
    masses[rows] = 0
    return masses


def _gross_outlier_mass(loop: Reweighting) -> float:
    """For a warning when εn rounds down to zero, which the user may not have meant."""
    norms = loop.pruned.norms
    limit = GROSS_RATIO * np.median(norms) or np.inf
    return 0.0 if loop.within_noise else float(loop.inliers @ (norms > limit))


def _stop_reason(loop: Reweighting, outcome: Outcome, variance: float) -> str:
    """The loop's, unless the solver, a given σ or a held tail has more to say."""
    if not loop.converged:
        return "max_iter"
    if outcome.stop_reason in ("too_many_outliers", "no_bad_rows_allowed"):
        return outcome.stop_reason
    if loop.assumed.sigma is not None and variance > loop.noise.top:
        return "bound_unreachable"
    if (outcome.masses != loop.inliers).any():
        bound = loop.over_bound and loop.max_shift
        return "trimmed_to_bound" if bound else "shift_limited"
    return "shift_limited" if loop.pruned.tail.any() else outcome.stop_reason
