"""A private model's features: an encoding's dummies, and then flags for the gaps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._private.model import Settings
from .._typing import Array
from ._private_frames import Encoding, Table


@dataclass(frozen=True)
class Features:
    """With an `intercept`, each column's first level is the one that has no dummy.

    With `omit_nan` every column has a flag, whether or not any entry is missing.
    """

    encoding: Encoding
    intercept: bool
    omit_nan: bool

    @property
    def _kept(self) -> Array:
        sources = self.encoding.sources
        first = (np.diff(sources, prepend=-1) > 0) & self.intercept
        kept = ~(first & np.isin(sources, [*self.encoding.levels]))
        return kept if kept.any() else first  # a model must have some feature

    @property
    def names(self) -> Array:
        """One for each feature."""
        flags = [f"{stem} (missing)" for stem in self.encoding.stems] * self.omit_nan
        terms = np.array(self.encoding.terms, object)[self._kept]
        return np.array([*terms, *flags], object)

    def of(self, table: Table) -> Any:
        """Each row's features, which are NaN where its entry is missing."""
        array = self.encoding.dummies(table)
        if not (table.values or self.omit_nan):
            return array
        widths = self.encoding.widths
        gaps = [np.isnan(array[:, widths.cumsum() - 1])] * self.omit_nan
        return np.hstack([array.compress(self._kept, axis=1), *gaps])

    def settings(self, given: Settings) -> Settings:
        """From those for the columns of X. A dummy or a flag has the unit 1."""
        encoding, d = self.encoding, len(self.encoding.names)
        sources = encoding.sources[self._kept]
        n_flags, made = d * self.omit_nan, np.isin(sources, [*encoding.levels])

        def spread(values: Array, own: float) -> Array:
            return np.append(np.where(made, own, values[sources]), [own] * n_flags)

        last = np.diff(sources, append=d) > 0
        others = np.flatnonzero(last & np.isin(sources, encoding.pooled))
        return replace(
            given,
            center=None if given.center is None else spread(given.center, 0),
            scale=None if given.scale is None else spread(given.scale, 1),
            bounds=np.array([*map(spread, given.bounds, (-1, 1))]),
            optional=np.append(others, len(sources) + np.arange(n_flags)),
            flagged=sources - d if self.omit_nan else None,
        )
