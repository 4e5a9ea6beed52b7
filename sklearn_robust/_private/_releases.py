"""The kinds of release that all else is made of: histograms, sums, radii and moments.

Rows are clipped so that one row's effect is bounded, rounding included. The radius
trades the bias of clipping against the noise. `doc/privacy.md` proves each kind.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil, sqrt
from operator import imul
from typing import Any, Literal, NamedTuple

import numpy as np

from .._rows import (
    LARGEST,
    Block,
    LazyRows,
    Rows,
    bounded,
    column_counts,
    dense,
    group_sums,
    largest,
    map_entries,
    row_squares,
)
from .._typing import Array
from .._whitening import symmetric_roots
from ..privacy._internal import Ledger, Sensitivity
from ._shares import SHARES

# Radii tried, in octaves from the one expected. A private scale puts the rows near it;
# a given one may be off by any factor.
RADIUS_STEP, NEAR_OCTAVES, FAR_OCTAVES = 1 / 4, (-2.0, 24.0), (-24.0, 48.0)
# Doubling the radius must let in this many rows for each unit of noise that it adds to
# the sum, which balances bias and noise in a tail like x⁻³; and for each of the
# selection's own noise, so that it can't wander far past the last row.
ROWS_PER_NOISE = 2.5
# Below octave 0 the price is this much lower, or few rows would be clipped to nothing.
INNER_PRICE = 1 / 4
# Prices lie on a grid, so that subtracting their multiples from counts is exact.
PRICE_GRID = 2.0**-8
# A choice of radius needs rows to go by, so a long tail is clipped this much farther.
MARGIN = 2.0
# For a wider matrix, the noise alone takes too long to draw.
MAX_MOMENT_WIDTH = 800
# Eigenvalues under this share of the top one are rounding error.
ROUNDING_FLOOR = 1e-9


def standardized(rows: Rows, center: Array, scale: Array) -> Rows:
    """The view in which rows are clipped. A column of scale zero is zero in it."""
    center = np.where(scale > 0, center, 0)  # an overflow times 0 is NaN
    return rows.centered(center).divided_by(np.where(scale > 0, scale, np.inf))


def along(axes: Array, rows: Rows | LazyRows) -> LazyRows:
    """The rows' products with some axes."""
    nothing = np.empty((0, rows.n))
    return LazyRows(rows, lambda Y, _: bounded(Y) @ axes.T, nothing, len(axes))


def grid_steps(n: int) -> float:
    """How finely to divide 1, for any sum of n numbers that size to be exact."""
    return 2.0 ** (np.finfo(float).nmant - n.bit_length())


def bin_counts(
    bins: Block, n_bins: int, most: float, pure: bool, steps: float, weights: Array
) -> Array:
    """Each column's histogram of a block of bins, from 1 up, in steps of a grid.

    The rows' `weights` are 0 or 1. A row that is in over `most` bins counts for less,
    so that it adds no more to the norm that the noise must hide.
    """
    if most < bins.shape[1]:
        entries = np.maximum(map_entries(bins, np.sign).sum(axis=1), 1)
        weights = weights * np.minimum(most / entries, 1) ** (1 if pure else 1 / 2)
    return column_counts(bins, np.floor(steps * weights), 1 + n_bins)[:, 1:]


class Groups(NamedTuple):
    """Each row's group among a public number `size` of them, or −1 for none."""

    codes: Array
    size: int


