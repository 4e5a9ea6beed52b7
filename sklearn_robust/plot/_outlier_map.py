"""The outlier map: each row's distance within the principal subspace, and from it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import chi2, median_abs_deviation, norm

from .._estimators import RobustPCA
from .._typing import Array
from ._base import Display, training_rows


@dataclass(kw_only=True, eq=False, repr=False)
class OutlierMapDisplay(Display):
    """Each row's score distance against its orthogonal distance, with their cutoffs.

    Rows past the vertical line alone are far along the components, and agree with them.
    Those over the horizontal line fit them badly, and those past both would turn them.
    An axis with remote rows is logarithmic. Make one with :meth:`from_estimator`.

    Parameters
    ----------
    score_distances : ndarray of shape (n_samples,)
        The Mahalanobis distances within the principal subspace.
    orthogonal_distances : ndarray of shape (n_samples,)
        The distances from that subspace, in the units of X.
    score_cutoff, orthogonal_cutoff : float
        The distances that ordinary rows seldom pass.
    support : ndarray of shape (n_samples,)
        True for the rows that the fit kept.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was last drawn.

    References
    ----------
    Hubert, Rousseeuw and Vanden Branden, "ROBPCA: A New Approach to Robust Principal
    Component Analysis".
    """

    score_distances: Array
    orthogonal_distances: Array
    score_cutoff: float
    orthogonal_cutoff: float
    support: Array

    @classmethod
    def from_estimator(
        cls,
        estimator: RobustPCA,
        X: ArrayLike,
        *,
        quantile: float = 0.975,
        ax: Any = None,
    ) -> Self:
        """Measure the rows' two distances, and draw them.

        Parameters
        ----------
        estimator : RobustPCA
            A fitted one. If it has every component, no row is off their subspace.
        X : array-like of shape (n_samples, n_features)
            The rows that it was fitted to.
        quantile : float in (0, 1), default=0.975
            The share of normal rows that lie under each cutoff.
        ax : matplotlib Axes, default=None
            Where to draw. With None, a new figure.

        Returns
        -------
        display : OutlierMapDisplay
        """
        if not isinstance(estimator, RobustPCA):
            raise TypeError("An outlier map needs a RobustPCA.")
        if not 0 < quantile < 1:
            raise ValueError(f"`quantile` must be between 0 and 1; got {quantile}.")
        training_rows(estimator, X)
        within, off, _ = estimator._distances(X, estimator._variances)
        # A sum of squares has a nearly normal cube root (Wilson and Hilferty).
        roots = off[estimator.support_] ** (2 / 3)
        spread = median_abs_deviation(roots, scale="normal")
        root = max(np.median(roots) + norm.ppf(quantile) * spread, 0)
        return cls(
            score_distances=within,
            orthogonal_distances=off,
            score_cutoff=float(np.sqrt(chi2.ppf(quantile, estimator.n_components_))),
            orthogonal_cutoff=float(root ** (3 / 2)),
            support=estimator.support_,
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        x, y = self.score_distances, self.orthogonal_distances
        for axis, set_scale, distances, cutoff in (
            (ax.xaxis, ax.set_xscale, x, self.score_cutoff),
            (ax.yaxis, ax.set_yscale, y, self.orthogonal_cutoff),
        ):
            if distances.max() > 10 * cutoff > 0:  # more than a decade
                set_scale("symlog", linthresh=cutoff)
                axis.set_major_formatter("{x:g}")
        for rows, label in (self.support, "kept"), (~self.support, "removed"):
            ax.scatter(x[rows], y[rows], 8, label=label)
        ax.axvline(self.score_cutoff, color="gray", linestyle="--", label="cutoffs")
        ax.axhline(self.orthogonal_cutoff, color="gray", linestyle="--")
        ax.set(xlabel="score distance", ylabel="orthogonal distance")
        ax.legend()
