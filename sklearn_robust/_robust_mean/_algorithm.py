"""The robust mean μ = Σ wᵢxᵢ, with weights that keep the top variance small.

All but an ε share of the rows are *good* (or honest); the others are *bad* (or poison),
and may be anything. If the good rows have a covariance under σ²I, any weights with

    Σ wᵢ = 1,   0 ≤ wᵢ ≤ 1/((1 − 2ε)n),   λmax(Σ wᵢ (xᵢ − μ)(xᵢ − μ)ᵀ) = O(σ²)

put μ within O(σ√ε) of their mean. See Cheng, Diakonikolas and Ge, "High-Dimensional
Robust Mean Estimation in Nearly-Linear Time". `estimate` prunes remote rows (`_prune`),
finds such weights (`_reweight`), and says why it stopped.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np

from .._columns import Box, count_plausible
from .._rows import Rows
from .._typing import Array, Progress, silent
from ._assumptions import Assumptions
from ._certificate import held_share
from ._clipping import clip_instead, should_clip
from ._inliers import Inliers
from ._metric import Metric
from ._prune import Pruned, prune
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
            ordinary[self.loop.pruned.near] = self.loop.inliers.masses > 0
        return ordinary


def estimate(
    raw: Rows,
    metric: Metric,
    epsilon: float,
    assumed: Assumptions,
    *,
    max_shift: float,
    tol: float = 0.01,
    max_iter: int = 20,
    progress: Progress = silent,
    rng: np.random.Generator,
) -> RobustMean:
    """Weights for rows of which an ε share may be bad, judged in a given metric."""
    sigma = assumed.sigma or sqrt(np.max(assumed.floor))
    pruned = prune(metric.view(raw), epsilon, sigma)
    inliers = Inliers(pruned, assumed, tol, rng)
    loop = Reweighting(inliers, max_shift, tol, max_iter, progress)
    loop.run()
    if should_clip(loop):
        clip_instead(loop, rng)
    if assumed.box is not None and pruned.bad and max_shift < np.inf:
        _hold_in_box(loop, assumed.box, raw, metric)
    return _result(loop, raw, epsilon)


def _hold_in_box(loop: Reweighting, box: Box, raw: Rows, metric: Metric) -> None:
    if np.isinf(box.shoulders).all():
        return
    squares = loop.spectrum.top + loop.backend.lift(loop.spectrum.mean[None])[0] ** 2
    box = box.given(loop.pruned.unit * np.sqrt(squares) * metric.column_stretch)
    near, counts = raw.where(loop.pruned.near), loop.masses * loop.noise.row_ess_ratios
    loop.hold(box.overshoot(near, loop.masses, counts, loop.max_shift))


def _result(loop: Reweighting, raw: Rows, epsilon: float) -> RobustMean:
    pruned, assumed = loop.pruned, loop.assumed
    masses = np.zeros(raw.n)
    masses[pruned.near] = loop.masses
    apart = pruned.total - loop.inliers.masses.sum() + loop.search.oversize
    if epsilon > 0 and pruned.good == pruned.total:
        apart = _gross_outlier_mass(loop)
    return RobustMean(
        loop=loop,
        shares=masses / raw.masses,
        weights=masses / masses.sum(),
        spread=pruned.unit * sqrt(loop.spectrum.top),
        allowed=pruned.unit * sqrt(loop.allowed),
        spherical=pruned.unit * sqrt(loop.noise.top),
        n_apart=round(apart * raw.n / pruned.total),
        stop_reason=_stop_reason(loop, pruned, apart, assumed.slack(epsilon)),
    )


def _gross_outlier_mass(loop: Reweighting) -> float:
    """For a warning when εn rounds down to zero, which the user may not have meant."""
    norms = loop.pruned.norms
    limit = GROSS_RATIO * np.median(norms) or np.inf
    noisy = loop.spectrum.top <= loop.noise.top
    return 0.0 if noisy else float(loop.inliers.masses @ (norms > limit))


def _stop_reason(loop: Reweighting, pruned: Pruned, apart: float, slack: float) -> str:
    if not loop.converged:
        return "max_iter"
    if apart > count_plausible(pruned.bad):
        return "too_many_outliers"
    if pruned.good == pruned.total:
        return "no_bad_rows_allowed"
    if loop.assumed.sigma is not None and loop.spectrum.top > slack * loop.noise.top:
        return "bound_unreachable"
    if (loop.masses != loop.inliers.masses).any():
        bound = loop.over_bound and loop.max_shift
        return "trimmed_to_bound" if bound else "shift_limited"
    if pruned.tail.any():
        return "shift_limited"
    return "outliers_removed" if apart else "nothing_detectable"
