"""Clusterings for a range of k, with the work shared between them."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastclust._methods.distances import Space
from fastclust._methods.kmeans import KMeansOptions, assign_rows, fit_kmeans
from fastclust._methods.kmeans.refine import find_cheapest_merges
from fastclust._methods.kmeans.space import from_working, to_working
from fastclust._methods.sampling import WeightedIndices
from fastclust._methods.scores.labels import encode_labels
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import check_rows
from fastclust._runtime.options import OptionError, check_cluster_count
from fastclust._runtime.progress import track_progress
from fastclust._runtime.shards import Shard

ROWS_PER_CLUSTER = 40
"""The minimum sample size for each cluster of the largest k."""


@dataclass(frozen=True)
class Partition:
    labels: Array
    centers: Any = None  # or the row indices of medoids
    membership: Any = None  # of a fuzzy fit, with its `m`
    m: float = 2.0
    estimator: Any = None  # if one was fitted on all rows to give these labels

    def take(self, indices: Array) -> Partition:
        membership = None if self.membership is None else self.membership[indices]
        return replace(self, labels=self.labels[indices], membership=membership)

    @cached_property
    def n_clusters(self) -> int:
        return len(encode_labels(self.labels))


@dataclass(frozen=True)
class Sweep:
    """A partition of the rows of `space` for each of the ascending `ks`."""

    space: Space
    ks: Array
    partitions: list[Partition]
    weights: Array | None = None  # positive; their sum is the number of rows that they stand for
    weights_are_counts: bool = False  # of identical rows, as opposed to sampling weights
    eigenvalues: Array | None = None  # of the Laplacian, if the fits are spectral
    indices: Array | None = None  # of the rows of `space` among all rows, if they differ
    rows: Matrix | None = None  # those rows as the fits saw them, for methods with centers
    scale: float = 1  # of `rows`, relative to the caller's units
    map_centers: Callable[[Array], Array] = np.asarray  # to the coordinates of `space`
    fit_weights: Any = None  # for all rows, in place of the caller's, if outliers are excluded
    n_excluded: int = 0

    def get_indices(self) -> Array:
        return np.arange(self.space.n_rows) if self.indices is None else self.indices

    def get_weights(self) -> Array:
        return np.ones(self.space.n_rows) if self.weights is None else self.weights

    def count_rows(self) -> float:
        return float(self.get_weights().sum())

    def take_sample(self, sample: WeightedIndices) -> Sweep:
        return replace(self.take(sample.indices), weights=sample.weights, weights_are_counts=False)

    def take(self, indices: Array) -> Sweep:
        return replace(
            self,
            space=self.space.take(indices),
            indices=self.get_indices()[indices],
            rows=None,
            partitions=[partition.take(indices) for partition in self.partitions],
            weights=None if self.weights is None else self.weights[indices],
        )


def check_ks(ks: Iterable[int], n_rows: int = sys.maxsize) -> Array:
    """Return the numbers of clusters, sorted and distinct."""
    counts = [] if not np.iterable(ks) else [check_cluster_count(k, n_rows, "k") for k in ks]
    if not counts:
        raise OptionError(f"ks must list numbers of clusters, such as range(2, 11). Got {ks!r}.")
    return np.unique(counts)


def sweep_fits(fit: Callable[[int], Array | Partition], ks: Array) -> list[Partition]:
    """Call `fit(k)`, which returns labels or a Partition, for each k."""
    partitions = []
    with track_progress("choosing k", len(ks)) as advance:
        for k in ks.tolist():
            result = fit(k)
            partitions.append(result if isinstance(result, Partition) else Partition(result))
            advance(1)
    return partitions


def sweep_kmeans(
    X: Matrix, weights: Array | None, ks: Array, rng: np.random.Generator, spherical: bool = False
) -> list[Partition]:
    """Run k-means from the largest k down, each fit starting from the last with a pair merged.

    A fit with too many centers covers every true cluster, and the cheapest merges are those within
    one. So this path finds the true clusters more reliably than independent starts do. If
    `spherical`, the rows of X must have unit length.
    """
    shard = Shard(check_rows(X), weights)
    partitions: list[Partition] = []
    previous = None
    with track_progress("choosing k", len(ks)) as advance:
        for k in ks[::-1].tolist():
            options = KMeansOptions(k, spherical=spherical)
            if previous is not None and len(previous.centers) == k + 1:
                start = _merge_cheapest(previous.centers, previous.statistics.weights)
                if spherical:
                    start = to_working(start, shard, spherical)
                options = replace(options, init=start, refine=False)
            previous = fit_kmeans(shard, options, rng)
            labels = assign_rows(shard, previous.centers)
            partitions.append(Partition(labels, from_working(previous.centers, shard)))
            advance(1)
    return partitions[::-1]


def _merge_cheapest(centers: Array, weights: Array) -> Array:
    """Merge the two clusters whose union adds least to the sum of squares."""
    weights = np.maximum(weights, 1e-12 * weights.max())
    partners, costs = find_cheapest_merges(centers, weights)
    pair = [int(costs.argmin()), int(partners[costs.argmin()])]
    merged = np.average(centers[pair], axis=0, weights=weights[pair])
    return np.vstack([np.delete(centers, pair, axis=0), merged]).astype(centers.dtype)
