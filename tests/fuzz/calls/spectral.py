"""Spectral clustering."""

import numpy as np

import fastclust
from fuzz.calls.common import check_label_estimator, fuzz_target
from fuzz.checks import check_labels

GRAPHS = ["nearest_neighbors", "rbf_neighbors", "precomputed", "precomputed_nearest_neighbors"]


@fuzz_target
def fuzz_spectral(generator):
    options = generator.choose_options(
        affinity=[*GRAPHS, "rbf", "cosine", "poly"],
        gamma=[generator.choose_number(1e-300, 1, 1, 1e300)],
        n_neighbors=[generator.choose_number(1, 2, 5, 17)],
        laplacian=["symmetric", "unnormalized"],
        assign_labels=["discretize", "cluster_qr"],
        metric=["euclidean", "cosine", "cityblock"],
    )
    X = generator.make_array(max_rows=1025 if generator.sample_bool(0.2) else 129)
    precomputed = options.get("affinity", "").startswith("precomputed")
    k = "auto" if generator.sample_bool(0.15) else generator.choose_k(min(len(X), 20))
    model = fastclust.SpectralClustering(
        k, n_init=1, random_state=0, prediction_data=True, **options
    )
    check_label_estimator(
        generator, model, generator.make_graph(len(X)) if precomputed else X, precomputed
    )
    assert np.isfinite(model.embedding_).all(), "a finite embedding"


@fuzz_target
def fuzz_spectral_function(generator):
    n = generator.choose(1, 2, 3, 8, 17, 65, 300)
    k = generator.choose_k(min(n, 20))
    options = generator.choose_options(
        eigen_solver=["arpack", "lobpcg", "amg"], n_components=[generator.choose_k(n)]
    )
    graph = generator.wrap_array(generator.make_graph(n))
    labels = fastclust.spectral_clustering(graph, n_clusters=k, n_init=1, random_state=0, **options)
    check_labels(labels, n, n)
