"""The gap statistic (Tibshirani, Walther and Hastie 2001, "Estimating the number of clusters in a
data set via the gap statistic")."""

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.distances import Space
from fastclust._methods.sampling import SpaceSampler
from fastclust._methods.scores.labels import encode_labels
from fastclust._methods.scores.spread import measure_spread
from fastclust._methods.scores.sweeps import ROWS_PER_CLUSTER, sweep_kmeans
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory

_SAMPLE_ROWS = 2_000
_N_REFERENCES = 10
_GUIDE_SEEDS = 8


def compute_log_variance(within: float, total_weight: float) -> float:
    return float(np.log(max(within / total_weight, np.finfo(float).tiny)))


def measure_references(
    space: Space, weights: Array, ks: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the mean and the standard error of the references' log variance at each k.

    The references are uniform in the box of the principal axes, and are clustered by k-means.
    """
    size, indices = max(_SAMPLE_ROWS, ROWS_PER_CLUSTER * int(ks[-1])), np.arange(space.n_rows)
    n_points = min(size, max(round(weights.sum()), int(ks[-1])))
    if space.n_rows > size:
        indices, weights = SpaceSampler(space, weights).draw_validated(size, _GUIDE_SEEDS, rng)
    rows = Rows(space.rows, np.float64)
    require_memory(4 * 8 * size * rows.n_features, "The gap statistic", "Use fewer columns.")
    X = rows.take(indices)
    X -= np.average(X, axis=0, weights=weights)
    sqrt_weights = np.sqrt(weights)[:, None]
    left_vectors, singular_values, _ = np.linalg.svd(X * sqrt_weights, full_matrices=False)
    side_lengths = np.ptp(left_vectors / sqrt_weights, axis=0) * singular_values

    log_variances = np.empty((_N_REFERENCES, len(ks)))
    for reference in log_variances:
        points = rng.random((n_points, len(side_lengths))) * side_lengths
        for index, partition in enumerate(sweep_kmeans(points, None, ks, rng)):
            spread = measure_spread(Rows(points, float), encode_labels(partition.labels))
            reference[index] = compute_log_variance(spread.within_by_cluster.sum(), n_points)
    return log_variances.mean(axis=0), log_variances.std(axis=0) * np.sqrt(1 + 1 / _N_REFERENCES)
