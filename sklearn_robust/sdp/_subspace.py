"""The directions that the dual player may use."""

import numpy as np

from .._rows import Rows
from .._typing import Array
from ._krylov import new_directions

# Rounding in float32, which is twice as fast, is far under a gap of this size.
SINGLE_PRECISION_TOL = 1e-3


class Subspace:
    """An orthonormal `basis`, (k, d), and the rows' `coordinates` in it, (k, n).

    A density matrix on it is one on the whole space, so a lower bound found here holds
    there. Weights found here must be checked against the whole spectrum.
    """

    def __init__(self, rows: Rows, tol: float) -> None:
        self._rows = rows
        self._dtype = np.float32 if tol >= SINGLE_PRECISION_TOL else np.float64
        self.basis = np.empty((0, rows.d))
        self._known = np.empty((0, rows.n), self._dtype)

    def __len__(self) -> int:
        return len(self.basis)

    @property
    def coordinates(self) -> Array:
        """One pass finds those along all the directions added since the last."""
        if len(new := self.basis[len(self._known) :]):
            added = self._rows.project(new)
            self._known = np.vstack([self._known, added], dtype=self._dtype)
        return self._known

    def extend(self, vectors: Array) -> None:
        """Add the span of some orthonormal vectors. The first call keeps them as is."""
        added = new_directions(vectors, self.basis) if len(self) else vectors
        self.basis = np.vstack([self.basis, added])
