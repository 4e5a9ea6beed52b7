"""The imputing of wild cells in new rows, which the linear models and PCA share."""

from typing import Any

from ..._robust.columns import Imputer
from ..._rows import Rows
from ..._typing import Array


class ImputingMixin:
    """Imputes new cells past a gap at which the fit found wild ones."""

    _imputer: dict[str, Any] | None = None

    def _keep_imputer(self, imputer: Imputer | None, fences: Array) -> None:
        self._imputer, self._fences = vars(imputer) if imputer else None, fences

    def _imputed(self, rows: Rows) -> Rows:
        if self._imputer is None:
            return rows
        return Imputer(**self._imputer).fenced(rows, self._fences)
