"""Generators of Gaussian groups, tidy and untidy."""

import numpy as np


def make_groups(centers, sizes, std=1, seed=0):
    """Return Gaussian rows around `centers`, sorted by group, and each row's group."""
    centers = np.asarray(centers, float).reshape(len(sizes), -1)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(groups), centers.shape[1]))
    return centers[groups] + std * noise, groups


def add_sentinels(X, count, value=999_999, seed=0):
    """Return a copy of X with `value` in `count` rows, and a mask of the other rows."""
    X, is_clean = X.copy(), np.ones(len(X), bool)
    indices = np.random.default_rng(seed).choice(len(X), count, replace=False)
    X[indices, np.arange(count) % X.shape[1]], is_clean[indices] = value, False
    return X, is_clean
