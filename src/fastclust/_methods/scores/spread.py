"""Cluster centers and sums of squares, and the scores that follow from those alone."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.pairwise import moments
from fastclust._methods.distances import build_space
from fastclust._methods.distances.space import split_range
from fastclust._methods.scores.labels import Clusters
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.threads import partition_rows, run_tasks


@dataclass(frozen=True)
class Spread:
    sizes: Array  # rows or weight of each cluster
    centers: Matrix
    squares: Matrix  # squared deviations from the center, summed by cluster and feature
    radii: Array | None  # mean distances from the centers, if requested
    noise_variances: Array | None = None  # by feature, added to every row's squared deviation

    @cached_property
    def within_by_cluster(self) -> Array:
        noise = 0 if self.noise_variances is None else self.sizes * self.noise_variances.sum()
        return np.asarray(self.squares.sum(axis=1) + noise)

    @cached_property
    def within_by_feature(self) -> Array:
        noise = 0 if self.noise_variances is None else self.sizes.sum() * self.noise_variances
        return np.asarray(self.squares.sum(axis=0) + noise)

    @cached_property
    def between_by_feature(self) -> Array:
        """For each feature, the sum of squares that the clusters explain."""
        centers = self.centers
        if isinstance(centers, np.ndarray):
            return moments.sum_between_squares(centers, self.sizes)
        # The centers are weighted rows of a single cluster.
        single_cluster = Clusters(np.zeros(len(self.sizes), np.intp), np.array([len(self.sizes)]))
        squares = _measure_sparse(
            centers, 1, single_cluster, self.sizes.sum(keepdims=True), self.sizes
        )[1]
        return np.asarray(squares.toarray()[0])


def measure_spread(
    rows: Rows,
    clusters: Clusters,
    weights: Array | None = None,
    *,
    with_radii: bool = False,
    keep_sparse: bool = False,
) -> Spread:
    """Measure clusters of positive weight in one pass over float64 rows, or two `with_radii`.

    With `keep_sparse`, the centers and squares of sparse rows may be CSR arrays.
    """
    codes, k = clusters.codes, len(clusters)
    sizes = clusters.sizes.astype(np.float64) if weights is None else np.bincount(codes, weights)
    if rows.is_sparse:
        centers, squares, mean_radii = _measure_sparse(
            rows.data, rows.scale, clusters, sizes, weights
        )
        # Centers that are mostly stored are no larger as arrays, and are faster.
        if keep_sparse and 4 * centers.nnz < k * rows.n_features:
            return Spread(sizes, centers, squares, mean_radii)
        return Spread(sizes, centers.toarray(), squares.toarray(), mean_radii)
    # Each block has sums of its own, so it must hold many rows for each cluster.
    blocks = split_range(
        len(codes), max(partition_rows(len(codes), 8 * rows.n_features + 64)[0].stop, 16 * k)
    )

    def sum_blocks(kernel: Callable[..., Array], *arguments: Array | None) -> Array:
        sums = run_tasks(lambda part: kernel(rows, part.start, part.stop, *arguments), blocks)
        return reduce(operator.iadd, sums)

    # A cluster's sum of squares about its heaviest row is at most n + 1 times that about its mean,
    # which bounds the cancellation. A constant column gives exactly zero.
    centers = rows.take(moments.find_heaviest_rows(codes, weights, k))
    sums = sum_blocks(moments.sum_offsets, codes, weights, centers)
    moments.recenter_sums(centers, sums, sizes)
    radii = (
        sum_blocks(moments.sum_distances, codes, weights, centers) / sizes if with_radii else None
    )
    return Spread(sizes, centers, sums[:, 1], radii)


def _measure_sparse(
    X: Matrix, scale: float, clusters: Clusters, sizes: Array, weights: Array | None
) -> tuple[Matrix, Matrix, Array]:
    """Return CSR centers, CSR squares and radii, in memory linear in the stored values."""
    from scipy.sparse import csr_array

    shape = len(sizes), X.shape[1]
    values = np.asarray(X.data[: X.nnz], np.float64)
    means, squares, features, indptr, distance_sums = moments.measure_sparse(
        values if scale == 1 else values * scale,
        X.indices.astype(np.intp, copy=False),
        X.indptr.astype(np.intp, copy=False),
        X.shape[1],
        clusters.argsort_rows(),
        clusters.compute_bounds(),
        np.ones(X.shape[0]) if weights is None else weights,
    )
    centers = csr_array((means, features.copy(), indptr), shape)
    return centers, csr_array((squares, features, indptr), shape), distance_sums / sizes


def _compute_dof_ratio(spread: Spread) -> float:
    k = len(spread.sizes)
    return float(spread.sizes.sum() - k) / (k - 1)


def compute_calinski_harabasz(spread: Spread) -> float:
    """Return the ratio of between-cluster to within-cluster variance, or infinity if that is 0."""
    within = float(spread.within_by_cluster.sum())
    return (
        float(spread.between_by_feature.sum()) / within * _compute_dof_ratio(spread)
        if within
        else np.inf
    )


def compute_mixed_f(spread: Spread, is_constant: Array) -> float:
    """Return the harmonic mean of the F statistics of the features that are not `is_constant`."""
    within, between = spread.within_by_feature, spread.between_by_feature
    varying = (within + between > 0) & ~is_constant
    if not varying.any():
        return 0.0
    with np.errstate(divide="ignore", over="ignore"):
        return float(_compute_dof_ratio(spread) / np.mean(within[varying] / between[varying]))


def compute_davies_bouldin(spread: Spread) -> float:
    """Return the mean over clusters of the maximum ratio of summed radii to center distance."""
    centers, radii = build_space(spread.centers), spread.radii
    assert radii is not None

    def compute_max_ratios(rows: slice) -> Array:
        distances = centers.compute_block(rows, slice(None))
        distances[distances == 0] = np.inf
        return (np.add.outer(radii[rows], radii) / distances).max(axis=1)

    return float(
        np.concatenate(run_tasks(compute_max_ratios, centers.split_strips(centers.n_rows))).mean()
    )


def compute_spherical_bic(spread: Spread, is_constant: Array) -> float:
    """Return the Bayesian information criterion of spherical Gaussians, one variance per cluster.

    Each variance is shrunk toward the pooled one with the weight of one row, so that a tiny cluster
    cannot dominate through a near-zero variance.
    """
    sizes, squares = spread.sizes, spread.within_by_cluster
    totals = (spread.within_by_feature + spread.between_by_feature) * ~is_constant
    n, k, n_features = sizes.sum(), len(sizes), np.count_nonzero(totals)
    if n <= k or not n_features:
        return np.nan
    pooled = max(squares.sum(), 1e-30 * totals.sum()) / (n_features * (n - k))
    variances = (squares / n_features + pooled) / sizes
    log_densities = np.log(sizes / n) - n_features / 2 * np.log(2 * np.pi * variances)
    log_likelihood = (sizes * log_densities - squares / (2 * variances)).sum()
    return float((k * (n_features + 2) - 1) * np.log(n) - 2 * log_likelihood)
