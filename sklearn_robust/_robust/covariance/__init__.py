"""Covariances and principal components, by the loop on outer products."""

from ._algorithm import MAX_COLUMNS, RobustScatter, materialized, robust_scatter
from ._axes import orthogonal_distances
from ._components import Components, robust_components
from ._incomplete import components_with_missing, low_rank_completion

__all__ = [
    "MAX_COLUMNS",
    "Components",
    "RobustScatter",
    "components_with_missing",
    "low_rank_completion",
    "materialized",
    "orthogonal_distances",
    "robust_components",
    "robust_scatter",
]
