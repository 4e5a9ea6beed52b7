"""Settings for the tests and the docstrings' examples."""

import os
from importlib.util import find_spec

import pytest

# SciPy reads this when it is imported, and scikit-learn's dispatch needs it.
os.environ["SCIPY_ARRAY_API"] = "1"
# Two processes share the cores, so an idle thread must sleep and not spin.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"
# A Dask worker's profiler calls `sys._current_frames`, which can deadlock Python 3.11.
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"

# Looking for its doctests would import Flower.
collect_ignore = [] if find_spec("flwr") else ["sklearn_robust/flower.py"]


@pytest.fixture(autouse=True)
def repeatable(request, monkeypatch):
    """Seed what has no `random_state`, and what is secret unless marked `opendp`."""
    import numpy as np

    from sklearn_robust._rows import _shuffling
    from sklearn_robust.privacy import _noise

    np.random.seed(0)  # noqa: NPY002
    if not request.node.get_closest_marker("opendp"):
        sampler = _noise.NumPySampler(np.random.default_rng(0))
        monkeypatch.setattr(_noise, "OpenDPSampler", lambda: sampler)
        monkeypatch.setattr(_shuffling, "token_bytes", np.random.default_rng(1).bytes)
