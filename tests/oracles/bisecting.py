"""Naive implementations of bisecting k-means and of the mini-batch update."""

import numpy as np

from oracles.kmeans import find_nearest


def compute_center(X, weights, spherical=False):
    mean = X[0] + np.average(X - X[0], 0, weights)
    return mean / np.linalg.norm(mean) if spherical else mean


def compute_inertia(X, weights, spherical=False):
    return ((X - compute_center(X, weights, spherical)) ** 2).sum(axis=1) @ weights


def run_two_means(X, weights, spherical=False, max_iter=300):
    """Return a mask of the right child's rows, after 2-means from the first and last rows."""
    right = find_nearest(X, X[[0, -1]])[0] == 1
    for _ in range(max_iter):
        pair = [compute_center(X[side], weights[side], spherical) for side in (~right, right)]
        before, right = right, find_nearest(X, pair)[0] == 1
        if (before == right).all():
            break
    return right


def bisect(X, k, strategy, weights, spherical=False, max_iter=300):
    """Return labels from left to right, and the inertia before the first split and after each."""

    def compute_cluster_inertia(rows):
        return compute_inertia(X[rows], weights[rows], spherical)

    def split_cluster(rows):
        right = run_two_means(X[rows], weights[rows], spherical, max_iter)
        return [rows[~right], rows[right]]

    def compute_priority(rows):
        if len(rows) == 1:
            return -1
        if strategy == "best_split":
            return compute_cluster_inertia(rows) - sum(
                map(compute_cluster_inertia, split_cluster(rows))
            )
        return (
            compute_cluster_inertia(rows) if strategy == "biggest_inertia" else weights[rows].sum()
        )

    clusters = [np.arange(len(X))]
    history = [compute_cluster_inertia(clusters[0])]
    while len(clusters) < k:
        chosen = np.argmax([compute_priority(rows) for rows in clusters])
        clusters[chosen : chosen + 1] = split_cluster(clusters[chosen])
        history.append(sum(map(compute_cluster_inertia, clusters)))
    labels = np.empty(len(X), int)
    for label, rows in enumerate(clusters):
        labels[rows] = label
    return labels, np.array(history)


def run_stream(batches, centers):
    """Apply Sculley's update row by row, for `batches` of (rows, weights)."""
    centers, center_weights = np.array(centers, float), np.zeros(len(centers))
    for X, weights in batches:
        for row, weight, label in zip(X, weights, find_nearest(X, centers)[0], strict=True):
            center_weights[label] += weight
            if weight:
                centers[label] += weight / center_weights[label] * (row - centers[label])
    return centers
