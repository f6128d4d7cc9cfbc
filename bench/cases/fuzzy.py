"""Fuzzy c-means: the estimator, and scikit-fuzzy's functions."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Implementation, Quality
from fastclust.bench.case import Suite
from fastclust.bench.cases.kmeans import ITERATIONS, sample_distinct_rows
from fastclust.bench.datasets import Array, Data, describe_blobs, describe_dataset
from fastclust.bench.grid import ALL_LAYOUTS, GridPoint, sample_grid
from scipy.spatial.distance import cdist


def densify(X: Any) -> Array:
    """Return X as a dense array, so that no peer is timed on the conversion."""
    return np.asarray(X.toarray() if hasattr(X, "toarray") else X)


def compute_objective(m: float, X: Array, result: tuple[Array, Array]) -> float:
    """Sum uᵐ d² over the returned centers and memberships, in float64."""
    X, (centers, memberships) = densify(X), result
    blocks = (slice(start, start + 8192) for start in range(0, len(X), 8192))
    return float(
        sum(
            (memberships[rows].astype(float) ** m * cdist(X[rows], centers, "sqeuclidean")).sum()
            for rows in blocks
        )
    )


def make_shared_start(X: Array, c: int) -> Array:
    """Move random rows a little towards the mean, so that no row lies on a center."""
    X = densify(X)
    return np.asarray(0.9 * sample_distinct_rows(X, c) + 0.1 * X.mean(axis=0, dtype=float), X.dtype)


def prepare_estimator(X: Array, c: int, m: float, seed: int | None = None) -> Call:
    """Fit FuzzyCMeans with its defaults from `seed`, or else iterate from the shared start."""
    from fastclust import FuzzyCMeans

    settings: dict[str, Any] = {"random_state": seed}
    if seed is None:
        settings = {
            "init": make_shared_start(X, c),
            "max_iter": ITERATIONS,
            "tol": 0,
            "accelerate": False,
        }

    def fit_model() -> tuple[Array, Array]:
        model = FuzzyCMeans(c, m=m, **settings).fit(X)
        return model.cluster_centers_, model.membership_

    return fit_model


def prepare_fcmeans(
    X: Array, c: int, m: float, seed: int | None = None, use_float32: bool = False
) -> Call:
    """Fit the fuzzy-c-means package. It takes no given start, so its seeding is replaced.

    By default its memberships are float64. With `use_float32` it is seeded in float32, which is
    faster and less accurate.
    """
    from fcmeans import FCM

    X = densify(X)
    model_class, settings = FCM, {"random_state": seed, "error": 1e-3 * len(X) ** 0.5}
    if seed is None:
        start, settings = make_shared_start(X, c), {"max_iter": ITERATIONS, "error": 1e-9}

        class FromStart(FCM):
            def _seed_centers(self, X: Array) -> Array:
                return start if use_float32 else start.astype(float)

        model_class = FromStart

    def fit_model() -> tuple[Array, Array]:
        model = model_class(n_clusters=c, m=m, init="k-means++", **settings)
        model.fit(X)
        return model.centers, model.u

    return fit_model


def make_function_implementation(
    module: str, predict: bool = False, metric: str = "euclidean"
) -> Implementation:
    """Call `cmeans` from the shared start's memberships, or `cmeans_predict` about that start."""

    def prepare_call(X: Array, c: int, m: float) -> Call:
        X, library, start = densify(X), import_module(module), make_shared_start(X, c)
        if predict:
            return lambda: (start, library.cmeans_predict(X.T, start, m, 1e-9, 100, metric)[0].T)
        weights = cdist(start, X) ** (-2 / (m - 1))
        init = weights / weights.sum(axis=0)

        def fit_model() -> tuple[Array, Array]:
            centers, memberships, *_ = library.cmeans(X.T, c, m, 1e-9, ITERATIONS, metric, init)
            return centers, memberships.T

        return fit_model

    return prepare_call


def make_case(
    call: str,
    data: Data,
    c: int,
    m: float,
    ours: Implementation,
    peers: dict[str, Implementation],
    target_speedup: float,
    suite: Suite,
    seeds: int = 0,
) -> BenchmarkCase:
    """Compare objectives: closely from the shared start, and as a mean over any seeds."""
    quality = Quality("objective", partial(compute_objective, m), 0.02 if seeds else 0.002)
    name = f"{call}, {data[0]}, c={c}, m={m}"
    return BenchmarkCase(
        name, data[1], ours, peers, quality, {"c": c, "m": m}, target_speedup, suite, seeds
    )


