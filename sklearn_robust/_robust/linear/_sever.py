"""Rows without which a classifier predicts more of the other rows right.

Among many columns, a few rows that point one way can move it far while each has an
ordinary length and residual. They lie along the top axis of their class's gradients, as
in Diakonikolas et al., "Sever: A Robust Meta-Algorithm for Stochastic Optimization".
Trimming along that axis costs clean rows dearly. So the rows go only if McNemar's test
finds that their absence mends more of the others' predictions than it breaks.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import ndtri

from ..._sco import Fit, predicted_labels
from ..._typing import Array
from ...sdp._internal import BLOCK_WIDTH, top_eigenpairs
from ..loop import EXACT, FALSE_ALARMS, Group, cuts_apart
from ._table import Table

# Poison shows along a rough axis, whose variance is this near the top one.
AXIS_RTOL = 0.05
# That axis is partly honest, so it is turned so many times toward the mean of the rows
# at its far end, which this odd power of their cosines picks out.
TURNS, FOCUS = 2, 7
# The shares of ε that are tried. Too large a one breaks as much as it mends.
SHARES = 1 / 18, 1 / 6, 1 / 2
# Honest errors pull on a fit too. With few rows for each column, dropping one mends up
# to about this many others. A gap is evidence that no such chance explains a group.
OVERFITTING = 2.0


def misleading(
    table: Table, fit: Fit, inliers: Array, rng: np.random.Generator
) -> Iterator[Group]:
    """Groups of inliers that harm their `fit`: any past a gap, or else the surest."""

    def is_wrong(weights: Array) -> Array:
        model = table.fit(1.0 * (weights > 0), fit).model
        return predicted_labels(table.problem.raw(model)) != table.problem.y

    def evidence(group: Array, overfitting: float) -> float:
        others = inliers * ~group
        mended = 1.0 * before - is_wrong(others)
        surplus = others @ mended - overfitting * inliers @ (group & before)
        return float(surplus / np.sqrt(others @ mended**2 or 1))

    before, ranks = is_wrong(inliers), np.ones(len(inliers))
    for index, cosines in _along_top_axes(table, fit, inliers, rng):
        masses, order = inliers[index], np.argsort(-cosines)
        ranks[index[order]] = np.cumsum(masses[order]) / masses.sum()
        for cut in cuts_apart(cosines, masses, index=0):
            group = np.isin(np.arange(len(ranks)), index[cosines > cut])
            if evidence(group, overfitting=0) > -ndtri(FALSE_ALARMS):
                yield Group(group, exact=True)
    groups = [ranks < share * table.epsilon for share in SHARES]
    found = [evidence(group, OVERFITTING) for group in groups]
    if max(found) > -ndtri(FALSE_ALARMS**2):
        yield Group(groups[np.argmax(found)], exact=True)


def _along_top_axes(
    table: Table, fit: Fit, inliers: Array, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Each class's inliers, and their cosines with the top axis of its gradients."""
    problem = table.problem
    slopes = fit.loss.slopes(problem.y, problem.raw(fit.model))
    # One long row would otherwise be an axis by itself.
    lengths = problem.rows.norms()
    lengths = lengths.clip(np.median(lengths) + EXACT)
    weights = inliers * np.vecdot(slopes.T, slopes.T) / lengths**2
    for index in table.strata:
        if weights[index := index[inliers[index] > 0]].any():
            rows = problem.rows.take(index)
            moment = partial(rows.moment_times, weights[index])
            start = rng.standard_normal((BLOCK_WIDTH, rows.d))
            axis = top_eigenpairs(moment, start, rtol=AXIS_RTOL, above=0)[1][:1]
            for _ in range(TURNS):
                cosines = rows.project(axis)[0] / lengths[index]
                far = (cosines / (np.abs(cosines).max() or 1)) ** FOCUS
                axis = rows.combine((far * inliers[index] / lengths[index])[None])
            yield index, np.abs(rows.project(axis)[0]) / lengths[index]
