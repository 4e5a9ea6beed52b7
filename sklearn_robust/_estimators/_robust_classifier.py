"""Linear classification that survives poisoned rows."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.utils import compute_class_weight

from .._rows import check_labels, check_rows, find_classes, pinned
from .._sco import CLASSIFICATION_LOSSES
from .._sklearn import Interval, StrOptions, fit_context
from .._typing import Array, Seed
from ._common import LinearClassifier
from ._robust_linear import RobustLinearModel

# Each class is trimmed apart, and has a score for every row. This many take minutes.
MAX_CLASSES = 1000


class RobustSCOClassifier(RobustLinearModel, LinearClassifier):
    """Linear classifier that survives planted rows and wrong labels.

    It is logistic regression or a linear SVM, trimmed as :class:`RobustSCORegressor`
    is. No class loses more than half of its rows to the trimming. Where the classes are
    well separated, it also finds labels that were flipped at random, and leaves their
    rows out of `support_`.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows. With 0 it is the ordinary fit.
    loss : {"log_loss", "hinge"}, default="log_loss"
        With more than two classes, the log loss is multinomial, and the hinge loss sets
        each class against the rest.
    alpha : float or "auto", default="auto"
        Adds ``alpha / 2 * ‖coef_‖²`` to the mean loss, like ``C = 1 / (n * alpha)``, in
        the units of X. "auto" chooses it by approximate leave-one-out predictions,
        with each column in its own robust scale, so that units don't matter.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each class's rows, as in LogisticRegression. `epsilon`
        is then a share of the total weight.
    max_shift : float, default=1.0
        How far trimmed rows may move the decision boundary when they are given back.
        Lower is safer, and higher keeps more of the honest rows.
    max_iter : int, default=10
        The most rounds of trimming. The fit takes two, unless this is 1.
    n_jobs : int, default=None
        Threads for passes over X. None uses as many as BLAS is allowed; -1 uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the row samples.
    verbose : int, default=0
        Whether to print each round. scikit-learn's callbacks are told of them too.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients, in the units of X.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    weights_ : ndarray of shape (n_samples,)
        Sum to 1. The model is the ordinary fit with these weights. If even that is past
        `max_shift`, it is moved toward the trimmed fit until it isn't.
    support_ : ndarray of shape (n_samples,)
        True for rows that keep at least half of their weight, if they had any.
    outlying_cells_ : scipy.sparse.csr_array of shape (n_samples, n_features)
        True at the wild cells of X, such as codes of −999. Their rows are dropped if
        they are at most an `epsilon` share, and otherwise the cells are imputed.
        Predictions impute any new cell that lies past the same gap.
    location_ : ndarray of shape (n_features,)
        The weighted mean of the rows, ``weights_ @ X``.
    n_iter_ : int
        The number of rounds of trimming.
    stop_reason_ : str
        "nothing_detectable", "outliers_removed", "shift_limited" or
        "no_bad_rows_allowed"; or, with a warning, "too_many_outliers" or
        "not_converged".
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    References
    ----------
    Cheng, Diakonikolas and Ge, "High-Dimensional Robust Mean Estimation in
    Nearly-Linear Time", section 1.2.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust import RobustSCOClassifier
    >>> X = np.random.default_rng(0).standard_normal((1000, 2))
    >>> y = X[:, 0] > 0
    >>> flipped = y & (X[:, 0] < 1.5)
    >>> RobustSCOClassifier(epsilon=0.1).fit(X, flipped).score(X, y) > 0.98
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RobustLinearModel._parameter_constraints,
        "alpha": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
        "loss": [StrOptions(set(CLASSIFICATION_LOSSES))],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    loss: str
    class_weight: Mapping[Any, float] | str | None

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        loss: str = "log_loss",
        alpha: float | str = "auto",
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        max_shift: float = 1.0,
        max_iter: int = 10,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.epsilon = epsilon
        self.loss = loss
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.max_shift = max_shift
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Find the poison, and fit the other rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, of which up to an `epsilon` share may be arbitrary.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Whole weights act as repeats. `epsilon` is a share of the total weight.
        groups : array-like of shape (n_samples,), default=None
            Each row's cluster, such as its user. `summary` then allows rows of one
            cluster to depend on each other. The coefficients stay the same.

        Returns
        -------
        self : RobustSCOClassifier
        """
        with self._fitting() as fitted:
            X, y, sample_weight, groups = pinned(X, y, sample_weight, groups)
            array = check_rows(X, fitted, reset=True)
            labels = check_labels(y, array)
            fitted.classes_ = classes = find_classes(labels, "y")
            if len(classes) > MAX_CLASSES:
                raise ValueError(
                    f"y holds {len(classes)} classes, and at most {MAX_CLASSES} can be "
                    "fitted. Merge the rare ones or, if y is a quantity, use "
                    "RobustSCORegressor."
                )
            loss = CLASSIFICATION_LOSSES[self.loss](len(classes))
            positions = np.searchsorted(classes, labels)
            weights = self._weights(sample_weight, array)
            factors = self._class_weights(classes, np.bincount(positions, weights))
            weights = factors[positions] * weights
            model = fitted._fit_model(array, positions, loss, weights, groups)
            fitted.coef_, fitted.intercept_ = model.coef, model.intercept
        return self

    def _class_weights(self, classes: Array, totals: Array) -> Array:
        """Each class's factor, given the total weight of its rows."""
        if np.count_nonzero(totals) < 2:
            raise ValueError("Only 1 class has any weight; a classifier needs two.")
        if self.class_weight == "balanced":
            return 1 / np.where(totals > 0, totals, np.inf)
        factors = compute_class_weight(self.class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors) & (factors > 0)).all():
            raise ValueError("`class_weight` must hold positive, finite numbers.")
        return factors

    def _target_scores(self, X: ArrayLike, y: ArrayLike) -> Array:
        scores = self.decision_function(X)
        own = check_labels(y, scores)[:, None] == self.classes_
        if not own.any(axis=1).all():
            raise ValueError("y holds labels that the model was not fitted to.")
        if scores.ndim == 1:
            scores = np.column_stack([np.zeros_like(scores), scores])
        return -2 * log_softmax(scores, axis=1)[own]
