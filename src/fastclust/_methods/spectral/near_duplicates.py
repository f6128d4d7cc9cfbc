"""Merging near-duplicate rows, which fill each other's neighbor lists just as duplicates do."""

import numpy as np

from fastclust._kernels.spectral import graphs
from fastclust._methods.distances.space import split_range
from fastclust._methods.spectral.nodes import Nodes, find_roots
from fastclust._runtime.arrays import Array
from fastclust._runtime.threads import run_blocks

_JUMP_RATIO = 4.0  # between consecutive neighbor distances, at the boundary of an isolated set
_JUMP_PROBABILITY = 0.005
# The largest set of near-duplicates, as a fraction of the mean cluster size.
_MAX_COMMON_SIZE, _MAX_EMBEDDED_SIZE = 0.25, 0.75
_MAX_RELATIVE_RADIUS = 0.5  # of the median set, times its distance to the next node
_MIN_MERGED_FRACTION = 0.25  # of the nodes
_MIN_AUTO_MERGED_FRACTION = 0.5
_MIN_AUTO_SETS = 48  # if k is unknown, fewer isolated sets are clusters
_SAMPLED_PAIRS = 256


def find_isolated_sets(nodes: Nodes) -> Array:
    """Return the lowest node index in each node's isolated set.

    These sets are the components of the neighbor graph without the edges that are longer, by
    `_JUMP_RATIO`, than the neighborhood of either end.
    """
    n, k = len(nodes), nodes.n_neighbors
    neighbors, distances = nodes.neighbors.indices, nodes.neighbors.distances
    radii, parents = np.empty(n), np.arange(n, dtype=np.int32)
    # On a line, the distance after j neighbors jumps by a factor r with probability r⁻ʲ.
    ratios = np.maximum(
        _JUMP_RATIO, _JUMP_PROBABILITY ** (-1 / np.arange(1, neighbors.shape[1] + 1))
    )
    run_blocks(lambda a, b: graphs.compute_radii(distances, ratios, radii, a, b), n, 16 * k)
    for rows in split_range(n, 1 + 2**22 // k):
        graphs.link_neighbors(
            neighbors[:, :k], distances[:, :k], radii, parents, rows.start, rows.stop
        )
    return find_roots(parents)


def merge_near_duplicates(nodes: Nodes, roots: Array, k: int | None) -> Nodes:
    """Merge the isolated sets `roots` that are near-duplicates, or else return `nodes` itself.

    A set must be far smaller than a cluster, and such sets must either be common or fill the
    neighbor lists of other nodes. `k` is None if the number of clusters is unknown.
    """
    indices, node_counts = np.arange(len(nodes)), np.bincount(roots)
    relative_sizes = np.bincount(roots, nodes.row_counts) * (k or 3) / len(nodes.row_nodes)
    is_candidate = (node_counts > 1) & (relative_sizes <= _MAX_COMMON_SIZE)
    merged_fraction = (node_counts[is_candidate] - 1).sum() / len(nodes)
    if k:
        are_common = merged_fraction >= _MIN_MERGED_FRACTION
    else:
        has_many_sets = is_candidate.sum() >= _MIN_AUTO_SETS
        are_common = has_many_sets and merged_fraction >= _MIN_AUTO_MERGED_FRACTION
    if not are_common:
        is_candidate = (node_counts > nodes.n_neighbors) & (relative_sizes <= _MAX_EMBEDDED_SIZE)
        is_candidate = _find_embedded_sets(nodes, roots, is_candidate)
    targets = np.where(is_candidate[roots], roots, indices)
    if not is_candidate.any() or np.count_nonzero(targets == indices) <= (k or 2):
        return nodes

    merged = nodes.merge(targets)
    members = _sample_evenly(np.flatnonzero(targets != indices))
    radii = nodes.space.compute_paired(targets[members], members)
    spacings = merged.neighbors.distances[merged.row_nodes[nodes.first_rows[members]], 0]
    return merged if np.mean(radii <= _MAX_RELATIVE_RADIUS * spacings) >= 0.5 else nodes


def _find_embedded_sets(nodes: Nodes, roots: Array, is_candidate: Array) -> Array:
    """Return the mask `is_candidate`, narrowed to the sets that are single points within a cluster.

    Such a set is among the neighbors of a node of another large set, and tiny beside that distance.
    """
    if not is_candidate.any():
        return is_candidate
    neighbors, is_large = nodes.neighbors.indices, np.bincount(roots) > nodes.n_neighbors
    sources, ranks = np.nonzero(is_candidate[roots][neighbors])
    sets = roots[neighbors[sources, ranks]]
    is_external = (sets != roots[sources]) & is_large[roots[sources]]
    sets, distances = sets[is_external], nodes.neighbors.distances[sources, ranks][is_external]
    is_embedded = np.bincount(sets, minlength=len(is_candidate)) > 0
    for root in np.flatnonzero(is_embedded):
        members = _sample_evenly(np.flatnonzero(roots == root))
        radius = np.median(nodes.space.compute_block(np.array([root]), members))
        is_embedded[root] = _JUMP_RATIO * radius <= np.median(distances[sets == root])
    return is_embedded


def _sample_evenly(indices: Array) -> Array:
    return indices[:: 1 + len(indices) // _SAMPLED_PAIRS]
