"""Spoil a real table in two ways, and compare four estimates of its mean."""

import numpy as np
from scipy.stats.mstats import winsorize
from sklearn.datasets import load_diabetes

from sklearn_robust import RobustMeanBoundedCov

age, sex, bmi, pressure, *_, glucose = load_diabetes(scaled=False).data.T
columns = {
    "age": age,
    "bmi": bmi,
    "blood pressure": pressure,
    "second sex": sex == 2,  # a dummy
    "bmi over 35": bmi > 35,  # a rare one
    "glucose over 110": np.maximum(glucose - 110, 0),  # an amount that is mostly zero
}
clean = np.column_stack([*columns.values()])
(n, d), rng = clean.shape, np.random.default_rng(0)

# A code for "missing" in 4% of the cells, which is in one row of five.
planted = rng.random((n, d)) < 0.04
coded = np.where(planted, -999, clean)
robust = RobustMeanBoundedCov(epsilon=0.1, random_state=0).fit(coded)
found = robust.outlying_cells_.toarray()

print(
    f"{n} patients. Of {planted.sum()} cells of -999, {found[planted].sum()} are found,"
)
print(f"and {found[~planted].sum()} honest cells are flagged.\n")
print(f"{'':18}{'clean mean':>12}{'coded mean':>12}{'robust mean':>12}")
for name, *means in zip(
    columns, clean.mean(axis=0), coded.mean(axis=0), robust.location_, strict=True
):
    print(f"{name:18}" + "".join(f"{mean:12.3f}" for mean in means))

# Then whole rows, in which no single cell is wild.
cluster = rng.normal([85, 15, 140, 1, 0, 0], [3, 1, 3, 0, 0, 0], (n // 10, d))
tables = {"clean": clean, "codes": coded, "both": np.vstack([coded, cluster])}
methods = {
    "mean": lambda X: X.mean(axis=0),
    "median": lambda X: np.median(X, axis=0),
    "winsorized mean": lambda X: winsorize(X, 0.1, axis=0).mean(axis=0).data,
    "RobustMeanBoundedCov": lambda X: robust.fit(X).location_,
}
print(f"\nWith {len(cluster)} planted rows as well, the RMS error over the columns,")
print("in standard deviations:\n")
print(f"{'':22}" + "".join(f"{name:>10}" for name in tables))
for name, method in methods.items():
    estimates = np.array([method(X) for X in tables.values()])
    errors = (estimates - clean.mean(axis=0)) / clean.std(axis=0)
    print(f"{name:22}" + "".join(f"{e:10.3f}" for e in np.mean(errors**2, 1) ** 0.5))
