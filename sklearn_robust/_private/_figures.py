"""Estimates and their intervals, read from a table's releases. This sees no row."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._rows import LARGEST
from .._typing import Array
from ._region import MOST_CLIPPED
from ._shares import CLEAR, SURE_COUNT

Figure = tuple[float, float, float]


class Estimate(NamedTuple):
    """An interval reaches its `bias` and some `deviation`s under a value, and over."""

    value: float
    bias: Array
    deviation: Array

    def figure(self, z: float, low: float = -np.inf, high: float = np.inf) -> Figure:
        """The value and its limits, within the range that is possible."""
        margins = np.nan_to_num(
            self.bias + z * self.deviation, nan=np.inf, posinf=np.inf
        )
        value, lower, upper = np.clip(
            self.value + np.r_[0, margins * [-1, 1]], low, high
        )
        return value, lower, upper

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference from an independent estimate."""
        deviation = np.hypot(self.deviation, other.deviation[::-1])
        return Estimate(
            self.value - other.value, self.bias + other.bias[::-1], deviation
        )


def plain(value: float, deviation: float) -> Estimate:
    """An estimate with no bias."""
    return Estimate(value, np.zeros(2), np.full(2, deviation))


@dataclass(frozen=True)
class Histogram:
    """Released `counts` under, between and over some `edges`."""

    edges: Array
    counts: Array
    noise: float

    def tails(self, places: Array) -> Array:
        """The rows under some places, and over them."""
        under = np.interp(places, self.edges, self.counts.cumsum()[:-1])
        return np.array([under, self.counts.sum() - under])

    def quantile(self, q: float, z: float, bounds: Array) -> Figure:
        """Its limits are the edges that a test of their ranks can't place beyond it."""
        size, cells = self.counts.sum(), np.arange(1, len(self.counts))
        excess = self.counts.cumsum()[:-1] - q * size
        noise = self.noise**2 * ((1 - q) ** 2 * cells + q**2 * cells[::-1])
        margins = z * np.sqrt(noise + q * (1 - q) * max(size, 0))
        low, at, high = (np.count_nonzero(excess < m) for m in (-margins, 0, margins))
        edges = np.r_[bounds[0], self.edges, bounds[1]]
        lower, upper = edges[low], edges[high + 1]
        # A cell of ties is one float wide, and its upper edge is shown as the tie.
        if low > 1 and lower == np.nextafter(edges[low - 1], np.inf):
            lower = edges[low - 1]
        if upper == np.nextafter(edges[high], np.inf):
            upper = edges[high]
        start, stop = edges[at : at + 2]
        if not np.isfinite([start, stop]).all():
            value = np.clip(stop if np.isinf(start) else start, lower, upper)
            return value, lower, upper
        value = start / 2 + stop / 2
        if 0 < at < len(cells):
            before, after = np.sort(excess)[at - 1 : at + 1]
            value = (np.array([after, -before]) / (after - before)) @ [start, stop]
        # A cell that outweighs the noise most likely holds ties, at a round number.
        if self.counts[at] > 2 * margins.mean() > 0:
            value = _roundest(start, stop)
        return min(max(value, lower), upper), lower, upper


def _roundest(start: float, stop: float) -> float:
    """The number with the fewest digits from `start` up to, but not at, `stop`."""
    if start <= 0 < stop:
        return 0.0
    rounded = (float(f"{start / 2 + stop / 2:.{digits}e}") for digits in range(17))
    return next((x for x in rounded if start <= x < stop), start)


@dataclass(frozen=True)
class Cells:
    """A group's released `counts` in one column, of which the last is of its gaps.

    They were shifted to add up to the group's size, which has a noise of its own.
    """

    counts: Array
    noise: float
    size_noise: float

    def total(self, values: Array) -> tuple[float, float]:
        """The sum of the cells' values over the rows, and its noise."""
        noise = self.noise * np.hypot.reduce(values - values.mean())
        return float(values @ self.counts), np.hypot(
            noise, self.size_noise * values.mean()
        )

    @cached_property
    def entries(self) -> float:
        """How many entries the group has, or zero if noise could explain them."""
        count, noise = self.total(np.r_[np.ones(len(self.counts) - 1), 0])
        return count * (count > SURE_COUNT * noise)

    def average(self, values: Array) -> tuple[float, float]:
        """The mean over the entries of their cells' values, and its noise."""
        mean = values @ self.counts[:-1] / self.entries
        return mean, self.total(np.r_[values - mean, 0])[1] / self.entries

    def missing(self) -> Estimate:
        """The number of gaps."""
        return plain(*self.total(np.eye(1, len(self.counts), len(self.counts) - 1)[0]))

    def share(self, level: int) -> Estimate:
        """A level's share of the entries, with Agresti and Coull's sampling error."""
        if not self.entries:
            return plain(1 / (len(self.counts) - 1), np.inf)
        share, noise = self.average(np.eye(1, len(self.counts) - 1, level)[0])
        shrunk = (np.clip(share, 0, 1) * self.entries + 2) / (self.entries + 4)
        return plain(
            share, np.hypot(noise, np.sqrt(shrunk * (1 - shrunk) / self.entries))
        )


