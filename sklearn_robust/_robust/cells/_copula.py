"""How far each cell deviates, in normal deviations, under a Gaussian copula.

Each column is read as its normal scores z, so that skew and units don't matter. With P
their precision, a cell's *residual* given its row is (Pz)ⱼ / √Pⱼⱼ. The fit alternates
between setting large residuals aside and estimating P with those cells missing.

Ranks hide how far out a cell lies, so each side of a column also gets a log-normal
tail, x = median ± w (exp(gt) − 1), in which t is the cell's *distance*.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..._typing import Array
from ..columns import Normal, completed

# A cell that deviates by more than this predicts no other, and is left out of the fit.
SUSPECT = 3.0
# Bad cells mask each other in the first fit. A third refit finds next to nothing more.
REFITS = 2
# Tails are read at the quantile 1 − ε, with ε within these limits. Farther out it is
# noisy, and farther in it may lie on a tie.
SHOULDER = (0.1, 0.25)
# The least g. A tail that is shorter than a normal one counts as normal.
MIN_GROWTH = 1e-3
# No prediction of a score is trusted to better than this. Ranks bend exact relations.
SLACK = 0.2


@dataclass(frozen=True)
class Copula:
    """A fit to columns in which NaN is no cell. Only the `judged` ones can deviate.

    Attributes
    ----------
    knots : for each column, its values, and their least, middle and greatest scores.
    tails : the medians, then w for the lower and the upper sides, then g for both.
    mean, axes : the scores' mean, and the symmetric root of their precision.
    slopes : of the scores on those of the columns that aren't judged.
    """

    judged: Array
    knots: list[Array]
    tails: Array
    mean: Array
    axes: Array
    slopes: Array

    @classmethod
    def fit(cls, X: Array, judged: Array, epsilon: float) -> Self:
        knots = [_knots(column) for column in X.T]
        tails = _tails(knots, -ndtri(np.clip(epsilon, *SHOULDER)))
        judged = judged & (tails[1:3] > 0).all(axis=0)
        scores, distances = _scores(X, knots), _distances(X, tails)
        kept, white = scores[1], None
        for refits_left in range(REFITS, -1, -1):
            white = Normal.fit(kept, np.ones(len(X)), white).whitening
            tied = white.root[~judged] @ white.root
            slopes = np.linalg.solve(tied[:, ~judged], tied)
            fit = cls(judged, knots, tails, white.mean, white.matrix, slopes)
            if refits_left:
                suspect = fit._deviations(scores, distances) > SUSPECT
                kept = np.where(suspect, np.nan, scores[1])
        return fit

    def deviations(self, X: Array) -> Array:
        """The larger of each cell's residual and its distance."""
        return self._deviations(_scores(X, self.knots), _distances(X, self.tails))

    def predictions(self, X: Array) -> Array:
        """The median of each missing cell given its row, in row-major order."""
        Z = completed(_scores(X, self.knots)[1] - self.mean, self.axes, 0) + self.mean
        values = [
            np.interp(z, k[2], k[0]) for z, k in zip(Z.T, self.knots, strict=True)
        ]
        return np.transpose(values)[np.isnan(X)]

    def _deviations(self, scores: Array, distances: Array) -> Array:
        """Judge the rows, set each one's worst suspect aside, and judge them again.

        Otherwise a bad cell would make its neighbours look bad.
        """
        least, Z, greatest = scores - self.mean
        # A category may lie far out as a whole.
        usual = np.nan_to_num(Z[:, ~self.judged]) @ self.slopes
        far = np.minimum(np.abs(distances), np.abs(distances - usual))
        far = np.where(self.judged, far, 0)
        precision = self.axes @ self.axes
        variances = 1 / precision.diagonal()
        weights = self.judged / np.sqrt(variances + SLACK**2)
        deviations, rows = np.zeros(Z.shape), np.arange(len(Z))
        while len(rows):
            filled, present = completed(Z[rows], self.axes, 0), ~np.isnan(Z[rows])
            predicted = filled - filled @ precision * variances
            # A repeated value stands for a range of scores.
            misses = np.abs(predicted - predicted.clip(least[rows], greatest[rows]))
            sizes = np.where(present, np.maximum(misses * weights, far[rows]), 0)
            deviations[rows] = np.where(present, sizes, deviations[rows])
            suspect = sizes.max(axis=1) > SUSPECT
            rows = rows[suspect]
            Z[rows, sizes[suspect].argmax(axis=1)] = np.nan
        return deviations


def _knots(column: Array) -> Array:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    last = counts.cumsum()
    ranks = np.stack([last - counts + 1, last - (counts - 1) / 2, last])
    return np.vstack([values, ndtri(ranks / (last[-1] + 1))])


def _scores(X: Array, knots: list[Array]) -> Array:
    """Each cell's least, middle and greatest score: those of the nearest knot."""
    scores = [
        k[1:].take(np.searchsorted(k[0, :-1] / 2 + k[0, 1:] / 2, x), axis=1)
        for x, k in zip(X.T, knots, strict=True)
    ]
    return np.where(np.isnan(X), np.nan, np.stack(scores, axis=-1))


def _tails(knots: list[Array], z: float) -> Array:
    """Each side's g is the larger of what its own bend and the column's skew show."""
    # Between the middle scores, a count's quantiles move smoothly.
    scores = np.linspace(-z, z, 5)
    q = np.transpose([np.interp(scores, k[2], k[0]) for k in knots])
    outer, inner = np.abs(q[[0, 4]] - q[2]), np.abs(q[[1, 3]] - q[2])
    growth = np.log(np.fmax((outer / inner - 1) ** 2, outer / outer[::-1])) / z
    growth = growth.clip(min=MIN_GROWTH)
    return np.vstack([q[2], outer / np.expm1(growth * z), growth])


def _distances(X: Array, tails: Array) -> Array:
    offsets = X - tails[0]
    width, growth = (np.where(offsets < 0, *pair) for pair in (tails[1:3], tails[3:]))
    return np.sign(offsets) * np.log1p(np.abs(offsets) / width) / growth
