"""Covariances and principal components, by the robust mean's loop on outer products."""

from ._algorithm import MAX_COLUMNS, materialized, robust_scatter, with_draws
from ._components import MAX_COMPONENTS, robust_components
from ._reweight import Reweighting

__all__ = [
    "MAX_COLUMNS",
    "MAX_COMPONENTS",
    "Reweighting",
    "materialized",
    "robust_components",
    "robust_scatter",
    "with_draws",
]
