"""Where noise comes from: OpenDP's exact samplers, or NumPy when there is a seed."""

from typing import Any

import numpy as np

from .._random import make_rng
from .._typing import Array, Seed
from .._warnings import warn


class PrivacyWarning(UserWarning):
    """A setting weakens the guarantee, or the guarantee leaves the result useless."""


class OpenDPSampler:
    """Exact sampling from a cryptographic generator, with no floating-point leaks.

    Noise is Laplace or exponential under pure DP, and Gaussian or Gumbel under zCDP.
    """

    def __init__(self) -> None:
        import opendp.prelude as dp  # slow to import, and only private fits need it

        dp.enable_features("contrib")
        self._dp: Any = dp
        self._floats = dp.vector_domain(dp.atom_domain(T=float, nan=False))
        self._integers = dp.vector_domain(dp.atom_domain(T="i64"))

    def add(self, values: Array, scale: float, pure: bool) -> Array:
        """A vector of integers with independent noise added to each entry."""
        return np.array(self.adder(scale, pure)(values), dtype=float)

    def argmax(self, scores: Array, scale: float, pure: bool) -> int:
        """The position of the highest score after noise."""
        return int(self.selector(scale, pure)(scores))

    def sift(self, counts: dict[str, int], scale: float, least: int) -> dict[str, int]:
        """The counts that are at `least` some number after Gaussian noise."""
        return self.sifter(scale, least)(counts)

    def adder(self, scale: float, pure: bool) -> Any:
        """OpenDP's measurement behind `add`."""
        dp = self._dp
        if pure:
            return dp.m.make_laplace(self._integers, dp.l1_distance(T=float), scale)
        return dp.m.make_gaussian(self._integers, dp.l2_distance(T=float), scale)

    def selector(self, scale: float, pure: bool) -> Any:
        """OpenDP's measurement behind `argmax`."""
        dp = self._dp
        metric = dp.linf_distance(T=float, monotonic=True)
        measure = dp.max_divergence() if pure else dp.zero_concentrated_divergence()
        return dp.m.make_noisy_max(self._floats, metric, measure, scale)

    def sifter(self, scale: float, least: int) -> Any:
        """OpenDP's measurement behind `sift`."""
        dp = self._dp
        domain = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64"))
        metric = dp.l02inf_distance(dp.absolute_distance(T=float))
        return dp.m.make_gaussian_threshold(domain, metric, scale, least)


class NumPySampler:
    """The same distributions from a seeded generator, for tests and experiments."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def add(self, values: Array, scale: float, pure: bool) -> Array:
        return (self._rng.laplace if pure else self._rng.normal)(values, scale)

    def argmax(self, scores: Array, scale: float, pure: bool) -> int:
        draw = self._rng.standard_exponential if pure else self._rng.gumbel
        return int(np.argmax(scores + scale * draw(size=len(scores))))

    def sift(self, counts: dict[str, int], scale: float, least: int) -> dict[str, int]:
        noisy = {key: round(self._rng.normal(n, scale)) for key, n in counts.items()}
        return {key: n for key, n in noisy.items() if n >= least}


Sampler = OpenDPSampler | NumPySampler


def make_sampler(seed: Seed) -> Sampler:
    """OpenDP's samplers, unless a seed asks for noise that can be repeated."""
    if seed is None:
        return OpenDPSampler()
    warn(
        "With `random_state` set, whoever knows the seed can remove the noise, and the "
        "seed is stored in the estimator. Use random_state=None for anything that you "
        "release.",
        PrivacyWarning,
    )
    return NumPySampler(make_rng(seed))
