"""A table of private means, one row for each group and column."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from ..._private_mean import Groups
from ..._rows import pinned
from ..._sklearn import validate_params
from ..._typing import Seed
from ...privacy import PrivacyBudget, PrivacyWarning
from .._common import LEVEL, MAX_NAMED, Summary
from ._labels import as_stored, positions
from ._mean import PrivateHeavyTailedMean

# OpenDP's noise for a table of this many cells takes about ten seconds.
MAX_CELLS = 10**5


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
    epsilon: float | None = None,
    delta: float = 1e-6,
    rho: float | None = None,
    level: float = 0.95,
    moment: float = 2,
    bounds: ArrayLike | None = None,
    nan_policy: str = "raise",
    budget: PrivacyBudget | None = None,
    random_state: Seed = None,
) -> Summary:
    """Release each group's size and means, for the cost of one private mean.

    Each row's group is private, like its entries. The centre, the scales and where to
    clip are found once, from all the rows, so a small group needs none of its own. The
    guarantee is for one row.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The private rows.
    by : array-like of shape (n_samples,)
        Each row's private key. A row with any other key, or none, is in no group.
    keys : array-like of shape (n_groups,)
        The public keys to report. Don't read them from `by`, as a rare one would show.
    epsilon, delta, rho
        The cost of the whole table, as in :class:`PrivateHeavyTailedMean`.
    level : float in (0, 1), default=0.95
        As in :meth:`PrivateHeavyTailedMean.confidence_interval`. The intervals also
        assume that a group's tail is like the pooled one, in proportion to its values.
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
    X, by = pinned(X, by)
    names, labels = np.asarray(as_stored(keys)), np.asarray(as_stored(by))
    if names.ndim != 1 or labels.ndim != 1:
        raise ValueError("`by` and `keys` must each have one dimension.")
    if len(np.shape(X)) != 2:
        raise ValueError("X must have two dimensions, even for one column.")
    if not 0 < len(set(names.tolist())) == len(names) <= MAX_CELLS / np.shape(X)[-1]:
        raise ValueError(
            f"`keys` must be distinct, and give from 1 to {MAX_CELLS} means in all; "
            f"got {len(names)} keys."
        )
    mean._fit(X, None, None, Groups(positions(labels, names), len(names)))

    (lower, upper), lost = mean._limits(level)
    assert mean._errors is not None
    table = Summary(
        key=np.repeat(names, mean.n_features_in_),
        column=np.tile(mean.get_feature_names_out(), len(names)),
        count=np.broadcast_to(mean._errors["counts"], lost.shape)
        .round()
        .astype(int)
        .ravel(),
        estimate=mean._errors["location"].ravel(),
        lower=lower.ravel(),
        upper=upper.ravel(),
    )
    if lost.any():
        cells = zip(table.column[lost.ravel()], table.key[lost.ravel()], strict=True)
        listed = ", ".join([f"{column} for {key}" for column, key in cells][:MAX_NAMED])
        warnings.warn(
            f"Too little showed through the noise to estimate {lost.sum()} of the "
            f"means ({listed}). Check the keys, merge groups, or raise `epsilon`.",
            PrivacyWarning,
            stacklevel=3,
        )
    return table.with_note(mean._note(level))
