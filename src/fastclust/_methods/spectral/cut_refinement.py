"""Local search on the normalized cut, by moving single nodes between clusters.

The eigenvectors of a large graph are smooth across a boundary, so k-means places it without
regard to the edges. This is the local search of Dhillon, Guan and Kulis (2007), "Weighted
graph cuts without eigenvectors".
"""

import numpy as np

from fastclust._kernels.spectral import graphs
from fastclust._methods.spectral.graph import Graph
from fastclust._runtime.arrays import Array

_MAX_PASSES = 20


def refine_cut(graph: Graph, labels: Array, k: int) -> Array:
    """Return new `labels` for the sparse `graph`, with a normalized cut that is no higher."""
    assert graph.indices is not None
    arrays, labels = (graph.weights, graph.indices, graph.indptr), labels.astype(np.int32)
    degrees, cut_weights = graph.degrees, np.empty(graph.n_nodes)
    graph.map_blocks(lambda a, b: graphs.compute_cut_weights(*arrays, labels, cut_weights, a, b))
    cuts, volumes = np.bincount(labels, cut_weights, k), np.bincount(labels, degrees, k)
    nodes = np.flatnonzero(cut_weights)
    for _ in range(_MAX_PASSES):
        is_active = np.zeros(graph.n_nodes, np.uint8)
        graphs.move_nodes(*arrays, degrees, labels, cuts, volumes, nodes, is_active, np.zeros(k))
        nodes = np.flatnonzero(is_active)
        if not len(nodes):
            break
    return labels
