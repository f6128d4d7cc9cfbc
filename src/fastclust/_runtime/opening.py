"""Converting the caller's container to checked shards."""

from typing import Any

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import (
    as_matrix,
    check_finite,
    check_values,
    check_weights,
    compute_safe_scale,
    is_dask,
    needs_float64,
)
from fastclust._runtime.shards import Shard, Shards, copy_rows

_MAX_COPIED_BYTES = 2**24  # bytes of rows that a fit lays out in C order for its many passes


def open_shards(X: Any, sample_weight: Any = None, fitted: Array | None = None) -> Shards:
    """Check the rows and their weights, copying neither unless they are small.

    With `fitted` centers, the rows read in those centers' type, unless their own is wider, and in
    a scale that suits both.
    """
    if is_dask(X):
        from fastclust._runtime.chunks import ChunkShards, check_chunks

        chunks = check_chunks(X, sample_weight, persist=fitted is None)
        return ChunkShards(chunks, *_choose_dtype_and_scale(chunks.dtype, chunks.largest, fitted))
    source, X = X, as_matrix(X, sparse=True)
    if fitted is None and isinstance(X, np.ndarray) and X.nbytes <= _MAX_COPIED_BYTES:
        X = _copy_to_c_order(X)
    rows = Rows(X, *_choose_dtype_and_scale(*check_values(X, "X", source), fitted))
    return Shard(rows, check_weights(sample_weight, len(rows)))


def _copy_to_c_order(X: Array) -> Array:
    if X.flags.c_contiguous or X.dtype.char not in "fd":
        return np.ascontiguousarray(X)
    return copy_rows(Rows(X, X.dtype), np.arange(len(X)))


def _choose_dtype_and_scale(
    dtype: np.dtype[Any], largest: float, fitted: Array | None
) -> tuple[np.dtype[Any], float]:
    if fitted is not None:
        max_center = check_finite(fitted, "cluster_centers_")
        dtype = np.promote_types(
            dtype, np.float64 if needs_float64(largest, max_center) else fitted.dtype
        )
        largest = max(largest, max_center)
    return dtype, compute_safe_scale(largest, dtype)


def require_comparable(shards: Shards, fitted: Array | None = None) -> Shards:
    """Refuse a value so huge that, in its scale, squares vanish for the usual rows or for the
    `fitted` centers."""
    if shards.scale < 1:
        norms = (
            np.concatenate(shards.map(_sample_row_norms))
            if fitted is None
            else abs(fitted).max(axis=1)
        )
        if (
            norms.any()
            and np.quantile(norms[norms > 0].astype(float), 0.5, method="lower")
            < 1e-130 / shards.scale
        ):
            raise ValueError(
                "X holds a value over 1e250 times the size of its usual rows or of the centers, "
                f"in row {max(shards.map(_find_largest_row))[1]}. Distances of such different "
                "sizes cannot be compared; remove that row."
            )
    return shards


def _sample_row_norms(shard: Shard) -> Array:
    probe = Rows(shard.rows.data, np.float64).take(np.linspace(0, shard.n_rows - 1, 32))
    return np.abs(probe).max(axis=1)


def _find_largest_row(shard: Shard) -> tuple[float, int]:
    data = shard.rows.data
    ends = (np.unravel_index(position, data.shape) for position in (data.argmax(), data.argmin()))
    return max((abs(float(data[index])), shard.offset + int(index[0])) for index in ends)
