"""Outliers of a small regression, by least trimmed squares and an F-test.

With few rows no density shows a group, but subsets can be searched, as in Rousseeuw and
Van Driessen, "Computing LTS Regression for Large Data Sets". Dropping k rows is tested
against all the ways to choose k, so clean normal tables keep every row.
"""

from math import log

import numpy as np
from scipy.special import betainc

from .._sco import Huber, Quantile, SquaredError
from .._typing import Array
from ._give_back import EXACT, FALSE_ALARMS, log_choose
from ._table import Table

# Past this many rows, real errors are plainly not normal, and the test says only that.
MAX_ROWS = 100
# Random elemental subsets to start from, as in that paper.
STARTS = 500


def outliers(table: Table, rng: np.random.Generator) -> Array:
    """The mask of rows whose residuals are too large for normal errors."""
    problem, n = table.problem, len(table.masses)
    p = len(problem.alphas)
    most = min(int(table.bad), (n - p) // 2)
    linear = isinstance(problem.loss, SquaredError | Huber | Quantile)
    if max(n, table.total) > MAX_ROWS or most < 1 or not linear:
        return np.zeros(n, dtype=bool)
    X = problem.rows.project(np.eye(problem.rows.d)).T
    X = np.column_stack([np.ones(n), X])[:, -p:]
    y = (problem.y - problem.frame.start) / problem.frame.reach
    rows = np.column_stack([X, y]) * np.sqrt(table.masses)[:, None]
    sums, subsets = _least_trimmed_squares(rows.clip(-1 / EXACT, 1 / EXACT), most, rng)

    # A gross outlier must not hide a moderate one, so test again without it.
    found, sums = 0, sums + EXACT * EXACT
    while found < most:
        ks = np.arange(found + 1, most + 1)
        tails = betainc((n - p - ks) / 2, (ks - found) / 2, sums[ks] / sums[found])
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(tails) + [log_choose(n - found, int(k) - found) for k in ks]
        # Large subsets overlap, so Bonferroni's bound is the more cautious for them.
        logs -= np.log(ks - found) / 2
        if not (logs < log(FALSE_ALARMS)).any():
            break
        found = int(ks[np.nanargmin(logs)])
    return ~subsets[found]


def _least_trimmed_squares(
    rows: Array, most: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """For each number of rows dropped, the least sum of squares and the rows kept."""
    n, p = len(rows), rows.shape[1] - 1
    products = (rows[:, :-1, None] * rows[:, None]).reshape(n, -1)

    def squares(kept: Array) -> Array:
        moments = (kept @ products).reshape(-1, p, p + 1)
        gram = moments[..., :p] * (1 + EXACT**2 * np.eye(p)) + EXACT**2 * np.eye(p)
        coefficients = np.linalg.solve(gram, moments[..., p:])[..., 0]
        return (coefficients @ rows[:, :-1].T - rows[:, -1]) ** 2

    last = squares(rng.random((STARTS, n)).argsort() < p)
    sums, subsets = np.zeros(most + 1), np.ones((most + 1, n), dtype=bool)
    for k in most, most, *range(most, -1, -1):  # each is a concentration step
        kept = np.unique(last.argsort().argsort() < n - k, axis=0)
        last = squares(kept)
        totals = np.sum(last, axis=1, where=kept)
        sums[k], subsets[k] = totals.min(), kept[totals.argmin()]
    return sums, subsets
