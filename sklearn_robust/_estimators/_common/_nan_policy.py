"""The `nan_policy` of the robust means, the covariance and the detector."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from ..._robust.columns import good_mass
from ..._rows import (
    IncompleteRows,
    Rows,
    Threads,
    as_rows,
    check_rows,
    list_columns,
    naming_columns,
    omitting_nan,
)
from ..._sklearn import StrOptions
from ..._warnings import warn

NAN_CONSTRAINTS: dict[str, list[Any]] = {"nan_policy": [StrOptions({"raise", "omit"})]}


class NanPolicyMixin(BaseEstimator):
    """Reads NaN as a missing entry, if `nan_policy` is "omit"."""

    epsilon: float
    nan_policy: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        return tags

    def _rows_to_fit(self, raw: Rows) -> Rows:
        """The view to fit, with a warning if the bad rows could own some column."""
        raw = self._omitting(raw)
        if not isinstance(raw, IncompleteRows):
            return raw
        if not raw.observed.all():
            raise ValueError(
                f"X has no entry at all in {named_columns(self, raw.observed == 0)}. "
                "Drop such columns."
            )
        bad_share = 1 - good_mass(raw, self.epsilon) / raw.mass
        if (thin := raw.observed <= 2 * bad_share).any():
            warn(
                f"X has so few entries in {named_columns(self, thin)} that, at "
                f"epsilon={self.epsilon:g}, half of them could be bad. The result is "
                "not robust there. Drop such columns, or lower `epsilon`.",
                ConvergenceWarning,
            )
        return raw

    def _rows_to_score(
        self, X: ArrayLike, threads: Threads, *, precise: bool = False
    ) -> Rows:
        array = check_rows(X, self, finite=self.nan_policy != "omit")
        with naming_columns(X, array):
            return self._omitting(as_rows(array, threads, precise=precise))

    def _omitting(self, rows: Rows) -> Rows:
        return omitting_nan(rows) if self.nan_policy == "omit" else rows


def named_columns(estimator: BaseEstimator, mask: Any) -> str:
    """The columns in a mask, for a message."""
    names = getattr(estimator, "feature_names_in_", np.arange(len(mask)))
    return list_columns(names[mask])
