"""Which suspects stay out: those without whom the other rows are fitted much better."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from .._sco._design import Design
from .._sco._losses import Classification, predicted_labels
from .._sco._solver import Fit, Problem, solve
from .._typing import Array
from ._ties import extrapolated, is_mostly_tied

# Suspects are harmless if they raise the other rows' risk by under this share. Even m
# honest rows raise it by about md/n², as they take part in the fit: that counts this
# many times more.
HARMLESS, HONEST_HARM = 0.005, 3.0
# A group too large to be all bad is a kind of good row, unless it adds this share.
OVERSIZE_HARM = 0.5
# A classifier's risk can be near zero, where any change would be a large share of it.
LEAST_CLASSIFIER_RISK = 0.1
# When most targets are one value, such as no claim, the others are the signal. The risk
# is then measured against their usual size.
LEAST_TIED_RISK = 1.0
# A rough fit to noiseless rows leaves about this much risk.
EXACT = 1e-6
# Nor is a classifier harmed by losing less than this much log-likelihood in all.
LEAST_EVIDENCE = 2.0
# A classifier's suspects, less this innermost share, must lie where at most this share
# of the rows is of another class, and at most half the share that is overall.
INNER_SHARE, MAX_IMPURITY = 0.25, 0.25
# Added errors count if they top this many standard deviations, in McNemar's test.
ERROR_DEVIATIONS = 3.0


@dataclass(frozen=True, eq=False)
class Suspects:
    """The share of full weight that each row would lose, and extra harm to tolerate.

    They are accused either `by_label` or for where they lie.
    """

    lost: Array
    doubt: float = 0.0
    by_label: bool = False


@dataclass(frozen=True)
class Verdict:
    """The groups that are out, each row's share of full weight, and the rough fit."""

    out: list[Suspects]
    shares: Array
    fit: Fit


def acquittal(problem: Problem, near: Array) -> Verdict:
    """The verdict that leaves in all the rows of a mask."""
    return Verdict([], near * 1.0, solve(problem, near * 1.0))


def refit(
    problem: Problem,
    shares: Array,
    plausible: float,
    start: Fit | None = None,
    *,
    rough: bool = True,
) -> Fit:
    """The weighted fit, with no coefficient that only poison may have set."""
    if not (shares.all() or isinstance(problem.loss, Classification)):
        held = extrapolated(problem.rows, shares > 0, plausible)
        rows = problem.rows.divided_by(np.where(held, np.inf, 1))
        problem = replace(problem, rows=rows)
        if start is not None:
            free = np.append(np.ones(int(problem.intercept)), ~held)
            start = replace(start, model=start.model * free)
    return solve(problem, shares, start, rough=rough)


def judge(
    problem: Problem, ordinary: Verdict, groups: list[Suspects], plausible: float
) -> Verdict:
    """Take all groups out, and let each back unless it harms the rows that are in."""

    def without(out: list[Suspects], start: Fit | None) -> Verdict:
        if not out:
            return ordinary
        shares = np.min([ordinary.shares, *(1 - group.lost for group in out)], axis=0)
        return Verdict(out, shares, refit(problem, shares, plausible, start))

    if isinstance(problem.loss, Classification):
        groups = [g for g in groups if g.by_label or _is_pure(problem, ordinary.fit, g)]
    if not groups:
        return ordinary
    # Not from the ordinary fit, which far rows may have thrown anywhere.
    verdict = strict = without(groups, None)
    if _is_harmless(problem, strict.shares, strict.fit, ordinary.fit, 0):
        return ordinary
    n, fit = strict.shares.sum(), strict.fit
    freedom = np.sum(1 - problem.stiffness[problem.intercept :] / fit.spreads**2)
    harm_per_row = HONEST_HARM * min(len(fit.model) * freedom, n) / n**2

    def doubt_of(group: Suspects) -> float:
        return group.doubt + OVERSIZE_HARM * (group.lost.sum() > plausible)

    # Doubtful groups first, or rows that two groups share would get their doubt.
    for group in sorted(groups, key=lambda group: (-doubt_of(group), group.lost.sum())):
        trial = without(
            [other for other in verdict.out if other is not group], verdict.fit
        )
        doubt = doubt_of(group) + harm_per_row * (trial.shares - verdict.shares).sum()
        if _is_harmless(problem, verdict.shares, verdict.fit, trial.fit, doubt):
            verdict = trial
    return verdict


def _is_pure(problem: Problem, fit: Fit, group: Suspects) -> bool:
    """Whether few rows of other classes lie as far out as a group, in its direction.

    One class's rows in a rare category stand apart too, but so do the other classes'.
    """
    rows = problem.rows.divided_by(fit.spreads)
    design, members = Design(rows, fit.basis), group.lost >= group.lost.max() / 2
    middle = rows.sum_blocks(fit.basis.combine, members[None] / members.sum())
    middle[:, : problem.intercept] = 0
    positions = design.predict(middle)[0]
    beyond = positions >= np.quantile(positions[members], INNER_SHARE)
    others = problem.y != problem.y[members][0]
    return bool(others[beyond].mean() <= min(MAX_IMPURITY, others.mean() / 2))


def _is_harmless(
    problem: Problem, kept: Array, fit: Fit, trial: Fit, doubt: float
) -> bool:
    """Whether the `kept` rows lose little when a trial fit replaces another."""
    risk = problem.risk(fit, kept)
    harm = problem.risk(replace(fit, model=trial.model), kept) - risk
    tolerance = HARMLESS + doubt
    if not isinstance(problem.loss, Classification):
        tied = is_mostly_tied(problem.y)
        return bool(harm <= tolerance * max(risk, LEAST_TIED_RISK * tied) + EXACT)
    # A small change in the risk can move many rows across the boundary.
    was, now = (
        predicted_labels(problem.raw(model)) != problem.y
        for model in (fit.model, trial.model)
    )
    added, changed = kept @ now - kept @ was, kept @ (now != was)
    few_errors = added <= max(tolerance * kept.sum(), ERROR_DEVIATIONS * sqrt(changed))
    allowed = tolerance * max(risk, LEAST_CLASSIFIER_RISK)
    return bool(few_errors and harm <= max(allowed, LEAST_EVIDENCE / kept.sum()))
