"""Which steps of a pipeline keep exact facts about the rows, or tie rows together."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

_UNKNOWN = (
    "is not known to be safe. If it treats each row alone and learns nothing from "
    "these rows, name its class in `trusted`. A step that was fitted on public data "
    "can go in a FrozenEstimator, with that class in `trusted`."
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
    "KBinsDiscretizer": "stores its edges. Use SplineTransformer with public `knots`.",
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
    **dict.fromkeys(
        ["GaussianRandomProjection", "SparseRandomProjection"],
        (
            lambda step: step.n_components != "auto",
            "shows the number of rows, which `groups` hide. Give `n_components`.",
        ),
    ),
    "Pipeline": (
        lambda step: step.memory is None,
        "writes the transformed rows to disk. Use memory=None.",
    ),
}
# These read only the shape, the names and the dtypes when they are fitted.
_STATELESS = {
    "AdditiveChi2Sampler",
    "Binarizer",
    "FeatureHasher",
    "Normalizer",
    "PolynomialCountSketch",
    "PolynomialFeatures",
    "SkewedChi2Sampler",
}


class Private:
    """An estimator of this package whose fitted state is all released."""


def check_pipeline(
    pipeline: BaseEstimator, X: Any = None, *, trusted: Collection[Any] = ()
) -> None:
    """Raise an error that names each step which would break the privacy guarantee.

    A private model's guarantee covers a whole pipeline only if the other steps treat
    each row alone, and store nothing about the rows. A step that is not known to do so
    counts as unsafe.

    Parameters
    ----------
    pipeline : estimator
        A Pipeline, or any other estimator. Nested ColumnTransformers, FeatureUnions and
        TransformedTargetRegressors are checked too.
    X : array-like, default=None
        The table that it will be fitted to. Only its type and its dtypes are read, as
        some make a step unsafe.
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
    if lines := [*_faults(pipeline, (), _Context(pipeline, X, [*trusted]))]:
        raise ValueError(
            "These steps would break the privacy guarantee:\n" + "\n".join(lines)
        )


class _Context(NamedTuple):
    pipeline: Any
    X: Any
    trusted: list[Any]


def _faults(step: Any, path: tuple[str, ...], context: _Context) -> Iterator[str]:
    """A line for the step if it is unsafe, and for each unsafe one within it."""
    if step is None or isinstance(step, str) or type(step) in context.trusted:
        return
    if fault := _fault(step, context):
        name = f"{'__'.join(path)!r} " if path else "The estimator "
        yield f"- {name}({type(step).__name__}) {fault}"
    for name, part in _parts(step):
        yield from _faults(part, (*path, name), context)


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


def _fault(step: Any, context: _Context) -> str | None:
    """What is wrong with the step itself."""
    if isinstance(step, Private) and type(step).__module__ == "sklearn_robust":
        if getattr(step, "classes", ()) is None:
            return "stores the labels that occur. Give the public ones as `classes`."
        return None
    kind = _kind(step) or ""
    if kind in _STATELESS or kind == "FeatureUnion":
        return None
    if kind in _CONDITIONS:
        holds, advice = _CONDITIONS[kind]
        return _dtype_fault(kind, context.X) if holds(step) else advice
    if kind in ("FunctionTransformer", "TransformedTargetRegressor"):
        return _function_fault([step.func, step.inverse_func], context) or _inverse(
            step
        )
    if kind == "HashingVectorizer":
        hooks = step.analyzer, step.preprocessor, step.tokenizer
        return _function_fault([*filter(callable, hooks)], context)
    if kind == "ColumnTransformer":
        return _columns_fault(step, context)
    return _LEARNERS.get(kind, _UNKNOWN)


def _dtype_fault(kind: str, X: Any) -> str | None:
    """These steps store the dtype of X as an array, which one gap can change."""
    if kind not in ("OneHotEncoder", "OrdinalEncoder", "SimpleImputer"):
        return None
    if hasattr(X, "schema"):  # polars and Arrow
        dtypes = X.dtypes if hasattr(X, "dtypes") else X.schema.types
        changing = any(
            str(t).lower().startswith(("int", "uint", "bool")) for t in dtypes
        )
    else:
        levels = (getattr(t, "categories", None) for t in getattr(X, "dtypes", ()))
        changing = any(own is not None and own.dtype.kind in "iub" for own in levels)
    if changing or isinstance(X, list | tuple):
        return (
            "stores a dtype that one missing entry of X would change. Give a frame "
            "whose integer and boolean columns and categories are floats or strings."
        )
    return None


def _function_fault(functions: list[Any], context: _Context) -> str | None:
    for function in functions:
        elementwise = isinstance(function, np.ufunc) and function.signature is None
        if not (function is None or elementwise or function in context.trusted):
            return (
                f"calls {getattr(function, '__name__', function)}, which might mix "
                "rows. If it treats each row alone, name it in `trusted`."
            )
    return None


def _inverse(step: Any) -> str | None:
    inverted = step.inverse_func or getattr(step, "transformer", None)
    if step.check_inverse and inverted is not None:
        return "may warn about the rows that it inverts. Use check_inverse=False."
    return None


def _columns_fault(step: Any, context: _Context) -> str | None:
    choices = (columns for _, _, columns in step.transformers if callable(columns))
    unknown = [own for own in choices if _kind(own) != "make_column_selector"]
    # Sparse columns that reach it from outside may have any density.
    inner = [*_nested(step)]
    outer = (part for part in _nested(context.pipeline) if part not in inner)
    varying = any(_is_sparse(part) and not _one_entry(part) for part in inner)
    varying = varying or issparse(context.X) or any(map(_is_sparse, outer))
    if step.sparse_threshold and varying:
        return (
            "is sparse or not as the rows' density decides, and stores which. Use "
            "sparse_threshold=0."
        )
    return _function_fault(unknown, context)


def _nested(step: Any) -> Iterator[Any]:
    for _, part in _parts(step):
        yield part
        yield from _nested(part)


def _is_sparse(step: Any) -> bool:
    asked = getattr(step, "sparse_output", False) or getattr(step, "sparse", 0) is True
    return bool(asked) or _kind(step) in ("HashingVectorizer", "FeatureHasher")


def _one_entry(step: Any) -> bool:
    """Whether a step gives every row exactly one entry for each column."""
    encoder = _kind(step) == "OneHotEncoder"
    return encoder and step.handle_unknown == "error" and step.drop is None
