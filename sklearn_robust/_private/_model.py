"""Private stochastic convex optimization, from raw columns to coefficients.

    w ← project(w − rate · private mean of the rows' clipped gradients)

This is the descent of Kamath, Liu and Zhang, "Improved Rates for Differentially Private
Stochastic Convex Optimization with Heavy-Tailed Data". Around it, the columns are
standardized and whitened, and the model is calibrated and judged. Every look at the
rows goes through the ledger, and `doc/privacy.md` proves each one.
"""

from dataclasses import dataclass, replace
from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._rows import Threads, as_rows
from .._sco import Classification, Frame, Huber, Loss, Penalty, Tweedie, descend
from .._typing import Array
from ..privacy._internal import Ledger
from ._calibration import (
    Baseline,
    Quality,
    private_baseline,
    private_level,
    private_quality,
    target_baseline,
)
from ._descent import Objective, Panel, PrivateGradient, plan
from ._inference import private_inference
from ._releases import MAX_MOMENT_WIDTH, Ball
from ._shares import SHARES
from ._shuffled import Shuffled
from ._sources import Sources
from ._standardization import (
    Columns,
    Features,
    ModelSettings,
    Target,
    private_columns,
    target_units,
)
from ._units import WIDE

# A few far rows can't sway a private fit, and a log link would explode on them. So it
# predicts no more than this many of the target's deviations over its mean.
FARTHEST_PREDICTION = 20
# With a smaller share of the labels among the classes, some are likely misspelt.
LEAST_LABELLED = 0.9


class PrivateModel(NamedTuple):
    """Each output's `terms`, with the intercept first. `problems` says what to warn of.

    `intervals` holds each term's middle and standard error. All is released, but for
    the rows and their weights in `columns`.
    """

    terms: Array
    intervals: Array
    columns: Columns
    radius: float | None
    n_iter: int
    quality: Quality
    largest_raw: float
    problems: dict[str, Any]


def private_model(
    data: Shuffled,
    features: Features,
    y: Array,
    weights: Array,
    loss: Loss,
    ledger: Ledger,
    settings: ModelSettings,
    threads: Threads,
) -> PrivateModel:
    """Spend all that is left on one model. Its targets and weights are shuffled too."""
    X, settings = features.of(data.table), features.settings(settings)
    sources, people = data.sources, data.people
    poison = sources.epsilon if sources else settings.contamination
    # Until the descent, one random row stands for each person.
    rows, own = as_rows(data.units(X), threads, precise=True), data.units(y)
    weights = weights / weights.mean()
    target, frame = _framed(own * data.units(weights), loss, ledger, settings, poison)
    k = loss.n_classes if isinstance(loss, Classification) else 0
    columns = private_columns(
        rows, own, target, k, ledger, settings, poison, not sources
    )

    loss = Huber(frame.slope) if isinstance(loss, Huber) else loss
    panel, kept = Panel.of(people, X, columns) if people else None, columns.kept
    weights = weights if people else weights * kept.weights
    objective = Objective(columns.design, y, weights, kept.n_kept, loss, frame, panel)
    if settings.bare:
        baseline = Baseline(np.zeros(loss.n_outputs))
    elif isinstance(loss, Classification):
        baseline = private_baseline(own, loss, frame.slope, ledger)
    else:
        baseline = target_baseline(objective, target)
    return _Fit(objective, baseline, columns, target, sources, ledger, settings).run()


def _framed(
    y: Array, loss: Loss, ledger: Ledger, settings: ModelSettings, poison: float
) -> tuple[Target, Frame]:
    """The target's units, and the frame in which the loss has a curvature near 1."""
    if settings.bare:
        return Target(), Frame()
    target = Target()
    if not isinstance(loss, Classification):
        target = target_units(y, ledger, poison, centered=settings.fit_intercept)
    frame = loss.frame(target.center, target.scale)
    return target, frame if settings.fit_intercept else replace(frame, start=0.0)


