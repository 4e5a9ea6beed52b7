"""The search for hidden subgroups, as a function."""

from numbers import Real

from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from .._random import make_rng
from .._robust.outliers import subgroups
from .._rows import as_rows, check_rows, pinned
from .._sklearn import Interval, validate_params
from .._typing import Seed


@validate_params(
    {
        "X": ["array-like", "sparse matrix"],
        "epsilon": [Interval(Real, 0, 0.5, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def find_subgroups(
    X: ArrayLike, epsilon: float = 0.1, *, random_state: Seed = None
) -> list[Bunch]:
    """Find small groups of rows that stand apart, such as a backdoor's in embeddings.

    It needs no trusted rows, and sees groups that larger honest directions hide from
    the robust means. It can't tell a planted group from an honest topic or a heavy
    tail, so read some rows of the first few. Clean normal rows give an empty list.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows. It searches their top 64 principal axes, so with more columns than
        that, they should share a unit.
    epsilon : float in [0, 0.5), default=0.1
        About the largest share of the rows that a group may have.
    random_state : int, RandomState instance or None, default=None
        Seeds the search's starts.

    Returns
    -------
    groups : list of Bunch
        Ranked by how much better two groups fit the rows than one. Each has a boolean
        `mask` of shape (n_samples,); a unit `direction` of shape (n_features,), such
        that its rows are the highest in ``X @ direction``; and its `separation` from
        the other rows on that line, in standard deviations. Any rows thousands of
        times farther out than the rest come first, as one group at infinity.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust import find_subgroups
    >>> X = np.random.default_rng(0).standard_normal((2000, 30)) * np.arange(1, 31)
    >>> find_subgroups(X, random_state=0)
    []
    >>> X[:100, 0] += 10
    >>> [int(group.mask.sum()) for group in find_subgroups(X, random_state=0)]
    [100]
    """
    rows = as_rows(check_rows(*pinned(X), gaps="refuse"), precise=True)
    found = subgroups(rows, float(epsilon), make_rng(random_state))
    return [Bunch(**vars(group)) for group in found]