@dataclass(frozen=True)
class Ball:
    """The L2 ball if `norm` is "l2", and the cube if it is "coordinate"."""

    norm: str
    d: int

    @property
    def usual_size(self) -> float:
        """Of a row whose entries are ±1."""
        return sqrt(self.d) if self.norm == "l2" else 1.0

    @property
    def sensitivity(self) -> Sensitivity:
        """Of a sum: the diameter of the unit ball, with room for rounding in a norm."""
        diameter = 2 * (1 + (self.d + 8) * np.finfo(float).eps)
        l2 = float(diameter if self.norm == "l2" else diameter * sqrt(self.d))
        return Sensitivity(l1=l2 * sqrt(self.d), l2=l2)

    def norms(self, Y: Block) -> Array:
        """The radius at which each row of a bounded block would just fit."""
        return np.sqrt(row_squares(Y)) if self.norm == "l2" else largest(Y, axis=1)

    def sizes(self, rows: Rows | LazyRows) -> Array:
        """The `norms` of any rows."""
        return rows.map_rows(lambda Y: self.norms(bounded(Y)))

    def clip(self, Y: Block, radius: float) -> Block:
        """A copy of a block, with its rows clipped."""
        Y = bounded(Y)
        if self.norm == "l2":
            return map_entries(Y, imul, radius / np.maximum(self.norms(Y), radius))
        return map_entries(Y, lambda entries: entries.clip(-radius, radius, entries))

    def noisy_sum(
        self,
        rows: Rows | LazyRows,
        radius: float,
        ledger: Ledger,
        name: str,
        share: float,
        groups: Groups | None = None,
    ) -> tuple[Array, float]:
        """Release the clipped rows' sum in radii, and give the noise's deviation."""
        clip, sensitivity = partial(self.clip, radius=radius), self.sensitivity
        return noisy_sum(rows, clip, radius, sensitivity, ledger, name, share, groups)


def noisy_sum(
    rows: Rows | LazyRows,
    clip: Callable[[Block], Block],
    radius: float,
    sensitivity: Sensitivity,
    ledger: Ledger,
    name: str,
    share: float,
    groups: Groups | None,
) -> tuple[Array, float]:
    """Release, in radii, the sum or each group's sum of the copies that `clip` makes.

    Entries are rounded toward zero onto a grid so coarse that every partial sum is
    exact. So rounding can't add to one row's effect, whatever the other rows are.
    """
    steps = grid_steps(rows.n)

    def onto_grid(entries: Array) -> Array:
        entries *= steps / radius
        return np.trunc(entries, out=entries)

    def clipped(Y: Block) -> Block:
        return map_entries(clip(Y), onto_grid)

    if groups is None:
        total = rows.sum_blocks(lambda Y: clipped(Y).sum(axis=0))
    else:
        total = rows.sum_blocks(
            lambda Y, own: group_sums(clipped(Y), own, groups.size), groups.codes
        )
    return ledger.noisy(name, total / steps, sensitivity, share, steps)


def bounded_sum(
    terms: Array, low: float, high: float, ledger: Ledger, name: str, share: float
) -> tuple[Array, float]:
    """Release the sum of some rows, and give the noise's deviation.

    They are clipped to the ball whose diameter runs from `low` to `high` in one column.
    """
    middle, radius = (high + low) / 2, (high - low) / 2
    ball, rows = Ball("l2", terms.shape[1]), Rows(terms - middle)
    total, deviation = ball.noisy_sum(rows, radius, ledger, name, share)
    return radius * total + middle * rows.n, radius * deviation


def unbounded_sum(
    terms: Array,
    ledger: Ledger,
    name: str,
    share: float,
    least: float,
    margin: float = 1.0,
    law: Literal["even", "skewed", "positive"] = "even",
) -> tuple[Array, float]:
    """As `bounded_sum`, at `margin` times a radius that is chosen from `least` up.

    One column whose `law` is skewed gets a radius for each side, so a long tail pays
    for no other. A positive one has only one side.
    """
    terms = bounded(np.nan_to_num(terms))
    ball, choosing = Ball("l2", terms.shape[1]), SHARES["radius"] * share
    sides, noise = [ball.sizes(Rows(terms))], ledger.deviation(ball.sensitivity, share)
    if law != "even" and ball.d == 1:
        sides, noise = [-terms[:, 0]] * (law == "skewed") + [terms[:, 0]], noise / 2
    least, part = float(np.fmax(least, 1 / LARGEST)), choosing / len(sides)
    choice = ledger, f"{name}_radius", part, least, noise, (0, NEAR_OCTAVES[1])
    ends = [margin * private_radius(sizes, *choice) for sizes in sides]
    low = 0 if law == "positive" else -ends[0]
    return bounded_sum(terms, low, ends[-1], ledger, name, share - choosing)


