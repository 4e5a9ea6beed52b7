"""Private stochastic convex optimization, from raw columns to coefficients.

    w ← project(w − rate · private mean of the rows' clipped gradients)

This is the descent of Kamath, Liu and Zhang, "Improved Rates for Differentially Private
Stochastic Convex Optimization with Heavy-Tailed Data". Around it, the columns are
standardized and whitened, and the model is calibrated and judged. Every look at the
rows goes through the ledger, and `doc/privacy.md` proves each one.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from .._rows import IncompleteRows, Rows, Threads, as_rows, bounded
from .._sco import (
    Basis,
    Classification,
    Design,
    Frame,
    Huber,
    Loss,
    Penalty,
    SquaredError,
    Tweedie,
    descend,
)
from .._typing import Array
from ..privacy._internal import Ledger
from ._calibration import Calibration
from ._clipping import Ball
from ._filter import Cut, private_filter, rescaled
from ._gradient import Panel, PrivateGradient
from ._inference import curvature_roots, private_inference
from ._moments import MAX_MOMENT_WIDTH
from ._plan import ModelSettings, n_steps, plan
from ._quality import Quality, private_quality
from ._sample import Sample
from ._shares import SHARES
from ._shuffled import Shuffled
from ._standardization import (
    Features,
    Screen,
    Target,
    counted,
    feature_units,
    filled,
    private_whitener,
    standardization,
    target_units,
    within_bounds,
)

# A few far rows can't sway a private fit, and a log link would explode on them. So it
# predicts no more than this many of the target's deviations over its mean.
FARTHEST_PREDICTION = 20
# With a smaller share of the labels among the classes, some are likely misspelt.
LEAST_LABELLED = 0.9


@dataclass(frozen=True)
class PrivateModel:
    """Released values only. `problems` names what the user should be told.

    `intervals` holds each term's middle and standard error, with the intercept's first.
    """

    coef: Array
    intercept: Array
    center: Array
    scale: Array
    screen: Screen
    cuts: list[Cut]
    radius: float
    n_iter: int
    quality: Quality
    largest_raw: float
    intervals: Array
    problems: list[str]


def private_model(
    data: Shuffled,
    features: Features,
    targets: Array,
    public_weights: Array,
    loss: Loss,
    ledger: Ledger,
    settings: ModelSettings,
    threads: Threads,
) -> PrivateModel:
    """Spend all that is left on one model. Its targets and weights are shuffled too."""
    X, settings = features.of(data.table), features.settings(settings)
    # Until the descent, one random row stands for each person.
    rows = as_rows(data.units(X), threads, precise=True)
    y, weights = data.units(targets), data.units(public_weights)
    weights, people, sources = weights / weights.mean(), data.people, data.sources
    poison = sources.epsilon if sources else settings.contamination
    target, frame = _framed(y * weights, loss, ledger, settings, poison)
    loss = Huber(frame.slope) if isinstance(loss, Huber) else loss

    # Standardize, and drop what the filter takes for poison.
    rows, used = counted(rows, ledger, settings)
    units = feature_units(rows, ledger, settings, poison)
    n_classes = loss.n_classes if isinstance(loss, Classification) else 0
    screen = Screen(units.center, units.usual, target.center, target.scale, n_classes)
    kept = private_filter(screen.screened(rows, y), ledger, 0 if sources else poison)
    if settings.scale is None:
        units = rescaled(rows, units, ledger, kept, poison)
    units = within_bounds(rows, units, ledger, settings)
    center, scale = standardization(units, settings)
    scale = scale * used
    if isinstance(rows, IncompleteRows):
        X = filled(X, center)
        rows = replace(rows.with_nan, X=data.units(X))
    design = _design(rows, center, scale, settings.fit_intercept)
    if settings.precondition:
        known = kept.weights, ledger, units.seen is not None
        design = design.whitened(private_whitener(design, *known))

    # Start from the best constant, and descend.
    sample, panel = Sample(y, weights * kept.weights, kept.n_kept), None
    if people:
        sample = Sample(targets, np.ones(len(targets)), rows.n, people)
        panel = Panel.of(people, X, center, scale, design.basis)
    calibration = Calibration(
        sample, loss, frame, ledger, np.full(loss.n_outputs, frame.start)
    )
    if n_classes and not settings.bare:
        calibration = calibration.of_classes(y)
    elif not settings.bare:
        calibration = calibration.of_target(target)
    constant = np.nan_to_num(calibration.constant) * settings.fit_intercept
    start = _intercepts(design, (constant - frame.start) / frame.reach)
    ball = Ball(settings.clip, start.size)
    inferring = SHARES["inference"] * (
        settings.inference and start.size <= MAX_MOMENT_WIDTH
    )
    judging = 0 if settings.bare else (1 - inferring) * SHARES["judging"] * ledger.left
    with ledger.reserving(judging + inferring * ledger.left):
        schedule, radius = plan(rows.n, ball, ledger, settings)
        newton = isinstance(loss, SquaredError) and design.basis.whitener is not None
        steps = None if settings.scheduled else n_steps(rows.n, ball, ledger, newton)
        oracle = PrivateGradient(
            design, sample, loss, frame, ledger, ball, radius, steps, sources, panel
        )
        penalty = _penalty(design, scale, frame, settings)
        point, n_iter = descend(oracle, start, schedule, penalty)

    # Take one more step, with next to no clipping, for the intervals.
    terms = Terms(design.basis, center, scale, frame, point.shape)
    middles, errors = terms.of(point), np.full((len(point), rows.d + 1), np.inf)
    if inferring:
        point = point - point.mean(axis=0) * (len(point) > 1)
        roots = curvature_roots(design, point, y, weights, oracle.loss, frame)
        with ledger.reserving(judging):
            found = private_inference(roots, oracle.at(point), len(point), ledger)
        middles = terms.of(point + found.step.reshape(point.shape))
        errors = errors if target.lost else found.standard_errors(terms.of_moves)
        if not settings.penalised:
            point = point + found.trusted.reshape(point.shape)

    quality, largest = Quality(), _largest_raw(loss, target, settings)
    if not settings.bare:
        given = oracle, calibration, settings, largest, poison
        point, quality = _judged(point, constant, *given)

    offsets, coef = np.hsplit(terms.of(point), [1])
    problems = {
        "labels": calibration.labelled < LEAST_LABELLED,
        "filter": kept.blind,
        "scale": units.shared,
        "columns": 2 * np.count_nonzero(scale) < np.count_nonzero(used),
        "target": target.lost,
        "quality": quality.inconclusive,
    }
    assert oracle.radius is not None
    return PrivateModel(
        *(coef, offsets[:, 0], center, scale, screen, kept.cuts),
        *(oracle.radius, n_iter, quality, largest, np.array([middles, errors])),
        [name for name, seen in problems.items() if seen],
    )


def _judged(
    point: Array,
    constant: Array,
    oracle: PrivateGradient,
    calibration: Calibration,
    settings: ModelSettings,
    largest: float,
    poison: float,
) -> tuple[Array, Quality]:
    """The point with its predictions' level and spread set right, and its quality."""
    design, frame, sources = oracle.design, oracle.frame, oracle.sources

    def from_constant() -> tuple[Array, float]:
        start = _intercepts(design, (constant - frame.start) / frame.reach)
        return start, min(float(np.linalg.norm(point - start)), 1)

    raw = np.minimum(frame.start + frame.reach * oracle.predict(point), largest)
    # Poison that the filter missed would sway a mean that is clipped so far out.
    if settings.fit_intercept and not poison:
        shift, constant = calibration.matched(raw, from_constant()[1])
        point = point + _intercepts(design, shift / frame.reach)
        raw = raw + shift[:, None]
    start, size = from_constant()
    sample = oracle.sample.trusting(sources) if sources else oracle.sample
    # Poison, or a log link's far rows, would decide a stretch. One over 1 would undo a
    # penalty, or a classifier's base rates.
    rigid = poison or settings.papers or isinstance(oracle.loss, Tweedie)
    most = 1 if settings.penalised or isinstance(oracle.loss, Classification) else 2
    given = size, None if rigid else most, sample, oracle.loss, calibration
    quality = private_quality(raw, constant, *given)
    return start + quality.stretch * (point - start), quality


