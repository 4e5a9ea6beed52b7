"""A table of descriptives by group, from two histograms of each group's columns.

The first has fine cells, and gives the quartiles and each group's own ends. The second
splits each entry among five cells, from which its first two powers can be read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product, repeat
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._rows import LARGEST, People, Rows
from .._typing import Array
from ..privacy._internal import Ledger, histogram_sensitivity
from ._figures import Cells, Histogram, Releases, Scale
from ._mean import MeanSettings, counted, in_scales, private_units
from ._region import MOST_CLIPPED, NEAR_BOUND, private_box
from ._releases import grid_steps, standardized
from ._shares import SHARES, SURE_COUNT

# Finer cells take longer to draw noise for than the rest of the table does to make.
MAX_CELLS = 256
# A group's own ends lie this many times as far out as the rows that show.
REACH = 8.0
# Rows that are worked on at a time, so that they stay in the cache.
RUN_ROWS = 2**14
# A small group's ends leave out this many of its rows for each unit of a cell's noise.
LEFT_OUT = 1 / 8
# However many keys there are, noise shows an empty group in at most this share of runs.
FALSE_GROUP = 0.01


@dataclass(frozen=True)
class _Sample:
    """A group's entries in one column, ascending. Weights are in steps of the grid."""

    values: Array
    weights: Array
    missing: float

    @classmethod
    def of(cls, values: Array, weights: Array | None, steps: float) -> "_Sample":
        """It may sort the `values` in place."""
        if weights is None:
            values.sort()
            weights = np.broadcast_to(steps, len(values))
        else:
            order = values.argsort()
            values, weights = values[order], weights[order]
        end = np.searchsorted(values, np.nan)
        return cls(values[:end], weights[:end], weights[end:].sum())

    def between(self, edges: Array) -> Array:
        """The weight under the first edge, from each one to the next, and on."""
        places = np.searchsorted(self.values, edges)
        if not any(self.weights.strides):  # all alike, so there is no need to add
            return np.diff(np.r_[0, places, len(self.values)]) * self.weights[:1].sum()
        return np.array([part.sum() for part in np.split(self.weights, places)])

    def by_level(self, n_levels: int) -> Array:
        return np.append(self.between(np.arange(1, n_levels))[:n_levels], self.missing)

    def split(self, scale: Scale) -> Array:
        """The weight in each of a scale's five cells, and what is missing.

        Each entry's parts are whole steps, not negative, and add up to its weight.
        """
        total = np.r_[np.zeros(5), self.missing]
        for start in range(0, len(self.values), RUN_ROWS):
            run = slice(start, start + RUN_ROWS)
            places = scale.places(self.values[run].clip(*scale.bounds))
            total[:5] += self._parts(places, self.weights[run], scale)
        return total

    @staticmethod
    def _parts(u: Array, weights: Array, scale: Scale) -> Array:
        start, stop = np.searchsorted(u, [0, 1])
        inside, own = u[start:stop], weights[start:stop]
        high = np.floor(own * inside * inside)
        low = np.minimum(np.floor(own * (1 - inside) ** 2), own - high)
        outer = -u[:start] / scale.spans[0], (u[stop:] - 1) / scale.spans[1]
        under = np.floor(weights[:start] * np.fmin(outer[0], 1)).sum()
        over = np.floor(weights[stop:] * np.fmin(outer[1], 1)).sum()
        first = low.sum() + (weights[:start].sum() - under)
        last = high.sum() + (weights[stop:].sum() - over)
        return np.array([under, first, own.sum() - low.sum() - high.sum(), last, over])


class Members:
    """Each row's group among `n_groups`, or −1, and its weight in steps of a grid.

    If there are `people`, each one's rows share the weight of one. On the grid, every
    sum of weights is exact.
    """

    def __init__(self, codes: Array, n_groups: int, people: People | None) -> None:
        self.codes, self.n_groups, self.people = codes, n_groups, people
        self.n = len(people.firsts if people else codes)
        self.steps = grid_steps(self.n)
        self.weights = self.steps // people.sizes if people else None

    def release(
        self, parts: list[Array], d: int, ledger: Ledger, name: str, share: float
    ) -> tuple[list[Array], float]:
        """Some histograms of weights, which cover d columns, and their noise."""
        counts = np.concatenate(parts) / self.steps
        # Noise is quicker to draw for whole numbers.
        grid = 1.0 if self.weights is None and name != "cells" else self.steps
        noisy, noise = ledger.noisy(name, counts, histogram_sensitivity(d), share, grid)
        starts = np.cumsum([len(part) for part in parts[:-1]], dtype=int)
        return np.split(noisy, starts), noise

    def private_sizes(self, ledger: Ledger) -> tuple[Array, float]:
        """Each group's size, and its noise."""
        tally = np.bincount(self.codes + 1, self.weights, self.n_groups + 1)[1:]
        unit, share = 1.0 if self.people else self.steps, SHARES["rough"] * ledger.left
        (sizes,), noise = self.release([tally * unit], 1, ledger, "sizes", share)
        return sizes, noise

    def samples(
        self, X: Array, columns: list[int], groups: Array
    ) -> dict[tuple[int, int], _Sample]:
        """The entries of each of some groups, in each of some columns."""
        narrow = self.codes.astype(np.min_scalar_type(-self.n_groups - 1))
        order, samples = narrow.argsort(kind="stable"), {}
        limits = np.searchsorted(self.codes[order], [groups, groups + 1]).T
        for g, (start, stop) in enumerate(limits):
            weights = None if self.weights is None else self.weights[order[start:stop]]
            for j, values in enumerate(_gathered(X, order[start:stop], columns)):
                samples[g, j] = _Sample.of(values, weights, self.steps)
        return samples


