"""One iteration as a single pass: memberships from the centers, then sums for the next centers."""

import math
import operator
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.fuzzy import means
from fastclust._methods.fuzzy.model import Model, make_kernel, split_by_cache_size
from fastclust._methods.fuzzy.planning import may_have_underflowed, needs_log_domain
from fastclust._runtime.arrays import Array
from fastclust._runtime.settings import get_thread_count
from fastclust._runtime.shards import Shard, Shards
from fastclust._runtime.threads import partition_rows, run_tasks

# Columns of the kernel's table. A row's other values are in units of 2 ** row[_LOG_SCALE].
_LOG_SCALE, _TOTAL_WEIGHT = 0, 1

_MAX_PENDING_ELEMENTS = 2**19  # in partial sums that have not been added yet
_MIN_BLOCK_ROWS = 320
_UPDATE_WORK = 160  # multiply-adds that the two objectives cost for each membership

Memberships = Rows | int
"""A membership matrix that overrides the one from the centers, or the seed of a random one."""


class _Sums(NamedTuple):
    table: Array
    objective: float
    inertia: float
    origin: Array | None


class PassResult(NamedTuple):
    """The sums of a pass for `model`. A membership weight is the row's weight times uᵐ."""

    model: Model
    sums: _Sums

    @property
    def objective(self) -> float:
        return self.sums.objective

    @property
    def inertia(self) -> float:
        """The weighted sum of squared distances to the nearest centers."""
        return self.sums.inertia

    @property
    def weight_in_clusters(self) -> Array:
        """Each cluster's total membership weight, which may underflow."""
        weights: Array = self.sums.table[:, _TOTAL_WEIGHT] * np.exp2(self.sums.table[:, _LOG_SCALE])
        return weights

    def compute_means(self) -> Array:
        """Return the next centers: the means of the rows under the membership weights."""
        return self.compute_update()[0]

    def compute_update(self) -> tuple[Array, float]:
        """Return the next centers, and the decrease of the objective at fixed memberships."""
        return means.compute_means(self.sums.table, self.model.centers, self.sums.origin)

    def compute_covariances(self) -> Array:
        """Return each cluster's weighted covariance. The norm must be adaptive."""
        return means.compute_covariances(self.sums.table, self.compute_means() - self.model.centers)


def run_pass(
    shards: Shards, model: Model, given: Memberships | None = None, *, with_sums: bool = True
) -> PassResult:
    """Compute the objective of `model` and, if `with_sums`, the sums for the next model."""
    if not needs_log_domain(len(model.centers), model.m, given is not None):
        step = run_direct_pass(shards, model, given, with_sums=with_sums)
        if not (with_sums and may_have_underflowed(step.sums.table[:, _TOTAL_WEIGHT].tolist())):
            return step
    shard_sums = shards.map(_sum_shard, model, given, True, with_sums)
    return PassResult(model, reduce(_add_sums, shard_sums))


def run_direct_pass(
    shards: Shards, model: Model, given: Memberships | None = None, *, with_sums: bool = True
) -> PassResult:
    """Run a pass in which membership weights that underflow count as zero."""
    shard_sums = shards.map(_sum_shard, model, given, False, with_sums)
    return PassResult(model, reduce(_add_sums, shard_sums))


class MembershipUpdate(NamedTuple):
    """New column-major memberships, compared with the old. Objectives are in the caller's units."""

    membership: Array
    step: PassResult
    old_objective: float
    change: float  # the sum of squared differences
    squares: float  # the sum of squares of the new memberships


def update_memberships(
    rows: Rows,
    model: Model,
    old: Rows | None,
    *,
    given: Rows | None = None,
    distances: Array | None = None,
    with_sums: bool = False,
) -> MembershipUpdate:
    """Compute the memberships of dense float64 `rows` from the `given` distances, or else from
    the Euclidean ones, which are written to `distances`."""
    kernel, plan = make_kernel(model, rows)
    new, unit = np.empty((len(model.centers), len(rows))).T, 1 / (given or rows).scale

    def update_block(block: slice) -> MembershipUpdate:
        table, old_objective, new_objective, change, squares = kernel.update_memberships(
            rows, block.start, block.stop, old, new, given, distances, unit, with_sums
        )
        sums = _Sums(table, new_objective * unit * unit, math.nan, kernel.origin)
        return MembershipUpdate(
            new, PassResult(model, sums), old_objective * unit * unit, change, squares
        )

    def merge_updates(a: MembershipUpdate, b: MembershipUpdate) -> MembershipUpdate:
        step = PassResult(model, _add_sums(a.step.sums, b.step.sums))
        return MembershipUpdate(new, step, *map(operator.add, a[2:], b[2:], strict=True))

    row_work = plan.row_work + _UPDATE_WORK * len(model.centers)
    blocks = _partition_blocks(len(rows), row_work, _MIN_BLOCK_ROWS)
    return reduce(merge_updates, run_tasks(update_block, blocks))


