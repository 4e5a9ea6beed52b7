"""Which steps of a pipeline keep exact facts about the rows, or tie rows together."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

_FROZEN = (
    "If it treats each row alone and learns nothing from these rows, name its class in "
    "`trusted`. A step that was fitted on public data can go in a FrozenEstimator."
)
_SCALER = "stores statistics of the columns. Drop it: private estimators scale them."
# What to do in place of a step that always learns.
_LEARNERS = {
    "StandardScaler": _SCALER,
    "MinMaxScaler": _SCALER,
    "MaxAbsScaler": _SCALER,
    "RobustScaler": _SCALER,
    "PowerTransformer": "fits its powers. Use FunctionTransformer(numpy.log1p).",
    "QuantileTransformer": "stores quantiles. Use FunctionTransformer(numpy.arcsinh).",
    "KBinsDiscretizer": "stores its edges. Use SplineTransformer(degree=0) with public "
    "`knots`.",
    "TargetEncoder": "stores the target's means. Use OneHotEncoder with public "
    "`categories`.",
    "CountVectorizer": "stores the vocabulary. Use HashingVectorizer.",
    "TfidfVectorizer": "stores the vocabulary. Use HashingVectorizer.",
    "DictVectorizer": "stores the keys. Use FeatureHasher.",
    "PCA": "stores its components. Use GaussianRandomProjection.",
    "TruncatedSVD": "stores its components. Use SparseRandomProjection.",
    "GridSearchCV": "stores exact scores. Use PrivateSearchCV.",
    "RandomizedSearchCV": "stores exact scores. Use PrivateSearchCV.",
}


def _public_categories(step: Any) -> bool:
    grouped = step.min_frequency is not None or step.max_categories is not None
    return not (isinstance(step.categories, str) or grouped)


def _quiet_encoder(step: Any) -> bool:
    """Others warn when a row has an unknown category."""
    quiet = step.handle_unknown == "ignore" and step.drop is None
    return _public_categories(step) and (quiet or step.handle_unknown == "error")


def _constant_imputer(step: Any) -> bool:
    constant = isinstance(step.strategy, str) and step.strategy == "constant"
    return constant and step.keep_empty_features and not step.add_indicator


# Steps that are safe with some settings: the test, and what to say if it fails.
_CONDITIONS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "OneHotEncoder": (
        _quiet_encoder,
        "shows which categories occur. Give public `categories`, and "
        "handle_unknown='ignore', with no `drop`, `min_frequency` or `max_categories`.",
    ),
    "OrdinalEncoder": (
        _public_categories,
        "stores the categories that occur. Give public `categories`, with no "
        "`min_frequency` or `max_categories`.",
    ),
    "SimpleImputer": (
        _constant_imputer,
        "stores statistics, or which columns have gaps. Use strategy='constant' and "
        "keep_empty_features=True, and MissingIndicator in place of `add_indicator`.",
    ),
    "MissingIndicator": (
        lambda step: step.features == "all",
        "stores which columns have gaps. Use features='all'.",
    ),
    "SplineTransformer": (
        lambda step: not isinstance(step.knots, str),
        "places its knots by the rows. Give an array of public `knots`.",
    ),
    "RBFSampler": (
        lambda step: step.gamma != "scale",
        "takes `gamma` from the rows' variance. Give a number.",
    ),
}
# These read only the shape, the names and the dtypes when they are fitted.
_STATELESS = {
    "AdditiveChi2Sampler",
    "Binarizer",
    "FeatureHasher",
    "GaussianRandomProjection",
    "HashingVectorizer",
    "Normalizer",
    "PolynomialCountSketch",
    "PolynomialFeatures",
    "SkewedChi2Sampler",
    "SparseRandomProjection",
}


class Private:
    """An estimator of this package whose fitted state is all released."""


def check_pipeline(pipeline: BaseEstimator, *, trusted: Collection[Any] = ()) -> None:
    """Raise an error that names each step which would break the privacy guarantee.

    A private model's guarantee covers a whole pipeline only if the other steps treat
    each row alone, and store nothing about the rows. A step that is not known to do so
    counts as unsafe. No data is read.

    Parameters
    ----------
    pipeline : estimator
        A Pipeline, or any other estimator. Nested ColumnTransformers, FeatureUnions and
        TransformedTargetRegressors are checked too.
    trusted : collection of classes and functions, default=()
        Classes of steps, and functions of FunctionTransformers, that you vouch for.
        NumPy's elementwise functions need no mention.

    Raises
    ------
    ValueError
        With a line for each unsafe step, and what to use in its place.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_robust import PrivateSCORegressor
    >>> from sklearn_robust.privacy import check_pipeline
    >>> pipeline = make_pipeline(StandardScaler(), PrivateSCORegressor())
    >>> check_pipeline(pipeline)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: These steps would break the privacy guarantee:
    - 'standardscaler' (StandardScaler) stores statistics of the columns. Drop it: ...
    """
    if not hasattr(pipeline, "get_params") or isinstance(pipeline, type):
        raise TypeError(f"`pipeline` must be an estimator; got {pipeline!r}.")
    if lines := [*_faults(pipeline, (), [*trusted])]:
        raise ValueError(
            "These steps would break the privacy guarantee:\n" + "\n".join(lines)
        )


def _faults(step: Any, path: tuple[str, ...], trusted: list[Any]) -> Iterator[str]:
    """A line for the step if it is unsafe, and for each unsafe one within it."""
    if step is None or isinstance(step, str) or type(step) in trusted:
        return
    if fault := _fault(step, trusted):
        name = f"{'__'.join(path)!r} " if path else "The estimator "
        yield f"- {name}({type(step).__name__}) {fault}"
    for name, part in _parts(step):
        yield from _faults(part, (*path, name), trusted)


def _kind(step: Any) -> str | None:
    """The name of one of scikit-learn's own classes. A subclass could do anything."""
    own = type(step).__module__.startswith("sklearn.")
    return type(step).__name__ if own else None


