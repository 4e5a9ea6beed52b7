"""Private tables by group: a paper's first table of descriptives, or only the means."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._private import (
    Report,
    Table,
    as_objects,
    as_stored,
    keyed_by,
    positions,
    private_report,
)
from .._rows import MAX_NAMED, pinned, require_memory
from .._sklearn import validate_params
from .._typing import Array, Seed
from .._warnings import warn
from ..privacy import PrivacyBudget, PrivacyWarning
from ._common import LEVEL, Summary
from ._private_mean import PrivateHeavyTailedMean

# OpenDP's noise takes about a minute for this many means.
MAX_MEANS = 10**5


@validate_params(
    {
        **PrivateHeavyTailedMean._parameter_constraints,
        **LEVEL,
        "keys": ["array-like", None],
    },
    prefer_skip_nested_validation=True,
)
def private_describe(
    X: ArrayLike,
    by: Any = None,
    *,
    keys: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    bounds: Any = None,
    level: float = 0.95,
    epsilon: float | None = None,
    delta: float = 1e-6,
    rho: float | None = None,
    moment: float = 2,
    budget: PrivacyBudget | None = None,
    random_state: Seed = None,
) -> Summary:
    """Release a table of descriptives, with an interval for each figure, for one cost.

    A numeric column gets its mean, standard deviation and quartiles. A boolean,
    categorical or text column gets its levels' shares. All are of the entries that
    aren't missing, and each column gets the number that are.

    Parameters
    ----------
    X : data frame or array-like of shape (n_samples, n_features)
        The private rows. Their column names and dtypes are public, and so are the
        levels that a categorical dtype declares. A text column's are selected
        privately, and the rare ones are pooled as "(other)".
    by : column name or list of them, default=None
        The columns that give each row's group, which is private too. An array's columns
        are named by position. A row whose key is missing is in no group.
    keys : array-like of shape (n_groups,), default=None
        The public keys to report, which are tuples if `by` names several columns. Don't
        read them from X, as a rare one would show. With None, the groups that show
        through the noise are reported.
    groups : array-like of shape (n_samples,), default=None
        The person that each row belongs to. The guarantee then covers all of a person's
        rows. Each person counts as one, which their rows share evenly.
    bounds : dict or pair, default=None
        Public limits, as in :class:`PrivateHeavyTailedMean`. None are needed, but with
        them a column's intervals assume nothing about its tails.
    level : float in (0, 1), default=0.95
        The share of tables in which each interval is to cover its figure.
    epsilon, delta, rho
        The cost of the whole table, as in :class:`PrivateHeavyTailedMean`.
    moment, budget, random_state
        As in :class:`PrivateHeavyTailedMean`.

    Returns
    -------
    table : Bunch
        The arrays `group`, `column`, `statistic`, `estimate`, `lower` and `upper`. It
        prints as a table, with the guarantee, and ``pandas.DataFrame(table)`` makes a
        data frame. The statistics are "mean", "std", "25%", "50%", "75%", "missing",
        and "share of …" for each level. With `by`, each group has a "size", and each
        after the first has a "mean difference" from that one. Without it, the group is
        "all". A mean that can't be estimated gets an infinite interval, and a warning.

    See Also
    --------
    private_group_means : Only the means, with less noise.
    sklearn_robust.plot.DescriptionDisplay : Draws the table.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_robust import private_describe
    >>> plan = np.tile(["free", "paid"], 20_000)
    >>> spent = np.random.default_rng(0).exponential(np.where(plan == "free", 30, 10))
    >>> table = private_describe(pd.DataFrame({"plan": plan, "spent": spent}), "plan")
    >>> table.estimate[table.statistic == "mean"].round(-1)
    array([30., 10.])
    """
    mean = _payer(
        "private_describe",
        epsilon=epsilon,
        delta=delta,
        rho=rho,
        moment=moment,
        bounds=bounds,
        nan_policy="omit",
        budget=budget,
        random_state=random_state,
    )
    X, groups = pinned(X, groups)
    table = Table.read(X, mean, omit_nan=True)
    keyed = _positions(by, table.names)
    listed = None if keys is None else _listed(keys, len(keyed), len(table.names))
    found = _report(mean, table.keyed(X, keyed), groups, level, listed, keyed)

    lines = [*found.lines(sizes=bool(keyed))]
    names, columns, statistics, *figures = [*zip(*lines, strict=True)] or [()] * 6
    estimate, lower, upper = np.array(figures, float)
    result = Summary(
        group=as_objects(names),
        column=as_objects(columns),
        statistic=as_objects(statistics),
        estimate=estimate,
        lower=lower,
        upper=upper,
    )
    lost = (result.statistic == "mean") & (np.isinf(lower) | np.isinf(upper))
    cells = zip(result.column[lost], result.group[lost], strict=True)
    _warn_of_gaps(
        [f"{column} for {key}" for column, key in cells]
        if lines
        else [f"{name} for any group" for name in found.names]
    )
    note = "Groups too small to show are left out.\n" * bool(keyed and keys is None)
    return result.with_note(note + mean._note(level))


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
    mean = _payer(
        "private_group_means",
        epsilon=epsilon,
        delta=delta,
        rho=rho,
        moment=moment,
        bounds=bounds,
        nan_policy=nan_policy,
        budget=budget,
        random_state=random_state,
    )
    X, by, groups = pinned(X, by, groups)
    names, labels = np.asarray(as_stored(keys)), np.asarray(as_stored(by))
    if names.ndim != 1 or labels.ndim != 1:
        raise ValueError("`by` and `keys` must each have one dimension.")
    if len(np.shape(X)) != 2:
        raise ValueError("X must have two dimensions, even for one column.")
    table = Table.read(X, mean, omit_nan=nan_policy == "omit")
    n, d = table.array.shape
    listed = _checked_keys(names.tolist(), d)
    if len(labels) != n:
        raise ValueError(f"`by` needs a key for each of {n} rows.")
    found = _report(mean, table, groups, level, listed, [], positions(labels, names))

    columns, counts, figures = zip(*found.means(table), strict=True)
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
    _warn_of_gaps([f"{column} for {key}" for column, key in gaps])
    return result.with_note(mean._note(level))


def _payer(function: str, **parameters: Any) -> PrivateHeavyTailedMean:
    """A mean that lends its parameters to a function's table, and pays for it."""
    mean = PrivateHeavyTailedMean(**parameters)
    mean._function = function
    mean._check_budget()
    return mean


