"""Weighted samples of shards; `_methods/sampling.py` has the sampling rates and the validation."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.kmeans import strata
from fastclust._methods.kmeans.statistics import AssignedDistances, compute_assigned_distances
from fastclust._methods.kmeans.step import assign_and_accumulate, get_labels
from fastclust._methods.sampling import compute_sampling_rates
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.shards import Shard, Shards, copy_rows
from fastclust._runtime.threads import run_blocks

_ROW_WORK = 200


@dataclass(eq=False)
class Sample(Shard):
    """Copies of some rows, weighted so that sums over them estimate sums over all."""

    indices: Array = field(kw_only=True)


@dataclass(frozen=True)
class ShardSampler:
    """The `Sampler` of shards under the squared Euclidean distance. A guide holds centers."""

    shards: Shards
    loss_exponent = 2

    def draw(self, size: int, rng: np.random.Generator, guide: Array | None = None) -> Sample:
        return draw_sample(self.shards, size, rng, guide)

    def measure_losses(self, sample: Sample, guide: Array) -> Array:
        return compute_assigned_distances(sample, guide, get_labels(sample, guide))


def draw_sample(
    shards: Shards, size: int, rng: np.random.Generator, guide: Array | None = None
) -> Sample:
    """Return copies of the rows that `draw_indices` selects with the same arguments."""
    return gather_rows(shards, *draw_indices(shards, size, rng, guide))


def draw_indices(
    shards: Shards, size: int, rng: np.random.Generator, guide: Array | None = None
) -> tuple[Array, Array]:
    """Return the ascending indices and new weights of about `size` rows, or of all rows with
    positive weight if `size` is at least their number.

    Rows are drawn by weight or, with `guide` centers, at the rates of `compute_sampling_rates`.
    """
    seed = int(rng.integers(2**63))
    if size >= shards.n_rows:
        parts = shards.map(_draw_all)
    elif guide is None:
        parts = shards.map(_draw_by_weight, size / compute_total_weight(shards), seed)
    else:
        statistics = assign_and_accumulate(shards, guide)
        weight_rates, loss_rate = compute_sampling_rates(
            size, statistics.weights, statistics.inertia
        )
        parts = shards.map(_draw_guided, guide, weight_rates, loss_rate, seed)
    indices, weights = map(np.concatenate, zip(*parts, strict=True))
    return indices, weights


def gather_rows(shards: Shards, indices: Array, weights: Array | None) -> Sample:
    """Return copies of the rows at the ascending `indices`, with the new `weights`."""
    rows = Rows(_stack_rows(shards.map(_copy_rows, indices)), shards.dtype)
    return Sample(rows, weights, indices=indices)


def compute_total_weight(shards: Shards) -> float:
    return sum(shards.map(_sum_weights))


def _sum_weights(shard: Shard) -> float:
    return shard.n_rows if shard.weights is None else float(shard.weights.sum())


def _draw_all(shard: Shard) -> tuple[Array, Array]:
    weights = np.ones(shard.n_rows) if shard.weights is None else shard.weights
    row_indices = np.flatnonzero(weights)
    return row_indices + shard.offset, weights[row_indices]


def _draw_by_weight(shard: Shard, rate: float, seed: int) -> tuple[Array, Array]:
    if shard.weights is not None:
        return _draw_at_rates(
            shard, lambda start, stop: np.full(stop - start, rate), _ROW_WORK, seed
        )
    return strata.draw_uniform_rows(shard.n_rows, rate, seed, shard.offset)


def _draw_guided(
    shard: Shard, guide: Array, weight_rates: Array, loss_rate: float, seed: int
) -> tuple[Array, Array]:
    labels = get_labels(shard, guide)
    distances = AssignedDistances(shard, guide, labels)

    def compute_rates(start: int, stop: int) -> Array:
        # Rates must stay finite, even for a distant row with negligible weight.
        losses = np.minimum(distances(start, stop), 1e300 / max(loss_rate, 1))
        return losses * loss_rate + weight_rates.take(labels[start:stop])

    return _draw_at_rates(shard, compute_rates, distances.work_per_row, seed)


def _draw_at_rates(
    shard: Shard, compute_rates: Callable[[int, int], Array], work_per_row: float, seed: int
) -> tuple[Array, Array]:
    """Draw each row of `shard` weight × rate times, on average."""

    def draw_block(start: int, stop: int) -> tuple[Array, Array]:
        weights = None if shard.weights is None else shard.weights[start:stop]
        return strata.draw_rows(compute_rates(start, stop), weights, seed, shard.offset + start)

    row_indices, weights = zip(*run_blocks(draw_block, shard.n_rows, work_per_row), strict=True)
    return np.concatenate(row_indices), np.concatenate(weights)


def _to_local_indices(shard: Shard, indices: Array) -> Array:
    start, stop = np.searchsorted(indices, (shard.offset, shard.offset + shard.n_rows))
    return indices[start:stop] - shard.offset


def _copy_rows(shard: Shard, indices: Array) -> Matrix:
    """Return the scaled rows at `indices`, sparse or in a narrow dtype where that is possible."""
    rows, row_indices = shard.rows, _to_local_indices(shard, indices)
    is_plain = not rows.is_sparse and rows.scale == 1 and rows.row_scales is None
    if is_plain and rows.data.itemsize < rows.dtype.itemsize:
        return rows.data[row_indices]
    if not shard.is_sparse:
        return copy_rows(rows, row_indices)
    copy = rows.data[row_indices]
    if rows.scale == 1 and rows.row_scales is None and copy.dtype == rows.dtype:
        return copy
    scales = np.full(len(row_indices), rows.scale)
    if rows.row_scales is not None:
        scales *= rows.row_scales[row_indices]
    copy.data = (copy.data * np.repeat(scales, np.diff(copy.indptr))).astype(rows.dtype)
    return copy


def _stack_rows(pieces: list[Matrix]) -> Matrix:
    if len(pieces) == 1:
        return pieces[0]
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        return np.concatenate(pieces)
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(piece) for piece in pieces], format="csr")


def _take_rows(shard: Shard, indices: Array) -> Array:
    return shard.rows.take(_to_local_indices(shard, indices))


def take_rows(shards: Shards, indices: Array) -> Array:
    """Return the rows at `indices`, dense and in that order."""
    order = np.argsort(indices, kind="stable")
    return np.concatenate(shards.map(_take_rows, indices[order]))[np.argsort(order)]


def _draw_sampling_keys(shard: Shard, count: int, seed: int) -> tuple[Array, Array]:
    """Return the `count` smallest exponential keys of rate `weight`, and their row indices."""
    rng = np.random.default_rng((seed, shard.offset))
    if shard.weights is None:
        count = min(count, shard.n_rows)
        keys = np.cumsum(rng.exponential(size=count) / (shard.n_rows - np.arange(count)))
        return keys, rng.choice(shard.n_rows, count, replace=False) + shard.offset
    with np.errstate(divide="ignore", over="ignore"):
        keys = rng.exponential(size=shard.n_rows) / shard.weights
    smallest = np.argpartition(keys, min(count, shard.n_rows) - 1)[:count]
    return keys[smallest], smallest + shard.offset


def draw_distinct_rows(shards: Shards, count: int, rng: np.random.Generator) -> Array:
    """Draw `count` distinct rows by weight."""
    parts = shards.map(_draw_sampling_keys, count, int(rng.integers(2**63)))
    keys, indices = map(np.concatenate, zip(*parts, strict=True))
    smallest = np.argsort(keys, kind="stable")[:count]
    # A row of zero weight has an infinite key and is never a center; other rows repeat instead.
    return take_rows(shards, np.resize(indices[smallest[np.isfinite(keys[smallest])]], count))
