"""A search over parameters whose fits, scores and choice share one guarantee."""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from joblib import parallel_config
from numpy.typing import ArrayLike
from scipy import special
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._private import SCORINGS, Search, model_in, require_selection
from .._rows import pinned
from .._sklearn import HasMethods, Interval, StrOptions, fit_context
from .._typing import Array, Seed
from ..privacy import PrivacyBudget, check_pipeline
from ..privacy._internal import private_steps
from ._common import all_or_nothing
from ._private_base import Paying
from ._private_docs import documented
from ._private_linear import PrivateLinearModel

# Among more, each trial has under 1/2500 of the cost, and only noise is ranked.
MAX_CANDIDATES = 1000


def _best_has(name: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), name)


@documented
class PrivateSearchCV(MetaEstimatorMixin, Paying):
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
    $cost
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
    $budget_and_seed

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
    $features_in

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
        **Paying._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"])],
        "param_grid": [dict, list],
        "scoring": [StrOptions(set(SCORINGS)), None],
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
            config_context(enable_metadata_routing=False),  # as `groups` go by name
            np.errstate(all="ignore"),
            special.errstate(all="ignore"),
        ):
            fitted._fit(X, y, groups)
        return self

    def _fit(self, X: Any, y: Any, groups: Any) -> None:
        self._check_budget()
        grid = list(islice(ParameterGrid(self.param_grid), MAX_CANDIDATES + 1))
        if not grid:
            raise ValueError("`param_grid` holds no candidate.")
        if len(grid) > MAX_CANDIDATES:
            raise ValueError(
                f"`param_grid` holds over {MAX_CANDIDATES} candidates. They share the "
                "privacy cost, so each trial would be mostly noise. Try a few."
            )
        X, y, groups = pinned(X, y, groups)
        candidates = [self._candidate(params, X) for params in grid]
        search = Search(candidates, self.scoring, self.delta, self.random_state)
        search.rehearse(X, y, groups, self.test_size, self._cost())
        cost = self._cost(search.selections > 0)
        if search.unlabelled:
            require_selection(cost, search.n)
        unit = "row" if groups is None else "person"
        ledger = self._charged(cost, unit, search.seeds.pop())
        self.best_estimator_, found, fits = search.run(ledger)

        spent = ledger.spent(self.delta, unit)
        self.privacy_spent_ = replace(spent, releases=spent.releases | fits)
        self.best_index_, self.best_params_ = found.best, grid[found.best]
        self.best_score_ = float(found.scores[found.best])
        ranked = np.where(np.arange(len(grid)) == found.best, np.inf, found.scores)
        self.cv_results_ = {
            "params": grid,
            "mean_test_score": found.scores,
            "test_score_noise": found.noise,
            "rank_test_score": rankdata(-ranked, "min"),
        }

    def _candidate(self, params: dict[str, Any], X: Any) -> BaseEstimator:
        """The estimator with some parameters, if the search can vouch for it."""
        base = clone(self.estimator)
        candidate = base.set_params(**clone(params, safe=False))
        for step in private_steps(candidate):
            step.set_params(random_state=None)
        check_pipeline(candidate, X, trusted=self.trusted)
        if not isinstance(model := model_in(candidate), PrivateLinearModel):
            raise ValueError(
                "The estimator must hold exactly one private step, a "
                "PrivateSCORegressor or a PrivateSCOClassifier, at the end of any "
                "Pipelines and TransformedTargetRegressors."
            )
        named = {name.rpartition("__")[2] for name in params}
        if model.budget is not None or named & {"epsilon", "delta", "rho"}:
            raise ValueError(
                "The search divides the privacy cost itself. Give `epsilon`, `delta`, "
                "`rho` and `budget` to PrivateSearchCV, and not to its candidates."
            )
        return candidate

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
