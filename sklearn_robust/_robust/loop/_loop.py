"""The loop that every robust fit shares: trim, test, and give back.

All but an ε share of the rows are *good* (or honest). The others are *bad* (or poison),
and may be anything. The mean, the covariance and the linear model are each a `Problem`.

1. Test. A group that stands apart (`_groups`) and does harm loses its weight. The rows
   that are left are the *inliers*.
2. Trim. The problem spends ε on a fit that no bad rows can lead far astray, and scores
   each row by its pull on that fit.
3. Give back. The inliers regain their weight, lowest score first, while the fit stays
   within a limit of the trimmed one (`_path`). This is the limited translation of Efron
   and Morris, "Limiting the Risk of Bayes and Empirical Bayes Estimators".

The guarantee comes from steps 2 and 3, so the test need only add accuracy. It runs
first because inliers that look like noise need no trimming at all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..._typing import Array, Progress
from ..columns import count_plausible
from ._groups import Group
from ._path import Path


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters."""

    epsilon: float
    max_shift: float
    max_iter: int
    rng: np.random.Generator
    progress: Progress


@dataclass(frozen=True)
class Allowance:
    """Of a `total` mass of rows, `bad` may be bad, and `floor` must keep its weight."""

    total: float
    bad: float
    floor: float

    @classmethod
    def of(cls, total: float, good: float, epsilon: float) -> "Allowance":
        # As in the paper, the weights may drop twice the bad share.
        floor = round(total * (1 - min(2 * epsilon, 0.5)), 9) if good < total else total
        return cls(total, total - good, floor)

    def covers(self, mass: float, *, exactly: bool = False) -> bool:
        """Whether ε explains so much mass standing apart, with honest rows near it."""
        return mass <= (self.bad if exactly else count_plausible(self.bad))


class Problem(Protocol):
    """An estimate from weighted rows. `inliers` holds each row's mass, or zero."""

    allowance: Allowance
    inliers: Array

    def groups(self) -> Iterator[Group]:
        """Groups of inliers that stand apart in any of its scores, clearest first."""

    def is_harmful(self, group: Group) -> bool:
        """Whether a group spoils the others' fit."""

    def remove(self, group: Group) -> None:
        """Take a group out of the inliers."""

    def trim(self) -> tuple[Array, Array] | None:
        """The trimmed masses and each row's score, unless the inliers are safe."""

    def limit(self, path: Path) -> Path:
        """The part of a path from the trimmed masses that keeps within the limit."""


@dataclass(frozen=True)
class Outcome:
    """The final `masses`, and the mass of the groups that stand `apart`."""

    masses: Array
    apart: float
    stop_reason: str


def reweight(problem: Problem) -> Outcome:
    """Each row's mass in a fit that neither groups nor smooth tails can move far."""
    allowance, masses = problem.allowance, problem.inliers
    if not allowance.bad:
        return Outcome(masses, 0.0, "no_bad_rows_allowed")

    apart, covered = _remove_groups(problem)
    masses = problem.inliers
    if trimmed := problem.trim():
        start, scores = trimmed
        masses = problem.limit(Path.by_score(start, problem.inliers, scores)).end

    if not covered:
        reason = "too_many_outliers"
    elif not np.array_equal(masses, problem.inliers):
        reason = "shift_limited"
    else:
        reason = "outliers_removed" if apart else "nothing_detectable"
    return Outcome(masses, apart, reason)


def _remove_groups(problem: Problem) -> tuple[float, bool]:
    """The mass of the groups, with any too large to remove, and if ε covers it."""
    allowance, exact = problem.allowance, False
    while True:
        lost, oversize = allowance.total - problem.inliers.sum(), 0.0
        for group in problem.groups():
            mass = float(problem.inliers @ group.rows)
            large = not allowance.covers(lost + mass, exactly=group.exact)
            # Unless it is plain, one that is too large for ε is a kind of good row.
            if not mass or (large and not group.plain) or not problem.is_harmful(group):
                continue
            if large and allowance.total - lost - mass < allowance.floor:
                oversize = max(oversize, mass)
                continue
            problem.remove(group)
            exact |= group.exact
            break
        else:
            covered = allowance.covers(lost, exactly=exact) and not oversize
            return lost + oversize, covered
