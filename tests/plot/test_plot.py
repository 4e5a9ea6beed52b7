"""The displays draw what an independent calculation gives."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_robust import (
    PrivateHeavyTailedMean,
    RobustCellFilter,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
    RobustPCA,
)
from sklearn_robust.datasets import make_contaminated
from sklearn_robust.plot import (
    CellDisplay,
    OutlierMapDisplay,
    RemovalDisplay,
    SpectrumDisplay,
    WorstCaseDisplay,
)

plt.switch_backend("agg")
X, _, GOOD = make_contaminated(2000, 30, attack="point", random_state=0)
FRAME = pd.DataFrame(X).add_prefix("c")
MODEL = RobustMeanSubGaussian(random_state=0).fit(FRAME)


def test_spectrum():
    before, after, bound = SpectrumDisplay.from_estimator(
        MODEL, FRAME, n_components=5
    ).ax_.lines
    for line, weights in (before, None), (after, MODEL.weights_):
        values = np.linalg.eigvalsh(np.cov(X.T, aweights=weights, bias=True))
        assert_allclose(line.get_ydata(), values[::-1][:5])
    assert after.get_ydata()[0] <= bound.get_ydata()[0] < before.get_ydata()[0]


def test_removal():
    display = RemovalDisplay.from_estimator(MODEL, FRAME)
    shifts = (X.mean(axis=0) - MODEL.location_) / X[MODEL.support_].std(axis=0)
    assert_allclose(display.shifts, shifts)
    assert display.scores[~GOOD].min() > np.quantile(display.scores[GOOD], 0.99)
    top = display.axes_[1].get_yticklabels()[-1]
    assert top.get_text() == f"c{np.abs(shifts).argmax()}"


def test_worst_cases():
    functions = {"mean": lambda X: X.mean(axis=0), "median": lambda X: np.median(X, 0)}
    display = WorstCaseDisplay.from_estimators(functions, X[GOOD][:200], random_state=0)
    mean, _, median, clean = display.ax_.lines
    assert mean.get_ydata()[-1] > 50 > 1 > median.get_ydata().max()
    assert_allclose(median.get_xdata(), display.results["median"].sizes)
    assert clean.get_ydata()[0] == display.results["median"].clean_error > 0
    assert median.get_label().startswith("median")


@pytest.mark.parametrize("make", [plt.gca, plt.subplots])
def test_removal_needs_two_axes(make):
    with pytest.raises(TypeError, match="two Axes"):
        RemovalDisplay.from_estimator(MODEL, FRAME, ax=make())


@pytest.mark.parametrize("display", [SpectrumDisplay, RemovalDisplay])
def test_wrong_arguments(display):
    with pytest.raises(ValueError, match="the 2000 rows that were fitted"):
        display.from_estimator(MODEL, FRAME[:10])
    with pytest.raises(TypeError, match="robust mean"):
        display.from_estimator(PrivateHeavyTailedMean(), FRAME)


def test_removal_explains_a_detectors_flags():
    frame = FRAME[GOOD].copy()
    frame.iloc[:5, 7] = 40
    detector = RobustOutlierDetector(random_state=0).fit(frame)
    display = RemovalDisplay.from_estimator(detector, frame)
    assert display.axes_[1].get_yticklabels()[-1].get_text() == "c7"
    assert_allclose(display.parts[7], 1)


@pytest.mark.parametrize("kind", [RobustCellFilter, RobustMeanSubGaussian])
def test_cells(kind):
    frame = FRAME[GOOD][:500].reset_index(drop=True).rename(index="r{}".format)
    frame.iloc[3, 2], frame.iloc[8, 5] = -999, 9999
    model = kind(random_state=0).fit(frame)
    display = CellDisplay.from_estimator(model, frame)
    assert_allclose(display.signs, [-np.eye(30)[2], np.eye(30)[5]])
    assert [text.get_text() for text in display.ax_.get_yticklabels()] == ["r3", "r8"]
    assert display.ax_.get_xticklabels()[5].get_text() == "c5"
    with pytest.raises(ValueError, match="the 500 rows that were fitted"):
        CellDisplay.from_estimator(model, frame[:10])


def test_a_cell_can_be_too_low_for_its_row_and_high_for_its_column():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(500, 1)) + 0.05 * rng.normal(size=(500, 4))
    assert not CellDisplay.from_estimator(
        RobustCellFilter().fit(table), table
    ).signs.any()
    table[0] = 0.2, 2.2, 2.2, np.nan
    display = CellDisplay.from_estimator(RobustCellFilter().fit(table), table)
    assert_allclose(display.signs, [[-1, 0, 0, np.nan]])


@pytest.mark.parametrize("whiten", [False, True])
def test_outlier_map(whiten):
    rows = np.random.default_rng(0).normal(size=(3000, 10)) * [9, 5, *[1] * 8]
    rows[:3] = 0
    rows[[0, 2], 0], rows[[1, 2], 5] = 36, 7
    rows[3:150, 6:] += 8
    pca = RobustPCA(2, whiten=whiten, random_state=0).fit(rows)
    display = OutlierMapDisplay.from_estimator(pca, rows)
    Z = (rows - pca.mean_) @ pca.components_.T
    within = np.sqrt(Z**2 @ (1 / pca.explained_variance_))
    off = np.linalg.norm(rows - pca.mean_ - Z @ pca.components_, axis=1)
    kept, removed = (dots.get_offsets() for dots in display.ax_.collections)
    assert_allclose(kept, np.c_[within, off][pca.support_])
    assert_allclose(removed, np.c_[within, off][~pca.support_])
    vertical, horizontal = display.ax_.lines
    past = np.c_[within > vertical.get_xdata()[0], off > horizontal.get_ydata()[0]]
    assert past[:3].tolist() == [[True, False], [False, True], [True, True]]
    assert past[3:150, 1].all()
    assert_allclose(past[150:].mean(axis=0), 0.025, atol=0.01)


def test_outlier_map_with_gaps_and_every_component():
    rows = X[GOOD][:200, :3].copy()
    rows[0, 0] = np.nan
    pca = RobustPCA(nan_policy="omit", random_state=0).fit(rows)
    display = OutlierMapDisplay.from_estimator(pca, rows)
    assert np.isfinite(display.score_distances).all()
    assert not display.orthogonal_distances.any()
    with pytest.raises(ValueError, match="the 200 rows that were fitted"):
        OutlierMapDisplay.from_estimator(pca, rows[:10])
    with pytest.raises(ValueError, match="between 0 and 1"):
        OutlierMapDisplay.from_estimator(pca, rows, quantile=95)
    with pytest.raises(TypeError, match="RobustPCA"):
        OutlierMapDisplay.from_estimator(MODEL, FRAME)
