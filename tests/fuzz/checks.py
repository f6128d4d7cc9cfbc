"""Assertions that a result is valid."""

import numpy as np
from scipy.cluster.hierarchy import is_valid_linkage


def check_labels(labels, n, k, first=0):
    assert labels.shape == (n,), "one label a row"
    assert labels.dtype.kind in "iu", "integer labels"
    assert first <= labels.min() <= labels.max() < first + k, "labels in range"


def check_centers(centers, X):
    assert np.isfinite(centers).all(), "finite centers"
    max_magnitude = np.abs(X.astype(np.longdouble)).max()
    assert np.abs(centers).max() <= max(max_magnitude * 1.001, 1.001), "centers among the rows"


def check_nearest(labels, centers, X):
    """Compare distances at the floating-point precision of the largest value."""
    rows, points = X[:64].astype(np.longdouble), centers.astype(np.longdouble)
    distances = np.sqrt(((rows[:, None] - points) ** 2).sum(axis=2))
    excess = distances[np.arange(len(rows)), labels[:64]] - distances.min(axis=1)
    precision = np.finfo(centers.dtype)
    max_magnitude = max(np.abs(X.astype(np.longdouble)).max(), np.abs(points).max())
    tolerance = 8 * X.shape[1] * (precision.eps * max_magnitude + precision.smallest_subnormal)
    assert excess.max() <= tolerance, "each row goes to its nearest center"


def check_memberships(U, n):
    assert len(U) == n, "memberships for each row"
    assert (U >= 0).all(), "memberships are not negative or NaN"
    assert np.allclose(U.sum(axis=1), 1, atol=1e-3), "memberships sum to 1"


def check_tree(Z, n):
    assert Z.shape == (n - 1, 4), "n - 1 merges"
    assert (Z[:, 2] >= 0).all(), "heights are not negative or NaN"
    assert sorted(Z[:, :2].ravel()) == list(range(2 * n - 2)), "each node is merged once"
    assert n == 1 or is_valid_linkage(Z), "a valid linkage"
