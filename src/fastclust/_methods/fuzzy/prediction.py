"""Scaling of a fitted model and of new rows to common units."""

from functools import partial

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.fuzzy.model import Model
from fastclust._methods.fuzzy.norms import compute_distance_unit
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import compute_safe_scale
from fastclust._runtime.shards import Shard, Shards


def scale_to_model(
    shards: Shards, centers: Array, m: float, factor: Array | None = None, log_gain: int = 0
) -> tuple[Shards, Model, float]:
    """Return `shards` and the model in one scale, and the factor to the caller's distances.

    The scale depends only on `centers`, so that no row's result depends on the other rows.
    """
    if shards.n_features != centers.shape[1]:
        raise ValueError(
            f"The data have {shards.n_features} features, but the centers have {centers.shape[1]}."
        )
    max_value = float(np.abs(centers).max())
    scale = compute_safe_scale(max_value, shards.dtype) if max_value else shards.scale
    if scale != shards.scale:
        shards = shards.derive(partial(_rescale_shard, scale=scale), scale)
    unit = compute_distance_unit(log_gain, scale)
    return shards, Model(np.ascontiguousarray(centers, np.float64) * scale, m, factor), unit


def _rescale_shard(shard: Shard, scale: float) -> Shard:
    return Shard(Rows(shard.rows.data, shard.dtype, scale), shard.weights, shard.offset)
