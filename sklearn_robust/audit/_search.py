"""The search: screen every attack, try the most harmful at every size, and refine."""

import warnings
from dataclasses import dataclass
from functools import partial
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite

from .._random import make_rng
from .._rows import check_rows, naming_columns
from .._sklearn import HasMethods, Interval, StrOptions, validate_params
from .._typing import Array, Seed
from ..sdp._internal import read_only
from ._attacks import VARIATION, Attack
from ._victims import AnyAttack, Victim, make_victim

# Dense where poison is near enough to hide, and sparse where only breakdown is left.
SIZES = 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 20.0, 100.0, 1000.0
# Every attack is tried at these sizes, and the best at each of them is tried at all.
SCREENING_SIZES, N_FINALISTS = (1.0, 3.0, 6.0, 20.0), 3
# Random variations of the most harmful attack so far.
N_REFINEMENTS = 60
# A tied column has no spread to hide in, so its sizes start later and go farther.
COLUMN_SIZES = 3.0, 5.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 10_000.0
# Shares of the cells. At 20 columns, they spoil a third and two thirds of the rows.
CELL_SHARES = 0.02, 0.05


@dataclass(frozen=True, eq=False)
class WorstCase:
    """The most harmful attack that :func:`worst_case` found.

    Attributes
    ----------
    error : float
        The error under that attack, or with no poison if none hurt. A better adversary
        might do more harm, so this is a lower bound.
    clean_error : float
        The error with no poison.
    attack : str
        The family that the attack started from, in words.
    rows : ndarray of shape (n_poison, n_features)
        Its rows, in the units of X. Append them to X to repeat it, unless the estimator
        depends on its seed or on the rows' order, which the search shuffles. For the
        "cells" family, they are the whole spoiled table, which replaces X.
    targets : ndarray of shape (n_poison,) or None
        Their targets or labels, for a regressor or a classifier. For "cells", they
        replace y.
    sizes : ndarray of shape (n_sizes,)
        The sizes tried, ascending: about how many standard deviations rows were moved.
        For "cells", the shares of the cells that were replaced.
    errors : ndarray of shape (n_sizes,)
        The largest error found at each size.
    """

    error: float
    clean_error: float
    attack: str
    rows: Array
    targets: Array | None
    sizes: Array
    errors: Array


class _Trial(NamedTuple):
    error: float
    attack: Any  # of the kind that its family makes
    size: float