def private_table(
    X: Array,
    columns: list[int],
    levels: dict[int, list[Any]],
    members: Members,
    ledger: Ledger,
    settings: MeanSettings,
    *,
    whole: bool,
    quartiles: bool,
    every_group: bool,
) -> Releases:
    """Describe some `columns` of X. Those at the places in `levels` hold codes.

    The one group may be the `whole` table, whose size is public. Groups that don't show
    are left out, unless `every_group` is to be reported.
    """
    exact = np.array([float(members.n)]), 1 / LARGEST
    sizes, size_noise = exact if whole else members.private_sizes(ledger)
    sure = max(SURE_COUNT, ledger.as_rare_as(-ndtri(FALSE_GROUP / max(len(sizes), 1))))
    groups = np.flatnonzero(every_group | (sizes > sure * size_noise))
    sizes, d = sizes[groups], len(columns)
    if not len(groups):
        return Releases(groups, sizes, size_noise, [], {}, {})

    samples, histograms, scales = members.samples(X, columns, groups), {}, {}
    if numeric := [j for j in range(d) if j not in levels]:
        settings = replace(settings, bounds=settings.bounds[:, numeric])
        found = _pooled(X, [columns[j] for j in numeric], members, ledger, settings)
        pooled = dict(zip(numeric, found, strict=True))
        share = SHARES["quartiles" if quartiles else "histograms"] * ledger.left
        histograms = _histograms(samples, sizes, pooled, members, ledger, share)
        noise = ledger.deviation(histogram_sensitivity(d), ledger.left)
        for j, scale in pooled.items():
            column = [histograms[g, j] for g in range(len(groups))]
            for g, own in enumerate(_scales(scale, column, sizes, noise)):
                scales[g, j] = own

    parts = [
        sample.by_level(len(levels[j])) if j in levels else sample.split(scales[g, j])
        for (g, j), sample in samples.items()
    ]
    parts, noise = members.release(parts, d, ledger, "cells", ledger.left)
    sizes, size_noise, cells = _reconciled(sizes, size_noise, parts, noise)
    return Releases(groups, sizes, size_noise, cells, histograms, scales)


def _histograms(
    samples: dict[tuple[int, int], _Sample],
    sizes: Array,
    pooled: dict[int, Scale],
    members: Members,
    ledger: Ledger,
    share: float,
) -> dict[tuple[int, int], Histogram]:
    """Each group's fine histogram, in each column that has a `pooled` scale."""
    noise = ledger.deviation(histogram_sensitivity(len(pooled)), share)
    places = [*product(range(len(sizes)), pooled)]
    edges = [_edges(pooled[j], sizes[g] / noise) for g, j in places]
    counts = [samples[at].between(own) for at, own in zip(places, edges, strict=True)]
    counts, _ = members.release(counts, len(pooled), ledger, "histograms", share)
    return dict(zip(places, map(Histogram, edges, counts, repeat(noise)), strict=True))


def _reconciled(
    sizes: Array, size_noise: float, parts: list[Array], noise: float
) -> tuple[Array, float, list[list[Cells]]]:
    """Each column's cells add up to its group's size, so all of them measure it."""
    d = len(parts) // len(sizes)
    precisions = np.array([size_noise**-2, *(noise**-2 / len(p) for p in parts[:d])])
    totals = np.column_stack([sizes, np.reshape([p.sum() for p in parts], (-1, d))])
    sizes, size_noise = totals @ precisions / precisions.sum(), precisions.sum() ** -0.5
    cells = [
        Cells(part + (size - part.sum()) / len(part), noise, size_noise)
        for part, size in zip(parts, sizes.repeat(d), strict=True)
    ]
    return sizes, size_noise, [cells[at : at + d] for at in range(0, len(cells), d)]


def _gathered(X: Array, rows: Array, columns: list[int]) -> Array:
    """Some rows of each of some columns, as contiguous floats."""
    copy = np.empty((len(columns), len(rows)))
    for start in range(0, len(rows), RUN_ROWS):
        run = slice(start, start + RUN_ROWS)
        # `take` is faster, but first copies all of an array that is not in C order.
        own = X.take(rows[run], axis=0) if X.flags.c_contiguous else X[rows[run]]
        copy[:, run] = own.T[columns]
    return copy


