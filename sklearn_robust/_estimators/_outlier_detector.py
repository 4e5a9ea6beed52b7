"""The robust mean as an outlier detector, and as a sampler that drops rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils import check_consistent_length

from .._outlyingness._profile import Profile
from .._robust_mean._metric import Metric
from .._robust_mean._prune import count_good
from .._rows import Rows, like, pinned, to_host
from .._sklearn import safe_indexing
from .._typing import Array
from ._bounded_cov import BoundedCovEstimator

# Weighted rows are repeated to place the limits, up to this many in all.
MAX_REPEATED = 2**16


class RobustOutlierDetector(OutlierMixin, BoundedCovEstimator):
    """Flag the rows that the evidence supports, which on clean data is none.

    It fits :class:`RobustMeanBoundedCov`, and then places a limit on the distance, and
    along each direction that cost rows weight, between the rows kept and those removed.
    Rows behind a gap are flagged even if they can't harm the mean, including those
    that only break the correlations of up to 100 columns.

    Parameters
    ----------
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows, and not the share to flag.
    sigma, standardize, max_shift, tol, max_iter, n_jobs, random_state, verbose
        As in :class:`RobustMeanBoundedCov`.

    Attributes
    ----------
    offset_ : float
        Always −1: ``decision_function`` is ``score_samples - offset_``.
    location_, weights_, support_, objective_, variance_bound_, sigma_, error_bound_
        As in :class:`RobustMeanBoundedCov`.
    column_error_bounds_, n_iter_, stop_reason_, n_features_in_, feature_names_in_
        As in :class:`RobustMeanBoundedCov`.

    Examples
    --------
    >>> from sklearn_robust import RobustOutlierDetector
    >>> from sklearn_robust.datasets import make_contaminated
    >>> X, _, is_good = make_contaminated(1000, 100, 0.03, random_state=0)
    >>> int((RobustOutlierDetector(epsilon=0.2).fit_predict(X) == -1).sum())
    30
    """

    def _final_profile(
        self,
        profile: Profile,
        metric: Metric,
        raw: Rows,
        support: Array,
        rng: np.random.Generator,
    ) -> Profile:
        self.offset_ = -1.0
        if raw.caps is not None:
            drawn = raw.draw(max(raw.n, MAX_REPEATED), rng)
            raw, support = replace(raw.take(drawn), caps=None), support[drawn]
        n_good = count_good(raw.n, self.epsilon)
        return profile.separating(metric.for_scoring.view(raw), support, n_good)

    def score_samples(self, X: ArrayLike) -> Array:
        """Score each row against the limit that it comes nearest to, or most exceeds.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            About 0 for a typical row and −1 at a limit. Higher is more normal.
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
