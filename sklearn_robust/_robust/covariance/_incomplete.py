"""Principal components of rows with missing entries.

The gaps are filled from a model of the rows that were kept, and the rows are judged
again, until little changes. A narrow table's are drawn from a full normal model, so
that they look honest. A wide table's are the conditional means of Tipping and Bishop's
"Probabilistic Principal Component Analysis".
"""

from collections.abc import Callable
from dataclasses import replace
from math import sqrt

import numpy as np
from scipy import sparse

from ..._rows import LARGEST, IncompleteRows, Rows
from ..._typing import Array
from ..._whitening import SINGULAR, principal_root
from ..columns import MAX_INCOMPLETE_COLUMNS, Columns, Normal, completed
from ._algorithm import MAX_DRAWS
from ._axes import AxisFinder, batches
from ._components import MAX_JUDGED, Components


def components_with_missing(
    raw: IncompleteRows,
    columns: Columns,
    wanted: float | str,
    fit: Callable[[Rows], Components],
    rng: np.random.Generator,
) -> Components:
    """The components that a `fit` to complete rows would find."""
    # A missing entry is imputed as a wild one is.
    columns = replace(columns, wild=columns.wild + sparse.csr_array(np.isnan(raw.X)))
    found = fit(columns.imputed(raw.with_nan, rng))
    Y = np.array(raw.X if raw.index is None else raw.X[raw.index], float)
    Y[columns.wild_in(raw).nonzero()] = np.nan
    narrow = raw.d <= MAX_INCOMPLETE_COLUMNS
    noise = rng.standard_normal(Y.shape if narrow else 0)
    # The first imputation knows no weights, so poison bends it.
    for _ in range(MAX_DRAWS):
        earlier = found
        if narrow:
            X, corrected = _by_normal(Y, noise, found, columns, wanted, rng)
        else:
            X, corrected = _by_low_rank(Y, found)
        found = fit(Rows(X, threads=raw.threads, caps=raw.caps))
        before, after = (c.variances.sum() * c.unit**2 for c in (earlier, found))
        moved = (
            np.abs(found.weighting.masses - earlier.weighting.masses).sum() / raw.mass
        )
        # Until neither changes by more than the sampling error.
        if max(abs(after - before) / (before or 1), moved) <= 1 / sqrt(raw.mass):
            return corrected
    return replace(corrected, weighting=corrected.weighting.unsettled())


def _by_normal(
    Y: Array,
    noise: Array,
    found: Components,
    columns: Columns,
    wanted: float | str,
    rng: np.random.Generator,
) -> tuple[Array, Components]:
    """Y completed by the weighted rows' likeliest normal model, and its components."""
    Y = ((Y - columns.center) / columns.scale).clip(-LARGEST, LARGEST)
    normal = Normal.fit(Y, found.weighting.masses)
    white = normal.whitening
    Y = completed(Y, white.matrix, white.mean @ white.matrix + noise)
    # These 2d rows have the model's covariance.
    root = principal_root(normal.covariance) * (columns.scale / found.unit)
    rows = Rows(sqrt(len(root)) * np.vstack([root, -root]))
    finder = AxisFinder(rows, rows.norms(), rng)
    masses = np.full(rows.n, found.weighting.masses.sum() / rows.n)
    axes, variances, rest = finder.summary(masses, *finder.choose(masses, wanted))
    return columns.center + columns.scale * Y, replace(
        found,
        mean=columns.center + columns.scale * normal.mean,
        axes=axes,
        variances=variances,
        rest=rest,
        weighting=found.weighting if normal.converged else found.weighting.unsettled(),
    )


def _by_low_rank(Y: Array, found: Components) -> tuple[Array, Components]:
    """Y completed by some components, and those with the noise that gaps lack."""
    share, d = (
        found.weighting.masses
        @ np.isnan(Y).mean(axis=1)
        / found.weighting.masses.sum(),
        Y.shape[1],
    )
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
