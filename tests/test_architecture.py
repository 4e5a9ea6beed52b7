"""Each layer imports only those below it, and only through their fronts."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_robust

ROOT = Path(sklearn_robust.__file__).parent
FLOORS = {
    "_random": 0,
    "_sklearn": 0,
    "_typing": 0,
    "_warnings": 0,
    "_whitening": 0,
    "_rows": 1,
    "datasets": 1,
    "privacy": 1,
    "rates": 1,
    "sdp": 2,
    "_sco": 2,
    "metrics": 3,
    "_robust": 3,
    "_private": 4,
    "_estimators": 6,
    "audit": 6,
    "flower": 7,
    "plot": 7,
}
ORDERS = {
    "_robust": [
        "columns",
        "loop",
        "cells",
        "mean",
        "covariance",
        "linear",
        "outliers",
        "wrapper",
    ],
    "_private": [
        "_shares",
        "_releases",
        "_labels",
        "_frames",
        "_sources",
        "_shuffled",
        "_units",
        "_region",
        "_filter",
        "_mean",
        "_figures",
        "_table",
        "_grouping",
        "_standardization",
        "_descent",
        "_calibration",
        "_inference",
        "_model",
        "_scoring",
        "_search",
        "__init__",
    ],
}
MODULES = [path.relative_to(ROOT) for path in sorted(ROOT.rglob("*.py"))]
MODULES.remove(Path("__init__.py"))


def imports(path):
    """The dotted name of everything that a module imports with `from`."""
    package = ".".join(["sklearn_robust", *path.parent.parts])
    for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=str)
def test_imports_point_down(path):
    layer = path.with_suffix("").parts[0]
    for top, *rest in imports(path):
        if top == "sklearn_robust" and rest[0] != layer:
            assert FLOORS[rest[0]] < FLOORS[layer] or FLOORS[rest[0]] == 0
        if rest[:1] == [layer] and (order := ORDERS.get(layer)):
            assert order.index(rest[1]) <= order.index(path.with_suffix("").parts[1])
        if top == "sklearn" and layer != "_sklearn":
            assert not any(name.startswith("_") for name in rest)


@pytest.mark.parametrize("path", MODULES, ids=str)
def test_packages_use_each_other_through_their_fronts(path):
    for parts in imports(path):
        if parts[0] != "sklearn_robust" or len(parts) < 4:
            continue
        _, *folders, module, name = parts
        # A public package keeps what only the others need out of its own front.
        front = module == "_internal" or ROOT.joinpath(*folders, module).is_dir()
        assert front or folders == [*path.parent.parts], f"{name} from {module}"
