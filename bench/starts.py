"""How often k-means ends near the optimum: ``python -m fastclust.bench.starts``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from fastclust.bench.datasets import Array

N_DATASETS, N_SEEDS = 100, 3


def make_round_clusters(seed: int) -> tuple[Array, Array]:
    """Return the rows and means of 8 to 50 unit Gaussians that are at least 3 to 6 apart."""
    rng = np.random.default_rng(seed)
    k, n_features = int(rng.integers(8, 51)), int(rng.choice([2, 2, 2, 3, 8, 32]))
    min_distance = rng.choice([3.0, 4.0, 6.0])
    side, means = 1.5 * min_distance * k ** (1 / n_features), np.empty((0, n_features))
    while len(means) < k:
        mean = rng.uniform(0, side, n_features)
        if (np.linalg.norm(means - mean, axis=1) > min_distance).all():
            means = np.vstack([means, mean])
        else:
            side *= 1.0005
    sizes = np.full(k, 150) if rng.random() < 0.6 else rng.integers(40, 500, k)
    return np.repeat(means, sizes, axis=0) + rng.normal(size=(sizes.sum(), n_features)), means


def main() -> None:
    from sklearn import cluster

    from fastclust import KMeans

    factories: dict[str, Callable[[int, int], Any]] = {
        "fastclust": lambda k, seed: KMeans(k, random_state=seed),
        "fastclust, refine=False": lambda k, seed: KMeans(k, refine=False, random_state=seed),
        "scikit-learn": lambda k, seed: cluster.KMeans(k, random_state=seed),
    }
    n_optimal = dict.fromkeys(factories, 0)
    for X, means in map(make_round_clusters, range(1000, 1000 + N_DATASETS)):
        optimum = cluster.KMeans(len(means), init=means).fit(X).inertia_
        for name, make_model in factories.items():
            fits = (make_model(len(means), seed).fit(X) for seed in range(N_SEEDS))
            n_optimal[name] += sum(fit.inertia_ < 1.01 * optimum for fit in fits)
    print("Runs within 1% of the inertia reached from the true means:")
    for name, count in n_optimal.items():
        print(f"  {name:25}{count:4} of {N_DATASETS * N_SEEDS}")


if __name__ == "__main__":
    main()
