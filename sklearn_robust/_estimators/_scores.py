"""The scores that both robust means offer."""

from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._robust.mean import least_second_moment
from .._rows import check_weights, like, pinned, take_threads, to_host
from .._typing import Array
from ._common import Centerer
from ._robust_base import RobustEstimator


class RobustCenterer(Centerer, RobustEstimator):
    """Centres rows on `location_`, and scores them."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Say how well `location_` serves as the mean of X, which may hold bad rows.

        The score is minus the SDP's value at `location_`: about the good rows' variance
        plus the squared distance to their mean. It is measured in X's own robust column
        scales, and depends on no parameter, so it can choose between them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Held-out rows, of which up to 45% may be bad.
        y : ignored
            For scikit-learn's API.
        sample_weight : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        score : float
            Higher is better.
        """
        check_is_fitted(self)
        X, sample_weight = pinned(X, sample_weight)
        with take_threads(self.n_jobs) as threads:
            rows = self._rows_to_score(X, threads)
            rows = rows.weighted(check_weights(sample_weight, rows.X))
            return -least_second_moment(rows, to_host(self.location_))

    def score_samples(self, X: ArrayLike) -> Array:
        """Score each row by its distance, and along the directions that cost weight.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Minus the number of robust standard deviations by which the row stands out.
            Higher is more normal.
        """
        return like(X, -self._outlyingness(X), precise=True)
