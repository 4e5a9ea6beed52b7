"""Linear classification that survives poisoned rows."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._rows import check_labels, check_rows, find_classes, pinned
from .._sco._losses import CLASSIFICATION_LOSSES
from .._sklearn import Interval, StrOptions, fit_context
from .._typing import Seed
from ._linear_base import LinearClassifier
from ._robust_linear import RobustLinearModel


class RobustSCOClassifier(RobustLinearModel, LinearClassifier):
    """Linear classifier that survives planted rows and targeted label flips.

    It is logistic regression or a linear SVM, screened as :class:`RobustSCORegressor`
    is, within each class. It also drops labels that are wrong more often, and more
    confidently, than a logistic model allows.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows. With 0 it is the ordinary fit.
    loss : {"log_loss", "hinge"}, default="log_loss"
        With more than two classes, the log loss is multinomial, and the hinge loss sets
        each class against the rest.
    alpha : float or "auto", default="auto"
        Adds ``alpha / 2 * ‖coef_‖²`` to the mean loss, like ``C = 1 / (n * alpha)``, in
        the units of X. "auto" is 0.001 with each column in its own robust scale, so
        that units don't matter. It keeps the fit to separable classes finite.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is not penalised.
    max_iter : int, default=10
        The most rounds of looking at the gradients and refitting.
    n_jobs : int, default=None
        Threads for passes over X. None uses as many as BLAS is allowed; -1 uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the row samples and Krylov's start vectors.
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
        Sum to 1. The model is the ordinary fit with these weights.
    support_ : ndarray of shape (n_samples,)
        True for rows with at least half of full weight.
    location_ : ndarray of shape (n_features,)
        The weighted mean of the rows, ``weights_ @ X``.
    n_iter_ : int
        The number of rounds.
    stop_reason_ : str
        "nothing_detectable", "outliers_removed" or "no_bad_rows_allowed"; or, with a
        warning, "too_many_outliers", "max_iter" or "not_converged".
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
    }
    loss: str

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        loss: str = "log_loss",
        alpha: float | str = "auto",
        fit_intercept: bool = True,
        max_iter: int = 10,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.epsilon = epsilon
        self.loss = loss
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Find the poison, and fit the other rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, of which up to an `epsilon` share may be arbitrary.
        y : array-like of shape (n_samples,)
            Their labels.

        Returns
        -------
        self : RobustSCOClassifier
        """
        with self._fitting() as fitted:
            X, y = pinned(X, y)
            array = check_rows(X, fitted, reset=True)
            labels = check_labels(y, array)
            fitted.classes_ = classes = find_classes(labels, "y")
            loss = CLASSIFICATION_LOSSES[self.loss](len(classes))
            model = fitted._fit_model(array, np.searchsorted(classes, labels), loss)
            fitted.coef_, fitted.intercept_ = model.coef, model.intercept
        return self
