"""The clip radius, which trades the bias of clipping against the noise."""

from typing import Any

import numpy as np

from .._rows import LARGEST
from .._typing import Array
from ..privacy._internal import Ledger
from ._clipping import Ball

# Radii tried, in octaves from the one expected. A private scale puts the rows near it;
# a given one may be off by any factor.
RADIUS_STEP, NEAR_OCTAVES, FAR_OCTAVES = 1 / 4, (-2.0, 24.0), (-24.0, 48.0)
# Doubling the radius must let in this many rows for each unit of noise that it adds to
# the sum, which balances bias and noise in a tail like x⁻³; and for each of the
# selection's own noise, so that it can't wander far past the last row.
ROWS_PER_NOISE = 2.5
# Below octave 0 the price is this much lower, or few rows would be clipped to nothing.
INNER_PRICE = 1 / 4
# Prices lie on a grid, so that subtracting them from counts is exact, and stay large
# enough on it to rise with every radius.
PRICE_GRID, MIN_PRICE = 2.0**-12, 2.0**-6


def private_radius(
    sizes: Array,
    ledger: Ledger,
    name: str,
    share: float,
    expected: float,
    noise: float,
    octaves: tuple[float, float] = NEAR_OCTAVES,
) -> float:
    """The radius that best trades rows left outside against a price per doubling.

    `noise` is the length of the noise that a sum of rows will get, in radii.
    """
    price = radius_price(ledger, share, noise, len(sizes))
    octave = octaves_to_try(octaves, price, len(sizes))
    radii = expected * 2**octave
    bins = np.bincount(np.searchsorted(radii, sizes), minlength=len(radii) + 1)
    inside = np.cumsum(bins)[:-1]
    return usable(
        expected * 2 ** choose_octave(inside, octave, price, ledger, name, share)
    )


def octaves_to_try(span: tuple[float, float], price: float, n: int) -> Array:
    """Those of a span, but none so far out that the price would outweigh n rows."""
    farthest = n // (2 * INNER_PRICE * price)
    return np.arange(max(span[0], -farthest), min(span[1], farthest), RADIUS_STEP)


def radius_price(ledger: Ledger, share: float, noise: float, n: int) -> float:
    """How many rows a doubling must let in."""
    noise = max(noise, ledger.selection_scale(share))
    return float(np.clip(ROWS_PER_NOISE * noise, MIN_PRICE, n))


def choose_octave(
    inside: Array, octaves: Array, price: float, ledger: Ledger, name: str, share: float
) -> float:
    """The octave at which the count of rows `inside`, less its price, is the most."""
    steps = price * np.maximum(octaves, INNER_PRICE * octaves)
    prices = np.round(steps / PRICE_GRID) * PRICE_GRID
    return float(octaves[ledger.noisy_argmax(name, inside - prices, share)])


def theory_radius(
    n: int, ledger: Ledger, ball: Ball, moment: float, share: float
) -> float:
    """The paper's balance of a coordinate's bias, τ¹⁻ᵏ, against its noise, τν/n."""
    cube = Ball("coordinate", ball.d)
    half_side = (n / ledger.deviation(cube.sensitivity, share)) ** (1 / moment)
    # The ball through the cube's corners has the same sensitivity and less bias.
    return usable(half_side * ball.usual_size)


def usable(radius: Any) -> float:
    """A radius whose square neither overflows nor vanishes."""
    return float(np.clip(radius, 1 / LARGEST, LARGEST))
