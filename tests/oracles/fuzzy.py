"""Textbook fuzzy c-means, in float64 and with every matrix stored."""

import numpy as np
from scipy.special import logsumexp


def compute_squared_distances(X, centers, A=None):
    """Return the squared distances under `A`: None, one matrix, or one per center."""
    offsets = np.asarray(X, np.float64)[:, None] - np.asarray(centers, np.float64)
    if A is None:
        return (offsets**2).sum(axis=2)
    A = np.broadcast_to(A, (len(centers), *A.shape[-2:]))
    return (offsets.swapaxes(0, 1) @ A * offsets.swapaxes(0, 1)).sum(axis=2).T


def compute_log_memberships(X, centers, m, A=None):
    d2 = compute_squared_distances(X, centers, A)
    on_center = (d2 == 0).any(axis=1, keepdims=True)
    with np.errstate(divide="ignore"):
        logs = np.where(on_center, np.log((d2 == 0) * 1.0), -np.log(d2) / (m - 1))
    return logs - logsumexp(logs, axis=1, keepdims=True)


def compute_memberships(X, centers, m, A=None):
    return np.exp(compute_log_memberships(X, centers, m, A))


def compute_objective(X, centers, m, A=None, weights=1):
    per_row = (
        compute_memberships(X, centers, m, A) ** m * compute_squared_distances(X, centers, A)
    ).sum(axis=1)
    return (weights * per_row).sum()


def normalize_membership_weights(log_u, m, weights=None):
    """Return w uᵐ, scaled to sum to 1 in each cluster."""
    with np.errstate(divide="ignore"):
        logs = m * log_u + (0 if weights is None else np.log(weights)[:, None])
    return np.exp(logs - logsumexp(logs, axis=0))


def compute_next_centers(X, centers, m, A=None, weights=None):
    return normalize_membership_weights(compute_log_memberships(X, centers, m, A), m, weights).T @ X


def compute_centers(X, U, m, weights=None):
    with np.errstate(divide="ignore"):
        return (
            normalize_membership_weights(np.log(U / U.sum(axis=1, keepdims=True)), m, weights).T @ X
        )


def run_gustafson_kessel_step(X, centers, m, A, weights=None):
    membership_weights = normalize_membership_weights(
        compute_log_memberships(X, centers, m, A), m, weights
    )
    centers = membership_weights.T @ X
    offsets = X[:, None] - centers
    covariances = np.einsum("ij,ijf,ijg->jfg", membership_weights, offsets, offsets)
    volumes = np.linalg.det(covariances) ** (1 / X.shape[1])
    return centers, volumes[:, None, None] * np.linalg.inv(covariances)
