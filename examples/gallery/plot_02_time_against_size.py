"""
Time against size
=================

The robust mean's time grows in step with the number of entries, as the median's does.
"""

from functools import partial
from timeit import repeat

import matplotlib.pyplot as plt
import numpy as np

from sklearn_robust import RobustMeanBoundedCov
from sklearn_robust.datasets import make_contaminated

sizes = [5_000, 15_000, 50_000, 150_000]
tables = [make_contaminated(n, 100, random_state=0)[0] for n in sizes]
methods = {
    "np.median": partial(np.median, axis=0),
    "robust mean": RobustMeanBoundedCov().fit,
}

_, ax = plt.subplots(layout="constrained")
for name, method in methods.items():
    seconds = [min(repeat(partial(method, X), number=1, repeat=3)) for X in tables]
    ax.loglog(sizes, seconds, "o-", label=name)
ax.set(xlabel="rows of 100 columns", ylabel="seconds")
ax.legend()
plt.show()
