"""A covariance that survives poisoned rows, with scikit-learn's interface for one."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_is_fitted

from .._robust.columns import (
    MAX_INCOMPLETE_COLUMNS,
    Columns,
    distances_on_observed,
    missing_logdets,
)
from .._robust.covariance import MAX_COLUMNS, Weighting, robust_scatter
from .._robust.loop import Settings
from .._rows import IncompleteRows, Rows, as_rows, take_threads
from .._sklearn import Interval, StrOptions
from .._typing import Array, Seed
from .._whitening import auto_shrinkage, pseudo_whitener, shrunk
from ._scatter import ScatterEstimator


class RobustCovariance(ScatterEstimator, EmpiricalCovariance):
    """Robust mean and covariance, in place of :class:`~sklearn.covariance.MinCovDet`.

    It removes any group that stands apart, and trims a tail that holds too much of the
    variance along some line. Clean rows with light tails give the sample covariance.
    There may be up to 1024 columns, in any units.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows.
    max_shift : float, default=1.0
        Multiplies the variance that a tail may bring along any line. At 1 that is about
        twice the bulk's, and more if the bulk is skewed. Larger values keep more of an
        honest heavy tail, and of poison that looks like one. 0 trims twice `epsilon` of
        the rows, and infinity removes only the groups that stand apart.
    shrinkage : "auto" or float in [0, 1], default="auto"
        The share by which correlations are reduced. "auto" is none with at least five
        rows to a column, and otherwise the oracle approximating shrinkage.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", NaN is a missing entry, in up to 256 columns. A row is judged on
        the entries that it has. `location_` and `covariance_` are then those under
        which the weighted rows' observed entries are likeliest, under a normal model.
    store_precision : bool, default=True
        Whether to store `precision_`.
    assume_centered : bool, default=False
        Whether `location_` is zero, and `covariance_` the second moment about it.
    max_iter : int, default=50
        The most rounds of reweighting.
    n_jobs : int, default=None
        Threads for passes over X. None uses as many as BLAS is allowed; -1 uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples of rows, and the draws for missing entries.
    verbose : int, default=0
        Whether to print each round. scikit-learn's callbacks are told of them too.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The robust mean, which is ``weights_ @ X`` if no cell is wild or missing.
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance under `weights_`, after any shrinkage.
    precision_ : ndarray of shape (n_features, n_features) or None
        Its inverse. If it is singular, the pseudo-inverse in standardised columns.
    weights_ : ndarray of shape (n_samples,)
        Each row's weight. They sum to 1.
    support_ : ndarray of shape (n_samples,)
        True for rows with at least half of full weight, if that is not zero.
    outlying_cells_ : scipy.sparse.csr_array of shape (n_samples, n_features)
        True at the wild cells, such as codes of −999. They count as missing, and use up
        none of `epsilon`.
    dist_ : ndarray of shape (n_samples,)
        The training rows' squared Mahalanobis distances.
    shrinkage_ : float
        The shrinkage used.
    n_iter_ : int
        The number of rounds.
    stop_reason_ : str
        "nothing_detectable", "outliers_removed", "shift_limited", "trimmed_to_bound"
        or "no_bad_rows_allowed"; or, with a warning, "too_many_outliers",
        "max_iter" or "not_converged".
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    References
    ----------
    Cheng, Diakonikolas, Ge and Woodruff, "Faster Algorithms for High-Dimensional Robust
    Covariance Estimation".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust import RobustCovariance
    >>> from sklearn_robust.datasets import make_contaminated
    >>> X, _, is_good = make_contaminated(5000, 20, attack="shell", random_state=0)
    >>> robust = RobustCovariance(random_state=0).fit(X)
    >>> int(robust.support_[~is_good].sum())
    0
    >>> np.linalg.norm([robust.covariance_, np.cov(X.T)], 2, axis=(1, 2)).round(1)
    array([1.1, 2.5])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ScatterEstimator._parameter_constraints,
        **EmpiricalCovariance._parameter_constraints,
        "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both")],
    }

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        max_shift: float = 1.0,
        shrinkage: float | str = "auto",
        nan_policy: str = "raise",
        store_precision: bool = True,
        assume_centered: bool = False,
        max_iter: int = 50,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.epsilon = epsilon
        self.max_shift = max_shift
        self.shrinkage = shrinkage
        self.nan_policy = nan_policy
        self.store_precision = store_precision
        self.assume_centered = assume_centered
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _checked(self, raw: Rows) -> Rows:
        if raw.d > MAX_COLUMNS:
            raise ValueError(
                f"RobustCovariance takes at most {MAX_COLUMNS} columns; X has {raw.d}. "
                "Use RobustPCA, which forms no d×d matrix."
            )
        raw = self._rows_to_fit(raw)
        if isinstance(raw, IncompleteRows) and raw.d > MAX_INCOMPLETE_COLUMNS:
            raise ValueError(
                f"With missing entries, RobustCovariance takes at most "
                f"{MAX_INCOMPLETE_COLUMNS} columns; X has {raw.d}. Impute them first."
            )
        return raw

    def _fit_rows(self, raw: Rows, columns: Columns, settings: Settings) -> Weighting:
        found = robust_scatter(raw, columns, settings)
        n = found.weighting.masses.sum()  # equal rows count, as dummies make many
        location, scale, matrix = found.location, found.scale, found.covariance
        with np.errstate(over="ignore", invalid="ignore"):
            if self.assume_centered:
                matrix = matrix + np.outer(location / scale, location / scale)
                location = np.zeros(raw.d)
            auto = self.shrinkage == "auto"
            share = auto_shrinkage(matrix, n) if auto else float(self.shrinkage)
            matrix = shrunk(matrix, share)
            covariance = matrix * scale * scale[:, None]
        variances = covariance.diagonal()[matrix.diagonal() > 0]
        if not (
            np.isfinite(covariance).all() and (variances >= np.finfo(float).tiny).all()
        ):
            raise ValueError("The variances of X overflow or vanish. Rescale X.")

        self.location_, self.covariance_, self.shrinkage_ = location, covariance, share
        self._whitener, self._log_determinant = pseudo_whitener(covariance)
        self.precision_ = self.get_precision() if self.store_precision else None
        self.dist_ = self._distances(
            self._omitting(as_rows(raw.X, raw.threads, precise=True))
        )
        return found.weighting

    def get_precision(self) -> Array:
        """Give the inverse of `covariance_`, whether or not it is stored.

        Returns
        -------
        precision : ndarray of shape (n_features, n_features)
        """
        check_is_fitted(self)
        return self._whitener.T @ self._whitener

    def mahalanobis(self, X: ArrayLike) -> Array:
        """Give each row's squared Mahalanobis distance from `location_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to measure.

        Returns
        -------
        distances : ndarray of shape (n_samples,)
            Directions in which `covariance_` is singular play no part, and nor do
            missing entries.
        """
        check_is_fitted(self)
        with take_threads(self.n_jobs) as threads:
            return self._distances(self._rows_to_score(X, threads, precise=True))

    def score(self, X_test: ArrayLike, y: object = None) -> float:
        """Give the rows' mean log-likelihood under a normal model with this fit.

        As in scikit-learn, every row counts, so score rows that are clean.

        Parameters
        ----------
        X_test : array-like of shape (n_samples, n_features)
            Held-out rows.
        y : ignored
            For scikit-learn's API.

        Returns
        -------
        score : float
            Higher is better.
        """
        check_is_fitted(self)
        with take_threads(self.n_jobs) as threads:
            rows = self._rows_to_score(X_test, threads, precise=True)
            distances = self._distances(rows)
        volume, d = self._log_determinant, len(self._whitener)
        if isinstance(rows, IncompleteRows):
            volume += missing_logdets(np.asarray(rows.X), self.get_precision()).mean()
            d -= rows.d * rows.missing_shares().mean()
        return float(-(distances.mean() + volume + d * np.log(2 * np.pi)) / 2)

    def _distances(self, rows: Rows) -> Array:
        origin = np.zeros(len(self._whitener))
        lengths = distances_on_observed(
            rows.centered(self.location_), self._whitener, origin
        )
        with np.errstate(over="ignore"):
            return np.where(np.isnan(lengths), np.inf, lengths**2)
