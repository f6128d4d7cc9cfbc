"""Conversion between the caller's units and the working units: scaled or normalized rows."""

from typing import Any

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.kmeans.sampling import compute_total_weight
from fastclust._methods.kmeans.statistics import compute_assigned_distances
from fastclust._runtime.arrays import Array
from fastclust._runtime.opening import open_shards, require_comparable
from fastclust._runtime.shards import Shard, Shards

METRICS = ("euclidean", "cosine")


def open_rows(
    X: Any, sample_weight: Any = None, spherical: bool = False, fitted: Array | None = None
) -> Shards:
    """Return `open_shards` of `X`, with the rows normalized if `spherical`."""
    shards = open_shards(X, sample_weight, fitted)
    if not spherical:
        return require_comparable(shards, fitted)
    shards = shards.derive(normalize_rows, scale=1)
    if fitted is None and not compute_total_weight(shards):
        raise ValueError(
            "metric='cosine' needs a nonzero row of X, but every row is zero or has zero weight."
        )
    return shards


def normalize_rows(shard: Shard) -> Shard:
    """Return a view of `shard` whose rows have unit norm. A zero row gets zero weight."""
    data, n_rows = shard.rows.data, shard.n_rows
    origin, zero_labels = np.zeros((1, shard.n_features)), np.zeros(n_rows, np.intc)
    squares = compute_assigned_distances(Shard(Rows(data, np.float64)), origin, zero_labels)
    with np.errstate(divide="ignore"):
        scales = np.where(squares > 0, 1 / np.sqrt(squares), 0)
    # Recompute the squares that overflowed or underflowed, at another scale.
    for scale, extreme in (2.0**-600, squares > 1e300), (2.0**600, squares < 1e-290):
        if extreme.any() and data.dtype == np.float64:
            rescaled_squares = compute_assigned_distances(
                Shard(Rows(data[extreme], np.float64, scale)), origin, zero_labels
            )
            with np.errstate(divide="ignore", over="ignore"):
                scales[extreme] = np.nan_to_num(scale / np.sqrt(rescaled_squares), posinf=0)
    weights = shard.weights
    if not scales.all():
        weights = (scales > 0) * (1.0 if weights is None else weights)
    return Shard(Rows(data, shard.dtype, 1, scales), weights, shard.offset)


def to_working(centers: Array, shards: Shards, spherical: bool = False) -> Array:
    """Convert initial `centers` to the scale and dtype of `shards`."""
    if spherical:
        return normalize_rows(Shard(Rows(centers, shards.dtype))).rows.read(0, len(centers))
    # Clipping changes no label: such a center is not the nearest to any row.
    limit = np.finfo(shards.dtype).max ** 0.4
    scaled = Rows(centers, np.float64, shards.scale).read(0, len(centers))
    return scaled.clip(-limit, limit).astype(shards.dtype)


def fitted_to_working(centers: Array, shards: Shards) -> Array:
    """Convert fitted `centers` for `shards` that were opened with `fitted=centers`."""
    if shards.scale == 1:
        return np.ascontiguousarray(centers, shards.dtype)
    return to_working(centers, shards)


def from_working(centers: Array, shards: Shards) -> Array:
    """Convert `centers` from the scale of `shards` to the caller's units."""
    if shards.scale == 1:
        return centers
    return Rows(centers, centers.dtype, 1 / shards.scale).read(0, len(centers))


def objective_from_working(objective: Any, shards: Shards, spherical: bool = False) -> Any:
    """Convert `objective` to the caller's units. Between unit rows, d² / 2 is 1 - cosine."""
    with np.errstate(over="ignore"):
        return objective / 2 if spherical else objective / shards.scale / shards.scale


def objective_to_working(objective: float, shards: Shards, spherical: bool = False) -> float:
    return objective * 2 if spherical else objective * shards.scale * shards.scale
