"""Long fits say how they are doing, and can be interrupted."""

import pickle

import pytest
from sklearn.base import clone

from sklearn_robust import PrivateSCORegressor, RobustMeanBoundedCov, RobustSCORegressor
from sklearn_robust.datasets import make_contaminated

X = make_contaminated(3000, 4, attack="far", random_state=0)[0]
ESTIMATORS = [RobustMeanBoundedCov(), RobustSCORegressor(), PrivateSCORegressor(4.0)]
pytestmark = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def test_verbose(estimator, capsys):
    quiet = clone(estimator).fit(X, X[:, 0])
    assert not capsys.readouterr().out
    loud = clone(estimator).set_params(verbose=1).fit(X, X[:, 0])
    lines = capsys.readouterr().out.splitlines()
    assert lines
    assert all(line.startswith(f"[{type(estimator).__name__}] ") for line in lines)
    assert vars(pickle.loads(pickle.dumps(loud))).keys() == vars(quiet).keys()


def test_an_interrupt_leaves_the_estimator_as_it_was(estimator, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    estimator = clone(estimator).set_params(verbose=1)
    before = dict(vars(estimator))
    monkeypatch.setattr("builtins.print", interrupt)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, X[:, 0])
    assert vars(estimator) == before


class Recorder:
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        self.events.append(context.task_name)

    def teardown(self, estimator, context):
        self.events.append("teardown")


def test_callbacks(estimator):
    class Callback(Recorder, pytest.importorskip("sklearn.callback").FitCallback):
        pass

    recorder = Callback()
    clone(estimator).set_callbacks(recorder).fit(X, X[:, 0])
    first, *steps, root, last = recorder.events
    assert (first, root, last) == ("setup", "fit", "teardown")
    assert steps
