"""The trimmed fit, which no ε share of rows can lead far astray.

A *rival* of a model f is a model g that fits the bulk of the rows better. Its *gain* is
the mean of ℓᵢ(f) − ℓᵢ(g) without the ε highest and the ε lowest terms, as in Oliveira
and Resende, "Trimmed sample means for robust uniform mean estimation and regression".
Bad rows can neither make nor hide such a gain. The rows trimmed are those with the
largest gradients, at the best rival, along g − f.

The top of the gradients' spectrum would not do for g − f. A far cluster bends the fit
and the whitening, until its own gradients look ordinary.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._sco import Basis, Design, Fit
from ..._typing import Array
from ...sdp._internal import order_statistic
from ..loop import Settings
from ._leverage import Bulk
from ._table import Table

# The second round finds what the first one's fit hid. More gain nothing on real tables.
ROUNDS = 2
# So many probes all but surely put one in a cluster of ε, and the best few are starts.
PROBES, CLUSTERS = 48, 3
# How many of the best rivals take each further step.
SURVIVORS = 4, 2, 1


@dataclass(frozen=True)
class Fitted:
    """A fit, with its predictions and losses on a table's rows."""

    table: Table
    fit: Fit

    @cached_property
    def raw(self) -> Array:
        return self.table.problem.raw(self.fit.model)

    @cached_property
    def losses(self) -> Array:
        return self.table.losses(self.fit.loss, self.raw)


@dataclass(frozen=True)
class Trimmed(Fitted):
    """A trimmed fit, and the `directions` that its best rivals took."""

    directions: list[Array]

    @cached_property
    def positions(self) -> list[Array]:
        """Where the rows lie along each direction."""
        design = Design(self.table.problem.rows, Basis(self.table.problem.intercept))
        return np.split(
            design.predict(np.vstack(self.directions)), len(self.directions)
        )

    @cached_property
    def leverages(self) -> Array:
        return np.linalg.norm(np.vstack(self.positions), axis=0)


def trim(
    table: Table, shares: Array, bulk: Bulk, start: Fit, settings: Settings
) -> Trimmed:
    """Fit with a ridge, from Mallows's shares of full weight, and spend ε."""
    ridged = bulk.ridged(table, shares)
    fit, directions = ridged.fit(shares, start), []
    for number in range(min(ROUNDS, settings.max_iter)):
        directions.append(Search(ridged, fit, shares).best())
        rival = Trimmed(
            table, replace(fit, model=fit.model + directions[-1]), directions
        )
        kept = shares * trimmed_shares(table, np.sqrt(rival.losses) * rival.leverages)
        ridged = bulk.ridged(table, kept)
        fit = ridged.fit(kept, fit)
        settings.progress(f"round {number + 1}: trimmed the gradients")

    # A ridge also hides a real signal in the difference of two correlated columns.
    held = Trimmed(table, fit, directions)
    free = bulk.ridged(table, kept, everywhere=False).fit(kept, fit)
    losses = Fitted(table, replace(fit, model=free.model)).losses
    inner = without_extremes(table, held.losses - losses)
    gain = table.mean(held.losses - losses, inner)
    real = gain > table.epsilon / 2 * table.mean(held.losses, inner)
    return replace(held, fit=free) if real else held


def without_extremes(table: Table, gains: Array) -> Array:
    """The rows' shares without the ε highest gains and the ε lowest."""
    highest = min(table.bad, table.total / 4)
    return table.without_highest(gains, highest) * table.without_highest(
        -gains, table.bad
    )


def trimmed_shares(table: Table, scores: Array) -> Array:
    """Without the ε highest scores, but with the lower half of every stratum."""
    scores = scores.copy()
    for index in table.strata:
        own = scores[index]
        middle = order_statistic(
            own, table.masses[index].sum() / 2, table.masses[index]
        )
        scores[index] = own * (own > middle)
    return np.maximum(table.without_highest(scores, table.bad), scores == 0)


@dataclass(frozen=True)
class Rival:
    """A `move` from the fit, and its `changes` to the predictions.

    Its `bulk` is the rows that it descends on, and `gain` is what those gain by it.
    """

    move: Array
    changes: Array
    bulk: Array
    gain: float = 0.0


