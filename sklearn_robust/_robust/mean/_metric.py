"""The coordinates in which rows are judged, and what good rows are like there."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.covariance import ledoit_wolf
from sklearn.utils import assert_all_finite

from ..._rows import IncompleteRows, Rows, check_vector, map_entries, require_memory
from ..._typing import Array
from ..._whitening import SINGULAR, principal_whitener
from ...sdp._internal import MAX_DENSE_SIDE, order_statistic
from ..columns import Box, Columns, column_medians, good_mass, scale_sample_size

# The share of trusted rows that sets the threshold; the rest give the covariance.
HELD_OUT_SHARE = 1 / 3
# With fewer trusted rows, neither part says anything.
MIN_TRUSTED_ROWS = 12
# Whitening factors a d×d matrix, which takes about a minute at this size.
MAX_WHITENED_COLUMNS = 8192
# With more columns than this, normal rows differ in length by only a few percent.
WIDE = 256
# Lengths are uneven if half of them are off their median by this share of it, which is
# three times as much as wide normal rows' are.
UNEVEN = 0.1
# The first step clips in the scales that it mends, and so too hard. Each one costs two
# passes, and lets a single row widen a column further.
WIDENINGS = 2


@dataclass(frozen=True)
class Assumptions:
    """What is known of the good rows, in the units of the view that is fitted.

    `sigma` bounds their standard deviation in any direction, if that is known. If they
    are `spherical`, it is the same in all, and their tails are no heavier than a
    normal's. `trusted` holds good rows that played no part in making the view.
    `n_scaling` counts the rows behind its column scales, if it estimated any. If good
    rows may have `uneven_lengths`, a long one is to be clipped and not dropped. `floor`
    is the variance that each column's tail or rare cells may have, unseen in its bulk,
    and the `box` limits how far they carry its mean.
    """

    sigma: float | None = None
    spherical: bool = False
    trusted: Array | None = None
    n_scaling: int | None = None
    uneven_lengths: bool = False
    floor: Array | float = 0.0
    box: Box | None = None

    @property
    def bounded(self) -> bool:
        """Whether variance beyond sampling noise contradicts the assumptions."""
        return self.spherical or self.sigma is not None


@dataclass(frozen=True)
class Metric:
    """Maps a row x to ``whitener @ ((x - center) / scale) - offset``.

    `stretch` is the most that a unit length there can measure in the units of X.
    `grain` is that of each column there, if it is standardized: zero unless it is tied.
    `observed` is each column's share of entries, if some are missing.
    """

    center: Array
    scale: Array | float | None = None
    whitener: Array | None = None
    offset: Array | None = None
    stretch: float = 1.0
    grain: Array | float = 0.0
    observed: Array | None = None

    @property
    def _divisor(self) -> Array | float | None:
        """The scale, less the variance lost by reading missing entries as central."""
        if self.observed is None:
            return self.scale
        return np.sqrt(self.observed) * (1.0 if self.scale is None else self.scale)

    @property
    def column_stretch(self) -> Array | float:
        """The most that a unit length can measure in each column of X."""
        scale = 1.0 if self._divisor is None else self._divisor
        if self.whitener is None:
            return scale
        # The whitener's rows are orthogonal, so this is its inverse, transposed.
        inverse = self.whitener / np.sum(self.whitener**2, axis=1, keepdims=True)
        return scale * np.linalg.norm(inverse, axis=0)

    @property
    def for_scoring(self) -> "Metric":
        """For single rows, which are judged by the entries that they have."""
        return self if self.observed is None else replace(self, observed=None)

    def suited_to(self, raw: Rows) -> "Metric":
        """For judging rows together, of which some may have missing entries."""
        if isinstance(raw, IncompleteRows):
            return replace(self, observed=raw.observed)
        return self

    def view(self, raw: Rows) -> Rows:
        """Rows in these coordinates. Only whitening makes a copy."""
        rows = replace(raw.centered(self.center), scale=self._divisor)
        if self.whitener is None:
            return rows
        if isinstance(raw, IncompleteRows):
            raise ValueError(
                "Input X contains NaN. Whitening, by a `reference` or a full "
                "`covariance`, mixes the columns, so it needs complete rows."
            )
        if type(raw) is not Rows:
            raise TypeError(
                "Whitening, by a `reference` or a full `covariance`, makes a dense "
                "copy of X, so it takes only NumPy arrays and data frames."
            )
        require_memory(16 * raw.n * raw.d, "Whitening X")
        raw.check_finite()
        # A remote row may overflow here. It need only stay remote.
        huge = np.finfo(float).max
        whitened = np.nan_to_num(rows.project(self.whitener).T, copy=False, nan=huge)
        return Rows(whitened, self.offset, threads=raw.threads, caps=raw.caps)


def plain(raw: Rows, epsilon: float, rng: np.random.Generator) -> Metric:
    """The units of X, about the median."""
    return Metric(column_medians(raw, epsilon, rng))


def standardized(columns: Columns) -> Metric:
    """Each column in its own scale."""
    stretch = float(columns.scale.max())
    return Metric(columns.center, columns.scale, stretch=stretch, grain=columns.grain)


def few_and_wide(rows: Rows) -> bool:
    """Whether rows have the shape of clients' updates."""
    return rows.n <= MAX_DENSE_SIDE and rows.d > max(rows.n, WIDE)


