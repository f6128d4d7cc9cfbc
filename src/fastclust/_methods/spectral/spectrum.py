"""The smallest eigenvalues of a graph's Laplacian, and their eigenvectors."""

import math
from itertools import pairwise
from operator import itemgetter

import numpy as np

from fastclust._methods.spectral.banded import run_inverse_iteration
from fastclust._methods.spectral.chebyshev import run_chebyshev_iteration
from fastclust._methods.spectral.convergence import Eigenpairs
from fastclust._methods.spectral.graph import Components, Graph, build_indptr, invert_permutation
from fastclust._methods.spectral.lapack import compute_eigenpairs, solve_directly
from fastclust._methods.spectral.lobpcg import solve_multilevel
from fastclust._methods.spectral.multigrid import Level
from fastclust._methods.spectral.planning import Attempt, get_default_tol, plan_eigensolvers
from fastclust._methods.spectral.subspace import Subspace
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.progress import track_progress
from fastclust._runtime.threads import partition_rows

_MAX_JOINT_COMPONENTS = 24  # more are solved one by one, which keeps the block narrow


def compute_spectrum(
    graph: Graph,
    components: Components,
    masses: Array,
    n_pairs: int,
    tol: float | None,
    rng: np.random.Generator,
) -> Eigenpairs:
    """Return `n_pairs` solutions of (D - W) x = λ diag(masses) x, orthonormal under `masses`.

    The first are the indicators of the `components`, largest first, and need no solver.
    """
    n, nullity = graph.n_nodes, min(len(components.sizes), n_pairs)
    is_separable = graph.indices is not None and nullity > _MAX_JOINT_COMPONENTS
    n_blocks = 1 if nullity == n_pairs or is_separable else 7
    require_memory(8 * n * n_pairs * n_blocks, f"Computing {n_pairs:,} eigenvectors")
    tol = get_default_tol(n) if tol is None else tol
    indicator_scales = np.bincount(components.labels, masses)[:nullity] ** -0.5
    if nullity == n_pairs:
        pairs = Eigenpairs(np.zeros(n_pairs), np.empty((n, n_pairs)), True)
    elif is_separable:
        pairs = _solve_components(graph, components, masses, n_pairs, tol, rng)
    else:
        pairs = _run_eigensolvers(_ScaledProblem(graph, components, masses), n_pairs, tol, rng)
        pairs = _deflate_null_space(pairs, components.labels, masses, indicator_scales)
    is_member = components.labels[:, None] == np.arange(nullity)
    pairs.vectors[:, :nullity] = is_member * indicator_scales
    return pairs


def _deflate_null_space(
    pairs: Eigenpairs, labels: Array, masses: Array, indicator_scales: Array
) -> Eigenpairs:
    """Rotate `pairs` so that those after the null space are orthogonal to the components `labels`.

    Rounding mixes the null space with the eigenvectors of eigenvalues close to zero.
    """
    vectors, nullity = np.ascontiguousarray(pairs.vectors), len(indicator_scales)
    overlaps = np.array([np.bincount(labels, masses * x) for x in vectors.T])
    complement = np.linalg.qr(overlaps * indicator_scales, mode="complete")[0][:, nullity:]
    values = np.zeros(len(pairs.values))
    values[nullity:], rotation = compute_eigenpairs((complement.T * pairs.values) @ complement)
    rotation = complement @ rotation
    for rows in partition_rows(len(vectors), 8 * len(values) ** 2):
        vectors[rows, nullity:] = vectors[rows] @ rotation
    return Eigenpairs(values.clip(0), vectors, pairs.converged, pairs.next_value)


