"""What a stored budget adds to the time of a fit to 20,000 rows of 20 columns."""

from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
from report import row, table

from sklearn_robust import PrivateHeavyTailedMean, PrivateSCORegressor
from sklearn_robust.privacy import PrivacyBudget
from sklearn_robust.privacy._accounting import Cost

X = np.random.default_rng(0).standard_normal((20_000, 20))
MEAN, REGRESSOR, RUNS = PrivateHeavyTailedMean(), PrivateSCORegressor(), 20


def milliseconds(run):
    return 1e3 * np.median(repeat(run, number=1, repeat=RUNS))


def charge():
    """All that a fit does with its budget, which is too little to time within one."""
    budget._check(Cost(0.01))
    budget._charge(Cost(0.01), "row", "a fit", REGRESSOR.get_params())


fits = [milliseconds(lambda e=e: e.fit(X, X[:, 0])) for e in (MEAN, REGRESSOR)]
table("A charge", "earlier charges", "ms", "% of a mean", "% of a regression")
with TemporaryDirectory() as folder:
    budget = PrivacyBudget(100.0, path=Path(folder, "budget.db"))
    for earlier in 0, 100, 300:
        for _ in range(earlier - budget.n_fits):
            charge()
        took = milliseconds(charge)
        row(str(earlier), took, *(100 * took / fit for fit in fits))
