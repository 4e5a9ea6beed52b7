"""The robust mean μ = Σ wᵢxᵢ, with weights that keep the top variance small.

All but an ε share of the rows are *good* (or honest); the others are *bad* (or poison),
and may be anything. If the good rows have a covariance under σ²I, any weights with

    Σ wᵢ = 1,   0 ≤ wᵢ ≤ 1/((1 − 2ε)n),   λmax(Σ wᵢ (xᵢ − μ)(xᵢ − μ)ᵀ) = O(σ²)

put μ within O(σ√ε) of their mean. See Cheng, Diakonikolas and Ge, "High-Dimensional
Robust Mean Estimation in Nearly-Linear Time". `estimate` takes the rows in a `_metric`,
prunes the remote ones (`_inliers`), runs the loop for such weights (`_reweight`), and
holds each column's tail within its box. `_uncertainty` says how good the result is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np
from scipy.special import entr

from ..._rows import IncompleteRows, Rows
from ..._typing import Array, Progress, silent
from ...sdp._internal import GramBackend, make_backend, order_statistic
from ..columns import Box
from ..loop import FAR, Group, Outcome, reweight
from ._inliers import prune
from ._metric import Assumptions, Metric, are_uneven, few_and_wide
from ._reweight import Reweighting

# A row with less than this share of full weight counts as removed.
SUPPORT_SHARE = 0.5


@dataclass(frozen=True)
class RobustMean:
    """The pruned rows' `masses`, every row's share of its full weight, and variances.

    Standard deviations are in the metric's units. `spread` is the largest of the
    reweighted rows, `allowed` what they were allowed, and `spherical` what they would
    have if no direction stood out. `n_apart` counts the rows that stand apart.
    """

    loop: Reweighting
    masses: Array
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
        rows, weights = raw.where(near).centered(metric.center), self.weights[near]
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
        pruned, backend, assumed, tol, rng, core, max_shift, max_iter, progress
    )
    outcome = reweight(loop)
    if pruned.bad and max_shift < np.inf:
        if assumed.uneven_lengths and max_shift and few_and_wide(pruned.rows):
            outcome = _clipped(loop, outcome)
        if assumed.box is not None:
            held = _held_in_box(loop, outcome.masses, assumed.box, raw)
            outcome = replace(outcome, masses=held)
    elif epsilon and not (pruned.bad or loop.within_noise):
        # εn rounds down to zero, which the user may not have meant.
        limit = FAR * np.median(pruned.norms) or np.inf
        if gross := float(loop.inliers @ (pruned.norms > limit)):
            outcome = replace(outcome, apart=gross, stop_reason="too_many_outliers")

    masses, top = np.zeros(raw.n), loop.spectrum(outcome.masses).top
    masses[pruned.near] = outcome.masses
    allowed = loop.allowed if assumed.bounded else max(loop.allowed, top)
    # So far over its bound the variance may end, with the paper's rate intact.
    slack = 1 + float(entr(epsilon)) if assumed.spherical else 2
    return RobustMean(
        loop=loop,
        masses=outcome.masses,
        shares=masses / raw.masses,
        weights=masses / masses.sum(),
        spread=pruned.unit * sqrt(top),
        allowed=pruned.unit * sqrt(allowed),
        spherical=pruned.unit * sqrt(loop.noise),
        n_apart=round(outcome.apart * raw.n / pruned.total),
        stop_reason=_stop_reason(loop, outcome, top / slack),
    )


def held_share(raw: Rows, wild: Any, weights: Array) -> Any:
    """The weight on each column's cells that are neither missing nor wild."""
    observed = raw.observed_under(weights) if isinstance(raw, IncompleteRows) else 1
    return observed - weights @ wild if wild.nnz else observed


def _clipped(loop: Reweighting, outcome: Outcome) -> Outcome:
    """The outcome for few, wide rows, if a loop cut some and their lengths are uneven.

    Each such row is a direction of its own, so the top variance is that of the longest.
    Trimming drops those, which are often honest, and keeps short rows that are aligned.
    So the loop runs again, with the εn rows farthest from its first result c clipped:

        yᵢ = sᵢ (xᵢ − c),  sᵢ = min(1, r / ‖xᵢ − c‖),  r = the (1 − ε) quantile.

    That leaves it only aligned groups to find. A row's weight is then the loop's, times
    sᵢ. `doc/federated.md` shows that the error is still O(σ√ε).
    """
    pruned, rows = loop.pruned, loop.pruned.rows
    if (outcome.masses == rows.masses).all() or not are_uneven(rows, pruned.norms):
        return outcome
    # The rows' coordinates in their own span, so this reads no column again.
    Z = loop.backend.rows.X - loop.spectrum(outcome.masses).mean
    norms = np.linalg.norm(Z, axis=1)
    radius = order_statistic(norms, pruned.keep, pruned.rows.caps)
    shares = radius / np.maximum(norms, radius)
    # Clipping has spent one of the two ε that the weights may drop.
    short = replace(pruned, norms=norms * shares, floor=pruned.keep, clipped=True)
    backend = GramBackend(Rows(Z * shares[:, None]), loop.rng)
    assumed = replace(loop.assumed, floor=0.0)  # these coordinates are not columns
    again = replace(loop, pruned=short, backend=backend, assumed=assumed)
    clipped = reweight(again)
    if clipped.masses @ shares < pruned.floor:
        return outcome
    loop.measure(again.inliers)
    loop.converged, loop.n_iter = again.converged, loop.n_iter + again.n_iter
    return replace(clipped, masses=clipped.masses * shares)


def _held_in_box(loop: Reweighting, masses: Array, box: Box, raw: Rows) -> Array:
    """The masses without the rows that overshoot the box, down to the floor."""
    mean, variance = loop.columns(masses)
    box = box.given(np.sqrt(variance.clip(0) + mean**2) * loop.pruned.rows.scale)
    near, counts = raw.where(loop.pruned.near), masses * loop.row_ess_ratios
    rows = box.overshoot(near, masses, counts, max(loop.max_shift, 1))
    held = masses.copy()
    held[rows[masses[rows].cumsum() <= masses.sum() - loop.pruned.floor]] = 0
    return held


def _stop_reason(loop: Reweighting, outcome: Outcome, variance: float) -> str:
    """The loop's, unless the solver, a given σ or a held tail has more to say."""
    if not loop.converged:
        return "max_iter"
    if outcome.stop_reason in ("too_many_outliers", "no_bad_rows_allowed"):
        return outcome.stop_reason
    if loop.assumed.sigma is not None and variance > loop.noise:
        return "bound_unreachable"
    if (outcome.masses != loop.inliers).any():
        bound = loop.over_bound and loop.max_shift
        return "trimmed_to_bound" if bound else "shift_limited"
    return "shift_limited" if loop.pruned.tail.any() else outcome.stop_reason
