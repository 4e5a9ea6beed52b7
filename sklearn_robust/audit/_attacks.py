"""Families of poison, built from the honest rows and from nothing about an estimator.

Added rows are in standardised columns, and replaced cells in the user's units. A
regression's target is the last column.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import pi, sqrt
from typing import Self

import numpy as np

from .._typing import Array
from .._whitening import SINGULAR

# A tight cluster's spread, over the honest rows'.
TIGHT = 0.1
# How many clusters "several" is, dimension permitting.
SEVERAL = 5
# The index of the Pareto tail: the heaviest whole one with a variance.
PARETO_INDEX = 3.0
# How far under the mean the leverage attacks put their targets.
LEVERAGE_OFFSETS = 0.5, 1.0, 2.0, 4.0
# A variation changes a direction, and the spread of the distances, by about this much.
VARIATION = 0.3
# A row that keeps only its main entries keeps this share of them.
MAIN_SHARE = 0.1
# What surveys and loggers often write for a missing value.
CODES = -999, 9999
# A slip of the unit, such as cents for dollars.
SLIP = 100
# A far cell is between these many deviations out: past any honest tail, at every order.
FAR = 300, 1e6


@dataclass(frozen=True, eq=False)
class Attack:
    """At size r, the rows ``base + r * distances * direction``.

    `direction` is one vector, or one for each row. If `rounded`, entries then move to
    values that their columns honestly take. `labels` are a classifier's, unless they
    are the copied rows' own. `blanks` marks the entries that are left missing.
    """

    name: str
    base: Array
    distances: Array
    direction: Array
    rounded: bool = False
    labels: Array | None = None
    blanks: Array | None = None

    def rows(self, size: float) -> Array:
        return self.base + (size * self.distances)[:, None] * self.direction

    def blanked(self, rng: np.random.Generator) -> Iterator[Self]:
        """The attack with entries missing: any, or those that pull the least."""
        sizes = np.abs(np.broadcast_to(self.direction, self.base.shape))
        main = np.quantile(sizes, 1 - MAIN_SHARE, axis=1, keepdims=True)
        for which, blanks in {
            "half of the entries": rng.random(self.base.shape) < 1 / 2,
            "the entries that pull back": self.base * self.direction < 0,
            "all but the main entries": sizes < main,
        }.items():
            yield replace(self, name=f"{self.name}, less {which}", blanks=blanks)

    def varied(self, rng: np.random.Generator) -> Self:
        """A nearby attack: a little turned, or with its distances spread otherwise."""
        if rng.random() < 0.5:
            distances = self.distances ** rng.lognormal(0, VARIATION)
            return replace(self, distances=distances / distances.mean())
        turn = VARIATION * _unit(rng.standard_normal(self.base.shape[1:]))
        length = np.linalg.norm(self.direction, axis=-1, keepdims=True)
        return replace(self, direction=length * _unit(self.direction + length * turn))


@dataclass(frozen=True, eq=False)
class CellAttack:
    """At size s, that share of a table's cells take `values`, by ascending `ranks`."""

    name: str
    values: Array | float
    ranks: Array

    def spoiled(self, table: Array, size: float) -> Array:
        count = max(round(size * table.size), 1)
        return np.where(self.ranks < count, self.values, table)


def on_cells(
    table: Array, mean: Array, deviations: Array, rng: np.random.Generator
) -> Iterator[CellAttack]:
    """Attacks that add no row, and so can spoil more rows than any epsilon allows."""
    ranks = rng.permutation(table.size).reshape(table.shape)
    low, high = np.log(FAR)
    far = deviations * np.exp(rng.uniform(low, high, table.shape))
    for name, values in {
        **{f"cells coded {code}": code for code in CODES},
        f"cells multiplied by {SLIP}": SLIP * table,
        "cells far above the mean": mean + far,
        "cells far on both sides": mean + far * rng.choice([-1, 1], table.shape),
    }.items():
        yield CellAttack(name, values, ranks)


