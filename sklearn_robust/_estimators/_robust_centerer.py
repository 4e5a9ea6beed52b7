"""The scores and the intervals that both robust means offer."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._robust.columns import Doubted
from .._robust.mean import least_second_moment, plain_mean, sampling
from .._rows import Rows, check_weights, like, pinned, take_threads, to_host
from .._sklearn import validate_params
from .._typing import Array
from ._common import LEVEL, Centerer, Summary, spanning
from ._robust_base import Found, RobustEstimator, warn_of_bias


class RobustCenterer(Centerer, RobustEstimator):
    """Centres rows on `location_`, scores them, and gives intervals."""

    _sampling: dict[str, Array] | None = None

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

    @validate_params(LEVEL, prefer_skip_nested_validation=True)
    def confidence_interval(self, level: float = 0.95) -> Array:
        """Give an interval for each column's population mean.

        It is for the population without its wild cells and the groups that stand apart.
        Where the fit held a tail back, the interval reaches to the mean with that tail,
        so `location_` need not lie in its middle. Each row is one observation, whatever
        its weight.

        Parameters
        ----------
        level : float in (0, 1), default=0.95
            The share of fits in which each interval is to cover the mean.

        Returns
        -------
        intervals : ndarray of shape (n_features, 2)
            The lower and upper limits, which are infinite for a column of one entry.
        """
        return self._limits(level).T

    @validate_params(LEVEL, prefer_skip_nested_validation=True)
    def summary(self, level: float = 0.95) -> Summary:
        """Give the estimates and their intervals, beside the plain means.

        Parameters
        ----------
        level : float in (0, 1), default=0.95
            As in `confidence_interval`.

        Returns
        -------
        table : Bunch
            The arrays `column`, `estimate`, `lower`, `upper`, `plain_mean`, which is
            of all entries, and `n_wild`, the number of wild cells. It prints as a
            table, and ``pandas.DataFrame(table)`` makes a data frame of it.
        """
        lower, upper = self._limits(level)
        assert self._sampling is not None
        return Summary(
            column=self.get_feature_names_out(),
            estimate=to_host(self.location_).astype(float),
            lower=lower,
            upper=upper,
            plain_mean=self._sampling["plain"].copy(),
            n_wild=self.outlying_cells_.sum(axis=0),
        )

    def _limits(self, level: float) -> Array:
        check_is_fitted(self)
        if (found := self._sampling) is None:
            raise ValueError(
                "Intervals need a fit made after release 0.2.0. Fit again."
            )
        warn_of_bias(self.stop_reason_)
        location = to_host(self.location_)
        fits = np.stack([location, found["mean"]])
        return spanning(fits, found["error"], found["freedom"], level, location)

    def _keep_sampling(self, found: Found, raw: Rows, doubted: Doubted) -> None:
        plain = plain_mean(
            found.result, raw, found.metric, found.columns, to_host(self.location_)
        )
        known = sampling(
            found.result, found.rows, found.metric, found.unfilled, doubted
        )
        self._sampling = {**known, "plain": plain}
