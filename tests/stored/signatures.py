"""The public names of a release, and the calls that they take."""

import inspect
import json
from importlib import import_module

import sklearn_robust


def members(module):
    """Each public function, class, method and property that the project defines."""
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}:{name}"
        if inspect.ismodule(value):
            yield from members(value)
            continue
        yield path, value
        bases = getattr(value, "__mro__", ())
        own = (base for base in bases if base.__module__.startswith("sklearn_robust"))
        for member in sorted({member for base in own for member in vars(base)}):
            if not member.startswith(("_", "set_")):
                yield f"{path}.{member}", getattr(value, member)


def calls(value):
    """The names that can be given by position, by keyword alone, and must be given."""
    if not callable(value) or Exception in getattr(value, "__mro__", ()):
        return None
    parameters = inspect.signature(value).parameters.values()
    positional = [p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    named = [p for p in parameters if p.kind == p.KEYWORD_ONLY]
    required = [p for p in positional + named if p.default is p.empty]
    return [[p.name for p in group] for group in (positional, named, required)]


def write_signatures(folder):
    found = [*members(sklearn_robust), *members(import_module("sklearn_robust.plot"))]
    lines = (f"{json.dumps(path)}: {json.dumps(calls(value))}" for path, value in found)
    with (folder / f"{sklearn_robust.__version__}.json").open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
