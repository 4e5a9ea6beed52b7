"""A table of private means, one row for each group and column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._private.mean import Figure
from .._rows import pinned
from .._sklearn import validate_params
from .._typing import Seed
from ..privacy import PrivacyBudget
from ._common import LEVEL, Summary
from ._private_frames import Table
from ._private_grouping import Report, checked_keys, report, warn_of_gaps
from ._private_labels import as_stored, positions
from ._private_mean import PrivateHeavyTailedMean


@validate_params(
    {
        **PrivateHeavyTailedMean._parameter_constraints,
        **LEVEL,
        "X": ["array-like", "sparse matrix"],
        "by": ["array-like"],
        "keys": ["array-like"],
    },
    prefer_skip_nested_validation=True,
)
def private_group_means(
    X: ArrayLike,
    by: ArrayLike,
    *,
    keys: ArrayLike,
    groups: ArrayLike | None = None,
    epsilon: float | None = None,
    delta: float = 1e-6,
    rho: float | None = None,
    level: float = 0.95,
    moment: float = 2,
    bounds: Any = None,
    nan_policy: str = "raise",
    budget: PrivacyBudget | None = None,
    random_state: Seed = None,
) -> Summary:
    """Release each group's size and means, for the cost of one private mean.

    Each row's group is private, like its entries. Where to clip is found from all the
    rows, and a group that is large enough to pay for them gets ends of its own.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The private rows. A boolean column gets its rate, and a categorical or text
        column the share of each level.
    by : array-like of shape (n_samples,)
        Each row's private key. A row with any other key, or none, is in no group.
    keys : array-like of shape (n_groups,)
        The public keys to report. Don't read them from `by`, as a rare one would show.
    groups : array-like of shape (n_samples,), default=None
        The person that each row belongs to, as in :func:`private_describe`.
    epsilon, delta, rho
        The cost of the whole table, as in :class:`PrivateHeavyTailedMean`.
    level : float in (0, 1), default=0.95
        As in :meth:`PrivateHeavyTailedMean.confidence_interval`. Without `bounds`, the
        intervals also assume that a group's tail falls as the pooled one does.
    moment, bounds, nan_policy, budget, random_state
        As in :class:`PrivateHeavyTailedMean`.

    Returns
    -------
    table : Bunch
        The arrays `key`, `column`, `count`, `estimate`, `lower` and `upper`, with an
        entry for each group and column. It prints as a table, with the guarantee, and
        ``pandas.DataFrame(table)`` makes a data frame. The counts are noisy. A group
        too small to show gets the pooled mean, an infinite interval, and a warning.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust import private_group_means
    >>> plan = np.tile(["free", "paid"], 20_000)
    >>> spent = np.random.default_rng(0).exponential(np.where(plan == "free", 30, 10))
    >>> table = private_group_means(spent[:, None], plan, keys=["free", "paid"])
    >>> table.estimate.round(-1)
    array([30., 10.])
    """
    mean = PrivateHeavyTailedMean(
        epsilon,
        delta=delta,
        rho=rho,
        moment=moment,
        bounds=bounds,
        nan_policy=nan_policy,
        budget=budget,
        random_state=random_state,
    )
    mean._function = "private_group_means"
    mean._check_budget()
    X, by, groups = pinned(X, by, groups)
    names, labels = np.asarray(as_stored(keys)), np.asarray(as_stored(by))
    if names.ndim != 1 or labels.ndim != 1:
        raise ValueError("`by` and `keys` must each have one dimension.")
    if len(np.shape(X)) != 2:
        raise ValueError("X must have two dimensions, even for one column.")
    table = Table.read(X, mean, omit_nan=nan_policy == "omit")
    n, d = table.array.shape
    listed = checked_keys(names.tolist(), d)
    if len(labels) != n:
        raise ValueError(f"`by` needs a key for each of {n} rows.")
    codes = positions(labels, names)
    found = report(mean, table, codes, listed, groups, level, quartiles=False)

    columns, counts, figures = zip(*_means(found, table), strict=True)
    estimate, lower, upper = np.transpose(figures).reshape(3, -1)
    result = Summary(
        key=np.repeat(names, len(columns)),
        column=np.tile(np.array(columns, object), len(names)),
        count=np.transpose(counts).clip(0).round().astype(int).ravel(),
        estimate=estimate,
        lower=lower,
        upper=upper,
    )
    lost = np.isinf(lower) | np.isinf(upper)
    gaps = zip(result.column[lost], result.key[lost], strict=True)
    warn_of_gaps([f"{column} for {key}" for column, key in gaps])
    return result.with_note(mean._note(level))


def _means(report: Report, table: Table) -> Iterator[tuple[str, Any, list[Figure]]]:
    """Each column of the result: its name, and each group's count and mean."""
    found, z = report.found, report.z
    for j, name in enumerate(report.names):
        cells = [own[j] for own in found.cells]
        counts = (
            [own.counts[:-1].sum() for own in cells] if table.omit_nan else found.sizes
        )
        if j not in report.levels:
            means = found.moments(j, z)
            yield name, counts, [m.figure(z, *report.bounds[:, j]) for m, _ in means]
        elif table.booleans[j]:
            yield name, counts, [own.share(1).figure(z, 0, 1) for own in cells]
        else:
            for at, label in enumerate(report.levels[j]):
                shares = [own.share(at).figure(z, 0, 1) for own in cells]
                yield f"{name}={label}", counts, shares
