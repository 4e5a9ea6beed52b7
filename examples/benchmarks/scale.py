"""Time, memory and passes for sparse, memory-mapped and Dask input, at two sizes."""

import compileall
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import numpy as np
from report import peak_bytes, row, seconds, table, timed
from scipy import sparse

import sklearn_robust
from sklearn_robust import RobustMeanBoundedCov
from sklearn_robust._rows._blocks import Blocks
from sklearn_robust.datasets import make_contaminated

MODEL = RobustMeanBoundedCov(random_state=0)


def planted_sparse(n, d, per_row=40):
    """The first 5% of the rows share ten columns, where they are near 3."""
    rng = np.random.default_rng(0)
    columns = rng.integers(10, d, size=(n, per_row), dtype=np.int32)
    columns[: n // 20, :10] = np.arange(10)
    values = rng.standard_normal(columns.shape) + 3 * (columns < 10)
    starts = np.arange(0, columns.size + 1, per_row, dtype=np.int32)
    X = sparse.csr_array((values.ravel(), columns.ravel(), starts), (n, d))
    X.sum_duplicates()
    return X


def on_sparse():
    table(
        "Sparse, with 40 non-zeros a row",
        *("shape", "seconds", "over one XᵀXv", "MB", "poison out", "others out"),
    )
    for n, d in (20_000, 10_000), (200_000, 100_000):
        X = planted_sparse(n, d)
        (pair,) = seconds(lambda X=X: X.T @ (X @ np.ones(X.shape[1])), budget=1)
        time = timed(partial(MODEL.fit, X))[1]
        removed = [1 - part.mean() for part in np.split(MODEL.support_, [n // 20])]
        megabytes = round(peak_bytes(partial(MODEL.fit, X)) / 1e6)
        row(f"{n}×{d}", time, round(time / pair), megabytes, *removed, digits=3)


def passes(X):
    """How many times over a fit reads the entries of X."""
    read, sizes = Blocks._read, []

    def counted(self, rows, columns):
        block = read(self, rows, columns)
        sizes.append(block.size)
        return block

    with patch.object(Blocks, "_read", counted):
        MODEL.fit(X)
    return sum(sizes) / X.size


def on_files(folder):
    table(
        "A float32 file of 1000 columns",
        *("GB", "rows", "seconds", "MB allocated", "passes", "poison out"),
    )
    rng = np.random.default_rng(0)
    for n_chunks, repeated in (4, False), (40, False), (40, True):
        with (folder / "X").open("wb") as file:
            for i in range(n_chunks):
                if not (i and repeated):
                    chunk = rng.standard_normal((50_000, 1000), dtype=np.float32)
                    chunk[::10] = 0.3 * chunk[::10] + 0.95  # as long as the good rows
                chunk.tofile(file)
        X = np.memmap(folder / "X", np.float32, "r").reshape(-1, 1000)
        count, time = timed(partial(passes, X))
        megabytes = round(peak_bytes(partial(MODEL.fit, X)) / 1e6)
        kind = "each 40 times" if repeated else "distinct"
        row(
            X.nbytes / 1e9,
            kind,
            time,
            megabytes,
            count,
            1 - MODEL.support_[::10].mean(),
        )


def on_dask():
    table(
        "Dask's threaded scheduler, in 8 chunks",
        *("shape", "seconds", "over NumPy's", "MB"),
    )
    for n in 100_000, 1_000_000:
        X = make_contaminated(n, 100, random_state=0)[0]
        lazy = da.from_array(X, (n // 8, -1)).persist()
        ours, plain = seconds(partial(MODEL.fit, lazy), partial(MODEL.fit, X))
        row(
            f"{n}×100",
            ours,
            ours / plain,
            round(peak_bytes(partial(MODEL.fit, lazy)) / 1e6),
        )


def import_time():
    # An installed package has its bytecode, which a checkout may lack.
    compileall.compile_dir(Path(sklearn_robust.__file__).parent, quiet=1)
    code = (
        "import time, sklearn; start = time.time(); "
        "import sklearn_robust; print(time.time() - start)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code]) for _ in range(5)]
    table("Import", "seconds after scikit-learn's")
    row(np.median([float(run) for run in runs]))


if __name__ == "__main__":
    on_sparse()
    with tempfile.TemporaryDirectory() as folder:
        on_files(Path(folder))
    on_dask()
    import_time()
