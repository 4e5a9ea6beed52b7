"""Hard inputs, for the covariance and the principal components alike."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import RobustCovariance, RobustPCA
from sklearn_robust.datasets import make_contaminated

X, _, GOOD = make_contaminated(1500, 30, 0.08, random_state=0)


@pytest.fixture(params=[RobustCovariance, partial(RobustPCA, 1)], ids=["cov", "pca"])
def fit(request):
    def fit(X, sample_weight=None, **params):
        return request.param(random_state=0, **params).fit(X, None, sample_weight)

    return fit


def location(fitted):
    return fitted.mean_ if isinstance(fitted, RobustPCA) else fitted.location_


def test_a_tied_majority(fit):
    column = np.array([[3.0]] * 7 + [[50], [90], [-70]])
    assert_array_equal(location(fit(column, epsilon=0.3)), [3])


@pytest.mark.parametrize("max_shift", [0, 1])
def test_equal_rows(fit, max_shift):
    assert_array_equal(
        location(fit(np.full((40, 3), 0.1), max_shift=max_shift)), [0.1] * 3
    )


@pytest.mark.parametrize("size", [4, 500])
def test_repeated_rows_are_all_kept(fit, size):
    rng = np.random.default_rng(0)
    assert fit(rng.choice(rng.standard_normal((size, 10)), 2000)).support_.all()


@pytest.mark.parametrize("shape", [(5, 10), (60, 30), (2, 1), (1, 3)])
@pytest.mark.parametrize("max_shift", [0, 1])
def test_tiny_tables(fit, shape, max_shift):
    rows = np.random.default_rng(0).standard_normal(shape)
    fitted = fit(rows, max_shift=max_shift)
    assert_allclose(location(fitted), fitted.weights_ @ rows)
    assert np.isfinite(fitted.score(rows))


@sweep(
    "change",
    [
        *(lambda X: X * 1e-150, lambda X: X * 1e150, lambda X: X + 1e9),
        lambda X: (X + 1e4).astype(np.float32),
        *(np.asfortranarray, lambda X: X.repeat(2, axis=1)[:, ::2], sparse.csc_matrix),
        *(partial(pd.DataFrame, dtype="Float64"), pl.DataFrame),
        partial(da.from_array, chunks=(400, 20)),
    ],
    every=3,
)
def test_units_and_containers_change_no_weight(fit, change):
    assert_allclose(fit(change(X)).weights_, fit(X).weights_)


@pytest.mark.parametrize("dtype", [np.int16, bool])
def test_whole_numbers(fit, dtype):
    rows = (3 * X).astype(dtype)
    assert_allclose(location(fit(rows)), location(fit(rows.astype(float))))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_variances_out_of_range_are_refused(fit, unit):
    with pytest.raises(ValueError, match="Rescale X"):
        fit(X * unit)


@pytest.mark.parametrize("size", [1e12, 1e300])
def test_a_remote_row_hides_nothing(fit, size):
    rows = np.vstack([np.full(30, size), X])
    rows.flags.writeable = False
    assert not fit(rows).support_[np.append(True, ~GOOD)].any()


def test_no_epsilon_keeps_every_row_and_a_large_one_every_good_row(fit):
    assert_allclose(location(fit(X, epsilon=0)), X.mean(axis=0))
    assert fit(X[GOOD], epsilon=0.4).support_.all()


@pytest.mark.parametrize("distance", [30, 1e6])
def test_too_many_bad_rows_warn(fit, distance):
    rows = X[GOOD] + distance * (np.arange(GOOD.sum()) < 400)[:, None]
    with pytest.warns(ConvergenceWarning, match="raise `epsilon`") as caught:
        fit(rows)
    assert caught[0].filename == __file__


def test_running_out_of_rounds_warns(fit):
    with pytest.warns(ConvergenceWarning, match="Raise `max_iter`"):
        fit(np.random.default_rng(0).lognormal(0, 2, (2000, 6)), max_iter=1)


def test_whole_sample_weights_are_repeated_rows(fit):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted, repeated = fit(X, counts), fit(X.repeat(counts, axis=0))
    assert_allclose(location(weighted), location(repeated))
    assert_allclose(weighted.score(X), repeated.score(X))
    assert not weighted.support_[~GOOD | (counts == 0)].any()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (pd.DataFrame({"a": [1.0, 2], "b": ["x", "y"]}), "text|string"),
        (np.vstack([X, np.full(30, np.nan)]), "NaN"),
        (X[:0], "0 sample"),
    ],
)
def test_bad_input_names_its_cause(fit, rows, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fit(rows)


def ordinary_table(seed, n=2000):
    """A size, a skewed income, a dummy, a rare refund and a price with a rare tier."""
    rng = np.random.default_rng(seed)
    refunds = (rng.random(n) < 0.07) * rng.lognormal(3, 0.7, n)
    prices = rng.choice([10, 20, 50, 200], n, p=[0.5, 0.3, 0.17, 0.03])
    others = rng.normal(32, 6, n), rng.lognormal(10, 0.5, n), rng.random(n) < 0.5
    return np.column_stack([*others, refunds, prices, rng.normal(prices, 10)])


def variances(kind, table):
    fitted = kind(random_state=0).fit(table)
    matrix = fitted.get_covariance() if kind is RobustPCA else fitted.covariance_
    return matrix.diagonal()


@pytest.mark.parametrize("kind", [RobustCovariance, RobustPCA])
@pytest.mark.parametrize("seed", range(3))
def test_zeros_for_missing_values_go_and_a_rare_amount_stays(kind, seed):
    table = ordinary_table(seed)
    clean = table.var(axis=0)
    table[:100, 0] = 0
    assert_allclose(variances(kind, table)[[0, 3]], clean[[0, 3]], rtol=0.3)


@pytest.mark.parametrize("kind", [RobustCovariance, RobustPCA])
def test_a_missing_entry_beside_mostly_zero_columns(kind):
    rng = np.random.default_rng(0)
    table = (rng.random((1000, 2)) < 0.1) * rng.lognormal(3, 1, (1000, 2))
    plain = table.mean(axis=0)
    table[0, 0] = np.nan
    fitted = kind(nan_policy="omit", random_state=0).fit(table)
    assert_allclose(location(fitted), plain, rtol=0.05)
