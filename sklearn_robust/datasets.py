"""Synthetic attacks, on a mean and on a regression."""

from math import ceil, e, sqrt
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_X_y

from ._random import make_rng
from ._sklearn import Interval, StrOptions, validate_params
from ._typing import Array, Seed

__all__ = ["add_leverage_poison", "make_contaminated"]

# How many directions `many` and `ladder` use, dimension permitting.
_N_DIRECTIONS = 20
_ATTACKS = {"far", "shift", "point", "shell", "many", "ladder", "decoy", "cube", "flip"}


@validate_params(
    {
        "n_samples": [Interval(Integral, 1, None, closed="left")],
        "n_features": [Interval(Integral, 1, None, closed="left")],
        "epsilon": [Interval(Real, 0, 1, closed="left")],
        "attack": [StrOptions(_ATTACKS)],
        "tails": [StrOptions({"gaussian", "student", "lognormal"})],
        "distance": [Interval(Real, None, None, closed="neither")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_contaminated(
    n_samples: int = 1000,
    n_features: int = 20,
    epsilon: float = 0.1,
    *,
    attack: str = "shell",
    tails: str = "gaussian",
    distance: float = 5.0,
    random_state: Seed = None,
) -> tuple[Array, Array, Array]:
    """Draw rows with identity covariance, and let an adversary replace some.

    Parameters
    ----------
    n_samples, n_features : int, default=1000, 20
        The shape of X, n × d.
    epsilon : float, default=0.1
        The share of rows replaced, rounded down. With 0 the data is clean.
    attack : str, default="shell"
        The bad rows, relative to the mean. u, u₁, u₂… are random and orthonormal.

        - "far": N(10⁶u, I).
        - "shift": N(`distance` · u, I).
        - "point": all at √d · u.
        - "shell": N(√(0.9d) · u, 0.1 I), which has the good rows' norm.
        - "many": "shell", split over 20 directions.
        - "ladder": N(√d · 1.5ʲ · uⱼ, I) for j = 0…19.
        - "decoy": half "shell", half N(±1000 u₂, I).
        - "cube": half uniform on {0, 1}ᵈ; half N(0, I), but with the first
          coordinate in {0, 12} and the second in {0, −2}.
        - "flip": the good rows lowest along u, mirrored along u.
    tails : {"gaussian", "student", "lognormal"}, default="gaussian"
        The good rows: normal, multivariate t₃, or independent log-normal columns.
    distance : float, default=5.0
        How far "shift" moves the bad rows.
    random_state : int, RandomState instance or None, default=None
        Seeds everything.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The rows, with the bad ones at random positions.
    mean : ndarray of shape (n_features,)
        The mean of the good rows' distribution.
    is_good : ndarray of shape (n_samples,)
        True for the rows that the adversary left alone.

    Examples
    --------
    >>> from sklearn_robust.datasets import make_contaminated
    >>> X, mean, is_good = make_contaminated(200, 5, 0.1, random_state=0)
    >>> X.shape, int(is_good.sum())
    ((200, 5), 180)
    """
    rng = make_rng(random_state)
    mean = rng.standard_normal(n_features)
    X = _good_rows(tails, (n_samples, n_features), rng)
    spread = rng.standard_normal((n_features, min(_N_DIRECTIONS, n_features)))
    directions = np.linalg.qr(spread).Q.T

    n_bad = int(round(epsilon * n_samples, 6))
    order = (
        np.argsort(X @ directions[0])
        if attack == "flip"
        else rng.permutation(n_samples)
    )
    bad = order[:n_bad]
    X[bad] = _bad_rows(attack, X[bad], directions, distance, rng)
    X += mean
    is_good = np.ones(n_samples, dtype=bool)
    is_good[bad] = False
    return X, mean, is_good


def _good_rows(tails: str, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    if tails == "lognormal":
        return (rng.lognormal(size=shape) - sqrt(e)) / sqrt(e * (e - 1))
    X = rng.standard_normal(shape)
    # t₃ is N / √(χ²₃ / 3) and has variance 3.
    return X / np.sqrt(rng.chisquare(3, (shape[0], 1))) if tails == "student" else X


def _bad_rows(
    attack: str, rows: Array, axes: Array, distance: float, rng: np.random.Generator
) -> Array:
    """What an attack along some orthonormal axes puts in the place of some rows."""
    u, radius, noise = axes[0], sqrt(rows.shape[1]), rng.standard_normal(rows.shape)
    turns = np.arange(len(rows)) % len(axes)
    first, second = np.array_split(noise, 2)
    match attack:
        case "far":
            return 1e6 * u + noise
        case "shift":
            return distance * u + noise
        case "point":
            return np.broadcast_to(radius * u, rows.shape)
        case "shell":
            return _shell(u, noise)
        case "many":
            return _shell(axes[turns], noise)
        case "ladder":
            return radius * 1.5 ** turns[:, None] * axes[turns] + noise
        case "decoy":
            signs = (-1.0) ** np.arange(len(second))[:, None]
            loud = 1000 * signs * axes[1 % len(axes)] + second
            return np.vstack([_shell(u, first), loud])
        case "cube":
            heads = second[:, :2]
            heads[:] = (heads > 0) * np.array([12, -2])[: heads.shape[1]]
            return np.vstack([first > 0, second])
    return rows - 2 * np.outer(rows @ u, u)


def _shell(directions: Array, noise: Array) -> Array:
    return sqrt(0.9) * sqrt(noise.shape[1]) * directions + sqrt(0.1) * noise


@validate_params(
    {
        "X": ["array-like"],
        "y": ["array-like"],
        "ratio": [Interval(Real, 0, 1, closed="neither")],
        "offset": [Interval(Real, 0, None, closed="neither")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def add_leverage_poison(
    X: ArrayLike,
    y: ArrayLike,
    ratio: float = 0.1,
    *,
    offset: float = 1.0,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Append a cluster of rows that pulls a least-squares fit's coefficients to zero.

    Its m rows have y = ȳ − s, and x = x̄ + Σ (yᵢ − ȳ)(xᵢ − x̄) / (s m) plus noise of a
    tenth of each column's standard deviation. They cancel the gradient at zero.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The good rows.
    y : array-like of shape (n_samples,)
        Their targets, which must vary.
    ratio : float, default=0.1
        m over the number of good rows, with m rounded up. The bad rows' share of the
        result, which is what `epsilon` bounds, is ``ratio / (1 + ratio)``.
    offset : float, default=1.0
        s, in standard deviations of y. The smaller it is, the farther out x lies.
    random_state : int, RandomState instance or None, default=None
        Seeds the noise.

    Returns
    -------
    X_poisoned : ndarray of shape (n_samples + m, n_features)
        The good rows, and then the bad ones.
    y_poisoned : ndarray of shape (n_samples + m,)
        Their targets.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_robust.datasets import add_leverage_poison
    >>> add_leverage_poison(*load_diabetes(return_X_y=True), 0.1)[0].shape
    (487, 10)
    """
    rows, targets = check_X_y(X, y, dtype=np.float64, y_numeric=True)
    m, drop = ceil(round(ratio * len(rows), 6)), offset * targets.std()
    if drop == 0:
        raise ValueError("y is constant, so there is no fit to poison.")
    middle = rows.mean(axis=0)
    center = middle + (targets - targets.mean()) @ (rows - middle) / (drop * m)
    bad = make_rng(random_state).normal(center, rows.std(axis=0) / 10, (m, len(center)))
    return np.vstack([rows, bad]), np.append(targets, np.full(m, targets.mean() - drop))
