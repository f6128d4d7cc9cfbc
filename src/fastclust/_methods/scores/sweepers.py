"""For each kind of method, the rows to sweep over and the sweep itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from fastclust._methods.distances import Space, build_space, find_complete_rows
from fastclust._methods.kmeans.sampling import compute_total_weight
from fastclust._methods.kmeans.seeding import draw_validated_sample
from fastclust._methods.kmeans.space import from_working
from fastclust._methods.kmeans.statistics import compute_assigned_distances, count_row_elements
from fastclust._methods.kmedoids import sweep_medoids
from fastclust._methods.sampling import SpaceSampler, find_nearest_rows
from fastclust._methods.scores.outliers import find_bulk
from fastclust._methods.scores.scorer import has_centers
from fastclust._methods.scores.silhouette import draw_silhouette_rows
from fastclust._methods.scores.sweeps import ROWS_PER_CLUSTER, Partition, Sweep
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import check_rows
from fastclust._runtime.shards import Shard, Shards

SWEEP_ROWS = 20_000
_MIN_SWEEP_ROWS, _MAX_SWEEP_ELEMENTS = 2_000, 2**24
_MEDOID_ROWS = 4_000

type SweepRows = Callable[[Matrix, Array | None, Array, np.random.Generator], list[Partition]]
"""Partitions weighted rows for each k, like `sweep_kmeans`."""


class Sweeper(Protocol):
    def count_rows(self) -> tuple[int, float]:
        """Return the number of rows of positive weight, and the number that they stand for."""

    def sweep(self, ks: Array, rng: np.random.Generator) -> Sweep: ...

    def exclude_outliers(self, sweep: Sweep) -> Sweeper | None:
        """Return a sweeper whose fits give distant rows no weight, if there are any and it can."""


@dataclass(frozen=True)
class WeightSummary:
    """Integer weights are counts of identical rows. Others are relative, with mean 1."""

    n_positive: int
    total: float
    are_counts: bool

    @classmethod
    def measure(cls, weights: Array | None, n_rows: int) -> Self:
        if weights is None:
            return cls(n_rows, n_rows, True)
        return cls(int(np.count_nonzero(weights)), float(weights.sum()), not (weights % 1).any())

    def count_rows(self) -> tuple[int, float]:
        return self.n_positive, self.total if self.are_counts else self.n_positive

    def normalize(self, weights: Array | None) -> Array | None:
        if weights is None or (weights == 1).all():
            return None
        return weights if self.are_counts else weights * (self.n_positive / self.total)


def _summarize_shard(shard: Shard) -> WeightSummary:
    return WeightSummary.measure(shard.weights, shard.n_rows)


def _weight_inliers(shard: Shard, center: Array, radius: float) -> Array:
    squares = compute_assigned_distances(shard, center, np.zeros(shard.n_rows, np.intc))
    is_inlier = np.sqrt(squares) <= radius
    return np.asarray(is_inlier * (1.0 if shard.weights is None else shard.weights))


def _count_outliers(shard: Shard, center: Array, radius: float) -> int:
    n_inliers = np.count_nonzero(_weight_inliers(shard, center, radius))
    return _summarize_shard(shard).n_positive - int(n_inliers)


class CenterSweeper:
    """Sweeps a validated sample of `shards` with `sweep_rows`, and scores it in the `norm` of
    fuzzy c-means. The partitions' centers are in the caller's units."""

    def __init__(
        self, shards: Shards, sweep_rows: SweepRows, spherical: bool = False, norm: Any = None
    ) -> None:
        self.shards, self.sweep_rows = shards, sweep_rows
        self.spherical, self.norm = spherical, norm
        parts = shards.map(_summarize_shard)
        self.summary = WeightSummary(
            sum(part.n_positive for part in parts),
            compute_total_weight(shards),
            all(part.are_counts for part in parts),
        )
        self.bulk: tuple[Array, float] | None = None

    def count_rows(self) -> tuple[int, float]:
        return self.summary.count_rows()

    def draw_rows(self, k: int, rng: np.random.Generator) -> tuple[Matrix, Array, Array | None]:
        """Return the sampled rows in the shards' scale, their indices and their weights."""
        shards = self.shards
        row_size = count_row_elements(shards)
        size = min(SWEEP_ROWS, int(_MAX_SWEEP_ELEMENTS // row_size))
        size = max(size, _MIN_SWEEP_ROWS, ROWS_PER_CLUSTER * k)
        if size >= self.summary.n_positive:
            size = shards.n_rows
            is_plain = shards.scale == 1 and not self.spherical
            if is_plain and (shard := shards.local) and shard.weights is None:
                return shard.rows.data, np.arange(size), None
        sample = draw_validated_sample(shards, size, k, rng)
        return sample.rows.data, sample.indices, self.summary.normalize(sample.weights)

    def sweep(self, ks: Array, rng: np.random.Generator) -> Sweep:
        shards = self.shards
        rows, indices, weights = self.draw_rows(int(ks[-1]), rng)
        sample_weights, fit_weights, n_excluded = weights, None, 0
        if self.bulk is not None:
            sample_weights = _weight_inliers(Shard(check_rows(rows), weights), *self.bulk)
            fit_weights = shards.map_rows(_weight_inliers, *self.bulk, dtype=np.float64)
            n_excluded = sum(shards.map(_count_outliers, *self.bulk))
        partitions = [
            replace(each, centers=from_working(each.centers, shards))
            for each in self.sweep_rows(rows, sample_weights, ks, rng)
        ]
        whiten = self._make_whitener(rows, sample_weights)
        return Sweep(
            build_space(whiten(rows), "cosine" if self.spherical else "euclidean"),
            ks,
            partitions,
            weights,
            self.summary.are_counts and len(indices) == self.summary.n_positive,
            indices=indices,
            rows=rows,
            map_centers=lambda centers: whiten(centers.astype(np.float64) * shards.scale),
            fit_weights=fit_weights,
            n_excluded=n_excluded,
            scale=shards.scale,
        )

    def _make_whitener(self, rows: Matrix, weights: Array | None) -> Callable[[Matrix], Matrix]:
        """Return the map to coordinates in which the norm is Euclidean."""
        if self.norm is None or (isinstance(self.norm, str) and self.norm == "euclidean"):
            return lambda points: points
        from fastclust._methods.fuzzy.norms import make_norm

        factor = make_norm(self.norm, Shard(check_rows(rows), weights), 1).factor
        assert factor is not None
        if factor.ndim == 1 and not isinstance(rows, np.ndarray):
            from scipy.sparse import diags_array

            return lambda points: points @ diags_array(factor)
        return lambda points: points * factor if factor.ndim == 1 else points @ factor.T

    def exclude_outliers(self, sweep: Sweep) -> Sweeper | None:
        # A shuffled Dask frame cannot pair new weights with the caller's.
        is_unweighted = self.summary.total == self.summary.n_positive == self.shards.n_rows
        if self.shards.local is None and not is_unweighted:
            return None
        center, radius, is_outlier = find_bulk(build_space(sweep.rows), sweep.get_weights())
        if not is_outlier.any() or np.count_nonzero(~is_outlier) < sweep.ks[-1]:
            return None
        sweeper = CenterSweeper(self.shards, self.sweep_rows, self.spherical, self.norm)
        point = check_rows(sweep.rows).take(np.array([center]))
        sweeper.bulk = point.astype(self.shards.dtype), radius
        return sweeper


@dataclass(frozen=True)
class MedoidSweeper:
    """Sweeps a validated sample of `space` by k-medoids. Centers are indices into all rows."""

    space: Space
    weights: Array | None = None
    is_outlier: Array | None = None

    def count_rows(self) -> tuple[int, float]:
        return WeightSummary.measure(self.weights, self.space.n_rows).count_rows()

    def sweep(self, ks: Array, rng: np.random.Generator) -> Sweep:
        k, sweep = int(ks[-1]), _make_sweep(self.space, self.weights, ks, [])
        size = max(_MEDOID_ROWS, ROWS_PER_CLUSTER * k)
        if sweep.space.n_rows > size:
            sampler = SpaceSampler(sweep.space, sweep.weights, min_size=k)
            sweep = sweep.take_sample(sampler.draw_validated(size, k, rng))
        space, indices = sweep.space.rescale(), sweep.get_indices()
        candidates = find_complete_rows(space, k)
        if self.is_outlier is not None:
            inliers = np.flatnonzero(~self.is_outlier[indices])
            candidates = inliers if candidates is None else np.intersect1d(candidates, inliers)
            weights = ~self.is_outlier * (1.0 if self.weights is None else self.weights)
            sweep = replace(sweep, fit_weights=weights, n_excluded=int(self.is_outlier.sum()))
        part = sweep if candidates is None or len(candidates) < k else sweep.take(candidates)
        partitions = []
        for medoids in sweep_medoids(part.space, ks.tolist(), rng, part.weights):
            centers = part.get_indices()[medoids]
            labels = find_nearest_rows(space, indices.searchsorted(centers))[0]
            partitions.append(Partition(labels, centers))
        return replace(sweep, partitions=partitions)

    def exclude_outliers(self, sweep: Sweep) -> Sweeper | None:
        weights = np.ones(self.space.n_rows) if self.weights is None else self.weights
        is_outlier = find_bulk(self.space.rescale(), weights)[2] & (weights > 0)
        if not is_outlier.any() or np.count_nonzero(weights[~is_outlier]) < sweep.ks[-1]:
            return None
        return replace(self, is_outlier=is_outlier)


@dataclass(frozen=True)
class FitSweeper:
    """Sweeps all rows of `space` with `fit_each(ks)`, which returns the labels for each k."""

    space: Space
    fit_each: Callable[[Array], list[Partition]]
    weights: Array | None = None

    def count_rows(self) -> tuple[int, float]:
        return WeightSummary.measure(self.weights, self.space.n_rows).count_rows()

    def sweep(self, ks: Array, rng: np.random.Generator) -> Sweep:
        sweep = _make_sweep(self.space, self.weights, ks, self.fit_each(ks))
        if has_centers(sweep.space):
            return sweep
        # Only the silhouette applies, and a subset of a precomputed matrix is a copy.
        sample = draw_silhouette_rows(sweep.space, sweep.partitions[-1].labels, rng, sweep.weights)
        return sweep.take_sample(sample) if sample else sweep

    def exclude_outliers(self, sweep: Sweep) -> None:
        return None


def _make_sweep(
    space: Space, weights: Array | None, ks: Array, partitions: list[Partition]
) -> Sweep:
    """Return the sweep over the rows of positive weight."""
    summary = WeightSummary.measure(weights, space.n_rows)
    sweep = Sweep(space, ks, partitions, summary.normalize(weights), summary.are_counts)
    return sweep if weights is None or weights.all() else sweep.take(np.flatnonzero(weights))