@dataclass(frozen=True)
class Search(Fitted):
    """The search for a fit's best rival, among rows with these `shares` of weight."""

    shares: Array

    @np.errstate(over="ignore", invalid="ignore")  # a wild rival simply loses
    def best(self) -> Array:
        """The change to the model. Trim and descend in turns, from many starts."""
        bulks = (self.table.without_highest(s, self.table.bad) for s in self._starts())
        rivals = [Rival(0 * self.fit.model, 0 * self.raw, bulk) for bulk in bulks]
        for count in (*SURVIVORS, 1):
            rivals = sorted(self._stepped(rivals), key=lambda r: -r.gain)[:count]
        return rivals[0].move

    @cached_property
    def _weights(self) -> Array:
        return self.table.masses * self.shares / (self.table.masses @ self.shares)

    def _slopes(self, changes: Array | float, bulk: Array) -> Array:
        problem = self.table.problem
        slopes = self.fit.loss.slopes(problem.y, self.raw + changes)
        return np.where(bulk > 0, slopes * (bulk / problem.frame.slope), 0)

    def _starts(self) -> list[Array]:
        """Scores whose highest rows might be the bad ones."""
        problem, fit, weights = self.table.problem, self.fit, self._weights
        leverages = Design(problem.rows.divided_by(fit.spreads), fit.basis).lengths ** 2
        slopes = self._slopes(0, self.shares)
        signal = self.raw - self.raw @ weights[:, None]
        along = np.vecdot(slopes.T, signal.T)
        starts = [slopes[0], -slopes[0], along, -along, self.shares * leverages]
        starts += [leverages * np.vecdot(slopes.T, slopes.T)]
        starts += [self.shares * np.vecdot(signal.T, signal.T)]
        return [*starts, *self._clusters(leverages, slopes)]

    def _clusters(self, leverages: Array, slopes: Array) -> Array:
        """Each row's nearness to the probes that lie in the tightest far clusters.

        A fit passes through such a cluster, so that no other score shows it.
        """
        table, problem, weights = self.table, self.table.problem, self._weights
        # Evenly spaced by leverage, so that neither a seed nor the rows' order matters.
        order, marks = np.argsort(leverages), (np.arange(PROBES) + 1 / 2) / PROBES
        probes = order[np.searchsorted(np.cumsum(weights[order]), marks)]
        points = self.fit.whiten(problem.take(probes).gradient(np.eye(PROBES)))
        slopes = slopes / (np.sqrt(np.sum(slopes**2 @ weights)) or 1)
        products = problem.change(self.fit.unwhiten(points)) / problem.frame.reach
        products += slopes[:, probes].T @ slopes
        squares = leverages + np.vecdot(slopes.T, slopes.T)
        distances = squares + squares[probes, None] - 2 * products
        radii = [table.quantile(own, table.epsilon / 2) for own in distances]
        return -distances[np.argsort(radii / squares[probes])[:CLUSTERS]]

    def _stepped(self, rivals: list[Rival]) -> Iterator[Rival]:
        """Each after a step of steepest descent, from two passes for them all."""
        problem, fit = self.table.problem, self.fit
        slopes = [self._slopes(r.changes, r.bulk * self._weights) for r in rivals]
        models = np.vstack([fit.model + rival.move for rival in rivals])
        gradients = problem.gradient(np.vstack(slopes)) + problem.alphas * models
        moves = -fit.unwhiten(fit.whiten(gradients))
        parts = gradients, moves, problem.change(moves)
        return map(
            self._step, rivals, slopes, *(np.split(a, len(rivals)) for a in parts)
        )

    def _step(
        self, rival: Rival, slopes: Array, gradient: Array, move: Array, changes: Array
    ) -> Rival:
        """Go along a move by the secant rule's length, and trim again."""
        table, problem, fit = self.table, self.table.problem, self.fit
        bend = (
            self._slopes(rival.changes + changes, rival.bulk * self._weights) - slopes
        )
        curvature = np.vdot(bend, changes) / problem.frame.reach
        curvature += np.sum(problem.alphas * move**2)
        length = np.vdot(gradient, -move) / curvature if curvature > 0 else 0.0
        move, changes = rival.move + length * move, rival.changes + length * changes
        gains = self.losses - table.losses(fit.loss, self.raw + changes)
        bulk = without_extremes(table, self.shares * gains)
        penalty = np.sum(problem.alphas * (fit.model + move) ** 2) / 2
        return Rival(move, changes, bulk, (self._weights * bulk) @ gains - penalty)
