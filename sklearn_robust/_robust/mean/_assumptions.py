"""What is known of the good rows, and the variance that sampling noise gives them."""

from dataclasses import dataclass
from math import sqrt

from scipy.special import chdtr, chdtri, entr

from ..._typing import Array
from ..columns import Box

# The Tracy-Widom law's 99.99% point: how far clean rows' top eigenvalue may stray.
TRACY_WIDOM = 4.4
# A squared robust scale from m normal rows has a variance of about this over m.
SCALE_NOISE = 5.0
# Real tails may hold this many times the variance that a dual or a normal law accounts
# for. A larger factor leaves few more clean tables alone, and lets more poison in.
TAIL_ALLOWANCE = 1.45


@dataclass(frozen=True)
class Assumptions:
    """What is known of the good rows, in the units of the view that is fitted.

    `sigma` bounds their standard deviation in any direction, if that is known. If they
    are `spherical`, it is the same in all, and their tails are no heavier than a
    normal's. `trusted` holds good rows that played no part in making the view.
    `n_scaling` counts the rows behind its column scales, if it estimated any. If good
    rows may have `uneven_lengths`, a long one is to be clipped and not dropped. `floor`
    is the variance that each column's tail or rare cells may have, unseen in its bulk,
    and the `box` limits how far they carry its mean.
    """

    sigma: float | None = None
    spherical: bool = False
    trusted: Array | None = None
    n_scaling: int | None = None
    uneven_lengths: bool = False
    floor: Array | float = 0.0
    box: Box | None = None

    @property
    def bounded(self) -> bool:
        """Whether variance beyond sampling noise contradicts the assumptions."""
        return self.spherical or self.sigma is not None

    def slack(self, epsilon: float) -> float:
        """How far over its bound the variance may end with the paper's rate intact."""
        return 1 + float(entr(epsilon)) if self.spherical else 2.0

    def edge(self, n: float, d: int) -> float:
        """The top variance of n good rows over their typical one, from noise alone."""
        if self.sigma is None:
            # Noise in the estimated scales spreads the spectrum as fewer rows would.
            n = 1 / (1 / n + SCALE_NOISE / (min(self.n_scaling or n, n) * d))
        return noise_edge(n, d)


def noise_edge(n: float, d: int) -> float:
    """A 99.99% bound on the top eigenvalue of n white rows' sample covariance."""
    root_n, root_d = sqrt(max(n - 1, 1)), sqrt(d)
    spread = (1 / root_n + 1 / root_d) ** (1 / 3)
    return (root_n + root_d) * (root_n + root_d + TRACY_WIDOM * spread) / root_n**2


def normal_core(share: float, d: int = 1) -> float:
    """The variance of the central `share` of a standard normal in d dimensions."""
    return float(chdtr(d + 2, chdtri(d, 1 - share)) / share)
