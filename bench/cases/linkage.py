"""Hierarchical trees, through ``linkage`` and through ``AgglomerativeClustering``."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Implementation, Quality, load_dataset, make_blobs
from fastclust.bench.case import Suite
from fastclust.bench.datasets import Array
from fastclust.bench.grid import ALL_LAYOUTS, GridPoint, limit_pairs, sample_grid
from scipy.spatial.distance import pdist, squareform

HEIGHTS = Quality("sum of heights", lambda X, heights: float(np.sum(heights)), 1e-7, equal=True)


def prepare_linkage(X: Array, method: str, metric: str) -> Call:
    from fastclust.hierarchy import linkage

    return lambda: linkage(X, method, metric)[:, 2]


def prepare_estimator(X: Array, method: str, metric: str) -> Call:
    from fastclust import AgglomerativeClustering

    model = AgglomerativeClustering(10, linkage=method, metric=metric)
    return lambda: model.fit(X).linkage_matrix_[:, 2]


def prepare_scipy(X: Array, method: Any, metric: Any) -> Call:
    from scipy.cluster.hierarchy import linkage

    return lambda: linkage(X, method, metric)[:, 2]


def prepare_fastcluster(X: Array, method: str, metric: str) -> Call:
    from fastcluster import linkage

    return lambda: linkage(X, method, metric)[:, 2]


def prepare_fastcluster_vector(X: Array, method: str, metric: str) -> Call:
    from fastcluster import linkage_vector

    return lambda: linkage_vector(X, method, metric)[:, 2]


def prepare_blas_fastcluster(X: Array, method: str, metric: str) -> Call:
    """Compute Euclidean or cosine distances by one matrix product, and then call fastcluster."""
    from fastcluster import linkage

    def build_tree() -> Array:
        rows = X.astype(np.float64)
        squares = np.einsum("ij,ij->i", rows, rows)
        if metric == "cosine":
            rows /= np.sqrt(2 * squares)[:, None]
            squares[:] = 0.5
        matrix = (-2 * rows) @ rows.T
        matrix += squares
        matrix += squares[:, None]
        distances = squareform(matrix, checks=False)
        del matrix
        np.maximum(distances, 0, out=distances)
        if metric == "euclidean":
            np.sqrt(distances, out=distances)
        return np.asarray(linkage(distances, method, preserve_input=False)[:, 2])

    return build_tree


def prepare_quitefastmst(X: Array, method: str, metric: str) -> Call:
    """Build only the spanning tree, without the linkage matrix."""
    from quitefastmst import mst_euclid

    return lambda: mst_euclid(X)[0]


SPANNING = {"quitefastmst": prepare_quitefastmst}
VECTOR = {"fastcluster linkage_vector": prepare_fastcluster_vector}
MATRIX = {"fastcluster": prepare_fastcluster, "SciPy": prepare_scipy}
BLAS = {"BLAS, then fastcluster": prepare_blas_fastcluster}


def make_cases(
    method: str,
    name: str,
    data: Callable[[], Any],
    peers: dict[str, Implementation],
    target_speedup: float = 2,
    suite: Suite = "full",
    metric: str = "euclidean",
    estimator: bool = False,
) -> list[BenchmarkCase]:
    """Return a case for the function and, if `estimator`, one for the estimator."""
    title = method if metric == "euclidean" else f"{method} with {metric}"
    interfaces = {"linkage": prepare_linkage} | (
        {"AgglomerativeClustering": prepare_estimator} if estimator else {}
    )
    options = {"method": method, "metric": metric}
    return [
        BenchmarkCase(
            f"{interface}, {title}, {name}",
            data,
            call,
            peers,
            HEIGHTS,
            options,
            target_speedup,
            suite,
        )
        for interface, call in interfaces.items()
    ]


def describe_first_rows(name: str, n_rows: int) -> tuple[str, Callable[[], Array]]:
    count = f"{n_rows // 1000}k" if n_rows > 1000 else f"{n_rows:,}"
    return f"first {count} {name}", lambda: load_dataset(name, n_rows)


def describe_blobs(n_rows: int, n_features: int, k: int) -> tuple[str, Callable[[], Array]]:
    name = f"{k} blob{'s' * (k > 1)}, {n_rows // 1000}k × {n_features}"
    return name, partial(make_blobs, n_rows, n_features, k)


def describe_condensed(name: str, data: Callable[[], Array]) -> tuple[str, Callable[[], Array]]:
    return f"condensed distances of {name}", lambda: pdist(data())


make_paired_cases = partial(make_cases, estimator=True)
make_quick_cases = partial(make_cases, suite="quick")
make_untuned_cases = partial(make_cases, suite="untuned")


GEOMETRIC = ["ward", "centroid", "median"]


def make_tree_case(
    point: GridPoint, method: str, metric: str = "euclidean", estimator: bool = False
) -> BenchmarkCase:
    """Benchmark ``linkage`` or the estimator against the peers that support the input."""
    peers = {"fastcluster": prepare_fastcluster}
    if method in ("single", *GEOMETRIC):
        peers = VECTOR | peers
    if metric in ("euclidean", "cosine") and point.d >= 20:
        peers = {name: wrap_array_input(peer) for name, peer in BLAS.items()} | peers
    if (method, metric) == ("single", "euclidean") and point.d > 1:
        peers |= {name: wrap_array_input(peer) for name, peer in SPANNING.items()}
    if point.layout == "CSR":
        peers = {name: wrap_sparse_input(peer) for name, peer in peers.items()}
    name, data = point.data
    case = make_cases(method, name, data, peers, suite="sweep", metric=metric, estimator=estimator)[
        -1
    ]
    # quitefastmst measures float32 rows in float32.
    return replace(case, quality=replace(case.quality, margin=1e-5))


def wrap_array_input(peer: Implementation) -> Implementation:
    """Convert a DataFrame for `peer` before the timed call."""
    return lambda X, **options: peer(np.asarray(X), **options)


def wrap_sparse_input(peer: Implementation) -> Implementation:
    """Densify the rows within the timed call, because no peer takes sparse rows."""
    return lambda X, **options: lambda: peer(X.toarray(), **options)()


def prepare_square_input(D: Array, method: str, metric: str) -> Call:
    from fastcluster import linkage

    return lambda: linkage(squareform(D, checks=False), method, preserve_input=False)[:, 2]


def make_distance_case(point: GridPoint, method: str, square: bool) -> BenchmarkCase:
    """Benchmark ``linkage`` on the condensed or the square matrix of a grid point's rows."""
    name, data = describe_condensed(f"{point.n:,} x {point.d}", point.make_rows)
    if not square:
        return make_cases(method, name, data, {"fastcluster": prepare_fastcluster}, suite="sweep")[
            0
        ]
    name, peers = name.replace("condensed", "square"), {"fastcluster": prepare_square_input}
    return make_cases(method, name, lambda: squareform(data()), peers, 2, "sweep", "precomputed")[0]


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield a case for every call, at points of the grid."""
    methods = ["single", "complete", "average", "weighted", *GEOMETRIC]
    for method, point in zip(
        methods, sample_grid("linkage", 7, limit_pairs(7e9), ALL_LAYOUTS), strict=True
    ):
        yield make_tree_case(point, method)
    metrics = ["sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation", "canberra"]
    metrics += ["braycurtis", "seuclidean", "hamming"]
    points = sample_grid("metrics", 9, lambda n, d, k: d > 2 and limit_pairs(3e9)(n, d, k))
    for method, metric, point in zip(itertools.cycle(methods[:4]), metrics, points):
        yield make_tree_case(point, method, metric)
    for method, point in zip(
        methods[::2], sample_grid("agglomerative", 4, limit_pairs(3e9)), strict=True
    ):
        yield make_tree_case(point, method, estimator=True)
    points = sample_grid("distances", 4, limit_pairs(3e9), ["C"])
    for method, point in zip(methods[::2], points, strict=True):
        yield make_distance_case(point, method, square=method == "average")


CASES = [
    *make_quick_cases("single", *describe_first_rows("gaussians", 200_000), SPANNING),
    *make_quick_cases("ward", *describe_first_rows("gaussians", 15_000), VECTOR, estimator=True),
    *make_quick_cases("average", *describe_first_rows("patches", 6_000), BLAS | MATRIX),
    *make_paired_cases("single", "gaussians", lambda: load_dataset("gaussians"), SPANNING, 2),
    *make_paired_cases("single", *describe_first_rows("fashion50", 20_000), SPANNING | VECTOR, 6),
    *make_paired_cases("ward", *describe_first_rows("gaussians", 50_000), VECTOR, 40),
    *make_paired_cases("ward", *describe_first_rows("fashion50", 20_000), VECTOR | BLAS, 15),
    *make_paired_cases("average", *describe_first_rows("gaussians", 20_000), MATRIX, 10),
    *make_paired_cases("complete", *describe_first_rows("fashion50", 20_000), BLAS | MATRIX, 8),
    *make_paired_cases(
        "average", *describe_first_rows("glosses", 20_000), BLAS | MATRIX, 6, metric="cosine"
    ),
    *make_cases(
        "average", *describe_condensed(*describe_first_rows("fashion50", 15_000)), MATRIX, 3
    ),
    *make_paired_cases("ward", *describe_first_rows("fashion50", 1_000), BLAS | VECTOR | MATRIX, 2),
    *make_untuned_cases("single", *describe_blobs(300_000, 4, 50), SPANNING),
    *make_untuned_cases("single", *describe_blobs(10_000, 100, 30), BLAS | SPANNING),
    *make_untuned_cases("ward", *describe_blobs(20_000, 8, 12), VECTOR),
    *make_untuned_cases("ward", *describe_blobs(6_000, 300, 3), BLAS | VECTOR),
    *make_untuned_cases("weighted", *describe_blobs(8_000, 16, 7), MATRIX, metric="cityblock"),
    *make_untuned_cases("complete", *describe_blobs(8_000, 200, 1), BLAS | MATRIX),
    *make_untuned_cases("centroid", *describe_blobs(20_000, 3, 9), VECTOR),
    *make_untuned_cases("median", *describe_blobs(8_000, 256, 5), BLAS | VECTOR),
    *make_untuned_cases("single", *describe_condensed(*describe_blobs(8_000, 10, 20)), MATRIX),
    *make_untuned_cases("centroid", *describe_condensed(*describe_blobs(8_000, 10, 20)), MATRIX),
    *generate_sweep_cases(),
]
