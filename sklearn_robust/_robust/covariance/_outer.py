"""The view of whitened rows z as their outer products zzᵀ, which it never forms."""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import Self

import numpy as np
from scipy.special import chdtri

from ..._rows import Rows
from ..._typing import Array
from ..._whitening import Whitening
from ...sdp._internal import Spectrum, top_eigenpairs
from ..mean import noise_edge

# The variance of a white normal row's outer product, in every direction.
NORMAL_VARIANCE = 2.0
# Lanczos stops once a step adds under this share. Every limit is far rougher.
RTOL = 0.03
# The share of normal samples whose longest row is taken for evidence.
FALSE_ALARMS = 0.01
# A whitened entry need be no larger to be remote, and its fourth power fits in float32.
REMOTE = 1e5


@dataclass(frozen=True)
class OuterProducts(Rows):
    """X holds the rows z. A direction is a flattened symmetric matrix M.

    A row's coordinate along M is zᵀMz, so a product costs two thin ones with X.
    """

    @classmethod
    def of(cls, rows: Rows, whitening: Whitening) -> Self:
        """Those of some rows once whitened, which are copied to float32."""
        offset = whitening.mean @ whitening.matrix

        def whiten(Y: Array) -> Array:
            Z = Y @ whitening.matrix
            Z -= offset
            return Z.clip(-REMOTE, REMOTE, out=Z).T

        Z = rows.map_rows(whiten).T.astype(np.float32, order="C")
        return cls(Z, threads=rows.threads)

    @property
    def d(self) -> int:
        return self.X.shape[1] ** 2

    @cached_property
    def factors(self) -> Rows:
        return Rows(self.X, index=self.index, threads=self.threads)

    @property
    def identity(self) -> Array:
        """The direction along which a row's coordinate is its squared length."""
        return np.eye(self.factors.d).reshape(1, -1) / sqrt(self.factors.d)

    def project(self, directions: Array) -> Array:
        forms = self._matrices(directions)
        return self.factors.map_rows(lambda Z: np.vecdot(Z @ forms, Z))

    def combine(self, coefficients: Array) -> Array:
        U = np.atleast_2d(coefficients).astype(self.dtype)
        sums = self.factors.sum_blocks(_outer_sums, U)
        return sums.reshape(*coefficients.shape[:-1], -1)

    def moment_times(self, weights: Array, directions: Array) -> Array:
        forms, w = self._matrices(directions), weights.astype(self.dtype)
        sums = self.factors.sum_blocks(
            lambda Z, w: _outer_sums(Z, w * np.vecdot(Z @ forms, Z)), w
        )
        return sums.reshape(directions.shape)

    def spectrum(self, masses: Array) -> Spectrum:
        """The top of the outer products' covariance, with some mass on each."""
        rows, weights = self.where(masses > 0), masses[masses > 0] / masses.sum()
        mean = rows.combine(weights)

        def apply(block: Array) -> Array:
            return rows.moment_times(weights, block) - np.outer(block @ mean, mean)

        # One step from the identity gives the kurtosis matrix, where most poison shows.
        # The rest is a fixed mix of the rows, so that neither the seed nor an axis's
        # sign has a say in so rough a result.
        mix = rows.combine(np.random.default_rng(0).standard_normal(rows.n) * weights)
        start = self.identity + mix / (np.linalg.norm(mix) or 1) / 2
        values, vectors, _ = top_eigenpairs(apply, start, rtol=RTOL, above=-np.inf)
        return Spectrum(values, vectors, np.inf, mean)

    def noise_edge(self, n: float) -> float:
        """The top variance that n normal rows would show, bar their few longest."""
        d = self.factors.d
        return NORMAL_VARIANCE * noise_edge(n, d * (d + 1) // 2)

    def longest(self, n: float) -> float:
        """An upper confidence bound on the longest of n normal rows' products."""
        return float(chdtri(self.factors.d, FALSE_ALARMS / n))

    def _matrices(self, directions: Array) -> Array:
        return directions.reshape(-1, *[self.factors.d] * 2).astype(self.dtype)


def _outer_sums(Z: Array, coefficients: Array) -> Array:
    return np.stack([(Z.T * c) @ Z for c in coefficients])