def _pooled(
    X: Array,
    columns: list[int],
    members: Members,
    ledger: Ledger,
    settings: MeanSettings,
) -> list[Scale]:
    """Each column's scale in all the groups together, as the mean would find it."""
    X = X[members.people.firsts] if members.people else X
    X = X if len(columns) == X.shape[1] else X.take(columns, axis=1)
    rows, _ = counted(Rows(np.asarray(X, float)), ledger, settings)
    bounds, k = settings.bounds, settings.moment
    units = private_units(rows, ledger, settings, 0)
    center, limits = units.center, in_scales(bounds, units.center, units.rms)
    box = private_box(standardized(rows, center, units.rms), units, limits, ledger, k)
    lost = (units.rms == 0) | units.unsettled
    if box is None:
        ends = NEAR_BOUND * units.usual * [[-1], [1]]
    else:
        ends = np.where(box.ends == limits, bounds - center, box.ends * units.rms)
    ends = np.nan_to_num(center + ends).clip(*bounds)
    typical = units.octaves.moments()[2] if units.octaves else units.usual
    typical = np.where(typical > 0, typical, units.usual)
    return [*map(Scale, center, typical, ends.T, ends.T, bounds.T, repeat(k), lost)]


def _edges(scale: Scale, signal: float) -> Array:
    """Of cells that hold about as many rows as the noise in a rank.

    The group's size is `signal` times a cell's noise. Cells widen away from the centre,
    whose ties have one of their own. A large group has some past the pooled ends.
    """
    count = int(np.clip((2 * max(signal, 0)) ** (2 / 3), 2, MAX_CELLS))
    reaches = np.nan_to_num(scale.ends - scale.center)
    span = np.arcsinh(np.nan_to_num(reaches / scale.typical).clip(-LARGEST, LARGEST))
    inner = scale.typical * np.sinh(np.linspace(span[0], span[1], count + 1)[1:-1])
    outer = np.outer(
        reaches, REACH ** np.arange(1, 1 + int(np.log(count) / np.log(REACH)))
    )
    edges = np.nan_to_num(scale.center + np.r_[0, inner, outer.ravel()])
    edges = np.r_[
        edges, scale.ends[0], np.nextafter([scale.center, scale.ends[1]], np.inf)
    ]
    low, high = scale.bounds
    return np.unique(edges[(low < edges) & (edges <= high) & np.isfinite(edges)])


def _scales(
    pooled: Scale, histograms: list[Histogram], sizes: Array, noise: float
) -> Iterator[Scale]:
    """Each group's scale in one column, for cells that will have some `noise`."""
    grid = histograms[sizes.argmax()].edges
    # The rows of all the groups that lie under each edge, and over it.
    tails = np.sum([own.tails(grid) for own in histograms], axis=0)
    ties = np.array([pooled.center, np.nextafter(pooled.center, np.inf)])
    untied = sum(own.tails(ties).diagonal() for own in histograms)
    for own, size in zip(histograms, sizes.clip(1), strict=True):
        # A small group gets all the noise but few of the far rows, so it stops sooner.
        rows = np.minimum(LEFT_OUT * noise * sizes.sum() / size, MOST_CLIPPED * untied)
        ends = _outermost(grid, tails > rows[:, None], pooled.ends).clip(*pooled.ends)
        yield _own(replace(pooled, ends=ends), own)


def _outermost(edges: Array, full: Array, otherwise: Array) -> Array:
    """On each side, the edge after the last one beyond which it is `full`, if any."""
    places = [full[0].argmax() - 1, len(edges) - full[1, ::-1].argmax()]
    return np.where(full.any(axis=1), edges.take(places, mode="clip"), otherwise)


def _own(pooled: Scale, histogram: Histogram) -> Scale:
    """The scale with its ends moved as far as a group's own histogram warrants."""
    edges, counts = histogram.edges, histogram.counts
    margins = SURE_COUNT * histogram.noise * np.sqrt(np.arange(1, len(counts)))
    margins = np.array([margins, margins[::-1]])
    sure = histogram.tails(edges) > margins
    if not sure.any(axis=1).all():
        return pooled
    shown = _outermost(edges, sure, pooled.ends)
    ends = np.array([min(shown[0], pooled.ends[0]), max(shown[1], pooled.ends[1])])
    unseen = margins[0, sure[0]].min() + margins[1, sure[1]].min()
    # Ties at the centre say nothing of where the amounts lie.
    untied = counts.sum() - counts[np.searchsorted(edges, pooled.center, "right")]
    if unseen > MOST_CLIPPED * untied or shown[0] >= shown[1]:
        return replace(pooled, ends=ends)
    center = histogram.quantile(0.5, 0, pooled.bounds)[0]
    own = np.nan_to_num(center + REACH * (shown - center))
    return replace(pooled, center=center, ends=own.clip(*ends))
