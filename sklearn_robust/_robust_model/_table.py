"""The rows of a robust model: standardized robustly, with repeats merged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._robust_mean import medians_and_scales
from .._rows import LARGEST, Rows
from .._sco import Classification, Fit, Huber, KnownLoss, Problem, solve
from .._typing import Array
from ..sdp._internal import highest_kept

# On scaled columns, this penalty keeps separable classes' fit finite, and costs little.
AUTO_ALPHA = 0.001
# Fewer non-zero targets than this are spikes, and not events to be modelled.
MIN_EVENTS = 10
# The trimmed fit needs only a sample of about this many entries.
SAMPLE_ENTRIES = 2**19


@dataclass(frozen=True)
class Table:
    """Distinct rows, and how many independent ones each counts as."""

    problem: Problem
    masses: Array
    epsilon: float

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
    def rare_events(self) -> bool:
        """Whether a regression's targets are zero, but for too few to outvote ε."""
        events = self.masses @ (self.problem.y != 0)
        return not self.classifying and MIN_EVENTS <= events < 2 * self.bad

    @cached_property
    def strata(self) -> list[Array]:
        """The positions of each class, or of rare events and the rest, or of all."""
        y = self.problem.y
        labels = y if self.classifying else (y != 0) & self.rare_events
        return [np.flatnonzero(labels == label) for label in np.unique(labels)]

    @cached_property
    def caps(self) -> Array | None:
        return None if (self.masses == 1).all() else self.masses

    def quantile(self, values: Array, share: float) -> float:
        """The least value with this share of the mass at or under it."""
        return highest_kept(values, share * self.total, self.caps)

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
    epsilon: float,
    alpha: float | None,
    intercept: bool,
    rng: np.random.Generator,
) -> Problem:
    """The problem in robust units, with the penalty still that of the user's."""
    center, scale = medians_and_scales(raw, epsilon, rng)
    middle, spread = np.zeros(1), np.ones(1)
    if not isinstance(loss, Classification):
        target = Rows(y[:, None], caps=raw.caps)
        middle, spread = medians_and_scales(target, epsilon, rng)
        with np.errstate(over="ignore"):
            y = y.clip(middle - LARGEST * spread, middle + LARGEST * spread)
    if not intercept:
        center, scale = np.zeros(raw.d), np.hypot(center, scale)
    frame = loss.frame(float(middle[0]), float(spread[0]))
    if not intercept:
        frame = replace(frame, start=0.0)
    if isinstance(loss, Huber):
        loss = Huber(frame.slope)
    alpha, unit = (AUTO_ALPHA, np.ones(raw.d)) if alpha is None else (alpha, scale)
    with np.errstate(over="ignore"):
        alphas = alpha * (frame.reach / frame.slope) / unit / unit
    alphas = np.append(np.zeros(int(intercept)), np.minimum(alphas, LARGEST))
    rows = replace(raw, caps=None).about(center).divided_by(scale).within(LARGEST)
    return Problem(rows, y, loss, frame, intercept, alphas)


def merged(
    problem: Problem, counts: Array, epsilon: float, rng: np.random.Generator
) -> tuple[Table, Array]:
    """The table of distinct rows, and each row's position in it.

    Rows that are all repeated say no more than one copy does, so the least count is 1.
    """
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
    masses = np.bincount(places, counts)
    problem = problem.take(index).gathered()
    return Table(problem, masses / max(masses.min(), 1), epsilon), places
