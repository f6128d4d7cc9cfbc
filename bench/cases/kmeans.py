"""K-means: the estimator and the functions."""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Implementation, Quality
from fastclust.bench.case import Suite
from fastclust.bench.datasets import Array, Data, describe_blobs, describe_dataset, load_tfidf
from fastclust.bench.grid import ALL_LAYOUTS, GridPoint, limit_products, sample_grid
from scipy import sparse

ITERATIONS = 20
CSR = sparse.csr_array, sparse.csr_matrix


def compute_inertia(X: Any, result: tuple[Array, Array]) -> float:
    """Sum the squared distances of the rows from their own centers, in float64."""
    centers, labels = np.asarray(result[0], np.float64), np.ravel(result[1])
    if isinstance(X, CSR):
        entries = X.tocoo()
        products = entries.data @ centers[labels[entries.row], entries.col]
        return float((entries.data**2).sum() - 2 * products + (centers**2).sum(1)[labels].sum())
    X = np.asarray(X)
    blocks = (slice(start, start + 2048) for start in range(0, len(X), 2048))
    return float(sum(((X[rows] - centers[labels[rows]]) ** 2).sum() for rows in blocks))


def sample_distinct_rows(X: Any, k: int) -> Array:
    """Draw the start that every implementation shares: k distinct rows."""
    rng = np.random.default_rng(0)
    indices = rng.choice(X.shape[0], min(X.shape[0], 4 * k), replace=False)
    rows = X[indices].toarray() if isinstance(X, CSR) else np.asarray(X)[indices]
    first_seen = {row.tobytes(): row for row in rows}
    return np.array(list(first_seen.values())[:k])


def make_fit_implementation(path: str, **settings: Any) -> Implementation:
    """Fit a class with scikit-learn's interface: from a seed, or else from the shared start."""

    def prepare_call(X: Any, k: int, seed: int | None = None) -> Call:
        start: dict[str, Any] = {"random_state": seed}
        if seed is None:
            start = {
                "init": sample_distinct_rows(X, k),
                "n_init": 1,
                "max_iter": ITERATIONS,
                "tol": 0,
            }
        model_class = _import_object(path)
        if path.startswith("sklearn") and path.endswith(".KMeans"):
            start["copy_x"] = hasattr(X, "columns")  # Faster without, but a table is read-only.

        def fit_model() -> tuple[Array, Array]:
            model = model_class(k, **start, **settings).fit(X)
            return model.cluster_centers_, model.labels_

        return fit_model

    return prepare_call


def make_method_implementation(path: str, method: str) -> Implementation:
    """Call a method of a model whose centers are the shared start."""

    def prepare_call(data: tuple[Any, Any], k: int) -> Call:
        training, X = data
        start = sample_distinct_rows(training, k)
        model = _import_object(path)(k, init=start, n_init=1, max_iter=1)
        model.fit(np.repeat(start, 2, axis=0))
        model.cluster_centers_ = start  # Rounding in a fit may have moved near-duplicates.
        return partial(getattr(model, method), X)

    return prepare_call


def prepare_superkmeans(X: Array, k: int, seed: int | None = None) -> Call:
    """Fit SuperKMeans with its defaults from `seed`, or else by plain iterations on all rows."""
    from superkmeans import SuperKMeans

    settings: dict[str, Any] = {"seed": seed}
    if seed is None:
        settings = {
            "hierarchical": False,
            "iters": ITERATIONS,
            "sampling_fraction": 1.0,
            "max_points_per_cluster": len(X),
            "early_termination": False,
        }

    def fit_model() -> tuple[Array, Array]:
        rows = np.ascontiguousarray(X, np.float32)
        model = SuperKMeans(k, X.shape[1], **settings)
        centers = model.train(rows)
        return centers, model.assign_training_points(rows, centers)

    return fit_model


def prepare_faiss(X: Array, k: int, seed: int | None = None) -> Call:
    """Fit Faiss with its defaults from `seed`, or else on all rows from the shared start."""
    from faiss import Kmeans

    settings, start = {"seed": seed}, None
    if seed is None:
        settings = {"niter": ITERATIONS, "max_points_per_centroid": len(X)}
        start = sample_distinct_rows(X, k).astype(np.float32)

    def fit_model() -> tuple[Array, Array]:
        rows = np.ascontiguousarray(X, np.float32)
        model = Kmeans(X.shape[1], k, min_points_per_centroid=1, **settings)
        model.train(rows, init_centroids=start)
        return model.centroids, model.assign(rows)[1]

    return fit_model


