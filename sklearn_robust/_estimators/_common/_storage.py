"""Pickles: the version of an estimator's state, and all that older ones need to load.

To change what a fit stores, raise `FORMAT` and add a migration from the last one.
"""

from inspect import signature
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from ..._robust.outliers import Ellipsoid

State = dict[str, Any]

# Release 0.1.0 stored no number, and counts as format 1.
FORMAT = 3


def publish(package: ModuleType) -> None:
    """Have pickles name a package's classes by their public path, which is fixed."""
    for name in package.__all__:
        if isinstance(value := getattr(package, name), type):
            value.__module__ = package.__name__


class Versioned(BaseEstimator):
    """An estimator whose pickled state is numbered, and is migrated when it loads."""

    def __getstate__(self) -> State:
        state = {**super().__getstate__(), "_format": FORMAT}
        # As plain arrays, or the pickle would name a private module of SciPy's.
        if (cells := state.pop("outlying_cells_", None)) is not None:
            state["_cells"] = *cells.nonzero(), cells.shape
        return state

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop("_format", 1)
        if version > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored by a later release of "
                "sklearn_robust. Upgrade to load it."
            )
        for migrate in (_from_format_1, _from_format_2)[version - 1 :]:
            migrate(state)
        if "_cells" in state:
            *places, shape = state.pop("_cells")
            marks = np.ones(len(places[0]), bool)
            state["outlying_cells_"] = sparse.csr_array((marks, places), shape)
        for name, parameter in signature(type(self)).parameters.items():
            state.setdefault(name, parameter.default)
        super().__setstate__(state)


def _from_format_1(state: State) -> None:
    # A profile held one ellipsoid, already divided by its limit.
    if "axes" in state.get("_profile", {}):
        profile = state["_profile"] = dict(state["_profile"])
        axes, middle = profile.pop("axes"), profile.pop("middle")
        if len(axes):
            ellipsoid = Ellipsoid(axes=axes, middle=middle, center=0, spread=1)
            profile["ellipsoids"] = [ellipsoid]
            profile["limits"] = np.append(profile["limits"], 1)

    # Reweighted left its weights and columns with its weigher.
    if "weigher_" in state and "weights_" not in state:
        weigher = state["weigher_"]
        state["weights_"] = weigher.weights_ / weigher.weights_.max()
        for name in "support_", "n_features_in_", "feature_names_in_":
            if hasattr(weigher, name):
                state[name] = getattr(weigher, name)

    # A private mean clipped to a ball alone, and released nothing for intervals.
    if "noise_scale_" in state:
        state.setdefault("_region", {"ends": None, "unit": state["scale_"]})
        state.setdefault("_errors", None)


def _from_format_2(state: State) -> None:
    # Single rows were scored with tied columns in steps of their own.
    if "_metric" in state:
        metric = state["_metric"] = dict(state["_metric"])
        if (steps := metric.pop("steps", None)) is not None:
            metric["scale"] = steps

    # A private estimator with a `rho` ignored its `epsilon`.
    if state.get("rho") is not None:
        state["epsilon"] = None

    # PCA's scores ignored `whiten`, and its least variance was larger.
    if "noise_variance_" in state:
        variances = np.append(state["explained_variance_"], state["noise_variance_"])
        variances = variances.clip(np.finfo(float).eps * variances[0] or 1.0)
        state["_variances"] = state["_scoring_variances"] = variances

    # A robust model's intervals lay about its own coefficients.
    if (errors := state.pop("_standard_errors", None)) is not None:
        terms = np.column_stack([state["intercept_"], np.atleast_2d(state["coef_"])])
        freedom = int(np.count_nonzero(state["support_"])) - errors.shape[1]
        state["_inference"] = {
            "fits": terms[None, :, -errors.shape[1] :],
            "errors": errors[None] + (0 if freedom >= 1 else np.inf),
            "freedom": max(freedom, 1),
        }

    # No cell was wild.
    if "support_" in state and "n_features_in_" in state:
        shape = len(state["support_"]), state["n_features_in_"]
        state["_cells"] = np.empty(0, int), np.empty(0, int), shape
        if "offset_" in state:
            state["_fences"] = np.full((2, shape[1]), [[-np.inf], [np.inf]])
