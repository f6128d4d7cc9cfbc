"""Ten times the rows must cost no more than the algorithm needs.

The peer is fastclust on a tenth of the rows, so a speedup of 0.1 is linear and 0.01 quadratic.
Each target allows 50% more time, because the larger input exceeds the caches.
"""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Quality, make_blobs
from fastclust.bench.datasets import Array

import fastclust as fc
from fastclust._registry import METHODS

LINEAR, LOG_LINEAR, QUADRATIC = 10, 13, 100

# For each estimator: the rows, the features, the expected ratio of times, and its parameters.
DEFAULT_GROWTH: tuple[int, int, int, dict[str, Any]] = 10_000, 10, QUADRATIC, {}
GROWTH: dict[str, tuple[int, int, int, dict[str, Any]]] = {
    "KMeans": (1_000_000, 10, LINEAR, {"max_iter": 20, "tol": 0}),
    "MiniBatchKMeans": (1_000_000, 10, LINEAR, {}),
    "BisectingKMeans": (1_000_000, 10, LINEAR, {}),
    "FuzzyCMeans": (1_000_000, 10, LINEAR, {"max_iter": 20, "tol": 0}),
    "SpectralClustering": (200_000, 3, LOG_LINEAR, {}),
}


def make_growth_case(
    name: str, call: Callable[[Array], Any], n: int, d: int, expected: float
) -> BenchmarkCase:
    """Benchmark `call` on n rows against itself on the first tenth."""

    def prepare_call(rows: int, X: Array) -> Call:
        call(X[:200])  # Imports what the call needs.
        return partial(call, X[:rows])

    return BenchmarkCase(
        f"ten times the rows, {name}, {n:,} x {d}",
        partial(make_blobs, n, d, 12),
        ours=partial(prepare_call, n),
        peers={"a tenth of the rows": partial(prepare_call, n // 10)},
        quality=Quality("not compared", lambda *_: 0.0, 0),
        target_speedup=round(1 / (1.5 * expected), 4),
        suite="sweep",
    )


def make_estimator_case(name: str) -> BenchmarkCase:
    """Benchmark ``fit`` of the estimator called `name` with 12 clusters."""
    n, d, expected, params = GROWTH.get(name, DEFAULT_GROWTH)

    def fit_model(X: Array) -> Any:
        estimator = getattr(fc, name)
        seed = {"random_state": 0} if "random_state" in signature(estimator).parameters else {}
        return estimator(12, **seed, **params).fit(X)

    return make_growth_case(name, fit_model, n, d, expected)


def make_linkage_call(method: str) -> Callable[[Array], Any]:
    """Build a tree by `method`."""
    return lambda X: fc.hierarchy.linkage(X, method)


def score_silhouette(X: Array) -> float:
    """Score five arbitrary groups."""
    return fc.metrics.silhouette_score(X, np.arange(len(X)) % 5)


CASES = [
    *(make_estimator_case(method.estimator) for method in METHODS),
    make_growth_case("single linkage", make_linkage_call("single"), 500_000, 3, LOG_LINEAR),
    make_growth_case("Ward linkage", make_linkage_call("ward"), 300_000, 3, LOG_LINEAR),
    *(
        make_growth_case(f"{method} linkage", make_linkage_call(method), 15_000, 30, QUADRATIC)
        for method in ("single", "average", "ward", "centroid")
    ),
    make_growth_case("silhouette", score_silhouette, 30_000, 10, QUADRATIC),
]
