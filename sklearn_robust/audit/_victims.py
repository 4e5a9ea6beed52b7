"""What is attacked: how to fit it to poisoned rows, and how to measure its error."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, r2_score

from .._robust.columns import mean_and_deviation
from .._rows import Rows, check_labels, check_target, column_names, find_classes
from .._typing import Array
from ._attacks import Adversary, Attack, CellAttack, on_cells

# Where scikit-learn's estimators keep a location, in order of preference.
LOCATIONS = "location_", "mean_", "center_"

AnyAttack = Attack | CellAttack


class Victim(ABC):
    """An estimator and its honest rows X, with their targets y if it takes any.

    `frame` is X as the user gave it. `m` rows of poison are mixed in at fixed places.
    If m is 0, the poison is a whole table, which takes the honest one's place. Attacks
    and units come from the table with its gaps filled at random.
    """

    _target_is_a_column = False

    def __init__(
        self,
        estimator: Any,
        frame: Any,
        X: Array,
        y: Any,
        m: int,
        rng: np.random.Generator,
    ) -> None:
        self._estimator, self._frame, self._X, self._y = estimator, frame, X, y
        self._table = np.column_stack([X, y]) if self._target_is_a_column else X
        gaps, table = np.isnan(self._table), _filled(self._table, rng)
        omits = getattr(estimator, "nan_policy", None) == "omit"
        self.takes_nan = y is None and (omits or gaps.any())
        self._mean, self._deviations = mean_and_deviation(Rows(table), table[0])
        if gaps.any():
            self._mean += np.mean(table - self._mean, axis=0, where=~gaps)
        self._sorted = np.sort(table, axis=0)
        self._scale = self._units(self._deviations)
        self._varies = self._scale > 0
        if not self._varies.any():
            raise ValueError("Every column of X is constant, so errors have no unit.")
        self._Z = self._standardized(table)
        self._adversary = Adversary(self._Z, m, rng)
        self._m, self._order = m, rng.permutation(len(table) + m)
        self._seed = int(rng.integers(2**31))
        self.clean_error = self._calibrate()

    def _units(self, deviations: Array) -> Array:
        """What each column is divided by."""
        return deviations

    def _calibrate(self) -> float:
        """Fit the honest rows alone, and give the error."""
        return self._error(self._X, self._y)

    @abstractmethod
    def _error(self, X: Array, y: Any) -> float:
        """That of a fit to some rows."""

    @abstractmethod
    def attacks(self) -> Iterator[Attack]:
        """The kinds of added rows that apply."""

    def column_attacks(self) -> Iterator[Attack]:
        """Those on the feature whose commonest value is held by the most rows."""
        columns = self._sorted.T[np.flatnonzero(self._varies[: self._X.shape[1]])]
        ties = [np.unique(column, return_counts=True)[1].max() for column in columns]
        return self._adversary.on_column(int(np.argmax(ties)))

    def cell_attacks(self, rng: np.random.Generator) -> Iterator[CellAttack]:
        return on_cells(self._table, self._mean, self._deviations, rng)

    def error(self, attack: AnyAttack, size: float) -> float:
        """The error of a fit to the honest rows and the poison."""
        X, y = self.poison(attack, size)
        y = None if y is None else self._mixed(self._y, y)
        return self._error(self._mixed(self._X, X), y)

    def poison(self, attack: AnyAttack, size: float) -> tuple[Array, Array | None]:
        """The bad rows and their targets, in the user's units."""
        if isinstance(attack, CellAttack):
            return attack.spoiled(self._table, size), None
        moves = np.zeros((len(attack.base), len(self._mean)))
        moves[:, self._varies] = attack.rows(size)
        rows = self._mean + moves * self._scale
        if attack.rounded:
            for column, values in zip(rows.T, self._sorted.T, strict=True):
                middles = values[1:] / 2 + values[:-1] / 2
                column[:] = values[np.digitize(column, middles)]
        if attack.blanks is not None:
            rows[:, self._varies] = np.where(
                attack.blanks, np.nan, rows[:, self._varies]
            )
        return rows, None

    def _standardized(self, rows: Array) -> Array:
        return (rows - self._mean)[..., self._varies] / self._scale[self._varies]

    def _mixed(self, honest: Array, bad: Array) -> Array:
        return (np.concatenate([honest, bad]) if self._m else bad)[self._order]

    def _framed(self, X: Array) -> Any:
        """A copy of X, in a data frame if that is what the estimator was made for."""
        if not (names := column_names(self._frame)):
            return X.copy()
        backend = nw.get_native_namespace(nw.from_native(self._frame))
        columns = dict(zip(names, X.T.copy(), strict=True))
        return nw.from_dict(columns, backend=backend).to_native()

    def _fitted(self, X: Array, *y: Array) -> Any:
        estimator = clone(self._estimator)
        # With a new seed at each fit, the search would chase the estimator's luck.
        seeds = {
            name: self._seed
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        }
        return estimator.set_params(**seeds).fit(self._framed(X), *y)


