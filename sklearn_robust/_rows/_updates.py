"""Clients' updates as they are held, read as the rows of a matrix that is never formed.

An update is an array, or any nesting of mappings, lists and tuples of arrays. As any
client may be bad, the first has no say of its own: the majority sets the structure.
"""

import sys
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from .._typing import Array
from ._dense import Rows
from ._dtypes import is_pandas
from ._gaps import Gaps, gaps_as_nan
from ._memory import require_working_memory

Path = tuple[Any, ...]
# float32 holds every integer up to this.
EXACT_IN_SINGLE = 2**24
# A layer with fewer entries than this may have one sign by chance.
MIN_SIGNED = 8


def are_updates(X: object) -> bool:
    """Whether X is a list of clients' updates, and not a table's short rows."""
    if not isinstance(X, list | tuple):
        return False
    if any(_is_branch(update) or getattr(update, "ndim", 0) > 1 for update in X):
        return True
    floats = np.float32, np.float64
    return any(
        _is_tensor(row)
        or (type(row) is np.ndarray and row.dtype in floats and row.size > len(X))
        for row in X
    )


def series_as_frame(X: Any) -> tuple[Any, Any]:
    """A list of Series as a frame, and one of its rows. Anything else, and None."""
    if not isinstance(X, list | tuple) or not any(map(is_pandas, X)):
        return X, None
    if any(getattr(row, "ndim", 1) != 1 for row in X):
        return X, None
    rows = _aligned(X, [f"Row {i} of X" for i in range(len(X))])
    first = next(filter(is_pandas, rows))
    for i, row in enumerate(rows):
        if np.shape(row) != first.shape:
            raise ValueError(f"Row {i} of X lacks one entry for each of the labels.")
    table = np.ma.stack([np.asanyarray(row) for row in rows])
    # scikit-learn refuses a frame with repeated names.
    names = first.index if _unique(first) else None
    return type(first.to_frame())(table, columns=names), first


class Stack:
    """A matrix with a row for each update, which gives one block at a time."""

    def __init__(self, updates: Sequence[Any], gaps: Gaps = "raise") -> None:
        leaves = _aligned_layers([dict(_leaves(update)) for update in updates])
        clients = [_layers(own, i, gaps) for i, own in enumerate(leaves)]
        layouts = [{path: a.shape for path, a in c.items()} for c in clients]
        usual = _commonest([frozenset(layout.items()) for layout in layouts])
        for i, layout in enumerate(layouts):
            _check_layout(layout, layouts[usual], i)
        usual = _commonest([tuple(layout) for layout in layouts])  # in its order too

        self._template, self._shapes = updates[usual], layouts[usual]
        self._usual, self._dtypes = {}, []
        for path in self._shapes:
            pairs = zip(leaves, clients, strict=True)
            i = _commonest([_form(own[path], read[path]) for own, read in pairs])
            self._usual[path] = leaves[i][path]
            self._dtypes.append(clients[i][path].dtype)
        layers = [[client[path] for client in clients] for path in self._shapes]
        # Flattening a transposed layer would copy it.
        self._layers = [
            [a.reshape(-1) if a.flags.c_contiguous else a for a in layer]
            for layer in layers
        ]
        self._starts = np.cumsum([0, *map(prod, self._shapes.values())])
        self.layer_starts = np.unique(self._starts)[:-1]
        self.shape = len(updates), int(self._starts[-1])
        if not self.shape[1]:
            raise ValueError("The clients' updates hold no numbers.")
        require_working_memory(*self.shape)
        sizes = [dtype.itemsize for dtype in self._dtypes if dtype.kind == "f"]
        counters = (a for layer in layers for a in layer if a.dtype.kind in "iu")
        exact = all(np.abs(a).max(initial=0) <= EXACT_IN_SINGLE for a in counters)
        single = exact and max(sizes, default=8) <= 4
        self.dtype = np.dtype(np.float32 if single else np.float64)

    def __getitem__(self, key: tuple[slice | Array, slice]) -> Array:
        clients = np.arange(self.shape[0])[key[0]].tolist()
        low, high, _ = key[1].indices(self.shape[1])
        block = np.empty((len(clients), high - low), self.dtype)
        first = np.searchsorted(self._starts, low, "right") - 1
        for j in range(first, np.searchsorted(self._starts, high)):
            start, layer = int(self._starts[j]), self._layers[j]
            a, b = max(low, start), min(high, int(self._starts[j + 1]))
            part = slice(a - start, b - start)
            for out, i in zip(block[:, a - low : b - low], clients, strict=True):
                out[:] = layer[i][part] if layer[i].ndim == 1 else layer[i].flat[part]
        return block

    def as_update(self, row: Array) -> Any:
        """A row in the updates' structure and dtypes. Integers are rounded."""
        parts = np.split(row, self._starts[1:-1])
        layers = (
            (part if dtype.kind == "f" else part.round()).astype(dtype).reshape(shape)
            for part, dtype, shape in zip(
                parts, self._dtypes, self._shapes.values(), strict=True
            )
        )
        return _rebuilt(self._template, map(_held_like, self._usual.values(), layers))

    def bounds(self, rows: Rows, epsilon: float) -> tuple[Array, None] | None:
        """Zero as the limit of each layer that only bad clients may take under it.

        A variance is such a layer. A negative one ruins a model, however near it is to
        the others' in the layer's unit.
        """
        clients = np.arange(self.shape[0]) if rows.index is None else rows.index
        sizes, most = np.diff(self._starts), round(epsilon * rows.mass, 6)
        broken = (sizes >= MIN_SIGNED) & (sizes < self.shape[1])
        for j in np.flatnonzero(broken):
            negative = [(self._layers[j][i] < 0).any() for i in clients]
            broken[j] = 0 < np.round(rows.masses @ negative, 6) <= most
        lowest = np.where(broken, 0, -np.inf)
        return (lowest.repeat(sizes), None) if broken.any() else None

    @np.errstate(over="ignore")  # a client may overflow the dtype that most hold
    def blame(self, wrong: Callable[[Array], Array]) -> str:
        """A message that names the first client and entry that are `wrong`."""
        rows = (wrong(self[i : i + 1, :]) for i in range(self.shape[0]))
        client, row = next((i, row) for i, row in enumerate(rows) if row.any())
        j = int(np.searchsorted(self._starts, row.argmax(), "right")) - 1
        path, leaf = list(self._usual.items())[j]
        place = int(row.argmax() - self._starts[j])
        if is_pandas(leaf) and leaf.ndim == 1:
            place = leaf.index.tolist()[place]
        return (
            f"The update of client {client} contains NaN or infinity, in entry "
            f"{place!r} of {_named(path)}. Pass nonfinite='outlier' to count such "
            "clients as bad."
        )


