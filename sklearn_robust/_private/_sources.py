"""Pooling the released sums of several sources, of which some may be wholly corrupt.

This sees no row. It is the robust mean, with a source's noisy mean for a row.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np

from .._robust.mean import Assumptions, Metric, estimate
from .._rows import Rows
from .._typing import Array
from ._releases import Groups

# The share of the sources that may be corrupt, unless `contamination` is larger.
CORRUPT_SHARE = 0.25


@dataclass
class Sources:
    """Each row's source, and each source's share of full weight, which only falls."""

    names: list[Any]
    codes: Array
    contamination: float

    def __post_init__(self) -> None:
        self.sizes = np.bincount(self.codes)
        self.groups = Groups(self.codes, len(self.sizes))
        self.trust = np.ones(len(self.sizes))
        self.epsilon = max(self.contamination, CORRUPT_SHARE)

    @property
    def n_trusted(self) -> float:
        """The total weight of the rows."""
        return float(self.trust @ self.sizes)

    def pool(self, sums: Array, deviation: float) -> tuple[Array, float]:
        """The trusted rows' mean and its noise, from sums of rows in the unit ball."""
        judged = np.flatnonzero(self.trust > 0)
        n_bad = self.epsilon * len(self.trust) - (len(self.trust) - len(judged))
        if n_bad >= 1:
            scores = _standardized(sums[judged], self.sizes[judged], deviation)
            found = estimate(
                Rows(scores),
                Metric(np.zeros(sums.shape[1])),
                n_bad / len(judged),
                Assumptions(),
                max_shift=1.0,
                rng=np.random.default_rng(0),
            )
            self.trust[judged] = np.minimum(self.trust[judged], found.shares)
        n = self.n_trusted
        return self.trust @ sums / n, deviation * sqrt(self.trust @ self.trust) / n


def _standardized(sums: Array, sizes: Array, deviation: float) -> Array:
    """Each source's distance from the median, in what its size lets one expect."""
    means, d = sums / sizes[:, None], sums.shape[1]
    variances = (deviation / sizes) ** 2 + 1 / (d * sizes)
    # Small sources have no say in the middle, as they are mostly noise.
    large = variances <= 4 * np.median(variances)
    gaps = means - np.median(means[large], axis=0)
    # Honest sources differ too, by a variance that no size takes away.
    between = max(np.median(np.mean(gaps**2, axis=1) - variances), 0)
    return gaps / np.sqrt(variances + between)[:, None]
