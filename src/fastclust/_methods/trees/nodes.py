"""A validated linkage matrix, in the form that the traversal kernels read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust._kernels.trees import walks
from fastclust._methods.distances.validation import compute_rounding_tolerance
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_numbers


@dataclass(frozen=True)
class MergeTree:
    """Leaves are nodes 0 to n - 1; merge i makes node n + i. `sizes` has an entry for each node."""

    children: Array
    heights: Array
    sizes: Array

    @property
    def n_leaves(self) -> int:
        return len(self.heights) + 1

    def compute_leaf_offsets(self) -> Array:
        """Return, for each node, the number of leaves to its left."""
        return walks.compute_leaf_offsets(self.children, self.sizes)

    def compute_leaf_order(self) -> Array:
        order = np.empty(self.n_leaves, np.intp)
        order[self.compute_leaf_offsets()[: self.n_leaves]] = np.arange(self.n_leaves)
        return order

    def compute_parents(self) -> Array:
        """Return the parent of every node except the root."""
        parents = np.empty(self.children.size, np.intp)
        parents[self.children] = np.arange(self.n_leaves, len(self.sizes))[:, None]
        return parents

    def compute_subtree_maxima(self, values: Array) -> Array:
        """Return, for each merge, the maximum of `values` over its subtree."""
        return walks.compute_subtree_maxima(self.children, values)

    def label_subtrees(self, roots: Any) -> Array:
        """Return, for each node, the index in `roots` of the subtree that contains it, or -1."""
        labels = np.full(len(self.sizes), -1, np.intp)
        labels[roots] = np.arange(len(roots))
        walks.propagate_labels(self.children, labels)
        return labels


def read_tree(Z: Any) -> MergeTree:
    """Validate the linkage matrix `Z`. Sizes are recomputed, so no kernel reads its last column."""
    Z = as_numbers(Z, "Z").astype(np.float64, copy=False)
    if Z.ndim != 2 or Z.shape[1] != 4:
        raise ValueError(f"Linkage matrix 'Z' must have 2 dimensions and 4 columns; got {Z.shape}.")
    n = len(Z) + 1
    if n < 2:
        raise ValueError("Linkage must be computed on at least two observations.")
    # Like SciPy, accept any count for a single merge.
    if n > 2 and (Z[:, 3].min() < 0 or Z[:, 3].max() > n):
        row = np.argmax((Z[:, 3] < 0) | (Z[:, 3] > n))
        reason = "negative counts" if Z[row, 3] < 0 else "excessive observations in a cluster"
        raise ValueError(f"Linkage 'Z' contains {reason}, first in row {row}.")
    min_height = Z[:, 2].min()
    if -np.inf < min_height < 0 and -min_height <= compute_rounding_tolerance(Z[:, 2], np.float64):
        Z = np.maximum(Z, [-np.inf, -np.inf, 0, -np.inf])
    children, sizes = np.empty((n - 1, 2), np.intp), np.empty(2 * n - 1, np.intp)
    if error := walks.read_merges(Z, children, sizes):
        raise ValueError("Linkage 'Z' {}, first in row {}.".format(*error))
    return MergeTree(children, Z[:, 2].copy(), sizes)