def _is_branch(node: object) -> bool:
    """Whether a node holds layers. A list of plain numbers is one layer."""
    if isinstance(node, list | tuple):
        return any(
            issubclass(kind, Mapping | list | tuple)
            or (hasattr(kind, "__array__") and not issubclass(kind, np.generic))
            for kind in set(map(type, node))
        )
    return isinstance(node, Mapping)


def _leaves(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if not _is_branch(node):
        yield path, node
        return
    for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
        yield from _leaves(child, (*path, key))


def _aligned_layers(clients: list[dict[Path, Any]]) -> list[dict[Path, Any]]:
    """The clients' leaves, with pandas' labels in one order for each layer."""
    labelled = (path for own in clients for path in own if is_pandas(own[path]))
    for path in dict.fromkeys(labelled):
        holders = [i for i, own in enumerate(clients) if path in own]
        names = [f"In the update of client {i}, {_named(path)}" for i in holders]
        leaves = _aligned([clients[i][path] for i in holders], names)
        for i, leaf in zip(holders, leaves, strict=True):
            clients[i][path] = leaf
    return clients


def _aligned(values: Sequence[Any], names: Sequence[str]) -> list[Any]:
    """The values, with pandas' labels in the usual order. `names` are for an error."""
    labelled = {i: value for i, value in enumerate(values) if is_pandas(value)}
    first = next(iter(labelled.values()), None)
    if all(_in_one_order(value, first) for value in labelled.values()):
        return list(values)
    # As any one may be bad, the first has no say of its own.
    sets = {i: (v.shape, *map(_label_set, v.axes)) for i, v in labelled.items()}
    common = Counter(sets.values()).most_common(1)[0][0]
    usual = next(labelled[i] for i in sets if sets[i] == common)
    for i, value in enumerate(values):
        if i not in labelled:
            problem = "has no labels, and the others' labels are not all in one order"
        elif _in_one_order(value, usual) or (sets[i] == common and _unique(usual)):
            continue
        else:
            problem = _difference(value, usual)
        raise ValueError(f"{names[i]} {problem}.")
    return [v if _in_one_order(v, usual) else v.reindex_like(usual) for v in values]


def _in_one_order(one: Any, other: Any) -> bool:
    return one.ndim == other.ndim and all(
        a.equals(b) for a, b in zip(one.axes, other.axes, strict=True)
    )


def _unique(value: Any) -> bool:
    return all(axis.is_unique for axis in value.axes)


def _label_set(axis: Any) -> frozenset[Any]:
    # A set would tell one NaN from another.
    return frozenset(None if str(label) == "nan" else label for label in axis)


def _difference(own: Any, usual: Any) -> str:
    for mine, theirs in zip(own.axes, usual.axes, strict=False):
        if lacking := theirs[~theirs.isin(mine)].tolist():
            return f"lacks the label {lacking[0]!r}, which most others have"
        if extra := mine[~mine.isin(theirs)].tolist():
            return f"has the label {extra[0]!r}, which most others lack"
    cause = "labels are repeated" if own.ndim == usual.ndim else "their axes differ"
    return f"can't be aligned with the others, as {cause}"


def _layers(leaves: dict[Path, Any], client: int, gaps: Gaps) -> dict[Path, Array]:
    layers = {}
    for path, leaf in leaves.items():
        try:
            layer, held = _as_array(leaf), False
            if leaf is not None:  # that is a missing layer, and not a missing entry
                layer, columns = gaps_as_nan(layer)
                held = bool(columns.any())
            if layer.dtype == object and all(isinstance(v, Real) for v in layer.flat):
                layer = layer.astype(float)
            layers[path] = np.asarray(layer)
            if layer.dtype.kind not in "biuf":
                raise TypeError(f"it holds {layer.dtype}.")
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(
                f"In the update of client {client}, {_named(path)} can't be read as "
                f"real numbers in memory: {error}"
            ) from error
        if held and gaps != "omit":
            raise ValueError(
                f"In the update of client {client}, {_named(path)} has missing values "
                f"(masked, None or pd.NA), as at entry {np.isnan(layer).argmax()}. "
                "Impute them first, or set nan_policy='omit'."
            )
    return layers


def _check_layout(own: dict[Path, Any], usual: dict[Path, Any], client: int) -> None:
    for path in usual | own:
        if path not in own:
            problem = f"lacks {_named(path)}, which most others have"
        elif path not in usual:
            problem = f"has {_named(path)}, which most others lack"
        elif own[path] != usual[path]:
            problem = (
                f"gives {_named(path)} the shape {own[path]}, and most others give it "
                f"{usual[path]}"
            )
        else:
            continue
        raise ValueError(f"The update of client {client} {problem}.")


def _named(path: Path) -> str:
    return "the layer " + "".join(f"[{key!r}]" for key in path) if path else "the array"


def _commonest(values: list[Any]) -> int:
    """The first position of the commonest value."""
    return values.index(Counter(values).most_common(1)[0][0])


def _rebuilt(node: Any, layers: Iterator[Any]) -> Any:
    """A node with the next layers in place of its own, in the same containers."""
    if isinstance(node, Mapping):
        pairs = [(key, _rebuilt(child, layers)) for key, child in node.items()]
        return OrderedDict(pairs) if isinstance(node, OrderedDict) else dict(pairs)
    if _is_branch(node):
        children = [_rebuilt(child, layers) for child in node]
        return children if isinstance(node, list) else tuple(children)
    return next(layers)


def _is_tensor(leaf: object) -> bool:
    """Whether it is PyTorch's, which it can be only if the caller has imported that."""
    return isinstance(leaf, getattr(sys.modules.get("torch"), "Tensor", ()))


def _as_array(leaf: Any) -> Array:
    if not _is_tensor(leaf):
        return np.asanyarray(leaf)
    # NumPy has no bfloat16 or float8, and float32 holds both exactly.
    lacking = str(leaf.dtype).startswith(("torch.bfloat", "torch.float8"))
    return (leaf.detach().float() if lacking else leaf).numpy(force=True)


def _form(leaf: Any, layer: Array) -> tuple[Any, ...]:
    """How a client holds a layer."""
    return (leaf.dtype, leaf.device) if _is_tensor(leaf) else (layer.dtype, type(leaf))


def _held_like(leaf: Any, layer: Array) -> Any:
    if _is_tensor(leaf):
        return leaf.new_tensor(layer)
    if is_pandas(leaf):
        return type(leaf)(layer, *leaf.axes)
    if isinstance(leaf, np.ndarray | np.generic):
        return layer if isinstance(leaf, np.ndarray) else layer[()]
    if hasattr(leaf, "__array_wrap__"):
        return leaf.__array_wrap__(layer)
    return layer if hasattr(leaf, "__array__") else layer.tolist()
