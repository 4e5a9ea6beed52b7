"""Missing entries under a normal model: their conditional mean, a draw, and its fit.

With P the precision, a row's missing entries m, given its others o, are normal with a
mean of −P_mm⁻¹ P_mo y_o and a covariance of P_mm⁻¹. The fit is by the EM algorithm.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np

from ..._rows import BLOCK_SIZE, IncompleteRows, Rows
from ..._typing import Array
from ..._whitening import SINGULAR, Whitening

# With missing entries, a pass inverts a matrix for each row, and costs up to nd³.
MAX_INCOMPLETE_COLUMNS = 256
# EM stops once a step changes no deviation by this share of its sampling error, or
# after this many steps.
EM_TOL, EM_STEPS = 0.02, 300


@dataclass(frozen=True)
class Normal:
    """A normal fit to incomplete rows, its `whitening`, and whether EM `converged`."""

    mean: Array
    covariance: Array
    whitening: Whitening
    converged: bool

    @classmethod
    def fit(cls, Y: Array, masses: Array, start: Whitening | None = None) -> Self:
        """The likeliest for weighted rows, whose columns have scales near 1."""
        Y, masses, n = Y[masses > 0], masses[masses > 0], masses.sum()
        missing, d = np.isnan(Y), Y.shape[1]
        whitening = start or Whitening(np.zeros(d), np.eye(d), np.eye(d))
        for _ in range(EM_STEPS):
            filled = np.where(missing, whitening.mean, Y)
            precision = whitening.matrix @ whitening.matrix
            gradients = (filled - whitening.mean) @ precision
            conditional = np.zeros(d * d)
            for rows, columns, blocks in _blocks(missing, precision):
                inverses = np.linalg.inv(blocks)
                filled[rows, columns] -= np.vecdot(
                    inverses, gradients[rows, columns][:, None]
                )
                places = d * columns[:, :, None] + columns[:, None]
                inverses *= masses[rows, None]
                conditional += np.bincount(places.ravel(), inverses.ravel(), d * d)
            mean, covariance = Rows(filled).mean_and_covariance(masses)
            covariance += conditional.reshape(d, d) / n
            # One row's worth of ridge, or EM would crawl toward any exact relation.
            ridge = covariance.diagonal() / n + SINGULAR
            earlier, whitening = whitening, Whitening.of(mean, covariance, ridge, n)
            if converged := whitening.change_from(earlier) < EM_TOL * sqrt(d / n):
                break
        return cls(mean, covariance, whitening, converged)


def completed(Y: Array, axes: Array, middle: Array | float) -> Array:
    """Y with the missing entries that bring ``Y @ axes.T`` nearest to `middle`.

    If the axes whiten a normal distribution, these are its conditional means. With
    standard normal noise added to `middle`, they are draws from it.
    """
    missing = np.isnan(Y)
    filled = np.where(missing, 0.0, Y)
    gradients = (middle - filled @ axes.T) @ axes
    for rows, columns, blocks in _blocks(missing, axes.T @ axes):
        gradient = gradients[rows, columns][..., None]
        filled[rows, columns] = np.linalg.solve(blocks, gradient)[..., 0]
    return filled


def distances_on_observed(rows: Rows, axes: Array, middle: Array) -> Array:
    """Mahalanobis distances along axes that whiten, on the entries that rows have."""
    if not isinstance(rows, IncompleteRows):
        return rows.distances(axes, middle)
    return rows.with_nan.map_rows(
        lambda Y: np.linalg.norm(completed(Y, axes, middle) @ axes.T - middle, axis=1)
    )


def missing_logdets(Y: Array, precision: Array) -> Array:
    """The log-determinant of each row's P_mm."""
    volumes = np.zeros((len(Y), 1))
    for rows, _, blocks in _blocks(np.isnan(Y), precision):
        volumes[rows, 0] = np.linalg.slogdet(blocks).logabsdet[:, None]
    return volumes[:, 0]


def _blocks(missing: Array, precision: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of rows that lack as many entries, their columns, and each one's P_mm."""
    diagonal = precision.diagonal()
    precision = precision + np.diag(np.where(diagonal > 0, SINGULAR * diagonal, 1))
    counts = missing.sum(axis=1)
    for k in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == k)
        for rows in np.array_split(alike, 1 + len(alike) * k * k // BLOCK_SIZE):
            columns = missing[rows].nonzero()[1].reshape(-1, k)
            yield (
                rows[:, None],
                columns,
                precision[columns[:, :, None], columns[:, None]],
            )
