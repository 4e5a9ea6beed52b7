"""A search over parameters whose fits, scores and choice share one guarantee."""

import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from joblib import parallel_config
from numpy.typing import ArrayLike
from scipy import sparse, special
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._private.model import (
    OF_CLASSIFIERS,
    OF_REGRESSORS,
    Scoring,
    Selection,
    private_areas,
    private_error_rates,
    private_selection,
)
from .._random import make_rng
from .._rows import (
    People,
    check_labels,
    check_rows,
    in_memory,
    pinned,
    reordered,
    secret_order,
)
from .._sklearn import (
    HasMethods,
    Interval,
    StrOptions,
    fit_context,
    num_samples,
    safe_indexing,
)
from .._typing import Array, Seed
from ..privacy import PrivacyBudget, Release, check_pipeline
from ..privacy._internal import Cost, Ledger, Private, make_sampler, private_steps
from ._common import Versioned, all_or_nothing
from ._private_base import PrivateEstimator
from ._private_frames import Table
from ._private_labels import (
    as_stored,
    public_classes,
    require_selection,
    selected_classes,
)
from ._wrappers import Unwrapped, model_in, to_model

# The trials' share of the cost. They need only be ranked, and the final fit is used.
TRIALS_SHARE = 0.4
# Among more, each trial has under 1/2500 of the cost, and only noise is ranked.
MAX_CANDIDATES = 1000
_PRIVACY = "epsilon", "delta", "rho", "budget", "random_state"


class _Validated(Exception):
    """A fit has accepted its input, and was stopped before it spent anything."""


class _DryRun(PrivacyBudget):
    def _check(self, cost: Cost) -> None:
        """It refuses nothing until the charge."""

    def _charge(self, *_: Any, **__: Any) -> None:
        raise _Validated


def _best_has(name: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), name)


