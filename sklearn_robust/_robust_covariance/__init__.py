"""Covariances and principal components, by the robust mean's loop on outer products."""

from ._algorithm import MAX_COLUMNS, materialized, robust_scatter, with_draws
from ._axes import orthogonal_distances
from ._components import robust_components
from ._incomplete import components_with_missing, low_rank_completion
from ._reweight import Reweighting

__all__ = [
    "MAX_COLUMNS",
    "Reweighting",
    "components_with_missing",
    "low_rank_completion",
    "materialized",
    "orthogonal_distances",
    "robust_components",
    "robust_scatter",
    "with_draws",
]