class Location(Victim):
    """The error is the distance to the clean mean, over the top standard deviation."""

    def _units(self, deviations: Array) -> Array:
        # A rare dummy's deviation is near zero, and would make any error in it huge.
        low, high = self._sorted[[0, -1]]
        two_valued = ((self._sorted == low) | (self._sorted == high)).all(axis=0)
        return np.where(two_valued, high / 2 - low / 2, deviations)

    def _calibrate(self) -> float:
        self._bias = self._offset(self._table)
        if not np.isfinite(self._bias).all():
            gaps = ", which contain NaN" * bool(np.isnan(self._table).any())
            raise ValueError(
                f"The estimate is not finite even on the clean rows{gaps}."
            )
        return float(np.linalg.norm(self._bias))

    def attacks(self) -> Iterator[Attack]:
        return self._adversary.on_location(self._bias)

    def _error(self, X: Array, y: None) -> float:
        return float(np.linalg.norm(self._offset(X)))

    def _offset(self, X: Array) -> Array:
        if hasattr(self._estimator, "fit"):
            fitted = self._fitted(X)
            found = [
                getattr(fitted, name) for name in LOCATIONS if hasattr(fitted, name)
            ]
            if not found:
                raise TypeError(
                    f"{type(fitted).__name__} is not a regressor or a classifier, and "
                    f"fits none of {', '.join(LOCATIONS)}. Pass a function that takes "
                    "X and returns the estimate of its mean."
                )
            estimate = np.asarray(found[0], dtype=float)
        else:
            estimate = np.asarray(self._estimator(self._framed(X)), dtype=float)
        if estimate.size != X.shape[1]:
            raise ValueError(
                f"The estimate must have one entry for each of the {X.shape[1]} "
                f"columns of X; got shape {estimate.shape}."
            )
        return self._standardized(estimate.ravel()) / self._adversary.sigma


class Covariance(Victim):
    """The error is the Frobenius norm of ``covariance_ - I``, after whitening."""

    def attacks(self) -> Iterator[Attack]:
        return self._adversary.on_covariance()

    def _error(self, X: Array, y: None) -> float:
        varies = self._varies
        W = self._adversary.whitener / self._scale[varies, None]
        white = W.T @ self._fitted(X).covariance_[varies][:, varies] @ W
        return float(np.linalg.norm(white - np.eye(len(white))))


class Components(Victim):
    """The error is the share lost of the variance that the clean components explain."""

    def _units(self, deviations: Array) -> Array:
        return (deviations > 0) * deviations.max()  # components depend on the units

    def attacks(self) -> Iterator[Attack]:
        return self._adversary.on_components(len(self._fitted(self._X).components_))

    def _error(self, X: Array, y: None) -> float:
        axes = np.asarray(self._fitted(X).components_)[:, self._varies]
        best = self._adversary.variances[: len(axes)].sum()
        return float(1 - np.var(self._Z @ axes.T, axis=0).sum() / best)


