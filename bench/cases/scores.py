"""Scores, k-medoids and the choice of k."""

import importlib
import os
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Implementation, Quality
from fastclust.bench.case import Suite
from fastclust.bench.datasets import Array, Data, describe_blobs, describe_dataset, load_tfidf
from fastclust.bench.grid import ALL_LAYOUTS, GridPoint, limit_pairs, limit_products, sample_grid

KS = range(2, 31)


def make_score_case(
    name: str, data: Data, k: int, suite: Suite, target_speedup: float = 2, **options: Any
) -> BenchmarkCase:
    """Benchmark a score of the labels that k random rows give as centers."""

    def make_labeled_rows() -> tuple[Any, Array]:
        from sklearn.metrics import pairwise_distances_argmin

        X = data[1]()
        rows = X if hasattr(X, "nnz") else np.asarray(X)
        centers = rows[np.random.default_rng(0).choice(X.shape[0], k, replace=False)]
        return X, pairwise_distances_argmin(rows, centers)

    def make_implementation(module: str) -> Implementation:
        return lambda data, **options: partial(
            getattr(importlib.import_module(module), f"{name}_score"), *data, **options
        )

    return BenchmarkCase(
        ", ".join([name, *options.values(), data[0], f"k={k}"]),
        make_labeled_rows,
        ours=make_implementation("fastclust.metrics"),
        peers={"scikit-learn": make_implementation("sklearn.metrics")},
        quality=Quality("score", lambda _, value: value, 1e-3, equal=True),
        options=options,
        target_speedup=target_speedup,
        suite=suite,
    )


def prepare_kmedoids(X: Array, k: int, metric: str, seed: int) -> Call:
    """Fit KMedoids with its defaults."""
    from fastclust import KMedoids

    return lambda: KMedoids(k, metric, random_state=seed).fit(X).medoid_indices_


def prepare_fasterpam(X: Array, k: int, metric: str, seed: int) -> Call:
    """Call the FasterPAM authors' package on all cores, with distances from BLAS."""
    import kmedoids
    from sklearn.metrics import euclidean_distances, pairwise_distances

    direct = {"euclidean": euclidean_distances, "precomputed": np.asarray}
    distances = direct.get(metric, partial(pairwise_distances, metric=metric))
    return lambda: kmedoids.fasterpam(distances(X), k, random_state=seed).medoids


def compute_total_distance(metric: str, X: Any, medoids: Array) -> float:
    """Sum the rows' distances to their nearest medoids."""
    from sklearn.metrics import pairwise_distances

    rows = X if hasattr(X, "nnz") else np.asarray(X)
    if metric == "euclidean":
        distances = pairwise_distances(rows[medoids], rows)
    else:  # Some metrics take their parameters from all the rows.
        distances = pairwise_distances(rows, metric=metric)[medoids]
    return float(distances.min(axis=0).sum(dtype=float))


def make_medoid_case(data: Data, k: int, suite: Suite, metric: str = "euclidean") -> BenchmarkCase:
    """Benchmark k-medoids from rows, distances included."""
    return BenchmarkCase(
        ", ".join(["k-medoids", *[metric] * (metric != "euclidean"), data[0], f"k={k}"]),
        data[1],
        ours=prepare_kmedoids,
        peers={"kmedoids": prepare_fasterpam},
        quality=Quality("total distance", partial(compute_total_distance, metric), 0.005),
        options={"k": k, "metric": metric},
        suite=suite,
        seeds=3,
    )


def prepare_auto_k(X: Array) -> Call:
    """Call select_k with its defaults."""
    from fastclust import select_k

    return lambda: select_k(X, KS, random_state=0).best_k


def prepare_silhouette_loop(X: Array) -> Call:
    """Fit and score each k in turn."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    return lambda: max(
        KS, key=lambda k: silhouette_score(X, KMeans(k, random_state=0).fit_predict(X))
    )


def make_auto_k_case(rows: int, suite: Suite, target_speedup: float) -> BenchmarkCase:
    """Benchmark the choice of k for the five Gaussians."""
    name, data = describe_dataset("gaussians", rows)
    return BenchmarkCase(
        f"choose k from 2 to 30, {name}",
        data,
        ours=prepare_auto_k,
        peers={"scikit-learn loop": prepare_silhouette_loop},
        quality=Quality("error in k", lambda _, k: abs(k - 5), 0),
        target_speedup=target_speedup,
        suite=suite,
    )


TFIDF: Data = ("first 10,000 tf-idf CSR", partial(load_tfidf, 10_000))


METRICS = [
    *["cosine", "manhattan", "correlation", "canberra", "precomputed", "chebyshev", "dice"],
    *["braycurtis", "sqeuclidean", "hamming", "seuclidean", "jaccard", "yule", "nan_euclidean"],
]


def describe_metric_input(point: GridPoint, metric: str) -> Data:
    """Describe the grid point's rows in the form that the metric takes."""

    def make_rows() -> Any:
        from scipy.spatial.distance import cdist

        X = point.make_rows()
        if metric == "precomputed":
            return cdist(X, X).astype(point.dtype)
        if metric in ("dice", "hamming", "jaccard", "yule"):
            return np.c_[np.asarray(X) > 0, np.ones(point.n, bool)]
        return X

    return point.data[0], make_rows


