"""An approximate inverse of a graph's Laplacian, by aggregation multigrid.

Braess (1995), "Towards algebraic multigrid for elliptic problems of second order".
"""

from typing import Any

import numpy as np

from fastclust._kernels.spectral import eigenblocks, graphs
from fastclust._methods.spectral.graph import Graph, build_indptr
from fastclust._methods.spectral.lapack import run_interruptibly
from fastclust._runtime.arrays import Array
from fastclust._runtime.threads import run_blocks

_MAX_COARSEST_NODES = 128
_STRENGTH_THRESHOLD = 0.5  # an edge is strong above this fraction of a node's largest weight
_MIN_FREE_FRACTION = 0.6
_DAMPING = 0.9
# A vector that is constant on aggregates has steeper steps than the smooth one that it
# approximates, so the edges between aggregates are weakened.
_OVERCORRECTION = 1.8


class Level:
    """The problem L x = λ diag(masses) x on one graph, linked to the next `coarser` one."""

    def __init__(self, graph: Graph, masses: Array, dtype: np.dtype[Any]) -> None:
        self.graph, self.n_nodes, self.dtype = graph, graph.n_nodes, dtype
        self.degrees, self.masses = graph.degrees.astype(dtype), masses.astype(dtype)
        self.coarser: Level | None = None
        self._inverses: dict[float, Array] = {}

    def coarsen(self, block_size: int) -> Level | None:
        """Build and return the next level, unless this one is small for `block_size` vectors."""
        if self.n_nodes > max(_MAX_COARSEST_NODES, 4 * block_size):
            singletons = _find_weak_nodes(self.degrees / self.masses, block_size)
            self.aggregates, n_aggregates = _aggregate_nodes(self.graph, singletons)
            coarse = _contract_graph(self.graph, self.aggregates, n_aggregates, self.dtype)
            self.coarser = Level(coarse, np.bincount(self.aggregates, self.masses), self.dtype)
        return self.coarser

    def multiply(self, x: Array, out: Array | None = None) -> Array:
        """Return L x, in `out` if given."""
        out = np.empty_like(x) if out is None else out
        self.apply(out, x, np.zeros(x.shape[1], self.dtype))
        return out

    def apply(
        self, out: Array, x: Array, shifts: Array, rhs: Array | None = None, damping: float = 0
    ) -> None:
        """Write A x to `out`, for A = L + shifts·masses.

        With `rhs`, write rhs - A x instead; with `damping` too, a Jacobi step from `x`.
        """
        weights, indices, indptr = self.graph.arrays
        arguments = out, x, rhs, shifts, damping, self.degrees, self.masses

        def apply_rows(start: int, stop: int) -> None:
            if indices is None:
                eigenblocks.apply_dense(*arguments, weights, start, stop)
            else:
                eigenblocks.apply_sparse(*arguments, weights, indices, indptr, start, stop)

        work = self.graph.mean_row_length * x.shape[1] * (1 if indices is None else 4)
        run_blocks(apply_rows, self.n_nodes, work)

    def run_cycle(self, out: Array, rhs: Array, shift: float, scratch: Array) -> None:
        """Run one V-cycle for (L + shift·masses) out = rhs, which is a positive definite map."""
        if self.coarser is None:
            out[:] = self._compute_inverse(shift) @ (rhs / self.masses[:, None].astype(np.float64))
            return
        shifts = np.full(out.shape[1], shift, self.dtype)
        correction, coarse_rhs, coarse_scratch = np.zeros(
            (3, self.coarser.n_nodes, out.shape[1]), self.dtype
        )
        self._relax_from_zero(scratch, rhs, shifts, None)
        self.apply(out, scratch, shifts, rhs)
        eigenblocks.restrict_block(coarse_rhs, out, self.aggregates)
        self.coarser.run_cycle(correction, coarse_rhs, shift, coarse_scratch)
        self._relax_from_zero(scratch, rhs, shifts, correction)
        self.apply(out, scratch, shifts, rhs, _DAMPING)

    def _relax_from_zero(
        self, out: Array, rhs: Array, shifts: Array, correction: Array | None
    ) -> None:
        arguments = (
            out,
            rhs,
            shifts,
            _DAMPING,
            self.degrees,
            self.masses,
            correction,
            self.aggregates,
        )
        run_blocks(
            lambda a, b: eigenblocks.relax_from_zero(*arguments, a, b),
            self.n_nodes,
            8 * out.shape[1],
        )

    def _compute_inverse(self, shift: float) -> Array:
        """Return the cached inverse of L / masses + `shift`.

        Rows are divided first, because the masses may span hundreds of orders of magnitude.
        """
        if shift not in self._inverses:
            A = -self.graph.to_array() / self.masses[:, None]
            np.fill_diagonal(A, shift - A.sum(axis=1))
            self._inverses = {shift: run_interruptibly(lambda: np.linalg.inv(A), len(A))}
        return self._inverses[shift]