class Model(Victim):
    """The error is the score lost on the honest rows, against the best clean fit."""

    @abstractmethod
    def _score(self, predictions: Array) -> float: ...

    @abstractmethod
    def _ordinary_predictions(self) -> Array:
        """Those of a plain linear fit, which is to a model what the sample mean is."""

    def _calibrate(self) -> float:
        own = self._score_after(self._X, self._y.copy())
        self._best = max(own, self._score(self._ordinary_predictions()))
        return self._best - own

    def _error(self, X: Array, y: Array) -> float:
        return self._best - self._score_after(X, y)

    def _score_after(self, X: Array, y: Array) -> float:
        return self._score(self._fitted(X, y).predict(self._framed(self._X)))


class Regression(Model):
    _target_is_a_column = True

    def _calibrate(self) -> float:
        if not self._varies[-1] or self._varies.sum() < 2:
            raise ValueError("y or all of X is constant, so there is no fit to poison.")
        return super()._calibrate()

    def attacks(self) -> Iterator[Attack]:
        return self._adversary.on_regression()

    def poison(self, attack: AnyAttack, size: float) -> tuple[Array, Array]:
        rows = super().poison(attack, size)[0]
        return rows[:, :-1], rows[:, -1]

    def _score(self, predictions: Array) -> float:
        finite = np.isfinite(predictions).all()
        return float(r2_score(self._y, predictions)) if finite else -np.inf

    def _ordinary_predictions(self) -> Array:
        X, y = self._Z[:, :-1], self._Z[:, -1]
        return self._mean[-1] + self._scale[-1] * (X @ np.linalg.lstsq(X, y)[0])


class Classification(Model):
    def _calibrate(self) -> float:
        self._classes = find_classes(self._y, "y")
        return super()._calibrate()

    def attacks(self) -> Iterator[Attack]:
        return self._adversary.on_classification(self._classes.searchsorted(self._y))

    def poison(self, attack: AnyAttack, size: float) -> tuple[Array, Array]:
        rows = super().poison(attack, size)[0]
        if isinstance(attack, CellAttack):
            return rows, self._y.copy()
        if attack.labels is None:
            return rows, self._y[self._adversary.copied]
        return rows, self._classes[attack.labels]

    def _score(self, predictions: Array) -> float:
        return float(accuracy_score(self._y, predictions))

    def _ordinary_predictions(self) -> Array:
        return LogisticRegression().fit(self._Z, self._y).predict(self._Z)


def make_victim(
    estimator: Any, frame: Any, X: Array, y: Any, m: int, rng: np.random.Generator
) -> Victim:
    """The kind of victim that an estimator, or a function of X, is."""
    fits = hasattr(estimator, "fit")
    is_model = fits and (is_classifier(estimator) or is_regressor(estimator))
    if not is_model and not isinstance(estimator, EmpiricalCovariance | PCA):
        return Location(estimator, frame, X, None, m, rng)
    if np.isnan(X).any():
        raise ValueError("X contains NaN. Only a location can be audited on such rows.")
    if is_classifier(estimator):
        return Classification(estimator, frame, X, check_labels(y, X), m, rng)
    if is_regressor(estimator):
        return Regression(estimator, frame, X, check_target(y, X), m, rng)
    kind = Components if isinstance(estimator, PCA) else Covariance
    return kind(estimator, frame, X, None, m, rng)


def _filled(table: Array, rng: np.random.Generator) -> Array:
    """The table with each NaN replaced by a random entry of its column."""
    table = table.copy()
    for j in np.flatnonzero(np.isnan(table).any(axis=0)):
        gaps = np.isnan(table[:, j])
        if gaps.all():
            raise ValueError(f"X has no entry at all in column {j}.")
        table[gaps, j] = rng.choice(table[~gaps, j], gaps.sum())
    return table
