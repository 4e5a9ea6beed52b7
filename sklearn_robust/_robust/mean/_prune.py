"""The paper's first step: drop rows so remote that no solution could use them."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from ..._rows import Rows
from ..._typing import Array
from ...sdp._internal import highest_kept
from ..columns import good_mass
from ..loop import Allowance, Tail
from ._assumptions import noise_edge

# In units of √n typical distances. Out there, one row alone outweighs any variance that
# is allowed, and would ruin the precision of every sum of squares.
PRUNING_RADIUS = 5.0


@dataclass(frozen=True)
class Pruned:
    """The `rows` that are `near` and their `norms`, in a `unit` that is safe to square.

    Masses count rows by their caps. Of the `total` given, at least `good` is good, and
    at least `floor` must keep its weight. `tail` marks the rows that were dropped with
    no gap before them, and so may be honest. If the longest are `clipped`, a row's
    length is no evidence against it.
    """

    rows: Rows
    norms: Array
    near: Array
    tail: Array
    unit: float
    allowance: Allowance
    clipped: bool = False

    @property
    def total(self) -> float:
        return self.allowance.total

    @property
    def bad(self) -> float:
        return self.allowance.bad

    @property
    def floor(self) -> float:
        return self.allowance.floor

    @property
    def good(self) -> float:
        return self.total - self.bad

    @property
    def bad_share(self) -> float:
        """ε, rounded down to whole rows."""
        return self.bad / self.total

    @property
    def keep(self) -> float:
        """The mass that trimming leaves. What was pruned counts against ε."""
        return min(self.good, self.rows.mass)


def prune(rows: Rows, epsilon: float, sigma: float | None) -> Pruned:
    """Prune rows given about their median, whose deviation may be at least `sigma`."""
    total, good = rows.mass, good_mass(rows, epsilon)
    allowance = Allowance.of(total, good, epsilon)

    norms = rows.norms()
    if not np.isfinite(norms).all():
        rows.check_finite()
    # When most rows are one point, the others are not all outliers unless ε says so.
    typical = highest_kept(norms, allowance.floor, rows.caps)
    typical = typical or highest_kept(norms, good, rows.caps)
    if not np.isfinite(typical):
        raise ValueError("The distances between the rows of X overflow. Rescale X.")

    reach = max(typical, (sigma or 0) * sqrt(noise_edge(rows.n, rows.d)))
    near = norms / (PRUNING_RADIUS * sqrt(total)) <= reach
    tail = ~near
    if tail.any():
        cuts = Tail(norms, rows.masses, rows.masses * (rows.n / total), typical).cuts()
        tail &= (norms < cuts.min(initial=np.inf)) & (reach > 0)
    view, unit = rows.where(near).in_safe_unit(typical or float(norms[near].max()))
    view = view.fast(typical / unit)
    return Pruned(view, norms[near] / unit, near, tail, unit, allowance)
