"""Per-cluster statistics: counts, weights, means and sums of squares."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastclust._kernels.kmeans import cluster_sums, measures, sparse
from fastclust._methods.kmeans.assignment import compute_squared_norms
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard, Shards
from fastclust._runtime.threads import partition_rows, run_blocks, run_tasks

_ROWS_PER_SUM = 64  # keeps the blocks' sums much smaller than the rows
_MAX_RECOMPUTATIONS = 24  # each gains 16 digits, so this spans the range of a float64
_ELEMENT_WORK = 16


class ClusterStatistics(NamedTuple):
    """One entry per cluster. Rows of zero weight are excluded, and an empty cluster's mean is its
    center."""

    means: Array
    counts: Array
    weights: Array
    within_ss: Array
    """Weighted squared distances to the mean."""
    inertias: Array
    """Weighted squared distances to the center."""
    fingerprint: bytes
    """A hash of the labels."""
    inertia: float
    has_empty: bool

    def compute_variance(self) -> float:
        """Return the rows' weighted variance, averaged over the features."""
        between, total_weight = measures.compute_between_ss(self.means, self.weights)
        return (float(self.within_ss.sum()) + between) / (total_weight * self.means.shape[1])


def merge_statistics(parts: list[ClusterStatistics]) -> ClusterStatistics:
    """Merge the statistics of several shards, by Chan's update of means and sums of squares."""
    merged = parts[0]
    for part in parts[1:]:
        weights, counts = merged.weights + part.weights, merged.counts + part.counts
        fraction = part.weights / np.where(weights > 0, weights, 1)
        difference = part.means - merged.means
        means = merged.means + fraction[:, None] * difference
        between_ss = merged.weights * fraction * np.einsum("ij,ij->i", difference, difference)
        merged = ClusterStatistics(
            np.where(fraction[:, None] == 1, part.means, means),
            counts,
            weights,
            merged.within_ss + part.within_ss + between_ss,
            merged.inertias + part.inertias,
            merged.fingerprint + part.fingerprint,
            merged.inertia + part.inertia,
            not counts.all(),
        )
    return merged


class IncrementalStatistics:
    """Computes a shard's statistics for `labels`, reading only the rows whose label has changed."""

    def __init__(self, shard: Shard, labels: Array, centers: Array) -> None:
        self.rows, self.weights, self.labels = shard.rows, shard.weights, labels
        self.sparse = shard.is_sparse
        n_rows = shard.n_rows
        n_blocks = min(
            len(partition_rows(n_rows, 8 * shard.n_features + 32)),
            max(1, int(n_rows * count_row_elements(shard) // (_ROWS_PER_SUM * centers.size))),
        )
        self.blocks = range(1 << n_blocks.bit_length() - 1)
        self.sums = cluster_sums.ClusterSums(
            shard.rows, shard.weights, labels, centers, len(self.blocks), self.sparse
        )

    def compute_statistics(self, centers: Array) -> ClusterStatistics:
        sums, (k, n_features) = self.sums, centers.shape
        means, table = np.empty((k, n_features)), np.empty((6, k))
        write_statistics = partial(sums.write_statistics, centers, means, table)
        for _ in range(_MAX_RECOMPUTATIONS):
            run_tasks(sums.update_block, self.blocks)
            parts = run_blocks(write_statistics, k, n_features * _ELEMENT_WORK)
            n_cancelled, n_empty, inertia = parts[0] if len(parts) == 1 else np.sum(parts, axis=0)
            if not n_cancelled:
                break
            sums.reset_clusters(table[5] != 0, means)
        counts, weights, within_ss, inertias = table[0], table[1], table[2], table[3]
        if self.sparse and within_ss.sum() < 1e-6 * (weights @ compute_squared_norms(means)):
            # The sums about the origin have cancelled, so sum the distances instead.
            within_ss = self._sum_distances(means.astype(centers.dtype))
            inertias = self._sum_distances(centers)
            inertia = inertias.sum()
        fingerprint = table[4].tobytes()
        return ClusterStatistics(
            means, counts, weights, within_ss, inertias, fingerprint, float(inertia), bool(n_empty)
        )

    def _sum_distances(self, points: Array) -> Array:
        distances = compute_assigned_distances(Shard(self.rows), points, self.labels)
        losses = distances if self.weights is None else distances * self.weights
        return np.bincount(self.labels, losses, len(points))


def count_row_elements(shards: Shards) -> float:
    """Return the mean number of values read per row, counting a sparse row's offset."""
    return shards.n_elements / shards.n_rows + shards.is_sparse


class AssignedDistances:
    """Computes squared distances from a range of rows to their assigned `centers`."""

    def __init__(self, shard: Shard, centers: Array, labels: Array) -> None:
        self.rows, self.centers, self.labels = shard.rows, centers, labels
        self.norms = compute_squared_norms(centers) if shard.is_sparse else None
        self.work_per_row = 8 * count_row_elements(shard) + 200

    def __call__(self, start: int, stop: int) -> Array:
        out = np.empty(stop - start)
        if self.norms is None:
            measures.write_assigned_distances(self.rows, self.centers, self.labels, out, start)
        else:
            sparse.write_assigned_distances(
                self.rows, self.centers, self.norms, self.labels, out, start
            )
        return out


def compute_assigned_distances(shard: Shard, centers: Array, labels: Array) -> Array:
    """Return the squared distance from each row of `shard` to `centers[label]`."""
    distances = AssignedDistances(shard, centers, labels)
    return np.concatenate(run_blocks(distances, shard.n_rows, distances.work_per_row))