@validate_params(
    {
        "estimator": [HasMethods("fit"), callable],
        "X": ["array-like"],
        "y": ["array-like", None],
        "epsilon": [Interval(Real, 0, 0.5, closed="neither")],
        "family": [StrOptions({"rows", "column", "cells"})],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=False,
)
def worst_case(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    epsilon: float = 0.1,
    family: str = "rows",
    random_state: Seed = None,
) -> WorstCase:
    """Search for the poison that moves an estimate farthest.

    X is taken to be clean. By default, bad rows are added to it: smooth tails, clusters
    and, for a model, misleading targets and leverage points. If X has NaN, or the
    estimator's `nan_policy` is "omit", those rows also leave entries missing. The
    search sees only the estimator's output, and fits about 400 clones of it.

    A location's error is its distance from the mean of X, with columns standardised,
    over the largest standard deviation of those rows in any direction. A column with
    two values is divided by half its step, and not by its deviation. A model's is the
    R² or accuracy that it loses on X and y, against its own clean fit or an ordinary
    linear one, whichever is better. A covariance's is its Frobenius distance from that
    of X, after whitening by the latter. That of principal components is the share lost
    of the variance that the best ones explain in X.

    Parameters
    ----------
    estimator : estimator or callable
        A regressor, a classifier, a kind of ``EmpiricalCovariance`` or of ``PCA``, any
        other estimator that fits a ``location_``, ``mean_`` or ``center_``, or a
        function from X to an estimate of its mean. Its warnings are hidden, and poison
        that it refuses with a ValueError counts as harmless.
    X : array-like of shape (n_samples, n_features)
        The honest rows, dense and numeric. A data frame is passed on as one. For a
        location, entries may be missing: NaN, masked, None or pd.NA.
    y : array-like of shape (n_samples,), default=None
        Their targets, for a regressor or a classifier.
    epsilon : float in (0, 0.5), default=0.1
        The bad rows' share of all rows, once they are added, rounded down. The "cells"
        family ignores it.
    family : {"rows", "column", "cells"}, default="rows"
        "rows" is the search above. "column" adds copies of honest rows that are moved
        only in the feature with the most ties, in 80 fits. "cells" adds no rows, and
        replaces 2% or 5% of all cells, a regression's target included, in 10 fits: by
        -999 or 9999, by 100 times their value, or by values 300 to a million deviations
        out.
    random_state : int, RandomState instance or None, default=None
        Seeds the attacks, and any ``random_state`` of the estimator that is None.

    Returns
    -------
    result : WorstCase

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_robust.audit import worst_case
    >>> X = np.random.default_rng(0).standard_normal((900, 16))
    >>> median = worst_case(lambda X: np.median(X, axis=0), X, random_state=0)
    >>> round(median.clean_error, 1), round(median.error, 1), median.rows.shape
    (0.1, 0.6, (100, 16))
    """
    array = np.asarray(check_rows(X, finite=False, gaps="omit"), dtype=np.float64)
    with naming_columns(X, array):
        assert_all_finite(array, allow_nan=True, input_name="X")
    m = int(round(len(array) * epsilon / (1 - epsilon), 6))
    if family == "cells":
        m = 0
    elif not m:
        raise ValueError(
            f"With {len(array)} honest rows, epsilon={epsilon:g} allows no bad row. "
            "Raise `epsilon`."
        )
    rng = make_rng(random_state)
    with warnings.catch_warnings(action="ignore"):
        victim = make_victim(estimator, X, array, y, m, rng)
        trials = _trials(victim, family, rng)

    worst = max(trials, key=_harm)
    if worst.error == -np.inf:
        raise ValueError("The estimator refused every attack with a ValueError.")
    sizes = np.unique([trial.size for trial in trials])
    errors = [max(t.error for t in trials if t.size == size) for size in sizes]
    rows, targets = victim.poison(worst.attack, worst.size)
    return WorstCase(
        error=max(worst.error, victim.clean_error),
        clean_error=victim.clean_error,
        attack=worst.attack.name,
        rows=read_only(rows),
        targets=None if targets is None else read_only(targets),
        sizes=read_only(sizes),
        errors=read_only(np.maximum(errors, victim.clean_error)),
    )


def _harm(trial: _Trial) -> float:
    return trial.error


def _run(victim: Victim, attack: AnyAttack, size: float) -> _Trial:
    try:
        error = victim.error(attack, size)
    except ValueError:
        return _Trial(-np.inf, attack, size)
    return _Trial(np.inf if np.isnan(error) else error, attack, size)


def _trials(victim: Victim, family: str, rng: np.random.Generator) -> list[_Trial]:
    if family == "rows":
        return _search(victim, rng)
    # These are few enough to try at every size, and a variation would leave the family.
    grid = (
        product(victim.column_attacks(), COLUMN_SIZES)
        if family == "column"
        else product(victim.cell_attacks(rng), CELL_SHARES)
    )
    return [_run(victim, attack, size) for attack, size in grid]


def _search(victim: Victim, rng: np.random.Generator) -> list[_Trial]:
    run = partial(_run, victim)
    attacks, trials = list(victim.attacks()), []
    finalists: dict[Attack, None] = {}  # a set that keeps its order
    for size in SCREENING_SIZES:
        screened = sorted((run(attack, size) for attack in attacks), key=_harm)
        finalists |= dict.fromkeys(trial.attack for trial in screened[-N_FINALISTS:])
        trials += screened
    others = [size for size in SIZES if size not in SCREENING_SIZES]
    trials += [run(attack, size) for attack in finalists for size in others]
    if victim.takes_nan:
        leaders = dict.fromkeys(t.attack for t in sorted(trials, key=_harm)[::-1])
        for attack in list(leaders)[:N_FINALISTS]:
            trials += [run(a, size) for a in attack.blanked(rng) for size in SIZES]

    best = max(trials, key=_harm)
    for _ in range(N_REFINEMENTS):
        size = min(best.size * rng.lognormal(0, VARIATION / 2), SIZES[-1])
        best = max(best, run(best.attack.varied(rng), size), key=_harm)
    return [*trials, best, *(run(best.attack, size) for size in SIZES)]
