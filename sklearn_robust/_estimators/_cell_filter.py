"""The transformer that blanks or replaces outlying cells."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._random import make_rng
from .._robust.cells import CellRule
from .._rows import (
    as_rows,
    check_rows,
    column_names,
    frame_columns,
    is_frame,
    map_entries,
    naming_columns,
    pinned,
    require_memory,
    to_host,
)
from .._sklearn import Interval, fit_context
from .._typing import Seed
from ._common import Versioned, all_or_nothing, check_bounds
from ._explanation import framed_like


class RobustCellFilter(OneToOneFeatureMixin, TransformerMixin, Versioned):
    """Turn outlying cells into NaN, or into what the rest of their row predicts.

    A cell is outlying if it is far out for its column, such as a code of −999, or is
    ordinary for its column but contradicts its row. Skew is allowed for. In dummies
    and other columns that mostly hold one value, only wild cells are flagged.

    With over 256 columns that vary, or under five rows for each, it looks at one column
    at a time, in linear time. It then flags only wild cells, and imputes medians.

    Parameters
    ----------
    epsilon : float, default=0.1
        The largest share of a column's cells that may be bad, in [0, 0.5). With 0,
        only cells outside `bounds` are flagged.
    impute : bool, default=False
        Whether `transform` fills the outlying and the missing cells with predictions,
        which lie within the range of the column's other cells in `fit`.
    bounds : pair of array-like, or dict, default=None
        The lower and the upper limits of what the columns can hold, or a dict from a
        column's name or position to its own pair. None is no limit. A cell outside
        them is outlying.
    random_state : int, RandomState instance or None, default=None
        Seeds the samples of rows that are drawn from a large table.

    Attributes
    ----------
    outlying_cells_ : scipy.sparse.csr_array of shape (n_samples, n_features)
        True at the outlying cells of the X that was fitted. Missing ones are False.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a data frame whose names are all strings.

    See Also
    --------
    RobustOutlierDetector : Flags whole rows.
    sklearn_robust.plot.CellDisplay : Draws the outlying cells.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_robust import RobustCellFilter
    >>> X = load_iris().data
    >>> X[0, 1] = -999
    >>> RobustCellFilter().fit_transform(X)[0]
    array([5.1, nan, 1.4, 0.2])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "epsilon": [Interval(Real, 0, 0.5, closed="left")],
        "impute": ["boolean"],
        "bounds": ["array-like", Mapping, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        epsilon: float = 0.1,
        *,
        impute: bool = False,
        bounds: Any = None,
        random_state: Seed = None,
    ) -> None:
        self.epsilon = epsilon
        self.impute = impute
        self.bounds = bounds
        self.random_state = random_state

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn what each column holds, and how the columns predict each other.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The table, in which NaN is a missing cell.
        y : None
            Ignored.

        Returns
        -------
        self : RobustCellFilter
        """
        with all_or_nothing(self) as fitted:
            (X,) = pinned(X)
            array = fitted._checked(X, reset=True)
            raw, rng = as_rows(array, precise=True), make_rng(self.random_state)
            bounds = check_bounds(self.bounds, fitted, raw)
            with naming_columns(X, array):
                rule, cells = CellRule.fit(raw, self.epsilon, bounds, rng)
            fitted._rule, fitted.outlying_cells_ = vars(rule), cells
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Replace the outlying cells of any rows. Each row is judged on its own.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to filter.

        Returns
        -------
        X_filtered : array, data frame or CSR matrix of shape (n_samples, n_features)
            A copy of the same kind as X, which is lazy for Dask. It is float32 if X
            is, and float64 otherwise.
        """
        filtered = self._filtered(X, self.impute)
        if sparse.isspmatrix(X):
            return sparse.csr_matrix(filtered)
        return self._framed(X, filtered)

    def cell_support(self, X: ArrayLike) -> Any:
        """The mask of good cells: those that are neither outlying nor missing.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to judge.

        Returns
        -------
        support : array or data frame of shape (n_samples, n_features)
            True where `transform` keeps the value. As most cells are good, it is dense
            even if X is sparse.
        """
        gaps = map_entries(self._filtered(X, impute=False), np.isnan)
        if sparse.issparse(gaps):
            require_memory(2 * gaps.shape[0] * gaps.shape[1], "The mask of good cells")
            gaps = gaps.toarray()
        return self._framed(X, ~gaps)

    def _checked(self, X: ArrayLike, **options: Any) -> Any:
        array = to_host(check_rows(X, self, finite=False, gaps="omit", **options))
        # scikit-learn widens a polars or Arrow frame to float64.
        single = is_frame(X) and all(
            nw.from_native(column, series_only=True).dtype == nw.Float32
            for column in frame_columns(X)
        )
        return array.astype(np.float32) if single else array

    def _framed(self, X: ArrayLike, values: Any) -> Any:
        """In X's kind of frame, unless its names are not `get_feature_names_out`'s."""
        named = any(isinstance(name, str) for name in column_names(X))
        unknown = named and not hasattr(self, "feature_names_in_")
        if is_frame(X) and sparse.issparse(values):  # from pandas's sparse columns
            values = values.toarray()
        return values if unknown else framed_like(X, values)

    def _filtered(self, X: ArrayLike, impute: bool) -> Any:
        check_is_fitted(self)
        array = self._checked(X, lazy=True)
        filtered = partial(CellRule(**self._rule).filtered, impute=impute)
        if hasattr(array, "map_blocks"):
            return array.rechunk({1: -1}).map_blocks(
                filtered, meta=filtered(array._meta)
            )
        with naming_columns(X, array):
            return filtered(array)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
