"""The private estimators under poison, at ε = 1 and δ = 1e-6, with no bounds given."""

from functools import partial

import numpy as np
from report import row, seconds, table
from sklearn.linear_model import LinearRegression
from tables import model_tables, splits

from sklearn_robust import PrivateHeavyTailedMean, PrivateSCORegressor
from sklearn_robust.datasets import add_leverage_poison, make_contaminated

SEEDS = range(5)
SHAPES = (100000, 20), (100000, 50), (200000, 100)


def errors(shape, attack, seed):
    """With the filter and without it, and then the oracle's."""
    share = 0 if attack == "clean" else 0.1
    X, mean, good = make_contaminated(
        *shape, share, attack=attack if share else "far", random_state=seed
    )
    fits = (PrivateHeavyTailedMean(contamination=c).fit(X).location_ for c in (0.1, 0))
    return [np.linalg.norm(found - mean) for found in (*fits, X[good].mean(axis=0))]


def on_means():
    attacks = "shell", "far", "shift", "many", "ladder", "clean"
    table("Error over the oracle's: with the filter (and without)", "shape", *attacks)
    for shape in SHAPES:
        cells = []
        for attack in attacks:
            *ours, oracle = np.median([errors(shape, attack, s) for s in SEEDS], axis=0)
            cells.append("{:.2f} ({:.3g})".format(*np.divide(ours, oracle)))
        row("{}×{}".format(*shape), *cells)


def on_sources():
    sources, results = np.arange(40).repeat(2500), []
    for seed in SEEDS:
        X = np.random.default_rng(seed).standard_normal((len(sources), 20))
        X[sources < 4] += 3 / np.sqrt(20)
        pooled = PrivateHeavyTailedMean().fit(X)
        ours = PrivateHeavyTailedMean().fit(X, sources=sources)
        out = np.array(list(ours.source_weights_.values())) < 0.5
        ratio = np.linalg.norm(ours.location_) / np.linalg.norm(pooled.location_)
        results.append([out[:4].sum(), out[4:].sum(), ratio])
    table(
        "40 sources of 2500×20, of which 4 are shifted by a length of 3",
        *("fewest found", "most wrongly distrusted", "error over the pooled fit's"),
    )
    found, wrong, ratios = np.transpose(results)
    row(int(found.min()), int(wrong.max()), np.median(ratios))


def on_regression():
    table(
        "Test R² lost to clean least squares, under the worst 10% leverage poison",
        *("table", "with the filter", "without", "with it, on clean rows"),
    )
    tables = model_tables()
    for name in "diamonds", "flights":
        train, test = splits(*tables[name])[0]
        best = LinearRegression().fit(*train).score(*test)

        def lost(contamination, rows, test=test, best=best):
            model = PrivateSCORegressor(contamination=contamination)
            return best - np.median([model.fit(*rows).score(*test) for _ in SEEDS])

        attacks = [
            add_leverage_poison(*train, offset=s, random_state=0)
            for s in (0.5, 1, 2, 4)
        ]
        worst = [max(lost(c, rows) for rows in attacks) for c in (0.1, 0)]
        row(name, *worst, lost(0.1, train), digits=3)


def speed():
    table(
        "Time with the filter over time without",
        *("shape", "mean, shell", "mean, many", "regressor"),
    )
    for shape in SHAPES:
        shell, many = (
            make_contaminated(*shape, attack=a)[0] for a in ("shell", "many")
        )
        jobs = [
            (PrivateHeavyTailedMean, [shell]),
            (PrivateHeavyTailedMean, [many]),
            (PrivateSCORegressor, [shell[:, 1:], shell[:, 0]]),
        ]
        times = [
            seconds(*(partial(kind(contamination=c).fit, *data) for c in (0.1, 0)))
            for kind, data in jobs
        ]
        row("{}×{}".format(*shape), *(ours / plain for ours, plain in times))


if __name__ == "__main__":
    on_means()
    on_sources()
    on_regression()
    speed()
