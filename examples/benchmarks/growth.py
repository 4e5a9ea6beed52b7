"""How time and memory grow with ten times the rows, or ten times the columns."""

import warnings
from functools import partial

import numpy as np
from report import peak_bytes, row, seconds, table
from sklearn.linear_model import Ridge

import sklearn_robust as robust
from sklearn_robust.datasets import make_contaminated

SEARCH = robust.PrivateSearchCV(
    robust.PrivateSCORegressor(), {"alpha": [0, 0.1, 1, 10]}
)
# Each job takes the rows and a target, and has a usual shape.
JOBS = {
    "RobustCovariance": (robust.RobustCovariance().fit, 20000, 20),
    "RobustPCA": (robust.RobustPCA(5).fit, 5000, 200),
    "find_subgroups": (lambda X, _: robust.find_subgroups(X), 2000, 384),
    "robust_mean": (lambda X, _: robust.robust_mean(X), 100, 100000),
    "Reweighted(Ridge())": (robust.Reweighted(Ridge()).fit, 20000, 20),
    "private_group_means": (
        lambda X, y: robust.private_group_means(X, y > 0, keys=[False, True]),
        100000,
        5,
    ),
    "PrivateSearchCV": (SEARCH.fit, 30000, 10),
}


def cost(job, n, d):
    """Seconds and peak bytes, on rows with a planted cluster."""
    X = make_contaminated(n, d, random_state=0)[0]
    call = partial(job, X, X[:, 0] + np.random.default_rng(0).standard_normal(n))
    return np.array([seconds(call, budget=1)[0], peak_bytes(call)])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table(
        "Time and memory, over those at the usual shape",
        *("job", "usual shape", "seconds", "10× rows: time", "memory"),
        *("10× columns: time", "memory"),
    )
    for name, (job, n, d) in JOBS.items():
        usual = cost(job, n, d)
        ratios = np.ravel([cost(job, 10 * n, d), cost(job, n, 10 * d)] / usual)
        row(name, f"{n}×{d}", f"{usual[0]:.2f}", *ratios, digits=1)
