"""The *inliers*: the rows left after pruning, less the groups that stand apart.

They are the most that the result can give weight to.
"""

import numpy as np

from .._rows import Rows
from .._typing import Array
from ..sdp._internal import BLOCK_WIDTH, MAX_DENSE_SIDE, Backend, Spectrum, make_backend
from ._assumptions import Assumptions
from ._groups import modes
from ._noise import Noise
from ._prune import Pruned

# Rows enough to show any group that matters. More are looked at through a sample first.
SAMPLE_SIZE = 2**14
# A rough solve, which only scores rows or shows that none need go, stops at this gap.
ROUGH_GAP = 0.1
# Iterations in one game, after which it is better to look at the spectrum again.
MAX_GAME_LENGTH = 50
# With more columns than this, normal rows differ in length by only a few percent.
WIDE = 256


class Inliers:
    """Each row's cap or zero in `masses`, and their `spectrum` and sampling `noise`.

    `sample` holds positions among all the pruned rows, inliers or not. A `backend`
    may stand in for the rows' own.
    """

    def __init__(
        self,
        pruned: Pruned,
        assumed: Assumptions,
        tol: float,
        rng: np.random.Generator,
        backend: Backend | None = None,
    ) -> None:
        self.pruned, self.assumed, self._tol = pruned, assumed, tol
        self.backend = backend or make_backend(pruned.rows, rng)
        self.noise = Noise(pruned, assumed, tol, rng)
        # A sample of over half the rows would save too little.
        size = SAMPLE_SIZE if pruned.rows.n > 2 * SAMPLE_SIZE else 2 * SAMPLE_SIZE
        self.sample = pruned.rows.draw(size, rng)
        self._level = np.inf
        self.measure(pruned.rows.masses)

    def measure(self, masses: Array) -> None:
        """Make these the inliers."""
        self.masses = masses
        self._sampled: tuple[Array, Array, Array] | None = None
        self.noise.update(masses)
        self.spectrum = self._spectrum(BLOCK_WIDTH, above=2 * self.noise.top)
        self.noise.update(masses, self.spectrum)

    @property
    def within_noise(self) -> bool:
        """Whether no direction has more variance than sampling noise gives."""
        return self.spectrum.top <= self.noise.top

    @property
    def search_level(self) -> float:
        """The least variance searched. An attack on many directions is weak in each."""
        return min(self.noise.top, (self.noise.bulk + self.spectrum.top) / 2)

    @property
    def drawn(self) -> Array:
        """The positions of the sample's rows that are inliers."""
        return self.sample[self.masses[self.sample] > 0]

    def axes(self, level: float) -> Array:
        """The principal axes down to a variance, if the back end can afford them."""
        spectrum, width = self.spectrum, self.backend.width
        if spectrum.values[-1] > level and len(spectrum.values) < width:
            spectrum = self._spectrum(width)
        return spectrum.over(level)

    def sampled(self, level: float) -> tuple[Array, Array, Array]:
        """Those axes, the sample's coordinates about its centre, and that centre."""
        if self._sampled is None or level != self._level:
            basis, self._level = self.axes(level), level
            if self._sampled is None or len(basis) != len(self._sampled[0]):
                Z = self.backend.rows.take(self.drawn).project(basis).astype(np.float32)
                center = modes(Z)
                self._sampled = basis, about(Z, center), center
        return self._sampled

    def _spectrum(self, count: int, above: float = np.inf) -> Spectrum:
        weights = self.masses / self.masses.sum()
        return self.backend.spectrum(
            weights, count, centered=True, rtol=self._tol, above=above
        )


def few_and_wide(rows: Rows) -> bool:
    """Whether rows have the shape of clients' updates."""
    return rows.n <= MAX_DENSE_SIDE and rows.d > max(rows.n, WIDE)


def about(Z: Array, center: Array) -> Array:
    """Columns less a centre, in their own precision."""
    return Z - center.astype(Z.dtype)[:, None]
