"""The ISODATA iteration: k-means steps, alternating with merges, drops and splits."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastclust._methods.distances import build_space
from fastclust._methods.isodata.scale import (
    exclude_rows,
    find_distant_rows,
    has_separate_groups,
    measure_clusters,
    measure_max_std,
    measure_noise_std,
)
from fastclust._methods.kmeans import KMeansResult, assign_rows
from fastclust._methods.kmeans.fit import Init, initialize_centers
from fastclust._methods.kmeans.lloyd import run_lloyd
from fastclust._methods.kmeans.sampling import compute_total_weight
from fastclust._methods.kmeans.space import from_working, objective_from_working
from fastclust._methods.kmeans.step import compute_inertia, get_labels
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_rows
from fastclust._runtime.opening import require_comparable
from fastclust._runtime.options import check_cluster_count, check_integer, check_number
from fastclust._runtime.progress import track_progress
from fastclust._runtime.shards import Shard

# The default merge_distance is the largest standard deviation of a feature, and split_std half of
# it: two equal groups have a deviation of half their distance, so the two rules are then
# consistent.
_MERGE_TO_SPLIT_RATIO = 2
_MIN_SPLIT_STD = 1.3  # times the standard deviation of the noise
_NOISE_FACTOR = 2  # k-means separates the halves of one group by more than random halves
_STEPS_PER_ROUND = 6


@dataclass(frozen=True)
class IsodataResult:
    centers: Array
    labels: Array
    inertia: float
    history: Array  # the inertia after each k-means iteration
    converged: bool
    split_std: float
    merge_distance: float
    min_cluster_size: float

    @property
    def n_iter(self) -> int:
        return len(self.history)


class _Thresholds(NamedTuple):
    """The thresholds, in the caller's units."""

    split_std: float
    merge_distance: float
    noise_factor: float
    min_size: float
    max_clusters: int


class _Run(NamedTuple):
    fit: KMeansResult
    history: list[float]
    converged: bool
    thresholds: _Thresholds


def fit_isodata(
    X: Any,
    initial_clusters: int,
    *,
    rng: np.random.Generator,
    split_std: float | None = None,
    merge_distance: float | None = None,
    min_cluster_size: float | None = None,
    max_clusters: int | None = None,
    init: Init = "k-means++",
    max_iter: int = 300,
    tol: float = 1e-4,
) -> IsodataResult:
    """Alternate k-means iterations with merges, drops and splits, until neither changes anything.

    `X` is an array-like or a `Shard`. Centers given as `init` are in the shard's scale.
    """
    shard = X if isinstance(X, Shard) else Shard(check_rows(X))
    require_comparable(shard)
    k = check_cluster_count(initial_clusters, shard.n_rows, "initial_clusters")
    cluster_limit = check_integer(
        max(32, 2 * k) if max_clusters is None else max_clusters, "max_clusters", k
    )
    max_iter, tol = check_integer(max_iter, "max_iter", 1), check_number(tol, "tol", 0)
    min_size = _check_threshold(min_cluster_size, "min_cluster_size")
    min_size = compute_total_weight(shard) / (10 * cluster_limit) if min_size is None else min_size
    split_std = _check_threshold(split_std, "split_std")
    merge_distance = _check_threshold(merge_distance, "merge_distance")
    is_distant, is_outlier = find_distant_rows(shard, min_size, rng)
    inliers = exclude_rows(shard, is_outlier)
    start = initialize_centers(inliers, k, init, rng)
    uses_defaults = split_std is None or merge_distance is None

    def run_at_scale_of(rows: Shard) -> _Run:
        default = 0.0
        if uses_defaults:
            floor = _MERGE_TO_SPLIT_RATIO * _MIN_SPLIT_STD * measure_noise_std(rows, rng)
            default = max(measure_max_std(rows), floor) / shard.scale
        thresholds = _Thresholds(
            default / _MERGE_TO_SPLIT_RATIO if split_std is None else split_std,
            default if merge_distance is None else merge_distance,
            _NOISE_FACTOR if merge_distance is None else 0,
            min_size,
            cluster_limit,
        )
        return _run_rounds(inliers, is_distant & ~is_outlier, start, thresholds, max_iter, tol)

    # Distant groups set the scale only if the other rows have no groups of their own.
    bulk = exclude_rows(shard, is_distant)
    run = run_at_scale_of(bulk)
    has_distant_groups = (is_distant & ~is_outlier).any()
    if uses_defaults and has_distant_groups and not has_separate_groups(bulk, run.fit.centers, rng):
        run = run_at_scale_of(inliers)
    centers = run.fit.centers
    inertia = compute_inertia(shard, centers) if is_distant.any() else run.fit.inertia
    return IsodataResult(
        from_working(centers, shard),
        assign_rows(shard, centers),
        objective_from_working(inertia, shard),
        objective_from_working(np.array(run.history), shard),
        run.converged,
        run.thresholds.split_std,
        run.thresholds.merge_distance,
        min_size,
    )


def _check_threshold(value: float | None, name: str) -> float | None:
    return None if value is None else check_number(value, name, 0)


