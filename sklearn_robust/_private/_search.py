"""The private search: trials on most of the rows, and noisy scores on the others.

The Pipelines and TransformedTargetRegressors around a model are run on all the rows at
once, and alike before and after the charge. So what they refuse is refused at no cost,
and no held-out row meets them alone.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from .._random import make_rng
from .._rows import People, check_labels, check_rows, in_memory, reordered
from .._sklearn import num_samples, safe_indexing
from .._typing import Array, Seed
from ..privacy import PrivacyBudget, Release
from ..privacy._internal import Cost, Ledger
from ._frames import Table
from ._labels import as_stored, public_classes, selected_classes
from ._scoring import (
    SCORINGS,
    Scoring,
    Selection,
    private_areas,
    private_error_rates,
    private_selection,
)
from ._shares import SHARES
from ._shuffled import shuffle


class Search:
    """Some candidates, which `rehearse` checks at no cost, and `run` then compares."""

    def __init__(
        self, candidates: list[Any], scoring: str | None, delta: float, seed: Seed
    ) -> None:
        rng = make_rng(seed)
        self.candidates = [_repeatable(candidate, rng) for candidate in candidates]
        self.models = [model_in(candidate) for candidate in self.candidates]
        self.scoring, self.delta, self.seed = scoring, delta, seed
        # For the search's own noise, each trial, and the final fit.
        count = len(candidates) + 2
        self.seeds: list[int | None] = [None] * count
        if seed is not None:
            self.seeds = rng.integers(2**32, size=count).tolist()

    def rehearse(
        self, X: Any, y: Any, groups: Any, test_size: float, cost: Cost
    ) -> None:
        """Shuffle the rows, raise all that a fit would, and find what to select."""
        self.unlabelled = [m for m in self.models if getattr(m, "classes", ()) is None]
        declared = public_classes(None, y) if self.unlabelled else None
        for model in self.unlabelled:  # any two will do until they are selected
            model.classes = [0, 1] if declared is None else declared.tolist()
        if declared is not None:
            self.unlabelled = []
        self._scoring()
        self._split(X, y, groups, test_size)
        # Each candidate's unknown columns, and by name the first table that has one.
        self.unknown: list[list[Any]] = []
        self.texts: dict[Any, Table] = {}
        for candidate, model in zip(self.candidates, self.models, strict=True):
            given = Unwrapped.of(candidate, self.X, self.y)
            dry = self._paying(model, cost, SHARES["trials"] / len(self.models), None)
            with suppress(_Validated):
                dry.budget = _DryRun(rho=1)
                dry.fit(given.X, given.y, groups=self.ids)
            table = dry._table(given.X)
            self.unknown.append([table.names[j] for j in table.unknown])
            self.texts = dict.fromkeys(self.unknown[-1], table) | self.texts
        if not is_classifier(model):  # a wrapper may accept more than a score
            _targets(model, self.y)
        self.selections = bool(self.unlabelled) + bool(self.texts)

    def run(self, ledger: Ledger) -> tuple[Any, Selection, dict[str, Release]]:
        """The best candidate fitted to all the rows, the scores, and the fits' cost."""
        self._select(ledger)
        scoring, count, cut = self._scoring(), len(self.models), self.cut
        trials = SHARES["trials"] * ledger.left
        refit, values = ledger.left - trials, []
        for candidate, model in zip(self.candidates, self.models, strict=True):
            trial = self._paying(model, ledger.cost, trials / count, self.seeds.pop())
            # A trial's warnings would mislead, and a held-out row's would show it.
            with warnings.catch_warnings(action="ignore"):
                given = Unwrapped.of(candidate, self.X, self.y)
                output = _held_out(trial, scoring.method, given, self.ids, cut)
                targets = _targets(trial, self.y)[:cut]
            values.append(scoring.losses(output, targets) if scoring.losses else output)
        with ledger.reserving(refit):
            held_out = People(self.people.codes[:cut])
            found = _compared(scoring, np.array(values), targets, held_out, ledger)
        best = self.candidates[found.best]
        best = self._paying(best, ledger.cost, refit, self.seeds.pop())
        fits = {
            "trials": Release("fit", 0.0, 0.0, count, trials),
            "refit": Release("fit", 0.0, 0.0, 1, refit),
        }
        return best.fit(self.X, self.y, **_to_model(best, groups=self.ids)), found, fits

    def _split(self, X: Any, y: Any, groups: Any, test_size: float) -> None:
        """Shuffle, and hold out the rows before a cut. Rows alone count as people."""
        if sparse.issparse(X):  # SciPy's own conversion would tie the rows together
            X = check_rows(X, finite=False)
        X, y = indexable(X, in_memory(y, "y", masked=True))
        people, order = shuffle(num_samples(X), groups, self.seed)
        self.X, self.y = reordered(X, order), None if y is None else reordered(y, order)
        self.ids = people.codes if people else None
        self.people = people or People(np.arange(len(order)))
        self.n = n = len(self.people.firsts)
        if not 0 < round(test_size * n) < n:
            raise ValueError(f"With n_samples={n}, `test_size` leaves one part empty.")
        self.cut = int(self.people.firsts[round(test_size * n)])

    def _select(self, ledger: Ledger) -> None:
        """Select the classes and the levels once, and give them to every model."""
        firsts, levels = self.people.firsts, {}
        if self.unlabelled:
            labels = check_labels(as_stored(self.y), self.people.codes)[firsts]
            classes = selected_classes(labels, ledger, 1 / self.selections).tolist()
            for model in self.unlabelled:
                model.classes = classes
        for name, table in self.texts.items():
            j, part = table.names.index(name), 1 / len(self.texts)
            levels[name] = table.selected(
                j, ledger, firsts, part, part / self.selections
            )
        for model, names in zip(self.models, self.unknown, strict=True):
            if names:
                model.levels = {**(model.levels or {}), **{k: levels[k] for k in names}}

    def _scoring(self) -> Scoring:
        kinds = {is_classifier(step) for step in self.candidates + self.models}
        choices = {
            k: v for k, v in SCORINGS.items() if (v.method != "predict") in kinds
        }
        name, models = self.scoring or next(iter(choices)), self.models
        suited = len(kinds) == 1 and name in choices
        if not (suited and all(hasattr(m, choices[name].method) for m in models)):
            raise ValueError(f"scoring={name!r} doesn't suit every candidate.")
        if name == "roc_auc" and len({c for m in models for c in m.classes}) > 2:
            raise ValueError("scoring='roc_auc' needs the same two `classes` in all.")
        return choices[name]

    def _paying(self, candidate: Any, cost: Cost, share: float, seed: Seed) -> Any:
        """A copy whose model takes a share of the search's cost."""
        candidate = clone(candidate)
        part: dict[str, float | None] = {"epsilon": None, "rho": cost.rho * share}
        if cost.epsilon is not None:
            part = {"epsilon": cost.epsilon * share, "rho": None}
        model_in(candidate).set_params(delta=self.delta, random_state=seed, **part)
        return candidate


