"""Lloyd's iteration ("Least squares quantization in PCM", 1982)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastclust._kernels.kmeans import measures
from fastclust._methods.kmeans.statistics import ClusterStatistics
from fastclust._methods.kmeans.step import (
    EXPECTED_PASSES,
    assign_and_accumulate,
    find_farthest_rows,
)
from fastclust._methods.kmeans.stopping import is_small_for_bulk
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shards

STOP_RULES = ("centers", "objective", "objective_change")


@dataclass(frozen=True)
class KMeansResult:
    centers: Array
    statistics: ClusterStatistics
    """Of the assignment to `centers`."""
    history: Array
    """The inertia after each iteration."""
    converged: bool

    @property
    def inertia(self) -> float:
        return self.statistics.inertia

    @property
    def n_iter(self) -> int:
        return len(self.history)


def run_lloyd(
    shards: Shards,
    centers: Array,
    max_iter: int,
    tol: float,
    stop: str = "centers",
    spherical: bool = False,
    on_iteration: Callable[[int, float], object] | None = None,
) -> KMeansResult:
    """Iterate from `centers` until the `stop` rule holds, no label changes, or for `max_iter`
    iterations. With `spherical`, the centers keep unit norm."""
    statistics = assign_and_accumulate(shards, centers, min(max_iter + 1, EXPECTED_PASSES))
    max_shift = tol * statistics.compute_variance() if stop == "centers" and tol else 0
    history: list[float] = []
    converged = is_stable = False
    while not converged and len(history) < max_iter:
        if is_stable:
            # As in scikit-learn, the iteration that finds the labels unchanged is counted.
            history.append(statistics.inertia)
            converged = True
            break
        means, relocated = _relocate_empty_clusters(shards, centers, statistics)
        new_centers = convert_means(means, centers, spherical)
        new_statistics = assign_and_accumulate(shards, new_centers)
        history.append(new_statistics.inertia)
        if stop == "centers":
            shift = measures.sum_center_shifts(centers, new_centers)
            converged = shift <= max_shift and is_small_for_bulk(
                shift, tol, new_statistics.means, new_statistics.weights, new_statistics.inertia
            )
        elif stop == "objective":
            converged = history[-1] <= tol
        else:
            converged = abs(statistics.inertia - history[-1]) <= tol
        # A relocation that does not lower the inertia was caused by rounding errors.
        is_stable = (
            new_statistics.inertia >= statistics.inertia
            if relocated
            else new_statistics.fingerprint == statistics.fingerprint
        )
        centers, statistics = new_centers, new_statistics
        if on_iteration is not None:
            on_iteration(len(history), history[-1])
    if statistics.has_empty:
        centers, statistics = fill_empty_clusters(shards, centers, statistics)
        history[-1] = statistics.inertia
    return KMeansResult(centers, statistics, np.array(history), bool(converged or is_stable))


def convert_means(means: Array, previous: Array, spherical: bool) -> Array:
    """Return `means` in the dtype of `previous`. With `spherical`, normalize them, and use
    `previous` for those that are zero."""
    if spherical:
        norms = np.sqrt(np.einsum("ij,ij->i", means, means))
        means = means / np.where(norms > 0, norms, 1)[:, None]
        means[norms == 0] = previous[norms == 0]
    return means.astype(previous.dtype, copy=False)


def _relocate_empty_clusters(
    shards: Shards, centers: Array, statistics: ClusterStatistics
) -> tuple[Array, bool]:
    """Return the means after moving the farthest rows to the empty clusters, and whether any
    moved."""
    if not (statistics.has_empty and statistics.inertia):
        return statistics.means, False
    empty = np.flatnonzero(statistics.counts == 0)
    means = statistics.means.copy()
    cluster_weights = statistics.weights.copy()
    counts = statistics.counts.copy()
    rows, labels, weights = find_farthest_rows(shards, centers, len(empty))
    for cluster, row, source, weight in zip(empty, rows, labels, weights, strict=False):
        means[cluster] = row
        counts[source] -= 1
        if counts[source] and cluster_weights[source] - weight > 1e-6 * cluster_weights[source]:
            cluster_weights[source] -= weight
            means[source] += weight / cluster_weights[source] * (means[source] - row)
    return means, len(rows) > 0


def fill_empty_clusters(
    shards: Shards, centers: Array, statistics: ClusterStatistics
) -> tuple[Array, ClusterStatistics]:
    """Move empty clusters' `centers` to the farthest rows, until none is empty or the inertia is
    0."""
    for _ in range(len(centers)):
        empty = np.flatnonzero(statistics.counts == 0)
        if not (len(empty) and statistics.inertia):
            break
        rows = find_farthest_rows(shards, centers, len(empty))[0]
        if not len(rows):
            break
        centers = centers.copy()
        centers[empty[: len(rows)]] = rows
        statistics = assign_and_accumulate(shards, centers)
    return centers, statistics
