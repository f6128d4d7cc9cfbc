import signal
import threading
from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclust._methods.spectral import SpectralOptions, lapack, planning, spectrum
from fastclust._methods.spectral.embedding import compute_embedding
from fastclust._methods.spectral.graph import Graph
from fastclust._methods.spectral.planning import Attempt, force_eigensolver
from oracles.spectral import build_laplacian, to_dense

N = 360


def build_graph(sources, destinations, weights=1.0):
    W = sparse.coo_matrix((np.broadcast_to(weights, len(sources)), (sources, destinations)), (N, N))
    return (W + W.T).tocsr()


@cache
def make_graphs():
    rng, nodes = np.random.default_rng(0), np.arange(1, N)
    squares = cdist(*[rng.normal(size=(N, 2))] * 2, "sqeuclidean")
    grid = (
        np.r_[nodes[nodes % 18 > 0], nodes[17:]],
        np.r_[nodes[nodes % 18 > 0] - 1, nodes[17:] - 18],
    )
    connected = nodes[~np.isin(nodes, [1, 3, 8])]
    return {
        "path": build_graph(nodes, nodes - 1),
        "grid": build_graph(*grid),
        "star": build_graph(nodes, 0 * nodes),
        "binary tree": build_graph(nodes, (nodes - 1) // 2),
        "expander": build_graph(np.tile(nodes, 3), rng.integers(N, size=3 * N - 3)),
        "uneven weights": build_graph(*grid, 10 ** rng.uniform(-6, 0, len(grid[0]))),
        "extreme weights": build_graph(*grid, 10 ** rng.uniform(-300, 0, len(grid[0]))),
        "components": build_graph(connected, connected - 1),
        "complete": np.ones((N, N)),
        "kernel": np.exp(-squares),
        "float32 kernel": np.exp(-squares).astype("f4"),
        "narrow kernel": np.exp(-200 * squares),
        "wide kernel": np.exp(-1e-4 * squares),
    }


@pytest.fixture(params=["planned", "multigrid"])
def solver(request):
    with nullcontext() if request.param == "planned" else force_eigensolver(request.param):
        yield


@cache
def compute_eigenvalues(name, kind):
    return np.linalg.eigvalsh(build_laplacian(make_graphs()[name], kind))


def embed_graph(W, count, seed=0, **options):
    return compute_embedding(W, count, SpectralOptions(**options), np.random.default_rng(seed))


@pytest.mark.parametrize("kind", ["random_walk", "unnormalized"])
@pytest.mark.parametrize(
    ("count", "tol", "error"), [(2, "auto", 1e-6), (19, "auto", 1e-6), (6, 1e-2, 1e-3)]
)
@pytest.mark.parametrize("name", make_graphs())
def test_eigenvalues_match_a_dense_solver(simd, solver, name, count, tol, error, kind):
    actual = embed_graph(make_graphs()[name], count, laplacian=kind, eigen_tol=tol)
    values = compute_eigenvalues(name, kind)[:count]
    assert actual.converged
    np.testing.assert_allclose(actual.values, values, atol=error * values[-1] + 1e-11, rtol=0)


@pytest.mark.parametrize("size", [40, N])
@pytest.mark.parametrize("name", ["grid", "kernel", "wide kernel", "components"])
def test_vectors_are_orthonormal_solutions(simd, solver, name, size):
    W = make_graphs()[name][:size, :size]
    actual = embed_graph(W if sparse.issparse(W) else W.copy(), 6, eigen_tol=1e-7)
    degrees = to_dense(W).sum(axis=1, keepdims=True)
    masses = np.where(degrees > 0, degrees, degrees.mean())
    X = actual.vectors
    np.testing.assert_allclose(X.T @ (masses * X), np.eye(6), atol=1e-9)
    residuals = (build_laplacian(W, "unnormalized") @ X - masses * X * actual.values) / np.sqrt(
        masses
    )
    assert np.linalg.norm(residuals, axis=0).max() < 1e-6


@pytest.mark.parametrize("name", ["grid", "expander", "kernel", "path", "components"])
def test_filters_alone_solve_small_regular_graphs(simd, monkeypatch, name):
    monkeypatch.delattr(spectrum, "solve_multilevel")
    monkeypatch.delattr(spectrum, "solve_directly")
    values = compute_eigenvalues(name, "random_walk")[:6]
    np.testing.assert_allclose(
        embed_graph(make_graphs()[name], 6).values, values, atol=1e-7 * values[-1]
    )


@pytest.mark.parametrize("seed", range(8))
def test_clustered_eigenvalues_are_resolved(solver, seed):
    W = make_graphs()["wide kernel"]
    values = np.linalg.eigvalsh(build_laplacian(W, "symmetric"))[:4]
    errors = embed_graph(W, 3, seed, eigen_tol=1e-2).values - values[:3]
    assert np.abs(errors).max() < 1e-3 * (values[3] - values[2])


@pytest.mark.parametrize("factor", [1e-310, 1e-100, 1e300])
@pytest.mark.parametrize("name", ["grid", "complete"])
def test_the_weights_scale_does_not_matter(name, factor):
    W = make_graphs()[name]
    np.testing.assert_allclose(
        embed_graph(W * factor, 4).values, embed_graph(W, 4).values, rtol=1e-6
    )


@pytest.mark.parametrize("n", [60, 400])
def test_an_outliers_entries_stay_near_its_neighbors(solver, n):
    x = np.r_[np.linspace(0, 5, n), 25][:, None]
    vectors = embed_graph(np.exp(-cdist(x, x, "sqeuclidean")), 2).vectors
    np.testing.assert_allclose(vectors[-1], vectors[-2], rtol=0.2)


def test_a_weakly_attached_clique_is_found_beside_a_large_graph():
    side, bridge_weights = 150, np.array([1e-5, 2e-5])
    line = sparse.diags([1.0, 1.0], [-1, 1], (side, side))
    W = sparse.block_diag([sparse.kronsum(line, line), *[np.ones((4, 4))] * 2]).tolil()
    for clique, weight in enumerate(bridge_weights):
        ends = 5000 * (clique + 1), side**2 + 4 * clique
        W[ends] = W[ends[::-1]] = weight
    np.testing.assert_allclose(embed_graph(W.tocsr(), 3).values[1:], bridge_weights / 12, rtol=0.01)


@pytest.mark.parametrize(("name", "count"), [("grid", 6), ("kernel", 6), ("grid", 100)])
def test_the_interruptible_solvers_give_the_same_eigenvalues(monkeypatch, solver, name, count):
    monkeypatch.setattr(lapack, "MAX_INLINE_SIZE", 0)
    expected = compute_eigenvalues(name, "random_walk")[:count]
    np.testing.assert_allclose(embed_graph(make_graphs()[name], count).values, expected, atol=1e-7)


@pytest.mark.usefixtures("default_sigint_handler")
def test_an_interrupt_does_not_wait_for_lapack(monkeypatch):
    released, returned = threading.Event(), threading.Event()

    def block_until_released(matrix):
        assert threading.current_thread() is not threading.main_thread()
        signal.raise_signal(signal.SIGINT)
        released.wait(timeout=30)
        returned.set()

    monkeypatch.setattr(lapack, "MAX_INLINE_SIZE", 0)
    monkeypatch.setattr(np.linalg, "eigh", block_until_released)
    with pytest.raises(KeyboardInterrupt):
        embed_graph(make_graphs()["grid"], 100)
    assert not returned.is_set()
    released.set()


@pytest.mark.parametrize("kind", ["random_walk", "unnormalized"])
@pytest.mark.parametrize("count", [33, 70])
def test_many_components_are_solved_separately(count, kind):
    rng = np.random.default_rng(0)
    blocks = [rng.random((size, size)) ** 9 for size in [1, 2, 170, *rng.integers(3, 9, 27)]]
    W = sparse.block_diag([sparse.coo_array(block + block.T) for block in blocks], format="csr")
    order = rng.permutation(W.shape[0])
    W = W[order][:, order]
    actual, expected = (
        embed_graph(W, count, laplacian=kind),
        np.linalg.eigvalsh(build_laplacian(W, kind)),
    )
    np.testing.assert_allclose(actual.values, expected[:count], atol=1e-7)
    assert actual.next_value == pytest.approx(expected[count], abs=1e-7)
    X = actual.vectors
    energies = X.T @ build_laplacian(W, "unnormalized") @ X
    np.testing.assert_allclose(energies, np.diag(expected[:count]), atol=1e-6)


def test_reaching_the_iteration_limit_is_reported(monkeypatch):
    plan = [Attempt("chebyshev", 12), Attempt("multigrid", 2)]
    monkeypatch.setattr(spectrum, "plan_eigensolvers", lambda *_: plan)
    assert not embed_graph(make_graphs()["expander"], 4).converged


@pytest.fixture
def attempts(monkeypatch):
    """Record the solver of each attempt."""
    solvers, run_attempt = [], spectrum._run_attempt

    def record_attempt(attempt, *arguments):
        solvers.append(attempt.solver)
        return run_attempt(attempt, *arguments)

    monkeypatch.setattr(spectrum, "_run_attempt", record_attempt)
    return solvers


@pytest.mark.parametrize(
    ("solver_name", "name"),
    [
        ("direct", "grid"),
        ("direct", "kernel"),
        ("banded", "path"),
        ("banded", "grid"),
        ("chebyshev", "expander"),
        ("chebyshev", "kernel"),
        ("multigrid", "path"),
        ("multigrid", "kernel"),
    ],
)
def test_a_forced_solver_runs_alone(simd, attempts, solver_name, name):
    with force_eigensolver(solver_name):
        actual = embed_graph(make_graphs()[name], 6)
    expected = compute_eigenvalues(name, "random_walk")[:6]
    assert attempts == [solver_name]
    assert actual.converged
    np.testing.assert_allclose(actual.values, expected, atol=1e-6 * expected[-1])


@pytest.mark.parametrize("name", ["kernel", "star"])
def test_the_banded_solver_does_not_converge_without_a_narrow_band(name):
    with force_eigensolver("banded"):
        assert not embed_graph(make_graphs()[name], 6).converged
    assert embed_graph(make_graphs()[name], 6).converged


@pytest.mark.parametrize(
    ("gamma", "count", "expected_attempts"),
    [(0.5, 3, ["chebyshev"]), (0.01, 16, ["chebyshev", "direct"]), (0.5, 60, ["direct"])],
)
def test_a_kernel_beyond_its_numerical_rank_is_solved_directly(
    attempts, gamma, count, expected_attempts
):
    X = np.random.default_rng(0).normal(size=(600, 2))
    W = np.exp(-gamma * cdist(X, X, "sqeuclidean"))
    actual = embed_graph(W, count)
    expected = np.linalg.eigvalsh(build_laplacian(W, "symmetric"))[:count]
    assert attempts == expected_attempts
    np.testing.assert_allclose(actual.values, expected, atol=1e-7)


def test_multigrid_on_a_dense_graph_is_limited_unless_memory_is_short(monkeypatch):
    n = 3000
    graph = Graph(np.broadcast_to(1.0, n * n), None, np.arange(n + 1) * n)
    _, multigrid, last = planning.plan_eigensolvers(graph, 2, 1.0, 10, 1e-4)
    assert (multigrid.solver, last.solver) == ("multigrid", "direct")
    assert multigrid.max_steps < 200
    monkeypatch.setattr(planning, "fits_in_memory", lambda _: False)
    assert planning.plan_eigensolvers(graph, 2, 1.0, 200, 1e-4)[-1] == Attempt("multigrid", 500)
