"""The coordinates in which weighted rows have a mean of zero and a covariance of I."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._robust_mean._metric import SINGULAR, Metric
from .._rows import Rows
from .._typing import Array
from ._outer import OuterProducts

# With fewer rows than this to a column, correlations are shrunk.
ROWS_PER_COLUMN = 5
# A tied column's other values lie at most this many deviations out, so that a category
# is no outlier.
CATEGORY_REACH = 2.0
# A whitened entry need be no larger to be remote, and its fourth power fits in float32.
REMOTE = 1e5


@dataclass(frozen=True)
class Whitening:
    """Maps a row y to ``(y - mean) @ matrix``, the inverse of the symmetric `root`."""

    mean: Array
    matrix: Array
    root: Array

    @classmethod
    def of(cls, rows: Rows, masses: Array, ridge: Array | float, n: float) -> Self:
        """That of rows with these masses, which are worth n independent ones."""
        return cls.by(*mean_and_covariance(rows, masses), ridge, n)

    @classmethod
    def by(cls, mean: Array, covariance: Array, ridge: Array | float, n: float) -> Self:
        """That by the moments of n rows."""
        share = auto_shrinkage(covariance, n)
        covariance = shrunk(covariance, share) + np.eye(len(mean)) * ridge
        values, axes = np.linalg.eigh(covariance)
        roots = np.sqrt(values.clip(SINGULAR * (values[-1] or 1.0)))
        return cls(mean, axes / roots @ axes.T, axes * roots @ axes.T)

    def outer_products(self, rows: Rows) -> OuterProducts:
        offset = self.mean @ self.matrix

        def whiten(Y: Array) -> Array:
            Z = Y @ self.matrix
            Z -= offset
            return Z.clip(-REMOTE, REMOTE, out=Z).T

        Z = rows.map_rows(whiten).T.astype(np.float32, order="C")
        return OuterProducts(Z, threads=rows.threads)

    def carried(self, directions: Array, earlier: "Whitening") -> Array:
        """The quadratic forms that some directions were in earlier coordinates."""
        back = self.root @ earlier.matrix
        forms = back @ directions.reshape(-1, *back.shape) @ back.T
        return forms.reshape(directions.shape)

    def change_from(self, earlier: "Whitening") -> float:
        """The largest logarithm of the ratio of the two deviations in a direction."""
        ratios = np.linalg.svdvals(self.root @ earlier.matrix)
        return float(np.abs(np.log(ratios)).max())


def category_ridge(metric: Metric) -> Array | float:
    """Added variance for each tied column, in the units of `metric.for_scoring`."""
    if metric.steps is None:
        return 0.0
    return (1 - (metric.scale / metric.steps) ** 2).clip(0) / CATEGORY_REACH**2


def mean_and_covariance(rows: Rows, masses: Array) -> tuple[Array, Array]:
    """Of rows that are given about a point near their mean."""
    mean, moment = (total / masses.sum() for total in rows.moments(masses))
    return mean, moment - np.outer(mean, mean)


def auto_shrinkage(covariance: Array, n: float) -> float:
    """None for many rows. For few, the oracle approximating shrinkage of correlations.

    It is from Chen, Wiesel, Eldar and Hero, "Shrinkage Algorithms for MMSE Covariance
    Estimation", in the form that scikit-learn's `oas` takes.
    """
    correlations = _correlations(covariance)[0]
    if n >= ROWS_PER_COLUMN * (d := round(correlations.trace())):
        return 0.0
    squares = np.sum(correlations**2)
    return float(1 / max((n + 1) * (squares - d) / (squares + d * d), 1))


def shrunk(covariance: Array, share: float) -> Array:
    """With its correlations reduced by a share, which depends on no column's unit."""
    return (1 - share) * covariance + share * np.diag(covariance.diagonal())


def pseudo_whitener(covariance: Array) -> tuple[Array, float]:
    """W, with WᵀW the inverse in the directions that vary, and their log-determinant.

    SciPy's `pinvh` would take a column in small units for a singular direction.
    """
    correlations, deviations = _correlations(covariance)
    values, axes = np.linalg.eigh(correlations)
    varies = values > SINGULAR * values[-1]
    whitener = (axes[:, varies] / np.sqrt(values[varies])).T / deviations
    return whitener, float(np.log(values[varies]).sum() + 2 * np.log(deviations).sum())


def _correlations(covariance: Array) -> tuple[Array, Array]:
    """They are zero for a constant column, whose deviation is given as 1."""
    deviations = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    return covariance / deviations / deviations[:, None], deviations
