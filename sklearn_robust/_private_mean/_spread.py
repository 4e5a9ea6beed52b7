"""What an interval needs besides the noise: the sampling error, and clipping's bias.

Both have a guess from earlier releases, which stands unless a release of its own
contradicts it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._rows import LARGEST, Block, Rows, bounded, clip_columns, scale_columns
from .._typing import Array
from ..privacy._internal import Ledger
from . import _shares as shares
from ._clipping import Groups, noisy_sum
from ._region import Region

# A release contradicts a guess by what it differs beyond this many deviations of noise.
CONTRADICTION = 3.0
# Short of that, mean squares are averaged as if the guess were off by this share.
GUESS_ERROR = 0.5
# Rows enough to give a variance to a few percent.
SAMPLE = 2**16


@dataclass(frozen=True)
class Spread:
    """Each group's clipped mean squares, and the mean of what clipping took.

    That `pull` counts an entry only up to twice its clipped size, or to a bound. The
    rows' mean squared length is the `total`.
    """

    squares: Array
    pull: Array
    total: float = 0.0


def private_spread(
    view: Rows,
    region: Region,
    ledger: Ledger,
    groups: Groups | None,
    counts: Array,
    guess: Array,
    bounds: Array | None,
) -> Spread:
    """Both releases sum vectors whose entries are no larger than a clipped row's."""
    share, radius = shares.SPREAD * ledger.left, region.radius
    sensitivity = region.sensitivity(groups is not None and groups.size > 1)
    reach = np.where(region.reach > LARGEST**-2, region.reach, 1)

    def squares(Y: Block) -> Block:
        Y = region.clip(Y)
        return scale_columns(Y * Y, 1 / reach)

    def pull(Y: Block) -> Block:
        clipped, Y = region.clip(Y), bounded(Y)
        lost = (Y if bounds is None else clip_columns(Y, *bounds)) - clipped
        if sparse.issparse(Y):
            return lost.minimum(clipped.maximum(0)).maximum(clipped.minimum(0))
        return lost.clip(np.minimum(clipped, 0), np.maximum(clipped, 0))

    # The rows are in a secret order, so fixed positions hold a random subset.
    sample = view if groups else view.sample(SAMPLE, np.random.default_rng(0))
    unit = radius * view.n / sample.n / counts
    noise = unit * ledger.deviation(sensitivity, share)
    terms = radius, sensitivity, ledger
    found = unit * reach * noisy_sum(sample, squares, *terms, "squares", share, groups)
    pulls = unit * noisy_sum(sample, pull, *terms, "clipped", share, groups)
    blur, margin = reach * noise, CONTRADICTION * noise
    trust = np.nan_to_num(1 / (1 + (blur / (GUESS_ERROR * guess)) ** 2))
    blend = guess + trust * (found - guess)
    return Spread(
        blend.clip(found - reach * margin, found + reach * margin).clip(0),
        np.sign(pulls) * np.maximum(np.abs(pulls) - margin, 0),
        float(found.sum()),
    )
