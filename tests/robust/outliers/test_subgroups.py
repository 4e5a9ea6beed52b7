"""find_subgroups, on groups that are planted under larger honest directions."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score

from sklearn_robust import find_subgroups


def planted(*counts, d=100):
    """Each group lies 7 deviations up its own axis, which is not among the top 20."""
    X = np.random.default_rng(0).standard_normal((2000, d))
    groups = np.repeat([*range(len(counts)), -1], [*counts, 2000 - sum(counts)])
    X[:, : len(counts)] += 7 * (groups[:, None] == np.arange(len(counts)))
    X[:, -20:] *= 5
    return X, groups


@pytest.mark.parametrize("counts", [(100,), (200,), (200, 60)])
def test_finds_each_group_and_no_other(counts):
    X, groups = planted(*counts)
    found = find_subgroups(X, random_state=0)
    assert len(found) == len(counts)
    for j, group in enumerate(found):
        assert f1_score(groups == j, group.mask) > 0.97
        line = X @ group.direction
        inside, outside = line[group.mask], line[~group.mask]
        pooled = np.average(
            [inside.var(), outside.var()], weights=[len(inside), len(outside)]
        )
        assert inside.min() > outside.max()
        assert_allclose(np.linalg.norm(group.direction), 1)
        assert_allclose(
            group.separation, (inside.mean() - outside.mean()) / pooled**0.5
        )


@pytest.mark.parametrize(
    "shape", [(2000, 100), (300, 20), (5000, 3), (50, 500), (2, 1), (1, 3)]
)
def test_clean_normal_rows_have_none(shape):
    X = np.random.default_rng(0).standard_normal(shape)
    assert find_subgroups(X * np.geomspace(1, 100, shape[1]), random_state=0) == []


def test_equal_rows_have_none_and_nor_has_an_epsilon_of_zero():
    assert find_subgroups(np.ones((100, 3))) == []
    assert find_subgroups(planted(100)[0], 0) == []


def test_no_group_is_much_larger_than_epsilon():
    column = np.repeat([0.0, 1], [700, 300])[:, None]
    assert find_subgroups(column, random_state=0) == []
    assert [g.mask.sum() for g in find_subgroups(column, 0.3, random_state=0)] == [300]


@pytest.mark.parametrize("size", [1e12, 1e300])
def test_a_remote_row_is_a_group_and_hides_no_other(size):
    X, groups = planted(100)
    X[-1] = size
    remote, group = find_subgroups(X, random_state=0)
    assert np.flatnonzero(remote.mask).tolist() == [1999]
    assert f1_score(groups == 0, group.mask) > 0.97


@pytest.mark.parametrize(
    "change",
    [
        *(lambda X: X * 1e-150, lambda X: X * 1e150, lambda X: X + 1e9, np.float32),
        *(pd.DataFrame, sparse.csr_array, da.from_array),
    ],
)
def test_units_and_containers_change_no_mask(change):
    X = planted(100, d=30)[0]
    first, second = (find_subgroups(A, random_state=0)[0] for A in (X, change(X)))
    assert_array_equal(first.mask, second.mask)


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match="NaN"):
        find_subgroups([[0, 1], [np.nan, 1]])
    with pytest.raises(ValueError, match="epsilon"):
        find_subgroups(np.eye(3), 0.5)
