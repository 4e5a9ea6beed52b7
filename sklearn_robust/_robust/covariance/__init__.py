"""Covariances and principal components, by the loop on outer products."""

from ._algorithm import MAX_COLUMNS, materialized, robust_scatter
from ._axes import orthogonal_distances
from ._components import robust_components
from ._incomplete import components_with_missing, low_rank_completion
from ._reweight import Settings, Weighting

__all__ = [
    "MAX_COLUMNS",
    "Settings",
    "Weighting",
    "components_with_missing",
    "low_rank_completion",
    "materialized",
    "orthogonal_distances",
    "robust_components",
    "robust_scatter",
]
