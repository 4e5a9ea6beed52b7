"""Covariances and principal components, by the loop on outer products."""

from ._algorithm import MAX_COLUMNS, materialized, robust_scatter
from ._axes import orthogonal_distances
from ._components import robust_components
from ._incomplete import components_with_missing, low_rank_completion
from ._reweight import Weighting