def make_iteration_case(
    data: Data, c: int, m: float, target_speedup: float, suite: Suite, use_float32: bool = False
) -> BenchmarkCase:
    """Benchmark a fixed number of plain iterations, memberships returned."""
    peers = {
        "fuzzy-c-means": prepare_fcmeans,
        "scikit-fuzzy": make_function_implementation("skfuzzy.cluster"),
    }
    if use_float32:
        peers = {"fuzzy-c-means, float32": partial(prepare_fcmeans, use_float32=True)} | peers
    call = f"fuzzy c-means, {ITERATIONS} iterations"
    return replace(
        make_case(call, data, c, m, prepare_estimator, peers, target_speedup, suite),
        reference="fuzzy-c-means",
    )


def make_fit_case(data: Data, c: int, m: float, seeds: int) -> BenchmarkCase:
    """Benchmark whole fits. The peer stops at a root-mean-square change of 0.001 in a row."""
    peers: dict[str, Implementation] = {"fuzzy-c-means": prepare_fcmeans}
    return make_case("FuzzyCMeans.fit", data, c, m, prepare_estimator, peers, 2, "untuned", seeds)


def make_function_case(
    data: Data, c: int, m: float, target_speedup: float, suite: Suite, **options: Any
) -> BenchmarkCase:
    """Benchmark one of scikit-fuzzy's functions against the original."""
    call = "cmeans_predict" if options.get("predict") else f"cmeans, {ITERATIONS} iterations"
    call += f", {options['metric']}" if "metric" in options else ""
    ours, peer = (
        make_function_implementation(module, **options)
        for module in ("fastclust.fuzzy", "skfuzzy.cluster")
    )
    return make_case(call, data, c, m, ours, {"scikit-fuzzy": peer}, target_speedup, suite)


def make_prediction_case(method: str, point: GridPoint, m: float) -> BenchmarkCase:
    """Benchmark `predict` or `predict_proba` about the same centers."""

    def fit_model(X: Any) -> Any:
        from fastclust import FuzzyCMeans

        return FuzzyCMeans(point.k, m=m, init=make_shared_start(X, point.k), max_iter=1).fit(X)

    def prepare_peer(X: Any) -> Call:
        from fcmeans import FCM

        model = FCM(n_clusters=point.k, m=m, trained=True)
        model._centers = fit_model(X).cluster_centers_
        return partial(model.predict if method == "predict" else model.soft_predict, densify(X))

    return BenchmarkCase(
        f"FuzzyCMeans.{method}, {point.data[0]}, c={point.k}, m={m}",
        point.make_rows,
        ours=lambda X: partial(getattr(fit_model(X), method), X),
        peers={"fuzzy-c-means": prepare_peer},
        quality=Quality("mean square", lambda _, result: np.mean(result**2.0), 1e-2, equal=True),
    )


def make_adaptive_case(point: GridPoint) -> BenchmarkCase:
    """Benchmark plain Gustafson-Kessel iterations from the same memberships."""

    def prepare_fastclust(data: tuple[Array, Array, Array]) -> Call:
        from fastclust import FuzzyCMeans

        plain: dict[str, Any] = {"max_iter": ITERATIONS, "tol": 0, "accelerate": False}
        model = FuzzyCMeans(point.k, m=2, norm="adaptive", init=data[1], **plain)
        return lambda: model.fit(data[0]).membership_

    def prepare_peer(data: tuple[Array, Array, Array]) -> Call:
        from fcmeans import GK

        class FromStart(GK):
            def _init_u(self, X: Array) -> None:
                self.u = data[1].astype(float)

        def fit_model() -> Any:
            model = FromStart(n_clusters=point.k, max_iter=ITERATIONS, error=1e-9)
            model.fit(data[0])
            return model.u

        return fit_model

    def compute_adaptive_objective(data: tuple[Array, Array, Array], U: Array) -> float:
        """Return the objective at the best centers and norms for these memberships."""
        covariances = (np.atleast_2d(np.cov(data[0].T, aweights=u**2, ddof=0)) for u in U.T)
        sizes = np.exp([np.linalg.slogdet(covariance)[1] / point.d for covariance in covariances])
        return float(point.d * sizes @ (U**2).sum(axis=0))

    name = f"Gustafson-Kessel, {ITERATIONS} iterations, {point.data[0]}, c={point.k}"
    quality = Quality("objective", compute_adaptive_objective, 0.002)
    return BenchmarkCase(
        name,
        partial(make_partition, point),
        prepare_fastclust,
        {"fuzzy-c-means": prepare_peer},
        quality,
    )


def make_partition(point: GridPoint) -> tuple[Array, Array, Array]:
    """Return the grid point's rows, and the shared start's memberships and centers."""
    X = point.make_rows()
    centers = make_shared_start(X, point.k)
    weights = 1 / cdist(X, centers, "sqeuclidean")
    return X, (weights / weights.sum(axis=1, keepdims=True)).astype(X.dtype), centers


