"""The robust mean as an outlier detector, and as a sampler that drops rows."""

from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.preprocessing import normalize
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from .._robust.columns import past_fences
from .._robust.mean import Metric
from .._robust.outliers import Profile
from .._rows import Rows, like, pinned, require_memory, take_threads, to_host
from .._sklearn import Interval, StrOptions, safe_indexing
from .._typing import Array, Seed
from ._bounded_cov import BoundedCovEstimator
from ._explanation import EXPLAINED_BYTES, framed_like
from ._robust_base import Found

# Weighted rows are repeated to place the limits, up to this many in all.
MAX_REPEATED = 2**16


class RobustOutlierDetector(OutlierMixin, BoundedCovEstimator):
    """Rank rows by how far out they lie, and flag those that the evidence supports.

    A row's score is the largest of its distance from its neighbours, its norm, its
    Mahalanobis distance and its distance along the top principal axes, all measured
    without the outliers. By default, a row is flagged only if it has a wild cell, is in
    a group that stands apart, or lies behind a gap, so clean data has no flags.
    `explain` says which columns made a score.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows, and not the share to flag.
    contamination : "auto" or float in (0, 0.5], default="auto"
        A share of the training rows to flag whatever the evidence, as in scikit-learn's
        detectors. It changes no score.
    sigma, standardize, bounds, max_shift, nan_policy, tol, max_iter, n_jobs
        As in :class:`RobustMeanBoundedCov`.
    random_state, verbose
        As in :class:`RobustMeanBoundedCov`.

    Attributes
    ----------
    offset_ : float
        ``decision_function`` is ``score_samples - offset_``. It is −1, or the quantile
        of the training scores that `contamination` sets.
    location_, weights_, support_, objective_, variance_bound_, sigma_, error_bound_
        As in :class:`RobustMeanBoundedCov`.
    column_error_bounds_, outlying_cells_, n_iter_, stop_reason_
        As in :class:`RobustMeanBoundedCov`.
    n_features_in_, feature_names_in_
        As in :class:`RobustMeanBoundedCov`.

    Examples
    --------
    >>> from sklearn_robust import RobustOutlierDetector
    >>> from sklearn_robust.datasets import make_contaminated
    >>> X, _, is_good = make_contaminated(1000, 100, 0.03, random_state=0)
    >>> int((RobustOutlierDetector(epsilon=0.2).fit_predict(X) == -1).sum())
    30
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BoundedCovEstimator._parameter_constraints,
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
    }
    contamination: float | str

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        contamination: float | str = "auto",
        sigma: float | str = "auto",
        standardize: bool | str = "auto",
        bounds: Any = None,
        max_shift: float = 1.0,
        nan_policy: str = "raise",
        tol: float = 0.01,
        max_iter: int = 50,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            epsilon,
            sigma=sigma,
            standardize=standardize,
            bounds=bounds,
            max_shift=max_shift,
            nan_policy=nan_policy,
            tol=tol,
            max_iter=max_iter,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.contamination = contamination

    def _final_profile(
        self, profile: Profile, found: Found, raw: Rows, rng: np.random.Generator
    ) -> Profile:
        metric, columns, ordinary = found.metric, found.columns, found.result.ordinary
        # A cell at the centre would break its row's correlations, and widen the limits.
        rows = columns.imputed(raw.where(columns.usable(raw)), rng)
        if rows.caps is not None:
            drawn = rows.draw(max(rows.n, MAX_REPEATED), rng)
            rows, ordinary = replace(rows.take(drawn), caps=None), ordinary[drawn]
            raw = raw.take(raw.draw(max(raw.n, MAX_REPEATED), rng))
        profile = profile.with_limits(rows, ordinary, metric, self.epsilon, rng)
        self._fences, self.offset_ = columns.fences, -1.0
        if not isinstance(self.contamination, str):
            self._profile = vars(profile)
            self.offset_ = float(np.quantile(-self._scores(raw), self.contamination))
        return profile

    def _scores(self, raw: Rows) -> Array:
        """A row with a wild cell is an outlier, however ordinary its distances are."""
        scores, wild = super()._scores(raw), self._wild_cells(raw)
        np.maximum.at(scores, wild.row, wild.data)
        return scores

    def _wild_cells(self, raw: Rows) -> Any:
        return past_fences(raw, self._metric["center"], self._fences)

    def explain(self, X: ArrayLike) -> Any:
        """Split each row's score among the columns.

        The score is the largest of a few distances, and each column gets its share of
        that one's square. Columns whose correlation a row breaks share the blame.
        A row's wild cells, if it has any, take all of it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to explain.

        Returns
        -------
        parts : ndarray or data frame of shape (n_samples, n_features)
            Each row sums to ``-score_samples(X)``, so the largest part names the most
            unusual column. A missing entry has no part. A data frame gives one with the
            same columns and index.
        """
        check_is_fitted(self)
        with take_threads(self.n_jobs) as threads:
            raw = self._rows_to_score(X, threads)
            require_memory(EXPLAINED_BYTES * raw.n * raw.d, "The explanation")
            metric = Metric(**self._metric).for_scoring
            rows = metric.view(raw)
            parts = Profile(**self._profile).explain(rows, metric.whitener)
            if (wild := self._wild_cells(raw)).nnz:
                marked, shares = np.unique(wild.row), normalize(wild.tocsr(), "l1")
                parts[marked] = (
                    shares[marked].toarray() * self._scores(raw)[marked, None]
                )
        return framed_like(X, parts)

    def score_samples(self, X: ArrayLike) -> Array:
        """Score each row by the measure on which it stands out most.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Higher is more normal. A typical row has about 0, and one with evidence
            against it has less than −1.
        """
        return like(X, -self._outlyingness(X))

    def decision_function(self, X: ArrayLike) -> Array:
        """Score each row so that outliers are negative.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        decisions : ndarray of shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Array:
        """Label each row 1 for an inlier or −1 for an outlier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to label.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        return like(X, np.where(self._outlyingness(X) > -self.offset_, -1, 1))

    def fit_resample(
        self,
        X: ArrayLike,
        y: Any = None,
        *,
        sample_weight: ArrayLike | None = None,
        reference: ArrayLike | None = None,
    ) -> tuple[Any, Any]:
        """Fit, and drop the outliers: a sampler for imbalanced-learn's Pipeline.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples, ...), default=None
            Targets, which are dropped with their rows and otherwise ignored.
        sample_weight, reference
            As in `fit`.

        Returns
        -------
        X_inliers, y_inliers
            In the containers that X and y came in.
        """
        X, y, sample_weight = pinned(X, y, sample_weight)
        check_consistent_length(X, y)
        labels = self.fit(X, sample_weight=sample_weight, reference=reference).predict(
            X
        )
        inliers = np.flatnonzero(to_host(labels) == 1)
        y_inliers = None if y is None else safe_indexing(y, inliers)
        return safe_indexing(X, inliers), y_inliers