@dataclass(frozen=True)
class Scale:
    """Places a column's entries so that its `ends` are at 0 and 1.

    An entry at u between them gives (1 − u)², 2u(1 − u) and u² to three cells. One past
    an end moves from that end's cell to an outer one, wholly so after a span. Its tails
    fall as its `moment` says. It is `lost` if too few rows showed to place the ends.
    `pooled` are the ends of all the groups together.
    """

    center: float
    typical: float
    ends: Array
    pooled: Array
    bounds: Array
    moment: float
    lost: bool

    @cached_property
    def half(self) -> float:
        """Of the width, which might overflow."""
        return max(self.ends[1] / 2 - self.ends[0] / 2, np.finfo(float).tiny)

    def places(self, values: Array) -> Array:
        """Where some values lie."""
        return (values / 2 - self.ends[0] / 2) / self.half

    @cached_property
    def spans(self) -> Array:
        """From each end to its bound, or else as far again from the centre."""
        own = np.abs(self.places(np.array(self.center)) - [0, 1])
        known = np.abs(self.places(self.bounds) - [0, 1])
        return np.where(np.isfinite(self.bounds), known, own).clip(0, LARGEST)

    def moments(self, cells: Cells, z: float) -> tuple[Estimate, Figure, float]:
        """The mean, the standard deviation, and the root of the variance's noise.

        The estimates are of the clipped entries. The limits give each outer cell the
        value of its bound, or the value that its tail would have.
        """
        n, known = cells.entries, np.isfinite(self.bounds)
        widest = self.bounds[1] / 2 - self.bounds[0] / 2
        if not n:
            std = min(self.typical, widest), 0, widest
            return plain(self.center, np.inf), std, np.inf
        mean, noise = cells.average(np.array([0, 0, 1 / 2, 1, 1]))
        middle = np.clip(mean, 0, 1)
        # The squared distance from the middle, in the basis of the three inner cells.
        squares = middle**2 - middle * np.array([0, 0, 1, 2, 2]) + [0, 0, 0, 1, 1]
        variance, blur = cells.average(squares)
        variance, farthest = np.clip(variance, 0, 1 / 4), max(middle, 1 - middle)
        jitter, blur = np.sqrt(blur), np.hypot(blur, farthest * np.sqrt(variance / n))

        outer = cells.counts[[0, 4]].clip(0)
        # A few rows at a bound may have missed the sample, and show in no release.
        rare = outer + CLEAR * (cells.noise + 1)
        # Past its first doubling, a tail like x⁻ᵏ has some more.
        doublings = 1 / (1 - 2 ** (1 - self.moment))
        excess = self.spans * np.where(known, 1, doublings)
        sides = np.diag(excess * [-1, 1]) @ np.eye(5)[[0, 4]] + [0, 0, 1 / 2, 1, 1]
        noises = np.array([cells.average(values)[1] for values in sides])
        tails = rare * excess * (excess + 2 * farthest) / n
        deviation = np.hypot(noises, np.sqrt((variance + blur + tails) / n))
        lost = ~known & (self.lost | (outer - CLEAR * cells.noise > MOST_CLIPPED * n))
        bias = np.where(lost, np.inf, outer * excess / n)

        # The farthest rows decide a variance. A small group's ends stop short of them,
        # and only the pooled ends show how long the column's tail is.
        short = (self.places(self.pooled) - [0, 1]) * [-1, 1]
        excess = excess + np.where(known, 0, short.clip(0, LARGEST) * doublings)
        growth = excess * (excess + 2 * np.array([middle, 1 - middle]))
        error = np.hypot(
            blur, np.hypot.reduce(growth * np.sqrt(cells.noise**2 + rare)) / n
        )
        most = np.inf if lost.any() else variance + growth @ outer / n + z * error
        least = max(variance - z * blur - (z * noise) ** 2, 0) * (not self.lost)
        std, lower, upper = np.minimum(
            2 * np.sqrt([variance, least, most]) * self.half, widest
        )
        value = np.nan_to_num(2 * (self.ends[0] / 2 + middle * self.half))
        estimate = Estimate(value, 2 * bias * self.half, 2 * deviation * self.half)
        return estimate, (std, lower, upper), 2 * jitter * self.half


@dataclass(frozen=True)
class Releases:
    """Released values only. All but `sizes` are by reported group, and then column.

    `groups` are those reported. A column of labels has no histogram and no scale.
    """

    groups: Array
    sizes: Array
    size_noise: float
    cells: list[list[Cells]]
    histograms: dict[tuple[int, int], Histogram]
    scales: dict[tuple[int, int], Scale]

    @np.errstate(all="ignore")
    def moments(self, j: int, z: float) -> list[tuple[Estimate, Figure]]:
        """Each group's mean and standard deviation in a numeric column.

        A group that is unseen gets the others' mean. A deviation that is mostly noise
        is drawn toward theirs, and its limits stay as they are.
        """
        found = [
            self.scales[g, j].moments(own[j], z) for g, own in enumerate(self.cells)
        ]
        sizes = np.array([own[j].entries for own in self.cells])
        if not sizes.any():
            return [(mean, std) for mean, std, _ in found]
        middle, usual = sizes / sizes.sum() @ [(m.value, s[0]) for m, s, _ in found]
        figures = []
        for (mean, (std, low, high), blur), size in zip(found, sizes, strict=True):
            trust = np.nan_to_num(1 / (1 + (blur / usual) ** 4))
            std = np.clip(usual + trust * (std - usual), low, high)
            figures.append(
                (mean if size else mean._replace(value=middle), (std, low, high))
            )
        return figures