def _find_weak_nodes(relative_degrees: Array, max_count: int) -> Array:
    """Return up to `max_count` nodes whose `relative_degrees` are far below the mean.

    The indicator of each is nearly an eigenvector, which aggregation would lose.
    """
    weak = np.flatnonzero(relative_degrees < 0.2 * relative_degrees.mean())
    return weak[np.argsort(relative_degrees[weak], kind="stable")[:max_count]]


def _aggregate_nodes(graph: Graph, singletons: Array) -> tuple[Array, int]:
    """Return each node's aggregate of strongly connected nodes, and the number of aggregates.

    `singletons` each start their own, and all isolated nodes share one.
    """
    aggregates = np.where(graph.max_weights > 0, -1, len(singletons)).astype(np.int32)
    aggregates[singletons] = np.arange(len(singletons))
    n_aggregates = int(aggregates.max()) + 1
    criteria = _STRENGTH_THRESHOLD * graph.max_weights, _MIN_FREE_FRACTION
    for rows in graph.partition_nodes():
        n_aggregates = graphs.seed_aggregates(
            *graph.arrays, *criteria, aggregates, n_aggregates, rows.start, rows.stop
        )
    seeded = aggregates.copy()
    for rows in graph.partition_nodes():
        n_aggregates = graphs.complete_aggregates(
            *graph.arrays, seeded, aggregates, n_aggregates, rows.start, rows.stop
        )
    return aggregates, n_aggregates


def _contract_graph(
    graph: Graph, aggregates: Array, n_aggregates: int, dtype: np.dtype[Any]
) -> Graph:
    """Return the graph whose nodes are the `aggregates` of `graph`."""
    member_indptr = build_indptr(np.bincount(aggregates))
    members, lengths = np.empty_like(aggregates), np.empty(n_aggregates, np.int64)
    graphs.list_members(aggregates, member_indptr.copy(), members)
    edge_bounds = build_indptr(
        np.minimum(np.bincount(aggregates, np.diff(graph.indptr)), n_aggregates)
    )
    arguments = *graph.arrays, aggregates, members, member_indptr

    def contract_range(start: int, stop: int) -> tuple[Array, Array]:
        capacity = edge_bounds[stop] - edge_bounds[start] + 1
        weights, indices = np.empty(capacity), np.empty(capacity, np.int32)
        count = graphs.contract_graph(
            *arguments, np.zeros(n_aggregates), weights, indices, lengths, start, stop
        )
        return (weights[:count] / _OVERCORRECTION).astype(dtype), indices[:count].copy()

    parts = run_blocks(
        contract_range, n_aggregates, 32 * graph.mean_row_length * graph.n_nodes / n_aggregates
    )
    weights, indices = map(np.concatenate, zip(*parts, strict=True))
    return Graph(weights, indices, build_indptr(lengths))