def _partition_blocks(n_rows: int, work: float, min_rows: float) -> list[slice]:
    """Return `partition_rows`, with about `min_rows` or more per block to amortize its table."""
    blocks = partition_rows(n_rows, work)
    if len(blocks) <= 2 or len(blocks) <= (max_blocks := max(2 * round(n_rows / min_rows / 2), 2)):
        return blocks
    size = 32 * math.ceil(n_rows / max_blocks / 32)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def _add_sums(first: _Sums, second: _Sums) -> _Sums:
    a, b = first.table, second.table
    log_scales = np.maximum(a[:, _LOG_SCALE], b[:, _LOG_SCALE])
    if a[:, _LOG_SCALE].tobytes() != b[:, _LOG_SCALE].tobytes():
        for table in a, b:
            table *= np.exp2(table[:, _LOG_SCALE] - log_scales)[:, None]
    a += b
    a[:, _LOG_SCALE] = log_scales
    return _Sums(
        a, first.objective + second.objective, first.inertia + second.inertia, first.origin
    )


def _sum_shard(
    shard: Shard, model: Model, given: Memberships | None, log_domain: bool, with_sums: bool
) -> _Sums:
    rows, weights, n_clusters = shard.rows, shard.weights, len(model.centers)
    kernel, plan = make_kernel(model, rows)
    log_unit = _get_log_weight_unit(shard)
    unit = math.ldexp(1, log_unit)

    def sum_range(start: int, stop: int, memberships: Rows | None) -> _Sums:
        results = kernel.compute_sums(
            rows, start, stop, weights, 1 / unit, memberships, log_domain, with_sums
        )
        return _Sums(*results, kernel.origin)

    def sum_block(block: slice) -> _Sums:
        start, stop = block.start, block.stop
        if given is None or start == stop:
            return sum_range(start, stop, None)
        if isinstance(given, Rows):
            part = given.data[shard.offset + start : shard.offset + stop]
            return sum_range(start, stop, Rows(part, given.dtype, given.scale))
        partial_sums = (
            sum_range(a, b, _draw_random_memberships(given, shard.offset + a, b - a, n_clusters))
            for a, b in split_by_cache_size(start, stop, n_clusters)
        )
        return reduce(_add_sums, partial_sums)

    is_sparse = plan.implementation == "sparse"
    min_rows = 4 * len(rows) * rows.n_features / (rows.data.nnz + 1) if is_sparse else 0
    blocks = _partition_blocks(len(rows), plan.row_work, max(min_rows, _MIN_BLOCK_ROWS))
    if len(blocks) == 1:
        total = sum_block(blocks[0])
    else:
        # Sums are added in block order, so the batch size does not affect the result.
        table_size = model.centers.size * (rows.n_features if model.is_adaptive else 1)
        batch_size = max(_MAX_PENDING_ELEMENTS // table_size, 1)
        if batch_size < len(blocks):
            batch_size = max(batch_size, get_thread_count())
        batches = (
            run_tasks(sum_block, blocks[i : i + batch_size])
            for i in range(0, len(blocks), batch_size)
        )
        total = reduce(_add_sums, (sums for results in batches for sums in results))
    if not log_unit:
        return total
    total.table[:, _LOG_SCALE] += log_unit
    return _Sums(total.table, total.objective * unit, total.inertia * unit, total.origin)


def _get_log_weight_unit(shard: Shard) -> int:
    """Return the exponent of the power of two that scales the largest weight to about 1."""
    if shard.weights is None:
        return 0
    if "log_weight_unit" not in shard.cache:
        exponent = math.frexp(shard.weights.max(initial=0))[1] - 1
        shard.cache["log_weight_unit"] = max(exponent, -1000)
    return int(shard.cache["log_weight_unit"])


def _draw_random_memberships(seed: int, first_row: int, n_rows: int, n_clusters: int) -> Rows:
    """Return `n_rows` rows of a uniform random matrix that is independent of the partitioning."""
    stream = np.random.PCG64(seed).advance(first_row * n_clusters)
    return Rows(np.random.Generator(stream).random((n_rows, n_clusters)), np.float64)