def _solve_components(
    graph: Graph,
    components: Components,
    masses: Array,
    n_pairs: int,
    tol: float,
    rng: np.random.Generator,
) -> Eigenpairs:
    """Solve each component of the sparse `graph` alone. The null space's columns are left zero."""
    nullity, bounds = len(components.sizes), build_indptr(components.sizes)
    order = np.argsort(components.labels, kind="stable").astype(np.int32)
    weights, indices, indptr = graph.permute(order, 1.0, np.float64).arrays
    assert indices is not None
    candidates, converged = [], True
    for start, stop in pairwise(bounds[: 1 + np.count_nonzero(components.sizes > 1)].tolist()):
        edges, nodes = slice(indptr[start], indptr[stop]), order[start:stop]
        is_edge = weights[edges] > 0  # a stored zero may point outside the component
        offsets = build_indptr(is_edge)[indptr[start : stop + 1] - indptr[start]]
        subgraph = Graph(weights[edges][is_edge], indices[edges][is_edge] - start, offsets)
        count = min(n_pairs - nullity + 2, len(nodes))
        pairs = compute_spectrum(
            subgraph, subgraph.find_components(), masses[nodes], count, tol, rng
        )
        candidates += [(pairs.values[i], nodes, pairs.vectors[:, i]) for i in range(1, count)]
        candidates = sorted(candidates, key=itemgetter(0))[: n_pairs - nullity + 1]
        converged &= pairs.converged
    values, vectors = np.zeros(n_pairs + 1), np.zeros((graph.n_nodes, n_pairs))
    for column, (value, nodes, vector) in enumerate(candidates, nullity):
        values[column] = value
        if column < n_pairs:
            vectors[nodes, column] = vector
    return Eigenpairs(values[:n_pairs], vectors, converged, float(values[n_pairs]))


class _ScaledProblem:
    """An eigenproblem with degrees and masses on one scale, and nodes in breadth-first order."""

    def __init__(self, graph: Graph, components: Components, masses: Array) -> None:
        self.graph, self.masses, self.is_sparse = graph, masses, graph.indices is not None
        self.order, self.depth = components.order, components.depth
        self.mass_unit, self.weight_unit = masses.mean(), graph.degrees.mean()
        min_degree = graph.degrees[graph.degrees > 0].min() / self.weight_unit
        self.min_mass = min(masses.min() / self.mass_unit, min_degree)

    def build_level(self, dtype: str) -> Level:
        masses = self.masses / self.mass_unit
        if not self.is_sparse:  # a dense matrix is not copied, so the masses take on its scale
            return Level(self.graph, masses * self.weight_unit, np.dtype(dtype))
        permuted = self.graph.permute(self.order, 1 / self.weight_unit, dtype)
        return Level(permuted, masses[self.order], np.dtype(dtype))

    def unscale(self, pairs: Eigenpairs, n_pairs: int) -> Eigenpairs:
        """Return the first `n_pairs` of `pairs` in the original scale and node order."""
        rows = invert_permutation(self.order) if self.is_sparse else slice(None)
        factor = math.sqrt((1 if self.is_sparse else self.weight_unit) / self.mass_unit)
        values = pairs.values * (self.weight_unit / self.mass_unit)
        vectors = np.multiply(pairs.vectors[rows, :n_pairs], factor, dtype=np.float64)
        return Eigenpairs(values[:n_pairs], vectors, pairs.converged, float(values[n_pairs]))


def _run_eigensolvers(
    problem: _ScaledProblem, n_pairs: int, tol: float, rng: np.random.Generator
) -> Eigenpairs:
    """Return the result of the first planned solver that converges, or else of the last."""
    *attempts, last = plan_eigensolvers(
        problem.graph, problem.depth, problem.min_mass, n_pairs, tol
    )
    for attempt in attempts:
        if (pairs := _run_attempt(attempt, problem, n_pairs, tol, rng)).converged:
            return pairs
    return _run_attempt(last, problem, n_pairs, tol, rng)


def _run_attempt(
    attempt: Attempt, problem: _ScaledProblem, n_pairs: int, tol: float, rng: np.random.Generator
) -> Eigenpairs:
    if attempt.solver == "direct":
        return solve_directly(problem.graph, problem.masses, n_pairs)
    level = problem.build_level(attempt.dtype)
    with track_progress("eigensolver iterations", None) as advance:
        if attempt.solver == "multigrid":
            pairs = solve_multilevel(level, n_pairs, tol, attempt.max_steps, rng, advance)
        else:
            subspace = Subspace(level, n_pairs, tol, rng, advance)
            if attempt.solver == "banded":
                run_inverse_iteration(subspace, problem.depth, attempt.max_steps)
            else:
                run_chebyshev_iteration(subspace, attempt.max_steps)
            pairs = Eigenpairs(subspace.values, subspace.vectors, subspace.converged)
    return problem.unscale(pairs, n_pairs)
