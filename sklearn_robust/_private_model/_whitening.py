"""A private preconditioner, from one noisy Gram matrix."""

from math import sqrt

import numpy as np

from .._private_mean import (
    FAR_OCTAVES,
    MAX_MOMENT_WIDTH,
    NEAR_OCTAVES,
    inverse_root,
    moment_noise,
    private_moment,
    private_radius,
)
from .._sco import Design, Gradients
from .._typing import Array
from ..privacy._internal import Ledger
from ._sample import RADIUS_FRACTION

# The matrix's share of the cost is chosen, within its limits, to make the norm of its
# noise this, where a column's variance is 1. It is left out if that is over the last.
AIMED_NOISE, SHARES, MAX_NOISE = 0.01, (0.02, 0.12), 1.2


def private_whitener(
    design: Design, weights: Array, ledger: Ledger, measured: bool
) -> Array | None:
    """A matrix that decorrelates the features, if the rows and the budget allow one.

    With an intercept, its first row is that of the identity, and the others centre.
    Unless the scales were `measured`, they may be off by any factor.
    """
    n, width = design.rows.n, design.width
    # In a ball of twice the rows' mean squared length.
    shares = np.geomspace(*SHARES, 12) * ledger.left
    noises = np.array([moment_noise(width, ledger, s) * 2 * width / n for s in shares])
    if not 1 < width <= MAX_MOMENT_WIDTH or noises[-1] > MAX_NOISE:
        return None
    share = float(shares[np.count_nonzero(noises[:-1] > AIMED_NOISE)])

    radius = private_radius(
        design.lengths * weights,
        ledger,
        "gram_radius",
        RADIUS_FRACTION * share,
        expected=sqrt(width),
        octaves=NEAR_OCTAVES if measured else FAR_OCTAVES,
        noise=moment_noise(width, ledger, share),
    )
    features = Gradients(design, np.ones((1, n))).rows
    gram = private_moment(features, weights, radius, ledger, "gram", share)
    floor = moment_noise(width, ledger, share) * radius**2 / n
    return _whitener(gram, floor, design.basis.intercept)


def _whitener(gram: Array, floor: float, intercept: bool) -> Array:
    if not intercept:
        return inverse_root(gram, floor)
    mass = max(gram[0, 0], floor)
    mean = gram[0, 1:] / (mass + floor**2)
    root = inverse_root(gram[1:, 1:] / mass - np.outer(mean, mean), floor / mass)
    return np.block([[1, np.zeros(len(root))], [-(root @ mean)[:, None], root]])
