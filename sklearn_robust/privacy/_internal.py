"""What the other packages use of this one, beyond its public names."""

from ._accounting import Cost
from ._ledger import (
    Ledger,
    Sensitivity,
    count_sensitivity,
    histogram_sensitivity,
    threshold,
)
from ._noise import make_sampler
from ._pipeline import Private, private_steps