def _parts(step: Any) -> list[tuple[str, Any]]:
    match _kind(step):
        case "Pipeline":
            return list(step.steps)
        case "FeatureUnion":
            return list(step.transformer_list)
        case "ColumnTransformer":
            named = [(name, part) for name, part, _ in step.transformers]
            return [*named, ("remainder", step.remainder)]
        case "TransformedTargetRegressor":
            # It fits LinearRegression if it is given no regressor.
            regressor = BaseEstimator() if step.regressor is None else step.regressor
            return [("regressor", regressor), ("transformer", step.transformer)]
    return []


def _fault(step: Any, trusted: list[Any]) -> str | None:
    """What is wrong with the step itself."""
    if isinstance(step, Private) and type(step).__module__.startswith(
        "sklearn_robust."
    ):
        if getattr(step, "classes", ()) is None:
            return "stores the labels that occur. Give the public ones as `classes`."
        return None
    kind = _kind(step) or ""
    if kind in _STATELESS or kind in ("Pipeline", "FeatureUnion"):
        return None
    if kind in _CONDITIONS:
        holds, advice = _CONDITIONS[kind]
        return None if holds(step) else advice
    if kind in ("FunctionTransformer", "TransformedTargetRegressor"):
        return _function_fault(step, trusted)
    if kind == "ColumnTransformer":
        return _columns_fault(step, trusted)
    return _LEARNERS.get(kind, f"is not known to be safe. {_FROZEN}")


def _function_fault(step: Any, trusted: list[Any]) -> str | None:
    for function in step.func, step.inverse_func:
        elementwise = isinstance(function, np.ufunc) and function.signature is None
        if not (function is None or elementwise or function in trusted):
            return (
                f"calls {getattr(function, '__name__', function)}, which might mix "
                "rows. If it treats each row alone, name it in `trusted`."
            )
    inverted = step.inverse_func or getattr(step, "transformer", None)
    if step.check_inverse and inverted is not None:
        return "may warn about the rows that it inverts. Use check_inverse=False."
    return None


def _columns_fault(step: Any, trusted: list[Any]) -> str | None:
    for _, _, columns in step.transformers:
        known = _kind(columns) == "make_column_selector"
        if callable(columns) and not (known or columns in trusted):
            return (
                "may choose columns by their values. Name them, or trust the function."
            )
    if step.sparse_threshold and any(map(_varies_in_density, _nested(step))):
        return (
            "is sparse or not as the rows' density decides, and stores which. Use "
            "sparse_threshold=0."
        )
    return None


def _nested(step: Any) -> Iterator[Any]:
    for _, part in _parts(step):
        yield part
        yield from _nested(part)


def _varies_in_density(step: Any) -> bool:
    """Whether a step gives sparse rows whose numbers of entries depend on them."""
    if _kind(step) == "OneHotEncoder":
        always_one = step.handle_unknown == "error" and step.drop is None
        return bool(step.sparse_output) and not always_one
    sparse = getattr(step, "sparse_output", False) or getattr(step, "sparse", 0) is True
    return bool(sparse) or _kind(step) in ("HashingVectorizer", "FeatureHasher")
