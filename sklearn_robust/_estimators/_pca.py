"""Principal components that survive poisoned rows, with `PCA`'s interface."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.decomposition import PCA
from sklearn.utils import Tags
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted

from .._robust.columns import Columns
from .._robust.covariance import (
    Weighting,
    components_with_missing,
    low_rank_completion,
    orthogonal_distances,
    robust_components,
)
from .._robust.loop import Settings
from .._rows import IncompleteRows, Rows, take_threads
from .._sklearn import Interval, RealNotInt, StrOptions
from .._typing import Array, Seed
from .._whitening import SINGULAR
from ._common import ImputingMixin
from ._scatter import ScatterEstimator


class RobustPCA(ImputingMixin, ScatterEstimator, PCA):
    """Principal components of rows of which some may be poisoned.

    This is not the method of the same name that splits a matrix into low-rank and
    sparse parts, which is for scattered bad entries. Here whole rows are bad, and wild
    cells are imputed. Clean normal rows give the components of
    :class:`~sklearn.decomposition.PCA`. X may be wide, sparse or a Dask array.

    Parameters
    ----------
    n_components : int, float or "mle", default=None
        How many components to find. None finds all that X has, a share in (0, 1) enough
        to explain that much of the variance, and "mle" as many as Minka's rule picks.
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows.
    max_shift : float, default=1.0
        As in :class:`RobustCovariance`. Larger values keep more of an honest heavy
        tail, and so of `explained_variance_`.
    whiten : bool, default=False
        Whether `transform` scales each component to unit variance.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", NaN is a missing entry. `transform` puts it at what the row's other
        entries predict, and `score_samples` scores those entries alone.
    max_iter : int, default=50
        The most rounds of reweighting.
    n_jobs : int, default=None
        Threads for passes over X. None uses as many as BLAS is allowed; -1 uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the row sample behind the medians, and Lanczos's start vectors.
    verbose : int, default=0
        Whether to print each round. scikit-learn's callbacks are told of them too.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes of the rows under `weights_`.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        As in ``PCA``, for the rows under `weights_`.
    mean_ : ndarray of shape (n_features,)
        The robust mean, ``weights_ @ X``, with any wild cells imputed.
    noise_variance_ : float
        The mean variance along the other axes.
    n_components_, n_samples_ : int
        The numbers of components and of rows.
    weights_, support_, outlying_cells_, n_iter_, stop_reason_
        As in :class:`RobustCovariance`.
    n_features_in_, feature_names_in_
        As in :class:`RobustCovariance`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.decomposition import PCA
    >>> from sklearn_robust import RobustPCA
    >>> X = np.random.default_rng(0).standard_normal((2000, 50))
    >>> X[:, 0] *= 3
    >>> X[:100, 1] += 30
    >>> [int(pca.fit(X).components_.argmax()) for pca in (PCA(1), RobustPCA(1))]
    [1, 0]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **ScatterEstimator._parameter_constraints,
        "n_components": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            StrOptions({"mle"}),
            None,
        ],
        "whiten": ["boolean"],
    }

    def __init__(
        self,
        n_components: float | str | None = None,
        epsilon: float = 0.1,
        *,
        max_shift: float = 1.0,
        whiten: bool = False,
        nan_policy: str = "raise",
        max_iter: int = 50,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.epsilon = epsilon
        self.max_shift = max_shift
        self.whiten = whiten
        self.nan_policy = nan_policy
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _checked(self, raw: Rows) -> Rows:
        shape = f"with n_samples={raw.n} and n_features={raw.d}"
        wanted, most = self.n_components, min(round(raw.mass), raw.d)
        if wanted == "mle" and most < raw.d:
            raise ValueError(
                f"n_components='mle' needs as many rows as columns, {shape}."
            )
        if isinstance(wanted, Integral) and int(wanted) > most:
            raise ValueError(
                f"n_components={wanted} must be a number up to {most}, {shape}."
            )
        return self._rows_to_fit(raw)

    def _fit_rows(self, raw: Rows, columns: Columns, settings: Settings) -> Weighting:
        most = min(round(raw.mass), raw.d)
        wanted = self.n_components or most
        if isinstance(raw, IncompleteRows):
            found = components_with_missing(raw, columns, wanted, settings)
        else:
            # Wild cells are drawn alike for any seed, which would turn the axes.
            rows = columns.imputed(raw, np.random.default_rng(0), drawn=True)
            found = robust_components(rows, columns, wanted, settings)

        # As in PCA, variances are unbiased, and each axis's largest entry is positive.
        mass, k = found.weighting.masses.sum(), len(found.axes)
        freedom = max(mass - 1, 1)
        factor = found.unit * found.unit * (mass / freedom)
        total = float(found.variances.sum() + found.rest) or 1
        if not np.finfo(float).tiny <= factor * total < np.inf:
            raise ValueError("The variances of X overflow or vanish. Rescale X.")
        self.components_ = svd_flip(None, found.axes, u_based_decision=False)[1]
        self.mean_, self.n_components_, self.n_samples_ = found.mean, k, raw.X.shape[0]
        self.explained_variance_ = factor * found.variances
        self.explained_variance_ratio_ = found.variances / total
        self.singular_values_ = np.sqrt(self.explained_variance_) * np.sqrt(freedom)
        self.noise_variance_ = factor * found.rest / (most - k) if k < most else 0.0
        self._store_variances()
        imputer, fences = None, columns.fences
        if columns.wild.nnz:
            # A cell that may be honest is better projected as it is.
            honest = columns.doubted(raw)
            fences = columns.admitting(raw, honest.columns, honest.offsets).fences
            imputer = columns.imputer(raw, np.random.default_rng(0))
        self._keep_imputer(imputer, fences)
        return found.weighting

    def _store_variances(self) -> None:
        """Those of the components and last the noise's, with none that is zero."""
        noise = self.noise_variance_
        variances = scoring = np.append(self.explained_variance_, noise)
        if self.whiten:  # as in `PCA.get_covariance`
            with np.errstate(over="ignore"):
                scoring = variances * (variances - noise).clip(0) + noise
        least = max(SINGULAR**2 * variances[0], np.finfo(float).tiny)
        self._variances, self._scoring_variances = np.maximum(
            [variances, scoring], least if variances[0] else 1.0
        )

    def transform(self, X: ArrayLike) -> Array:
        """Project rows on the components.

        If the fit found cells that are surely wild, any like them are imputed first.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_components)
            float32 if X is, and float64 otherwise.
        """
        check_is_fitted(self)
        with take_threads(self.n_jobs) as threads:
            given = self._rows_to_score(X, threads)
            rows = self._centered(self._imputed(given), self._variances)[0]
            Z = rows.project(self.components_).T
        if self.whiten:
            Z /= np.sqrt(self._variances[:-1])
        single = str(given.X.dtype).endswith("float32")  # in any library
        return Z.astype(np.float32 if single else np.float64)

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit, and project all the rows, bad ones too.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_components)
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def score_samples(self, X: ArrayLike) -> Array:
        """Give each row's log-likelihood under the probabilistic PCA model.

        As in ``PCA``, its covariance is `get_covariance`, which `whiten` changes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Higher is more normal.
        """
        check_is_fitted(self)
        variances = self._scoring_variances
        within, off, imputed = self._distances(X, variances)
        logs = np.log(2 * np.pi * variances)
        volume = logs[:-1].sum() + (self.n_features_in_ - self.n_components_) * logs[-1]
        with np.errstate(over="ignore", invalid="ignore"):
            squares = within**2 + off**2 / variances[-1]
        return -(np.where(np.isnan(squares), np.inf, squares) + volume) / 2 - imputed

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give the rows' mean log-likelihood. Every row counts, so score clean ones.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Held-out rows.
        y : ignored
            For scikit-learn's API.

        Returns
        -------
        score : float
            Higher is better.
        """
        return float(self.score_samples(X).mean())

    def _distances(
        self, X: ArrayLike, variances: Array
    ) -> tuple[Array, Array, Array | float]:
        """The score and orthogonal distances, and the imputed entries' log-density."""
        with take_threads(self.n_jobs) as threads:
            given = self._rows_to_score(X, threads)
            # Sparse rows are always multiplied in float64, and faster if not `precise`.
            given = replace(given, precise=not issparse(given.X))
            rows, imputed = self._centered(given, variances)
            Z = rows.project(self.components_)
            off = orthogonal_distances(rows, rows.norms(), self.components_, Z)
        with np.errstate(over="ignore"):
            return np.linalg.norm(Z.T / np.sqrt(variances[:-1]), axis=1), off, imputed

    def _centered(self, rows: Rows, variances: Array) -> tuple[Rows, Array | float]:
        """The rows with any missing entries imputed, and the log-density of those."""
        if not isinstance(rows, IncompleteRows):
            return rows.centered(self.mean_), 0.0
        X, logs = low_rank_completion(rows.X, self.mean_, self.components_, variances)
        return Rows(X, threads=rows.threads).centered(self.mean_), logs

    def __sklearn_tags__(self) -> Tags:
        tags = super(PCA, self).__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
