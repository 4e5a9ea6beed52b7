"""The solvers against Clarabel, and their certificates against their definitions."""

import dataclasses
import tracemalloc
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from sklearn_robust import sdp
from sklearn_robust.datasets import make_contaminated
from sklearn_robust.sdp._krylov import ASSURED_SHARE, top_eigenpairs
from sklearn_robust.sdp._simplex import project

BACKENDS = ["gram", "kernel", "krylov"]
KINDS = ["normal", "mixed_norms", "low_rank", "cluster", "mixed_columns", "ties"]
# Clarabel's own accuracy on these instances.
SLACK = 1e-4


def instance(kind, seed, shape=None, spread=2.0):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n, d = shape or [(60, 6), (25, 12), (10, 14)][seed % 3]
    Y = rng.standard_normal((n, d))
    if kind == "mixed_norms":
        Y *= 10 ** rng.uniform(-spread, spread, (n, 1))
    elif kind == "low_rank":
        Y = Y[:, :2] @ rng.standard_normal((min(d, 2), d))
    elif kind == "cluster":
        Y[: n // 8, 0] += 6
    elif kind == "mixed_columns":
        Y *= 10 ** rng.uniform(-spread, spread, d)
    elif kind == "ties":
        Y = np.eye(d)[rng.integers(d, size=n)] * rng.integers(1, 3, (n, 1))
    return Y, rng.choice([0.05, 0.1, 0.25, 0.45])


def top_eigenvalue(Y, weights):
    return np.linalg.eigvalsh((Y.T * weights) @ Y)[-1]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(3))
def test_sample_weight_caps_each_row(seed, backend):
    Y, epsilon = instance("cluster", seed)
    given = np.random.default_rng(seed).exponential(size=len(Y))
    given[3] = 0
    caps = given / given.sum() / (1 - epsilon)
    weights = cp.Variable(len(Y), nonneg=True)
    top = cp.lambda_max(Y.T @ cp.diag(weights) @ Y)
    problem = cp.Problem(cp.Minimize(top), [cp.sum(weights) == 1, weights <= caps])
    best = problem.solve("CLARABEL")

    found = sdp.solve(Y, 0, epsilon, sample_weight=given, backend=backend)
    assert (found.weights <= caps * (1 + 1e-9)).all()
    assert_allclose(found.weights.sum(), 1)
    assert_allclose(found.primal_value, top_eigenvalue(Y, found.weights))
    assert found.dual_value * (1 - SLACK) <= best <= found.primal_value * (1 + SLACK)
    assert found.converged


def trimmed_mean(scores, epsilon):
    keep = round((1 - epsilon) * len(scores), 9)
    shares = np.clip(keep - np.arange(len(scores)), 0, 1)
    return shares[shares > 0] @ np.sort(scores)[shares > 0] / keep


def assert_certified(solution, Y, epsilon, tol=0.01, rtol=1e-6):
    weights, factor = solution.weights, solution.dual_factor
    assert weights.min() >= 0
    assert weights.max() <= (1 + 1e-9) / ((1 - epsilon) * len(Y))
    assert_allclose([weights.sum(), np.sum(factor**2)], 1)
    assert_allclose(solution.primal_value, top_eigenvalue(Y, weights), rtol)
    with np.errstate(over="ignore"):
        scores = np.sum((Y @ factor) ** 2, axis=1)
    assert_allclose(solution.dual_value, trimmed_mean(scores, epsilon), rtol)
    assert solution.converged
    assert solution.primal_value <= (1 + tol) * solution.dual_value


def conditioned(Y, unit):
    """Weights in units that Clarabel can resolve, and their second moment."""
    sizes = np.maximum(np.sum(Y**2, axis=1) / unit, 1)
    scaled = cp.Variable(len(Y), nonneg=True)
    rows = Y / np.sqrt(unit * sizes)[:, None]
    return cp.multiply(scaled, 1 / sizes), rows.T @ cp.diag(scaled) @ rows


@cache
def clarabel_value(kind, seed):
    Y, epsilon = instance(kind, seed)
    unit = trimmed_mean(np.sum(Y**2, axis=1), epsilon)
    weights, moment = conditioned(Y, unit)
    capped = [cp.sum(weights) == 1, weights <= 1 / ((1 - epsilon) * len(Y))]
    return unit * cp.Problem(cp.Minimize(cp.lambda_max(moment)), capped).solve(
        "CLARABEL"
    )


@cache
def clarabel_packing_value(kind, seed, rho):
    Y, epsilon = instance(kind, seed)
    weights, moment = conditioned(Y, 1 / rho)
    packed = [cp.lambda_max(moment) <= 1, weights <= 1 / ((1 - epsilon) * len(Y))]
    return cp.Problem(cp.Maximize(cp.sum(weights)), packed).solve("CLARABEL")


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_solve_brackets_clarabel(kind, seed, backend):
    Y, epsilon = instance(kind, seed)
    center = np.linspace(-1, 1, Y.shape[1])
    solution = sdp.solve(Y + center, center, epsilon, backend=backend, random_state=0)
    assert_certified(solution, Y, epsilon)
    optimum = clarabel_value(kind, seed)
    assert solution.dual_value <= optimum * (1 + SLACK)
    assert solution.primal_value >= optimum * (1 - SLACK)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("seed", "tightness"), [(0, 0.3), (1, 1.0), (2, 20.0)])
