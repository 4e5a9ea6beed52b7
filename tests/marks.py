"""Sweeps, of which `pytest` runs a few cases and `pytest -m slow` the others."""

import pytest

Case = type(pytest.param())


def sweep(names, values, *, every=None, **options):
    """As `parametrize`. Only the first value is quick, or one in `every` few."""
    cases = []
    for i, case in enumerate(values):
        if not isinstance(case, Case):
            case = pytest.param(case) if isinstance(names, str) else pytest.param(*case)
        if i % (every or len(values)):
            case = case._replace(marks=[*case.marks, pytest.mark.slow])
        cases.append(case)
    return pytest.mark.parametrize(names, cases, **options)
