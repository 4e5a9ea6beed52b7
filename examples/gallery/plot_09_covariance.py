"""
A covariance under a hidden cluster
===================================

A tenth of the rows form a cluster at the good rows' own distance from the mean. The
true covariance is the identity, so every eigenvalue should be near 1.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.covariance import EmpiricalCovariance, MinCovDet

from sklearn_robust import RobustCovariance
from sklearn_robust.datasets import make_contaminated

X = make_contaminated(3000, 20, attack="shell", random_state=0)[0]
robust = RobustCovariance(random_state=0)
for model in EmpiricalCovariance(), MinCovDet(random_state=0), robust:
    values = np.linalg.eigvalsh(model.fit(X).covariance_)[::-1]
    plt.plot(values, "o-", label=type(model).__name__)
plt.gca().set(xlabel="principal axis", ylabel="variance")
plt.legend()
plt.show()