def _report(
    mean: PrivateHeavyTailedMean,
    table: Table,
    groups: ArrayLike | None,
    level: float,
    keys: list[Any] | None,
    by: list[int],
    codes: Array | None = None,
) -> Report:
    (n, d), settings = table.array.shape, mean._settings(table)
    require_memory(32 * n * d, "Grouping the rows")
    table = keyed_by(table, by, keys)
    selects, data = table.selects(mean.delta), mean._shuffled(table, groups)
    with mean._spending(data, selects) as (ledger, _):
        return private_report(data, by, keys, codes, ledger, settings, level)


def _positions(by: Any, names: list[Any]) -> list[int]:
    wanted = [] if by is None else by if isinstance(by, list) else [by]
    if isinstance(by, tuple) and by not in names:
        wanted = [*by]
    # `by` is never quoted, as it may have been given the rows' own keys.
    named = all(np.ndim(name) == 0 or isinstance(name, tuple) for name in wanted)
    if not (named and all(name in names for name in wanted)):
        raise ValueError(f"`by` must name one or more of X's columns: {names}.")
    if not len({*wanted}) == len(wanted) < len(names):
        raise ValueError("`by` must name no column twice, and leave one to describe.")
    return [names.index(name) for name in wanted]


def _listed(keys: ArrayLike, width: int, d: int) -> list[Any]:
    if not width:
        raise ValueError("`keys` needs `by`, to name the columns that hold them.")
    listed = np.asarray(as_stored(keys)).tolist()
    tuples = [isinstance(key, list | tuple) for key in listed]
    if any(tuples) if width == 1 else not all(tuples) or {*map(len, listed)} != {width}:
        raise ValueError(f"Each of `keys` needs a label for each of `by`'s {width}.")
    return _checked_keys([*map(tuple, listed)] if width > 1 else listed, d)


def _checked_keys(keys: list[Any], d: int) -> list[Any]:
    """Public keys, if they are distinct and not too many."""
    if not 0 < len(set(keys)) == len(keys) <= MAX_MEANS / d:
        raise ValueError(
            f"`keys` must be distinct, and give from 1 to {MAX_MEANS} means in all; "
            f"got {len(keys)} keys."
        )
    return keys


def _warn_of_gaps(cells: list[str]) -> None:
    """Name the means that have no interval."""
    if cells:
        warn(
            f"Too little showed through the noise to estimate {len(cells)} of the "
            f"means ({', '.join(cells[:MAX_NAMED])}). Check the keys, merge groups, "
            "give `bounds`, or raise `epsilon`.",
            PrivacyWarning,
        )
