"""What the models' trimmed fit costs on clean tables, for each loss."""

import warnings
from functools import partial

import numpy as np
from many_tables import whole_tables
from model_worst_cases import shortened
from report import row, table
from sklearn.metrics import accuracy_score, d2_pinball_score, d2_tweedie_score, r2_score

from sklearn_robust import RobustSCOClassifier, RobustSCORegressor

SCORES = {
    "squared_error": r2_score,
    "huber": d2_pinball_score,
    "quantile": d2_pinball_score,
    "poisson": partial(d2_tweedie_score, power=1),
    "gamma": partial(d2_tweedie_score, power=2),
    "log_loss": accuracy_score,
    "hinge": accuracy_score,
}


def lost(loss, X, y):
    """The score lost to the ordinary fit at `max_shift` 0 and 1, if y suits it."""
    kind = RobustSCORegressor
    if SCORES[loss] is accuracy_score:
        kind, y = RobustSCOClassifier, y > np.median(y)
    try:
        plain, *robust = (
            SCORES[loss](y, kind(loss=loss, random_state=0, **own).fit(X, y).predict(X))
            for own in ({"epsilon": 0}, {"max_shift": 0}, {})
        )
    except ValueError:
        return None
    return plain - np.array(robust)


def report(tables, losses=SCORES):
    table(
        "Score lost on clean tables: the median and the 90th percentile",
        *("loss", "tables", "max_shift=0", "", "the default", ""),
    )
    for loss in losses:
        found = [x for x in (lost(loss, *rows) for rows in tables) if x is not None]
        row(loss, len(found), *np.quantile(found, [0.5, 0.9], 0).T.ravel(), digits=3)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report([shortened(*rows) for rows in whole_tables(half=1)])
