"""Distances from every row to every center."""

from typing import Any

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.kmeans import sparse
from fastclust._kernels.pairwise import blocks
from fastclust._methods.distances import METRICS
from fastclust._methods.kmeans.assignment import SparseAssigner
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.shards import Shard, Shards
from fastclust._runtime.threads import run_blocks

_BLOCK_ELEMENTS = 2**17


def compute_center_distances(shards: Shards, centers: Array, spherical: bool = False) -> Any:
    """Return each row's distance to each of `centers`: cosine if `spherical`, else Euclidean in the
    caller's units."""
    return shards.map_rows(
        _compute_distances, centers, spherical, dtype=shards.dtype, columns=len(centers)
    )


def _compute_distances(shard: Shard, centers: Array, spherical: bool) -> Array:
    rows, (k, n_features) = shard.rows, centers.shape
    size = shard.n_rows * k * shard.dtype.itemsize
    require_memory(size, f"A table of {shard.n_rows:,} × {k:,} distances", "Pass fewer rows.")
    out = np.empty((shard.n_rows, k), shard.dtype)
    if shard.is_sparse:
        SparseAssigner(rows).run_kernel(sparse.write_distances, centers, out)
    else:
        as_rows, stride = Rows(centers, centers.dtype), max(_BLOCK_ELEMENTS // n_features, 96)

        def fill_block(start: int, stop: int) -> None:
            for first in range(start, stop, stride):
                last = min(first + stride, stop)
                points = rows.read(first, last)
                blocks.fill(points, as_rows, METRICS["euclidean"].code, 2.0, out[first:last])

        run_blocks(fill_block, shard.n_rows, (k + 8) * (n_features + 16))
    if spherical:
        out *= out
        out /= 2
        out[rows.row_scales == 0] = 1
    elif shard.scale != 1:
        with np.errstate(over="ignore"):
            np.divide(out, np.float64(shard.scale), out=out)
    return out
