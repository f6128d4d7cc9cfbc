"""An undirected weighted graph in the form that the kernels read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastclust._kernels.spectral import graphs
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.threads import partition_rows, run_blocks

_EDGE_WORK = 32  # visiting an edge takes about as long as this many multiply-adds
_EDGES_PER_CALL = 2**23  # bounds the delay of an interrupt


def build_indptr(counts: Array) -> Array:
    """Return the cumulative sums of `counts`, starting with 0."""
    indptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=indptr[1:])
    return indptr


def build_csr(weights: Array, indices: Array, indptr: Array) -> Matrix:
    """Return a square CSR array with int32 indices if they fit, and its own copy of `indptr`."""
    from scipy.sparse import csr_array, get_index_dtype

    indptr = indptr.astype(get_index_dtype(maxval=int(indptr[-1])))
    return csr_array((weights, indices, indptr), shape=(len(indptr) - 1,) * 2)


def invert_permutation(order: Array) -> Array:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order), dtype=order.dtype)
    return inverse


@dataclass(frozen=True)
class Components:
    """Connected components. `labels` rank them by descending size; `order` is breadth-first."""

    labels: Array
    sizes: Array
    order: Array
    depth: int
    """The levels of a breadth-first search, summed over the components."""


@dataclass(frozen=True)
class Graph:
    """The arrays of a CSR matrix, or a dense one if `indices` is None. Self-loops are ignored."""

    weights: Array
    indices: Array | None
    indptr: Array

    @classmethod
    def from_matrix(cls, W: Matrix) -> Self:
        """Return a view of the symmetric array or CSR matrix `W`."""
        if isinstance(W, np.ndarray):
            return cls(W.reshape(-1), None, np.arange(len(W) + 1, dtype=np.int64) * len(W))
        weights, indices = W.data.astype(np.float64, copy=False), W.indices
        return cls(weights, indices.astype(np.int32, copy=False), W.indptr.astype(np.int64))

    @property
    def n_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def arrays(self) -> tuple[Array, Array | None, Array]:
        return self.weights, self.indices, self.indptr

    @property
    def mean_row_length(self) -> float:
        return 1 + int(self.indptr[-1]) / self.n_nodes

    def partition_nodes(self) -> list[slice]:
        return partition_rows(self.n_nodes, _EDGE_WORK * self.mean_row_length)

    def map_blocks(self, function: Callable[[int, int], Any]) -> list[Any]:
        """Return `function(start, stop)` for each range of nodes, computed on all threads."""
        return run_blocks(function, self.n_nodes, _EDGE_WORK * self.mean_row_length)

    @property
    def degrees(self) -> Array:
        return self._node_statistics[0]

    @property
    def max_weights(self) -> Array:
        """The largest edge weight of each node."""
        return self._node_statistics[1]

    @cached_property
    def _node_statistics(self) -> tuple[Array, Array]:
        degrees, max_weights = np.empty(self.n_nodes), np.empty(self.n_nodes)
        self.map_blocks(
            lambda a, b: graphs.compute_degrees(*self.arrays, degrees, max_weights, a, b)
        )
        return degrees, max_weights

    def find_components(self) -> Components:
        order, labels = np.empty(self.n_nodes, np.int32), np.full(self.n_nodes, -1, np.int32)
        state, n_steps = np.zeros(6, np.intp), 1 + int(_EDGES_PER_CALL / self.mean_row_length)
        while not graphs.advance_bfs(*self.arrays, order, labels, state, n_steps):
            pass
        sizes = np.bincount(labels)
        by_size = np.argsort(-sizes, kind="stable").astype(np.int32)
        return Components(invert_permutation(by_size)[labels], sizes[by_size], order, int(state[5]))

    def permute(self, order: Array, factor: float, dtype: DTypeLike) -> Self:
        """Return a copy of a sparse graph, times `factor`, with node order[i] as node i."""
        assert self.indices is not None
        indptr = build_indptr(np.diff(self.indptr)[order])
        new = np.empty(indptr[-1], dtype), np.empty(indptr[-1], np.int32), indptr
        old, new_ids = (self.weights, self.indices, self.indptr), invert_permutation(order)
        self.map_blocks(lambda a, b: graphs.permute_nodes(*new, *old, order, new_ids, factor, a, b))
        return type(self)(*new)

    def to_array(self) -> Array:
        """Return a new dense matrix with a zero diagonal."""
        n = self.n_nodes
        if self.indices is None:
            W = self.weights.reshape(n, n).astype(np.float64)
        else:
            W = np.zeros((n, n))
            W[np.arange(n).repeat(np.diff(self.indptr)), self.indices] = self.weights
        np.fill_diagonal(W, 0)
        return W
