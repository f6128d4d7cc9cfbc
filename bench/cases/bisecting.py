"""Bisecting k-means."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Implementation, Quality
from fastclust.bench.cases.kmeans import (
    TFIDF,
    UNTUNED_SHAPES,
    compute_inertia,
    generate_fit_cases,
    make_fit_case,
)
from fastclust.bench.datasets import Array, describe_dataset
from fastclust.bench.grid import ALL_LAYOUTS, GridPoint, limit_products, sample_grid


def prepare_weighted_fit(module: str, X: Any, k: int, strategy: str, seed: int) -> Call:
    """Fit weighted rows from k-means++ starts, by one of scikit-learn's strategies."""
    model = import_module(module).BisectingKMeans(
        k, init="k-means++", bisecting_strategy=strategy, random_state=seed
    )
    weights = np.random.default_rng(0).uniform(0.5, 2, X.shape[0])
    return lambda: (model.fit(X, sample_weight=weights).cluster_centers_, model.labels_)


def prepare_predict(module: str, X: Any, k: int) -> Call:
    """Predict with a tree fitted on the first rows, from the same starts in each library."""

    def take_first_and_last(rows: Any, n_clusters: int, random_state: Any) -> Array:
        pair = rows[[0, -1]]
        return np.asarray(pair.toarray() if hasattr(pair, "toarray") else pair)

    model = import_module(module).BisectingKMeans(
        k, init=take_first_and_last, tol=0, bisecting_strategy="biggest_inertia"
    )
    model.fit(X[: max(2000, 16 * k)])
    return lambda: (model.cluster_centers_, model.predict(X))


def make_case(
    call: str, implementation: Implementation, point: GridPoint, seeds: int = 0, **options: Any
) -> BenchmarkCase:
    """Benchmark scikit-learn on a point of the grid."""
    return BenchmarkCase(
        f"BisectingKMeans.{call}, {point.data[0]}, k={point.k}",
        point.make_rows,
        ours=partial(implementation, "fastclust"),
        peers={"scikit-learn": partial(implementation, "sklearn.cluster")},
        quality=Quality("inertia", compute_inertia, 0.01),
        options={"k": point.k, **options},
        suite="sweep",
        seeds=seeds,
    )


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield cases for ``fit`` and ``predict``. The other methods are those of ``KMeans``."""
    yield from generate_fit_cases("BisectingKMeans", 6)
    for strategy in "biggest_inertia", "largest_cluster":
        for point in sample_grid(strategy, 2, limit_products(2e8), ALL_LAYOUTS):
            yield make_case(
                f"fit, weighted, {strategy}", prepare_weighted_fit, point, 5, strategy=strategy
            )
    for point in sample_grid("descent", 4, lambda n, d, k: k <= 400 and n * d <= 5e6, ALL_LAYOUTS):
        yield make_case("predict", prepare_predict, point)


CASES = [
    make_fit_case("BisectingKMeans", describe_dataset("pixels"), 64, 4, "quick", seeds=3),
    make_fit_case("BisectingKMeans", describe_dataset("patches"), 256, 3, "quick", seeds=3),
    make_fit_case("BisectingKMeans", describe_dataset("fashion"), 64, 4, "full"),
    *(
        make_fit_case("BisectingKMeans", data, k, 2, "untuned", seeds=3)
        for data, k in (*UNTUNED_SHAPES, (TFIDF, 50))
    ),
    *generate_sweep_cases(),
]
