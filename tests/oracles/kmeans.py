"""A naive implementation of Lloyd's algorithm."""

import numpy as np
from scipy.spatial.distance import cdist


def find_nearest(X, centers):
    squares = cdist(X, centers, "sqeuclidean")
    return squares.argmin(axis=1), squares.min(axis=1)


def compute_means(X, labels, centers, weights):
    result = np.array(centers, dtype=np.float64)
    for cluster in np.unique(labels[weights > 0]):
        members = labels == cluster
        anchor = X[members][np.argmax(weights[members])].astype(np.float64)
        result[cluster] = anchor + np.average(X[members] - anchor, 0, weights[members])
    return result


def run_lloyd(X, centers, n_iter, weights=None):
    """Return centers, labels and inertia after `n_iter` iterations. Empty clusters keep centers."""
    weights = np.ones(len(X)) if weights is None else weights
    for _ in range(n_iter):
        centers = compute_means(X, find_nearest(X, centers)[0], centers, weights)
    labels, squares = find_nearest(X, centers)
    return centers, labels, squares @ weights


def assert_same_fit(first, second):
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    np.testing.assert_array_equal(first.labels_, second.labels_)
    assert first.inertia_ == second.inertia_
