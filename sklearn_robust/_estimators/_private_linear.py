"""What the private regressor and classifier share."""

from numbers import Integral, Real
from typing import Any, ClassVar

from sklearn.utils import Tags

from .._linear._private import PrivateModel, Settings, private_model
from .._sco._losses import Loss
from .._sklearn import Interval, StrOptions
from .._typing import Array
from ._private_base import PrivateEstimator

_POSITIVE = Interval(Real, 0, None, closed="neither")
_TOO_FEW = {
    "scale": "the columns had to share one scale (give `center` and `scale`)",
    "gradient": "the model was shrunk toward a constant, as it was mostly noise "
    "(raise `epsilon`, or use fewer columns)",
}


class PrivateLinearModel(PrivateEstimator):
    """Fits a linear model by private descent."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **PrivateEstimator._parameter_constraints,
        "alpha": [Interval(Real, 0, None, closed="left")],
        "radius": [_POSITIVE, None],
        "max_iter": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "learning_rate": [StrOptions({"auto"}), _POSITIVE],
        "precondition": ["boolean"],
        "fit_intercept": ["boolean"],
    }
    alpha: float
    radius: float | None
    clip_radius: float | str
    clip: str
    moment: float
    max_iter: int | str
    learning_rate: float | str
    precondition: bool
    fit_intercept: bool

    def _fit_model(self, X: Array, y: Array, loss: Loss) -> PrivateModel:
        settings = self._settings(X.shape[1])
        with self._spending(X) as (rows, ledger):
            model = private_model(rows, y, loss, ledger, settings)
        self._warn_if_too_few(rows, [_TOO_FEW[name] for name in model.unknown])
        self.location_ = model.center
        self.scale_ = model.scale
        self.clip_radius_ = model.radius
        self.n_iter_ = model.n_iter
        return model

    def _settings(self, d: int) -> Settings:
        # As Python's own numbers: NumPy's would impose their precision.
        center, scale = self._given_units(d)
        radius, rate = self.clip_radius, self.learning_rate
        return Settings(
            alpha=float(self.alpha),
            radius=self.radius and float(self.radius),
            clip=self.clip,
            clip_radius=None if isinstance(radius, str) else float(radius),
            moment=float(self.moment) if radius == "theory" else None,
            max_iter=None if self.max_iter == "auto" else int(self.max_iter),
            learning_rate=None if rate == "auto" else float(rate),
            precondition=bool(self.precondition),
            fit_intercept=bool(self.fit_intercept),
            center=center,
            scale=scale,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # On the few rows of scikit-learn's checks, privacy leaves little to learn.
        (tags.regressor_tags or tags.classifier_tags).poor_score = True
        return tags
