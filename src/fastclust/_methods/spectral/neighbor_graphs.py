"""Sparse affinities that join two rows when either lists the other as a neighbor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastclust._kernels.spectral import graphs
from fastclust._methods.distances.space import split_range
from fastclust._methods.neighbors import Neighbors
from fastclust._methods.spectral.graph import build_csr, build_indptr
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.memory import require_memory
from fastclust._runtime.threads import run_blocks, run_tasks

_MIN_WEIGHT = 1e-7
_MIN_DENSITY_FACTOR = 1e-6
_SHARED_POWER = 4


@dataclass(frozen=True)
class Weighting:
    """How a locally scaled graph weakens long edges, those of sparse rows, and one-way edges."""

    gamma: float
    density_power: float
    one_way_factor: float


SMOOTH = Weighting(gamma=0.75, density_power=2.0, one_way_factor=1.0)
SHARP = Weighting(gamma=2.0, density_power=1.0, one_way_factor=0.15)


class Edges:
    """The edges from each row to the first `k` of its `neighbors`."""

    def __init__(self, neighbors: Array, k: int, count_shared: bool = False) -> None:
        n = len(neighbors)
        require_memory(48 * n * k, f"A graph of {k:,} neighbors per row", "Lower n_neighbors.")
        self.neighbors, self.k = neighbors, k
        self.is_mutual = np.empty((n, k), np.uint8)
        self.shared_counts = np.empty((n, k), np.int32) if count_shared else None
        arguments = neighbors, self.is_mutual, self.shared_counts
        run_blocks(
            lambda a, b: graphs.compare_neighbor_lists(*arguments, np.zeros(n, np.uint8), a, b),
            n,
            8 * k * neighbors.shape[1],
        )
        lengths = np.full(n, k, np.int64)
        graphs.count_reverse_edges(neighbors, self.is_mutual, lengths)
        self.indptr = build_indptr(lengths)

    def build_matrix(self, compute_weights: Callable[[slice], Array]) -> Matrix:
        """Return the CSR matrix. `compute_weights(rows)` must be equal at both ends of an edge."""
        n, cursors = len(self.neighbors), self.indptr[:-1] + self.k
        arrays = np.empty(self.indptr[-1]), np.empty(self.indptr[-1], np.int32), self.indptr
        blocks = split_range(n, 1 + 2**16 // self.k)
        for batch in split_range(len(blocks), 16):
            batch_weights = run_tasks(compute_weights, blocks[batch])
            for rows, weights in zip(blocks[batch], batch_weights, strict=True):
                graphs.write_edges(
                    self.neighbors, self.is_mutual, weights, *arrays, cursors, rows.start, rows.stop
                )
        return build_csr(*arrays)


def build_connectivity_graph(neighbors: Array) -> Matrix:
    """Return the mean of the adjacency matrix of `neighbors` and its transpose."""
    edges = Edges(neighbors, neighbors.shape[1])
    return edges.build_matrix(lambda rows: 0.5 + 0.5 * edges.is_mutual[rows])


def build_gaussian_graph(nearest: Neighbors, gamma: float) -> Matrix:
    edges = Edges(nearest.indices, nearest.indices.shape[1])
    return edges.build_matrix(lambda rows: apply_gaussian(nearest.distances[rows].copy(), gamma))


def apply_gaussian(distances: Array, gamma: float) -> Array:
    """Overwrite `distances` d with exp(-gamma·d²), and return them."""
    with np.errstate(over="ignore", under="ignore"):
        distances *= gamma**0.5
        np.square(distances, out=distances)
        return np.exp(np.negative(distances, out=distances), out=distances)


def compute_list_length(n_rows: int, k: int) -> int:
    """Return how many neighbors `LocalGraph` compares, for `k` edges per row."""
    return max(k, min(2 * k, n_rows // 4))


class LocalGraph:
    """Gaussian weights whose bandwidth follows each row's own neighborhood.

    Zelnik-Manor and Perona (2004), "Self-tuning spectral clustering". Such weights alone hide the
    gaps between clusters, so edges are also weakened where rows are sparse, and where the two
    ends share few neighbors.
    """

    def __init__(self, nearest: Neighbors, k: int) -> None:
        n = len(nearest.indices)
        self.edges = Edges(nearest.indices, k, count_shared=True)
        self.distances = nearest.distances[:, :k].copy()
        # With very few rows, most neighbors belong to other clusters.
        bandwidths = self.distances[:, : min(k, max(2, n // 5))].mean(axis=1)
        median = np.median(bandwidths[bandwidths > 0]) if bandwidths.any() else 1.0
        self.distances /= median
        self.bandwidths = np.clip(bandwidths / median, 1e-100, 1e100)

    def build_matrix(self, weighting: Weighting, drop_negligible: bool) -> Matrix:
        edges, k = self.edges, self.edges.k
        overlap_factors = np.linspace(0, 1, edges.neighbors.shape[1] + 2) ** _SHARED_POWER

        def compute_weights(rows: slice) -> Array:
            scales = self.bandwidths[rows, None] * self.bandwidths[edges.neighbors[rows, :k]]
            weights = apply_gaussian(self.distances[rows] / np.sqrt(scales), weighting.gamma)
            weights *= overlap_factors[edges.shared_counts[rows]]  # type: ignore[index]
            weights[weights < _MIN_WEIGHT] = 0 if drop_negligible else _MIN_WEIGHT
            density_factors = np.maximum(scales, 1) ** -weighting.density_power
            weights *= np.maximum(density_factors, _MIN_DENSITY_FACTOR)
            if weighting.one_way_factor < 1:
                weights *= np.where(edges.is_mutual[rows], 1, weighting.one_way_factor)
            return weights

        W = edges.build_matrix(compute_weights)
        W.eliminate_zeros()
        return W