class _Validated(Exception):
    """A fit has accepted its input, and was stopped before it spent anything."""


class _DryRun(PrivacyBudget):
    def _check(self, cost: Cost) -> None:
        """It refuses nothing until the charge."""

    def _charge(self, *_: Any, **__: Any) -> None:
        raise _Validated


def model_in(estimator: Any) -> Any:
    """The last step, which `check_pipeline` allows to be the only private one."""
    return _layers(estimator)[-1]


def _to_model(estimator: Any, **params: Any) -> dict[str, Any]:
    """Arguments of the model's `fit`, named for the estimator's without routing."""
    pipelines = (layer for layer in _layers(estimator) if type(layer) is Pipeline)
    prefix = "".join(f"{pipeline.steps[-1][0]}__" for pipeline in pipelines)
    return {prefix + name: value for name, value in params.items()}


def _layers(estimator: Any) -> list[Any]:
    """From the outside in. A subclass could do anything, and counts as no wrapper."""
    if type(estimator) is Pipeline:
        return [estimator, *_layers(estimator.steps[-1][1])]
    if type(estimator) is TransformedTargetRegressor:
        return [estimator, *_layers(estimator.regressor)]
    return [estimator]


class _Tap(DummyRegressor):
    def fit(self, X: Any, y: Any) -> Self:
        self.input_ = X, y
        return self


@dataclass(frozen=True)
class Unwrapped:
    """What reaches the model, and the `transformers` of its target, innermost first."""

    X: Any
    y: Any
    transformers: list[Any]

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any) -> Self:
        transformers: list[Any] = []
        for layer in _layers(clone(estimator))[:-1]:
            if type(layer) is Pipeline:
                layer.steps[-1] = layer.steps[-1][0], _Tap()
                X, y = layer.fit(X, y)[-1].input_
            else:
                X, y = layer.set_params(regressor=_Tap()).fit(X, y).regressor_.input_
                transformers.insert(0, layer.transformer_)
        X, y = indexable(X, y)
        return cls(X, y, transformers)

    def restored(self, predictions: Array) -> Array:
        """The model's predictions in the units of y, or NaN where there are none."""
        with config_context(assume_finite=True):  # which saves most of the halving
            for transformer in self.transformers:
                predictions = _inverted(transformer, predictions)
        return predictions


def _inverted(transformer: Any, values: Array) -> Array:
    """No error gets out, as it would show a row. Halving finds the ones at fault."""
    try:
        inverse = transformer.inverse_transform(values[:, None].copy())
        return np.asarray(inverse, float).reshape(values.shape)
    except Exception:
        if len(values) == 1:
            return np.array([np.nan])
    halves = np.array_split(values, 2)
    return np.concatenate([_inverted(transformer, half) for half in halves])


def _repeatable(candidate: BaseEstimator, rng: np.random.Generator) -> BaseEstimator:
    """Make its steps do the same to the same rows in each fit, the dry run included.

    `_paying` then replaces the private model's seed.
    """
    for name, value in candidate.get_params().items():
        if name.endswith("__copy"):
            candidate.set_params(**{name: True})
        elif name.endswith("__random_state") and value is None:
            candidate.set_params(**{name: int(rng.integers(2**32))})
    return candidate


def _held_out(model: Any, method: str, given: Unwrapped, ids: Any, cut: int) -> Array:
    """A method's output on the rows before a cut, of a model fitted to the others."""
    X, y = (safe_indexing(part, slice(cut, None)) for part in (given.X, given.y))
    model.fit(X, y, groups=None if ids is None else ids[cut:])
    model._by_row = ids is not None
    return given.restored(getattr(model, method)(safe_indexing(given.X, slice(cut))))


def _compared(
    scoring: Scoring, values: Array, y: Array, people: People, ledger: Ledger
) -> Selection:
    """The released scores of the held-out `people`."""
    if scoring.losses is None:
        return private_areas(values, y, people, ledger)
    losses = (people.averaging() @ values.T).T
    if scoring is SCORINGS["accuracy"]:
        return private_error_rates(losses, ledger)
    return private_selection(losses, ledger)


def _targets(model: Any, y: Any) -> Array:
    """Validated targets, or the positions of labels."""
    return model._targets(y, np.empty((num_samples(y), 0)))
