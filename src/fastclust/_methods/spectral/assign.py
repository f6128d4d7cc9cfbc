"""Label assignment from an embedding: k-means, pivoted QR or discretization."""

import math

import numpy as np

from fastclust._methods.kmeans import KMeansOptions, assign_rows, fit_kmeans
from fastclust._methods.kmeans.sampling import draw_sample
from fastclust._methods.kmeans.seeding import seed_centers
from fastclust._methods.spectral.embedding import normalize_rows
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import make_shard

_MAX_ROTATIONS = 30
_MAX_REPEATS = 3  # k-means stops restarting once it has found its best inertia this often


def assign_labels(
    vectors: Array, k: int, method: str, n_init: int, rng: np.random.Generator
) -> Array:
    """Return labels from 0 to k - 1 for the rows of `vectors`, with no cluster empty."""
    points = vectors / (np.abs(vectors).max() or 1)
    if method == "kmeans" or points.shape[1] < k:
        labels = _run_kmeans(points, k, n_init, rng)
    elif method == "cluster_qr":
        labels = cluster_qr(points[:, :k])
    else:
        labels = discretize(points[:, :k], rng)
    return _fill_empty_clusters(labels.astype(np.int32), points, k)


def _run_kmeans(points: Array, k: int, n_init: int, rng: np.random.Generator) -> Array:
    """Return the best labels of `n_init` runs on a sample, the first refined by swaps.

    A seeding guides the sample, so that it includes small clusters.
    """
    if np.median(np.abs(points[:: 1 + len(points) // 256]).max(axis=1)) > 1e-4:
        points = points.astype(np.float32)  # no outlier dominates the scale
    rows, sample_size = make_shard(points), max(4096, 128 * k)
    sample = rows
    if len(points) > 1.5 * sample_size:
        sample = draw_sample(rows, sample_size, rng, guide=seed_centers(rows, k, rng))
    best, n_repeats = fit_kmeans(sample, KMeansOptions(k), rng), 1
    for _ in range(n_init - 1):
        fit = fit_kmeans(sample, KMeansOptions(k, refine=False), rng)
        if math.isclose(fit.inertia, best.inertia, rel_tol=1e-6):
            n_repeats += 1
        elif fit.inertia < best.inertia:
            best, n_repeats = fit, 1
        if n_repeats == _MAX_REPEATS:
            break
    centers = best.centers
    if sample is not rows:
        centers = fit_kmeans(rows, KMeansOptions(k, init=centers), rng).centers
    return assign_rows(rows, centers)


def cluster_qr(points: Array) -> Array:
    """Label `points` by their nearest axis, after rotating k pivot rows toward the axes.

    Damle, Minden and Ying (2019), "Simple, direct and efficient multi-way spectral clustering".
    """
    # The pivots of a QR factorization: each is the row farthest from the span of those before.
    k = points.shape[1]
    squares = np.einsum("ij,ij->i", points, points)
    pivots, directions = np.empty(k, np.intp), np.zeros((k, k))
    for index in range(k):
        pivots[index] = squares.argmax()
        direction, basis = points[pivots[index]], directions[:index]
        for _ in range(2):  # one pass of Gram-Schmidt can leave a component in the basis
            direction = direction - (basis @ direction) @ basis
        directions[index] = direction / (np.linalg.norm(direction) or 1)
        squares -= np.einsum("ij,j->i", points, directions[index]) ** 2
        squares[pivots[index]] = -np.inf
    return np.abs(points @ _compute_nearest_rotation(points[pivots].T)).argmax(axis=1)


def discretize(points: Array, rng: np.random.Generator) -> Array:
    """Label `points` by their nearest axis, alternating with a rotation toward the axes.

    Yu and Shi (2003), "Multiclass spectral clustering".
    """
    n, k = points.shape
    norms = np.linalg.norm(points, axis=0)
    points = normalize_rows(points / np.where(norms > 0, norms, 1))
    axes, similarities = [points[rng.integers(n)]], np.zeros(n)
    while len(axes) < k:
        similarities += np.abs(np.einsum("ij,j->i", points, axes[-1]))
        axes.append(points[similarities.argmin()])
    labels = (points @ np.transpose(axes)).argmax(axis=1)
    for _ in range(_MAX_ROTATIONS):
        rotation = _compute_nearest_rotation(compute_cluster_sums(points, labels, k).T)
        labels, previous = (points @ rotation).argmax(axis=1), labels
        if np.array_equal(labels, previous):
            break
    return labels


def _compute_nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def compute_cluster_sums(points: Array, labels: Array, k: int) -> Array:
    return np.transpose([np.bincount(labels, column, k) for column in points.T])


def _fill_empty_clusters(labels: Array, points: Array, k: int) -> Array:
    """Give each unused label to the row farthest from its mean, and to the rows nearer to it."""
    for empty in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
        sizes = np.bincount(labels, minlength=k)
        means = compute_cluster_sums(points, labels, k) / sizes.clip(1)[:, None]
        errors = np.where(sizes[labels] > 1, ((points - means[labels]) ** 2).sum(axis=1), -1)
        farthest = errors.argmax()
        members = np.flatnonzero(labels == labels[farthest])
        is_moved = ((points[members] - points[farthest]) ** 2).sum(axis=1) < errors[members]
        labels[members[is_moved] if 0 < is_moved.sum() < len(members) else farthest] = empty
    return labels