@pytest.mark.parametrize("kind", KINDS)
def test_packing_is_feasible_and_brackets_clarabel(kind, seed, tightness, backend):
    Y, epsilon = instance(kind, seed)
    rho, keep = tightness / clarabel_value(kind, seed), (1 - epsilon) * len(Y)
    solution = sdp.solve_packing(Y, 0, epsilon, rho, backend=backend, random_state=0)

    assert solution.weights.min() >= 0
    assert solution.weights.max() <= (1 + 1e-9) / keep
    assert rho * top_eigenvalue(Y, solution.weights) <= 1 + 1e-6
    cover = rho * np.sum((Y @ solution.dual_factor) ** 2, axis=1)
    assert solution.dual_slack.min() >= 0
    assert (cover + keep * solution.dual_slack).min() >= 1 - 1e-9
    assert_allclose(solution.primal_value, solution.weights.sum())
    cost = np.sum(solution.dual_factor**2) + solution.dual_slack.sum()
    assert_allclose(solution.dual_value, cost)

    assert solution.converged
    assert solution.dual_value <= 1.01 * solution.primal_value
    optimum = clarabel_packing_value(kind, seed, rho)
    assert solution.primal_value <= optimum * (1 + SLACK)
    assert solution.dual_value >= optimum * (1 - SLACK)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (40, 150), (300, 40), (200, 2)])
@pytest.mark.parametrize("kind", KINDS)
def test_converges_over_sixteen_orders_of_magnitude(kind, shape, backend):
    Y, epsilon = instance(kind, 7, shape, spread=8)
    solution = sdp.solve(Y, 0, epsilon, backend=backend, random_state=0)
    assert_certified(solution, Y, epsilon)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("unit", [1e-150, 1, 1e150])
def test_any_unit_and_a_row_at_1e300(unit, backend):
    Y = instance("cluster", 0, (100, 40))[0] * unit
    Y[-1] = 1e300
    solution = sdp.solve(Y, 0, 0.1, backend=backend, random_state=0)
    assert_certified(solution, Y, 0.1)


@pytest.mark.parametrize("unit", [1e-30, 1e19, 1e100])
def test_packing_converges_when_almost_nothing_or_everything_fits(unit):
    for seed in range(9):
        Y = instance("normal", seed, (5, 2))[0] * unit
        assert sdp.solve_packing(Y, 0, 0.1, 100.0).converged
    with pytest.raises(ValueError, match="overflows"):
        sdp.solve_packing(Y / unit * 1e200, 0, 0.1, 1.0)


def test_orthogonal_rows_have_a_closed_form():
    # Weights in inverse proportion to the squared lengths level the spectrum.
    squares = np.linspace(1, 1.5, 20)
    solution = sdp.solve(np.diag(np.sqrt(squares)), 0, 0.4, tol=1e-4)
    assert_allclose(solution.primal_value, 1 / np.sum(1 / squares), rtol=1e-4)


def test_zero_epsilon_and_zero_rows():
    Y = instance("normal", 0)[0]
    assert_allclose(sdp.solve(Y, 0, 0.0).weights, 1 / len(Y))
    Y[5:] = 0
    assert_certified(sdp.solve(Y, 0, 0.1), Y, 0.1)


def test_float32():
    Y = instance("cluster", 0, (400, 60))[0].astype(np.float32)
    assert_certified(sdp.solve(Y, 0, 0.2), Y.astype(float), 0.2, rtol=1e-4)


@pytest.mark.slow
def test_large_instance_forms_no_square_matrix():
    X, mean, _ = make_contaminated(2000, 2000, 0.1, random_state=0)
    tracemalloc.start()
    solution = sdp.solve(X, mean, 0.1, tol=0.05, n_jobs=2, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_certified(solution, X - mean, 0.1, tol=0.05)
    assert peak < 0.75 * X.nbytes


@pytest.mark.parametrize("solver", [sdp.solve, sdp.solve_packing])
def test_running_out_of_iterations_warns_and_stays_feasible(solver):
    Y = instance("normal", 0)[0]
    args = (Y, 0, 0.25) if solver is sdp.solve else (Y, 0, 0.25, 1.0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        solution = solver(*args, tol=1e-6, max_iter=3)
    assert not solution.converged
    assert solution.n_iter == 3
    assert solution.weights.max() <= (1 + 1e-9) / (0.75 * len(Y))


def test_result_is_frozen():
    solution = sdp.solve(np.eye(3), 0, 0.1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        solution.primal_value = 0
    with pytest.raises(ValueError, match="read-only"):
        solution.weights[0] = 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"center": [0, 0]}, "center"),
        ({"center": np.nan}, "center"),
        ({"epsilon": 1.0}, "epsilon"),
        ({"backend": "fast"}, "backend"),
        ({"X": np.full((3, 3), np.inf)}, "infinity"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        sdp.solve(**{"X": np.eye(3), "center": 0, "epsilon": 0.1, **change})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_krylov_finds_one_eigenvalue_hidden_in_thousands(seed):
    # Just high enough that missing it would break the assurance.
    values = np.append(np.linspace(0, 0.99 * ASSURED_SHARE, 20000), 1)
    start = np.random.default_rng(seed).standard_normal((8, len(values)))
    found, _, assured = top_eigenpairs(
        lambda V: V * values, start, rtol=1, above=np.inf
    )
    assert assured
    assert ASSURED_SHARE <= found[0] <= 1 + 1e-12


@pytest.mark.parametrize("keep", [1, 7.3, 12, 20])
def test_projection_minimises_kl_divergence(keep):
    prior = np.random.default_rng(0).lognormal(sigma=2, size=20)
    weights = cp.Variable(20)
    divergence = cp.Minimize(cp.sum(cp.rel_entr(weights, prior)))
    cp.Problem(divergence, [cp.sum(weights) == 1, weights <= 1 / keep]).solve(
        "CLARABEL"
    )
    assert_allclose(project(np.log(prior), keep), weights.value, atol=1e-4)
