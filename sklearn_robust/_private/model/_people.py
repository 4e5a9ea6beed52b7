"""Gradients for person-level privacy: the mean of each person's own.

The units and the preconditioner are found from one random row of each person.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._rows import People, Rows, bounded, dense, on_host, reordered, require_memory
from ..._sco import Basis
from ..._typing import Array, Seed


@dataclass(frozen=True)
class Panel:
    """All the rows `X` and targets `y` of some `people`."""

    people: People
    X: Any
    y: Array

    @classmethod
    def of(cls, groups: Any, X: Any, y: Array, size: int, seed: Seed) -> Self:
        """From the user's ids, if there is room for gradients of `size` entries."""
        n, d = X.shape
        people, order = People.shuffled(groups, n, seed)
        needed = 48 * n * d + 24 * len(people.firsts) * size
        require_memory(needed, "Grouping the gradients by person")
        return cls(people, on_host(reordered(X, order)), y[order])


@dataclass(frozen=True)
class PanelDesign:
    """A panel's `features` before whitening. In CSR, no row's rounding is another's."""

    people: People
    features: Any
    basis: Basis

    @classmethod
    def of(cls, panel: Panel, center: Array, scale: Array, basis: Basis) -> Self:
        scaled = np.where(scale > 0, (dense(panel.X) - center) / scale, 0)
        scaled = scaled if basis.columns is None else scaled[:, basis.columns]
        Z = np.hstack([np.ones((len(scaled), int(basis.intercept))), bounded(scaled)])
        return cls(panel.people, sparse.csr_array(Z), basis)

    def predict(self, point: Array) -> Array:
        """Each output's raw prediction for each row."""
        return np.array([self.features @ own for own in self.basis.unwhiten(point)])

    def gradients(self, slopes: Array) -> Rows:
        """A row for each person, from the slopes of all the rows."""
        means = (dense(self.people.averaging(own) @ self.features) for own in slopes)
        return Rows(np.hstack([self.basis.whiten(bounded(mean)) for mean in means]))
