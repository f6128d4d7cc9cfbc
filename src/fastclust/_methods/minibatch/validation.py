"""The final pass over all rows, which checks the centers that the batches gave."""

import numpy as np

from fastclust._methods.kmeans import KMeansOptions, fit_kmeans
from fastclust._methods.kmeans.lloyd import fill_empty_clusters
from fastclust._methods.kmeans.refine import QUICK, find_cheapest_merges
from fastclust._methods.kmeans.seeding import draw_validated_sample
from fastclust._methods.kmeans.statistics import AssignedDistances
from fastclust._methods.kmeans.step import assign_and_accumulate, get_labels
from fastclust._methods.minibatch.fit import MiniBatchResult
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard, Shards
from fastclust._runtime.threads import run_blocks

_DISTANT_LOSS = 16  # times the mean loss of a row
_MIN_RELATIVE_GAIN = 0.01
_MIN_SAMPLE_SIZE = 4096


def validate_centers(
    shards: Shards, fit: MiniBatchResult, spherical: bool, rng: np.random.Generator
) -> tuple[Array, float, int]:
    """Return the final centers, their inertia, and the number of clusters that have rows.

    Uniform batches miss rare, distant rows. If one cluster's distant rows hold more inertia than
    merging two centers would add, k-means on the validated sample competes with `fit`.
    """
    centers, k = fit.centers, len(fit.centers)
    threshold = _DISTANT_LOSS * fit.history[-1] / fit.total_weight
    inertia, distant_losses = _measure_losses(shards, centers, threshold)
    max_gain = distant_losses.max()
    if k > 1 and max_gain > _MIN_RELATIVE_GAIN * inertia:
        weights = fit.weights / fit.weights.sum() * fit.total_weight
        if max_gain > find_cheapest_merges(centers, weights)[1].min():
            size = max(QUICK.rows_per_cluster * k, _MIN_SAMPLE_SIZE)
            sample = draw_validated_sample(shards, size, k, rng)
            options = KMeansOptions(k, max_iter=QUICK.iterations, spherical=spherical)
            candidate = fit_kmeans(sample, options, rng).centers
            if (candidate_inertia := assign_and_accumulate(shards, candidate).inertia) < inertia:
                centers, inertia = candidate, candidate_inertia
    if np.any(shards.map(_find_nonempty_clusters, centers), axis=0).all():
        return centers, inertia, k
    centers, statistics = fill_empty_clusters(
        shards, centers, assign_and_accumulate(shards, centers)
    )
    return centers, statistics.inertia, int(np.count_nonzero(statistics.counts))


def _measure_losses(shards: Shards, centers: Array, threshold: float) -> tuple[float, Array]:
    """Return the inertia, and each cluster's part of it from rows with a loss above `threshold`."""
    inertias, distant_losses = zip(*shards.map(_sum_losses, centers, threshold), strict=True)
    return sum(inertias), np.sum(distant_losses, axis=0)


def _sum_losses(shard: Shard, centers: Array, threshold: float) -> tuple[float, Array]:
    labels = get_labels(shard, centers, n_passes=1)
    compute_losses = AssignedDistances(shard, centers, labels)

    def sum_block(start: int, stop: int) -> tuple[float, Array]:
        losses = compute_losses(start, stop)
        (distant,) = (losses > threshold).nonzero()
        if shard.weights is not None:
            losses *= shard.weights[start:stop]
        by_cluster = np.bincount(labels[start:stop][distant], losses[distant], len(centers))
        return float(losses.sum()), by_cluster

    blocks = run_blocks(sum_block, shard.n_rows, compute_losses.work_per_row)
    inertias, distant_losses = zip(*blocks, strict=True)
    return sum(inertias), np.sum(distant_losses, axis=0)


def _find_nonempty_clusters(shard: Shard, centers: Array) -> Array:
    labels, k = get_labels(shard, centers), len(centers)
    for subset in slice(None, None, len(labels) // (64 * k) | 1), slice(None):
        weights = None if shard.weights is None else shard.weights[subset]
        is_nonempty = np.bincount(labels[subset], weights, k) > 0
        if is_nonempty.all():
            break
    return is_nonempty
