"""A guard for stopping rules that are relative to the variance, which outliers inflate."""

import numpy as np

from fastclust._runtime.arrays import Array

_BULK_FRACTION = 0.95
_MAX_VARIANCE_RATIO = 10


def is_small_for_bulk(
    shift: float, tol: float, centers: Array, weights: Array, inertia: float
) -> bool:
    """Return False if `shift` is within `tol` of the variance only because of distant clusters.

    `shift` is the sum of the centers' squared shifts, and `weights` are the clusters' sizes. The
    bulk is the clusters nearest the mean that hold `_BULK_FRACTION` of the weight.
    """
    total = weights.sum()
    max_variance = shift * centers.shape[1] / (_MAX_VARIANCE_RATIO * tol) if shift else 0
    if max_variance * total <= inertia:
        return True
    order = np.argsort(_compute_offsets(centers, weights), kind="stable")
    bulk = order[: np.searchsorted(weights[order].cumsum(), _BULK_FRACTION * total) + 1]
    between = (weights[bulk] * _compute_offsets(centers[bulk], weights[bulk])).sum()
    return bool(max_variance * total <= inertia + between)


def _compute_offsets(centers: Array, weights: Array) -> Array:
    """Return each center's squared distance from their weighted mean."""
    offsets = centers - np.einsum("i,ij->j", weights / weights.sum(), centers)
    return np.asarray(np.einsum("ij,ij->i", offsets, offsets))
