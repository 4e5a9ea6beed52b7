"""The record of what one fit released."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Release:
    """One kind of look at the private rows.

    Attributes
    ----------
    mechanism : str
        "gaussian", "laplace", "noisy_max", or "threshold" for Gaussian counts that show
        only if they are large. In a search, "fit" stands for whole fits, and has no
        sensitivity or scale.
    sensitivity : float
        Of one call: in L1 for "laplace", L∞ for "noisy_max", and otherwise L2.
    scale : float
        The scale parameter of the noise, in the last call.
    n_calls : int
        How many times the mechanism ran.
    share : float
        The share of the fit's ρ, or of its ε under pure DP, that all its calls used.
    """

    mechanism: str
    sensitivity: float
    scale: float
    n_calls: int
    share: float


@dataclass(frozen=True)
class PrivacySpent:
    """What a fit cost: it is both (`epsilon`, `delta`)-DP and `rho`-zCDP.

    Attributes
    ----------
    epsilon, delta, rho : float
        The guarantee. `epsilon` is infinite if `rho` was given with ``delta=0``.
    releases : dict of str to Release
        Each release, by name.
    unit : {"row", "person"}
        What neighbours differ in: one row, or all the rows of one of `groups`.
    selection_delta : float
        The part of `delta` that went to selecting labels. If it is not zero, `rho`
        holds except with this probability.
    """

    epsilon: float
    delta: float
    rho: float
    releases: dict[str, Release] = field(repr=False)
    unit: str = "row"
    selection_delta: float = 0.0