def are_uneven(rows: Rows, norms: Array) -> bool:
    """Whether most rows differ in length, as those of unlike clients do."""
    median = order_statistic(norms, rows.mass / 2, rows.caps)
    spread = order_statistic(np.abs(norms - median), rows.mass / 2, rows.caps)
    return spread > UNEVEN * median


@np.errstate(all="ignore")  # a remote row may overflow, and then counts for nothing
def widened(metric: Metric, raw: Rows, epsilon: float) -> Metric:
    """Standardized coordinates for few, wide rows, with no scale too narrow for them.

    A robust scale comes from the tightest half of a column, where a few copies of one
    row can be most of the cells. It then makes unlike honest rows look many times as
    long as they are. So the scales widen to those of the clipped rows, as in a step of
    Huber's M-estimator of scatter, on the diagonal alone. Colluders could hide behind
    scales that they had widened, so k rows that point one way are shortened k times.
    """
    for _ in range(WIDENINGS):
        rows = metric.view(raw)
        norms = rows.norms()
        if not are_uneven(rows, norms):
            break
        radius = order_statistic(norms, good_mass(rows, epsilon), rows.caps)
        roots = np.sqrt(rows.masses) * np.fmin(radius / norms, 1) * np.isfinite(norms)
        aligned = (rows.kernel() / norms / norms[:, None]) ** 2
        roots /= np.nan_to_num(aligned, posinf=0).sum(axis=1).clip(1)
        squares = rows.where(roots > 0).column_sums(
            lambda Y, w: map_entries(Y, lambda y, w: (y * w) ** 2, w).sum(axis=0),
            roots[roots > 0] / np.linalg.norm(roots),
        )
        scale = metric.scale * np.sqrt(squares.clip(1), dtype=float)
        metric = replace(metric, scale=scale, stretch=float(scale.max()))
    return metric


def given_deviations(covariance: ArrayLike, d: int) -> Array:
    """Each column's standard deviation, from variances or from a covariance matrix."""
    matrix = np.asarray(covariance, dtype=np.float64)
    if matrix.ndim == 2 and matrix.shape != (d, d):
        raise ValueError(
            f"`covariance` must be {d}×{d} to match X; got {matrix.shape}."
        )
    variances = matrix.diagonal() if matrix.ndim == 2 else matrix
    if (variances := check_vector(variances, d, "covariance")).min() <= 0:
        raise ValueError("`covariance` must give every column a positive variance.")
    return np.sqrt(variances)


def from_covariance(
    raw: Rows,
    covariance: ArrayLike,
    center: Array,
    epsilon: float,
    rng: np.random.Generator,
) -> Metric:
    """Coordinates in which a vector of variances, or a covariance, is the identity."""
    matrix, scale = np.asarray(covariance, float), given_deviations(covariance, raw.d)
    if matrix.ndim < 2:
        return Metric(center, scale, stretch=float(scale.max()))

    _check_whitening_size(raw.d)
    assert_all_finite(matrix, input_name="covariance")
    correlation = matrix / scale / scale[:, None]
    values, vectors = np.linalg.eigh(correlation)
    symmetric = np.allclose(correlation, correlation.T)
    if not symmetric or values[0] <= SINGULAR * values[-1]:
        raise ValueError("`covariance` must be symmetric and positive definite.")
    return _whitening(raw, center, scale, values, vectors, epsilon, rng)


def from_reference(
    raw: Rows,
    reference: Array,
    columns: Columns,
    epsilon: float,
    rng: np.random.Generator,
) -> tuple[Metric, Array]:
    """Coordinates that whiten most trusted rows, and the others in them, uncentred."""
    _check_whitening_size(raw.d)
    if len(reference) < MIN_TRUSTED_ROWS:
        raise ValueError(
            f"`reference` needs at least {MIN_TRUSTED_ROWS} rows; got {len(reference)}."
        )
    shuffled = rng.permutation(reference).astype(np.float64)
    held_out, fitted = np.split(shuffled, [int(HELD_OUT_SHARE * len(shuffled))])

    # Shrinking correlations, not covariances, makes the columns' units irrelevant.
    fitted -= fitted[0].copy()
    extents = np.abs(fitted).max(axis=0)
    scale = extents * (fitted / np.where(extents > 0, extents, 1)).std(axis=0)
    scale = np.where(scale > 0, scale, columns.scale)
    values, vectors = np.linalg.eigh(ledoit_wolf(fitted / scale)[0])
    values = np.maximum(values, SINGULAR * values[-1] or 1.0)

    metric = _whitening(raw, columns.center, scale, values, vectors, epsilon, rng)
    return metric, metric.view(Rows(held_out)).X


def _whitening(
    raw: Rows,
    center: Array,
    scale: Array,
    values: Array,
    vectors: Array,
    epsilon: float,
    rng: np.random.Generator,
) -> Metric:
    stretch = float(np.linalg.norm(scale[:, None] * vectors * np.sqrt(values), 2))
    metric = Metric(center, scale, principal_whitener(values, vectors), stretch=stretch)
    # The median of correlated columns can lie far out along their thin directions.
    sample = metric.view(raw.sample(scale_sample_size(raw, epsilon), rng))
    offset = column_medians(sample, epsilon, rng)
    return replace(metric, offset=offset)


def _check_whitening_size(d: int) -> None:
    if d > MAX_WHITENED_COLUMNS:
        raise ValueError(
            f"Whitening needs a d×d matrix, and takes at most {MAX_WHITENED_COLUMNS} "
            f"columns; X has {d}. Reduce the dimension first."
        )
