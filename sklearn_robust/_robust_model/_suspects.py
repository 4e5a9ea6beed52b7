"""Where to look for poison: in the rows themselves, and in their gradients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._robust_mean._algorithm import estimate
from .._robust_mean._assumptions import Assumptions
from .._robust_mean._columns import medians_and_scales, scale_sample_size
from .._robust_mean._groups import EVIDENCE
from .._robust_mean._metric import Metric, plain, robustly_scaled
from .._robust_mean._prune import PRUNING_RADIUS
from .._rows import Rows
from .._rows._entries import Block, map_entries, with_column
from .._sco._design import Design
from .._sco._losses import Classification, Logistic, predicted_labels
from .._sco._solver import Fit, Problem, solve
from .._typing import Array
from ..sdp._engine import Engine
from ._harm import HARMLESS, Suspects
from ._ties import is_mostly_tied, plainly_scaled, rare_targets
from ._wrong_labels import wrong_labels

# Its tails decide a linear model more than they do a mean, so trimming costs it more.
MAX_SHIFT = 4.0
# Entries of the working copies are cut to this, which is remote and safe in float32.
REMOTE = 1e15
# All the poison may sit in one class, but no mean can be robust to much more than this.
MAX_EPSILON = 0.4
# In fewer rows than this, nothing can be told to stand apart.
MIN_ROWS = 10
# Suspects are told apart by direction into this many groups, each worth a refit.
MAX_GROUPS = 5
# The wary fit drops this many times ε. It need only be near, so it takes a rough SDP
# solve on a sample of this many rows, or this many for each column.
WARINESS, WARY_TOL, WARY_ITER = 1.5, 0.1, 15
WARY_ROWS, WARY_ROWS_PER_COLUMN = 20_000, 50
# A sample of this many rows, or this many for each column, shows any group that isn't
# tiny. It is looked at first if the rows would fill this many samples.
SAMPLE_ROWS, SAMPLE_ROWS_PER_COLUMN, MIN_SAMPLES = 20_000, 100, 3
# A classifier's row counts as having a gradient if its slope is at least this.
ACTIVE_SLOPE = 0.02
# From this many columns on, a tight cluster shows best in the directions of the rows.
MANY_COLUMNS = 16
# Honest residuals are often skewed, so a share s of the rows that stands out only there
# may add this many times s to the risk.
SKEW_DOUBT = 2.0
# Wrong labels are first sought with this many times the usual penalty, under which a
# classifier can't bend to fit them. This many refits then confirm them.
STIFFENING, LABEL_ROUNDS = 10.0, 3
# No real table is quite logistic. Most clean ones gain under this much log-likelihood
# a row from the freedom to call labels wrong.
MISFIT = 0.025


@dataclass
class Screen:
    """Runs the SDP core on views of the rows that are still `alive`.

    `overwhelmed` records that it met more bad rows than ε allows.
    """

    problem: Problem
    epsilon: float
    rng: np.random.Generator
    overwhelmed: bool = False

    @property
    def _classifying(self) -> bool:
        return isinstance(self.problem.loss, Classification)

    @cached_property
    def _dithered(self) -> Problem:
        """The problem with a count's steps filled in, or they would pass for gaps."""
        y = self.problem.y
        if self._classifying:
            return self.problem
        values, counts = np.unique(y, return_counts=True)
        gaps = np.diff(values).repeat(np.minimum(counts[1:], counts[:-1]))
        step = np.median(gaps) if len(gaps) else 0.0
        return replace(self.problem, y=y + step * self.rng.uniform(-0.5, 0.5, len(y)))

    @cached_property
    def _target(self) -> Array:
        """The target in robust units. Within a class it is constant."""
        y = self.problem.y
        if self._classifying:
            return np.zeros(len(y))
        middle, spread = medians_and_scales(Rows(y[:, None]), self.epsilon, self.rng)
        return (self._dithered.y - middle) / spread

    def near(self, most: float) -> Array:
        """The mask without the rows, at most `most`, too remote for any fit."""
        sizes, n = np.hypot(self.problem.rows.norms(), self._target), len(self._target)
        remote = sizes > PRUNING_RADIUS * np.sqrt(n * len(self.problem.stiffness))
        return ~remote | (np.count_nonzero(remote) > most)

    def by_rows(self, alive: Array) -> Iterator[Suspects]:
        """Suspects by features and target. Far rows can bend a fit to hide them."""
        y = self._target
        for index, epsilon in self._populations(alive):
            rows = self.problem.rows.take(index)
            rows = rows.mapped(_with_target, rows.d + 1, y[index])
            assumed = Assumptions(n_scaling=scale_sample_size(rows, epsilon))
            metric = robustly_scaled(rows, epsilon, self.rng)
            found = list(self._suspects(index, rows, metric, assumed, epsilon))
            if not (found or self._classifying) and rows.d <= MANY_COLUMNS:
                # Poison can set a tied column's robust scale, so try the plain one too.
                metric = plainly_scaled(rows, metric.center)
                found = list(self._suspects(index, rows, metric, assumed, epsilon))
            yield from found

    def by_gradients(self, alive: Array, fit: Fit) -> Iterator[Suspects]:
        """Suspects by their gradients, directions, and residuals or labels."""
        if self._classifying:
            yield from self._by_labels(alive)
        else:
            fit = self._wary(self.problem, alive, fit)
        slopes = _slopes(self._dithered, fit)
        if self._classifying:
            # Most rows are on the right side and don't pull, so they are no measure.
            pulls = np.abs(slopes).max(axis=0) * self.problem.frame.slope
            alive = alive & (pulls >= ACTIVE_SLOPE)
        lengths = Design(self.problem.rows.divided_by(fit.spreads), fit.basis).lengths
        views = [slopes]
        if self.problem.rows.d >= MANY_COLUMNS:
            views.append(1 / np.maximum(lengths, 1 / REMOTE)[None])
        for index, epsilon in self._populations(alive):
            for factors in views:
                if self._worth_a_look(index, fit, factors, lengths, epsilon):
                    yield from self._in_gradients(index, fit, factors, epsilon)
            # When most targets are one value, the others' residuals all stand apart.
            if not (self._classifying or is_mostly_tied(self.problem.y)):
                for group in self._heavy(index, Rows(slopes[:, index].T), epsilon):
                    yield replace(group, doubt=SKEW_DOUBT * group.lost.mean())

    def _worth_a_look(
        self, index: Array, fit: Fit, slopes: Array, lengths: Array, epsilon: float
    ) -> bool:
        """False for many rows whose sample is clean, and hides no pull that matters."""
        size = max(SAMPLE_ROWS, SAMPLE_ROWS_PER_COLUMN * fit.model.size)
        if len(index) < MIN_SAMPLES * size:
            return True
        sample = np.sort(self.rng.choice(index, size, replace=False))
        pulls = lengths * np.linalg.norm(slopes, axis=0)
        unseen = pulls[index] @ (pulls[index] > pulls[sample].max()) / len(index)
        if unseen**2 > HARMLESS * np.mean(pulls[sample] ** 2) / fit.model.size:
            return True
        return any(self._in_gradients(sample, fit, slopes, epsilon))

    def _in_gradients(
        self, index: Array, fit: Fit, slopes: Array, epsilon: float
    ) -> Iterator[Suspects]:
        rows = _gradients(self.problem.rows.take(index), fit, slopes[:, index])
        return self._heavy(index, rows, epsilon)

    def _heavy(self, index: Array, rows: Rows, epsilon: float) -> Iterator[Suspects]:
        metric = plain(rows, epsilon, self.rng)
        return self._suspects(index, rows, metric, Assumptions(), epsilon)

    def _by_labels(self, alive: Array) -> Iterator[Suspects]:
        assert isinstance(self.problem.loss, Classification)
        # Whatever the user's model, this one is calibrated and well penalised.
        loss, n = Logistic(self.problem.loss.n_classes), np.count_nonzero(alive)
        frame, intercept = loss.frame(0, 1), self.problem.intercept
        stiffness = np.full(len(self.problem.stiffness), frame.reach / frame.slope / n)
        stiffness = np.maximum(stiffness, self.problem.stiffness)
        stiffness[: int(intercept)] = 0
        problem = replace(self.problem, loss=loss, frame=frame, stiffness=stiffness)
        stiff = replace(problem, stiffness=STIFFENING * stiffness)
        fit = self._wary(stiff, alive, solve(stiff, alive * 1.0))
        part, lost = problem.take(np.flatnonzero(alive)), np.zeros(len(alive))
        lost[alive] = predicted_labels(part.raw(fit.model)) != part.y
        for _ in range(LABEL_ROUNDS):
            fit = solve(problem, alive - lost, fit)
            lost[alive], evidence = wrong_labels(part.y, part.raw(fit.model))
            if not lost.any():
                return
        if evidence > max(EVIDENCE, MISFIT * n) and lost.mean() <= 2 * self.epsilon:
            yield Suspects(lost, by_label=True)

    def _wary(self, problem: Problem, alive: Array, fit: Fit) -> Fit:
        """The fit with the SDP's weights for the gradients, and all of ε spent."""
        size = max(WARY_ROWS, WARY_ROWS_PER_COLUMN * fit.model.size)
        sample = alive & (self.rng.random(len(alive)) * len(alive) < size)
        shares, slopes = sample * 1.0, _slopes(problem, fit)
        for index, _ in self._populations(sample):
            rows = _gradients(problem.rows.take(index), fit, slopes[:, index])
            keep = (1 - min(WARINESS * self.epsilon, 0.5)) * rows.n
            found = Engine(rows, "auto", self.rng).solve(keep, WARY_TOL, WARY_ITER)
            shares[index] = found.weights / found.weights.max()
        return solve(problem, shares, fit)

    def _populations(self, mask: Array) -> Iterator[tuple[Array, float]]:
        """The rows to be judged together, and the share that may be bad."""
        labels = self.problem.y
        if not self._classifying:
            labels = rare_targets(labels)
        for label in np.unique(labels):
            index = np.flatnonzero(mask & (labels == label))
            if len(index) >= MIN_ROWS:
                share = self.epsilon * (len(mask) / len(index))
                yield index, min(share, max(MAX_EPSILON, self.epsilon))

    def _suspects(
        self,
        index: Array,
        rows: Rows,
        metric: Metric,
        assumed: Assumptions,
        epsilon: float,
    ) -> Iterator[Suspects]:
        assumed = replace(assumed, suspicious=True)  # `judge` tells which do harm
        found = estimate(
            rows, metric, epsilon, assumed, max_shift=MAX_SHIFT, rng=self.rng
        )
        # Too many stood apart to remove. In residuals, that may be a two-valued target.
        if assumed.n_scaling is not None:
            self.overwhelmed |= found.n_apart > 2 * epsilon * rows.n + 1
        losses = 1 - found.shares
        if not losses.any():
            return
        accused = np.flatnonzero(losses)
        kinds = found.groups[accused]
        ranks = np.argsort(np.argsort(-np.bincount(kinds), kind="stable"))
        groups = np.minimum(ranks[kinds], MAX_GROUPS - 1)
        for group in np.unique(groups):
            lost, members = np.zeros(self.problem.rows.n), accused[groups == group]
            lost[index[members]] = losses[members]
            yield Suspects(lost)


def _slopes(problem: Problem, fit: Fit) -> Array:
    with np.errstate(all="ignore"):
        slopes = fit.loss.slopes(problem.y, problem.raw(fit.model))
        return _cut(slopes / problem.frame.slope)


def _gradients(rows: Rows, fit: Fit, slopes: Array) -> Rows:
    """The gradients in the fit's round basis, where their length is their influence."""
    gradients = fit.basis.gradients
    return rows.divided_by(fit.spreads).mapped(
        lambda Y, own: _cut(gradients(Y, own)), len(slopes) * fit.model.shape[1], slopes
    )


def _cut(Y: Block) -> Block:
    return map_entries(Y, lambda entries: np.fmin(entries, REMOTE).clip(-REMOTE))


def _with_target(Y: Block, y: Array) -> Block:
    return _cut(with_column(Y, y))
