"""The choice of eigensolver, from the graph's size, density and breadth-first depth."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from fastclust._kernels.spectral import eigenblocks
from fastclust._methods.spectral.graph import Graph
from fastclust._methods.spectral.lapack import DIRECT_BYTES, MAX_INLINE_SIZE
from fastclust._runtime.memory import fits_in_memory
from fastclust._runtime.options import check_choice

EIGENSOLVERS = ("direct", "banded", "chebyshev", "multigrid")

_MAX_TIGHT_NODES = 5000
_TIGHT_TOL, _LOOSE_TOL = 1e-4, 1e-2
_MAX_ITER = 500

# Up to so many nodes, or nodes per eigenpair, the direct solver beats the filters, and multigrid.
_FILTER_CROSSOVER, _FILTER_CROSSOVER_PER_PAIR = 150, 4
_MULTIGRID_CROSSOVER, _MULTIGRID_CROSSOVER_PER_PAIR = 320, 8
_CROSSOVER_MARGIN = 40
# Masses and degrees below these fractions of their means are lost to rounding.
_MIN_FILTER_MASS, _MIN_FLOAT32_MASS = 1e-10, 1e-15

# Sparse graphs. Costs are in products of the Laplacian with a block.
_MAX_FILTER_EDGES = 2**19
_TIGHT_MULTIGRID_COST, _LOOSE_MULTIGRID_COST = 400, 80
_PRODUCTS_PER_LEVEL = 1.5  # times -log(tol) / sqrt(block_size)
_MAX_BANDED_LEVEL_SIZE = 24  # mean number of nodes in a breadth-first level
_MIN_BANDED_DEPTH = 4  # times block_size
_BANDED_ROUNDS = 8

# Dense graphs, in the same unit.
_DENSE_MULTIGRID_COST = 40
_MIN_DENSE_FILTER_COST, _MAX_DENSE_FILTER_COST = 12, 30  # it rises by one for every two columns
_LOBPCG_ITERATION_COST, _MIN_LOBPCG_ITER = 4, 15
# Times n_nodes / block_size. Above MAX_INLINE_SIZE, LAPACK computes all eigenvectors.
_PARTIAL_DIRECT_COST, _FULL_DIRECT_COST = 1.2, 2.4
_MAX_DIRECT_NODES = 10_000

_forced_solver: ContextVar[str | None] = ContextVar("fastclust_eigensolver", default=None)


@dataclass(frozen=True)
class Attempt:
    """One of `EIGENSOLVERS`. `max_steps` limits its rounds, products or iterations."""

    solver: str
    max_steps: int = 0
    dtype: str = "float64"


@contextmanager
def force_eigensolver(solver: str) -> Iterator[None]:
    """Use only `solver`, converged or not, on every graph large enough for a block of vectors."""
    check_choice(solver, "solver", EIGENSOLVERS)
    token = _forced_solver.set(solver)
    try:
        yield
    finally:
        _forced_solver.reset(token)


def get_default_tol(n_nodes: int) -> float:
    return _TIGHT_TOL if n_nodes <= _MAX_TIGHT_NODES else _LOOSE_TOL


def compute_filter_block_size(n_pairs: int) -> int:
    """Return the block size for `n_pairs`; extra vectors widen the gap that a filter resolves."""
    return eigenblocks.PANEL_SIZE * math.ceil((1.4 * n_pairs + 1) / eigenblocks.PANEL_SIZE)


def plan_eigensolvers(
    graph: Graph, depth: int, min_mass: float, n_pairs: int, tol: float
) -> list[Attempt]:
    """Return the solvers to try for `n_pairs` eigenpairs of `graph`, until one converges.

    `depth` counts the breadth-first levels. `min_mass` is the smallest mass or degree, relative to
    the mean. An attempt is limited to about the cost of the next.
    """
    n_nodes, is_sparse = graph.n_nodes, graph.indices is not None
    block_size, direct = compute_filter_block_size(n_pairs), Attempt("direct")
    if n_nodes <= _FILTER_CROSSOVER_PER_PAIR * n_pairs + _CROSSOVER_MARGIN:
        return [direct]

    is_loose = tol >= _LOOSE_TOL
    is_float32 = is_sparse and is_loose and min_mass > _MIN_FLOAT32_MASS
    multigrid = Attempt("multigrid", _MAX_ITER, "float32" if is_float32 else "float64")
    sparse_cost = _LOOSE_MULTIGRID_COST if is_loose else _TIGHT_MULTIGRID_COST
    chebyshev = Attempt("chebyshev", sparse_cost if is_sparse else _DENSE_MULTIGRID_COST)
    banded = Attempt("banded", _BANDED_ROUNDS)
    if solver := _forced_solver.get():
        return [one for one in (direct, banded, chebyshev, multigrid) if one.solver == solver]
    if n_nodes <= _FILTER_CROSSOVER:
        return [direct]

    filters, fallbacks = [], [multigrid]
    if not is_sparse:
        filters = [chebyshev]
        if n_nodes <= _MAX_DIRECT_NODES and fits_in_memory(DIRECT_BYTES * n_nodes**2):
            factor = _PARTIAL_DIRECT_COST if n_nodes <= MAX_INLINE_SIZE else _FULL_DIRECT_COST
            direct_cost = factor * n_nodes / block_size
            if direct_cost < min(_MIN_DENSE_FILTER_COST + block_size / 2, _MAX_DENSE_FILTER_COST):
                return [direct]
            # Beyond a kernel's numerical rank the eigenvalues cluster, and LOBPCG stagnates.
            max_iter = min(int(direct_cost / _LOBPCG_ITERATION_COST), _MAX_ITER)
            is_worthwhile = max_iter >= _MIN_LOBPCG_ITER
            fallbacks = [Attempt("multigrid", max_iter), direct] if is_worthwhile else [direct]
    elif len(graph.weights) <= _MAX_FILTER_EDGES:
        # A product propagates values by one level, so the number needed grows with `depth`.
        chebyshev_cost = _PRODUCTS_PER_LEVEL * depth / block_size**0.5 * -math.log(tol or 1e-8)
        if n_nodes <= _MAX_BANDED_LEVEL_SIZE * depth and depth >= _MIN_BANDED_DEPTH * block_size:
            filters = [banded]
        elif chebyshev_cost <= sparse_cost:
            filters = [chebyshev]
    crossover = _MULTIGRID_CROSSOVER_PER_PAIR * n_pairs + _CROSSOVER_MARGIN
    if n_nodes <= max(_MULTIGRID_CROSSOVER, crossover):
        fallbacks = [direct]
    return filters + fallbacks if min_mass > _MIN_FILTER_MASS else fallbacks
