"""The displays draw what an independent calculation gives."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_robust import (
    PrivateHeavyTailedMean,
    RobustMeanSubGaussian,
    RobustOutlierDetector,
)
from sklearn_robust.datasets import make_contaminated
from sklearn_robust.plot import RemovalDisplay, SpectrumDisplay, WorstCaseDisplay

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
