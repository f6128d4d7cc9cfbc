"""The steps of spectral clustering on dense matrices."""

import numpy as np
from scipy import sparse


def to_dense(W):
    W = W.toarray() if sparse.issparse(W) else np.array(W, dtype=float)
    np.fill_diagonal(W, 0)
    return W


def build_laplacian(W, kind):
    """Return a symmetric matrix with the eigenvalues of the Laplacian of `W` of this `kind`."""
    W = to_dense(W)
    degrees = W.sum(axis=1)
    L = np.diag(degrees) - W
    if kind == "unnormalized":
        return L
    scales = np.where(degrees > 0, degrees, 1) ** -0.5
    return scales[:, None] * L * scales


def find_nearest(distances, k, skip_self=False):
    """Return the columns and values of each row's `k` smallest `distances`, ties by column."""
    distances = np.array(distances, dtype=float)
    if skip_self:
        np.fill_diagonal(distances, np.inf)
    columns = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return columns, np.take_along_axis(distances, columns, 1)


def build_neighbor_mask(distances, k):
    is_neighbor = np.zeros(distances.shape, bool)
    np.put_along_axis(is_neighbor, find_nearest(distances, k, skip_self=True)[0], True, 1)
    return is_neighbor | is_neighbor.T


def compute_normalized_cut(W, labels):
    W = sparse.triu(W, 1) + sparse.tril(W, -1)
    indicators = np.equal.outer(labels, np.unique(labels)).astype(float)
    cluster_weights = indicators.T @ (W @ indicators)
    return (1 - cluster_weights.diagonal() / cluster_weights.sum(axis=1)).sum()
