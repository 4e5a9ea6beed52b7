"""Principal components that survive poisoned rows, with `PCA`'s interface."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.utils import Tags
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted

from ..._columns import Columns
from ..._robust_covariance import MAX_COMPONENTS, robust_components
from ..._rows import Rows, Threads, as_rows, check_rows, take_threads
from ..._sklearn import Interval, fit_context
from ..._typing import Array, Seed
from ._scatter import ScatterEstimator


class RobustPCA(ScatterEstimator, PCA):
    """Principal components of rows of which some may be poisoned.

    This is not the method of the same name that splits a matrix into low-rank and
    sparse parts, which is for scattered bad entries. Here whole rows are bad, and wild
    cells are imputed. Clean normal rows give the components of
    :class:`~sklearn.decomposition.PCA`. X may be wide, sparse or a Dask array.

    Parameters
    ----------
    n_components : int, default=None
        How many components to find, up to 256. None finds all that X has.
    epsilon : float in [0, 0.5), default=0.1
        An upper bound on the share of bad rows.
    max_shift : float, default=1.0
        As in :class:`RobustCovariance`. Larger values keep more of an honest heavy
        tail, and so of `explained_variance_`.
    whiten : bool, default=False
        Whether `transform` scales each component to unit variance.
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
        "n_components": [Interval(Integral, 1, MAX_COMPONENTS, closed="both"), None],
        "whiten": ["boolean"],
    }

    def __init__(
        self,
        n_components: int | None = None,
        epsilon: float = 0.1,
        *,
        max_shift: float = 1.0,
        whiten: bool = False,
        max_iter: int = 50,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.epsilon = epsilon
        self.max_shift = max_shift
        self.whiten = whiten
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=True)
    def fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the bad rows, and the principal components of the others.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, of which up to an `epsilon` share may be arbitrary.
        y : ignored
            For scikit-learn's API.
        sample_weight : array-like of shape (n_samples,), default=None
            The most that each row may count for, relative to the others. `epsilon` is
            then a share of their total.

        Returns
        -------
        self : RobustPCA
        """
        self._fit(X, sample_weight)
        return self

    def _checked(self, raw: Rows) -> Rows:
        most = min(round(raw.mass), raw.d)
        if int(self.n_components or most) > min(most, MAX_COMPONENTS):
            raise ValueError(
                f"n_components={self.n_components} must be a number up to "
                f"{min(most, MAX_COMPONENTS)}, with n_samples={raw.n} and "
                f"n_features={raw.d}."
            )
        return raw

    def _fit_rows(
        self, raw: Rows, columns: Columns, rng: np.random.Generator
    ) -> tuple[Array, int, str]:
        most = min(round(raw.mass), raw.d)
        k = int(self.n_components or most)
        found = robust_components(
            raw,
            columns,
            k,
            float(self.epsilon),
            max_shift=float(self.max_shift),
            max_iter=self.max_iter,
            rng=rng,
            progress=self._progress,
        )
        # As in PCA, variances are unbiased, and each axis's largest entry is positive.
        freedom = max(found.masses.sum() - 1, 1)
        factor = found.unit * found.unit * (found.masses.sum() / freedom)
        if not np.finfo(float).tiny <= factor * (found.total or 1) < np.inf:
            raise ValueError("The variances of X overflow or vanish. Rescale X.")
        rest = max(found.total - found.variances.sum(), 0) * (k < most)
        self.components_ = svd_flip(None, found.axes, u_based_decision=False)[1]
        self.mean_, self.n_components_, self.n_samples_ = found.mean, k, raw.X.shape[0]
        self.explained_variance_ = factor * found.variances
        self.explained_variance_ratio_ = found.variances / (found.total or 1)
        self.singular_values_ = np.sqrt(self.explained_variance_) * np.sqrt(freedom)
        self.noise_variance_ = factor * rest / max(most - k, 1)
        return found.masses, found.n_iter, found.stop_reason

    def transform(self, X: ArrayLike) -> Array:
        """Project rows on the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_components)
            float32 if X is, and float64 otherwise.
        """
        with take_threads(self.n_jobs) as threads:
            rows = self._centered(X, threads)
            Z = rows.project(self.components_).T
        if self.whiten:
            Z /= np.sqrt(self._variances[:-1])
        return Z.astype(np.float32 if rows.X.dtype == np.float32 else np.float64)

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

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Higher is more normal.
        """
        with take_threads(self.n_jobs) as threads:
            rows = self._centered(X, threads)
            Z, norms = rows.project(self.components_), rows.norms()
        variances, others = self._variances, rows.d - len(Z)
        with np.errstate(over="ignore", invalid="ignore"):
            rest = (norms**2 - np.sum(Z * Z, axis=0)).clip(0) * (others > 0)
            distances = (1 / variances) @ np.vstack([Z * Z, rest])
        logs = np.log(2 * np.pi * variances)
        volume = logs[:-1].sum() + others * logs[-1]
        return -(np.where(np.isnan(distances), np.inf, distances) + volume) / 2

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

    @property
    def _variances(self) -> Array:
        """The components', and last the noise's, with none lost in rounding."""
        variances = np.append(self.explained_variance_, self.noise_variance_)
        return variances.clip(np.finfo(float).eps * variances[0] or 1.0)

    def _centered(self, X: ArrayLike, threads: Threads) -> Rows:
        check_is_fitted(self)
        return as_rows(check_rows(X, self), threads).about(self.mean_)

    def __sklearn_tags__(self) -> Tags:
        tags = super(PCA, self).__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
