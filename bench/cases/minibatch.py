"""Mini-batch k-means, against the peers that sample."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Quality
from fastclust.bench.cases.kmeans import (
    UNTUNED_SHAPES,
    compute_inertia,
    generate_fit_cases,
    make_fit_case,
    sample_distinct_rows,
)
from fastclust.bench.datasets import Array, Data, describe_dataset
from fastclust.bench.grid import ALL_LAYOUTS, sample_grid


def prepare_partial_fit(module: str, X: Any, k: int, weighted: bool) -> Call:
    """Prepare the eleventh call of ``partial_fit`` on the same rows."""
    model = import_module(module).MiniBatchKMeans(
        k, init=sample_distinct_rows(X, k), reassignment_ratio=0
    )
    weights = np.random.default_rng(0).uniform(0.5, 2, X.shape[0]) if weighted else None

    def fit_batch() -> tuple[Array, Array]:
        model.partial_fit(X, sample_weight=weights)
        return model.cluster_centers_.copy(), model.labels_

    for _ in range(10):
        fit_batch()
    return fit_batch


def make_partial_fit_case(data: Data, k: int, weighted: bool) -> BenchmarkCase:
    """Benchmark one call of ``partial_fit``."""
    return BenchmarkCase(
        f"MiniBatchKMeans.partial_fit, {'weighted, ' * weighted}{data[0]}, k={k}",
        data[1],
        ours=partial(prepare_partial_fit, "fastclust"),
        peers={"scikit-learn": partial(prepare_partial_fit, "sklearn.cluster")},
        quality=Quality("inertia", compute_inertia, 0.002),
        options={"k": k, "weighted": weighted},
        suite="sweep",
    )


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield cases for ``fit`` and ``partial_fit``. The other methods are those of ``KMeans``."""
    yield from generate_fit_cases("MiniBatchKMeans", 8)
    batches = sample_grid(
        "partial_fit", 6, lambda n, d, k: n <= 10_000 and n * d * k <= 1e9, ALL_LAYOUTS
    )
    for index, point in enumerate(batches):
        yield make_partial_fit_case(point.data, point.k, weighted=index % 3 == 2)


CASES = [
    make_fit_case("MiniBatchKMeans", describe_dataset("patches"), 256, 2, "quick", seeds=3),
    make_fit_case("MiniBatchKMeans", describe_dataset("glosses"), 1024, 2, "full"),
    *(
        make_fit_case("MiniBatchKMeans", data, k, 2, "untuned", seeds=3)
        for data, k in UNTUNED_SHAPES
    ),
    *generate_sweep_cases(),
]
