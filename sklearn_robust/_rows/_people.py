"""Several rows for each person.

One person's number of rows moves everyone else's within X, and BLAS may round a row by
its position. So all that is done to rows here is done by CSR products, which work
through one row at a time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_random_state

from .._typing import Array, Seed
from ._memory import require_memory
from ._shuffling import secret_order
from ._validation import as_rows, in_memory


@dataclass(frozen=True)
class People:
    """Each row's person. The numbers start at 0, and ascend."""

    codes: Array

    @classmethod
    def shuffled(cls, groups: Any, n: int, seed: Seed) -> tuple[Self, Array]:
        """The people with some ids, and the order in which to put their n rows.

        The people are in a secret order, and so are each one's rows.
        """
        codes = check_groups(groups, n)
        rng = None if seed is None else check_random_state(seed)
        order = secret_order(n, rng)
        codes = secret_order(int(codes.max(initial=-1)) + 1, rng).argsort()[
            codes[order]
        ]
        together = codes.argsort(kind="stable")
        return cls(codes[together]), order[together]

    @cached_property
    def firsts(self) -> Array:
        """The position of each person's first row, which is a random one of theirs."""
        return np.flatnonzero(np.diff(self.codes, prepend=-1))

    @cached_property
    def sizes(self) -> Array:
        """For each row, how many its person has."""
        return np.bincount(self.codes)[self.codes]

    def averaging(self, factors: Array | float = 1.0) -> Any:
        """The matrix that gives each person's mean of their rows times some factors."""
        shares = factors / self.sizes
        return sparse.csr_array((shares, (self.codes, np.arange(len(self.codes)))))

    def means(self, X: Any) -> Any:
        """Each person's means of the entries of rows `on_host`, or NaN for none."""
        limit = np.finfo(float).max
        if sparse.issparse(X):
            means = self.averaging() @ X
            means.sort_indices()
            np.clip(means.data, -limit, limit, out=means.data)
            return means
        missing, averaging = np.isnan(X), self.averaging()
        with np.errstate(all="ignore"):
            shares = averaging @ np.where(missing, 0.0, 1.0)
            return (averaging @ np.where(missing, 0.0, X) / shares).clip(-limit, limit)


def check_groups(groups: Any, n: int) -> Array:
    """The position of each of n rows' ids among the distinct ones."""
    groups = in_memory(groups, "groups")
    # NumPy would spell a list's NaN as a string, and round its large integers.
    ids = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if ids.shape != (n,):
        raise ValueError(f"`groups` needs an id for each of {n} rows; got {ids.shape}.")
    try:
        if (ids != ids).any():
            raise ValueError("Input groups contains NaN or NaT, and not an id.")
        assert_all_finite(ids, input_name="groups")
        return np.unique(ids, return_inverse=True)[1]
    except TypeError:
        raise TypeError(
            "`groups` must be all numbers or all strings, with none missing."
        ) from None


def on_host(X: Any) -> Any:
    """Rows as a float64 NumPy or CSR array."""
    if sparse.issparse(X):
        return X.astype(np.float64)
    require_memory(32 * X.shape[0] * X.shape[1], "Grouping the rows by person")
    return np.ascontiguousarray(as_rows(X, precise=True).toarray())
