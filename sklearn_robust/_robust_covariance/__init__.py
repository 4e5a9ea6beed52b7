"""Covariances and principal components, by the robust mean's loop on outer products."""

from ._algorithm import (
    MAX_COLUMNS,
    MAX_INCOMPLETE_COLUMNS,
    materialized,
    robust_scatter,
    with_draws,
)
from ._components import MAX_COMPONENTS, robust_components
from ._missing import completed, distances_on_observed, missing_logdets
from ._reweight import Reweighting

__all__ = [
    "MAX_COLUMNS",
    "MAX_COMPONENTS",
    "MAX_INCOMPLETE_COLUMNS",
    "Reweighting",
    "completed",
    "distances_on_observed",
    "materialized",
    "missing_logdets",
    "robust_components",
    "robust_scatter",
    "with_draws",
]