def _import_object(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


KMEANS = {
    "scikit-learn-intelex": "sklearnex.cluster.KMeans",
    "scikit-learn": "sklearn.cluster.KMeans",
}
CONVERGING = {name: make_fit_implementation(path) for name, path in KMEANS.items()}
ELKAN = {
    "scikit-learn, Elkan": make_fit_implementation("sklearn.cluster.KMeans", algorithm="elkan")
}
FLOAT32_ONLY = {"SuperKMeans": prepare_superkmeans, "faiss": prepare_faiss}
SAMPLING = {
    **FLOAT32_ONLY,
    "scikit-learn": make_fit_implementation("sklearn.cluster.MiniBatchKMeans"),
}

TFIDF: Data = ("tf-idf CSR", load_tfidf)


def make_lloyd_case(
    data: Data, k: int, target_speedup: float, suite: Suite, first: str = "scikit-learn"
) -> BenchmarkCase:
    """Benchmark a fixed number of iterations from given centers."""
    peers = CONVERGING | ELKAN | ({} if data is TFIDF else FLOAT32_ONLY)
    return BenchmarkCase(
        f"k-means, {ITERATIONS} iterations, {data[0]}, k={k}",
        data[1],
        ours=make_fit_implementation("fastclust.KMeans"),
        peers={first: peers[first]} | peers,
        quality=Quality("inertia", compute_inertia, 0.002),
        options={"k": k},
        target_speedup=target_speedup,
        suite=suite,
        reference="scikit-learn",  # SuperKMeans takes no given start.
    )


def make_fit_case(
    name: str, data: Data, k: int, target_speedup: float, suite: Suite, seeds: int = 1
) -> BenchmarkCase:
    """Benchmark ``fit`` of the class called `name`, with each library's default settings."""
    peers, margin = {
        "KMeans": (CONVERGING | ELKAN, 0.005),
        "MiniBatchKMeans": (SAMPLING, 0.005),
        "BisectingKMeans": (
            {"scikit-learn": make_fit_implementation("sklearn.cluster.BisectingKMeans")},
            0.01,
        ),
    }[name]
    return BenchmarkCase(
        f"{name}.fit, {data[0]}, k={k}",
        data[1],
        ours=make_fit_implementation(f"fastclust.{name}"),
        peers=peers,
        quality=Quality("inertia", compute_inertia, margin),
        options={"k": k},
        target_speedup=target_speedup,
        suite=suite,
        seeds=seeds,
    )


def make_method_case(
    method: str, data: Data, k: int, target_speedup: float = 2, rows: int | None = None
) -> BenchmarkCase:
    """Benchmark ``predict``, ``score`` or ``transform`` on the first `rows` rows."""

    def split_rows() -> tuple[Any, Any]:
        X = data[1]()
        return X[:: max(1, X.shape[0] // (8 * k))], X[:rows]

    return BenchmarkCase(
        f"KMeans.{method}, {f'{rows} of ' if rows else ''}{data[0]}, k={k}",
        split_rows,
        ours=make_method_implementation("fastclust.KMeans", method),
        peers={name: make_method_implementation(path, method) for name, path in KMEANS.items()},
        quality=Quality("sum", lambda _, result: np.sum(result, dtype=float), 1e-3, equal=True),
        options={"k": k},
        target_speedup=target_speedup,
        suite="untuned",
        reference="scikit-learn",
    )


def make_function_case(name: str, point: GridPoint, weighted: bool) -> BenchmarkCase:
    """Benchmark ``k_means`` from the shared start, or ``kmeans_plusplus``."""

    def prepare_call(module: str, X: Any, seed: int = 0) -> Call:
        function = getattr(importlib.import_module(module), name)
        weights = np.random.default_rng(0).uniform(0.5, 2, point.n) if weighted else None
        options: dict[str, Any] = {"random_state": seed}
        if name == "k_means":
            options = {"init": sample_distinct_rows(X, point.k), "max_iter": 20, "tol": 0}
        return partial(function, X, point.k, sample_weight=weights, **options)

    def compute_potential(X: Any, result: tuple[Array, ...]) -> float:
        from sklearn.metrics import pairwise_distances_argmin

        return compute_inertia(X, (result[0], pairwise_distances_argmin(X, result[0])))

    is_seeding = name == "kmeans_plusplus"
    return BenchmarkCase(
        f"{name}, {'weighted, ' * weighted}{point.data[0]}, k={point.k}",
        point.make_rows,
        ours=partial(prepare_call, "fastclust"),
        peers={"scikit-learn": partial(prepare_call, "sklearn.cluster")},
        quality=Quality(
            "inertia", compute_potential, 0.1 if is_seeding else 0.002
        ),  # Seeds alone vary more.
        suite="sweep",
        seeds=3 * is_seeding,
    )


def generate_fit_cases(name: str, count: int) -> Iterator[BenchmarkCase]:
    """Benchmark ``fit`` of the class called `name` on points of the grid."""
    for point in sample_grid(name, count, limit_products(2e8), ALL_LAYOUTS):
        # Small fits vary most from seed to seed, and cost least to repeat.
        case = make_fit_case(
            name, point.data, point.k, 2, "sweep", seeds=3 if point.n > 3000 else 20
        )
        dropped = {*ELKAN, *(FLOAT32_ONLY if point.layout == "CSR" else ())}
        yield replace(case, peers={n: p for n, p in case.peers.items() if n not in dropped})


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield a case for every call, at points of the grid."""
    for point in sample_grid("iterations", 9, limit_products(1.5e9), ALL_LAYOUTS):
        yield replace(make_lloyd_case(point.data, point.k, 2, "sweep"), peers=CONVERGING)
    yield from generate_fit_cases("KMeans", 6)
    for method, count in ("predict", 4), ("score", 2), ("transform", 2):
        for point in sample_grid(method, count, lambda n, d, k: n * k <= 3e7, ALL_LAYOUTS):
            target_speedup = (
                1 if method == "transform" and point.d >= 70 else 2
            )  # One dense product.
            yield replace(
                make_method_case(method, point.data, point.k, target_speedup), suite="sweep"
            )
    for name in "k_means", "kmeans_plusplus":
        for index, point in enumerate(
            sample_grid(name, 3, limit_products(3e8), ["C", "Fortran", "CSR"])
        ):
            yield make_function_case(name, point, weighted=index != 1)


UNTUNED_SHAPES = [
    (describe_blobs(400_000, 11, "float64"), 20),
    (describe_blobs(100_000, 128, "float32"), 100),
    (describe_blobs(15_000, 1200, "float64"), 40),
]

CASES = [
    make_lloyd_case(describe_dataset("gaussians"), 5, 3, "quick", first="scikit-learn-intelex"),
    make_lloyd_case(describe_dataset("pixels"), 64, 5, "quick"),
    make_lloyd_case(describe_dataset("patches"), 256, 4, "quick"),
    make_lloyd_case(describe_dataset("fashion"), 10, 3, "full", first="scikit-learn-intelex"),
    make_lloyd_case(describe_dataset("fashion"), 256, 4, "full"),
    make_lloyd_case(describe_dataset("glosses"), 1024, 2.5, "full", first="SuperKMeans"),
    make_fit_case("KMeans", describe_dataset("pixels"), 64, 10, "full", seeds=3),
    make_fit_case("KMeans", describe_dataset("patches"), 256, 10, "full", seeds=3),
    make_fit_case("KMeans", describe_dataset("fashion"), 10, 3, "full", seeds=3),
    make_fit_case("KMeans", describe_dataset("glosses"), 1024, 10, "full"),
    make_fit_case("KMeans", describe_dataset("gaussians", 1000), 5, 2, "quick", seeds=10),
    make_method_case("predict", describe_dataset("pixels"), 64),
    make_method_case("predict", describe_dataset("glosses"), 1024),
    make_method_case("predict", describe_dataset("patches"), 256, rows=1),
    make_method_case("score", describe_dataset("patches"), 256),
    make_method_case("transform", describe_dataset("gaussians"), 5),
    make_method_case(
        "transform", describe_dataset("fashion"), 256, target_speedup=1
    ),  # One dense product.
    make_lloyd_case(TFIDF, 50, 2, "untuned"),
    *(make_lloyd_case(data, k, 2, "untuned") for data, k in UNTUNED_SHAPES),
    *(make_fit_case("KMeans", data, k, 2, "untuned", seeds=3) for data, k in UNTUNED_SHAPES),
    *generate_sweep_cases(),
]
