"""What the other packages use of this one, beyond its public names."""

from ._accounting import Cost
from ._ledger import Ledger, Sensitivity, histogram_sensitivity
from ._noise import make_sampler
from ._pipeline import Private, private_steps
from ._selection import least_count, private_levels

__all__ = [
    "Cost",
    "Ledger",
    "Private",
    "Sensitivity",
    "histogram_sensitivity",
    "least_count",
    "make_sampler",
    "private_levels",
    "private_steps",
]