def _run_rounds(
    shard: Shard,
    is_distant: Array,
    start: Array,
    thresholds: _Thresholds,
    max_iter: int,
    tol: float,
) -> _Run:
    centers: Array | None = start
    history: list[float] = []
    splitter = _Splitter(
        thresholds.split_std * shard.scale, thresholds.min_size, thresholds.max_clusters
    )
    steps = _STEPS_PER_ROUND
    with track_progress("ISODATA iterations", None) as advance:
        while centers is not None and len(history) < max_iter:
            fit = run_lloyd(shard, centers, min(steps, max_iter - len(history)), tol)
            advance(fit.n_iter)
            history.extend(fit.history)
            centers = _merge_close_clusters(
                fit, thresholds.merge_distance * shard.scale, thresholds.noise_factor
            )
            steps = _STEPS_PER_ROUND
            outliers = None
            if centers is None:
                outliers = _find_outliers(shard, fit, is_distant, thresholds.min_size)
            if centers is None and outliers is None:
                centers = _drop_small_clusters(fit, thresholds.min_size)
                centers = splitter.split_wide_clusters(shard, fit) if centers is None else centers
            if centers is None and outliers is None:
                # No split has separated these distant rows from the cluster that they widen.
                is_wide = (
                    fit.statistics.within_ss
                    > splitter.limit * splitter.limit * fit.statistics.weights
                )
                outliers = _find_outliers(
                    shard, fit, is_distant, is_wide * fit.statistics.weights / 2
                )
            if outliers is not None:
                shard, centers = exclude_rows(shard, outliers), fit.centers
                is_distant = is_distant & ~outliers
                splitter.parents.clear()
            if centers is None and not fit.converged:
                centers, steps = fit.centers, 4 * _STEPS_PER_ROUND
    return _Run(fit, history, centers is None, thresholds)


def _merge_close_clusters(fit: KMeansResult, limit: float, noise_factor: float) -> Array | None:
    """Join pairs of centers nearer than `limit`, closest first and each center only once.

    Squared distances first lose `noise_factor` times the part that sampling noise explains.
    """
    distances = build_space(fit.centers).compute_square().astype(np.float64)
    if noise_factor:
        counts = np.maximum(fit.statistics.counts, 1)
        sums = counts * fit.statistics.within_ss / np.maximum(fit.statistics.weights, 1e-300)
        variances = np.add.outer(sums, sums) / np.maximum(np.add.outer(counts, counts) - 2, 1)
        noise = noise_factor * variances * np.add.outer(1 / counts, 1 / counts)
        distances = np.sqrt((distances**2 - noise).clip(0))
    np.fill_diagonal(distances, np.inf)
    partners, min_distances = distances.argmin(axis=1), distances.min(axis=1)
    centers, weights = fit.centers.copy(), fit.statistics.weights
    used, is_retained = np.zeros(len(centers), bool), np.ones(len(centers), bool)
    for i in np.argsort(min_distances, kind="stable")[: np.count_nonzero(min_distances < limit)]:
        j = partners[i]
        if not (used[i] or used[j]):
            centers[i] += weights[j] / (weights[i] + weights[j] or 1) * (centers[j] - centers[i])
            used[[i, j]], is_retained[j] = True, False
    return None if is_retained.all() else centers[is_retained]


def _find_outliers(
    shard: Shard, fit: KMeansResult, is_distant: Array, min_sizes: float | Array
) -> Array | None:
    """Return a mask of the distant rows that weigh under `min_sizes` in their cluster, if any."""
    if not is_distant.any():
        return None
    labels = get_labels(shard, fit.centers)
    weights = is_distant * (1.0 if shard.weights is None else shard.weights)
    mask = is_distant & (np.bincount(labels, weights, len(fit.centers)) < min_sizes)[labels]
    return np.asarray(mask) if mask.any() else None


def _drop_small_clusters(fit: KMeansResult, min_size: float) -> Array | None:
    """Drop clusters under `min_size`; at most half of all, as their rows may enlarge the others."""
    smallest = np.argsort(fit.statistics.weights, kind="stable")[: len(fit.statistics.weights) // 2]
    too_small = smallest[
        (fit.statistics.weights[smallest] < min_size) | (fit.statistics.weights[smallest] == 0)
    ]
    return np.delete(fit.centers, too_small, axis=0) if len(too_small) else None


class _Splitter:
    """Splits wide clusters, except one that recurs after its split, which would cause a cycle."""

    def __init__(self, limit: float, min_size: float, max_clusters: int) -> None:
        self.limit, self.min_size = limit, min_size
        self.max_clusters = max_clusters
        self.parents: list[tuple[Array, float]] = []

    def split_wide_clusters(self, shard: Shard, fit: KMeansResult) -> Array | None:
        k = len(fit.centers)
        # No feature's deviation exceeds the cluster's total, which avoids most passes over the
        # rows.
        if (
            k >= self.max_clusters
            or (np.sqrt(fit.statistics.within_ss / fit.statistics.weights) <= self.limit).all()
        ):
            return None
        spread = measure_clusters(shard, get_labels(shard, fit.centers), k)
        deviations = np.sqrt(spread.squares.max(axis=1) / spread.sizes)
        centers = list(spread.centers)
        # Largest weight first, so that scattered distant rows cannot exhaust max_clusters.
        for c in np.argsort(-spread.sizes, kind="stable"):
            center, size, deviation = spread.centers[c], spread.sizes[c], deviations[c]
            if len(centers) == self.max_clusters:
                break
            if (
                deviation > self.limit
                and size >= 2 * self.min_size
                and not self._was_split(center, size, deviation)
            ):
                self.parents.append((center, size))
                offset = np.zeros_like(center)
                offset[spread.squares[c].argmax()] = deviation / 2
                centers[c] = center - offset
                centers.append(center + offset)
        return np.array(centers, fit.centers.dtype) if len(centers) > k else None

    def _was_split(self, center: Array, size: float, deviation: float) -> bool:
        return any(
            abs(size - old_size) <= size / 10 and np.abs(center - old).max() <= deviation / 10
            for old, old_size in self.parents
        )
