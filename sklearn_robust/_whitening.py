"""Whitening: from a moment matrix S, a matrix W with W S Wᵀ = I.

With S = V Λ Vᵀ, the *principal* whitener is Λ^(−½) Vᵀ, whose rows are orthogonal. The
*symmetric* one is S^(−½) = V Λ^(−½) Vᵀ, which keeps each coordinate nearest its column.
Callers differ in what they do with an eigenvalue near zero, so they choose the floor.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ._typing import Array

# Correlation eigenvalues under this share of the largest are rounding error.
SINGULAR = 1e-12
# With fewer rows than this to a column, correlations are shrunk.
ROWS_PER_COLUMN = 5


def principal_whitener(values: Array, vectors: Array) -> Array:
    """Λ^(−½) Vᵀ, from positive eigenvalues and the eigenvectors in columns."""
    return (vectors / np.sqrt(values)).T


def symmetric_roots(
    moment: Array, floor: float = 0.0, rtol: float = SINGULAR
) -> tuple[Array, Array]:
    """S^(−½) and S^½, with no eigenvalue under `floor` or `rtol` times the largest."""
    values, vectors = np.linalg.eigh(moment)
    roots = np.sqrt(values.clip(max(floor, rtol * (values[-1] or 1.0))))
    return vectors / roots @ vectors.T, vectors * roots @ vectors.T


def principal_root(moment: Array) -> Array:
    """F = Λ^½ Vᵀ, so that FᵀF = S. Its rows are orthogonal, the shortest first."""
    values, vectors = np.linalg.eigh(moment)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def pseudo_whitener(covariance: Array) -> tuple[Array, float]:
    """W, with WᵀW the inverse in the directions that vary, and their log-determinant.

    SciPy's `pinvh` would take a column in small units for a singular direction.
    """
    correlations, deviations = as_correlations(covariance)
    values, vectors = np.linalg.eigh(correlations)
    varies = values > SINGULAR * values[-1]
    whitener = principal_whitener(values[varies], vectors[:, varies]) / deviations
    return whitener, float(np.log(values[varies]).sum() + 2 * np.log(deviations).sum())


def as_correlations(moment: Array) -> tuple[Array, Array]:
    """S scaled to a unit diagonal, and the scales. A zero column's scale is 1."""
    deviations = np.sqrt(np.where(moment.diagonal() > 0, moment.diagonal(), 1))
    return moment / deviations / deviations[:, None], deviations


def auto_shrinkage(covariance: Array, n: float) -> float:
    """Zero for many rows. For few, the oracle approximating shrinkage of correlations.

    It is from Chen, Wiesel, Eldar and Hero, "Shrinkage Algorithms for MMSE Covariance
    Estimation", in the form that scikit-learn's `oas` takes.
    """
    correlations = as_correlations(covariance)[0]
    if n >= ROWS_PER_COLUMN * (d := round(correlations.trace())):
        return 0.0
    squares = np.sum(correlations**2)
    return float(1 / max((n + 1) * (squares - d) / (squares + d * d), 1))


def shrunk(covariance: Array, share: float) -> Array:
    """With its correlations reduced by a share, which depends on no column's unit."""
    return (1 - share) * covariance + share * np.diag(covariance.diagonal())


@dataclass(frozen=True)
class Whitening:
    """Maps a row y to ``(y - mean) @ matrix``, the inverse of the symmetric `root`."""

    mean: Array
    matrix: Array
    root: Array

    @classmethod
    def of(cls, mean: Array, covariance: Array, ridge: Array | float, n: float) -> Self:
        """By the moments of n rows, shrunk if they are few, with a ridge added."""
        covariance = shrunk(covariance, auto_shrinkage(covariance, n))
        return cls(mean, *symmetric_roots(covariance + np.eye(len(mean)) * ridge))

    def change_from(self, earlier: "Whitening") -> float:
        """The largest logarithm of the ratio of the two deviations in a direction."""
        ratios = np.linalg.svdvals(self.root @ earlier.matrix)
        return float(np.abs(np.log(ratios)).max())
