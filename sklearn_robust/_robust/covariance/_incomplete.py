"""Principal components of rows with missing entries.

A narrow table's are those of its robust covariance. A wide table's gaps are filled with
the conditional means of Tipping and Bishop's "Probabilistic Principal Component
Analysis", and its rows are judged again until little changes.
"""

from dataclasses import replace
from math import sqrt

import numpy as np

from ..._rows import IncompleteRows, Rows
from ..._typing import Array
from ..._whitening import SINGULAR, principal_root
from ..columns import MAX_INCOMPLETE_COLUMNS, Columns
from ..loop import Settings
from ._algorithm import MAX_DRAWS, RobustScatter, robust_scatter
from ._axes import AxisFinder, batches
from ._components import MAX_JUDGED, Components, robust_components


def components_with_missing(
    raw: IncompleteRows, columns: Columns, wanted: float | str, settings: Settings
) -> Components:
    """The components that `robust_components` would find in complete rows."""
    # Gaps are filled alike for any seed, which would otherwise turn the axes.
    settings = replace(settings, rng=np.random.default_rng(0))
    if raw.d <= MAX_INCOMPLETE_COLUMNS:
        return _of_scatter(robust_scatter(raw, columns, settings), wanted, settings)
    Y = np.array(raw.X if raw.index is None else raw.X[raw.index], float)
    Y[columns.wild_in(raw).nonzero()] = np.nan

    def fit(X: Array) -> Components:
        rows = Rows(X, threads=raw.threads, caps=raw.caps)
        return robust_components(rows, columns, wanted, settings)

    found = fit(np.where(np.isnan(Y), columns.center, Y))
    for _ in range(MAX_DRAWS):
        X, corrected = _by_low_rank(Y, found)
        earlier, found = found, fit(X)
        before, after = (c.variances.sum() * c.unit**2 for c in (earlier, found))
        moved = (
            np.abs(found.weighting.masses - earlier.weighting.masses).sum() / raw.mass
        )
        # Until neither changes by more than the sampling error.
        if max(abs(after - before) / (before or 1), moved) <= 1 / sqrt(raw.mass):
            return corrected
    weighting = replace(corrected.weighting, stop_reason="not_converged")
    return replace(corrected, weighting=weighting)


def _of_scatter(
    found: RobustScatter, wanted: float | str, settings: Settings
) -> Components:
    """Those of 2d rows that have this covariance, which keep a small axis's digits."""
    unit = float(found.scale.max())
    root = principal_root(found.covariance) * (found.scale / unit)
    rows = Rows(sqrt(len(root)) * np.vstack([root, -root]))
    finder = AxisFinder(rows, rows.norms(), settings.rng)
    masses = np.full(rows.n, found.weighting.masses.sum() / rows.n)
    summary = finder.summary(masses, *finder.choose(masses, wanted))
    return Components(found.weighting, found.location, *summary, unit)


def _by_low_rank(Y: Array, found: Components) -> tuple[Array, Components]:
    """Y completed by some components, and those with the noise that gaps lack."""
    share = np.average(np.isnan(Y).mean(axis=1), weights=found.weighting.masses)
    d = Y.shape[1]
    rest = found.rest / (1 - share)
    variances = found.variances + share * rest / max(d - len(found.axes), 1)
    axes, noise = found.axes[:MAX_JUDGED], rest + variances[MAX_JUDGED:].sum()
    model = np.append(variances[:MAX_JUDGED], noise / (d - len(axes)))
    model = model.clip(SINGULAR**2 * model[0] or 1.0)
    X = low_rank_completion(Y, found.mean, axes, model)[0]
    return X, replace(found, variances=variances, rest=rest)


def low_rank_completion(
    X: Array, mean: Array, axes: Array, variances: Array
) -> tuple[Array, Array]:
    """X with conditional means for NaN, and each row's log-density at those means.

    The model is normal, with these `variances` along the axes, and the last off them.
    """
    k, d = axes.shape
    noise = variances[-1] if k < d else variances[:-1].min()
    shares = (noise / variances[:-1]).clip(max=1)
    # The precision is (I − UᵀU) / noise, so Woodbury's identity leaves k×k systems.
    U, missing = axes * np.sqrt(1 - shares)[:, None], np.isnan(X)
    X, logs = np.array(X, float), missing.sum(axis=1) * -np.log(2 * np.pi * noise)
    for batch in batches(np.flatnonzero(missing.any(axis=1)), k * d):
        gaps = missing[batch]
        systems = (U * ~gaps[:, None]) @ U.T + np.diag(shares)
        systems *= 1 + SINGULAR * np.eye(k)
        sums = np.where(gaps, 0, X[batch] - mean) @ U.T
        scores = np.linalg.solve(systems, sums[..., None])[..., 0]
        X[batch] = np.where(gaps, mean + scores @ U, X[batch])
        logs[batch] += np.linalg.slogdet(systems).logabsdet
    return X, logs / 2