class PrivateSearchCV(Private, MetaEstimatorMixin, Versioned):
    """Choose a private model's parameters, all inside one privacy guarantee.

    The candidates share 40% of the cost on most of the rows, and are compared by noisy
    scores on the others. The best is then fitted to all the rows with the other 60%.
    With ``random_state=None``, the whole fitted search can be published.

    Parameters
    ----------
    estimator : estimator
        A PrivateSCORegressor or PrivateSCOClassifier, alone or in a pipeline that
        passes :func:`~sklearn_robust.privacy.check_pipeline`. The search sets its
        `epsilon`, `delta`, `rho` and `random_state`, and seeds its other random steps.
    param_grid : dict or list of dicts
        As in GridSearchCV. The more candidates, the noisier each one's trial.
    epsilon : float, default=None
        The ε of differential privacy for the whole search, which is 1 unless it or
        `rho` is given.
    delta : float in [0, 1), default=1e-6
        The δ of differential privacy. With 0, the search is pure ε-DP.
    rho : float, default=None
        The ρ of zCDP, in place of `epsilon`. Giving both is an error.
    scoring : str, default=None
        For a classifier, "accuracy", "neg_log_loss" or, with two classes, "roc_auc".
        For a regressor, "neg_mean_squared_error", which ranks as R² does,
        "neg_mean_absolute_error" or "neg_mean_poisson_deviance". None is the first of
        each.
    test_size : float in (0, 1), default=0.2
        The share of the rows, or of the people, that is held out at random. There is
        one split, as each further fold would cost privacy.
    trusted : collection of classes and functions, default=()
        As in `check_pipeline`.
    budget : PrivacyBudget, default=None
        A budget to charge, once, for the whole search.
    random_state : int, RandomState instance or None, default=None
        None draws noise from OpenDP. A seed makes it repeatable, and so removable by
        whoever knows the seed, and raises a PrivacyWarning.

    Attributes
    ----------
    best_estimator_ : estimator
        The best candidate, fitted to all the rows.
    best_params_ : dict
        Its parameters.
    best_index_ : int
        Its position in `cv_results_`.
    best_score_ : float
        The noisy score of its trial, which had less of the cost than its final fit.
    cv_results_ : dict
        Each candidate's `params`, noisy `mean_test_score` and `rank_test_score`, and as
        `test_score_noise` the standard deviation of the noise that sets it apart from
        the others. The largest losses are clipped, so scores are somewhat generous.
    privacy_spent_ : PrivacySpent
        The guarantee. The shares of its "trials" and of its scores are spent on
        different rows, and so count once.
    classes_ : ndarray of shape (n_classes,)
        A classifier's labels. If they must be selected, that is done once, first,
        as it is for the levels of text columns.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn_robust import PrivateSCORegressor, PrivateSearchCV
    >>> X, y = make_regression(30_000, 5, noise=50, random_state=0)
    >>> search = PrivateSearchCV(PrivateSCORegressor(), {"alpha": [0, 10]}).fit(X, y)
    >>> search.best_params_, round(search.privacy_spent_.epsilon, 6)
    ({'alpha': 0}, 1.0)
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{name: PrivateEstimator._parameter_constraints[name] for name in _PRIVACY},
        "estimator": [HasMethods(["fit", "predict"])],
        "param_grid": [dict, list],
        "scoring": [StrOptions({*OF_CLASSIFIERS, *OF_REGRESSORS}), None],
        "test_size": [Interval(Real, 0, 1, closed="neither")],
        "trusted": [list, tuple, set],
    }

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: dict[str, Any] | list[dict[str, Any]],
        *,
        epsilon: float | None = None,
        delta: float = 1e-6,
        rho: float | None = None,
        scoring: str | None = None,
        test_size: float = 0.2,
        trusted: Collection[Any] = (),
        budget: PrivacyBudget | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.epsilon = epsilon
        self.delta = delta
        self.rho = rho
        self.scoring = scoring
        self.test_size = test_size
        self.trusted = trusted
        self.budget = budget
        self.random_state = random_state

    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None
    ) -> Self:
        """Try each candidate, and release the best. Each call spends the privacy again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The private rows. Every candidate must accept them, which is checked before
            anything is spent.
        y : array-like of shape (n_samples,)
            Their private targets.
        groups : array-like of shape (n_samples,), default=None
            The person that each row belongs to. The guarantee then covers all of a
            person's rows, which are held out together, and each person counts alike in
            the scores. The set of people is public.

        Returns
        -------
        self : PrivateSearchCV
        """
        # Under the user's error settings, an underflow could speak of one row.
        # These settings would not reach a step's workers, so it gets none.
        with (
            all_or_nothing(self) as fitted,
            parallel_config(backend="sequential"),
            config_context(enable_metadata_routing=False),  # as `to_model` names them
            np.errstate(all="ignore"),
            special.errstate(all="ignore"),
        ):
            fitted._fit(X, y, groups)
        return self

    def _fit(self, X: Any, y: Any, groups: Any) -> None:
        cost = Cost.of(self.epsilon, self.delta, self.rho)
        if self.budget is not None:
            self.budget._check(cost)
        grid = list(islice(ParameterGrid(self.param_grid), MAX_CANDIDATES + 1))
        if len(grid) > MAX_CANDIDATES:
            raise ValueError(
                f"`param_grid` holds over {MAX_CANDIDATES} candidates. They share the "
                "privacy cost, so each trial would be mostly noise. Try a few."
            )
        X, y, groups = pinned(X, y, groups)
        rng = make_rng(self.random_state)
        candidates = [_repeatable(self._candidate(params, X), rng) for params in grid]
        models: list[Any] = [*map(model_in, candidates)]
        unlabelled = [m for m in models if getattr(m, "classes", ()) is None]
        declared = public_classes(None, y) if unlabelled else None
        selects = bool(unlabelled) and declared is None
        for model in unlabelled:  # any two will do until they are selected
            model.classes = [0, 1] if declared is None else declared.tolist()
        scoring, each = self._scoring(candidates), TRIALS_SHARE / len(grid)
        X, y, people = self._shuffled(X, y, groups)
        ids, unit = (None, "row") if groups is None else (people.codes, "person")
        n = len(people.firsts)
        if not 0 < round(self.test_size * n) < n:
            raise ValueError(f"With n_samples={n}, `test_size` leaves one part empty.")
        cut = int(people.firsts[round(self.test_size * n)])
        texts: dict[Any, Table] = {}  # by name, the first table that has such a column
        unknown = []
        for candidate in candidates:
            given, model = Unwrapped.of(candidate, X, y), model_in(candidate)
            with suppress(_Validated):
                dry = self._paying(model, cost, each, budget=_DryRun(rho=1))
                dry.fit(given.X, given.y, groups=ids)
            table = dry._table(given.X)
            unknown.append([table.names[j] for j in table.unknown])
            texts = dict.fromkeys(unknown[-1], table) | texts
        if not is_classifier(model):  # a wrapper may accept more than a score
            _targets(model, y)
        selections = selects + bool(texts)
        cost = Cost.of(self.epsilon, self.delta, self.rho, selections > 0)
        if selects:
            require_selection(cost, n)
        seeds: list[int | None] = [None] * (len(grid) + 2)
        if self.random_state is not None:
            seeds = rng.integers(2**32, size=len(seeds)).tolist()
        ledger = Ledger(cost, make_sampler(seeds.pop()))
        if self.budget is not None:
            self.budget._charge(cost, unit, type(self).__name__, self.get_params(False))

        if selects:
            labels = check_labels(as_stored(y), people.codes)[people.firsts]
            classes = selected_classes(labels, ledger, 1 / selections).tolist()
            for model in unlabelled:
                model.classes = classes
            scoring = self._scoring(candidates)
        levels = {}
        for name, table in texts.items():
            parts = 1 / len(texts), 1 / len(texts) / selections
            j = table.names.index(name)
            levels[name] = table.selected(j, ledger, people.firsts, *parts)
        for model, names in zip(models, unknown, strict=True):
            if names:
                model.levels = {**(model.levels or {}), **{k: levels[k] for k in names}}

        trials, refit = TRIALS_SHARE * ledger.left, (1 - TRIALS_SHARE) * ledger.left
        values, each = [], trials / len(grid)
        for candidate in candidates:
            # A trial's warnings would mislead, and a held-out row's would show it.
            with warnings.catch_warnings(action="ignore"):
                trial = self._paying(model_in(candidate), cost, each, seeds.pop())
                given = Unwrapped.of(candidate, X, y)
                output = _held_out(trial, scoring.method, given, ids, cut)
                targets = _targets(trial, y)[:cut]
            values.append(scoring.losses(output, targets) if scoring.losses else output)
        with ledger.reserving(refit):
            held_out = People(people.codes[:cut])
            found, perfect = _compared(
                scoring, np.array(values), targets, held_out, ledger
            )
        best = self._paying(candidates[found.best], cost, refit, seeds.pop())
        self.best_estimator_ = best.fit(X, y, **to_model(best, groups=ids))
        self._record(grid, found, perfect)
        fits = {
            "trials": Release("fit", 0.0, 0.0, len(grid), trials),
            "refit": Release("fit", 0.0, 0.0, 1, refit),
        }
        spent = ledger.spent(self.delta, unit)
        self.privacy_spent_ = replace(spent, releases=spent.releases | fits)

    def _shuffled(self, X: Any, y: Any, groups: Any) -> tuple[Any, Any, People]:
        """The rows in a secret order. With no `groups`, each is a person."""
        if sparse.issparse(X):  # SciPy's own conversion would tie the rows together
            X = check_rows(X, finite=False)
        X, y = indexable(X, in_memory(y, "y", masked=True))
        n = num_samples(X)
        if groups is None:
            people, order = People(np.arange(n)), secret_order(n, self.random_state)
        else:
            people, order = People.shuffled(groups, n, self.random_state)
        return reordered(X, order), None if y is None else reordered(y, order), people

    def _record(self, grid: list[Any], found: Selection, perfect: float) -> None:
        scores = perfect - found.losses
        self.best_index_ = found.best
        self.best_params_, self.best_score_ = (
            grid[found.best],
            float(scores[found.best]),
        )
        ranked = np.where(np.arange(len(grid)) == found.best, np.inf, scores)
        self.cv_results_ = {
            "params": grid,
            "mean_test_score": scores,
            "test_score_noise": found.noise,
            "rank_test_score": rankdata(-ranked, "min"),
        }

    def _paying(
        self,
        candidate: BaseEstimator,
        cost: Cost,
        share: float,
        seed: int | None = None,
        budget: PrivacyBudget | None = None,
    ) -> Any:
        """A copy whose model takes a share of the search's cost."""
        candidate = clone(candidate)
        part: dict[str, float | None] = {"epsilon": None, "rho": cost.rho * share}
        if cost.epsilon is not None:
            part = {"epsilon": cost.epsilon * share, "rho": None}
        model = model_in(candidate)
        model.set_params(delta=self.delta, random_state=seed, budget=budget, **part)
        return candidate

    def _candidate(self, params: dict[str, Any], X: Any) -> BaseEstimator:
        """The estimator with some parameters, if the search can vouch for it."""
        base = clone(self.estimator)
        candidate = base.set_params(**clone(params, safe=False))
        for step in private_steps(candidate):
            step.set_params(random_state=None)
        check_pipeline(candidate, X, trusted=self.trusted)
        model = model_in(candidate)
        named = {name.rpartition("__")[2] for name in params}
        if model.budget is not None or named & {"epsilon", "delta", "rho"}:
            raise ValueError(
                "The search divides the privacy cost itself. Give `epsilon`, `delta`, "
                "`rho` and `budget` to PrivateSearchCV, and not to its candidates."
            )
        return candidate

    def _scoring(self, candidates: list[BaseEstimator]) -> Scoring:
        if not candidates:
            raise ValueError("`param_grid` holds no candidate.")
        models: list[Any] = [model_in(candidate) for candidate in candidates]
        kinds = {is_classifier(step) for step in candidates + models}
        choices = OF_CLASSIFIERS if True in kinds else OF_REGRESSORS
        name = self.scoring or next(iter(choices))
        suited = len(kinds) == 1 and name in choices
        if not (suited and all(hasattr(m, choices[name].method) for m in models)):
            raise ValueError(f"scoring={name!r} doesn't suit every candidate.")
        if name == "roc_auc" and len({c for m in models for c in m.classes}) > 2:
            raise ValueError("scoring='roc_auc' needs the same two `classes` in all.")
        return choices[name]

    def predict(self, X: ArrayLike) -> Array:
        """Predict with `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    @available_if(_best_has("predict_proba"))
    def predict_proba(self, X: ArrayLike) -> Array:
        """Give each class's probability under `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(X)

    @available_if(_best_has("decision_function"))
    def decision_function(self, X: ArrayLike) -> Array:
        """Score each class with `best_estimator_`."""
        check_is_fitted(self)
        return self.best_estimator_.decision_function(X)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Give the R² or the accuracy of `best_estimator_`. This is not private."""
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight=sample_weight)

    @property
    def classes_(self) -> Array:
        """A classifier's labels."""
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The columns' names, if X had string ones."""
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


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
) -> tuple[Selection, float]:
    """The released losses, and the score of a model with none."""
    if scoring.losses is None:
        return private_areas(values, y, people, ledger), 1.0
    losses = (people.averaging() @ values.T).T
    if scoring is OF_CLASSIFIERS["accuracy"]:
        return private_error_rates(losses, ledger), 1.0
    return private_selection(losses, ledger), 0.0


def _targets(model: Any, y: Any) -> Array:
    """Validated targets, or the positions of labels."""
    return model._targets(y, np.empty((num_samples(y), 0)))
