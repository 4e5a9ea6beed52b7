"""A private preconditioner, from one noisy Gram matrix."""

from math import sqrt

import numpy as np

from ..._sco import Design, Gradients
from ..._typing import Array
from ...privacy._internal import Ledger
from ..mean import (
    FAR_OCTAVES,
    MAX_MOMENT_WIDTH,
    NEAR_OCTAVES,
    inverse_root,
    moment_noise,
    private_moment,
    private_radius,
)
from ._sample import RADIUS_FRACTION

# The matrix takes this share of the cost. It is left out if the norm of its noise would
# be over the second number, where a column's variance is 1.
SHARE, MAX_NOISE = 0.12, 1.2


def private_whitener(
    design: Design, weights: Array, ledger: Ledger, measured: bool
) -> Array | None:
    """A matrix that decorrelates the features, if the rows and the budget allow one.

    With an intercept, its first row is that of the identity, and the others centre.
    Unless the scales were `measured`, they may be off by any factor.
    """
    n, width, share = design.rows.n, design.width, SHARE * ledger.left
    noise = moment_noise(width, ledger, share)
    # In a ball of twice the rows' mean squared length.
    if not 1 < width <= MAX_MOMENT_WIDTH or noise * 2 * width / n > MAX_NOISE:
        return None

    radius = private_radius(
        design.lengths * weights,
        ledger,
        "gram_radius",
        RADIUS_FRACTION * share,
        expected=sqrt(width),
        octaves=NEAR_OCTAVES if measured else FAR_OCTAVES,
        noise=noise,
    )
    features = Gradients(design, np.ones((1, n))).rows
    gram = private_moment(features, weights, radius, ledger, "gram", share)
    floor = noise * radius**2 / n
    return _whitener(gram, floor, design.basis.intercept)


def _whitener(gram: Array, floor: float, intercept: bool) -> Array:
    if not intercept:
        return inverse_root(gram, floor)
    mass = max(gram[0, 0], floor)
    mean = gram[0, 1:] / (mass + floor**2)
    root = inverse_root(gram[1:, 1:] / mass - np.outer(mean, mean), floor / mass)
    return np.block([[1, np.zeros(len(root))], [-(root @ mean)[:, None], root]])
