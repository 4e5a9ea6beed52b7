"""The course of a fit: it reports its progress, and counts only if it finishes."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

from sklearn.base import BaseEstimator

from ..._sklearn import CallbackSupportMixin
from ..._typing import Progress, silent
from ._storage import Versioned

Estimator = TypeVar("Estimator", bound=BaseEstimator)


@contextmanager
def all_or_nothing(estimator: Estimator) -> Iterator[Estimator]:
    """A copy to fit, whose state the estimator takes on only if the fit finishes."""
    fitted = copy.copy(estimator)
    yield fitted
    estimator.__dict__ = fitted.__dict__


class Reporting(CallbackSupportMixin, Versioned):
    """An estimator whose algorithm tells `_progress` of each step that it finishes."""

    verbose: int
    _progress: Progress = staticmethod(silent)

    @contextmanager
    def _fitting(self) -> Iterator[Self]:
        """A copy to fit, as from `all_or_nothing`, that reports its progress."""
        task = None
        if hasattr(self, "set_callbacks"):
            # On the estimator itself, where scikit-learn looks for it to tear down.
            task = self._init_callback_context(max_subtasks=None)
            task.call_on_fit_task_begin(estimator=self)

        def report(message: str) -> None:
            if self.verbose:
                print(f"[{type(self).__name__}] {message}", flush=True)
            if task is not None:
                step = task.subcontext(task_name=message)
                step.call_on_fit_task_begin(estimator=self)
                step.call_on_fit_task_end(estimator=self)

        with all_or_nothing(self) as fitted:
            fitted._progress = report
            yield fitted
            del fitted._progress
        if task is not None:
            task.call_on_fit_task_end(estimator=self)
