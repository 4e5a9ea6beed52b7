"""A paper's first table: private descriptives of each column, by group."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._private.mean import Figure, plain
from .._rows import pinned
from .._sklearn import validate_params
from .._typing import Seed
from ..privacy import PrivacyBudget
from ._common import LEVEL, Summary
from ._private_frames import Table, as_objects
from ._private_grouping import Report, checked_keys, report, warn_of_gaps
from ._private_labels import as_stored
from ._private_mean import PrivateHeavyTailedMean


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
    mean = PrivateHeavyTailedMean(
        epsilon,
        delta=delta,
        rho=rho,
        moment=moment,
        bounds=bounds,
        nan_policy="omit",
        budget=budget,
        random_state=random_state,
    )
    mean._function = "private_describe"
    mean._check_budget()
    X, groups = pinned(X, groups)
    table = Table.read(X, mean, omit_nan=True)
    keyed = _positions(by, table.names)
    listed = None if keys is None else _listed(keys, len(keyed), len(table.names))
    found = report(
        mean, table.keyed(X, keyed), keyed, listed, groups, level, quartiles=True
    )

    lines = [
        (g, -1, "", "size", *plain(size, found.found.size_noise).figure(found.z, 0))
        for g, size in enumerate(found.found.sizes)
        if keyed
    ]
    for j, name in enumerate(found.names):
        lines += [(g, j, name, what, *figure) for g, what, figure in _figures(found, j)]
    lines.sort(key=lambda line: line[:2])
    places, _, columns, statistics, *figures = [*zip(*lines, strict=True)] or [()] * 7
    estimate, lower, upper = np.array(figures, float)
    result = Summary(
        group=as_objects(found.keys[g] for g in places),
        column=as_objects(columns),
        statistic=as_objects(statistics),
        estimate=estimate,
        lower=lower,
        upper=upper,
    )
    lost = (result.statistic == "mean") & (np.isinf(lower) | np.isinf(upper))
    cells = zip(result.column[lost], result.group[lost], strict=True)
    warn_of_gaps(
        [f"{column} for {key}" for column, key in cells]
        if lines
        else [f"{name} for any group" for name in found.names]
    )
    note = "Groups too small to show are left out.\n" * bool(keyed and keys is None)
    return result.with_note(note + mean._note(level))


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
    return checked_keys([*map(tuple, listed)] if width > 1 else listed, d)


def _figures(report: Report, j: int) -> Iterator[tuple[int, str, Figure]]:
    """Each group's statistics of one column."""
    found, z, bounds = report.found, report.z, report.bounds[:, j]
    moments = [] if j in report.levels else found.moments(j, z)
    for g, (cells, size) in enumerate(zip(found.cells, found.sizes, strict=True)):
        for at, label in enumerate(report.levels.get(j, [])):
            yield g, f"share of {label}", cells[j].share(at).figure(z, 0, 1)
        if moments:
            mean, std = moments[g]
            yield g, "mean", mean.figure(z, *bounds)
            if g:
                widest = 2 * float(bounds[1] / 2 - bounds[0] / 2)
                gap = mean.minus(moments[0][0]).figure(z, -widest, widest)
                yield g, "mean difference", gap
            yield g, "std", std
            for q in 0.25, 0.5, 0.75:
                yield g, f"{q:.0%}", found.histograms[g, j].quantile(q, z, bounds)
        most = max(size + z * found.size_noise, 0)
        yield g, "missing", cells[j].missing().figure(z, 0, most)
