"""Spectral clustering in four steps: graph, eigenvectors, labels, validation.

Von Luxburg (2007), "A tutorial on spectral clustering", describes the three Laplacians.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust._methods.distances import (
    Space,
    build_space,
    check_affinities,
    check_distances,
    find_representatives,
)
from fastclust._methods.spectral import affinity
from fastclust._methods.spectral.adaptive import (
    AdaptiveGraph,
    build_adaptive_graph,
    embed_adaptive_graph,
)
from fastclust._methods.spectral.assign import assign_labels
from fastclust._methods.spectral.blas import limit_blas_threads
from fastclust._methods.spectral.cluster_count import choose_cluster_count
from fastclust._methods.spectral.cut_refinement import refine_cut
from fastclust._methods.spectral.embedder import Embedder
from fastclust._methods.spectral.embedding import Embedding, normalize_rows
from fastclust._methods.spectral.graph import Graph
from fastclust._methods.spectral.groups import join_components
from fastclust._methods.spectral.neighbor_graphs import build_connectivity_graph
from fastclust._methods.spectral.options import SpectralOptions
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import check_shape, is_sparse
from fastclust._runtime.options import check_choice, check_cluster_count


@dataclass(frozen=True)
class SpectralResult:
    labels: Array
    n_clusters: int
    """Less than requested only if there are fewer distinct rows."""
    embedding: Array
    vectors: Array
    """The embedding before the symmetric Laplacian's rows are scaled to length 1."""
    eigenvalues: Array
    affinity: Matrix
    converged: bool
    n_graph_components: int
    symmetrized: bool


def check_input(X: Any, options: SpectralOptions) -> Space | Matrix:
    """Return `X`, validated, as a space of rows or as a precomputed matrix."""
    if isinstance(X, Space):
        return X
    if options.affinity == "precomputed":
        return check_affinities(X)
    if options.affinity == "precomputed_nearest_neighbors":
        return check_distances(X, sparse=True)
    dtype = np.float64 if options.effective_affinity == "rbf" else None
    space = build_space(X, options.metric, dtype=dtype)
    # A row with few values is near all others, so it becomes a duplicate of a complete row.
    representatives = find_representatives(space)
    return space if representatives is None else space.take(representatives)


def fit_spectral(
    X: Any, n_clusters: int | str, options: SpectralOptions, rng: np.random.Generator
) -> SpectralResult:
    """Cluster rows, a `Space` of them, or a precomputed matrix. `n_clusters` may be "auto"."""
    if isinstance(n_clusters, str):
        check_choice(n_clusters, "n_clusters", ("auto",))
        return sweep_spectral(X, [], options, rng)[0]
    return sweep_spectral(X, [n_clusters], options, rng)[0]


@limit_blas_threads()
def sweep_spectral(
    X: Any, ks: Sequence[int], options: SpectralOptions, rng: np.random.Generator
) -> list[SpectralResult]:
    """Return a result for each number of clusters in `ks`, all from the same eigenvectors.

    If `ks` is empty, the one result has the number that the spectrum indicates.
    """
    data = check_input(X, options)
    ks = _check_counts(data, ks, options)

    # 1. Graph
    graph, symmetrized = _build_graph(data, ks, options)

    # 2. Eigenvectors
    embeddings = _embed_graph(graph, Embedder(ks, options, rng))

    results = []
    for requested_k in ks or [choose_cluster_count(*embeddings)]:
        embedding = _select_embedding(embeddings, requested_k)
        k = min(requested_k, len(embedding.vectors))

        # 3. Labels
        vectors = np.ascontiguousarray(embedding.vectors[:, : options.n_components or k])
        labels = _label_nodes(embedding, vectors, k, options, rng)

        # 4. Validation
        labels = _validate_cut(embedding, labels, k, options)
        eigenvalues = embedding.values[: vectors.shape[1]] if ks else embedding.values
        if embedding.row_nodes is not None and len(embedding.row_nodes) > len(labels):
            labels, vectors = labels[embedding.row_nodes], vectors[embedding.row_nodes]
        result = SpectralResult(
            labels=labels.astype(np.int32),
            n_clusters=k,
            embedding=normalize_rows(vectors) if options.laplacian == "symmetric" else vectors,
            vectors=vectors,
            eigenvalues=eigenvalues.copy(),
            affinity=embedding.affinity,
            converged=embedding.converged,
            n_graph_components=embedding.n_components,
            symmetrized=symmetrized,
        )
        results.append(result)
    return results


def _check_counts(data: Space | Matrix, ks: Sequence[int], options: SpectralOptions) -> list[int]:
    """Return `ks` as integers, after checking them and `n_components` against the row count."""
    n_rows = data.n_rows if isinstance(data, Space) else data.shape[0]
    check_shape((n_rows, data.n_features if isinstance(data, Space) else n_rows), "X", min_rows=2)
    if options.n_components:
        check_cluster_count(options.n_components, n_rows, "n_components")
    return [check_cluster_count(k, n_rows) for k in ks]


def _build_graph(
    data: Space | Matrix, ks: list[int], options: SpectralOptions
) -> tuple[AdaptiveGraph | Matrix, bool]:
    """Return the graph of `data`, and whether a precomputed matrix had to be symmetrized."""
    if options.is_local:
        return build_adaptive_graph(data, options, max(ks, default=None)), False
    if options.affinity == "precomputed":
        return affinity.symmetrize_matrix(data)
    if options.affinity == "precomputed_nearest_neighbors":
        neighbors = affinity.find_smallest_entries(data, options.n_neighbors)
        return build_connectivity_graph(neighbors), False
    return affinity.build_affinity(data, options), False


def _embed_graph(graph: AdaptiveGraph | Matrix, embedder: Embedder) -> list[Embedding]:
    """Return the candidate embeddings of `graph`, one for each of its weightings."""
    if isinstance(graph, AdaptiveGraph):
        return embed_adaptive_graph(graph, embedder)
    return [embedder.embed(graph)]


def _select_embedding(embeddings: list[Embedding], k: int) -> Embedding:
    """Return the one of `embeddings` with the largest eigengap after eigenvalue `k`."""
    return max(embeddings, key=lambda one: (len(one.values) >= k, one.compute_eigengap(k)))


def _label_nodes(
    embedding: Embedding, vectors: Array, k: int, options: SpectralOptions, rng: np.random.Generator
) -> Array:
    """Return `k` clusters: unions of components if there are enough, or else from `vectors`."""
    components = embedding.components.labels
    if embedding.n_components > k and embedding.positions is not None:
        return join_components(*embedding.positions, components, k)[components]
    if embedding.n_components >= k:
        return np.minimum(components, k - 1)
    # A locally scaled graph's degrees, and with them the row norms, depend on the density.
    if options.laplacian == "symmetric" or (options.is_local and vectors.shape[1] > 1):
        vectors = normalize_rows(vectors)
    return assign_labels(vectors, k, options.assign_labels, options.n_init, rng)


def _validate_cut(embedding: Embedding, labels: Array, k: int, options: SpectralOptions) -> Array:
    """Check `labels` against the edges of a sparse graph, if the normalized cut is the objective.

    Return them with each node moved whose move lowers that cut.
    """
    minimizes_cut = not options.is_local and options.laplacian != "unnormalized"
    if minimizes_cut and embedding.n_components < k and is_sparse(embedding.affinity):
        return refine_cut(Graph.from_matrix(embedding.affinity), labels, k)
    return labels