def private_radius(
    sizes: Array,
    ledger: Ledger,
    name: str,
    share: float,
    expected: float,
    noise: float,
    span: tuple[float, float],
) -> float:
    """The radius that best trades rows left outside against a price per doubling.

    `noise` is the length of the noise that a sum of rows will get, in radii.
    """
    price = radius_price(ledger, share, noise, len(sizes))
    octaves = octaves_to_try(span, price, len(sizes))
    bins = np.searchsorted(expected * 2**octaves, sizes)
    inside = np.bincount(bins, minlength=len(octaves) + 1).cumsum()[:-1]
    octave = choose_octave(inside, octaves, price, ledger, name, share)
    return usable(expected * 2**octave)


def radius_price(ledger: Ledger, share: float, noise: float, n: int) -> float:
    """How many rows a doubling must let in."""
    noise = max(noise, ledger.selection_scale(share))
    return ceil(min(ROWS_PER_NOISE * noise, n) / PRICE_GRID) * PRICE_GRID


def octaves_to_try(span: tuple[float, float], price: float, n: int) -> Array:
    """Those of a span, but none so far out that the price would outweigh n rows."""
    farthest = n // (2 * INNER_PRICE * price)
    return np.arange(max(span[0], -farthest), min(span[1], farthest), RADIUS_STEP)


def choose_octave(
    inside: Array, octaves: Array, price: float, ledger: Ledger, name: str, share: float
) -> float:
    """The octave at which the count of rows `inside`, less its price, is the most."""
    prices = price * np.maximum(octaves, INNER_PRICE * octaves)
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


def private_moment(
    rows: Rows | LazyRows,
    weights: Array,
    ledger: Ledger,
    name: str,
    share: float,
    noise: float,
) -> tuple[Array, float]:
    """The second moment of the clipped rows of weight 1, and its noise's spectral norm.

    The radius is chosen first, out of the same share, at the price of some `noise`.
    """
    steps, ball = grid_steps(rows.n), Ball("l2", rows.d)
    choosing, sizes = SHARES["radius"] * share, ball.sizes(rows) * weights
    choice = f"{name}_radius", choosing, sqrt(rows.d), noise, FAR_OCTAVES
    radius = private_radius(sizes, ledger, *choice)

    def outer_products(Y: Block, weights: Array) -> Array:
        Z = map_entries(ball.clip(Y, radius), imul, weights / radius)
        return np.trunc(steps * dense(Z.T @ Z))

    total = rows.sum_blocks(outer_products, weights)
    # With the entries off the diagonal counted twice, the triangle's L2 norm is the
    # matrix's Frobenius norm, in which two unit outer products are at most √2 apart.
    upper = np.triu_indices(rows.d)
    stretch = np.where(upper[0] == upper[1], 1, sqrt(2))
    packed = np.trunc(total[upper] * stretch) / steps
    sensitivity = blocked_sensitivity(sqrt(2), len(packed), rows)
    packed, _ = ledger.noisy(name, packed, sensitivity, share - choosing, steps)
    moment, unit = np.zeros_like(total), radius**2 / rows.n
    moment[upper] = unit * packed / stretch
    return moment + np.triu(moment, 1).T, unit * moment_noise(rows.d, ledger, share)


def moment_noise(d: int, ledger: Ledger, share: float) -> float:
    """The spectral norm of the noise in a sum of outer products, in squared radii."""
    sensitivity = Sensitivity(l1=sqrt(d * (d + 1)), l2=sqrt(2))
    return sqrt(2 * d) * ledger.deviation(sensitivity, (1 - SHARES["radius"]) * share)


def inverse_root(moment: Array, floor: float) -> Array:
    """The whitener of a noisy moment, with no eigenvalue under a floor."""
    return symmetric_roots(moment, floor, ROUNDING_FLOOR)[0]


def blocked_sensitivity(
    diameter: float, size: int, rows: Rows | LazyRows, condition: float = 1.0
) -> Sensitivity:
    """A diameter, and what rounding in one block and onto the grid can add to it."""
    height = rows.block_height
    depth = height + rows.d + size + 9
    in_block = 4 * height * depth * np.finfo(float).eps * condition
    l2 = float(diameter + in_block + 8 * sqrt(size) / grid_steps(rows.n))
    return Sensitivity(l1=l2 * sqrt(size), l2=l2)
