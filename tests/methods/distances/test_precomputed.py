"""The validation of precomputed distances and affinities, through every entry point."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import kneighbors_graph

from fastclust import AgglomerativeClustering, KMedoids, SpectralClustering, hierarchy, metrics
from fastclust._methods.distances import check_affinities, check_distances
from fastclust._methods.trees import METHODS

X, LABELS = make_blobs(90, centers=[(0, 0), (9, 0), (0, 9)], random_state=0)
D = squareform(pdist(X))
DISTANCE_CALLS = {
    "kmedoids": KMedoids(3, metric="precomputed", random_state=0).fit,
    "agglomerative": AgglomerativeClustering(3, metric="precomputed", linkage="average").fit,
    "spectral": SpectralClustering(3, metric="precomputed", random_state=0).fit,
    "linkage": lambda matrix: hierarchy.linkage(matrix, "average", "precomputed"),
    "silhouette": lambda matrix: metrics.silhouette_score(matrix, LABELS, metric="precomputed"),
}


def make_hollow(matrix):
    return matrix * (1 - np.eye(len(matrix)))


@pytest.mark.parametrize("name", DISTANCE_CALLS)
@pytest.mark.parametrize("container", [np.asarray, np.float32, pd.DataFrame])
def test_every_method_names_the_likely_mistake(name, container):
    for matrix, message in [
        (np.tril(D), "upper triangle is all zero"),
        (np.triu(D), "lower triangle is all zero"),
        (np.exp(-D / 5), "similarity"),
        (make_hollow(np.exp(-D / 5)), "similarity"),
        (cosine_similarity(X), "similarity"),
        ((X + 5) @ (X + 5).T, "similarity"),
    ]:
        with pytest.raises(ValueError, match=message):
            DISTANCE_CALLS[name](container(matrix))
    DISTANCE_CALLS[name](container(D))


@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "canberra"]
)
def test_real_distances_and_similarities_are_distinguished(load, metric):
    rows = load().data[:300]
    rows = np.r_[rows, rows[:40], 30 * rows[:1]]
    distances = squareform(pdist(rows, metric))
    assert check_distances(distances) is distances
    for matrix in distances, np.tril(distances), sparse.csr_array(distances):
        with pytest.raises(ValueError, match="looks like a distance matrix"):
            check_affinities(matrix)
    for bandwidth in 0.1, 1, 100:
        affinities = make_hollow(np.exp(-distances / (bandwidth * np.median(distances))))
        assert check_affinities(affinities) is affinities


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_adjacency_matrices_are_affinities(container):
    rng = np.random.default_rng(0)
    weights = squareform(rng.random(90 * 89 // 2))
    is_bipartite_edge = np.not_equal.outer(LABELS == 0, LABELS == 0)
    pairs = np.kron(np.eye(45), np.ones((2, 2)))
    for graph in [
        make_hollow(np.ones((90, 90))),
        make_hollow(np.equal.outer(LABELS, LABELS) + 0.01),
        make_hollow(pairs + 0.1),
        make_hollow(1 + weights),
        weights,
        1.0 * is_bipartite_edge,
        weights * is_bipartite_edge,
        kneighbors_graph(X, 10).toarray(),
        np.zeros((90, 90)),
    ]:
        assert (check_affinities(container(graph)) != graph).sum() == 0


def test_unusual_distances_are_accepted():
    never_merge = make_hollow(np.where(np.equal.outer(LABELS, LABELS), 1e9, D))
    with_zero_row = 1 - cosine_similarity(np.r_[X, [[0, 0]]])
    for matrix in never_merge, with_zero_row, np.zeros((20, 20)):
        np.testing.assert_allclose(check_distances(matrix), matrix, atol=1e-15)
    graph = kneighbors_graph(X, 10, mode="distance")
    assert check_distances(graph, sparse=True).nnz == graph.nnz


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_condensed_distances_that_round_below_zero_are_clamped(method, dtype):
    y = np.array([-np.finfo(dtype).eps, 0.5, 0.5], dtype)
    Z = hierarchy.linkage(y, method)
    np.testing.assert_array_equal(Z, hierarchy.linkage([0, 0.5, 0.5], method))
    np.testing.assert_array_equal(
        hierarchy.linkage(y, method, optimal_ordering=True)[:, 2], Z[:, 2]
    )
    assert y[0] < 0
    assert hierarchy.linkage(y[:1], method)[0, 2] == 0
    for invalid in [-2, 0.5, 0.5], [-2, 0.5, 1e30], [-1e-21, 4e-21, 4e-21]:
        with pytest.raises(ValueError, match=r"negative distance.*rows 0 and 1"):
            hierarchy.linkage(np.array(invalid, dtype), method)


@pytest.mark.parametrize("name", DISTANCE_CALLS)
def test_float32_rounding_errors_in_a_float64_matrix_are_clamped(name):
    matrix = (1 - cosine_similarity(np.float32(X + 20))).astype(np.float64)
    assert matrix.min() < -1e-8
    DISTANCE_CALLS[name](matrix)
    assert matrix.min() < -1e-8


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_affinities_that_round_below_zero_are_clamped(container):
    matrix = container(np.array([[1, -1e-17], [-1e-17, 1]]))
    assert check_affinities(matrix).min() == 0
    assert matrix.min() < 0


def test_a_tree_whose_height_rounds_below_zero_can_be_cut():
    Z = np.array([[0, 1, -2.2e-16, 2], [2, 3, 0.5, 3]])
    assert hierarchy.fcluster(Z, 2, "maxclust").tolist() == [1, 1, 2]
    assert hierarchy.cophenet(Z).tolist() == [0, 0.5, 0.5]
    assert Z[0, 2] < 0


def test_spectral_clustering_rejects_the_wrong_kind_of_matrix():
    with pytest.raises(ValueError, match="looks like a distance matrix"):
        SpectralClustering(3, affinity="precomputed").fit(D)
    with pytest.raises(ValueError, match="looks like a similarity"):
        SpectralClustering(3, affinity="precomputed_nearest_neighbors").fit(np.exp(-D / 5))
