"""The model (centers, m and norm), and the labels, memberships and distances that it defines."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.fuzzy import fused_pass
from fastclust._methods.fuzzy.planning import PassPlan, plan_pass
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.shards import Shard, Shards, make_shard
from fastclust._runtime.threads import run_blocks

_BLOCK_ELEMENTS = 2**15
_PROBE_ROWS = 1024


class Model(NamedTuple):
    """A model in the shards' units. The squared distance to center v is |F (x - v)|², where F is
    `factor`: None, a diagonal, a lower triangular matrix, or one such matrix per cluster."""

    centers: Array
    m: float
    factor: Array | None = None

    @property
    def is_adaptive(self) -> bool:
        return self.factor is not None and self.factor.ndim == 3


def make_kernel(model: Model, rows: Rows) -> tuple[fused_pass.FuzzyKernel, PassPlan]:
    """Return the kernel that evaluates `model` on `rows`, and its plan."""
    centers, m, factor = model
    plan = plan_pass(rows, len(centers), m, factor)
    return fused_pass.FuzzyKernel(centers, factor, m, plan.is_float32, plan.implementation), plan


def write_outputs(
    rows: Rows,
    model: Model,
    labels: Array | None = None,
    memberships: Array | None = None,
    distances: Array | None = None,
    unit: float = 1,
) -> None:
    """Write each array that is given, in one pass. Distances are multiplied by `unit`."""
    kernel, plan = make_kernel(model, rows)

    def write_block(start: int, stop: int) -> None:
        kernel.write_outputs(rows, start, stop, labels, memberships, distances, unit)

    if len(rows):
        run_blocks(write_block, len(rows), plan.row_work)


def require_matrix_memory(n_rows: int, n_clusters: int, itemsize: int) -> None:
    require_memory(
        n_rows * n_clusters * itemsize,
        f"A matrix of {n_rows:,} rows by {n_clusters:,} clusters",
        "Fit a sample and predict the rest in batches, or pass a Dask array.",
    )


def _allocate_matrix(shard: Shard, model: Model) -> Array:
    shape = shard.n_rows, len(model.centers)
    require_matrix_memory(*shape, shard.dtype.itemsize)
    return np.empty(shape, shard.dtype)


def _compute_shard_labels(shard: Shard, model: Model) -> Array:
    write_outputs(shard.rows, model, labels := np.empty(shard.n_rows, np.int32))
    return labels


def _compute_shard_memberships(shard: Shard, model: Model, labels: Array | None = None) -> Array:
    write_outputs(shard.rows, model, labels, out := _allocate_matrix(shard, model))
    return out


def _compute_shard_distances(shard: Shard, model: Model, unit: float) -> Array:
    write_outputs(shard.rows, model, distances=(out := _allocate_matrix(shard, model)), unit=unit)
    # A row that overflows in the centers' scale gives NaN with the factor's zeros.
    return out if model.factor is None else np.fmin(out, np.inf, out=out)


def compute_labels(shards: Shards, model: Model) -> Any:
    """Return each row's nearest center, which also has its largest membership."""
    return shards.map_rows(_compute_shard_labels, model, dtype=np.int32)


def compute_memberships(shards: Shards, model: Model) -> Any:
    return shards.map_rows(
        _compute_shard_memberships, model, dtype=shards.dtype, columns=len(model.centers)
    )


def compute_labels_and_memberships(shards: Shards, model: Model) -> tuple[Any, Any]:
    """Return the labels and memberships, from a single pass unless `shards` is lazy."""
    if (shard := shards.local) is None:
        return compute_labels(shards, model), compute_memberships(shards, model)
    labels = np.empty(shards.n_rows, np.int32)
    return labels, _compute_shard_memberships(shard, model, labels)


def compute_distances(shards: Shards, model: Model, unit: float = 1) -> Any:
    return shards.map_rows(
        _compute_shard_distances, model, unit, dtype=shards.dtype, columns=len(model.centers)
    )


def split_by_cache_size(start: int, stop: int, n_columns: int) -> Iterator[tuple[int, int]]:
    """Split `start` to `stop` into ranges of rows whose `n_columns` values fit in the cache."""
    size = max(64, _BLOCK_ELEMENTS // n_columns // 64 * 64)
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


def measure_membership_change(
    shard: Shard, old: Model, new: Model, threshold: float, squared: bool
) -> float:
    """Return the largest membership change from `old` to `new`, or the sum of squares if `squared`.

    Both memberships are recomputed instead of stored. That is cheap, because the pass stops once
    the result exceeds `threshold`, which happens in the first rows until the last iterations.
    """
    rows, weights, n_probed = shard.rows, shard.weights, min(shard.n_rows, _PROBE_ROWS)
    (old_kernel, plan), (new_kernel, _) = make_kernel(old, rows), make_kernel(new, rows)
    change = new_kernel.measure_change(old_kernel, rows, 0, n_probed, weights, threshold, squared)
    if change > threshold or n_probed == len(rows):
        return change

    def measure_block(start: int, stop: int) -> float:
        return new_kernel.measure_change(
            old_kernel, rows, n_probed + start, n_probed + stop, weights, threshold, squared
        )

    changes = run_blocks(measure_block, len(rows) - n_probed, 2 * plan.row_work)
    return change + sum(changes) if squared else max(change, *changes)


def compute_min_center_distance(model: Model) -> float:
    """Return the squared distance between the two closest centers of `model`."""
    centers, min_distance = model.centers, math.inf
    for start, stop in split_by_cache_size(0, len(centers), len(centers)):
        distances = _compute_shard_distances(make_shard(centers[start:stop]), model, 1)
        distances.ravel()[start :: len(centers) + 1] = np.inf
        min_distance = min(min_distance, float(distances.min()))
    return min_distance * min_distance
