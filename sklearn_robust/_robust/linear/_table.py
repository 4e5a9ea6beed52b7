"""The rows of a robust model: standardized robustly, with repeats merged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._rows import LARGEST, Rows
from ..._sco import Classification, Fit, Huber, KnownLoss, Problem, Tweedie, solve
from ..._typing import Array
from ...sdp._internal import order_statistic
from ..columns import Columns

# The trimmed fit needs only a sample of about this many entries.
SAMPLE_ENTRIES = 2**19


@dataclass(frozen=True)
class Table:
    """Distinct rows, and how many independent ones each counts as.

    `steps` are those of the tied columns, in the problem's units. `target` is what the
    column stage made of a regression's target.
    """

    problem: Problem
    masses: Array
    epsilon: float
    steps: Array
    target: Columns | None

    @cached_property
    def total(self) -> float:
        return float(self.masses.sum())

    @property
    def bad(self) -> int:
        """The mass that may be bad: ε of it, rounded down to whole rows."""
        return int(round(self.epsilon * self.total, 6))

    @property
    def classifying(self) -> bool:
        return isinstance(self.problem.loss, Classification)

    @cached_property
    def strata(self) -> list[Array]:
        """The positions of each class, or of all rows."""
        labels = self.problem.y * self.classifying
        return [np.flatnonzero(labels == label) for label in np.unique(labels)]

    @cached_property
    def caps(self) -> Array | None:
        return None if (self.masses == 1).all() else self.masses

    def quantile(self, values: Array, share: float) -> float:
        """The least value with this share of the mass at or under it."""
        return order_statistic(values, share * self.total, self.caps)

    def without_highest(self, scores: Array, mass: float) -> Array:
        """Each row's share of full weight once a mass is trimmed. Ties share alike."""
        cut = self.quantile(scores, 1 - mass / self.total)
        shares, tied = (scores < cut) * 1.0, scores == cut
        left = self.total - mass - self.masses @ shares
        shares[tied] = round(float(left / (self.masses @ tied)), 9)
        return shares

    def mean(self, values: Array, shares: Array) -> float:
        """Over the rows with some weight, whatever the others' values are."""
        weights = self.masses * shares
        return float(weights @ np.where(shares > 0, values, 0) / weights.sum())

    def fit(self, shares: Array, start: Fit | None = None) -> Fit:
        """A rough ordinary fit, with these shares of full weight."""
        return solve(self.problem, self.masses * shares, start)

    def losses(self, loss: KnownLoss, raw: Array) -> Array:
        """Each row's loss at some predictions, finite even if they are wild."""
        with np.errstate(all="ignore"):
            values = loss.values(self.problem.y, raw, self.problem.frame)
        return np.fmin(values, LARGEST**2).clip(0)

    def floor(self, loss: KnownLoss) -> float:
        """The risk that a tied target counts as having, even if its tie fits exactly.

        A share p of rows at another level adds up to about p times this at the tie.
        """
        if self.target is None or not self.target.grain[0]:
            return 0.0
        return 2 * self._miss(loss, self.target.scale)

    def resolution(self, loss: KnownLoss) -> float:
        """The loss of a step between the target's levels: about 0 if it has none."""
        if self.target is None:
            return 0.0
        offsets = np.abs(self.problem.y - self.target.center)
        return self._miss(loss, offsets[offsets > 0].min()) if offsets.any() else 0.0

    def _miss(self, loss: KnownLoss, excess: Array) -> float:
        """The loss of the median target, if its prediction is too high by so much."""
        assert self.target is not None
        y, high = self.target.center, self.target.center + excess
        raw = np.log(high) if isinstance(loss, Tweedie) else high
        return float(loss.values(y, raw[None], self.problem.frame)[0])

    def take(self, index: Array) -> Self:
        """The table of some rows."""
        return replace(
            self, problem=self.problem.take(index), masses=self.masses[index]
        )

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Self, Array]:
        """The table of at most `size` random rows, and their positions."""
        index, masses = np.arange(len(self.masses)), self.masses
        if size < len(index):
            drawn = replace(self.problem.rows, caps=self.caps).draw(size, rng)
            index, masses = np.unique(drawn, return_counts=True)
        problem = self.problem.take(index).gathered()
        return replace(self, problem=problem, masses=masses * 1.0), index


def as_counts(weights: Array) -> Array:
    """Whole weights are repeats. Others sum to Kish's effective number of rows."""
    if (weights % 1 == 0).all():
        return weights
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))


def standardized(
    raw: Rows,
    y: Array,
    loss: KnownLoss,
    columns: Columns,
    target: Columns | None,
    alpha: float | None,
    intercept: bool,
) -> Problem:
    """The problem in robust units. Its penalty is the user's, or else 1 in these."""
    center, scale = columns.center, columns.scale
    middle, spread = np.zeros(1), np.ones(1)
    if target is not None:
        middle, spread = target.center, target.scale
        with np.errstate(over="ignore"):
            y = y.clip(middle - LARGEST * spread, middle + LARGEST * spread)
    if not intercept:
        center, scale = np.zeros(raw.d), np.hypot(center, scale)
    frame = loss.frame(float(middle[0]), float(spread[0]))
    if not intercept:
        frame = replace(frame, start=0.0)
    if isinstance(loss, Huber):
        loss = Huber(frame.slope)
    alpha, unit = (1.0, np.ones(raw.d)) if alpha is None else (alpha, scale)
    with np.errstate(over="ignore"):
        alphas = alpha * (frame.reach / frame.slope) / unit / unit
    alphas = np.append(np.zeros(int(intercept)), np.minimum(alphas, LARGEST))
    rows = replace(raw, caps=None).centered(center).divided_by(scale).clipped(LARGEST)
    return Problem(rows, y, loss, frame, intercept, alphas)


def merged(table: Table, rng: np.random.Generator) -> tuple[Table, Array]:
    """The table of distinct rows, and each row's position in it.

    Rows that are all repeated say no more than one copy does, so the least count is 1.
    """
    problem = table.problem
    # Not a matrix product, whose rounding depends on where a row lies in its block.
    line = rng.standard_normal(problem.rows.d)
    keys = problem.rows.map_rows(lambda Y: (Y * line).sum(axis=1))
    if len(np.unique(keys)) < len(keys):  # or else the targets needn't be sorted
        keys = keys + 1j * problem.y
    _, index, places = np.unique(keys, return_index=True, return_inverse=True)
    # The keys' order makes even the rounding the same for any order of the rows. But
    # many rows are quicker to read as they are stored.
    if len(keys) * problem.rows.d > SAMPLE_ENTRIES:
        index, places = np.sort(index), index.argsort().argsort()[places]
    masses = np.bincount(places, table.masses)
    problem = problem.take(index).gathered()
    return replace(table, problem=problem, masses=masses / max(masses.min(), 1)), places