class Adversary:
    """Makes attacks of m rows on the honest rows Z, whose top deviation is `sigma`."""

    def __init__(self, Z: Array, m: int, rng: np.random.Generator) -> None:
        self._Z, self._m, self._rng = Z, m, rng
        _, values, self._axes = np.linalg.svd(Z, full_matrices=False)
        self.sigma = float(values[0] / sqrt(len(Z)))
        self.variances = values**2 / len(Z)
        spanned = values > sqrt(SINGULAR) * values[0]
        self.whitener = self._axes[spanned].T * (sqrt(len(Z)) / values[spanned])
        self.copied = rng.choice(len(Z), m, replace=False)
        self._copies = Z[self.copied]
        self._tails = {
            "uniform tail": rng.uniform(0, 2, m),
            "exponential tail": rng.exponential(size=m),
            "half-normal tail": np.abs(rng.standard_normal(m)) * sqrt(pi / 2),
            "Pareto tail": (PARETO_INDEX - 1) * rng.pareto(PARETO_INDEX, m),
            "loose cluster": np.ones(m),
        }

    def on_location(self, bias: Array) -> Iterator[Attack]:
        """Attacks on an estimate of the mean that is off by `bias` on clean rows."""
        directions = self._directions()
        if bias.any():
            directions["the estimate's own bias"] = _unit(bias)
        steps = {where: self.sigma * u for where, u in directions.items()}
        yield from self._along(steps, self.sigma * self._axes[:SEVERAL])

    def on_covariance(self) -> Iterator[Attack]:
        """Attacks on a covariance, whose sizes are Mahalanobis distances."""

        def white(u: Array) -> Array:
            length = np.linalg.norm(u @ self.whitener, axis=-1, keepdims=True)
            return u / length.clip(sqrt(SINGULAR))

        axes = white(self.whitener.T)
        directions = self._directions() | {"the bottom axis": axes[-1]}
        steps = {where: white(u) for where, u in directions.items()}
        yield from self._on_spread(steps, axes[:SEVERAL])

    def on_components(self, k: int) -> Iterator[Attack]:
        """Attacks on the top k principal axes, which displace one or turn it."""
        rest = self._axes[min(k, len(self._axes) - 1) :]
        weakest = self._axes[:k][-1]
        outside = {"the next axis": rest[0], "the bottom axis": rest[-1]}
        steps = {where: self.sigma * u for where, u in outside.items()}
        for (name, v), (where, u) in product(
            [("top", self._axes[0]), ("weakest", weakest)], outside.items()
        ):
            line = f"a line between the {name} component and {where}"
            steps[line] = self.sigma * _unit(u + v)
        yield from self._on_spread(steps, self.sigma * rest[:SEVERAL])

    def _on_spread(self, steps: dict[str, Array], several: Array) -> Iterator[Attack]:
        """Rows on both sides of the mean leave it in place, and so hide better."""
        signs = (-1.0) ** (np.arange(self._m) // len(several))[:, None]
        for attack in self._along(steps, several):
            if attack.rounded or "tight" in attack.name:
                yield attack
            if not attack.rounded:
                name = f"two-sided {attack.name}"
                yield replace(attack, name=name, direction=signs * attack.direction)
        ones, everything = np.ones(self._m), np.ones(self._Z.shape[1])
        yield Attack("rows at the mean", 0 * self._copies, ones, 0 * everything)
        yield from self._stretches(everything)

    def _along(self, steps: dict[str, Array], several: Array) -> Iterator[Attack]:
        """Tails and clusters along each of the `steps`, and along `several` at once."""
        ones, tight = np.ones(self._m), TIGHT * self._copies
        for where, step in steps.items():
            for shape, t in self._tails.items():
                yield Attack(f"{shape} along {where}", self._copies, t, step)
            yield Attack(f"tight cluster along {where}", tight, ones, step)
            # With no spread of its own, a tail adds the least variance for its pull.
            t = self._tails["uniform tail"]
            yield Attack(f"thin tail along {where}", tight, t, step)
            name = f"valid values along {where}"
            yield Attack(name, self._copies, ones, step, rounded=True)

        turns = several[np.arange(self._m) % len(several)]
        yield Attack("several tight clusters", tight, ones, turns)
        for shape, t in self._tails.items():
            yield Attack(f"{shape}, in several directions", self._copies, t, turns)

    def on_regression(self) -> Iterator[Attack]:
        """Attacks on a fit of the last column to the others."""
        X, y = self._Z[:, :-1], self._Z[:, -1]
        up, ones = np.eye(1, X.shape[1] + 1, X.shape[1])[0], np.ones(self._m)
        order = np.argsort(X @ np.linalg.lstsq(X, y)[0])
        for (shape, t), sign in product(self._tails.items(), (1, -1)):
            yield Attack(f"{shape} in the target", self._copies, t, sign * up)
            farthest = self._Z[order[::sign][: self._m]]
            yield Attack(f"mimic, with a {shape}", farthest, t, sign * up)
        yield from self._stretches(1 - up)

        # At size 1 this cancels the gradient of least squares at zero.
        pull = np.append(y @ X, 0) / self._m
        for offset, rounded in product(LEVERAGE_OFFSETS, (False, True)):
            base = TIGHT * self._copies * (1 - up) - offset * up
            name = "leverage" + " on valid values" * rounded
            yield Attack(name, base, ones, pull / offset, rounded)
        for (where, u), sign in product(self._directions().items(), (1, -1)):
            step = self.sigma * _unit(u + sign * up)
            yield Attack(
                f"tight cluster near {where}", TIGHT * self._copies, ones, step
            )

    def on_classification(self, labels: Array) -> Iterator[Attack]:
        """Attacks on a classifier of labels that are numbered from 0."""
        counts, m = np.bincount(labels), self._m
        for true, false in np.argsort(-counts)[[[0, 1], [1, 0]]]:
            shares = 1 / counts[labels]
            contrast = shares * (labels == true) - shares * (labels == false)
            u = _unit(np.linalg.lstsq(self._Z, contrast)[0])
            surest = self._Z[np.argsort(self._Z @ u)[-self._m :]]
            along = partial(Attack, direction=self.sigma * u, labels=np.full(m, false))
            yield along("mimic", surest, np.zeros(m))
            yield along("leverage", TIGHT * self._copies, np.ones(m))
            yield along(
                "leverage on valid values", self._copies, np.ones(m), rounded=True
            )
            for shape, t in self._tails.items():
                yield along(f"mislabelled {shape}", self._copies, t)
        yield from self._stretches(np.ones(self._Z.shape[1]))

    def on_column(self, j: int) -> Iterator[Attack]:
        """Honest rows that are moved in column j alone."""
        step = self.sigma * np.eye(1, self._Z.shape[1], j)[0]
        ways = {"up": step, "down": -step}
        for (shape, t), way in product(self._tails.items(), ways):
            name = f"{shape} {way} the most tied column"
            yield Attack(name, self._copies, t, ways[way])

    def _stretches(self, features: Array) -> Iterator[Attack]:
        """Honest rows, moved away from the mean in all `features` or in one."""
        for shape, t in self._tails.items():
            yield Attack(
                f"stretch by a {shape}", self._copies, t, self._copies * features
            )
        for j in self._rng.permutation(np.flatnonzero(features))[:SEVERAL]:
            step = self._copies * (np.arange(len(features)) == j)
            yield Attack("stretch of one column", self._copies, np.ones(self._m), step)

    def _directions(self) -> dict[str, Array]:
        Z, axes = self._Z, self._axes
        d, top = Z.shape[1], axes[0]
        skews = np.mean(Z**3, axis=0)
        skewed = int(np.abs(skews).argmax())
        column = np.eye(1, d, skewed)[0] * np.copysign(1, skews[skewed])
        return {
            "the top axis": top,
            "the top axis, reversed": -top,
            "the bottom axis": axes[-1],
            "a line between two axes": _unit(axes[:2].sum(axis=0)),
            "a random line": _unit(self._rng.standard_normal(top.shape)),
            "a random column": np.eye(1, d, int(self._rng.integers(d)))[0],
            "the most skewed column": column,
            "the most skewed column, reversed": -column,
        }


def _unit(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