def make_silhouette_k_case(point: GridPoint) -> BenchmarkCase:
    """Benchmark the choice of k by the silhouette, whatever the true k."""

    def prepare_select_k(X: Any) -> Call:
        from fastclust import select_k

        return lambda: select_k(X, KS, criterion="silhouette", random_state=0).best_estimator

    def compute_loss(X: Any, result: Any) -> float:
        from sklearn.cluster import KMeans
        from sklearn.metrics import silhouette_score

        model = KMeans(result, random_state=0).fit(X) if isinstance(result, int) else result
        return 1 - float(silhouette_score(X, model.labels_))

    name, peers = (
        f"choose k from 2 to 30, {point.data[0]}",
        {"scikit-learn loop": prepare_silhouette_loop},
    )
    return BenchmarkCase(
        name,
        point.make_rows,
        prepare_select_k,
        peers,
        Quality("1 - silhouette", compute_loss, 0.05),
    )


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield a case for every call, at points of the grid."""

    def sample_metric_inputs(call: str) -> Iterator[tuple[Data, int, str]]:
        for point in sample_grid(call, 4, limit_pairs(3e9), ALL_LAYOUTS):
            yield point.data, point.k, "euclidean"
        points = sample_grid(
            f"{call} metrics", 5, lambda n, d, k: d > 5 and limit_pairs(4e8)(n, d, k)
        )
        for point, metric in zip(
            points, random.Random(f"{call} {seed}").sample(METRICS, 5), strict=True
        ):
            yield describe_metric_input(point, metric), point.k, metric

    seed = os.environ.get("FASTCLUST_SWEEP_SEED", "0")
    for data, k, metric in sample_metric_inputs("k-medoids"):
        yield make_medoid_case(data, k, "sweep", metric)
    for data, k, metric in sample_metric_inputs("silhouette"):
        yield make_score_case("silhouette", data, k, "sweep", metric=metric)
    for name in "calinski_harabasz", "davies_bouldin":
        for point in sample_grid(name, 3, limit_products(1e9)):
            yield make_score_case(name, point.data, point.k, "sweep")
    for point in sample_grid("select_k", 2, limit_pairs(1e8), ALL_LAYOUTS):
        yield make_silhouette_k_case(point)


CASES = [
    make_score_case(
        "silhouette", describe_dataset("fashion50", 20_000), 10, "full", target_speedup=10
    ),
    make_score_case("silhouette", describe_dataset("patches", 10_000), 32, "quick"),
    make_score_case("calinski_harabasz", describe_dataset("pixels", 1_000_000), 64, "quick"),
    make_score_case("davies_bouldin", describe_dataset("patches"), 256, "quick"),
    make_medoid_case(describe_dataset("fashion50", 10_000), 20, "full"),
    make_medoid_case(describe_dataset("patches", 4_000), 20, "quick"),
    make_auto_k_case(20_000, "full", 20),
    make_auto_k_case(2_000, "quick", 2),
    make_score_case("silhouette", describe_blobs(300, 4, "float64"), 3, "untuned"),
    make_score_case("silhouette", describe_blobs(5_000, 1200, "float64"), 40, "untuned"),
    make_score_case(
        "silhouette", describe_blobs(6_000, 11, "float32"), 20, "untuned", metric="manhattan"
    ),
    make_score_case(
        "silhouette", describe_blobs(10_000, 128, "float32"), 100, "untuned", metric="cosine"
    ),
    make_score_case("silhouette", TFIDF, 20, "untuned", metric="cosine"),
    *(
        make_score_case(name, describe_blobs(n, d, dtype), k, "untuned")
        for name in ("calinski_harabasz", "davies_bouldin")
        for n, d, dtype, k in [
            (300, 4, "float64", 3),
            (400_000, 11, "float64", 5),
            (15_000, 1200, "float32", 40),
        ]
    ),
    make_medoid_case(describe_blobs(300, 4, "float64"), 3, "untuned"),
    make_medoid_case(describe_blobs(5_000, 11, "float32"), 200, "untuned"),
    make_medoid_case(describe_blobs(4_000, 600, "float64"), 2, "untuned"),
    *(replace(case, suite="sweep") for case in generate_sweep_cases()),
]
