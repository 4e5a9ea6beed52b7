"""Every import from scikit-learn's private modules, so that one file follows them.

None of these has a public name. Any minor release may move them, so `pyproject.toml`
allows none past the newest that was tested.
"""

from typing import Any

import numpy as np
from sklearn.base import _fit_context as fit_context
from sklearn.decomposition._pca import _infer_dimension as infer_dimension
from sklearn.utils import _safe_indexing
from sklearn.utils._array_api import _convert_to_numpy as to_numpy
from sklearn.utils._array_api import get_namespace_and_device
from sklearn.utils._indexing import _safe_assign as safe_assign
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    RealNotInt,
    StrOptions,
    validate_params,
)
from sklearn.utils.validation import _num_samples as num_samples

try:
    from sklearn.callback import CallbackSupportMixin
except ImportError:  # before scikit-learn 1.9

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """No callbacks."""


def safe_indexing(X: Any, indices: Any, *, axis: int = 0) -> Any:
    """scikit-learn's, which can't select from an Arrow table in release 1.6."""
    if not type(X).__module__.startswith("pyarrow"):
        return _safe_indexing(X, indices, axis=axis)
    return X.column(indices) if axis else X.take(np.arange(len(X))[indices])
