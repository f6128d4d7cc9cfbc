"""The operations that the k-means drivers run on shards."""

from typing import Any

import numpy as np

from fastclust._methods.kmeans.planning import create_assigner
from fastclust._methods.kmeans.statistics import (
    AssignedDistances,
    ClusterStatistics,
    IncrementalStatistics,
    merge_statistics,
)
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard, Shards
from fastclust._runtime.threads import run_blocks

EXPECTED_PASSES = 15
_LONG_RUN = 24  # after this many passes, the assigner is chosen again for a longer run


class _Assignment:
    """A shard's labels for the last centers, and the state that speeds up the next assignment.

    Centers are never modified in place, so the identity of an array implies equal values.
    """

    def __init__(self, shard: Shard, centers: Array, n_passes: int) -> None:
        self.labels = np.empty(shard.n_rows, np.intc)
        self.assigner = create_assigner(shard, centers, n_passes)
        self.assigner.assign(centers, self.labels)
        self.centers = centers
        self.n_completed = 1
        self.accumulator: IncrementalStatistics | None = None

    def update_labels(self, shard: Shard, centers: Array) -> None:
        self.n_completed += 1
        if self.n_completed == _LONG_RUN:
            self.assigner = create_assigner(shard, centers, 4 * _LONG_RUN, self.assigner)
        self.assigner.assign(centers, self.labels)
        self.centers = centers


def _update_assignment(shard: Shard, centers: Array, n_passes: int) -> _Assignment:
    # Removed during the update, so that an interrupted pass leaves no inconsistent state.
    state: _Assignment | None = shard.cache.pop("kmeans", None)
    if state is None or state.centers.shape != centers.shape:
        del state
        state = _Assignment(shard, centers, n_passes)
    elif state.centers is not centers and not _are_equal(state.centers, centers):
        state.update_labels(shard, centers)
    shard.cache["kmeans"] = state
    return state


def _are_equal(first: Array, second: Array) -> bool:
    """Compare centers by value, because a worker receives a new array with each call."""
    return first.item(0) == second.item(0) and np.array_equal(first, second)


def get_labels(shard: Shard, centers: Array, n_passes: int = EXPECTED_PASSES) -> Array:
    """Return each row's nearest of `centers`, in an array that the next assignment overwrites."""
    return _update_assignment(shard, centers, n_passes).labels


def _compute_statistics(shard: Shard, centers: Array, n_passes: int) -> ClusterStatistics:
    state = _update_assignment(shard, centers, n_passes)
    if state.accumulator is None:
        state.accumulator = IncrementalStatistics(shard, state.labels, centers)
    return state.accumulator.compute_statistics(centers)


def assign_and_accumulate(
    shards: Shards, centers: Array, n_passes: int = EXPECTED_PASSES
) -> ClusterStatistics:
    """Assign every row to its nearest of `centers`, and return the clusters' statistics.

    `n_completed` is the expected number of calls, which determines the choice of assigner.
    """
    return merge_statistics(shards.map(_compute_statistics, centers, n_passes))


def _sum_losses(shard: Shard, centers: Array, n_passes: int) -> float:
    compute_distances = AssignedDistances(
        shard, centers, _update_assignment(shard, centers, n_passes).labels
    )

    def sum_block(start: int, stop: int) -> float:
        losses = compute_distances(start, stop)
        return float(
            (losses if shard.weights is None else losses * shard.weights[start:stop]).sum()
        )

    return sum(run_blocks(sum_block, shard.n_rows, compute_distances.work_per_row))


def compute_inertia(shards: Shards, centers: Array, n_passes: int = 1) -> float:
    """Return the inertia about `centers`, without accumulating per-cluster sums."""
    return sum(shards.map(_sum_losses, centers, n_passes))


def _pop_labels(shard: Shard, centers: Array) -> Array:
    labels = _update_assignment(shard, centers, 1).labels
    del shard.cache["kmeans"]
    return mark_zero_rows(shard, labels)


def mark_zero_rows(shard: Shard, labels: Array) -> Array:
    """Set `labels` to -1, in place, for normalized rows that have no direction."""
    if shard.rows.row_scales is not None:
        labels[shard.rows.row_scales == 0] = -1
    return labels


def assign_rows(shards: Shards, centers: Array) -> Any:
    """Return each row's nearest of `centers`, as int32, and free the cached state."""
    return shards.map_rows(_pop_labels, centers, dtype=np.intc)


def _find_farthest(shard: Shard, centers: Array, count: int) -> tuple[Array, Array, Array, Array]:
    labels = get_labels(shard, centers)
    compute_distances = AssignedDistances(shard, centers, labels)

    def search_block(start: int, stop: int) -> tuple[Array, Array]:
        distances = compute_distances(start, stop)
        if shard.weights is not None:
            distances[shard.weights[start:stop] == 0] = 0
        indices = _find_largest(distances, count)
        return distances[indices], indices + start

    parts = run_blocks(search_block, shard.n_rows, compute_distances.work_per_row)
    distances, indices = map(np.concatenate, zip(*parts, strict=True))
    best = _find_largest(distances, count)
    indices = indices[best]
    weights = np.ones(len(indices)) if shard.weights is None else shard.weights[indices]
    return distances[best], shard.rows.take(indices), labels[indices], weights


def _find_largest(values: Array, count: int) -> Array:
    """Return the indices of the `count` largest positive `values`, in stable descending order."""
    threshold = np.partition(values, -count)[-count] if count < len(values) else 0
    chosen = np.flatnonzero((values >= threshold) & (values > 0))
    return chosen[np.argsort(-values[chosen], kind="stable")[:count]]


def find_farthest_rows(shards: Shards, centers: Array, count: int) -> tuple[Array, Array, Array]:
    """Return the `count` rows (or fewer) farthest from `centers`, their labels and weights."""
    parts = shards.map(_find_farthest, centers, count)
    distances, rows, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    best = _find_largest(distances, count)
    return rows[best], labels[best], weights[best]