@dataclass(frozen=True)
class _Fit:
    """From a standardized objective to a model: descend, infer, and judge."""

    objective: Objective
    baseline: Baseline
    columns: Columns
    target: Target
    sources: Sources | None
    ledger: Ledger
    settings: ModelSettings

    def run(self) -> PrivateModel:
        ledger, settings, quality = self.ledger, self.settings, Quality()
        point = self._start(self.baseline.constant)
        infers = settings.inference and point.size <= MAX_MOMENT_WIDTH
        inferring = infers * SHARES["inference"] * ledger.left
        # Descent's noise grows with its entries, so a wide model can spare less.
        part = max(SHARES["judging"] * min(sqrt(WIDE / point.size), 1), SHARES["rough"])
        judging = 0 if settings.bare else part * (ledger.left - inferring)
        with ledger.reserving(judging):
            with ledger.reserving(inferring):
                point, radius, n_iter = self._descend(point)
            terms = self._terms(point)
            intervals = np.array([terms, np.full_like(terms, np.inf)])
            if infers:
                point, intervals = self._infer(point)
        if not settings.bare:
            point, quality = self._judge(point)
        problems = {
            "labels": self.baseline.labelled < LEAST_LABELLED,
            **self.columns.problems,
            "target": self.target.lost,
            "quality": quality.inconclusive,
        }
        found = self.columns, radius, n_iter, quality, self._largest_raw, problems
        return PrivateModel(self._terms(point), intervals, *found)

    def _descend(self, start: Array) -> tuple[Array, float | None, int]:
        """The point that descent reaches, its last clip radius, and its steps."""
        objective, ledger, settings = self.objective, self.ledger, self.settings
        ball = Ball(settings.clip, start.size)
        schedule, radius = plan(objective.design.rows.n, ball, ledger, settings)
        oracle = PrivateGradient(
            objective, ledger, ball, radius, settings.scheduled, self.sources
        )
        point, n_iter = descend(oracle, start, schedule, self._penalty())
        return point, oracle.radius, n_iter

    def _infer(self, point: Array) -> tuple[Array, Array]:
        """Take one more step, with next to no clipping, for the intervals."""
        point, shape = point - point.mean(axis=0) * (len(point) > 1), point.shape
        found = private_inference(self.objective, point, self.ledger)
        middles = self._terms(point + found.step.reshape(shape))
        errors = found.standard_errors(self._added_terms)
        if not self.settings.penalised:
            point = point + found.trusted.reshape(shape)
        return point, np.array([middles, np.where(self.target.lost, np.inf, errors)])

    def _judge(self, point: Array) -> tuple[Array, Quality]:
        """Set the predictions' level and spread right, and release the quality."""
        objective, baseline, settings = self.objective, self.baseline, self.settings
        sources, loss = self.sources, objective.loss
        raw = np.minimum(objective.predict(point), self._largest_raw)
        constant = np.nan_to_num(baseline.constant) * settings.fit_intercept
        # Poison that the filter missed would sway a mean that is clipped so far out.
        poisoned = sources or settings.contamination
        if settings.fit_intercept and not poisoned:
            size = self._size(point, constant)
            shift, constant = private_level(objective, baseline, raw, size, self.ledger)
            point, raw = point + objective.point(shift), raw + shift[:, None]
        if sources:
            weights = objective.weights * sources.trust[sources.codes]
            objective = replace(objective, weights=weights, size=sources.n_trusted)
        # Poison, or a log link's far rows, would decide a stretch. One over 1 would
        # undo a penalty, or a classifier's base rates.
        most = 1 if settings.penalised or isinstance(loss, Classification) else 2
        rigid = poisoned or settings.papers or isinstance(loss, Tweedie)
        model = raw, self._size(point, constant), None if rigid else most
        baseline, start = baseline._replace(constant=constant), self._start(constant)
        quality = private_quality(objective, baseline, *model, self.ledger)
        return start + quality.stretch * (point - start), quality

    def _start(self, constant: Array) -> Array:
        """The point that predicts a constant, if there is an intercept."""
        start = self.objective.frame.start
        return self.objective.point(np.nan_to_num(constant) - start)

    def _size(self, point: Array, constant: Array) -> float:
        """About how far a point's predictions are from a constant, in its frame."""
        return min(float(np.linalg.norm(point - self._start(constant))), 1)

    def _terms(self, point: Array) -> Array:
        """Each output's intercept and coefficients, in the units of X and y."""
        terms = self._added_terms(point)[0]
        terms[:, 0] += self.objective.frame.start
        return np.nan_to_num(terms)

    def _added_terms(self, moves: Array) -> Array:
        """What each of some flattened moves of a point adds to its terms."""
        design, reach = self.objective.design, self.objective.frame.reach
        center, scale = self.columns.center, self.columns.scale
        coef, offsets = design.basis.coefficients(moves.reshape(-1, design.width))
        coef = np.nan_to_num(np.where(scale > 0, coef * (reach / scale), 0))
        terms = np.column_stack([reach * offsets - coef @ center, coef])
        return terms.reshape(-1, self.objective.loss.n_outputs, 1 + len(scale))

    @property
    def _largest_raw(self) -> float:
        if not isinstance(self.objective.loss, Tweedie):
            return np.inf
        farthest = abs(self.target.center) + FARTHEST_PREDICTION * self.target.scale
        farthest = np.inf if self.settings.bare or self.target.lost else farthest
        return log(min(farthest, np.finfo(float).max / 2))

    def _penalty(self) -> Penalty:
        """The user's penalty and ball, in the units of the descent."""
        basis, frame = self.objective.design.basis, self.objective.frame
        scale, settings = self.columns.scale, self.settings
        log_units = np.where(scale > 0, np.log(frame.reach) - np.log(scale), -np.inf)
        log_strength = np.log(settings.alpha) - log(frame.reach) - log(frame.slope)
        if basis.columns is not None:
            log_units = log_units[basis.columns]
        if basis.intercept:
            log_units = np.append(-np.inf, log_units)
        return Penalty(log_units, basis.whitener, log_strength, settings.radius)