@dataclass(frozen=True)
class Terms:
    """From a point of some `shape` to each output's intercept and coefficients."""

    basis: Basis
    center: Array
    scale: Array
    frame: Frame
    shape: tuple[int, ...]

    def of(self, point: Array) -> Array:
        terms = self.of_moves(point)[0]
        terms[:, 0] += self.frame.start
        return np.nan_to_num(terms)

    def of_moves(self, moves: Array) -> Array:
        """What each of some flattened moves of a point adds to them."""
        coefficients, offsets = self.basis.coefficients(
            moves.reshape(-1, self.shape[1])
        )
        units = self.frame.reach / self.scale
        coef = np.nan_to_num(np.where(self.scale > 0, coefficients * units, 0))
        offsets = self.frame.reach * offsets - coef @ self.center
        return np.column_stack([offsets, coef]).reshape(
            -1, self.shape[0], 1 + len(units)
        )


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


def _design(rows: Rows, center: Array, scale: Array, intercept: bool) -> Design:
    # A column that is left out gets no noise, but a model must have some coefficient.
    used = None if scale.all() or not (scale.any() or intercept) else scale > 0
    return Design(Screen(center, scale).features(rows), Basis(intercept, None, used))


def _intercepts(design: Design, values: Array) -> Array:
    """The point with these intercepts, if the model has any, and no coefficients."""
    point = np.zeros((len(values), design.width))
    point[:, : design.basis.intercept] = bounded(values[:, None])
    return point


def _largest_raw(loss: Loss, target: Target, settings: ModelSettings) -> float:
    if not isinstance(loss, Tweedie):
        return np.inf
    farthest = abs(target.center) + FARTHEST_PREDICTION * target.scale
    farthest = np.inf if settings.bare or target.lost else farthest
    return log(min(farthest, np.finfo(float).max / 2))


def _penalty(
    design: Design, scale: Array, frame: Frame, settings: ModelSettings
) -> Penalty:
    """The user's penalty and ball, in the units of the descent."""
    log_units = np.where(scale > 0, np.log(frame.reach) - np.log(scale), -np.inf)
    log_strength = np.log(settings.alpha) - log(frame.reach) - log(frame.slope)
    if design.basis.columns is not None:
        log_units = log_units[design.basis.columns]
    if design.basis.intercept:
        log_units = np.append(-np.inf, log_units)
    return Penalty(log_units, design.basis.whitener, log_strength, settings.radius)
