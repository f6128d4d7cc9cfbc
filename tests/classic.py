"""Textbook data sets, each as rows and their true groups."""

import numpy as np

GAUSSIAN_MEANS = np.array([(1, -1), (5.5, -4.5), (1, 4), (6, 4.5), (9, 0)])


def make_squares(seed):
    corners = np.array([(25, 25), (25, 75), (75, 75), (75, 25)])
    groups = np.repeat(np.arange(4), 50)
    return corners[groups] + np.random.default_rng(seed).uniform(0, 40, (200, 2)), groups


def make_five_gaussians(seed, n_rows=1000):
    groups = np.arange(n_rows) % 5
    return GAUSSIAN_MEANS[groups] + np.random.default_rng(seed).normal(size=(n_rows, 2)), groups


def make_column(*values):
    return np.array(values, dtype=np.float64).reshape(-1, 1)


def get_partition(labels):
    """The groups of row numbers, whatever their labels."""
    return sorted(np.flatnonzero(labels == label).tolist() for label in np.unique(labels))


def make_blobs_around_centers(seed, n_rows, n_features, k=10, spread=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(k, n_features))[rng.integers(k, size=n_rows)] * spread
    return X + rng.normal(size=X.shape)
