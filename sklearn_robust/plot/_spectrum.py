"""The spectrum before and after reweighting, against the bound."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .._estimators import RobustEstimator
from .._robust.mean import Metric
from .._rows import Rows, to_host
from .._typing import Array
from ..sdp._internal import make_backend
from ._base import Display, training_rows

# Finer than a plot can show.
RTOL = 1e-3


@dataclass(kw_only=True, eq=False, repr=False)
class SpectrumDisplay(Display):
    """The top variances of the rows, before and after a robust mean reweights them.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    before, after : ndarray of shape (n_components,)
        The top eigenvalues of the covariance, in the units in which rows were judged.
    bound : float
        The most that good rows could have.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was last drawn.
    """

    before: Array
    after: Array
    bound: float

    @classmethod
    def from_estimator(
        cls,
        estimator: RobustEstimator,
        X: ArrayLike,
        *,
        n_components: int = 20,
        ax: Any = None,
    ) -> Self:
        """Measure the spectra, and draw them.

        Parameters
        ----------
        estimator : estimator
            A fitted robust mean or outlier detector.
        X : array-like of shape (n_samples, n_features)
            The rows that it was fitted to.
        n_components : int, default=20
            The most eigenvalues to show.
        ax : matplotlib Axes, default=None
            Where to draw. With None, a new figure.

        Returns
        -------
        display : SpectrumDisplay
        """
        if not isinstance(estimator, RobustEstimator):
            raise TypeError("A spectrum needs a robust mean or an outlier detector.")
        raw, weights = training_rows(estimator, X), to_host(estimator.weights_)
        rows, kept = Metric(**estimator._metric).view(raw), weights > 0
        return cls(
            before=_top_variances(rows, np.full(rows.n, 1 / rows.n), n_components),
            after=_top_variances(rows.where(kept), weights[kept], n_components),
            bound=estimator.variance_bound_,
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        for values, style, label in (
            (self.before, "o-", "all rows"),
            (self.after, ".-", "reweighted"),
        ):
            ax.plot(np.arange(1, len(values) + 1), values, style, label=label)
        ax.axhline(self.bound, color="gray", linestyle="--", label="bound")
        ax.set(xlabel="direction, by rank", ylabel="variance", yscale="log")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.legend()


def _top_variances(rows: Rows, weights: Array, count: int) -> Array:
    rows, unit = rows.in_safe_unit(float(rows.norms().max()))
    backend = make_backend(rows, np.random.default_rng(0))
    values = backend.spectrum(weights, count, centered=True, rtol=RTOL).values[:count]
    with np.errstate(over="ignore"):
        return np.where(values > 0, values, np.nan) * unit * unit
