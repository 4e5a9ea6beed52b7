"""A private median of each column, with no bounds: a noisy search of the floats."""

from math import ceil, sqrt

import numpy as np

from .._rows import IncompleteRows, Rows
from .._typing import Array
from ..privacy._ledger import Ledger, Sensitivity

# Bits of the median that are searched for: the sign, the exponent, and 32 of the
# mantissa, which tell Unix timestamps apart to the second.
N_BITS = 44
# The search's own error, in proportion to the centre that it finds.
RESOLUTION = 2.0 ** (13 - N_BITS)
# A wrong turn needs noise of half the rows, and must be as rare as this many deviations
# of a normal. The share of the cost is chosen, within its limits, for this much more.
SAFE_DEVIATIONS, AIMED_MARGIN = 4.0, 1.5
# A centre this small is taken for zero, unless the rows between them top this many
# deviations of noise.
TINY, STRAY_NOISE = 2.0**-64, 4.5
# More rows than this many times the noise only make the search slower.
ENOUGH_ROWS, MIN_SAMPLE = 25, 10_000


def private_center(
    rows: Rows,
    ledger: Ledger,
    name: str,
    shares: tuple[float, float],
    columns: Array | None = None,
) -> Array | None:
    """Each column's median, roughly; or None, at no cost, if the rows are too few.

    With a mask of `columns`, nothing is released of the others.
    """
    columns = np.ones(rows.d, dtype=bool) if columns is None else columns
    # One row moves each column's count by at most 1.
    sensitivity = Sensitivity(l1=int(columns.sum()), l2=sqrt(columns.sum()))
    observed = rows.observed[columns].min() if isinstance(rows, IncompleteRows) else 1
    most_noise = float(observed * rows.n / 2 / ledger.as_rare_as(SAFE_DEVIATIONS))
    share = (N_BITS + 1) * ledger.share_for(sensitivity, most_noise / AIMED_MARGIN)
    step_share = float(np.clip(share, *shares)) / (N_BITS + 1)
    noise = ledger.deviation(sensitivity, step_share)
    if noise > most_noise:
        return None

    # Which rows are sampled is public: it depends on the shape and the budget.
    size = ceil(max(ENOUGH_ROWS * noise, MIN_SAMPLE) / observed)
    whole = rows.with_nan if isinstance(rows, IncompleteRows) else rows
    sample = whole.sample(size, np.random.default_rng(0)).gathered()
    # A missing entry counts as half below any limit, which leaves the median in place.
    halves, steps = np.zeros(rows.d), 1
    if isinstance(rows, IncompleteRows):
        halves, steps = sample.sum_blocks(lambda Y: np.isnan(Y).sum(axis=0)) / 2, 2

    def share_below(limits: Array) -> Array:
        counts, noisy = (sample.count_below(limits) + halves)[columns], np.zeros(rows.d)
        noisy[columns] = ledger.noisy(name, counts, sensitivity, step_share, steps)
        return noisy / sample.n

    keys = np.zeros(rows.d, dtype=np.uint64)
    for bit in range(63, 63 - N_BITS, -1):
        trial = keys | np.uint64(1 << bit)
        keys = np.where(share_below(_to_float(trial)) < 0.5, trial, keys)
    center = _to_float(keys)

    # If about half of a column is zero, noise leads the search to some tiny number.
    # Then zero itself is as good a median, which a count on its near side shows.
    near_side = share_below(np.where(center > 0, np.finfo(float).tiny, 0))
    short = np.sign(center) * (0.5 - near_side)
    stray = (np.abs(center) < TINY) & (short < STRAY_NOISE * noise / sample.n)
    return np.where(stray | ~columns, 0, center) + 0.0


def _to_float(keys: Array) -> Array:
    """Map the unsigned integers, in order, onto the finite floats.

    A key whose low bits are zero gives a round number, on either side of zero.
    """
    signed = (keys ^ np.uint64(1 << 63)).view(np.int64)
    largest = np.finfo(float).max.view(np.int64)
    sizes = np.abs(np.clip(signed, -largest, largest))
    return np.copysign(sizes.view(np.float64), signed)
