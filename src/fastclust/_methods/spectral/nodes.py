"""The nodes of the default graph. Duplicate rows, each other's only neighbors, share one."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from fastclust._methods.distances import Space, VectorSpace
from fastclust._methods.duplicates import find_duplicates
from fastclust._methods.neighbors import Neighbors, find_nearest_neighbors
from fastclust._methods.spectral.graph import build_csr, build_indptr
from fastclust._methods.spectral.neighbor_graphs import compute_list_length
from fastclust._methods.spectral.options import SpectralOptions
from fastclust._runtime.arrays import Array, Matrix


class Nodes:
    """Node i is row i of `space` and represents `row_counts[i]` input rows.

    The first of them is `first_rows[i]`. Input row j belongs to node `row_nodes[j]`.
    """

    def __init__(self, space: Space, options: SpectralOptions) -> None:
        self.space, self.options = space, options
        self.row_nodes = self.first_rows = np.arange(space.n_rows)
        self.row_counts = np.ones(space.n_rows, np.intp)

    def __len__(self) -> int:
        return self.space.n_rows

    @property
    def n_neighbors(self) -> int:
        return min(self.options.n_neighbors, len(self) - 1)

    @cached_property
    def neighbors(self) -> Neighbors:
        """The neighbor lists that `LocalGraph` needs. There must be at least two nodes."""
        length, exact = (
            compute_list_length(len(self), self.n_neighbors),
            self.options.neighbors == "exact",
        )
        return find_nearest_neighbors(self.space, length, skip_self=True, exact=exact)

    def release_neighbors(self) -> None:
        """Free the memory of `neighbors`."""
        vars(self).pop("neighbors", None)

    def replace_space(self, space: Space) -> Self:
        """Return the same nodes at the positions in `space`."""
        nodes = copy(self)
        nodes.release_neighbors()
        nodes.space = space
        return nodes

    def merge(self, roots: Array) -> Self:
        """Return the nodes after each node i has joined `roots[i]`, which is its own root."""
        is_root = roots == np.arange(len(self))
        nodes = self.replace_space(self.space.take(np.flatnonzero(is_root)))
        nodes.row_nodes = (np.cumsum(is_root) - 1)[roots][self.row_nodes]
        nodes.first_rows = self.first_rows[is_root]
        nodes.row_counts = np.bincount(nodes.row_nodes)
        return nodes

    def expand_matrix(self, W: Matrix) -> Matrix:
        """Return the nodes' matrix `W` on all input rows. Only `first_rows` have edges."""
        if len(self) == len(self.row_nodes):
            return W
        lengths = np.zeros(len(self.row_nodes), np.int64)
        lengths[self.first_rows] = np.diff(W.indptr)
        columns = self.first_rows.astype(np.int32)[W.indices]
        return build_csr(W.data, columns, build_indptr(lengths))


def merge_duplicates(nodes: Nodes) -> Nodes:
    """Merge the nodes that are at distance zero."""
    space = nodes.space
    if isinstance(space, VectorSpace) and (roots := find_duplicates(space.rows)) is not None:
        nodes = nodes.merge(roots)
    while len(nodes) > 1 and (is_duplicate := nodes.neighbors.distances[:, 0] == 0).any():
        indices = np.arange(len(nodes))
        parents = np.minimum(indices, nodes.neighbors.indices[:, 0])
        roots = find_roots(np.where(is_duplicate, parents, indices))
        if np.array_equal(roots, indices):
            break
        nodes = nodes.merge(roots)
    return nodes


def find_roots(parents: Array) -> Array:
    """Return the root of each element of the union-find forest `parents`."""
    while not np.array_equal(parents, grandparents := parents[parents]):
        parents = grandparents
    return parents