def make_index_case(name: str, point: GridPoint) -> BenchmarkCase:
    """Benchmark an index of a fuzzy partition."""

    def prepare_fastclust(data: tuple[Array, Array, Array]) -> Call:
        function = getattr(import_module("fastclust.metrics"), name)
        return partial(function, *(data if name == "xie_beni_score" else data[1:2]))

    def prepare_peer(data: tuple[Array, Array, Array]) -> Call:
        from fcmeans import FCM
        from fcmeans.validation import xie_beni

        model = FCM(n_clusters=point.k, trained=True)
        model.u = data[1]
        calls: dict[str, Call] = {
            "partition_coefficient": lambda: model.partition_coefficient,
            "partition_entropy": lambda: model.partition_entropy_coefficient * np.log(2),
            "xie_beni_score": partial(xie_beni, *data),
        }
        return calls[name]

    quality = Quality("index", lambda _, value: float(value), 1e-2, equal=True)
    case_name = f"{name}, {point.data[0]}, c={point.k}"
    return BenchmarkCase(
        case_name,
        partial(make_partition, point),
        prepare_fastclust,
        {"fuzzy-c-means": prepare_peer},
        quality,
    )


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield a case for every call, at points of the grid."""

    def is_small(n: int, d: int, k: int) -> bool:
        return n * (k + 4) * (d + 40) <= 3e7

    fuzzifiers, arrays = itertools.cycle([2, 1.4, 2.5]), ["C", "Fortran"]
    for point in sample_grid("fuzzy", 5, is_small, ALL_LAYOUTS):
        yield make_iteration_case(point.data, point.k, next(fuzzifiers), 2, "sweep")
    for point in sample_grid("fuzzy fit", 2, lambda n, d, k: is_small(4 * n, d, k)):
        yield make_fit_case(point.data, point.k, next(fuzzifiers), seeds=3)
    for point in sample_grid(
        "adaptive", 1, lambda n, d, k: is_small(n, d * d, k) and n >= 10 * d * k, arrays
    ):
        yield make_adaptive_case(point)
    methods = ["predict", "predict_proba"]
    for method, point in zip(methods, sample_grid("fuzzy predict", 2, is_small), strict=True):
        yield make_prediction_case(method, point, next(fuzzifiers))
    metrics = ["euclidean", "euclidean", "cityblock", "cosine"]
    points = sample_grid("cmeans", 4, lambda n, d, k: d > 1 and is_small(n, d, k), arrays)
    for metric, point, predict in zip(metrics, points, [False, True, False, True], strict=True):
        yield make_function_case(
            point.data, point.k, next(fuzzifiers), 2, "sweep", predict=predict, metric=metric
        )
    names = ["partition_coefficient", "partition_entropy", "xie_beni_score"]
    for name, point in zip(names, sample_grid("indices", 3, is_small, arrays), strict=True):
        yield make_index_case(name, point)


CASES = [
    make_iteration_case(describe_dataset("pixels"), 8, 2, 60, "full", use_float32=True),
    make_iteration_case(describe_dataset("patches"), 32, 2, 30, "quick", use_float32=True),
    make_iteration_case(describe_dataset("fashion50"), 10, 1.3, 6, "full"),
    make_iteration_case(describe_dataset("gaussians", 1000), 5, 2, 6, "quick"),
    make_function_case(describe_dataset("gaussians", 100_000), 5, 2, 5, "quick"),
    make_function_case(describe_dataset("gaussians", 1000), 5, 2, 5, "quick"),
    make_function_case(describe_dataset("fashion50"), 10, 1.3, 5, "full"),
    make_function_case(describe_dataset("gaussians"), 5, 2, 5, "full", predict=True),
    make_function_case(describe_dataset("gaussians", 1000), 5, 2, 5, "untuned", predict=True),
    make_function_case(
        describe_dataset("gaussians", 100_000), 5, 2, 2, "untuned", metric="cityblock"
    ),
    make_iteration_case(describe_blobs(200_000, 11, "float64"), 7, 1.5, 2, "untuned"),
    make_iteration_case(
        describe_blobs(30_000, 128, "float32"), 100, 1.2, 2, "untuned", use_float32=True
    ),
    make_iteration_case(describe_blobs(8_000, 1200, "float64"), 20, 1.1, 2, "untuned"),
    make_fit_case(describe_dataset("gaussians", 1000), 5, 2, seeds=10),
    make_fit_case(describe_dataset("gaussians", 200_000), 5, 2, seeds=3),
    make_fit_case(describe_dataset("fashion50"), 10, 1.3, seeds=3),
    *(replace(case, suite="sweep") for case in generate_sweep_cases()),
]
