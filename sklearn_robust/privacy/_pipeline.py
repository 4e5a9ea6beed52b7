"""Which steps of a pipeline keep exact facts about the rows, or tie rows together."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

# What to do in place of a step that always learns.
_LEARNERS = {
    **dict.fromkeys(
        ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"],
        "stores statistics of the columns. Drop it: private estimators scale them.",
    ),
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


def _public_splines(step: Any) -> bool:
    """Sparse output can give a gap the splines of its column's exact minimum."""
    fills = getattr(step, "handle_missing", None) == "zeros" and step.sparse_output
    return not (isinstance(step.knots, str) or fills)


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
        _public_splines,
        "places its knots by the rows, or fills gaps by them. Give an array of public "
        "`knots`, and sparse_output=False if handle_missing='zeros'.",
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
# Functions of each entry alone that are not ufuncs.
_ENTRYWISE = np.clip, np.round, np.around, np.nan_to_num
# These hand X on as it is, or hash it. Any other step may keep its dtype.
_ANY_DTYPE = {
    "FeatureHasher",
    "HashingVectorizer",
    "Pipeline",
    "TransformedTargetRegressor",
}


class Private:
    """An estimator of this package whose fitted state is all released."""

    # So that no check of X adds to its error which columns hold gaps.
    _hides_values = True


def private_steps(step: Any) -> list[Any]:
    """The private estimators that a step is, or holds at any depth."""
    if isinstance(step, Private):
        return [step]
    if isinstance(step, type) or not hasattr(step, "get_params"):
        return []
    values = step.get_params().values()  # a FrozenEstimator's go only one level deep
    return [*{id(s): s for value in values for s in private_steps(value)}.values()]


def check_pipeline(
    pipeline: BaseEstimator, X: Any = None, *, trusted: Collection[Any] = ()
) -> None:
    """Raise an error that names each step which would break the privacy guarantee.

    A private model's guarantee covers a whole pipeline only if the other steps treat
    each row alone, and store nothing about the rows. A step that is not known to do so
    counts as unsafe, and so does a private estimator that is not the last step.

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
        NumPy's elementwise functions need no mention. The steps within a trusted
        Pipeline or ColumnTransformer are still checked, and no other trusted step may
        hold a private estimator.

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
    lines = [*_faults(pipeline, (), True, _Context(pipeline, X, [*trusted]))]
    if _dtype_varies(X) and not all(map(_ignores_dtype, _given_x(pipeline))):
        lines.append(
            "- The first step uses a dtype that one missing entry of X would change. "
            "Give an array, or a frame whose nullable integers, booleans and "
            "categories are cast to floats or strings."
        )
    if lines:
        raise ValueError(
            "These steps would break the privacy guarantee:\n" + "\n".join(lines)
        )


class _Context(NamedTuple):
    pipeline: Any
    X: Any
    trusted: list[Any]


def _faults(
    step: Any, path: tuple[str, ...], last: bool, context: _Context
) -> Iterator[str]:
    """A line for the step if it is unsafe, and for each unsafe one within it."""
    if step is None or isinstance(step, str):
        return
    fault = None if type(step) in context.trusted else _fault(step, context)
    parts = _parts(step)
    if not (parts or isinstance(step, Private)) and private_steps(step):
        fault = fault or (
            "holds a private estimator, whose costs would not be added up. There must "
            "be exactly one, as the last step."
        )
    if isinstance(step, Private) and not last:
        fault = (
            "is private and is not the last step, so its cost is not in the last "
            "one's, and it may protect rows where that protects people. Drop it: "
            "private models center and scale the columns themselves."
        )
    if fault:
        name = f"{'__'.join(path)!r} " if path else "The estimator "
        yield f"- {name}({type(step).__name__}) {fault}"
    # The one part, if any, whose output is the step's result.
    final = {"Pipeline": len(parts) - 1, "TransformedTargetRegressor": 0}
    for i, (name, part) in enumerate(parts):
        ends = last and i == final.get(_kind(step) or "")
        yield from _faults(part, (*path, name), ends, context)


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
        if getattr(step, "random_state", None) is not None:
            return "has noise that its seed can remove. Use random_state=None."
        return None
    kind = _kind(step) or ""
    if kind in _STATELESS or kind == "FeatureUnion":
        return None
    if kind in _CONDITIONS:
        holds, advice = _CONDITIONS[kind]
        return None if holds(step) else advice
    if kind in ("FunctionTransformer", "TransformedTargetRegressor"):
        fault = _function_fault([step.func, step.inverse_func], context)
        return fault or _arguments_fault(step, context) or _inverse_fault(step)
    if kind == "HashingVectorizer":
        hooks = step.analyzer, step.preprocessor, step.tokenizer
        return _function_fault([*filter(callable, hooks)], context)
    if kind == "ColumnTransformer":
        return _columns_fault(step, context)
    return _LEARNERS.get(kind) or (
        "is not known to be safe. If it treats each row alone and learns nothing from "
        "these rows, name its class in `trusted`. A step that was fitted on public "
        "data can go in a FrozenEstimator, with that class in `trusted`."
    )


def _dtype_varies(X: Any) -> bool:
    """Whether one missing entry can change the dtype that X has as an array."""
    # On the type, as a pandas frame has an attribute for each column.
    if hasattr(type(X), "schema"):  # polars and Arrow
        dtypes = X.dtypes if hasattr(X, "dtypes") else X.schema.types
        return any(str(t).lower().startswith(("int", "uint", "bool")) for t in dtypes)
    nullable = (t for t in _dtypes(X) if not isinstance(t, np.dtype))
    values = (t.categories.dtype if hasattr(t, "categories") else t for t in nullable)
    return isinstance(X, list | tuple) or any(t.kind in "iub" for t in values)


def _ignores_dtype(step: Any) -> bool:
    if _kind(step) == "FeatureUnion":  # unless it hands X on to later steps
        return not any(_idle(part) for _, part in _parts(step) if part != "drop")
    return isinstance(step, Private) or _kind(step) in _ANY_DTYPE


def _idle(step: Any) -> bool:
    """Whether a step is dropped, or leaves its input as it is."""
    if _kind(step) == "Pipeline":
        return all(_idle(part) for _, part in _parts(step))
    return step is None or isinstance(step, str)


def _dtypes(X: Any) -> list[Any]:
    """Those of a frame's columns."""
    return [*getattr(X, "dtypes", ())] if hasattr(X, "columns") else []


