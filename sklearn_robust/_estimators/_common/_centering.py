"""The transformer that the robust and private means are."""

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ..._rows import check_rows, gap_policy, is_foreign, shifted, to_host
from ..._typing import Array


class Centerer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A transformer that centres rows on its `location_`."""

    location_: Array

    def transform(self, X: ArrayLike) -> Array:
        """Subtract `location_` from each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to centre.

        Returns
        -------
        X_centered : ndarray of shape (n_samples, n_features)
            float32 if X is, and float64 otherwise.
        """
        check_is_fitted(self)
        if is_foreign(self.location_) and not is_foreign(X):
            raise ValueError(
                f"{type(self).__name__}.transform() must use the same namespace "
                "as `fit` did."
            )
        array = check_rows(X, self, lazy=True, finite=not self._allows_nan)
        return shifted(array, -to_host(self.location_))

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Add `location_` back to each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Centred rows.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            float32 if X is, and float64 otherwise.
        """
        check_is_fitted(self)
        # Not checked against the feature names, which `transform` may have dropped.
        array = check_rows(
            X, lazy=True, finite=not self._allows_nan, gaps=gap_policy(self)
        )
        if array.shape[1] != (width := self.location_.shape[0]):
            raise ValueError(
                f"X has {array.shape[1]} features, but {type(self).__name__} is "
                f"expecting {width} features as input."
            )
        return shifted(array, to_host(self.location_))

    @property
    def _allows_nan(self) -> bool:
        return get_tags(self).input_tags.allow_nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
