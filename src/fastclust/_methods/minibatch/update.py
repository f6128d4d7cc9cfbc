"""One update, after which each center is the running mean of the rows assigned to it."""

from dataclasses import dataclass, replace

import numpy as np

from fastclust._kernels.kmeans import streaming
from fastclust._methods.kmeans.lloyd import convert_means
from fastclust._methods.kmeans.sampling import draw_indices
from fastclust._methods.kmeans.statistics import ClusterStatistics, compute_assigned_distances
from fastclust._methods.kmeans.step import assign_and_accumulate, assign_rows, get_labels
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard, Shards, make_shard

_MAX_REMOVAL_COST = 0.1  # times an average cluster's part of reference_inertia
_OFFSET_FRACTION = 1 / 16


@dataclass(frozen=True)
class Update:
    centers: Array
    weights: Array
    """The accumulated weight of each center."""
    statistics: ClusterStatistics
    """Of the batch, about the previous centers."""
    gain: float
    """The decrease of the batch's inertia at its own means."""
    noise_gain: float
    """The part of `gain` that sampling noise explains."""
    reference_inertia: float
    """The scale of gains: the batch's inertia or, if smaller, its between-cluster sum of
    squares."""


def update_centers(
    batch: Shards,
    centers: Array,
    weights: Array,
    spherical: bool,
    weight_factor: float = 1,
    n_passes: int = 1,
) -> Update:
    """Move `centers` toward the rows of `batch`, whose weights are multiplied by
    `weight_factor`."""
    statistics = assign_and_accumulate(batch, centers, n_passes)
    new_centers, new_weights = np.empty_like(centers), np.empty_like(weights)
    gain, noise_gain, between_ss = streaming.update_from_statistics(
        centers, weights, statistics, weight_factor, spherical, new_centers, new_weights
    )
    return Update(
        new_centers, new_weights, statistics, gain, noise_gain, min(statistics.inertia, between_ss)
    )


def reassign_centers(
    batch: Shard,
    previous_centers: Array,
    update: Update,
    ratio: float,
    spherical: bool,
    rng: np.random.Generator,
) -> Update:
    """Move the centers with under `ratio` of the largest weight toward rows of `batch` with high
    loss.

    A center stays if its removal would cost much, because it is far from the others.
    """
    statistics, weights = update.statistics, update.weights
    min_weight = min(ratio, 1) * weights[weights.argmax()]
    (underweight,) = (weights < min_weight).nonzero()
    if not (len(underweight) and statistics.inertia):
        return update
    max_cost = (
        _MAX_REMOVAL_COST * update.reference_inertia / statistics.weights.sum() * weights.mean()
    )
    movable = underweight[_compute_removal_costs(update, underweight) <= max_cost]
    if not len(movable):
        return update

    labels = get_labels(batch, previous_centers)
    losses = compute_assigned_distances(batch, previous_centers, labels)
    losses *= 1 if batch.weights is None else batch.weights
    if not losses.any():
        return update
    count = min(len(movable), batch.n_rows // 2)
    row_indices = draw_indices(Shard(batch.rows, losses / losses.max()), count, rng)[0][:count]
    movable = movable[np.argsort(weights[movable], kind="stable")[: len(row_indices)]]
    # In many dimensions a center placed on a row would be nearest to no other row. A small offset
    # from the row's center splits that cluster instead.
    centers, weights = update.centers.copy(), weights.copy()
    assigned_centers = centers[labels[row_indices]]
    centers[movable] = convert_means(
        assigned_centers + _OFFSET_FRACTION * (batch.rows.take(row_indices) - assigned_centers),
        assigned_centers,
        spherical,
    )
    weights[movable] = min_weight
    return replace(update, centers=centers, weights=weights)


def _compute_removal_costs(update: Update, indices: Array) -> Array:
    """Return the inertia added by merging each center in `indices` into its nearest other one."""
    others = np.delete(update.centers, indices, axis=0)
    removed = make_shard(update.centers[indices])
    return update.weights[indices] * compute_assigned_distances(
        removed, others, assign_rows(removed, others)
    )
