"""The principal axes of weighted rows, and each row's distance from their subspace.

Squaring halves the digits, so beside a vast component a small one is lost in rounding.
It is found by *deflation*: the vast axes are projected out before anything is squared.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from ..._rows import BLOCK_SIZE, Rows, dense
from ..._sklearn import infer_dimension
from ..._typing import Array
from ..._whitening import SINGULAR
from ...sdp._internal import MAX_DENSE_SIDE, Backend, make_backend, top_eigenpairs

# Axes beyond those asked for, as in scikit-learn's randomized solver.
OVERSAMPLES = 10
# Under this share of a sum of squares, a part of it is measured again by itself.
# Lanczos's variances are as exact, so that its start leaves no trace in the axes.
ROUNDING = 1e-5


@dataclass
class AxisFinder:
    """Finds the axes of centred `rows`, whose `norms` are safe to square."""

    rows: Rows
    norms: Array
    rng: np.random.Generator

    def choose(self, masses: Array, wanted: float | str) -> tuple[int, Array, Array]:
        """The number of components that PCA takes for `wanted`, and their `_top`."""
        weights, d = masses / masses.sum(), self.rows.d
        if isinstance(wanted, str):
            values, axes = self._top(weights, d)
            k = infer_dimension(np.pad(values, (0, d - len(values))), masses.sum())
            return max(int(k), 1), values, axes
        if wanted >= 1:
            return int(wanted), *self._top(weights, int(wanted))
        mean, k = self.rows.combine(weights), OVERSAMPLES
        goal = wanted * (weights @ self.norms**2 - mean @ mean)
        while True:
            values, axes = self._top(weights, k)
            short = int(np.searchsorted(values[:k].cumsum(), goal, side="right"))
            if short < k:
                return min(short + 1, len(values)), values, axes
            k *= 2

    def summary(
        self, masses: Array, k: int, values: Array, axes: Array
    ) -> tuple[Array, Array, float]:
        """Exactly k axes, their variances, and the variance along all others."""
        weights, values, axes = masses / masses.sum(), values[:k], axes[:k]
        mean = self.rows.combine(weights)
        rest = weights @ self.norms**2 - mean @ mean - values.sum()
        if rest < ROUNDING * values.sum():
            rest = weights @ self.distances(masses, axes, self.rows.project(axes)) ** 2
        # Past the rows' rank, any orthogonal axes will do.
        missing = 0, k - len(axes)
        axes = np.linalg.qr(np.pad(axes, (missing, (0, 0))).T).Q.T
        return axes, np.pad(values, missing), max(float(rest), 0.0)

    def distances(self, masses: Array, axes: Array, Z: Array) -> Array:
        """The distances from the axes through the mean, of rows with coordinates Z.

        The centre won't do. Beside one strong axis, it lies near one row in all others.
        """
        squares = orthogonal_distances(self.rows, self.norms, axes, Z) ** 2
        if len(axes) < self.rows.d:
            mean = self.rows.combine(masses[None] / masses.sum())
            offset = _deflated(_deflated(mean, axes), axes)  # twice, against rounding
            squares += np.sum(offset**2) - 2 * self.rows.project(offset)[0]
        return np.sqrt(squares.clip(0))

    def _top(self, weights: Array, k: int) -> tuple[Array, Array]:
        """The top k variances and axes, unless the rank is less, and a few rough."""
        rows = self.rows
        values, axes = np.empty(0), np.empty((0, rows.d))
        k = min(k, rows.d, max(int(np.count_nonzero(weights)) - 1, 1))
        while len(axes) < k:
            null = 0.0
            if len(axes):
                # Rounding error, from deflating and from taking out the mean.
                offset = _deflated(rows.combine(weights), axes)
                null = SINGULAR * (SINGULAR * values[0] + offset @ offset)
            if len(axes) or min(rows.n, rows.d) > max(MAX_DENSE_SIDE, OVERSAMPLES * k):
                found, vectors = self._beyond(axes, weights, k - len(axes), null)
            else:
                spectrum = self._factored.spectrum(
                    weights, k + OVERSAMPLES, centered=True, rtol=ROUNDING
                )
                found, vectors = spectrum.values, self._factored.lift(spectrum.vectors)
            sound = found > max(ROUNDING * found[0], null)
            if not sound.any():
                break
            values = np.append(values, found[sound])
            axes = np.vstack([axes, vectors[sound]])
            if len(axes) < min(k + OVERSAMPLES, rows.d):
                # A power step, as any error in a vast axis would leak into the rest.
                axes = np.linalg.qr(self._covariance_times(weights)(axes).T).Q.T
        if not len(axes):  # the rows are all equal
            return np.zeros(1), np.eye(1, rows.d)
        return values[: k + OVERSAMPLES], axes[: k + OVERSAMPLES]

    @cached_property
    def _factored(self) -> Backend:
        tall = self.rows.d <= self.rows.n
        return make_backend(self.rows, self.rng, "gram" if tall else "kernel")

    def _covariance_times(self, weights: Array) -> Callable[[Array], Array]:
        rows, mean = self.rows, self.rows.combine(weights)
        return lambda V: rows.moment_times(weights, V) - np.outer(V @ mean, mean)

    def _beyond(
        self, known: Array, weights: Array, k: int, null: float
    ) -> tuple[Array, Array]:
        """The top variances and axes off some known ones, by Lanczos's method."""
        d, times = self.rows.d, self._covariance_times(weights)

        def apply(block: Array) -> Array:
            return _deflated(times(_deflated(block, known)), known)

        def settled(values: Array, residuals: Array) -> bool:
            # An axis errs by its residual over the gap to its neighbours (Davis and
            # Kahan), and its variance by the square of that.
            steps = -np.diff(values, prepend=np.inf, append=0)
            gaps = np.minimum(steps[:-1], steps[1:]).clip(ROUNDING * values[0])
            return bool((residuals <= sqrt(ROUNDING) * gaps + null)[:k].all())

        width = min(k + OVERSAMPLES, d - len(known))
        start = _deflated(self.rng.standard_normal((width, d)), known)
        values, vectors, _ = top_eigenpairs(
            apply, start, rtol=ROUNDING, above=-np.inf, settled=settled
        )
        return values, _deflated(vectors, known)


def orthogonal_distances(rows: Rows, norms: Array, axes: Array, Z: Array) -> Array:
    """The distances from some axes' span of rows with these lengths and coordinates."""
    if len(axes) >= rows.d:
        return np.zeros(rows.n)
    with np.errstate(over="ignore", invalid="ignore"):
        left = 1 - np.sum((Z / np.where(norms > 0, norms, 1)) ** 2, axis=0)
        distances = norms * np.sqrt(left.clip(0))
        close = np.flatnonzero(left < ROUNDING)
        # In batches, as the residuals of sparse rows are dense.
        for batch in batches(close, rows.d):
            distances[batch] = rows.take(batch).map_rows(
                lambda Y: np.linalg.norm(_deflated(dense(Y), axes), axis=1)
            )
    return distances


def batches(index: Array, size: int) -> list[Array]:
    """Some rows' positions, in batches that make a block if each row has this size."""
    step = max(BLOCK_SIZE // size, 1)
    return [index[start : start + step] for start in range(0, len(index), step)]


def _deflated(vectors: Array, axes: Array) -> Array:
    return vectors - vectors @ axes.T @ axes
