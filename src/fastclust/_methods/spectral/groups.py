"""Sizes of groups of nodes, and distances between groups that the graph does not connect."""

from copy import copy

import numpy as np

from fastclust._methods.distances import Space, VectorSpace
from fastclust._methods.distances.space import split_range
from fastclust._methods.neighbors import find_nearest_neighbors
from fastclust._methods.spectral.graph import build_indptr, invert_permutation
from fastclust._methods.spectral.nodes import Nodes
from fastclust._runtime.arrays import Array

MAX_COMPONENTS = _SAMPLED_ROWS = 2048
_SAMPLED_MEMBERS = 16
_MAX_DENSE_BANDWIDTH = 3.0  # times the median node's


def compute_median_size(sizes: Array) -> float:
    """Return the median over rows of the size of their group, given the groups' `sizes`."""
    return float(np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf"))


def is_dense(nodes: Nodes, bandwidths: Array, members: Array) -> bool:
    """Return whether the nodes `members` are each other's neighbors at about the usual distance."""
    return bool(
        len(members) > nodes.n_neighbors and np.median(bandwidths[members]) <= _MAX_DENSE_BANDWIDTH
    )


def is_compact(nodes: Nodes, members: Array, kept: Array, min_log_odds: float = 0) -> bool:
    """Return whether the nodes `members` are nearer to each other than to the mask `kept`.

    A few rows in a cluster's tail often are by chance: on a line, m rows are nearer by a factor r
    with log odds of about (m - 1)·log(r) against, which must exceed `min_log_odds`.
    """
    if len(members) == 1:
        return bool(nodes.row_counts[members[0]] > 1)
    sample = members[
        np.linspace(0, len(members) - 1, min(len(members), _SAMPLED_MEMBERS), dtype=int)
    ]
    diameter = np.median(nodes.space.compute_block(sample, sample)[np.triu_indices(len(sample), 1)])
    nearest = _find_nearest(nodes.space, sample, np.flatnonzero(kept))
    separation = np.median(nodes.space.compute_paired(sample, nearest))
    min_ratio = np.exp(min_log_odds / (nodes.row_counts[members].sum() - 1))
    return bool(separation > min_ratio * diameter)


def find_nearest_kept(space: Space, neighbors: Array, kept: Array) -> Array:
    """Return, for each row, the index among the rows of the mask `kept` of the nearest of them."""
    nearest, excluded = np.arange(len(kept)), np.flatnonzero(~kept)
    nearest[excluded] = neighbors[excluded, kept[neighbors[excluded]].argmax(axis=1)]
    unresolved = excluded[~kept[nearest[excluded]]]
    if len(unresolved):
        nearest[unresolved] = _find_nearest(space, unresolved, np.flatnonzero(kept))
    return (np.cumsum(kept) - 1)[nearest]


def _find_nearest(space: Space, rows: Array, columns: Array) -> Array:
    """Return the nearest of `columns` to each of `rows`; all are row indices of `space`."""
    if isinstance(space, VectorSpace):
        cross_space = copy(space)
        cross_space.rows, cross_space.others = space.rows[rows], space.rows[columns]
        return columns[find_nearest_neighbors(cross_space, 1, exact=False).indices[:, 0]]
    blocks = split_range(len(rows), 1 + 2**20 // len(columns))
    return columns[
        np.concatenate([space.compute_block(rows[p], columns).argmin(axis=1) for p in blocks])
    ]


def join_components(space: Space, rows: Array, components: Array, k: int) -> Array:
    """Group the `components` of `rows` into `k` by single linkage on a sample of each."""
    from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

    sizes = np.bincount(components)
    order = np.argsort(components, kind="stable")
    ranks = invert_permutation(order) - build_indptr(sizes)[components]
    sample_sizes = np.minimum(sizes, max(1, _SAMPLED_ROWS // len(sizes)))
    strides = (sizes // sample_sizes)[components]
    is_sampled = (ranks % strides == 0) & (ranks // strides < sample_sizes[components])
    distances = space.take(rows[order[is_sampled[order]]]).compute_square(np.float64)
    for axis in 0, 1:
        distances = np.minimum.reduceat(distances, build_indptr(sample_sizes)[:-1], axis)
    # SciPy reads a distance close to zero as a missing edge.
    tree = minimum_spanning_tree(1 + distances / (distances.max() or 1))
    tree.data[np.argsort(tree.data, kind="stable")[len(sizes) - k :]] = 0
    tree.eliminate_zeros()
    return connected_components(tree, directed=False)[1]
