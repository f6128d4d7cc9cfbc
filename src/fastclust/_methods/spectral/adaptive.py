"""Locally scaled graphs, which need no bandwidth from the user, and their embeddings."""

from dataclasses import dataclass, replace

import numpy as np

from fastclust._methods.distances import Space
from fastclust._methods.spectral.cluster_count import choose_cluster_count
from fastclust._methods.spectral.dithering import dither_columns
from fastclust._methods.spectral.embedder import Embedder
from fastclust._methods.spectral.embedding import MAX_AUTO_CLUSTERS, Embedding
from fastclust._methods.spectral.graph import build_csr
from fastclust._methods.spectral.groups import compute_median_size, find_nearest_kept
from fastclust._methods.spectral.near_duplicates import find_isolated_sets, merge_near_duplicates
from fastclust._methods.spectral.neighbor_graphs import SHARP, SMOOTH, LocalGraph
from fastclust._methods.spectral.nodes import Nodes, merge_duplicates
from fastclust._methods.spectral.options import SpectralOptions
from fastclust._methods.spectral.outliers import CLEAR_GAP, OutlierFilter
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.options import check_integer

_MAX_SHARP_NODES = 20_000
_MIN_SET_SIZE = 5
# Isolated sets may be the clusters if most rows are in sets within a factor of the median size.
# The levels of a rounded cluster have unequal sizes, so they get the stricter factor.
_LEVEL_SIZE_RATIO, _SET_SIZE_RATIO, _MIN_COVERAGE = 2.0, 10.0, 0.95


@dataclass(frozen=True)
class AdaptiveGraph:
    """The `topology` of the graph on `nodes`, not yet weighted; None if there is one node.

    `roots` are the isolated sets, or None if outliers are not to be excluded. If the nodes were
    dithered or merged, `original` holds the nodes and roots from before.
    """

    nodes: Nodes
    roots: Array | None
    topology: LocalGraph | None
    original: tuple[Nodes, Array] | None = None
    n_original_sets: int = 0
    """How many isolated sets of `original` are similar enough in size to be the clusters."""


def build_adaptive_graph(
    space: Space, options: SpectralOptions, max_k: int | None
) -> AdaptiveGraph:
    """Return the neighbor graph of `space`. `max_k` is None if the cluster count is unknown."""
    nodes = Nodes(space.rescale(), options)
    if options.affinity != "auto":
        check_integer(options.n_neighbors, "n_neighbors", 1, space.n_rows - 1)
        return _connect_nodes(nodes, None)
    nodes = merge_duplicates(nodes)
    if len(nodes) == 1:
        return AdaptiveGraph(nodes, None, None)

    roots = find_isolated_sets(nodes)
    dithered = dither_columns(nodes)
    dithered_roots = roots if dithered is nodes else find_isolated_sets(dithered)
    merged = merge_near_duplicates(dithered, dithered_roots, max_k)
    if merged is nodes:
        return _connect_nodes(nodes, roots)

    nodes.release_neighbors()
    size_ratio = _SET_SIZE_RATIO if dithered is nodes else _LEVEL_SIZE_RATIO
    n_sets = _count_similar_sets(np.bincount(roots, nodes.row_counts), size_ratio)
    graph = _connect_nodes(merged, find_isolated_sets(merged))
    return replace(graph, original=(nodes, roots), n_original_sets=n_sets)


def _connect_nodes(nodes: Nodes, roots: Array | None) -> AdaptiveGraph:
    topology = LocalGraph(nodes.neighbors, nodes.n_neighbors)
    nodes.release_neighbors()
    return AdaptiveGraph(nodes, roots, topology)


def _count_similar_sets(sizes: Array, size_ratio: float) -> int:
    """Return how many `sizes` are within `size_ratio` of the median; 0 if they cover too little."""
    is_similar = sizes >= max(_MIN_SET_SIZE, compute_median_size(sizes) / size_ratio)
    return int(is_similar.sum()) if sizes[is_similar].sum() >= _MIN_COVERAGE * sizes.sum() else 0


def embed_adaptive_graph(graph: AdaptiveGraph, embedder: Embedder) -> list[Embedding]:
    """Return the embedding of `graph` under smooth weights and, on few nodes, under sharp ones.

    Smooth weights suit clusters that overlap, sharp ones thin clusters that lie close.
    """
    embeddings = _embed_weightings(graph, embedder)
    # What looked like levels or near-duplicates may be the clusters, if they form no others.
    if graph.original and graph.n_original_sets in (embedder.ks or range(2, MAX_AUTO_CLUSTERS + 1)):
        k = embedder.k or choose_cluster_count(*embeddings)
        if embeddings[0].compute_eigengap(k) < CLEAR_GAP:
            return _embed_weightings(_connect_nodes(*graph.original), embedder)
    return embeddings


def _embed_weightings(graph: AdaptiveGraph, embedder: Embedder) -> list[Embedding]:
    nodes, topology, embeddings = graph.nodes, graph.topology, []
    if topology is None:
        W = build_csr(np.empty(0), np.empty(0, np.int32), np.zeros(2, np.int64))
        return [
            replace(embedder.embed(W), affinity=nodes.expand_matrix(W), row_nodes=nodes.row_nodes)
        ]
    for weighting in SMOOTH, SHARP:
        if embedder.options.laplacian == "unnormalized":
            # Without normalization, nodes with light edges would be cut off one by one.
            weighting = replace(weighting, density_power=0.0)
        W = topology.build_matrix(weighting, drop_negligible=graph.roots is not None)
        if graph.roots is None:
            embeddings.append(embedder.embed(W))
        else:
            embeddings.append(_embed_without_outliers(W, nodes, graph.roots, topology, embedder))
        has_enough_components = embedder.ks and embeddings[0].n_components >= embedder.max_k
        if len(nodes) > _MAX_SHARP_NODES or has_enough_components:
            break
    return embeddings


def _embed_without_outliers(
    W: Matrix, nodes: Nodes, roots: Array, topology: LocalGraph, embedder: Embedder
) -> Embedding:
    """Return an embedding in which each excluded node follows the nearest node that is kept."""
    kept, embedding = OutlierFilter(W, nodes, topology.bandwidths, roots, embedder).embed()
    row_nodes = nodes.row_nodes
    if not kept.all():
        row_nodes = find_nearest_kept(nodes.space, topology.edges.neighbors, kept)[row_nodes]
    positions = nodes.space, np.flatnonzero(kept)
    W = nodes.expand_matrix(W)
    return replace(embedding, affinity=W, row_nodes=row_nodes, positions=positions)
