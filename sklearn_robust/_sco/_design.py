"""A linear model's features and its rows' gradients, as views that are never formed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._rows import Rows
from .._typing import Array


@dataclass(frozen=True)
class Design:
    """The features ``z = whitener @ (1, y)`` of rows y. The 1 is for an `intercept`.

    A model is a point: a (k, width) array that holds each output's coefficients on z.
    """

    rows: Rows
    intercept: bool
    whitener: Array | None = None

    @property
    def width(self) -> int:
        return self.intercept + self.rows.d

    @cached_property
    def lengths(self) -> Array:
        """The length of each z."""
        if self.whitener is None:
            return np.hypot(self.rows.norms(), float(self.intercept))
        axes, offsets = self.split(self.whitener)
        return self.rows.distances(axes, -offsets)

    def split(self, coefficients: Array) -> tuple[Array, Array]:
        """Coefficients on (1, y), as those on y and an intercept."""
        if self.intercept:
            return coefficients[:, 1:], coefficients[:, 0]
        return coefficients, np.zeros(len(coefficients))

    def unwhiten(self, point: Array) -> Array:
        """A point's coefficients on (1, y)."""
        return point if self.whitener is None else point @ self.whitener

    def predict(self, point: Array) -> Array:
        """``point @ Z.T``."""
        if not point.any():
            return np.zeros((len(point), self.rows.n))
        coefficients, intercepts = self.split(self.unwhiten(point))
        return self.rows.project(coefficients) + intercepts[:, None]

    def features(self, Y: Array) -> Array:
        """The z of each row of a block."""
        return self._whiten(Y, np.ones(len(Y)))

    def combine(self, Y: Array, coefficients: Array) -> Array:
        """``coefficients @ features(Y)``, at the cost of one thin product."""
        return self._whiten(coefficients @ Y, coefficients.sum(axis=1))

    def _whiten(self, Y: Array, constants: Array) -> Array:
        Z = np.column_stack([constants, Y]) if self.intercept else Y
        return Z if self.whitener is None else Z @ self.whitener.T


@dataclass(frozen=True)
class Gradients:
    """Each row's gradient: the outer product of its `slopes` and its features."""

    design: Design
    slopes: Array

    @property
    def n(self) -> int:
        return self.design.rows.n

    @property
    def d(self) -> int:
        return len(self.slopes) * self.design.width

    def times(self, factors: Array) -> Self:
        """The view with each gradient scaled."""
        return replace(self, slopes=self.slopes * factors)

    def map_rows(self, function: Callable[[Array], Array]) -> Array:
        """A value for each row, from a function of a block of gradients."""
        return self.design.rows.map_rows(self._on_block(function), self.slopes)

    def sum_blocks(self, function: Callable[[Array], Array]) -> Array:
        """The sum of a function of blocks of gradients."""
        return self.design.rows.sum_blocks(self._on_block(function), self.slopes)

    def _on_block(self, function: Callable[[Array], Array]) -> Callable[..., Array]:
        def apply(Y: Array, slopes: Array) -> Array:
            block = slopes.T[:, :, None] * self.design.features(Y)[:, None]
            return function(block.reshape(len(Y), -1))

        return apply
