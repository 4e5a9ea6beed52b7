"""A linear model's features and its rows' gradients, as views that are never formed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._rows import Block, LazyRows, Rows, map_entries, row_squares, side_by_side
from .._typing import Array


@dataclass(frozen=True)
class Basis:
    """The features ``z = whitener @ (1, y)`` of a row y. The 1 is for an `intercept`.

    A model is a point: a (k, width) array that holds each output's coefficients on z.
    With a mask of `columns`, y has only those. The others must be zero in every row.
    """

    intercept: bool
    whitener: Array | None = None
    columns: Array | None = None

    def unwhiten(self, point: Array) -> Array:
        """A point as coefficients on (1, y)."""
        return point if self.whitener is None else point @ self.whitener

    def whiten(self, gradient: Array) -> Array:
        """A gradient in the coefficients on (1, y), as one in a point."""
        return gradient if self.whitener is None else gradient @ self.whitener.T

    def coefficients(self, point: Array) -> tuple[Array, Array]:
        """A point as coefficients on y, and intercepts."""
        return self._split(self.unwhiten(point))

    def features(self, Y: Block) -> Array:
        """Each z of a block, if there is a whitener."""
        assert self.whitener is not None
        axes, offsets = self._split(self.whitener)
        Z = Y @ axes.T
        Z += offsets
        return Z

    def lengths(self, Y: Block) -> Array:
        """The length of each z of a block."""
        if self.whitener is None:
            return np.sqrt(row_squares(Y) + self.intercept)
        return np.sqrt(row_squares(self.features(Y)))

    def combine(self, Y: Block, slopes: Array) -> Array:
        """The sum of a block's gradients, as a point, from one thin product."""
        return self._features(slopes @ Y, slopes.sum(axis=1))

    def gradients(self, Y: Block, slopes: Array) -> Block:
        """A block's gradients, one a row. Only whitening fills a sparse block."""
        Z = self._features(Y, np.ones(Y.shape[0]))
        return side_by_side([map_entries(Z, np.multiply, own) for own in slopes])

    def _split(self, plain: Array) -> tuple[Array, Array]:
        offsets = plain[:, 0] if self.intercept else np.zeros(len(plain))
        if self.columns is None:
            return plain[:, self.intercept :], offsets
        axes = np.zeros((len(plain), len(self.columns)))
        axes[:, self.columns] = plain[:, self.intercept :]
        return axes, offsets

    def _features(self, Y: Block, constants: Array) -> Block:
        Y = Y if self.columns is None else Y[:, self.columns]
        Z = side_by_side([constants[:, None], Y]) if self.intercept else Y
        return Z if self.whitener is None else Z @ self.whitener.T


@dataclass(frozen=True)
class Design:
    """Rows in a basis. Their entries must be small enough to square."""

    rows: Rows
    basis: Basis

    @property
    def width(self) -> int:
        columns = self.basis.columns
        used = self.rows.d if columns is None else int(columns.sum())
        return self.basis.intercept + used

    @cached_property
    def lengths(self) -> Array:
        """The length of each z."""
        return self.rows.map_rows(self.basis.lengths)

    def whitened(self, whitener: Array | None) -> Self:
        """The same rows with another whitener."""
        return replace(self, basis=replace(self.basis, whitener=whitener))

    def predict(self, point: Array) -> Array:
        """``point @ Z.T``."""
        coefficients, intercepts = self.basis.coefficients(point)
        return self.rows.project(coefficients) + intercepts[:, None]


@dataclass(frozen=True)
class Gradients:
    """Each row's gradient: the outer product of its `slopes` and its features."""

    design: Design
    slopes: Array

    @property
    def rows(self) -> LazyRows:
        """The gradients, formed a block at a time."""
        design, width = self.design, len(self.slopes) * self.design.width
        return LazyRows(design.rows, design.basis.gradients, self.slopes, width)
