"""Three ways to find the top of the spectrum of reweighted rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from .._rows import Rows
from .._typing import Array
from ._krylov import ASSURED_SHARE, BLOCK_WIDTH, FEW_DIRECTIONS, top_eigenpairs

# The largest square matrix worth forming: here one Gram matrix costs about as much as
# the ten or so passes that Krylov needs.
MAX_DENSE_SIDE = 512
# The share of a Gram matrix's digits that subtracting rows from it may cancel.
CANCELLED_DIGITS = 1 / 3


@dataclass(frozen=True)
class Spectrum:
    """Top eigenvalues in falling order, with an eigenvector in each row of `vectors`.

    `upper` bounds the true top eigenvalue, which an iterative method underestimates.
    `mean` is the point about which the moment was taken. `diagonal` is the moment's,
    where that costs nothing.
    """

    values: Array
    vectors: Array
    upper: float
    mean: Array
    diagonal: Array | None = None

    def over(self, level: float) -> Array:
        """The top eigenvector, and the others whose values are over a level."""
        return self.vectors[: max(np.count_nonzero(self.values > level), 1)]

    @property
    def top(self) -> float:
        return max(float(self.values[0]), 0.0)


class Backend:
    """Spectra by block Lanczos, which needs nothing but products with thin matrices.

    `width` is how many eigenpairs it can give at little cost. In a subclass, `rows` may
    be the input's rows in other coordinates.
    """

    width = BLOCK_WIDTH

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self.rows, self._rng = rows, rng

    def spectrum(
        self,
        weights: Array,
        count: int,
        *,
        centered: bool,
        rtol: float,
        above: float = np.inf,
    ) -> Spectrum:
        """The top `count` or so eigenpairs of the second moment, or the covariance.

        An iterative method aims at `rtol`, and may stop early once past `above`.
        """
        mean = self.rows.combine(weights) if centered else np.zeros(self.rows.d)

        def apply(block: Array) -> Array:
            return self.rows.moment_times(weights, block) - np.outer(block @ mean, mean)

        start = self._rng.standard_normal((max(count, BLOCK_WIDTH), self.rows.d))
        values, vectors, assured = top_eigenpairs(apply, start, rtol=rtol, above=above)
        upper = max(values[0], 0.0) / ASSURED_SHARE if assured else np.inf
        return Spectrum(values, vectors, upper, mean)

    def lift(self, vectors: Array) -> Array:
        """Vectors in the input's coordinates."""
        return vectors


class GramBackend(Backend):
    """For few columns: the d×d matrix, downdated as rows lose weight."""

    width = FEW_DIRECTIONS

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        super().__init__(rows, rng)
        nothing = np.zeros(rows.n), np.empty(0), np.empty(0)
        # Shares of full weight, with their sum of rows and their Gram matrix.
        self._base: tuple[Array, Array, Array] = nothing
        self._latest: tuple[Array, Array, Array] = nothing

    def spectrum(
        self,
        weights: Array,
        count: int,
        *,
        centered: bool,
        rtol: float,
        above: float = np.inf,
    ) -> Spectrum:
        heaviest = weights.max()
        shares = weights / heaviest
        if not np.array_equal(shares, self._latest[0]):
            self._latest = shares, *self._moments(shares)
        _, total, gram = self._latest
        mean = total * heaviest if centered else np.zeros_like(total)
        moment, d = gram * heaviest - np.outer(mean, mean), self.rows.d
        diagonal = moment.diagonal().copy() if type(self) is GramBackend else None
        top = max(d - count, 0), d - 1
        values, vectors = eigh(moment, subset_by_index=top, driver="evx")
        upper = max(values[-1], 0.0)
        return Spectrum(values[::-1], vectors.T[::-1], upper, mean, diagonal)

    def _moments(self, shares: Array) -> tuple[Array, Array]:
        base_shares, base_total, base_gram = self._base
        lost = base_shares - shares
        if lost.min() >= 0 and 0 < np.count_nonzero(lost) < np.count_nonzero(shares):
            total, gram = self.rows.moments(lost)
            total, gram = base_total - total, base_gram - gram
            resolution = np.finfo(self.rows.dtype).eps ** CANCELLED_DIGITS
            if np.linalg.norm(gram) > resolution * np.linalg.norm(base_gram):
                return total, gram
        self._base = shares, *self.rows.moments(shares)
        return self._base[1:]


class KernelBackend(GramBackend):
    """For few rows: factor the n×n matrix, and work in the span of the rows."""

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self._input = rows
        kernel = rows.kernel()
        # Factoring the cosines keeps short rows accurate beside long ones.
        lengths = np.sqrt(kernel.diagonal())[:, None]
        inverse = 1 / np.where(lengths > 0, lengths, np.inf)
        values, vectors = np.linalg.eigh(kernel * inverse * inverse.T)
        noise = max(values[-1], 1) * np.finfo(rows.dtype).eps
        rank = max(int(np.count_nonzero(values > noise)), 1)
        roots, vectors = np.sqrt(np.maximum(values[-rank:], noise)), vectors[:, -rank:]
        self._basis_from_rows = (inverse * vectors / roots).T
        super().__init__(Rows(lengths * vectors * roots, threads=rows.threads), rng)

    def lift(self, vectors: Array) -> Array:
        return self._input.combine(vectors @ self._basis_from_rows)


def make_backend(rows: Rows, rng: np.random.Generator, name: str = "auto") -> Backend:
    """The named back end, or the cheapest for this shape."""
    if name == "auto" and min(rows.n, rows.d) <= MAX_DENSE_SIDE:
        name = "gram" if rows.d <= rows.n else "kernel"
    return {"gram": GramBackend, "kernel": KernelBackend}.get(name, Backend)(rows, rng)