def _function_fault(functions: list[Any], context: _Context) -> str | None:
    for function in functions:
        if not (
            function is None or _elementwise(function) or function in context.trusted
        ):
            return (
                f"calls {getattr(function, '__name__', function)}, which might mix "
                "rows. If it treats each row alone, name it in `trusted`."
            )
    return None


def _elementwise(function: Any) -> bool:
    """`frompyfunc` makes a ufunc of any Python code, so it must be a compiled one."""
    if type(function) is partial:
        return not function.args and _elementwise(function.func)
    simple = isinstance(function, np.ufunc) and function.signature is None
    return function in _ENTRYWISE or (simple and function.types != ["O->O"])


def _arguments_fault(step: Any, context: _Context) -> str | None:
    """What is wrong with the keywords that an elementwise function is given."""
    if not _elementwise(step.func):
        return None
    function = getattr(step.func, "func", step.func)
    given = getattr(step.func, "keywords", {}) | (getattr(step, "kw_args", None) or {})
    # With `where`, the skipped entries hold whatever was in memory, such as other rows.
    in_place = given.keys() & {"copy", "out", "where"}
    if in_place or any(np.ndim(value) > 1 for value in given.values()):
        return (
            "may work in place, or by position. Give numbers, or one for each column."
        )
    whole = any(getattr(t, "kind", "f") in "iub" for t in _dtypes(context.X))
    if function is np.clip and whole and not getattr(step, "validate", True):
        limits = np.hstack([0, *given.values()]).astype(float)
        if (limits > np.floor(limits)).any():
            return (
                "has a limit with a fraction, so pandas makes floats of integers only "
                "if some entry is clipped. Use validate=True, or cast X to floats."
            )
    return None


def _inverse_fault(step: Any) -> str | None:
    transformer = getattr(step, "transformer", None)
    if not (transformer is None or hasattr(transformer, "inverse_transform")):
        return "has a `transformer` with no inverse. Use `func` and `inverse_func`."
    if step.check_inverse and (step.inverse_func or transformer) is not None:
        return "may warn about the rows that it inverts. Use check_inverse=False."
    return None


def _columns_fault(step: Any, context: _Context) -> str | None:
    if step.sparse_threshold and _density_varies(step, context):
        return (
            "is sparse or not as the rows' density decides, and stores which. Use "
            "sparse_threshold=0."
        )
    choices = [columns for _, _, columns in step.transformers if callable(columns)]
    selectors = [own for own in choices if _kind(own) == "make_column_selector"]
    by_dtype = any(
        s.dtype_include is not None or s.dtype_exclude is not None for s in selectors
    )
    if by_dtype and step not in _given_x(context.pipeline):
        return "selects by dtypes that an earlier step may infer. Name the columns."
    return _function_fault([own for own in choices if own not in selectors], context)


def _density_varies(step: Any, context: _Context) -> bool:
    """Whether the rows can sway the share of non-zeros in a ColumnTransformer."""
    fixed = [part for _, part in _parts(step) if _one_entry(part)]
    made = any(_is_sparse(s) and s not in fixed for s in _nested(context.pipeline))
    held = any(str(dtype).startswith("Sparse") for dtype in _dtypes(context.X))
    # What is trusted is not known, so its output may be sparse.
    return made or held or issparse(context.X) or bool(context.trusted)


def _given_x(step: Any) -> Iterator[Any]:
    """A step, and those within it that get its input as it is."""
    yield step
    parts = [p for _, p in _parts(step) if not _idle(p)]
    for part in parts[: 1 if _kind(step) == "Pipeline" else None]:
        yield from _given_x(part)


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
