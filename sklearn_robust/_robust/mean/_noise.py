"""How much variance the good rows would show if no direction stood out.

Even n white rows in d columns have a top eigenvalue near (1 + √(d/n))², the *noise
edge*. Weighted or repeated rows are as noisy as fewer independent ones, so n is Kish's
effective sample size (ESS).
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.special import chdtri, ndtri

from ..._rows import IncompleteRows, Rows
from ..._typing import Array
from ...sdp._internal import Spectrum, best_response, highest_kept, make_backend
from ._assumptions import Assumptions, noise_edge
from ._prune import Pruned

# The norms of rows with this many columns say whether they are normal, and they look so
# if they vary at most this many times as much as normal rows' would.
MANY_COLUMNS, NORMAL_NORMS = 8, 1.5
# A squared scale is off by up to this times the share of bad rows behind it.
SCALE_BIAS = 2.0
# The most repeated distinct rows, above this quantile, may all be one adversary's.
REPEAT_QUANTILE = 0.99


@dataclass
class Noise:
    """Variances in the unit of the pruned rows, which `update` keeps current.

    Attributes
    ----------
    bulk : the good rows' variance in a typical direction.
    top : the top variance that sampling noise makes of that.
    floor : the most that any one column's tail or rare cells may have.
    ess_ratio : the effective sample size for each unit of mass.
    row_ess_ratios : the same for each row, which counts as one if it is not repeated.
    """

    pruned: Pruned
    assumed: Assumptions
    tol: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._inliers = self.pruned.rows.masses
        self.ess_ratio = self._edge_ess_ratio = kish_ratio(self._inliers)
        self.row_ess_ratios = np.broadcast_to(self.ess_ratio, self._inliers.shape)
        self.floor = 0.0
        if self.assumed.sigma is None and np.any(self.assumed.floor):
            self.floor = float(np.max(self.assumed.floor)) / self.pruned.unit**2
        self._known_variance = max(self._trusted_variance(), self.floor)
        self.bulk = 0.0

    @property
    def top(self) -> float:
        return self.top_of(self._inliers.sum())

    def top_of(self, mass: float) -> float:
        """The top variance that noise gives to some mass of the good rows."""
        edge = self.assumed.edge(self._edge_ess_ratio * mass, self.pruned.rows.d)
        if self.assumed.n_scaling is not None:  # rows since removed bent the scales
            edge *= 1 + SCALE_BIAS * (1 - self._inliers.sum() / self.pruned.total)
        return max(self.bulk * edge, self._known_variance)

    def looks_normal(self, sample: Array) -> bool:
        """Whether the norms of a sample are as nearly equal as normal rows' are."""
        # Rows of dummies have equal norms too.
        d, floors = self.pruned.rows.d, np.sum(self.assumed.floor) / self.pruned.unit
        if d < MANY_COLUMNS or 4 * floors > d * self.bulk * self.pruned.unit:
            return False
        norms = self.pruned.norms[sample]
        deviation = np.median(np.abs(norms - np.median(norms))) / ndtri(0.75)
        return bool(deviation <= NORMAL_NORMS * sqrt(self.bulk / 2))

    @cached_property
    def trimmed_by_norm(self) -> tuple[Array, float, float]:
        """The dual M = I/d: its best response, its value, and that with noise."""
        rows, squares = self.pruned.rows, self.pruned.norms**2
        weights = best_response(squares, self.pruned.keep, rows.caps)[0]
        loads = weights * squares
        # Rows of unequal length are as noisy as fewer equal ones.
        n = loads.sum() ** 2 / (loads @ loads or np.inf)
        value = float(loads.sum()) / rows.d
        return weights, value, value * noise_edge(n, rows.d)

    def update(self, inliers: Array, spectrum: Spectrum | None = None) -> None:
        """Estimate the bulk from the inliers, and better with their spectrum."""
        self._inliers, norms, d = inliers, self.pruned.norms, self.pruned.rows.d
        if self.assumed.sigma is not None:
            sigma = self.assumed.sigma / self.pruned.unit
            self.bulk = sigma * sigma
        elif spectrum is None:
            # If most rows are one point, the trimmed mean square stands in.
            self.bulk = self._median(self._variances) or self.trimmed_by_norm[1]
        else:
            # Once the bad rows are out, the trace is the better estimate.
            trace = inliers @ norms**2 / inliers.sum() - spectrum.mean @ spectrum.mean
            self.bulk = min(self.bulk, max(float(trace), spectrum.top) / d)

    def count_repeats(self, sample: Array, variance: float) -> None:
        """Repeated rows are one row with more weight, and carry one row's noise.

        If ε can't cover half of any one, all are good, and so is their `variance`.
        """
        rows, norms = self.pruned.rows, self.pruned.norms
        # Equal rows have equal norms. A sample meets a pair at the square of its rate.
        seen = np.sort(norms[sample[np.diff(sample, prepend=-1) > 0]])
        n_ties = np.count_nonzero(seen[1:] == seen[:-1])
        if n_ties <= (1 - REPEAT_QUANTILE) * len(seen) ** 2 / rows.n:
            return
        distinct = row_labels(rows, norms, self.rng)
        masses = np.bincount(distinct, rows.masses)
        self.ess_ratio = kish_ratio(masses)
        self.row_ess_ratios = np.maximum(self.ess_ratio, 1 / masses[distinct])
        # In other rows, repeats are more likely a discrete column's, and add no noise.
        if self.assumed.bounded or self.looks_normal(sample):
            self._edge_ess_ratio = self.ess_ratio
        if masses.min() >= 2 * (self.pruned.total - self.pruned.good):
            self._known_variance = max(self._known_variance, variance)

    @cached_property
    def _variances(self) -> Array:
        """What each row's norm says of the bulk. An empty row's says nothing."""
        rows, squares = self.pruned.rows, self.pruned.norms**2
        if not isinstance(rows, IncompleteRows):
            return squares / chdtri(rows.d, 0.5)
        counts = rows.d * (1 - rows.missing_shares())
        stretch = rows.with_nan.map_rows(lambda Y: ~np.isnan(Y) @ (1 / rows.observed))
        with np.errstate(invalid="ignore"):
            return squares * counts / (stretch * chdtri(counts, 0.5))

    def _median(self, values: Array) -> float:
        kept = (self._inliers > 0) & ~np.isnan(values)
        caps = None if self.pruned.rows.caps is None else self._inliers[kept]
        return highest_kept(values[kept], self._inliers[kept].sum() / 2, caps)

    def _trusted_variance(self) -> float:
        if self.assumed.trusted is None:
            return 0.0
        view = self.pruned.rows
        rows = Rows(self.assumed.trusted, view.center, view.scale)
        if not rows.norms().max() < sqrt(np.finfo(np.float32).max / rows.n):
            raise ValueError(
                "Some rows of `reference` lie vastly farther out than the rows of X. "
                "It must hold clean rows of the same kind."
            )
        even, backend = np.full(rows.n, 1 / rows.n), make_backend(rows, self.rng)
        return backend.spectrum(even, 1, centered=True, rtol=self.tol).top


def row_labels(rows: Rows, norms: Array, rng: np.random.Generator) -> Array:
    """A number for each row, which equal rows share."""
    fingerprints = norms + rows.project(rng.standard_normal((1, rows.d)))[0]
    return np.unique(fingerprints, return_inverse=True)[1]


def kish_ratio(masses: Array) -> float:
    """Kish's effective sample size, divided by the whole mass."""
    if masses.min() == masses.max():
        return float(1 / masses[0])
    capped = np.minimum(masses, np.quantile(masses, REPEAT_QUANTILE, method="lower"))
    return float(capped.sum() ** 2 / (capped @ capped) / masses.sum())
